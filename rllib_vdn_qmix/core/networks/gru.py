"""A GRU over packed sequences, with torch's equations and parameter names."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_SLOW_SHARE, _LONGEST_MEMORY_STEPS = 0.25, 200


class GRU(nn.GRUCell):
    """Call it for one step, or `unroll` it over whole sequences."""

    def reset_parameters(self) -> None:
        """Some units start out slow to forget (chrono initialisation, Tallec and Ollivier 2018).

        With torch's alone, memory and its gradient halve at every step.
        """
        super().reset_parameters()
        slow = math.ceil(_SLOW_SHARE * self.hidden_size)
        update_gate = self.bias_hh.detach()[self.hidden_size :]
        update_gate[:slow] = torch.linspace(_LONGEST_MEMORY_STEPS, 1, slow).log()

    def unroll(self, inputs: Tensor, memory: Tensor, batch_sizes: list[int]) -> Tensor:
        """The memory after every row, [R, H].

        Args:
            inputs: [R, F], packed: step 0 of all sequences, then step 1 of those that have one,
                and so on, with the longest sequences first.
            memory: [B, H] before step 0.
            batch_sizes: The number of rows in each step.
        """
        if inputs.is_cpu:
            return _Scan.apply(inputs, memory, batch_sizes, *self.parameters())
        return self.unroll_natively(inputs, memory, batch_sizes)

    def unroll_natively(self, inputs: Tensor, memory: Tensor, batch_sizes: list[int]) -> Tensor:
        """`unroll` by torch's own kernel: one cuDNN call on a GPU, but slow on a CPU."""
        # cuDNN wants the weights in one block.
        own = list(self.parameters())
        block = torch.cat([weight.flatten() for weight in own]).split([w.numel() for w in own])
        weights = [part.view_as(weight) for part, weight in zip(block, own, strict=True)]
        how = weights, True, 1, 0.0, torch.is_grad_enabled(), False
        if batch_sizes[0] == batch_sizes[-1]:
            steps = inputs.unflatten(0, (len(batch_sizes), -1))
            return torch.gru(steps, memory[None], *how, False)[0].flatten(0, 1)
        return torch.gru(inputs, torch.tensor(batch_sizes), memory[None], *how)[0]


class _Scan(torch.autograd.Function):
    """The recurrence in five in-place operations a step, and its gradient in three.

    Whatever does not depend on the previous step is computed for all rows at once. Gates are in
    torch's order: reset r, update z, candidate n.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        memory: Tensor,
        sizes: list[int],
        weight_ih: Tensor,
        weight_hh: Tensor,
        bias_ih: Tensor,
        bias_hh: Tensor,
    ) -> Tensor:
        width = memory.shape[1]
        split = 2 * width
        # `gates` ends up as [r, z, the memory's share of n before r scales it].
        gates, candidate, output = _scratch(inputs, 3 * width, width, width)
        bias_rz = bias_ih[:split] + bias_hh[:split]
        torch.addmm(bias_rz, inputs, weight_ih[:split].T, out=gates[:, :split])
        gates[:, split:] = bias_hh[split:]
        torch.addmm(bias_ih[split:], inputs, weight_ih[split:].T, out=candidate)

        recurrent = weight_hh.T.contiguous()
        arrays = (gates, gates[:, :split], *gates.chunk(3, 1), candidate, output)
        before = []
        for size, all_gates, rz, r, z, from_memory, n, after in zip(
            sizes, *(array.split_with_sizes(sizes) for array in arrays), strict=True
        ):
            memory = memory if size == memory.shape[0] else memory[:size]
            before.append(memory)
            all_gates.addmm_(memory, recurrent)
            rz.sigmoid_()
            # On AMD's processors, numpy's tanh is ten times as fast as torch's.
            np.tanh(block := n.addcmul_(r, from_memory).numpy(), out=block)
            memory = torch.lerp(n, memory, z, out=after)
        if any(ctx.needs_input_grad):
            ctx.sizes = sizes
            memories = torch.cat(before, out=_scratch(inputs, width)[0])
            ctx.save_for_backward(inputs, memories, gates, candidate, weight_ih, weight_hh)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, before, gates, n, weight_ih, weight_hh = ctx.saved_tensors
        sizes, width = ctx.sizes, n.shape[1]
        split = 2 * width
        r, z, from_memory = gates.chunk(3, 1)
        sigmoid_grad = torch.ops.aten.sigmoid_backward.grad_input

        # Each pre-activation's gradient is the output's times a factor that is known beforehand.
        grads, n_factor, total = _scratch(inputs, 3 * width, width, width)
        r_factor, z_factor, memory_factor = grads.chunk(3, 1)
        torch.neg(z, out=n_factor).add_(1)
        torch.ops.aten.tanh_backward.grad_input(n_factor, n, grad_input=n_factor)
        sigmoid_grad(torch.mul(n_factor, from_memory, out=total), r, grad_input=r_factor)
        sigmoid_grad(torch.sub(before, n, out=total), z, grad_input=z_factor)
        torch.mul(n_factor, r, out=memory_factor)

        total.copy_(output_grad)
        arrays = (total, total[:, None], grads, grads.unflatten(1, (3, -1)), z)
        totals, spread, flat, by_gate, zs = (array.split_with_sizes(sizes) for array in arrays)
        for step in reversed(range(len(sizes))):
            by_gate[step].mul_(spread[step])
            if step:
                earlier, size = totals[step - 1], sizes[step]
                earlier = earlier if size == sizes[step - 1] else earlier[:size]
                earlier.addcmul_(totals[step], zs[step]).addmm_(flat[step], weight_hh)

        memory_grad = None
        if ctx.needs_input_grad[1]:
            memory_grad = torch.addmm(totals[0] * zs[0], flat[0], weight_hh)
        weight_hh_grad, bias_hh_grad = grads.T @ before, grads.sum(0)
        torch.mul(n_factor, total, out=grads[:, split:])
        inputs_grad = grads @ weight_ih if ctx.needs_input_grad[0] else None
        bias_ih_grad = torch.cat([bias_hh_grad[:split], grads[:, split:].sum(0)])
        own_grads = (grads.T @ inputs, weight_hh_grad, bias_ih_grad, bias_hh_grad)
        return inputs_grad, memory_grad, None, *own_grads


def _scratch(like: Tensor, *widths: int) -> list[Tensor]:
    """Uninitialised tensors with the rows of `like`, on cache lines, as torch's own are.

    They come from numpy, which reuses large blocks. Torch's allocator tends to get fresh pages,
    and touching those costs more than the arithmetic.
    """
    tensors = []
    for width in widths:
        size = len(like) * width * like.itemsize
        block = torch.from_numpy(np.empty(size + 64, np.uint8))
        start = -block.data_ptr() % 64
        tensors.append(block[start : start + size].view(like.dtype).view(-1, width))
    return tensors
