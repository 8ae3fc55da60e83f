"""The splits of a corpus: a bottom-k sample for validation and testing, and a mask for each training set."""

from pathlib import Path

import numpy as np

from toxsieve.core.array_file import ArrayFile
from toxsieve.core.filesystem import wrap_corruption_errors, write_array

HELD_OUT_SPLITS = ("valid", "heldout")


def get_split_path(partitions: Path, split: str, side: str) -> Path:
    """Return the text file of one of `HELD_OUT_SPLITS`, and a `side` ("src" or "tgt"), of a corpus."""
    return partitions / f"{split}.{side}"


class SelectionMask:
    """The mask file of a select stage: one bool for each pair of the corpus, True if the arm keeps it."""

    _FILENAME = "mask.npy"

    @classmethod
    def read(cls, directory: Path) -> np.ndarray:
        """Return the mask in `directory`, memory-mapped. Raise UserError if the file is corrupt."""
        with wrap_corruption_errors(directory / cls._FILENAME) as path:
            return np.load(path, mmap_mode="r")

    @classmethod
    def open_file(cls, directory: Path) -> ArrayFile:
        """Like `read`, for a sequential pass: the slices that were read do not stay in memory."""
        with wrap_corruption_errors(directory / cls._FILENAME) as path:
            return ArrayFile(path)

    @classmethod
    def write(cls, directory: Path, mask: np.ndarray) -> None:
        write_array(directory / cls._FILENAME, mask)


class BottomKSampler:
    """Keeps the rows with the `size` lowest distinct keys of a stream, and the first row of a repeated key.

    With random or hashed keys this is a uniform sample, whatever the order and length of the stream. Keys are
    offered before rows are added, so that only the rows that can enter the sample need to be built.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._lowest_keys = np.empty(0)
        self._batches: list[tuple[np.ndarray, np.ndarray]] = []

    def find_candidates(self, keys: np.ndarray) -> np.ndarray:
        """Return a mask of the `keys` that are low enough to enter the sample now."""
        if len(self._lowest_keys) < self._size:
            return np.ones(len(keys), bool)
        return keys <= self._lowest_keys[-1]

    def offer_keys(self, keys: np.ndarray, mask: np.ndarray | bool = True) -> np.ndarray:
        """Register the `keys` that `mask` selects, and return a mask of those to pass to `add_rows`."""
        new_keys = keys[self.find_candidates(keys) & mask]
        self._lowest_keys = np.union1d(self._lowest_keys.astype(keys.dtype), new_keys)[: self._size]
        return self.find_candidates(keys) & mask

    def add_rows(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """Add one of `rows` for each of `keys`. `rows` may have any dtype, and may be empty."""
        self._batches.append((keys, rows))
        if sum(len(batch_keys) for batch_keys, _ in self._batches) > 1.5 * self._size:
            self._merge_batches()

    def get_rows(self) -> np.ndarray:
        """Return the sample in increasing order of key. `add_rows` must have been called."""
        self._merge_batches()
        return self._batches[0][1]

    def _merge_batches(self) -> None:
        keys, rows = map(np.concatenate, zip(*self._batches, strict=True))
        indices = np.unique(keys, return_index=True)[1][: self._size]
        self._batches = [(keys[indices], rows[indices])]
