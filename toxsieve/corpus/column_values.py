"""The names and values of a corpus's additional columns, which arms and scorers read."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from toxsieve.errors import UserError, format_suggestion
from toxsieve.text.languages import normalize_label
from toxsieve.text.lines import Lines

_MISSING_VALUES = ("", "-", "na", "n/a", "#n/a", "#div/0!", "#value!", "null", "none")
_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
_GROUPED_INTEGER = re.compile(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*")
_ZERO_PADDED_CELL = re.compile(rb"^0\d", re.MULTILINE)
_TEXT_MARKER = b"\x02"
"""It starts each cell of a column that its format declares as text, so the type survives storage."""
_MAX_EXACT_INTEGER = 2**53  # of a float64
_ARROW_MIN_LINES = 4000
"""Arrow parses numbers several times as fast as Python, but a smaller corpus would not repay its import."""

type Column = np.ndarray | Lines
"""A value for each pair: numbers with NaN where one is missing, or unparsed cells."""


@dataclass(frozen=True)
class ColumnRequest:
    """The additional columns that readers extract, by their `normalize_column_name`."""

    numeric: frozenset[str] = frozenset()
    """These are parsed, and a cell that is neither a number nor missing is an error."""
    unparsed: frozenset[str] = frozenset()
    includes_all: bool = False
    """Whether all other columns but the source and the target are extracted too, unparsed."""

    @property
    def names(self) -> frozenset[str]:
        return self.numeric | self.unparsed

    def __bool__(self) -> bool:
        return self.includes_all or bool(self.names)

    def __contains__(self, name: str) -> bool:
        return self.includes_all or name in self.names

    def __or__(self, other: Self) -> "ColumnRequest":
        includes_all = self.includes_all or other.includes_all
        return ColumnRequest(self.numeric | other.numeric, self.unparsed | other.unparsed, includes_all)

    def __sub__(self, names: Collection[str]) -> "ColumnRequest":
        return ColumnRequest(
            self.numeric.difference(names), self.unparsed.difference(names), self.includes_all
        )

    @property
    def signature(self) -> list[object]:
        """What represents the request in cache keys."""
        return [sorted(self.numeric), sorted(self.unparsed), self.includes_all]

    def check_available(self, available_names: Iterable[str]) -> None:
        """Raise UserError if a requested column is not among `available_names`."""
        choices = dict.fromkeys(("src_tox", "tgt_tox", *available_names))
        if missing_names := sorted(self.names.difference(choices)):
            raise UserError(
                f"There is no column {missing_names[0]}.{format_suggestion(missing_names[0], choices)} "
                f"Text files take a column from side_files.{missing_names[0]}=FILE."
            )


def select_values(column: Column, mask: np.ndarray) -> Column:
    return column.select(mask) if isinstance(column, Lines) else column[mask]


def normalize_column_name(name: str, index: int = 0) -> str:
    """Return an identifier: `meta_qe_score` for `meta.QE Score`, and `column_3` for no name at `index` 2."""
    label = normalize_label(name) or str(index + 1)
    return f"column_{label}" if label[0].isdigit() else label


def parse_number(text: str) -> float | None:
    """Return the value of a number with a decimal point or a decimal comma, or None for other `text`."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def is_missing_value(cell: str) -> bool:
    return cell.strip().lower() in _MISSING_VALUES


def mark_as_text(cells: Lines) -> Lines:
    """Return unparsed `cells` that `infer_values` does not convert, even if they look like numbers."""
    return Lines.from_bytes((_TEXT_MARKER + cells.data.replace(b"\n", b"\n" + _TEXT_MARKER))[:-1])


def infer_values(cells: Lines) -> np.ndarray | list[str]:
    """Return unparsed `cells` as numbers if that loses nothing, and otherwise as text.

    Numbers are float64 or, if that would round an integer, Python objects.
    """
    if _TEXT_MARKER not in cells.data and not _ZERO_PADDED_CELL.search(cells.data):
        numbers, invalid_indices = parse_numbers(cells)
        if not invalid_indices:
            if len(large_indices := np.flatnonzero(abs(numbers) >= _MAX_EXACT_INTEGER)):
                numbers = numbers.astype(object)
            for index, text in zip(large_indices, cells.get_strings(large_indices), strict=True):
                with suppress(ValueError):  # such as 1e20
                    numbers[index] = int(text)
            return numbers
    return [text.removeprefix(_TEXT_MARKER.decode()) for text in cells.to_strings(errors="replace")]


def has_ambiguous_comma(cell: str) -> bool:
    """Return whether the comma in `cell` may separate either thousands or decimals, as in 1,037."""
    return bool(_GROUPED_INTEGER.fullmatch(cell))


def parse_numbers(cells: Lines, is_score: bool = False) -> tuple[np.ndarray, Sequence[int]]:
    """Return the value of each of `cells` or NaN, and the indices of those that are not even missing values.

    Args:
        is_score: The cells are alignment scores, whose comma is always decimal. In another column, an
            ambiguous comma is invalid unless some cell has a decimal one, and Booleans are 1 and 0.
    """
    if len(cells) >= _ARROW_MIN_LINES and (numbers := _parse_plain_numbers(cells)) is not None:
        return numbers, ()
    texts, booleans = cells.to_strings(errors="replace"), {} if is_score else _BOOLEAN_VALUES
    values = {
        text: np.nan if is_missing_value(text) else booleans.get(text.strip().lower(), parse_number(text))
        for text in set(texts)
    }
    comma_texts = [text for text, value in values.items() if "," in text and value is not None]
    if not is_score and all(map(has_ambiguous_comma, comma_texts)):
        values |= dict.fromkeys(comma_texts)
    parsed = [values[text] for text in texts]
    return np.array(parsed, float), [index for index, value in enumerate(parsed) if value is None]


def _parse_plain_numbers(cells: Lines) -> np.ndarray | None:
    """Return the values of `cells` if each is empty or a number with a decimal point, and otherwise None."""
    if b"(" in cells.data:  # Arrow accepts C's nan(...)
        return None
    import pyarrow as pa
    from pyarrow import csv

    try:
        table = csv.read_csv(
            pa.py_buffer(cells.data),
            csv.ReadOptions(column_names=["value"], use_threads=False, block_size=len(cells.data)),
            csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(column_types={"value": pa.float64()}, null_values=[""]),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(cells):  # Arrow also ends a row at a CR
        return None
    [batch] = table.combine_chunks().to_batches()
    return np.asarray(batch.to_tensor(null_to_nan=True)).ravel()  # to_numpy would import pandas
