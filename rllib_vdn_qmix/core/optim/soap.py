"""SOAP (Vyas et al. 2024): Adam in the eigenbases of each weight matrix's gradients."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_LARGEST_SIDE = 64
_BETAS = (0.9, 0.99)
_WARM_UP_STEPS = 20
_LONGEST_BASIS_STEPS = 40


class Soap(torch.optim.Optimizer):
    """Matrices are cut into tiles of one size, so that a step is a few batched products.

    Each tile's step is as long as plain Adam's would be (grafting); else gradients of low rank
    would move it slowly. Vectors get plain Adam. The whole state is kept under the first parameter.
    """

    def __init__(
        self, parameters: Sequence[Tensor], *, lr: float = 1e-3, eps: float = 1e-8
    ) -> None:
        super().__init__(parameters, {"lr": lr, "eps": eps})
        sizes = [parameter.numel() for parameter in parameters]
        # Entries are numbered from 1, so that a tile's padding reads a 0 put before them.
        numbers = torch.arange(1, sum(sizes) + 1, device=parameters[0].device).split(sizes)
        shaped = [own.view(p.shape) for own, p in zip(numbers, parameters, strict=True)]
        matrices = [own.flatten(1) for own in shaped if own.ndim > 1]
        self._side = min(_LARGEST_SIDE, max((max(one.shape) for one in matrices), default=1))
        tiles = [_tiles(matrix, self._side) for matrix in matrices]
        self._tiled = sum(map(len, tiles))
        self._order = torch.cat([*tiles, *(own.flatten() for own in shaped if own.ndim < 2)])
        self._places = self._order.argsort()[-sum(sizes) :]
        self._moves = parameters[0].new_zeros(sum(sizes))
        self._own_moves = [
            own.view(p.shape) for own, p in zip(self._moves.split(sizes), parameters, strict=True)
        ]

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """torch's own would import its compiler, which takes seconds."""
        self.param_groups.append(self.defaults | param_group)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), (beta1, beta2) = self.param_groups, _BETAS
        parameters = group["params"]
        flat = torch.cat([self._moves.new_zeros(1), *(p.grad.flatten() for p in parameters)])
        # Adam runs on two copies of the gradient. The second one's tiles are rotated.
        both = flat.index_select(0, self._order).repeat(2, 1)
        state, (plain, tiles) = self._state_for(both), map(self._tiles_of, both)
        step = int(state["step"].add_(1))

        state["spreads"][0].baddbmm_(tiles, tiles.mT, beta=beta2)
        state["spreads"][1].baddbmm_(tiles.mT, tiles, beta=beta2)
        # Bases are renewed at steps 1, 2, 4 and so on, and later at a steady pace.
        if step % _LONGEST_BASIS_STEPS == 0 or (
            step < _LONGEST_BASIS_STEPS and step.bit_count() == 1
        ):
            self._renew_bases(state)
        left, right = state["bases"]
        torch.bmm(torch.bmm(left.mT, tiles), right, out=tiles)

        state["exp_avg"].lerp_(both, 1 - beta1)
        state["exp_avg_sq"].mul_(beta2).addcmul_(both, both, value=1 - beta2)
        torch.add(state["exp_avg_sq"], group["eps"] ** 2, out=both).rsqrt_().mul_(state["exp_avg"])
        wanted, found = (
            torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) for x in (plain, tiles)
        )
        torch.bmm(torch.bmm(left, tiles.mul_(wanted / found.clamp(min=1e-12))), right.mT, out=tiles)
        torch.index_select(both[1], 0, self._places, out=self._moves)
        unbiasing = math.sqrt(1 - beta2**step) / (1 - beta1**step)
        rate = group["lr"] * unbiasing * min(1, step / _WARM_UP_STEPS)
        torch._foreach_add_(parameters, self._own_moves, alpha=-rate)

    def _tiles_of(self, flat: Tensor) -> Tensor:
        return flat[: self._tiled].unflatten(
            0, (self._tiled // self._side**2, self._side, self._side)
        )

    def _state_for(self, gradient: Tensor) -> dict[str, Tensor]:
        """A state that was saved for other parameters is dropped."""
        state = self.state[self.param_groups[0]["params"][0]]
        if not state or state["exp_avg"].shape != gradient.shape:
            square = gradient.new_zeros(2, *self._tiles_of(gradient[0]).shape)
            state.update(
                step=torch.zeros((), dtype=torch.int64),
                exp_avg=torch.zeros_like(gradient),
                exp_avg_sq=torch.zeros_like(gradient),
                spreads=square,
                bases=square + torch.eye(self._side, device=gradient.device),
            )
        return state

    def _renew_bases(self, state: dict[str, Tensor]) -> None:
        """Take the spreads' eigenvectors, and carry Adam's moments over to them."""
        spreads = state["spreads"]
        peaks = spreads.amax((2, 3), keepdim=True).clamp(min=1e-30)
        # Distinct eigenvalues keep the unused directions, such as the padding, apart and in place.
        apart = torch.linspace(
            1e-6, 2e-6, self._side, dtype=torch.float64, device=peaks.device
        ).diag()
        bases = torch.linalg.eigh((spreads / peaks).double() + apart).eigenvectors.to(spreads)
        left, right = state["bases"].mT @ bases
        mean, square = (self._tiles_of(state[name][1]) for name in ("exp_avg", "exp_avg_sq"))
        mean.copy_(left.mT @ mean @ right)
        square.copy_(left.square().mT @ square @ right.square())
        state["bases"].copy_(bases)


def _tiles(matrix: Tensor, side: int) -> Tensor:
    """The matrix, padded with zeros, tile after tile."""
    rows, columns = matrix.shape
    padded = functional.pad(matrix, (0, -columns % side, 0, -rows % side))
    return padded.unfold(0, side, side).unfold(1, side, side).flatten()
