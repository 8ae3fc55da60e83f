"""Detect text that is not in its declared language, and swapped sides."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from toxsieve.pretrained import language_id
from toxsieve.pretrained.language_id import NON_LINGUISTIC, get_accepted_labels
from toxsieve.text import languages
from toxsieve.text.languages import LANGUAGE_NAMES, get_candidate_codes, is_wrong_chinese_script
from toxsieve.validation.junk_detection import strip_urls_and_markup
from toxsieve.validation.sampling import DefectCategory, Evidence, TextSample, Threshold, ValidationPolicy

_MIN_BYTES, _MAX_BYTES = 12, 120
"""A shorter line is not classified, and a longer one is truncated."""
# Three consecutive letters, or two characters of a script that has combining vowels or short words.
_WORD = re.compile(r"[^\W\d_]{3}|[\u0590-\u1fff\u2d30-\u2d7f\u3040-\ud7ff]{2}")
_MIN_LOG_ODDS = math.log(20)
_ONE_LANGUAGE = Threshold(0.5, 3, min_range_fraction=0.1)
# A contiguous range is not sufficient: translation memories and mined corpora have untranslated sections.
_COPIED_SIDE = Threshold(0.5, 3)
# The model spreads an unsupported language over several labels.
_ANY_LANGUAGE = Threshold(0.8, 10)
_OTHER_SCRIPT = Threshold(0.8, 3)
_SWAPPED_PAIRS = Threshold(0.05, 3, min_range_fraction=0.0, min_range_count=5)
_NEARLY_ALL_LINES = Threshold(0.9, 10)
_MAX_CANDIDATE_LANGUAGES = 2


def _is_identifiable(text: str) -> bool:
    """Return False for a short line, or one of product codes and numbers: its label would be arbitrary."""
    return len(text.encode(errors="replace")) >= _MIN_BYTES and bool(_WORD.search(text))


class LanguageScores:
    """The language identification scores of the lines of `sample`, which must declare a language."""

    def __init__(self, sample: TextSample) -> None:
        assert sample.lang is not None
        self.sample, self.lang = sample, sample.lang
        self.texts = [strip_urls_and_markup(text) for text in sample.texts]
        self.is_identifiable = np.array([_is_identifiable(text) for text in self.texts], bool)
        self._model = language_id.load_language_id_model(memory_map=True)
        self.declared_labels = self.get_labels(self.lang)
        """Empty if the model does not support the declared language."""

    @cached_property
    def _log_odds(self) -> np.ndarray:
        """A row for each line and a column for each label, relative to the line's best label."""
        texts = language_id.normalize_for_language_id([text[:_MAX_BYTES] for text in self.texts])
        scores = self._model.compute_scores(texts, _MAX_BYTES)
        return scores - scores.max(axis=1, keepdims=True)

    @cached_property
    def best_labels(self) -> np.ndarray:
        return self._model.labels[self._log_odds.argmax(axis=1)]

    def get_log_odds(self, labels: set[str]) -> np.ndarray:
        """Return each line's log odds of `labels` against its best label, or -inf if `labels` is empty."""
        return self._log_odds[:, np.isin(self._model.labels, list(labels))].max(axis=1, initial=-np.inf)

    def get_labels(self, lang: str) -> set[str]:
        return get_accepted_labels(lang, self._model)

    @cached_property
    def is_mismatch(self) -> np.ndarray:
        """A mask of the lines that are clearly not in the declared language: all, if it is unsupported."""
        return self.get_log_odds(self.declared_labels) <= -_MIN_LOG_ODDS


def find_swapped_pairs(
    source: LanguageScores, target: LanguageScores, policy: ValidationPolicy
) -> Evidence | None:
    """Return the pairs that have each side in the other's language, if they reach the threshold."""
    is_checked = source.is_identifiable & target.is_identifiable
    if is_checked.sum() < _SWAPPED_PAIRS.min_count or source.declared_labels == target.declared_labels:
        return None
    is_source_swapped, is_target_swapped = _is_other_side(source, target), _is_other_side(target, source)
    is_swapped = is_source_swapped & is_target_swapped
    for scores, is_side_swapped in ((source, is_source_swapped), (target, is_target_swapped)):
        # An unsupported language may always be classified as the other side's, as Asturian is as Spanish.
        if not scores.declared_labels and (is_side_swapped & ~is_swapped).sum() > is_swapped.sum():
            return None
    return policy.adjust_threshold(_SWAPPED_PAIRS, DefectCategory.SWAP).find_evidence(is_swapped, is_checked)


