"""The packed training corpus on disk, and the batch sampler over it.

The corpus stays on disk, and each batch reads only its own pairs. The batches of each update depend on the
seed, but not on the arm or the number of ranks.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path
from typing import Annotated, NamedTuple, Protocol, Self

import numpy as np

from toxsieve.core.array_file import ArrayFile, iterate_chunk_slices, open_array_writer
from toxsieve.core.filesystem import read_json, write_json
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import UserError
from toxsieve.train.length_order import write_length_order
from toxsieve.train.settings import ModelSettings
from toxsieve.train.tokenizer import EOS, PAD, SIDES

TRAIN_SPLIT, VALIDATION_SPLIT = "train", "valid"
"""The subdirectories of the output of `pack_corpus`. Each is a `PackedCorpus`."""
_METADATA_FILENAME, _ORDER_FILENAME = "corpus.json", "order.npy"

type FlatSentences = tuple[np.ndarray, np.ndarray]
"""The concatenated IDs of some sentences, and the length of each sentence."""
type PaddedBatch = tuple[np.ndarray, np.ndarray]
"""Source and target token IDs, one row per pair, terminated by EOS and right-padded."""


class CorpusMetadata(NamedTuple):
    """The description of a packed corpus."""

    dtype: Annotated[str, Stored("dtype")]
    """The NumPy type of the token IDs."""
    width_counts: Annotated[list[list[int]], Stored("widths")]
    """(width, pair count), by increasing width. The width is the length of the longer side, with EOS."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        return from_record(cls, read_json(directory / _METADATA_FILENAME))

    def write(self, directory: Path) -> None:
        write_json(directory / _METADATA_FILENAME, to_record(self))


def flatten_sentences(sentences: list[list[int]]) -> FlatSentences:
    lengths = np.fromiter(map(len, sentences), np.int32, len(sentences))
    return np.fromiter(chain.from_iterable(sentences), np.int32, int(lengths.sum())), lengths


def expand_ids(sentences: FlatSentences, expansions: FlatSentences) -> FlatSentences:
    """Return `sentences` with each ID `i` replaced by the IDs of sentence `i` of `expansions`."""
    (ids, lengths), (table, sizes) = sentences, expansions
    ids = ids.astype(np.intp)  # otherwise each lookup converts them
    starts, id_sizes = np.cumsum(sizes) - sizes, sizes[ids]
    if (id_sizes == 1).all():
        return table[starts[ids]], lengths
    offsets = np.concatenate([[0], np.cumsum(id_sizes)])
    indices = np.repeat(starts[ids] - offsets[:-1], id_sizes)
    indices += np.arange(len(indices))
    return table[indices], np.diff(offsets[np.cumsum(lengths)], prepend=0)


def get_id_dtype(vocabulary_size: int) -> np.dtype:
    return np.dtype(np.uint16 if vocabulary_size <= 2**16 else np.int32)


def _get_side_paths(directory: Path, side: str) -> tuple[Path, Path]:
    """Return the paths of a side's token IDs and of its sentence offsets."""
    return directory / f"{side}.ids", directory / f"{side}.starts.npy"


def write_packed_corpus(
    directory: Path, vocabulary_size: int, sources: Iterable[FlatSentences], targets: Iterable[FlatSentences]
) -> None:
    """Create `directory` and write a `PackedCorpus` to it, from chunks of token IDs without EOS.

    A pair with an empty side keeps its index, but is in no batch.
    """
    directory.mkdir()
    dtype, offsets_by_side = get_id_dtype(vocabulary_size), []
    for side, chunks in zip(SIDES, (sources, targets), strict=True):
        ids_path, offsets_path = _get_side_paths(directory, side)
        with ids_path.open("wb") as stream, open_array_writer(offsets_path, np.int64) as append_offsets:
            append_offsets(np.zeros(1, np.int64))
            token_count = 0
            for ids, lengths in chunks:
                stream.write(ids.astype(dtype).tobytes())
                append_offsets(token_count + np.cumsum(lengths, dtype=np.int64))
                token_count += len(ids)
            stream.write(bytes(dtype.itemsize))  # an empty file cannot be memory-mapped
        offsets_by_side.append(ArrayFile(offsets_path))
    # Sorted here, once, instead of in every training process.
    width_counts = write_length_order(directory / _ORDER_FILENAME, *offsets_by_side)
    CorpusMetadata(dtype.str, width_counts).write(directory)


class PairOrder:
    """The order of a packed corpus's pairs. It opens neither the token IDs nor the sentence offsets.

    Attributes:
        sorted_indices: The indices of the pairs that have no empty side, by increasing width.
        width_counts: The run-length encoding of those widths. See `CorpusMetadata`.
    """

    def __init__(self, directory: Path) -> None:
        self._dtype, self.width_counts = CorpusMetadata.read(directory)
        self.sorted_indices = ArrayFile(directory / _ORDER_FILENAME)

    def count_by_length(self, mask: np.ndarray, max_length: int) -> tuple[int, int]:
        """Return how many non-empty pairs in `mask` are within `max_length`, and how many exceed it."""
        boundary = sum(pair_count for width, pair_count in self.width_counts if width - 1 <= max_length)
        within_count = selected_count = 0
        for chunk in iterate_chunk_slices(len(self.sorted_indices)):
            is_selected = mask[self.sorted_indices[chunk]]
            within_count += int(np.count_nonzero(is_selected[: max(0, boundary - chunk.start)]))
            selected_count += int(np.count_nonzero(is_selected))
        return within_count, selected_count - within_count


