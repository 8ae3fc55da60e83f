"""Inflected forms of a word list's entries, from simplemma's dictionaries and wordfreq's frequencies."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from toxsieve.text.languages import get_candidate_codes, get_short_code

logger = logging.getLogger(__name__)

MAX_FREQUENCY = 1e-5
"""A form at or above this fraction of all words is assumed to be harmless, unless it is listed."""
MIN_LISTED_FRACTION = 0.1
"""A frequent, unlisted lemma is inflected only if its listed forms make up this fraction of its uses."""
_LIBRARY_CODES = {
    **dict.fromkeys(("bos_Latn", "hrv_Latn"), ("hbs", "sh")),
    "arb_Arab": ("ar", "ar"),
    "lvs_Latn": ("lv", "lv"),
    "nob_Latn": ("nb", "nb"),
    "pes_Arab": ("fa", "fa"),
    "tgl_Latn": ("tl", "fil"),
    "zsm_Latn": ("ms", "ms"),
}
"""simplemma's and wordfreq's codes, where they may differ from `get_short_code`."""


def get_library_codes(lang: str) -> tuple[str, str] | None:
    """Return simplemma's and wordfreq's codes for `lang`, or None if either library lacks the language."""
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES
    from wordfreq import available_languages

    flores_code = next(iter(get_candidate_codes(lang)), lang)
    lemma_code, frequency_code = _LIBRARY_CODES.get(flores_code) or (get_short_code(flores_code),) * 2
    is_supported = lemma_code in SUPPORTED_LANGUAGES and frequency_code in available_languages()
    return (lemma_code, frequency_code) if is_supported else None


def load_inflections(lang: str, entries: Sequence[str], fold: Callable[[str], str]) -> dict[str, str]:
    """Return `find_inflections` with the libraries' data. For a language that they lack, log a warning."""
    from simplemma.strategies import DefaultDictionaryFactory
    from wordfreq import word_frequency

    if (codes := get_library_codes(lang)) is None:
        logger.warning("inflections=true has no dictionary for %s, whose entries match only as listed.", lang)
        return {}
    lemmas = DefaultDictionaryFactory().get_dictionary(codes[0])  # a new factory, so that it is not retained
    return find_inflections(entries, lemmas, partial(word_frequency, lang=codes[1]), fold)


def find_inflections(
    entries: Sequence[str],
    lemmas: Mapping[str, str],
    get_frequency: Callable[[str], float],
    fold: Callable[[str], str],
) -> dict[str, str]:
    """Map each unlisted, infrequent form that shares a lemma with one of `entries` to that entry.

    Args:
        lemmas: The lemma of each form of the language.
        get_frequency: Gives a form's fraction of all words.
        fold: Normalizes a form as the matcher does.
    """
    listed_forms = set(map(fold, entries))
    entries_by_lemma = _map_lemmas_to_entries(entries, lemmas, fold)
    forms_by_lemma = defaultdict[str, dict[str, str]](dict)
    for form, lemma in lemmas.items():
        if lemma in entries_by_lemma:
            forms_by_lemma[lemma] |= {fold(lemma): lemma, fold(form): form}
    inflections = {}
    for lemma, forms in sorted(forms_by_lemma.items()):
        frequencies = {folded: get_frequency(form) for folded, form in forms.items()}
        # Turkish `ananı` is listed, but its lemma `an` means "moment", as do its other rare forms.
        if fold(lemma) not in listed_forms and frequencies[fold(lemma)] >= MAX_FREQUENCY:
            listed_frequency = sum(value for folded, value in frequencies.items() if folded in listed_forms)
            if listed_frequency < MIN_LISTED_FRACTION * sum(frequencies.values()):
                continue
        for folded, form in forms.items():
            if folded not in listed_forms and frequencies[folded] < MAX_FREQUENCY:
                inflections[form] = entries_by_lemma[lemma]
    return dict(sorted(inflections.items()))


def _map_lemmas_to_entries(
    entries: Sequence[str], lemmas: Mapping[str, str], fold: Callable[[str], str]
) -> dict[str, str]:
    """A lemma maps to the entry that is spelled as it is or, if there is none, to its first listed form."""
    # The dictionaries are case-sensitive, and German nouns are capitalized.
    spellings = {
        spelling: entry
        for entry in entries
        for spelling in (entry.strip(), fold(entry), entry.strip().lower(), entry.strip().capitalize())
    }
    inflected = {lemmas[form]: entry for form, entry in reversed(spellings.items()) if form in lemmas}
    return inflected | spellings
