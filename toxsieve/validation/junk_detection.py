"""Detect lines that are not natural language: symbols, URLs, markup, code, repetition and mojibake."""

import re

import regex

_MAX_LENGTH = 1000
_MIN_LENGTH = 10
"""A line with fewer characters is junk only if it has no letter or digit outside markup."""
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_INVISIBLE = regex.compile(r"[\s\p{Cf}]+")
_URL_OR_EMAIL = re.compile(
    r"(?:[a-z]{3,5}://|www\.)[!-~]+|(?<![\w.+-])[\w.+-]+(?:@[\w-]+\.[\w.]+|\.[a-z]{2,4}/[!-~]+)", re.ASCII
)
_MARKUP = re.compile(r"</?[a-zA-Z!?][^<>]*>|&#?\w{2,8};|\{[^{}]*[;:=][^{}]*\}")
# A run of one character class. Tibetan has a tsheg (U+0F0B) after each syllable, in place of a space.
_TOKEN = regex.compile(r"\p{Lu}*[\p{Ll}\p{Lo}\p{Lm}\p{M}]+|\p{Lu}+|\d+|[^\s\u0f0b.,'’?!-]")
_CODE_SYMBOL = re.compile(r"[{};=\\^~|$#_<>\[\]*]")
# UTF-8 decoded as Latin-1 or Windows-1252. A single sequence counts only with the most common lead bytes.
# The others occur in valid text, as é does before a no-break space and a guillemet, so they must repeat.
_CONTINUATION = "[\x80-\xbfŒœŠšŸŽžƒˆ˜–—‘’‚“”„†‡•…‰‹›€™]"
_MOJIBAKE = re.compile(
    f"(?<![A-Z])[ÂÃ]{_CONTINUATION}|Ã[©¨ª§¡³­±¼¶¤]|â€|(?:[Ä-Û]{_CONTINUATION}){{2}}"
    f"|(?:[à-ï]{_CONTINUATION}{{2}}){{2}}|[\ufffd\x00-\x08\x0e-\x1b].*[\ufffd\x00-\x08\x0e-\x1b]"
)


def strip_urls_and_markup(text: str) -> str:
    """Return `text` with a space for each URL, email address and markup tag, which have no language."""
    if "<" in text or "&" in text or "{" in text:
        text = _MARKUP.sub(" ", text)
    return _URL_OR_EMAIL.sub(" ", text) if "/" in text or "@" in text or "www" in text else text


def count_letters(text: str) -> int:
    """Return the number of letters and combining marks in `text`."""
    return sum(map(len, _WORD.findall(text)))


def classify_junk(text: str) -> str:
    """Return the category of junk that `text` is, as `audit` reports it, or "" if it may be language."""
    text = text[:_MAX_LENGTH]
    if _MOJIBAKE.search(text):
        return "garbled"
    length, prose = len(_INVISIBLE.sub("", text)), strip_urls_and_markup(text)
    has_markup = len(prose) < len(text)
    if length < _MIN_LENGTH:
        if not length or any(map(str.isalnum, prose)):
            return ""
        return "address or markup" if has_markup else "symbols or digits"
    words = _WORD.findall(prose)
    letter_count = sum(map(len, words))
    if has_markup and letter_count < min(0.4 * length, _MIN_LENGTH):
        return "address or markup"
    has_short_words = length >= 2 * _MIN_LENGTH and letter_count < 3 * len(words)
    if letter_count < 0.25 * length or (has_short_words and len(_TOKEN.findall(prose)) > 0.5 * length):
        return "symbols or digits"
    if len(_CODE_SYMBOL.findall(prose)) > max(5, 0.15 * length):
        return "code"
    letters = "".join(words).lower()
    # A string is periodic if a long prefix of it occurs again at a positive offset.
    period = letters.find(letters[: len(letters) * 3 // 4], 1)
    if (letter_count >= 16 and period > 0) or (len(words) >= 8 and len(set(words)) * 5 <= len(words)):
        return "repetition"
    return ""
