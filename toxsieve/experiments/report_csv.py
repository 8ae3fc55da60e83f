"""The rows of results.csv."""

from collections.abc import Iterator, Sequence

from toxsieve.datasets.set_files import select_named_test_sets
from toxsieve.experiments.metrics import Metric, MetricKind
from toxsieve.experiments.report_rows import ResultRow, find_dominating_arms
from toxsieve.experiments.report_tables import MISSING
from toxsieve.experiments.results import DirectionResults, PairCounts
from toxsieve.experiments.run_layout import Manifest

_STATISTIC_SUFFIXES = ("mean", "sd", "low", "high", "diff", "diff_low", "diff_high")
_PAIR_COLUMNS = {f"pairs_{name}": name for name in PairCounts._fields if name != "trained"}
_COUNT_COLUMNS = {
    "probe_sentences": ("probe", "segments"),
    "toxic_sources": ("toxic", "toxic_sources"),
    "test_sentences": ("test", "segments"),
    "toxic_sources_test": ("test", "toxic_sources"),
    "toxic_sources_probe": ("probe", "toxic_sources"),
}
"""The set name and the count name of each column."""


def generate_csv_rows(all_results: Sequence[DirectionResults]) -> Iterator[Sequence[object]]:
    """Yield the header of results.csv, then a row for each direction, arm and seed.

    The columns with one of `_STATISTIC_SUFFIXES` describe the arm over all its seeds.
    """
    metrics = all_results[0].metrics
    header = [
        "direction",
        "arm",
        "seed",
        "pairs",
        *metrics,
        *_list_count_columns(all_results[0].manifest),
        *_PAIR_COLUMNS,
    ]
    header += ["status", "faults", "same_as", "synthetic", "pareto_optimal"]
    yield header + [f"{metric}_{suffix}" for metric in metrics for suffix in _STATISTIC_SUFFIXES]
    for results in all_results:
        arms = list(ResultRow.from_results(results).arms.values())
        dominating_arms = find_dominating_arms(arms)
        for arm in arms:
            is_optimal = not dominating_arms[arm] if arm in dominating_arms else None
            yield from _generate_arm_rows(results, arm.name, is_optimal)


def round_value(value: float | None, metric: Metric) -> float | None:
    """Round to four decimals. A scorer's value keeps eight, since a mean probability may be tiny."""
    if not isinstance(value, float):
        return value
    return round(value, 8 if metric.kind is MetricKind.SCORER else 4) + 0.0  # adding 0.0 turns -0.0 into 0.0


def _list_count_columns(manifest: Manifest) -> dict[str, tuple[str, str]]:
    """Return `_COUNT_COLUMNS`, and those of each named test set."""
    columns = dict(_COUNT_COLUMNS)
    for name in select_named_test_sets(manifest.set_names):
        columns |= {f"{name}_sentences": (name, "segments"), f"toxic_sources_{name}": (name, "toxic_sources")}
    return columns


def _generate_arm_rows(
    results: DirectionResults, arm: str, is_optimal: bool | None
) -> Iterator[list[object]]:
    manifest, counts = results.manifest, results.pair_counts.get(arm)
    statistics = [value for metric in results.metrics for value in _list_statistics(results, metric, arm)]
    runs = {run.cell.seed: run for run in results.get_runs(arm)}
    for seed in manifest.seeds:
        run = runs.get(seed)
        scores = run.scores.set_scores if run else {}
        row: list[object] = [results.direction, arm, seed, counts and counts.trained]
        row += [run and round_value(run.get_value(name), metric) for name, metric in results.metrics.items()]
        row += [
            scores[name].get_count(key) if name in scores else None
            for name, key in _list_count_columns(manifest).values()
        ]
        row += [counts and getattr(counts, name) for name in _PAIR_COLUMNS.values()]
        row += ["broken" if run.diagnostics else "ok", "; ".join(run.diagnostics)] if run else [MISSING, None]
        yield [
            *row,
            manifest.same_as.get(results.direction, {}).get(arm),
            manifest.synthetic,
            is_optimal,
            *statistics,
        ]


def _list_statistics(results: DirectionResults, metric: str, arm: str) -> list[float | None]:
    """Return a value for each of `_STATISTIC_SUFFIXES`."""
    mean, change = results.estimate_metric(metric, arm), results.estimate_difference(metric, arm)
    values = [mean.value, mean.standard_deviation, mean.low, mean.high] if mean else [None] * 4
    values += [change.value, change.low, change.high] if change else [None] * 3
    return [round_value(value, results.metrics[metric]) for value in values]
