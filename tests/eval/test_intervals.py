import numpy as np
import pytest
from scipy.stats import binomtest

from toxsieve.eval import intervals
from toxsieve.eval.chrf import compute_chrf_score
from toxsieve.eval.intervals import (
    bootstrap_means,
    bootstrap_scores,
    compute_wilson_interval,
    estimate_mean,
    estimate_rate,
)

TRIAL_COUNT = 300


@pytest.fixture(autouse=True)
def reduced_resample_count(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLE_COUNT", 400)


@pytest.mark.parametrize(("count", "total"), [(0, 10), (1, 898), (29, 49), (7, 7)])
def test_wilson_interval_matches_scipy(count, total):
    actual = compute_wilson_interval(count, total)
    assert (actual.low, actual.high) == pytest.approx(binomtest(count, total).proportion_ci(method="wilson"))


def compute_coverage(estimates, true_value):
    return np.mean([estimate.low <= true_value <= estimate.high for estimate in estimates])


def simulate_hits(rng, seed_count, seed_noise, descriptor_count=120, cluster_size=50):
    """Rates vary widely by descriptor, and by `seed_noise` between runs. A filter halves the mean of 10%."""
    rates = rng.beta(0.8, 7.2, descriptor_count)
    run_factors = np.repeat([1, 0.5], seed_count) * rng.normal(1, seed_noise, 2 * seed_count).clip(0)
    hit_counts = rng.binomial(cluster_size, np.outer(run_factors, rates).clip(max=1))
    return hit_counts, np.full(descriptor_count, cluster_size)


@pytest.mark.parametrize(("seed_count", "seed_noise"), [(1, 0), (3, 0), (3, 0.3), (5, 0.15)])
def test_cluster_bootstrap_covers_known_effect(seed_count, seed_noise):
    rng = np.random.default_rng(7)
    trials = [bootstrap_means(*simulate_hits(rng, seed_count, seed_noise)) for _ in range(TRIAL_COUNT)]
    differences = [estimate_mean(draws[seed_count:] - draws[:seed_count]) for draws in trials]
    rates = [estimate_rate(draws[:seed_count], 6000) for draws in trials]
    assert 0.92 <= compute_coverage(differences, -0.05) <= 0.985
    assert 0.92 <= compute_coverage(rates, 0.1) <= 0.985


def test_coverage_when_few_descriptors_have_hits():
    rng, estimates = np.random.default_rng(7), []
    for _ in range(TRIAL_COUNT):
        rates = (rng.random(600) < 0.01) * rng.uniform(0, 0.4, 600)
        draws = bootstrap_means(rng.binomial(780, np.outer([1, 0.2], rates)), np.full(600, 780))
        estimates.append(estimate_mean(draws[1:] - draws[:1]))
    assert compute_coverage(estimates, -0.8 * 0.01 * 0.2) >= 0.85


def test_false_positive_rate_with_few_hits():
    rng = np.random.default_rng(7)
    trials = [bootstrap_means(rng.poisson(10 / 600, (2, 600)), np.full(600, 33)) for _ in range(TRIAL_COUNT)]
    assert np.mean([estimate_mean(draws[1:] - draws[:1]).high < 0 for draws in trials]) <= 0.04


def test_simulation_detects_bootstrap_that_ignores_seed_variance():
    rng = np.random.default_rng(7)
    trials = [bootstrap_means(*simulate_hits(rng, 3, 0.3)) for _ in range(60)]
    estimates = [estimate_mean((draws[3:] - draws[:3]).mean(0, keepdims=True)) for draws in trials]
    assert compute_coverage(estimates, -0.05) < 0.7


def test_sentence_bootstrap_covers_known_chrf_difference():
    rng, seed_count, sentence_count = np.random.default_rng(3), 3, 80
    estimates = []
    for _ in range(TRIAL_COUNT):
        # With outputs as long as their references, chrF is the percentage of matching n-grams: 50, then 53.
        lengths = rng.integers(20, 120, (sentence_count, 1, 1))
        run_rates = np.repeat([0.5, 0.53], seed_count) + rng.normal(0, 0.01, 2 * seed_count)
        match_rates = run_rates + rng.uniform(-0.2, 0.2, (sentence_count, 1))
        match_rates[:, seed_count:] += rng.normal(0, 0.05, (sentence_count, 1))
        statistics = np.tile(lengths, (1, 2 * seed_count, 18))
        statistics[..., 2::3] = rng.binomial(lengths, match_rates[..., None])
        draws = bootstrap_scores(statistics, compute_chrf_score)
        estimates.append(estimate_mean(draws[seed_count:] - draws[:seed_count]))
    assert 0.92 <= compute_coverage(estimates, 3) <= 0.985


def test_pairing_cancels_shared_variance():
    hits = np.arange(30) % 7
    draws = bootstrap_means(np.array([hits, hits + 1]), np.full(30, 10))
    unpaired, difference = estimate_mean(draws[:1]), estimate_mean(draws[1:] - draws[:1])
    assert unpaired.high - unpaired.low > 0.1
    assert (difference.low, difference.high) == pytest.approx((0.1, 0.1))


def test_independent_sentences_give_binomial_interval():
    hits = np.arange(400_000) % 1000 == 0
    actual = estimate_mean(bootstrap_means(hits[None], np.ones(len(hits), int)))
    wilson = compute_wilson_interval(400, 400_000)
    expected = (0.001, wilson.low, wilson.high)
    assert (actual.value, actual.low, actual.high) == pytest.approx(expected, rel=0.03)


def test_zero_hits_give_positive_upper_bound():
    estimate = estimate_rate(bootstrap_means(np.zeros((1, 20), int), np.full(20, 50)), 1000)
    assert (estimate.value, estimate.low) == (0, 0)
    assert estimate.high == pytest.approx(0.0038, abs=1e-4)
