"""Number formatting for tables and prose.

`sign` is the sign option of a format specification: pass "+" for a difference.
"""

from collections.abc import Callable, Sequence

from toxsieve.eval.intervals import Estimate

NumberFormatter = Callable[[float, str], str]
"""Takes a value and `sign`."""
MAX_LISTED_NAMES = 3
"""The maximum number of names in one list of a sentence."""


def format_count(value: float, sign: str = "") -> str:
    """Format a count or a mean of counts. Only a value below 10 keeps a decimal."""
    text = f"{value:{sign},.{0 if abs(value) >= 10 else 1}f}".removesuffix(".0")
    return "0" if text in ("+0", "-0") else text


def format_points(value: float, sign: str = "") -> str:
    """Format a score such as chrF with one decimal."""
    return f"{value:{sign}.1f}" if round(value, 1) else "0.0"


def format_percentage(value: float, sign: str = "") -> str:
    """Format a fraction as a percentage with two or more significant digits, for rates down to 1e-6."""
    magnitude = abs(100 * value)
    decimals = next((digits for digits in range(1, 5) if magnitude >= 10 ** (1 - digits)), 5)
    return f"{100 * value:{sign}.{decimals}f}%" if round(magnitude, 5) else "0%"


def format_p_value(p_value: float) -> str:
    """Format a p-value as `0.042` or `<0.001`."""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_interval(
    estimate: Estimate | None, formatter: NumberFormatter = format_percentage, sign: str = ""
) -> str:
    """Format a value and its confidence interval as `12 (8 to 17)`. None gives an empty string."""
    if estimate is None:
        return ""
    value, low, high = (formatter(number, sign) for number in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})"


def format_mean_and_sd(estimate: Estimate | None, formatter: NumberFormatter = format_percentage) -> str:
    """Format a mean and its standard deviation, if any, as `12 ±3`. None gives an empty string."""
    if estimate is None:
        return ""
    mean, deviation = formatter(estimate.value, ""), estimate.standard_deviation
    return mean if deviation is None else f"{mean} ±{formatter(deviation, '')}"


def format_quantity(count: int, noun: str) -> str:
    """Format a count with the singular or regular plural of `noun`: `1 seed`, `3 seeds`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def join_names(names: Sequence[str], conjunction: str) -> str:
    """Return `a, b and c`, or `a, b, c and 2 others` for a longer list."""
    *leading, last = names[:MAX_LISTED_NAMES]
    if omitted_count := len(names[MAX_LISTED_NAMES:]):
        leading, last = [*leading, last], format_quantity(omitted_count, "other")
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last
