"""The forward pass of fairseq's encoder and decoder, on packed rows. A `stack` is an encoder or a decoder."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from toxsieve.train.fused import operators as eager
from toxsieve.train.fused.operators import Operators, apply_linear, get_dropout_rate
from toxsieve.train.fused.packing import PackedRows
from toxsieve.train.tokenizer import PAD

type Attention = Callable[[nn.Module, Tensor], Tensor]
"""Takes a `MultiheadAttention` and its projected input, and returns the input of its output projection."""


def compute_features(
    model: nn.Module, source: PackedRows, target: PackedRows, dtype: torch.dtype, operators: Operators
) -> Tensor:
    """Return the decoder's output for each target row, before the output projection."""
    memory = encode_rows(model.encoder, source, dtype, operators)
    cross_attention = operators.make_attention(target, source, False, dtype)

    def cross_attend(module: nn.Module, query: Tensor) -> Tensor:
        return cross_attention(module, query, project_memory(module, memory))

    x = embed_tokens(model.decoder, target.tokens, target.positions, dtype)
    self_attention = operators.make_attention(target, target, True, dtype)
    return run_layers(model.decoder, x, self_attention, cross_attend, operators)


def encode_rows(encoder: nn.Module, source: PackedRows, dtype: torch.dtype, operators: Operators) -> Tensor:
    """Return the encoder's output for each source row."""
    x = embed_tokens(encoder, source.tokens, source.positions, dtype)
    return run_layers(encoder, x, operators.make_attention(source, source, False, dtype), None, operators)


def project_memory(module: nn.Module, memory: Tensor) -> Tensor:
    """Return the concatenated keys and values of a cross-attention `module`, for the encoder's output."""
    return apply_linear(memory, module.k_proj, module.v_proj)


def embed_tokens(stack: nn.Module, tokens: Tensor, positions: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the input of the first layer of `stack`."""
    module = stack.embed_positions
    if isinstance(module, nn.Embedding):
        table = module.weight
    else:  # the sinusoidal table is not a buffer, so it does not move to the device with the model
        table = module.weights = module.weights.to(tokens.device)
    x = functional.embedding(positions + (PAD + 1), table)
    x = torch.add(x, stack.embed_tokens(tokens), alpha=stack.embed_scale).to(dtype)
    x = eager.apply_layer_norm(x, stack.layernorm_embedding)
    return eager.apply_dropout(x, get_dropout_rate(stack.dropout_module))


def run_layers(
    stack: nn.Module, x: Tensor, self_attend: Attention, cross_attend: Attention | None, operators: Operators
) -> Tensor:
    """Run the layers and the final normalization of `stack`. `cross_attend` is None for an encoder."""
    sublayers, norms = [], []
    for layer in stack.layers:
        module = layer.self_attn
        sublayers.append(partial(_apply_attention, self_attend, module, ("q_proj", "k_proj", "v_proj")))
        norms.append(layer.self_attn_layer_norm)
        if cross_attend:
            sublayers.append(partial(_apply_attention, cross_attend, layer.encoder_attn, ("q_proj",)))
            norms.append(layer.encoder_attn_layer_norm)
        sublayers.append(partial(_apply_feed_forward, operators, layer))
        norms.append(layer.final_layer_norm)

    # Each residual sum is fused with the normalization that follows it. With pre-norm, that is the next
    # sublayer's, and only then does the stack have a final one.
    pre_norm, rate = stack.layers[0].normalize_before, get_dropout_rate(stack.layers[0].dropout_module)
    first_norm, *norms = [*norms, stack.layer_norm] if pre_norm else [None, *norms]
    normalized = eager.apply_layer_norm(x, first_norm)
    for sublayer, norm in zip(sublayers, norms, strict=True):
        branch = sublayer(normalized)
        mask, scale = eager.draw_dropout_mask(branch.shape, rate, branch.device) if rate else (None, 1.0)
        total, normalized = operators.add_and_normalize(x, branch, mask, scale, norm)
        x = total if pre_norm else normalized
    return normalized


def _apply_attention(attend: Attention, module: nn.Module, projections: tuple[str, ...], x: Tensor) -> Tensor:
    projected = apply_linear(x, *(getattr(module, name) for name in projections))
    return apply_linear(attend(module, projected), module.out_proj)


def _apply_feed_forward(operators: Operators, layer: nn.Module, x: Tensor) -> Tensor:
    rate = get_dropout_rate(layer.activation_dropout_module)
    if layer.activation_fn is functional.relu:
        return operators.apply_relu_feed_forward(x, layer.fc1, layer.fc2, rate)
    return apply_linear(eager.apply_dropout(layer.activation_fn(apply_linear(x, layer.fc1)), rate), layer.fc2)
