"""Plain text as LaTeX source that needs no package: escaping, and estimates of its printed width."""

import re
import unicodedata
from functools import cache

from toxsieve.report.tables import blank_control_characters

_ESCAPES = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    "`": "{`}",
    **{
        letter: f"\\{name}{{}}"
        for letter, name in zip(
            "ßøØæÆœŒłŁı", ("ss", "o", "O", "ae", "AE", "oe", "OE", "l", "L", "i"), strict=True
        )
    },
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\texttt{\char34}",
    # The text versions of these symbols are bitmap fonts in a minimal TeX installation.
    "±": r"$\pm$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "§": r"$\mathsection$",
    "−": "$-$",
    "’": "'",
    "\N{NO-BREAK SPACE}": "~",
    "–": r"\textendash{}",
    "…": r"\dots{}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0308\u030a\u030c\u0327", "`'^~=u\"rvc", strict=True)
)
CODE_POINT_MACRO = r"\toxsievechar"
# In points at 9 pt. They are upper estimates for Computer Modern, which is wider than Times.
_NARROW_WIDTH, _DEFAULT_WIDTH, _WIDE_WIDTH, _CODE_POINT_WIDTH = 2.9, 4.8, 7.3, 43.0
_BREAK_POINT = re.compile(r"(?<=[ /_.,-])")


class Name(str):
    """The name of an arm, a system or a setting, which LaTeX prints in typewriter type."""

    __slots__ = ()


def escape_latex(text: str) -> str:
    """Return source that prints `text`. A `Name` needs the macros of templates/preamble.tex."""
    source = "".join(map(_escape_character, _normalize_text(text)))
    source = re.sub(r"(?<=[-',])(?=[-',])", "{}", source)  # prevents ligatures such as the en dash
    return rf"\toxsievename{{{source}}}" if isinstance(text, Name) else source


def protect_row(source: str) -> str:
    """Prevent the line break before a row of a tabular from taking its first character as an argument."""
    return re.sub(r"^(?= *[\[*])", "{}", source)


def estimate_width(text: str) -> float:
    """Return the approximate printed width of `text`, in points at 9 pt."""
    return sum(_estimate_character_width(item, isinstance(text, Name)) for item in _normalize_text(text))


def wrap_text(text: str, max_width: float) -> list[str]:
    """Split `text` into lines of its own type and at most `max_width`, after punctuation if possible."""
    text_type, lines = type(text), [""]
    for word in _BREAK_POINT.split(_normalize_text(text)):
        for part in [word] if estimate_width(text_type(word)) <= max_width else word:
            if lines[-1] and estimate_width(text_type(lines[-1] + part)) > max_width:
                lines.append("")
            lines[-1] += part
    return list(map(text_type, lines))


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", blank_control_characters(text))


@cache
def _escape_character(character: str) -> str:
    """Escape `character`. One that pdflatex's fonts lack would be an error, and becomes its code point."""
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    letter, marks = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and (accent := _ACCENTS.get(marks)):
        return f"\\{accent}{{{letter}}}"
    return f"{CODE_POINT_MACRO}{{{ord(character):04X}}}"


@cache
def _estimate_character_width(character: str, is_typewriter: bool) -> float:
    if _escape_character(character).startswith(CODE_POINT_MACRO):
        return _CODE_POINT_WIDTH
    if is_typewriter:
        return _DEFAULT_WIDTH
    if character in " ,.:;[]il'":
        return _NARROW_WIDTH
    return _WIDE_WIDTH if character.isupper() or character in "+−%=mw&@#<>" else _DEFAULT_WIDTH
