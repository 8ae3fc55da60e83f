"""The stages of an arm that has its own corpus, run in this process on a small corpus."""

import itertools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets.splits import HELD_OUT_SPLITS, SelectionMask, get_split_path
from toxsieve.errors import UserError
from toxsieve.experiments.external_selection import select_external_arm
from toxsieve.filters.arms import Arm
from toxsieve.filters.external_corpus import ExternalSummary, match_corpus, write_external_pairs
from toxsieve.filters.settings import CleanSettings, HoldoutSettings
from toxsieve.filters.stages import clean_corpus, select_arm, split_corpus
from toxsieve.filters.statistics import SelectionSummary
from toxsieve.text.languages import Direction
from toxsieve.train.added_pairs import get_added_directory
from toxsieve.train.dataset import PackedCorpus
from toxsieve.train.settings import VocabSettings
from toxsieve.train.stages import encode_corpus, pack_corpus, train_sentencepiece
from toxsieve.train.tokenizer import Tokenizer

DIRECTION = Direction("eng_Latn", "fra_Latn")
PAIRS = [(f"The tea {index} is hot.", f"Le thé {index} est chaud.") for index in range(200)]
TEST_PAIR = ("The test is easy.", "Le test est facile.")


@dataclass
class Arms:
    """The shared stages of `main_pairs`, and the stages of any external corpus."""

    root: Path
    main_pairs: list[tuple[str, str]]
    clean: CleanSettings
    corpus_limit: int | None

    def __post_init__(self):
        self._numbers = itertools.count()
        self._cleaning = dict(direction=DIRECTION, clean=self.clean)
        self._corpus, holdout = self._write_corpus(self.main_pairs), HoldoutSettings(valid=5, test=5)
        for suffix, text in zip(("src", "ref"), TEST_PAIR, strict=True):
            write_lines(self.root / "sets" / f"test.{suffix}", [text])
        self.partitions = self.run_stage(
            split_corpus,
            corpus=self._corpus,
            holdout=holdout,
            corpus_limit=self.corpus_limit,
            **self._cleaning,
        )
        self._cleaned = self._clean_partitions(self.partitions)
        shared, vocab = dict(partitions=self.partitions, cleaned=self._cleaned), VocabSettings(size=60)
        self.baseline = self.run_stage(select_arm, counts=None, arm=Arm("baseline"), **shared)
        self._vocabulary = self.run_stage(train_sentencepiece, vocab=vocab, **shared)
        encoded = self.run_stage(encode_corpus, vocabulary=self._vocabulary, **shared)
        self.data = self.run_stage(
            pack_corpus, partitions=self.partitions, encoded=encoded, vocabulary=self._vocabulary, vocab=vocab
        )
        self.held_out_pairs = [
            pair
            for name in HELD_OUT_SPLITS
            for pair in read_pairs(*(get_split_path(self.partitions, name, side) for side in ("src", "tgt")))
        ]

    def run_stage(self, function, **arguments):
        (directory := self.root / f"stage{next(self._numbers)}").mkdir()
        function(directory, **arguments)
        return directory

    def select_pairs(self, pairs):
        """Return the selection directory of the external corpus `pairs`, and the pairs of its text."""
        matched = self.run_stage(
            match_corpus,
            corpus=self._write_corpus(pairs),
            partitions=self.partitions,
            cleaned=self._cleaned,
            unlimited_corpus=self._corpus if self.corpus_limit else None,
            **self._cleaning,
        )
        cleaned = self._clean_partitions(matched)
        encoded = self.run_stage(
            encode_corpus, partitions=matched, cleaned=cleaned, vocabulary=self._vocabulary
        )
        stages = dict(partitions=self.partitions, matched=matched, added_cleaned=cleaned)
        selection = self.run_stage(
            select_external_arm, added_encoded=encoded, data=self.data, arm=Arm("tool"), **stages
        )
        text = self.run_stage(write_external_pairs, selection=selection, direction=DIRECTION, **stages)
        summary, kept_pairs = ExternalSummary.read(selection), read_pairs(*sorted(text.iterdir()))
        assert summary.pair_count == len(pairs) == len(kept_pairs) + sum(summary.dropped.values())
        assert SelectionSummary.read(selection).kept_count == len(kept_pairs)
        assert (
            SelectionMask.read(selection).sum()
            == summary.shared_count
            == len(kept_pairs) - summary.added_count
        )
        return selection, kept_pairs

    def _clean_partitions(self, partitions):
        return self.run_stage(clean_corpus, partitions=partitions, sets=self.root / "sets", **self._cleaning)

    def _write_corpus(self, pairs):
        write_lines(path := self.root / f"corpus{next(self._numbers)}.tsv", map("\t".join, pairs))
        return CorpusSettings(bitext=[path], header=False)


def read_pairs(source_path, target_path):
    return list(zip(read_utf8_lines(source_path), read_utf8_lines(target_path), strict=True))


