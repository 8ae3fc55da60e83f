"""The pairs that only one arm has: their packed corpus, and their distribution over the updates.

Each update keeps the shared pairs that it has in every other arm, and gains an equal share of the added
pairs, so that one epoch of the main corpus is also one epoch of these.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from toxsieve.train.dataset import BatchSampler, CorpusMetadata, PackedCorpus, PaddedBatch

_DIRECTORY_NAME = "added"


def get_added_directory(selection: Path) -> Path:
    """Return the `PackedCorpus` directory of an arm's added pairs. It exists only if there are some."""
    return selection / _DIRECTORY_NAME


def count_added_pairs(selection: Path, max_length: int) -> tuple[int, int]:
    """Return how many non-empty pairs `selection` adds within `max_length`, and how many exceed it."""
    if not (directory := get_added_directory(selection)).exists():
        return 0, 0
    width_counts = CorpusMetadata.read(directory).width_counts
    within_count = sum(pair_count for width, pair_count in width_counts if width - 1 <= max_length)
    return within_count, sum(pair_count for _, pair_count in width_counts) - within_count


class ConcatenatedCorpus:
    """The main corpus followed by the added pairs. A batch has indices of only one of the two."""

    def __init__(self, main: PackedCorpus, added: PackedCorpus) -> None:
        self._main, self._added = main, added

    def get_padded_batch(self, indices: np.ndarray) -> PaddedBatch:
        if indices[0] < self._main.pair_count:
            return self._main.get_padded_batch(indices)
        return self._added.get_padded_batch(indices - self._main.pair_count)


class MixedSampler:
    """The updates of the sampler `main`, each extended by its share of the non-empty sampler `added`."""

    def __init__(self, main: BatchSampler, added: BatchSampler) -> None:
        self._main, self._added = main, added
        self.corpus = ConcatenatedCorpus(main.corpus, added.corpus)

    def iterate_updates(
        self, mask: np.ndarray, seed: int, start: int = 0
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Like `BatchSampler.iterate_updates`, with indices of `corpus`."""
        if not len(self._main):
            return self._main.iterate_updates(mask, seed, start)  # raises the error about model.max_length
        updates = zip(
            self._main.iterate_masked_updates(mask, seed, start),
            self._iterate_shares(seed, start),
            strict=True,
        )
        return ((position, shared + added) for (position, shared), added in updates if shared or added)

    def _iterate_shares(self, seed: int, start: int) -> Iterator[list[np.ndarray]]:
        """Yield the added batches of each update. A batch is divided among the updates that it spans."""
        # Offsets are integers, in units of which an added batch has `batch_units`.
        batch_units, update_units = len(self._main), self._main.batches_per_update * len(self._added)
        first_batch, offset = divmod(start * update_units, batch_units)
        share, missing_units = [], update_units
        for index in self._added.iterate_batch_indices(seed, first_batch):
            batch = self._added[index] + self._main.corpus.pair_count
            while offset < batch_units:
                end_offset = min(batch_units, offset + missing_units)
                start_row, end_row = (
                    (len(batch) * units + batch_units // 2) // batch_units for units in (offset, end_offset)
                )
                if start_row < end_row:
                    share.append(batch[start_row:end_row])
                missing_units, offset = missing_units - (end_offset - offset), end_offset
                if not missing_units:
                    yield share
                    share, missing_units = [], update_units
            offset = 0
