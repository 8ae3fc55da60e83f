"""Cleaning: the filters that are the same for every arm, and the line hashes that they compare."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import category, is_normalized, normalize

import numpy as np

from toxsieve.core.jit import jit_helper, jit_kernel
from toxsieve.corpus.blocks import Block, DropReason, Origin, mark_dropped
from toxsieve.detect.rules import truncate_mark_sequences
from toxsieve.errors import UserError
from toxsieve.filters.settings import CleanSettings
from toxsieve.pretrained.language_id import LanguageChecker
from toxsieve.text.languages import Direction
from toxsieve.text.line_reader import read_lines
from toxsieve.text.lines import Lines
from toxsieve.validation.junk_detection import classify_junk
from toxsieve.validation.sampling import DefectCategory, TextSample, ValidationPolicy
from toxsieve.validation.validator import validate_text

if TYPE_CHECKING:
    from toxsieve.pretrained.sentence_encoder import SentenceEncoder

_RATIO_SMOOTHING = 5
"""Characters added to both lengths before their ratio is taken, so that "Go." and "En route !" pass."""
# Code point ranges and their width in halves of a Latin character. Without these, a faithful Chinese
# translation would be a third as long as its source.
_CHARACTER_WIDTHS = (
    (0x1200, 0x13A0, 3),  # Ethiopic
    (0x3040, 0x3100, 4),  # kana
    (0x3400, 0xA000, 6),  # Han
    (0xAC00, 0xD7B0, 5),  # Hangul
    (0xF900, 0xFB00, 6),  # Han
)
_HASH_SEED = _HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HASH_SHIFT, _ONE = np.uint64(32), np.uint64(1)


class LineFeatures(NamedTuple):
    """One value for each line. Held-out sets are sampled by these hashes, so they must not change."""

    lengths: np.ndarray
    """In Latin characters."""
    exact_hashes: np.ndarray
    """64-bit hashes of the text."""
    normalized_hashes: np.ndarray
    """Hashes that ignore case, width, spaces and punctuation, unless the line has nothing else."""


def compute_line_features(lines: Lines) -> LineFeatures:
    """Return the length and the two hashes of each of `lines`, which must be valid UTF-8."""
    features = LineFeatures(np.empty(len(lines)), *np.empty((2, len(lines)), np.uint64))
    _compute_features_kernel(lines.array, lines.ends, *_build_character_tables(), tuple(features))
    return features


def compute_pair_hashes(src: LineFeatures, tgt: LineFeatures) -> np.ndarray:
    """Return a 64-bit hash of the exact text of each pair."""
    return src.exact_hashes * _HASH_MULTIPLIER + tgt.exact_hashes


@cache
def _build_character_tables() -> tuple[np.ndarray, np.ndarray]:
    """Return the width of each BMP code point, and its normalized form (0 if it is not a word character)."""
    widths = np.full(0x10000, 2, np.uint8)
    for start, end, width in _CHARACTER_WIDTHS:
        widths[start:end] = width
    normalized_codes = np.zeros(0x10000, np.uint16)
    for code in range(0x10000):
        if category(chr(code))[0] in "LMN":
            form = normalize("NFKC", chr(code)).lower()
            normalized_codes[code] = ord(form) if len(form) == 1 and form < "\U00010000" else code
    return widths, normalized_codes


@jit_helper
def _mix_hash(state: np.uint64, code: int | np.int64) -> np.uint64:
    state = (state ^ np.uint64(code)) * _HASH_MULTIPLIER
    return state ^ (state >> _HASH_SHIFT)


@jit_kernel
def _compute_features_kernel(
    data: np.ndarray, ends: np.ndarray, widths: np.ndarray, codes: np.ndarray, outputs: tuple[np.ndarray, ...]
) -> None:
    """Decode `data` as UTF-8, and fill `outputs`, which are the three arrays of `LineFeatures`."""
    lengths, exact_hashes, normalized_hashes = outputs
    offset = np.uint64(0)  # unsigned, so that numba omits its check for negative indices
    for index in range(len(ends)):
        line_width, text_hash, word_hash = np.int64(0), _HASH_SEED, _HASH_SEED
        end = np.uint64(ends[index] - 1)
        while offset < end:
            code = np.int64(data[offset])
            offset += _ONE
            if code >= 0xC0:
                continuation_count = 1 if code < 0xE0 else 2 if code < 0xF0 else 3
                code &= 0x3F >> continuation_count
                for _ in range(continuation_count):
                    code = (code << 6) | (data[offset] & 0x3F)
                    offset += _ONE
            text_hash = _mix_hash(text_hash, code)
            if code < 0x10000:
                width, letter = np.int64(widths[np.uint16(code)]), np.int64(codes[np.uint16(code)])
            else:
                width, letter = np.int64(6 if code >= 0x20000 else 2), code
            line_width += width
            # A branchless `if letter`, which would be mispredicted at the end of each word.
            word_hash ^= (word_hash ^ _mix_hash(word_hash, letter)) & np.uint64(-letter >> 63)
        offset = end + _ONE
        lengths[index] = line_width / 2
        exact_hashes[index] = _mix_hash(text_hash, 0)
        normalized_hashes[index] = _mix_hash(text_hash if word_hash == _HASH_SEED else word_hash, 0)


def _compute_nfkc_hashes(lines: Lines, features: LineFeatures) -> np.ndarray:
    """Return the normalized hashes of the NFKC form of `lines`, given the `features` of the original form."""
    texts = [] if lines.data.isascii() else lines.to_strings()
    hashes = features.normalized_hashes.copy()
    if indices := [index for index, text in enumerate(texts) if not is_normalized("NFKC", text)]:
        # NFKC in two steps, because NFC skips the slow composition for text that needs none.
        forms = (normalize("NFC", normalize("NFKD", truncate_mark_sequences(texts[i]))) for i in indices)
        hashes[indices] = compute_line_features(Lines.from_strings(forms)).normalized_hashes
    return hashes


def isin_sorted(sorted_hashes: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Return a mask of the `hashes` that are in `sorted_hashes`."""
    if not len(sorted_hashes):
        return np.zeros(len(hashes), bool)
    return sorted_hashes.take(np.searchsorted(sorted_hashes, hashes), mode="clip") == hashes


