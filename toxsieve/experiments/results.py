"""The metrics of a sweep or an evaluation, read from its run directory, with bootstrap intervals."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from toxsieve.core.filesystem import wrap_corruption_errors
from toxsieve.datasets.splits import SelectionMask
from toxsieve.eval.intervals import Estimate
from toxsieve.experiments.diagnostics import diagnose_run
from toxsieve.experiments.metrics import ADDITION_METRICS, DELETION_METRICS
from toxsieve.experiments.resampling import bootstrap_metric, estimate_arm_mean, estimate_paired_difference
from toxsieve.experiments.run_layout import Link, Manifest
from toxsieve.experiments.scored_runs import ScoredDirection, ScoredRun
from toxsieve.filters.statistics import SelectionSummary
from toxsieve.train.added_pairs import count_added_pairs
from toxsieve.train.dataset import TRAIN_SPLIT, PairOrder
from toxsieve.train.model_directory import ModelMetadata, is_model_directory, read_training_curve
from toxsieve.train.stages import UnencodableEntries


class PairCounts(NamedTuple):
    """The fate of a corpus's pairs in one arm. The field names are part of results.csv's column names.

    `read` plus `added` is the sum of the others. The last three are None until the corpus is encoded.
    """

    read: int
    held_out: int
    test_overlap: int
    cleaned_away: int
    over_limit: int
    """Omitted by `corpus_limit`."""
    dropped_by_arm: int
    added: int = 0
    """The pairs that only this arm has, from its own corpus."""
    no_tokens: int | None = None
    """A side has only characters that the tokenizer removes."""
    too_long: int | None = None
    trained: int | None = None


class DirectionResults(ScoredDirection):
    """The results of one direction so far. Whatever is unfinished or was not measured is absent or None.

    Attributes:
        reference_arm: The arm that differences are relative to.
        addition_metric: The metric of added toxicity on which arms are ranked.
        deletion_metric: The metric of deleted toxicity that is reported with it.
        quality_metric: chrF on the test set, or else on held-out pairs.

    Raises:
        UserError: A file is corrupt, or the models were scored on different sentences.
    """

    def __init__(self, output_directory: Path, manifest: Manifest, direction: str) -> None:
        super().__init__(output_directory, manifest, direction)
        layout = self.layout
        self.is_sweep = manifest.kind == "sweep"
        self.reference_arm = "baseline" if "baseline" in manifest.arms else manifest.arms[0]
        models = {cell: layout.get_cell_path(cell, Link.MODEL) for cell in self.cells}
        self.curves = {cell: curve for cell, path in models.items() if (curve := read_training_curve(path))}
        for run in self.runs:
            # Evaluated systems may legitimately differ in quality, so they have no peers.
            peers = [other.scores.set_scores for other in self.runs if other is not run and self.is_sweep]
            run.diagnostics = diagnose_run(run.scores.set_scores, peers, self.curves.get(run.cell, []))
        paths = {arm: layout.get_arm_path(direction, arm, Link.SELECTION) for arm in manifest.arms}
        self.selections = {
            arm: SelectionSummary.read(path) for arm, path in paths.items() if SelectionSummary.exists(path)
        }
        self.pair_counts = self._count_pairs(_read_max_length(manifest, list(models.values())))
        self.unencodable = UnencodableEntries.read(layout.get_direction_path(direction, Link.SPELLING))
        self._resamples: dict[str, dict[str, dict[int, np.ndarray]]] = {}
        self.addition_metric = self._choose_metric(ADDITION_METRICS)
        self.deletion_metric = self._choose_metric(DELETION_METRICS)
        self.quality_metric = next(filter(self.has_metric, ("chrf", "chrf_heldout")), None)

    def get_runs(self, arm: str) -> list[ScoredRun]:
        return [run for run in self.runs if run.cell.arm == arm]

    def is_broken(self, arm: str) -> bool:
        return any(run.diagnostics for run in self.get_runs(arm))

    def has_metric(self, metric: str) -> bool:
        return bool(self._get_resamples(metric))

    def get_signature(self, metric: str) -> str | None:
        """Return the configuration of `metric`, or None if no model has a value of it."""
        return next(filter(None, (run.get_signature(metric) for run in self.runs)), None)

    def get_sentence_count(self, metric: str, count_name: str | None = None) -> int:
        """Return the denominator of `metric`, or the count `count_name` of its set."""
        definition = self.metrics[metric]
        set_scores = (run.scores.set_scores.get(definition.set_name) for run in self.runs)
        return next(filter(None, set_scores)).get_count(count_name or definition.denominator)

    def estimate_metric(self, metric: str, arm: str) -> Estimate | None:
        """Return the mean of `metric` over the seeds of `arm`, with its 95% confidence interval."""
        if not (resamples_by_seed := self._get_resamples(metric).get(arm)):
            return None
        return estimate_arm_mean(resamples_by_seed, self.metrics[metric], self.get_sentence_count(metric))

    def estimate_difference(self, metric: str, arm: str, other_arm: str | None = None) -> Estimate | None:
        """Return the paired difference of `arm` minus `other_arm`, on the seeds that both have.

        `other_arm` defaults to the reference arm. The result is None if the arms are the same.
        """
        other_arm = other_arm or self.reference_arm
        resamples, other_resamples = (self._get_resamples(metric).get(name, {}) for name in (arm, other_arm))
        return None if arm == other_arm else estimate_paired_difference(resamples, other_resamples)

    def get_addition_rate(self, arm: str) -> float | None:
        """Return the fraction of sentences with an added hit."""
        if not self.addition_metric or not (estimate := self.estimate_metric(self.addition_metric, arm)):
            return None
        return estimate.value / self.get_sentence_count(self.addition_metric)

    def count_added_entries(self, arm: str) -> dict[str, float]:
        """Return the number of outputs that add each entry, as a mean over seeds, in decreasing order."""
        counts: Counter[str] = Counter()
        runs = self.get_runs(arm)
        if self.addition_metric:
            for run in runs:
                hits = run.scores.read_hits(self.metrics[self.addition_metric].set_name, "added", ["entries"])
                counts.update(entry for entries in hits["entries"].to_pylist() for entry in entries)
        return {entry: count / len(runs) for entry, count in counts.most_common()}

    def _choose_metric(self, metrics: Sequence[str]) -> str | None:
        """Return the first of `metrics` that the most arms have. A `file:` system may lack a set."""
        return max(
            filter(self.has_metric, metrics), key=lambda name: len(self._get_resamples(name)), default=None
        )

    def _count_pairs(self, max_length: int | None) -> dict[str, PairCounts]:
        corpus = None
        if self.selections and (pack_directory := self.layout.find_pack_directory(self.direction)):
            with wrap_corruption_errors(pack_directory / TRAIN_SPLIT) as path:
                corpus = PairOrder(path)
        counts = {}
        for arm, summary in self.selections.items():
            held_out, overlap = (summary.dropped.get(reason, 0) for reason in ("held_out", "overlap"))
            read_count = summary.pair_count + summary.ineligible_count + summary.over_limit_count
            counts[arm] = PairCounts(
                read=read_count,
                held_out=held_out,
                test_overlap=overlap,
                cleaned_away=read_count - summary.over_limit_count - summary.clean_count - held_out - overlap,
                over_limit=summary.over_limit_count,
                dropped_by_arm=summary.clean_count + summary.added_count - summary.kept_count,
                added=summary.added_count,
            )
            if corpus is not None and max_length is not None:
                directory = self.layout.get_arm_path(self.direction, arm, Link.SELECTION)
                mask = SelectionMask.read(directory)
                with wrap_corruption_errors(directory):  # the mask may not fit the corpus
                    trained, too_long = corpus.count_by_length(mask, max_length)
                    added_trained, added_too_long = count_added_pairs(directory, max_length)
                trained, too_long = trained + added_trained, too_long + added_too_long
                no_tokens = summary.kept_count - trained - too_long
                counts[arm] = counts[arm]._replace(no_tokens=no_tokens, too_long=too_long, trained=trained)
        return counts

    def _get_resamples(self, metric: str) -> dict[str, dict[int, np.ndarray]]:
        """Return, by arm and seed, the observed value of `metric` followed by that of each resample."""
        if metric in self._resamples:
            return self._resamples[metric]
        runs = [run for run in self.runs if run.get_value(metric) is not None]
        by_arm: dict[str, dict[int, np.ndarray]] = {}
        for run, row in zip(runs, bootstrap_metric(runs, metric) if runs else (), strict=True):
            by_arm.setdefault(run.cell.arm, {})[run.cell.seed] = row
        return self._resamples.setdefault(metric, by_arm)


def _read_max_length(manifest: Manifest, model_directories: list[Path]) -> int | None:
    """Return the effective `model.max_length`. Fine-tuning may lower it, which only the model records."""
    if not manifest.fine_tuned:
        return manifest.settings.get("model", {}).get("max_length")
    directory = next(filter(is_model_directory, model_directories), None)
    return ModelMetadata.read(directory).training_max_length if directory else None
