from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from toxsieve.corpus.blocks import Block
from toxsieve.filters.cleaning import HashSet64
from toxsieve.filters.pair_matching import PairMatcher, compute_stripped_pair_hashes
from toxsieve.text.lines import Lines

HASHES = st.integers(0, 7).map(lambda value: value << 61)
TEXTS = st.text(" \t\u00a0\u3000aé猫.", max_size=4)


def split_into_chunks(values, dtype, chunk_size):
    return [
        np.array(values[start : start + chunk_size], dtype) for start in range(0, len(values), chunk_size)
    ]


@settings(max_examples=150)
@given(
    st.lists(st.tuples(HASHES, st.booleans()), min_size=1), st.lists(HASHES, min_size=1), st.integers(1, 6)
)
def test_matching_equals_a_sequential_multiset_intersection(tmp_path_factory, main, external, chunk_size):
    available, expected_main = Counter(external), []
    for value, is_clean in main:
        expected_main.append(is_clean and available[value] > 0)
        available[value] -= expected_main[-1]
    matched, expected_external = Counter(external) - available, []
    for value in external:
        expected_external.append([matched[value] > 0, value in dict(main), (value, True) in main])
        matched[value] -= 1

    external_chunks = split_into_chunks(external, np.uint64, chunk_size)
    matcher = PairMatcher(external_chunks, tmp_path_factory.mktemp("scratch"))
    hashes, is_clean = zip(*main, strict=True)
    main_chunks = (
        split_into_chunks(hashes, np.uint64, chunk_size),
        split_into_chunks(is_clean, bool, chunk_size),
    )
    assert np.concatenate(list(map(matcher.match_main_pairs, *main_chunks))).tolist() == expected_main
    assert (
        np.hstack(list(map(matcher.classify_external_pairs, external_chunks))).T.tolist() == expected_external
    )


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=30))
def test_hashes_are_equal_exactly_if_the_stripped_pairs_are(pairs):
    stripped_pairs = [(source.strip(), target.strip()) for source, target in pairs]
    sides = map(Lines.from_strings, zip(*pairs, *stripped_pairs, strict=True))
    hashes = compute_stripped_pair_hashes(Block("", *sides, *np.zeros((2, 2 * len(pairs)), int))).tolist()
    assert hashes[: len(pairs)] == hashes[len(pairs) :]
    assert len(set(hashes)) == len(set(stripped_pairs))


@settings(max_examples=50)
@given(st.lists(st.tuples(HASHES, st.booleans()), min_size=1), st.integers(1, 6))
def test_duplicates_equal_those_of_a_hash_set(tmp_path_factory, rows, chunk_size):
    hashes, mask = zip(*rows, strict=True)
    chunks = split_into_chunks(hashes, np.uint64, chunk_size), split_into_chunks(mask, bool, chunk_size)
    matcher = PairMatcher(chunks[0], tmp_path_factory.mktemp("scratch"))
    actual, expected = (list(map(item.add_and_find_duplicates, *chunks)) for item in (matcher, HashSet64()))
    np.testing.assert_equal(actual, expected)
