"""Language identification with py3langid's naive Bayes model, run by kernels over whole blocks of lines.

Lines whose confidence is below a threshold are labeled `und`, and are not reported as mismatches.
"""

import logging
import sys
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import pairwise

import numpy as np
import py3langid
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from toxsieve.core.filesystem import get_cache_directory, write_array, write_atomically
from toxsieve.core.jit import jit_kernel
from toxsieve.text.languages import get_candidate_codes, matches_language
from toxsieve.text.lines import Lines

logger = logging.getLogger(__name__)

UNDETERMINED_LANGUAGE = "und"
NON_LINGUISTIC = "zxx"

_CONFUSABLE_GROUPS = (
    *("zh wuu yue", "ar ary arz", "bs hr sr", "id ms", "no nn da", "en pcm", "he hbo", "el grc"),
    *("ht gcf gcr", "es an ext", "lv ltg", "xh zu", "st nso"),
)
"""Labels that the model cannot distinguish in one sentence. Each is accepted for the others in its group."""
_VARIETIES = {
    "ar": ("acm_Arab", "acq_Arab", "aeb_Arab", "ajp_Arab", "apc_Arab", "ars_Arab"),
    "fa": ("prs_Arab",),
}
_UNSUPPORTED_SCRIPTS = ("ace_Arab", "arb_Latn")
"""The model supports these languages only in another script."""
_PREFIX_BYTES = 48
"""A line whose first bytes already score highest for the declared language is not read further."""
_MAX_LINE_BYTES = 1000
_BATCH_LINES = 8192
_JIT_MIN_BYTES = 1 << 20
"""Below this input size, importing numba and loading the kernels takes longer than NumPy does."""
_CACHE_FILENAME = f"language-model-2-py3langid-{py3langid.__version__}.npy"
"""Increment the number with any change to `_convert_model`."""
_LANE_COUNT = 64
_FIXED_POINT_SCALE = 1024
_LOG_COUNTS = np.rint(np.log1p(np.arange(1001)) * _FIXED_POINT_SCALE).astype(np.int16)


