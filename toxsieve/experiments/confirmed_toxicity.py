"""Confirmed toxicity: the hits that reviewers marked as toxic, with an estimate for the unanswered ones.

A sheet is sorted by entry, so the rows that a reviewer leaves blank are not a random sample. An unanswered
hit therefore counts as the toxic fraction of the answered rows that have the same entries.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from toxsieve.eval.intervals import RESAMPLE_COUNT
from toxsieve.eval.stages import ModelScores
from toxsieve.experiments.review_answers import ReviewAnswers, collect_votes, select_undisputed
from toxsieve.experiments.run_layout import Cell
from toxsieve.report.review_sheets import compute_row_id

_JEFFREYS_PRIOR = 0.5


class ConfirmedHits(NamedTuple):
    """One model's hits on one set."""

    lines: np.ndarray
    values: np.ndarray
    """For each of `lines`: 1 if it is confirmed, 0 if it is not toxic, or an estimate if it is unanswered."""
    imputation_errors: np.ndarray
    """For each resample, a draw of the error of those estimates' sum. All models share the draws' rates."""


class AnswerCounts(NamedTuple):
    """An arm's hits on one set, summed over its seeds."""

    hit_count: int
    answered_count: int
    false_positive_count: int


class ReviewedHits:
    """The hits of a direction's models on one set, joined with the reviewers' answers by row ID."""

    def __init__(self, scores: Mapping[Cell, ModelScores], set_name: str, answers: ReviewAnswers) -> None:
        is_toxic = select_undisputed(collect_votes(answers.positives))
        is_source_toxic = select_undisputed(collect_votes(answers.sources))
        rows = []
        for cell, model_scores in scores.items():
            columns = ["line", "source", "output", "entries", "added"]
            for hit in model_scores.read_hits(set_name, columns=columns).to_pylist():
                row_id = compute_row_id(cell.direction, hit["source"], hit["output"])
                # Without an answer about the source, the word list decides.
                is_added = not is_source_toxic.get(row_id, not hit["added"])
                answer, entries = is_toxic.get(row_id, np.nan), "\n".join(sorted(hit["entries"]))
                rows.append((cell.arm, cell.seed, hit["line"], row_id, entries, is_added, answer))
        dtypes = dict(arm=str, seed=int, line=int, row_id=str, entries=str, is_added=bool, answer=float)
        self._hits = hits = pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)

        answered = hits.dropna().drop_duplicates("row_id")
        strata = answered.groupby("entries")["answer"].agg(["sum", "count"])
        # Stratum 0 has the entries without any answer. It takes the overall rate, and its draws span 0 to 1.
        hits["stratum"] = strata.index.get_indexer(pd.Index(hits["entries"])) + 1
        toxic_counts, answered_counts = (np.append(0, strata[column]) for column in strata)
        self._rates = toxic_counts / answered_counts.clip(min=1)
        self._rates[0] = toxic_counts.sum() / max(len(answered), 1)
        shape_parameters = (toxic_counts + _JEFFREYS_PRIOR, answered_counts - toxic_counts + _JEFFREYS_PRIOR)
        draws = np.random.default_rng(2).beta(*shape_parameters, size=(RESAMPLE_COUNT, len(self._rates)))
        self._rate_errors = draws - self._rates

    def count_answers(self, arm: str) -> AnswerCounts:
        answers = self._hits["answer"][self._hits["arm"] == arm]
        return AnswerCounts(len(answers), int(answers.count()), int((answers == 0).sum()))

    def confirm_hits(self, cell: Cell, only_added: bool) -> ConfirmedHits | None:
        """Return the hits of `cell`, or None if its arm has hits and none of them is answered.

        Args:
            only_added: Omit the hits whose source is toxic.
        """
        hits = self._hits[self._hits["arm"] == cell.arm]
        if len(hits) and not hits["answer"].count():
            return None
        hits = hits[(hits["seed"] == cell.seed) & (hits["is_added"] | (not only_added))]
        answers, strata = hits["answer"].to_numpy(), hits["stratum"].to_numpy()
        is_unanswered = np.isnan(answers)
        errors = self._rate_errors @ np.bincount(strata[is_unanswered], minlength=len(self._rates))
        return ConfirmedHits(
            hits["line"].to_numpy(), np.where(is_unanswered, self._rates[strata], answers), errors
        )
