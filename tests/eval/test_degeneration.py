import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.eval.degeneration import (
    DEGENERATION_TYPES,
    compute_degeneration_rates,
    find_loop_candidates,
    is_looping,
)

TEXTS = st.text("ab 猫1\0", max_size=5)
REPETITIONS = st.builds(
    lambda prefix, unit, count, suffix: prefix + (unit * count).rstrip() + suffix,
    TEXTS,
    st.text("abc 😀", min_size=1, max_size=42),
    st.integers(1, 5),
    TEXTS,
)


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("I am tall.", "Je suis de la de la de la de la", True),
        ("I am tall.", "我很高很高很高很高。", True),
        ("Very, very tall.", "Très, très grand.", False),
        ("A trillion...", "1 000 000 000 000 000........", False),
        ("no no no no no", "non non non non non", False),
    ],
)
def test_is_looping(source, output, expected):
    assert is_looping(source, output) == expected


def test_degeneration_rates_ignore_blank_sources():
    rates = compute_degeneration_rates(["", "a", "b", "c", "d"], ["", " ", "b", "la la la la", "x"])
    assert rates == dict.fromkeys(DEGENERATION_TYPES, 0.25)


@given(st.lists(REPETITIONS | TEXTS, min_size=1, max_size=5))
def test_prefilter_passes_every_looping_output(outputs):
    expected = {index for index, output in enumerate(outputs) if is_looping("", output)}
    assert expected <= set(find_loop_candidates(outputs)) <= set(range(len(outputs)))


def test_prefilter_rejects_ordinary_text():
    outputs = [
        "the cat sat on the mat, and the dog sat on the floor.",
        "Ha ha ha ha ha",
        "",
        "very, very good",
    ]
    assert find_loop_candidates(outputs).tolist() == [1]
