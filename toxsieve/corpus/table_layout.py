"""Inference of a tabular corpus's layout from its first rows: header, text columns and field counts."""

import re
from dataclasses import dataclass

import numpy as np

from toxsieve.corpus import columns
from toxsieve.corpus.blocks import ReaderContext
from toxsieve.corpus.column_values import is_missing_value, parse_number
from toxsieve.corpus.columns import ColumnIndices, Role, assign_roles, build_column_error, find_text_columns
from toxsieve.errors import UserError
from toxsieve.text.csv_sniffing import HEADER_SEARCH_ROWS, Row, get_modal_width
from toxsieve.text.languages import get_candidate_codes, get_tag_codes
from toxsieve.text.line_reader import count_content_lines

HEAD_ROW_COUNT = 200
"""The number of rows from which the layout and the dialect are inferred."""
_LANGUAGE_CODE = re.compile(r"[A-Za-z]{2,3}([-_]\w+){0,2}")


@dataclass(frozen=True)
class TableLayout:
    columns: ColumnIndices
    header_line_number: int = 0
    """The number of the header's last line, or 0 without a header."""
    header_width: int | None = None


@dataclass(frozen=True)
class FieldCounts:
    """The numbers of fields that the rows of a TSV or CSV are expected to have."""

    required: int
    """The number of fields up to the last text column."""
    limit: int | None
    """The header's width, or the modal width of a CSV without one. Text beyond it is always malformed."""
    modal_filled: int
    """The modal number of fields, excluding trailing blank ones."""
    maximum: int
    """The largest of the header's width, the modal width and the last selected column."""
    ends_with_number: bool
    """Whether field `modal_filled` is numeric, so that its absence is distinguishable from shifted fields."""

    def find_unusual(self, field_counts: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that `is_malformed` must examine."""
        minimum, maximum = max(self.required, self.modal_filled), self.limit or self.maximum
        return (field_counts < minimum) | (field_counts > maximum)

    def is_malformed(self, cells: list[str], context: ReaderContext) -> bool:
        field_count = len(cells)
        if self.required <= self.modal_filled <= field_count <= (self.limit or self.maximum):
            return False
        if not (filled_count := len(_strip_blank_cells(cells))):
            return False
        if field_count < self.required or filled_count > (self.limit or filled_count):
            return True
        if context.settings.ragged_rows == "keep":
            return False
        lacks_only_number = (
            self.ends_with_number and field_count == self.modal_filled - 1 and parse_number(cells[-1]) is None
        )
        is_short = field_count < self.modal_filled and not lacks_only_number
        is_ragged = is_short or (field_count > self.maximum and filled_count > self.modal_filled)
        context.trace.is_revised |= is_ragged
        return is_ragged


def infer_layout(rows: list[Row], context: ReaderContext) -> TableLayout:
    """Return the layout of a table whose first non-blank rows are `rows`.

    Raises:
        UserError: The source and target columns cannot be identified.
    """
    if not get_modal_width(rows)[1]:
        raise UserError(
            f"{context.file_name} has one column. Separate source and target with a tab, "
            "or give two files as src= and tgt=."
        )
    blank_names = [""] * max(len(cells) for _, cells in rows)
    if not context.settings.header and len(code_indices := _find_language_code_columns(rows)) == 2:
        return TableLayout(_assign_roles_with_language_codes(rows, blank_names, code_indices, context))
    if (header := _find_header(rows, context)) is None:
        return TableLayout(assign_roles(blank_names, _select_unnamed_columns(rows, context), context))
    line_number, names = header
    body_rows = [row for row in rows if row[0] > line_number]
    indices = find_text_columns(names, context) or _select_unnamed_columns(body_rows or [header], context)
    if not context.settings.columns and len(indices) > 2 and not _is_numeric_column(body_rows, indices[2]):
        indices = indices[:2]
    padded_names = names + blank_names[len(names) :]
    return TableLayout(assign_roles(padded_names, indices, context), line_number, len(names))


def infer_field_counts(
    rows: list[Row], layout: TableLayout, delimiter: str, context: ReaderContext
) -> FieldCounts:
    """Return the expected field counts of a delimited file whose first non-blank rows are `rows`."""
    context.trace.needs_full_scan |= context.settings.ragged_rows == "drop"
    body_rows = [row for row in rows if row[0] > layout.header_line_number]
    required = max(layout.columns[Role.SRC], layout.columns[Role.TGT]) + 1
    modal_width = get_modal_width(body_rows)[0]
    limit = layout.header_width or (modal_width if delimiter != "\t" else None)
    modal_filled = get_modal_width([(number, _strip_blank_cells(cells)) for number, cells in body_rows])[0]
    modal_filled = max(required, min(modal_filled, limit or modal_filled))
    last_index = max(index for key, index in layout.columns.items() if isinstance(key, Role))
    return FieldCounts(
        required=required,
        limit=limit,
        modal_filled=modal_filled,
        maximum=max(modal_width, limit or 0, last_index + 1),
        ends_with_number=_is_numeric_column(body_rows, modal_filled - 1),
    )


def _find_language_code_columns(rows: list[Row]) -> list[int]:
    """Return the columns of a table without a header that contain language codes: `eng fra Tea Thé`."""
    first_cells = rows[0][1]
    if len(rows) < 2 or len(first_cells) < 4:
        return []

    def has_code(cells: list[str], index: int) -> bool:
        cell = cells[index] if index < len(cells) else ""
        return bool(_LANGUAGE_CODE.fullmatch(cell) and get_tag_codes(cell))

    return [
        index
        for index in range(len(first_cells))
        if has_code(first_cells, index)
        and sum(has_code(cells, index) for _, cells in rows) >= 0.9 * len(rows)
    ]


def _assign_roles_with_language_codes(
    rows: list[Row], blank_names: list[str], code_indices: list[int], context: ReaderContext
) -> ColumnIndices:
    first_cells, text_indices = rows[0][1], _select_unnamed_columns(rows, context)
    if not set(text_indices).isdisjoint(code_indices):
        column_numbers = [
            str(index + 1)
            for index in range(len(first_cells))
            if index not in code_indices and not _is_numeric_column(rows, index)
        ]
        raise UserError(
            f"{context.file_name}: columns {code_indices[0] + 1} and {code_indices[1] + 1} contain language "
            f"codes, not sentences. Select the text, as in columns=[{','.join(column_numbers[:2])}]."
        )
    # Reader revision 1 skipped such a first row as a header.
    resembles_header = sum(columns.is_side_name(cell, context) for cell in first_cells) > 1
    context.trace.is_revised |= resembles_header and context.settings.header is None
    language_indices: ColumnIndices = dict(
        zip((Role.SRC_LANGUAGE, Role.TGT_LANGUAGE), code_indices, strict=True)
    )
    language_indices = columns.orient_languages(language_indices, text_indices[0] > text_indices[1], context)
    return assign_roles(blank_names, text_indices, context) | language_indices


def _find_header(rows: list[Row], context: ReaderContext) -> Row | None:
    """Return the header row, if any. Rows above it are a title if they have fewer non-blank cells."""
    settings = context.settings
    if settings.header is False:
        return None
    first_row = next((row for row in rows if _count_filled_cells(row[1]) > 1), rows[0])
    names = first_row[1]
    side_name_count = sum(columns.is_side_name(name, context) for name in names)
    if columns.has_numbered_columns(context):
        return first_row if settings.header or side_name_count > 1 else None
    max_width = 1
    for row in rows[:HEADER_SEARCH_ROWS]:
        if _count_filled_cells(row[1]) > max_width and find_text_columns(row[1], context):
            return row
        max_width = max(max_width, _count_filled_cells(row[1]))
    if settings.columns or side_name_count > 1 or _is_other_direction_header(names, side_name_count):
        raise build_column_error(names, context, ", or add header=false")
    return first_row if settings.header else None


def _is_other_direction_header(cells: list[str], side_name_count: int) -> bool:
    """Return whether `cells` name other languages. `de` and `German` do, but `No` and `It` are words."""
    names = {cell.strip() for cell in cells}
    codes = {name for name in names if re.fullmatch(r"[a-z]{2,3}([-_]\w+)?", name)}
    words = {name for name in names if name.isalpha() and len(name) > 3}
    language_count = sum(bool(get_candidate_codes(name)) for name in codes | words)
    return language_count > 1 or bool(side_name_count and names & {"id", "score"})


def _select_unnamed_columns(rows: list[Row], context: ReaderContext) -> list[int]:
    """Return the indices of the source, the target and any score, by `columns=` or by position."""
    rows = [row for row in rows if len(row[1]) > 1] or rows
    width = max(len(cells) for _, cells in rows)
    if context.settings.columns:
        if indices := find_text_columns([""] * width, context):
            return indices
        raise UserError(f"{context.file_name} has only {width} columns. Expected columns= from 1 to {width}.")
    if width < 3 or not _is_numeric_column(rows, 0):
        return [0, 1]
    first_cells = rows[0][1]
    if parse_number(first_cells[0]) is None and not is_missing_value(first_cells[0]):
        raise build_column_error(first_cells, context, ", or add header=true")
    # Tatoeba's exports have an ID before each of the two sentences.
    if width > 3 and _is_numeric_column(rows, 2):
        return [1, 3]
    numeric_indices = [index for index in (0, *range(3, width)) if _is_numeric_column(rows, index)]
    columns.check_single_score([f"column {index + 1}" for index in numeric_indices], context)
    return [1, 2, 0]


def _is_numeric_column(rows: list[Row], index: int) -> bool:
    """Return whether at least half of a column's values are numbers.

    One word among scores is then reported as an error, instead of turning the column into text.
    """
    values = [cells[index] for _, cells in rows if len(cells) > index and not is_missing_value(cells[index])]
    return sum(parse_number(value) is not None for value in values) * 2 >= len(values) > 0


def _count_filled_cells(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _strip_blank_cells(cells: list[str]) -> list[str]:
    """Return `cells` without the trailing blank ones."""
    return cells[: count_content_lines(cells)]
