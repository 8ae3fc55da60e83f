import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.validation.sampling import Threshold, get_sample_indices


@given(st.integers(0, 10**9), st.integers(0, 700))
def test_sample_has_one_index_in_each_stratum(total_count, size):
    indices = get_sample_indices(total_count, size).tolist()
    assert len(indices) == min(size, total_count)
    for stratum, index in enumerate(indices):
        assert stratum * total_count // len(indices) <= index < (stratum + 1) * total_count // len(indices)


@given(st.integers(0, 80), st.integers(0, 40), st.integers(0, 80))
def test_range_is_found_exactly_when_it_reaches_min_count(start, length, suffix_length):
    is_defective = np.array([False] * start + [True] * length + [False] * (suffix_length + 20))
    evidence = Threshold(1.0, 1, 0.0, 20).find_evidence(is_defective, np.ones(len(is_defective), bool))
    actual = evidence and evidence.indices.tolist()
    assert actual == (list(range(start, start + length)) if length >= 20 else None)
