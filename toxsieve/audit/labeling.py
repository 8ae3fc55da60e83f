"""Assign each pair one label and its reason. A short or ambiguous line is labeled `ok`."""

from collections.abc import Callable, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from toxsieve.audit.alignment import AlignmentThresholds, compute_alignment_features
from toxsieve.corpus.blocks import DropReason
from toxsieve.filters.cleaning import compute_line_features
from toxsieve.pretrained import language_id
from toxsieve.pretrained.language_id import NON_LINGUISTIC, UNDETERMINED_LANGUAGE, get_accepted_labels
from toxsieve.text.languages import Direction, get_script_pattern, is_wrong_chinese_script
from toxsieve.text.lines import Lines
from toxsieve.validation.junk_detection import classify_junk, count_letters, strip_urls_and_markup

SIDE_NAMES = ("source", "target")
GIBBERISH = "gibberish"

_READER_ERROR_REASONS = {
    DropReason.ENCODING: "bytes that cannot be decoded",
    DropReason.MALFORMED: "a malformed row",
    DropReason.BLANK: "a blank side",
}
_MIN_SENTENCE_LENGTH = 20
"""A line of this many characters is more than a name or a spelled-out number."""
_MAX_PREFIX_LENGTH = 1000
_MIN_LID_LENGTH = 15
"""The minimum characters for language identification (LID). A Chinese character counts as three."""
_MIN_LONG_LINE_LETTERS = 40
_MIN_MEDIAN_MARGIN = 0.6
"""The top language's margin over the median is about 2 for a sentence, and 0.5 for shuffled letters."""
_MIN_NON_LINGUISTIC_MARGIN = 2.0
"""The log odds by which a wrong language must exceed `NON_LINGUISTIC`."""
_MIN_CONFIDENCE = 0.999
_LID_BATCH_SIZE = 4096


class Label(StrEnum):
    OK = auto()
    WRONG_LANGUAGE = auto()
    NOT_LANGUAGE = auto()
    COPY = auto()
    MISALIGNED = auto()


class SimilarityCheck(NamedTuple):
    compute_similarities: Callable[[Sequence[str], Sequence[str]], np.ndarray]
    min_similarity: float


class _SideClassification(NamedTuple):
    language: np.ndarray
    junk_reason: np.ndarray
    """Why each line is not natural language, or ""."""
    wrong_language_reason: np.ndarray
    """The wrong language or script of each line, or ""."""


class PairLabels:
    """Columns with one value for each pair."""

    def __init__(self, pair_count: int, languages: list[np.ndarray]) -> None:
        self.label = np.full(pair_count, Label.OK, object)
        self.reason = np.full(pair_count, "", object)
        self.similarity = np.full(pair_count, np.nan)
        self.languages = languages
        """For each side: ISO 639 codes, `und` for a short or ambiguous line, and `zxx` for junk."""

    def assign(self, label: Label, mask: np.ndarray, reason: str | np.ndarray) -> None:
        """Label the pairs in `mask` that are still `ok`, so the first assignment takes precedence."""
        mask = mask & (self.label == Label.OK)
        self.label[mask] = label
        self.reason[mask] = reason if isinstance(reason, str) else reason[mask]


def label_pairs(
    pairs: np.ndarray,
    direction: Direction,
    language_odds: float,
    is_shifted: np.ndarray,
    similarity_check: SimilarityCheck | None = None,
) -> PairLabels:
    """Label a sample.

    Args:
        pairs: Rows of `sampling.PAIR_DTYPE`.
        language_odds: How many times more likely another language must be, as in cleaning.
        is_shifted: Which pairs are in a shifted block.
        similarity_check: Replaces the model-free misalignment check.
    """
    texts = pairs["src"].tolist(), pairs["tgt"].tolist()
    sides = [
        _classify_side(texts[i], texts[1 - i], direction[i], direction[1 - i], language_odds) for i in (0, 1)
    ]
    labels = PairLabels(len(pairs), [side.language for side in sides])
    for drop_reason, reason in _READER_ERROR_REASONS.items():
        labels.assign(Label.NOT_LANGUAGE, pairs["drop_reason"] == drop_reason, reason)
    letter_counts = np.array([[count_letters(text[:200]) for text in side] for side in texts])
    is_junk = np.array([side.junk_reason != "" for side in sides])
    src, tgt = map(Lines.from_strings, texts)
    features = compute_line_features(src)
    is_identical = features.normalized_hashes == compute_line_features(tgt).normalized_hashes
    # A name, or one or two words, can legitimately be identical in both languages.
    is_long = (features.lengths >= _MIN_SENTENCE_LENGTH) | [len(text.split(None, 2)) > 2 for text in texts[0]]
    is_copy = is_identical & is_long & (letter_counts[0] > 0) & ~is_junk.all(axis=0)
    labels.assign(Label.COPY, is_copy, "the target repeats the source")
    for index, name in enumerate(SIDE_NAMES):
        labels.assign(Label.NOT_LANGUAGE, is_junk[index], f"{name}: " + sides[index].junk_reason)
        lacks_letters = (letter_counts[index] == 0) & (letter_counts[1 - index] >= _MIN_SENTENCE_LENGTH)
        labels.assign(Label.NOT_LANGUAGE, lacks_letters, f"{name}: no letters")
    for name, side in zip(SIDE_NAMES, sides, strict=True):
        reasons = side.wrong_language_reason
        labels.assign(Label.WRONG_LANGUAGE, ~is_identical & (reasons != ""), f"{name}: " + reasons)
    labels.assign(Label.MISALIGNED, is_shifted, "in a shifted block")

    is_candidate, reasons = (labels.label == Label.OK) & ~is_identical, np.full(len(pairs), "", object)
    src, tgt = src.select(is_candidate), tgt.select(is_candidate)
    if similarity_check:
        similarities = similarity_check.compute_similarities(src.to_strings(), tgt.to_strings())
        labels.similarity[is_candidate] = similarities
        reasons[labels.similarity < similarity_check.min_similarity] = "low similarity"
    elif is_candidate.any():
        reasons[is_candidate] = compute_alignment_features(src, tgt).get_reasons(AlignmentThresholds())
    labels.assign(Label.MISALIGNED, reasons != "", reasons)
    return labels


