"""A corpus as the raw input of a stage: what represents it in a cache key, and what the job verifies."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from toxsieve.corpus.loading import Corpus, find_corpora
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.launch.graph import FileListing
from toxsieve.text.languages import Direction


class CorpusInput(NamedTuple):
    settings: CorpusSettings
    corpora: list[Corpus]
    """Those that `settings` specify for one direction."""

    def count_bytes(self) -> int:
        return sum(path.stat().st_size for path in _list_files(self.corpora))

    def build_key(self) -> list[object]:
        """Return the value for `keyed_as`, which has the content of the files instead of their paths."""
        return [
            (replace(corpus.settings, src=[], tgt=[], bitext=[]), corpus.files, corpus.encodings)
            for corpus in self.corpora
        ]

    def build_listing(self, direction: Direction) -> FileListing:
        return FileListing(partial(_find_files, self.settings, direction), _list_files(self.corpora))


def _list_files(corpora: list[Corpus]) -> list[Path]:
    return [path for corpus in corpora for path in corpus.files]


def _find_files(settings: CorpusSettings, direction: Direction) -> list[Path]:
    return _list_files(find_corpora(settings, direction))
