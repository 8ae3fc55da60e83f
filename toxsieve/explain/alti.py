"""Batched ALTI+ (Ferrando et al., 2022): the contributions of source and prefix tokens to each output token.

fairseq's Transformer and Hugging Face's NLLB and Marian use the same submodule names, so one forward pass
serves all three. It omits the output projection, which ALTI+ does not use.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from toxsieve.core.batching import batch_by_length

TokenIds = Sequence[int]
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 512, 8192
# An attention block has one vector for each (query, key). They are computed and reduced in tiles that fit in
# the processor's cache, which is faster than materializing all of them and bounds memory for any length.
_CPU_TILE_FLOATS, _GPU_TILE_FLOATS = 1 << 18, 1 << 26


class LayerStack(NamedTuple):
    """An encoder or a decoder, in evaluation mode."""

    embed_tokens: Callable[[Tensor], Tensor]
    layers: nn.ModuleList
    pre_norm: bool
    final_norm: nn.Module | None


@torch.inference_mode()
def compute_alti(
    encoder: LayerStack, decoder: LayerStack, sources: Sequence[TokenIds], prefixes: Sequence[TokenIds]
) -> list[np.ndarray]:
    """Return a T × (S + T) matrix for each pair, whose row t explains the token that follows `prefix[t]`.

    Args:
        sources: S token IDs each, including language tags and EOS.
        prefixes: T token IDs each: the decoder's input, including the start token.
    """
    device, matrices = next(encoder.layers.parameters()).device, {}
    lengths = [max(len(source), len(prefix)) for source, prefix in zip(sources, prefixes, strict=True)]
    for batch in batch_by_length(lengths, _GPU_BATCH_TOKENS if device.type == "cuda" else _CPU_BATCH_TOKENS):
        source, source_mask = _pad_batch([sources[index] for index in batch], device)
        prefix, _ = _pad_batch([prefixes[index] for index in batch], device)
        rollouts = _run_decoder(decoder, prefix, source_mask, *_run_encoder(encoder, source, source_mask))
        for index, from_source, from_prefix in zip(batch, *(x.cpu().numpy() for x in rollouts), strict=True):
            s, t = len(sources[index]), len(prefixes[index])
            matrices[index] = np.hstack([from_source[:t, :s], from_prefix[:t, :t]])
    return [matrices[index] for index in range(len(sources))]


def _pad_batch(rows: list[TokenIds], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return right-padded IDs and a batch × 1 × length mask. Padding is never attended to, so it can be 0."""
    width = max(map(len, rows))
    ids = torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], device=device)
    lengths = torch.tensor([len(row) for row in rows], device=device)
    return ids, torch.arange(width, device=device) < lengths[:, None, None]


