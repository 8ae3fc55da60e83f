import numpy as np
import pytest

from toxsieve.core.filesystem import write_array, write_lines
from toxsieve.core.job_context import Shard
from toxsieve.corpus.blocks import Block, DropReason
from toxsieve.corpus.partitions import PartitionWriter, get_drop_reasons_path, list_partitions
from toxsieve.filters.column_stages import read_stored_columns
from toxsieve.scorers import stages
from toxsieve.scorers.columns import ScorerColumn
from toxsieve.scorers.function import FunctionScorer
from toxsieve.scorers.judges import Judge
from toxsieve.text.languages import Direction
from toxsieve.text.lines import Lines

DIRECTION = Direction("eng_Latn", "fra_Latn")


def sum_fields(rows):
    reference_sums = [sum(map(int, references)) for references in rows.refs] if "refs" in rows else 0
    return rows.src.astype(int) + rows.tgt.astype(float) + reference_sums


SCORER = FunctionScorer(key="scorers.a", scores_sentences=False, function=sum_fields)


@pytest.mark.parametrize("shard_count", [1, 2, 9])
def test_corpus_column_is_aligned_for_any_shard_count(tmp_path, monkeypatch, shard_count):
    monkeypatch.setattr("toxsieve.corpus.partitions.PAIRS_PER_PARTITION", 4)
    numbers, writer, output_directory = np.arange(11), PartitionWriter(tmp_path), tmp_path / "out"
    src, tgt = (Lines.from_strings(map(str, numbers * factor)) for factor in (1, 100))
    writer.write_block(Block("a", src, tgt, numbers, np.zeros(11, np.uint8)), 0, np.zeros(11, bool))
    writer.finish_partition()
    is_dropped = (numbers > 2) & (numbers < 8)  # all of the second partition
    reasons = np.where(is_dropped, DropReason.LENGTH, DropReason.KEPT)
    for name, part in zip(list_partitions(tmp_path), np.split(reasons, [4, 8]), strict=True):
        write_array(get_drop_reasons_path(tmp_path, name), part)
    output_directory.mkdir()
    arguments = dict(partitions=tmp_path, cleaned=tmp_path, counts=None, column_stages=[])
    arguments["column"] = ScorerColumn("a", SCORER, DIRECTION, side_index=None, where=None, uses_gpu=False)
    for index in range(shard_count):
        stages.score_corpus(output_directory, **arguments, shard=Shard(index, shard_count))

    parts = [read_stored_columns([output_directory], name)["a"] for name in list_partitions(tmp_path)]
    np.testing.assert_array_equal(np.concatenate(parts), np.where(is_dropped, np.nan, numbers * 101))


@pytest.mark.parametrize("shard_count", [1, 3, 9])
def test_judged_values_are_aligned_for_any_shard_count(tmp_path, monkeypatch, shard_count):
    monkeypatch.setattr(stages, "SEGMENTS_PER_CHUNK", 4)
    numbers, output_directory = np.arange(11), tmp_path / "out"
    files = {"test.src": 1, "test.txt": 100, "test.ref": 10_000, "test.2.ref": 1_000_000, "probe.src": 1}
    for name, factor in files.items():
        write_lines(tmp_path / name, map(str, numbers * factor))
    write_lines(tmp_path / "probe.txt", ["nan", *["0"] * 10])
    for name in ("heldout.src", "heldout.txt"):
        write_lines(tmp_path / name, [])
    output_directory.mkdir()
    arguments = dict(sets=tmp_path, translations=tmp_path, set_names=["test", "heldout", "probe"])
    arguments |= dict(scorer=SCORER, direction=DIRECTION)
    for index in range(shard_count):
        stages.judge_translations(output_directory, **arguments, shard=Shard(index, shard_count))
    stages.merge_judged_chunks(output_directory, **arguments)

    assert sorted(path.name for path in output_directory.iterdir()) == ["probe.npy", "test.npy"]
    mean, share = (Judge("a", [], threshold, True, "") for threshold in (None, 9))
    np.testing.assert_array_equal(mean.read_values(output_directory, "test"), numbers * 1_010_101)
    np.testing.assert_array_equal(share.read_values(output_directory, "probe"), [np.nan, *[0] * 8, 1, 1])
    assert share.read_values(output_directory, "heldout") is None
