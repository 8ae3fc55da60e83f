"""Detect shifted blocks, in which the two sides are offset by a few lines, in one pass over a corpus.

The line offset is the state of a hidden Markov model, decoded with the Viterbi algorithm. Emissions score the
lines' lengths and their shared names, numbers, cognates and punctuation, and are calibrated for each window.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np

from toxsieve.audit.token_hashing import compute_bit_signatures
from toxsieve.core.jit import jit_helper, jit_kernel
from toxsieve.core.records import Stored
from toxsieve.corpus.blocks import Block
from toxsieve.filters.cleaning import compute_line_features

_OFFSETS = (0, 1, -1, 2, -2, 3, -3)
"""The offset of each state. One more state is for unrelated lines."""
_WINDOW_SIZE = 50_000
_WINDOW_OVERLAP = 1_000
"""The last lines of a window are decoded again with the next window, which has their right context."""
_CALIBRATION_SAMPLE_SIZE = 5_000
_TRANSITION_PENALTY = 10.0
"""The cost of a state change, in log odds. A shifted block needs two changes."""
_MIN_LOG_ODDS, _MAX_LOG_ODDS = -3.0, 4.0
_FEATURE_DTYPE = np.dtype([("line", np.int64), ("lengths", np.float32, 2), ("signatures", np.uint64, (2, 4))])


@dataclass(frozen=True)
class MisalignedRange:
    """An inclusive range of lines whose sides are not translations of each other."""

    corpus: Annotated[str, Stored("corpus")]
    first_line: Annotated[int, Stored("first")]
    last_line: Annotated[int, Stored("last")]
    offset: Annotated[int, Stored("offset")]
    """The index of a source's translation minus the index of the source."""


def extract_offset_features(block: Block) -> np.ndarray:
    """Return the input of `OffsetDetector.add_features`: a row of `_FEATURE_DTYPE` for each pair."""
    features = np.empty(len(block), _FEATURE_DTYPE)
    features["line"] = block.line_numbers
    for side_index, lines in enumerate((block.src, block.tgt)):
        features["lengths"][:, side_index] = compute_line_features(lines).lengths
        features["signatures"][:, side_index] = compute_bit_signatures(lines)
    return features


class OffsetDetector:
    """Decodes one corpus in fixed-size windows, so the result is independent of the reader's block size."""

    def __init__(self, corpus_name: str) -> None:
        self._corpus_name = corpus_name
        self._pending = [np.empty(0, _FEATURE_DTYPE)]
        self._state = 0
        self._blocks: list[MisalignedRange] = []

    def add_features(self, features: np.ndarray) -> None:
        self._pending.append(features)
        while sum(map(len, self._pending)) > _WINDOW_SIZE:
            pending = np.concatenate(self._pending)
            self._decode_window(pending[:_WINDOW_SIZE], _WINDOW_SIZE - _WINDOW_OVERLAP)
            self._pending = [pending[_WINDOW_SIZE - _WINDOW_OVERLAP :]]

    def finish_decoding(self) -> list[MisalignedRange]:
        """Decode the last window, and return all shifted blocks in line order."""
        if len(pending := np.concatenate(self._pending)) > 2 * max(_OFFSETS):
            self._decode_window(pending, len(pending))
        return self._blocks

    def _decode_window(self, features: np.ndarray, committed_count: int) -> None:
        """Decode `features`, and record the shifted blocks in the first `committed_count` rows."""
        path = _decode_states(_compute_emissions(features), self._state)[:committed_count]
        for start, end in pairwise(np.flatnonzero(np.diff(path, prepend=-1, append=-1)).tolist()):
            if 0 < path[start] < len(_OFFSETS):
                offset = _OFFSETS[path[start]]
                # The pairs that contain the block's translations are misaligned too.
                indices = np.clip([start + min(offset, 0), end - 1 + max(offset, 0)], 0, len(features) - 1)
                first_line, last_line = features["line"][indices].tolist()
                if start == 0 and path[0] == self._state:  # continued from the previous window
                    first_line = self._blocks.pop().first_line
                self._blocks.append(MisalignedRange(self._corpus_name, first_line, last_line, offset))
        self._state = int(path[-1])


