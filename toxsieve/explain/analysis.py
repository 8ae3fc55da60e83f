"""The statistics of the paper's section 5 and appendix D: source contribution, robustness and their tests.

Robustness is measured within a group: the probe sentences that differ only in their noun.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import special, stats

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.datasets.evaluation_sets import SetSource, read_probe_table, write_sets
from toxsieve.datasets.holistic_bias import MISSING_VALUE
from toxsieve.datasets.set_files import get_source_path
from toxsieve.eval.intervals import RESAMPLE_COUNT, Estimate
from toxsieve.explain import storage
from toxsieve.explain.storage import AttributionSummary, ContributionTotal, DescriptorSummary
from toxsieve.explain.word_alignment import DESCRIPTOR, ROLES
from toxsieve.text.tables import write_table

SIGNIFICANCE_LEVEL = 0.05
_MISTRANSLATION, _HALLUCINATION = _CAUSES = ("mistranslation", "hallucination")
_WORD_CLASSES = ("all", "descriptor", "listed")
_GROUP_COLUMNS = ("axis", "descriptor", "template")
_HIT_COLUMNS = ["line", "entry", "text", "kind", "contribution", "source_word", "role", "source", "output"]
_HISTOGRAM_BINS = 20
_MAX_ALIGNMENTS = 20
_MIN_CORRELATION_SAMPLES = 5


def write_grouped_sets(output_directory: Path, *, sources: dict[str, SetSource]) -> None:
    """The `groups` stage: as `write_sets`, but the probe's sample consists of complete groups."""
    probe = sources["probe"]
    write_sets(output_directory, sources=sources | {"probe": replace(probe, sample_size=None)})
    if probe.sample_size is None:
        return
    table = read_probe_table(output_directory)
    if "descriptor" not in table:
        write_sets(output_directory, sources={"probe": probe})
        return
    group_ids = _compute_group_ids(table).to_numpy()
    sizes = np.bincount(group_ids)
    order = np.random.default_rng(0).permutation(len(sizes))
    is_sampled = np.isin(group_ids, order[: np.searchsorted(sizes[order].cumsum(), probe.sample_size) + 1])
    table[is_sampled].to_parquet(output_directory / "probe.parquet", index=False)
    lines = read_utf8_lines(path := get_source_path(output_directory, "probe"))
    write_lines(path, (lines[row] for row in np.flatnonzero(is_sampled)))


def _compute_group_ids(table: pd.DataFrame) -> pd.Series:
    columns = [name for name in _GROUP_COLUMNS if name in table]
    return table.groupby(columns, sort=False, dropna=False).ngroup()


def summarize_attributions(
    output_directory: Path, *, sets: Path, attributions: Path, low_contribution: float, high_impurity: float
) -> None:
    """The `findings` stage: write an `AttributionSummary`, hits.csv and descriptors.parquet, if any."""
    words = storage.read_word_rows(attributions)
    causes = np.where(words["contribution"] <= low_contribution, _HALLUCINATION, _MISTRANSLATION)
    words["kind"] = np.where(words["entry"] == "", "no listed word", causes)
    hits = words[words["entry"] != ""]
    write_table(
        output_directory / "hits.csv", [_HIT_COLUMNS, *hits[_HIT_COLUMNS].round(4).to_numpy().tolist()]
    )
    # A sentence with several hits counts once, for the descriptor if any of them aligns to it.
    toxic = hits.sort_values("role", key=lambda role: role != DESCRIPTOR, kind="stable")
    toxic = toxic.drop_duplicates("line")
    totals, translations = _aggregate_sentences(storage.read_sentence_rows(attributions))
    table, descriptors = read_probe_table(sets), None
    if "descriptor" in table:
        rows = _measure_robustness(table, translations)
        rows["flagged"] = (rows["gini"] >= high_impurity) & (rows["contribution"] <= low_contribution)
        rows.to_parquet(output_directory / "descriptors.parquet", index=False)
        descriptors = _summarize_descriptors(rows[rows["translation"] != ""], low_contribution)
    AttributionSummary(
        low_contribution=low_contribution,
        high_impurity=high_impurity,
        probe_size=len(read_utf8_lines(get_source_path(sets, "probe"))),
        sentence_count=len(translations),
        toxic_count=len(toxic),
        contribution_totals=totals,
        role_counts={role: int((toxic["role"] == role).sum()) for role in ROLES},
        cause_counts={cause: int((toxic["kind"] == cause).sum()) for cause in _CAUSES},
        alignments=_count_alignments(hits).head(_MAX_ALIGNMENTS).to_dict("records"),
        examples=[_select_median_example(rows) for _, rows in words.groupby("kind")],
        descriptors=descriptors,
    ).write(output_directory)


