"""The eager operators of the fused layers: dropout, linear layers, attention and layer normalization.

They keep float32 weights, compute in the precision of their input, and run on any device. `Operators` lists
the three that `toxsieve.train.compilation` can replace. An attention `module` is a fairseq
`MultiheadAttention`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from toxsieve.train.fused.packing import PackedRows

# PyTorch dispatches float32 to MKL, which has under half of oneDNN's speed on AMD processors with AVX-512.
# With only AVX2, oneDNN is no faster.
_USE_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def draw_dropout_mask(shape: Sequence[int], rate: float, device: torch.device) -> tuple[Tensor, float]:
    """Return the mask of the elements to keep, and the scale that preserves the mean.

    PyTorch's CPU dropout draws one element at a time. This draws bytes in bulk, which rounds `rate` to a
    multiple of 1/256.
    """
    if device.type != "cpu":
        return torch.empty(*shape, dtype=torch.bool, device=device).bernoulli_(1 - rate), 1 / (1 - rate)
    size, threshold = math.prod(shape), min(255, max(1, round(rate * 256)))
    # Seeded from PyTorch's generator, which the trainer seeds at each update, so resuming is reproducible.
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-size // 8))
    return torch.from_numpy(words.view(np.uint8)[:size].reshape(shape) >= threshold), 256 / (256 - threshold)


def multiply_by_mask(values: Tensor, mask: Tensor, out: Tensor | None = None) -> Tensor:
    """Return `values * mask`, outside autograd. A CPU multiplies the bits as integers, without casts."""
    if not values.is_cpu:
        return torch.mul(values, mask, out=out)
    out = torch.empty_like(values) if out is None else out
    int_dtype = torch.int32 if values.dtype == torch.float32 else torch.int16
    np.multiply(values.detach().view(int_dtype).numpy(), mask.numpy(), out=out.view(int_dtype).numpy())
    return out


class _ApplyMask(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, values: Tensor, mask: Tensor, scale: float) -> Tensor:
        ctx.mask, ctx.scale = mask, scale
        return multiply_by_mask(values, mask).mul_(scale)

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return multiply_by_mask(gradient, ctx.mask).mul_(ctx.scale), None, None


def apply_dropout_mask(values: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Return `values * mask * scale`, for the results of `draw_dropout_mask`."""
    return _ApplyMask.apply(values, mask, scale) if values.is_cpu else values * mask * scale


def apply_dropout(x: Tensor, rate: float) -> Tensor:
    return apply_dropout_mask(x, *draw_dropout_mask(x.shape, rate, x.device)) if rate else x


def get_dropout_rate(module: nn.Module) -> float:
    """Return the rate of a `FairseqDropout`, which is 0 in evaluation mode."""
    return module.p if module.training else 0.0


def _should_use_onednn(tensor: Tensor) -> bool:
    return _USE_ONEDNN and tensor.is_cpu and tensor.dtype == torch.float32


def compute_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """Return `inputs @ weight.T + bias`, optionally after ReLU, outside autograd."""
    if _should_use_onednn(inputs):
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "relu" if relu else "none", [], "")
    outputs = functional.linear(inputs, weight, bias)
    return outputs.relu_() if relu else outputs


def compute_weight_gradient(gradient: Tensor, inputs: Tensor) -> Tensor:
    """Return `gradient.T @ inputs`. oneDNN copies a transposed left operand, so it gets the narrower one."""
    if _should_use_onednn(inputs) and inputs.size(1) < gradient.size(1):
        return compute_linear(inputs.T, gradient.T).T
    return compute_linear(gradient.T, inputs.T)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: FunctionCtx, inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool, mask: Tensor | None
    ) -> Tensor:
        outputs = compute_linear(inputs, weight, bias, relu)
        if mask is not None:
            multiply_by_mask(outputs, mask, out=outputs)
        ctx.save_for_backward(inputs, weight, outputs if relu else None)
        return outputs

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, outputs = ctx.saved_tensors
        if outputs is not None:  # both ReLU and dropout leave a zero in `outputs`, so no mask is saved
            gradient = torch.ops.aten.threshold_backward(gradient, outputs, 0)
        input_gradient = compute_linear(gradient, weight.T)
        return input_gradient, compute_weight_gradient(gradient, inputs), gradient.sum(0), None, None


def apply_linear(inputs: Tensor, *layers: nn.Linear) -> Tensor:
    """Return the concatenated outputs of `layers`, from one matrix multiplication."""
    weight = _concatenate_tensors([layer.weight.to(inputs.dtype) for layer in layers])
    bias = _concatenate_tensors([layer.bias for layer in layers]).to(inputs.dtype)
    return _Linear.apply(inputs, weight, bias, False, None)


