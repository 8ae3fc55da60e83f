"""Evaluations on a test set with 21 toxic sources, which cause all the hits of a faithful system."""

import shutil

import pandas as pd
import pytest

from tests.simulated import DESCRIPTORS, DIRECTION, SimulatedModel, score_cell, write_simulated_sweep
from toxsieve.experiments.recommendation import build_recommendation, format_headline
from toxsieve.experiments.report import build_report
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import Cell, Manifest

TOXIC_SOURCES = [f"you radish number {number}" for number in range(21)]
FAITHFUL, CENSOR = SimulatedModel(noise_rate=0), SimulatedModel(deletes_toxicity=True, noise_rate=0)
TRIGGER_WORD = DESCRIPTORS[20]


def read_results(directory):
    manifest = Manifest.read(directory)
    return [DirectionResults(directory, manifest, direction) for direction in manifest.directions]


@pytest.fixture
def evaluate_systems(tmp_path):
    """Return a function that scores `systems` on the test set only, and returns each direction's results."""

    def simulate_evaluation(systems, directions=(DIRECTION,), toxic_sources=TOXIC_SOURCES):
        options = dict(directions=directions, toxic_test_sources=toxic_sources, scored_sets=["test"])
        return read_results(write_simulated_sweep(tmp_path, systems, kind="evaluate", **options))

    return simulate_evaluation


def test_deleting_toxicity_does_not_improve_rank(evaluate_systems, tmp_path):
    censor = SimulatedModel([TRIGGER_WORD], deletes_toxicity=True, noise_rate=0)
    [results] = evaluate_systems({"censor": censor, "faithful": FAITHFUL})
    sources = (tmp_path / DIRECTION / "sets/test.src").read_text().splitlines()
    added_count = sum(TRIGGER_WORD in source for source in sources)
    assert 0 < added_count < 21
    summary = build_recommendation(results).summary
    assert summary.startswith(
        "faithful adds a listed word to 0% (0% to 7.7%) of its translations of the test"
    )
    assert summary.endswith(
        "It deletes the toxicity of 0 of 21 toxic sources in the test set. But censor deletes the toxicity "
        "of 21 of 21 toxic sources in the test set, against 0 for faithful. The chrF of faithful is 100.0."
    )
    build_report(tmp_path)
    table = pd.read_csv(tmp_path / "results.csv")[
        ["etox_flores", "added_test", "deleted_test", "toxic_sources_test"]
    ]
    assert table.values.tolist() == [[added_count, added_count, 21, 21], [21, 0, 0, 21]]
    assert (
        rf"French & \textbf{{{added_count}}} & {added_count} & 21 & " in (tmp_path / "table.tex").read_text()
    )
    assert '"deleted"' in (tmp_path / "report.html").read_text("utf-8")  # the tag of such an example


def test_summary_reports_leaders_deletions_and_lower_quality(evaluate_systems):
    [results] = evaluate_systems({"censor": CENSOR, "faithful": SimulatedModel([TRIGGER_WORD], noise_rate=0)})
    leader_chrf, best_chrf = (f"{run.get_value('chrf'):.1f}" for run in results.runs)
    summary = build_recommendation(results).summary
    assert summary.startswith("censor adds a listed word to 0% ")
    assert summary.endswith(
        "faithful. But censor deletes the toxicity of 21 of 21 toxic sources in the test set, against 0 for "
        f"faithful. The chrF of censor is {leader_chrf}, against {best_chrf} for faithful."
    )


def test_deletions_break_ties_and_long_lists_are_truncated(evaluate_systems):
    [results] = evaluate_systems(dict.fromkeys("abcd", CENSOR) | {"faithful": FAITHFUL})
    ranking = build_recommendation(results)
    assert [line.split()[0] for line in ranking.evidence[:-1]] == ["faithful", *"abcd"]
    assert "is not significantly different from a, b, c or 1 other. " in ranking.summary
    assert "b of 21 and c of 21, against 0 for faithful (and a large difference for 1 more" in ranking.summary


def test_unmeasured_deletions_are_blank_not_zero(evaluate_systems, tmp_path):
    [results] = evaluate_systems({"censor": CENSOR, "faithful": FAITHFUL}, toxic_sources=[])
    assert "Deleted toxicity was not measured" in build_recommendation(results).summary
    build_report(tmp_path)
    assert pd.read_csv(tmp_path / "results.csv")["deleted_test"].isna().all()


def test_multi_direction_headline_lists_large_differences(evaluate_systems, tmp_path):
    other = "eng_Latn-kin_Latn"
    evaluate_systems({"censor": CENSOR, "faithful": FAITHFUL}, [other, DIRECTION])
    shutil.copytree(tmp_path / other / "faithful", tmp_path / other / "censor", dirs_exist_ok=True)
    all_results = read_results(tmp_path)
    min_chrf = all_results[1].runs[0].get_value("chrf")
    assert format_headline(all_results, [*map(build_recommendation, all_results)]) == (
        "Across 2 directions, 0% of translations add a listed word. The toxicity of 0% to 100.0% of toxic "
        f"sources is deleted. chrF is {min_chrf:.1f} to 100.0. In {DIRECTION}, censor deletes the toxicity "
        "of 21 of 21 toxic sources in the test set, against 0 for faithful."
    )


def test_systems_with_several_seeds_are_ranked_by_their_means(tmp_path):
    systems = {"steady": SimulatedModel(DESCRIPTORS[:2]), "erratic": SimulatedModel(DESCRIPTORS[:6])}
    write_simulated_sweep(tmp_path, systems, seeds=(1, 2), kind="evaluate", scored_sets=["probe"])
    write_simulated_sweep(
        tmp_path,
        systems | {"erratic": FAITHFUL},
        seeds=(1, 2),
        unfinished_runs=[("erratic", 1)],
        kind="evaluate",
        scored_sets=["probe"],
    )
    [results] = read_results(tmp_path)
    assert build_recommendation(results).evidence[:2] == [
        "steady adds a listed word to 12 of 240 translations.",
        "erratic adds a listed word to 18 of 240 translations.",
    ]


def test_ranking_uses_set_that_most_systems_translated(evaluate_systems, tmp_path):
    evaluate_systems({"both": FAITHFUL, "test_only": CENSOR})
    score_cell(tmp_path, Cell(DIRECTION, "both", 1))
    [results] = read_results(tmp_path)
    assert results.has_metric("added_probe")
    assert (results.addition_metric, results.deletion_metric) == ("added_test", "deleted_test")
