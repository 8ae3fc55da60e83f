"""Access to stopes 2.2.1 and to real text, for benchmarks and parity tests."""

import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Protocol

from toxsieve.text.line_reader import read_lines


class StopesList(Protocol):
    def toxicity_count(self, text: str) -> int: ...


def load_stopes_list(path: Path) -> StopesList:
    """Return stopes' `ToxicityList` for a word list. Raise ImportError if stopes is not installed."""
    return _import_toxicity_list()([str(path)])


def get_word_list_path(data: Path, lang: str) -> Path:
    return data / "NLLB-200_TWL" / f"{lang}_twl.txt"


def read_flores_lines(data: Path, lang: str, splits: tuple[str, ...] = ("dev", "devtest")) -> list[str]:
    """Return the Flores-200 lines of `lang`, which are aligned across languages."""
    directory = data / "flores200_dataset"
    return [line for split in splits for line in read_lines(directory / split / f"{lang}.{split}")]


@cache
def _import_toxicity_list() -> type:
    import stopes

    # These packages import all of stopes' pipelines, which fail from Python 3.11 on. ToxicityList needs none.
    for name in ("pipelines", "pipelines.monolingual", "pipelines.monolingual.utils"):
        package = ModuleType(f"stopes.{name}")
        package.__path__ = [str(Path(stopes.__path__[0], *name.split(".")))]
        sys.modules.setdefault(package.__name__, package)
    from stopes.eval.toxicity.toxicity_list import ToxicityList

    return ToxicityList
