"""`corpus_limit`: the choice of a fixed number of pairs from a corpus, by alignment score or at random.

Only eligible pairs compete: those that pass the reader, the fast cleaning steps and deduplication. A first
pass stores each pair's score on disk, so that memory does not depend on the limit.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from toxsieve.core.array_file import ArrayFile, iterate_chunk_slices, open_array_writer
from toxsieve.core.filesystem import create_temporary_path
from toxsieve.corpus.blocks import Block, DropReason
from toxsieve.filters.cleaning import Cleaner, HashSet64

_CANDIDATE_DTYPE = np.dtype([("score", np.float64), ("is_eligible", bool)])
_SAMPLE_SEED = 0

type _KeyChunks = Iterator[tuple[np.ndarray, np.ndarray]]
"""Pair indices and the key of each, in chunks."""


class LimitedCorpus(NamedTuple):
    """The pairs that a limit selects, and the counts of those that it omits."""

    mask: np.ndarray | None = None
    """Whether each pair of the corpus is selected. None selects the entire corpus."""
    ineligible_count: int = 0
    over_limit_count: int = 0
    """The eligible pairs that are not selected."""
    has_scores: bool = False
    """With a `mask`: whether any part of the corpus has scores, even one of which no pair is selected."""

    def select_blocks(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield the selected pairs of the corpus's `blocks`, and stop reading after the last of them."""
        if self.mask is None:
            yield from blocks
            return
        start_index, remaining_count = 0, int(np.count_nonzero(self.mask))
        for block in blocks:
            if selected := block.select(self.mask[start_index : start_index + len(block)]):
                yield selected
            start_index += len(block)
            if not (remaining_count := remaining_count - len(selected)):
                return


def limit_corpus(
    blocks: Iterable[Block], cleaner: Cleaner, limit: int, scratch_directory: Path
) -> LimitedCorpus:
    """Select `limit` eligible pairs of `blocks`, or the entire corpus if it has no more than that.

    Scored pairs are taken by decreasing score, and unscored pairs at random. A corpus with both gives each
    group its proportional share of `limit`. Ties are broken at random, with a fixed seed.
    """
    with create_temporary_path(scratch_directory / "candidates.npy") as path:
        eligible_count, scored_count, has_scores = _write_candidates(path, blocks, cleaner)
        if eligible_count <= limit:
            return LimitedCorpus()
        scored_share = -(-limit * scored_count // eligible_count)
        mask = _select_candidates(ArrayFile(path), scored_share, limit - scored_share)
    return LimitedCorpus(mask, len(mask) - eligible_count, eligible_count - limit, has_scores)


def _write_candidates(path: Path, blocks: Iterable[Block], cleaner: Cleaner) -> tuple[int, int, bool]:
    """Write a `_CANDIDATE_DTYPE` for each pair of `blocks`.

    Returns:
        The number of eligible pairs, the number of those with a score, and whether any block has scores.
    """
    seen_pairs, eligible_count, scored_count, has_scores = HashSet64(), 0, 0, False
    with open_array_writer(path, _CANDIDATE_DTYPE) as append_values:
        for block in blocks:
            result = cleaner.apply_fast_steps(block)
            candidates = np.empty(len(block), _CANDIDATE_DTYPE)
            candidates["score"] = np.nan if block.scores is None else block.scores
            is_eligible = (result.reasons == DropReason.KEPT) & ~result.find_duplicates(seen_pairs)
            candidates["is_eligible"] = is_eligible
            append_values(candidates)
            eligible_count += int(np.count_nonzero(is_eligible))
            scored_count += int(np.count_nonzero(is_eligible & ~np.isnan(candidates["score"])))
            has_scores |= block.scores is not None
    return eligible_count, scored_count, has_scores


def _select_candidates(candidates: ArrayFile, scored_count: int, unscored_count: int) -> np.ndarray:
    """Return a mask of the `scored_count` best scored `candidates`, and `unscored_count` unscored ones."""

    def iterate_keys(matches: Callable[[np.ndarray], np.ndarray], is_random: bool) -> _KeyChunks:
        """Yield the eligible pairs whose score `matches`, with a random key or else the negated score."""
        rng = np.random.default_rng(_SAMPLE_SEED)
        for chunk in iterate_chunk_slices(len(candidates)):
            values = candidates[chunk]
            keys = rng.random(len(values)) if is_random else -values["score"]
            indices = np.flatnonzero(values["is_eligible"] & matches(values["score"]))
            yield chunk.start + indices, keys[indices]

    mask = np.zeros(len(candidates), bool)
    if scored_count:
        iterate_scores = partial(iterate_keys, lambda scores: ~np.isnan(scores), is_random=False)
        threshold, tie_count = _mark_below_threshold(mask, iterate_scores, scored_count)
        _mark_lowest(mask, partial(iterate_keys, partial(np.equal, -threshold), is_random=True), tie_count)
    if unscored_count:
        _mark_lowest(mask, partial(iterate_keys, np.isnan, is_random=True), unscored_count)
    return mask


def _mark_lowest(mask: np.ndarray, iterate_keys: Callable[[], _KeyChunks], count: int) -> None:
    """Set `mask` at the `count` lowest keys. Of equal keys, the first are taken."""
    threshold, tie_count = _mark_below_threshold(mask, iterate_keys, count)
    for indices, keys in iterate_keys():
        tied_indices = indices[keys == threshold][:tie_count]
        mask[tied_indices] = True
        tie_count -= len(tied_indices)


def _mark_below_threshold(
    mask: np.ndarray, iterate_keys: Callable[[], _KeyChunks], count: int
) -> tuple[float, int]:
    """Set `mask` at the keys below the `count`-th lowest. Return that key, and the remainder of `count`."""
    all_keys, end = np.empty(len(mask)), 0
    for _, keys in iterate_keys():
        all_keys[end : end + len(keys)] = keys
        end += len(keys)
    all_keys[:end].partition(count - 1)
    threshold = float(all_keys[count - 1])
    for indices, keys in iterate_keys():
        lower_indices = indices[keys < threshold]
        mask[lower_indices] = True
        count -= len(lower_indices)
    return threshold, count
