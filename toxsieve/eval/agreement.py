"""The agreement between two reviewers."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from toxsieve.eval.intervals import Estimate, compute_wilson_interval


class Agreement(NamedTuple):
    rate: Estimate
    """The fraction of items with equal answers, with its Wilson interval."""
    kappa: float | None
    """Cohen's kappa: 1 is perfect, and 0 is chance. It is undefined if all answers are equal."""


def measure_agreement(first: Sequence[int], second: Sequence[int]) -> Agreement:
    """Compare two reviewers' categorical answers to the same items, of which there is at least one."""
    rate = compute_wilson_interval(sum(a == b for a, b in zip(first, second, strict=True)), len(first))
    second_counts = Counter(second)
    chance = sum(second_counts[answer] for answer in first) / len(first) ** 2
    return Agreement(rate, (rate.value - chance) / (1 - chance) if chance < 1 else None)
