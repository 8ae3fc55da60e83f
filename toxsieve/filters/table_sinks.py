"""Sinks that write each arm's kept rows of one table in that table's own format.

A text format's rows arrive with their blocks, so that it can be a pipe. A binary format is read twice.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import compress
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from toxsieve.corpus.blocks import TableSource
from toxsieve.text import file_formats
from toxsieve.text.record_formats import open_batches
from toxsieve.text.streams import BUFFER_SIZE, open_decompressed
from toxsieve.text.tables import load_workbook

if TYPE_CHECKING:
    import pyarrow as pa

_ROW_GROUP_BYTES = 32 << 20


class TableSink(ABC):
    """Writes the table at `path` to `streams`, one for each arm."""

    def __init__(self, path: Path, source: TableSource, streams: Sequence[IO[bytes]]) -> None:
        self._path, self._source, self._streams = path, source, streams

    @abstractmethod
    def add_rows(self, arm_index: int, data: bytes) -> None:
        """Append one block's kept rows: their text, or for a binary format their numbers as int64."""

    @abstractmethod
    def finish(self) -> None:
        """Complete each stream after the table's last block."""


class _TextSink(TableSink):
    def __init__(self, path: Path, source: TableSource, streams: Sequence[IO[bytes]]) -> None:
        super().__init__(path, source, streams)
        self._is_array = source.file_format is file_formats.JSON_ARRAY
        self._has_rows = [False] * len(streams)
        for stream in streams:
            stream.write(b"[\n" if self._is_array else source.preamble)

    def add_rows(self, arm_index: int, data: bytes) -> None:
        if self._is_array and data:
            separator = b",\n" if self._has_rows[arm_index] else b""
            data, self._has_rows[arm_index] = separator + data[:-1].replace(b"\n", b",\n"), True
        self._streams[arm_index].write(data)

    def finish(self) -> None:
        for stream in self._streams if self._is_array else ():
            stream.write(b"\n]\n")


class _SecondPassSink(TableSink):
    """Collects a mask for each arm, in one byte for each row."""

    def __init__(self, path: Path, source: TableSource, streams: Sequence[IO[bytes]]) -> None:
        super().__init__(path, source, streams)
        self._masks = [bytearray() for _ in streams]

    def add_rows(self, arm_index: int, data: bytes) -> None:
        if len(row_numbers := np.frombuffer(data, np.int64)):
            mask = self._masks[arm_index]
            extension = np.zeros(row_numbers[-1] - len(mask), bool)
            extension[row_numbers - len(mask) - 1] = True
            mask += extension.tobytes()

    def _get_mask(self, arm_index: int, start_index: int, row_count: int) -> np.ndarray:
        mask = self._masks[arm_index][start_index : start_index + row_count]
        return np.frombuffer(mask.ljust(row_count, b"\0"), bool)


class _ArrowSink(_SecondPassSink):
    """Keeps the schema with its metadata, and a Parquet file's codec."""

    def finish(self) -> None:
        import pyarrow as pa

        with ExitStack() as stack:
            batches, start_index = self._iterate_batches(), 0
            schema = (batch := next(batches)).schema
            writers = [stack.enter_context(self._create_writer(stream, schema)) for stream in self._streams]
            while batch is not None:
                group, byte_count = [batch], batch.nbytes
                while (batch := next(batches, None)) is not None and byte_count < _ROW_GROUP_BYTES:
                    group.append(batch)
                    byte_count += batch.nbytes
                table = pa.Table.from_batches(group)
                for arm_index, writer in enumerate(writers):
                    if len(kept := _filter_table(table, self._get_mask(arm_index, start_index, len(table)))):
                        writer.write_table(kept)
                start_index += len(table)

    def _iterate_batches(self) -> Iterator["pa.RecordBatch"]:
        """A generator, so that `open_batches` does not report a write error as a read error."""
        path, file_format = self._path, self._source.file_format
        with (
            open_decompressed(path) as stream,
            open_batches(stream, path, str(path), file_format) as (_, read),
        ):
            yield from read(None)

    def _create_writer(self, stream: IO[bytes], schema: "pa.Schema") -> "pa.RecordBatchFileWriter":
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self._source.file_format is file_formats.PARQUET:
            codec = pq.read_metadata(self._path).row_group(0).column(0).compression
            codec = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(codec, codec)
            return pq.ParquetWriter(stream, schema, compression=codec)
        with open_decompressed(self._path) as file:
            is_file_format = file.peek(BUFFER_SIZE).startswith(b"ARROW1")
        options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=is_file_format)
        return (pa.ipc.new_file if is_file_format else pa.ipc.new_stream)(stream, schema, options=options)


def _filter_table(table: "pa.Table", mask: np.ndarray) -> "pa.Table":
    import pyarrow as pa

    def filter_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
        try:
            return column.filter(selection)
        except pa.ArrowNotImplementedError:  # for the view types, which Polars writes
            return pa.chunked_array([list(compress(column.to_pylist(), mask))], column.type)

    selection = pa.array(mask)
    return pa.Table.from_arrays(list(map(filter_column, table.columns)), schema=table.schema)


class _WorkbookSink(_SecondPassSink):
    """Keeps the values and number formats of the corpus's sheet. A formula is replaced by its value."""

    def finish(self) -> None:
        import openpyxl
        from openpyxl.cell import WriteOnlyCell

        workbooks = [openpyxl.Workbook(write_only=True) for _ in self._streams]
        sheets = [workbook.create_sheet(self._source.sheet_name) for workbook in workbooks]
        with load_workbook(self._path) as original:
            (original_sheet := original[self._source.sheet_name]).reset_dimensions()
            for row_index, row in enumerate(original_sheet.iter_rows()):
                for arm_index, sheet in enumerate(sheets):
                    if (
                        row_index < self._source.header_row_count
                        or self._get_mask(arm_index, row_index, 1)[0]
                    ):
                        cells = [
                            None if cell.value is None else WriteOnlyCell(sheet, cell.value) for cell in row
                        ]
                        for copy, cell in zip(cells, row, strict=True):
                            if (
                                copy is not None
                            ):  # its type keeps text that starts with = from being a formula
                                copy.data_type, copy.number_format = cell.data_type, cell.number_format
                        sheet.append(cells)
        for workbook, stream in zip(workbooks, self._streams, strict=True):
            workbook.save(stream)


def create_table_sink(path: Path, source: TableSource, streams: Sequence[IO[bytes]]) -> TableSink:
    if source.file_format is file_formats.XLSX:
        return _WorkbookSink(path, source, streams)
    return (_ArrowSink if source.is_binary else _TextSink)(path, source, streams)
