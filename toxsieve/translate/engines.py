"""Inference engines for local models: the choice of device, precision and engine, and CTranslate2."""

import ctypes
import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from toxsieve.core.job_context import check_gpu_support, get_cpu_count, report_no_gpu
from toxsieve.core.process_tuning import configure_numerical_process
from toxsieve.errors import UserError
from toxsieve.translate.settings import DecodeSettings, SearchParameters

logger = logging.getLogger(__name__)

TokenSequences = Sequence[Sequence[int]]


class DeviceConfig(NamedTuple):
    device: str
    """`cpu` or `cuda`."""
    precision: str
    """`float32`, `float16` or `int8`."""


class Batch(NamedTuple):
    """The input of an engine: token IDs, and the maximum number of output tokens for each source."""

    sources: list[list[int]]
    max_output_lengths: list[int]


def resolve_device_config(decode: DecodeSettings, gpu_precision: str = "float16") -> DeviceConfig:
    """Resolve `decode.device` and `decode.precision`. On a GPU, `auto` precision is `gpu_precision`."""
    device, precision = resolve_device(decode.device), decode.precision
    if precision == "float16" and device == "cpu":
        raise UserError("decode.precision=float16 requires a GPU.")
    if precision == "auto":
        precision = gpu_precision if device == "cuda" else "float32"
    return DeviceConfig(device, precision)


def resolve_device(requested: str) -> str:
    """Return `cuda` if a GPU is available and `requested`, a value of `decode.device`, is not `cpu`.

    Raises:
        UserError: There is no GPU, although `requested` or the job's resources ask for one.
    """
    if requested != "cpu" and _has_gpu():
        return "cuda"
    if requested == "cuda":
        raise UserError("decode.device=cuda, but PyTorch detects no GPU.")
    if requested == "auto":
        report_no_gpu()
    return "cpu"


def _has_gpu() -> bool:
    """Ask PyTorch, as training does. Importing it takes seconds, so check for the CUDA driver first."""
    if "torch" not in sys.modules:
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            return False
    import torch

    return torch.cuda.is_available()


def create_engine[C, T](
    requested: str,
    device_config: DeviceConfig,
    model_name: str,
    create_ctranslate2: Callable[[], C],
    create_torch: Callable[[], T],
) -> C | T:
    """Call the factory that `requested` selects. `auto` tries CTranslate2, and falls back to PyTorch.

    Args:
        requested: A value of `decode.engine`.
        model_name: For messages.

    Raises:
        UserError: The requested engine cannot run the model with `device_config`.
    """
    configure_numerical_process()
    is_gpu = device_config.device == "cuda"
    if requested != "torch":
        try:
            return create_ctranslate2()
        except UserError:
            raise
        except (RuntimeError, ValueError) as error:
            reason = f"CTranslate2 cannot run {model_name} on the {'GPU' if is_gpu else 'CPU'}: {error}."
            if "libcublas" in reason:
                reason += " Install toxsieve's cublas12 extra, or: pip install nvidia-cublas-cu12."
            if requested == "ctranslate2":
                raise UserError(reason) from None
            logger.warning("%s Falling back to PyTorch on the same device.", reason)
    if device_config.precision == "int8":
        raise UserError("Only CTranslate2 supports int8. Use decode.precision=auto.")
    if is_gpu:
        check_gpu_support()
    return create_torch()


def load_ctranslate2_model(directory: Path, device_config: DeviceConfig) -> Any:
    """Return a `ctranslate2.Translator` for the converted model in `directory`."""
    import ctranslate2

    device, precision = device_config
    if device == "cuda":
        # Preload the library of the `cublas12` extra: CTranslate2 looks for it by file name only.
        with suppress(metadata.PackageNotFoundError):
            package = metadata.distribution("nvidia-cublas-cu12")
            ctypes.CDLL(str(package.locate_file("nvidia/cublas/lib/libcublas.so.12")))
    # On a CPU, one batch per core is faster than all cores on one batch. The workers share the weights.
    worker_count = get_cpu_count() if device == "cpu" else 1
    return ctranslate2.Translator(
        str(directory), device, compute_type=precision, inter_threads=worker_count, intra_threads=1
    )


@dataclass
class CTranslate2Engine:
    """Beam search with CTranslate2, on token IDs.

    CTranslate2 takes tokens as strings. By default, the string of a token is its ID in decimal.
    """

    model_directory: Path
    device_config: DeviceConfig
    search: SearchParameters
    get_source_token: Callable[[int], str] = str
    get_target_token: Callable[[int], str] = str
    get_target_id: Callable[[str], int] = int
    accepts_padding: bool = False
    """Whether a batch may have sources of different lengths, each with its own maximum output length."""
    target_prefix_ids: Sequence[int] = ()
    """Forced at the start of each output, and not returned."""
    suppressed: TokenSequences = ()
    return_eos: bool = False

    def __post_init__(self) -> None:
        self._translator = load_ctranslate2_model(self.model_directory, self.device_config)
        self.generate([Batch([[0]], [1])])  # a missing cuBLAS raises an error only on first use

    def generate(self, batches: Sequence[Batch], banned: TokenSequences = ()) -> list[list[int]]:
        """Return the best output for each source, in order. No output contains a sequence in `banned`.

        CTranslate2 takes one length limit per batch, so a search that reaches its source's own smaller limit
        is repeated with that limit. Each output is then the same as without batching.
        """
        results = self._search(batches, banned)
        sources = [source for batch in batches for source in batch.sources]
        limits = [(limit, max(lengths)) for _, lengths in batches for limit in lengths]
        indices_by_limit = defaultdict(list)
        for index, (limit, batch_limit) in enumerate(limits):
            # The longest finished hypothesis ended at the last step of the search.
            if limit < batch_limit and max(map(len, results[index])) >= limit:
                indices_by_limit[limit].append(index)
        groups = indices_by_limit.items()
        repeats = [Batch([sources[i] for i in indices], [limit] * len(indices)) for limit, indices in groups]
        repeat_indices = [index for _, indices in groups for index in indices]
        for index, hypotheses in zip(repeat_indices, self._search(repeats, banned), strict=True):
            results[index] = hypotheses
        return [list(map(self.get_target_id, hypotheses[0])) for hypotheses in results]

    def _search(self, batches: Sequence[Batch], banned: TokenSequences) -> list[list[list[str]]]:
        """Return each source's hypotheses, best first, under the largest length limit of its batch."""
        prefix = list(map(self.get_target_token, self.target_prefix_ids))
        suppressed = [list(map(self.get_target_token, ids)) for ids in (*self.suppressed, *banned)]
        futures = []
        for sources, max_output_lengths in batches:
            futures += self._translator.translate_batch(
                [list(map(self.get_source_token, source)) for source in sources],
                [prefix] * len(sources) if prefix else None,
                beam_size=self.search.beam,
                num_hypotheses=self.search.beam if self.accepts_padding else 1,
                length_penalty=self.search.length_penalty,
                max_input_length=0,
                min_decoding_length=len(prefix) + 1,
                max_decoding_length=len(prefix) + max(max_output_lengths),
                suppress_sequences=suppressed or None,
                return_end_token=self.return_eos,
                asynchronous=True,
            )
        return [[tokens[len(prefix) :] for tokens in future.result().hypotheses] for future in futures]
