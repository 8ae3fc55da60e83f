"""A sweep's column stages: directories with a `PARTITION.npz` of named arrays for each partition."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from toxsieve.core.filesystem import wrap_corruption_errors
from toxsieve.core.job_context import report_progress
from toxsieve.corpus.blocks import Block
from toxsieve.corpus.column_values import Column, ColumnRequest
from toxsieve.corpus.loading import read_corpus
from toxsieve.corpus.partitions import PartitionMetadata, list_partitions
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.filters.cleaning import Cleaner
from toxsieve.filters.corpus_limit import LimitedCorpus, limit_corpus
from toxsieve.filters.selection import PairBatch
from toxsieve.filters.settings import CleanSettings
from toxsieve.filters.toxicity import BlockHits
from toxsieve.text.languages import Direction
from toxsieve.text.lines import Lines

_ARRAY_PREFIX = "column."
"""Keeps a column named `file` from being taken as a parameter of `np.savez`."""


def write_partition_columns(directory: Path, partition: str, columns: Mapping[str, Column]) -> None:
    """Write the `columns` of one partition. Unparsed cells are stored as their bytes."""
    arrays = {
        _ARRAY_PREFIX + name: column.array if isinstance(column, Lines) else np.asarray(column, float)
        for name, column in columns.items()
    }
    np.savez(directory / f"{partition}.npz", allow_pickle=False, **arrays)


def read_stored_columns(stages: Iterable[Path], partition: str) -> dict[str, Column]:
    """Return the columns of one partition in the directories `stages`, of which a later one prevails."""
    columns: dict[str, Column] = {}
    for directory in stages:
        with wrap_corruption_errors(directory / f"{partition}.npz") as path, np.load(path) as arrays:
            for key, array in arrays.items():
                column = Lines.from_bytes(array.tobytes()) if array.dtype == np.uint8 else array
                columns[key.removeprefix(_ARRAY_PREFIX)] = column
    return columns


def read_partition_columns(
    names: Iterable[str], partition: str, *, partitions: Path, counts: Path | None, stages: Iterable[Path]
) -> dict[str, np.ndarray]:
    """Return the numeric columns `names` of one partition, from the count stage and the column `stages`."""
    reasons = PartitionMetadata.read(partitions, partition).drop_reasons
    hits = BlockHits(len(reasons)) if counts is None else BlockHits.read(counts, partition)
    return PairBatch(reasons, hits, columns=read_stored_columns(stages, partition)).get_numbers(
        frozenset(names)
    )


def extract_columns(
    output_directory: Path,
    *,
    partitions: Path,
    request: ColumnRequest,
    corpus: CorpusSettings,
    direction: Direction,
    clean: CleanSettings,
    encodings: Sequence[str] = (),
    corpus_limit: int | None = None,
) -> None:
    """Write the columns of `request` for the pairs of `partitions`, by reading the corpus again.

    The split stage does not store them, so that its key is independent of the arms. The other arguments are
    those of that stage.
    """
    limited = LimitedCorpus()
    if corpus_limit is not None:
        cleaner = Cleaner(clean, direction, encodings=encodings)
        limited = limit_corpus(read_corpus(corpus, direction), cleaner, corpus_limit, output_directory)
    all_blocks = read_corpus(corpus, direction, request)
    blocks = limited.select_blocks(all_blocks)
    names, remainder = list_partitions(partitions), None
    for completed_count, name in enumerate(names, 1):
        line_numbers = PartitionMetadata.read(partitions, name).line_numbers
        pieces, remainder = _take_pairs(blocks, remainder, len(line_numbers))
        assert np.array_equal(np.concatenate([piece.line_numbers for piece in pieces]), line_numbers)
        column_names = dict.fromkeys(column_name for piece in pieces for column_name in piece.columns)
        write_partition_columns(
            output_directory, name, {key: _join_column(pieces, key) for key in column_names}
        )
        report_progress(completed_count, len(names))
    if corpus.side_files:
        deque(all_blocks, maxlen=0)  # the reader compares the files' line counts at their end


def _take_pairs(blocks: Iterator[Block], first: Block | None, count: int) -> tuple[list[Block], Block | None]:
    """Return blocks with the next `count` pairs of `first` and then `blocks`, and the remainder."""
    pieces = []
    while count:
        block, first = first or next(blocks), None
        if len(block) > count:
            is_taken = np.arange(len(block)) < count
            block, first = block.select(is_taken), block.select(~is_taken)
        pieces.append(block)
        count -= len(block)
    return pieces, first


def _join_column(blocks: list[Block], name: str) -> Column:
    """Concatenate the column `name` of `blocks`, with missing values where a block's corpus lacks it."""
    columns = [block.columns.get(name, np.full(len(block), np.nan)) for block in blocks]
    if all(isinstance(column, np.ndarray) for column in columns):
        return np.concatenate([column for column in columns if isinstance(column, np.ndarray)])
    cells = (
        column
        if isinstance(column, Lines)
        else Lines.from_strings(np.where(np.isnan(column), "", column.astype(str)))
        for column in columns
    )
    return Lines.from_bytes(b"".join(lines.data for lines in cells))
