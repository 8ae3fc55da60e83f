import tracemalloc
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from toxsieve.core import array_file
from toxsieve.train.dataset import BatchSampler, PackedCorpus, write_packed_corpus
from toxsieve.train.settings import ModelSettings

LENGTHS = st.integers(0, 6) | st.sampled_from([40, 300, 70_000])


def write_corpus(directory, lengths, chunk_count):
    def iterate_chunks(side_lengths):
        for chunk in np.array_split(side_lengths, chunk_count):
            yield np.zeros(chunk.sum(), np.uint16), chunk

    write_packed_corpus(directory, 8, *map(iterate_chunks, lengths.T))
    return PackedCorpus(directory)


def compute_released_batches(lengths, model):
    """Return the order and the batches of release 0.1.0, which sorted the complete arrays in memory."""
    indices = np.random.default_rng(0).permutation(np.flatnonzero(lengths.min(1)))
    widths = lengths[indices].max(1) + 1
    order = indices[np.lexsort((lengths[indices, 0] - lengths[indices, 1], widths))].tolist()
    batches = []
    for index in (index for index in order if lengths[index].max() <= model.max_length):
        if not batches or (len(batches[-1]) + 1) * (lengths[index].max() + 1) > model.batch_tokens:
            batches.append([])
        batches[-1].append(index)
    return order, batches


@settings(max_examples=60)
@given(
    st.lists(st.tuples(LENGTHS, LENGTHS), min_size=1, max_size=60), st.integers(1, 70), st.integers(16, 99)
)
def test_order_and_batches_equal_the_release_for_any_chunk_length(
    tmp_path_factory, lengths, chunk_length, batch_tokens
):
    lengths, model = np.array(lengths), ModelSettings(update_tokens=batch_tokens, batch_tokens=batch_tokens)
    expected_order, expected_batches = compute_released_batches(lengths, model)
    with mock.patch.object(array_file, "CHUNK_LENGTH", chunk_length):
        corpus = write_corpus(tmp_path_factory.mktemp("corpus") / "train", lengths, 3)
        trained_count, too_long_count = corpus.count_by_length(np.ones(len(lengths), bool), model.max_length)
    sampler = BatchSampler(corpus, model)
    assert corpus.sorted_indices[:].tolist() == expected_order
    assert [sampler[index].tolist() for index in range(len(sampler))] == expected_batches
    assert trained_count == sum(map(len, expected_batches)) == len(expected_order) - too_long_count


def test_packing_allocates_at_most_12_bytes_for_each_pair(tmp_path, monkeypatch):
    monkeypatch.setattr(array_file, "CHUNK_LENGTH", 5000)
    lengths = np.random.default_rng(0).integers(1, 6, (400_000, 2))
    tracemalloc.start()
    try:
        write_corpus(tmp_path / "train", lengths, 80)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes <= 12 * len(lengths)
