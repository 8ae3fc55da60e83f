from hypothesis import given
from hypothesis import strategies as st

from toxsieve.core.batching import batch_by_length


@given(lengths=st.lists(st.integers(1, 30)), budget=st.integers(1, 100), allow_padding=st.booleans())
def test_batches_cover_each_index_once_within_budget(lengths, budget, allow_padding):
    batches = list(batch_by_length(lengths, budget, allow_padding=allow_padding))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or len(batch) * max(lengths[index] for index in batch) <= budget
        assert allow_padding or len({lengths[index] for index in batch}) == 1
