"""The built-in agent network: encoder, then memory, then head."""

import torch
from torch import Tensor, nn

from rllib_vdn_qmix.core.agents import AgentDims, AgentNetwork
from rllib_vdn_qmix.core.heads import is_plain
from rllib_vdn_qmix.core.networks.encoders import Encoder, UserEncoder
from rllib_vdn_qmix.core.networks.gru import GRU
from rllib_vdn_qmix.core.networks.readout import Readout
from rllib_vdn_qmix.core.networks.sets import Picks, resized
from rllib_vdn_qmix.core.options import ModelOptions

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "silu": nn.SiLU}
_CACHED_ROWS = 3000


class DefaultAgentNetwork(AgentNetwork):
    """Dense layers, a GRU (or one more dense layer), and a linear or dueling head."""

    reads = (*AgentNetwork.reads, "dueling", "encoder")
    plain: Tensor
    order: Tensor

    def __init__(self, dims: AgentDims, options: ModelOptions) -> None:
        super().__init__(dims, options)
        self.picks = picks = Picks(dims.observation, dims.num_actions)
        for name, indices in (("plain", picks.plain), ("order", picks.order)):
            self.register_buffer(name, torch.tensor(indices, dtype=torch.int64), persistent=False)
        self.encoder = (
            UserEncoder(dims.observation, options.encoder)
            if options.encoder
            else Encoder(dims.observation, options.entity_embed_dim, marked=picks.actions)
        )
        layers: list[nn.Module] = []
        # A set's actions are one among the tags and the outputs, however many members it has.
        actions = len(picks.plain) + len(picks.actions)
        size = self.encoder.size + dims.tag_size
        size -= (dims.num_actions - actions) * bool(options.observe_last_action)
        for width in [
            *options.fcnet_hiddens,
            *([] if options.recurrent else [options.memory_size]),
        ]:
            layers.append(nn.Linear(size, width))
            if options.layer_norm:
                layers.append(nn.LayerNorm(width))
            layers.append(ACTIVATIONS[options.fcnet_activation]())
            size = width
        self.dense = nn.Sequential(*layers)
        self.gru = GRU(size, options.memory_size) if options.recurrent else None
        queries = len(picks.actions) * options.entity_embed_dim
        self.readout = Readout(dims.heads) if dims.heads and not is_plain(dims.heads) else None
        actions = self.readout.size if self.readout else actions
        self.output = nn.Linear(options.memory_size, actions + options.dueling + queries)
        with torch.no_grad():
            # Random first values would drown the small differences between actions.
            self.output.weight *= 0.1
            self.output.bias.zero_()

    def forward(self, observations: Tensor, tags: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        hidden, members = self._embed(observations, tags)
        if (gru := self.gru) is not None:
            hidden = memory = gru(hidden, memory)
        return self._head(hidden, members), memory

    def unroll(
        self, observations: Tensor, tags: Tensor, memory: Tensor, batch_sizes: list[int]
    ) -> Tensor:
        stretches = _stretches(batch_sizes) if tags.is_cpu else [batch_sizes]
        rows, values = [sum(sizes) for sizes in stretches], []
        for seen, tag, sizes in zip(
            observations.split(rows), tags.split(rows), stretches, strict=True
        ):
            hidden, members = self._embed(seen, tag)
            if self.gru is not None:
                hidden = self.gru.unroll(hidden, memory[: sizes[0]], sizes)
                memory = hidden[-sizes[-1] :]
            values.append(self._head(hidden, members))
        return torch.cat(values)

    def _embed(self, observations: Tensor, tags: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Also the embeddings of each set's members. The one that was picked last is marked."""
        if not (picks := self.picks).actions:
            return self.dense(torch.cat([self.encoder(observations), tags], 1)), []
        marks = dict.fromkeys(picks.actions, tags[:, :0])
        if self.options.observe_last_action:
            marks = {index: tags[:, own.start : own.stop] for index, own in picks.actions.items()}
            picked = [mark.sum(1, keepdim=True) for mark in marks.values()]
            tags = torch.cat([tags[:, self.plain], *picked, tags[:, self.dims.num_actions :]], 1)
        seen, members = self.encoder.with_members(observations, marks)  # type: ignore[operator]
        return self.dense(torch.cat([seen, tags], 1)), members

    def _head(self, hidden: Tensor, members: list[Tensor]) -> Tensor:
        output = self.output(hidden)
        values = output[:, :-1] if self.options.dueling else output
        if self.picks.actions:
            values = self._with_picks(values, members)
        elif self.readout is not None:
            values = self.readout(values)
        if not self.options.dueling:
            return values
        return values + (output[:, -1:] - values.mean(1, keepdim=True))

    def _with_picks(self, outputs: Tensor, members: list[Tensor]) -> Tensor:
        """Picking a member is worth a query times its embedding, plus an output for any pick."""
        picks = self.picks
        widths = [len(picks.plain), *[1 + self.options.entity_embed_dim] * len(picks.actions)]
        plain, *queries = outputs.split(widths, 1)
        values = [plain]
        for query, (index, actions) in zip(queries, picks.actions.items(), strict=True):
            scores = (members[index] * query[:, None, 1:]).sum(2)
            values.append(query[:, :1] + resized(scores, len(actions)))
        return torch.cat(values, 1)[:, self.order]


def _stretches(batch_sizes: list[int]) -> list[list[int]]:
    """The steps in runs of so few rows that their activations stay in the CPU's cache."""
    stretches: list[list[int]] = []
    rows = _CACHED_ROWS
    for size in batch_sizes:
        if rows >= _CACHED_ROWS:
            stretches.append([])
            rows = 0
        stretches[-1].append(size)
        rows += size
    return stretches
