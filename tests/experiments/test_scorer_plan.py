"""Scorers added to the finished runs of release 910ed76, so that nothing is trained."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.launch.in_process import run_in_process
from tests.released.commands import DIRECTION, FINISHED_RUNS, plan_stage_names, read_json
from tests.released.copies import released_copy, run_command  # noqa: F401
from tests.scorers.helpers import write_command
from toxsieve.core.filesystem import read_utf8_lines

pytestmark = pytest.mark.usefixtures("released_copy")
SWEEP, EVALUATE = FINISHED_RUNS["sweep"], FINISHED_RUNS["evaluate"]
LENGTH = "scorers.length.function=tests.scorers.helpers:count_target_characters"
SIZE = "scorers.size.function=tests.scorers.helpers:count_characters scorers.size.unit=sentence"


def read_results(directory):
    return pd.read_csv(Path(directory, "results.csv")).set_index("arm")


def read_output_lengths(directory, arm, set_name):
    path = Path(directory, DIRECTION, arm, "seed1/translations", f"{set_name}.txt")
    return np.array([len(line) for line in read_utf8_lines(path)])


def select_names(stage_names, type_name):
    return {name for name in stage_names if name.startswith(f"{type_name}-")}


def test_judges_add_columns_and_rerun_nothing_else():
    command = f"{SWEEP} out=sweep {LENGTH} {SIZE}"
    assert set(run_in_process(command)) == {"metric"}
    results = read_results("sweep")
    assert "length_probe" not in results and "size_test" not in results
    for arm in ("baseline", "no_add", "no_gain"):
        row = results.loc[arm]
        for column in ("length_test", "length_heldout", "size_probe"):
            lengths = read_output_lengths("sweep", arm, column.partition("_")[2])
            assert row[column] == pytest.approx(lengths.mean(), 1e-3)
        assert row.length_test_low < row.length_test < row.length_test_high

    lengths = read_output_lengths("sweep", "baseline", "test")
    assert run_in_process(f"{command} scorers.length.threshold={lengths.max()}") == []
    expected_share = np.mean(lengths == lengths.max())
    assert read_results("sweep").length_test["baseline"] == pytest.approx(expected_share, abs=1e-3)


def test_command_judges_an_evaluation_in_a_job_and_is_keyed_by_its_script():
    script = Path("score.py")
    arguments = write_command(script, "print(*(len(row['ref']) for row in rows), sep='\\n')")
    command = f"{EVALUATE} out=evaluate {shlex.quote(f'scorers.a.command={arguments}')}"
    assert run_command(command) == 0
    expected = np.mean([len(line) for line in read_utf8_lines(Path("inputs/test.ref"))])
    assert read_results("evaluate").a_test.item() == pytest.approx(expected, 1e-3)
    assert run_in_process(command) == []
    write_command(script, "print(*[7] * len(rows), sep='\\n')")
    assert run_in_process(command) == ["metric"]
    assert read_results("evaluate").a_test.item() == 7
    assert run_in_process(f"{command} scorers.a.version=2") == ["metric"]


def test_scorer_arm_selects_by_its_column():
    """`where=` leaves exactly the pairs of no_add unscored, so the arm keeps those and reuses its model."""
    command = f"{SWEEP} out=sweep arms=[x] keep_text=false {LENGTH} 'custom_arms.x.keep=length < 0'"
    type_names = run_in_process(f"{command} 'scorers.length.where=src_tox != tgt_tox'")
    assert "scorer" in type_names and "metric" not in type_names
    expected = read_results("sweep/previous/1").pairs
    assert read_results("sweep").pairs["x"] == expected["no_add"] < expected["baseline"]


def test_stage_keys_depend_only_on_the_columns_that_an_arm_reads():
    command = f"{SWEEP} {SIZE} 'custom_arms.x.keep=src_size > 9' 'custom_arms.y.keep=tgt_size > 9'"
    first = plan_stage_names(f"{command} arms=[x]", "first")
    assert len(select_names(first, "scorer")) == 1
    second = plan_stage_names(
        f"{command} arms=[x,y] scorers.size.gpu=false scorers.size.judge=true", "second"
    )
    assert set(first) - set(second) == select_names(first, "causes")
    other_lists = plan_stage_names(f"{command} arms=[x] add=inputs/words.txt", "third")
    assert select_names(other_lists, "scorer") == select_names(first, "scorer")


def test_arms_with_the_same_pairs_share_a_judge():
    plan_stage_names(f"{SWEEP} {LENGTH}", "planned")
    stages = [item for item in read_json(Path("planned/stages.json"))["stages"] if item["kind"] == "metric"]
    assert [len(stage["stand_ins"]) for stage in stages] == [0, 1, 2]


def test_dry_run_lists_gpus_by_scorer(capsys):
    arguments = f"{LENGTH} {SIZE} scorers.size.gpu=false launcher.prepare.minutes=10 dry_run=true"
    assert run_command(f"{EVALUATE} out=evaluate {arguments}") == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["metric", "1", "1", "1", "4", "16", "4", "4"] in rows
    assert ["metric", "1", "1", "0", "1", "16", "0.17", "0"] in rows


def test_unknown_set_is_rejected(capsys):
    assert run_command(f"{EVALUATE} out=evaluate {LENGTH} scorers.length.sets=[prob]") == 2
    assert "Did you mean probe?" in capsys.readouterr().err


def test_fetch_lists_the_models_of_scorers(capsys):
    arguments = f"{SWEEP.removeprefix('sweep')} scorers.a.encoder=maker/model dry_run=true"
    assert run_command(f"fetch {arguments}") == 0
    assert "hf:maker/model" in capsys.readouterr().out
