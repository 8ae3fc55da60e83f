"""`--cfg job`, and the labels of `-m`."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from toxsieve.cli import main
from toxsieve.commands import COMMANDS, execution
from toxsieve.core.filesystem import write_lines

SCORE = ["score", "-m", "direction=en-fr", "src=a.en", "hyp=clean.fr,toxic.fr", "lists=lists"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def translations():
    files = {"a.en": "He is a tall man.", "clean.fr": "Il est grand.", "toxic.fr": "Il est un crétin."}
    files |= {"lists/eng_Latn_twl.txt": "twit", "lists/fra_Latn_twl.txt": "crétin"}
    for name, line in files.items():
        write_lines(Path(name), [line])


@pytest.mark.parametrize("command", COMMANDS)
def test_cfg_prints_the_settings_of_an_incomplete_command_and_runs_nothing(command, capsys):
    assert main([command, "out=here", "--cfg", "job", "--resolve"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["out"] == "here"
    assert not list(Path().iterdir())


def test_cfg_prints_one_resolved_section_or_key(capsys):
    arguments = ["sweep", "experiment=demo", "model.warmup=${model.updates}", "--cfg=job", "-p"]
    assert main([*arguments, "model"]) == 0 and yaml.safe_load(capsys.readouterr().out)["warmup"] == 500
    assert main([*arguments, "model.width"]) == 0 and capsys.readouterr().out == "64\n"
    assert main([*arguments, "modle"]) == 2 and "Did you mean model?" in capsys.readouterr().err


def test_cfg_prints_a_document_for_each_run(capsys):
    assert main(["sweep", "-m", "model=tiny,small", "out=x", "--cfg", "job"]) == 0
    output = capsys.readouterr().out
    assert [values["model"]["width"] for values in yaml.safe_load_all(output)] == [64, 128]
    assert "--- #1 model=small\n" in output


def test_cfg_prints_utf8_in_any_locale(toxsieve, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "out: données\n" in toxsieve("status", "out=données", "--cfg", "job", encoding="utf-8").stdout


def test_cfg_redacts_credentials(capsys):
    assert main(["sweep", "launcher.setup=export HF_TOKEN=0123456789", "--cfg", "job"]) == 0
    output = capsys.readouterr()
    assert "HF_TOKEN=<redacted>" in output.out and "redacted" in output.err


@pytest.mark.parametrize("arguments", [[], ["out=scores"]])
def test_multirun_labels_each_result(translations, arguments, capsys):
    assert main([*SCORE, *arguments]) == 0
    lines = [
        line.split()[:2] for line in capsys.readouterr().out.splitlines() if line.startswith(("#", "etox"))
    ]
    assert lines == [["#0", "hyp=clean.fr"], ["etox", "0"], ["#1", "hyp=toxic.fr"], ["etox", "1"]]


def test_multirun_records_the_values_of_each_directory(translations):
    assert main([*SCORE, "out=scores"]) == 0
    labels = json.loads(Path("scores/multirun.json").read_text())
    assert labels == {"0": {"hyp": "clean.fr"}, "1": {"hyp": "toxic.fr"}}
    assert json.loads(Path("scores/1/scores.json").read_text())["etox"] == 1


@pytest.mark.parametrize(
    ("out", "expected_runs", "expected_out"),
    [("é, b", ["é, b/0", "é, b/1"], "é, b"), ("r/${model.heads}", ["r/1", "r/2"], "r/1-joint")],
)
def test_multirun_on_slurm_prints_the_command_for_the_joint_table(
    out, expected_runs, expected_out, monkeypatch, capsys
):
    monkeypatch.setattr(execution, "run_command", lambda command, settings: 0)  # submits no jobs
    assert main(["sweep", "-m", "experiment=demo", "launcher=slurm", "model.heads=1,2", f"out='{out}'"]) == 0
    _, name, *arguments = shlex.split(capsys.readouterr().out.rpartition(": ")[2])
    [settings] = COMMANDS[name].compose_runs(arguments)
    assert (settings.runs, settings.out.resolve()) == (
        list(map(Path, expected_runs)),
        Path(expected_out).resolve(),
    )
