"""The order in which pairs are divided into batches: by width, then by length difference, then at random.

The order determines every batch, so it must not change. It equals a seeded shuffle followed by a stable sort,
computed in 8 bytes for each pair.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from toxsieve.core.array_file import ArrayFile, iterate_chunk_slices, open_array_writer

_DIFFERENCE_BITS = 32


def write_length_order(path: Path, source_offsets: ArrayFile, target_offsets: ArrayFile) -> list[list[int]]:
    """Write the sorted indices of the pairs that have no empty side to `path`.

    Args:
        source_offsets: The offset of each source sentence, followed by the end of the last one.

    Returns:
        The value of `CorpusMetadata.width_counts`.
    """
    distinct_keys, width_counts = np.empty(0, np.int64), Counter[int]()
    for _, keys in _iterate_sort_keys(source_offsets, target_offsets):
        chunk_keys, key_counts = np.unique(keys, return_counts=True)
        distinct_keys = np.union1d(distinct_keys, chunk_keys)
        for key, key_count in zip(chunk_keys.tolist(), key_counts.tolist(), strict=True):
            width_counts[key >> _DIFFERENCE_BITS] += key_count

    # An entry has the rank of a pair's key in its high bits, and the pair's index in its low bits.
    index_bits = len(source_offsets).bit_length()
    assert index_bits + len(distinct_keys).bit_length() < 64
    entries, end = np.empty(width_counts.total(), np.int64), 0
    for indices, keys in _iterate_sort_keys(source_offsets, target_offsets):
        entries[end : end + len(keys)] = np.searchsorted(distinct_keys, keys) << index_bits | indices
        end += len(keys)
    np.random.default_rng(0).shuffle(entries)  # corpora are ordered by topic
    with open_array_writer(path, np.int64) as append_values:
        for start, stop in _sort_into_runs(entries, index_bits):
            append_values(entries[start:stop] & (1 << index_bits) - 1)
    return sorted(map(list, width_counts.items()))


def _iterate_sort_keys(*offsets_by_side: ArrayFile) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, in chunks, the indices of the pairs that have no empty side, and their sort keys."""
    for chunk in iterate_chunk_slices(len(offsets_by_side[0]) - 1):
        source, target = (np.diff(offsets[chunk.start : chunk.stop + 1]) for offsets in offsets_by_side)
        indices = np.flatnonzero(np.minimum(source, target))
        widths, differences = np.maximum(source, target) + 1, source - target + (1 << _DIFFERENCE_BITS - 1)
        yield chunk.start + indices, (widths << _DIFFERENCE_BITS | differences)[indices]


def _sort_into_runs(entries: np.ndarray, index_bits: int) -> np.ndarray:
    """Sort each chunk of `entries` by rank, stably and in place.

    Returns:
        The (start, stop) of each run of one rank, in the order that makes their concatenation a stable sort.
    """
    run_starts = [np.empty(0, np.int64)]
    for chunk in iterate_chunk_slices(len(entries)):
        ranks = entries[chunk] >> index_bits
        order = np.argsort(ranks.astype(np.min_scalar_type(ranks.max())), kind="stable")  # a radix sort
        entries[chunk] = entries[chunk][order]
        run_starts.append(chunk.start + np.flatnonzero(np.diff(ranks[order], prepend=-1)))
    boundaries = np.concatenate([*run_starts, [len(entries)]])
    order = np.argsort(entries[boundaries[:-1]] >> index_bits, kind="stable")
    return np.column_stack([boundaries[order], boundaries[order + 1]])
