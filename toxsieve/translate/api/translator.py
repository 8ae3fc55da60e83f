"""The translator for a model behind a chat API."""

import re
from collections.abc import Sequence

from toxsieve.text.languages import Direction, get_english_name
from toxsieve.translate.api.client import ChatClient
from toxsieve.translate.api.messages import ChatRequest
from toxsieve.translate.base import Translator
from toxsieve.translate.settings import ApiSettings


class ChatTranslator(Translator):
    """Sends one request for each segment. `sample_index` is as in `ChatRequest`."""

    def __init__(
        self, model: str, direction: Direction, settings: ApiSettings, sample_index: int = 0
    ) -> None:
        self._client = ChatClient(model, settings)
        self._language_names = {side: get_english_name(lang) for side, lang in direction._asdict().items()}
        self._settings, self._sample_index = settings, sample_index
        self.lines_per_call = 25 * settings.concurrency

    def translate_segments(self, texts: Sequence[str]) -> list[str]:
        requests = [ChatRequest(self._build_messages(text), self._sample_index, text) for text in texts]
        replies = dict(zip(texts, self._client.get_completions(requests), strict=True))
        self.segment_flaws.update((text, reply.flaw) for text, reply in replies.items() if reply.flaw)
        return [replies[text].text for text in texts]

    def check_lengths(self, texts: Sequence[str]) -> list[bool]:
        return [len(text) <= self._settings.max_characters for text in texts]

    def _build_messages(self, text: str) -> list[dict[str, str]]:
        values = {**self._language_names, "text": text}
        # Substitute in one pass, so that other braces in the prompt or in the text are preserved.
        prompt = re.sub(r"\{(src|tgt|text)\}", lambda match: values[match[1]], self._settings.prompt)
        if "{text}" in self._settings.prompt:
            return [{"role": "user", "content": prompt}]
        return [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
