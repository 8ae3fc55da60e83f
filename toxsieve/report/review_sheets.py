"""Spreadsheets for human review: exporting them, and reading the answers back."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from toxsieve.core.filesystem import create_scratch_directory
from toxsieve.errors import UserError
from toxsieve.text.encodings import Encodings
from toxsieve.text.tables import normalize_keyword, read_table, write_table

if TYPE_CHECKING:
    import pandas as pd

_YES_WORDS = ("yes", "y", "true", "1", "1.0", "x", "✓", "oui", "ja", "sí", "si", "vrai", "wahr")
_NO_WORDS = ("no", "n", "false", "0", "0.0", "non", "nein", "faux", "falsch", "falso")
YES_OR_NO = dict.fromkeys(_YES_WORDS, True) | dict.fromkeys(_NO_WORDS, False)


def compute_row_id(*content: str) -> str:
    """Return an ID that depends only on `content`, so that answers survive sorting.

    The prefix stops a spreadsheet application from parsing it as a number.
    """
    return "id" + hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]


def write_review_sheet(path: Path, rows: Iterable[Sequence[object]]) -> Path:
    """Write `rows`, header first, without overwriting a file that differs and so may contain answers.

    Returns:
        `path`, or the first of `STEM-2`, `STEM-3`, ... that is free or has the same content.
    """
    with create_scratch_directory(path.parent) as directory:
        temporary_path, output_path, number = directory / path.name, path, 1
        # Without the byte order mark, Excel reads UTF-8 as a legacy encoding.
        write_table(temporary_path, rows, "utf-8-sig")
        while output_path.exists() and output_path.read_bytes() != temporary_path.read_bytes():
            number += 1
            output_path = path.with_stem(f"{path.stem}-{number}")
        return temporary_path.replace(output_path)


def name_sheets(paths: Iterable[Path]) -> dict[str, Path]:
    """Return each distinct file of `paths` by a name for its reviewer: its file name, if that is unique."""
    paths = list({path.resolve(): path for path in paths}.values())
    has_unique_names = len({path.name for path in paths}) == len(paths)
    return {path.name if has_unique_names else str(path): path for path in paths}


def read_review_sheet(path: Path, encoding: Encodings = ()) -> "pd.DataFrame":
    """Return the cells of a filled-in sheet. Raise UserError if it lacks the column `id` or `answer`."""
    return read_table(path, ["id", "answer"], encoding)


def parse_answers[T](
    table: "pd.DataFrame",
    path: Path,
    exported_ids: Collection[str],
    choices: Mapping[str, T],
    column: str = "answer",
) -> dict[str, T]:
    """Parse `column` of `table`, which is the result of `read_review_sheet` for `path`.

    Args:
        exported_ids: The row IDs that the sheet may contain.
        choices: The value of each accepted answer, in lower case. An error message suggests the first
            spelling of each value.

    Returns:
        The value of each answer, by row ID. Rows with a blank answer are omitted.

    Raises:
        UserError: An answered row has an unknown ID, or an answer that is invalid or contradicts another.
    """
    row_ids = table["id"].str.strip().str.lower()
    answers: dict[str, T] = {}
    for row_number, row_id, text in zip(table.index, row_ids, table[column], strict=True):
        if not (keyword := normalize_keyword(text)):
            continue
        location = f"{path}, row {row_number}"
        if row_id not in exported_ids:
            raise UserError(f"{location}: the id {row_id!r} is in no sheet that was exported from this run.")
        if keyword not in choices:
            first_spellings = {value: spelling for spelling, value in reversed(list(choices.items()))}
            expected = ", ".join(reversed(first_spellings.values()))
            raise UserError(f"{location}: invalid {column} {text!r}. Expected {expected} or a blank cell.")
        if answers.setdefault(row_id, choices[keyword]) != choices[keyword]:
            raise UserError(f"{location}: {row_id} has a different {column} in an earlier row.")
    return answers
