import itertools
from importlib.util import find_spec

import numpy as np
import pytest
from scipy import stats

from tests.encoders import WORDS, save_encoder
from toxsieve.audit.translationese.comparison import (
    MaskedTokenPredictor,
    compare_text_sets,
    compute_anova,
    compute_singular_values,
    compute_spectrum_statistics,
    estimate_mean_difference,
)
from toxsieve.audit.translationese.samples import SetLabel

requires_transformers = pytest.mark.skipif(
    not find_spec("transformers"), reason="transformers is not installed"
)

DIVERSE = [" ".join(words) for words in itertools.permutations(WORDS[2:], 2)][:40]
REPETITIVE = [" ".join(["cat"] * n) for n in range(1, 21)] * 2
BATCHES = {
    SetLabel("en", "original"): [DIVERSE[:20], DIVERSE[20:]],
    SetLabel("en", "translated"): [REPETITIVE[:20], REPETITIVE[20:]],
}


@requires_transformers
def test_both_metrics_separate_diverse_from_repetitive_text(tmp_path):
    save_encoder(tmp_path, predicted_word="cat")
    comparison = compare_text_sets([str(tmp_path)], BATCHES, 0)
    diverse, repetitive = comparison.results
    assert (diverse.get_batch_values("accuracy"), repetitive.get_batch_values("accuracy")) == ([0, 0], [1, 1])
    assert min(diverse.get_batch_values("trace")) > max(repetitive.get_batch_values("trace"))
    assert comparison.build_summary()["differences"][0]["accuracy"]["value"] == 1


@requires_transformers
def test_model_without_lm_head_has_trace_but_no_accuracy(tmp_path):
    save_encoder(tmp_path, with_head=False)
    comparison = compare_text_sets([str(tmp_path)], BATCHES, 0)
    assert [len(result.get_batch_values("trace")) for result in comparison.results] == [2, 2]
    assert [result.get_batch_values("accuracy") for result in comparison.results] == [[], []]
    assert comparison.compute_effects("accuracy") == []


@requires_transformers
def test_predictions_at_masked_positions_equal_full_lm_head(tmp_path):
    model, predictor, predictions = save_encoder(tmp_path), MaskedTokenPredictor(tmp_path), []
    predict_tokens, mask_token_id = predictor._predict_tokens, 4

    def check_predictions(batch, positions):
        expected = model(**batch).logits[batch["input_ids"] == mask_token_id].argmax(-1).tolist()
        predictions.extend(expected)
        assert predict_tokens(batch, positions) == expected
        return expected

    predictor._predict_tokens = check_predictions
    assert (
        len(predictor.evaluate_texts([*DIVERSE, *REPETITIVE, "unknown words"], 0)) == len(predictions) == 80
    )
    assert len(set(predictions)) > 1
    assert predictor.evaluate_texts(["unknown words"], 0) == []


def test_spectrum_statistics_of_known_matrix():
    # Four rows along one axis and one along another have singular values 2 and 1, regardless of their norms.
    rows = np.array([[3, 0, 0], [1, 0, 0], [-2, 0, 0], [9, 0, 0], [0, 5, 0]])
    expected = {"trace": 3, "spectral_radius": 2, "condition_number": 2, "log_determinant": np.log(2)}
    assert compute_spectrum_statistics(compute_singular_values(rows)) == pytest.approx(expected)


def test_one_way_anova_matches_scipy():
    groups = np.random.default_rng(0).normal([[0], [1], [0.5]], size=(3, 6))
    factors = {"model": ["m"] * 18, "origin": np.repeat(["a", "b", "c"], 6).tolist()}
    origin, _ = compute_anova(groups.ravel().tolist(), factors)
    assert (origin.f_statistic, origin.p_value) == pytest.approx(tuple(stats.f_oneway(*groups)))


def test_anova_recovers_sums_of_squares_of_balanced_design():
    model, language, origin, noise = np.array(np.meshgrid(*[[-1, 1]] * 4)).reshape(4, -1)
    values = 4 * model + 3 * language + 2 * origin + 1.5 * model * origin + noise
    factors = {"model": model.tolist(), "language": language.tolist(), "origin": origin.tolist()}
    effects = compute_anova(values.tolist(), factors)
    assert [effect.sum_of_squares / 16 for effect in effects] == pytest.approx([16, 9, 4, 2.25, 1])
    assert [effect.degrees_of_freedom for effect in effects] == [1, 1, 1, 4, 8]
    assert effects[2].f_statistic == pytest.approx(64 / 2)


def test_confounded_factors_are_not_tested():
    effects = compute_anova([1, 2, 8, 9], {"language": list("eeff"), "origin": list("oott")})
    assert [(effect.degrees_of_freedom, effect.p_value) for effect in effects[:2]] == [(0, None), (0, None)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", [[1.0, 2.0, 4.0], [0.9, 0.9, 0.9], [1.0, 1.0, 1.0]])
def test_mean_difference_has_welch_interval(first):
    second = [3.0, 7.0, 8.0, 12.0]
    variances = np.array([np.var(first, ddof=1) / 3, np.var(second, ddof=1) / 4])
    degrees_of_freedom = variances.sum() ** 2 / (variances**2 / [2, 3]).sum()
    expected = stats.t.interval(0.95, degrees_of_freedom, 7.5 - np.mean(first), variances.sum() ** 0.5)
    estimate = estimate_mean_difference(first, second)
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((np.mean(expected), *expected))


@pytest.mark.filterwarnings("error")
def test_constant_samples_have_zero_width_interval():
    estimate = estimate_mean_difference([0.25, 0.25], [1.0, 1.0])
    assert (estimate.value, estimate.low, estimate.high) == (0.75, 0.75, 0.75)
