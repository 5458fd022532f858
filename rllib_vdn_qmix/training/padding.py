"""Gives batches a few fixed shapes."""

from collections.abc import Hashable

import numpy as np
import torch
from torch import Tensor

from rllib_vdn_qmix.core.dims import widen
from rllib_vdn_qmix.core.objectives.prepared import Prepared

# Sizes are rounded up to this many leading bits.
_SIZE_BITS = 3
# Padding may make this many agent rows, or that many times the real ones.
_HARMLESS_ROWS, _MOST_PADDING = 2**17, 8


class Padder:
    """Gives batches one shape. That only ever grows, and in steps, so it seldom changes."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._sizes: dict[Hashable, int] = {}

    def place(self, prepared: Prepared[np.ndarray]) -> Prepared[Tensor]:
        padded, rows = self._pad(prepared)
        real, filled = (sum(map(sum, one.batch_sizes)) for one in (prepared, padded))
        if filled > max(_HARMLESS_ROWS, _MOST_PADDING * real):
            self._sizes = {}
            return prepared.to(self._device)
        return padded.to(self._device, rows)

    def _pad(self, prepared: Prepared[np.ndarray]) -> tuple[Prepared[np.ndarray], dict[str, int]]:
        """With streams of one length, and the rows that its arrays are to be filled up to."""
        arrays, batch_sizes = dict(prepared.arrays), []
        length = self._at_least("rows", len(arrays["present"]))
        rows = dict.fromkeys(arrays.keys() - {"numbers"}, length)
        for name in ("observations", "state"):
            arrays[name] = widen(
                arrays[name], self._at_least(name, arrays[name].shape[-1], bits=64)
            )
        for index, sizes in enumerate(prepared.batch_sizes):
            steps = self._at_least((index, "steps"), max(len(sizes), 1))
            streams = self._at_least((index, "streams"), max(sizes, default=1))
            name, is_real = f"streams_{index}", np.arange(streams) < np.array(sizes)[:, None]
            rectangle = np.zeros((is_real.size, 3), np.int64)
            rectangle[np.flatnonzero(is_real)] = arrays[name]
            arrays[name], rows[name], rows[f"memory_{index}"] = rectangle, steps * streams, streams
            batch_sizes.append([streams] * steps)
        return Prepared(arrays, batch_sizes, self._at_least("doublings", prepared.doublings)), rows

    def _at_least(self, name: Hashable, size: int, *, bits: int = _SIZE_BITS) -> int:
        unit = 2 ** max(size.bit_length() - bits, 0)
        self._sizes[name] = max(self._sizes.get(name, 0), size + -size % unit)
        return self._sizes[name]
