"""The settings that select word lists and their matching rule."""

from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import BaseSettings, setting
from toxsieve.text.encodings import EncodingSettings

RULES = ("unicode", "stopes", "etox")


@dataclass(kw_only=True)
class ValidationSettings(BaseSettings):
    validate: bool = setting(
        True,
        "reject input that is not plain text in its declared language; false overrides a false positive",
        keyed=False,
    )


@dataclass(kw_only=True)
class MatchSettings(ValidationSettings, EncodingSettings):
    lists: Path | None = setting(
        None, "a directory of <lang>_twl.txt word lists, or the publisher's zips; by default Toxicity-200"
    )
    rules: str = setting(
        "unicode", "the matching rule: ours, the paper's filter (stopes) or its scorer (etox)", choices=RULES
    )
    add: Path | None = setting(None, "more entries: one file for all languages, or a directory of <lang>.txt")
    allow: Path | None = setting(
        None, "words and phrases inside which no entry matches: a file, or a directory of <lang>.txt"
    )
    inflections: bool = setting(
        False, "also match inflected forms of the entries, except frequent words", omit_from_key_if=False
    )
