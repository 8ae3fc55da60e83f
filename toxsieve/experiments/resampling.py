"""Paired bootstrap resamples of each kind of metric, and the intervals that they give."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from toxsieve.errors import UserError
from toxsieve.eval.bleu import compute_bleu_scores
from toxsieve.eval.chrf import compute_chrf_score
from toxsieve.eval.intervals import Estimate, bootstrap_means, bootstrap_scores, estimate_mean, estimate_rate
from toxsieve.experiments.metrics import Metric, MetricKind
from toxsieve.experiments.scored_runs import ScoredRun

_MAX_SCORER_CLUSTERS = 5_000

type ResamplesBySeed = Mapping[int, np.ndarray]
"""A row of `bootstrap_metric` for each seed of an arm."""


def bootstrap_metric(runs: Sequence[ScoredRun], metric: str) -> np.ndarray:
    """Return a row for each of `runs`: its value of `metric`, followed by that of each resample.

    Args:
        runs: Models that have a value of `metric` on the same sentences, from any run directories.

    Raises:
        UserError: The models were scored on different numbers of sentences.
    """
    parent = runs[0].parent
    definition = parent.metrics[metric]
    set_name = definition.set_name
    facets = parent.facets if set_name.partition(".")[0] == "probe" else None
    set_scores = [run.scores.set_scores[set_name] for run in runs]
    line_count = set_scores[0].segment_count if facets is None else len(facets)
    denominators = {scores.get_count(definition.denominator) for scores in set_scores}
    if len(denominators) > 1 or any(scores.segment_count != line_count for scores in set_scores):
        directory = parent.layout.root / parent.direction
        raise UserError(f"The models in {directory} were scored on different sentences. Run it again.")
    # A cluster bootstrap: sentences that share a descriptor are not independent.
    clusters = np.arange(line_count) if facets is None else facets["descriptor"].cat.codes.to_numpy()
    match definition.kind:
        case MetricKind.CHRF:
            statistics = [run.scores.read_chrf_statistics(set_name, definition.score_name) for run in runs]
            score = partial(compute_chrf_score, metric=definition.score_name)
            return bootstrap_scores(np.stack(statistics, 1), score)
        case MetricKind.BLEU:
            statistics = [np.asarray(run.get_bleu_statistics(definition)) for run in runs]
            return bootstrap_scores(np.stack(statistics, 1), compute_bleu_scores)
        case MetricKind.SCORER:
            return _bootstrap_scorer_means(runs, definition, clusters)
        case MetricKind.CONFIRMED:
            return _bootstrap_confirmed_hits(runs, definition, clusters)
    return _bootstrap_counts(runs, definition, clusters)


def estimate_arm_mean(resamples: ResamplesBySeed, metric: Metric, sentence_count: int) -> Estimate:
    """Return the mean over seeds with its 95% interval. `sentence_count` is the denominator of `metric`."""
    draws = np.array(list(resamples.values()))
    if metric.is_count:
        return estimate_rate(draws / sentence_count, sentence_count).scale_by(sentence_count)
    if metric.is_share:
        return estimate_rate(draws, sentence_count)
    if metric.judge and not metric.judge.is_expected_count:
        return estimate_mean(draws)
    return estimate_mean(draws).clip_interval(0, sentence_count if metric.judge else 100)


def estimate_paired_difference(resamples: ResamplesBySeed, other: ResamplesBySeed) -> Estimate | None:
    """Return `resamples` minus `other` on the seeds that both have, or None if they share no seed."""
    if not (seeds := sorted(resamples.keys() & other.keys())):
        return None
    return estimate_mean(np.array([resamples[seed] - other[seed] for seed in seeds]))


def _bootstrap_counts(runs: Sequence[ScoredRun], metric: Metric, clusters: np.ndarray) -> np.ndarray:
    """Return runs × resamples of a hit count. `clusters` has the cluster index of each line of the set."""
    covered = clusters
    if metric.denominator == "toxic_sources":
        covered = clusters[runs[0].scores.find_toxic_sources(metric.set_name)]
    sizes = np.bincount(covered)
    hit_clusters = [clusters[run.scores.read_hit_indices(metric.set_name, metric.score_name)] for run in runs]
    hit_counts = np.array([np.bincount(indices, minlength=len(sizes)) for indices in hit_clusters])
    return bootstrap_means(hit_counts[:, sizes > 0], sizes[sizes > 0]) * len(covered)


def _bootstrap_scorer_means(runs: Sequence[ScoredRun], metric: Metric, clusters: np.ndarray) -> np.ndarray:
    """Return runs × resamples of the mean of a scorer's values, over the lines that have one."""
    if (cluster_count := clusters.max() + 1) > _MAX_SCORER_CLUSTERS:
        # Random unions of independent clusters are independent too, and bound the time of a resample.
        clusters = np.random.default_rng(0).permutation(cluster_count)[clusters] % _MAX_SCORER_CLUSTERS
    statistics = []
    for run in runs:
        values = np.asarray(run.read_scorer_values(metric))
        statistics.append(
            [np.bincount(clusters, item) for item in (np.nan_to_num(values), ~np.isnan(values))]
        )
    with np.errstate(invalid="ignore"):
        resamples = bootstrap_scores(
            np.transpose(statistics, (2, 0, 1)), lambda sums: sums[..., 0] / sums[..., 1]
        )
    return np.where(np.isnan(resamples), resamples[:, :1], resamples)  # a resample may have no scored line


def _bootstrap_confirmed_hits(runs: Sequence[ScoredRun], metric: Metric, clusters: np.ndarray) -> np.ndarray:
    """Like `_bootstrap_counts`, with the uncertainty about unanswered hits added to each resample."""
    all_hits = [hits for run in runs if (hits := run.get_confirmed_hits(metric)) is not None]
    sizes = np.bincount(clusters)
    sums = np.array([np.bincount(clusters[hits.lines], hits.values, len(sizes)) for hits in all_hits], float)
    resamples = bootstrap_means(sums, sizes) * len(clusters)
    resamples[:, 1:] += [hits.imputation_errors for hits in all_hits]
    return resamples
