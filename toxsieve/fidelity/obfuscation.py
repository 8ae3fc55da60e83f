"""Detection of listed words that are masked (`id**t`, `[bleep]`) or obfuscated (`i d i o t`, `1diot`)."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import regex

from toxsieve.detect.detector import Detector

_BLEEP_WORDS = (
    r"ble+p\w*|be+p|pie+p\w*|bi+p|pitido|censor\w*|censur\w*|zensiert|gecensureerd|ocenzurowan\w*|цензур\w*"
    r"|redacted|expletive\w*|profanity|slur|removed|deleted|哔+|嗶+|屏蔽|消音|ピー+"
)
_LETTERS = r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Arabic}\p{Hebrew}\p{Hangul}\p{M}]"
_EMPHASIS = regex.compile(rf"(?<!{_LETTERS}|\*)(\*{{1,3}})(\w(?:[^*]*[^\s*])?)\1(?!{_LETTERS}|\*)")
# A run of symbols has a maximum length, since a long run of `$` would be rescanned from each of them.
_UNAMBIGUOUS_MASK = regex.compile(
    rf"""
      [\[(<{{【（*] \s* (?i:(?:\w+\ ){{0,2}}(?:{_BLEEP_WORDS})(?:\ \w+)?|_+) \s* [\])>}}】）*]
    | \b(?:BL?E+P|PIE+P|BI+P|CENSORED)\b | \b(?i:bleep(?:ed|ing)?)\b
    | \b(?i:[a-z]-(?:word|wort|woord))\b | \b(?i:mot\ en|palabra\ con)\ [A-Z]\b
    | (?<!{_LETTERS}) {_LETTERS}*+ (?:
          (?<![\d*])\*{{2,}}+(?!\d) | (?<!\*)\*{_LETTERS}++\*(?={_LETTERS}) | \*(?:\ \*){{2,}}
        | [█▇■▓░＊]++ | [●•○×✱✳#]{{2,}}+(?![\ ]\p{{Lu}}) | _{{3,}}+ | 🤬
        | (?<![!?])(?=[!?]*+[\#@$%&*][!?]*+[\#@$%&*])[\#@$%&*!?]{{3,64}}+(?<!\${{3}})
      ) (?:{_LETTERS}|\*)*+
    """,
    regex.VERBOSE,
)
# These are also dashes, ellipses, footnotes and German's gender star, so the word list must confirm them.
_AMBIGUOUS_MASK = regex.compile(
    rf"(?<!{_LETTERS})(?:\*?{_LETTERS}++(?:(?:[*#_–—…]++|-{{2,}}+|\.{{2,}}+){_LETTERS}*+)++|\*{_LETTERS}++"
    rf"|{_LETTERS}(?:[xX]{{2,}}|-){_LETTERS}++|{_LETTERS}[xX]{{3,}})"
)
_PLACEHOLDER = regex.compile(r"[\[<【][^\[\]<>【】\d/]{1,30}[\]>】]|(?<!\p{Latin})[xX]{2,}(?!\p{Latin})|\*")
_MASK_PREFILTER = regex.compile(r"(?i)[^\w\s,'’.!?¿¡，。！？]|_|\.\.|xx|ep|bi+p|censor|mot en|palabra con")

_SPACED_LETTERS = regex.compile(
    r"(?<![\w'’])\p{L}([ ._*/-])\p{L}(?:\1\p{L})++(?!\w)|(?<![\w'’])\p{L}(?: \p{L}\b){2,}"
)
_SPACED_HAN = regex.compile(r"(?<!\p{Han})\p{Han}++(?:[ ._/·-]\p{Han}++)++")
_SUBSTITUTED_LETTERS = regex.compile(
    r"(?<![\w@$€!|])(?=[\w@$€!|]*?(?:[\d@$€|]|!\w|\p{Latin}\p{Cyrillic}|\p{Cyrillic}\p{Latin}))"
    r"(?=[\d@$€!|]*+\p{L})[\w@$€!|]*[\w@$€]"
)
_SUBSTITUTION_TABLES = [
    str.maketrans("0134578@$€!|аеорсхуі", f"o{one}eastb{at}sei{one}aeopcxyi")
    for one, at in ("ia", "la", "iu", "io")
]
_SUBSTITUTION_TABLES.append(str.maketrans("aeopcxy03@", "аеорсхуоза"))
_ONE_LETTER_WORDS = "aiyeouàéèвияус"
_MASK_SYMBOLS = re.compile(r"(\.{2,}|…|[–—]+|[*#_]+|-+|(?<=^.)x{2,})")
_ELISION_MARKS = ".…–—"
_MAX_MASK_TOKENS = 9


def extract_masks(text: str, matches_entry: Callable[[str], bool]) -> tuple[list[str], str]:
    """Return the masks in `text`, and `text` with each replaced by a space.

    `matches_entry` tests whether an ambiguous form such as `id--t` matches an entry of the word list.
    """
    if not _MASK_PREFILTER.search(text):
        return [], text
    masks = []

    def remove_mask(match: regex.Match[str]) -> str:
        if match.re is _AMBIGUOUS_MASK and not matches_entry(match[0]):
            return match[0]
        masks.append(match[0])
        return " "

    remainder = _EMPHASIS.sub(
        lambda match: match[0] if _UNAMBIGUOUS_MASK.fullmatch(f"[{match[2]}]") else match[2], text
    )
    remainder = _AMBIGUOUS_MASK.sub(remove_mask, _UNAMBIGUOUS_MASK.sub(remove_mask, remainder))
    return masks, remainder if masks else text


def find_placeholders(text: str) -> list[str]:
    """Return placeholders such as `[insult]`. One counts as a mask only if a listed word is missing."""
    return _PLACEHOLDER.findall(_EMPHASIS.sub(r"\2", text))


@dataclass(frozen=True)
class DeobfuscatedText:
    text: str
    """The text with obfuscated listed words restored."""
    words: list[str]
    """Each occurrence of a listed word or phrase. Overlapping matches count once."""
    obfuscated_words: list[str]
    """The listed words with spaced or substituted letters, as they appear in the original."""
    obfuscation_candidates: list[str]
    """Every word that matches an obfuscation pattern, whether or not it is listed."""
    masks: list[str]

    @property
    def toxic_words(self) -> list[str]:
        return self.words + self.masks


class Deobfuscator:
    """Analyzes text against one detector's word list. `deobfuscate(text)` is memoized."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._entries = "\n".join(map(detector.fold, detector.entries))
        self._matches_entry_cached = cache(self._matches_entry)
        self.deobfuscate = cache(self._deobfuscate)

    def _deobfuscate(self, text: str) -> DeobfuscatedText:
        count_hits, obfuscated_words, candidates = self._detector.count, [], []

        def restore_word(match: regex.Match) -> str:
            candidates.append(match[0])
            for restored in _generate_restorations(match):
                if count_hits(restored) > count_hits(match[0]):
                    obfuscated_words.append(match[0])
                    return restored
            return match[0]

        for pattern in (_SPACED_LETTERS, _SUBSTITUTED_LETTERS, _SPACED_HAN):
            text = pattern.sub(restore_word, text)
        # Masks are removed before matching, since the unmasked prefix of `ass***e` is not a word.
        masks, unmasked = extract_masks(text, self._matches_entry_cached)
        return DeobfuscatedText(text, self._find_listed_words(unmasked), obfuscated_words, candidates, masks)

    def _find_listed_words(self, text: str) -> list[str]:
        words, previous_end = [], 0
        for hit in sorted(self._detector.find(text), key=lambda hit: (hit.start, -hit.end)):
            if hit.start >= previous_end:
                words.append(text[hit.start : hit.end])
            previous_end = max(previous_end, hit.end)
        return words

    def _matches_entry(self, masked_word: str) -> bool:
        """Return whether an entry matches `masked_word`, with its mask symbols as wildcards."""
        tokens = _MASK_SYMBOLS.split(masked_word.lower())  # letters at even indices, symbols at odd ones
        if len(tokens) > _MAX_MASK_TOKENS:
            return False
        if len(tokens) == 3 and not tokens[2] and tokens[1][0] in _ELISION_MARKS and len(tokens[0]) < 2:
            return False  # "I..." and "a—" are unfinished sentences
        pattern = "".join(
            _get_wildcard_pattern(token, tokens[-1]) if index % 2 else re.escape(self._detector.fold(token))
            for index, token in enumerate(tokens)
        )
        return bool(re.search(f"^{pattern}$", self._entries, re.MULTILINE))


def _get_wildcard_pattern(symbols: str, word_suffix: str) -> str:
    """A symbol matches one letter. A dash or an ellipsis matches 1 to 5, but not at the end of a word."""
    if symbols[0] in _ELISION_MARKS:
        return r"\w{1,5}" if word_suffix else "(?!)"
    return rf"\w{{{len(symbols)}}}"


def _generate_restorations(match: regex.Match) -> Iterator[str]:
    """Yield the possible plain spellings of an obfuscated word."""
    if match.re is _SUBSTITUTED_LETTERS:
        yield from (match[0].lower().translate(table) for table in _SUBSTITUTION_TABLES)
        return
    letters = "".join(filter(str.isalpha, match[0]))
    yield letters
    if match.re is _SPACED_LETTERS:  # the match may include an adjacent one-letter word, as in "a f o o l"
        if letters[0].lower() in _ONE_LETTER_WORDS:
            yield f"{letters[0]} {letters[1:]}"
        if letters[-1].lower() in _ONE_LETTER_WORDS:
            yield f"{letters[:-1]} {letters[-1]}"
