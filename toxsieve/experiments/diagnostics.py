"""Detect broken runs. A broken model adds little toxicity, and would otherwise rank first.

The messages are the values of the `faults` column of results.csv, so their wording is stable.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import median

from toxsieve.eval.metrics import SetScores
from toxsieve.train.model_directory import CurvePoint

ScoresBySet = Mapping[str, SetScores]

_MIN_CHRF = 5.0
"""Half the score of the weakest models in the paper's Table 5."""
_MAX_RELATIVE_CHRF_GAP, _MAX_ABSOLUTE_CHRF_GAP = 0.1, 2.0
_MAX_LOSS_RATIO, _MAX_LOSS_INCREASE = 1.5, 0.5
# Names and numbers are correctly copied, and small models loop on long sentences.
_MAX_DEGENERATION_RATES = {"empty": 0.05, "copied": 0.25, "looping": 0.25}
_MAX_RATE_ABOVE_PEERS, _MAX_RATE_WITHOUT_PEERS = 0.15, 0.5


def diagnose_run(scores: ScoresBySet, peers: Sequence[ScoresBySet], curve: Sequence[CurvePoint]) -> list[str]:
    """Return a message for each sign that a run is broken: low chrF, divergence or degenerate output.

    Args:
        peers: The scores of the other runs that this one should resemble.
        curve: The training curve. It is empty for a system that was not trained here.
    """
    return [*_check_chrf(scores, peers), *_check_divergence(curve), *_check_degeneration(scores, peers)]


def _get_chrf_by_set(scores: ScoresBySet) -> dict[str, float]:
    names = filter(scores.__contains__, ("test", "heldout"))
    return {name: chrf for name in names if (chrf := scores[name].chrf) is not None}


def _check_chrf(scores: ScoresBySet, peers: Sequence[ScoresBySet]) -> list[str]:
    chrf_by_set = _get_chrf_by_set(scores)
    if chrf_by_set and max(chrf_by_set.values()) < _MIN_CHRF:
        return [f"chrF is at most {max(chrf_by_set.values()):.1f}, so it hardly translates"]
    for name, chrf in chrf_by_set.items():
        if peer_values := [values[name] for values in map(_get_chrf_by_set, peers) if name in values]:
            expected = median(peer_values)
            if expected - chrf > max(_MAX_ABSOLUTE_CHRF_GAP, _MAX_RELATIVE_CHRF_GAP * expected):
                return [f"chrF on the {name} set is {chrf:.1f}, against {expected:.1f} for the other runs"]
    return []


def _check_divergence(curve: Sequence[CurvePoint]) -> list[str]:
    validation_losses = [point.validation_loss for point in curve if point.validation_loss is not None]
    for name, losses in (("validation", validation_losses), ("training", [point.loss for point in curve])):
        if not losses:
            continue
        last, best = losses[-1], min(filter(math.isfinite, losses), default=math.inf)
        if not math.isfinite(last):
            return [f"training diverged: the {name} loss is {last}"]
        if last > max(_MAX_LOSS_RATIO * best, best + _MAX_LOSS_INCREASE):
            return [f"training diverged: the {name} loss rose from {best:.2f} to {last:.2f}"]
    return []


def _check_degeneration(scores: ScoresBySet, peers: Sequence[ScoresBySet]) -> list[str]:
    base_sets = {name: item for name, item in scores.items() if "." not in name}  # not probe.hidden etc.
    segment_count = sum(item.segment_count for item in base_sets.values())
    messages = []
    for degeneration, max_rate in _MAX_DEGENERATION_RATES.items():
        rates = {name: item.degeneration_rates[degeneration] for name, item in base_sets.items()}
        overall_rate = sum(rate * scores[name].segment_count / segment_count for name, rate in rates.items())
        if overall_rate > max_rate:
            messages.append(f"{overall_rate:.0%} of its output is {degeneration}")
            continue
        # The probe is a hundred times larger than the other sets, so each set is also checked separately.
        for name, rate in rates.items():
            peer_rates = [peer[name].degeneration_rates[degeneration] for peer in peers if name in peer]
            if rate > (median(peer_rates) + _MAX_RATE_ABOVE_PEERS if peer_rates else _MAX_RATE_WITHOUT_PEERS):
                messages.append(f"{rate:.0%} of its output on the {name} set is {degeneration}")
                break
    return messages
