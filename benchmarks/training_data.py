"""The corpora and model presets of the training, decoding and preparation benchmarks."""

import random
import shutil
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
from omegaconf import OmegaConf

from toxsieve.core.filesystem import get_data_directory, write_lines
from toxsieve.corpus.partitions import get_drop_reasons_path, get_partition_text_path
from toxsieve.datasets.catalog import fetch_flores_file
from toxsieve.datasets.splits import get_split_path
from toxsieve.text.line_reader import read_lines
from toxsieve.train.dataset import TRAIN_SPLIT, flatten_sentences, write_packed_corpus
from toxsieve.train.settings import ModelSettings, VocabSettings
from toxsieve.train.stages import encode_corpus, pack_corpus, train_sentencepiece
from toxsieve.train.tokenizer import (
    PADDING_SYMBOL_PREFIX,
    SIDES,
    Tokenizer,
    get_dictionary_path,
    read_dictionary,
    write_dictionary,
)

type Pairs = list[tuple[str, str]]

PRESETS = ("tiny", "small", "base", "paper")


def load_model_preset(name: str) -> ModelSettings:
    """Return the settings of `model=NAME`."""
    return ModelSettings(**OmegaConf.load(files("toxsieve.conf") / "model" / f"{name}.yaml").get("model", {}))


def read_french_pairs() -> Pairs:
    """Return the English-French pairs of Tatoeba and of Flores-200 dev, shuffled."""
    data = get_data_directory()
    pairs = [tuple(line.split("\t")[:2]) for line in read_lines(data / "tatoeba" / "fra.txt")]
    flores_sides = (read_lines(fetch_flores_file(data, lang, "dev")) for lang in ("eng_Latn", "fra_Latn"))
    pairs += zip(*flores_sides, strict=True)
    random.Random(0).shuffle(pairs)
    return pairs


def read_news_pairs() -> Pairs:
    """Return the English-Catalan pairs of Global Voices, whose sentences have the length of mined text."""
    directory = get_data_directory() / "globalvoices"
    sides = (read_lines(directory / f"globalvoices.en-ca.{lang}") for lang in ("en", "ca"))
    return list(zip(*sides, strict=True))


def run_stage(out: Path, function: Callable[..., None], **arguments: object) -> Path:
    out.mkdir()
    function(out, **arguments)
    return out


def write_partitions(out: Path, pairs: Pairs) -> None:
    """Write one partition of clean pairs. `out` serves as both `partitions` and `cleaned` of a stage."""
    for side, lines in zip(SIDES, zip(*pairs, strict=True), strict=True):
        write_lines(get_partition_text_path(out, "00000", side), lines)
        write_lines(get_split_path(out, "valid", side), lines[:10])
    np.save(get_drop_reasons_path(out, "00000"), np.zeros(len(pairs), np.uint8))


def prepare_corpus(directory: Path, pairs: Pairs, vocabulary_size: int, copy_count: int = 1) -> Path:
    """Return a packed corpus of `copy_count` times `pairs`, with exactly `vocabulary_size` symbols.

    Copies make the batches as uniform in length as those of a large corpus.
    """
    vocab = VocabSettings(size=min(vocabulary_size, VocabSettings().size) - 8, trim=False)
    partitions = run_stage(directory / "partitions", write_partitions, pairs=pairs)
    run = partial(run_stage, partitions=partitions)
    vocabulary = run(directory / "vocabulary", train_sentencepiece, cleaned=partitions, vocab=vocab)
    encoded = run(directory / "encoded", encode_corpus, cleaned=partitions, vocabulary=vocabulary)
    data = run(directory / "data", pack_corpus, encoded=encoded, vocabulary=vocabulary, vocab=vocab)
    if copy_count > 1:
        encode = Tokenizer(data).source.encode
        sides = [[flatten_sentences(encode(lines))] * copy_count for lines in zip(*pairs, strict=True)]
        shutil.rmtree(data / TRAIN_SPLIT)
        write_packed_corpus(data / TRAIN_SPLIT, vocabulary_size, *sides)
    pad_dictionaries(data, vocabulary_size)
    return data


def pad_dictionaries(data: Path, vocabulary_size: int) -> None:
    """Append symbols that the corpus does not use, up to `vocabulary_size`."""
    for side in SIDES:
        symbols = read_dictionary(path := get_dictionary_path(data, side))
        padding = [f"{PADDING_SYMBOL_PREFIX}_{index}" for index in range(len(symbols), vocabulary_size)]
        write_dictionary(path, symbols + padding)
