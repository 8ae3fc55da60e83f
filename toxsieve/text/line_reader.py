"""Reading of text files as lines: `read_lines` for a whole file, and `LineReader` for a corpus in chunks."""

import io
import mmap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from toxsieve.errors import UserError
from toxsieve.text.encodings import Encodings, Utf8Guard, build_decoding_error, resolve_encoding
from toxsieve.text.file_formats import check_not_binary
from toxsieve.text.lines import MAX_LINE_BYTES, NEWLINE, Lines, build_line_length_error, find_line_ends
from toxsieve.text.streams import UncompressedFile, get_display_name, open_decompressed, transcode_to_utf8

MAX_CHUNK_BYTES = 4 << 20
"""The buffer size of a `LineReader`. It amortizes the cost of sending a chunk to a worker process."""
_TARGET_CHUNK_LINES = 1 << 15
"""Much of a chunk's memory use is proportional to its line count, so short lines get smaller chunks."""

LineChunk = Callable[[], Lines]
"""Returns consecutive lines, not yet validated. For an uncompressed file, its pickle has only their range."""


def read_lines(path: Path, encoding: Encodings = ()) -> list[str]:
    """Return all lines of a text file, including blank ones, without line terminators or BOMs.

    Args:
        path: A file, which may be compressed, or `-` for standard input.
        encoding: The value of `encoding=`, or the file's resolved encoding.

    Raises:
        UserError: The file is missing, corrupt, binary or undecodable.
    """
    with open_decompressed(path) as stream:
        return decode_lines(stream.read(), get_display_name(path), resolve_encoding(path, encoding))


def decode_lines(data: bytes, file_name: str, encoding: str) -> list[str]:
    """Return the lines in `data`, as `read_lines` does. `file_name` is for error messages."""
    check_not_binary(data, file_name)
    Utf8Guard(file_name, encoding).check_bytes(data, is_final=True)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="").read()
    except UnicodeError as error:
        valid_bytes = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        line_number = len(_split_lines(valid_bytes.decode(encoding, "replace") + "?"))
        raise build_decoding_error(file_name, line_number) from None
    _check_nul_density(text[:1000].encode(errors="replace"), file_name)
    return _split_lines(text)


def _split_lines(text: str) -> list[str]:
    # The "Macintosh" formats of spreadsheets terminate lines with CR. In a file with LF, a lone CR is text.
    terminator = "\r" if "\n" not in text and "\r" in text.rstrip(" \t\r\v\f") else "\n"
    lines = text.removesuffix(terminator).split(terminator) if text else []
    return [line.removesuffix("\r").removeprefix("\ufeff") for line in lines]


def _check_nul_density(head: bytes, file_name: str) -> None:
    """Raise UserError for UTF-16 without a BOM, which other codecs can decode without an error."""
    if head[:1000].count(0) * 10 > len(head[:1000]):
        raise build_decoding_error(file_name, 1)


def count_content_lines(lines: Sequence[str]) -> int:
    """Return the number of `lines`, excluding trailing blank ones, which editors add."""
    return next((count for count in range(len(lines), 0, -1) if lines[count - 1].strip()), 0)


def trim_to_length(lines: list[str], length: int) -> list[str] | None:
    """Return the first `length` of `lines`, or None if there are fewer or a later one is not blank."""
    return lines[:length] if count_content_lines(lines) <= length <= len(lines) else None


def read_aligned_lines(paths: Sequence[Path], encodings: Sequence[str]) -> list[list[str]]:
    """Return the lines of each of the line-aligned files `paths`, without common trailing blank lines.

    Raises:
        UserError: The first file is empty, the line counts differ, or `read_lines` fails.
    """
    files = [read_lines(path, encoding) for path, encoding in zip(paths, encodings, strict=True)]
    if not count_content_lines(files[0]):
        raise UserError(f"{paths[0]} is empty.")
    length, line_counts = max(map(count_content_lines, files)), [len(lines) for lines in files]
    if min(line_counts) < length:
        index = next(index for index, count in enumerate(line_counts) if count != line_counts[0])
        raise UserError(
            f"{paths[index]} has {line_counts[index]:,} lines, but {paths[0]} has {line_counts[0]:,}. "
            "The line counts must be equal."
        )
    return [lines[:length] for lines in files]


