from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.train.helpers import SHORT_TRAINING
from toxsieve.errors import UserError
from toxsieve.train.added_pairs import MixedSampler, count_added_pairs, get_added_directory
from toxsieve.train.dataset import BatchSampler, PackedCorpus, write_packed_corpus

MODEL = replace(SHORT_TRAINING, update_tokens=120, batch_tokens=40, max_length=12)
MAIN_TOKEN, ADDED_TOKEN = 5, 6
LENGTHS = st.lists(st.integers(1, 12), min_size=1, max_size=120)


def create_sampler(directory, lengths, token):
    side = [(np.full(sum(lengths), token), np.array(lengths))]
    write_packed_corpus(directory, 8, side, side)
    return BatchSampler(PackedCorpus(directory), MODEL)


def create_samplers(root, main_lengths, added_lengths):
    main = create_sampler(root / "main", main_lengths, MAIN_TOKEN)
    return main, MixedSampler(main, create_sampler(get_added_directory(root), added_lengths, ADDED_TOKEN))


def collect_updates(sampler, mask, last_position, start=0):
    """Return the pair indices of each update up to `last_position`, by position."""
    updates = islice(sampler.iterate_updates(mask, 1, start), last_position)
    return {
        position: np.concatenate(batches).tolist()
        for position, batches in updates
        if position <= last_position
    }


@settings(max_examples=30)
@given(LENGTHS, LENGTHS, st.integers(1, 9), st.integers(0, 20))
def test_added_pairs_join_each_epoch_once_and_leave_the_shared_order(
    tmp_path_factory, main_lengths, added_lengths, keep_interval, start
):
    main, mixed = create_samplers(tmp_path_factory.mktemp("corpus"), main_lengths, added_lengths)
    main_count, last_position = len(main_lengths), len(main)  # three epochs, at three batches an update
    mask = np.arange(main_count) % keep_interval == 0
    updates = collect_updates(mixed, mask, last_position)
    shared = {position: [i for i in indices if i < main_count] for position, indices in updates.items()}
    expected = collect_updates(main, mask, last_position)
    assert {position: indices for position, indices in shared.items() if indices} == expected
    added = [index - main_count for indices in updates.values() for index in indices if index >= main_count]
    assert np.bincount(added).tolist() == [3] * len(added_lengths)
    resumed = collect_updates(mixed, mask, last_position, start)
    assert resumed == {position: indices for position, indices in updates.items() if position > start}


@pytest.mark.parametrize(("added_count", "expected_sizes"), [(8, {0, 1}), (200, {2}), (4000, {40})])
def test_updates_get_equal_shares(tmp_path, added_count, expected_sizes):
    _, mixed = create_samplers(tmp_path, [9] * 1200, [4] * added_count)  # an epoch has 100 updates
    updates = collect_updates(mixed, np.ones(1200, bool), 100)
    sizes = np.array([len(indices) - 12 for indices in updates.values()])
    assert set(sizes) == expected_sizes
    assert np.abs(np.cumsum(sizes) - np.arange(1, 101) * added_count / 100).max() <= 0.5


def test_an_arm_without_shared_pairs_reads_only_added_pairs(tmp_path):
    _, mixed = create_samplers(tmp_path, [3] * 50, [5] * 50)
    for mask_value, expected_tokens in ((False, {ADDED_TOKEN}), (True, {MAIN_TOKEN, ADDED_TOKEN})):
        _, batches = next(mixed.iterate_updates(np.full(50, mask_value), 1))
        assert {mixed.corpus.get_padded_batch(batch)[1][0, 0] for batch in batches} == expected_tokens


def test_a_main_corpus_without_batches_is_an_error(tmp_path):
    _, mixed = create_samplers(tmp_path, [13], [5])
    with pytest.raises(UserError, match=r"model\.max_length"):
        next(mixed.iterate_updates(np.ones(1, bool), 1))


def test_counts_separate_long_pairs_and_omit_empty_ones(tmp_path):
    assert count_added_pairs(tmp_path, 12) == (0, 0)
    create_sampler(get_added_directory(tmp_path), [0, 1, 12, 13], ADDED_TOKEN)
    assert count_added_pairs(tmp_path, 12) == (2, 1)
