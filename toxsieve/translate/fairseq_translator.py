"""The translator for a fairseq model that toxsieve trained or imported."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

from toxsieve.core.job_context import get_cpu_count
from toxsieve.train.model_directory import (
    CTRANSLATE2_SUBDIRECTORY,
    get_max_output_length,
    is_standard_transformer,
    validate_model_directory,
)
from toxsieve.train.tokenizer import PAD, Tokenizer
from toxsieve.translate.base import Translator
from toxsieve.translate.batching import GPU_LINES_PER_CALL, Batcher, DecoderShape
from toxsieve.translate.engines import (
    Batch,
    CTranslate2Engine,
    DeviceConfig,
    TokenSequences,
    create_engine,
    resolve_device_config,
)
from toxsieve.translate.settings import DecodeSettings, SearchParameters


class FairseqTorchEngine:
    """Beam search in PyTorch: toxsieve's for the standard transformer, and fairseq's for other variants."""

    def __init__(self, model_directory: Path, device_config: DeviceConfig, search: SearchParameters) -> None:
        import torch

        from toxsieve.train.beam_search import BeamSearch, FairseqBeamSearch
        from toxsieve.train.checkpoints import load_fairseq_model

        torch.set_num_threads(get_cpu_count())
        dtype = getattr(torch, device_config.precision)
        model = load_fairseq_model(model_directory).to(device_config.device, dtype)
        self.accepts_padding = is_standard_transformer(model.args)
        search_type = BeamSearch if self.accepts_padding else FairseqBeamSearch
        self._beam_search = search_type(model, search.beam, search.length_penalty)

    def generate(self, batches: Sequence[Batch], banned: TokenSequences = ()) -> list[list[int]]:
        """Return the best output for each source, in order. No output contains a sequence in `banned`."""
        return [output for batch in batches for output in self._beam_search.search(*batch, banned)]


class FairseqTranslator(Translator):
    """Translates with a model directory. The weights are loaded on first use.

    Raises:
        UserError: `model_directory` is incomplete, or `decode` requires a device that is not available.
    """

    def __init__(self, model_directory: Path, decode: DecodeSettings) -> None:
        metadata = validate_model_directory(model_directory)
        self.model_directory, self.max_length = model_directory, metadata.max_length
        self.decode_settings = decode.with_model_defaults(metadata.search or {})
        self.tokenizer = Tokenizer(model_directory)
        self.device_config = resolve_device_config(decode)
        if self.device_config.device == "cuda":
            self.lines_per_call = GPU_LINES_PER_CALL

    @cached_property
    def engine(self) -> CTranslate2Engine | FairseqTorchEngine:
        directory, config, requested = self.model_directory, self.device_config, self.decode_settings.engine
        if requested == "auto" and config.device == "cuda" and config.precision != "int8":
            requested = "torch"
        create_torch_engine = partial(FairseqTorchEngine, directory, config, self.decode_settings.search)
        return create_engine(requested, config, str(directory), self._load_ctranslate2, create_torch_engine)

    @cached_property
    def batcher(self) -> Batcher:
        get_limit, allow_padding = self._get_max_output_length, self.engine.accepts_padding
        return Batcher(self.decode_settings, self.device_config, get_limit, self._read_shape, allow_padding)

    def check_lengths(self, texts: Sequence[str]) -> list[bool]:
        # A subword has at least one byte of normalized text, so a short ASCII text needs no encoding.
        return [
            (text.isascii() and len(text) < self.max_length)
            or len(self.tokenizer.source.encode([text])[0]) <= self.max_length
            for text in texts
        ]

    def translate_segments(self, texts: Sequence[str]) -> list[str]:
        return self.tokenizer.target.decode(self.translate_ids(self.tokenizer.source.encode(texts)))

    def translate_ids(self, sources: Sequence[list[int]], banned: TokenSequences = ()) -> list[list[int]]:
        """Return the output token IDs for each source. No output contains a sequence in `banned`."""
        if not (non_empty := [source for source in sources if source]):
            return [[] for _ in sources]
        generate = partial(self.engine.generate, banned=banned)
        outputs = iter(self.batcher.decode_in_batches(non_empty, generate))
        return [next(outputs) if source else [] for source in sources]

    def _load_ctranslate2(self) -> CTranslate2Engine:
        if not (directory := self.model_directory / CTRANSLATE2_SUBDIRECTORY).is_dir():
            raise ValueError("it does not support this variant of the transformer")
        source, target, search = self.tokenizer.source, self.tokenizer.target, self.decode_settings.search
        target_ids = {"<blank>": PAD, **target.symbol_ids}  # CTranslate2 renames the padding token
        lookups = source.symbols.__getitem__, target.symbols.__getitem__, target_ids.__getitem__
        return CTranslate2Engine(directory, self.device_config, search, *lookups)

    def _get_max_output_length(self, source_length: int) -> int:
        max_length = get_max_output_length(source_length, self.decode_settings.search.max_ratio)
        return min(max_length, get_max_output_length(self.max_length))

    def _read_shape(self) -> DecoderShape:
        """Return the model's dimensions, without reading its weights."""
        from toxsieve.train.checkpoints import read_architecture

        args, token_count = read_architecture(self.model_directory), len(self.tokenizer.target)
        return DecoderShape(
            args.decoder_layers, args.decoder_embed_dim, args.encoder_ffn_embed_dim, token_count
        )
