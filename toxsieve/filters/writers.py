"""The outputs of the `filter` command: a directory that is published on success, or a TSV stream."""

import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import IO

import numpy as np
import orjson
from xopen import xopen

from toxsieve.core.filesystem import create_scratch_directory
from toxsieve.core.hashing import compute_value_digest
from toxsieve.core.output_directory import OutputDirectory
from toxsieve.corpus.blocks import Block, DropReason, TableSource
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.filters.selection import ArmSelection
from toxsieve.filters.statistics import SUMMARY_FILENAME, FilterSummary

logger = logging.getLogger(__name__)

RETAINED_BYTES = 1 << 30
"""The amount of the most recent output that stays in the page cache. A smaller output is never evicted."""
_EVICTION_INTERVAL_BYTES = RETAINED_BYTES // 32
_IOV_MAX = os.sysconf("SC_IOV_MAX")
REJECTED_FILENAME = "rejected.jsonl"
_FILE_KEYS = ("src", "tgt", "bitext", "side_files")
_REASON_NAMES = [reason.name.lower() for reason in DropReason]

type ByteSlices = Sequence[bytes | memoryview]
"""One block's output for one stream. Joining the slices would copy all of the kept text."""
type WriteRequest = list[int | bytes]
"""For each stream, the number of bytes to reserve or the bytes to append."""


class PairWriter(ABC):
    """Appends one output from each block to each of `streams`, in input order.

    A worker calls `format_block` and `build_request`, the parent process `handle_request`, and the worker
    `write_outputs`. If `is_seekable`, the parent only reserves a range of each file and the worker writes
    it. Otherwise the request carries the bytes and the parent writes them.
    """

    def __init__(self, streams: Sequence[IO[bytes]], is_seekable: bool = False) -> None:
        self._streams, self._is_seekable = streams, is_seekable
        self._reserved_sizes = [0] * len(streams)

    @abstractmethod
    def format_block(self, block: Block, selection: ArmSelection, start_index: int) -> list[ByteSlices]:
        """Return an output for each stream of one arm. `start_index` is that of the block's first pair."""

    @abstractmethod
    def finish(self, summary: FilterSummary) -> None:
        """Complete the output after the last block."""

    def start_block(self, corpus_name: str, source: TableSource | None) -> None:  # noqa: B027
        """Run in the parent process before the block's `handle_request`."""

    def build_request(self, outputs: list[ByteSlices]) -> WriteRequest:
        return [sum(map(len, slices)) if self._is_seekable else b"".join(slices) for slices in outputs]

    def handle_request(self, request: WriteRequest) -> list[int]:
        """Append or reserve each item of `request`, and return the offsets of the reserved ranges."""
        offsets = self._reserved_sizes.copy()
        for index, item in enumerate(request):
            if isinstance(item, bytes):
                self._streams[index].write(item)
            else:
                self._reserved_sizes[index] += item
        return offsets

    def write_outputs(self, outputs: list[ByteSlices], offsets: list[int]) -> None:
        if self._is_seekable:
            for stream, slices, offset in zip(self._streams, outputs, offsets, strict=True):
                for start in range(0, len(slices), _IOV_MAX):
                    offset = _write_at_offset(stream.fileno(), slices[start : start + _IOV_MAX], offset)


def _write_at_offset(descriptor: int, slices: ByteSlices, offset: int) -> int:
    """Write `slices` and return the end offset. A write can be partial, as it is before a disk is full."""
    end = offset + sum(map(len, slices))
    while offset < end:
        written_size = os.pwritev(descriptor, slices, offset)
        offset += written_size
        if offset < end:
            slices = [b"".join(slices)[written_size:]]
    return end


