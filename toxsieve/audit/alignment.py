"""Detect misaligned pairs without a pretrained model, from lengths, numbers and an induced bilingual lexicon.

Each token is expected to match itself, or its translation in the lexicon, on the other side. It is weighted
by its match rate in the other pairs, so a small corpus gives weak evidence rather than wrong evidence.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from toxsieve.audit.token_hashing import NUMBER, TOKEN_TYPE_COUNT, HashedTokens, hash_tokens
from toxsieve.filters.cleaning import compute_line_features, compute_pair_hashes
from toxsieve.text.lines import Lines

_MIN_PAIR_LENGTH = 20
"""A pair with fewer characters on both sides is never flagged."""
_MAX_COOCCURRENCES = 30_000_000
"""The lexicon is induced from the shortest pairs, up to this many source-target token pairs."""
_MIN_COOCCURRENCES = 3
_VOCABULARY_SLICE_COUNT = 16
"""The co-occurrence matrix is computed in slices, to bound memory."""


class AlignmentThresholds(NamedTuple):
    """The defaults are tuned for F1 on ParaCrawl v3, by `benchmarks/audit_paracrawl.py --tune`.

    The constraint is a false-positive rate of at most 1.5% on Flores-200 dev in each direction of the paper.
    """

    length_weight: float = 0.75
    number_weight: float = 2.0
    max_partial_score: float = 4.75
    max_unrelated_score: float = 3.0


class AlignmentFeatures(NamedTuple):
    """Arrays with one value for each pair."""

    length_deviation: np.ndarray
    """The absolute z-score of the length ratio, relative to the corpus's median ratio."""
    number_mismatch: np.ndarray
    """The count of numbers that occur on one side only, capped at 3 and scaled down in a long pair."""
    match_deficit: np.ndarray
    """Expected minus observed lexicon matches, in standard deviations, on the side where it is larger."""
    log_odds: np.ndarray
    """The lexical log odds that the sides are translations rather than unrelated."""
    is_scorable: np.ndarray

    def get_reasons(self, thresholds: AlignmentThresholds) -> np.ndarray:
        """Return why each pair is misaligned, or "" if it is not."""
        number_score = thresholds.number_weight * self.number_mismatch
        partial_score = self.match_deficit + thresholds.length_weight * self.length_deviation + number_score
        is_partial = partial_score > thresholds.max_partial_score
        conditions = {
            "the sides look unrelated": self.length_deviation - self.log_odds
            > thresholds.max_unrelated_score,
            "the numbers differ": is_partial & (number_score > self.match_deficit),
            "part has no counterpart": is_partial,
        }
        return np.select([mask & self.is_scorable for mask in conditions.values()], list(conditions), "")


def compute_alignment_features(src: Lines, tgt: Lines) -> AlignmentFeatures:
    """Score each pair relative to the others. Pass the entire sample, which must not be empty, at once."""
    line_features = compute_line_features(src), compute_line_features(tgt)
    # Deduplicate, because the copies of a misaligned pair would put its tokens into the lexicon.
    pair_hashes = compute_pair_hashes(*line_features)
    _, first_indices, inverse = np.unique(pair_hashes, return_index=True, return_inverse=True)
    is_distinct = np.zeros(len(src), bool)
    is_distinct[first_indices] = True
    tokens = hash_tokens(src.select(is_distinct)), hash_tokens(tgt.select(is_distinct))
    mismatch_counts = [len(a ^ b) for a, b in zip(*map(_get_number_sets, tokens), strict=True)]
    source_matrix, target_matrix = _build_occurrence_matrices(tokens)
    forward_deficit, forward_log_odds = _score_direction(source_matrix, target_matrix)
    backward_deficit, backward_log_odds = _score_direction(target_matrix, source_matrix)

    lengths = np.array([side.lengths[is_distinct] for side in line_features])
    log_ratios = np.log((lengths[1] + 5) / (lengths[0] + 5))
    median_ratio = np.median(np.pad(log_ratios, (0, 10)))  # 10 zeros are the prior for a small sample
    features = AlignmentFeatures(
        abs(log_ratios - median_ratio) / np.sqrt(0.02 + 1.5 / (lengths.mean(axis=0) + 5)),
        np.minimum(mismatch_counts, 3) / np.sqrt(np.maximum(lengths.min(axis=0) / 50, 1)),
        np.maximum(forward_deficit, backward_deficit),
        (forward_log_odds + backward_log_odds) / 2,
        lengths.max(axis=0) >= _MIN_PAIR_LENGTH,
    )
    rows = (np.cumsum(is_distinct) - 1)[first_indices][inverse]
    return AlignmentFeatures(*(feature[rows] for feature in features))


