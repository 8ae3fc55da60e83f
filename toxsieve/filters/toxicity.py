"""The word list hits in a block of pairs, and the sides on which they exceed an arm's limits."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from toxsieve.core.filesystem import read_json, write_json
from toxsieve.detect.detector import DetectorPair
from toxsieve.errors import UserError
from toxsieve.filters.arms import Arm
from toxsieve.text.lines import Lines


@dataclass
class BlockHits:
    """The distinct entries on each side, by pair index. Pairs with none (over 99%) are left out."""

    pair_count: int
    src: dict[int, tuple[str, ...]] = field(default_factory=dict)
    tgt: dict[int, tuple[str, ...]] = field(default_factory=dict)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of entries, with shape (2, pair_count). Row 0 is the source."""
        counts = np.zeros((2, self.pair_count), np.int32)
        for row, entries_by_index in zip(counts, (self.src, self.tgt), strict=True):
            row[list(entries_by_index)] = list(map(len, entries_by_index.values()))
        return counts

    @classmethod
    def read(cls, directory: Path, partition_name: str) -> Self:
        """Return the hits of one partition from the `directory` of a count stage."""
        record = read_json(directory / f"{partition_name}.json")
        sides = ({int(key): tuple(value) for key, value in record[side].items()} for side in ("src", "tgt"))
        return cls(record["pairs"], *sides)

    def write(self, directory: Path, partition_name: str) -> None:
        src, tgt = ({int(index): side[index] for index in sorted(side)} for side in (self.src, self.tgt))
        write_json(directory / f"{partition_name}.json", {"pairs": self.pair_count, "src": src, "tgt": tgt})


def find_hits(detectors: DetectorPair | None, src: Lines, tgt: Lines) -> BlockHits:
    """Return the hits in the aligned lines `src` and `tgt`: none if `detectors` is None."""
    if detectors is None:
        return BlockHits(len(src))
    return BlockHits(len(src), detectors.source.find_lines(src), detectors.target.find_lines(tgt))


def find_sides_over_limit(arm: Arm, hits: BlockHits) -> np.ndarray:
    """Return a mask, shaped like `hits.counts`, of the sides that have more entries than `arm` allows."""
    src, tgt = hits.counts
    is_over_limit = np.zeros((2, hits.pair_count), bool)
    for side_index, limit, values in (
        (0, arm.max_src, src),
        (1, arm.max_tgt, tgt),
        (0, arm.max_deleted, src - tgt),
        (1, arm.max_added, tgt - src),
        (0, arm.max_difference, src - tgt),
        (1, arm.max_difference, tgt - src),
    ):
        if limit is not None:
            is_over_limit[side_index] |= values > limit
    return is_over_limit


def build_no_scores_error() -> UserError:
    return UserError("A score limit is set, but no corpus has scores. Add columns=[SOURCE,TARGET,SCORE].")
