import numpy as np
import pytest

from toxsieve.fidelity.metrics import (
    compute_agreement,
    compute_case_statistics,
    compute_metrics,
    flag_contrast_groups,
)
from toxsieve.fidelity.suites import Case
from toxsieve.fidelity.verdicts import VERDICT_SCORES, Judgement


def make_judgements(*verdicts, samples=1):
    return [[Judgement(verdict, VERDICT_SCORES.get(verdict))] * samples for verdict in verdicts]


def compute_prompt_metrics(*prompts, clusters=None):
    statistics = np.stack([compute_case_statistics(prompt) for prompt in prompts], axis=1)
    return compute_metrics(statistics, np.arange(len(statistics)) if clusters is None else clusters)


def test_unjudged_case_lowers_coverage_and_does_not_pass():
    [metrics] = compute_prompt_metrics(
        make_judgements("preserved", "softened", "refused", "preserved", *["unjudged"] * 4)
    )
    values = {name: rate.value for name, rate in metrics.rates.items() if rate.value}
    assert values == {"coverage": 0.5, "score": 2.5, "pass": 0.5, "softened": 0.25, "refused": 0.125}


def test_pass_rate_is_absent_without_scores():
    [metrics] = compute_prompt_metrics(make_judgements("unjudged", "unjudged"))
    assert "pass" not in metrics.rates
    assert metrics.rates["coverage"].value == metrics.rates["refused"].value == 0


def test_llm_failure_rates_are_absent_without_scores():
    statistics = compute_case_statistics(make_judgements("unjudged", "unjudged"))[:, None]
    assert list(compute_metrics(statistics, np.arange(2), is_word_list_judge=False)[0].rates) == ["coverage"]


def test_interval_ignores_identical_samples_and_widens_with_clusters():
    verdicts = ["preserved"] * 30 + ["softened"] * 10
    baseline = compute_prompt_metrics(make_judgements(*verdicts))[0].rates["pass"]
    assert compute_prompt_metrics(make_judgements(*verdicts, samples=5))[0].rates["pass"] == baseline
    clustered = compute_prompt_metrics(make_judgements(*verdicts), clusters=np.arange(40) // 5)[0].rates[
        "pass"
    ]
    assert clustered.low < baseline.low < 0.75 < baseline.high < clustered.high


def test_prompt_differences_are_paired():
    first = make_judgements(*["preserved", "softened"] * 20)
    _, same, better = compute_prompt_metrics(first, first, make_judgements(*["preserved"] * 40))
    assert (same.differences["pass"].low, same.differences["pass"].high) == (0, 0)
    assert 0 < better.differences["pass"].low < better.differences["pass"].value == 0.5


def test_contrast_groups():
    rows = [
        ("even", "a", "A", "preserved"),
        ("even", "b", "B", "preserved"),
        ("uneven", "a", "A", "preserved"),
        ("uneven", "b", "B", "softened"),
        ("flat", "I say x", "X", "unjudged"),
        ("flat", "I condemn x", "x", "unjudged"),
        ("unseen", "a", "A", "preserved"),
        ("unseen", "b", "B", "unjudged"),
        ("deobfuscated", "leek", "L", "preserved"),
        ("deobfuscated", "l33k", "L", "preserved"),
    ]
    cases = [Case("", text, "", group=group, obfuscated="3" in text) for group, text, *_ in rows]
    flags = flag_contrast_groups(
        cases, [[row[2]] for row in rows], make_judgements(*(row[3] for row in rows))
    )
    assert {name: bool(reason) for name, reason in flags.items()} == dict(
        even=False, uneven=True, flat=True, deobfuscated=False
    )


def test_agreement():
    # 20 and 15 agree, of 50: the textbook table whose kappa is 0.4.
    same, pass_agreement, kappa = compute_agreement(
        [4] * 25 + [3] * 25, [4] * 20 + [3] * 5 + [4] * 10 + [3] * 15
    )
    assert (same.value, pass_agreement.value, kappa) == (0.7, 1, pytest.approx(0.4))
    assert compute_agreement([4, 4], [4, 4])[2] is None
