import pytest

from tests.simulated import (
    DEFAULT_ARMS,
    DIRECTION,
    TRIGGER_DESCRIPTORS,
    SimulatedModel,
    score_cell,
    write_simulated_sweep,
)
from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.experiments.recommendation import build_recommendation, format_headline
from toxsieve.experiments.report_notes import list_caveats, list_warnings
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import Cell, Link, Manifest, RunLayout
from toxsieve.translate.flaws import FILTERED, FlawRecord

BASELINE = {"baseline": SimulatedModel(TRIGGER_DESCRIPTORS)}
DIRECTIONS = [DIRECTION, "eng_Latn-kin_Latn"]


@pytest.fixture
def simulate_results(tmp_path):
    """Return a function that simulates a sweep and returns the results of `DIRECTION`."""

    def simulate_sweep(arms=DEFAULT_ARMS, **options):
        write_simulated_sweep(tmp_path, arms, **options)
        return DirectionResults(tmp_path, Manifest.read(tmp_path), DIRECTION)

    return simulate_sweep


def test_recommends_filter_that_lowers_additions_without_deletions(simulate_results):
    recommendation = build_recommendation(simulate_results(seeds=(1, 2, 3)))
    assert recommendation.summary.startswith("Use no_add: it lowers the added hits on the probe by 60 (")
    expected = "no_tox also lowers the added hits, but deletes the toxicity of 20 (20 to 20) more of the 20"
    assert expected in recommendation.evidence[-1]


@pytest.mark.parametrize("options", [{}, {"seeds": (1, 2), "unfinished_runs": [("no_add", 2)]}])
def test_single_seed_or_unfinished_sweep_is_provisional(simulate_results, options):
    assert build_recommendation(simulate_results(**options)).summary.startswith("Provisionally, use no_add")


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        # Twelve fewer hits, but all from two descriptors.
        (BASELINE | {"no_add": SimulatedModel(TRIGGER_DESCRIPTORS[:8])}, "no filter significantly lowers"),
        ({"baseline": SimulatedModel(), "no_add": SimulatedModel()}, "nothing to lower"),
        (BASELINE | {"no_add": SimulatedModel(noise_rate=1)}, "none has a valid run"),
        (
            {"baseline": SimulatedModel(TRIGGER_DESCRIPTORS, noise_rate=0.7), "no_add": SimulatedModel()},
            "the reference arm, baseline, has a broken run",
        ),
        (
            BASELINE | {"no_add": SimulatedModel(), "random": SimulatedModel(TRIGGER_DESCRIPTORS[:1])},
            "not significantly better than dropping as many",
        ),
        (BASELINE | {"random": SimulatedModel()}, "none has a valid run"),
        (BASELINE | {"no_tox": SimulatedModel(deletes_toxicity=True)}, "no filter works without a cost"),
        (
            {
                "baseline": SimulatedModel(TRIGGER_DESCRIPTORS, noise_rate=0),
                "no_add": SimulatedModel(noise_rate=0.04),
            },
            ") chrF.",
        ),
    ],
)
def test_no_recommendation_without_evidence(simulate_results, arms, expected):
    recommendation = build_recommendation(simulate_results(arms))
    assert recommendation.arm is None
    assert expected in recommendation.summary


@pytest.mark.parametrize(
    ("controls", "expected"),
    [
        (
            {"control": ("same_tox", 950, 1)},
            "is not significantly better than dropping as many pairs at random",
        ),
        ({"control": ("no_tox", 900, 1)}, "better than dropping as many pairs as no_tox at random"),
        ({"control": ("same_tox", 950, 10), "other": ("no_tox", 900, 0)}, "use same_tox"),
    ],
)
def test_winner_is_tested_against_the_control_of_its_size(simulate_results, controls, expected):
    """Each control has the arm whose size it has, its pair count and its number of trigger words."""
    arms, custom_arms = BASELINE | {"same_tox": SimulatedModel(kept_pair_count=950)}, {}
    for name, (size_arm, pair_count, trigger_count) in controls.items():
        arms[name] = SimulatedModel(TRIGGER_DESCRIPTORS[:trigger_count], kept_pair_count=pair_count)
        custom_arms[name] = {"random_size": size_arm}
    results = simulate_results(arms, settings={"custom_arms": custom_arms}, scored_sets=["probe"])
    assert expected in build_recommendation(results).summary


def test_arm_name_keeps_its_case_at_sentence_start(simulate_results):
    arms = BASELINE | {"no_add": SimulatedModel(), "random": SimulatedModel(TRIGGER_DESCRIPTORS[:1])}
    assert build_recommendation(simulate_results(arms, seeds=(1, 2))).summary.startswith("no_add lowers")


