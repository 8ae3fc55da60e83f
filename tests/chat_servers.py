"""Chat servers on the loopback interface: a real one, and a mock for failures that it cannot produce.

A test module gets the fixtures with `from tests.chat_servers import chat_server, mock_chat_server`.
"""

import json
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download_model_or_skip(name):
    """Return the directory of a model from the Hugging Face hub. Skip the test if the download fails."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.model", "*.txt"])
    except OSError as error:  # any other error is a fault of the environment, which a skip would hide
        pytest.skip(f"{name} cannot be downloaded: {error}")


@pytest.fixture(scope="session")
def chat_server(tmp_path_factory):
    """`transformers serve` with a small model. Has the attributes `url` and `model`."""
    for module in ("transformers", "fastapi", "uvicorn", "openai"):
        pytest.importorskip(module, reason="the real chat server needs transformers[serving]")
    download_model_or_skip(CHAT_MODEL)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    log_path = tmp_path_factory.mktemp("chat_server") / "log"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", CHAT_MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    with log_path.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=stream) as process:
        try:
            for _ in range(1500):
                assert process.poll() is None, log_path.read_text()
                if _is_healthy(port):
                    break
                time.sleep(0.2)
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}/v1", model=CHAT_MODEL)
        finally:
            process.kill()


def _is_healthy(port):
    try:
        with socket.create_connection(("127.0.0.1", port)):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
    except (OSError, httpx.TransportError):
        return False


def build_completion_response(text, finish_reason="stop"):
    """Return the status, headers and body of a successful response, for `mock_chat_server`."""
    message = {"role": "assistant", "content": text}
    return 200, {}, {"choices": [{"message": message, "finish_reason": finish_reason}]}


class _MockHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = body["messages"][-1]["content"]
        call = SimpleNamespace(path=self.path, headers=self.headers, body=body, text=text, time=time.time())
        self.server.calls.append(call)
        if (response := self.server.answer(call)) is None:
            return
        status, headers, content = response
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def mock_chat_server(tmp_path, monkeypatch):
    """A mock server at `url` that records its `calls`. The client's reply cache starts empty.

    By default it replies with the last message in upper case. To change that, set `answer` to a function that
    takes a call and returns (status, headers, body), or None to drop the connection.
    """
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "user-cache"))
    monkeypatch.delenv("TOXSIEVE_API_KEY", raising=False)
    monkeypatch.setattr("toxsieve.core.retries.INITIAL_BACKOFF_SECONDS", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), _MockHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.calls = []
        server.answer = lambda call: build_completion_response(call.text.upper())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
