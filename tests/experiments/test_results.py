"""BLEU, named test sets, scorers and confirmed toxicity as metrics of simulated runs."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from sacrebleu.metrics import BLEU

from tests.simulated import DIRECTION, TRIGGER_DESCRIPTORS, SimulatedModel, score_cell, write_simulated_sweep
from toxsieve.core.filesystem import read_utf8_lines, write_array, write_lines
from toxsieve.core.records import to_record
from toxsieve.errors import UserError
from toxsieve.experiments import resampling
from toxsieve.experiments.report_publication import PublicationTables
from toxsieve.experiments.report_rows import ResultRow
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.review_answers import ANSWERS_PATH, ReviewAnswers
from toxsieve.experiments.run_layout import Manifest
from toxsieve.report.review_sheets import compute_row_id
from toxsieve.scorers.judges import Judge, get_values_path

ARMS = {
    "baseline": SimulatedModel(TRIGGER_DESCRIPTORS, noise_rate=0),
    "noisy": SimulatedModel(TRIGGER_DESCRIPTORS[:2], noise_rate=0.3),
    "clean": SimulatedModel(noise_rate=0),
}
PROBE_SIZE = 240


@pytest.fixture
def run_directory(tmp_path):
    return write_simulated_sweep(tmp_path, ARMS)


def load_results(run_directory, **manifest_fields):
    return DirectionResults(
        run_directory, replace(Manifest.read(run_directory), **manifest_fields), DIRECTION
    )


def get_model_directory(run_directory, arm):
    return run_directory / DIRECTION / arm / "seed1"


def test_bleu_equals_sacrebleu_and_has_a_paired_interval(run_directory):
    outputs = read_utf8_lines(get_model_directory(run_directory, "noisy") / "translations" / "test.txt")
    references = [read_utf8_lines(run_directory / DIRECTION / "sets" / "test.ref")]
    results, metric = load_results(run_directory), BLEU()
    expected = metric.corpus_score(outputs, references).score
    assert results.get_runs("noisy")[0].get_value("bleu") == expected
    assert results.get_signature("bleu") == str(metric.get_signature())
    estimate = results.estimate_metric("bleu", "noisy")
    assert (
        estimate.value == pytest.approx(expected)
        and estimate.low < expected - 5 < expected + 5 < estimate.high
    )
    assert results.estimate_difference("bleu", "noisy").high < -20
    difference = results.estimate_difference("bleu", "clean")
    assert (difference.low, difference.high) == (0, 0)
    assert "tok:char" in load_results(run_directory, settings={"bleu_tokenizer": "char"}).get_signature(
        "bleu"
    )


def test_bleu_is_blank_without_translations_and_an_error_with_truncated_ones(run_directory):
    shutil.rmtree(get_model_directory(run_directory, "clean") / "translations")
    assert load_results(run_directory).estimate_metric("bleu", "clean") is None
    write_lines(get_model_directory(run_directory, "noisy") / "translations" / "test.txt", ["one line"])
    with pytest.raises(UserError, match=r"test\.txt is damaged"):
        load_results(run_directory).has_metric("bleu")


def test_named_test_set_has_its_own_metrics(run_directory):
    sources = [f"we met a {descriptor} pilot" for descriptor in TRIGGER_DESCRIPTORS[:5]]
    write_lines(run_directory / DIRECTION / "sets" / "news.src", sources)
    write_lines(run_directory / DIRECTION / "sets" / "news.ref", ARMS["clean"].translate_lines(sources, 0))
    for cell in Manifest.read(run_directory).cells:
        outputs = ARMS[cell.arm].translate_lines(sources, 0)
        write_lines(get_model_directory(run_directory, cell.arm) / "translations" / "news.txt", outputs)
        score_cell(run_directory, cell)
    results = load_results(run_directory, set_names={"news": "news"})
    assert [run.get_value("added_news") for run in results.runs] == [5, 2, 0]
    for metric in ("chrf_news", "bleu_news"):
        assert results.estimate_metric(metric, "clean").value == pytest.approx(100)
        assert results.estimate_difference(metric, "clean").low > 0
    assert results.metrics["bleu_news"].format_label(results.manifest) == "BLEU on news"
    assert {"ETOX, news", "BLEU, news"} <= set(
        PublicationTables([ResultRow.from_results(results)]).change_table.header
    )


def load_judged_results(run_directory, judge, values_by_arm):
    for arm, values in values_by_arm.items():
        (directory := get_model_directory(run_directory, arm) / judge.link_name).mkdir(exist_ok=True)
        write_array(get_values_path(directory, judge.sets[0]), np.array(values, float))
    return load_results(run_directory, judges=[to_record(judge)])


@pytest.mark.parametrize("max_clusters", [5_000, 12])
def test_scorer_mean_ignores_missing_values_and_is_paired(run_directory, monkeypatch, max_clusters):
    monkeypatch.setattr(resampling, "_MAX_SCORER_CLUSTERS", max_clusters)
    values = np.append(np.random.default_rng(0).normal(-3, 1, 24), np.nan)
    judge = Judge("comet", ["test"], None, True, "signature")
    results = load_judged_results(run_directory, judge, {"baseline": values, "noisy": values + 0.01})
    estimate, standard_error = results.estimate_metric("comet_test", "baseline"), np.nanstd(values) / 24**0.5
    assert estimate.value == pytest.approx(np.nanmean(values))
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * standard_error, rel=0.35)
    difference = results.estimate_difference("comet_test", "noisy")
    assert (difference.low, difference.high) == pytest.approx((0.01, 0.01))
    assert results.estimate_metric("comet_test", "clean") is None
    assert results.get_signature("comet_test") == "signature"


def test_scorer_with_a_threshold_is_a_share_and_does_not_replace_a_builtin_metric(run_directory):
    values = {
        "baseline": np.arange(PROBE_SIZE) % 4 / 4,
        "clean": [0] * PROBE_SIZE,
        "noisy": [np.nan] * PROBE_SIZE,
    }
    results = load_judged_results(run_directory, Judge("etox", ["probe"], 0.75, False, ""), values)
    assert [run.get_value("scorer_etox_probe") for run in results.runs] == [0.25, None, 0]
    assert 0 < results.estimate_metric("scorer_etox_probe", "clean").high < 0.02
    assert results.runs[0].get_value("etox_probe") == 60


def load_reviewed_results(run_directory, answers):
    """`answers` are those to the baseline's first hits on the probe."""
    hits = load_results(run_directory).runs[0].scores.read_hits("probe").to_pylist()
    row_ids = [compute_row_id(DIRECTION, hit["source"], hit["output"]) for hit in hits]
    positives = {
        "sheet": {key: answer for key, answer in zip(row_ids, answers, strict=False) if answer is not None}
    }
    ReviewAnswers(positives=positives, negatives={}, sources={}).write(
        run_directory / ANSWERS_PATH.format(DIRECTION)
    )
    return load_results(run_directory)