def _run_encoder(stack: LayerStack, source: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the encoder's output, and the rollout: each source token's contribution to each position."""
    states, rollout = stack.embed_tokens(source), torch.eye(source.shape[1], device=source.device)
    for layer in stack.layers:
        states, contributions = run_attention(
            layer.self_attn, layer.self_attn_layer_norm, stack.pre_norm, states, mask
        )
        rollout = contributions @ rollout
        states = _run_feed_forward(layer, stack.pre_norm, states)
    return states if stack.final_norm is None else stack.final_norm(states), rollout


def _run_decoder(
    stack: LayerStack, prefix: Tensor, source_mask: Tensor, memory: Tensor, encoder_rollout: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the source's and the prefix's contributions to each position. They sum to 1 at every layer."""
    states, length = stack.embed_tokens(prefix), prefix.shape[1]
    causal_mask = torch.ones(1, length, length, dtype=torch.bool, device=prefix.device).tril()
    from_source = states.new_zeros(len(prefix), length, memory.shape[1])
    from_prefix = torch.eye(length, device=prefix.device)
    for layer in stack.layers:
        states, self_contributions = run_attention(
            layer.self_attn, layer.self_attn_layer_norm, stack.pre_norm, states, causal_mask
        )
        states, cross_contributions = run_attention(
            layer.encoder_attn, layer.encoder_attn_layer_norm, stack.pre_norm, states, source_mask, memory
        )
        via_residual = cross_contributions[..., -1:] * self_contributions
        from_source = via_residual @ from_source + cross_contributions[..., :-1] @ encoder_rollout
        from_prefix = via_residual @ from_prefix
        if layer is not stack.layers[-1]:
            states = _run_feed_forward(layer, stack.pre_norm, states)
    return from_source, from_prefix


def _run_feed_forward(layer: nn.Module, pre_norm: bool, states: Tensor) -> Tensor:
    inputs = layer.final_layer_norm(states) if pre_norm else states
    outputs = states + layer.fc2(layer.activation_fn(layer.fc1(inputs)))
    return outputs if pre_norm else layer.final_layer_norm(outputs)


def run_attention(
    attention: nn.Module,
    norm: nn.LayerNorm,
    pre_norm: bool,
    states: Tensor,
    mask: Tensor,
    memory: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Run an attention block, and measure the contribution of each key as ALTI does.

    Args:
        mask: True where a query may attend to a key.
        memory: The encoder's output, for cross-attention. The residual then has an extra, last column.

    Returns:
        The block's output, and batch × queries × keys contributions whose rows sum to 1.
    """

    def split_heads(vectors: Tensor) -> Tensor:
        return vectors.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)

    inputs = norm(states) if pre_norm else states
    context = inputs if memory is None else memory
    queries = split_heads(attention.q_proj(inputs))
    keys, values = split_heads(attention.k_proj(context)), split_heads(attention.v_proj(context))
    scores = (queries @ keys.mT).mul_(queries.shape[-1] ** -0.5)
    weights = scores.masked_fill_(~mask[:, None], -torch.inf).softmax(-1)
    outputs = states + attention.out_proj((weights @ values).transpose(1, 2).flatten(2))

    head_projections = attention.out_proj.weight.T.unflatten(0, (attention.num_heads, -1))
    projected, residual, total = torch.einsum("bhke,hed->bkhd", values, head_projections), states, outputs
    if not pre_norm:
        # Every term is multiplied by the standard deviation, which cancels in the normalization below. It is
        # the sample standard deviation, unlike LayerNorm's, to match stopes and the published results.
        projected, residual, total = (
            (term - term.mean(-1, keepdim=True)).mul_(norm.weight) for term in (projected, states, outputs)
        )
        total = total + norm.bias * outputs.std(-1, keepdim=True)

    total_norm = total.abs().sum(-1, keepdim=True)
    distances = _compute_distances(weights, projected, total, residual if memory is None else None)
    proximities = (total_norm - distances) * mask
    if memory is not None:
        residual_distances = (total - residual).abs().sum(-1, keepdim=True)
        proximities = torch.cat([proximities, total_norm - residual_distances], -1)
    sums = proximities.clamp_(min=0).sum(-1, keepdim=True)
    # A query with no positive proximity is attributed entirely to its residual.
    identity = torch.eye(proximities.shape[-1], device=proximities.device)
    contributions = torch.where(sums > 0, proximities / sums, identity if memory is None else identity[-1])
    return outputs if pre_norm else norm(outputs), contributions


def _compute_distances(weights: Tensor, projected: Tensor, total: Tensor, residual: Tensor | None) -> Tensor:
    """Return the L1 distance of each query's `total` from each key's term. `residual` joins the diagonal."""
    batch_size, _, query_count, key_count = weights.shape
    keys_per_tile = max(1, (_GPU_TILE_FLOATS if total.is_cuda else _CPU_TILE_FLOATS) // total[0].numel())
    rows_per_tile = max(1, keys_per_tile // key_count)
    weights = weights.permute(0, 3, 2, 1).contiguous()
    distances = total.new_empty(batch_size, key_count, query_count)
    for first_row in range(0, batch_size, rows_per_tile):
        rows = slice(first_row, first_row + rows_per_tile)
        for first_key in range(0, key_count, keys_per_tile):
            keys = slice(first_key, first_key + keys_per_tile)
            terms = (weights[rows, keys] @ projected[rows, keys]).sub_(total[rows, None])
            if residual is not None:
                terms.diagonal(first_key, 1, 2).add_(residual[rows, keys].mT)
            distances[rows, keys] = terms.abs_().sum(-1)
    return distances.mT
