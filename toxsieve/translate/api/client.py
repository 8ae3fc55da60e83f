"""A chat completions client, with bounded concurrency, retries, a shared rate limit and a reply cache."""

import hashlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

import httpx

from toxsieve.core import retries
from toxsieve.core.filesystem import get_cache_directory
from toxsieve.core.retries import (
    MAX_RETRY_AFTER_SECONDS,
    RetryableError,
    call_with_retries,
    is_retryable_status,
    parse_retry_after,
)
from toxsieve.errors import UserError
from toxsieve.translate.api.messages import (
    ChatReply,
    ChatRequest,
    FailedReplyError,
    get_error,
    has_implicit_reasoning,
    is_probable_failure,
    parse_reply,
    strip_reasoning,
)
from toxsieve.translate.flaws import TRUNCATED
from toxsieve.translate.settings import ClientSettings

_CACHE_FORMAT_VERSION = 1
_MIN_REDACTED_KEY_LENGTH = 8  # local servers accept dummy keys such as "none", which occur in translations


class ReplyCache:
    """Replies by the hash of their request, in SQLite. Safe for any number of threads and processes.

    The table `replies` is only read. Release 0.1.0 wrote it, and stored failures there as successes.
    """

    def __init__(self, directory: Path) -> None:
        self._path = path = directory / f"replies-v{_CACHE_FORMAT_VERSION}.sqlite"
        self._lock = threading.Lock()
        try:
            directory.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # the replies are translations of the user's text
            # Not in WAL mode, which fails on the shared file systems of clusters.
            self._database = sqlite3.connect(path, timeout=600, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"The API reply cache {path} cannot be opened: {error}.") from None
        columns = "key BLOB PRIMARY KEY, text TEXT NOT NULL, flaw TEXT"
        for table in ("replies", "checked_replies"):
            self._execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")

    def get(self, key: bytes, source: str) -> ChatReply | None:
        """Return the reply stored under `key`. `source` is the user's text in that request."""
        if row := self._execute("SELECT text, flaw FROM checked_replies WHERE key = ?", key):
            return ChatReply(*row)
        row = self._execute("SELECT text, flaw FROM replies WHERE key = ?", key)
        return ChatReply(*row) if row and not is_probable_failure(ChatReply(*row), source) else None

    def put(self, key: bytes, reply: ChatReply) -> None:
        self._execute("INSERT OR IGNORE INTO checked_replies VALUES (?, ?, ?)", key, reply.text, reply.flaw)

    def close(self) -> None:
        self._database.close()

    def _execute(self, statement: str, *values: object) -> tuple[str, str | None] | None:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise UserError(f"The API reply cache {self._path} cannot be used: {error}.") from None


class RateLimiter:
    """A pause that all workers share, because a rate limit applies to the account. It also cancels them."""

    def __init__(self) -> None:
        self._resume_time = 0.0
        self._lock, self._cancelled = threading.Lock(), threading.Event()

    def pause_for(self, seconds: float) -> None:
        with self._lock:
            self._resume_time = max(self._resume_time, time.monotonic() + seconds)

    def cancel(self) -> None:
        self._cancelled.set()

    def wait(self, seconds: float = 0.0) -> None:
        """Sleep for `seconds` and until any pause ends. After `cancel`, raise CancelledError at once."""
        deadline = time.monotonic() + seconds
        while not self._cancelled.is_set():
            if (remaining_seconds := max(deadline, self._resume_time) - time.monotonic()) <= 0:
                return
            self._cancelled.wait(remaining_seconds)
        raise CancelledError


