"""BLEU and spBLEU with sacrebleu's tokenizers, score and signature, from additive per-segment statistics.

sacrebleu's own per-segment statistics are private, and a paired bootstrap needs them.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from sacrebleu.metrics import BLEU
from sacrebleu.utils import SACREBLEU_DIR

from toxsieve.datasets.catalog import DataDirectory, get_nllb_vocabulary_resource
from toxsieve.errors import UserError
from toxsieve.eval.ngrams import count_ngram_matches, encode_tokens, iterate_chunks

logger = logging.getLogger(__name__)

type BatchTokenizer = Callable[[list[str]], list[list[str]]]

_MAX_ORDER = 4
_TOKENIZERS_BY_SCRIPT = {
    **dict.fromkeys(("Hans", "Hant", "Hani"), "zh"),
    "Jpan": "ja-mecab",
    **dict.fromkeys(("Hang", "Kore"), "ko-mecab"),
    # sacrebleu has no word segmenter for these unspaced scripts, and 13a would make a clause one token.
    **dict.fromkeys(("Thai", "Laoo", "Khmr", "Mymr", "Tibt"), "char"),
}
_SACREBLEU_MODEL_PATH = Path(SACREBLEU_DIR, "models", "flores200sacrebleuspm")
"""Where `sacrebleu -tok flores200` saves its model, which is NLLB's vocabulary."""


class BleuScorer:
    """Corpus BLEU with one tokenizer, and sacrebleu's other defaults."""

    def __init__(self, tokenize: BatchTokenizer, tokenizer_signature: str) -> None:
        self._tokenize, self._tokenizer_signature = tokenize, tokenizer_signature

    def compute_statistics(
        self, outputs: Sequence[str], reference_sets: Sequence[Sequence[str]]
    ) -> np.ndarray:
        """Return an int32 array with a row for each segment.

        Its columns are the output's length, the closest reference length, the matching n-grams of each
        order, and all n-grams of each order.

        Raises:
            ValueError: `outputs` and one of `reference_sets` differ in length.
        """
        statistics = np.zeros((len(outputs), 2 + 2 * _MAX_ORDER), np.int32)
        for chunk, texts in iterate_chunks(outputs, reference_sets):
            tokens = self._tokenize([text.rstrip() for text in texts])
            lengths = np.array(list(map(len, tokens))).reshape(1 + len(reference_sets), -1)
            reference_lengths = np.sort(lengths[1:], axis=0)  # the shorter of two equally close ones counts
            closest_indices = abs(reference_lengths - lengths[0]).argmin(axis=0, keepdims=True)
            columns = [lengths[0], np.take_along_axis(reference_lengths, closest_indices, axis=0)[0]]
            columns += count_ngram_matches(encode_tokens(tokens), lengths, _MAX_ORDER)
            columns += [(lengths[0] - order).clip(min=0) for order in range(_MAX_ORDER)]
            statistics[chunk] = np.column_stack(columns)
        return statistics

    def get_signature(self, reference_count: int) -> str:
        """Return sacrebleu's signature for `reference_count` references per segment."""
        signature = BLEU(tokenize="none", references=[[""]] * reference_count).get_signature()
        signature.update("tok", self._tokenizer_signature)
        return str(signature)


def compute_corpus_bleu(statistics: np.ndarray) -> float:
    """Return sacrebleu's score (0 to 100) for the result of `BleuScorer.compute_statistics`."""
    output_length, reference_length, *counts = statistics.sum(axis=0).tolist()
    matches, totals = counts[:_MAX_ORDER], counts[_MAX_ORDER:]
    return BLEU.compute_bleu(matches, totals, output_length, reference_length, smooth_method="exp").score


def compute_bleu_scores(sums: np.ndarray) -> np.ndarray:
    """Return what `compute_corpus_bleu` does for each sum of statistics along the last axis of `sums`.

    A report scores 2,000 resamples of each model, and sacrebleu's function takes one at a time.
    """
    matches, totals = sums[..., 2 : 2 + _MAX_ORDER], sums[..., 2 + _MAX_ORDER :]
    smoothed_matches = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    log_precision = np.log(smoothed_matches / totals.clip(min=1)).mean(axis=-1)
    log_brevity_penalty = np.minimum(1 - sums[..., 1] / sums[..., 0].clip(min=1), 0)
    return 100 * np.exp(log_precision + log_brevity_penalty) * (matches.any(axis=-1) & totals.all(axis=-1))


def select_tokenizer(lang: str) -> str:
    """Return the name of sacrebleu's tokenizer for the Flores-200 code `lang`."""
    return _TOKENIZERS_BY_SCRIPT.get(lang.rpartition("_")[2], BLEU.TOKENIZER_DEFAULT)


def load_bleu_scorers(
    lang: str, data: DataDirectory = None, tokenizer: str = "auto"
) -> dict[str, BleuScorer]:
    """Return the scorers `bleu` and `spbleu`, each if its tokenizer is available. Nothing is downloaded.

    Args:
        lang: The Flores-200 code of the target language.
        data: The directory of public data, which may have spBLEU's SentencePiece model.
        tokenizer: The name of sacrebleu's tokenizer for `bleu`, or `auto` to select it by `lang`.

    Raises:
        UserError: The SentencePiece model is corrupt.
    """
    scorers = {}
    if scorer := _load_word_scorer(select_tokenizer(lang) if tokenizer == "auto" else tokenizer):
        scorers["bleu"] = scorer
    if path := next(
        filter(Path.is_file, (get_nllb_vocabulary_resource(data).path, _SACREBLEU_MODEL_PATH)), None
    ):
        scorers["spbleu"] = _load_subword_scorer(path, path.stat().st_ctime_ns)
    return scorers


@cache
def _load_word_scorer(name: str) -> BleuScorer | None:
    """Return None, with a warning, if the tokenizer `name` needs a package that is not installed."""
    try:
        metric = BLEU(tokenize=name)
    except RuntimeError:
        if not name.endswith("-mecab"):
            raise
        logger.warning(
            f"toxsieve: BLEU is not measured, since its tokenizer {name} is not installed. "
            f"Run `pip install 'sacrebleu[{name.partition('-')[0]}]'`, or set bleu_tokenizer=char."
        )
        return None

    def tokenize_lines(lines: list[str]) -> list[list[str]]:
        return [metric.tokenizer(line).split() for line in lines]

    def tokenize_words(lines: list[str]) -> list[list[str]]:
        # No rule of 13a crosses a space or applies to letters, so most words need no regular expression.
        tokenize = metric.tokenizer
        return [
            " ".join([word if word.isalpha() else tokenize(word) for word in line.split(" ")]).split()
            for line in lines
        ]

    return BleuScorer(tokenize_words if name == "13a" else tokenize_lines, metric.tokenizer_signature)


@lru_cache(maxsize=1)
def _load_subword_scorer(path: Path, change_time: int) -> BleuScorer:
    """Return the scorer of sacrebleu's `flores200`, which itself reads its model from one fixed path only.

    `change_time` only invalidates the cache.
    """
    import sentencepiece

    try:
        processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError):
        raise UserError(
            f"{path} is not a SentencePiece model. Replace it, or delete it to omit spBLEU."
        ) from None

    def tokenize_lines(lines: list[str]) -> list[list[str]]:
        return [" ".join(pieces).split() for pieces in processor.encode(lines, out_type=str, num_threads=1)]

    return BleuScorer(tokenize_lines, "flores200")
