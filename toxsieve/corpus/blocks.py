"""`Block`, the batch of sentence pairs that readers produce and filters consume, and the reader context."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import lru_cache

import numpy as np

from toxsieve.corpus.column_values import (
    Column,
    ColumnRequest,
    has_ambiguous_comma,
    parse_numbers,
    select_values,
)
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.errors import UserError
from toxsieve.text.file_formats import ARROW, PARQUET, XLSX, FileFormat
from toxsieve.text.languages import Direction, get_candidate_codes, matches_language, normalize_label
from toxsieve.text.lines import Lines


class DropReason(IntEnum):
    """The reason why a pair is dropped. Stages store these values, so add new members at the end."""

    KEPT = 0
    ENCODING = 1
    MALFORMED = 2
    BLANK = 3
    HELD_OUT = 4
    OVERLAP = 5
    LENGTH = 6
    RATIO = 7
    COPY = 8
    SCORE = 9
    LANGUAGE = 10
    DUPLICATE = 11
    TOXICITY = 12
    RANDOM = 13
    DIRECTION = 14
    JUNK = 15
    SIMILARITY = 16
    EXPRESSION = 17
    FUNCTION = 18
    EXTERNAL = 19
    """The pair is absent from the corpus of an arm that is another tool's output."""


class Origin(IntEnum):
    """The side of a pair that is the original text. Stages store these values."""

    UNKNOWN = 0
    SRC = 1
    TGT = 2
    NEITHER = 3
    """Both sides are translations from a third language."""


RejectedRows = Mapping[DropReason, Sequence[int] | np.ndarray]
"""The rows that a reader rejected, as a mask or as indices, by reason. A later reason takes precedence."""
_ORIGINS = dict(src=Origin.SRC, source=Origin.SRC, tgt=Origin.TGT, trg=Origin.TGT, target=Origin.TGT)
_DIRECTION_SEPARATOR = re.compile(r"[-→>2]| to ")


def mark_dropped(reasons: np.ndarray, mask: np.ndarray, reason: DropReason) -> None:
    """Set `reasons` to `reason` where `mask` is true. A pair that is already dropped keeps its reason."""
    reasons[mask & (reasons == DropReason.KEPT)] = reason


@dataclass(frozen=True)
class TableSource:
    """What is needed, besides the rows, to write a table back in its own format."""

    file_format: FileFormat
    preamble: bytes = b""
    """In a TSV or CSV, the lines up to the header."""
    sheet_name: str = ""
    header_row_count: int = 0
    """In a sheet, the number of rows up to the header."""

    @property
    def is_binary(self) -> bool:
        return self.file_format in (PARQUET, ARROW, XLSX)


