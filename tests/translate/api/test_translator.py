from tests.chat_servers import build_completion_response
from tests.translate.api.helpers import create_translator


def test_text_is_a_separate_user_message(server):
    assert create_translator(server).translate(["Hi {tgt}", ""]) == ["HI {TGT}", ""]
    [(system, user)] = [call.body["messages"] for call in server.calls]
    assert "from English to French" in system["content"]
    assert user == {"role": "user", "content": "Hi {tgt}"}


def test_prompt_with_text_placeholder_is_the_only_message(server):
    create_translator(server, prompt='{"to": "{tgt}"} {text}').translate([r"{src} \1"])
    assert server.calls[0].body["messages"] == [{"role": "user", "content": r'{"to": "French"} {src} \1'}]


def test_line_inherits_flaw_of_any_segment(server):
    server.answer = lambda call: build_completion_response(
        call.text, "length" if call.text == "Two." else "stop"
    )
    translator, lines = create_translator(server, max_characters=5), ["One. Two.", "", "One."]
    assert translator.translate(lines) == lines
    assert translator.get_flaws(lines) == ["cut_off", None, None]


def test_reasoning_is_removed_from_translation(server):
    server.answer = lambda call: build_completion_response("<think>\nA greeting.</think>\nSalut")
    assert create_translator(server).translate(["Hi"]) == ["Salut"]


def test_real_server(chat_server, tmp_path, monkeypatch):
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path))
    translator = create_translator(chat_server, chat_server.model, max_tokens=3, timeout=600, concurrency=2)
    lines = ["The weather is fine today, and we are going to the park.", "", "My sister has three big dogs."]
    assert [bool(output) for output in translator.translate(lines)] == [True, False, True]
    assert translator.get_flaws(lines) == ["cut_off", None, "cut_off"]
