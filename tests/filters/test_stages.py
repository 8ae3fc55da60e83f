import itertools

import numpy as np
import pytest

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.core.job_context import Shard
from toxsieve.corpus.partitions import list_partitions
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets.splits import SelectionMask
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.errors import UserError
from toxsieve.filters.arms import Arm, resolve_arm
from toxsieve.filters.settings import CleanSettings, HoldoutSettings
from toxsieve.filters.stages import clean_corpus, count_corpus, select_arm, split_corpus, write_kept_pairs
from toxsieve.filters.statistics import SelectionSummary, SplitSummary
from toxsieve.text.languages import Direction

DIRECTION = Direction("eng_Latn", "fra_Latn")
DETECTORS = DetectorPair(Detector("eng_Latn", ["plum", "fig"]), Detector("fra_Latn", ["prune", "figue"]))


@pytest.fixture
def run_stage(tmp_path, monkeypatch):
    monkeypatch.setattr("toxsieve.corpus.partitions.PAIRS_PER_PARTITION", 64)
    stage_numbers = itertools.count()

    def run_function(function, shard_count=0, **arguments):
        directory = tmp_path / f"stage{next(stage_numbers)}"
        directory.mkdir()
        for shard_argument in [{"shard": Shard(index, shard_count)} for index in range(shard_count)] or [{}]:
            function(directory, **arguments, **shard_argument)
        return directory

    return run_function


@pytest.fixture
def run_split(run_stage, write_tsv):
    def split_rows(rows, valid=10, test=10, corpus_limit=None, **clean_settings):
        corpus, holdout = CorpusSettings(bitext=[write_tsv(rows)]), HoldoutSettings(valid=valid, test=test)
        arguments = dict(
            direction=DIRECTION, clean=CleanSettings(**clean_settings), corpus_limit=corpus_limit
        )
        return run_stage(split_corpus, corpus=corpus, holdout=holdout, **arguments)

    return split_rows


@pytest.fixture
def rows(pairs):
    """Distinct pairs, then duplicates, repeated sources with another target, and a blank target."""
    distinct = [(f"{src} {number}", f"{tgt}\r{number}") for number in range(50) for src, tgt in pairs]
    return [
        *distinct,
        *distinct[:20],
        *((src, "Autre version.") for src, _ in distinct[:100]),
        ("Alone.", ""),
    ]


def read_heldout_sources(partitions):
    return read_utf8_lines(partitions / "valid.src") + read_utf8_lines(partitions / "heldout.src")


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_partitions_have_all_pairs_in_order_for_any_block_size(run_split, rows, request):
    partitions = run_split(rows)
    names = list_partitions(partitions)
    assert [len(read_utf8_lines(partitions / f"{name}.src")) for name in names] == [64] * 5 + [51]
    targets = [line for name in names for line in read_utf8_lines(partitions / f"{name}.tgt")]
    assert targets == [tgt for _, tgt in rows]
    request.getfixturevalue("small_blocks")
    assert read_files(run_split(rows)) == read_files(partitions)


