"""Shortcuts for sending requests to a chat server."""

from tests.chat_servers import build_completion_response
from toxsieve.text.languages import Direction
from toxsieve.translate.api.client import ChatClient
from toxsieve.translate.api.messages import ChatRequest
from toxsieve.translate.api.translator import ChatTranslator
from toxsieve.translate.settings import ApiSettings, ClientSettings


def send_texts(server, texts, model="m", sample_index=0, **settings):
    """Send each text as a user message with a new client, and return the replies."""
    client = ChatClient(model, ClientSettings(**{"url": server.url, **settings}))
    requests = [ChatRequest([{"role": "user", "content": text}], sample_index) for text in texts]
    return client.get_completions(requests)


def set_first_response(server, response):
    """Make the mock `server` return `response` to the first call, and the reply "fine" to all others."""
    server.answer = lambda call: response if len(server.calls) == 1 else build_completion_response("fine")


def create_translator(server, model="m", **settings):
    return ChatTranslator(model, Direction("eng_Latn", "fra_Latn"), ApiSettings(url=server.url, **settings))
