import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.corpus import column_values
from toxsieve.corpus.column_values import infer_values, mark_as_text, normalize_column_name, parse_numbers
from toxsieve.text.lines import Lines

CELLS = st.floats().map(repr) | st.text("0123456789.,e+- \t\r", max_size=5)
CELLS |= st.sampled_from(["NA", "null", "True", "0x10", "1_0", "nan(1)", "infinity", "1d", '"1"', "٣"])


def test_cells_are_numbers_missing_values_or_invalid():
    numbers, invalid_indices = parse_numbers(Lines.from_strings(["1,5", " -2e1 ", "TRUE", "n/a", "", "high"]))
    np.testing.assert_equal(numbers, [1.5, -20, 1, np.nan, np.nan, np.nan])
    assert invalid_indices == [5]


@given(st.lists(CELLS, min_size=1, max_size=3))
def test_result_is_independent_of_the_parser(texts):
    expected_numbers, expected_indices = parse_numbers(cells := Lines.from_strings(texts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(column_values, "_ARROW_MIN_LINES", 0)
        numbers, invalid_indices = parse_numbers(cells)
    np.testing.assert_equal(numbers, expected_numbers)
    assert list(invalid_indices) == expected_indices


@pytest.mark.parametrize(
    ("name", "expected"), [("meta.QE Score", "meta_qe_score"), (" ", "column_3"), ("2nd", "column_2nd")]
)
def test_column_name_is_an_identifier(name, expected):
    assert normalize_column_name(name, 2) == expected


@given(st.lists(st.integers(-(2**70), 2**70), min_size=1))
def test_integers_and_their_text_are_inferred_without_loss(integers):
    cells = Lines.from_strings(texts := list(map(str, integers)))
    assert infer_values(cells).tolist() == integers
    assert infer_values(mark_as_text(cells)) == texts


def test_comma_before_three_digits_is_decimal_only_in_a_score_or_beside_a_decimal_comma():
    ambiguous = Lines.from_strings(["1,037", "38"])
    assert parse_numbers(ambiguous)[1] == [0]
    assert parse_numbers(ambiguous, is_score=True)[0].tolist() == [1.037, 38]
    assert parse_numbers(Lines.from_strings(["1,037", "0,875"]))[0].tolist() == [1.037, 0.875]