class BatchSource(Protocol):
    def get_padded_batch(self, indices: np.ndarray) -> PaddedBatch: ...


class PackedCorpus(PairOrder):
    """A corpus of token IDs on disk. Opening a truncated one raises `UserError`.

    Attributes:
        pair_count: The number of pairs, including those with an empty side.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._sides = []
        for ids_path, offsets_path in (_get_side_paths(directory, side) for side in SIDES):
            ids, offsets = ArrayFile(ids_path, self._dtype), ArrayFile(offsets_path)
            if len(ids) != offsets[-1:].item() + 1:  # the stages of release 0.1.0 have no recorded file sizes
                raise UserError(f"{ids_path} is truncated. Remove {directory.parent} and run again.")
            self._sides.append((ids, offsets))
        self.pair_count = len(offsets) - 1

    def get_padded_batch(self, indices: np.ndarray) -> PaddedBatch:
        return _pad_sentences(*self._sides[0], indices), _pad_sentences(*self._sides[1], indices)


def _pad_sentences(ids: ArrayFile, offsets: ArrayFile, indices: np.ndarray) -> np.ndarray:
    starts, ends = offsets.read_rows(indices, 2).T
    lengths = ends - starts
    columns = np.arange(lengths.max() + 1)
    tokens = ids.read_rows(starts, len(columns)).astype(np.int64)
    tokens[columns > lengths[:, None]] = PAD
    tokens[np.arange(len(indices)), lengths] = EOS
    return tokens


class BatchSampler:
    """Divides the whole corpus into batches of similar length, of at most `model.batch_tokens` with padding.

    A batch is an array of pair indices. Pairs that are longer than `model.max_length` are in no batch.
    """

    def __init__(self, corpus: PackedCorpus, model: ModelSettings) -> None:
        self.corpus = corpus
        self.batches_per_update = -(-model.update_tokens // model.batch_tokens)
        max_tokens = model.update_tokens // self.batches_per_update
        boundaries, start, end = [np.zeros(1, np.int64)], 0, 0
        for width, pair_count in corpus.width_counts:
            if width - 1 > model.max_length:
                break
            max_pairs = max(1, max_tokens // width)
            # The last batch of the previous width, from `start`, continues if it has room at this width.
            first_boundary = max(start + max_pairs, end)
            end += pair_count
            if first_boundary < end:
                boundaries.append(np.arange(first_boundary, end, max_pairs))
                start = int(boundaries[-1][-1])
        self._boundaries = np.concatenate([*boundaries, [end]] if end else boundaries)

    def __len__(self) -> int:
        return len(self._boundaries) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.corpus.sorted_indices[self._boundaries[index] : self._boundaries[index + 1]]

    def iterate_updates(
        self, mask: np.ndarray, seed: int, start: int = 0
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Yield updates indefinitely, reshuffling the batches at each epoch.

        Args:
            mask: Whether the arm keeps each pair. Batches and updates that it leaves empty are skipped.
            seed: The seed of the shuffle.
            start: The position to resume from.

        Yields:
            The `start` that resumes after this update, and the update's batches.

        Raises:
            UserError: `mask` keeps no pair of any batch.
        """
        if not any(mask[self[index]].any() for index in range(len(self))):
            raise UserError("No pair of this arm is short enough to train on. Increase model.max_length.")
        yield from (update for update in self.iterate_masked_updates(mask, seed, start) if update[1])

    def iterate_masked_updates(
        self, mask: np.ndarray, seed: int, start: int
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Like `iterate_updates`, but also yield the updates that `mask` leaves empty."""
        batch_indices = self.iterate_batch_indices(seed, start * self.batches_per_update)
        for position in count(start + 1):
            batches = [self[index] for index in islice(batch_indices, self.batches_per_update)]
            yield position, [batch[keep] for batch in batches if (keep := mask[batch]).any()]

    def iterate_batch_indices(self, seed: int, start: int) -> Iterator[int]:
        """Yield batch indices indefinitely, shuffled at each epoch, without the first `start`."""
        first_epoch, offset = divmod(start, len(self))
        for epoch in count(first_epoch):
            yield from np.random.default_rng([seed, epoch]).permutation(len(self))[offset:]
            offset = 0


def select_rank_batches(batches: Sequence[np.ndarray], rank: int, world_size: int) -> list[np.ndarray]:
    """Return a rank's shard of an update: whole batches round-robin, and a slice of each remaining batch."""
    end = len(batches) - len(batches) % world_size
    shard = [*batches[rank:end:world_size], *(batch[rank::world_size] for batch in batches[end:])]
    return [batch for batch in shard if len(batch)]