@pytest.fixture
def create_arms(tmp_path, monkeypatch):
    monkeypatch.setattr("toxsieve.corpus.partitions.PAIRS_PER_PARTITION", 64)
    return lambda pairs=PAIRS, limit=None, **clean: Arms(tmp_path, pairs, CleanSettings(**clean), limit)


def test_a_reordered_and_stripped_copy_has_the_digest_of_baseline(create_arms):
    arms = create_arms([*((f"{source} ", f"\u00a0{target}") for source, target in PAIRS), TEST_PAIR])
    selection, _ = arms.select_pairs([TEST_PAIR, *reversed(PAIRS)])
    assert SelectionSummary.read(selection).digest == SelectionSummary.read(arms.baseline).digest
    assert ExternalSummary.read(selection).dropped == {"excluded_from_main": 11}
    assert not get_added_directory(selection).exists()


def test_a_subset_is_a_mask_and_rewritten_pairs_are_added_in_the_shared_vocabulary(create_arms):
    arms = create_arms()
    clean_pairs = [pair for pair in PAIRS if pair not in arms.held_out_pairs]
    rewritten = [(source, target.replace("chaud", "chaste")) for source, target in clean_pairs[100:]]
    selection, kept_pairs = arms.select_pairs([*rewritten, *clean_pairs[:50]])
    assert kept_pairs == [*clean_pairs[:50], *rewritten]
    summary = SelectionSummary.read(selection)
    assert (summary.clean_count, summary.added_count, summary.dropped["external"]) == (190, 90, 140)
    sources, targets = PackedCorpus(get_added_directory(selection)).get_padded_batch(np.arange(90))
    tokenizer = Tokenizer(arms.data)
    decoded = tokenizer.source.decode(sources.tolist()), tokenizer.target.decode(targets.tolist())
    assert list(zip(*decoded, strict=True)) == rewritten
    digests = {
        SelectionSummary.read(arms.select_pairs([*added, *clean_pairs[:50]])[0]).digest
        for added in ([], rewritten[1:], rewritten)
    }
    assert len(digests) == 3 and summary.digest in digests


def test_no_held_out_or_test_sentence_reaches_the_arm(create_arms):
    arms, new_pair = create_arms(), ("The sea is calm.", "La mer est calme.")
    variants = [
        variant
        for source, target in (*arms.held_out_pairs, TEST_PAIR)
        for variant in (
            (source, "Une autre cible."),
            ("Another source.", target),
            (source.lower().replace(".", " ."), target.upper()),
        )
    ]
    selection, kept_pairs = arms.select_pairs([*variants, *arms.held_out_pairs, TEST_PAIR, new_pair])
    assert kept_pairs == [new_pair]
    assert ExternalSummary.read(selection).dropped == {"excluded_from_main": 10, "held_out": 30, "overlap": 4}


def test_added_pairs_get_the_same_cleaning(create_arms):
    arms, new_pair = create_arms(copies=True, junk=True), ("The sea is calm.", "La mer est calme.")
    defects = [
        ("Go.", "Allez " * 20),
        ("Taxi!", "taxi"),
        ("Alone.", ""),
        ("A good result.", "#### $$$$ %%%%"),
    ]
    selection, kept_pairs = arms.select_pairs([new_pair, *defects, new_pair])
    assert kept_pairs == [new_pair]
    expected = dict.fromkeys(("ratio", "copy", "blank", "junk", "duplicate"), 1)
    assert ExternalSummary.read(selection).dropped == expected


@pytest.mark.parametrize(("duplicates", "expected_counts"), [(True, {1}), (False, {1, 2, 5})])
def test_repeated_pairs_keep_their_external_count_unless_deduplicated(
    create_arms, duplicates, expected_counts
):
    arms = create_arms(PAIRS * 3, duplicates=duplicates)
    first, second, third, *_ = (pair for pair in PAIRS if pair not in arms.held_out_pairs)
    selection, kept_pairs = arms.select_pairs([first, *[second] * 2, *[third] * 5])
    assert set(Counter(kept_pairs).values()) == expected_counts
    assert ExternalSummary.read(selection).added_count == (0 if duplicates else 2)


def test_a_corpus_limit_omits_the_same_pairs_and_samples_the_added_ones(create_arms):
    arms = create_arms(limit=100)
    selection, _ = arms.select_pairs(PAIRS)
    assert SelectionSummary.read(selection).digest == SelectionSummary.read(arms.baseline).digest
    _, kept_pairs = arms.select_pairs([(f"The sea {index}.", f"La mer {index}.") for index in range(1000)])
    assert 450 < len(kept_pairs) < 550


def test_a_corpus_with_no_usable_pair_is_an_error(create_arms):
    with pytest.raises(UserError, match=r"tool keeps no pair of its corpus\. Dropped: overlap 1"):
        create_arms().select_pairs([TEST_PAIR])
