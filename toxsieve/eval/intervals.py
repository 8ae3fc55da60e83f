"""95% confidence intervals: Wilson's for a proportion, and a paired bootstrap over items and seeds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Annotated

import numpy as np
from scipy import special

from toxsieve.core.records import Stored

RESAMPLE_COUNT = 2_000
_INTERVAL_QUANTILES = (0.025, 0.975)
_RESAMPLES_PER_BATCH = 50
_MAX_CACHED_ROWS = 5_000


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its 95% confidence interval."""

    value: Annotated[float, Stored("value")]
    low: Annotated[float, Stored("low")]
    high: Annotated[float, Stored("high")]
    standard_deviation: Annotated[float | None, Stored("sd")] = None
    """Across training seeds. None if there is only one."""

    def clip_interval(self, minimum: float, maximum: float) -> "Estimate":
        return replace(self, low=max(self.low, minimum), high=min(self.high, maximum))

    def scale_by(self, factor: float) -> "Estimate":
        deviation = None if self.standard_deviation is None else self.standard_deviation * factor
        return Estimate(self.value * factor, self.low * factor, self.high * factor, deviation)


def compute_wilson_interval(count: float, total: int) -> Estimate:
    """Estimate the proportion `count / total` of independent trials. `count` may be fractional."""
    z_squared = float(special.ndtri(_INTERVAL_QUANTILES[1])) ** 2
    center = (count + z_squared / 2) / (total + z_squared)
    margin = (z_squared * (count * (total - count) / total + z_squared / 4)) ** 0.5 / (total + z_squared)
    low, high = (0.0 if count == 0 else center - margin), (1.0 if count == total else center + margin)
    return Estimate(count / total, low, high)


def bootstrap_scores(
    statistics: np.ndarray, score: Callable[[np.ndarray], np.ndarray], row_counts: np.ndarray | None = None
) -> np.ndarray:
    """Score every model on the same resamples of the test items, so that differences are paired.

    Args:
        statistics: Additive statistics, of shape (rows, models, ...).
        score: Maps their sums, of shape (draws, models, ...), to scores of shape (draws, models).
        row_counts: The number of identical items that each row represents. By default, one.

    Returns:
        The draws, of shape (models, 1 + RESAMPLE_COUNT). Column 0 is the observed score.
    """
    if row_counts is None and len(statistics) <= _MAX_CACHED_ROWS:
        weights: Iterable[np.ndarray] = _draw_uniform_weights(len(statistics))
    else:
        weights = _draw_weights(np.ones(len(statistics), int) if row_counts is None else row_counts)
    rows = statistics.reshape(len(statistics), -1).astype(float)
    sums = [batch @ rows for batch in weights]
    return score(np.concatenate(sums).reshape(-1, *statistics.shape[1:])).T


def _draw_weights(row_counts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield batches of draws × rows, with each row's count in the observed sample, then in each resample."""
    rng, item_count = np.random.default_rng(0), row_counts.sum()
    yield row_counts[None]
    for _ in range(RESAMPLE_COUNT // _RESAMPLES_PER_BATCH):
        yield rng.multinomial(item_count, row_counts / item_count, _RESAMPLES_PER_BATCH)


@lru_cache(maxsize=4)
def _draw_uniform_weights(row_count: int) -> list[np.ndarray]:
    """Drawing takes longer than scoring, and all metrics and directions on one test set share the draws."""
    return [batch.astype(np.uint16) for batch in _draw_weights(np.ones(row_count, int))]


def bootstrap_means(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return draws, as `bootstrap_scores` does, of a mean per sentence under a cluster bootstrap.

    Args:
        sums: The sum of the values in each cluster, of shape (models, clusters).
        sizes: The number of sentences in each cluster. All ones for independent sentences.
    """
    # Nearly all clusters sum to zero. Merging identical ones makes a large probe as fast as a small one.
    is_nonzero = sums.any(0)
    rows, counts = np.unique(np.vstack([sizes, sums])[:, is_nonzero].T, axis=0, return_counts=True)
    zero_sizes, zero_counts = np.unique(sizes[~is_nonzero], return_counts=True)
    rows = np.vstack([rows, np.pad(zero_sizes[:, None], ((0, 0), (0, len(sums))))])
    return bootstrap_scores(rows, lambda total: total[:, 1:] / total[:, :1], np.append(counts, zero_counts))


def estimate_mean(draws: np.ndarray) -> Estimate:
    """Estimate the mean across seeds, with both test sampling error and seed variance in the interval.

    Args:
        draws: A row of `bootstrap_scores` for each seed. For a paired difference, subtract two such arrays.
    """
    seed_count = len(draws)
    observed, means = draws[:, 0], draws[:, 1:].mean(0)
    value, deviation = float(observed.mean()), None
    if seed_count > 1:
        deviation = float(observed.std(ddof=1))
        # Part of the variance across seeds is test sampling error, which the resamples already include.
        test_variance = (draws[:, 1:] - observed[:, None]).var(0, ddof=1).mean()
        standard_error = np.sqrt(max(deviation**2 - test_variance, 0) / seed_count)
        means = means + _draw_seed_noise(seed_count, len(means)) * standard_error
    # Without rounding, floating-point error could make a difference of zero look significant.
    low, high = np.quantile(means, _INTERVAL_QUANTILES).round(12).tolist()
    return Estimate(value, min(low, value), max(high, value), deviation)


def estimate_rate(draws: np.ndarray, sentence_count: int) -> Estimate:
    """Call `estimate_mean` for a proportion, and widen the interval to at least Wilson's.

    The bootstrap alone gives a count of zero an interval of zero width.
    """
    mean, seed_count = estimate_mean(draws), len(draws)
    wilson = compute_wilson_interval(mean.value * sentence_count * seed_count, sentence_count * seed_count)
    return replace(mean, low=min(mean.low, wilson.low), high=max(mean.high, wilson.high)).clip_interval(0, 1)


@cache
def _draw_seed_noise(seed_count: int, draw_count: int) -> np.ndarray:
    """Draw from Student's t distribution: resampling a few observed seeds could never exceed their range."""
    quantiles = special.stdtrit(seed_count - 1, (np.arange(draw_count) + 0.5) / draw_count)
    return np.random.default_rng(1).permutation(quantiles)