def _get_number_sets(tokens: HashedTokens) -> list[set[int]]:
    indices = np.flatnonzero(tokens.types == NUMBER)
    hashes, offsets = tokens.hashes[indices].tolist(), np.searchsorted(indices, tokens.offsets).tolist()
    return [set(hashes[start:end]) for start, end in pairwise(offsets)]


def _build_occurrence_matrices(sides: tuple[HashedTokens, HashedTokens]) -> list[sparse.csr_array]:
    """Return a lines × joint vocabulary matrix for each side. An element is the token type plus 1."""
    vocabulary, joint_ids = np.unique(np.concatenate([side.hashes for side in sides]), return_inverse=True)
    matrices, shape = [], (len(sides[0].offsets) - 1, len(vocabulary))
    for tokens, ids in zip(sides, np.split(joint_ids, [len(sides[0].hashes)]), strict=True):
        rows = np.repeat(np.arange(shape[0]), np.diff(tokens.offsets))
        _, first = np.unique(rows * len(vocabulary) + ids, return_index=True)
        matrices.append(sparse.csr_array((tokens.types[first] + 1, (rows[first], ids[first])), shape))
    return matrices


def _induce_lexicon(source: sparse.csr_array, target: sparse.csr_array) -> np.ndarray:
    """Map each source token ID to the target token with the highest Dice coefficient, or else to itself."""
    costs = np.diff(source.indptr).astype(np.int64) * np.diff(target.indptr)
    order = np.argsort(costs, kind="stable")
    selected = order[np.cumsum(costs[order]) <= _MAX_COOCCURRENCES]
    source = (source[selected] > 0).T.tocsr().astype(np.int32)
    target = (target[selected] > 0).astype(np.int32)
    source_counts, target_counts = source.sum(axis=1), target.sum(axis=0)
    lexicon, frequent_ids = np.arange(len(source_counts)), np.flatnonzero(source_counts >= _MIN_COOCCURRENCES)
    for ids in (frequent_ids[start::_VOCABULARY_SLICE_COUNT] for start in range(_VOCABULARY_SLICE_COUNT)):
        joint = (source[ids] @ target).tocoo()
        is_frequent = joint.data >= _MIN_COOCCURRENCES
        rows, columns, counts = joint.row[is_frequent], joint.col[is_frequent], joint.data[is_frequent]
        order = np.lexsort((columns, counts / (source_counts[ids][rows] + target_counts[columns]), rows))
        best = order[np.diff(rows[order], append=-1) != 0]  # the last of each row
        lexicon[ids[rows[best]]] = columns[best]
    return lexicon


def _score_direction(source: sparse.csr_array, target: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's match deficit and log odds, from the matches of its `source` tokens in `target`."""
    pair_count, vocabulary_size = source.shape
    elements, lexicon = source.tocoo(), _induce_lexicon(source, target)
    rows, ids, types = elements.row, elements.col, elements.data - 1
    if not len(rows):
        return np.zeros(pair_count), np.zeros(pair_count)
    is_matched = (target[rows, ids] > 0) | (target[rows, lexicon[ids]] > 0)
    # The leave-one-out match rate of a token is smoothed toward that of the rare tokens of its type:
    # names are usually preserved, and short words are not.
    frequencies = np.bincount(ids)[ids]
    is_rare = frequencies < _MIN_COOCCURRENCES
    rare_counts = np.bincount(types, is_rare, TOKEN_TYPE_COUNT)
    priors = np.bincount(types, is_matched & is_rare, TOKEN_TYPE_COUNT) / (rare_counts + 10)
    expected = (np.bincount(ids, is_matched)[ids] - is_matched + 2 * priors[types]) / (frequencies + 1)

    counts = np.bincount(target.indices, minlength=vocabulary_size)
    counts += np.where(lexicon == np.arange(vocabulary_size), 0, counts[lexicon])
    chance_rate = (counts + 1)[ids] / (target.nnz + 1)
    chance = np.clip(-np.expm1(-chance_rate * np.diff(target.indptr)[rows]), 0.002, 0.95)
    expected = np.clip(expected, chance, 0.95)
    log_odds = np.log(np.where(is_matched, expected / chance, (1 - expected) / (1 - chance)))
    variance = np.bincount(rows, expected * (1 - expected), pair_count) + 1
    deficit = np.bincount(rows, expected - is_matched, pair_count) / np.sqrt(variance)
    return deficit, np.bincount(rows, log_odds, pair_count)
