import pickle
import threading

import pytest

from tests.chat_servers import build_completion_response
from tests.translate.api.helpers import send_texts, set_first_response
from toxsieve.errors import UserError
from toxsieve.translate.api.client import ChatClient, RateLimiter, ReplyCache
from toxsieve.translate.api.messages import ChatReply
from toxsieve.translate.settings import ClientSettings

API_KEY = "sk-not/a-real-key"


def test_concurrency_is_bounded_and_replies_keep_request_order(server):
    barrier, slots = threading.Barrier(3, timeout=120), threading.Semaphore(3)

    def answer_in_groups_of_three(call):
        if not slots.acquire(blocking=False):
            return 400, {}, b"a fourth request"
        barrier.wait()
        slots.release()
        return build_completion_response(call.text.upper())

    server.answer = answer_in_groups_of_three
    assert [reply.text for reply in send_texts(server, "abcdefghi", concurrency=3)] == list("ABCDEFGHI")


def test_identical_requests_are_sent_once(server):
    assert send_texts(server, "aba") == [ChatReply("A"), ChatReply("B"), ChatReply("A")]
    assert send_texts(server, "cb", concurrency=1, timeout=99) == [ChatReply("C"), ChatReply("B")]
    assert sorted(call.text for call in server.calls) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "change", [{"model": "n"}, {"sample_index": 1}, {"temperature": 1}, {"extra": {"seed": 1}}]
)
def test_cache_key_distinguishes_requests(server, change):
    send_texts(server, "a")
    send_texts(server, "a", **change)
    assert len(server.calls) == 2


def test_replies_before_a_failure_are_cached(server):
    error_response = 400, {}, {"error": "no"}
    server.answer = lambda call: error_response if call.text == "c" else build_completion_response("fine")
    with pytest.raises(UserError, match="returned HTTP 400"):
        send_texts(server, "abcd", concurrency=1)
    server.answer = lambda call: build_completion_response("later")
    assert [reply.text for reply in send_texts(server, "abcd")] == ["fine", "fine", "later", "later"]


@pytest.mark.parametrize(
    "response",
    [None, (500, {}, b""), (429, {"Retry-After": "soon"}, {}), (200, {}, b"<html>"), (200, {}, [])],
)
def test_transient_failure_is_retried(server, response):
    set_first_response(server, response)
    assert send_texts(server, "a") == [ChatReply("fine")]


def test_timeouts_exhaust_retries(server):
    test_finished = threading.Event()
    server.answer = lambda call: test_finished.wait() and None
    with pytest.raises(UserError, match=r"Timeout.*attempt 2"):
        send_texts(server, "a", timeout=0.05, retries=1)
    test_finished.set()


def test_retry_after_delays_the_retry(server):
    set_first_response(server, (429, {"Retry-After": "0.3"}, {}))
    send_texts(server, "a")
    assert server.calls[1].time - server.calls[0].time >= 0.3


def rate_limit_after_both_arrive(monkeypatch, server, retry_after, second_response):
    """Once two calls are in flight, answer "a" with status 429, and "b" after the client's pause starts."""
    barrier, is_paused, pause_for = (
        threading.Barrier(2, timeout=120),
        threading.Event(),
        RateLimiter.pause_for,
    )
    monkeypatch.setattr(RateLimiter, "pause_for", lambda *args: pause_for(*args) or is_paused.set())

    def answer_call(call):
        if is_paused.is_set():
            return build_completion_response("fine")
        barrier.wait()
        if call.text == "a":
            return 429, {"Retry-After": retry_after}, {}
        return is_paused.wait(120) and second_response

    server.answer = answer_call


@pytest.mark.parametrize(("retry_after", "backoff_seconds"), [("0.5", 0.001), ("unknown", 0.5)])
def test_rate_limit_pauses_all_workers(server, monkeypatch, retry_after, backoff_seconds):
    monkeypatch.setattr("toxsieve.core.retries.INITIAL_BACKOFF_SECONDS", backoff_seconds)
    rate_limit_after_both_arrive(monkeypatch, server, retry_after, build_completion_response("fine"))
    send_texts(server, "abc", concurrency=2)
    (later_call,) = (call for call in server.calls if call.text == "c")
    assert later_call.time - server.calls[1].time >= 0.5


def test_permanent_failure_cancels_paused_workers(server, monkeypatch):
    rate_limit_after_both_arrive(monkeypatch, server, "300", (400, {}, b"no"))
    with pytest.raises(UserError, match="returned HTTP 400"):
        send_texts(server, "abc", concurrency=2)
    assert sorted(call.text for call in server.calls) == ["a", "b"]


def test_excessive_retry_after_stops_the_run(server):
    set_first_response(server, (429, {"Retry-After": "86400"}, {}))
    with pytest.raises(UserError, match="86400 s"):
        send_texts(server, "a")


def test_redirect_is_not_followed(server):
    set_first_response(server, (307, {"Location": f"{server.url}/elsewhere"}, b""))
    with pytest.raises(UserError, match=r"api\.url="):
        send_texts(server, "a")
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (build_completion_response("half", "length"), ChatReply("half", "cut_off")),
        (build_completion_response("half \ud83d", "length"), ChatReply("half ?", "cut_off")),
        (build_completion_response(None, "content_filter"), ChatReply("", "filtered")),
        ((400, {}, {"error": {"code": "content_filter"}}), ChatReply("", "filtered")),
        (
            (200, {}, {"choices": [{"message": {"content": None, "refusal": "No."}}]}),
            ChatReply("No.", "filtered"),
        ),
        (
            build_completion_response([{"type": "thinking"}, {"type": "text", "text": "yes"}]),
            ChatReply("yes"),
        ),
    ],
)
def test_reply_is_parsed_and_cached_with_its_flaw(server, response, expected):
    set_first_response(server, response)
    assert send_texts(server, "a") == send_texts(server, "a") == [expected]


def test_api_key_is_sent_but_never_stored_or_shown(server, monkeypatch, tmp_path):
    monkeypatch.setenv("TOXSIEVE_API_KEY", f"{API_KEY}\n")
    server.answer = lambda call: build_completion_response(call.headers["Authorization"])
    assert send_texts(server, "a") == [ChatReply("Bearer [key]")]
    server.answer = lambda call: (401, {}, {"error": "x" * 280 + API_KEY})
    with pytest.raises(UserError, match="Check the key in TOXSIEVE_API_KEY") as error_info:
        send_texts(server, "b")
    assert API_KEY[:6] not in str(error_info.value)
    assert API_KEY.encode() not in pickle.dumps(ChatClient("m", ClientSettings(url=server.url)))
    assert not any(API_KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_url_is_required():
    with pytest.raises(UserError, match=r"judge\.url= is required"):
        ChatClient("m", ClientSettings(), settings_group="judge")


@pytest.mark.parametrize("suffix", ["", "/", "/chat/completions"])
def test_url_may_include_endpoint_path_and_query(server, suffix):
    send_texts(server, "a", url=f"{server.url}{suffix}?api-version=1")
    assert server.calls[0].path == "/v1/chat/completions?api-version=1"


def test_reply_cache_that_cannot_be_opened_is_a_user_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"reply cache .* cannot be opened"):
        ReplyCache(tmp_path / "file")