class LineReader:
    """Splits a stream into chunks of complete UTF-8 lines, in bounded memory.

    Iteration yields each chunk with its line numbers. To keep several readers aligned, call `fill_buffer` on
    each, then `take_chunk` with the smallest result.
    """

    def __init__(self, stream: io.BufferedReader, file_name: str, encoding: str) -> None:
        self.file_name = file_name
        self.line_count = 0
        """The number of lines taken so far."""
        self._stream = transcode_to_utf8(stream, file_name, encoding)
        self._buffer = mmap.mmap(-1, MAX_CHUNK_BYTES, mmap.MAP_PRIVATE)
        self._array = np.frombuffer(self._buffer, np.uint8)
        self._line_ends = np.empty(0, np.int64)
        self._size = self._stream_offset = 0
        self._target_size = MAX_CHUNK_BYTES
        self._is_at_eof = self._is_cr_terminated = False

    def fill_buffer(self) -> int:
        """Read from the stream, and return the number of buffered lines, which is 0 at its end.

        Raises:
            UserError: The file is binary, or a line exceeds `MAX_LINE_BYTES`.
        """
        start = self._size
        if not self._is_at_eof and start < self._target_size:
            self._size += self._stream.readinto(self._array[start : self._target_size].data)
            self._is_at_eof = self._size < self._target_size
            if not start and not self.line_count:
                self._inspect_head(self._buffer[: self._size])
            if self._is_cr_terminated:
                new_bytes = self._array[start : self._size]
                new_bytes[new_bytes == ord("\r")] = NEWLINE
            if self._is_at_eof and self._size and self._array[self._size - 1] != NEWLINE:
                self._array[self._size] = NEWLINE
                self._size += 1
        new_ends = find_line_ends(self._array[start : self._size], use_jit=not self._is_at_eof)
        self._line_ends = np.concatenate([self._line_ends, new_ends + start])
        self._check_line_lengths()
        return len(self._line_ends)

    def take_chunk(self, count: int) -> tuple[LineChunk, range]:
        """Remove the first `count` lines from the buffer, and return them with their line numbers."""
        size = int(self._line_ends[count - 1])
        # The last chunk cannot be reread from the file, because a line feed may have been appended to it.
        if isinstance(self._stream, UncompressedFile) and not (self._is_at_eof or self._is_cr_terminated):
            chunk = partial(_reread_lines, self._stream.path, self._stream_offset, size, count)
        else:
            chunk = partial(Lines, self._buffer[:size], self._line_ends[:count])
        self._buffer.move(0, size, self._size - size)
        self._line_ends = self._line_ends[count:] - size
        self._size -= size
        self._stream_offset += size
        self._target_size = min(max(size * _TARGET_CHUNK_LINES // count, MAX_LINE_BYTES + 1), MAX_CHUNK_BYTES)
        self.line_count += count
        return chunk, range(self.line_count - count + 1, self.line_count + 1)

    def __iter__(self) -> Iterator[tuple[LineChunk, range]]:
        while count := self.fill_buffer():
            yield self.take_chunk(count)

    def _check_line_lengths(self) -> None:
        start, window_size = 0, min(MAX_LINE_BYTES + 1, MAX_CHUNK_BYTES)
        while start + window_size <= self._size:
            if (end := self._buffer.rfind(b"\n", start, start + window_size)) < 0:
                line_number = self.line_count + 1 + int(np.count_nonzero(self._line_ends <= start))
                raise build_line_length_error(self.file_name, line_number)
            start = end + 1

    def _inspect_head(self, head: bytes) -> None:
        """Reject a file that is not text, and select the line terminator by the rule of `_split_lines`."""
        check_not_binary(head, self.file_name)
        _check_nul_density(head, self.file_name)
        self._is_cr_terminated = b"\n" not in head and b"\r" in head.rstrip()


def _reread_lines(path: Path, offset: int, size: int, line_count: int) -> Lines:
    """Read a chunk in a worker process. It is still in the page cache, which is cheaper than any IPC."""
    with path.open("rb") as file:
        file.seek(offset)
        lines = Lines.from_bytes(file.read(size), use_jit=True)
    if len(lines) != line_count or lines.ends[-1] != size:
        raise UserError(f"{path} changed while it was being read.")
    return lines
