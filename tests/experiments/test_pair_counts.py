from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.simulated import DIRECTION, SimulatedModel, build_selection_summary, write_simulated_sweep
from toxsieve.datasets.splits import SelectionMask
from toxsieve.experiments.report_tables import build_pair_count_table
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import Link, Manifest, RunLayout
from toxsieve.launch.manifest import RunRecord
from toxsieve.launch.stage import Stage
from toxsieve.train.dataset import BatchSampler, PackedCorpus, write_packed_corpus
from toxsieve.train.model_directory import ModelMetadata
from toxsieve.train.settings import ModelSettings


def write_corpus_with_lengths(directory, lengths):
    """Write an encoded corpus whose pairs have these (source, target) lengths."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    write_packed_corpus(directory, 8, *([(np.full(side.sum(), 5), side)] for side in np.array(lengths).T))
    return PackedCorpus(directory)


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11), st.booleans()), min_size=1, max_size=12))
def test_trained_count_matches_batch_sampler(tmp_path_factory, rows):
    corpus = write_corpus_with_lengths(tmp_path_factory.mktemp("corpus") / "train", [row[:2] for row in rows])
    mask, sampler = np.array([row[2] for row in rows]), BatchSampler(corpus, ModelSettings(max_length=9))
    trained_count = sum(mask[sampler[index]].sum() for index in range(len(sampler)))
    too_long_count = sum(
        is_selected and min(lengths) > 0 and max(lengths) > 9 for *lengths, is_selected in rows
    )
    assert corpus.count_by_length(mask, 9) == (trained_count, too_long_count)


def test_each_pair_is_counted_under_one_reason(tmp_path):
    write_simulated_sweep(tmp_path, {"no_add": SimulatedModel()}, settings={"model": {"max_length": 9}})
    manifest, layout = Manifest.read(tmp_path), RunLayout(tmp_path)
    selection_directory = layout.get_arm_path(DIRECTION, "no_add", Link.SELECTION)
    dropped = {"held_out": 7, "overlap": 2, "duplicate": 3, "blank": 1, "toxicity": 5}
    summary = build_selection_summary(10, dropped)
    summary.write(selection_directory)
    SelectionMask.write(selection_directory, np.arange(28) >= 18)

    def read_row(manifest):
        table = build_pair_count_table(DirectionResults(tmp_path, manifest, DIRECTION))
        return dict(zip(table.header[1:], table.rows[0][1:], strict=True))

    before_encoding = {"read": "28", "held out": "7", "test overlap": "2", "cleaned away": "4"}
    before_encoding |= {"dropped by arm": "5 (33.3%)", "more in target": "5", "more in source": "0"}
    assert read_row(manifest) == before_encoding

    replace(summary, ineligible_count=30, over_limit_count=100).write(selection_directory)
    assert read_row(manifest) == before_encoding | {"read": "158", "cleaned away": "34", "over limit": "100"}
    summary.write(selection_directory)

    lengths = [(0, 0)] * 13 + [(10, 10)] * 5 + [(0, 3), (10, 2), (2, 10), (9, 9), *[(8, 8)] * 6]
    write_corpus_with_lengths(tmp_path / "cache/stages/pack-1/train", lengths)
    stages = [Stage(name="pack-1", type_name="pack", label=DIRECTION)]
    RunRecord(cache_path="cache", launcher="local", run_type="sweep", links={}, stages=stages).write(tmp_path)
    assert read_row(manifest) == before_encoding | {"no tokens": "1", "too long": "2", "trained": "7"}

    metadata = ModelMetadata(max_length=8, model_settings={"max_length": 8})
    metadata.write(layout.get_cell_path(manifest.cells[0], Link.MODEL))
    assert read_row(replace(manifest, fine_tuned=True))["trained"] == "6"
