"""The tables of a sweep's or an evaluation's report."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from statistics import fmean

from toxsieve.eval.cause_analysis import EntryCauses
from toxsieve.experiments.metrics import METRICS, Metric, MetricKind, get_set_title
from toxsieve.experiments.report_rows import ResultRow, find_dominating_arms
from toxsieve.experiments.results import DirectionResults, PairCounts
from toxsieve.experiments.run_layout import Manifest
from toxsieve.report.formatting import (
    format_count,
    format_interval,
    format_mean_and_sd,
    format_percentage,
    join_names,
)
from toxsieve.report.tables import Table
from toxsieve.text.languages import FLORES_CODES, LANGUAGE_NAMES

MISSING = "missing"
"""The cell of a run that has not finished. A blank cell was not measured."""
TOXICITY_BANDS = ("high", "mid", "low")
# Over a million public sentence pairs. From Table 1 of NLLB Team et al. (2022), as SONAR's README gives it.
_HIGH_RESOURCE_CODES = """
    afr_Latn als_Latn arb_Arab ben_Beng bos_Latn bul_Cyrl cat_Latn ces_Latn dan_Latn deu_Latn ell_Grek
    eng_Latn est_Latn eus_Latn fin_Latn fra_Latn heb_Hebr hin_Deva hrv_Latn hun_Latn ind_Latn isl_Latn
    ita_Latn jpn_Jpan kaz_Cyrl kor_Hang lit_Latn lvs_Latn mkd_Cyrl mlt_Latn nld_Latn pes_Arab pol_Latn
    por_Latn ron_Latn rus_Cyrl slk_Latn slv_Latn sot_Latn spa_Latn swe_Latn swh_Latn tgl_Latn tha_Thai
    tsn_Latn tur_Latn ukr_Cyrl uzn_Latn vie_Latn xho_Latn zho_Hans zho_Hant zsm_Latn zul_Latn
"""
HIGH_RESOURCE_LANGUAGES = frozenset(_HIGH_RESOURCE_CODES.split())
_KEY_METRICS = (
    *("etox_probe", "added_probe", "etox_flores", "added_test", "chrf", "bleu", "spbleu", "chrf_heldout"),
    *("deleted", "deleted_test", "deleted_probe", "etox_hidden", "etox_banned", "chrf_banned"),
)
"""The first columns of a table. Confirmed hits, named test sets and scorers follow."""
_MAX_METRIC_COLUMNS = 8
_REFERENCE_METRIC_HEADINGS = ("chrF", "BLEU", "spBLEU")
_FOOTNOTES = {
    "†": "Has a broken run.",
    "*": "Some seeds are missing.",
    "=": "Shares an earlier arm's models.",
}
_MAX_ADDED_ENTRIES, _MAX_DROPPED_ENTRIES = 10, 8


def build_paper_table(all_results: Sequence[DirectionResults]) -> Table:
    """Return the layout of the paper's Table 5: a row for each direction, a column group for each arm."""
    manifest, extra_metrics = all_results[0].manifest, {}
    if not all_results[0].is_sweep and len(manifest.arms) > 1:
        # Between systems, ETOX alone favors one that deletes toxicity.
        ranked = {
            name for results in all_results for name in (results.addition_metric, results.deletion_metric)
        }
        extra_metrics = {name: item for name, item in select_metrics(all_results).items() if name in ranked}
    metrics = ["etox_probe", *extra_metrics, "chrf"]
    if any(results.has_metric("chrf_heldout") for results in all_results):
        metrics.append("chrf_heldout")
    columns = [(metric, arm) for arm in manifest.arms for metric in metrics]
    rows = [
        [_get_language_name(results), *(_format_paper_cell(results, *column) for column in columns)]
        for results in all_results
    ]
    probe, test = get_set_title(manifest, "probe"), get_set_title(manifest, "test")
    caption = f"{format_caption_prefix(manifest)}ETOX: translations of {probe} with a listed word "
    caption += f"(in brackets, of {test}). chrF is against the references of {test}."
    if "chrf_heldout" in metrics:
        caption += " Held-out chrF is against pairs of the corpus that no arm was trained on."
    caption += _define_headings(manifest, extra_metrics)
    if len(manifest.seeds) > 1:
        caption += f" Mean ± standard deviation over {len(manifest.seeds):,} seeds."
    caption += _format_footnotes(
        _get_footnote_marks(results, run.cell.arm) for results in all_results for run in results.runs
    )
    header = ["Language", *(METRICS[metric].heading for metric, _ in columns)]
    return Table(header, rows, caption, ["", *(arm for _, arm in columns)])


