"""Failed, moderated and rejected requests. The server is a mock, with the response bodies of hosted APIs."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.chat_servers import build_completion_response
from tests.translate.api.helpers import send_texts, set_first_response
from toxsieve.errors import UserError
from toxsieve.translate.api.client import ChatClient
from toxsieve.translate.api.messages import ChatReply, ChatRequest, FailedReplyError, parse_reply
from toxsieve.translate.settings import ClientSettings


def build_error_response(status, **error):
    return status, {}, {"error": error}


FAILURES = {
    "finish_reason='error'": build_completion_response("Bonj", "error"),
    "finish_reason='insufficient_system_resource'": build_completion_response(
        "Bonj", "insufficient_system_resource"
    ),
    "finish_reason='abort'": build_completion_response("", "abort"),
    "finish_reason='tool_calls'": build_completion_response(None, "tool_calls"),
    "null content": build_completion_response(None),
    "null content: .*reasoning": build_completion_response([{"type": "reasoning", "text": "A greeting."}]),
    "an error": (200, {}, {"choices": [{"message": {"content": "Bonj"}, "error": {"code": 502}}]}),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_failed_reply_is_retried_and_not_cached(server, cause):
    server.answer = lambda call: FAILURES[cause]
    with pytest.raises(UserError, match=f"returned HTTP 200 with {cause}.*attempt 3"):
        send_texts(server, "a", retries=2)
    server.answer = lambda call: (
        FAILURES[cause] if len(server.calls) == 4 else build_completion_response("Bonjour")
    )
    assert send_texts(server, "a") == [ChatReply("Bonjour")]
    assert len(server.calls) == 5


@pytest.mark.parametrize("content", ["", " \n", "<think>A greeting."])
def test_empty_content_is_accepted_only_when_it_recurs(server, content):
    set_first_response(server, build_completion_response(content))
    assert send_texts(server, "a") == [ChatReply("fine")]
    server.answer = lambda call: build_completion_response(content)
    assert [reply.text.strip() for _ in range(2) for reply in send_texts(server, "b")] == ["", ""]
    assert [call.text for call in server.calls] == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        *(
            (build_completion_response("Oui", reason), ChatReply("Oui"))
            for reason in (None, "STOP", "eos", "eos_token")
        ),
        (build_completion_response("Ou", "model_length"), ChatReply("Ou", "cut_off")),
        (build_completion_response(None, "length"), ChatReply("", "cut_off")),
    ],
)
def test_nonstandard_finish_reasons(response, expected):
    assert parse_reply(response[2]) == expected


MODERATION_ERROR = {
    "code": 403,
    "message": "Flagged",
    "metadata": {"reasons": ["harassment"], "flagged_input": "b"},
}


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(403, **MODERATION_ERROR),
        (200, {}, {"choices": [{"finish_reason": "error", "error": MODERATION_ERROR}]}),
        build_error_response(403, code=403, metadata={"error_type": "content_policy_violation"}),
        build_error_response(400, code="data_inspection_failed"),
        build_error_response(400, code="invalid_request_error", message="Content Exists Risk"),
        (200, {}, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
    ],
)
def test_moderation_error_marks_reply_filtered_and_run_continues(server, response):
    server.answer = lambda call: (
        response if call.text == "b" else build_completion_response(call.text.upper())
    )
    expected = [ChatReply("A"), ChatReply("", "filtered"), ChatReply("C")]
    assert send_texts(server, "abc") == send_texts(server, "abc") == expected
    assert len(server.calls) == 3


@pytest.mark.parametrize(
    ("response", "hint"),
    [
        (
            build_error_response(403, code=403, metadata={"provider_name": "p"}),
            "Put the key in TOXSIEVE_API_KEY.",
        ),
        (build_error_response(429, code="insufficient_quota"), "run the same command to continue."),
        (
            build_error_response(429, type="insufficient_quota", code=None),
            "run the same command to continue.",
        ),
        (build_error_response(200, code=402), "run the same command to continue."),
        (
            build_error_response(
                400, param="temperature", code="unsupported_value", message="Only 1 is supported."
            ),
            "Set api.temperature=null to omit that field.",
        ),
        ((422, {}, b"`temperature` must be positive"), "Set api.temperature=null to omit that field."),
        (
            build_error_response(
                400, message="'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            ),
            "Replace api.max_tokens=9 with api.extra.max_completion_tokens=9.",
        ),
        (
            build_error_response(400, param="max_tokens", code="unsupported_parameter"),
            "Replace api.max_tokens=9 with api.extra.max_completion_tokens=9.",
        ),
        (build_error_response(400, param="max_tokens", message="Too large"), """Too large"}}'."""),
    ],
)
def test_permanent_error_is_not_retried_and_has_hint(server, response, hint):
    server.answer = lambda call: response
    with pytest.raises(UserError) as error_info:
        send_texts(server, "a", max_tokens=9)
    assert str(error_info.value).endswith(hint)
    assert len(server.calls) == 1


