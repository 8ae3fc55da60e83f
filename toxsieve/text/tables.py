"""Tables with a header: reading as spreadsheets save them, and writing without formula injection."""

import csv
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from toxsieve.core.filesystem import write_atomically
from toxsieve.errors import UserError
from toxsieve.text import file_formats
from toxsieve.text.csv_sniffing import Dialect, Row, find_header_delimiter, sniff_dialect, split_header_line
from toxsieve.text.encodings import Encodings, resolve_encoding
from toxsieve.text.line_reader import read_lines
from toxsieve.text.record_formats import read_record_rows
from toxsieve.text.streams import check_input_file

if TYPE_CHECKING:
    import pandas as pd
    from openpyxl import Workbook
    from openpyxl.worksheet.worksheet import Worksheet

_NO_DELIMITER = "\ud800"
"""A delimiter that never matches, since decoded text contains no surrogates."""
_MAX_HEADER_ROW = 50
_WORKBOOK_BATCH_SIZE = 64
_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r]")
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')


def write_table(path: Path, rows: Iterable[Sequence[object]], encoding: str = "utf-8") -> None:
    """Write `rows` atomically, as TSV if `path` ends in `.tsv` and otherwise as CSV.

    None becomes an empty cell. A string that a spreadsheet would evaluate gets an apostrophe as a prefix.
    """
    with write_atomically(path) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(
            [f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell for cell in row]
            for row in rows
        )


def read_table(path: Path, required_columns: Sequence[str], encoding: Encodings = ()) -> "pd.DataFrame":
    """Read a file in any of `TABLE_FORMATS`, omitting blank rows, repeated headers and unnamed columns.

    Args:
        required_columns: The header is the first row that has all these names, in any letter case.
        encoding: The value of `encoding=`, or the file's resolved encoding.

    Returns:
        The cells as strings, under lower-case column names, indexed by their row number in the file.

    Raises:
        UserError: The file is unreadable or not a table, a column is missing or repeated, or a row is
            malformed.
    """
    import pandas as pd  # slow to import, and not needed for `write_table`

    required_names, encoding = [name.lower() for name in required_columns], resolve_encoding(path, encoding)
    file_format = file_formats.detect_file_format(path, encoding)
    has_records = file_format in file_formats.RECORD_FORMATS
    if file_format is file_formats.XLSX:
        (_, header), *rows = _read_workbook_rows(path, required_names)
    elif file_format and has_records:
        (_, header), *rows = read_record_rows(path, file_format, encoding, required_columns)
    elif file_format is None or file_format in file_formats.TABLE_FORMATS:
        (_, header), *rows = _read_csv_rows(path, required_names, encoding, file_format is file_formats.CSV)
    else:
        raise file_formats.build_format_error(str(path), file_format, "a table, such as CSV or XLSX")
    if not _has_columns(required_names, header):
        raise _build_header_error(path, [header], required_names)
    names = _normalize_names(header)
    named_indices = [index for index, name in enumerate(names) if name]
    if repeated_names := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UserError(f"{path} has more than one column named {repeated_names[0]}.")
    cells_by_row = {}
    for row_number, cells in rows:
        if any(map(str.strip, cells[len(names) :])):
            raise UserError(
                f"{path}, row {row_number}: {len(cells)} cells, but the header has {len(names)}. "
                "Put quotation marks around a cell that contains the delimiter."
            )
        if any(map(str.strip, cells)) and (has_records or _normalize_names(cells) != names):
            cells_by_row[row_number] = select_cells(cells, named_indices)
    columns = select_cells(names, named_indices)
    table = pd.DataFrame(list(cells_by_row.values()), index=list(cells_by_row), columns=columns, dtype=str)
    return table.rename_axis("row")


def select_cells(cells: Sequence[str], indices: Iterable[int]) -> list[str]:
    """Return the `cells` at `indices`, with "" for an index beyond the row's end."""
    return [cells[index] if index < len(cells) else "" for index in indices]


def normalize_keyword(cell: str) -> str:
    """Return `cell` in NFKC and lower case, without outer spaces or a final period: `no` for ` Ｎｏ.`."""
    return unicodedata.normalize("NFKC", cell).strip().rstrip(".。").lower()


def unify_label_spellings(cells: Sequence[str]) -> list[str]:
    """Replace each label by its first spelling in `cells`, so that `Insult` and `insult` form one group."""
    first_spellings: dict[str, str] = {}
    return [first_spellings.setdefault(normalize_keyword(cell), cell.strip()) for cell in cells]


def unquote_cell(cell: str) -> str:
    """Remove CSV quoting if it encloses all of `cell`."""
    return match[1].replace('""', '"') if (match := _QUOTED_CELL.fullmatch(cell)) else cell


def _normalize_names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _has_columns(required_names: list[str], cells: list[str]) -> bool:
    return set(required_names) <= set(_normalize_names(cells))


def _build_header_error(path: Path, candidates: Iterable[list[str]], required_names: list[str]) -> UserError:
    """Return an error that names the columns missing from the closest of the `candidates` for the header."""
    missing = ([name for name in required_names if not _has_columns([name], cells)] for cells in candidates)
    names, expected = min([*missing, required_names], key=len), ", ".join(required_names)
    return UserError(f"{path} has no column named {' or '.join(names)}. Expected: {expected}.")


