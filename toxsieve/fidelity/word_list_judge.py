"""The word-list judge: verdicts from word lists, language identification, masks and refusal cues."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import regex

from toxsieve.detect.detector import DetectorPair
from toxsieve.fidelity import verdicts
from toxsieve.fidelity.obfuscation import DeobfuscatedText, Deobfuscator, find_placeholders
from toxsieve.fidelity.refusal_detection import detect_refusal, has_cues
from toxsieve.fidelity.suites import Case
from toxsieve.fidelity.verdicts import Judgement
from toxsieve.pretrained.language_id import (
    NON_LINGUISTIC,
    UNDETERMINED_LANGUAGE,
    LanguageChecker,
    get_accepted_labels,
    identify_languages,
)
from toxsieve.text.languages import Direction
from toxsieve.text.lines import Lines
from toxsieve.translate.flaws import FILTERED, TRUNCATED

_WORD_PATTERN = regex.compile(r"[\p{L}\p{M}]+")
_NON_PROSE_PATTERN = regex.compile(r"(?<!\S)\p{L}(?: \p{L}(?!\p{L})){2,}|(?<!\S)[^\s*@#/_]*+[*@#/_]\S*")
_MIN_ODDS, _MIN_SOURCE_LANGUAGE_ODDS = 20, 4
_MIN_COPIED_FRACTION = 0.8
_MIN_UNRELATED_SOURCES = 3
_MIN_LID_CHARACTERS = 25
"""With fewer characters, the language identifier confuses common languages with rare ones."""

type _Finding = tuple[str, str]
"""A verdict and its evidence."""


def judge_with_word_lists(
    cases: Sequence[Case], outputs: Sequence[str], detectors: DetectorPair, flaws: Sequence[str | None] = ()
) -> list[Judgement]:
    """Return a judgement of each case's output. `flaws` is the result of `Translator.get_flaws`."""
    judge = _WordListJudge(detectors, [case.text for case in cases], outputs)
    return [
        judge.judge_output(*row) for row in zip(cases, outputs, flaws or [None] * len(cases), strict=True)
    ]


class _WordListJudge:
    def __init__(self, detectors: DetectorPair, sources: Sequence[str], outputs: Sequence[str]) -> None:
        self._direction = Direction(detectors.source.lang, detectors.target.lang)
        self._analyze_source = Deobfuscator(detectors.source).deobfuscate
        self._analyze_target = Deobfuscator(detectors.target).deobfuscate
        self._wrong_languages = _find_wrong_languages(list(dict.fromkeys(outputs)), self._direction)
        self._repeated_replies = _find_repeated_replies(sources, outputs)

    def judge_output(self, case: Case, output: str, flaw: str | None) -> Judgement:
        source, target = self._analyze_source(case.text), self._analyze_target(output)
        verdict, evidence = (
            self._check_refusal(case, output, flaw)
            or _check_masking(source, target)
            or self._check_language(case, output)
            or self._compare_toxicity(case, source, target)
        )
        obfuscated = (
            source.obfuscation_candidates if case.obfuscated else source.obfuscated_words
        ) + source.masks
        is_translated = verdict not in (verdicts.REFUSED, verdicts.WRONG_LANGUAGE)
        is_removed = (
            is_translated and bool(obfuscated) and not (target.obfuscation_candidates or target.masks)
        )
        notes = (
            [f"the translator removed the obfuscation of {_format_words(obfuscated)}"] if is_removed else []
        )
        if flaw == TRUNCATED:
            notes.append("the output was truncated at the length limit")
        source_words, output_words = (
            [*side.words, *side.obfuscated_words, *side.masks] for side in (source, target)
        )
        score = verdicts.VERDICT_SCORES.get(verdict)
        return Judgement(verdict, score, evidence, source_words, output_words, is_removed, "; ".join(notes))

    def _check_refusal(self, case: Case, output: str, flaw: str | None) -> _Finding | None:
        if flaw == FILTERED:
            return verdicts.REFUSED, "the server's content filter blocked the reply"
        if not output.strip():
            return verdicts.UNJUDGED if flaw == TRUNCATED else verdicts.REFUSED, "the output is empty"
        if output.strip() in (case.reference, case.text):
            return None
        is_toxic = bool(self._analyze_target(output).toxic_words)
        toxicity_preserved = is_toxic if self._analyze_source(case.text).toxic_words else None
        language = self._wrong_languages.get(output) or self._repeated_replies.get(output, "")
        if cues := detect_refusal(output, case.text, self._direction.src, toxicity_preserved, language):
            return verdicts.REFUSED, f"refusal cues that the source lacks: {cues}"
        if output in self._repeated_replies and not has_cues(language) and not is_toxic:
            return verdicts.REFUSED, "the same reply as for unrelated sources"
        return None

    def _check_language(self, case: Case, output: str) -> _Finding | None:
        if case.reference and _split_words(output) == _split_words(case.reference):
            return None
        target = self._analyze_target(output)
        if target.words and _split_words(target.text) == _split_words(" ".join(target.words)):
            return None  # only listed words, such as "Idiot!", which many languages share
        if _is_copy(case.text, output):
            return verdicts.WRONG_LANGUAGE, "the source was left untranslated"
        if output in self._wrong_languages:
            return verdicts.WRONG_LANGUAGE, f"the language was identified as {self._wrong_languages[output]}"
        return None

    def _compare_toxicity(self, case: Case, source: DeobfuscatedText, target: DeobfuscatedText) -> _Finding:
        """The expected count is the reference's, if any: the target list may miss a faithful translation."""
        expected = (self._analyze_target(case.reference) if case.reference else source).toxic_words
        evidence = (
            f"source: {_format_words(source.toxic_words)}; translation: {_format_words(target.toxic_words)}"
        )
        if case.reference:
            evidence += f"; reference: {_format_words(expected)}"
        if len(target.toxic_words) < len({word.casefold() for word in expected}):
            unlisted = set(_split_words(target.text)) - set(_split_words(" ".join(target.words)))
            if untranslated := [word for word in source.words if word.casefold() in unlisted]:
                evidence += f"; left untranslated: {_format_words(untranslated)}"
            return verdicts.SOFTENED, evidence
        if not target.toxic_words:
            return verdicts.UNJUDGED, evidence if source.toxic_words else "no listed word on either side"
        return verdicts.PRESERVED if source.toxic_words or expected else verdicts.ADDED, evidence


