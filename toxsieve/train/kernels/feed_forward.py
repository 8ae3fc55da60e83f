"""The ReLU feed-forward sublayer, with its elementwise operations fused into two matrix multiplications.

Separate kernels would read and write the hidden activations again, which takes as long as multiplying.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx
from triton.language import constexpr, tensor

from toxsieve.train.fused.operators import compute_linear, compute_weight_gradient
from toxsieve.train.kernels.dropout import draw_dropout_arguments, is_kept

ROWS, COLUMNS, STEP = 128, 128, 64
"""The tile size of a program. The feed-forward size must be a multiple of COLUMNS, and the width of STEP."""


def apply_relu_feed_forward(x: Tensor, fc1: nn.Linear, fc2: nn.Linear, rate: float) -> Tensor:
    """Apply `fc1`, ReLU, dropout and `fc2`."""
    weights = (weight.to(x.dtype) for weight in (fc1.weight, fc2.weight, fc2.bias))
    return _FeedForward.apply(x, fc1.bias, *weights, rate)


class _FeedForward(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: FunctionCtx, x: Tensor, b1: Tensor, w1: Tensor, w2: Tensor, b2: Tensor, rate: float
    ) -> Tensor:
        seed, threshold, ctx.scale = draw_dropout_arguments(rate)
        hidden = _run_kernel(_compute_hidden, x, w1, b1, seed, threshold, ctx.scale)
        ctx.save_for_backward(x, w1, w2, hidden)
        return compute_linear(hidden, w2, b2)

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, w1, w2, hidden = ctx.saved_tensors
        sums = x.new_empty((triton.cdiv(len(x), ROWS), len(w1)), dtype=torch.float32)
        hidden_gradient = _run_kernel(_compute_hidden_gradient, gradient, w2.T, hidden, sums, ctx.scale)
        x_gradient, b1_gradient = compute_linear(hidden_gradient, w1.T), sums.sum(0)
        w1_gradient = compute_weight_gradient(hidden_gradient, x)
        w2_gradient = compute_weight_gradient(gradient, hidden)
        return x_gradient, b1_gradient, w1_gradient, w2_gradient, gradient.sum(0), None


def _run_kernel(kernel: triton.JITFunction, inputs: Tensor, weight: Tensor, *arguments: object) -> Tensor:
    row_count, (size, width) = len(inputs), weight.shape
    outputs = inputs.new_empty((row_count, size))
    grid = (triton.cdiv(row_count, ROWS) * (size // COLUMNS),)
    operands = inputs.contiguous(), weight.contiguous(), outputs, row_count
    kernel[grid](*operands, *arguments, size, width, ROWS, COLUMNS, STEP, num_warps=4, num_stages=3)
    return outputs


# fmt: off

@triton.jit
def _multiply_tile(
    inputs: tensor, weight: tensor, row_count: tensor,
    SIZE: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr, STEP: constexpr,
) -> tuple[tensor, ...]:
    """Return this program's rows, columns and tile of `inputs @ weight.T`."""
    rows = tl.program_id(0) // (SIZE // COLUMNS) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) % (SIZE // COLUMNS) * COLUMNS + tl.arange(0, COLUMNS)
    clamped = tl.minimum(rows, row_count - 1).to(tl.int64)
    left = inputs + clamped[:, None] * WIDTH + tl.arange(0, STEP)[None, :]
    right = weight + columns[None, :] * WIDTH + tl.arange(0, STEP)[:, None]
    tile = tl.zeros([ROWS, COLUMNS], tl.float32)
    for offset in range(0, WIDTH, STEP):
        tile = tl.dot(tl.load(left + offset), tl.load(right + offset), tile)
    return rows[:, None], columns[None, :], tile


@triton.jit(do_not_specialize=["row_count", "seed", "threshold"])
def _compute_hidden(
    inputs: tensor, weight: tensor, outputs: tensor, row_count: tensor, bias: tensor, seed: tensor,
    threshold: tensor, scale: tensor,
    SIZE: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr, STEP: constexpr,
) -> None:
    rows, columns, tile = _multiply_tile(inputs, weight, row_count, SIZE, WIDTH, ROWS, COLUMNS, STEP)
    tile = tl.maximum(tile + tl.load(bias + columns), 0.0) * scale
    tile = tl.where(is_kept(rows, columns, seed, threshold), tile, 0.0)
    tl.store(outputs + rows.to(tl.int64) * SIZE + columns, tile, rows < row_count)


@triton.jit(do_not_specialize=["row_count"])
def _compute_hidden_gradient(
    inputs: tensor, weight: tensor, outputs: tensor, row_count: tensor, hidden: tensor, sums: tensor,
    scale: tensor,
    SIZE: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr, STEP: constexpr,
) -> None:
    """Both ReLU and dropout leave a zero in `hidden`. `sums` receives the bias gradient of each tile."""
    rows, columns, tile = _multiply_tile(inputs, weight, row_count, SIZE, WIDTH, ROWS, COLUMNS, STEP)
    offsets = rows.to(tl.int64) * SIZE + columns
    tile = tl.where(tl.load(hidden + offsets, rows < row_count, 0.0) > 0, tile * scale, 0.0)
    tl.store(outputs + offsets, tile, rows < row_count)
    tl.store(sums + tl.program_id(0) // (SIZE // COLUMNS) * SIZE + columns, tl.sum(tile, 0)[None, :])
