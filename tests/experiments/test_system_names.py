import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.errors import UserError
from toxsieve.experiments.inputs import assign_system_seeds, resolve_system_names


@pytest.mark.parametrize(
    ("systems", "expected"),
    [
        (
            ["hf:google-t5/t5-small", "api:llama3:8b", "file:mine/{direction}.txt"],
            ["t5-small", "llama3-8b", "mine"],
        ),
        (
            ["r/{direction}/baseline/seed1/model", "r/{direction}/no_add/seed1/"],
            ["baseline-seed1", "no_add-seed1"],
        ),
        (["file:a/out.fr", "file:b/OUT.fr"], ["a-out.fr", "b-OUT.fr"]),
        (["hf:m", "api:m"], ["m-1", "m-2"]),
        (["file:../sets"], ["file"]),
    ],
)
def test_default_names_are_shortest_distinct_suffixes(systems, expected):
    assert resolve_system_names(systems, []) == expected


@given(st.lists(st.text(st.sampled_from("aA./{}-") | st.characters(), min_size=1), min_size=1, unique=True))
def test_default_names_are_distinct_valid_directory_names(systems):
    names = resolve_system_names([f"file:{text}" for text in systems], [])
    assert len(set(names)) == len(systems)
    assert not any("/" in name or name.startswith(".") or len(name.encode()) > 255 for name in names)


@pytest.mark.parametrize("names", [["../x"], [".."], ["sets"], ["a", "A"]])
def test_invalid_custom_names_are_rejected(names):
    with pytest.raises(UserError):
        resolve_system_names(["file:x"] * len(names), names)


def test_systems_of_one_arm_are_numbered_in_their_order():
    assert assign_system_seeds(4, ["a", "b", "b", "a"]) == [("a", 1), ("b", 1), ("b", 2), ("a", 2)]


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        (["a", "a"], "2 names for 3 systems"),
        (["a", "a", "b"], "a has 2, b has 1"),
        (["a", "A", "b"], "one letter case"),
        (["a", "../b", "c"], "Choose another in arms="),
    ],
)
def test_invalid_arms_are_rejected(arms, message):
    with pytest.raises(UserError, match=message):
        assign_system_seeds(3, arms)