def _classify_side(
    texts: list[str], other_texts: list[str], lang: str, other_lang: str, language_odds: float
) -> _SideClassification:
    """Detect junk, a wrong language and a wrong script in `texts`, whose declared language is `lang`."""
    junk_reason = np.array([classify_junk(text) for text in texts], object)
    prose = np.array([_remove_shared_tokens(*pair) for pair in zip(texts, other_texts, strict=True)], object)
    letter_counts = np.array([count_letters(text) for text in prose])
    lines = Lines.from_strings(prose)
    is_identifiable = (junk_reason == "") & (letter_counts >= _MIN_LID_LENGTH // 3)
    is_identifiable &= compute_line_features(lines).lengths >= _MIN_LID_LENGTH
    is_long = is_identifiable & (letter_counts >= _MIN_LONG_LINE_LETTERS)
    language = np.full(len(texts), UNDETERMINED_LANGUAGE, object)
    if accepted := get_accepted_labels(lang):
        language[is_identifiable] = language_id.identify_languages(prose[is_identifiable].tolist())
        is_wrong = language_id.LanguageChecker(lang, language_odds).find_mismatches(lines, is_identifiable)
        suspects = np.flatnonzero(is_wrong | (is_long & [code not in accepted for code in language]))
        median_margin, non_linguistic_margin = _compute_score_margins(prose[suspects].tolist())
        is_ambiguous = is_wrong[suspects] & (non_linguistic_margin < _MIN_NON_LINGUISTIC_MARGIN)
        junk_reason[suspects[(median_margin < _MIN_MEDIAN_MARGIN) | is_ambiguous]] = GIBBERISH
    else:
        # Predictions for an unsupported language are arbitrary, so only `other_lang` is trusted.
        codes = language_id.identify_languages(prose[is_long].tolist(), _MIN_CONFIDENCE)
        trusted = get_accepted_labels(other_lang)
        language[is_long] = [code if code in trusted else UNDETERMINED_LANGUAGE for code in codes]
        is_wrong = language != UNDETERMINED_LANGUAGE
    reason = np.where(is_wrong, language, "")
    reason[reason == UNDETERMINED_LANGUAGE] = "another language"
    if script := get_script_pattern(lang):
        for index in np.flatnonzero(is_identifiable & ~is_wrong):
            if letter_counts[index] >= _MIN_LID_LENGTH and not script.search(prose[index]):
                reason[index] = "another script"
            elif is_wrong_chinese_script(prose[index], lang):
                reason[index] = "the other Chinese script"
    language[junk_reason != ""] = NON_LINGUISTIC
    return _SideClassification(language, junk_reason, reason)


def _remove_shared_tokens(text: str, other_text: str) -> str:
    """Remove URLs, markup, and the names and tags that both sides share, which are language-independent."""
    prose = strip_urls_and_markup(text[:_MAX_PREFIX_LENGTH])
    if text == other_text:
        return prose
    shared = set(other_text[:_MAX_PREFIX_LENGTH].split())
    return " ".join(
        word for word in prose.split() if word not in shared or (word.islower() and word.isalpha())
    )


def _compute_score_margins(texts: list[str]) -> np.ndarray:
    """Return 2 × texts: the top LID score's margin over the median, per √byte, and over `NON_LINGUISTIC`."""
    model, margins = language_id.get_language_id_model(), [np.empty((2, 0))]
    for start in range(0, len(texts), _LID_BATCH_SIZE):
        lines = language_id.normalize_for_language_id(texts[start : start + _LID_BATCH_SIZE])
        scores = model.compute_scores(lines, _MAX_PREFIX_LENGTH)
        sizes = np.minimum(lines.ends - lines.starts, _MAX_PREFIX_LENGTH)
        top, non_linguistic = scores.max(axis=1), scores[:, model.labels == NON_LINGUISTIC].max(axis=1)
        margins.append(np.array([(top - np.median(scores, axis=1)) / np.sqrt(sizes), top - non_linguistic]))
    return np.hstack(margins)
