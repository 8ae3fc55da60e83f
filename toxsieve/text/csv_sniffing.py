"""The CSV sniffer and parser, shared by corpora and tables: delimiter, quoting and padding."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from toxsieve.errors import UserError
from toxsieve.text.file_formats import CSV, TSV, FileFormat
from toxsieve.text.lines import MAX_LINE_BYTES

if TYPE_CHECKING:
    from _csv import Reader

Row = tuple[int, list[str]]
"""A line or row number, and the row's cells."""
HeaderPredicate = Callable[[list[str]], bool]
"""Returns whether the given cells are the header that the caller expects."""

DELIMITERS = "\t,;|"
HEADER_SEARCH_ROWS = 10
"""The number of non-blank rows among which a corpus's header is searched."""
_QUOTED_FIELD = re.compile(rb'(?<![^\t\n])"[^"]*+(?:""[^"]*+)*+(?:"(?![^\t\n])|(?P<unclosed>\Z))')
_MIN_QUOTED_FIELDS = 5
"""Fewer quoted fields can match a spreadsheet's quoting pattern by chance."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    is_quoted: bool = True
    """Whether quotation marks enclose fields, as in CSV, or are part of the text, as in TSV."""
    is_padded: bool = False
    """Whether a space follows each delimiter."""

    def parse_head(self, lines: Iterable[str]) -> list[Row]:
        """Parse a file's first `lines` leniently. Return the non-blank rows, numbered by their last line."""
        reader = self._create_reader((line.replace("\r", " ") for line in lines), strict=False)
        rows: list[Row] = []
        with suppress(csv.Error):  # an oversized field, which `iterate_rows` reports
            rows.extend((reader.line_num, cells) for cells in reader if "".join(cells).strip())
        return rows

    def iterate_rows(self, lines: Iterable[str], file_name: str, start: int, hint: str = "") -> Iterator[Row]:
        """Parse `lines` strictly. Yield every row, numbered by its first line, counting from `start`.

        Raises:
            UserError: A row has invalid quoting or an oversized field. The message ends with `hint`.
        """
        reader, line_number = self._create_reader((f"{line}\n" for line in lines), strict=True), start
        try:
            for cells in reader:
                yield line_number, cells
                line_number = start + reader.line_num
        except csv.Error as error:
            cause = str(error).partition(" - ")[0]  # the rest is advice for Python programmers
            raise UserError(
                f"{file_name}, line {line_number}: cannot parse the row ({cause}). "
                f"Check that its quotation marks are closed.{hint}"
            ) from None

    def _create_reader(self, lines: Iterable[str], strict: bool) -> "Reader":
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
            skipinitialspace=self.is_padded,
            strict=strict,
        )


def sniff_delimiter(
    lines: list[str], file_name: str, file_format: FileFormat | None, is_header: HeaderPredicate
) -> str:
    """Return the delimiter that yields a header in a file's first `lines`, else the most regular rows.

    Args:
        file_format: `TSV` or `CSV` if the format is certain, otherwise None.

    Raises:
        UserError: Several delimiters are equally regular.
    """
    nonblank_lines = [line for line in lines if line.strip()]
    has_mostly_tabs = sum("\t" in line for line in nonblank_lines) * 2 >= len(nonblank_lines)
    if file_format is TSV or (file_format is None and has_mostly_tabs):
        return "\t"
    if delimiter := find_header_delimiter(lines, is_header):
        return delimiter
    regularities = {}
    for delimiter in DELIMITERS:
        rows = Dialect(delimiter).parse_head(lines)
        regularities[delimiter] = get_modal_width(rows)[1] / max(len(rows), 1)
    second_best, best = sorted(regularities.values())[-2:]
    # Prose also contains commas, so a file that is not declared as CSV must be more regular.
    if best < (0.5 if file_format is CSV else 0.9):
        return "\t"
    if best == second_best:
        raise UserError(f"{file_name}: several delimiters fit its rows. Specify one, as in delimiter=';'.")
    return max(regularities, key=regularities.__getitem__)


def find_header_delimiter(lines: list[str], is_header: HeaderPredicate) -> str | None:
    """Return the first of `DELIMITERS` with which one of the first rows of `lines` satisfies `is_header`."""
    for delimiter in DELIMITERS:
        if has_header(Dialect(delimiter).parse_head(lines), is_header):
            return delimiter
    return None


def has_header(rows: list[Row], is_header: HeaderPredicate) -> bool:
    return any(is_header(cells) for _, cells in rows[:HEADER_SEARCH_ROWS])


def sniff_dialect(lines: list[str], delimiter: str, file_format: FileFormat | None) -> Dialect:
    """Return the quoting and padding of a file's first `lines`. `file_format` is as for `sniff_delimiter`."""
    text = "\n".join(lines)
    if delimiter == "\t":
        is_quoted = file_format is CSV if file_format else detect_spreadsheet_quoting(text.encode())
        return Dialect(delimiter, bool(is_quoted))
    # Writers that pad each delimiter with a space may omit it before a quotation mark.
    next_characters = re.findall(rf'{re.escape(delimiter)}([^"]|$)', re.sub(r'"[^"]*"', '""', text))
    return Dialect(delimiter, is_padded=set(next_characters) == {" "})


def split_header_line(line: str, delimiters: str = DELIMITERS) -> list[str]:
    """Return the unquoted cells of `line`, split at the one of `delimiters` that yields the most."""
    splits = [cells for delimiter in delimiters for _, cells in Dialect(delimiter).parse_head([line])]
    return [cell.strip().strip('"') for cell in max(splits, key=len, default=[])]


def get_modal_width(rows: list[Row]) -> tuple[int, int]:
    """Return the most frequent cell count above 1 and the number of rows that have it, or (1, 0)."""
    width_counts = Counter(sorted(len(cells) for _, cells in rows if len(cells) > 1))
    return width_counts.most_common(1)[0] if width_counts else (1, 0)


def detect_spreadsheet_quoting(data: bytes) -> bool | None:
    """Return whether the TSV lines in `data` use CSV quoting, or None if they are inconclusive.

    Dialogue also has quotation marks, so one enclosed field is not sufficient. One quotation mark outside a
    quoted field gives False at once, so most plain text is not scanned to its end.
    """
    fields, unquoted_spans, end = [], [], 0
    while (start := data.find(b'"', end)) >= 0:
        if not (match := _QUOTED_FIELD.match(data, start)):
            return False
        if match["unclosed"] is not None:  # `data` may end inside a field
            data = data[: max(end, data.rfind(b"\n", 0, start))]
            break
        unquoted_spans.append(data[end:start])
        fields.append(match[0][1:-1])
        end = match.end()
    if not fields:
        return None
    if any(b'""' in field for field in fields):
        return True
    # Some writers quote every field, and Excel quotes those that contain a comma.
    unquoted_data = b"".join([*unquoted_spans, data[end:]])
    quotes_comma_fields = b"," not in unquoted_data and all(b"," in field for field in fields)
    if len(fields) >= _MIN_QUOTED_FIELDS and (not unquoted_data.strip() or quotes_comma_fields):
        return True
    if not any(b"\t" in field or b"\n" in field for field in fields):
        return None
    # A field contains a tab or a line break. It is quoted if only that gives all rows the same width.
    lines = data.decode(errors="replace").split("\n")
    quoted_rows, raw_rows = (Dialect("\t", is_quoted).parse_head(lines) for is_quoted in (True, False))
    is_regular_if_quoted = get_modal_width(quoted_rows)[1] == len(quoted_rows)
    return (is_regular_if_quoted and get_modal_width(raw_rows)[1] < len(raw_rows)) or None
