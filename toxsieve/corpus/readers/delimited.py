"""Readers of corpora that consist of rows: line-aligned text files, TSV, CSV, fast_align and XLSX."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from toxsieve.corpus.block_assembly import Record, batch_records, build_block
from toxsieve.corpus.blocks import Block, Chunk, DropReason, ReaderContext, create_block
from toxsieve.corpus.columns import ColumnIndices, is_header_row
from toxsieve.corpus.table_layout import HEAD_ROW_COUNT, FieldCounts, infer_field_counts, infer_layout
from toxsieve.errors import UserError
from toxsieve.text import csv_sniffing
from toxsieve.text.csv_sniffing import Dialect, Row, detect_spreadsheet_quoting, has_header
from toxsieve.text.file_formats import FAST_ALIGN_SEPARATOR, TSV, FileFormat
from toxsieve.text.line_reader import LineChunk, LineReader
from toxsieve.text.lines import NEWLINE, Lines
from toxsieve.text.tables import open_workbook, select_cells

_LineChunks = Iterable[tuple[LineChunk, range]]
_TAB = ord("\t")
_ESCAPED_CR = "\ud80d"
"""Replaces a lone CR, at which the csv module would end a row. No decoded text contains this surrogate."""
_QUOTING_HINT = " If they are text and the delimiter is a tab, add format=tsv."


def read_parallel_text(
    context: ReaderContext, readers: list[LineReader], side_names: Sequence[str] = ()
) -> Iterator[Chunk]:
    """Read line-aligned files: source, target, optionally scores, then the columns `side_names`."""
    file_names = [reader.file_name for reader in readers]
    while count := min([reader.fill_buffer() for reader in readers]):
        line_chunks, line_numbers = zip(*(reader.take_chunk(count) for reader in readers), strict=True)
        yield partial(_parse_parallel_text, context, file_names, side_names, line_chunks, line_numbers[0])
    # Trailing blank lines, which editors add, misalign nothing. Each reader is exhausted for its line count.
    if any([bool(line_chunk().data.strip()) for reader in readers for line_chunk, _ in reader]):
        counts = " and ".join(f"{reader.file_name} has {reader.line_count}" for reader in readers)
        raise UserError(f"The files must have the same number of lines, but {counts}.")


def _parse_parallel_text(
    context: ReaderContext,
    file_names: list[str],
    side_names: Sequence[str],
    line_chunks: Iterable[LineChunk],
    line_numbers: range,
) -> Block:
    columns = [line_chunk().strip_cr_and_bom() for line_chunk in line_chunks]
    text_count = len(columns) - len(side_names)
    extra_columns = dict(zip(side_names, columns[text_count:], strict=True))
    return create_block(
        context, columns[:text_count], line_numbers, {}, file_names=file_names, extra_columns=extra_columns
    )


def read_fast_align(context: ReaderContext, reader: LineReader) -> Iterator[Chunk]:
    """Read `source ||| target` lines as a TSV."""
    tsv_chunks = ((partial(_convert_fast_align, chunk), line_numbers) for chunk, line_numbers in reader)
    return read_delimited(context, tsv_chunks, TSV)


def _convert_fast_align(line_chunk: LineChunk) -> Lines:
    data = line_chunk().data
    return Lines.from_bytes(data.replace(b"\t", b" ").replace(FAST_ALIGN_SEPARATOR.encode(), b"\t"))


def read_delimited(
    context: ReaderContext, reader: _LineChunks, file_format: FileFormat | None
) -> Iterator[Chunk]:
    """Read a TSV or CSV. `file_format` is `TSV` or `CSV` if it is certain, and otherwise None."""
    remaining_chunks = iter(reader)
    for line_chunk, line_numbers in remaining_chunks:  # noqa: B007
        raw_lines = line_chunk()
        if (first_lines := raw_lines.strip_cr_and_bom()).data.strip(b" \t\r\n"):
            break
    else:
        return
    line_indices = np.arange(len(first_lines))
    head = first_lines.select(line_indices < HEAD_ROW_COUNT)
    head_lines = head.validate_utf8(context.file_name, line_numbers, context.drops_bad_bytes)[0].to_strings()
    sample = [line.replace("\r", " ") for line in head_lines]
    delimiter = context.settings.delimiter or csv_sniffing.sniff_delimiter(
        sample, context.file_name, file_format, partial(is_header_row, context)
    )
    dialect = csv_sniffing.sniff_dialect(sample, delimiter, file_format)
    head_rows = dialect.parse_head(sample)
    layout = infer_layout(head_rows, context)
    parser = _RowParser(context, layout.columns, infer_field_counts(head_rows, layout, delimiter, context))
    skip_count = layout.header_line_number
    first_rows, body_numbers = raw_lines.select(line_indices >= skip_count), line_numbers[skip_count:]
    first_chunk: LineChunk = partial(Lines, first_rows.data, first_rows.ends)
    body_chunks = chain([(first_chunk, body_numbers)], remaining_chunks)
    # A spreadsheet quotes only the cells that need it, and the first of them can be after the head.
    is_quoted = dialect.is_quoted or (False if file_format else detect_spreadsheet_quoting(first_lines.data))
    if table := context.trace.table:
        # Excel needs the BOM to read a CSV as UTF-8.
        bom = "\ufeff" if raw_lines.data.startswith(BOM_UTF8) else ""
        preamble = bom + "".join(f"{line}\n" for line in head_lines[:skip_count])
        context.trace.table = replace(table, preamble=preamble.encode())
    if is_quoted:
        records = parser.parse_csv(replace(dialect, is_quoted=True), body_chunks, body_numbers.start)
        yield from batch_records(context, list(layout.columns), records)
        return
    header = f"{head_lines[skip_count - 1]}\n".encode() if skip_count else b""
    # A header without rows yields no chunk, so that the error is "no pairs" and not "no scores".
    for line_chunk, line_numbers in body_chunks if first_rows.data.strip() else remaining_chunks:
        yield partial(parser.parse_tsv, header, line_chunk, line_numbers, is_quoted is None)


@dataclass(frozen=True)
class _RowParser:
    """Extracts the selected columns from the lines below the header."""

    context: ReaderContext
    columns: ColumnIndices
    field_counts: FieldCounts

    def parse_csv(self, dialect: Dialect, line_chunks: _LineChunks, start: int) -> Iterator[Record]:
        """Parse quoted rows sequentially, since they can span chunks. `start` is the first line number."""
        lines: Iterator[str] = (
            line.replace("\r", _ESCAPED_CR)
            for line_chunk, _ in line_chunks
            for line in line_chunk().strip_cr_and_bom().to_strings(errors="surrogateescape")
        )
        row_lines: list[str] = []
        if self.context.keeps_rows:
            lines = _record_lines(lines, row_lines)
        indices = list(self.columns.values())
        padding = [""] * (max(indices) + 1)
        for line_number, cells in dialect.iterate_rows(lines, self.context.file_name, start, _QUOTING_HINT):
            padded_cells = cells + padding
            values = [padded_cells[index].replace(_ESCAPED_CR, "\r") for index in indices]
            row = None
            if row_lines:
                row = "\n".join([*row_lines, ""]).replace(_ESCAPED_CR, "\r").encode(errors="surrogateescape")
                row_lines.clear()
            yield Record(line_number, values, self.field_counts.is_malformed(cells, self.context), row)

    def parse_tsv(self, header: bytes, chunk: LineChunk, line_numbers: range, may_be_quoted: bool) -> Block:
        """Split unquoted rows with array operations. With `may_be_quoted`, CSV quoting is a UserError."""
        rows = chunk().strip_cr_and_bom()
        if may_be_quoted and detect_spreadsheet_quoting(rows.data):
            line_number = line_numbers[rows.data.count(b"\n", 0, rows.data.index(b'"'))]
            raise UserError(
                f"{self.context.file_name}, line {line_number}: CSV quoting starts here. "
                "Add format=csv to remove the quotation marks, or format=tsv if they are text."
            )
        data = rows.array
        control_offsets = np.flatnonzero(data <= NEWLINE)
        terminator_offsets = control_offsets[data[control_offsets] >= _TAB]  # a tab or LF ends each field
        last_fields = np.flatnonzero(data[terminator_offsets] == NEWLINE)
        first_fields = np.concatenate(([0], last_fields + 1))[:-1]
        field_starts = np.concatenate(([0], terminator_offsets + 1))

        def extract_column(index: int) -> Lines:
            fields = np.minimum(first_fields + index, last_fields)
            ends = field_starts[fields + 1]
            # A row that lacks the column contributes only its line feed, which is an empty line.
            starts = np.where(first_fields + index <= last_fields, field_starts[fields], ends - 1)
            return _gather_fields(data, starts, ends)

        is_malformed = self.field_counts.find_unusual(last_fields - first_fields + 1)
        if is_malformed.any():
            unusual = [row.split("\t") for row in rows.select(is_malformed).to_strings(errors="replace")]
            is_malformed[is_malformed] = [
                self.field_counts.is_malformed(row, self.context) for row in unusual
            ]
        cells_by_index = {index: extract_column(index) for index in set(self.columns.values())}
        columns = {role: cells_by_index[index] for role, index in self.columns.items()}
        block = build_block(self.context, columns, line_numbers, {DropReason.MALFORMED: is_malformed}, rows)
        return replace(block, header=header)


def _record_lines(lines: Iterable[str], recorded: list[str]) -> Iterator[str]:
    """Yield `lines`, and append each to `recorded`."""
    for line in lines:
        recorded.append(line)
        yield line


def _gather_fields(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Lines:
    """Return the byte ranges as lines. Each range includes its terminator, which becomes a line feed."""
    boundaries = np.column_stack((starts, ends)).ravel()
    is_selected = np.repeat(np.tile([False, True], len(starts)), np.diff(boundaries, prepend=0))
    selected_bytes, line_ends = data[: len(is_selected)][is_selected], np.cumsum(ends - starts)
    selected_bytes[line_ends - 1] = NEWLINE
    return Lines(selected_bytes.tobytes(), line_ends)


def read_cell_rows(context: ReaderContext, rows: Iterator[Row]) -> Iterator[Chunk]:
    """Read rows that are already split, as in a workbook or a JSON array of arrays.

    Several rows may have the same number. A missing cell is blank.
    """
    rows = (row for row in rows if any(map(str.strip, row[1])))
    if not (head_rows := list(islice(rows, HEAD_ROW_COUNT))):
        return
    # A table that does not start in column A has blank columns, which columns= still counts.
    has_explicit_columns = context.settings.columns or context.settings.origin_column
    offset = 0 if has_explicit_columns else min(_find_first_filled(cells) for _, cells in head_rows)
    layout = infer_layout(list(enumerate((cells[offset:] for _, cells in head_rows), 1)), context)
    indices = [offset + index for index in layout.columns.values()]
    if (table := context.trace.table) and layout.header_line_number:
        context.trace.table = replace(table, header_row_count=head_rows[layout.header_line_number - 1][0])
    body_rows = chain(head_rows[layout.header_line_number :], rows)
    records = (Record(row_number, select_cells(cells, indices)) for row_number, cells in body_rows)
    yield from batch_records(context, list(layout.columns), records)


def _find_first_filled(cells: list[str]) -> int:
    return next(index for index, cell in enumerate(cells) if cell.strip())


def read_xlsx(context: ReaderContext, path: Path) -> Iterator[Chunk]:
    """Read one sheet of an Excel workbook."""
    with open_workbook(path) as sheets:
        heads = {name: list(islice(iterate_rows(), HEAD_ROW_COUNT)) for name, iterate_rows in sheets.items()}
        if (sheet_name := _select_sheet(context, heads)) is not None:
            if table := context.trace.table:
                context.trace.table = replace(table, sheet_name=sheet_name)
            yield from read_cell_rows(context, sheets[sheet_name]())


def _select_sheet(context: ReaderContext, heads: dict[str, list[Row]]) -> str | None:
    """Return `sheet=`, or the only sheet with the header, or the only one with two columns."""
    if (requested := context.settings.sheet) is not None:
        if candidates := [name for name in heads if name.casefold() == requested.casefold()]:
            return candidates[0]
        raise UserError(f"{context.file_name} has no sheet={requested}. Its sheets are: {', '.join(heads)}.")
    with_header = [name for name, rows in heads.items() if has_header(rows, partial(is_header_row, context))]
    with_pairs = [name for name, rows in heads.items() if any(sum(map(bool, cells)) > 1 for _, cells in rows)]
    if len(candidates := with_header or with_pairs) > 1:
        raise UserError(
            f"{context.file_name} has several sheets that can be the corpus: {', '.join(candidates)}. "
            "Select one with sheet=NAME."
        )
    return next(iter(candidates or [name for name, rows in heads.items() if rows]), None)
