"""The output projection, label-smoothed cross-entropy and their gradients, one chunk of logits at a time."""

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from toxsieve.train.fused.operators import compute_linear, compute_weight_gradient

LOGITS_PER_ROW = 4096
"""On a GPU, a chunk has this many logits for each row of the pass."""


def compute_label_smoothed_loss(
    features: Tensor, weight: Tensor, targets: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """Return fairseq's summed loss and negative log-likelihood. Rows after the last target are ignored."""
    return _Loss.apply(features, weight, targets, smoothing, torch.is_grad_enabled())


def get_chunk_rows(weight: Tensor, row_count: int) -> int:
    """Return for how many of `row_count` rows the logits are computed at once.

    Each chunk costs a pass over the gradient of `weight`, so chunks are as large as the CPU cache or a
    fixed fraction of the pass's GPU memory allows.
    """
    vocabulary_size, width = weight.shape
    if weight.is_cpu:
        chunk_rows = min(4 * width, 2**25 // vocabulary_size)
    else:
        chunk_rows = max(2**26, LOGITS_PER_ROW * row_count) // vocabulary_size
    return max(128, chunk_rows // 128 * 128)


class _Loss(torch.autograd.Function):
    """Computes the gradients in the forward pass, so that no chunk's probabilities are saved for `backward`.

    With `uniform_mass` the smoothing mass of each symbol, the loss of a row is
    `logsumexp(logits) - target_mass * logits[target] - uniform_mass * sum(logits)`. The last term is linear
    in the features, so it and its gradients are computed from the column sums of the weight.
    """

    @staticmethod
    def forward(
        ctx: FunctionCtx, features: Tensor, weight: Tensor, targets: Tensor, smoothing: float, training: bool
    ) -> tuple[Tensor, Tensor]:
        uniform_mass = smoothing / (len(weight) - 1)
        target_mass = 1 - smoothing - uniform_mass
        cast_weight, chunk_rows = weight.to(features.dtype), get_chunk_rows(weight, len(features))
        # Small probabilities underflow in fp16. bf16 has the range of float32.
        softmax_dtype = torch.float32 if features.dtype == torch.float16 else features.dtype
        feature_gradient, weight_gradient = torch.zeros_like(features), None
        target_logits, target_probabilities = (weight.new_empty(len(targets)) for _ in range(2))
        for start in range(0, len(targets), chunk_rows):
            chunk = slice(start, start + chunk_rows)
            rows, chunk_targets = features[chunk], targets[chunk]
            # Indexing is used because `gather` and `scatter` would first copy all the logits to float32.
            indices = torch.arange(len(chunk_targets), device=chunk_targets.device), chunk_targets
            logits = compute_linear(rows, cast_weight)
            target_logits[chunk] = logits[indices]
            logit_gradient = logits.softmax(1, dtype=softmax_dtype)
            del logits
            target_probabilities[chunk] = logit_gradient[indices]
            if training:
                logit_gradient[indices] = (target_probabilities[chunk] - target_mass).to(softmax_dtype)
                logit_gradient = logit_gradient.to(features.dtype)
                logit_gradient[len(chunk_targets) :] = 0
                feature_gradient[chunk] = compute_linear(logit_gradient, cast_weight.T)
                term = compute_weight_gradient(logit_gradient, rows)
                weight_gradient = term.float() if weight_gradient is None else weight_gradient.add_(term)
        column_sums = weight.sum(0)
        feature_sums = features[: len(targets)].sum(0, dtype=torch.float32)
        if weight_gradient is not None:
            feature_gradient[: len(targets)] -= (uniform_mass * column_sums).to(features.dtype)
            ctx.gradients = feature_gradient, weight_gradient.sub_(uniform_mass * feature_sums)
        nll = -target_probabilities.clamp_(min=1e-37).log_().sum()
        ctx.mark_non_differentiable(nll)
        loss = nll + (1 - target_mass) * target_logits.sum() - uniform_mass * (feature_sums @ column_sums)
        return loss, nll

    @staticmethod
    def backward(ctx: FunctionCtx, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        feature_gradient, weight_gradient = ctx.gradients
        del ctx.gradients
        return feature_gradient.mul_(scale), weight_gradient.mul_(scale), None, None, None
