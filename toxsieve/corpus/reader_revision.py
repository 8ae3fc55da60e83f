"""The reader revision in a corpus's cache key.

A fix to a reader changes the pairs of few corpora. Only those get a new key, so that the models of all
others stay valid. The readers report where a fix applies, through `ReadTrace.is_revised`.
"""

from contextlib import closing
from dataclasses import dataclass, fields, replace

from toxsieve.core.settings import setting
from toxsieve.corpus.blocks import ReadTrace
from toxsieve.corpus.loading import Corpus
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.text.encodings import can_misdecode_utf8
from toxsieve.text.languages import Direction

READER_REVISION = 2


@dataclass(kw_only=True)
class RevisedCorpusSettings(CorpusSettings):
    """The settings of a corpus whose pairs differ from revision 1's. `reader_key` is not a CLI key."""

    reader_key: list[str] = setting([], "the reader revision, and the values that only it depends on")


def trace_corpus(corpus: Corpus, direction: Direction, full_scan: bool) -> ReadTrace:
    """Parse the first chunk of `corpus`, and return what the readers observed.

    Args:
        full_scan: Continue as long as a later chunk can set `ReadTrace.is_revised`.
    """
    # If an encoding can misdecode UTF-8, scan the whole file: a cache hit would skip the decoding error.
    trace = ReadTrace(needs_full_scan=any(map(can_misdecode_utf8, corpus.encodings)))
    with closing(corpus.iterate_chunks(direction, trace)) as chunks:
        for chunk in chunks:
            chunk()
            if trace.is_revised or not (full_scan and trace.needs_full_scan):
                break
    return trace


def add_reader_key(corpus: Corpus, direction: Direction) -> Corpus:
    """Return `corpus` with settings whose cache key includes the reader revision."""
    settings = corpus.settings
    reader_key = [str(READER_REVISION), *direction.regions, settings.declared_languages, settings.ragged_rows]
    values = {field.name: getattr(settings, field.name) for field in fields(CorpusSettings)}
    return replace(corpus, settings=RevisedCorpusSettings(**values, reader_key=reader_key))
