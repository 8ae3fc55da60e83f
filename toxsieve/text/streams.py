"""Input files as binary streams: path expansion, decompression, and transcoding to UTF-8."""

import codecs
import glob
import io
import sys
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, nullcontext
from os.path import expanduser
from pathlib import Path
from typing import IO

from xopen import xopen

from toxsieve.errors import UserError
from toxsieve.text import encodings
from toxsieve.text.encodings import Utf8Guard, build_decoding_error, can_misdecode_utf8, is_utf8_codec
from toxsieve.text.languages import Direction

STDIN_PATH = Path("-")
BUFFER_SIZE = 1 << 16
"""The buffer size of every stream, and so the number of bytes that `peek` returns at its start."""
UNDECODABLE_MARKER = "\udcff"
"""Replaces undecodable bytes in a corpus.

A lone surrogate is also invalid in UTF-8, so `Lines.validate_utf8` later finds the affected lines, whatever
the file's encoding.
"""
MARK_UNDECODABLE = "toxsieve.mark"
"""The name of the codec error handler that inserts `UNDECODABLE_MARKER`."""
codecs.register_error(MARK_UNDECODABLE, lambda error: (UNDECODABLE_MARKER, error.end))


def expand_path_pattern(path: Path, direction: Direction) -> list[Path]:
    """Return the sorted files that match `path`, which may have placeholders or wildcards.

    An existing path is taken literally. If nothing matches, the result is the pattern itself.
    """
    if path.exists():
        return [path]
    pattern = resolve_placeholders(str(path), direction)
    return [Path(match) for match in _list_matches(pattern) or [pattern]]


def resolve_placeholders(pattern: str, direction: Direction) -> str:
    """Expand the placeholders of `pattern` to Flores-200 codes, or to short codes if only those match."""
    expanded = direction.expand_placeholders(pattern)
    short = direction.expand_placeholders(pattern, use_short_codes=True)
    if short == expanded or _list_matches(expanduser(expanded)):
        return expanded
    return short if _list_matches(expanduser(short)) else expanded


def _list_matches(pattern: str) -> list[str]:
    return [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern))


def check_input_file(path: Path) -> None:
    """Raise UserError if `path` does not exist or is a directory."""
    if path == STDIN_PATH:
        return
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_dir():
        raise UserError(f"{path} is a directory. Expected a file, or a pattern such as '{path}/*.tsv'.")


def get_display_name(path: Path) -> str:
    """Return the name of `path` for messages."""
    return encodings.STDIN_NAME if path == STDIN_PATH else str(path)


def is_regular_file(path: Path) -> bool:
    return path != STDIN_PATH and path.is_file()


def build_corruption_error(file_name: str, cause: Exception) -> UserError:
    return UserError(f"{file_name} is truncated or corrupt: {cause}")


class UncompressedFile(io.BufferedReader):
    """A stream whose offsets equal those in the file at `path`, so that another process can reread them."""

    def __init__(self, raw: io.RawIOBase, path: Path) -> None:
        super().__init__(raw, BUFFER_SIZE)
        self.path = path


@contextmanager
def open_decompressed(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, a pipe or standard input (`-`), and decompress gzip, xz, bzip2 or zstd.

    Raises:
        UserError: `path` is missing or a directory, or a read finds it truncated or corrupt.
    """
    check_input_file(path)
    with nullcontext(sys.stdin.buffer) if path == STDIN_PATH else path.open("rb") as file:
        yield decompress_stream(file, get_display_name(path), path if is_regular_file(path) else None)


def decompress_stream(file: IO[bytes], file_name: str, path: Path | None = None) -> io.BufferedReader:
    """Return the decompressed content of `file`. `path` is given if it is a regular file."""
    # Downloads often have a wrong suffix, which xopen would trust. Without a name, it checks the content.
    unnamed_stream = io.BufferedReader(_ErrorWrappingStream(file, file_name), BUFFER_SIZE)
    decompressed: object = xopen(unnamed_stream, "rb", threads=0)
    raw = _ErrorWrappingStream(decompressed, file_name)
    if path and decompressed is unnamed_stream:
        return UncompressedFile(raw, path)
    return io.BufferedReader(raw, BUFFER_SIZE)


def transcode_to_utf8(stream: io.BufferedReader, file_name: str, encoding: str) -> io.BufferedReader:
    """Return `stream` as UTF-8. Undecodable bytes remain invalid UTF-8."""
    if is_utf8_codec(encoding):
        return stream
    return io.BufferedReader(_EncodingStream(iterate_decoded_text(stream, file_name, encoding)), BUFFER_SIZE)


def iterate_decoded_text(stream: io.BufferedReader, file_name: str, encoding: str) -> Iterator[str]:
    """Yield `stream` as chunks of text, with `UNDECODABLE_MARKER` in place of undecodable bytes."""
    if can_misdecode_utf8(encoding):
        stream = io.BufferedReader(_Utf8GuardedStream(stream, Utf8Guard(file_name, encoding)), BUFFER_SIZE)
    text_stream = io.TextIOWrapper(stream, encoding, errors=MARK_UNDECODABLE, newline="")
    try:
        yield from iter(lambda: text_stream.read(BUFFER_SIZE), "")
    except UnicodeError:  # UTF-16 without a BOM fails before the error handler is called
        raise build_decoding_error(file_name) from None


class _ReadableStream(io.RawIOBase):
    def readable(self) -> bool:
        return True


class _ErrorWrappingStream(_ReadableStream):
    """Converts read errors to UserError. Each read is complete, so a pipe's timing affects no result."""

    def __init__(self, source: object, file_name: str) -> None:
        self._source, self._file_name = source, file_name

    def readinto(self, buffer: Buffer) -> int:
        try:
            return self._source.readinto(buffer)  # type: ignore[attr-defined]  # IO[bytes] omits it
        except UserError:
            raise
        except Exception as error:  # the exceptions of the decompressors have no common base class
            raise build_corruption_error(self._file_name, error) from None


class _Utf8GuardedStream(_ReadableStream):
    def __init__(self, source: io.BufferedReader, guard: Utf8Guard) -> None:
        self._source, self._guard = source, guard

    def readinto(self, buffer: Buffer) -> int:
        view, size = memoryview(buffer), self._source.readinto(buffer)
        self._guard.check_bytes(bytes(view[:size]), is_final=size < len(view))
        return size


class _EncodingStream(_ReadableStream):
    """Encodes chunks of text as UTF-8, including lone surrogates."""

    def __init__(self, text_chunks: Iterator[str]) -> None:
        self._text_chunks, self._remainder = text_chunks, b""

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._remainder or next(self._text_chunks, "").encode(errors="surrogatepass")
        size = min(len(data), len(view))
        view[:size], self._remainder = data[:size], data[size:]
        return size
