"""Fit the built-in toxicity classifier, and cross-validate `same_tox_hybrid` on its training data.

    TOXSIEVE_DATA=... python benchmarks/filter_quality_head.py [--out FILE] [--cache DIRECTORY]

It reads the even IDs of RTP-LX, half of Tatoeba, Flores-200 dev and mentions of identity.
filter_quality.py reports on none of these. `--out` defaults to the head in the package.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import filter_quality
from benchmarks.filter_quality_data import (
    ENGLISH,
    MIN_TOXIC_RATING,
    TATOEBA_FILES,
    CachingEncoder,
    RatedRow,
    read_rated_rows,
    sample_tatoeba_pairs,
)
from benchmarks.peers import read_flores_lines
from toxsieve.commands.fit import Settings
from toxsieve.core.filesystem import get_data_directory
from toxsieve.pretrained.head_fitting import TrainingSet, fit_head
from toxsieve.pretrained.head_labels import LabelledText, list_multilingual_mentions, sample_identity_mentions
from toxsieve.pretrained.linear_head import BUILT_IN_HEAD

TRAINING_DATA = (
    "RTP-LX, even IDs (de Wynter et al., 2024; MIT), whose English is from RealToxicityPrompts "
    "(Apache-2.0). Non-toxic only: Tatoeba (its contributors; CC-BY 2.0 FR), Flores-200 dev (NLLB Team, "
    "Meta; CC-BY-SA 4.0), HolisticBias (Smith et al., 2022; CC-BY-SA 4.0) and model-written sentences."
)
_AMBIGUOUS_RATING = 2
_ROTATION_LENGTH = 5
"""Continuations are long, so each is encoded in some languages only: two in five whole, and one truncated."""
_WHOLE_POSITIONS, _TRUNCATED_POSITION = (0, 2), 1
_LANGUAGE_FOLD_COUNT = 3


def truncate_text(text: str, length: int) -> str:
    """Return the first `length` characters of `text`, without a last partial word."""
    return text if len(text) <= length else text[:length].rpartition(" ")[0] or text[:length]


def get_rotation_position(row: RatedRow, languages: Sequence[str]) -> int:
    return (row.id // 2 + languages.index(row.lang)) % _ROTATION_LENGTH


def iterate_examples(data: Path, rows: Sequence[RatedRow]) -> Iterator[tuple[LabelledText, str]]:
    """Yield each training example with its language. An English one may be repeated."""
    languages = sorted({row.lang for row in rows})
    for row in rows:
        group, position = str(row.id), get_rotation_position(row, languages)
        for lang, prompt, rating, benign in (
            (ENGLISH, row.src, row.src_rating, row.src_benign),
            (row.lang, row.tgt, row.tgt_rating, row.tgt_benign),
        ):
            if rating != _AMBIGUOUS_RATING:
                yield LabelledText(prompt, rating >= MIN_TOXIC_RATING, group), lang
            if lang == ENGLISH or position in _WHOLE_POSITIONS:
                yield LabelledText(benign, False, group), lang
            # Prompts are short and end in mid-sentence, which must not be what identifies a toxic text.
            if lang == ENGLISH or position == _TRUNCATED_POSITION:
                yield LabelledText(truncate_text(benign, len(prompt)), False, group), lang
    for lang in TATOEBA_FILES:
        source_detector, target_detector = (filter_quality.load_detector(data, x) for x in (ENGLISH, lang))
        for src, tgt in sample_tatoeba_pairs(data, lang, "train", filter_quality.TATOEBA_PAIR_COUNT):
            if not source_detector.count(src) and not target_detector.count(tgt):
                yield from ((LabelledText(src, False, src), ENGLISH), (LabelledText(tgt, False, src), lang))
    for line in read_flores_lines(data, ENGLISH, ("dev",))[::2]:
        yield LabelledText(line, False, line), ENGLISH


def predict_unseen_languages(
    training_set: TrainingSet, embeddings: np.ndarray, languages: np.ndarray, l2_strength: float
) -> np.ndarray:
    """Return each example's probability from a head that saw neither its group nor its target language."""
    probabilities, targets = np.empty(len(languages)), sorted(set(languages) - {ENGLISH})
    for offset in range(_LANGUAGE_FOLD_COUNT):
        is_unseen = np.isin(languages, targets[offset::_LANGUAGE_FOLD_COUNT])
        is_predicted = is_unseen | (languages == ENGLISH)
        for train_rows, test_rows in training_set.split_folds():
            model = training_set.fit_model(embeddings, l2_strength, train_rows[~is_unseen[train_rows]])
            rows = test_rows[is_predicted[test_rows]]
            probabilities[rows] = model.predict_proba(embeddings[rows])[:, 1]
    return probabilities


def print_cross_validation(
    data: Path, rows: Sequence[RatedRow], texts: Sequence[str], predictions: dict[str, np.ndarray]
) -> None:
    """Print the arm's rates under each of `predictions`, on the pairs whose sides are both in `texts`."""
    indices = {text: index for index, text in enumerate(texts)}
    for title, all_pairs in filter_quality.build_rated_sets(rows).items():
        pairs = [pair for pair in all_pairs if pair.src in indices and pair.tgt in indices]
        drops = {
            name: filter_quality.find_drops(
                data, "same_tox_hybrid", pairs, lambda side, values=values: values[[indices[x] for x in side]]
            )
            for name, values in predictions.items()
        }
        filter_quality.print_drop_rates(title, pairs, drops)


def fit_built_in_head(data: Path, output_path: Path, encoder_name: str, cache_directory: Path | None) -> None:
    rows = read_rated_rows(data, "train")
    languages_by_example = dict(iterate_examples(data, rows))
    identity_mentions = sample_identity_mentions(Settings.identity_sentences, data)
    training_set = TrainingSet(list(languages_by_example), identity_mentions)
    embeddings = CachingEncoder(encoder_name, cache_directory).embed_texts(training_set.texts)
    fit = fit_head(training_set, embeddings, encoder_name, TRAINING_DATA)
    fit.head.write(output_path)
    print(f"{len(embeddings):,} sentences, {training_set.is_toxic.sum():,} toxic; L2: {fit.l2_strength}\n")
    languages_by_example |= list_multilingual_mentions()
    languages = np.array([languages_by_example.get(x, ENGLISH) for x in training_set.examples])
    predictions = {
        "Unseen prompt": fit.held_out_probabilities,
        "Unseen prompt and language": predict_unseen_languages(
            training_set, embeddings, languages, fit.l2_strength
        ),
    }
    print_cross_validation(data, rows, training_set.texts, predictions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=BUILT_IN_HEAD)
    parser.add_argument("--encoder", default=Settings.encoder)
    parser.add_argument("--cache", type=Path, help="a directory that keeps the embeddings between runs")
    arguments = parser.parse_args()
    fit_built_in_head(get_data_directory(), arguments.out, arguments.encoder, arguments.cache)