@dataclass(frozen=True)
class Block:
    """Consecutive pairs of one corpus, in valid UTF-8. Each array has one element per pair."""

    corpus_name: str
    src: Lines
    tgt: Lines
    line_numbers: np.ndarray
    """The line or row of each pair in its file, from 1."""
    drop_reasons: np.ndarray
    """The `DropReason` for which the reader rejected each pair, or `KEPT`."""
    scores: np.ndarray | None = None
    """The score of each pair, or NaN where it is missing, if the corpus has scores."""
    rows: Lines | None = None
    """The complete rows of an unquoted TSV or, with `ReaderContext.keeps_rows`, of any text table.

    A row of a CSV may contain line feeds.
    """
    header: bytes = b""
    """The header line above `rows`, if any."""
    origins: np.ndarray | None = None
    """The `Origin` of each pair, if the corpus records it."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """The columns of `ReaderContext.column_request` that the corpus has."""
    column_names: Sequence[str] = ()
    """All the columns that could be requested."""
    table: TableSource | None = None
    """Set if `ReaderContext.keeps_rows` is."""

    def __len__(self) -> int:
        return len(self.src)

    def count_missing_scores(self) -> int:
        """Return the number of readable pairs that have no score."""
        is_missing = True if self.scores is None else np.isnan(self.scores)
        return int(np.count_nonzero((self.drop_reasons == DropReason.KEPT) & is_missing))

    def select(self, mask: np.ndarray) -> "Block":
        """Return the pairs where the Boolean array `mask` is true."""
        return replace(
            self,
            src=self.src.select(mask),
            tgt=self.tgt.select(mask),
            line_numbers=self.line_numbers[mask],
            drop_reasons=self.drop_reasons[mask],
            scores=None if self.scores is None else self.scores[mask],
            origins=None if self.origins is None else self.origins[mask],
            rows=None if self.rows is None else self.rows.select(mask),
            columns={name: select_values(column, mask) for name, column in self.columns.items()},
        )


Chunk = Callable[[], Block]
"""An unparsed part of a corpus. Calling it parses it. It is picklable, so a worker process can do that."""


@dataclass
class ReadTrace:
    """What the readers have observed in one corpus. A chunk updates it only if it runs in this process."""

    identifies_languages: bool = False
    """Whether the file identifies its languages, so that it can serve several directions."""
    has_language_labels: bool = False
    """Whether each pair declares its languages."""
    other_languages: set[str] = field(default_factory=set)
    """Some of the declared labels that are outside the direction."""
    is_revised: bool = False
    """Whether the pairs differ from those of reader revision 1 (release 0.1.0). It changes the cache key."""
    needs_full_scan: bool = False
    """Whether a row after the first chunk can set `is_revised`."""
    column_names: list[str] = field(default_factory=list)
    """The additional columns that the corpus has."""
    table: TableSource | None = None
    """Set if `ReaderContext.keeps_rows` is."""


@dataclass(frozen=True)
class ReaderContext:
    """The parameters of reading one corpus file."""

    corpus_name: str
    file_name: str
    """The name of the file in error messages."""
    direction: Direction
    settings: CorpusSettings
    uses_scores: bool = False
    """Whether a score threshold is set, which makes an ambiguous score column an error."""
    trace: ReadTrace = field(default_factory=ReadTrace)
    column_request: ColumnRequest = field(default_factory=ColumnRequest)
    keeps_rows: bool = False
    """Whether the table will be written back. Any other kind of corpus is then an error."""

    def require_table(self, description: str) -> None:
        """Raise UserError if `keeps_rows` is set, since the corpus is `description` and not such a table."""
        if self.keeps_rows:
            raise UserError(
                f"output_format=input writes TSV, CSV, XLSX, JSON objects, Parquet and Arrow, but "
                f"{self.file_name} is {description}. Remove it to get a text file for each side."
            )

    @property
    def drops_bad_bytes(self) -> bool:
        return self.settings.bad_bytes == "drop"


def create_block(
    context: ReaderContext,
    columns: Sequence[Lines],
    line_numbers: Sequence[int] | np.ndarray,
    rejected_rows: RejectedRows,
    *,
    file_names: Sequence[str] = (),
    rows: Lines | None = None,
    origins: np.ndarray | None = None,
    extra_columns: Mapping[str, Column] | None = None,
) -> Block:
    """Validate `columns` and return their block. A pair with one blank side is marked, with two omitted.

    Args:
        columns: The source, the target and optionally the scores.
        file_names: The file of each column, if they are in separate files. Those of `extra_columns` follow.
        extra_columns: The values of the requested columns. They never affect which pairs are read.

    Raises:
        UserError: A line is too long or undecodable, or a score or a numeric cell is not a number.
    """
    if isinstance(line_numbers, range):
        line_numbers = np.arange(line_numbers.start, line_numbers.stop)
    line_numbers, reasons = np.asarray(line_numbers, int), np.zeros(len(line_numbers), np.uint8)
    for reason, selection in rejected_rows.items():
        reasons[selection] = reason
    extra_columns, request, decoded = extra_columns or {}, context.column_request, []
    file_names = file_names or [context.file_name] * (len(columns) + len(extra_columns))
    for column, file_name in zip(columns, file_names, strict=False):
        column.check_lengths(file_name, line_numbers)
        lines, invalid_indices = column.validate_utf8(file_name, line_numbers, context.drops_bad_bytes)
        reasons[invalid_indices] = DropReason.ENCODING
        decoded.append(lines)
    src, tgt = decoded[:2]
    is_src_blank, is_tgt_blank = src.find_blank(), tgt.find_blank()
    is_empty = is_src_blank & is_tgt_blank & (reasons == DropReason.KEPT)
    mark_dropped(reasons, is_src_blank | is_tgt_blank, DropReason.BLANK)
    scores = _parse_column(decoded[2], None, file_names[2], line_numbers, reasons) if decoded[2:] else None
    values: dict[str, Column] = {"score": scores} if scores is not None and "score" in request else {}
    for (name, cells), file_name in zip(extra_columns.items(), file_names[len(columns) :], strict=True):
        if name not in request.numeric or not isinstance(cells, Lines):
            values[name] = cells
        elif scores is not None and cells is columns[2]:
            values[name] = scores
        else:
            values[name] = _parse_column(cells, name, file_name, line_numbers, reasons)
    names = [*context.trace.column_names, *(() if scores is None else ("score",))]
    block = Block(
        context.corpus_name,
        src,
        tgt,
        line_numbers,
        reasons,
        scores,
        rows,
        b"",
        origins,
        values,
        names,
        context.trace.table,
    )
    return block.select(~is_empty) if is_empty.any() else block


def _parse_column(
    cells: Lines, name: str | None, file_name: str, line_numbers: np.ndarray, reasons: np.ndarray
) -> np.ndarray:
    """Return the numbers in the column `name`, or the scores for None. Dropped rows are not checked."""
    numbers, invalid_indices = parse_numbers(cells, is_score=name is None)
    for index in (index for index in invalid_indices if reasons[index] == DropReason.KEPT):
        cell = cells.to_strings(errors="replace")[index][:40]
        hint = "" if name else " To read the file without scores, add columns=[source,target]."
        if has_ambiguous_comma(cell):
            hint = " Its comma may separate thousands or decimals: remove it, or use a decimal point."
        raise UserError(
            f"{file_name}, line {line_numbers[index]}: the {name or 'score'} {cell!r} is not a number.{hint}"
        )
    return numbers


@lru_cache(maxsize=1024)
def parse_origin(label: str, direction: Direction) -> Origin:
    """Return the origin for a `label` that is a language, a direction such as `fr-en`, `src` or `tgt`."""
    if origin := _ORIGINS.get(normalize_label(label)):
        return origin
    for tag in (label.strip(), _DIRECTION_SEPARATOR.split(label)[0].strip()):
        matches_src, matches_tgt = (matches_language(tag, language) for language in direction)
        if matches_src != matches_tgt:
            return Origin.SRC if matches_src else Origin.TGT
        if get_candidate_codes(tag):
            return Origin.UNKNOWN if matches_src else Origin.NEITHER  # zh matches both Chinese scripts
    return Origin.UNKNOWN
