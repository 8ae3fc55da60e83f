"""`ArmSelector`: the word lists, scorers and arms of a single pass over blocks of pairs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Protocol

import numpy as np

from toxsieve.corpus.blocks import Block, DropReason
from toxsieve.corpus.column_values import ColumnRequest
from toxsieve.detect.detector import DetectorPair
from toxsieve.errors import UserError
from toxsieve.filters.arms import COUNT_COLUMNS, Arm
from toxsieve.filters.selection import ArmSelection, PairBatch, apply_arm, build_column_request, match_size
from toxsieve.filters.toxicity import BlockHits, find_hits
from toxsieve.text.lines import Lines


class ColumnScoring(Protocol):
    """The scorers whose columns the arms read."""

    @property
    def column_names(self) -> Collection[str]:
        """The columns that they add."""

    @property
    def input_columns(self) -> Collection[str]:
        """The counts and corpus columns that they read."""

    def list_arm_columns(self, arm: Arm) -> Collection[str]:
        """Return those of `column_names` that `arm` reads."""

    def compute_columns(
        self, src: Lines, tgt: Lines, columns: Mapping[str, np.ndarray], mask: np.ndarray
    ) -> Mapping[str, np.ndarray]:
        """Return their columns, with NaN outside `mask`."""


class ArmSelector:
    """Applies `arms` to blocks. Each word list is matched, and each arm evaluated, once for each block.

    Args:
        detectors: Those of the arms that have no word lists of their own.
        load_detectors: Returns the detectors for the `matcher` of any other arm.

    Raises:
        UserError: An arm has its own corpus, which only a sweep can match against the main one.
    """

    def __init__(
        self,
        arms: Sequence[Arm],
        detectors: DetectorPair,
        load_detectors: Callable[[Mapping[str, object]], DetectorPair],
        scoring: ColumnScoring | None = None,
    ) -> None:
        self.arms, self.detectors = arms, detectors
        self._scoring = scoring if scoring is not None and scoring.column_names else None
        self._evaluated_arms = {arm.name: arm for arm in (arm.size_of or arm for arm in arms)}.values()
        for arm in (arm for arm in self._evaluated_arms if arm.corpus is not None):
            raise UserError(f"The arm {arm.name} has its own corpus, which only toxsieve sweep can compare.")
        self.own_detectors = {
            arm.name: load_detectors(arm.matcher) for arm in self._evaluated_arms if arm.matcher
        }
        self._scorer_inputs = frozenset(self._scoring.input_columns if self._scoring else ())
        self._needs_shared_counts = not self._scorer_inputs.isdisjoint(COUNT_COLUMNS) or any(
            arm.needs_counts and not arm.matcher for arm in self._evaluated_arms
        )

    @property
    def column_request(self) -> ColumnRequest:
        """The columns that each block must have, if its corpus does."""
        request = reduce(
            or_, map(build_column_request, self._evaluated_arms), ColumnRequest(self._scorer_inputs)
        )
        return request - {*COUNT_COLUMNS, *self.scored_names}

    @property
    def scored_names(self) -> Collection[str]:
        """The columns that scorers add."""
        return self._scoring.column_names if self._scoring else ()

    @property
    def needs_scores(self) -> bool:
        return any(arm.needs_scores for arm in self._evaluated_arms)

    @property
    def has_scorers(self) -> bool:
        return self._scoring is not None

    def find_shared_hits(self, block: Block) -> BlockHits:
        """Return the hits of `detectors`, or none if nothing reads them."""
        return find_hits(self.detectors if self._needs_shared_counts else None, block.src, block.tgt)

    def select_pairs(
        self, block: Block, clean_reasons: np.ndarray, hits: BlockHits, start_index: int = 0
    ) -> list[ArmSelection]:
        """Return the selection of each arm, given the shared `hits` and the index of the first pair."""
        batch = PairBatch(
            clean_reasons, hits, block.scores, start_index, block.columns, (block.src, block.tgt)
        )
        scored: Mapping[str, np.ndarray] = {}
        if self._scoring is not None:
            inputs, is_clean = batch.get_numbers(self._scorer_inputs), clean_reasons == DropReason.KEPT
            scored = self._scoring.compute_columns(block.src, block.tgt, inputs, is_clean)
        selections = {}
        for arm in self._evaluated_arms:
            arm_hits = find_hits(self.own_detectors[arm.name], block.src, block.tgt) if arm.matcher else hits
            scored_names = self._scoring.list_arm_columns(arm) if self._scoring else ()
            columns = {**block.columns, **{name: scored[name] for name in scored_names}}
            selections[arm.name] = apply_arm(arm, replace(batch, hits=arm_hits, columns=columns))
        for arm in self.arms:
            if arm.size_of is not None:
                kept_count = np.count_nonzero(selections[arm.size_of.name].reasons == DropReason.KEPT)
                selections[arm.name] = match_size(arm, batch, int(kept_count))
        return [selections[arm.name]._replace(columns=scored) for arm in self.arms]