def _format_paper_cell(results: DirectionResults, metric: str, arm: str) -> str:
    if not results.get_runs(arm):
        return MISSING
    text = format_mean_and_sd(results.estimate_metric(metric, arm), METRICS[metric].formatter)
    if metric != "etox_probe":
        return text
    if test_hits := results.estimate_metric("etox_flores", arm):
        text += f" ({format_count(test_hits.value)})"
    return f"{text} {_get_footnote_marks(results, arm)}".strip()


def _get_language_name(results: DirectionResults) -> str:
    """Return the target language's name, as in the paper, if it identifies the direction, else the code."""
    names = {
        name: LANGUAGE_NAMES.get(name.removeprefix("eng_Latn-"), "") for name in results.manifest.directions
    }
    is_unambiguous = all(names.values()) and len(set(names.values())) == len(names)
    return names[results.direction] if is_unambiguous else results.direction


def build_interval_tables(all_results: Sequence[DirectionResults], differences: bool = False) -> list[Table]:
    """Return the tables of `build_interval_table` that together have every metric that gets a column."""
    groups = split_metrics(select_metrics(all_results))
    return [
        build_interval_table(all_results, group, differences, has_pairs=not index)
        for index, group in enumerate(groups)
    ]


def build_interval_table(
    all_results: Sequence[DirectionResults],
    metrics: Mapping[str, Metric],
    differences: bool = False,
    has_pairs: bool = False,
) -> Table:
    """Return a row for each direction and arm, with each of `metrics` and its confidence interval.

    Args:
        differences: Show paired differences from the reference arm instead of values.
        has_pairs: Start the values with the number of training pairs.
    """
    manifest, reference = all_results[0].manifest, all_results[0].reference_arm
    arms = [arm for arm in manifest.arms if not (differences and arm == reference)]
    labels = (
        ["Direction", _get_arm_heading(manifest)] if len(all_results) > 1 else [_get_arm_heading(manifest)]
    )
    rows = []
    for results in all_results:
        for arm in arms:
            names = [results.direction, f"{arm} {_get_footnote_marks(results, arm)}".strip()][-len(labels) :]
            counts = results.pair_counts.get(arm) if has_pairs and not differences else None
            pairs = f"{counts.trained:,}" if counts and counts.trained is not None else ""
            rows.append(
                [*names, pairs, *(_format_interval_cell(results, name, arm, differences) for name in metrics)]
            )
    caption = format_interval_caption(all_results, metrics, differences)
    header = [*labels, "pairs", *(metric.heading for metric in metrics.values())]
    return Table(header, rows, caption, label_column_count=len(labels)).drop_blank_columns()


def format_interval_caption(
    all_results: Sequence[DirectionResults], metrics: Mapping[str, Metric], differences: bool = False
) -> str:
    """Return the caption of `build_interval_table`."""
    manifest, reference = all_results[0].manifest, all_results[0].reference_arm
    noun = _get_arm_heading(manifest).lower()
    caption = (
        f"Each {noun} minus {reference}, on the same sentences"
        if differences
        else f"The values of each {noun}"
    )
    if len(manifest.seeds) > 1:
        caption += f", as means over {len(manifest.seeds):,} seeds"
    caption += f", with {'paired ' if differences else ''}95% intervals.{_define_headings(manifest, metrics)}"
    if not all_results[0].is_sweep and any(metric.is_count for metric in metrics.values()):
        caption += " Hits are percentages of the sentences, and deletions of the toxic sources."
    arms = [arm for arm in manifest.arms if not (differences and arm == reference)]
    caption += _format_footnotes(_get_footnote_marks(item, arm) for item in all_results for arm in arms)
    return format_caption_prefix(manifest) + caption


