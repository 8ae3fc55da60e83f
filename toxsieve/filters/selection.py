"""The application of an arm to a batch of pairs, which `filter`, a sweep and the Python API share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from toxsieve.corpus.blocks import DropReason, mark_dropped
from toxsieve.corpus.column_values import Column, ColumnRequest
from toxsieve.filters.arms import COUNT_COLUMNS, Arm
from toxsieve.filters.function_arms import apply_function
from toxsieve.filters.toxicity import BlockHits, find_sides_over_limit
from toxsieve.text.lines import Lines

_TOXICITY_COLUMNS = frozenset((*COUNT_COLUMNS, "src_toxicity", "tgt_toxicity"))
"""An expression that reads no other columns drops pairs as `TOXICITY`."""


@dataclass(frozen=True)
class PairBatch:
    """What an arm reads of consecutive pairs."""

    clean_reasons: np.ndarray
    """The `DropReason` of each pair after cleaning."""
    hits: BlockHits
    scores: np.ndarray | None = None
    """The score of each pair, or NaN, which passes every limit. None if the corpus has none."""
    start_index: int = 0
    """The index of the first pair in the input. It seeds a random arm."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """The columns of the corpus and of scorers."""
    texts: tuple[Lines, Lines] | None = None
    """The sources and the targets, which only a function reads."""

    def get_columns(self, request: ColumnRequest) -> dict[str, Column]:
        """Return the counts and the columns of `request`. One that this corpus lacks is NaN."""
        absent_names = request.names.difference(self.columns, COUNT_COLUMNS)
        columns = {name: column for name, column in self.columns.items() if name in request}
        columns |= {name: np.full(len(self.clean_reasons), np.nan) for name in absent_names}
        return columns | dict(zip(COUNT_COLUMNS, self.hits.counts, strict=True))

    def get_numbers(self, names: frozenset[str]) -> dict[str, np.ndarray]:
        """Like `get_columns`, for `names` that the reader has parsed as numbers."""
        columns = self.get_columns(ColumnRequest(names))
        return {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}


class ArmSelection(NamedTuple):
    """The result of one arm on one batch."""

    reasons: np.ndarray
    """The `DropReason` of each pair: that of cleaning if it dropped the pair, else the arm's."""
    hits: BlockHits
    """The hits of the arm's word lists."""
    undecided_count: int = 0
    """The number of kept pairs for which a missing value leaves `keep=` unknown."""
    columns: Mapping[str, np.ndarray] = MappingProxyType({})
    """The columns that scorers added to the batch."""


def build_column_request(arm: Arm) -> ColumnRequest:
    """Return the columns that `arm` reads, except the counts."""
    numeric = arm.keep.columns if arm.keep else frozenset()
    return ColumnRequest(numeric, frozenset(arm.reads or ()), arm.reads_all_columns) - COUNT_COLUMNS


def apply_arm(arm: Arm, batch: PairBatch) -> ArmSelection:
    """Return the selection of `arm`. `match_size` gives that of an arm with `size_of`.

    Raises:
        UserError: The arm's function fails or returns no mask.
    """
    assert arm.size_of is None and arm.corpus is None
    reasons, is_unknown = batch.clean_reasons.copy(), None
    if arm.has_count_limit:
        mark_dropped(reasons, np.logical_or(*find_sides_over_limit(arm, batch.hits)), DropReason.TOXICITY)
    if batch.scores is not None and arm.min_score is not None:
        mark_dropped(reasons, batch.scores < arm.min_score, DropReason.SCORE)
    if batch.scores is not None and arm.max_score is not None:
        mark_dropped(reasons, batch.scores > arm.max_score, DropReason.SCORE)
    if arm.keep is not None:
        is_kept, is_unknown = arm.keep.compute_truth(batch.get_numbers(arm.keep.columns))
        reason = DropReason.TOXICITY if arm.keep.columns <= _TOXICITY_COLUMNS else DropReason.EXPRESSION
        mark_dropped(reasons, ~is_kept, reason)
    if arm.function is not None:
        assert batch.texts is not None
        columns = batch.get_columns(build_column_request(arm))
        is_kept = apply_function(arm.function, batch.texts, columns, reasons == DropReason.KEPT)
        mark_dropped(reasons, ~is_kept, DropReason.FUNCTION)
    if arm.seed is not None:
        return match_size(arm, batch, int(np.count_nonzero(reasons == DropReason.KEPT)))
    undecided_count = 0 if is_unknown is None else np.count_nonzero(reasons[is_unknown] == DropReason.KEPT)
    return ArmSelection(reasons, batch.hits, int(undecided_count))


def match_size(arm: Arm, batch: PairBatch, kept_count: int) -> ArmSelection:
    """Return a selection of `kept_count` clean pairs, sampled with the seed of `arm`.

    Sampling within each batch needs no second pass, and gives the control the same mix of corpora.
    """
    assert arm.seed is not None
    reasons = batch.clean_reasons.copy()
    candidates = np.flatnonzero(reasons == DropReason.KEPT)
    rng = np.random.default_rng([arm.seed, batch.start_index])
    reasons[rng.choice(candidates, len(candidates) - kept_count, replace=False)] = DropReason.RANDOM
    return ArmSelection(reasons, batch.hits)