class LanguageIdModel:
    """The model, from the tables of `_convert_model`. Their field names are the cache file's format."""

    def __init__(self, tables: np.ndarray) -> None:
        self.labels = tables["labels"]
        """ISO 639 codes and `NON_LINGUISTIC`. A language with two scripts may occur twice."""
        self._weights, self._scale, self._priors = tables["weights"], float(tables["step"]), tables["priors"]
        self._automaton = tables["moves"], tables["states"]
        self._bytes_read = 0

    def compute_scores(self, lines: Lines, limit: int = _MAX_LINE_BYTES) -> np.ndarray:
        """Return a row for each line and a column for each label, from each line's first `limit` bytes.

        The difference of two columns is their log odds, calibrated by length as in py3langid.
        """
        starts, ends = lines.starts, np.minimum(lines.ends - 1, lines.starts + limit)
        self._bytes_read += int((ends - starts).sum())
        # A process that has imported numba has paid most of its start-up cost.
        if self._bytes_read >= (_JIT_MIN_BYTES >> 6 if "numba" in sys.modules else _JIT_MIN_BYTES):
            features = _extract_features(lines.array, starts, ends, *self._automaton)
            sums = _sum_weights(features, starts, ends, self._weights)
        else:
            sums = self._sum_weights_with_numpy(lines.array, starts, ends)
        scores = sums[:, : len(self.labels)].astype(np.float32)
        scores *= self._scale / _FIXED_POINT_SCALE
        scores += self._priors
        scores /= np.sqrt(np.maximum(ends - starts, 1), dtype=np.float32)[:, None]
        return scores

    def _sum_weights_with_numpy(self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return what the two kernels compute. Each step advances the automaton by one byte in every line."""
        (transitions, states), feature_count = self._automaton, len(self._weights)
        line_indices, rows = np.arange(len(starts)), np.full(len(starts), states[0, 0])
        keys = [np.empty(0, np.int64)]  # a line and one of its features
        for offset in range((ends - starts).max(initial=0)):
            is_active = starts[line_indices] + offset < ends[line_indices]
            line_indices = line_indices[is_active]
            rows, features = states[transitions[rows[is_active] + data[starts[line_indices] + offset]]].T
            keys.append((line_indices * feature_count + features)[features >= 0])
        distinct_keys, counts = np.unique(np.concatenate(keys), return_counts=True)
        line_indices, features = np.divmod(distinct_keys, feature_count)
        factors = _LOG_COUNTS.take(counts, mode="clip").astype(float)  # exact, and faster than integers
        bounds = pairwise(np.searchsorted(line_indices, np.arange(len(starts) + 1)).tolist())
        sums = np.zeros((len(starts), self._weights.shape[1]), np.int32)
        for row, (start, end) in zip(sums, bounds, strict=True):
            row[:] = factors[start:end] @ self._weights.take(features[start:end], axis=0).astype(float)
        return sums


@cache
def get_language_id_model() -> LanguageIdModel:
    """Return this process's shared model, fully loaded into memory."""
    return load_language_id_model(memory_map=False)


def load_language_id_model(memory_map: bool) -> LanguageIdModel:
    """Load the model from the cache directory, because converting py3langid's file takes almost a second.

    Args:
        memory_map: Read only the pages that are used, which is faster for a small input.
    """
    path = get_cache_directory() / _CACHE_FILENAME
    with suppress(OSError, EOFError, ValueError):
        return LanguageIdModel(np.asarray(np.load(path, mmap_mode="r" if memory_map else None)))
    tables = _convert_model()
    with suppress(OSError), write_atomically(path) as temporary_path:
        write_array(temporary_path, tables)
    return LanguageIdModel(tables)


def _convert_model() -> np.ndarray:
    """Return py3langid's tables as one structured scalar, because NumPy cannot memory-map an .npz."""
    model = LanguageIdentifier.from_model_file(MODEL_FILE)
    weights = model.nb_ptc.astype(np.float32)
    # Subtracting a constant from a feature's weights in all languages changes no odds. The remainder is
    # quantized to a byte, so that the weights of one language's frequent features fit in the CPU cache.
    weights -= weights.min(axis=1, keepdims=True)
    scale = weights.max() / 255
    weights /= scale
    quantized = np.zeros((len(weights), -(-weights.shape[1] // 32) * 32), np.uint8)  # whole SIMD registers
    quantized[:, : weights.shape[1]] = np.rint(weights, out=weights)
    row_offsets = np.asarray(model.tk_row).astype(np.int32) << 8
    tables = {
        "weights": quantized,
        "moves": np.asarray(model.tk_nextmove),
        "states": np.column_stack((row_offsets, model.tk_output)).astype(np.int32),
        "labels": np.array(model.nb_classes),
        "priors": model.nb_pc,
        "step": scale,
    }
    return np.array(tuple(tables.values()), [(name, x.dtype, x.shape) for name, x in tables.items()])


@jit_kernel
def _extract_features(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, transitions: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """Return the index of the n-gram feature that ends at each byte of the lines, or -1.

    `states` has each state's row offset in `transitions`, and its feature. A step waits for memory, so
    `_LANE_COUNT` lines are interleaved.
    """
    features, rows = np.empty(len(data), np.int32), np.empty(_LANE_COUNT, np.int32)
    for first in range(0, len(starts), _LANE_COUNT):
        lane_starts, lane_ends = starts[first : first + _LANE_COUNT], ends[first : first + _LANE_COUNT]
        rows[:] = states[0, 0]
        for position in range((lane_ends - lane_starts).max()):
            for lane in range(len(lane_starts)):
                offset = lane_starts[lane] + position
                if offset < lane_ends[lane]:
                    state = transitions[np.uint32(rows[lane] + data[offset])]
                    rows[lane], features[offset] = states[state, 0], states[state, 1]
    return features


@jit_kernel
def _sum_weights(
    features: np.ndarray, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return for each line the sum, over its distinct features, of their weights times log(1 + count)."""
    sums = np.zeros((len(starts), weights.shape[1]), np.int32)
    # The extra count absorbs the feature -1, so that the loop needs no branch.
    counts, distinct = np.zeros(len(weights) + 1, np.uint16), np.empty(len(weights) + 1, np.int32)
    for line in range(len(starts)):
        distinct_count = 0
        for feature in features[starts[line] : ends[line]]:
            distinct[distinct_count] = feature
            distinct_count += (counts[feature] == 0) & (feature >= 0)
            counts[feature] += 1
        for feature in distinct[:distinct_count]:
            factor = _LOG_COUNTS[min(int(counts[feature]), len(_LOG_COUNTS) - 1)]
            counts[feature] = 0
            for label in range(weights.shape[1]):
                sums[line, label] += np.int32(factor) * np.int32(weights[np.uint32(feature), label])
    return sums


def get_accepted_labels(lang: str, model: LanguageIdModel | None = None) -> set[str]:
    """Return the model's labels that count as the language `lang`: none if it is unsupported."""
    if not set(_UNSUPPORTED_SCRIPTS).isdisjoint(get_candidate_codes(lang)[:1]):
        return set()
    all_labels = (model or get_language_id_model()).labels.tolist()
    labels = {x for x in all_labels if matches_language(x, lang) or lang in _VARIETIES.get(x, ())}
    return labels.union(*(group.split() for group in _CONFUSABLE_GROUPS if labels & set(group.split())))


def identify_languages(texts: list[str], confidence: float = 0.5) -> list[str]:
    """Return each text's ISO 639 code or `NON_LINGUISTIC`.

    The result is `UNDETERMINED_LANGUAGE` if the probability of the best label, together with the labels that
    are confusable with it, is below `confidence`.
    """
    model, labels = get_language_id_model(), []
    groups = [next((x for x in _CONFUSABLE_GROUPS if label in x.split()), label) for label in model.labels]
    is_same_group = np.equal.outer(groups, groups)
    for start in range(0, len(texts), _BATCH_LINES):
        scores = model.compute_scores(normalize_for_language_id(texts[start : start + _BATCH_LINES]))
        odds, best = np.exp(scores - scores.max(axis=1, keepdims=True)), scores.argmax(axis=1)
        probabilities = (odds * is_same_group[best]).sum(axis=1) / odds.sum(axis=1)
        labels += np.where(probabilities >= confidence, model.labels[best], UNDETERMINED_LANGUAGE).tolist()
    return labels


def normalize_for_language_id(texts: Iterable[str]) -> Lines:
    """Apply NFC, and lowercase uppercase and title-case lines: the model was trained on running text."""
    lowered = (text.lower() if text.isupper() or text.istitle() else text for text in texts)
    return Lines.from_strings(unicodedata.normalize("NFC", text) for text in lowered)


class LanguageChecker:
    """Finds the lines for which another label is at least `odds` times as likely as `lang`.

    If the model does not support `lang`, it logs a warning and finds none.
    """

    def __init__(self, lang: str, odds: float) -> None:
        self._model, self._min_log_odds = get_language_id_model(), np.log(odds)
        self._is_accepted = np.isin(self._model.labels, list(get_accepted_labels(lang)))
        if not self._is_accepted.any():
            logger.warning("toxsieve: the language identifier does not know %s, so it is not checked.", lang)

    def find_mismatches(self, lines: Lines, mask: np.ndarray) -> np.ndarray:
        """Return a boolean for each line. Only those that `mask` selects are checked."""
        is_mismatch = np.zeros(len(lines), bool)
        indices = np.flatnonzero(mask & self._is_accepted.any())
        for start in range(0, len(indices), _BATCH_LINES):
            batch_mask = np.zeros(len(lines), bool)
            batch_mask[indices[start : start + _BATCH_LINES]] = True
            batch = lines.select(batch_mask)
            is_suspect = self._compute_log_odds(batch, _PREFIX_BYTES) > 0
            suspects = normalize_for_language_id(batch.select(is_suspect).to_strings())
            is_suspect[is_suspect] = self._compute_log_odds(suspects, _MAX_LINE_BYTES) >= self._min_log_odds
            is_mismatch[batch_mask] = is_suspect
        return is_mismatch

    def _compute_log_odds(self, lines: Lines, limit: int) -> np.ndarray:
        """Return each line's log odds of its best label against its best accepted label."""
        scores = self._model.compute_scores(lines, limit)
        return scores.max(axis=1) - scores[:, self._is_accepted].max(axis=1)
