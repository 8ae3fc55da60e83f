"""The output of `filter output_format=input`: each table with all its columns, in its own format."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

import numpy as np

from toxsieve.core.filesystem import COMPRESSION_SUFFIXES
from toxsieve.corpus.blocks import Block, DropReason, TableSource
from toxsieve.corpus.loading import Corpus
from toxsieve.errors import UserError
from toxsieve.filters.selection import ArmSelection
from toxsieve.filters.statistics import FilterSummary
from toxsieve.filters.table_sinks import TableSink, create_table_sink
from toxsieve.filters.writers import (
    REJECTED_FILENAME,
    ByteSlices,
    FilterDirectory,
    PairWriter,
    WriteRequest,
    format_rejected_pairs,
)
from toxsieve.text.languages import Direction
from toxsieve.text.streams import STDIN_PATH


def choose_table_names(corpora: Sequence[Corpus]) -> dict[str, str]:
    """Return each corpus's output file name: its own without a compression suffix, numbered if it repeats."""
    names, used_names = {}, {REJECTED_FILENAME}
    for corpus in corpora:
        path = Path("stdin" if corpus.files[0] == STDIN_PATH else corpus.files[0].name)
        path = path.with_suffix("") if path.suffix[1:].lower() in COMPRESSION_SUFFIXES else path
        name, number = path.name, 1
        while name.casefold() in used_names:
            number += 1
            name = f"{path.stem}-{number}{path.suffix}"
        used_names.add(name.casefold())
        names[corpus.name] = name
    return names


def check_tables(corpora: Sequence[Corpus], direction: Direction) -> None:
    """Raise UserError if a regular file of `corpora` cannot be written back, before any is filtered.

    The readers reject such a file at its first chunk, so the first corpus needs no check.
    """
    for corpus in corpora[1:]:
        if all(path.is_file() for path in corpus.files):
            with closing(corpus.iterate_chunks(direction)) as chunks:
                next(chunks, None)


class TableStreamWriter(PairWriter):
    """Writes one arm's rows of one table to the only item of `streams`."""

    def __init__(self, corpora: Sequence[Corpus], streams: Sequence[IO[bytes]]) -> None:
        super().__init__(streams)
        self._paths = {corpus.name: corpus.files[0] for corpus in corpora}
        self._corpus_name: str | None = None
        self._sink: TableSink | None = None

    def format_block(self, block: Block, selection: ArmSelection, start_index: int) -> list[ByteSlices]:
        is_kept = selection.reasons == DropReason.KEPT
        if block.rows is None:
            return [[block.line_numbers[is_kept].astype(np.int64).tobytes()]]
        return [block.rows.select_slices(is_kept)]

    def start_block(self, corpus_name: str, source: TableSource | None) -> None:
        if corpus_name == self._corpus_name:
            return
        assert source is not None
        self._finish_table()
        if source.is_binary and not self._paths[corpus_name].is_file():
            raise UserError(
                f"output_format=input reads {source.file_format.description} twice: specify its path."
            )
        self._corpus_name = corpus_name
        self._sink = create_table_sink(
            self._paths[corpus_name], source, self._open_streams(corpus_name, source)
        )

    def handle_request(self, request: WriteRequest) -> list[int]:
        for arm_index, data in enumerate(request):
            assert self._sink is not None and isinstance(data, bytes)
            self._sink.add_rows(arm_index, data)
        return []

    def finish(self, summary: FilterSummary) -> None:
        self._finish_table()
        self._streams[0].flush()

    def _open_streams(self, corpus_name: str, source: TableSource) -> Sequence[IO[bytes]]:
        """Return the stream of each arm for the next table."""
        return self._streams

    def _finish_table(self) -> None:
        if self._sink is not None:
            self._sink.finish()


class TableDirectoryWriter(TableStreamWriter):
    """Writes each arm's tables and rejected pairs to `staging_directory`, which `finish` publishes."""

    def __init__(
        self,
        corpora: Sequence[Corpus],
        directory: FilterDirectory,
        staging_directory: Path,
        open_files: ExitStack,
    ) -> None:
        self._directory, self._staging_directory, self._open_files = directory, staging_directory, open_files
        self._table_names = choose_table_names(corpora)
        self._table_files = open_files.enter_context(
            ExitStack()
        )  # of one table, since there may be thousands
        super().__init__(
            corpora, directory.open_arm_files(staging_directory, [REJECTED_FILENAME], open_files)
        )

    def format_block(self, block: Block, selection: ArmSelection, start_index: int) -> list[ByteSlices]:
        return [
            *super().format_block(block, selection, start_index),
            [format_rejected_pairs(block, selection)],
        ]

    def handle_request(self, request: WriteRequest) -> list[int]:
        super().handle_request(request[::2])
        return PairWriter.handle_request(self, request[1::2])

    def finish(self, summary: FilterSummary) -> None:
        self._finish_table()
        self._open_files.close()
        self._directory.publish_arms(self._staging_directory, summary)

    def _open_streams(self, corpus_name: str, source: TableSource) -> Sequence[IO[bytes]]:
        if source.is_binary and self._directory.compression:
            raise UserError(
                f"compress= applies to text formats, but {corpus_name} is {source.file_format.description}."
            )
        self._table_files.close()
        return self._directory.open_arm_files(
            self._staging_directory, [self._table_names[corpus_name]], self._table_files
        )
