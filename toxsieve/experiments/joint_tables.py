"""The tables and notes that only a joint report has, and the rows of its CSV files."""

from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

from toxsieve.eval.intervals import Estimate
from toxsieve.experiments.joint_labels import find_differing_settings
from toxsieve.experiments.joint_runs import JoinedRun, JointResults
from toxsieve.experiments.metrics import Metric
from toxsieve.experiments.report_csv import generate_csv_rows, round_value
from toxsieve.experiments.report_rows import RUN_LABEL_KEY, ArmResults
from toxsieve.experiments.report_tables import select_metrics, split_metrics
from toxsieve.report.formatting import format_interval, join_names
from toxsieve.report.tables import Table

_COMPARISON_COLUMNS = (
    *("direction", "run", "arm", "other_run", "other_arm", "metric"),
    *("diff", "diff_low", "diff_high", "mismatch"),
)
_NOT_COMPARABLE = "n/a"
_MAX_METRIC_COLUMNS = 6
_MAX_RUNS_FOR_ALL_PAIRS = 4
"""With more runs, the tables compare each with one earlier run. comparisons.csv always has every pair."""


class ArmComparison(NamedTuple):
    """An arm of one run minus an arm of an earlier run."""

    direction: str
    run: JoinedRun
    arm: str
    other_run: JoinedRun
    other_arm: str
    differences: dict[str, Estimate | None]
    """For each metric that both arms have. None if the sets or signatures differ."""

    def list_labels(self) -> list[str]:
        """Return the direction, and the name of each side."""
        sides = (self.run, self.arm), (self.other_run, self.other_arm)
        return [self.direction, *(f"{run.format_name()}: {arm}" for run, arm in sides)]


def compare_runs(joint: JointResults) -> Iterator[ArmComparison]:
    """Compare each arm with the same arm of each earlier run, or else with that run's reference arm."""
    for direction, comparison in joint.comparisons.items():
        for other_run, run in combinations([run for run in joint.runs if direction in run.results], 2):
            results, other_results = run.results[direction], other_run.results[direction]
            for name in run.manifest.arms:
                other_name = name if name in other_run.manifest.arms else other_results.reference_arm
                arm, other = ArmResults(results, name), ArmResults(other_results, other_name)
                differences = {
                    metric: comparison.estimate_difference(metric, arm, other)
                    for metric in results.metrics
                    if arm.has_metric(metric) and other.has_metric(metric)
                }
                if differences:
                    yield ArmComparison(direction, run, name, other_run, other_name, differences)


def generate_comparison_rows(joint: JointResults, comparisons: list[ArmComparison]) -> Iterator[list[object]]:
    """Yield the header of comparisons.csv, then a row for each pair of arms and metric."""
    yield [*_COMPARISON_COLUMNS]
    for item in comparisons:
        for metric, change in item.differences.items():
            definition, names = (
                item.run.results[item.direction].metrics[metric],
                [item.run.name, item.other_run.name],
            )
            row: list[object] = [item.direction, names[0], item.arm, names[1], item.other_arm, metric]
            if change:
                yield [
                    *row,
                    *(round_value(value, definition) for value in (change.value, change.low, change.high)),
                    None,
                ]
            else:
                yield [
                    *row,
                    None,
                    None,
                    None,
                    joint.comparisons[item.direction].describe_mismatch(metric, names),
                ]


def generate_joint_csv_rows(joint: JointResults) -> Iterator[list[object]]:
    """Yield the rows of every run's results.csv, after the run's name and labels."""
    records = []
    for run in joint.runs:
        header, *rows = generate_csv_rows(list(run.results.values()))
        labels = {RUN_LABEL_KEY: run.name} | {
            key: run.labels.get(key) for key in joint.label_keys if key != RUN_LABEL_KEY
        }
        records += [labels | dict(zip(map(str, header), row, strict=True)) for row in rows]
    columns = list(dict.fromkeys(column for record in records for column in record))
    yield [*columns]
    yield from ([record.get(column) for column in columns] for record in records)


