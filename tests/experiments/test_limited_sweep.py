"""`corpus_limit` from the command line to the planned stages."""

import zipfile
from unittest import mock

import pytest

from toxsieve.cli import main
from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.launch.task import Task

ROWS = [(f"tea {index}", f"thé {index}", str(index * 7 % 300)) for index in range(300)]


@pytest.fixture
def plan_sweep(tmp_path, monkeypatch):
    """Return a function that returns the exit status of a dry run, and its graph if it planned one."""
    monkeypatch.chdir(tmp_path)

    def run_dry(*overrides):
        with mock.patch("toxsieve.experiments.sweep_plan.launch_graph", return_value=0) as launch_graph:
            status = main(["sweep", "directions=[en-fr]", "dry_run=true", "data=data", *overrides])
        return status, launch_graph.call_args and launch_graph.call_args.args[0]

    return run_dry


def test_limit_ranks_an_opus_archive_by_its_scores_once_for_all_arms(plan_sweep, tmp_path):
    with zipfile.ZipFile("en-fr.txt.zip", "w") as archive:
        for suffix, cells in zip(("en", "fr", "scores"), zip(*ROWS, strict=True), strict=True):
            archive.writestr(f"NLLB.en-fr.{suffix}", "\n".join(cells) + "\n")
    _, graph = plan_sweep("bitext=en-fr.txt.zip", "corpus_limit=100", "seeds=[1,2]")
    [split] = [invocation for invocation in graph.invocations if invocation.stage.type_name == "split"]
    Task(graph.cache, split).run_shard()
    sources = read_utf8_lines(graph.cache.get_stage_directory(split.stage.name) / "00000.src")
    assert sources == [source for source, _, score in ROWS if int(score) >= 200]


def test_limit_reduces_the_shard_count_of_a_public_corpus(plan_sweep):
    def get_max_shard_count(*overrides):
        _, graph = plan_sweep("corpus=nllb", *overrides)
        return max(item.stage.shard_count for item in graph.invocations if item.stage.type_name == "encode")

    assert get_max_shard_count("corpus_limit=100_000") == 1 < get_max_shard_count()


def test_limit_rejects_an_ambiguous_score_column(plan_sweep, tmp_path, capsys):
    write_lines(
        tmp_path / "a.tsv", ["en\tfr\tlaser_score\tlid_score", *("\t".join([*row, "1"]) for row in ROWS)]
    )
    assert plan_sweep("bitext=a.tsv")[0] == 0
    assert plan_sweep("bitext=a.tsv", "corpus_limit=100") == (2, None)
    assert "several columns that can be the score" in capsys.readouterr().err
