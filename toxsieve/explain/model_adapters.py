"""Adapt fairseq and Hugging Face models to what ALTI+ needs: two layer stacks and their tokenizers."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from toxsieve.core.job_context import check_gpu_support, get_cpu_count
from toxsieve.errors import UserError
from toxsieve.explain.alti import LayerStack
from toxsieve.train.checkpoints import load_fairseq_model
from toxsieve.train.model_directory import get_max_output_length, validate_model_directory
from toxsieve.train.tokenizer import EOS, Tokenizer, Vocabulary
from toxsieve.translate.engines import resolve_device
from toxsieve.translate.hf.tokenizer import HfTokenizer, load_seq2seq_model
from toxsieve.translate.systems import CheckpointSystem, HfSystem, TrainedSystem

ExplainableSystem = TrainedSystem | CheckpointSystem | HfSystem
_UNSUPPORTED_LAYER_ATTRIBUTES = ("attn_ln", "c_attn", "ffn_layernorm", "w_resid", "cross_self_attention")


class TokenSequence(NamedTuple):
    ids: list[int]
    subwords: list[str]
    """An empty string for a language tag or EOS."""


class ModelAdapter(NamedTuple):
    encoder: LayerStack
    decoder: LayerStack
    tokenize_sources: Callable[[Sequence[str]], list[TokenSequence]]
    tokenize_outputs: Callable[[Sequence[str]], list[TokenSequence]]
    """Returns the decoder's targets, including the language tag and EOS."""
    start_token_id: int
    max_source_length: int
    max_output_length: int


def load_model_adapter(system: ExplainableSystem) -> ModelAdapter:
    """Load `system` on its configured device. Raise UserError if ALTI+ does not support its architecture."""
    torch.set_num_threads(get_cpu_count())
    device, directory = resolve_device(system.decode.device), system.model_directory
    if device == "cuda":
        check_gpu_support()
    if isinstance(system, HfSystem):
        tokenizer = HfTokenizer(directory, system.direction, system.settings)
        return adapt_huggingface_model(load_seq2seq_model(directory).to(device), tokenizer)
    return adapt_fairseq_model(load_fairseq_model(directory).to(device), directory)


def adapt_fairseq_model(model: nn.Module, model_directory: Path) -> ModelAdapter:
    for layer in [*model.encoder.layers, *model.decoder.layers]:
        attributes = [getattr(layer, name, None) for name in _UNSUPPORTED_LAYER_ATTRIBUTES]
        if any(value is not None and value is not False for value in attributes):
            raise UserError(f"ALTI+ needs the standard Transformer, but {model_directory} is a variant.")
    if model.decoder.layers[0].encoder_attn is None:
        raise UserError(f"ALTI+ needs cross-attention, but the decoder of {model_directory} has none.")
    encoder, decoder = (
        LayerStack(
            partial(_embed_fairseq, stack), stack.layers, stack.layers[0].normalize_before, stack.layer_norm
        )
        for stack in (model.encoder, model.decoder)
    )
    tokenizer = Tokenizer(model_directory)
    sources, outputs = (partial(_tokenize_fairseq, side) for side in (tokenizer.source, tokenizer.target))
    max_source_length = validate_model_directory(model_directory).max_length + 1  # with EOS
    max_output_length = min(get_max_output_length(max_source_length), model.max_decoder_positions())
    return ModelAdapter(encoder, decoder, sources, outputs, EOS, max_source_length, max_output_length)


def _embed_fairseq(stack: nn.Module, ids: Tensor) -> Tensor:
    states = stack.embed_scale * stack.embed_tokens(ids)
    if getattr(stack, "project_in_dim", None) is not None:
        states = stack.project_in_dim(states)
    if stack.embed_positions is not None:
        states = states + stack.embed_positions(ids)
    return states if stack.layernorm_embedding is None else stack.layernorm_embedding(states)


def _tokenize_fairseq(vocabulary: Vocabulary, texts: Sequence[str]) -> list[TokenSequence]:
    encoded = [(ids, [vocabulary.symbols[token_id] for token_id in ids]) for ids in vocabulary.encode(texts)]
    return _add_special_tokens([], encoded, [EOS])


def adapt_huggingface_model(model: nn.Module, tokenizer: HfTokenizer) -> ModelAdapter:
    """NLLB and M2M-100 are pre-norm, and Marian is post-norm."""
    pre_norm = model.config.model_type == "m2m_100"
    embed_tokens = _embed_nllb if pre_norm else _embed_marian
    encoder, decoder = (
        LayerStack(
            partial(embed_tokens, stack), stack.layers, pre_norm, stack.layer_norm if pre_norm else None
        )
        for stack in (model.get_encoder(), model.get_decoder())
    )

    def tokenize_sources(texts: Sequence[str]) -> list[TokenSequence]:
        encoded = tokenizer.tokenize_sources(texts)
        return _add_special_tokens(tokenizer.source_prefix_ids, encoded, tokenizer.source_suffix_ids)

    def tokenize_outputs(texts: Sequence[str]) -> list[TokenSequence]:
        encoded = tokenizer.tokenize_targets(texts)
        return _add_special_tokens(tokenizer.target_prefix_ids, encoded, [tokenizer.tokenizer.eos_token_id])

    start_token_id = model.config.decoder_start_token_id
    limits = tokenizer.max_source_length, tokenizer.max_positions
    return ModelAdapter(encoder, decoder, tokenize_sources, tokenize_outputs, start_token_id, *limits)


def _embed_nllb(stack: nn.Module, ids: Tensor) -> Tensor:
    return stack.embed_tokens(ids) + stack.embed_positions(ids)


def _embed_marian(stack: nn.Module, ids: Tensor) -> Tensor:
    return stack.embed_scale * stack.embed_tokens(ids) + stack.embed_positions(ids.shape)


def _add_special_tokens(
    prefix_ids: list[int], encoded: Sequence[tuple[list[int], list[str]]], suffix_ids: list[int]
) -> list[TokenSequence]:
    prefix, suffix = [""] * len(prefix_ids), [""] * len(suffix_ids)
    return [
        TokenSequence([*prefix_ids, *ids, *suffix_ids], prefix + words + suffix) for ids, words in encoded
    ]