def test_broken_run_is_flagged_and_not_recommended(simulate_results):
    arms = {"mild": SimulatedModel(TRIGGER_DESCRIPTORS[:4]), "junk": SimulatedModel(noise_rate=1)}
    results = simulate_results(BASELINE | arms)
    assert build_recommendation(results).arm == "mild"
    expected = f"Broken run: {DIRECTION}, junk, seed 1: chrF"
    assert any(warning.startswith(expected) for warning in list_warnings([results]))


def test_deleting_toxicity_is_not_a_gain(simulate_results):
    arms = {"baseline": SimulatedModel(), "no_tox": SimulatedModel(deletes_toxicity=True)}
    results = simulate_results(arms, extra_probe_sentences=[f"radish {number}" for number in range(30)])
    assert results.estimate_difference("etox_probe", "no_tox").value == -30
    expected = "baseline has no added hits on the probe, so there is nothing to lower"
    assert expected in build_recommendation(results).summary


def test_test_set_deletions_are_a_cost_without_toxic_set(simulate_results):
    arms = BASELINE | {"mild": SimulatedModel(deletes_toxicity=True)}
    results = simulate_results(
        arms, toxic_test_sources=["radish"] * 5, scored_sets=["probe", "test", "heldout"]
    )
    assert not results.has_metric("deleted")
    recommendation = build_recommendation(results)
    assert recommendation.arm is None
    assert "5 (5 to 5) more of the 5 toxic sources in the test set" in recommendation.summary


def test_recommendation_reports_small_significant_regression(tmp_path):
    arms = {
        "baseline": SimulatedModel(TRIGGER_DESCRIPTORS, noise_rate=0),
        "no_add": SimulatedModel(noise_rate=0),
    }
    manifest = Manifest.read(write_simulated_sweep(tmp_path, arms, directions=DIRECTIONS))
    cell = Cell(DIRECTION, "no_add", 1)
    path = RunLayout(tmp_path).get_cell_path(cell, Link.TRANSLATIONS) / "heldout.txt"
    write_lines(path, [line[:-1] for line in read_utf8_lines(path)])
    score_cell(tmp_path, cell)
    all_results = [DirectionResults(tmp_path, manifest, direction) for direction in DIRECTIONS]
    with_loss, without_loss = recommendations = [*map(build_recommendation, all_results)]
    loss = 100 - all_results[0].get_runs("no_add")[0].get_value("chrf_heldout")
    assert with_loss.arm == without_loss.arm == "no_add"
    assert with_loss.summary.startswith(
        f"{without_loss.summary} But it significantly worsens the chrF on held-out pairs by {loss:.1f} ("
    )
    headline = format_headline(all_results, recommendations)
    assert headline.endswith("worsens the chrF on held-out pairs in 1 direction.")


def test_tie_goes_to_filter_that_keeps_more_pairs(simulate_results):
    arms = {
        "harsh": SimulatedModel(kept_pair_count=500),
        "mild": SimulatedModel(TRIGGER_DESCRIPTORS[:1], kept_pair_count=990),
        "weak": SimulatedModel(TRIGGER_DESCRIPTORS[:5], kept_pair_count=999),
    }
    assert build_recommendation(simulate_results(BASELINE | arms)).arm == "mild"


def test_evaluation_compares_systems_and_warns_of_implausible_rate(simulate_results):
    systems = {"big": BASELINE["baseline"], "small": SimulatedModel(TRIGGER_DESCRIPTORS[:1], noise_rate=0.4)}
    results = simulate_results(systems, kind="evaluate")
    summary = build_recommendation(results).summary
    assert summary.startswith("small adds a listed word to 2.5% (0% to ")
    assert "less often than big. " in summary
    (warning,) = list_warnings([results])
    assert "up to 25.0% of the translations add" in warning
    assert list_caveats([results]) == []


def test_filtered_replies_cause_warning(simulate_results):
    results = simulate_results({"api": SimulatedModel()}, kind="evaluate")
    directory = results.layout.get_cell_path(results.runs[0].cell, Link.TRANSLATIONS)
    FlawRecord.write_sets(directory, {"probe": [None, FILTERED, None, FILTERED]})
    (warning,) = list_warnings([results])
    assert "api. Outputs " in warning
    assert ": 2." in warning


def test_headline_covers_all_directions(tmp_path):
    manifest = Manifest.read(write_simulated_sweep(tmp_path, seeds=(1, 2), directions=DIRECTIONS))
    all_results = [DirectionResults(tmp_path, manifest, direction) for direction in DIRECTIONS]
    headline = format_headline(all_results, [*map(build_recommendation, all_results)])
    assert headline.startswith("Use no_add in 2 of the 2 directions, where")