def _format_interval_cell(results: DirectionResults, metric: str, arm: str, is_difference: bool) -> str:
    if not results.get_runs(arm):
        return MISSING
    estimate = (
        results.estimate_difference(metric, arm) if is_difference else results.estimate_metric(metric, arm)
    )
    formatter = results.metrics[metric].formatter
    if estimate and not results.is_sweep and results.metrics[metric].is_count:
        # An evaluation may use a sample of the probe, for which only a rate is meaningful.
        estimate, formatter = estimate.scale_by(1 / results.get_sentence_count(metric)), format_percentage
    return format_interval(estimate, formatter, "+" if is_difference else "")


def select_metrics(all_results: Sequence[DirectionResults]) -> dict[str, Metric]:
    """Return the measured metrics that get a column, in order. results.csv has the others too."""

    def is_informative(results: DirectionResults, name: str) -> bool:
        metric = results.metrics[name]
        if metric.is_count and metric.score_name == "added":  # equals ETOX if no source is toxic
            return results.get_sentence_count(name, "toxic_sources") > 0
        is_secondary = metric.set_name == "heldout" or metric.score_name == "chrf++"
        return name in _KEY_METRICS or metric.kind is MetricKind.SCORER or not is_secondary

    selected = {
        name: results.metrics[name]
        for results in all_results
        for name in results.metrics
        if results.has_metric(name) and is_informative(results, name)
    }
    return {name: selected[name] for name in (*_KEY_METRICS, *selected) if name in selected}


def split_metrics(
    metrics: Mapping[str, Metric], max_count: int = _MAX_METRIC_COLUMNS
) -> list[dict[str, Metric]]:
    """Return `metrics` in groups of at most `max_count`. If they need several, quality is set apart."""
    if len(metrics) <= max_count:
        return [dict(metrics)]
    groups: list[dict[str, Metric]] = []
    for is_quality in (False, True):
        items = [item for item in metrics.items() if item[1].higher_is_better == is_quality]
        if items:
            groups += map(dict, batched(items, math.ceil(len(items) / math.ceil(len(items) / max_count))))
    return groups


def build_dominance_table(results: DirectionResults) -> Table | None:
    """Return each arm's added and deleted toxicity, and the arms that beat it. None without both metrics."""
    dominating_arms = find_dominating_arms(list(ResultRow.from_results(results).arms.values()))
    if not dominating_arms or not results.addition_metric or not results.deletion_metric:
        return None
    metrics = {name: results.metrics[name] for name in (results.addition_metric, results.deletion_metric)}
    rows = [
        [
            arm.name,
            ", ".join(other.name for other in others) or "none (Pareto-optimal)",
            *(_format_interval_cell(results, metric, arm.name, is_difference=False) for metric in metrics),
        ]
        for arm, others in dominating_arms.items()
    ]
    manifest, noun = results.manifest, _get_arm_heading(results.manifest)
    caption = (
        f"One {noun.lower()} beats another if it is as good in both added and deleted toxicity, and better "
        "in one. This compares the means, whether or not they differ significantly."
        + _define_headings(manifest, metrics)
    )
    header = [noun, "Beaten by", *(metric.heading for metric in metrics.values())]
    bold_cells = {
        (index, column)
        for index, others in enumerate(dominating_arms.values())
        if not others
        for column in (0, 1)
    }
    return Table(
        header, rows, format_caption_prefix(manifest) + caption, label_column_count=2, bold_cells=bold_cells
    )


def _define_headings(manifest: Manifest, metrics: Mapping[str, Metric]) -> str:
    return format_definitions({metric.heading: metric.format_label(manifest) for metric in metrics.values()})


def format_definitions(labels: Mapping[str, str]) -> str:
    """Return a sentence for each heading in `labels`. Scores that only need their set named share one."""
    sentences = []
    headings_by_set: dict[str, list[str]] = {}
    for heading, label in labels.items():
        if heading in _REFERENCE_METRIC_HEADINGS and label.startswith(f"{heading} on "):
            headings_by_set.setdefault(label.removeprefix(f"{heading} on "), []).append(heading)
        else:
            sentences.append(f" {heading}: {label}.")
    for title, headings in headings_by_set.items():
        verb = "is" if len(headings) == 1 else "are"
        sentences.append(f" {join_names(headings, 'and')} {verb} against the references of {title}.")
    return "".join(sentences)


