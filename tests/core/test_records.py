import json
from dataclasses import dataclass, make_dataclass
from typing import Annotated, NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.audit.offset_detection import MisalignedRange
from toxsieve.audit.translationese.comparison import AnovaEffect
from toxsieve.core.records import Stored, from_record, get_declarations, to_record
from toxsieve.corpus.blocks import DropReason, Origin
from toxsieve.eval.intervals import Estimate
from toxsieve.launch.cache import Failure


@dataclass
class Original:
    text: Annotated[str, Stored("text")]
    count: Annotated[int, Stored("count")] = 0


class Revised(NamedTuple):
    """`Original` after its fields were renamed and one was added."""

    source: Annotated[str, Stored("text")]
    row_count: Annotated[int, Stored("count")] = 0
    weight: Annotated[int, Stored("weight", omit_if=1)] = 2


@given(st.text(), st.integers())
def test_renamed_and_added_fields_leave_a_record_unchanged(text, count):
    record = to_record(Original(text, count))
    revised = from_record(Revised, record)
    assert revised == Revised(text, count, weight=1)
    assert json.dumps(to_record(revised)) == json.dumps(record) == json.dumps({"text": text, "count": count})


@given(st.builds(Revised, st.text(), st.integers(), st.integers(0, 3)))
def test_from_record_inverts_to_record(revised):
    assert from_record(Revised, json.loads(json.dumps(to_record(revised)))) == revised


def test_from_record_rejects_unknown_names_and_missing_required_fields():
    assert from_record(Original, {"text": "a"}) == Original("a", 0)
    with pytest.raises(KeyError, match="source"):
        from_record(Revised, {"source": "a"})
    with pytest.raises(TypeError, match="source"):
        from_record(Revised, {"count": 1})


@pytest.mark.parametrize(
    ("hint", "message"), [(int, "needs a stored name"), (Annotated[int, Stored("text")], "repeats")]
)
def test_a_missing_or_repeated_declaration_is_an_error(hint, message):
    record_type = make_dataclass("Invalid", [("size", hint, 0)], bases=(Original,))
    with pytest.raises(RuntimeError, match=f"Invalid.size {message}"):
        to_record(record_type("a"))


@pytest.mark.parametrize(
    ("record_type", "expected"),
    [
        (Failure, "time message log disk_full"),
        (MisalignedRange, "corpus first last offset"),
        (Estimate, "value low high sd"),
        (AnovaEffect, "factor freedom squares share f p"),
    ],
)
def test_records_that_no_released_fixture_contains_keep_their_stored_names(record_type, expected):
    assert {stored.name for stored in get_declarations(record_type).values()} >= set(expected.split())


@pytest.mark.parametrize(
    ("enum_type", "expected"),
    [
        (Origin, "unknown src tgt neither"),
        (
            DropReason,
            "kept encoding malformed blank held_out overlap length ratio copy score language duplicate "
            "toxicity random",
        ),
    ],
)
def test_stored_enums_keep_their_names_and_numbers(enum_type, expected):
    """Arrays store the numbers, and summary.json stores the names in lower case."""
    actual = {member.value: member.name.lower() for member in enum_type}
    assert actual.items() >= set(enumerate(expected.split()))
