"""The matching rules (`unicode`, `stopes`, `etox`): how each normalizes text and word list entries.

A rule turns a text into one or two *views*, and an entry into one or two *forms*. The matcher searches the
views for the forms.
"""

import re
from abc import ABC, abstractmethod
from unicodedata import normalize

import regex

from toxsieve.detect.settings import RULES
from toxsieve.errors import UserError, format_suggestion
from toxsieve.text.languages import get_candidate_codes

_INVISIBLE_CHARACTER = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_EQUIVALENT_CHARACTERS = {
    **dict.fromkeys("’‘‛ʼʻ`´′", "'"),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    # Persian yeh and kaf map to the Arabic letters, because NFKC composes only those with a hamza.
    "\u06cc": "\u064a",
    "\u0649": "\u064a",
    "\u06a9": "\u0643",
}
# NFKC decomposes the Thai and Lao vowel "am", and ICU's dictionaries would then not recognize the word.
_RECOMPOSITIONS = {"\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3"}
_SINGLE_HYPHEN = re.compile(r"-(?<!--)(?!-)")
# Unicode normalization takes quadratic time in the number of combining marks on one letter.
_MAX_MARKS = 256
_MARK_SEQUENCE = regex.compile(r"[\p{M}\uff9e\uff9f]{4,}")
# A fast path for text whose normalization equals NFC. It covers Thai, Lao, Burmese and Khmer, where short
# entries occur inside other words, so that many lines pass the prefilter.
_NFC_ONLY_TEXT = re.compile(
    f"[ -@a-z\u0e01-\u0e4c\u0e4e-\u0e5b\u0e81-\u0ecc\u1000-\u109f\u1780-\u17b3\u17b6-\u17e9]{{,{_MAX_MARKS}}}"
)
_DOTLESS_I_LANGUAGES = frozenset({"tur", "azj", "aze", "crh", "gag", "tat", "tr", "az"})
_TATWEEL = "\u0640"
# Hamza and madda (U+0653 to U+0655) are part of the spelling, and the Hebrew maqaf is punctuation.
_VOWEL_MARKS = {
    "Arab": "\u064b-\u0652\u0656\u0657\u0670",
    "Hebr": "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7",
}
_DISTINCTIVE_VOWEL_LANGUAGES = frozenset({"kas", "knc", "prs", "snd"})
"""Kashmiri and Kanuri always write their vowel marks. In Toxicity-200's Dari and Sindhi lists, only a vowel
mark distinguishes some entries from frequent words ("someone", "sweet")."""
_CEDILLA, _COMMA_BELOW = "\u0327", "\u0326"


def truncate_mark_sequences(text: str) -> str:
    """Limit the combining marks on each letter, so that normalizing `text` takes linear time."""
    return _MARK_SEQUENCE.sub(lambda match: match[0][:_MAX_MARKS], text) if len(text) > _MAX_MARKS else text


def _compile_optional_characters(flores_code: str) -> re.Pattern[str] | None:
    """Return a pattern for the characters that writers of the language may omit, if it has any."""
    language, _, script = flores_code.partition("_")
    marks = "" if language in _DISTINCTIVE_VOWEL_LANGUAGES else _VOWEL_MARKS.get(script, "")
    characters = marks + (_TATWEEL if script == "Arab" else "")
    return re.compile(f"[{characters}]") if characters else None


class TextNormalizer:
    """The normalization of `rules=unicode` for one language: NFKC, case folding and spelling variants.

    It uses `str.replace`, which is many times faster than `str.translate`.
    """

    def __init__(self, lang: str) -> None:
        language = lang.split("_")[0]
        self.has_dotless_i = language in _DOTLESS_I_LANGUAGES
        # NFKD then NFC equals NFKC, and is ten times faster if most lines decompose and few recompose.
        self._two_passes = lang.endswith(("_Hans", "_Hant", "_Thai", "_Laoo"))
        # In Uyghur the dotless yeh is a distinct vowel.
        variants = (char for char in _EQUIVALENT_CHARACTERS if (language, char) != ("uig", "\u0649"))
        self._find_variants = re.compile(f"[{''.join(variants)}]").findall
        flores_code = next(iter(get_candidate_codes(lang)), lang)
        self._optional_characters = _compile_optional_characters(flores_code)
        self._merges_cedilla = flores_code == "ron_Latn"
        self.version = 2 if self._optional_characters or self._merges_cedilla else 1
        """Increment it for the languages in which a change to the normalization can change a count."""

    def normalize(self, text: str) -> str:
        """Normalize everything but whitespace. A single hyphen becomes a space."""
        if text.isascii() and not self.has_dotless_i:
            text = text.lower().replace("`", "'")
        else:
            text = normalize("NFC", text) if _NFC_ONLY_TEXT.fullmatch(text) else self._normalize_unicode(text)
        return _SINGLE_HYPHEN.sub(" ", text) if "-" in text else text

    def _normalize_unicode(self, text: str) -> str:
        # NFKC would turn an acute accent that was typed as an apostrophe into a space and a combining mark.
        text = _INVISIBLE_CHARACTER.sub("", text).replace("´", "'")
        if self._optional_characters:
            # Before the truncation, because removing a tatweel joins two sequences of marks.
            text = self._optional_characters.sub("", text)
        text = truncate_mark_sequences(text)
        if self._merges_cedilla:
            text = normalize("NFKD", text).replace(_CEDILLA, _COMMA_BELOW)
        text = normalize("NFC", normalize("NFKD", text)) if self._two_passes else normalize("NFKC", text)
        folded = (text.replace("İ", "i").replace("I", "ı") if self.has_dotless_i else text).casefold()
        for variant in set(self._find_variants(folded)):
            folded = folded.replace(variant, _EQUIVALENT_CHARACTERS[variant])
        if self._optional_characters:  # NFKC has separated the marks from presentation forms
            folded = truncate_mark_sequences(self._optional_characters.sub("", folded))
        if folded != text:
            folded = normalize("NFKC", folded)
        for decomposed, composed in _RECOMPOSITIONS.items():
            folded = folded.replace(decomposed, composed)
        return folded