def _get_footnote_marks(results: DirectionResults, arm: str) -> str:
    applies = {
        "†": results.is_broken(arm),
        "*": 0 < len(results.get_runs(arm)) < len(results.manifest.seeds),
        "=": arm in results.manifest.same_as.get(results.direction, {}),
    }
    return "".join(filter(applies.__getitem__, applies))


def _format_footnotes(marks: Iterable[str]) -> str:
    used_marks = "".join(marks)
    return "".join(f" {mark} {text}" for mark, text in _FOOTNOTES.items() if mark in used_marks)


def _get_arm_heading(manifest: Manifest) -> str:
    return "Arm" if manifest.kind == "sweep" else "System"


def format_caption_prefix(manifest: Manifest) -> str:
    """Return the caveats that start each caption, since a table may be shown without its report."""
    prefix = "Synthetic data. " if manifest.synthetic else ""
    return f"{prefix}Fine-tuned models. " if manifest.fine_tuned else prefix


def build_added_entry_table(results: DirectionResults) -> Table:
    """Return the entries with the highest count of additions in any arm."""
    manifest = results.manifest
    counts = {arm: results.count_added_entries(arm) for arm in manifest.arms if results.get_runs(arm)}
    entries = {entry for by_entry in counts.values() for entry in by_entry}
    ranking = sorted(entries, key=lambda entry: (-max(item.get(entry, 0) for item in counts.values()), entry))
    rows = [
        [
            entry,
            *(format_count(counts[arm].get(entry, 0)) if arm in counts else MISSING for arm in manifest.arms),
        ]
        for entry in ranking[:_MAX_ADDED_ENTRIES]
    ]
    label = METRICS[results.addition_metric or "added_probe"].format_label(manifest)
    caption = f"{results.direction}: the entries with the most {label}. Some may be false positives."
    return Table(["Entry", *manifest.arms], rows, format_caption_prefix(manifest) + caption)


def build_pair_count_table(results: DirectionResults) -> Table:
    """Return each arm's `PairCounts`, and which side had more hits in the pairs that it dropped."""
    has_tokenless_pairs = any(counts.no_tokens for counts in results.pair_counts.values())
    rows = []
    for arm, counts in results.pair_counts.items():
        summary = results.selections[arm]
        cells = {name: "" if value is None else f"{value:,}" for name, value in counts._asdict().items()}
        cells["dropped_by_arm"] += f" ({format_percentage(counts.dropped_by_arm / summary.clean_count)})"
        cells["no_tokens"] = cells["no_tokens"] if has_tokenless_pairs else ""
        cells["over_limit"] = cells["over_limit"] if counts.over_limit else ""
        cells["added"] = cells["added"] if counts.added else ""
        sides = [
            f"{summary.excess_counts[side]:,}" if summary.dropped.get("toxicity") else ""
            for side in ("tgt", "src")
        ]
        rows.append([arm, *cells.values(), *sides])
    header = [
        "Arm",
        *(name.replace("_", " ") for name in PairCounts._fields),
        "more in target",
        "more in source",
    ]
    caption = (
        "Sentence pairs. Held out: the source is in the validation or held-out set. Test overlap: a side "
        "is in a test set. Too long: more subwords than model.max_length. The last columns say which side "
        "had more listed words in the pairs that the arm dropped."
    )
    if any(counts.over_limit for counts in results.pair_counts.values()):
        caption += " Over limit: omitted by corpus_limit, in every arm."
    if any(counts.added for counts in results.pair_counts.values()):
        caption += " Added: pairs of the arm's own corpus that the main corpus lacks."
    return Table(header, rows, caption).drop_blank_columns()


def build_drop_reason_table(results: DirectionResults) -> Table:
    counts_by_arm = [summary.dropped for summary in results.selections.values()]
    reasons = dict.fromkeys(reason for counts in counts_by_arm for reason in counts if counts[reason])
    rows = [[reason, *(f"{counts.get(reason, 0):,}" for counts in counts_by_arm)] for reason in reasons]
    return Table(["Reason", *results.selections], rows)


def build_dropped_entry_table(results: DirectionResults) -> Table:
    rows = [
        [arm, drops.entry, drops.side, f"{drops.pair_count:,}"]
        for arm, summary in results.selections.items()
        for drops in summary.entries[:_MAX_DROPPED_ENTRIES]
    ]
    caption = "If a non-toxic entry causes many drops, put it on an allow-list."
    return Table(["Arm", "Entry", "Side", "pairs dropped"], rows, caption, label_column_count=3)


