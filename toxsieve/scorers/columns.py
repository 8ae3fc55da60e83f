"""The columns that scorers add to a corpus, for the arms that read them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np

from toxsieve.core.console import ProgressBar
from toxsieve.core.records import Stored
from toxsieve.errors import UserError
from toxsieve.filters.arms import BUILT_IN_ARMS, Arm
from toxsieve.filters.expressions import Expression
from toxsieve.scorers.base import Scorer, Segment
from toxsieve.scorers.resolution import resolve_scorer
from toxsieve.scorers.settings import BUILTIN_CLASSIFIER, SIDES, ScorerSettings
from toxsieve.text.languages import Direction
from toxsieve.text.lines import Lines

HYBRID_SCORER_NAME = "toxicity"
"""The scorer whose columns `same_tox_hybrid` reads. It is the built-in classifier unless it is set."""


def add_implied_scorer(
    scorers: Mapping[str, ScorerSettings], arms: Sequence[Arm]
) -> dict[str, ScorerSettings]:
    """Return `scorers`, with the built-in classifier if one of `arms` is the hybrid or matches its size.

    Raises:
        UserError: The user's replacement for that classifier scores pairs.
    """
    if not any((arm.size_of or arm).keep == BUILT_IN_ARMS["same_tox_hybrid"].keep for arm in arms):
        return dict(scorers)
    scorers = {HYBRID_SCORER_NAME: ScorerSettings(classifier=BUILTIN_CLASSIFIER), **scorers}
    if not scorers[HYBRID_SCORER_NAME].scores_sentences:
        raise UserError(
            f"same_tox_hybrid reads scorers.{HYBRID_SCORER_NAME}, which must score sentences, not pairs. "
            "Rename that scorer, or set its classifier or unit=sentence."
        )
    return scorers


@dataclass(frozen=True)
class ScorerColumn:
    """One column of one scorer. In a sweep each is a stage, so a side that no arm reads is not scored."""

    name: Annotated[str, Stored("name")]
    scorer: Annotated[Scorer, Stored("scorer")]
    direction: Annotated[Direction, Stored("direction")]
    side_index: Annotated[int | None, Stored("side")]
    """0 scores the source, 1 the target, and None the pair."""
    where: Annotated[Expression | None, Stored("where")]
    uses_gpu: Annotated[bool, Stored(None)]

    @property
    def input_columns(self) -> frozenset[str]:
        return self.where.columns if self.where else frozenset()

    def select_pairs(self, columns: Mapping[str, np.ndarray], is_clean: np.ndarray) -> np.ndarray:
        """Return a mask of the pairs to score. `columns` has the `input_columns`."""
        return is_clean & self.where.evaluate(columns) if self.where else is_clean

    def compute_values(
        self, src: Lines, tgt: Lines, mask: np.ndarray, on_progress: Callable[[int], object]
    ) -> np.ndarray:
        """Return the value of each pair in `mask`, and NaN for the others."""
        indices, (source_lang, target_lang) = np.flatnonzero(mask), self.direction
        if self.side_index is None:
            pairs = zip(src.get_strings(indices), tgt.get_strings(indices), strict=True)
            segments = [Segment(target, target_lang, source, source_lang) for source, target in pairs]
        else:
            texts = (src, tgt)[self.side_index].get_strings(indices)
            segments = [Segment(text, self.direction[self.side_index]) for text in texts]
        values = np.full(len(mask), np.nan)
        values[indices] = self.scorer.score_segments(segments, on_progress)
        return values


class ColumnScorers:
    """The scorers' columns that `arms` read, directly or through a `where=`. It is false if there are none.

    Construction downloads the models of those scorers, and loads none. A process that has computed a column
    must not fork, since the threads of a model's library do not survive that.

    Args:
        needs_source: As for `resolve_scorer`.

    Attributes:
        columns: By name. Each follows the columns that its `where=` reads.
        used_names: The names of the scorers of `columns`.

    Raises:
        UserError: A scorer or its `where=` is invalid, or `where=` expressions form a cycle.
    """

    def __init__(
        self,
        scorers: Mapping[str, ScorerSettings],
        arms: Sequence[Arm],
        direction: Direction,
        needs_source: bool = False,
    ) -> None:
        self._declared_scorers, self._direction = scorers, direction
        self._scorers = add_implied_scorer(scorers, arms)
        self._scorer_names = {
            column: name for name, settings in self._scorers.items() for column in settings.list_columns(name)
        }
        self._resolve_scorer = cache(lambda name: resolve_scorer(name, self._scorers[name], needs_source))
        self.columns: dict[str, ScorerColumn] = {}
        for arm in arms:
            for name in self.list_arm_columns(arm.size_of or arm):
                self._add_column(name)
        self.used_names = {self._scorer_names[name] for name in self.columns}

    def __bool__(self) -> bool:
        return bool(self.columns)

    @property
    def column_names(self) -> set[str]:
        return set(self.columns)

    @property
    def input_columns(self) -> set[str]:
        """The counts and corpus columns that `compute_columns` needs."""
        return {name for column in self.columns.values() for name in column.input_columns} - self.column_names

    def list_arm_columns(self, arm: Arm) -> list[str]:
        """Return the scorers' columns that `arm` reads. A function without `reads=` gets all but judges'."""
        names = set(arm.columns)
        for name, settings in self._declared_scorers.items():
            if arm.reads_all_columns and not settings.is_declared_judge:
                names.update(settings.list_columns(name))
            elif settings.scores_sentences and name in names - self._scorer_names.keys():
                raise UserError(
                    f"The arm {arm.name} reads {name}, but scorers.{name} scores each side alone. "
                    f"Its columns are {' and '.join(settings.list_columns(name))}."
                )
        return sorted(names & self._scorer_names.keys())

    def compute_columns(
        self, src: Lines, tgt: Lines, columns: Mapping[str, np.ndarray], is_clean: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return every column for one batch of pairs, with NaN for the pairs that were not scored.

        Args:
            columns: The batch's `input_columns`.
            is_clean: A mask of the pairs that cleaning kept. No other is scored.
        """
        values: dict[str, np.ndarray] = {}
        for name, column in self.columns.items():
            mask = column.select_pairs({**columns, **values}, is_clean)
            with ProgressBar(desc=name, total=int(mask.sum()), leave=False, delay=1) as progress:
                values[name] = column.compute_values(src, tgt, mask, progress.update)
        return values

    def _add_column(self, name: str, dependents: tuple[str, ...] = ()) -> None:
        if name in self.columns:
            return
        scorer_name = self._scorer_names[name]
        settings, key = self._scorers[scorer_name], f"scorers.{scorer_name}.where"
        if name in dependents:
            raise UserError(f"{key} depends on its own column: {' reads '.join((*dependents, name))}.")
        where = None if settings.where is None else Expression.parse(settings.where, key)
        for input_name in sorted(where.columns & self._scorer_names.keys()) if where else ():
            self._add_column(input_name, (*dependents, name))
        side_index = SIDES.index(name.partition("_")[0]) if settings.scores_sentences else None
        scorer = self._resolve_scorer(scorer_name)
        self.columns[name] = ScorerColumn(name, scorer, self._direction, side_index, where, settings.gpu)