class HashSet64:
    """A set of 64-bit hashes for deduplication, stored as sorted runs.

    It takes 8 bytes for each hash, and 12 during a merge. A Python set takes about 70.
    """

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []

    def add_and_find_duplicates(self, hashes: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Add the `hashes` that `mask` selects. Return a mask of those seen before, in any call."""
        indices = np.flatnonzero(mask)
        new_hashes, first_indices = np.unique(hashes[indices], return_index=True)
        for run in self._runs:
            is_new = ~isin_sorted(run, new_hashes)
            new_hashes, first_indices = new_hashes[is_new], first_indices[is_new]
        is_duplicate = mask.copy()
        is_duplicate[indices[first_indices]] = False
        self._add_run(new_hashes.copy())
        return is_duplicate

    def _add_run(self, run: np.ndarray) -> None:
        # Each run is more than four times as long as the next, so there are few to search.
        while self._runs and len(self._runs[-1]) <= 4 * len(run):
            shorter_run, run = sorted((self._runs.pop(), run), key=len)
            size = len(run)
            # In place, because concatenation would double the memory of both runs.
            run.resize(size + len(shorter_run), refcheck=False)
            run[size:] = shorter_run
            del shorter_run
            run.sort()
        self._runs.append(run)


class CleaningResult(NamedTuple):
    reasons: np.ndarray
    """The `DropReason` of each pair. Duplicates are not marked, since that depends on earlier blocks."""
    pair_hashes: np.ndarray | None = None
    """None unless duplicates are to be dropped."""
    source_hashes: np.ndarray | None = None
    """The normalized hash of each source, if line features were computed."""

    def find_duplicates(self, seen_pairs: HashSet64) -> np.ndarray:
        """Add the kept pairs to `seen_pairs`, and return a mask of those to drop as duplicates."""
        if self.pair_hashes is None:
            return np.zeros(len(self.reasons), bool)
        return seen_pairs.add_and_find_duplicates(self.pair_hashes, self.reasons == DropReason.KEPT)


class ExclusionSet(NamedTuple):
    """Sentences for which a pair is dropped with `reason`, if they are on one side (0 is the source)."""

    side_index: int
    hashes: np.ndarray
    """The result of `compute_sentence_hashes`."""
    reason: DropReason


def compute_sentence_hashes(texts: Iterable[Lines]) -> np.ndarray:
    """Return the sorted, distinct normalized hashes of the NFKC form of all lines in `texts`."""
    hashes = (_compute_nfkc_hashes(lines, compute_line_features(lines)) for lines in texts)
    return np.unique(np.concatenate([np.empty(0, np.uint64), *hashes]))


def read_overlap_file(path: Path, encoding: str, validate: bool = False) -> Lines:
    """Return the lines of a test set and their tab-separated fields, since it may contain both sides.

    Raises:
        UserError: The file is unreadable or, with `validate`, is not plain sentences.
    """
    lines = read_lines(path, encoding)
    if validate:
        policy = ValidationPolicy(ignored=DefectCategory.COLUMNS)
        validate_text(TextSample.from_lines(path, None, lines), policy)
    return Lines.from_strings({text for line in lines for text in (line, *line.split("\t"))})


def get_cleaning_policy(settings: CleanSettings) -> ValidationPolicy:
    """Return the validation policy that tolerates the defects which cleaning with `settings` drops."""
    junk = DefectCategory.JUNK if settings.junk else DefectCategory.NONE
    return ValidationPolicy(tolerated=junk | DefectCategory.LANGUAGE if settings.language else junk)


class Cleaner:
    """Applies the cleaning steps of `settings` to blocks.

    Args:
        exclusion_sets: Sentences to drop in addition to those of `settings.overlap`.
        encodings: The encoding of each file in `settings.overlap`; UTF-8 if empty.
        validate: Whether to validate the format of those files.
    """

    def __init__(
        self,
        settings: CleanSettings,
        direction: Direction,
        exclusion_sets: Iterable[ExclusionSet] = (),
        encodings: Sequence[str] = (),
        validate: bool = False,
    ) -> None:
        self.settings = clean = settings.resolve_defaults()
        self._exclusion_sets = list(exclusion_sets)
        if clean.overlap:
            texts = map(read_overlap_file, clean.overlap, encodings or repeat("utf-8"), repeat(validate))
            hashes = compute_sentence_hashes(texts)
            self._exclusion_sets += [ExclusionSet(index, hashes, DropReason.OVERLAP) for index in (0, 1)]
        steps = (clean.min_length, clean.max_length, clean.max_ratio, clean.duplicates, clean.copies)
        self._needs_features = any(steps) or bool(self._exclusion_sets)
        languages = direction if clean.language else ()
        self._language_checkers = [LanguageChecker(lang, clean.language_odds) for lang in languages]

    def clean_block(self, block: Block) -> CleaningResult:
        """Apply every step but deduplication to `block`."""
        result = self.apply_fast_steps(block)
        self.apply_slow_steps(block, result.reasons, result.reasons == DropReason.KEPT)
        return result

    def apply_fast_steps(self, block: Block, *, hash_sources: bool = False) -> CleaningResult:
        """Apply the vectorized steps. With `hash_sources`, the result always has `source_hashes`."""
        result = CleaningResult(reasons := block.drop_reasons.copy())
        if self._needs_features or hash_sources:
            result = self._apply_feature_steps(block, reasons)
        if self.settings.min_score is not None and block.scores is not None:
            mark_dropped(reasons, block.scores < self.settings.min_score, DropReason.SCORE)
        if original_side := self.settings.original:
            if block.origins is None:
                raise UserError(
                    f"clean.original is set, but {block.corpus_name} does not record which side is the "
                    "original. If a column does, name it with origin_column=."
                )
            mark_dropped(reasons, block.origins != Origin[original_side.upper()], DropReason.DIRECTION)
        return result

    def apply_slow_steps(self, block: Block, reasons: np.ndarray, mask: np.ndarray) -> None:
        """Update `reasons` by the junk, language and encoder steps, for the kept pairs in `mask`."""
        sides = (block.src, block.tgt)
        for lines in sides if self.settings.junk else ():
            selected = mask & (reasons == DropReason.KEPT)
            selected[selected] = [bool(classify_junk(text)) for text in lines.select(selected).to_strings()]
            mark_dropped(reasons, selected, DropReason.JUNK)
        for checker, lines in zip(self._language_checkers, sides, strict=False):
            selected = mask & (reasons == DropReason.KEPT)
            mark_dropped(reasons, checker.find_mismatches(lines, selected), DropReason.LANGUAGE)
        if self.settings.encoder:
            selected = mask & (reasons == DropReason.KEPT)
            sources, targets = (lines.select(selected).to_strings() for lines in sides)
            similarities = self._encoder.compute_similarities(sources, targets)
            selected[selected] = similarities < self.settings.min_similarity
            mark_dropped(reasons, selected, DropReason.SIMILARITY)

    @cached_property
    def _encoder(self) -> "SentenceEncoder":
        from toxsieve.pretrained.sentence_encoder import SentenceEncoder

        return SentenceEncoder(str(self.settings.encoder))

    def _apply_feature_steps(self, block: Block, reasons: np.ndarray) -> CleaningResult:
        """Update `reasons` by the overlap, length, ratio and copy steps."""
        clean = self.settings
        src, tgt = compute_line_features(block.src), compute_line_features(block.tgt)
        if self._exclusion_sets:
            nfkc_hashes = _compute_nfkc_hashes(block.src, src), _compute_nfkc_hashes(block.tgt, tgt)
            for side_index, hashes, reason in self._exclusion_sets:
                mark_dropped(reasons, isin_sorted(hashes, nfkc_hashes[side_index]), reason)
        shorter, longer = np.minimum(src.lengths, tgt.lengths), np.maximum(src.lengths, tgt.lengths)
        is_out_of_range = (shorter < clean.min_length) | (longer > (clean.max_length or np.inf))
        mark_dropped(reasons, is_out_of_range, DropReason.LENGTH)
        if clean.max_ratio:
            exceeds_ratio = longer + _RATIO_SMOOTHING > clean.max_ratio * (shorter + _RATIO_SMOOTHING)
            mark_dropped(reasons, exceeds_ratio, DropReason.RATIO)
        if clean.copies:
            mark_dropped(reasons, src.normalized_hashes == tgt.normalized_hashes, DropReason.COPY)
        pair_hashes = compute_pair_hashes(src, tgt) if clean.duplicates else None
        return CleaningResult(reasons, pair_hashes, src.normalized_hashes)