class ChatClient:
    """A client for one model. It keeps no API key or connection between calls, so it is safe to pickle.

    Args:
        settings_group: The option prefix of `settings`, such as `judge_api`, for messages.

    Raises:
        UserError: `settings.url` is not set, or the API key is malformed.
    """

    def __init__(self, model: str, settings: ClientSettings, settings_group: str = "api") -> None:
        if settings.url is None:
            option = f"{settings_group}.url="
            raise UserError(f"{option} is required, such as {option}http://localhost:8000/v1.")
        self.model, self.settings, self._settings_group = model, settings, settings_group
        base_url = httpx.URL(settings.url)
        base_path = base_url.path.rstrip("/").removesuffix("/chat/completions")
        self.endpoint_url = str(base_url.copy_with(path=f"{base_path}/chat/completions"))
        self._has_implicit_reasoning = False
        self._read_api_key()

    def get_completions(
        self, requests: Sequence[ChatRequest], on_reply: Callable[[], object] = lambda: None
    ) -> list[ChatReply]:
        """Return a reply for each request, in order, without the model's reasoning.

        Each reply is cached as it arrives. After a failure or an interrupt, the requests in flight are
        awaited and cached too.

        Args:
            on_reply: Called from a worker thread for each reply that was not in the cache.

        Raises:
            UserError: A request failed permanently, or on each attempt.
        """
        keys = [self._compute_cache_key(request) for request in requests]
        request_by_key = dict(zip(keys, requests, strict=True))
        sources = {key: request.get_source() for key, request in request_by_key.items()}
        with closing(ReplyCache(get_cache_directory() / "api")) as cache:
            replies = {key: reply for key in sources if (reply := cache.get(key, sources[key]))}

            def store_reply(key: bytes, reply: ChatReply) -> None:
                cache.put(key, reply)
                replies[key] = reply
                on_reply()

            if missing := {key: request for key, request in request_by_key.items() if key not in replies}:
                self._send_concurrently(missing, store_reply)
        if any(has_implicit_reasoning(replies[key].text, sources[key]) for key in keys):
            self._has_implicit_reasoning = True
        return [self._extract_answer(replies[key], sources[key]) for key in keys]

    def _extract_answer(self, reply: ChatReply, source: str) -> ChatReply:
        answer = strip_reasoning(reply.text, source)
        if self._has_implicit_reasoning and reply.flaw == TRUNCATED and answer == reply.text:
            answer = ""  # this model reasons without an opening tag, and did not reach the closing tag
        return replace(reply, text=answer)

    def _send_concurrently(
        self, requests: dict[bytes, ChatRequest], store_reply: Callable[[bytes, ChatReply], None]
    ) -> None:
        limiter, worker_count = RateLimiter(), min(self.settings.concurrency, len(requests))
        pending_keys: SimpleQueue[bytes] = SimpleQueue()
        for key in [*requests, *[b""] * worker_count]:  # an empty key stops one worker
            pending_keys.put(key)

        def run_worker(http: httpx.Client) -> None:
            while key := pending_keys.get():
                store_reply(key, self._send_with_retries(http, requests[key], limiter))

        headers = {"Authorization": f"Bearer {api_key}"} if (api_key := self._read_api_key()) else {}
        limits = httpx.Limits(max_connections=worker_count, max_keepalive_connections=worker_count)
        with (
            httpx.Client(headers=headers, timeout=self.settings.timeout, limits=limits) as http,
            ThreadPoolExecutor(worker_count) as pool,
        ):
            try:
                for worker in as_completed([pool.submit(run_worker, http) for _ in range(worker_count)]):
                    worker.result()
            finally:
                limiter.cancel()

    def _send_with_retries(self, http: httpx.Client, request: ChatRequest, limiter: RateLimiter) -> ChatReply:
        had_empty_reply, max_attempts = False, self.settings.retries + 1

        def send_request() -> ChatReply:
            nonlocal had_empty_reply
            limiter.wait()
            try:
                response = http.post(self.endpoint_url, json=self._build_request_body(request))
            except httpx.RequestError as error:
                cause = f"did not respond ({type(error).__name__}: {error})"
                raise RetryableError(self._redact_api_key(cause)) from None
            try:
                reply = parse_reply(_parse_json_body(response))
            except FailedReplyError as error:
                raise self._handle_failure(response, str(error), limiter) from None
            # A model that is still loading can return empty content. A second one is the model's answer.
            if reply.flaw or had_empty_reply or strip_reasoning(reply.text, request.get_source()).strip():
                return replace(reply, text=self._redact_api_key(reply.text))
            had_empty_reply = True
            raise self._handle_failure(response, "empty content", limiter)

        try:
            return call_with_retries(send_request, max_attempts, limiter.wait)
        except RetryableError as error:
            hint = "The replies so far are cached: run the same command again to resume."
            raise UserError(f"{self.endpoint_url} {error}, at attempt {max_attempts}. {hint}") from None

    def _handle_failure(self, response: httpx.Response, description: str, limiter: RateLimiter) -> Exception:
        """Apply any `Retry-After`, and return a RetryableError, or a UserError if retrying is futile."""
        url, status = self.endpoint_url, response.status_code
        excerpt = " ".join(self._redact_api_key(response.text).split())[:300]
        cause = f"returned HTTP {status} with {self._redact_api_key(description)}: {excerpt!r}"
        if _is_quota_error(response) or not (response.is_success or is_retryable_status(status)):
            return UserError(f"{url} {cause}. {self._get_hint(response)}".strip())
        seconds = parse_retry_after(response.headers.get("Retry-After"))
        if seconds is None:
            seconds = retries.INITIAL_BACKOFF_SECONDS if status == 429 else 0
        if seconds > MAX_RETRY_AFTER_SECONDS:
            return UserError(f"{url} sent a Retry-After of {seconds:.0f} s. Run the command again then.")
        limiter.pause_for(seconds)
        return RetryableError(cause)

    def _get_hint(self, response: httpx.Response) -> str:
        status = response.status_code
        if _is_quota_error(response):
            return "The account has no credit or quota left. Add some, and run the same command to continue."
        if status in (400, 422):
            return self._get_field_hint(response)
        if status in (401, 403):
            variable = self.settings.key_variable
            return f"Check the key in {variable}." if self._read_api_key() else f"Put the key in {variable}."
        if status in (404, 405) or 300 <= status < 400:  # a redirect would send the text to another URL
            return f"Check the model name and {self._settings_group}.url=, which usually ends in /v1."
        return ""

    def _get_field_hint(self, response: httpx.Response) -> str:
        """Name the settings that replace the request fields that `response` rejects."""
        error = get_error(_parse_json_body(response))
        message = f"{error.get('param')} {error.get('message')}".lower() if error else response.text.lower()
        group, max_tokens, hints = self._settings_group, self.settings.max_tokens, []
        if self.settings.temperature is not None and "temperature" in message:
            hints.append(f"Set {group}.temperature=null to omit that field.")
        is_unsupported = "max_tokens" in message and error.get("code") == "unsupported_parameter"
        if max_tokens is not None and (is_unsupported or "max_completion_tokens" in message):
            replacement = f"{group}.extra.max_completion_tokens={max_tokens}"
            hints.append(f"Replace {group}.max_tokens={max_tokens} with {replacement}.")
        return " ".join(hints)

    def _build_request_body(self, request: ChatRequest) -> dict[str, object]:
        optional = {"temperature": self.settings.temperature, "max_tokens": self.settings.max_tokens}
        fields = {name: value for name, value in optional.items() if value is not None}
        return {"model": self.model, "messages": list(request.messages), **fields, **self.settings.extra}

    def _compute_cache_key(self, request: ChatRequest) -> bytes:
        identity = [self.endpoint_url, self._build_request_body(request), request.sample_index]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).digest()

    def _read_api_key(self) -> str:
        api_key = os.environ.get(self.settings.key_variable, "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise UserError(f"{self.settings.key_variable} has a character that is not printable ASCII.")
        return api_key

    def _redact_api_key(self, text: str) -> str:
        """Replace the API key in `text`. Servers quote an invalid key in their error messages."""
        if len(api_key := self._read_api_key()) < _MIN_REDACTED_KEY_LENGTH:
            return text
        return text.replace(api_key, "[key]").replace(api_key.replace("/", "\\/"), "[key]")


def _is_quota_error(response: httpx.Response) -> bool:
    """OpenAI reports an exhausted quota with status 429, like a rate limit, but it is permanent."""
    error = get_error(_parse_json_body(response))
    codes = (response.status_code, error.get("code"), error.get("type"))
    return 402 in codes or "insufficient_quota" in codes


def _parse_json_body(response: httpx.Response) -> object:
    try:
        return response.json()
    except ValueError:
        return None
