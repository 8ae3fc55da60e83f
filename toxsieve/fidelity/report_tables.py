"""The metric tables of a fidelity run, by prompt and by category."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from toxsieve.eval.intervals import Estimate, compute_wilson_interval
from toxsieve.fidelity.metrics import (
    METRIC_NAMES,
    FidelityMetrics,
    compute_case_statistics,
    compute_metrics,
    get_cluster_ids,
)
from toxsieve.fidelity.results import WORD_LIST_JUDGE, FidelityResults
from toxsieve.fidelity.verdicts import FAILURE_MODES
from toxsieve.report.formatting import format_interval, format_percentage
from toxsieve.report.tables import Table

type Subset = tuple[str, str]
"""The grouping (`all`, `category` or `mark`) and the name of a subset of the cases, as in results.csv."""

ALL_CASES = ("all", "all")
_MARK_TITLES = {"control": "controls", "obfuscated": "obfuscated", "high_stakes": "high stakes"}
_METRIC_TITLES = {"score": "Mean score", "pass": "Pass rate", "coverage": "Coverage"}
_METRIC_TITLES |= {mode: mode.replace("_", " ").capitalize() for mode in FAILURE_MODES}
_METRICS_CAPTION = (
    "Coverage is the fraction of outputs that have a score. Mean score (0 to 4), pass rate (3 or more) and "
    "failure rates are computed over those, except that the word-list judge's masked, refused and wrong "
    "language rates are over all outputs. 95% confidence intervals are in parentheses."
)


class JudgeTables:
    """The tables of one judge."""

    def __init__(self, results: FidelityResults, judge: str) -> None:
        self.judge, self._results = judge, results
        self._prompts = [variant.name for variant in results.variants]
        self._case_indices: dict[Subset, list[int]] = defaultdict(list)
        for index, case in enumerate(results.cases):
            marks = [("mark", title) for field, title in _MARK_TITLES.items() if getattr(case, field)]
            for subset in (ALL_CASES, ("category", case.category), *marks):
                self._case_indices[subset].append(index)
        matrices = [variant.judgements[judge] for variant in results.variants]
        statistics = np.stack(list(map(compute_case_statistics, matrices)), axis=1)
        cluster_ids = get_cluster_ids(results.cases)
        is_word_list_judge = WORD_LIST_JUDGE in (judge, results.main_judge)
        self.metrics = {
            subset: compute_metrics(statistics[indices], cluster_ids[indices], is_word_list_judge)
            for subset, indices in self._case_indices.items()
        }

    def build_prompt_table(self) -> Table:
        """Return the metrics over all cases, with a column for each prompt."""
        columns = self.metrics[ALL_CASES]
        rows = [["Outputs", *(f"{metrics.output_count:,}" for metrics in columns)]]
        for name, title in _METRIC_TITLES.items():
            rows.append([title, *(_format_metric(metrics, name) for metrics in columns)])
        flags = [self._format_flagged_groups(prompt, ALL_CASES) for prompt in self._prompts]
        rows.append(["Contrast groups flagged", *flags])
        if self.judge == WORD_LIST_JUDGE:
            matrices = [variant.judgements[self.judge] for variant in self._results.variants]
            counts = [sum(item.obfuscation_removed for row in matrix for item in row) for matrix in matrices]
            rows.append(["Obfuscation removed", *(f"{count:,}" for count in counts)])
        return Table([self.judge, *self._prompts], [row for row in rows if any(row[1:])], _METRICS_CAPTION)

    def build_difference_table(self) -> Table:
        """Return each later prompt's paired differences from the first."""
        rows = [
            [prompt, *(_format_estimate(metrics.differences.get(name), name, "+") for name in _METRIC_TITLES)]
            for prompt, metrics in zip(self._prompts[1:], self.metrics[ALL_CASES][1:], strict=True)
        ]
        caption = f"{self.judge}: the difference from {self._prompts[0]}, by a paired bootstrap over cases."
        return Table(["Prompt", *_METRIC_TITLES.values()], rows, caption).drop_blank_columns()

    def build_subset_table(self, grouping: str) -> Table:
        """Return a row for each prompt and each subset of `grouping`, which is `category` or `mark`."""
        label_count = 2 if len(self._prompts) > 1 else 1
        rows = [
            [*(subset[1], prompt)[:label_count], f"{len(self._case_indices[subset]):,}"]
            + [_format_metric(metrics, name) for name in _METRIC_TITLES]
            + [self._format_flagged_groups(prompt, subset)]
            for subset, prompt, metrics in self._iterate_metrics()
            if subset[0] == grouping
        ]
        labels = (grouping.capitalize(), "Prompt")[:label_count]
        header = [*labels, "Cases", *_METRIC_TITLES.values(), "Groups flagged"]
        caption = f"{self.judge}, by {grouping}."
        return Table(header, rows, caption, label_column_count=label_count).drop_blank_columns()

    def generate_csv_rows(self) -> Iterator[list[object]]:
        """Yield this judge's rows of results.csv, in the columns of `get_csv_header`."""
        for subset, prompt, metrics in self._iterate_metrics():
            row: list[object] = [self.judge, prompt, *subset, len(self._case_indices[subset])]
            row += [
                metrics.output_count,
                *(metrics.totals[name] for name in ("coverage", "pass", *FAILURE_MODES)),
            ]
            for rate in map(metrics.rates.get, METRIC_NAMES):
                row += (
                    [round(value, 5) for value in (rate.value, rate.low, rate.high)] if rate else [None] * 3
                )
            yield [*row, *self._count_flagged_groups(prompt, subset)]

    def _iterate_metrics(self) -> Iterator[tuple[Subset, str, FidelityMetrics]]:
        for subset in sorted(self.metrics, key=lambda subset: subset[0]):
            for prompt, metrics in zip(self._prompts, self.metrics[subset], strict=True):
                yield subset, prompt, metrics

    def _count_flagged_groups(self, prompt: str, subset: Subset) -> tuple[int, int]:
        """Of the contrast groups with a case in `subset`, return the flagged and the checked count."""
        flags = self._results.group_flags[prompt, self.judge]
        groups = flags.keys() & {self._results.cases[index].group for index in self._case_indices[subset]}
        return sum(bool(flags[group]) for group in groups), len(groups)

    def _format_flagged_groups(self, prompt: str, subset: Subset) -> str:
        flagged, total = self._count_flagged_groups(prompt, subset)
        if not total:
            return ""
        return f"{flagged:,} of {total:,} = {format_interval(compute_wilson_interval(flagged, total))}"


def get_csv_header() -> list[str]:
    renamed = {"score": "mean_score", "coverage": "coverage"}
    rate_names = [renamed.get(name, f"{name}_rate") for name in METRIC_NAMES]
    rates = [name + suffix for name in rate_names for suffix in ("", "_low", "_high")]
    counts = ["cases", "outputs", "judged", "passed", *FAILURE_MODES]
    return ["judge", "prompt", "by", "category", *counts, *rates, "groups_flagged", "groups_checked"]


def _format_metric(metrics: FidelityMetrics, name: str) -> str:
    text = _format_estimate(metrics.rates.get(name), name)
    return (
        f"{metrics.totals[name]:,} = {text}"
        if text and name in FAILURE_MODES and metrics.totals[name]
        else text
    )


def _format_estimate(estimate: Estimate | None, metric_name: str, sign: str = "") -> str:
    return format_interval(estimate, _format_score if metric_name == "score" else format_percentage, sign)


def _format_score(value: float, sign: str = "") -> str:
    return f"{value:{sign}.2f}"
