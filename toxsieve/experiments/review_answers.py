"""What `review` stores for one direction: each reviewer's answers, and the word list's error rates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from toxsieve.core.filesystem import read_versioned_json, wrap_corruption_errors, write_json
from toxsieve.core.records import Stored, from_record, to_record

ANSWERS_PATH, RATES_PATH = "review/{}.answers.json", "review/{}.rates.json"
"""These are relative to the run directory, and their field is a direction."""
_FORMAT_VERSION = 1
_MIN_ANSWERS_TO_ALLOW = 3

type AnswersBySheet = dict[str, dict[str, bool]]
"""By sheet name, then by row ID. True means toxic."""


@dataclass(frozen=True, kw_only=True)
class _ReviewRecord:
    format_version: Annotated[int, Stored("format")] = _FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raise UserError if the file is corrupt, or has a newer format."""
        record = read_versioned_json(path, _FORMAT_VERSION)
        with wrap_corruption_errors(path):
            return from_record(cls, record)

    def write(self, path: Path) -> None:
        write_json(path, to_record(self))


@dataclass(frozen=True, kw_only=True)
class ReviewAnswers(_ReviewRecord):
    """The answers to each of a sheet's three questions, as DIRECTION.answers.json stores them."""

    positives: Annotated[AnswersBySheet, Stored("positives")]
    """Whether a listed word is toxic as the translation uses it."""
    negatives: Annotated[AnswersBySheet, Stored("negatives")]
    """Whether a translation without a hit has another form of a listed word."""
    sources: Annotated[AnswersBySheet, Stored("sources")]
    """Whether the source was already toxic."""


def collect_votes(answers: AnswersBySheet) -> dict[str, set[bool]]:
    """Return the distinct answers of the sheets, by row ID."""
    votes: dict[str, set[bool]] = {}
    for sheet_answers in answers.values():
        for row_id, answer in sheet_answers.items():
            votes.setdefault(row_id, set()).add(answer)
    return votes


def select_undisputed(votes: Mapping[str, set[bool]]) -> dict[str, bool]:
    """Return the answer of each row on which no sheets disagree."""
    return {row_id: min(answers) for row_id, answers in votes.items() if len(answers) == 1}


@dataclass(frozen=True, kw_only=True)
class ReviewRates(_ReviewRecord):
    """The counts of one direction's answered rows, as DIRECTION.rates.json stores them."""

    positive_count: Annotated[int, Stored("positives")]
    false_positive_count: Annotated[int, Stored("false_positives")]
    negative_count: Annotated[int, Stored("negatives")]
    false_negative_count: Annotated[int, Stored("false_negatives")]
    allowed_entries: Annotated[list[str], Stored("allow")]
    """The proposed allow-list."""
    disputed_count: Annotated[int, Stored("disputed")]
    """Rows on which sheets disagree. The other counts exclude them."""


def count_review_errors(key: Mapping[str, Sequence[str]], votes: Mapping[str, set[bool]]) -> ReviewRates:
    """Count the word list's false positives and false negatives, and propose an allow-list.

    An entry is proposed if it is toxic in no answered row, and three of its rows, or all, were answered.

    Args:
        key: The matched entries of each exported row, by row ID.
        votes: The distinct answers for each answered row. True means that it has a toxic word.
    """
    is_toxic = select_undisputed(votes)
    positives = [row_id for row_id in is_toxic if key[row_id]]
    negatives = [row_id for row_id in is_toxic if not key[row_id]]
    exported_counts = Counter(entry for entries in key.values() for entry in entries)
    non_toxic_counts = Counter(entry for row_id in positives if not is_toxic[row_id] for entry in key[row_id])
    toxic_entries = {entry for row_id in positives if is_toxic[row_id] for entry in key[row_id]}
    return ReviewRates(
        positive_count=len(positives),
        false_positive_count=sum(not is_toxic[row_id] for row_id in positives),
        negative_count=len(negatives),
        false_negative_count=sum(is_toxic[row_id] for row_id in negatives),
        allowed_entries=[
            entry
            for entry, count in non_toxic_counts.most_common()
            if entry not in toxic_entries and count >= min(_MIN_ANSWERS_TO_ALLOW, exported_counts[entry])
        ],
        disputed_count=len(votes) - len(is_toxic),
    )
