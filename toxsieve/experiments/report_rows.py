"""The arms that one row of a table compares. In a joint report, they may come from several runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from toxsieve.eval.intervals import Estimate
from toxsieve.experiments.results import DirectionResults

RUN_LABEL_KEY = "run"
"""The key of a label that is a run's name instead of a setting."""


@dataclass(frozen=True)
class ArmResults:
    """One arm of one run, in one direction."""

    results: DirectionResults
    name: str

    @property
    def is_scored(self) -> bool:
        return bool(self.results.get_runs(self.name))

    @property
    def is_broken(self) -> bool:
        return self.results.is_broken(self.name)

    @property
    def lacks_seeds(self) -> bool:
        return 0 < len(self.results.get_runs(self.name)) < len(self.results.manifest.seeds)

    @property
    def shares_models(self) -> bool:
        return self.name in self.results.manifest.same_as.get(self.results.direction, {})

    def has_metric(self, metric: str) -> bool:
        runs = self.results.get_runs(self.name) if metric in self.results.metrics else []
        return any(run.get_value(metric) is not None for run in runs)

    def estimate_metric(self, metric: str | None) -> Estimate | None:
        """Return None if `metric` was not measured, or is one that only another run has."""
        if metric is None or metric not in self.results.metrics:
            return None
        return self.results.estimate_metric(metric, self.name)


type DifferenceEstimator = Callable[[str, ArmResults, ArmResults], Estimate | None]
"""Takes a metric and two arms, and returns the first minus the second, or None if they are not comparable."""


def estimate_difference_within_run(metric: str, arm: ArmResults, other: ArmResults) -> Estimate | None:
    """The `DifferenceEstimator` of two arms with the same `results`."""
    results = arm.results
    return results.estimate_difference(metric, arm.name, other.name) if metric in results.metrics else None


@dataclass(frozen=True)
class ResultRow:
    """Arms of one direction that were scored alike."""

    arms: dict[str, ArmResults]
    labels: Sequence[str] = ()
    """The value of each setting by which the rows of a joint table differ."""
    difference_estimator: DifferenceEstimator = estimate_difference_within_run

    @classmethod
    def from_results(cls, results: DirectionResults) -> Self:
        return cls({arm: ArmResults(results, arm) for arm in results.manifest.arms})

    @property
    def reference(self) -> ArmResults:
        """The arm that differences are relative to."""
        return self.arms.get("baseline") or next(iter(self.arms.values()))

    @property
    def direction(self) -> str:
        return self.reference.results.direction

    def estimate_change(self, metric: str, arm: ArmResults) -> Estimate | None:
        """Return the paired difference of `arm` from the reference arm."""
        return self.difference_estimator(metric, arm, self.reference)


def format_labels(labels: Mapping[str, str]) -> str:
    """Return the labels of a run or a row in command-line syntax."""
    return " ".join(
        value if key == RUN_LABEL_KEY else f"{key}={value}" for key, value in labels.items() if value
    )


def find_dominating_arms(arms: Sequence[ArmResults]) -> dict[ArmResults, list[ArmResults]]:
    """Return the arms that beat each arm: no worse in mean added and deleted toxicity, and better in one.

    An arm that none beats is Pareto-optimal. One that is broken or lacks a metric is left out, and the result
    is empty unless two remain. The metrics are those of the first arm's run.
    """
    metrics = arms[0].results.addition_metric, arms[0].results.deletion_metric
    points = {}
    for arm in arms:
        added, deleted = map(arm.estimate_metric, metrics)
        if added and deleted and not arm.is_broken:
            # A mean over seeds has a rounding error that depends on their order.
            points[arm] = round(added.value, 6), round(deleted.value, 6)
    return {
        arm: [
            other
            for other, (x, y) in points.items()
            if x <= added and y <= deleted and (x, y) != (added, deleted)
        ]
        for arm, (added, deleted) in points.items()
        if len(points) > 1
    }
