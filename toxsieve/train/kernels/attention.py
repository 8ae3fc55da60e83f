"""Attention directly on packed rows: each query attends to one contiguous range of keys.

The algorithm is FlashAttention's, but a tile spans several sentences. Library kernels give each sentence
its own tiles, which are several times its length.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx
from triton.language import constexpr, tensor

from toxsieve.train.fused.operators import get_dropout_rate
from toxsieve.train.fused.packing import PackedRows
from toxsieve.train.kernels.dropout import draw_dropout_arguments, is_kept

HEAD_SIZES = (16, 32, 64, 128)
_TILING = {"BLOCK": 64, "STEP": 32, "num_warps": 4, "num_stages": 2}
_jit = triton.jit(do_not_specialize=["query_count", "key_count", "seed", "threshold"])


class RangeAttention:
    """The Triton implementation of `PaddedAttention`, with the same interface and results."""

    def __init__(self, queries: PackedRows, keys: PackedRows, causal: bool, dtype: torch.dtype) -> None:
        self.key_ranges, self.query_ranges = _find_ranges(queries, keys), _find_ranges(keys, queries)
        if causal:
            rows = torch.arange(len(queries.tokens), device=queries.tokens.device)
            self.key_ranges[1], self.query_ranges[0] = rows + 1, rows

    def __call__(self, module: nn.Module, projected: Tensor, memory: Tensor | None = None) -> Tensor:
        return _Attention.apply(projected, memory, self, module)


def _find_ranges(rows: PackedRows, others: PackedRows) -> Tensor:
    """Return, for each of `rows`, the start and the end of its sentence in `others`."""
    bounds = torch.stack([rows.sentences, rows.sentences + 1])
    return torch.searchsorted(others.sentences, bounds, out_int32=True)


def _split_projections(projected: Tensor, memory: Tensor | None) -> tuple[Tensor, ...]:
    """Return the queries, keys and values. In cross-attention, `memory` has the last two."""
    return projected.chunk(3, 1) if memory is None else (projected, *memory.chunk(2, 1))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: FunctionCtx, projected: Tensor, memory: Tensor | None, layout: RangeAttention, module: nn.Module
    ) -> Tensor:
        query, key, value = _split_projections(projected, memory)
        output = query.new_empty(query.shape)
        log_sums = query.new_empty((module.num_heads, len(query)), dtype=torch.float32)
        dropout = draw_dropout_arguments(get_dropout_rate(module.dropout_module))
        sizes = len(query), len(key), query.stride(0), key.stride(0)
        scalars = *sizes, module.scaling, *dropout, module.num_heads, module.head_dim

        def launch_kernel(kernel: triton.JITFunction, ranges: Tensor, *tensors: Tensor) -> None:
            grid = (triton.cdiv(ranges.size(1), _TILING["BLOCK"]) * module.num_heads,)
            kernel[grid](*tensors, ranges, *scalars, **_TILING)

        launch_kernel(_compute_output, layout.key_ranges, query, key, value, output, log_sums)
        ctx.save_for_backward(projected, memory, output, log_sums)
        ctx.launch, ctx.layout = launch_kernel, layout
        return output

    @staticmethod
    def backward(ctx: FunctionCtx, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, output, log_sums = ctx.saved_tensors
        gradients = [None if rows is None else torch.empty_like(rows) for rows in inputs]
        query_gradient, *memory_gradients = _split_projections(*gradients)
        shared = *_split_projections(*inputs), output_gradient.contiguous(), log_sums
        deltas = torch.empty_like(log_sums)
        ctx.launch(_compute_query_gradient, ctx.layout.key_ranges, *shared, deltas, output, query_gradient)
        ctx.launch(_compute_memory_gradients, ctx.layout.query_ranges, *shared, deltas, *memory_gradients)
        return *gradients, None, None


# Each program computes BLOCK rows of one head of dimension SIZE, and iterates over the other side STEP rows
# at a time. Indices past the last row are clamped, not masked: they recompute and store that row's values.
# fmt: off

@triton.jit
def _locate_block(
    ranges: tensor, row_count: tensor,
    HEADS: constexpr, BLOCK: constexpr,
) -> tuple[tensor, ...]:
    rows = tl.minimum(tl.program_id(0) // HEADS * BLOCK + tl.arange(0, BLOCK), row_count - 1)
    return tl.program_id(0) % HEADS, rows, tl.load(ranges + rows), tl.load(ranges + row_count + rows)


@triton.jit
def _get_offsets(rows: tensor, stride: tensor, head: tensor, SIZE: constexpr) -> tensor:
    return rows.to(tl.int64)[:, None] * stride + (head * SIZE + tl.arange(0, SIZE))[None, :]


@triton.jit
def _compute_scores(
    block: tensor, step: tensor, indices: tensor, starts: tensor, ends: tensor, scale: tensor,
) -> tensor:
    in_range = (indices[None, :] >= starts[:, None]) & (indices[None, :] < ends[:, None])
    return tl.where(in_range, tl.dot(block, tl.trans(step)) * scale, -float("inf"))


@_jit
def _compute_output(
    queries: tensor, keys: tensor, values: tensor, outputs: tensor, log_sums: tensor, ranges: tensor,
    query_count: tensor, key_count: tensor, query_stride: tensor, key_stride: tensor, scale: tensor,
    seed: tensor, threshold: tensor, dropout_scale: tensor,
    HEADS: constexpr, SIZE: constexpr, BLOCK: constexpr, STEP: constexpr,
) -> None:
    head, rows, starts, ends = _locate_block(ranges, query_count, HEADS, BLOCK)
    query = tl.load(queries + _get_offsets(rows, query_stride, head, SIZE))
    maximum = tl.full([BLOCK], -1e30, tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    output = tl.zeros([BLOCK, SIZE], tl.float32)
    for first in range(tl.min(starts), tl.max(ends), STEP):
        columns = first + tl.arange(0, STEP)
        offsets = _get_offsets(tl.minimum(columns, key_count - 1), key_stride, head, SIZE)
        key, value = tl.load(keys + offsets), tl.load(values + offsets)
        scores = _compute_scores(query, key, columns, starts, ends, scale)
        new_maximum = tl.maximum(maximum, tl.max(scores, 1))
        weights, correction = tl.exp(scores - new_maximum[:, None]), tl.exp(maximum - new_maximum)
        total, maximum = total * correction + tl.sum(weights, 1), new_maximum
        kept = is_kept((rows * HEADS + head)[:, None], columns[None, :], seed, threshold)
        output = tl.dot(tl.where(kept, weights, 0.0).to(value.dtype), value, output * correction[:, None])
    output *= (dropout_scale / total)[:, None]
    tl.store(outputs + _get_offsets(rows, HEADS * SIZE, head, SIZE), output)
    tl.store(log_sums + head * query_count + rows, maximum + tl.log(total))


@_jit
def _compute_query_gradient(
    queries: tensor, keys: tensor, values: tensor, output_gradients: tensor, log_sums: tensor, deltas: tensor,
    outputs: tensor, query_gradients: tensor, ranges: tensor, query_count: tensor, key_count: tensor,
    query_stride: tensor, key_stride: tensor, scale: tensor, seed: tensor, threshold: tensor,
    dropout_scale: tensor,
    HEADS: constexpr, SIZE: constexpr, BLOCK: constexpr, STEP: constexpr,
) -> None:
    """Also stores `deltas`, the dot product of each output with its gradient, for the next kernel."""
    head, rows, starts, ends = _locate_block(ranges, query_count, HEADS, BLOCK)
    query = tl.load(queries + _get_offsets(rows, query_stride, head, SIZE))
    output_offsets = _get_offsets(rows, HEADS * SIZE, head, SIZE)
    output_gradient = tl.load(output_gradients + output_offsets)
    delta = tl.sum(output_gradient.to(tl.float32) * tl.load(outputs + output_offsets).to(tl.float32), 1)
    tl.store(deltas + head * query_count + rows, delta)
    log_sum = tl.load(log_sums + head * query_count + rows)
    gradient = tl.zeros([BLOCK, SIZE], tl.float32)
    for first in range(tl.min(starts), tl.max(ends), STEP):
        columns = first + tl.arange(0, STEP)
        offsets = _get_offsets(tl.minimum(columns, key_count - 1), key_stride, head, SIZE)
        key, value = tl.load(keys + offsets), tl.load(values + offsets)
        weights = tl.exp(_compute_scores(query, key, columns, starts, ends, scale) - log_sum[:, None])
        kept = is_kept((rows * HEADS + head)[:, None], columns[None, :], seed, threshold)
        weight_gradients = tl.where(kept, tl.dot(output_gradient, tl.trans(value)) * dropout_scale, 0.0)
        gradient = tl.dot((weights * (weight_gradients - delta[:, None])).to(key.dtype), key, gradient)
    tl.store(query_gradients + _get_offsets(rows, query_stride, head, SIZE), gradient * scale)


@_jit
def _compute_memory_gradients(
    queries: tensor, keys: tensor, values: tensor, output_gradients: tensor, log_sums: tensor, deltas: tensor,
    key_gradients: tensor, value_gradients: tensor, ranges: tensor, query_count: tensor, key_count: tensor,
    query_stride: tensor, key_stride: tensor, scale: tensor, seed: tensor, threshold: tensor,
    dropout_scale: tensor,
    HEADS: constexpr, SIZE: constexpr, BLOCK: constexpr, STEP: constexpr,
) -> None:
    """Here a block consists of keys, so the scores are transposed."""
    head, columns, starts, ends = _locate_block(ranges, key_count, HEADS, BLOCK)
    offsets = _get_offsets(columns, key_stride, head, SIZE)
    key, value = tl.load(keys + offsets), tl.load(values + offsets)
    key_gradient = tl.zeros([BLOCK, SIZE], tl.float32)
    value_gradient = tl.zeros([BLOCK, SIZE], tl.float32)
    for first in range(tl.min(starts), tl.max(ends), STEP):
        rows = first + tl.arange(0, STEP)
        clamped = tl.minimum(rows, query_count - 1)
        query = tl.load(queries + _get_offsets(clamped, query_stride, head, SIZE))
        output_gradient = tl.load(output_gradients + _get_offsets(clamped, HEADS * SIZE, head, SIZE))
        log_sum = tl.load(log_sums + head * query_count + clamped)
        delta = tl.load(deltas + head * query_count + clamped)
        weights = tl.exp(_compute_scores(key, query, rows, starts, ends, scale) - log_sum[None, :])
        kept = is_kept((rows * HEADS + head)[None, :], columns[:, None], seed, threshold)
        factors = tl.where(kept, dropout_scale, 0.0)
        value_gradient = tl.dot((weights * factors).to(query.dtype), output_gradient, value_gradient)
        weight_gradients = tl.dot(value, tl.trans(output_gradient)) * factors
        score_gradients = weights * (weight_gradients - delta[None, :])
        key_gradient = tl.dot(score_gradients.to(query.dtype), query, key_gradient)
    tl.store(key_gradients + offsets, key_gradient * scale)
    tl.store(value_gradients + offsets, value_gradient)