class TsvWriter(PairWriter):
    """Writes one arm's kept pairs as TSV. With `preserve_rows`, a TSV's header and rows are copied."""

    def __init__(self, stream: IO[bytes], preserve_rows: bool) -> None:
        super().__init__([stream])
        self._preserve_rows = preserve_rows

    def format_block(self, block: Block, selection: ArmSelection, start_index: int) -> list[ByteSlices]:
        is_kept = selection.reasons == DropReason.KEPT
        if self._preserve_rows and block.rows is not None:
            header = block.header if len(block) and start_index == 0 else b""
            return [[header, *block.rows.select_slices(is_kept)]]
        texts = (lines.select_bytes(is_kept) for lines in (block.src, block.tgt))
        sides = [text.replace(b"\t", b" ").split(b"\n")[:-1] for text in texts]
        return [[b"%b\t%b\n" % pair for pair in zip(*sides, strict=True)]]

    def finish(self, summary: FilterSummary) -> None:
        self._streams[0].flush()


class FilterDirectory(OutputDirectory):
    """The output directory of `filter`: a subdirectory for each arm, and the summary."""

    summary_name = SUMMARY_FILENAME
    sample_bytes = 1 << 16  # hashing every byte of the output would take longer than filtering

    def __init__(
        self,
        path: Path,
        inputs: Iterable[Path | None],
        corpus_settings: CorpusSettings,
        arm_names: Sequence[str],
        kept_names: Sequence[str],
        compression: str | None,
    ) -> None:
        """`kept_names` are the files of each arm that have kept pairs, without a compression suffix."""
        super().__init__(path, "filter", inputs)
        self.arm_names, self.compression = arm_names, compression
        keys = [field.name for field in fields(CorpusSettings) if field.name not in _FILE_KEYS]
        self._reader_settings = {key: getattr(corpus_settings, key) for key in keys}
        self.file_names = [*kept_names, REJECTED_FILENAME]

    def list_arm_files(self, names: Sequence[str]) -> list[str]:
        """Return the relative paths of the files `names` of the first arm, then of the second, and so on."""
        suffix = f".{self.compression}" if self.compression else ""
        return [f"{arm}/{name}{suffix}" for arm in self.arm_names for name in names]

    def open_arm_files(
        self, staging_directory: Path, names: Sequence[str], stack: ExitStack
    ) -> list[IO[bytes]]:
        """Open `list_arm_files(names)` for writing, until `stack` is closed."""
        paths = [staging_directory / name for name in self.list_arm_files(names)]
        return [stack.enter_context(xopen(path, "wb", threads=0)) for path in paths]

    def is_in_other_arm(self, name: str) -> bool:
        return name != SUMMARY_FILENAME and name.partition("/")[0] not in self.arm_names

    def publish_arms(self, staging_directory: Path, summary: FilterSummary) -> None:
        """Publish the staged arms, and archive any other arms that come from other inputs or settings."""
        summary.write(staging_directory)
        fingerprints = [self.compute_fingerprint(snapshot.path) for snapshot in self.inputs]
        input_digest = compute_value_digest([self._reader_settings, fingerprints])
        provenance = _compute_provenance(summary) | {"inputs": input_digest}
        if archive := self.publish_files(staging_directory, self.is_in_other_arm, provenance):
            logger.warning("toxsieve: earlier arms from other inputs or settings were moved to %s.", archive)

    def find_unrecorded_provenance(self) -> dict[str, str]:
        return _compute_provenance(FilterSummary.read(self.path))

    def find_unrecorded_files(self) -> list[str]:
        """Include the arms and compression formats of earlier runs, which the summary does not list."""
        summary = FilterSummary.read(self.path)
        languages = "|".join([*map(re.escape, summary.direction.split("-")), "[a-z]{3}_[A-Z][a-z]{3}"])
        pattern = re.compile(rf"(train\.({languages})|{re.escape(REJECTED_FILENAME)})(\.(gz|xz|bz2|zst))?")
        arms = {*summary.arms, *(path.parent.name for path in self.path.glob(f"[!.]*/{REJECTED_FILENAME}*"))}
        paths = (path for path in self.path.glob("*/*") if pattern.fullmatch(path.name))
        return [SUMMARY_FILENAME, *(f"{p.parent.name}/{p.name}" for p in paths if p.parent.name in arms)]


def _compute_provenance(summary: FilterSummary) -> dict[str, str]:
    values = [summary.direction, summary.corpus_pair_counts, summary.signatures, summary.clean_settings]
    return {"summary": compute_value_digest(values)}


