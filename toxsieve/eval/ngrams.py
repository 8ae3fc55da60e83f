"""Vectorized n-gram matching between outputs and their references, for chrF and BLEU."""

from collections.abc import Iterator, Sequence
from itertools import chain, count

import numpy as np

_SEGMENTS_PER_CHUNK = 100  # few enough for the arrays to fit in the CPU cache


def iterate_chunks(
    outputs: Sequence[str], reference_sets: Sequence[Sequence[str]]
) -> Iterator[tuple[slice, list[str]]]:
    """Yield each chunk's slice of the segments, and its texts: the outputs, then each reference set's.

    Raises:
        ValueError: `outputs` and one of `reference_sets` differ in length.
    """
    for references in reference_sets:
        if len(outputs) != len(references):
            raise ValueError(f"{len(outputs)} outputs for {len(references)} references")
    for start in range(0, len(outputs), _SEGMENTS_PER_CHUNK):
        chunk = slice(start, start + _SEGMENTS_PER_CHUNK)
        yield chunk, [text for texts in (outputs, *reference_sets) for text in texts[chunk]]


def encode_characters(texts: Sequence[str]) -> np.ndarray:
    """Return the code points of the concatenation of `texts`."""
    return np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)


def encode_tokens(token_lists: Sequence[Sequence[str]]) -> np.ndarray:
    """Return the concatenation of `token_lists` as integers that are equal for equal tokens."""
    return np.fromiter(map(dict[str, int]().setdefault, chain(*token_lists), count()), np.int64)


def count_ngram_matches(symbols: np.ndarray, lengths: np.ndarray, max_order: int) -> Iterator[np.ndarray]:
    """Yield, for each order, the number of n-grams of each output that a reference has.

    The count of an n-gram is clipped to its highest count in any one reference of the segment.

    Args:
        symbols: The concatenated texts of a chunk, as integers below 2**32.
        lengths: The length of each text, of shape (1 + references, segments). Row 0 is the outputs'.
    """
    side_count, segment_count = lengths.shape
    text_lengths = lengths.ravel()
    sides, segments = (
        np.repeat(indices, text_lengths) for indices in np.indices(lengths.shape).reshape(2, -1)
    )
    remaining_lengths = np.repeat(np.cumsum(text_lengths), text_lengths) - np.arange(len(symbols))
    # The start offset of each n-gram, and an ID that is unique to its content and its segment.
    starts, ngram_ids = np.arange(len(symbols)), segments
    for order in range(max_order):
        keys = ngram_ids << 32 | symbols[starts + order]
        permutation = keys.argsort()
        starts, is_first = starts[permutation], np.diff(keys[permutation], prepend=-1) != 0
        ngram_ids, first_starts = is_first.cumsum() - 1, starts[is_first]
        id_count = len(first_starts)
        flat_counts = np.bincount(sides[starts] * id_count + ngram_ids, minlength=side_count * id_count)
        side_counts = flat_counts.reshape(side_count, id_count)
        match_counts = np.minimum(side_counts[0], side_counts[1:].max(axis=0))
        yield np.bincount(segments[first_starts], match_counts, segment_count)
        # Only a matching n-gram can be the prefix of a longer matching one.
        extensible = np.flatnonzero((match_counts > 0)[ngram_ids] & (remaining_lengths[starts] > order + 1))
        starts, ngram_ids = starts[extensible], ngram_ids[extensible]
