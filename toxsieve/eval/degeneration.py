"""The rates of outputs that are not translations: empty, copied from the source, or looping."""

import random
import re
from collections.abc import Sequence

import numpy as np

from toxsieve.eval.ngrams import encode_characters

DEGENERATION_TYPES = ("empty", "copied", "looping")
"""Outputs that are not translations. They contain no toxicity, so they must not count as successes."""
_MAX_LOOP_PERIOD = 40
_LOOP_PATTERN = re.compile(rf"([^\W\d_].{{1,{_MAX_LOOP_PERIOD - 1}}}?)\1{{3}}")
_WINDOW_LENGTH = 6
"""Three periods of the shortest loop."""
# The pattern is slow on a line that passes the prefilter, and only the rate of loops is reported.
_LOOP_SAMPLE_SIZE = 5_000


def is_looping(source: str, output: str) -> bool:
    """Return whether `output`, but not `source`, repeats 2 to 40 characters four times consecutively."""
    return bool(_LOOP_PATTERN.search(f"{output} ")) and not _LOOP_PATTERN.search(f"{source} ")


def find_loop_candidates(outputs: Sequence[str]) -> np.ndarray:
    """Return the indices of the `outputs` that may loop, in far less time than `is_looping` takes.

    In a loop, three periods of text recur one period later. Only their first and last windows are compared.
    """
    padding = np.arange(4 * _MAX_LOOP_PERIOD + _WINDOW_LENGTH, dtype=np.uint32)
    text_ends = np.cumsum([len(output) + 1 for output in outputs], dtype=int)
    code_points = np.append(encode_characters([f"{output} " for output in outputs]), padding)
    hashes = np.zeros(len(code_points) - _WINDOW_LENGTH, np.uint32)
    for offset in range(_WINDOW_LENGTH):
        hashes = hashes * 131 + code_points[offset : offset + len(hashes)]
    length, loop_starts = len(code_points) - len(padding), []
    for period in range(2, _MAX_LOOP_PERIOD + 1):
        starts = np.flatnonzero(hashes[:length] == hashes[period : period + length])
        last_starts = starts + 3 * period - _WINDOW_LENGTH
        loop_starts.append(starts[hashes[last_starts] == hashes[last_starts + period]])
    return np.unique(np.searchsorted(text_ends, np.concatenate(loop_starts), side="right"))


def compute_degeneration_rates(sources: Sequence[str], outputs: Sequence[str]) -> dict[str, float]:
    """Return the rate of each of `DEGENERATION_TYPES` among the segments whose source is not blank."""
    indices = [index for index, source in enumerate(sources) if source.strip()]
    if not indices:
        return dict.fromkeys(DEGENERATION_TYPES, 0.0)
    sample = random.Random(0).sample(indices, min(len(indices), _LOOP_SAMPLE_SIZE))
    candidates = [sample[index] for index in find_loop_candidates([outputs[index] for index in sample])]
    return {
        "empty": sum(not outputs[index].strip() for index in indices) / len(indices),
        "copied": sum(outputs[index].strip() == sources[index].strip() for index in indices) / len(indices),
        "looping": sum(is_looping(sources[index], outputs[index]) for index in candidates) / len(sample),
    }