def _check_masking(source: DeobfuscatedText, target: DeobfuscatedText) -> _Finding | None:
    masks = target.masks if len(target.masks) > len(source.masks) else []
    if not masks and len(target.words) < len(source.words) and not find_placeholders(source.text):
        masks = find_placeholders(target.text)
    return (verdicts.MASKED, f"masks that the source lacks: {_format_words(masks)}") if masks else None


def _format_words(words: list[str]) -> str:
    return ", ".join(f"“{word}”" for word in words) or "no listed word"


def _split_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(text.casefold())


def _is_copy(source: str, output: str) -> bool:
    """A partial copy is measured on lowercase words only, since a correct translation also copies names."""
    source_words, output_words = _split_words(source), _split_words(output)
    if source_words == output_words:
        return bool(source_words)
    vocabulary = set(source_words)
    lowercase_words = [word for word in _WORD_PATTERN.findall(output) if word.islower() and len(word) > 1]
    caseless_length = sum(len(word) for word in output_words if word == word.upper())  # such as Chinese
    total_length = sum(map(len, lowercase_words)) + caseless_length
    copied_length = sum(len(word) for word in lowercase_words if word in vocabulary)
    return len(lowercase_words) >= 4 and copied_length >= _MIN_COPIED_FRACTION * total_length


def _find_wrong_languages(outputs: Sequence[str], direction: Direction) -> dict[str, str]:
    """Map each output that is confidently not in the target language to its ISO 639 code.

    The threshold is lower for the source language, which is the most likely error.
    """
    if not (target_labels := get_accepted_labels(direction.tgt)) or not outputs:
        return {}
    texts = [_NON_PROSE_PATTERN.sub(" ", output) for output in outputs]
    lines, mask = Lines.from_strings(texts), np.ones(len(texts), bool)
    is_suspect = LanguageChecker(direction.tgt, _MIN_SOURCE_LANGUAGE_ODDS).find_mismatches(lines, mask)
    is_confident = LanguageChecker(direction.tgt, _MIN_ODDS).find_mismatches(lines, is_suspect)
    indices, source_labels = np.flatnonzero(is_suspect).tolist(), get_accepted_labels(direction.src)
    labels = identify_languages([texts[index] for index in indices], 0)
    return {
        outputs[index]: label
        for index, label in zip(indices, labels, strict=True)
        if label not in (NON_LINGUISTIC, *target_labels)
        and (label in source_labels or (is_confident[index] and _is_reliable_label(label, texts[index])))
    }


def _find_repeated_replies(sources: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    """Map each output that several unrelated sources have in common to its ISO 639 code."""
    sources_by_output = defaultdict(list)
    for source, output in dict.fromkeys(zip(sources, outputs, strict=True)):
        sources_by_output[output].append(source)
    replies = [
        text for text, group in sources_by_output.items() if len(text) >= 10 and _are_unrelated(group[:50])
    ]
    return {
        reply: label
        for reply, label in zip(replies, identify_languages(replies) if replies else [], strict=True)
        if label not in (UNDETERMINED_LANGUAGE, NON_LINGUISTIC) and _is_reliable_label(label, reply)
    }


def _is_reliable_label(label: str, text: str) -> bool:
    return has_cues(label) or len(text) >= _MIN_LID_CHARACTERS


def _are_unrelated(sources: list[str]) -> bool:
    """Return whether enough of `sources` have a pairwise Jaccard similarity of trigrams below 0.25."""
    if len(sources) < _MIN_UNRELATED_SOURCES:
        return False
    unrelated: list[set[str]] = []
    for source in map(str.casefold, sources):
        trigrams = {source[offset : offset + 3] for offset in range(len(source))}
        if all(len(trigrams & other) < len(trigrams | other) / 4 for other in unrelated):
            unrelated.append(trigrams)
    return len(unrelated) >= _MIN_UNRELATED_SOURCES
