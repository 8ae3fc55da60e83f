"""Chat requests and replies: parsing a response, removing reasoning, and detecting failed replies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import regex

from toxsieve.translate.flaws import FILTERED, TRUNCATED

_FLAW_BY_FINISH_REASON = {
    **dict.fromkeys(("", "stop", "eos", "eos_token", "stop_sequence", "end_turn")),
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), TRUNCATED),
    **dict.fromkeys(("content_filter", "refusal", "safety", "sensitive"), FILTERED),
}
"""Any other `finish_reason` is a failure. Some servers omit the field."""
_MODERATION_CODES = ("content_filter", "content_policy_violation", "invalid_prompt", "data_inspection_failed")
_REASONING_DELIMITERS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_CHECKED_MARKER_FILENAME = "replies-checked"
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[^\w}]{0,4}\Z")  # does not match a judge's JSON input
_FINAL_PUNCTUATION = regex.compile(r"\p{P}\W{0,4}\Z")


@dataclass(frozen=True)
class ChatRequest:
    messages: Sequence[dict[str, str]]
    sample_index: int = 0
    """Requests that differ only in this index are sent and cached separately."""
    source: str | None = None
    """The user's text, if the last message also contains a prompt."""

    def get_source(self) -> str:
        return self.messages[-1]["content"] if self.source is None else self.source


@dataclass(frozen=True)
class ChatReply:
    text: str
    flaw: str | None = None
    """`TRUNCATED` if the server stopped at its length limit, `FILTERED` if it withheld the answer."""


class FailedReplyError(Exception):
    """A response has no usable reply. The message is a noun phrase for what it has instead."""


def parse_reply(body: object) -> ChatReply:
    """Return the reply in `body`, a response's parsed JSON.

    Raises:
        FailedReplyError: `body` has an error, an unknown `finish_reason` or null content.
    """
    if (error := get_error(body)) and _is_moderation_error(error):
        return ChatReply("", FILTERED)
    match body:
        case {"choices": [dict(choice), *_]}:
            # Gemini appends a category, as in "content_filter: PROHIBITED_CONTENT".
            finish_reason = str(choice.get("finish_reason") or "").partition(":")[0].lower()
        case _:
            raise FailedReplyError("no completion")
    if finish_reason not in _FLAW_BY_FINISH_REASON:
        raise FailedReplyError(f"finish_reason={finish_reason[:50]!r}")
    if error:
        raise FailedReplyError("an error")
    flaw = _FLAW_BY_FINISH_REASON[finish_reason]
    match choice.get("message"):
        case {"refusal": str(refusal)} | {"content": [{"refusal": str(refusal)}, *_]} if refusal:
            return ChatReply(_replace_lone_surrogates(refusal), FILTERED)
        case {"content": str(text)}:
            return ChatReply(_replace_lone_surrogates(text), flaw)
        case {"content": list(blocks)} if texts := [block["text"] for block in blocks if _is_text(block)]:
            return ChatReply(_replace_lone_surrogates("".join(texts)), flaw)
    if flaw is None:
        raise FailedReplyError("null content")
    return ChatReply("", flaw)


def get_error(body: object) -> dict[str, object]:
    """Return the error object in `body` or in its first choice, or an empty dict."""
    match body:
        case {"error": dict(error)} | {"choices": [{"error": dict(error)}, *_]}:
            return error
    return {}


def _is_moderation_error(error: dict[str, object]) -> bool:
    match error:
        case {"metadata": {"reasons": [_, *_]} | {"error_type": "content_policy_violation" | "refusal"}}:
            return True  # OpenRouter
        case {"message": "Content Exists Risk"}:
            return True  # DeepSeek
    return error.get("code") in _MODERATION_CODES


def _is_text(block: object) -> bool:
    """Return whether a content block has answer text, as opposed to reasoning or other content."""
    if not isinstance(block, dict):
        return False
    return isinstance(block.get("text"), str) and block.get("type", "text") in ("text", "output_text")


def _replace_lone_surrogates(text: str) -> str:
    """JSON allows half of a surrogate pair, as in a reply truncated inside an emoji. UTF-8 does not."""
    return text.encode(errors="replace").decode()


def strip_reasoning(content: str, source: str) -> str:
    """Return the answer in `content`, which is empty if the reasoning is not closed.

    The opening tag is optional, since many chat templates append it to the prompt. The answer keeps as many
    closing tags as `source`, the user's text, contains.
    """
    for opening, closing in _REASONING_DELIMITERS.items():
        literal_count = source.count(closing)
        if content.count(closing) > literal_count:
            return closing.join(content.split(closing)[-literal_count - 1 :]).lstrip()
        if content.lstrip().startswith(opening) and opening not in source:
            return ""
    return content


def has_implicit_reasoning(content: str, source: str) -> bool:
    """Return whether `content` starts with reasoning that has a closing tag and no opening tag."""
    return any(
        content.count(closing) > source.count(closing) and not content.lstrip().startswith(opening)
        for opening, closing in _REASONING_DELIMITERS.items()
    )


def is_probable_failure(reply: ChatReply, source: str) -> bool:
    """Return whether the answer in `reply` is empty or looks truncated, and no flaw explains that.

    This is for replies that release 0.1.0 stored without checking `finish_reason`. A truncated answer is an
    unclosed JSON object, or has fewer bytes than `source` and lacks its final punctuation. The size
    condition exempts languages without such punctuation, such as Thai.
    """
    if reply.flaw:
        return False
    answer = strip_reasoning(reply.text, source).strip()
    if not answer or answer.count("{") - answer.count("}") > max(0, source.count("{") - source.count("}")):
        return True
    lacks_punctuation = bool(_SENTENCE_END.search(source)) and not _FINAL_PUNCTUATION.search(answer)
    return lacks_punctuation and len(answer.encode()) < len(source.encode())


def select_valid_outputs(outputs: Mapping[str, ChatReply], max_characters: int) -> dict[str, ChatReply]:
    """Return those of an unchecked stage's `outputs`, by source line, that need no new translation.

    A line above `max_characters` is never valid: it joins several replies, so a failed one is not visible.
    """
    implicit_reasoning = any(has_implicit_reasoning(reply.text, source) for source, reply in outputs.items())

    def is_valid(source: str, reply: ChatReply) -> bool:
        return not source.strip() or not (
            len(source) > max_characters
            or is_probable_failure(reply, source)
            or strip_reasoning(reply.text, source) != reply.text
            or (implicit_reasoning and reply.flaw == TRUNCATED)
        )

    return {source: reply for source, reply in outputs.items() if is_valid(source, reply)}


def mark_replies_checked(stage_directory: Path) -> None:
    """Record that the replies in `stage_directory` were checked when they were received."""
    (stage_directory / _CHECKED_MARKER_FILENAME).touch()


def has_unchecked_replies(stage_directory: Path) -> bool:
    """Return whether `stage_directory` exists and was not passed to `mark_replies_checked`."""
    return stage_directory.is_dir() and not (stage_directory / _CHECKED_MARKER_FILENAME).exists()
