import numpy as np
import pytest

from toxsieve.errors import UserError
from toxsieve.scorers.base import Segment
from toxsieve.scorers.function import FunctionScorer

SEGMENTS = [Segment(text, "eng_Latn") for text in ("bb", "c", "aaa")]


def score_with_function(function):
    scorer = FunctionScorer(key="scorers.a.function", scores_sentences=True, function=function)
    return scorer.score_segments(SEGMENTS)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda rows: [len(text) for text in rows.text], [2, 1, 3]),
        (lambda rows: rows.sort_values("text").text.str.len(), [2, 1, 3]),
        (lambda rows: rows.text == "c", [0, 1, 0]),
        (lambda rows: [None if text == "c" else 1 for text in rows.text], [1, np.nan, 1]),
        (lambda rows: rows.text.str.len().astype("Int64").where(rows.text != "c"), [2, np.nan, 3]),
    ],
)
def test_result_is_aligned_with_the_rows(function, expected):
    np.testing.assert_array_equal(score_with_function(function), expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rows: None, "a single value for 3 segments"),
        (lambda rows: rows.text, "must return one number for each row"),
        (lambda rows: np.zeros((3, 2)), r"shape \(3, 2\)"),
        (lambda rows: [1, 2], "2 values for 3 segments"),
    ],
)
def test_invalid_result_is_rejected(function, message):
    with pytest.raises(UserError, match=message):
        score_with_function(function)
