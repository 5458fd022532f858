"""Tensors side by side in one block of bytes, so that they move in one copy."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT_BYTES = 256


def block_bytes(like: Sequence[Tensor]) -> int:
    return _starts(like)[-1]


def views(block: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Tensors of those shapes and dtypes, in a `block` of `block_bytes(like)` bytes."""
    return [
        block[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape)
        for tensor, start in zip(like, _starts(like)[:-1], strict=True)
    ]


def to_device(
    arrays: Mapping[str, np.ndarray], device: torch.device, rows: Mapping[str, int] = {}
) -> dict[str, Tensor]:
    """Filled up with zeros to as many rows as `rows` says. Nobody waits for the copy."""
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    if device.type == "cpu" and not rows:
        return tensors
    like = [
        own.new_empty(rows.get(name, len(own)), *own.shape[1:], device="meta")
        for name, own in tensors.items()
    ]
    staged = torch.empty(block_bytes(like), dtype=torch.uint8, pin_memory=device.type == "cuda")
    for room, array in zip(map(Tensor.numpy, views(staged, like)), arrays.values(), strict=True):
        room[: len(array)], room[len(array) :] = array, 0
    return dict(zip(arrays, views(staged.to(device, non_blocking=True), like), strict=True))


def _starts(like: Sequence[Tensor]) -> list[int]:
    return list(accumulate((t.nbytes + -t.nbytes % _ALIGNMENT_BYTES for t in like), initial=0))