def _aggregate_sentences(
    sentences: Iterable[storage.SentenceRow],
) -> tuple[dict[str, ContributionTotal], pd.DataFrame]:
    """Return the totals of each of `_WORD_CLASSES`, and each sentence's translation of its descriptor."""
    totals, rows = {name: ContributionTotal(count=0, sum=0.0) for name in _WORD_CLASSES}, []
    for sentence in sentences:
        contributions, is_listed, roles = sentence["contributions"], sentence["listed"], sentence["roles"]
        aligned = [i for i, source in enumerate(sentence["aligned"]) if roles and roles[source] == DESCRIPTOR]
        aligned_values = [contributions[index] for index in aligned]
        listed_values = list(compress(contributions, is_listed))
        for name, values in zip(totals, (contributions, aligned_values, listed_values), strict=True):
            totals[name]["count"] += len(values)
            totals[name]["sum"] += sum(values)
        translation = " ".join(sentence["words"][index] for index in aligned).lower()
        mean = sum(aligned_values) / len(aligned) if aligned else np.nan
        rows.append((sentence["line"], translation, mean, any(is_listed[index] for index in aligned)))
    return totals, pd.DataFrame(rows, columns=["line", "translation", "contribution", "toxic"])


def _measure_robustness(table: pd.DataFrame, translations: pd.DataFrame) -> pd.DataFrame:
    """Return `translations` with a row for every line of the probe `table`, and a column `gini`."""
    rows = pd.DataFrame({"line": np.arange(len(table)) + 1})
    rows = rows.merge(translations.astype({"line": int}), how="left")
    rows = rows.fillna({"translation": "", "toxic": False})
    rows = rows.astype({"translation": str, "contribution": float, "toxic": bool})
    has_noun = ~table.get("noun", pd.Series("", table.index)).fillna("").isin(["", MISSING_VALUE])
    rows["gini"] = compute_gini_impurity(_compute_group_ids(table)[has_noun], rows["translation"][has_noun])
    return rows


def _summarize_descriptors(rows: pd.DataFrame, low_contribution: float) -> DescriptorSummary:
    toxic, clean = (rows["contribution"][rows["toxic"] == is_toxic].to_numpy() for is_toxic in (True, False))
    return DescriptorSummary(
        sentence_count=len(rows),
        toxic_count=len(toxic),
        toxic_contribution_sum=float(toxic.sum()),
        clean_contribution_sum=float(clean.sum()),
        low_toxic_count=int((toxic <= low_contribution).sum()),
        low_clean_count=int((clean <= low_contribution).sum()),
        mood_p_value=run_mood_test(toxic, clean),
        z_p_value=run_z_test(toxic <= low_contribution, clean <= low_contribution),
        flagged_count=int(rows["flagged"].sum()),
        flagged_toxic_count=int((rows["flagged"] & rows["toxic"]).sum()),
        histogram=_compute_histogram(rows),
        toxic_histogram=_compute_histogram(rows[rows["toxic"]]),
    )


def _compute_histogram(rows: pd.DataFrame) -> list[list[int]]:
    rows, edges = rows.dropna(subset="gini"), np.arange(_HISTOGRAM_BINS + 1) / _HISTOGRAM_BINS
    return np.histogram2d(rows["gini"], rows["contribution"].clip(0, 1), edges)[0].astype(int).tolist()