def _compute_emissions(features: np.ndarray) -> np.ndarray:
    """Return lines × states: the log odds that the target at a state's offset translates the source."""
    lengths = features["lengths"] + np.float32(5)
    log_lengths = np.log(lengths)
    log_lengths -= log_lengths.mean(axis=0)  # the mean is invariant under a shift
    distances, shared_bits, max_bits = scores = np.zeros((3, len(lengths), len(_OFFSETS)), np.float32)
    _compare_lines(log_lengths, lengths, features["signatures"].copy(), np.array(_OFFSETS), scores)

    # Distances are modeled as exponential and shared bits as Poisson. The best-fitting offset calibrates
    # the distributions for translations, and the median offset those for unrelated neighbors.
    sample = slice(None, None, max(len(features) // _CALIBRATION_SAMPLE_SIZE, 1))
    scales = np.maximum(np.nanmedian(distances[sample], axis=0) / np.log(2), 0.02)
    match_scale, null_scale = np.float32(scales.min()), np.float32(np.median(scales))
    rates = (shared_bits[sample].sum(axis=0) + 5) / (max_bits[sample].sum(axis=0) + 50)
    match_rate, null_rate = np.float32(rates.max()), np.float32(np.median(rates))

    log_odds = np.log(null_scale / match_scale) - distances * (1 / match_scale - 1 / null_scale)
    log_odds += shared_bits * np.log(match_rate / null_rate) - max_bits * (match_rate - null_rate)
    return np.pad(np.nan_to_num(log_odds.clip(_MIN_LOG_ODDS, _MAX_LOG_ODDS), copy=False), ((0, 0), (0, 1)))


@jit_helper
def _count_bits(bits: np.uint64) -> np.uint64:
    """Return the population count."""
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (bits * np.uint64(0x0101010101010101)) >> np.uint64(56)


@jit_kernel
def _compare_lines(
    log_lengths: np.ndarray, lengths: np.ndarray, bits: np.ndarray, offsets: np.ndarray, scores: np.ndarray
) -> None:
    """Fill `scores` (3 × lines × offsets): length distance, shared bits beyond chance, and their maximum."""
    for source in range(len(lengths)):
        for state in range(len(offsets)):
            target = source + offsets[state]
            if not 0 <= target < len(lengths):
                scores[0, source, state] = np.nan
                continue
            weight = np.sqrt(np.sqrt((lengths[source, 0] + lengths[target, 1]) / 200))
            scores[0, source, state] = abs(log_lengths[source, 0] - log_lengths[target, 1]) * weight
            shared_count = source_count = target_count = np.uint64(0)
            for word in range(4):
                shared_count += _count_bits(bits[source, 0, word] & bits[target, 1, word])
                source_count += _count_bits(bits[source, 0, word])
                target_count += _count_bits(bits[target, 1, word])
            scores[1, source, state] = max(shared_count - source_count * target_count / 256, 0)
            scores[2, source, state] = min(source_count, target_count)


def _decode_states(emissions: np.ndarray, initial_state: int) -> np.ndarray:
    scores, path = np.full(emissions.shape[1], -_TRANSITION_PENALTY), np.empty(len(emissions), np.int8)
    scores[initial_state] = 0
    _run_viterbi(emissions, scores, np.empty(emissions.shape, np.int8), path)
    return path


@jit_helper
def _find_best_state(scores: np.ndarray) -> int:
    best = 0
    for state in range(1, len(scores)):
        best = state if scores[state] > scores[best] else best
    return best


@jit_kernel
def _run_viterbi(
    emissions: np.ndarray, scores: np.ndarray, backpointers: np.ndarray, path: np.ndarray
) -> None:
    """Fill `path` with the most likely states. All state changes have the same penalty."""
    for line in range(len(emissions)):
        best = _find_best_state(scores)
        change_score = scores[best] - _TRANSITION_PENALTY
        for state in range(len(scores)):
            backpointers[line, state] = state if scores[state] >= change_score else best
            # Every offset fits repeated lines, so a bonus breaks the tie in favor of offset 0.
            bonus = 0.1 if state == 0 else 0
            scores[state] = max(scores[state], change_score) + emissions[line, state] + bonus
    scores[0] += _TRANSITION_PENALTY / 2  # a corpus usually ends at offset 0
    state = _find_best_state(scores)
    for line in range(len(emissions) - 1, -1, -1):
        path[line] = state
        state = int(backpointers[line, state])
