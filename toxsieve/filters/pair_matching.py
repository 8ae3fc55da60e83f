"""Multiset matching of an external corpus against the main corpus, by the 64-bit hash of each pair."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from toxsieve.core.array_file import open_array_writer
from toxsieve.core.filesystem import create_temporary_path
from toxsieve.corpus.blocks import Block
from toxsieve.filters.cleaning import LineFeatures, compute_line_features, compute_pair_hashes
from toxsieve.text.lines import Lines

_IN_MAIN, _CLEAN_IN_MAIN, _SEEN = 1, 2, 4
_IS_GRAPHIC_ASCII = np.array([ord(" ") < byte < 0x80 for byte in range(256)])


def compute_stripped_pair_hashes(block: Block) -> np.ndarray:
    """Return a hash of each pair that ignores leading and trailing white space, which many tools strip."""
    return compute_pair_hashes(*map(_compute_stripped_features, (block.src, block.tgt)))


def _compute_stripped_features(lines: Lines) -> LineFeatures:
    features = compute_line_features(lines)
    first_bytes, last_bytes = lines.array[lines.starts], lines.array.take(lines.ends - 2, mode="clip")
    indices = np.flatnonzero(~(_IS_GRAPHIC_ASCII[first_bytes] & _IS_GRAPHIC_ASCII[last_bytes]))
    texts = zip(indices.tolist(), lines.get_strings(indices), strict=True)
    if stripped_texts := {index: stripped for index, text in texts if (stripped := text.strip()) != text}:
        stripped_features = compute_line_features(Lines.from_strings(stripped_texts.values()))
        features.exact_hashes[list(stripped_texts)] = stripped_features.exact_hashes
    return features


class PairMatcher:
    """Matches each occurrence of a pair in an external corpus with at most one in the main corpus.

    Offer the whole main corpus with `match_main_pairs`, and then the external corpus, in its original order,
    with `classify_external_pairs`. It takes 13 bytes for each external pair, and none for a main pair.
    """

    def __init__(self, external_hashes: Iterable[np.ndarray], scratch_directory: Path) -> None:
        # Through a file, because a concatenation would hold the hashes twice.
        with create_temporary_path(scratch_directory / "hashes.npy") as path:
            with open_array_writer(path, np.uint64) as append_values:
                for hashes in external_hashes:
                    append_values(hashes)
            self._hashes = np.load(path)
        self._hashes.sort()
        # These arrays have a hash's value at the index of its first occurrence in `_hashes`.
        self._match_counts = np.zeros(len(self._hashes), np.uint32)
        self._flags = np.zeros(len(self._hashes), np.uint8)

    def match_main_pairs(self, hashes: np.ndarray, is_clean: np.ndarray) -> np.ndarray:
        """Return a mask of the clean pairs for which the external corpus has an unmatched occurrence."""
        indices, occurrence_counts = self._find_hashes(hashes)
        self._flags[indices[occurrence_counts > 0]] |= _IN_MAIN
        is_matched = is_clean & (occurrence_counts > 0)
        indices, occurrence_counts = indices[is_matched], occurrence_counts[is_matched]
        self._flags[indices] |= _CLEAN_IN_MAIN
        is_available = self._match_counts[indices] + _count_earlier_occurrences(indices) < occurrence_counts
        np.add.at(self._match_counts, indices[is_available], np.uint32(1))
        is_matched[is_matched] = is_available
        return is_matched

    def classify_external_pairs(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return three masks: matched pairs, pairs in the main corpus, and pairs that are clean there."""
        indices, _ = self._find_hashes(hashes)
        is_matched = _count_earlier_occurrences(indices) < self._match_counts[indices]
        np.subtract.at(self._match_counts, indices[is_matched], np.uint32(1))
        flags = self._flags[indices]
        return is_matched, flags & _IN_MAIN > 0, flags & _CLEAN_IN_MAIN > 0

    def add_and_find_duplicates(self, hashes: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Like the method of `HashSet64`, for external `hashes` only, and without more memory."""
        indices, is_duplicate = self._find_hashes(hashes[mask])[0], mask.copy()
        is_duplicate[mask] = (self._flags[indices] & _SEEN > 0) | (_count_earlier_occurrences(indices) > 0)
        self._flags[indices] |= _SEEN
        return is_duplicate

    def _find_hashes(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first index of each of `hashes` among the external ones, and its occurrence count."""
        order = np.argsort(hashes)  # a search for sorted values has far fewer cache misses
        starts, ends = np.empty((2, len(hashes)), np.intp)
        starts[order] = np.searchsorted(self._hashes, hashes[order], "left")
        ends[order] = np.searchsorted(self._hashes, hashes[order], "right")
        return starts, ends - starts


def _count_earlier_occurrences(values: np.ndarray) -> np.ndarray:
    """Return, for each of `values`, the number of equal values before it."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), np.intp)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
