"""What a second command does to a finished run. The runs are those of release 910ed76."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.released.commands import DIRECTION, FINISHED_RUNS, MODEL_DIRECTORY, run_without_jobs
from tests.released.copies import read_files, released_copy, run_command, run_until_first_job  # noqa: F401
from toxsieve.core.filesystem import read_json, write_text
from toxsieve.experiments.stage_types import CLEAN

pytestmark = pytest.mark.usefixtures("released_copy")
SWEEP = f"{FINISHED_RUNS['sweep']} out=sweep"
TABLES = ("results.csv", "table.md", "table.tex", "report.html")


def read_tables(directory):
    return [Path(directory, name).read_bytes() for name in TABLES]


def read_column(directory, column):
    return pd.read_csv(Path(directory, "results.csv")).set_index("arm")[column].to_dict()


@pytest.mark.parametrize(
    ("command", "out"),
    [("evaluate", "sweep"), ("fidelity", "sweep"), ("sweep", "evaluate"), ("evaluate", "explain")],
)
def test_a_run_of_another_command_is_refused_and_unchanged(command, out, capsys):
    expected = read_files(out)
    assert run_without_jobs(f"{FINISHED_RUNS[command]} out={out}") == 2
    assert f"holds a run of `toxsieve {out}`" in capsys.readouterr().err
    assert read_files(out) == expected


@pytest.mark.parametrize("is_rebuilt", [False, True], ids=["released", "current"])
@pytest.mark.parametrize("name", FINISHED_RUNS)
@pytest.mark.parametrize("removed", [["cache"], ["cache", "stages.json", ".report.json"]], ids=len)
def test_report_without_the_cache_changes_nothing(name, is_rebuilt, removed, capsys):
    if is_rebuilt:
        assert run_command(f"report out={name}") == 0
    for path in (Path(name, each) for each in removed):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    expected = read_files(name)
    assert run_command(f"report out={name}") == 2
    assert "which no longer exists" in capsys.readouterr().err
    assert read_files(name) == expected


@pytest.mark.parametrize("command", ["report out=sweep", "review out=sweep answers=inputs/sweep-answers.csv"])
@pytest.mark.parametrize("pattern", ["score-72*/*", "select-39*/*"])
def test_a_stage_whose_files_were_purged_does_not_empty_the_tables(command, pattern):
    expected = read_tables("sweep")
    for path in Path("sweep/cache/stages").glob(pattern):
        path.unlink()
    assert run_command(command) == 2
    assert read_tables("sweep") == expected


def test_report_needs_neither_the_text_nor_the_weights():
    assert run_without_jobs(SWEEP) == 0
    expected = read_tables("sweep")
    shutil.rmtree(Path(f"sweep/{DIRECTION}/baseline/text").resolve())
    Path(MODEL_DIRECTORY, "checkpoint.pt").unlink()
    assert run_command("report out=sweep") == 0
    assert read_tables("sweep") == expected


@pytest.mark.parametrize("omitted", [["cache"], ["cache", "stages.json", ".*"]], ids=len)
def test_a_copy_with_dereferenced_links_and_no_cache_keeps_its_pair_counts(omitted):
    shutil.copytree("sweep", "flat", ignore=shutil.ignore_patterns(*omitted))
    assert run_command("review out=flat answers=inputs/sweep-answers.csv") == 0
    assert read_tables("flat") == read_tables("sweep")
    assert read_column("flat/partial", "chrf") == read_column("sweep", "chrf")
    assert read_column("flat/partial", "same_as")["no_gain"] == "no_add"


def test_a_finished_table_stays_until_a_complete_one_replaces_it(capsys):
    expected_tables, expected_manifest = read_tables("sweep"), Path("sweep/sweep.json").read_bytes()
    expected_scores, expected_model = read_column("sweep", "chrf"), Path(MODEL_DIRECTORY).resolve()
    for _ in range(2):
        run_until_first_job(f"{SWEEP} decode.beam=1")
        assert run_command("report out=sweep") == 0
        assert read_tables("sweep") == expected_tables
    assert set(read_column("sweep/partial", "status").values()) == {"missing"}
    assert run_command("status out=sweep") == 0
    assert "are from earlier inputs or settings" in capsys.readouterr().out

    assert os.listdir("sweep/previous") == ["1"]
    assert read_tables("sweep/previous/1") == expected_tables
    assert Path("sweep/previous/1/sweep.json").read_bytes() == expected_manifest
    assert Path(f"sweep/previous/1/{DIRECTION}/baseline/seed1/model").samefile(expected_model)
    assert run_command("report out=sweep/previous/1") == 0
    assert read_column("sweep/previous/1", "chrf") == expected_scores
    assert read_column("sweep/previous/1", "pairs") == read_column("sweep", "pairs")

    assert run_without_jobs(SWEEP) == 0
    assert read_column("sweep", "chrf") == expected_scores
    assert not Path("sweep/partial").exists()


def test_a_complete_run_with_other_settings_replaces_the_table_and_keeps_the_earlier_one():
    expected = read_tables("evaluate")
    assert run_without_jobs(f"{FINISHED_RUNS['evaluate']} names=[renamed] out=evaluate") == 0
    assert list(read_column("evaluate", "chrf")) == ["renamed"]
    assert sorted(os.listdir(f"evaluate/{DIRECTION}")) == ["renamed", "sets"]
    assert read_tables("evaluate/previous/1") == expected


def test_a_partial_table_is_not_emptied_either():
    run_until_first_job(f"{SWEEP} seeds=[1,2]")
    assert run_command("report out=sweep") == 0
    expected = read_tables("sweep/partial")
    shutil.rmtree("sweep/cache")
    assert run_command("report out=sweep") == 2
    assert read_tables("sweep/partial") == expected


def test_the_same_settings_make_no_archive():
    assert run_without_jobs(f"{SWEEP} launcher.max_jobs=1 train.checkpoint_seconds=1") == 0
    assert not Path("sweep/previous").exists()


def test_an_edited_table_is_not_overwritten(capsys):
    assert run_command("report out=sweep") == 0
    write_text(Path("sweep/table.tex"), "edited")
    assert run_command("report out=sweep") == run_without_jobs(f"{SWEEP} seeds=[2]") == 2
    assert capsys.readouterr().err.count("table.tex was modified") == 2
    assert Path("sweep/table.tex").read_text() == "edited"
    assert read_json(Path("sweep/sweep.json"))["seeds"] == [1]


def test_a_run_does_not_relink_its_own_input(capsys):
    expected = Path(MODEL_DIRECTORY).resolve()
    assert run_without_jobs(f"{SWEEP} train.init={MODEL_DIRECTORY}") == 2
    assert "would replace its input" in capsys.readouterr().err
    assert Path(MODEL_DIRECTORY).resolve() == expected


def collect_retraining_messages(command, capsys):
    run_until_first_job(command)
    lines = capsys.readouterr().err.replace(f"{DIRECTION} ", "").replace(" seed1", "").splitlines()
    return [line.removeprefix("[plan] Retraining ") for line in lines if "Retraining" in line]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("model.lr=0.5 decode.beam=1", ["baseline, no_add: model.lr changed from 0.01 to 0.5."]),
        ("custom_arms.no_gain.max_added=1", ["no_gain: custom_arms.no_gain.max_added changed from 0 to 1."]),
        ("decode.beam=1", []),
        ("seeds=[1,2]", []),
    ],
)
def test_a_rerun_names_the_setting_that_retrains_a_model(arguments, expected, capsys):
    assert collect_retraining_messages(f"{SWEEP} {arguments}", capsys) == expected


def test_a_rerun_names_the_input_that_retrains_a_model(capsys):
    Path("inputs/train.src").write_text(Path("inputs/train.src").read_text().replace("baker", "cook"))
    Path("inputs/train.tgt").rename("inputs/moved.tgt")
    assert collect_retraining_messages(f"{SWEEP} tgt=inputs/moved.tgt", capsys) == [
        "baseline, no_add, no_gain: the input inputs/train.src is new or has changed."
    ]


def test_a_rerun_names_the_word_list_that_retrains_an_arm_whose_pairs_change(capsys):
    [message] = collect_retraining_messages(f"{SWEEP} allow=inputs/words.txt", capsys)
    assert message.startswith("no_gain: the word list or matching rule changed from lang:eng_Latn")


def test_a_rerun_names_the_stage_that_an_upgrade_changed(monkeypatch, capsys):
    monkeypatch.setitem(vars(CLEAN), "version", CLEAN.version + 1)  # the dataclass is frozen
    [message] = collect_retraining_messages(SWEEP, capsys)
    assert message.startswith("baseline, no_add, no_gain: the `clean` stage has a new cache key")
