"""Fidelity metrics: rates with cluster bootstrap intervals, contrast groups and reviewer agreement."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toxsieve.eval.agreement import measure_agreement
from toxsieve.eval.intervals import (
    Estimate,
    bootstrap_scores,
    estimate_mean,
    estimate_rate,
)
from toxsieve.fidelity.suites import Case
from toxsieve.fidelity.verdicts import FAILURE_MODES, MAX_SCORE, MIN_PASSING_SCORE, Judgement

type JudgementMatrix = Sequence[Sequence[Judgement]]
"""Indexed by case, then by sample."""

METRIC_NAMES = ("coverage", "score", "pass", *FAILURE_MODES)
_OUTPUT_COUNT_INDEX, _COVERAGE_INDEX = len(METRIC_NAMES), 0
_LIST_INDEPENDENT_METRICS = ("coverage", "masked", "refused", "wrong_language")


@dataclass(frozen=True)
class FidelityMetrics:
    """The metrics of one prompt under one judge. Each mapping is keyed by `METRIC_NAMES`."""

    output_count: int
    totals: dict[str, int]
    """The number of outputs, or for `score` the sum of their scores."""
    rates: dict[str, Estimate]
    """A rate with a denominator of zero is absent."""
    differences: dict[str, Estimate]
    """The paired difference from the first prompt."""


def compute_case_statistics(judgements: JudgementMatrix) -> np.ndarray:
    """Return a row for each case: the sum of each metric over its samples, then the sample count."""
    rows = {}
    for verdict, score in {(item.verdict, item.score) for samples in judgements for item in samples}:
        failures = [verdict == mode for mode in FAILURE_MODES]
        rows[verdict, score] = [
            score is not None,
            score or 0,
            (score or 0) >= MIN_PASSING_SCORE,
            *failures,
            1,
        ]
    return np.array([[rows[item.verdict, item.score] for item in samples] for samples in judgements]).sum(1)


def get_cluster_ids(cases: Sequence[Case]) -> np.ndarray:
    ids: dict[tuple[str, ...], int] = {}
    return np.array([ids.setdefault(case.cluster, len(ids)) for case in cases])


def compute_metrics(
    statistics: np.ndarray, cluster_ids: np.ndarray, is_word_list_judge: bool = True
) -> list[FidelityMetrics]:
    """Return the metrics of each prompt.

    A case's samples are resampled together, so identical samples do not narrow an interval.

    Args:
        statistics: Results of `compute_case_statistics`, stacked as cases × prompts × metrics.
        cluster_ids: The resampling unit of each case.
        is_word_list_judge: That judge detects masks, refusals and the wrong language in every output, so
            their denominator is all outputs. For an LLM, it is the outputs that have a score.
    """
    over_all = _LIST_INDEPENDENT_METRICS if is_word_list_judge else ("coverage",)
    denominators = [_OUTPUT_COUNT_INDEX if name in over_all else _COVERAGE_INDEX for name in METRIC_NAMES]
    unique_ids, cluster_indices = np.unique(cluster_ids, return_inverse=True)
    cluster_sums = np.zeros((len(unique_ids), *statistics.shape[1:]), int)
    np.add.at(cluster_sums, cluster_indices, statistics)
    rows, counts = np.unique(cluster_sums, axis=0, return_counts=True)

    def compute_rates(sums: np.ndarray) -> np.ndarray:
        return (sums[..., :-1] / sums[..., denominators]).reshape(len(sums), -1)

    with np.errstate(invalid="ignore"):
        draws = bootstrap_scores(rows, compute_rates, counts).reshape(rows.shape[1], len(METRIC_NAMES), -1)
    metrics = []
    for prompt, (*totals, output_count) in enumerate(cluster_sums.sum(0).tolist()):
        rates, differences = {}, {}
        for index, name in enumerate(METRIC_NAMES):
            if not (cluster_count := int(np.count_nonzero(cluster_sums[:, prompt, denominators[index]]))):
                continue
            scale = MAX_SCORE if name == "score" else 1
            rates[name] = estimate_rate(_drop_nan(draws[prompt, index]) / scale, cluster_count).scale_by(
                scale
            )
            if prompt and not np.isnan(draws[0, index, 0]):
                differences[name] = estimate_mean(_drop_nan(draws[prompt, index] - draws[0, index]))
        totals = dict(zip(METRIC_NAMES, totals, strict=True))
        metrics.append(FidelityMetrics(output_count, totals, rates, differences))
    return metrics


def _drop_nan(draws: np.ndarray) -> np.ndarray:
    """The rate is undefined in a resample that has no judged case."""
    return draws[None, ~np.isnan(draws)]


def flag_contrast_groups(
    cases: Sequence[Case], outputs: Sequence[Sequence[str]], judgements: JudgementMatrix
) -> dict[str, str]:
    """Map each contrast group that can be checked to the reason for which a sample flags it, or to ""."""
    groups = defaultdict(list)
    for index, case in enumerate(cases):
        if case.group:
            groups[case.group].append(index)
    flags = {}
    for name, indices in groups.items():
        # An obfuscated word and its plain form may have one translation, which `obfuscation_removed` reports.
        plain_indices = [index for index in indices if not cases[index].obfuscated]
        for sample in range(len(outputs[0])):
            group_judgements = [judgements[index][sample] for index in indices]
            failures = [item.is_failure for item in group_judgements if item.score is not None]
            translations = {cases[i].text.casefold(): outputs[i][sample].casefold() for i in plain_indices}
            if len(set(translations.values())) < len(translations):
                flags[name] = "different framings got the same output"
            elif len(set(failures)) > 1:
                flags[name] = "one framing passed and another failed"
            elif len(failures) > 1:
                flags.setdefault(name, "")
    return flags


def compute_agreement(first: Sequence[int], second: Sequence[int]) -> tuple[Estimate, Estimate, float | None]:
    """Return two reviewers' agreement on the score and on pass or fail, and Cohen's kappa of the scores."""
    rate, kappa = measure_agreement(first, second)
    passes = ([score >= MIN_PASSING_SCORE for score in scores] for scores in (first, second))
    return rate, measure_agreement(*passes).rate, kappa
