"""A batch on the model's device, ready for all of a team's networks."""

from typing import NamedTuple

from torch import Tensor, nn

from rllib_vdn_qmix.core.masks import best_legal
from rllib_vdn_qmix.core.model import TeamModel, Values
from rllib_vdn_qmix.core.objectives.prepared import Prepared


class _Streams(NamedTuple):
    """One network's packed inputs, and where its outputs belong among 1 + R * N agent rows."""

    observations: Tensor
    tags: Tensor
    memory: Tensor
    batch_sizes: list[int]
    places: Tensor


class Tensors:
    """`state` [R, S] is what mixers read."""

    def __init__(self, model: TeamModel, prepared: Prepared[Tensor], state: Tensor) -> None:
        self.arrays = arrays = prepared.arrays
        self.actions, self.action_mask = arrays["actions"], arrays["action_mask"]
        self.present, self.state = arrays["present"], state
        self._inputs, self._scaler = model.agent_inputs, model.value_scaler
        self._streams: dict[int, _Streams] = {}
        for index, inputs in enumerate(model.agent_inputs):
            if not (batch_sizes := prepared.batch_sizes[index]):
                continue
            sources, places, member = arrays[f"streams_{index}"].unbind(1)
            seen, last_actions = (
                by_agent.flatten(0, 1).index_select(0, sources)
                for by_agent in (
                    inputs.dims.observation.fit(arrays["observations"]),
                    arrays["last_actions"],
                )
            )
            played = arrays["fingerprints"]
            marks = played[sources // model.dims.num_agents] if played.numel() else None
            seen, tags = inputs(seen, last_actions.long(), member, marks)
            self._streams[index] = _Streams(
                seen, tags, arrays[f"memory_{index}"], batch_sizes, places
            )

    def values(self, agents: nn.ModuleList) -> Tensor:
        """Every agent's values [R, N, A]; 0 where it is absent. Padding lands in a spare row."""
        shape = self.action_mask.shape
        values = self._scaler.scale.new_zeros(1 + shape[0] * shape[1], *shape[2:])
        for index, (*inputs, places) in self._streams.items():
            output = agents[index].unroll(*inputs)  # type: ignore[operator]
            values.index_copy_(0, places, self._inputs[index].padded(output))
        return values[1:].view(shape)

    def greedy(self, values: Tensor) -> Tensor:
        """Each agent's best legal action, [R, N]."""
        return best_legal(values, self.action_mask)

    def mix(self, network: Values, values: Tensor, actions: Tensor) -> Tensor:
        return network.mix(
            self._scaler.with_true_gaps(values, self.action_mask),
            actions=actions,
            action_mask=self.action_mask,
            present=self.present,
            state=self.state,
        )
