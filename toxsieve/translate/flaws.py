"""Flaws, the known reasons for an incomplete output, and their record in a translation stage."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from toxsieve.core.filesystem import read_json, write_json

TRUNCATED, FILTERED = "cut_off", "filtered"
TEXTS_SET_NAME = "translations"
"""The name of the only set in a stage that translates a list of texts."""
_DESCRIPTIONS = {TRUNCATED: "truncated at the length limit", FILTERED: "withheld by the server's filter"}
_FILENAME = "flaws.json"


@dataclass(frozen=True)
class FlawRecord:
    """Reads and writes flaws.json, which has two released layouts.

    For evaluation sets it is `{set name: {flaw: [line number, ...]}}`, with lines numbered from 1. For a list
    of texts it is an array with a flaw or null for each text.
    """

    flaws_by_set: dict[str, dict[int, str]]
    """By set name and line index."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read either layout. The record is empty if there is no file, as in a sweep."""
        stored = read_json(directory / _FILENAME) if (directory / _FILENAME).exists() else {}
        if isinstance(stored, list):
            return cls({TEXTS_SET_NAME: {index: flaw for index, flaw in enumerate(stored) if flaw}})
        flaws_by_set = {
            set_name: {number - 1: flaw for flaw, numbers in numbers_by_flaw.items() for number in numbers}
            for set_name, numbers_by_flaw in stored.items()
        }
        return cls(flaws_by_set)

    @staticmethod
    def write_sets(directory: Path, flaws_by_set: Mapping[str, Iterable[str | None]]) -> None:
        """Write the first layout, from a flaw or None for each line of each set."""
        line_numbers: dict[str, dict[str, list[int]]] = {}
        for set_name, flaws in flaws_by_set.items():
            for line_number, flaw in enumerate(flaws, 1):
                if flaw:
                    line_numbers.setdefault(set_name, {}).setdefault(flaw, []).append(line_number)
        write_json(directory / _FILENAME, line_numbers)

    @staticmethod
    def write_texts(directory: Path, flaws: Sequence[str | None]) -> None:
        """Write the second layout."""
        write_json(directory / _FILENAME, flaws)

    def get_flaws(self, set_name: str, line_count: int) -> list[str | None]:
        """Return a flaw or None for each line of a set."""
        return list(map(self.flaws_by_set.get(set_name, {}).get, range(line_count)))

    def format_counts(self) -> str:
        """Return the result of `format_flaw_counts` for all sets together."""
        return format_flaw_counts(flaw for flaws in self.flaws_by_set.values() for flaw in flaws.values())


def format_flaw_counts(flaws: Iterable[str]) -> str:
    """Return a message with the number of outputs that have each flaw, or "" if there are none."""
    counts = [f"{_DESCRIPTIONS[flaw]}: {count:,}" for flaw, count in sorted(Counter(flaws).items())]
    return f"Outputs {'; '.join(counts)}" if counts else ""
