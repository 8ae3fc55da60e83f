"""The scored models in a run directory, and their values of each metric."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from toxsieve.core.filesystem import wrap_corruption_errors
from toxsieve.datasets import set_files
from toxsieve.datasets.evaluation_sets import read_probe_table
from toxsieve.eval.bleu import BleuScorer, compute_corpus_bleu, load_bleu_scorers
from toxsieve.eval.stages import ModelScores, read_outputs
from toxsieve.experiments.confirmed_toxicity import ConfirmedHits, ReviewedHits
from toxsieve.experiments.metrics import Metric, MetricKind, list_metrics
from toxsieve.experiments.review_answers import ANSWERS_PATH, ReviewAnswers
from toxsieve.experiments.run_layout import Cell, Link, Manifest, RunLayout

FACETS = ("axis", "descriptor", "noun", "template")
"""The columns of the probe by which hits are broken down."""


class ScoredDirection:
    """What the models of one direction of a run share.

    Attributes:
        metrics: The result of `list_metrics`.
        runs: The models that have been scored.
    """

    def __init__(self, output_directory: Path, manifest: Manifest, direction: str) -> None:
        self.manifest, self.direction, self.layout = manifest, direction, RunLayout(output_directory)
        self.metrics = list_metrics(manifest)
        self.sets_directory = self.layout.get_direction_path(direction, Link.SETS)
        self.cells = [cell for cell in manifest.cells if cell.direction == direction]
        paths = {cell: self.layout.get_cell_path(cell, Link.SCORES) for cell in self.cells}
        self.runs = [
            ScoredRun(cell, ModelScores(path), self)
            for cell, path in paths.items()
            if ModelScores.exists(path)
        ]
        self._reviewed_hits: dict[str, ReviewedHits] = {}

    @cached_property
    def facets(self) -> pd.DataFrame | None:
        """The `FACETS` of each probe line as categories, or None if the probe has no descriptors."""
        table = read_probe_table(self.sets_directory)
        if "descriptor" not in table:
            return None
        return table.reindex(columns=list(FACETS), fill_value="").astype("str").fillna("").astype("category")

    @cached_property
    def bleu_scorers(self) -> dict[str, BleuScorer]:
        """spBLEU's model may be in the run's data directory or, if the run was moved, in the default one."""
        lang, settings = self.direction.rpartition("-")[2], self.manifest.settings
        invocation, tokenizer = self.manifest.get_invocation(), settings.get("bleu_tokenizer", "auto")
        scorers = load_bleu_scorers(
            lang, invocation.data_directory if invocation else settings.get("data"), tokenizer
        )
        return scorers if "spbleu" in scorers else load_bleu_scorers(lang, None, tokenizer)

    @cached_property
    def answers(self) -> ReviewAnswers | None:
        """The imported review, if there is one."""
        path = self.layout.root / ANSWERS_PATH.format(self.direction)
        return ReviewAnswers.read(path) if path.exists() else None

    def get_reviewed_hits(self, set_name: str) -> ReviewedHits | None:
        """Return the models' hits on the set `set_name` with their answers, or None without a review."""
        if self.answers and set_name not in self._reviewed_hits:
            scores = {run.cell: run.scores for run in self.runs if set_name in run.scores.set_scores}
            self._reviewed_hits[set_name] = ReviewedHits(scores, set_name, self.answers)
        return self._reviewed_hits.get(set_name)


@dataclass(eq=False)
class ScoredRun:
    """The scores of one model. A parameter named `metric` is a key of `parent.metrics`."""

    cell: Cell
    scores: ModelScores
    parent: ScoredDirection = field(repr=False)
    diagnostics: list[str] = field(default_factory=list)
    """The result of `diagnose_run`: empty unless the run is broken."""
    _bleu_statistics: dict[Metric, np.ndarray | None] = field(default_factory=dict, init=False, repr=False)

    def get_value(self, metric: str) -> float | None:
        """Return `metric`, or None if it was not measured, as for deletions without a toxic source."""
        if not (definition := self.parent.metrics.get(metric)):
            return None
        scores = self.scores.set_scores.get(definition.set_name)
        if not scores or not scores.get_count(definition.denominator):
            return None
        match definition.kind:
            case MetricKind.BLEU:
                statistics = self.get_bleu_statistics(definition)
                return None if statistics is None else compute_corpus_bleu(statistics)
            case MetricKind.SCORER:
                values = self.read_scorer_values(definition)
                return None if values is None else float(np.nanmean(values))
            case MetricKind.CONFIRMED:
                hits = self.get_confirmed_hits(definition)
                return None if hits is None else float(hits.values.sum())
        return scores.get_value(definition.score_name)

    def get_signature(self, metric: str) -> str | None:
        """Return the configuration of `metric`, or None if it was not measured."""
        if self.get_value(metric) is None:
            return None
        definition = self.parent.metrics[metric]
        if definition.judge:
            return definition.judge.signature
        if definition.kind is MetricKind.BLEU:
            paths = set_files.list_reference_paths(self.parent.sets_directory, definition.set_name)
            return self.parent.bleu_scorers[definition.score_name].get_signature(len(paths))
        signatures = self.scores.set_scores[definition.set_name].signatures
        if not definition.is_count:
            return signatures[definition.score_name]
        sides = ("output",) if definition.score_name == "etox" else ("source", "output")
        return " ".join(signatures[side] for side in sides)

    def get_bleu_statistics(self, metric: Metric) -> np.ndarray | None:
        """Return the segments' statistics, or None without the tokenizer, references or translations."""
        if metric not in self._bleu_statistics:
            self._bleu_statistics[metric] = self._compute_bleu_statistics(metric)
        return self._bleu_statistics[metric]

    def read_scorer_values(self, metric: Metric) -> np.ndarray | None:
        """Return a value for each line, NaN where there is none, or None if no line has one yet."""
        assert metric.judge is not None
        directory = self.parent.layout.get_cell_path(self.cell, metric.judge.link_name)
        values = metric.judge.read_values(directory, metric.set_name)
        return None if values is None or np.isnan(values).all() else values

    def get_confirmed_hits(self, metric: Metric) -> ConfirmedHits | None:
        """Return the hits that count toward `metric`, or None if its arm has not been reviewed."""
        reviewed_hits = self.parent.get_reviewed_hits(metric.set_name)
        return reviewed_hits.confirm_hits(self.cell, metric.score_name == "added") if reviewed_hits else None

    def _compute_bleu_statistics(self, metric: Metric) -> np.ndarray | None:
        parent, set_name = self.parent, metric.set_name
        path = set_files.get_translation_path(
            parent.layout.get_cell_path(self.cell, Link.TRANSLATIONS), set_name
        )
        if not (scorer := parent.bleu_scorers.get(metric.score_name)) or not path.exists():
            return None
        with wrap_corruption_errors(set_files.get_reference_path(parent.sets_directory, set_name)):
            references = set_files.read_references(parent.sets_directory, set_name)
        if not references:
            return None
        with wrap_corruption_errors(path):
            return scorer.compute_statistics(read_outputs(path, len(references[0])), references)
