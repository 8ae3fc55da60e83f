"""The decision rule of `same_tox_hybrid`, as an expression over hit counts and classifier probabilities."""

TOXIC_THRESHOLD = 0.85
"""A side with no hit is toxic above this probability."""
NON_TOXIC_THRESHOLD = 0.5
"""A side with no hit is non-toxic below this probability. Between the thresholds it is undecided."""


def _format_mismatch(toxic_side: str, other_side: str) -> str:
    return (
        f"({toxic_side}_tox > 0 or {toxic_side}_toxicity > {TOXIC_THRESHOLD})"
        f" and {other_side}_tox == 0 and {other_side}_toxicity < {NON_TOXIC_THRESHOLD}"
    )


HYBRID_EXPRESSION = f"not ({_format_mismatch('tgt', 'src')} or {_format_mismatch('src', 'tgt')})"
"""Keeps a pair unless one side is toxic and the other is non-toxic."""