class PageCacheEvictor:
    """Evicts the older part of growing files from the page cache.

    The kernel then reuses those pages for new output, which takes less CPU time than allocating others and
    leaves the corpus cached. The calls run in a thread, because `posix_fadvise` blocks on a slow disk.
    """

    def __init__(self, streams: Sequence[IO[bytes]]) -> None:
        self._streams, self._executor = streams, ThreadPoolExecutor(1)
        self._next_total_size = RETAINED_BYTES

    def evict_old_pages(self, file_sizes: Sequence[int]) -> None:
        if (total_size := sum(file_sizes)) <= self._next_total_size:
            return
        self._next_total_size = total_size + _EVICTION_INTERVAL_BYTES
        for stream, size in zip(self._streams, file_sizes, strict=True):
            # Always from offset 0: one call starts the writeback of a dirty page, and a later one frees it.
            if length := size * (total_size - RETAINED_BYTES) // total_size:
                self._executor.submit(os.posix_fadvise, stream.fileno(), 0, length, os.POSIX_FADV_DONTNEED)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


class DirectoryWriter(PairWriter):
    """Writes each arm's kept and rejected pairs to `staging_directory`, which `finish` publishes."""

    def __init__(self, directory: FilterDirectory, staging_directory: Path, open_files: ExitStack) -> None:
        self._directory, self._staging_directory, self._open_files = directory, staging_directory, open_files
        streams = directory.open_arm_files(staging_directory, directory.file_names, open_files)
        super().__init__(streams, is_seekable=directory.compression is None)
        self._evictor = open_files.enter_context(closing(PageCacheEvictor(streams)))

    def handle_request(self, request: WriteRequest) -> list[int]:
        self._evictor.evict_old_pages(self._reserved_sizes)
        return super().handle_request(request)

    def format_block(self, block: Block, selection: ArmSelection, start_index: int) -> list[ByteSlices]:
        is_kept = selection.reasons == DropReason.KEPT
        rejected = format_rejected_pairs(block, selection)
        return [block.src.select_slices(is_kept), block.tgt.select_slices(is_kept), [rejected]]

    def finish(self, summary: FilterSummary) -> None:
        self._open_files.close()
        self._directory.publish_arms(self._staging_directory, summary)


@contextmanager
def open_directory_writer(
    directory: FilterDirectory,
    create_writer: Callable[[FilterDirectory, Path, ExitStack], PairWriter] = DirectoryWriter,
) -> Iterator[PairWriter]:
    """Yield a writer whose files are removed unless it finishes. Raise UserError if a file would be lost."""
    directory.check_writable(
        [SUMMARY_FILENAME, *directory.list_arm_files(directory.file_names)], directory.is_in_other_arm
    )
    with create_scratch_directory(directory.path) as staging_directory, ExitStack() as open_files:
        for name in directory.arm_names:
            (staging_directory / name).mkdir()
        yield create_writer(directory, staging_directory, open_files)


def format_rejected_pairs(block: Block, selection: ArmSelection) -> bytes:
    """Return a line of rejected.jsonl for each dropped pair."""
    return b"".join(_iterate_rejected_lines(block, selection)) if selection.reasons.any() else b""


def _iterate_rejected_lines(block: Block, selection: ArmSelection) -> Iterator[bytes]:
    reasons, hits = selection.reasons, selection.hits
    indices = np.flatnonzero(reasons != DropReason.KEPT)
    columns = (indices.tolist(), block.line_numbers[indices].tolist(), reasons[indices].tolist())
    texts = (lines.get_strings(indices) for lines in (block.src, block.tgt))
    for index, line_number, reason, src, tgt in zip(*columns, *texts, strict=True):
        row = {
            "corpus": block.corpus_name,
            "line": line_number,
            "reason": _REASON_NAMES[reason],
            "src_entries": hits.src.get(index, ()),
            "tgt_entries": hits.tgt.get(index, ()),
            "src": src,
            "tgt": tgt,
        }
        if selection.columns:
            row["scorers"] = {name: float(values[index]) for name, values in selection.columns.items()}
        yield orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
