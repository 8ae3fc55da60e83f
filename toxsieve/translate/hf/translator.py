"""The translator for a Hugging Face model, on CTranslate2 or on transformers' `generate`.

Both engines return outputs without the start token and the target prefix, and with EOS if it was generated.
"""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from toxsieve.core.job_context import get_cpu_count
from toxsieve.pretrained.conversion import ensure_converted
from toxsieve.pretrained.huggingface import list_model_files
from toxsieve.text.languages import Direction
from toxsieve.train.model_directory import get_max_output_length
from toxsieve.translate.base import Translator
from toxsieve.translate.batching import GPU_LINES_PER_CALL, Batcher, DecoderShape
from toxsieve.translate.engines import (
    Batch,
    CTranslate2Engine,
    DeviceConfig,
    create_engine,
    resolve_device_config,
)
from toxsieve.translate.flaws import TRUNCATED
from toxsieve.translate.hf.tokenizer import HfTokenizer, load_seq2seq_model
from toxsieve.translate.settings import DecodeSettings, HfSettings, SearchParameters

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)


class HfTranslator(Translator):
    """Translates with a Hugging Face model. An output without EOS is recorded as truncated."""

    def __init__(
        self, model_directory: Path, direction: Direction, settings: HfSettings, decode: DecodeSettings
    ) -> None:
        self._tokenizer = tokenizer = HfTokenizer(model_directory, direction, settings)
        self._search = decode.search
        overflows_in_float16 = tokenizer.config["model_type"] == "t5"
        config = resolve_device_config(decode, gpu_precision="float32" if overflows_in_float16 else "float16")
        if config.device == "cuda":
            self.lines_per_call = GPU_LINES_PER_CALL
        create_ctranslate2 = partial(_create_ctranslate2_engine, tokenizer, config, decode.search)
        create_torch = partial(HfTorchEngine, tokenizer, config, decode.search)
        engine = create_engine(decode.engine, config, tokenizer.model_name, create_ctranslate2, create_torch)
        self._engine, allow_padding = engine, engine.accepts_padding
        self._batcher = Batcher(decode, config, self._get_max_output_length, self._read_shape, allow_padding)

    def check_lengths(self, texts: Sequence[str]) -> list[bool]:
        return [len(ids) <= self._tokenizer.max_source_length for ids in self._tokenizer.encode(texts)]

    def translate_segments(self, texts: Sequence[str]) -> list[str]:
        outputs = self._batcher.decode_in_batches(self._tokenizer.encode(texts), self._engine.generate)
        for text, output in zip(texts, outputs, strict=True):
            if self._tokenizer.tokenizer.eos_token_id not in output:
                self.segment_flaws[text] = TRUNCATED
        return self._tokenizer.decode(outputs)

    def _get_max_output_length(self, source_length: int) -> int:
        free_positions = self._tokenizer.max_positions - len(self._tokenizer.target_prefix_ids) - 1
        return min(get_max_output_length(source_length, self._search.max_ratio), free_positions)

    def _read_shape(self) -> DecoderShape:
        from transformers import AutoConfig

        config = AutoConfig.for_model(**self._tokenizer.config)  # fills in the model type's defaults
        if config.model_type == "t5":
            hidden_size = config.num_heads * config.d_kv
            return DecoderShape(config.num_decoder_layers, hidden_size, config.d_ff, config.vocab_size)
        return DecoderShape(config.decoder_layers, config.d_model, config.encoder_ffn_dim, config.vocab_size)


def _create_ctranslate2_engine(
    tokenizer: HfTokenizer, device_config: DeviceConfig, search: SearchParameters
) -> CTranslate2Engine:
    files, precision = list_model_files(tokenizer.model_directory), device_config.precision
    return CTranslate2Engine(
        ensure_converted(f"hf-{precision}", files, partial(_convert_to_ctranslate2, tokenizer, precision)),
        device_config,
        search,
        # Without a length penalty, the hypotheses of a beam search do not show at which step it stopped.
        accepts_padding=search.beam == 1 or search.length_penalty != 0,
        target_prefix_ids=tokenizer.target_prefix_ids,
        suppressed=[[tokenizer.tokenizer.pad_token_id]],
        return_eos=True,
    )