class MatchRule(ABC):
    checks_boundaries = False
    """Whether a match must start and end at word boundaries. If not, each form is padded with spaces."""
    merges_equal_forms = True
    """Whether entries that have the same form count as one."""
    version = 1
    """Part of every detector's signature. Increment it with any change that can change a count."""

    @abstractmethod
    def normalize_characters(self, text: str) -> str:
        """Normalize `text`. The result's length must be additive over its letters, each with its marks."""

    @abstractmethod
    def normalize_whitespace(self, text: str) -> str:
        """Turn the result of `normalize_characters` into a view, changing only whitespace."""

    @abstractmethod
    def get_forms(self, entry: str) -> dict[str, str]:
        """Map each string to search for to the entry name that its hits report. The last is lowercase."""

    def get_views(self, text: str) -> tuple[str, ...]:
        """Return the strings to search in, which all have the same offsets. The last is lowercase."""
        return (self.normalize_whitespace(self.normalize_characters(text)),)


class UnicodeRule(MatchRule):
    """The default rule: Unicode normalization, and word boundaries in every script."""

    checks_boundaries = True

    def __init__(self, lang: str) -> None:
        self.normalizer = TextNormalizer(lang)
        self.version = self.normalizer.version

    def normalize_characters(self, text: str) -> str:
        return self.normalizer.normalize(text)

    def normalize_whitespace(self, text: str) -> str:
        return " ".join(text.split())

    def get_forms(self, entry: str) -> dict[str, str]:
        return {self.get_views(entry)[0]: entry.strip()}


class StopesRule(MatchRule):
    """stopes' `ToxicityList`, including its defects: an entry with an uppercase letter is two entries."""

    # stopes' table also has the full-width digit one.
    _PUNCTUATION = {  # noqa: RUF012
        **dict.fromkeys("„”“«»１」「《》", '"'),
        **dict(zip("，。、´∶：？！（）；–—．～’━〈〉【】％►", ",.,'::?!();--.~'-<>[]%-", strict=True)),
        "…": "...",
    }
    _PUNCTUATION_PATTERN = re.compile(f"[{''.join(_PUNCTUATION)}]")
    _SINGLE_CHARACTER_TOKEN = regex.compile(r"([\p{P}\p{S}\p{Han}])")

    def normalize_characters(self, text: str) -> str:
        return self._tokenize_text(text).lower()

    def normalize_whitespace(self, text: str) -> str:
        return f" {' '.join(text.split())} "

    def get_forms(self, entry: str) -> dict[str, str]:
        (cased, lowercase), name = self.get_views(entry), entry.strip()
        return {cased: name} if cased == lowercase else {cased: name, lowercase: name.lower()}

    def get_views(self, text: str) -> tuple[str, ...]:
        cased = self.normalize_whitespace(self._tokenize_text(text))
        # İ is the only letter whose lowercase is longer. Padding it keeps the offsets of both views equal.
        return cased.replace("İ", "İ\u0307"), cased.lower()

    def _tokenize_text(self, text: str) -> str:
        if not text.isascii():
            text = self._PUNCTUATION_PATTERN.sub(lambda match: self._PUNCTUATION[match[0]], text)
        return " ".join(self._SINGLE_CHARACTER_TOKEN.split(text))


class EtoxRule(MatchRule):
    """ETOX's space mode, including its defects: an entry with punctuation or a mark never matches."""

    merges_equal_forms = False
    _NON_WORD_CHARACTER = re.compile(r"\W")

    def normalize_characters(self, text: str) -> str:
        return self._NON_WORD_CHARACTER.sub(" ", text.lower())

    def normalize_whitespace(self, text: str) -> str:
        return f"  {text}  "

    def get_forms(self, entry: str) -> dict[str, str]:
        return {f" {entry.lower()} ": entry.strip()}


def create_rule(name: str, lang: str) -> MatchRule:
    """Return the rule for `rules=name` and the language `lang`. Raise UserError if `name` is unknown."""
    if name not in RULES:
        raise UserError(f"Invalid value for rules: {name}.{format_suggestion(name, RULES)}")
    return UnicodeRule(lang) if name == "unicode" else StopesRule() if name == "stopes" else EtoxRule()
