import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.corpus.blocks import Block, DropReason
from toxsieve.filters.cleaning import Cleaner, HashSet64, compute_line_features
from toxsieve.filters.settings import CleanSettings
from toxsieve.text.languages import Direction
from toxsieve.text.line_reader import read_lines
from toxsieve.text.lines import Lines


def compute_reason_names(pairs, scores=None, **settings):
    src, tgt = (Lines.from_strings(side) for side in zip(*pairs, strict=True))
    block = Block("", src, tgt, np.arange(len(pairs)), np.zeros(len(pairs), np.uint8), scores)
    cleaner = Cleaner(CleanSettings(**settings), Direction("eng_Latn", "fra_Latn"))
    return [DropReason(code).name.lower() for code in cleaner.clean_block(block).reasons]


@pytest.mark.parametrize(
    ("pair", "settings", "expected"),
    [
        (("Go.", "En route !"), {}, "kept"),
        (("é" * 1000, "a" * 1000), {}, "kept"),
        (("é" * 1001, "a" * 1000), {}, "length"),
        (("a" * 1001, "a" * 1001), {"max_length": 0}, "kept"),
        (("Hi", "Salut"), {"min_length": 3}, "length"),
        (("Yes.", "Oui, et voici tout autre chose encore."), {}, "ratio"),
        (("Yes.", "Oui, et voici tout autre chose encore."), {"enabled": False}, "kept"),
        (("Yes.", "Oui, sans doute."), {"enabled": False, "max_ratio": 2}, "ratio"),
        (("The government announced new regulations yesterday.", "政府昨日颁布新规。"), {}, "kept"),
        (("Click here", "click here !"), {}, "kept"),
        (("Click here", "click here !"), {"copies": True}, "copy"),
    ],
)
def test_length_ratio_and_copy_steps(pair, settings, expected):
    assert compute_reason_names([pair], **settings) == [expected]


def test_pair_without_score_passes_min_score():
    scores = np.array([1.05, 1.06, np.nan])
    assert compute_reason_names([("a", "b")] * 3, scores, min_score=1.06) == ["score", "kept", "kept"]


def test_overlap_ignores_case_spacing_and_punctuation_on_either_side(tmp_path):
    (tmp_path / "test").write_text("It's 5 o’clock.\nÉté chaud\tHot summer\n...\n\n", encoding="utf-8")
    pairs = [("it ' s ５ o'clock", "x"), ("x", "été chaud !"), ("It's 6 o’clock.", "x"), ("?", "!")]
    reasons = compute_reason_names(pairs, enabled=False, overlap=[tmp_path / "test"])
    assert reasons == ["overlap", "overlap", "kept", "kept"]


def test_default_cleaning_keeps_flores_in_every_script(data):
    directory = data / "flores200_dataset/devtest"
    english = read_lines(directory / "eng_Latn.devtest")
    for path in directory.iterdir():
        pairs = list(zip(english, read_lines(path), strict=True))
        assert set(compute_reason_names(pairs)) == {"kept"}, path.name


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n"), max_size=4), min_size=1))
def test_hashes_are_equal_only_for_equal_lines(texts):
    hashes = compute_line_features(Lines.from_strings(texts * 2)).exact_hashes.tolist()
    assert hashes[: len(texts)] == hashes[len(texts) :]
    assert len(set(hashes)) == len(set(texts))


@given(st.lists(st.lists(st.tuples(st.integers(0, 40), st.booleans()), max_size=20), max_size=12))
def test_hash_set_matches_builtin_set(batches):
    hash_set, reference_set = HashSet64(), set()
    for batch in batches:
        expected = []
        for value, is_selected in batch:
            expected.append(is_selected and value in reference_set)
            if is_selected:
                reference_set.add(value)
        hashes = np.array([value for value, _ in batch], np.uint64)
        mask = np.array([is_selected for _, is_selected in batch], bool)
        assert hash_set.add_and_find_duplicates(hashes, mask).tolist() == expected
