"""The cases of matching.jsonl: a word list, a text and the expected count."""

import json
from pathlib import Path

import pytest

from toxsieve import Detector

CASES = [json.loads(row) for row in Path(__file__).with_name("matching.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=[case["why"] for case in CASES])
def test_all_methods_return_the_expected_count(case, force_prefilter):
    detector = Detector(case["lang"], case["entries"])
    assert detector.count(case["text"]) == case["count"]
    assert len({hit.entry for hit in detector.find(case["text"])}) == case["count"]
    assert detector.count_many([case["text"]]).tolist() == [case["count"]]
