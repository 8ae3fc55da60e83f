import numpy as np
import pytest

from toxsieve.core.filesystem import read_json, write_json
from toxsieve.errors import UserError
from toxsieve.filters.arms import Arm
from toxsieve.filters.selection import PairBatch, apply_arm
from toxsieve.filters.statistics import (
    EntryDrops,
    FilterStatistics,
    FilterSummary,
    SelectionSummary,
    SplitSummary,
)
from toxsieve.filters.toxicity import BlockHits

COUNTS = {"pairs": 9, "kept": 7, "dropped": {"toxicity": 2}}
RELEASED_SELECTION = COUNTS | {
    "clean": 9,
    "digest": "ab",
    "limits": {"max_difference": 0},
    "corpora": {"a.tsv": COUNTS},
    "more_in": {"src": 0, "tgt": 2},
    "entries": [{"entry": "prune", "side": "tgt", "pairs": 2}],
}
RELEASED_SPLIT = {"pairs": 9, "parts": 1, "corpora": ["a.tsv"], "scored": False, "valid": 1, "heldout": 1}


def test_drop_is_attributed_only_to_side_over_limit():
    arm, hits = Arm("custom", max_tgt=0), BlockHits(1, {0: ("plum", "fig")}, {0: ("prune",)})
    statistics = FilterStatistics(arm)
    statistics.record_drop_causes(apply_arm(arm, PairBatch(np.zeros(1, np.uint8), hits)))
    summary = statistics.build_summary()
    assert summary.entries == [EntryDrops(entry="prune", side="tgt", pair_count=1)]
    assert summary.excess_counts == {"src": 1, "tgt": 0}


@pytest.mark.parametrize(
    ("summary_type", "record", "added_keys"),
    [
        (SelectionSummary, RELEASED_SELECTION, {"missing_scores": None}),
        (SplitSummary, RELEASED_SPLIT, {"missing_scores": None, "reader_revision": 1}),
    ],
)
def test_released_stage_summary_round_trips(tmp_path, summary_type, record, added_keys):
    assert not summary_type.exists(tmp_path)
    write_json(tmp_path / "summary.json", record)
    assert summary_type.exists(tmp_path)
    summary_type.read(tmp_path).write(tmp_path / "copy")
    assert read_json(tmp_path / "copy/summary.json") == record | added_keys


def test_filter_summary_round_trips(run_filter, write_tsv, pairs, tmp_path):
    result = run_filter(f"bitext={write_tsv(pairs)}")
    summary = FilterSummary.read(result.directory)
    assert summary.arms["no_add"].corpora["corpus.tsv"].kept_count == 2
    assert result.stdout.startswith(summary.format_text())
    summary.write(tmp_path / "copy")
    assert (tmp_path / "copy/summary.json").read_bytes() == result.read_files()["summary.json"]


@pytest.mark.parametrize("summary_type", [SplitSummary, SelectionSummary, FilterSummary])
@pytest.mark.parametrize(
    "content", ['{"pairs": 9', "[1]", "null", '{"pairs": 9}', '{"arms": 1, "corpora": 1}']
)
def test_corrupt_summary_raises_user_error(tmp_path, summary_type, content):
    (tmp_path / "summary.json").write_text(content)
    with pytest.raises(UserError, match=r"summary\.json"):
        summary_type.read(tmp_path)
