"""`Lines`: many lines of UTF-8 text in one buffer, so that a `str` is created only where it is needed."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from toxsieve.core.jit import compare_64_bytes, count_trailing_zeros, jit_kernel
from toxsieve.errors import UserError
from toxsieve.text.encodings import build_decoding_error

NEWLINE = ord("\n")
MAX_LINE_BYTES = 1 << 20
"""The maximum length of a line of a corpus, excluding its line feed."""
_JIT_MIN_BYTES = 1 << 20
"""Below this size, loading the JIT kernel can take longer than it saves."""
_ARROW_MIN_BYTES = 1 << 18
"""Arrow validates UTF-8 up to ten times as fast as Python, but below this size its import costs more."""

_IS_BLANK_PREFIX = np.zeros((256, 256), bool)
"""Indexed by the first two bytes of a line: whether they can start a white space character."""
_IS_BLANK_PREFIX[: ord(" ") + 1] = True
_IS_BLANK_PREFIX[[0xC2, 0xC2, 0xE1, 0xE2, 0xE2, 0xE3], [0x85, 0xA0, 0x9A, 0x80, 0x81, 0x80]] = True
_IS_BLANK_FIRST_BYTE = _IS_BLANK_PREFIX.any(axis=1).tobytes()


def find_line_ends(data: np.ndarray, use_jit: bool = False) -> np.ndarray:
    """Return the offset after each line feed in the bytes `data`.

    Args:
        use_jit: Use the JIT kernel even if `data` is small, because many more calls will follow.
    """
    if len(data) <= _JIT_MIN_BYTES and not use_jit:
        return np.flatnonzero(data == NEWLINE) + 1
    ends = np.empty(len(data) // 32 + 1, np.int64)
    if (line_count := _scan_line_ends(data, ends)) > len(ends):
        _scan_line_ends(data, ends := np.empty(line_count, np.int64))
    return ends[:line_count]


@jit_kernel
def _scan_line_ends(data: np.ndarray, ends: np.ndarray) -> int:
    """Return the number of line feeds. `ends` receives their offsets, and is valid only if all fit."""
    line_count, last_index, vectorized_size = 0, len(ends) - 1, len(data) // 64 * 64
    for start in range(0, vectorized_size, 64):
        bits = compare_64_bytes(data, start, NEWLINE)
        while bits:
            ends[np.uint64(min(line_count, last_index))] = start + count_trailing_zeros(bits) + 1
            line_count, bits = line_count + 1, bits & (bits - np.uint64(1))
    for offset in range(vectorized_size, len(data)):
        if data[offset] == NEWLINE:
            ends[min(line_count, last_index)] = offset + 1
            line_count += 1
    return line_count


@dataclass(frozen=True)
class Lines:
    """An immutable sequence of lines. A `mask` parameter is a Boolean array with one element per line."""

    data: bytes
    """The concatenated lines, each terminated by a line feed."""
    ends: np.ndarray
    """The offset after each line feed."""

    @classmethod
    def from_bytes(cls, data: bytes, use_jit: bool = False) -> Self:
        """Index `data`, which must be empty or end in a line feed. `use_jit` is as for `find_line_ends`."""
        return cls(data, find_line_ends(np.frombuffer(data, np.uint8), use_jit))

    @classmethod
    def from_strings(cls, texts: Iterable[str]) -> Self:
        """Return one line for each of `texts`. A line break inside a text becomes a space."""
        lines = [text.replace("\r\n", " ").replace("\n", " ") if "\n" in text else text for text in texts]
        return cls.from_bytes("\n".join([*lines, ""]).encode(errors="surrogatepass"))

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def array(self) -> np.ndarray:
        """`data` as a read-only uint8 array."""
        return np.frombuffer(self.data, np.uint8)

    @property
    def starts(self) -> np.ndarray:
        """The offset of each line."""
        return self._boundaries[:-1]

    @cached_property
    def _boundaries(self) -> np.ndarray:
        return np.concatenate(([0], self.ends))

    @cached_property
    def _first_bytes(self) -> np.ndarray:
        return self.array.take(self.starts)

    def to_strings(self, errors: str = "strict") -> list[str]:
        """Decode all lines, without their line feeds. `errors` is a codec error handler."""
        return str(self.data, "utf-8", errors).split("\n")[:-1]

    def get_strings(self, indices: np.ndarray) -> list[str]:
        """Decode only the lines at `indices`."""
        spans = zip(self.starts[indices].tolist(), self.ends[indices].tolist(), strict=True)
        return [self.data[start : end - 1].decode() for start, end in spans]

    def select_slices(self, mask: np.ndarray) -> list[memoryview]:
        """Return a view of `data` for each run of consecutive lines in `mask`."""
        padded_mask = np.concatenate(([False], mask, [False]))
        offsets = self._boundaries[np.flatnonzero(padded_mask[1:] != padded_mask[:-1])].tolist()
        view = memoryview(self.data)
        return [view[start:end] for start, end in zip(offsets[::2], offsets[1::2], strict=True)]

    def select_bytes(self, mask: np.ndarray) -> bytes:
        return self.data if mask.all() else b"".join(self.select_slices(mask))

    def select(self, mask: np.ndarray) -> "Lines":
        indices = np.flatnonzero(mask)
        return Lines(self.select_bytes(mask), np.cumsum(self.ends[indices] - self.starts[indices]))

    def find_blank(self) -> np.ndarray:
        """Return a mask of the lines that are empty or contain only white space."""
        is_blank = np.frombuffer(bytearray(self._first_bytes.data).translate(_IS_BLANK_FIRST_BYTE), bool)
        if len(candidates := np.flatnonzero(is_blank)):
            second_bytes = self.array.take(self.starts[candidates] + 1, mode="clip")
            is_blank[candidates] = _IS_BLANK_PREFIX[self._first_bytes[candidates], second_bytes]
            candidates = candidates[is_blank[candidates]]
            is_blank[candidates] = [not text.strip() for text in self.get_strings(candidates)]
        return is_blank

    def strip_cr_and_bom(self) -> "Lines":
        """Remove the CR of each CRLF, and a BOM at the start of any line, as in concatenated files."""
        data = self.data.replace(b"\r\n", b"\n") if b"\r" in self.data else self.data
        if (self._first_bytes == BOM_UTF8[0]).any():
            data = data.removeprefix(BOM_UTF8).replace(b"\n" + BOM_UTF8, b"\n")
        return self if len(data) == len(self.data) else Lines.from_bytes(data)

    def check_lengths(self, file_name: str, line_numbers: np.ndarray) -> None:
        """Raise UserError if a line exceeds `MAX_LINE_BYTES`."""
        max_size = MAX_LINE_BYTES + 1
        if len(self.data) > max_size and (is_too_long := self.ends - self.starts > max_size).any():
            raise build_line_length_error(file_name, line_numbers[is_too_long][0])

    def validate_utf8(
        self, file_name: str, line_numbers: Sequence[int] | np.ndarray, replace_invalid: bool
    ) -> tuple["Lines", list[int]]:
        """Return the lines with U+FFFD in place of invalid UTF-8, and the indices of the lines that had any.

        Raises:
            UserError: A line is invalid, and `replace_invalid` is false.
        """
        if _is_utf8(self.data):
            return self, []
        invalid_indices = [index for index, line in enumerate(self.data.split(b"\n")) if not _is_utf8(line)]
        if not replace_invalid:
            raise build_decoding_error(file_name, line_numbers[invalid_indices[0]])
        return Lines.from_bytes(self.data.decode(errors="replace").encode()), invalid_indices


def _is_utf8(data: bytes) -> bool:
    try:
        if len(data) < _ARROW_MIN_BYTES:
            data.decode()
        elif not data.isascii():
            import pyarrow as pa

            buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
            pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except ValueError:
        return False
    return True


def build_line_length_error(file_name: str, line_number: int) -> UserError:
    return UserError(f"{file_name}, line {line_number}: longer than 1 MB. Expected one sentence per line.")
