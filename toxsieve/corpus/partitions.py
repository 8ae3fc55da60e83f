"""The on-disk form of a corpus in a sweep: partitions of a fixed number of pairs.

Partition `00000` consists of the text files `00000.src` and `00000.tgt`, and the metadata in `00000.npz`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from toxsieve.corpus.blocks import Block
from toxsieve.text.lines import Lines

PAIRS_PER_PARTITION = 100_000
_STORED_ARRAY_NAMES = ("corpus", "line", "fault", "duplicate", "score", "origin")
"""The name in the .npz file of each field of `PartitionMetadata`, in order."""


@dataclass(frozen=True)
class PartitionMetadata:
    """Arrays with one element per pair. `Block` documents those that it shares."""

    corpus_indices: np.ndarray
    """The index of each pair's corpus among the corpora of the split stage's summary."""
    line_numbers: np.ndarray
    drop_reasons: np.ndarray
    is_duplicate: np.ndarray
    scores: np.ndarray
    origins: np.ndarray

    @classmethod
    def read(cls, directory: Path, name: str) -> Self:
        with np.load(cls._get_path(directory, name)) as arrays:
            return cls(*(arrays[stored_name] for stored_name in _STORED_ARRAY_NAMES))

    def write(self, directory: Path, name: str) -> None:
        arrays = dict(zip(_STORED_ARRAY_NAMES, vars(self).values(), strict=True))
        np.savez(self._get_path(directory, name), allow_pickle=False, **arrays)

    @staticmethod
    def _get_path(directory: Path, name: str) -> Path:
        return directory / f"{name}.npz"


def list_partitions(directory: Path) -> list[str]:
    """Return the names of the partitions in `directory`, in corpus order."""
    return sorted((path.stem for path in directory.glob("[0-9]*.src")), key=int)


def get_partition_text_path(directory: Path, name: str, side: str) -> Path:
    """Return the text file of one side of a partition. `side` is "src" or "tgt"."""
    return directory / f"{name}.{side}"


def get_drop_reasons_path(cleaned_directory: Path, name: str) -> Path:
    """Return the .npy file in which the cleaning stage stores each pair's `DropReason` for a partition."""
    return cleaned_directory / f"{name}.npy"


def read_partition_lines(directory: Path, name: str, side: str) -> Lines:
    return Lines.from_bytes(get_partition_text_path(directory, name, side).read_bytes())


def read_partition(directory: Path, name: str) -> Block:
    """Return a partition as one block, whose `corpus_name` is `name`."""
    metadata = PartitionMetadata.read(directory, name)
    src, tgt = (read_partition_lines(directory, name, side) for side in ("src", "tgt"))
    scores, origins = metadata.scores, metadata.origins
    return Block(name, src, tgt, metadata.line_numbers, metadata.drop_reasons, scores, origins=origins)


class PartitionWriter:
    """Writes blocks to partitions in `directory`. Call `finish_partition` after the last block."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.pair_count = 0
        self._pending_arrays: list[list[np.ndarray]] = []

    def write_block(self, block: Block, corpus_index: int, is_duplicate: np.ndarray) -> None:
        """Append a non-empty `block`. `is_duplicate` has one element per pair."""
        metadata = PartitionMetadata(
            corpus_indices=np.full(len(block), corpus_index, np.int32),
            line_numbers=block.line_numbers,
            drop_reasons=block.drop_reasons,
            is_duplicate=is_duplicate,
            scores=np.full(len(block), np.nan) if block.scores is None else block.scores,
            origins=np.zeros(len(block), np.uint8) if block.origins is None else block.origins,
        )
        partition_indices = (self.pair_count + np.arange(len(block))) // PAIRS_PER_PARTITION
        for index in range(partition_indices[0], partition_indices[-1] + 1):
            mask = partition_indices == index
            for side, lines in (("src", block.src), ("tgt", block.tgt)):
                with get_partition_text_path(self.directory, f"{index:05d}", side).open("ab") as file:
                    file.writelines(lines.select_slices(mask))
            self._pending_arrays.append([array[mask] for array in vars(metadata).values()])
            self.pair_count += int(mask.sum())
            if self.pair_count % PAIRS_PER_PARTITION == 0:
                self.finish_partition()

    def finish_partition(self) -> None:
        """Write the metadata of the current partition, unless it is empty."""
        if self._pending_arrays:
            metadata = PartitionMetadata(*map(np.concatenate, zip(*self._pending_arrays, strict=True)))
            metadata.write(self.directory, f"{(self.pair_count - 1) // PAIRS_PER_PARTITION:05d}")
            self._pending_arrays = []
