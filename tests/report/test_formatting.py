import pytest

from toxsieve.report.formatting import format_p_value


@pytest.mark.parametrize(("p_value", "expected"), [(0.0009, "<0.001"), (0.001, "0.001"), (0.0423, "0.042")])
def test_p_value_format(p_value, expected):
    assert format_p_value(p_value) == expected