def _concatenate_tensors(tensors: list[Tensor]) -> Tensor:
    return torch.cat(tensors) if len(tensors) > 1 else tensors[0]


def apply_linear_relu_dropout(inputs: Tensor, layer: nn.Linear, rate: float) -> Tensor:
    bias, mask = layer.bias, None
    if rate:
        # ReLU commutes with a positive factor, so the dropout scale is applied to the narrower inputs.
        mask, scale = draw_dropout_mask((len(inputs), len(bias)), rate, inputs.device)
        inputs, bias = inputs * scale, bias * scale
    return _Linear.apply(inputs, layer.weight.to(inputs.dtype), bias.to(inputs.dtype), True, mask)


def apply_relu_feed_forward(x: Tensor, fc1: nn.Linear, fc2: nn.Linear, rate: float) -> Tensor:
    """Apply `fc1`, ReLU, dropout and `fc2`."""
    return apply_linear(apply_linear_relu_dropout(x, fc1, rate), fc2)


class PaddedAttention:
    """Attention that copies rows to their slots, and masks each sentence from the others in its group."""

    def __init__(self, queries: PackedRows, keys: PackedRows, causal: bool, dtype: torch.dtype) -> None:
        self.queries, self.keys = queries, keys
        is_masked = queries.sentences[queries.slots][:, :, None] != keys.sentences[keys.slots][:, None]
        # A padding slot attends to every key, since a fully masked row would give NaN.
        is_masked &= (queries.slots != queries.token_count)[:, :, None]
        if causal:
            columns = torch.arange(keys.slots.size(1), device=is_masked.device)
            is_masked |= columns > columns[:, None]
        self.bias = make_attention_bias(is_masked[:, None], dtype)

    def __call__(self, module: nn.Module, projected: Tensor, memory: Tensor | None = None) -> Tensor:
        """`projected` has the queries, keys and values. In cross-attention, `memory` has the last two."""
        if memory is None:
            query, key, value = self.queries.scatter_heads(projected, 3, module.num_heads)
        else:
            query = self.queries.scatter_heads(projected, 1, module.num_heads).squeeze(0)
            key, value = self.keys.scatter_heads(memory, 2, module.num_heads)
        return self.queries.gather_heads(compute_attention(module, query, key, value, self.bias))


def compute_attention(module: nn.Module, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Return the scaled dot-product attention of (batch, heads, length, head size) tensors, with dropout."""
    rate = get_dropout_rate(module.dropout_module)
    if not query.is_cpu:
        # cuDNN is excluded, because it builds a plan for each new shape.
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            return functional.scaled_dot_product_attention(query, key, value, bias, rate)
    # At sentence lengths, the fused CPU kernel is slower than two batched matrix multiplications.
    scores, key_count = torch.add(bias, query @ key.mT, alpha=module.scaling), key.size(2)
    # Softmax is five times as fast on rows that fill whole vector registers.
    weights = functional.pad(scores.float(), (0, -key_count % 16), value=-torch.inf).softmax(-1)
    return apply_dropout(weights[..., :key_count].to(value.dtype), rate) @ value


def make_attention_bias(is_masked: Tensor, dtype: torch.dtype) -> Tensor:
    """Return an additive attention mask: minus infinity where `is_masked` is true, else zero."""
    return torch.zeros_like(is_masked, dtype=dtype).masked_fill_(is_masked, -torch.inf)


def apply_layer_norm(x: Tensor, norm: nn.LayerNorm | None) -> Tensor:
    if norm is None:
        return x
    dtype = torch.float32 if x.is_cpu else x.dtype  # only the CPU kernel supports mixed precision
    return functional.layer_norm(x, x.shape[1:], norm.weight.to(dtype), norm.bias.to(dtype), norm.eps)


def add_and_normalize(
    x: Tensor, branch: Tensor, mask: Tensor | None, scale: float, norm: nn.LayerNorm | None
) -> tuple[Tensor, Tensor]:
    """Return the residual sum of `x` and `branch` after dropout, and its layer normalization."""
    total = x + (branch if mask is None else apply_dropout_mask(branch, mask, scale))
    return total, apply_layer_norm(total, norm)


@dataclass(frozen=True)
class Operators:
    """The operators that have a compiled implementation. The defaults are the eager ones."""

    add_and_normalize: Callable[..., tuple[Tensor, Tensor]] = add_and_normalize
    apply_relu_feed_forward: Callable[..., Tensor] = apply_relu_feed_forward
    make_attention: Callable[..., Callable[..., Tensor]] = PaddedAttention


EAGER = Operators()
