"""One-dimensional arrays on disk, read and written in parts so that memory is independent of their length.

A memory map is not sufficient. Each page that was accessed stays in the resident set, with its neighbors, and
a scheduler that enforces its memory limit on the resident set size kills the job.
"""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import DTypeLike

from toxsieve.core.jit import jit_kernel, prefetch_file_range, read_file_range

CHUNK_LENGTH = 1 << 20
"""The number of elements that a pass over an array processes at a time."""
MAX_LOADED_BYTES = 32 << 20
"""`ArrayFile.read_rows` loads a file of at most this size into memory."""


def iterate_chunk_slices(length: int) -> Iterator[slice]:
    """Yield the consecutive slices of at most `CHUNK_LENGTH` elements that cover an array of `length`."""
    return (slice(start, min(start + CHUNK_LENGTH, length)) for start in range(0, length, CHUNK_LENGTH))


class ArrayFile:
    """A read-only array in a .npy file or, if `dtype` is given, in a file without a header.

    Raises:
        ValueError: The .npy file is truncated or invalid.
    """

    def __init__(self, path: Path, dtype: DTypeLike | None = None) -> None:
        # The map only parses the header and checks the file size. None of its pages is accessed.
        mapped = np.load(path, mmap_mode="r") if dtype is None else np.memmap(path, dtype, "r")
        self.path, self.dtype = path, mapped.dtype
        self._length, self._header_size = len(mapped), mapped.offset
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index_range: slice) -> np.ndarray:
        """Return a copy of the consecutive elements in `index_range`.

        Raises:
            EOFError: The file was truncated after it was opened.
        """
        start, stop, step = index_range.indices(self._length)
        assert step == 1
        values = np.empty(max(0, stop - start), self.dtype)
        buffer, offset = values.view(np.uint8), self._header_size + start * self.dtype.itemsize
        while len(buffer):
            if not (byte_count := read_file_range(self._descriptor, buffer, offset)):
                raise EOFError(f"{self.path} is truncated at byte {offset}.")
            buffer, offset = buffer[byte_count:], offset + byte_count
        return values

    def read_rows(self, starts: np.ndarray, width: int) -> np.ndarray:
        """Return `width` elements from each of `starts`. Those past the array's end are undefined."""
        if self._length * self.dtype.itemsize <= MAX_LOADED_BYTES:
            return self._loaded_values.take(starts[:, None] + np.arange(width), mode="clip")
        rows = np.zeros((len(starts), width), self.dtype)
        offsets = self._header_size + starts.astype(np.int64) * self.dtype.itemsize
        # A short read is the end of the array, an interruption or an I/O error. A slice handles all three.
        for index in np.flatnonzero(_read_rows_kernel(self._descriptor, offsets, rows.view(np.uint8))):
            values = self[starts[index] : starts[index] + width]
            rows[index, : len(values)] = values
        return rows

    @cached_property
    def _loaded_values(self) -> np.ndarray:
        return self[:]


@jit_kernel
def _read_rows_kernel(descriptor: int, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Fill each of the byte `rows` from its file offset, and return a mask of the incomplete rows.

    Compiled, because a Python loop would contend for the GIL with the training thread at each system call.
    """
    for offset in offsets:  # so that the reads of pages that are not cached run concurrently
        prefetch_file_range(descriptor, offset, rows.shape[1])
    is_incomplete = np.empty(len(offsets), np.bool_)
    for index in range(len(offsets)):
        is_incomplete[index] = read_file_range(descriptor, rows[index], offsets[index]) != rows.shape[1]
    return is_incomplete


@contextmanager
def open_array_writer(path: Path, dtype: DTypeLike) -> Iterator[Callable[[np.ndarray], object]]:
    """Yield a function that appends to the array at `path`. The file equals that of `numpy.save`."""
    dtype = np.dtype(dtype)
    header = {"descr": npy_format.dtype_to_descr(dtype), "fortran_order": False}
    with path.open("wb") as stream:
        npy_format.write_array_header_1_0(stream, header | {"shape": (0,)})
        header_size = stream.tell()
        yield lambda values: stream.write(np.ascontiguousarray(values, dtype).view(np.uint8).data)
        length = (stream.tell() - header_size) // dtype.itemsize
        stream.seek(0)  # NumPy pads the header, so that its size is independent of the length
        npy_format.write_array_header_1_0(stream, header | {"shape": (length,)})
