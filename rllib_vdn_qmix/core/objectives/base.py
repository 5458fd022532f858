"""What every objective shares: target networks, and the targets that they give."""

import copy
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.data.sequences import Sequences, learner_present
from rllib_vdn_qmix.core.dims import TeamDims
from rllib_vdn_qmix.core.explorers import GREEDY
from rllib_vdn_qmix.core.explorers.base import Explorer
from rllib_vdn_qmix.core.mixers import mixer_class
from rllib_vdn_qmix.core.mixers.base import Mixer
from rllib_vdn_qmix.core.model import TeamModel, Values
from rllib_vdn_qmix.core.networks.inputs import is_scaled
from rllib_vdn_qmix.core.networks.state import encode_time, summaries
from rllib_vdn_qmix.core.objectives.conservative import conservative_loss
from rllib_vdn_qmix.core.objectives.prepared import Prepared, for_networks
from rllib_vdn_qmix.core.objectives.targets import (
    lambda_targets,
    lambda_traces,
    out_of_time,
    values_at_truncations,
)
from rllib_vdn_qmix.core.objectives.tensors import Tensors
from rllib_vdn_qmix.core.optim.scaling import Moments, make_scaler
from rllib_vdn_qmix.core.options import ModelOptions, ReturnOptions
from rllib_vdn_qmix.core.progress import START, Controller, Progress, value_at

# Only a stray reward gives a larger target, and float32 could not hold its square.
_FINITE = 1e15


class Loss(NamedTuple):
    """`results` holds the `total_loss` and metrics. `errors` [R, U] are those that bootstrap."""

    results: dict[str, Tensor]
    errors: Tensor


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A batch as the networks see it, in their own units.

    Attributes:
        values: [R, N, A], by the online agents.
        greedy: [R, N], their best legal actions.
        taken: [R, U], the online value of the actions taken.
        central: [R, U], the central networks' value of them; `taken` where there are none.
        central_values: [R, N, A], by the central agents; `values` where there are none.
        best: [R, U], what the target networks bootstrap from in that row.
        targets: [R, U].
        mask: [R, U], true at each learner's real steps.
        weights: [R, 1], from the replay sampler.
        real_steps: The size of the mask in the whole batch, of which this may be a piece.
    """

    tensors: Tensors
    options: ReturnOptions
    explorer: Explorer
    progress: Progress
    values: Tensor
    greedy: Tensor
    taken: Tensor
    central: Tensor
    central_values: Tensor
    best: Tensor
    targets: Tensor
    mask: Tensor
    weights: Tensor | None
    real_steps: Tensor

    def mean(self, terms: Tensor) -> Tensor:
        """Over the real steps. The means of a batch's pieces add up to that of the whole."""
        return torch.where(self.mask, terms, 0).sum() / self.real_steps

    def loss(self, terms: Tensor) -> Tensor:
        """Their mean under the replay sampler's weights."""
        return self.mean(terms if self.weights is None else self.weights * terms)


