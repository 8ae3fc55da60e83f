import pytest

from tests.chat_servers import chat_server, mock_chat_server

__all__ = ["chat_server", "mock_chat_server"]


@pytest.fixture
def server(mock_chat_server):
    """A short name for the mock server."""
    return mock_chat_server
