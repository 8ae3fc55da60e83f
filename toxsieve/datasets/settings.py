"""The settings that select the evaluation sets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import BaseSettings, setting
from toxsieve.errors import UserError

_SET_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,49}")
# A set's name ends its columns in results.csv, so it must not give the name of another column.
_RESERVED_SET_NAME = re.compile(
    r"(added_.*|test|probe|toxic|heldout|flores|hidden|banned|sources|sentences)|(.*_)?(mean|sd|low|high|diff)",
    re.IGNORECASE,
)


@dataclass(kw_only=True)
class ReferenceSetSettings(BaseSettings):
    src: Path | None = setting(None, "the test set's source file; by default Flores-200 devtest")
    ref: list[Path] | None = setting(
        None, "one or more reference files; paths may contain {src}, {tgt} and {direction}"
    )
    columns: list[str] = setting([], "the source and reference columns, if their names are ambiguous")

    def list_errors(self, key: str) -> list[str]:
        """Return a message for each violated constraint of the group `key`."""
        errors = []
        if (self.src is None) != (not self.ref) or (self.src is None and key != "test"):
            errors.append(
                f"{key}.src= and {key}.ref= must both be set, to the same file if it has both sides."
            )
        if self.columns and (len(self.columns) != 1 + len(self.ref or ()) or self.src is None):
            errors.append(
                f"{key}.columns= takes [source,reference], with a column for each file of {key}.ref=, and "
                f"requires {key}.src= and {key}.ref=."
            )
        return errors


@dataclass(kw_only=True)
class EvaluationSetSettings(BaseSettings):
    test: ReferenceSetSettings = setting(ReferenceSetSettings, "the test set")
    tests: dict[str, ReferenceSetSettings] = setting(
        {}, "more test sets, such as tests.news.src=news.en tests.news.ref=news.fr"
    )
    probe: str = setting(
        "auto",
        "non-toxic sources: a text file, a table with a text column, holistic_bias, holistic_bias_v1.1"
        " or none; auto is holistic_bias for English sources",
    )
    probe_sample: int | None = setting(None, "the size of a random sample of the probe to use", minimum=1)
    toxic: str = setting(
        "auto", "toxic sources: a file, hatecheck or none; auto is hatecheck unless the probe is a file"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if errors := [*self._find_name_errors(), *self._find_test_set_errors()]:
            raise UserError("\n".join(errors))

    @property
    def test_sets(self) -> dict[str, ReferenceSetSettings]:
        """The main test set and the named ones, by set name."""
        return {"test": self.test, **self.tests}

    def _find_name_errors(self) -> Iterator[str]:
        for name in self.tests:
            if not _SET_NAME.fullmatch(name):
                yield f"tests.{name}: a name has up to 50 letters, digits, _ and -, and starts with a letter."
            elif _RESERVED_SET_NAME.fullmatch(name):
                yield f"tests.{name}: that name is reserved for a column of results.csv. Choose another."
        if len({name.lower() for name in self.tests}) < len(self.tests):
            yield "Two names in tests= differ only in letter case."

    def _find_test_set_errors(self) -> Iterator[str]:
        for name, test_set in self.test_sets.items():
            yield from test_set.list_errors(get_test_set_key(name))


def get_test_set_key(name: str) -> str:
    """Return the key of the settings group of the test set `name`."""
    return name if name == "test" else f"tests.{name}"
