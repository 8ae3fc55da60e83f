"""Stratified samples of an input's lines, and the thresholds that separate a systematic defect from noise."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from toxsieve.text.streams import get_display_name

SAMPLE_SIZE = 600
_MAX_PREFIX_LENGTH, _MAX_SUFFIX_LENGTH = 400, 100
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MIN_TOLERATED_FRACTION = 0.9
_VALID_LINE_PENALTY = 3
"""The number of defective lines that one valid line cancels inside a range."""


@dataclass(frozen=True)
class TextSample:
    """Lines of one side of an input, in file order."""

    name: str
    """The subject of an error message, such as `train.en` or `a.tsv (source)`."""
    lang: str | None
    """The declared language. None skips the language checks."""
    texts: list[str]
    line_numbers: Sequence[int]
    source_lang: str | None = None
    """For a system's output, the language that it was translated from."""
    selection_hint: str = "Use a file with one sentence per line."
    """How to select other text, if this is the wrong file or column."""
    language_hint: str = "Correct the direction, or use another file."
    unit: str = "line"
    """What `line_numbers` count."""

    @classmethod
    def from_lines(
        cls, path: Path, lang: str | None, lines: list[str], source_lang: str | None = None
    ) -> Self:
        """Return all `lines` of the file at `path` as a sample."""
        return cls(get_display_name(path), lang, lines, range(1, len(lines) + 1), source_lang)

    @property
    def is_system_output(self) -> bool:
        """If so, low-quality text is a result to score and not an input error."""
        return self.source_lang is not None

    def subsample(self, size: int) -> Self:
        """Return up to `size` truncated lines. Aligned samples stay aligned."""
        indices = get_sample_indices(len(self.texts), size).tolist()
        texts = truncate_texts(self.texts[index] for index in indices)
        return replace(self, texts=texts, line_numbers=[self.line_numbers[index] for index in indices])


def get_sample_indices(total_count: int, size: int) -> np.ndarray:
    """Return up to `size` increasing indices below `total_count`, one from each of as many equal strata.

    The offset within each stratum varies, since a fixed stride could coincide with the period of a log file.
    """
    size = min(size, total_count)
    edges = np.arange(size + 1) * total_count // max(size, 1)
    return edges[:-1] + (np.arange(size) * _GOLDEN_RATIO % 1 * np.diff(edges)).astype(int)


def truncate_texts(texts: Iterable[str]) -> list[str]:
    """Strip each text and remove the middle of a long one. Both ends are needed to recognize a format."""
    max_length = _MAX_PREFIX_LENGTH + _MAX_SUFFIX_LENGTH
    return [
        text if len(text) <= max_length else text[:_MAX_PREFIX_LENGTH] + text[-_MAX_SUFFIX_LENGTH:]
        for text in map(str.strip, texts)
    ]


class Evidence(NamedTuple):
    """The lines of a sample that have a systematic defect."""

    indices: np.ndarray
    checked_count: int
    is_range: bool
    """Whether the defect is confined to the lines from the first of `indices` to the last."""

    @property
    def fraction(self) -> float:
        return len(self.indices) / self.checked_count

    def format_extent(self, sample: TextSample) -> str:
        """Return how many lines of `sample` have the defect, or their range."""
        first, last = (sample.line_numbers[index] for index in self.indices[[0, -1]])
        if self.is_range:
            return f"from about {sample.unit} {first:,} to {sample.unit} {last:,}"
        return f"in {len(self.indices):,} of {self.checked_count:,} sampled {sample.unit}s"

    def format_example(self, sample: TextSample) -> str:
        index = self.indices[len(self.indices) // 2]
        return f"For example, {sample.unit} {sample.line_numbers[index]:,} is {sample.texts[index][:70]!r}."


class Threshold(NamedTuple):
    """How many sampled lines must have a defect for it to be systematic, and not noise."""

    min_fraction: float
    """Of the checked lines."""
    min_count: int
    min_range_fraction: float | None = None
    """A contiguous range is sufficient if it has this fraction of the sample, and `min_range_count` lines."""
    min_range_count: int = 20

    def find_evidence(self, is_defective: np.ndarray, is_checked: np.ndarray) -> Evidence | None:
        """Return the defective lines if they reach this threshold. Lines outside `is_checked` are ignored."""
        is_defective = is_defective & is_checked
        indices, checked_count = np.flatnonzero(is_defective), int(is_checked.sum())
        if len(indices) < self.min_count:
            return None
        is_rare = len(indices) < self.min_fraction * checked_count
        if self.min_range_fraction is not None:
            # The maximum-sum subarray.
            totals = np.cumsum([0, *np.where(is_defective, 1, -_VALID_LINE_PENALTY * is_checked)])
            end = int(np.argmax(totals - np.minimum.accumulate(totals)))
            start = int(np.argmin(totals[: end + 1]))
            min_sum = max(self.min_range_count, self.min_range_fraction * len(is_defective))
            in_range = indices[(start <= indices) & (indices < end)]
            # Report the range if it contains most of the defects, or if they are too few without it.
            is_partial = is_checked[start:end].sum() < 0.9 * checked_count
            is_localized = is_partial and len(in_range) >= 0.9 * len(indices)
            if totals[end] - totals[start] >= min_sum and (is_localized or is_rare):
                return Evidence(in_range, checked_count, is_range=True)
        return None if is_rare else Evidence(indices, checked_count, is_range=False)


class DefectCategory(Flag):
    NONE = 0
    FORMAT = auto()
    COLUMNS = auto()
    JUNK = auto()
    LANGUAGE = auto()
    SWAP = auto()
    IGNORED_IN_FIRST_BLOCK = auto()
    """Added to the defects that match numbers and symbols, since a sorted corpus may begin with many."""


class ValidationPolicy(NamedTuple):
    """The defects that a command handles itself."""

    tolerated: DefectCategory = DefectCategory.NONE
    """These are dropped or reported pair by pair, so they are errors only if nearly every line has them."""
    ignored: DefectCategory = DefectCategory.NONE

    def adjust_threshold(self, threshold: Threshold, category: DefectCategory) -> Threshold:
        """Return the threshold that applies to a defect of `category`."""
        if category & self.ignored:
            return Threshold(math.inf, threshold.min_count)
        if category & self.tolerated:
            return Threshold(max(threshold.min_fraction, _MIN_TOLERATED_FRACTION), threshold.min_count)
        return threshold


STRICT_POLICY = ValidationPolicy()
