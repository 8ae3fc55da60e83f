"""The output of a select stage: the arm's mask and its summary, accumulated over the corpus's partitions."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from toxsieve.core.job_context import report_progress
from toxsieve.corpus.blocks import DropReason
from toxsieve.datasets.splits import SelectionMask
from toxsieve.filters.arms import Arm
from toxsieve.filters.statistics import FilterStatistics, SelectionSummary, SplitSummary


class SelectionWriter:
    """Call `add_partition` for each partition of the corpus of `split`, in order, and then `write_files`.

    Attributes:
        start_index: The index in the corpus of the next partition's first pair.
    """

    def __init__(self, arm: Arm, split: SplitSummary) -> None:
        self.statistics, self.start_index = FilterStatistics(arm), 0
        self._split, self._mask, self._clean_count = split, np.zeros(split.pair_count, bool), 0

    def add_partition(self, reasons: np.ndarray, is_clean: np.ndarray, corpus_indices: np.ndarray) -> None:
        """Record the arm's `DropReason` of each pair. `corpus_indices` is that of `PartitionMetadata`."""
        for index in np.unique(corpus_indices):
            self.statistics.record_reasons(self._split.corpus_names[index], reasons[corpus_indices == index])
        self._mask[self.start_index : self.start_index + len(reasons)] = reasons == DropReason.KEPT
        self.start_index += len(reasons)
        self._clean_count += int(np.count_nonzero(is_clean))
        report_progress(self.start_index, len(self._mask))

    def write_files(self, directory: Path, added_count: int = 0, added_files: Iterable[Path] = ()) -> None:
        """Write the mask and the summary. The digest covers `added_files`, which hold `added_count` pairs."""
        SelectionMask.write(directory, self._mask)
        digest, summary = hashlib.sha256(self._mask.data), self.statistics.build_summary()
        for path in added_files:
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        SelectionSummary(
            **vars(replace(summary, kept_count=summary.kept_count + added_count)),
            clean_count=self._clean_count,
            digest=digest.hexdigest(),
            missing_score_count=self._split.missing_score_count,
            ineligible_count=self._split.ineligible_count,
            over_limit_count=self._split.over_limit_count,
            added_count=added_count,
        ).write(directory)
