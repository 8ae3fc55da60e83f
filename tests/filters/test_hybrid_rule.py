import numpy as np
import pytest

from toxsieve.filters.arms import BUILT_IN_ARMS


@pytest.mark.parametrize(
    ("first_side", "second_side", "is_kept"),
    [
        pytest.param((0, 0.01), (0, 0.01), True, id="both non-toxic"),
        pytest.param((0, 0.01), (1, 0.01), False, id="only a list sees it"),
        pytest.param((0, 0.01), (0, 0.99), False, id="only the classifier sees it"),
        pytest.param((0, 0.99), (2, 0.01), True, id="a gap in one list"),
        pytest.param((1, 0.01), (3, 0.99), True, id="different counts"),
        pytest.param((0, 0.01), (0, 0.6), True, id="non-toxic and undecided"),
        pytest.param((0, 0.6), (1, 0.99), True, id="toxic and undecided"),
    ],
)
def test_pair_is_dropped_if_either_side_is_toxic_and_the_other_is_not(first_side, second_side, is_kept):
    counts, probabilities = np.array([first_side, second_side]).T
    columns = {"src_tox": counts, "src_toxicity": probabilities}
    columns |= {"tgt_tox": counts[::-1], "tgt_toxicity": probabilities[::-1]}
    assert list(BUILT_IN_ARMS["same_tox_hybrid"].keep.evaluate(columns)) == [is_kept, is_kept]
