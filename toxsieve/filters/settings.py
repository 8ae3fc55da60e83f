"""The settings of cleaning, of the held-out sets and of a custom arm."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from toxsieve.core.settings import BaseSettings, setting
from toxsieve.detect.settings import RULES


@dataclass(kw_only=True)
class CleanSettings(BaseSettings):
    """A step runs if its option is set. `enabled` supplies defaults for three options that are not."""

    enabled: bool = setting(True, "the default cleaning: max_length=1000, max_ratio=3, duplicates=true")
    min_length: int = setting(0, "the minimum characters per side; a Chinese one counts as 3", minimum=0)
    max_length: int | None = setting(None, "the maximum characters per side; 0 for no limit", minimum=0)
    max_ratio: float | None = setting(None, "the maximum length ratio of a pair; 0 for no limit", minimum=0)
    duplicates: bool | None = setting(None, "drop every occurrence of a pair after the first")
    copies: bool = setting(False, "drop pairs whose target is a copy of the source")
    language: bool = setting(False, "drop pairs with a side that is clearly in another language")
    language_odds: float = setting(20.0, "how many times more likely that other language must be", minimum=1)
    junk: bool = setting(False, "drop pairs with a side that is not language: symbols, markup, mojibake")
    original: str | None = setting(
        None, "keep only pairs that the corpus records as originally on this side", choices=("src", "tgt")
    )
    encoder: str | None = setting(
        None, "drop misaligned pairs by a multilingual encoder, such as sentence-transformers/LaBSE; slow"
    )
    min_similarity: float = setting(
        0.6, "the minimum cosine similarity under that encoder; 0.6 suits LaBSE", minimum=-1, maximum=1
    )
    min_score: float | None = setting(None, "the minimum alignment score, for corpora that have one")
    overlap: list[Path] = setting([], "test sets, one sentence per line: drop the pairs that contain one")

    def resolve_defaults(self) -> Self:
        """Return the settings in which the options that `enabled` implies are set."""
        if not self.enabled:
            return self
        return replace(
            self,
            max_length=1000 if self.max_length is None else self.max_length,
            max_ratio=3.0 if self.max_ratio is None else self.max_ratio,
            duplicates=True if self.duplicates is None else self.duplicates,
        )

    def get_validation_errors(self) -> list[str]:
        errors = super().get_validation_errors()
        if self.max_ratio and self.max_ratio < 1:
            errors.append(f"clean.max_ratio={self.max_ratio:g} is longer/shorter, so it must be 1 or more.")
        if self.max_length and self.min_length > self.max_length:
            errors.append(f"clean.min_length={self.min_length} exceeds clean.max_length={self.max_length}.")
        return errors


@dataclass(kw_only=True)
class HoldoutSettings(BaseSettings):
    valid: int = setting(1000, "the number of pairs held out as the validation set", minimum=1)
    test: int = setting(1000, "the number of pairs held out as an in-domain test set", minimum=0)


@dataclass(kw_only=True)
class ArmSettings(BaseSettings):
    """A pair is kept if it meets every condition that is set. A count is a side's number of entries."""

    max_difference: int | None = setting(None, "the maximum difference of the two sides' counts", minimum=0)
    max_added: int | None = setting(None, "the maximum of target count minus source count", minimum=0)
    max_deleted: int | None = setting(None, "the maximum of source count minus target count", minimum=0)
    max_src: int | None = setting(None, "the maximum count in the source", minimum=0)
    max_tgt: int | None = setting(None, "the maximum count in the target", minimum=0)
    min_score: float | None = setting(None, "the minimum value in the corpus's score column")
    max_score: float | None = setting(None, "the maximum value in the corpus's score column")
    keep: str | None = setting(
        None, "an expression over src_tox, tgt_tox and numeric columns", omit_from_key_if=None
    )
    function: str | None = setting(
        None, "module:name of a function from a DataFrame of pairs to a mask", omit_from_key_if=None
    )
    reads: list[str] | None = setting(
        None, "the function's columns besides the texts and counts; by default all", omit_from_key_if=None
    )
    random_size: str | None = setting(
        None, "makes this a random control with the size of that arm", omit_from_key_if=None
    )
    lists: Path | None = setting(None, "overrides lists= for this arm", omit_from_key_if=None)
    rules: str | None = setting(None, "overrides rules= for this arm", choices=RULES, omit_from_key_if=None)
    add: Path | None = setting(None, "overrides add= for this arm", omit_from_key_if=None)
    allow: Path | None = setting(None, "overrides allow= for this arm", omit_from_key_if=None)
    inflections: bool | None = setting(None, "overrides inflections= for this arm", omit_from_key_if=None)
    src: list[Path] = setting([], "in a sweep: the sources that another tool wrote", omit_from_key_if=[])
    tgt: list[Path] = setting([], "the targets, line-aligned with src", omit_from_key_if=[])
    bitext: list[Path] = setting([], "that tool's output, with both sides in one file", omit_from_key_if=[])
    columns: list[str] = setting([], "the source and target columns of bitext", omit_from_key_if=[])
    header: bool | None = setting(None, "whether bitext has a header", omit_from_key_if=None)


@dataclass(kw_only=True)
class ArmDefinitionSettings(BaseSettings):
    """The settings that give the names in `arms=` their meaning."""

    custom_arms: dict[str, ArmSettings] = setting({}, "your own arms, such as custom_arms.mild.max_added=1")
    random_size: str = setting(
        "no_add", "the arm whose size the random arm matches", omit_from_key_if="no_add"
    )
