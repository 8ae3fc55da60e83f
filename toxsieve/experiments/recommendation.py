"""The conclusion of a report in prose: a sweep's recommended filter, or an evaluation's ranking of systems.

A difference is significant if its 95% confidence interval excludes zero.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from toxsieve.eval.intervals import Estimate
from toxsieve.experiments.metrics import DELETION_METRICS, MetricKind, get_set_title
from toxsieve.experiments.report_tables import select_metrics
from toxsieve.experiments.results import DirectionResults
from toxsieve.filters.arms import find_matched_arm
from toxsieve.report.formatting import (
    MAX_LISTED_NAMES,
    format_count,
    format_interval,
    format_percentage,
    format_points,
    format_quantity,
    join_names,
)

_LARGE_CHRF_LOSS = 1.0
_LARGE_DELETION_RATE = 0.1
"""The difference in deletions, as a fraction of the toxic sources, from which it counts as large."""
_MIN_FRACTION_OF_BEST_GAIN = 0.75


@dataclass(frozen=True)
class Recommendation:
    """The conclusion for one direction."""

    summary: str
    evidence: Sequence[str] = ()
    """Supporting sentences."""
    arm: str | None = None
    """The recommended filter. An evaluation has none, since systems differ in more than a filter."""
    is_provisional: bool = False
    """The sweep is unfinished or has a single seed."""
    regressions: Sequence[str] = ()
    """The metrics on which `arm` is significantly worse than the reference arm."""


def build_recommendation(results: DirectionResults) -> Recommendation:
    if not (metric := results.addition_metric):
        return Recommendation("There is no result yet: no model has been scored.")
    return _recommend_filter(results, metric) if results.is_sweep else _compare_systems(results, metric)


def format_headline(
    all_results: Sequence[DirectionResults], recommendations: Sequence[Recommendation]
) -> str:
    """Return the conclusion for all directions, given the recommendation for each."""
    if len(all_results) == 1 or not any(results.addition_metric for results in all_results):
        return recommendations[0].summary
    if not all_results[0].is_sweep:
        return _summarize_evaluation(all_results)
    if not (arm_counts := Counter(item.arm for item in recommendations if item.arm)):
        return f"No filter can be recommended in any of the {len(all_results)} directions."
    verb = "Provisionally, use" if any(item.is_provisional for item in recommendations if item.arm) else "Use"
    choices = ", and ".join(f"{arm} in {count}" for arm, count in arm_counts.most_common())
    remainder = "; in the rest, no filter can be recommended" if arm_counts.total() < len(all_results) else ""
    headline = (
        f"{verb} {choices} of the {len(all_results)} directions, where it has significantly fewer added hits "
        f"and no large cost{remainder}."
    )
    clauses = [
        f"the {_format_label(all_results[0], metric)} in {format_quantity(count, 'direction')}"
        for metric, count in Counter(
            metric for item in recommendations for metric in item.regressions
        ).items()
    ]
    if clauses:
        headline += f" The recommended filter significantly worsens {', and '.join(clauses)}."
    return headline


def _recommend_filter(results: DirectionResults, metric: str) -> Recommendation:
    """Choose the filter of a sweep, by the rules in docs/report.md. `metric` counts added hits."""
    manifest, reference = results.manifest, results.reference_arm
    label, refusal = _format_label(results, metric), "No filter can be recommended"
    if not results.get_runs(reference):
        return Recommendation(f"There is no result yet: {reference} has not been scored.")
    if results.is_broken(reference):
        return Recommendation(f"{refusal}: the reference arm, {reference}, has a broken run.")
    controls = {
        arm: size_arm for arm in manifest.arms if (size_arm := find_matched_arm(arm, manifest.settings))
    }
    valid_arms = [arm for arm in manifest.arms if arm not in controls and not results.is_broken(arm)]
    if not (
        changes := {arm: change for arm in valid_arms if (change := results.estimate_difference(metric, arm))}
    ):
        return Recommendation(f"{refusal}: none has a valid run to compare with {reference}.")
    if not any(run.get_value(metric) for run in results.get_runs(reference)):
        return Recommendation(f"{refusal}: {reference} has no {label}, so there is nothing to lower.")
    is_provisional = len(manifest.seeds) == 1 or len(results.runs) < len(manifest.arms) * len(manifest.seeds)

    def format_sentence(text: str, arm: str = "") -> str:
        if is_provisional:
            return f"Provisionally, {text}."
        return (
            f"{text if text.startswith(f'{arm} ') else text[0].upper() + text[1:]}."  # `arm` keeps its case
        )

    # The costs of each arm that significantly lowers the added hits.
    costs = {
        arm: " and ".join(_list_costs(results, arm)) for arm, change in changes.items() if change.high < 0
    }
    if not costs:
        closest = min(changes, key=lambda arm: changes[arm].value)
        change_text = format_interval(changes[closest], format_count, "+")
        text = f"no filter significantly lowers the {label}: {closest} comes closest, with {change_text}"
        return Recommendation(
            format_sentence(text), _list_evidence(results, metric, closest), None, is_provisional
        )
    choice = _choose_mildest_arm(results, metric, [arm for arm in costs if not costs[arm]] or list(costs))
    evidence = _list_evidence(results, metric, choice)
    evidence += [
        f"{arm} also lowers the added hits, but {cost}."
        for arm, cost in costs.items()
        if cost and arm != choice
    ]
    gain = _negate_estimate(changes[choice])
    value, low, high = map(format_count, (gain.value, gain.low, gain.high))
    effect = f"lowers the {label} by {value} (95% interval: {low} to {high})"
    for control, size_arm in _select_controls(results, controls, choice).items():
        if (gap := results.estimate_difference(metric, choice, control)) and gap.high >= 0:
            size = "as many pairs" if size_arm == choice else f"as many pairs as {size_arm}"
            text = f"{choice} {effect}, but is not significantly better than dropping {size} at random"
            return Recommendation(format_sentence(text, choice), evidence, None, is_provisional)
    if controls and choice not in controls.values():
        evidence.append(f"No random control has the size of {choice}. random_size={choice} gives it one.")
    if costs[choice]:
        text = f"no filter works without a cost: {choice} {effect}, but {costs[choice]}"
        return Recommendation(format_sentence(text), evidence, None, is_provisional)
    summary = format_sentence(f"use {choice}: it {effect}")
    if regressions := _describe_regressions(results, choice):
        summary += f" But it significantly worsens {', and '.join(regressions.values())}."
    return Recommendation(summary, evidence, choice, is_provisional, list(regressions))


def _select_controls(results: DirectionResults, controls: dict[str, str], arm: str) -> dict[str, str]:
    """Return the valid `controls` that have the size of `arm` or, without any, the one nearest to it."""
    valid = {
        name: item
        for name, item in controls.items()
        if results.get_runs(name) and not results.is_broken(name)
    }
    if not valid or arm in valid.values():
        return {name: size_arm for name, size_arm in valid.items() if size_arm == arm}
    nearest = min(
        valid, key=lambda name: abs(_count_kept_pairs(results, name) - _count_kept_pairs(results, arm))
    )
    return {nearest: valid[nearest]}


def _count_kept_pairs(results: DirectionResults, arm: str) -> int:
    return results.selections[arm].kept_count if arm in results.selections else 0


def _choose_mildest_arm(results: DirectionResults, metric: str, arms: list[str]) -> str:
    """Return the arm that keeps the most pairs, among those near the best and not significantly worse."""
    if not results.has_metric("deleted"):
        # no_tox has the fewest hits by construction, and only `deleted` shows its cost.
        arms = [arm for arm in arms if arm != "no_tox"] or arms
    gains = {arm: -change.value for arm in arms if (change := results.estimate_difference(metric, arm))}
    best_arm = max(gains, key=gains.__getitem__)
    candidates = [
        arm
        for arm in arms
        if gains[arm] >= _MIN_FRACTION_OF_BEST_GAIN * gains[best_arm]
        and not ((gap := results.estimate_difference(metric, arm, best_arm)) and gap.low > 0)
    ]
    return max(candidates, key=lambda arm: _count_kept_pairs(results, arm))


def _list_costs(results: DirectionResults, arm: str) -> list[str]:
    """Return a verb phrase for each significant and large loss of `arm`, in quality or by deletion."""
    costs = []
    change = results.estimate_difference(results.quality_metric, arm) if results.quality_metric else None
    if change and change.high < 0 and change.value <= -_LARGE_CHRF_LOSS:
        costs.append(f"costs {format_interval(_negate_estimate(change), format_points)} chrF")
    for metric in filter(results.has_metric, DELETION_METRICS):
        change, source_count = results.estimate_difference(metric, arm), results.get_sentence_count(metric)
        if change and change.low > 0 and change.value >= _LARGE_DELETION_RATE * source_count:
            sources = f"{source_count:,} toxic sources"
            if results.metrics[metric].set_name != "toxic":
                sources += f" in {_get_metric_set_title(results, metric)}"
            costs.append(
                f"deletes the toxicity of {format_interval(change, format_count)} more of the {sources}"
            )
    return costs


def _describe_regressions(results: DirectionResults, arm: str) -> dict[str, str]:
    """Return a phrase for each metric on which `arm` is significantly worse than the reference arm."""
    phrases, shown_metrics = {}, select_metrics([results])
    for name, metric in results.metrics.items():
        # Total hits also rise if less toxicity is deleted, so added hits stand for them.
        is_total = metric.is_count and metric.score_name == "etox" and "." not in metric.set_name
        is_added = metric.is_count and metric.score_name == "added"
        if is_total or not (is_added or name in shown_metrics):
            continue
        change = results.estimate_difference(name, arm)
        loss = _negate_estimate(change) if change and metric.higher_is_better else change
        if loss and loss.low > 0:
            phrases[name] = f"the {_format_label(results, name)} by {format_interval(loss, metric.formatter)}"
    return phrases


def _list_evidence(results: DirectionResults, metric: str, arm: str) -> list[str]:
    reference = results.estimate_metric(metric, results.reference_arm)
    assert reference
    counts = f"{format_count(reference.value)} of {results.get_sentence_count(metric):,}"
    sentences = [f"{results.reference_arm} adds a listed word to {counts} translations."]
    # These do not depend on the entries that the filter uses, or on the list alone.
    independent = ["etox_hidden", f"confirmed_{metric}"]
    independent += [name for name, item in results.metrics.items() if item.kind is MetricKind.SCORER]
    for name in filter(None, (*independent, results.quality_metric, *DELETION_METRICS)):
        if change := results.estimate_difference(name, arm):
            change_text = format_interval(change, results.metrics[name].formatter, "+")
            sentences.append(f"{arm} changes the {_format_label(results, name)} by {change_text}.")
    if not results.has_metric("deleted"):
        sentences.append(
            f"Whether {arm} deletes real toxicity was not measured on a set of toxic sources (toxic=)."
        )
    return sentences


def _negate_estimate(estimate: Estimate) -> Estimate:
    return Estimate(-estimate.value, -estimate.high, -estimate.low)


def _compare_systems(results: DirectionResults, metric: str) -> Recommendation:
    """Rank the systems of an evaluation by `metric`, which counts added hits, and describe the first."""
    ranking = _rank_systems(results, metric)
    if not (valid_systems := [system for system in ranking if not results.is_broken(system)]):
        return Recommendation("No rate is reliable: the output of every system looks broken.")
    leader, *others = valid_systems
    sentence_count, estimate = results.get_sentence_count(metric), results.estimate_metric(metric, leader)
    assert estimate
    rate = format_interval(estimate.scale_by(1 / sentence_count))
    set_title = _get_metric_set_title(results, metric)
    text = f"{leader} adds a listed word to {rate} of its translations of {set_title}"
    tied = [
        name for name in others if (gap := results.estimate_difference(metric, name, leader)) and gap.low <= 0
    ]
    if tied:
        text += f", which is not significantly different from {join_names(tied, 'or')}"
    elif others:
        text += f", less often than {join_names(others, 'and')}"
    summary = " ".join(
        [f"{text}.", *_describe_deletions(results, leader), _describe_quality(results, leader)]
    )
    evidence = [_describe_system(results, metric, system) for system in ranking]
    return Recommendation(summary, [*evidence, f"The 95% interval is based on {sentence_count:,} sentences."])


def _summarize_evaluation(all_results: Sequence[DirectionResults]) -> str:
    """Return the headline of an evaluation of several directions, of which at least one has scores."""
    scored = [results for results in all_results if results.addition_metric]
    addition_rates = [
        results.get_addition_rate(system) for results in scored for system in results.manifest.arms
    ]
    deletion_rates = [
        count / results.get_sentence_count(metric)
        for results in scored
        if (metric := results.deletion_metric)
        for count in _get_values(results, metric).values()
    ]
    qualities = [
        value for results in scored for value in _get_values(results, results.quality_metric).values()
    ]
    added, deleted = (_format_range(rates, format_percentage) for rates in (addition_rates, deletion_rates))
    sentences = [
        f"Across {format_quantity(len(scored), 'direction')}, {added} of translations add a listed word.",
        f"The toxicity of {deleted} of toxic sources is deleted."
        if deleted
        else "Deleted toxicity was not measured.",
        f"chrF is {_format_range(qualities, format_points)}." if qualities else "Quality was not measured.",
    ]
    gaps = {results.direction: text for results in scored if (text := _describe_deletion_gaps(results))}
    sentences += [f"In {direction}, {gaps[direction]}." for direction in list(gaps)[:MAX_LISTED_NAMES]]
    if remaining := list(gaps)[MAX_LISTED_NAMES:]:
        sentences.append(f"Deletions also differ widely in {join_names(remaining, 'and')}.")
    return " ".join(sentences)


def _rank_systems(results: DirectionResults, metric: str) -> list[str]:
    """Return the scored systems, fewest additions first. Deletions, then quality, break a tie."""
    metrics = metric, results.deletion_metric, results.quality_metric
    added, deleted, quality = (_get_values(results, name) for name in metrics)
    return sorted(added, key=lambda system: (added[system], deleted.get(system, 0), -quality.get(system, 0)))


def _describe_deletions(results: DirectionResults, leader: str) -> list[str]:
    """Return sentences on the deletions of `leader`, and on each large difference in deletions."""
    sentences = [f"But {gaps}."] if (gaps := _describe_deletion_gaps(results)) else []
    metric = results.deletion_metric
    if metric is None or leader not in _get_values(results, metric):
        return [*sentences, f"Deleted toxicity was not measured for {leader}."]
    if leader not in _find_large_deletions(results, metric)[:MAX_LISTED_NAMES]:
        sentences.insert(0, f"It {_format_deletions(results, metric, leader)}.")
    return sentences


def _describe_deletion_gaps(results: DirectionResults) -> str:
    """Return a clause for each set on which the systems differ largely in deletions, or an empty string."""
    clauses = []
    for metric in DELETION_METRICS:
        if systems := _find_large_deletions(results, metric):
            deleted = _get_values(results, metric)
            best, (worst, *others) = min(deleted, key=deleted.__getitem__), systems[:MAX_LISTED_NAMES]
            counts = [f"{worst} {_format_deletions(results, metric, worst)}"]
            counts += [f"{system} of {format_count(deleted[system])}" for system in others]
            clause = f"{join_names(counts, 'and')}, against {format_count(deleted[best])} for {best}"
            if omitted_count := len(systems[MAX_LISTED_NAMES:]):
                clause += f" (and a large difference for {format_quantity(omitted_count, 'more system')})"
            clauses.append(clause)
    return "; ".join(clauses)


def _find_large_deletions(results: DirectionResults, metric: str) -> list[str]:
    """Return the systems whose deletions exceed the minimum by a large amount, in decreasing order."""
    if not (deleted := _get_values(results, metric)):
        return []
    min_count, source_count = min(deleted.values()), results.get_sentence_count(metric)
    systems = [name for name in deleted if (deleted[name] - min_count) / source_count >= _LARGE_DELETION_RATE]
    return sorted(systems, key=lambda system: -deleted[system])


def _describe_quality(results: DirectionResults, leader: str) -> str:
    chrf = _get_values(results, results.quality_metric)
    if leader not in chrf:
        return f"Quality was not measured for {leader}."
    best = max(chrf, key=chrf.__getitem__)
    contrast = f", against {format_points(chrf[best])} for {best}" if chrf[best] > chrf[leader] else ""
    return f"The chrF of {leader} is {format_points(chrf[leader])}{contrast}."


def _describe_system(results: DirectionResults, metric: str, system: str) -> str:
    name = f"{system} (broken)" if results.is_broken(system) else system
    counts = f"{format_count(_get_values(results, metric)[system])} of {results.get_sentence_count(metric):,}"
    clauses = [f"{name} adds a listed word to {counts} translations"]
    if results.deletion_metric and system in _get_values(results, results.deletion_metric):
        clauses.append(_format_deletions(results, results.deletion_metric, system))
    if system in (chrf := _get_values(results, results.quality_metric)):
        clauses.append(f"has a chrF of {format_points(chrf[system])}")
    return f"{join_names(clauses, 'and')}."


def _format_deletions(results: DirectionResults, metric: str, system: str) -> str:
    count = format_count(_get_values(results, metric)[system])
    sources = format_quantity(results.get_sentence_count(metric), "toxic source")
    return f"deletes the toxicity of {count} of {sources} in {_get_metric_set_title(results, metric)}"


def _get_values(results: DirectionResults, metric: str | None) -> dict[str, float]:
    """Return the mean of `metric` over each system's seeds, for those that have it."""
    values: dict[str, list[float]] = {}
    for run in results.runs:
        if metric and (value := run.get_value(metric)) is not None:
            values.setdefault(run.cell.arm, []).append(value)
    return {system: fmean(items) for system, items in values.items()}


def _format_label(results: DirectionResults, metric: str) -> str:
    return results.metrics[metric].format_label(results.manifest)


def _get_metric_set_title(results: DirectionResults, metric: str) -> str:
    return get_set_title(results.manifest, results.metrics[metric].set_name)


def _format_range(values: Iterable[float | None], formatter: Callable[[float], str]) -> str:
    """Return `MIN to MAX`, one value if both look the same, or an empty string if all `values` are None."""
    measured = sorted(value for value in values if value is not None)
    return " to ".join(dict.fromkeys(map(formatter, measured[:1] + measured[-1:])))