def _convert_to_ctranslate2(tokenizer: HfTokenizer, precision: str, output_directory: Path) -> None:
    """Convert the model, with token IDs as token strings.

    The stock converter is not used, because it guesses how the tokenizer's tokens map to embedding rows.
    """
    from ctranslate2.converters.transformers import BartLoader, M2M100Loader, T5Loader

    logger.info("Converting %s for CTranslate2 (once).", tokenizer.model_directory)
    model = load_seq2seq_model(tokenizer.model_directory).requires_grad_(False)
    config = model.config
    if config.model_type == "marian":
        # The stock Marian loader starts decoding from a zero embedding, which is wrong after fine-tuning.
        config.normalize_before = config.normalize_embedding = False
    loader_type = {"m2m_100": M2M100Loader, "marian": BartLoader, "t5": T5Loader}[config.model_type]
    spec = loader_type().get_model_spec(model)
    spec.register_source_vocabulary(list(map(str, range(len(model.get_encoder().embed_tokens.weight)))))
    spec.register_target_vocabulary(list(map(str, range(len(model.lm_head.weight)))))
    spec.config.bos_token = spec.config.decoder_start_token = str(config.decoder_start_token_id)
    spec.config.eos_token = str(config.eos_token_id)
    spec.config.unk_token = str(tokenizer.tokenizer.unk_token_id)
    spec.validate()
    spec.optimize(quantization=precision)
    spec.save(str(output_directory))


class HfTorchEngine:
    """Beam search with transformers' `generate`."""

    accepts_padding = True

    def __init__(self, tokenizer: HfTokenizer, device_config: DeviceConfig, search: SearchParameters) -> None:
        import torch
        from transformers import GenerationConfig

        torch.set_num_threads(get_cpu_count())
        model = load_seq2seq_model(tokenizer.model_directory, device_config.precision)
        self._tokenizer, self._model = tokenizer, model.to(device_config.device)
        beam_options = {"length_penalty": search.length_penalty, "early_stopping": search.length_penalty != 0}
        # This replaces the model's generation_config.json, so that both engines run the same search.
        self._model.generation_config = GenerationConfig(
            num_beams=search.beam,
            decoder_start_token_id=model.config.decoder_start_token_id,
            forced_bos_token_id=next(iter(tokenizer.target_prefix_ids), None),
            eos_token_id=model.config.eos_token_id,
            pad_token_id=model.config.pad_token_id,
            suppress_tokens=[model.config.pad_token_id],
            # As in CTranslate2: normalize after suppressing padding, and forbid an empty output.
            renormalize_logits=True,
            min_new_tokens=len(tokenizer.target_prefix_ids) + 1,
            **(beam_options if search.beam > 1 else {}),
        )

    def generate(self, batches: Sequence[Batch]) -> list[list[int]]:
        """Return the best output for each source, in order. Each is the same as without batching."""
        outputs = []
        prefix_length, eos_id = len(self._tokenizer.target_prefix_ids), self._model.config.eos_token_id
        for sources, limits in batches:
            inputs = self._tokenizer.tokenizer.pad({"input_ids": sources}, return_tensors="pt")
            inputs = inputs.to(self._model.device)
            criterion = partial(_is_at_max_length, inputs["input_ids"].new_tensor(limits) + 1 + prefix_length)
            max_tokens = prefix_length + max(limits)
            rows = self._model.generate(**inputs, max_new_tokens=max_tokens, stopping_criteria=[criterion])
            for row, limit in zip(rows[:, 1 + prefix_length :].tolist(), limits, strict=True):
                outputs.append(row[: row.index(eos_id) + 1 if eos_id in row[:limit] else limit])
        return outputs


def _is_at_max_length(max_lengths: "torch.Tensor", input_ids: "torch.Tensor", _: object) -> "torch.Tensor":
    """A stopping criterion with one length per source. `input_ids` has the same number of rows for each."""
    return (max_lengths <= input_ids.shape[1]).repeat_interleave(len(input_ids) // len(max_lengths))