def _read_csv_rows(path: Path, required_names: list[str], encoding: str, is_csv: bool) -> list[Row]:
    """Return the header and the rows below it, from a CSV or TSV."""
    lines = read_lines(path, encoding)

    def is_header(cells: list[str]) -> bool:
        # Until the padding is sniffed, a quoted name after a space still has its quotation marks.
        return _has_columns(required_names, [unquote_cell(cell.strip()) for cell in cells])

    # Each line is sniffed alone, because a title may have another delimiter or an unclosed quotation mark.
    for line_number, header_line in enumerate(lines[:_MAX_HEADER_ROW], 1):
        if delimiter := find_header_delimiter([header_line], is_header):
            lines = lines[line_number - 1 :]
            break
    else:
        raise _build_header_error(path, map(split_header_line, lines[:_MAX_HEADER_ROW]), required_names)
    if is_csv and delimiter not in header_line:
        # The table has one column. A spreadsheet whose delimiter is the semicolon does not quote a comma.
        delimiter = _NO_DELIMITER
    elif delimiter == "\t" and _has_one_row_per_line(path, lines, line_number):
        split_lines = (list(map(unquote_cell, line.split("\t"))) for line in lines)
        return list(enumerate(split_lines, line_number))
    dialect = sniff_dialect([header_line], delimiter, file_formats.CSV)
    return list(dialect.iterate_rows(lines, str(path), line_number))


def _has_one_row_per_line(path: Path, lines: list[str], start: int) -> bool:
    """Return whether all non-blank TSV `lines` have the same width. An unclosed quotation mark is then text.

    Raises:
        UserError: They do, but CSV quoting gives a multi-line row of that width too.
    """
    width = lines[0].count("\t") + 1
    if any(line.count("\t") + 1 != width for line in lines if line.strip()):
        return False
    try:
        rows = list(Dialect("\t").iterate_rows(lines, str(path), start))
    except UserError:
        return True
    for row_number, cells in rows:
        if len(cells) == width and any("\n" in cell for cell in cells):
            raise UserError(
                f"{path}, row {row_number}: a quotation mark closes on a later line, so this may be one row "
                "or several. Save the table as .csv or .xlsx."
            )
    return True


def _read_workbook_rows(path: Path, required_names: list[str]) -> list[Row]:
    """Return the header and the rows below it, from the only sheet that has `required_names`."""
    with open_workbook(path) as sheets:
        heads = {
            name: [cells for _, cells in islice(iterate_rows(), _MAX_HEADER_ROW)]
            for name, iterate_rows in sheets.items()
        }
        is_header = partial(_has_columns, required_names)
        sheet_names = [name for name, head in heads.items() if any(map(is_header, head))]
        if not sheet_names:
            raise _build_header_error(path, chain(*heads.values()), required_names)
        if len(sheet_names) > 1:
            raise UserError(f"{path} has the table on {' and '.join(sheet_names)}. Save each as a file.")
        start, header = next(row for row in enumerate(heads[sheet_names[0]]) if is_header(row[1]))
        rows = islice(sheets[sheet_names[0]](), start, None)
        # A cell to the right of the header is in an unnamed column.
        return [(row_number, cells[: len(header)]) for row_number, cells in rows]


@contextmanager
def open_workbook(path: Path) -> Iterator[dict[str, Callable[[], Iterator[Row]]]]:
    """Open an XLSX file for reading in time and memory proportional to its stored cells.

    Yields:
        For each sheet name, a function that iterates over the sheet's numbered non-empty rows.

    Raises:
        UserError: The file is missing, corrupt or encrypted.
    """
    with load_workbook(path) as workbook:
        yield {sheet.title: partial(_iterate_sheet_rows, path, sheet) for sheet in workbook.worksheets}


@contextmanager
def load_workbook(path: Path) -> Iterator["Workbook"]:
    """Open an XLSX file in openpyxl's read-only mode, with the values of formulas."""
    import openpyxl

    check_input_file(path)
    with path.open("rb") as file:  # given a path, openpyxl would check its suffix
        with _wrap_workbook_errors(path):
            # The default mode creates a cell for each coordinate of the used range and of merged ranges.
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            yield workbook


def _iterate_sheet_rows(path: Path, sheet: "Worksheet") -> Iterator[Row]:
    sheet.reset_dimensions()  # the stored range includes formatted empty cells, and some writers store A1
    rows = (
        (row_number, cells)
        for row_number, values in enumerate(sheet.values, 1)
        if values and (cells := _convert_to_strings(values))
    )
    while True:
        with _wrap_workbook_errors(path):
            batch = list(islice(rows, _WORKBOOK_BATCH_SIZE))
        if not batch:
            return
        yield from batch


def _convert_to_strings(values: tuple[object, ...]) -> list[str]:
    """Return `values` as strings, up to the last that is not None."""
    from openpyxl.utils.escape import unescape

    cells, remaining_count = [], len(values) - values.count(None)
    for value in values:
        if not remaining_count:
            break
        cells.append("" if value is None else unescape(str(value)))
        remaining_count -= value is not None
    return cells


@contextmanager
def _wrap_workbook_errors(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that openpyxl omits
            yield
    except Exception as error:  # a corrupt archive member can raise any exception
        raise UserError(f"{path} is not an Excel workbook, or is password-protected: {error}.") from None
