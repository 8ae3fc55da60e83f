import pytest

from toxsieve.core.records import from_record, to_record
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.eval.metrics import (
    SegmentScores,
    SetScores,
)

COUNT_NAMES = ["segments", "etox", "added", "deleted", "toxic_sources"]


@pytest.mark.parametrize("has_references", [False, True])
def test_totals_round_trip_with_released_field_names(has_references):
    detectors = DetectorPair(Detector("eng_Latn", ["turnip"]), Detector("fra_Latn", ["navet"]))
    sources = ["a turnip", "the turnip", "my turnip", "a baker", "a pilot"]
    outputs = ["un navet", "le chou", "mon chou", "un navet", "un pilote"]
    totals = SegmentScores(sources, outputs, detectors, [outputs] if has_references else []).compute_totals()
    chrf_names = ["chrf", "chrf++"] if has_references else []
    assert list(to_record(totals)) == [*COUNT_NAMES, *chrf_names, "shares", "signatures"]
    assert from_record(SetScores, to_record(totals)) == totals
    assert list(map(totals.get_count, COUNT_NAMES)) == [5, 2, 1, 2, 3]
    assert totals.get_value("chrf++") == totals.chrf_plus_plus == (100 if has_references else None)