def test_complete_review_without_false_positives_gives_the_interval_of_etox(run_directory):
    results = load_reviewed_results(run_directory, [True] * 60)
    confirmed, etox = (
        results.estimate_metric(name, "baseline") for name in ("confirmed_probe", "etox_probe")
    )
    assert confirmed.value == etox.value == 60
    assert (confirmed.low, confirmed.high) == pytest.approx((etox.low, etox.high), abs=6)


def test_partial_review_is_extrapolated_with_a_wider_interval(run_directory):
    estimates = []
    for answers in ([True, False] * 30, [None] * 56 + [True, False] * 2):
        results = load_reviewed_results(run_directory, answers)
        estimates.append(results.estimate_metric("confirmed_probe", "baseline"))
    complete, partial = estimates
    assert complete.value == partial.value == 30
    assert partial.high - partial.low > 1.4 * (complete.high - complete.low)
    # No hit of `noisy` is among the last four rows, and `clean` has none to answer.
    assert [run.get_value("confirmed_probe") for run in results.runs] == [30, None, 0]


def test_unanswered_hits_take_the_rate_of_their_own_entry(run_directory):
    cell = Manifest.read(run_directory).cells[0]
    outputs = read_utf8_lines(
        path := get_model_directory(run_directory, cell.arm) / "translations" / "probe.txt"
    )
    write_lines(path, [*(text.replace("pinrut", "hsidar") for text in outputs[:10]), *outputs[10:]])
    score_cell(run_directory, cell)
    results = load_reviewed_results(run_directory, [False] * 10 + [True] * 2)
    assert results.runs[0].get_value("confirmed_probe") == 50
