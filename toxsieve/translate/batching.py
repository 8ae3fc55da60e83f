"""Batch sizes for decoding: a token budget on a CPU, a memory budget on a GPU, and out-of-memory recovery."""

import logging
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

from toxsieve.core.batching import batch_by_length
from toxsieve.core.job_context import get_gpu_memory
from toxsieve.translate.engines import Batch, DeviceConfig
from toxsieve.translate.settings import CPU_BATCH_TOKENS, DecodeSettings

logger = logging.getLogger(__name__)

GPU_LINES_PER_CALL = 20_000
"""`Translator.lines_per_call` on a GPU, where one batch has thousands of sentences."""


class DecoderShape(NamedTuple):
    """The model dimensions that determine the memory use of beam search."""

    layer_count: int
    hidden_size: int
    feed_forward_size: int
    vocabulary_size: int

    def estimate_bytes(self, beam_size: int, source_length: int, output_length: int, precision: str) -> int:
        """Return an upper estimate of the memory for one sentence, in any engine."""
        value_bytes = 4 if precision == "float32" else 2
        encoder_size = source_length * (self.feed_forward_size + 8 * self.hidden_size)
        cache_size = beam_size * 2 * self.layer_count * self.hidden_size * (source_length + output_length)
        # Some engines copy the key-value cache to reorder it, and keep several float32 copies of the logits.
        return value_bytes * (encoder_size + 2 * cache_size) + beam_size * 12 * self.vocabulary_size


class Batcher:
    """Forms an engine's batches: by token count on a CPU or if `decode.batch_tokens` is set, else by memory.

    Args:
        get_max_output_length: Maps a source length to the maximum output length.
        read_shape: Called only on a GPU.
        allow_padding: Whether a batch may have sources of different lengths.
    """

    def __init__(
        self,
        decode: DecodeSettings,
        device_config: DeviceConfig,
        get_max_output_length: Callable[[int], int],
        read_shape: Callable[[], DecoderShape],
        allow_padding: bool,
    ) -> None:
        self.get_max_output_length, self.allow_padding = get_max_output_length, allow_padding
        self.budget = decode.batch_tokens or CPU_BATCH_TOKENS
        self.get_cost: Callable[[int], int] = lambda length: length + 1
        if device_config.device == "cuda" and decode.batch_tokens is None:
            shape, beam_size = read_shape(), decode.search.beam
            self.budget = get_gpu_memory() // 2  # the rest is for the weights and the allocator's cache
            self.get_cost = lambda length: shape.estimate_bytes(
                beam_size, length + 1, get_max_output_length(length), device_config.precision
            )

    def decode_in_batches(
        self, sources: Sequence[list[int]], generate: Callable[[list[Batch]], list[list[int]]]
    ) -> list[list[int]]:
        """Return the outputs of `generate` in order. On an out-of-memory error, halve `budget` and retry."""
        lengths = [len(source) for source in sources]
        limits = {length: self.get_max_output_length(length) for length in set(lengths)}
        while True:
            groups = list(batch_by_length(lengths, self.budget, self.get_cost, self.allow_padding))
            batches = [Batch([sources[i] for i in g], [limits[lengths[i]] for i in g]) for g in groups]
            try:
                outputs = dict(zip(chain(*groups), generate(batches), strict=True))
                return [outputs[index] for index in range(len(sources))]
            except RuntimeError as error:  # CTranslate2 has no exception type for running out of memory
                costs = [len(group) * self.get_cost(lengths[group[-1]]) for group in groups if len(group) > 1]
                if "out of memory" not in str(error) or not costs:
                    raise
                self.budget = max(costs) // 2
                logger.warning("Out of GPU memory. Continuing with batches of half the size.")
