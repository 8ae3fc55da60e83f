"""Paired differences between the arms of different runs, and what prevents one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from toxsieve.core.hashing import compute_file_digest
from toxsieve.datasets.set_files import get_source_path, list_reference_paths
from toxsieve.eval.intervals import Estimate
from toxsieve.experiments.metrics import get_set_title
from toxsieve.experiments.report_rows import ArmResults, estimate_difference_within_run
from toxsieve.experiments.resampling import bootstrap_metric, estimate_paired_difference
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import Link

type _ResamplesBySeed = dict[int, np.ndarray]


class Measurement(NamedTuple):
    """All that two runs must share for their values of a metric to be comparable."""

    source_digest: str
    reference_digest: str
    """Empty for a metric that reads no references."""
    signature: str


@dataclass
class DirectionComparison:
    """Compares the runs of one direction.

    Attributes:
        results_by_run: The results of the runs that have the direction, by run name.
    """

    results_by_run: dict[str, DirectionResults]
    _resamples: dict[tuple[str, Measurement], dict[ArmResults, _ResamplesBySeed]] = field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        self._compute_digest = cache(compute_file_digest)
        self.get_measurement = cache(self._build_measurement)

    def is_comparable(self, metric: str, results: DirectionResults, other: DirectionResults) -> bool:
        measurement = self.get_measurement(metric, results)
        return measurement is not None and measurement == self.get_measurement(metric, other)

    def estimate_difference(self, metric: str, arm: ArmResults, other: ArmResults) -> Estimate | None:
        """Return `arm` minus `other` on the same resamples, or None if they are not comparable."""
        if arm.results is other.results:
            return estimate_difference_within_run(metric, arm, other)
        if not self.is_comparable(metric, arm.results, other.results):
            return None
        resamples = self._bootstrap_runs(metric, arm.results)
        if arm not in resamples or other not in resamples:
            return None
        return _estimate_difference_of_means(resamples[arm], resamples[other])

    def describe_mismatch(self, metric: str, run_names: Sequence[str]) -> str | None:
        """Return what differs among those of `run_names` that measured `metric`, or None if nothing does."""
        measurements = {
            name: item
            for name in run_names
            if (item := self.get_measurement(metric, self.results_by_run[name]))
        }
        if len(set(measurements.values())) < 2:
            return None
        sources, references, signatures = (
            dict(zip(measurements, values, strict=True))
            for values in zip(*measurements.values(), strict=True)
        )
        clauses = []
        if len(set(sources.values())) > 1:
            clauses.append(f"the sentences differ ({self._format_sets(metric, sources)})")
        elif len(set(references.values())) > 1:
            clauses.append(f"the references differ ({self._format_sets(metric, references)})")
        if len(set(signatures.values())) > 1:
            clauses.append(f"the signatures differ ({_format_signatures(signatures)})")
        return ", and ".join(clauses)

    def _build_measurement(self, metric: str, results: DirectionResults) -> Measurement | None:
        if metric not in results.metrics or not results.has_metric(metric):
            return None
        definition = results.metrics[metric]
        sets = results.layout.get_direction_path(results.direction, Link.SETS)
        set_name = definition.set_name.partition(".")[0]
        references = [] if definition.is_count else list_reference_paths(sets, set_name)
        return Measurement(
            self._compute_digest(get_source_path(sets, set_name).resolve()),
            "".join(self._compute_digest(path.resolve()) for path in references),
            results.get_signature(metric) or "",
        )

    def _bootstrap_runs(self, metric: str, member: DirectionResults) -> dict[ArmResults, _ResamplesBySeed]:
        """Resample, once, every model that is comparable with those of `member`."""
        measurement = self.get_measurement(metric, member)
        assert measurement
        if (key := (metric, measurement)) not in self._resamples:
            models = [
                (results, run)
                for results in self.results_by_run.values()
                if self.is_comparable(metric, results, member)
                for run in results.runs
                if run.get_value(metric) is not None
            ]
            resamples = self._resamples[key] = {}
            for (results, run), row in zip(
                models, bootstrap_metric([run for _, run in models], metric), strict=True
            ):
                resamples.setdefault(ArmResults(results, run.cell.arm), {})[run.cell.seed] = row
        return self._resamples[key]

    def _format_sets(self, metric: str, digests: dict[str, str]) -> str:
        clauses = []
        for names in _group_names(digests).values():
            results = self.results_by_run[names[0]]
            title = get_set_title(results.manifest, results.metrics[metric].set_name.partition(".")[0])
            clauses.append(
                f"{title}, {results.get_sentence_count(metric, 'segments'):,} lines, in {', '.join(names)}"
            )
        return "; ".join(clauses)


def _estimate_difference_of_means(resamples: _ResamplesBySeed, other: _ResamplesBySeed) -> Estimate | None:
    """Pair the seeds that both arms have, if there are several. Otherwise the seeds are independent."""
    if len(resamples.keys() & other.keys()) < 2:
        rows, other_rows = list(resamples.values()), list(other.values())
        # A single model is compared with every seed of the other arm. Several pair in any order.
        resamples = dict(enumerate(rows * len(other_rows) if len(rows) == 1 else rows))
        other = dict(enumerate(other_rows * len(rows) if len(other_rows) == 1 else other_rows))
    return estimate_paired_difference(resamples, other)


def _format_signatures(signatures: dict[str, str]) -> str:
    """Return the fields that are not in every signature, with the runs that have them."""
    fields = {signature: signature.replace(" ", "|").split("|") for signature in signatures.values()}
    common = set.intersection(*map(set, fields.values()))
    clauses = []
    for signature, names in _group_names(signatures).items():
        distinct_fields = dict.fromkeys(item for item in fields[signature] if item not in common)
        clauses.append(f"{'|'.join(distinct_fields) or signature} in {', '.join(names)}")
    return "; ".join(clauses)


def _group_names(values: dict[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, value in values.items():
        groups.setdefault(value, []).append(name)
    return groups
