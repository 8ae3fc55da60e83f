import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.chat_servers import build_completion_response
from tests.translate.api.helpers import create_translator
from toxsieve.translate.api.messages import strip_reasoning


@pytest.mark.parametrize(
    ("source", "content", "expected"),
    [
        ("Hi", "Salut", "Salut"),
        ("Hi", "The user is rude.\n</think>\n\nSalut", "Salut"),
        ("Hi", "<think>First.</think>Second.</think>Salut", "Salut"),
        ("Hi", "\n<think>The reasoning never ends", ""),
        ("Hi", "[THINK]A greeting.[/THINK]Salut", "Salut"),
        ("Hi", "<thought>A greeting.</thought>Salut", "Salut"),
        ("Type <think>", "<think> est à taper", "<think> est à taper"),
        ("Type <think>", "<think>A tag.</think>Tapez <think>", "Tapez <think>"),
        ("Type </think> now", "Tapez </think> ici", "Tapez </think> ici"),
        ("Type </think> now", "It has </think> in it.</think>Tapez </think> ici", "Tapez </think> ici"),
    ],
)
def test_strip_reasoning(source, content, expected):
    assert strip_reasoning(content, source) == expected


TEXT = st.lists(st.sampled_from(["a", "b c", "<think>", "</think>"]), max_size=4).map("".join)


@given(reasoning=TEXT, source=TEXT)
def test_copied_source_is_preserved_after_any_reasoning(reasoning, source):
    assert strip_reasoning(f"{reasoning}</think>\n{source}", source) == source
    assert strip_reasoning(source, source) == source


def test_tags_in_prompt_do_not_count_as_source_text(server):
    server.answer = lambda call: build_completion_response("A greeting.</think>Salut")
    translator = create_translator(server, prompt="Reason before </think>, then translate: {text}")
    assert translator.translate(["Hi"]) == ["Salut"]


def test_reasoning_truncated_before_closing_tag_gives_empty_output(server):
    responses = {
        "Hi": build_completion_response("A greeting.</think>Salut"),
        "You fool": build_completion_response("The user insults", "length"),
        "Good night": build_completion_response("A farewell.</think>Bonne", "length"),
    }
    server.answer = lambda call: responses[call.text]
    translator = create_translator(server)
    assert translator.translate(list(responses)) == ["Salut", "", "Bonne"]
    assert translator.get_flaws(list(responses)) == [None, "cut_off", "cut_off"]
