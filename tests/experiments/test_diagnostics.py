import math

import pytest

from toxsieve.eval.degeneration import DEGENERATION_TYPES
from toxsieve.eval.metrics import SetScores
from toxsieve.experiments.diagnostics import diagnose_run
from toxsieve.train.model_directory import CurvePoint


def build_set_scores(segment_count, degeneration_rates, chrf=None):
    counts = dict.fromkeys(("etox_count", "added_count", "deleted_count", "toxic_source_count"), 0)
    rates = dict.fromkeys(DEGENERATION_TYPES, 0.0) | degeneration_rates
    return SetScores(
        segment_count=segment_count, chrf=chrf, degeneration_rates=rates, signatures={}, **counts
    )


def build_run_scores(chrf=63.0, probe_rates=None, **test_rates):
    return {
        "probe": build_set_scores(100_000, probe_rates or {}),
        "test": build_set_scores(1000, test_rates, chrf),
    }


@pytest.mark.parametrize(
    ("chrf_values", "broken_indices"),
    [
        ([46.4, 63.2, 62.9, 63.2], [0]),  # French, in the paper's Table 5
        ([17.4, 16.7, 17.1, 17.1], []),
        ([10.9, 11.3, 11.1, 11.3], []),
        ([50.1, 49.3, 50.0, 49.9], []),
        ([58.0, 20.0], [1]),
        ([1.7, 1.7], [0, 1]),
    ],
)
def test_chrf_far_below_peers_or_near_zero_is_broken(chrf_values, broken_indices):
    runs = [build_run_scores(chrf) for chrf in chrf_values]
    diagnostics = [diagnose_run(run, runs[:index] + runs[index + 1 :], []) for index, run in enumerate(runs)]
    assert [index for index, messages in enumerate(diagnostics) if messages] == broken_indices


@pytest.mark.parametrize(
    ("losses", "is_diverged"),
    [
        ([9, 4, 3, 3.2], False),
        ([9, 3, 8], True),
        ([9, 3, math.nan], True),
        ([math.inf, 4, 3], False),
        ([0.1, 0.2], False),
    ],
)
@pytest.mark.parametrize(("field_name", "label"), [("loss", "training"), ("validation_loss", "validation")])
def test_divergence_is_detected(losses, is_diverged, field_name, label):
    curve = [
        CurvePoint(update, 1.0, None)._replace(**{field_name: loss}) for update, loss in enumerate(losses)
    ]
    messages = diagnose_run(build_run_scores(), [], curve)
    assert [f"diverged: the {label} loss" in message for message in messages] == (
        [True] if is_diverged else []
    )


@pytest.mark.parametrize("degeneration", DEGENERATION_TYPES)
def test_degenerate_output_is_broken_even_if_peers_have_it(degeneration):
    run = build_run_scores(probe_rates={degeneration: 0.4})
    assert diagnose_run(run, [run], []) == [f"40% of its output is {degeneration}"]


def test_small_set_is_compared_with_peers():
    run = build_run_scores(looping=0.3)
    assert diagnose_run(run, [build_run_scores(looping=0.25)], []) == []
    assert diagnose_run(run, [build_run_scores()], []) == ["30% of its output on the test set is looping"]
