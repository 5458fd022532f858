"""All that an update needs to know of a batch, worked out in numpy before it begins."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rllib_vdn_qmix.core.data.packing import pack
from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.data.transfer import to_device
from rllib_vdn_qmix.core.model import TeamModel


class Prepared[Array: (np.ndarray, Tensor)](NamedTuple):
    """Whatever is no array here decides the shapes and the steps of the update.

    Attributes:
        arrays: Most have a row for each of the batch's, in which zeros count for nothing.
            `streams_i` [P, 3] has the packed rows of network i: where each comes from among the
            R * N agent rows, that plus 1, and the agent's index among the network's members.
            `memory_i` is where its streams start. `numbers` has those of the whole batch.
        batch_sizes: For each network, the number of streams that reach each step.
        doublings: How often the reach of a target doubles before it spans the longest sequence.
    """

    arrays: dict[str, Array]
    batch_sizes: list[list[int]]
    doublings: int = 0

    def to(
        self: Prepared[np.ndarray], device: torch.device, rows: Mapping[str, int] = {}
    ) -> Prepared[Tensor]:
        return Prepared(to_device(self.arrays, device, rows), self.batch_sizes, self.doublings)


def for_networks(model: TeamModel, sequences: Sequences) -> Prepared[np.ndarray]:
    """What the agents and the mixers read."""
    arrays = {
        "observations": sequences.observations,
        "state": sequences.state,
        "action_mask": sequences.action_mask,
        "present": sequences.present,
        "actions": sequences.actions.clip(0).astype(np.int64),
        "last_actions": sequences.last_actions,
        "fingerprints": sequences.fingerprints,
        "episode_step": sequences.episode_step,
    }
    lengths, memory = _split_bootstrap_rows(sequences)
    everyone, batch_sizes = np.arange(model.dims.num_agents), []
    for index, inputs in enumerate(model.agent_inputs):
        packing = pack(sequences.present[:, inputs.members], lengths)
        agents = everyone[inputs.members][packing.agents]
        sources = packing.rows * len(everyone) + agents
        arrays[f"streams_{index}"] = np.stack([sources, sources + 1, packing.agents], 1)
        arrays[f"memory_{index}"] = memory[packing.sequences, agents[: len(packing.sequences)]]
        batch_sizes.append(packing.batch_sizes)
    return Prepared(arrays, batch_sizes)


def _split_bootstrap_rows(sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """Return the lengths and initial memory of the segments that are unrolled separately.

    The last row of a cut sequence is trained only as the first row of the next sequence, from the
    stored memory. It is bootstrapped from that same memory, in a segment of its own: no loss would
    correct its value under the unrolled memory, and that error compounds.
    """
    is_cut = sequences.next_memory.any((1, 2))
    row_counts = np.stack([sequences.lengths + 1 - is_cut, is_cut], 1)
    memory = np.stack([sequences.memory, sequences.next_memory], 1)
    return row_counts[row_counts > 0] - 1, memory[row_counts > 0]
