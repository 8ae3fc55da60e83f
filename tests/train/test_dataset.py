from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.train.helpers import SHORT_TRAINING
from toxsieve.core import array_file
from toxsieve.errors import UserError
from toxsieve.train.dataset import (
    TRAIN_SPLIT,
    BatchSampler,
    PackedCorpus,
    select_rank_batches,
    write_packed_corpus,
)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=1), st.integers(16, 200))
def test_each_valid_pair_is_in_one_batch_within_the_token_limit(tmp_path_factory, lengths, max_tokens):
    directory, lengths = tmp_path_factory.mktemp("corpus") / TRAIN_SPLIT, np.array(lengths)
    write_packed_corpus(directory, 8, *([(np.full(side.sum(), 5), side)] for side in lengths.T))
    model = replace(SHORT_TRAINING, update_tokens=max_tokens, batch_tokens=max_tokens, max_length=30)
    sampler = BatchSampler(PackedCorpus(directory), model)
    batches = [sampler[index] for index in range(len(sampler))]
    expected_indices = np.flatnonzero((lengths.min(1) > 0) & (lengths.max(1) <= 30))
    assert sorted(index for batch in batches for index in batch) == list(expected_indices)
    for batch in batches:
        padded_size = max(side.size for side in sampler.corpus.get_padded_batch(batch))
        assert len(batch) == 1 or padded_size <= max_tokens


@pytest.fixture
def sampler(demo):
    return BatchSampler(PackedCorpus(demo.data / TRAIN_SPLIT), SHORT_TRAINING)


def test_positional_reads_give_the_same_batches_as_a_loaded_corpus(sampler, monkeypatch):
    batches = [np.array([0, sampler.corpus.pair_count - 1]), *map(sampler.__getitem__, range(len(sampler)))]
    expected = list(map(sampler.corpus.get_padded_batch, batches))
    monkeypatch.setattr(array_file, "MAX_LOADED_BYTES", 0)
    np.testing.assert_equal(list(map(sampler.corpus.get_padded_batch, batches)), expected)


def list_updates(sampler, mask, update_count, seed=1, start=0):
    """Return the position and the pair indices of each update."""
    updates = islice(sampler.iterate_updates(mask, seed, start), update_count)
    return [(position, np.concatenate(batches).tolist()) for position, batches in updates]


def test_arms_get_the_same_pairs_in_the_same_order(sampler):
    full_mask, arm_mask = np.ones(4000, bool), np.arange(4000) % 10 > 0
    update_count = len(sampler)  # three epochs
    baseline = list_updates(sampler, full_mask, update_count)
    expected = [(position, [i for i in indices if arm_mask[i]]) for position, indices in baseline]
    assert list_updates(sampler, arm_mask, update_count) == expected
    assert set(np.bincount([index for _, indices in baseline for index in indices])) == {3}
    assert list_updates(sampler, full_mask, 1, seed=2) != baseline[:1]


def test_resuming_continues_the_sequence_after_skipped_updates(sampler):
    sparse_mask = np.arange(4000) % 100 == 0
    updates = list_updates(sampler, sparse_mask, 90)
    assert updates[-1][0] > 90
    assert list_updates(sampler, sparse_mask, 30, start=updates[59][0]) == updates[60:]


def test_an_empty_mask_is_an_error(sampler):
    with pytest.raises(UserError, match=r"model.max_length"):
        list_updates(sampler, np.zeros(4000, bool), 1)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12), st.integers(1, 9))
def test_rank_shards_partition_the_update(batch_sizes, world_size):
    update = np.split(np.arange(sum(batch_sizes)), np.cumsum(batch_sizes)[:-1])
    batches = [batch for rank in range(world_size) for batch in select_rank_batches(update, rank, world_size)]
    assert sorted(np.concatenate(batches)) == list(range(sum(batch_sizes)))
    assert all(0 < len(batch) <= max(batch_sizes) for batch in batches)