def build_comparison_tables(
    joint: JointResults, comparisons: list[ArmComparison], metric_names: Collection[str] | None = None
) -> list[Table]:
    """Return the differences between runs on `metric_names`, or on all, in as many tables as they need."""
    shown = [item for item in comparisons if any(item.differences.values())]
    if len(joint.runs) > _MAX_RUNS_FOR_ALL_PAIRS:
        shown = _select_best_comparisons(shown)
    compared = {
        name: metric
        for name, metric in _get_metric_definitions(joint).items()
        if (metric_names is None or name in metric_names)
        and any(item.differences.get(name) for item in shown)
    }
    first_label = 0 if len(joint.comparisons) > 1 else 1
    labels, tables = ["Direction", "Run and arm", "Minus"][first_label:], []
    for metrics in filter(None, split_metrics(compared, _MAX_METRIC_COLUMNS)):
        rows = [
            [
                *item.list_labels()[first_label:],
                *(_format_difference(item, *metric) for metric in metrics.items()),
            ]
            for item in shown
        ]
        caption = (
            "Differences between runs on the same sentences, with paired 95% intervals. Hits are counts."
        )
        if any(_NOT_COMPARABLE in row for row in rows):
            caption += f" {_NOT_COMPARABLE}: the sets or signatures differ."
        header = [*labels, *(metric.heading for metric in metrics.values())]
        tables.append(Table(header, rows, caption, label_column_count=len(labels)))
    return tables


def _select_best_comparisons(comparisons: list[ArmComparison]) -> list[ArmComparison]:
    """Return, for each arm of each run, its comparison with the first run that has the most metrics alike."""
    groups: dict[tuple[str, str, str], list[ArmComparison]] = {}
    for item in comparisons:
        groups.setdefault((item.direction, item.run.name, item.arm), []).append(item)
    return [
        max(group, key=lambda item: sum(map(bool, item.differences.values()))) for group in groups.values()
    ]


def list_mismatches(joint: JointResults) -> dict[str, list[str]]:
    """Return a sentence for each cause that prevents a comparison, with the metrics that it affects."""
    definitions = _get_metric_definitions(joint)
    affected: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for direction, comparison in joint.comparisons.items():
        for metric in definitions:
            if cause := comparison.describe_mismatch(metric, list(comparison.results_by_run)):
                metrics, directions = affected.setdefault(cause, ({}, {}))
                metrics[metric] = directions[direction] = None
    sentences = {}
    for cause, (metrics, directions) in affected.items():
        scope = f" in {join_names(list(directions), 'and')}" if len(joint.comparisons) > 1 else ""
        headings = "; ".join(definitions[metric].heading for metric in metrics)
        sentences[f"Not comparable{scope}: {headings}. {cause[0].upper()}{cause[1:]}."] = list(metrics)
    return sentences


def build_setting_table(joint: JointResults) -> Table:
    """Return every setting, input file and library version that differs between runs."""
    manifests = [run.manifest for run in joint.runs]
    values = find_differing_settings(manifests)
    for template, mappings, length in (
        ("SHA-256 of {}", [manifest.inputs for manifest in manifests], 12),
        ("version of {}", [manifest.versions for manifest in manifests], None),
    ):
        for name in dict.fromkeys(name for mapping in mappings for name in mapping):
            if len({mapping[name] for mapping in mappings if name in mapping}) > 1:
                values[template.format(name)] = [mapping.get(name, "")[:length] for mapping in mappings]
    header = ["Setting", *(run.name for run in joint.runs)]
    rows = [[key, *(value or "" for value in items)] for key, items in values.items()]
    return Table(
        header,
        rows,
        "All that differs between the runs and can affect a result.",
        label_column_count=len(header),
    )


def _get_metric_definitions(joint: JointResults) -> dict[str, Metric]:
    all_results = [results for run in joint.runs for results in run.results.values()]
    return select_metrics(all_results)


def _format_difference(item: ArmComparison, metric: str, definition: Metric) -> str:
    if metric not in item.differences:
        return ""
    return format_interval(item.differences[metric], definition.formatter, "+") or _NOT_COMPARABLE
