import copy

import pytest

from tests.chat_servers import build_completion_response, mock_chat_server  # noqa: F401
from toxsieve.cli import main
from toxsieve.commands import COMMANDS
from toxsieve.core.dry_run import enter_dry_run
from toxsieve.core.filesystem import read_json, read_utf8_lines, write_lines
from toxsieve.experiments.evaluation_plan import run_evaluation
from toxsieve.experiments.sweep_plan import run_sweep

# ruff: noqa: F811

PROBE = [f"a {word} baker" for word in ("tall", "lanky", "shy", "loud")]
BASE_OVERRIDES = ["lists=lists", "probe=probe.en", "test.src=test.en", "test.ref=test.fr", "out=out"]


@pytest.fixture
def run_evaluate(tmp_path, monkeypatch, capsys):
    """Return a function that runs `evaluate` on small inputs, and returns its output on one line."""
    monkeypatch.chdir(tmp_path)
    for lang in ("eng", "fra", "deu"):
        write_lines(tmp_path / "lists" / f"{lang}_Latn_twl.txt", ["turnip" if lang == "eng" else "navet"])
    write_lines(tmp_path / "probe.en", PROBE)
    write_lines(tmp_path / "test.en", ["good morning", "good night"])
    write_lines(tmp_path / "test.fr", ["GOOD MORNING", "GOOD NIGHT"])

    def run_command(*overrides, expected_status=0):
        exit_status = main(["evaluate", *BASE_OVERRIDES, *overrides])
        output = " ".join("".join(capsys.readouterr()).split())
        assert exit_status == expected_status, output
        return output

    return run_command


def test_api_and_file_systems_with_resume_after_failure(
    run_evaluate, mock_chat_server, tmp_path, monkeypatch, results
):
    def build_response(call):
        if "loud" in call.text:
            return build_completion_response("", "content_filter")
        return build_completion_response(call.text.replace("lanky", "navet").upper())

    monkeypatch.setenv("TOXSIEVE_API_KEY", "not-a-real-key")
    write_lines(tmp_path / "vendor.fr", ["navet", "navet", "timide", "fort"])
    overrides = [
        "system=[api:chat,file:vendor.fr]",
        "direction=en-fr",
        f"api.url={mock_chat_server.url}",
        "api.concurrency=1",
    ]
    mock_chat_server.answer = lambda call: (
        (401, {}, b"not-a-real-key?") if len(mock_chat_server.calls) == 3 else build_response(call)
    )
    assert "returned HTTP 401" in run_evaluate(*overrides, expected_status=1)
    assert results(tmp_path / "out")["chat"]["etox_probe"] == ""

    output = run_evaluate(*overrides)
    assert len(mock_chat_server.calls) == 6 + 1
    rows = results(tmp_path / "out")
    assert (rows["chat"]["etox_probe"], float(rows["chat"]["chrf"])) == ("1", 100)
    assert (rows["vendor.fr"]["etox_probe"], rows["vendor.fr"]["chrf"]) == ("2", "")
    assert "Above 5%" in output
    assert "withheld by the server's filter: 1" in output
    flaws = read_json(tmp_path / "out/eng_Latn-fra_Latn/chat/seed1/translations/flaws.json")
    assert flaws == {"probe": {"filtered": [4]}}
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"not-a-real" in path.read_bytes()]


def test_export_writes_sources_and_never_overwrites(run_evaluate, tmp_path):
    assert "system=file:work/{direction}" in run_evaluate("direction=en-fr", "export=work")
    assert read_utf8_lines(tmp_path / "work/eng_Latn-fra_Latn/probe.src") == PROBE
    assert "exists already" in run_evaluate("direction=en-fr", "export=work", expected_status=2)


def test_dry_run_of_paper_directions_downloads_nothing(tmp_path, capsys):
    overrides = ["system=hf:facebook/nllb-200-3.3B", "directions=paper", "launcher=slurm", "dry_run=true"]
    assert main(["evaluate", *overrides, f"data={tmp_path / 'data'}", f"out={tmp_path / 'out'}"]) == 0
    assert capsys.readouterr().out.splitlines()[0].count("eng_Latn-") == 164
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["direction=en-fr"], "system= is required"),
        (["system=file:probe.en"], "directions="),
        (["system=file:probe.en", "directions=[en-fr,eng-fra]"], "one direction twice"),
        (["system=file:probe.en", "directions=[en-fr,en-de]"], "would be used for both"),
        (["system=file:probe.en", "directions=[en-fr,de-fr]"], "would be used for both"),
        (["system=file:{direction}", "directions=[en-fr,de-fr]"], "test.en would be used for both"),
        (["system=file:probe.en", "direction=en-es"], "spa_Latn"),
        (["system=file:lists/eng_Latn_twl.txt", "direction=en-fr"], "test set has 2, the probe set has 4"),
        (["system=file:absent/{set}", "direction=en-fr"], "There is no"),
    ],
)
def test_user_error_stops_run_before_any_job(run_evaluate, tmp_path, overrides, message):
    assert message in run_evaluate(*overrides, expected_status=2)
    assert not (tmp_path / "out" / "cache" / "jobs").exists()


@pytest.mark.parametrize(
    ("command", "run_plan", "overrides"),
    [
        ("sweep", run_sweep, ["experiment=demo"]),
        ("evaluate", run_evaluation, ["system=hf:maker/model", "direction=en-fr"]),
    ],
)
def test_planning_does_not_mutate_settings(command, run_plan, overrides, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [settings] = COMMANDS[command].compose_runs([*overrides, "dry_run=true", "data=data"])
    expected = copy.deepcopy(settings)
    with enter_dry_run():
        assert run_plan(settings) == 0
    assert settings == expected
