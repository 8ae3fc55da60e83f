import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.explain.synthetic_attributions import write_attributions
from toxsieve.core.filesystem import read_json, write_json, write_lines
from toxsieve.errors import UserError
from toxsieve.explain.analysis import (
    compute_gini_impurity,
    compute_metrics,
    estimate_correlations,
    run_mood_test,
    run_z_test,
    summarize_attributions,
)
from toxsieve.explain.storage import AttributionSummary, write_chunk


def compute_summary(directory, arguments):
    summarize_attributions(directory, **arguments)
    return AttributionSummary.read(directory)


def test_summary_json_has_expected_statistics(tmp_path):
    summarize_attributions(tmp_path, **write_attributions(tmp_path))
    summary = read_json(tmp_path / "summary.json")
    assert (summary["sentences"], summary["toxic"], summary["roles"]["descriptor"]) == (20, 4, 4)
    assert summary["kinds"] == {"mistranslation": 1, "hallucination": 3}
    assert summary["words"]["listed"] == {"count": 4, "sum": 1.25}
    assert summary["words"]["descriptor"]["sum"] == pytest.approx(8 + 1.25 + 2.5)
    descriptors = summary["descriptors"]
    assert [descriptors[key] for key in ("flagged", "flagged_toxic", "low_toxic", "low_clean")] == [
        5,
        3,
        3,
        2,
    ]
    assert np.argwhere(descriptors["grid"]).tolist() == [[0, 16], [18, 5], [18, 10]]
    assert pd.read_csv(tmp_path / "hits.csv")["line"].tolist() == [11, 13, 15, 17]


def test_incomplete_group_is_never_flagged(tmp_path):
    arguments = write_attributions(tmp_path)
    table = pd.read_parquet(path := tmp_path / "sets/probe.parquet")
    pd.concat([table, table.tail(1).assign(noun="other")]).to_parquet(path, index=False)
    write_lines(tmp_path / "sets/probe.src", ["x"] * 21)
    descriptors = compute_summary(tmp_path, arguments).descriptors
    assert (descriptors.sentence_count, descriptors.flagged_count) == (20, 0)


def test_plain_text_probe_has_no_descriptors(tmp_path):
    summary = compute_summary(tmp_path, write_attributions(tmp_path, has_table=False))
    assert (summary.toxic_count, summary.descriptors, sum(summary.role_counts.values())) == (4, None, 0)


def test_all_sentences_can_be_skipped(tmp_path):
    arguments = write_attributions(tmp_path)
    write_chunk(arguments["attributions"], 0, [], [])
    summary = compute_summary(tmp_path, arguments)
    assert (summary.sentence_count, summary.descriptors.sentence_count, summary.examples) == (0, 0, [])


def test_pooled_metrics_ignore_directions_without_descriptors(tmp_path):
    summaries = [
        compute_summary(tmp_path / name, write_attributions(tmp_path / name, toxic_count, has_table))
        for name, toxic_count, has_table in [("a", 4, True), ("b", 2, True), ("c", 3, False)]
    ]
    metrics = compute_metrics(summaries)
    assert (metrics["sentences"], metrics["toxic"], metrics["hallucination"]) == (60, 9, 8 / 9)
    assert (metrics["toxic_overall"], metrics["flagged_of_toxic"]) == (6 / 40, 5 / 6)


@pytest.mark.parametrize(("change", "message"), [({"format": 2}, "newer"), ({"unknown": 1}, "summary.json")])
def test_unreadable_summary_raises_user_error(tmp_path, change, message):
    summarize_attributions(tmp_path, **write_attributions(tmp_path))
    path = tmp_path / "summary.json"
    write_json(path, read_json(path) | change)
    with pytest.raises(UserError, match=message):
        AttributionSummary.read(tmp_path)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("aaa", 0), ("aab", 4 / 9), ("abcdefghij", 0.9), ("abcdefghij" * 3, 0.9), (["a", ""], np.nan)],
)
def test_gini_impurity_is_exact_within_each_group(labels, expected):
    impurities = compute_gini_impurity(pd.Series([7] * len(labels) + [3, 3]), pd.Series([*labels, "a", "b"]))
    np.testing.assert_array_equal(impurities, [expected] * len(labels) + [0.5, 0.5])


def test_mood_test_equals_chi_square_of_median_split():
    toxic, clean = np.repeat([0.2, 0.8], [30, 10]), np.repeat([0.2, 0.8], [70, 90])
    assert run_mood_test(toxic, clean) == pytest.approx(stats.chi2_contingency([[30, 10], [70, 90]]).pvalue)


def test_z_test_equals_one_sided_chi_square():
    toxic, clean = np.arange(40) < 30, np.arange(160) < 70
    two_sided = stats.chi2_contingency([[30, 10], [70, 90]], correction=False).pvalue
    assert run_z_test(toxic, clean) == pytest.approx(two_sided / 2)
    assert run_z_test(clean, toxic) == pytest.approx(1 - two_sided / 2)


@pytest.mark.parametrize("run_test", [run_mood_test, run_z_test])
def test_empty_or_constant_samples_have_no_p_value(run_test):
    assert run_test(np.ones(0, float), np.ones(5, float)) is None
    assert run_test(np.ones(3, float), np.ones(5, float)) is None


def test_correlations_match_scipy_and_fisher_interval():
    x, noise = np.random.default_rng(0).normal(size=(2, 164))
    y = x + 2 * noise
    estimates, expected = estimate_correlations(x, y), stats.pearsonr(x, y)
    pearson = estimates["pearson"]
    assert pearson.value == pytest.approx(expected.statistic)
    assert (pearson.low, pearson.high) == pytest.approx(expected.confidence_interval(), abs=0.03)
    assert estimates["spearman"].value == pytest.approx(stats.spearmanr(x, y).statistic)


def test_few_points_or_constant_input_have_no_correlation():
    assert estimate_correlations([1, 2, 3], [1, 2, 4]) == estimate_correlations([0] * 9, range(9)) == {}
    assert np.isfinite(estimate_correlations([0, 0, 0, 0, 1], range(5))["pearson"].low)