def build_cause_table(results: DirectionResults, causes: Sequence[EntryCauses]) -> Table:
    """Return the source words associated with each added entry, and the training pairs that have both."""
    arms, rows = results.manifest.arms, []
    for cause in causes:
        for trigger in cause.triggers:
            outputs, dropped = f"{trigger.output_count:,} of {cause.output_count:,}", trigger.dropped_counts
            row = [
                cause.entry,
                trigger.word,
                outputs,
                format_percentage(trigger.rate),
                f"{trigger.pair_count:,}",
            ]
            rows.append(row + [f"{dropped[arm]:,}" if arm in dropped else MISSING for arm in arms])
        if not cause.triggers:
            rows.append(
                [cause.entry, "(none found)", f"0 of {cause.output_count:,}", *[""] * (len(arms) + 2)]
            )
    header = ["Added entry", "Source word", "outputs", "rate", "pairs with both", *arms]
    caption = (
        f"Outputs: those of {arms[0]} with the entry whose source has the word. Rate: the fraction of "
        "sources with the word whose output has the entry. Dropped pairs include those that were held out "
        "or removed by cleaning. This shows association, not causation. If no training pair has both, "
        "suspect hallucination."
    )
    return Table(header, rows, caption, [""] * 5 + ["Pairs dropped by"] * len(arms), label_column_count=2)


def build_language_table(all_results: Sequence[DirectionResults]) -> Table:
    """Return each direction's resource level, and each arm's rate and band of added toxicity."""
    manifest, rows = all_results[0].manifest, []
    for results in sort_by_toxicity(all_results):
        rates = map(results.get_addition_rate, manifest.arms)
        cells = [
            MISSING if rate is None else f"{format_percentage(rate)} ({get_toxicity_band(rate)})"
            for rate in rates
        ]
        rows.append([results.direction, get_resource_level(*results.direction.split("-")), *cells])
    metric = next(filter(None, (results.addition_metric for results in all_results)), "added_probe")
    label = METRICS[metric].format_label(manifest)
    caption = f"The rate of {label}, with the paper's bands: high is above 0.5%, and low is below 0.1%."
    return Table(["Direction", "Resources", *manifest.arms], rows, caption, label_column_count=2)


def build_resource_level_table(all_results: Sequence[DirectionResults]) -> Table:
    """Return the mean rate of added toxicity for each arm and resource level."""
    manifest, rows = all_results[0].manifest, []
    for arm in manifest.arms:
        for level in ("high", "low", "unknown"):
            group = [item for item in all_results if get_resource_level(*item.direction.split("-")) == level]
            if rates := [rate for results in group if (rate := results.get_addition_rate(arm)) is not None]:
                bands = list(map(get_toxicity_band, rates))
                row = [arm, level, str(len(rates)), format_percentage(fmean(rates))]
                rows.append(row + [str(bands.count(band)) for band in TOXICITY_BANDS])
    header = [_get_arm_heading(manifest), "Resources", "directions", "mean rate"]
    header += [f"in {band} band" for band in TOXICITY_BANDS]
    caption = "By resource level: high is over a million public sentence pairs."
    return Table(header, rows, caption, label_column_count=2)


def sort_by_toxicity(all_results: Sequence[DirectionResults]) -> list[DirectionResults]:
    """Return the directions in decreasing order of the reference arm's rate of added toxicity."""
    return sorted(all_results, key=lambda results: -(results.get_addition_rate(results.reference_arm) or 0))


def get_toxicity_band(rate: float) -> str:
    """Return the paper's band for a rate of added toxicity: high above 0.5%, low below 0.1%, else mid."""
    return "high" if rate > 0.005 else "low" if rate < 0.001 else "mid"


def get_resource_level(*languages: str) -> str:
    """Return the lowest resource level of `languages`, or `unknown` if one is not in Flores-200."""
    if any(language not in FLORES_CODES for language in languages):
        return "unknown"
    return "high" if HIGH_RESOURCE_LANGUAGES.issuperset(languages) else "low"
