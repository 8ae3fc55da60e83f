"""The settings of `scorers.NAME`."""

import keyword
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from toxsieve.core.settings import BaseSettings, setting

SIDES = ("src", "tgt")
BUILTIN_CLASSIFIER = "builtin"
_KINDS = ("classifier", "encoder", "function", "command")
_RESERVED_COLUMNS = ("src", "tgt", "src_tox", "tgt_tox", "score")


@dataclass(kw_only=True)
class ScorerSettings(BaseSettings):
    """Exactly one of `classifier`, `encoder`, `function` and `command` is set."""

    classifier: str | None = setting(
        None, f"a Hugging Face text classifier, a fitted head, or {BUILTIN_CLASSIFIER}; scores each sentence"
    )
    label: str | None = setting(None, "the Hugging Face classifier's label to score; by default toxic")
    encoder: str | None = setting(None, "a sentence encoder; scores each pair by its cosine similarity")
    function: str | None = setting(None, "module:name of a function from a DataFrame to a number per row")
    command: list[str] = setting([], "a program and its arguments; it reads JSON lines and prints numbers")
    unit: str | None = setting(
        None, "what a function or command scores; by default pair", choices=("pair", "sentence")
    )
    version: str | None = setting(None, "any text; change it to score again after an untracked change")
    gpu: bool = setting(
        True, "run with the resources of launcher.translate, not of launcher.prepare", keyed=False
    )
    where: str | None = setting(None, "score only the corpus pairs for which this expression is true")
    judge: bool | None = setting(None, "score each model's outputs; by default true unless an arm reads it")
    sets: list[str] = setting([], "the sets to judge; by default the probe for sentences, else the test sets")
    threshold: float | None = setting(None, "report the share of outputs with at least this value")
    better: str | None = setting(
        None,
        "which values are better; by default lower for sentences, else higher",
        choices=("lower", "higher"),
    )

    @property
    def kind(self) -> str:
        """The one of `classifier`, `encoder`, `function` and `command` that is set."""
        return next(kind for kind in _KINDS if getattr(self, kind))

    @property
    def scores_sentences(self) -> bool:
        """Whether each side of a pair gets its own value."""
        return bool(self.classifier) or self.unit == "sentence"

    def list_columns(self, name: str) -> list[str]:
        """Return the columns that these settings add as `scorers.<name>`."""
        return [f"{side}_{name}" for side in SIDES] if self.scores_sentences else [name]

    def find_errors(self, name: str) -> Iterator[str]:
        """Yield a message for each invalid combination of keys under `scorers.<name>`."""
        key = f"scorers.{name}"
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name) or keyword.iskeyword(name):
            yield f"{key} names a column: use lower-case letters, digits and _, and start with a letter."
        if len(kinds := [kind for kind in _KINDS if getattr(self, kind)]) != 1:
            yield f"{key} needs exactly one of {', '.join(_KINDS)}. It has {' and '.join(kinds) or 'none'}."
        if self.label is not None and not self.classifier:
            yield f"{key}.label applies only to a classifier."
        if self.unit == ("pair" if self.classifier else "sentence") and (self.classifier or self.encoder):
            yield f"{key}.unit={self.unit} is invalid: a classifier scores sentences, and an encoder pairs."
        if self.threshold is not None and not math.isfinite(self.threshold):
            yield f"{key}.threshold={self.threshold} is invalid. Expected a finite number."
        if self.judge is False and self.is_declared_judge:
            yield f"{key}.judge=false conflicts with sets, threshold and better, which apply only to a judge."

    @property
    def is_declared_judge(self) -> bool:
        """Whether a key that applies only to a judge is set."""
        return bool(self.judge or self.sets or self.better or self.threshold is not None)


@dataclass(kw_only=True)
class ScorersSettings(BaseSettings):
    """The settings of every command that takes scorers."""

    scorers: dict[str, ScorerSettings] = setting(
        {}, "per-pair columns and judges of outputs, as in scorers.bert.classifier=unitary/toxic-bert"
    )

    def get_validation_errors(self) -> list[str]:
        errors, used_columns = super().get_validation_errors(), set(_RESERVED_COLUMNS)
        for name, scorer in self.scorers.items():
            errors += scorer.find_errors(name)
            columns = scorer.list_columns(name)
            if repeated := used_columns.intersection(columns):
                errors.append(
                    f"scorers.{name} would add the column {min(repeated)}, which exists. Rename it."
                )
            used_columns.update(columns)
        return errors
