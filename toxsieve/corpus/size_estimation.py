"""An estimate of the size of a corpus from its first megabytes, for a plan that must not read all of it."""

import io
import zipfile
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import IO, NamedTuple

from toxsieve.corpus.loading import Corpus
from toxsieve.errors import UserError
from toxsieve.text import file_formats
from toxsieve.text.languages import Direction
from toxsieve.text.streams import BUFFER_SIZE, decompress_stream

SAMPLE_BYTES = 16 << 20
_LINE_FORMATS = (None, file_formats.TSV, file_formats.CSV, file_formats.JSONL, file_formats.FAST_ALIGN)
"""The formats with one line for each pair."""


class CorpusSize(NamedTuple):
    pair_count: int
    text_bytes: int
    """The UTF-8 size of both sides, with a line feed after each."""


def estimate_corpus_size(corpora: Iterable[Corpus], direction: Direction) -> CorpusSize:
    """Return the total size of `corpora`, whose files must be regular files.

    It is exact for a corpus with less than `SAMPLE_BYTES` of text. For a larger one in a format with markup,
    such as TMX, it is an upper bound.
    """
    sizes = [_estimate_size(corpus, direction) for corpus in corpora]
    return CorpusSize(sum(size.pair_count for size in sizes), sum(size.text_bytes for size in sizes))


def _estimate_size(corpus: Corpus, direction: Direction) -> CorpusSize:
    pair_count = text_bytes = 0
    with closing(corpus.iterate_chunks(direction)) as chunks:
        for chunk in chunks:
            if text_bytes >= SAMPLE_BYTES:
                pair_bytes = text_bytes / pair_count
                total = max(pair_count, _estimate_pair_count(corpus, pair_bytes))
                return CorpusSize(round(total), round(total * pair_bytes))
            block = chunk()
            pair_count += len(block)
            text_bytes += len(block.src.data) + len(block.tgt.data)
    return CorpusSize(pair_count, text_bytes)


def _estimate_pair_count(corpus: Corpus, pair_bytes: float) -> float:
    """Extrapolate from the first file of `corpus`, whose sampled pairs have `pair_bytes` of text each."""
    path, encoding = corpus.files[0], corpus.encodings[0]
    file_format = file_formats.detect_file_format(path, encoding) if len(corpus.files) == 1 else None
    if file_format is file_formats.PARQUET:
        from pyarrow.parquet import read_metadata  # slow to import

        return read_metadata(path).num_rows
    if file_format in (file_formats.ZIP, file_formats.XLSX):
        with zipfile.ZipFile(path) as archive:
            member = max(archive.infolist(), key=lambda item: item.file_size)
            with archive.open(member) as stream:
                line_count, byte_count = _extrapolate_counts(stream, member.file_size)
        if file_format is file_formats.ZIP:
            file_format = file_formats.get_suffix_format(member.filename)
    else:
        with path.open("rb") as stream:
            line_count, byte_count = _extrapolate_counts(stream, path.stat().st_size)
    return line_count if file_format in _LINE_FORMATS else byte_count / pair_bytes


def _extrapolate_counts(file: IO[bytes], file_size: int) -> tuple[float, float]:
    """Return the estimated numbers of lines and of bytes in the decompressed content of `file`."""
    # A decompressor's read-ahead is unknown, so it gets a prefix of known size, and fails at its end.
    prefix = file.read(SAMPLE_BYTES)
    line_count = byte_count = 0
    with suppress(UserError):
        stream = decompress_stream(io.BytesIO(prefix), "")
        while data := stream.read(BUFFER_SIZE):
            line_count, byte_count = line_count + data.count(b"\n"), byte_count + len(data)
    scale = file_size / len(prefix)
    return line_count * scale, byte_count * scale