class Objective(TeamModel):
    """A team's model with all that trains it. A subclass implements `losses`.

    Attributes:
        reads: The options that only some objectives heed, as far as this one does.
        central_mixer: If given, `central` is a second value function with this mixer and with
            agents of its own. Nobody acts on it, and `target` trails it instead of `online`.
    """

    reads: ClassVar[tuple[str, ...]] = ()
    central_mixer: ClassVar[type[Mixer] | None] = None

    def __init__(self, dims: TeamDims, options: ModelOptions) -> None:
        super().__init__(dims, options, mixer=mixer_class(options))
        options = self.options
        self._needs_state = self.needs_state(options)
        scaled = self._needs_state and is_scaled(dims.mixer_state, options)
        self.state_scaler = make_scaler(dims.mixer_state) if scaled else None
        agent_dims = [inputs.dims for inputs in self.agent_inputs]
        mixer = self.central_mixer
        self.central = Values(dims, agent_dims, options, mixer) if mixer else None
        self.target = copy.deepcopy(self.central or self.online).requires_grad_(False)
        # Without double Q, the central networks' greedy actions come from trailing online agents.
        self.target_agents = None
        if self.central and not options.double_q:
            self.target_agents = copy.deepcopy(self.online.agents).requires_grad_(False)
        self.train()

    def losses(self, fit: Fit) -> dict[str, Tensor]:
        """The `total_loss` to minimise, and whatever else is to be reported."""
        raise NotImplementedError

    def after_update(self, results: dict[str, Tensor], options: ReturnOptions) -> None:
        """Take in the whole batch's results."""
        if options.truncation == "bootstrap":
            self.value_scaler.track_truncation_value(
                results["truncation_value"] / results["truncation_fraction"], options
            )

    def update_phase(self, options: ReturnOptions) -> bool:
        """Return True after changing which parameters are trained or have target networks.

        It is called between rounds of updates, so it may read tensors on the host.
        """
        return False

    def get_trained_central(self) -> Values | None:
        return self.central

    def get_bootstrap_network(self) -> Values:
        return self.target

    def get_target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """Return each target network that is in use, with the network that it tracks."""
        pairs: list[tuple[nn.Module, nn.Module]] = [(self.target, self.central or self.online)]
        if self.target_agents is not None:
            pairs.append((self.target_agents, self.online.agents))
        return pairs

    def get_controller_value(self, controller: Controller, progress: Progress) -> float:
        return controller.get_value(self.own_progress(progress))

    @classmethod
    def needs_state(cls, options: ModelOptions) -> bool:
        return any(
            mixer and mixer.uses_state for mixer in (mixer_class(options), cls.central_mixer)
        )

    def loss(
        self,
        batch: Batch,
        options: ReturnOptions,
        *,
        real_steps: int,
        explorer: Explorer = GREEDY,
        progress: Progress = START,
    ) -> Loss:
        """`real_steps` is the size of `loss_mask` in the whole batch."""
        prepared = self.prepare(batch, options, real_steps=real_steps, progress=progress)
        return self.loss_of(prepared.to(self.device), options, explorer=explorer, progress=progress)

    def prepare(
        self, batch: Batch, options: ReturnOptions, *, real_steps: int, progress: Progress
    ) -> Prepared[np.ndarray]:
        sequences, mixed = batch.sequences, self.online.mixer is not None
        prepared = for_networks(self, sequences)
        conservatism = value_at(options.conservatism, progress) if sequences.advice.size else 0
        traces = lambda_traces(sequences, mixed=mixed, options=options)
        prepared.arrays.update(
            traces=traces,
            is_out=out_of_time(sequences, mixed=mixed, options=options),
            mask=self.loss_mask(sequences),
            action_probs=sequences.action_probs,
            numbers=np.array([real_steps, conservatism], np.float32),
        )
        if batch.weights is not None:
            prepared.arrays["weights"] = batch.weights.repeat(sequences.lengths + 1)[:, None]
        if conservatism:
            prepared.arrays["advice"] = sequences.advice
        longest = int(sequences.lengths.max()) if traces[:, 3].any() else 0
        return prepared._replace(doublings=longest.bit_length())

    def loss_of(
        self,
        prepared: Prepared[Tensor],
        options: ReturnOptions,
        *,
        explorer: Explorer,
        progress: Progress,
    ) -> Loss:
        """It reads no value, and no shape depends on one. So a GPU never has to be waited for."""
        arrays, scaler = prepared.arrays, self.value_scaler
        real_steps, conservatism = arrays["numbers"]
        tensors = self._tensors(prepared)
        values = tensors.values(self.online.agents)
        greedy = tensors.greedy(values)
        with torch.no_grad():
            best = self._bootstrap_values(tensors, greedy)
            onward = values_at_truncations(
                scaler(best), is_out=arrays["is_out"], scaler=scaler, options=options
            )
            returns = lambda_targets(
                onward,
                traces=arrays["traces"],
                doublings=prepared.doublings,
                gamma=options.gamma,
            )
            targets = ((returns - scaler.baseline) / scaler.scale).clamp(-_FINITE, _FINITE)

        central = taken = tensors.mix(self.online, values, tensors.actions)
        central_values = values
        if central_network := self.get_trained_central():
            central_values = tensors.values(central_network.agents)
            central = tensors.mix(central_network, central_values, tensors.actions)
        fit = Fit(
            tensors=tensors,
            options=options,
            explorer=explorer,
            progress=progress,
            values=values,
            greedy=greedy,
            taken=taken,
            central=central,
            central_values=central_values,
            best=best,
            targets=targets,
            mask=arrays["mask"],
            weights=arrays.get("weights"),
            real_steps=real_steps,
        )
        results = {
            "td_error_abs": fit.mean((taken.detach() - targets).abs()) * scaler.scale,
            "q_taken_mean": fit.mean(scaler(taken.detach())),
            "target_mean": fit.mean(returns),
        }
        if options.truncation == "bootstrap":
            is_out = arrays["is_out"]
            results["truncation_value"] = torch.where(is_out, scaler(best), 0).sum() / real_steps
            results["truncation_fraction"] = is_out.sum() / real_steps
        results |= self.losses(fit)
        if "advice" in arrays:
            penalty = conservative_loss(fit)
            results["conservative_loss"] = penalty
            results["total_loss"] = results["total_loss"] + conservatism * penalty
        return Loss(results, central.detach() - targets)

    def loss_mask(self, sequences: Sequences) -> np.ndarray:
        """[R, U], true at the real steps of each learner."""
        return learner_present(sequences.acting, mixed=self.online.mixer is not None)

    def tensors(self, sequences: Sequences) -> Tensors:
        return self._tensors(for_networks(self, sequences).to(self.device))

    def mixer_state(
        self, observations: Tensor, state: Tensor, present: Tensor, episode_step: Tensor
    ) -> Tensor:
        """The scaled rows that a `StateEncoder` reads, from a team's stored rows."""
        if not self._needs_state:
            return torch.zeros(len(state), 0, device=self.device)
        rows = self.dims.state_rows(observations, state).float()
        columns = [self.state_scaler(rows) if self.state_scaler else rows]
        if self.dims.has_sets:
            inputs = self.dims, self.options, self.agent_inputs
            columns.insert(0, summaries(*inputs, observations=observations, present=present))
        if self.options.mixer_observes_time:
            columns.append(encode_time(episode_step, self.value_scaler.episode_steps))
        return torch.cat(columns, 1)

    def observe(self, moments: dict[str, Moments], returns: ReturnOptions) -> None:
        """Update the scalers, by module name, with what `measure` found."""
        for name, new in moments.items():
            if name == "value_scaler":
                self.value_scaler.observe(new, returns, self.own_progress(START))
            else:
                self.get_submodule(name).observe(new)  # type: ignore[operator]

    def trailing_pairs(self) -> tuple[list[Tensor], list[Tensor]]:
        """The target networks' tensors, and those that they follow."""
        targets, sources = (
            [t for module in side for t in module.state_dict().values() if t.is_floating_point()]
            for side in zip(*self.get_target_pairs(), strict=True)
        )
        return targets, sources

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name, child in self.named_children():
            if "target" in name:
                child.eval()
        return self

    def _tensors(self, prepared: Prepared[Tensor]) -> Tensors:
        names = ("observations", "state", "present", "episode_step")
        rows = (prepared.arrays[name] for name in names)
        return Tensors(self, prepared, self.mixer_state(*rows))

    def _bootstrap_values(self, tensors: Tensors, greedy: Tensor) -> Tensor:
        target = self.get_bootstrap_network()
        values = tensors.values(target.agents)
        if not self.options.double_q:
            trailing = self.target_agents
            greedy = tensors.greedy(tensors.values(trailing) if trailing else values)
        return tensors.mix(target, values, greedy)
