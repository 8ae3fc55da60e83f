"""Vectorized chrF and chrF++, with sacrebleu's per-segment statistics so that a bootstrap only sums them."""

import string
from collections.abc import Iterator, Sequence, Sized

import numpy as np
from sacrebleu.metrics import CHRF

from toxsieve.eval.ngrams import count_ngram_matches, encode_characters, encode_tokens, iterate_chunks

WORD_ORDERS = {"chrf": 0, "chrf++": 2}
"""The maximum word n-gram order of each metric."""
STATISTICS_COLUMN_COUNT = 3 * (CHRF.CHAR_ORDER + WORD_ORDERS["chrf++"])


def compute_chrf_statistics(outputs: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """Count n-grams as sacrebleu does, but many segments at a time, which is several times faster.

    Returns:
        An int32 array with a row for each segment and three columns for each order: the n-grams in the
        output, in the reference and in both. Character orders come first, so it serves both metrics.

    Raises:
        ValueError: `outputs` and `references` differ in length.
    """
    statistics = np.zeros((len(outputs), STATISTICS_COLUMN_COUNT), np.int32)
    for chunk, texts in iterate_chunks(outputs, [references]):
        characters, words = ["".join(text.split()) for text in texts], list(map(_split_words, texts))
        columns = list(_count_ngrams(encode_characters(characters), characters, CHRF.CHAR_ORDER))
        columns += _count_ngrams(encode_tokens(words), words, WORD_ORDERS["chrf++"])
        statistics[chunk] = np.column_stack(columns)
    return statistics


def _split_words(text: str) -> list[str]:
    """Tokenize as chrF++ defines: detach one ASCII punctuation mark from a word's end, or else its start."""
    tokens: list[str] = []
    for word in text.split():
        index = -1 if word[-1] in string.punctuation else 1 if word[0] in string.punctuation else 0
        tokens += (word[:index], word[index:]) if index and len(word) > 1 else (word,)
    return tokens


def _count_ngrams(symbols: np.ndarray, texts: Sequence[Sized], max_order: int) -> Iterator[np.ndarray]:
    """Yield three columns per order. `symbols` concatenates `texts`: the outputs, then the references."""
    lengths = np.array([len(text) for text in texts]).reshape(2, -1)
    for order, match_counts in enumerate(count_ngram_matches(symbols, lengths, max_order)):
        output_counts, reference_counts = (lengths - order).clip(min=0)
        yield from (output_counts * (reference_counts > 0), reference_counts, match_counts)


def compute_chrf_score(statistics: np.ndarray, metric: str = "chrf") -> np.ndarray:
    """Return sacrebleu's F-score (0 to 100) along the last axis, so for many resamples in one call."""
    counts = statistics[..., : 3 * (CHRF.CHAR_ORDER + WORD_ORDERS[metric])].astype(float)
    output_counts, reference_counts, match_counts = counts[..., 0::3], counts[..., 1::3], counts[..., 2::3]
    effective_order = ((output_counts > 0) & (reference_counts > 0)).sum(-1).clip(min=1)
    precision = (match_counts / output_counts.clip(min=1)).sum(-1) / effective_order
    recall = (match_counts / reference_counts.clip(min=1)).sum(-1) / effective_order
    factor = CHRF.BETA**2
    return 100 * (1 + factor) * precision * recall / np.maximum(factor * precision + recall, 1e-300)


def get_chrf_signatures(reference_count: int = 1) -> dict[str, str]:
    """Return sacrebleu's signature of each metric, for `reference_count` references per segment."""
    references = [[""]] * reference_count  # sacrebleu has no signature until it has seen references
    return {
        metric: str(CHRF(word_order=order, references=references).get_signature())
        for metric, order in WORD_ORDERS.items()
    }