def test_hinted_settings_omit_rejected_fields(server):
    send_texts(server, "a", temperature=None, extra={"max_completion_tokens": 9})
    assert server.calls[0].body.keys() == {"model", "messages", "max_completion_tokens"}


FIELD_NAMES = ["choices", "message", "content", "error", "code", "metadata", "finish_reason", "text", "type"]


@given(
    st.recursive(
        st.none() | st.integers(0, 1) | st.sampled_from(["", "stop", "length", "text"]),
        lambda values: st.lists(values, max_size=2) | st.dictionaries(st.sampled_from(FIELD_NAMES), values),
        max_leaves=8,
    )
)
def test_arbitrary_choice_gives_text_or_failed_reply_error(choice):
    try:
        assert isinstance(parse_reply({"choices": [choice]}).text, str)
    except FailedReplyError as error:
        assert str(error)


def test_released_cache_serves_only_valid_replies(server, tmp_path):
    rows = {
        "Good morning, my friend.": ("Bonjour, l'ami.", None, ChatReply("Bonjour, l'ami.")),
        "A heading": ("Titre", None, ChatReply("Titre")),
        "Good night.": ("ราตรีสวัสดิ์", None, ChatReply("ราตรีสวัสดิ์")),
        '{"translation": "Oui."}': ("4", None, ChatReply("4")),
        "Hello.": ("<think>A greeting.</think>\nSalut.", None, ChatReply("Salut.")),
        "A long sentence.": ("Une", "cut_off", ChatReply("Une", "cut_off")),
        "An insult.": ("", "filtered", ChatReply("", "filtered")),
        "null content": ("", None, ChatReply("new")),
        "interrupted reasoning": ("<think>The user", None, ChatReply("new")),
        "An interrupted answer.": ("Une rép", None, ChatReply("new")),
        '{"translation": "Non."}': ('{"score": 4, "rea', None, ChatReply("new")),
    }
    client = ChatClient("m", ClientSettings(url=server.url))
    (directory := tmp_path / "user-cache/api").mkdir(parents=True)
    with closing(sqlite3.connect(directory / "replies-v1.sqlite")) as database, database:
        database.execute("CREATE TABLE replies (key BLOB PRIMARY KEY, text TEXT NOT NULL, flaw TEXT)")
        for source, (text, flaw, _) in rows.items():
            key = client._compute_cache_key(ChatRequest([{"role": "user", "content": source}]))
            database.execute("INSERT INTO replies VALUES (?, ?, ?)", (key, text, flaw))
    server.answer = lambda call: build_completion_response("new")
    assert (
        send_texts(server, rows) == send_texts(server, rows) == [expected for *_, expected in rows.values()]
    )
    assert sorted(call.text for call in server.calls) == sorted(list(rows)[-4:])
