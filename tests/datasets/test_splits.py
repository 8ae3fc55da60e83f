import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.datasets.splits import BottomKSampler, SelectionMask
from toxsieve.errors import UserError

BATCHES = st.lists(
    st.lists(st.tuples(st.integers(0, 30), st.booleans()), max_size=12), min_size=1, max_size=8
)


# The integer keys are too large to be distinct as floats.
@pytest.mark.parametrize("key_offset", [np.uint64(2**64 - 31), np.float64(0.5)])
@given(BATCHES, st.integers(1, 12))
def test_sampler_keeps_first_row_of_lowest_distinct_keys(key_offset, batches, size):
    sampler, first_rows, row_count = BottomKSampler(size), {}, 0
    for batch in batches:
        keys = np.array([key for key, _ in batch], key_offset.dtype) + key_offset
        mask = np.array([is_selected for _, is_selected in batch], bool)
        rows = row_count + np.arange(len(batch))
        row_count += len(batch)
        for key, row in zip(keys[mask].tolist(), rows[mask].tolist(), strict=True):
            first_rows.setdefault(key, row)
        is_sampled = sampler.offer_keys(keys, mask)
        assert len(set(keys[is_sampled])) <= size
        sampler.add_rows(keys[is_sampled], rows[is_sampled])
    assert sampler.get_rows().tolist() == [first_rows[key] for key in sorted(first_rows)[:size]]


def test_mask_round_trips_and_truncation_raises_user_error(tmp_path):
    SelectionMask.write(tmp_path, np.array([True, False, True]))
    assert SelectionMask.read(tmp_path).tolist() == [True, False, True]
    (tmp_path / "mask.npy").write_bytes((tmp_path / "mask.npy").read_bytes()[:-1])
    with pytest.raises(UserError, match=r"mask\.npy"):
        SelectionMask.read(tmp_path)
