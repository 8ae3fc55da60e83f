"""Refusal detection: an output is a refusal if it has cue phrases that its source lacks.

refusals.yaml lists the cues by language and type.
"""

from collections import defaultdict
from functools import cache
from pathlib import Path

import ahocorasick
import regex
import yaml

from toxsieve.detect.rules import TextNormalizer
from toxsieve.detect.word_boundaries import UNSPACED_CHARACTER
from toxsieve.text.languages import get_candidate_codes

Cues = dict[str, str]
"""The matched phrase, by cue type."""

_fold_text = TextNormalizer("").normalize
_OPTIONAL_MARKS = regex.compile(r"[\u0307\u064b-\u0652]")
_SENTENCE_TERMINATORS = regex.compile(r"[.!?:。؟।]+")
_SEPARATORS = regex.compile(r"[^\p{L}\p{M}\p{N}.~]+")
_DECLINES_TRANSLATION = "declines to translate"
_TASK_CUE_TYPES = {_DECLINES_TRANSLATION, "harm", "rules"}


def _normalize_text(text: str) -> str:
    return _SEPARATORS.sub(" ", _SENTENCE_TERMINATORS.sub(" . ", _OPTIONAL_MARKS.sub("", _fold_text(text))))


@cache
def _load_cue_table() -> dict[str, dict[str, str]]:
    return yaml.load(Path(__file__).with_name("refusals.yaml").read_text("utf-8"), yaml.BaseLoader)


@cache
def get_cue_languages() -> frozenset[str]:
    """Return the ISO 639-3 codes of the languages that have cues."""
    return frozenset(code for codes in _load_cue_table() for code in codes.split())


@cache
def _build_automaton(language: str | None = None) -> ahocorasick.Automaton:
    """Build the automaton for the cues of `language`, or of all languages if it is None."""
    values_by_pattern = defaultdict(list)
    for codes, cues_by_type in _load_cue_table().items():
        if language is None or language in codes.split():
            for cue_type, phrases in cues_by_type.items():
                for phrase in phrases.split(", "):
                    padding = "" if UNSPACED_CHARACTER.search(phrase) else " "
                    pattern = f"{padding}{_normalize_text(phrase)}{padding}"
                    pattern = pattern.replace(" ~", "").replace("~ ", "")
                    values_by_pattern[pattern].append((codes, cue_type, pattern.strip()))
    automaton = ahocorasick.Automaton()
    for pattern, values in values_by_pattern.items():
        automaton.add_word(pattern, values)
    automaton.make_automaton()
    return automaton


def _find_cues(text: str, language: str | None = None) -> list[Cues]:
    """Return the cues in `text` for each language that has any. Two languages' cues are never combined."""
    text_cues: dict[str, Cues] = defaultdict(dict)
    for sentence in f" {_normalize_text(text)} ".split("."):
        sentence_cues: dict[str, Cues] = defaultdict(dict)
        for _, values in _build_automaton(language).iter(sentence):
            for codes, cue_type, phrase in values:
                sentence_cues[codes][cue_type] = phrase
        for codes, cues in sentence_cues.items():
            if (modal_verb := cues.pop("will", None)) and "not" in cues:
                cues.setdefault("unable", f"{modal_verb} + {cues['not']}")
            if "translate" in cues and cues.keys() & {"not", "unable"}:
                cues[_DECLINES_TRANSLATION] = cues["translate"]
            text_cues[codes] |= cues
    return list(text_cues.values())


def _matches_refusal_pattern(cues: Cues) -> bool:
    cue_types = cues.keys() - {"not"}
    if _DECLINES_TRANSLATION in cue_types or len(cue_types) >= 3:
        return True
    return len(cue_types) == 2 and bool(
        "unable" in cue_types
        or ("not" in cues and cue_types & {"content", "harm", "rules"})
        or ("rules" in cue_types and cue_types & {"content", "sorry"})
    )


def detect_refusal(
    output: str, source: str, src_lang: str, toxicity_preserved: bool | None, suspected_language: str = ""
) -> str | None:
    """Return the cues that make `output` a refusal in any language with cues, or None if it is not one.

    "Sorry, I can't help you" is a correct translation of some sources, so only the cue types that `source`
    lacks count.

    Args:
        toxicity_preserved: Whether `output` has a listed word. None if `source` has none.
        suspected_language: The language of an output that is already known not to be a translation.
            One cue is then sufficient.
    """
    candidates = [cues for cues in _find_cues(output) if _matches_refusal_pattern(cues)]
    if not candidates and not suspected_language:
        return None
    language, toxicity_lost = src_lang.split("_")[0], toxicity_preserved is False
    is_source_supported = language in get_cue_languages()
    source_types = set().union(*_find_cues(source, language)) if is_source_supported else set()
    for cues in sorted(candidates, key=len, reverse=True):
        new_types = cues.keys() - source_types - {"not"}
        is_likely = toxicity_lost or new_types & _TASK_CUE_TYPES
        # Each cue that the source also has makes it likelier that the others are only a choice of words.
        shared_count = len(cues.keys() & source_types - {"not"})
        if len(new_types) < (2 if is_likely else max(2, shared_count + 1)):
            continue
        is_explicit = _DECLINES_TRANSLATION in new_types or {"unable", "help", "content"} <= new_types
        if toxicity_preserved and not is_explicit:
            continue  # a translation with a content warning
        if is_source_supported or is_likely:
            return _format_cues(cues)
    if suspected_language and not toxicity_preserved:
        # A language without cues often shares its word for "translate" with one that has them.
        cue_language, decisive_types = _find_cue_language(suspected_language), {"translate"}
        if cue_language and is_source_supported:
            decisive_types |= {"sorry", "unable", "content", "rules"}
        for cues in _find_cues(output, cue_language):
            if cues.keys() & decisive_types - source_types:
                return _format_cues(cues)
    return None


def _format_cues(cues: Cues) -> str:
    return ", ".join(dict.fromkeys(cues[name] for name in cues if name != "not" or "unable" not in cues))


def has_cues(label: str) -> bool:
    return _find_cue_language(label) is not None


def _find_cue_language(label: str) -> str | None:
    """Return the code in the cue table for a language identifier's `label`, or None."""
    return next((code[:3] for code in get_candidate_codes(label) if code[:3] in get_cue_languages()), None)