def test_heldout_sources_are_distinct_uniform_and_independent_of_order(run_split):
    rows = [(f"Sentence {number}", f"Phrase {number} {suffix}") for number in range(2000) for suffix in "ab"]
    sources = read_heldout_sources(run_split(rows, 100, 100))
    assert len(set(sources)) == 200 and sources == read_heldout_sources(run_split(rows[::-1], 100, 100))
    quartile_counts = np.bincount([int(text.split()[1]) // 500 for text in sources])
    assert quartile_counts.min() > 30


def test_heldout_sets_shrink_in_small_corpus(run_split, pairs):
    summary = SplitSummary.read(
        run_split([(f"a {number}", f"b {number}") for number in range(80)], 1000, 3000)
    )
    assert (summary.valid_count, summary.heldout_count) == (5, 15)
    with pytest.raises(UserError, match="too few to train on"):
        run_split(pairs)


def test_split_summary_counts_missing_scores(run_split):
    rows = [(f"tea {index}", f"thé {index}", "1.5" if index >= 3 else "") for index in range(20)]
    assert SplitSummary.read(run_split([("en", "fr", "score"), *rows], min_score=1)).missing_score_count == 3


def test_corpus_limit_writes_only_the_best_distinct_clean_pairs(run_stage, run_split, small_blocks):
    rows = [(f"tea {index}", f"thé {index}", str(index * 7 % 200)) for index in range(200)]
    ineligible_rows = [(*rows[0][:2], "999"), ("Alone.", "", "999"), ("a", "très long " * 9, "999")]
    partitions = run_split([("en", "fr", "score"), *rows, *ineligible_rows], corpus_limit=70)
    names = list_partitions(partitions)
    sources = [line for name in names for line in read_utf8_lines(partitions / f"{name}.src")]
    assert sources == [source for source, _, score in rows if int(score) >= 130]
    assert set(read_heldout_sources(partitions)) < set(sources)
    assert not list(partitions.glob(".*"))
    cleaning = dict(sets=partitions / "none", direction=DIRECTION, clean=CleanSettings())
    cleaned = run_stage(clean_corpus, partitions=partitions, **cleaning)
    selection = run_stage(select_arm, partitions=partitions, cleaned=cleaned, counts=None, arm=Arm("all"))
    summary = SelectionSummary.read(selection)
    assert (summary.pair_count, summary.ineligible_count, summary.over_limit_count) == (70, 3, 130)


def test_corpus_limit_above_the_corpus_size_changes_no_file(run_split, rows):
    assert read_files(run_split(rows, corpus_limit=len(rows))) == read_files(run_split(rows))


def test_selection_equals_filter_output_without_test_sentences(
    run_stage, run_split, rows, run_filter, write_tsv, tmp_path
):
    partitions, sets = run_split(rows), tmp_path / "sets"
    heldout_sources = read_heldout_sources(partitions)
    (test_source, _), (_, test_reference) = [row for row in rows[::5] if row[0] not in heldout_sources][
        -30:-28
    ]
    write_lines(sets / "test.src", [test_source.upper()])
    write_lines(sets / "test.ref", [test_reference])
    clean_arguments = dict(partitions=partitions, sets=sets, direction=DIRECTION, clean=CleanSettings())
    count_arguments = dict(partitions=partitions, detectors=DETECTORS)
    cleaned, counts = run_stage(clean_corpus, **clean_arguments), run_stage(count_corpus, **count_arguments)
    assert read_files(run_stage(clean_corpus, 4, **clean_arguments)) == read_files(cleaned)
    assert read_files(run_stage(count_corpus, 4, **count_arguments)) == read_files(counts)

    arm = resolve_arm("no_add")
    selection = run_stage(select_arm, partitions=partitions, cleaned=cleaned, counts=counts, arm=arm)
    text = run_stage(write_kept_pairs, partitions=partitions, selection=selection, direction=DIRECTION)
    kept_pairs = list(zip(*(read_utf8_lines(text / f"train.{lang}") for lang in DIRECTION), strict=True))
    result = run_filter(f"bitext={write_tsv(rows)}", "clean.enabled=true", "arms=[no_add]")
    assert kept_pairs == [
        (src, tgt)
        for src, tgt in result.read_kept_pairs("no_add")
        if src not in (*heldout_sources, test_source) and tgt != test_reference
    ]
    assert kept_pairs == list(itertools.compress(rows, SelectionMask.read(selection)))
    summary = SelectionSummary.read(selection)
    assert set(summary.dropped) == {"blank", "held_out", "overlap", "duplicate", "toxicity"}
    assert summary.kept_count + sum(summary.dropped.values()) == summary.pair_count == len(rows)
    assert summary.clean_count == summary.kept_count + summary.dropped["toxicity"]


def test_score_arm_that_keeps_no_pair_raises_error(run_stage, run_split, tmp_path):
    partitions = run_split([("1.06", f"a {number}", f"b {number}") for number in range(100)])
    cleaned = run_stage(
        clean_corpus,
        partitions=partitions,
        sets=tmp_path / "none",
        direction=DIRECTION,
        clean=CleanSettings(),
    )
    arguments = dict(partitions=partitions, cleaned=cleaned, counts=None)
    selection = run_stage(select_arm, **arguments, arm=Arm("lenient", min_score=1.06))
    assert SelectionSummary.read(selection).kept_count == 80
    with pytest.raises(UserError, match=r"strict keeps no pair.*score 80"):
        run_stage(select_arm, **arguments, arm=Arm("strict", min_score=1.07))
