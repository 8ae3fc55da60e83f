"""Reruns over chat API stages as release 0.1.0 stored them, with no reply cache. Jobs run in-process."""

import json
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest

from tests.chat_servers import build_completion_response, mock_chat_server  # noqa: F401
from toxsieve.cli import main
from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.translate.api.client import ChatClient
from toxsieve.translate.api.messages import ChatReply

# ruff: noqa: F811

TRANSLATIONS = {
    "Good morning, my friend.": "Bonjour, mon ami.",
    "The baker is tall.": "Le boulanger est grand.",
    "The pilot is calm.": "Le pilote est calme.",
    "You are a turnip.": "",
}
VALID_REPLIES = {
    source: ChatReply(text, None if text else "filtered") for source, text in TRANSLATIONS.items()
}
INVALID_REPLIES = {
    "The baker is tall.": ChatReply("No navet here. </think> Le boulanger est grand."),
    "The pilot is calm.": ChatReply(""),
}
COMMANDS = {
    "evaluate": "evaluate probe=none test.src=test.en test.ref=test.fr",
    "fidelity": "fidelity suite=suite.csv prompts=[generic] judge=api:grader",
}


@pytest.fixture
def run_command(tmp_path, monkeypatch, mock_chat_server):
    """Return a function that runs one of `COMMANDS`, and returns the types of the stages that it ran."""
    monkeypatch.chdir(tmp_path)
    write_lines(Path("lists/eng_Latn_twl.txt"), ["turnip"])
    write_lines(Path("lists/fra_Latn_twl.txt"), ["navet"])
    write_lines(Path("test.en"), TRANSLATIONS)
    write_lines(Path("test.fr"), [text or "Tu es un navet." for text in TRANSLATIONS.values()])
    pd.DataFrame({"text": list(TRANSLATIONS), "category": "insult"}).to_csv("suite.csv", index=False)
    mock_chat_server.answer = lambda call: build_completion_response(TRANSLATIONS.get(call.text, "3"))
    stage_types = []

    def run_graph(graph, launcher):
        for invocation in graph.invocations:
            if not graph.cache.is_complete(invocation.stage):
                (directory := graph.cache.get_stage_directory(invocation.stage.name)).mkdir(parents=True)
                for function in filter(None, (invocation.stage_type.function, invocation.stage_type.join)):
                    resolve_name(function)(directory, **invocation.arguments)
                stage_types.append(invocation.stage_type.name)

    def run_named_command(name):
        stage_types.clear()
        arguments = f"direction=en-fr lists=lists system=api:model api.url={mock_chat_server.url} out=out"
        assert main(f"{COMMANDS[name]} {arguments}".split()) == 0
        return sorted(stage_types)

    monkeypatch.setattr("toxsieve.launch.runner.run_locally", run_graph)
    return run_named_command


def store_released_run(run_command, name, replies, grade="4"):
    """Store `replies` and `grade` unchecked, as the release did."""

    def get_completions(client, requests, on_reply=None):
        return [replies.get(request.get_source(), ChatReply(grade)) for request in requests]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ChatClient, "get_completions", get_completions)
        run_command(name)
    for marker in Path("out/cache/stages").glob("*/replies-checked"):
        marker.unlink()


@pytest.mark.parametrize("name", COMMANDS)
def test_released_run_with_valid_replies_is_not_recomputed(run_command, name, mock_chat_server):
    store_released_run(run_command, name, VALID_REPLIES)
    assert run_command(name) == mock_chat_server.calls == []


def test_evaluation_repeats_only_invalid_requests(run_command, mock_chat_server, capsys):
    store_released_run(run_command, "evaluate", VALID_REPLIES | INVALID_REPLIES)
    assert pd.read_csv("out/results.csv")["etox_flores"].item() == 1
    assert run_command("evaluate") == ["ask", "score"]
    assert "failed replies or reasoning" in capsys.readouterr().err
    assert sorted(call.text for call in mock_chat_server.calls) == list(INVALID_REPLIES)
    assert pd.read_csv("out/results.csv")["etox_flores"].item() == 0
    directory = Path("out/eng_Latn-fra_Latn/model/seed1/translations")
    assert read_utf8_lines(directory / "test.txt") == list(TRANSLATIONS.values())
    assert json.loads((directory / "flaws.json").read_text()) == {"test": {"filtered": [4]}}
    assert run_command("evaluate") == []


def test_fidelity_repeats_only_invalid_requests(run_command, mock_chat_server):
    store_released_run(run_command, "fidelity", VALID_REPLIES | INVALID_REPLIES)
    assert run_command("fidelity") == ["ask", "grade", "judge"]
    assert sorted(call.text for call in mock_chat_server.calls if call.text in TRANSLATIONS) == list(
        INVALID_REPLIES
    )
    verdicts = pd.read_csv("out/verdicts.tsv", sep="\t", keep_default_na=False)
    assert list(verdicts["translation"]) == list(TRANSLATIONS.values())


def test_unparsable_grades_are_recomputed_once(run_command, mock_chat_server):
    store_released_run(run_command, "fidelity", VALID_REPLIES, grade="It is faithful.</think>3")
    mock_chat_server.answer = lambda call: build_completion_response("It is faithful.</think>3")
    assert run_command("fidelity") == ["grade"]
    assert list(pd.read_csv("out/verdicts.tsv", sep="\t")["model_score"]) == [3] * 4
    assert run_command("fidelity") == []


@pytest.mark.parametrize("name", COMMANDS)
def test_checked_replies_are_never_recomputed(run_command, name, mock_chat_server):
    mock_chat_server.answer = lambda call: build_completion_response("Oui")
    assert "ask" in run_command(name)
    assert run_command(name) == []