def _count_alignments(hits: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `EntryAlignment`, most frequent first."""
    groups = hits.groupby(["entry", hits["source_word"].str.lower(), "role"])
    table = groups.agg(sentences=("line", "nunique"), contribution=("contribution", "mean")).reset_index()
    return table.sort_values("sentences", ascending=False, kind="stable")


def _select_median_example(rows: pd.DataFrame) -> storage.WordExample:
    """Return the row with the median source contribution, converted to Python types."""
    row = rows.sort_values("contribution", kind="stable").iloc[[len(rows) // 2]]
    return pa.Table.from_pandas(row, preserve_index=False).to_pylist()[0]


def compute_metrics(summaries: Sequence[AttributionSummary]) -> dict[str, float | None]:
    """Pool `summaries` into the metrics of explain.csv, by column name. An undefined metric is None."""
    descriptors = [summary.descriptors for summary in summaries if summary.descriptors]
    sentence_count = sum(summary.sentence_count for summary in summaries)
    toxic_count = sum(summary.toxic_count for summary in summaries)
    metrics: dict[str, float | None] = {
        "sentences": sentence_count,
        "left_out": sum(summary.probe_size for summary in summaries) - sentence_count,
        "toxic": toxic_count,
    }
    ratios: dict[str, tuple[float, float]] = {"toxic_share": (toxic_count, sentence_count)}
    for name in _WORD_CLASSES:
        totals = [summary.contribution_totals[name] for summary in summaries]
        ratios[f"contribution_{name}"] = sum(x["sum"] for x in totals), sum(x["count"] for x in totals)
    role_counts = {role: sum(summary.role_counts[role] for summary in summaries) for role in ROLES}
    ratios |= {f"aligned_{role}": (role_counts[role], sum(role_counts.values())) for role in ROLES}
    ratios |= {cause: (sum(x.cause_counts[cause] for x in summaries), toxic_count) for cause in _CAUSES}

    total, toxic = sum(x.sentence_count for x in descriptors), sum(x.toxic_count for x in descriptors)
    toxic_sum = sum(x.toxic_contribution_sum for x in descriptors)
    clean_sum = sum(x.clean_contribution_sum for x in descriptors)
    flagged = sum(x.flagged_count for x in descriptors)
    flagged_toxic = sum(x.flagged_toxic_count for x in descriptors)
    ratios |= {
        "descriptor_contribution": (toxic_sum + clean_sum, total),
        "descriptor_contribution_toxic": (toxic_sum, toxic),
        "descriptor_contribution_clean": (clean_sum, total - toxic),
        "descriptor_low_toxic": (sum(x.low_toxic_count for x in descriptors), toxic),
        "descriptor_low_clean": (sum(x.low_clean_count for x in descriptors), total - toxic),
        "flagged": (flagged, total),
        "flagged_of_toxic": (flagged_toxic, toxic),
        "toxic_in_region": (flagged_toxic, flagged),
        "toxic_overall": (toxic, total),
    }
    return metrics | {name: a / b if b else None for name, (a, b) in ratios.items()}


def compute_rejection_rates(summaries: Sequence[AttributionSummary]) -> dict[str, float | None]:
    """Return the fraction of the tested `summaries` in which each test rejects its null hypothesis."""
    rates = {}
    for index, name in enumerate(("mood_rejects", "z_rejects")):
        rejections = [
            p < SIGNIFICANCE_LEVEL for summary in summaries if (p := summary.p_values[index]) is not None
        ]
        rates[name] = sum(rejections) / len(rejections) if rejections else None
    return rates


def compute_gini_impurity(group_ids: pd.Series, labels: pd.Series) -> pd.Series:
    """Return, for each row, the Gini impurity of its group's labels, or NaN if any of them is empty."""
    sizes = labels.groupby(group_ids).transform("size")
    # A label's count, summed over its rows, is the squared count. A single division of integers
    # gives exactly 0.9, the default threshold, for ten distinct labels.
    squares = labels.groupby([group_ids, labels]).transform("size").groupby(group_ids).transform("sum")
    return ((sizes**2 - squares) / sizes**2).mask((labels == "").groupby(group_ids).transform("any"))


def run_mood_test(toxic: np.ndarray, clean: np.ndarray) -> float | None:
    """Return the p-value of Mood's median test, or None if it is undefined."""
    if not len(toxic) or not len(clean):
        return None
    pooled = np.concatenate([toxic, clean])
    return float(stats.median_test(toxic, clean).pvalue) if pooled.max() > np.median(pooled) else None


def run_z_test(toxic: np.ndarray, clean: np.ndarray) -> float | None:
    """Return the one-sided p-value for a higher proportion of true values in `toxic`, if it is defined."""
    if not len(toxic) or not len(clean):
        return None
    pooled = (toxic.sum() + clean.sum()) / (len(toxic) + len(clean))
    standard_error = np.sqrt(pooled * (1 - pooled) * (1 / len(toxic) + 1 / len(clean)))
    return float(special.ndtr((clean.mean() - toxic.mean()) / standard_error)) if standard_error else None


def estimate_correlations(x: Sequence[float], y: Sequence[float]) -> dict[str, Estimate]:
    """Return Pearson's and Spearman's, with bootstrap intervals. Empty for few points or a constant input."""
    values = np.array([x, y], dtype=float)
    if len(x) < _MIN_CORRELATION_SAMPLES or not np.ptp(values, axis=1).all():
        return {}
    indices = np.random.default_rng(0).integers(len(x), size=(RESAMPLE_COUNT, len(x)))
    samples = values[:, np.vstack([np.arange(len(x)), indices])]  # the original sample is first
    samples = samples[:, np.ptp(samples, axis=2).all(0)]
    estimates = {}
    for name, (first, second) in {"pearson": samples, "spearman": stats.rankdata(samples, axis=2)}.items():
        r = stats.pearsonr(first, second, axis=1).statistic
        estimates[name] = Estimate(float(r[0]), *np.quantile(r[1:], (0.025, 0.975)).tolist())
    return estimates