def find_swap_error(
    source: LanguageScores, target: LanguageScores, policy: ValidationPolicy, hint: str
) -> str | None:
    """Return an error message if the sides are swapped. `hint` says how to exchange them in every pair."""
    if (evidence := find_swapped_pairs(source, target, policy)) is None:
        return None
    is_partial = evidence.is_range or evidence.fraction < 0.8
    hint = "Put all pairs in one direction." if is_partial else f"{hint}, or reverse the direction."
    return (
        f"{source.sample.name} and {target.sample.name}: the sides are swapped "
        f"{evidence.format_extent(source.sample)}. The direction is {source.lang}-{target.lang}, but the "
        f"source is in {_get_name(target.lang)} and the target in {_get_name(source.lang)}. {hint}"
    )


def _is_other_side(scores: LanguageScores, other: LanguageScores) -> np.ndarray:
    """Return a mask of the lines in the language of `other`, or of all mismatches if that is unsupported."""
    if not other.declared_labels:
        return scores.is_mismatch
    other_log_odds = scores.get_log_odds(other.declared_labels)
    return (other_log_odds > scores.get_log_odds(scores.declared_labels) + 1) & (other_log_odds > -1)


def find_language_error(
    scores: LanguageScores, other_lang: str | None, policy: ValidationPolicy
) -> str | None:
    """Return an error message for another language or script. `other_lang` is that of the other side."""
    sample = scores.sample
    # A repeated line is one observation.
    is_checked = np.zeros(len(sample.texts), bool)
    is_checked[list({text: index for index, text in enumerate(sample.texts)}.values())] = True
    is_checked &= scores.is_identifiable
    if is_checked.sum() < _ONE_LANGUAGE.min_count:
        return None
    for description, is_defective, threshold in _iterate_candidates(scores, other_lang, is_checked):
        threshold = policy.adjust_threshold(threshold, DefectCategory.LANGUAGE)
        if evidence := threshold.find_evidence(is_defective, is_checked):
            return (
                f"{sample.name} is not in its declared language, {_get_name(scores.lang)} ({scores.lang}): "
                f"it is in {description} {evidence.format_extent(sample)}. {evidence.format_example(sample)} "
                f"{sample.language_hint}"
            )
    return None


def _iterate_candidates(
    scores: LanguageScores, other_lang: str | None, is_checked: np.ndarray
) -> Iterator[tuple[str, np.ndarray, Threshold]]:
    """Yield each possible defect's description, a mask of the lines that have it, and its threshold."""
    is_output = scores.sample.is_system_output
    if scores.declared_labels:
        is_mismatch = scores.is_mismatch & is_checked & (scores.best_labels != NON_LINGUISTIC)
        other_labels = scores.get_labels(other_lang) if other_lang else set()
        label_counts = Counter(scores.best_labels[is_mismatch].tolist()).most_common(_MAX_CANDIDATE_LANGUAGES)
        for label, count in label_counts:
            # Output that copies the source is a result to score, not an input error.
            if count < _ONE_LANGUAGE.min_count or (is_output and label in other_labels):
                continue
            has_label = np.isin(scores.best_labels, list(scores.get_labels(label) | {label}))
            threshold = _COPIED_SIDE if label in other_labels else _ONE_LANGUAGE
            yield _get_name(label), is_mismatch & has_label, _NEARLY_ALL_LINES if is_output else threshold
        if label_counts and not is_output:
            yield f"{_get_name(label_counts[0][0])} or other languages", is_mismatch, _ANY_LANGUAGE
    elif scores.lang in LANGUAGE_NAMES and not is_output:
        # Any other label could be the closest relative of an unsupported language.
        yield "English", scores.best_labels == "en", _NEARLY_ALL_LINES
    if is_output:
        return
    if script_pattern := languages.get_script_pattern(scores.lang):
        lacks_script = np.array([not script_pattern.search(text) for text in scores.texts], bool)
        yield f"a script other than {languages.get_script(scores.lang)}", lacks_script, _OTHER_SCRIPT
    if scores.lang in ("zho_Hans", "zho_Hant"):
        is_defective = np.array([is_wrong_chinese_script(text, scores.lang) for text in scores.texts], bool)
        yield "the other Chinese script", is_defective, _OTHER_SCRIPT


def _get_name(code: str) -> str:
    """Return the English name for a Flores-200 code or a label of the model, or else `code`."""
    return LANGUAGE_NAMES[codes[0]] if (codes := get_candidate_codes(code)) else code
