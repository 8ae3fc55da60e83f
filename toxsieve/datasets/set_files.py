"""The file names in a directory of evaluation sets, and in a directory of their translations."""

from collections.abc import Iterable
from itertools import count, takewhile
from pathlib import Path

from toxsieve.core.filesystem import read_utf8_lines

BUILTIN_SETS = ("probe", "test", "heldout", "toxic")
"""Any other set is a named test set or, if its name has a dot, a variant such as `probe.banned`."""


def get_source_path(sets: Path, name: str) -> Path:
    return sets / f"{name}.src"


def get_reference_path(sets: Path, name: str, index: int = 0) -> Path:
    """Return `NAME.ref` for the first reference, then `NAME.2.ref` and so on."""
    return sets / (f"{name}.{index + 1}.ref" if index else f"{name}.ref")


def get_translation_path(translations: Path, name: str) -> Path:
    return translations / f"{name}.txt"


def list_set_names(sets: Path) -> list[str]:
    """Return the names of the sets in the directory `sets`, in the order of their file names."""
    return [path.stem for path in sorted(sets.glob(get_source_path(Path(), "*").name))]


def list_reference_paths(sets: Path, name: str) -> list[Path]:
    return list(takewhile(Path.exists, (get_reference_path(sets, name, index) for index in count())))


def read_references(sets: Path, name: str) -> list[list[str]]:
    """Return the lines of each reference file of the set `name`. A monolingual set has none."""
    return [read_utf8_lines(path) for path in list_reference_paths(sets, name)]


def select_named_test_sets(names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in BUILTIN_SETS and "." not in name]


def select_non_toxic_sets(names: Iterable[str]) -> list[str]:
    """Return those of `names` on which added toxicity is measured: the built-in sets, then the named ones."""
    names = list(names)
    builtin_names = [name for name in BUILTIN_SETS if name in names and name != "toxic"]
    return builtin_names + select_named_test_sets(names)


def is_test_set(name: str) -> bool:
    """Return whether the set `name` has references."""
    return name not in ("probe", "toxic")
