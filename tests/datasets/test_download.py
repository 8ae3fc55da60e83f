"""Downloads, against a loopback server with the publishers' layouts and synthetic content."""

import json
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from tests.archives import build_zip
from tests.mirror import build_tar, serve_mirror
from toxsieve.core import retries
from toxsieve.datasets import catalog, download
from toxsieve.datasets.public_corpora import get_tatoeba_resource
from toxsieve.errors import UserError

TATOEBA_PATH = "www.manythings.org/anki/fra-eng.zip"
TATOEBA_TEXT = "Hi.\tSalut.\n" * 50


@pytest.fixture
def mock_server(monkeypatch):
    monkeypatch.setattr(retries, "INITIAL_BACKOFF_SECONDS", 0.001)
    files = {TATOEBA_PATH: build_zip({"fra.txt": TATOEBA_TEXT, "_about.txt": "credits"})}
    with serve_mirror(files, monkeypatch) as server:
        yield server


def fetch_tatoeba(data_directory, lang="fra_Latn"):
    return get_tatoeba_resource(data_directory, lang).ensure_downloaded()


def test_download_retries_resumes_and_is_cached(mock_server, tmp_path):
    mock_server.failures = [503, "truncate", "truncate"]
    for _ in range(2):
        assert fetch_tatoeba(tmp_path).read_text() == TATOEBA_TEXT
    assert [byte_range for _, byte_range in mock_server.requests] == [None, None, "bytes=20-", "bytes=40-"]
    assert len(json.loads((tmp_path / "downloads/fra-eng.zip.source.json").read_text())["sha256"]) == 64


@pytest.mark.parametrize("failures", [["truncate"] * 8, ["truncate", 416]], ids=["progress", "bad range"])
def test_download_recovers_from_transient_failures(mock_server, tmp_path, failures):
    mock_server.failures = list(failures)
    assert fetch_tatoeba(tmp_path).read_text() == TATOEBA_TEXT
    assert len(mock_server.requests) == len(failures) + 1


def test_download_waits_for_retry_after(mock_server, tmp_path):
    mock_server.failures = [(429, "0.3"), (503, "not a delay")]
    start_time = time.monotonic()
    assert fetch_tatoeba(tmp_path).read_text() == TATOEBA_TEXT
    assert time.monotonic() - start_time >= 0.3


def test_retry_after_above_limit_fails_immediately_and_keeps_partial_file(mock_server, tmp_path):
    mock_server.failures = ["truncate", (429, "86400")]
    with pytest.raises(UserError, match=r"Retry-After of 86400 s\. The limit is 900 s"):
        fetch_tatoeba(tmp_path)
    assert fetch_tatoeba(tmp_path).read_text() == TATOEBA_TEXT
    assert [byte_range for _, byte_range in mock_server.requests] == [None, "bytes=20-", "bytes=20-"]


def test_concurrent_callers_share_one_download(mock_server, tmp_path):
    with ThreadPoolExecutor(4) as executor:
        assert {path.read_text() for path in executor.map(fetch_tatoeba, [tmp_path] * 4)} == {TATOEBA_TEXT}
    assert len(mock_server.requests) == 1


def test_download_restarts_if_remote_file_changed(mock_server, tmp_path):
    mock_server.failures = ["truncate", *[503] * 4]
    with pytest.raises(UserError, match="503"):
        fetch_tatoeba(tmp_path)
    mock_server.files[TATOEBA_PATH] = build_zip({"fra.txt": "Run.\tCours.\n" * 50})
    assert fetch_tatoeba(tmp_path).read_text() == "Run.\tCours.\n" * 50


def test_download_error_names_url_and_destination(mock_server, tmp_path):
    with pytest.raises(UserError, match=rf"spa-eng\.zip.*save it as {tmp_path}/downloads/spa-eng\.zip"):
        fetch_tatoeba(tmp_path, "spa_Latn")
    (tmp_path / "downloads/spa-eng.zip").write_bytes(build_zip({"spa.txt": "Hi.\tHola.\n"}))
    assert fetch_tatoeba(tmp_path, "spa_Latn").is_file() and len(mock_server.requests) == 1


def test_unwritable_data_directory_raises_user_error(mock_server, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="choose another data="):
        fetch_tatoeba(tmp_path / "file")


def test_invalid_file_is_renamed_and_not_used(mock_server, tmp_path):
    resource = catalog.get_hatecheck_resource(tmp_path, "eng_Latn")
    mock_server.files[resource.url.removeprefix("https://")] = b"<html>Sign in</html>"
    with pytest.raises(UserError, match=r"\.csv\.rejected does not have the expected content"):
        resource.ensure_downloaded()
    assert not resource.path.exists()


@pytest.mark.parametrize(
    "body",
    [
        b"<html>Sign in</html>",
        build_zip({"other.txt": "a\tb"}),
        build_tar({"fra.txt": b"a\tb", "../../../out": b"x"}),
    ],
    ids=["HTML page", "wrong member", "path traversal"],
)
def test_invalid_archive_leaves_no_data(mock_server, tmp_path, body):
    mock_server.files[TATOEBA_PATH] = body
    with pytest.raises(UserError, match=r"fra-eng\.zip"):
        fetch_tatoeba(tmp_path / "data")
    assert not (tmp_path / "data/tatoeba/fra.txt").exists() and not (tmp_path / "out").exists()


def test_extraction_error_without_message_is_named_by_type(tmp_path, monkeypatch):
    # zipfile raises a bare EOFError if the file is truncated after it has read the central directory.
    monkeypatch.setattr(zipfile.ZipFile, "extractall", Mock(side_effect=EOFError))
    (tmp_path / "a.zip").write_bytes(build_zip({"fra.txt": TATOEBA_TEXT}))
    with pytest.raises(UserError, match=r"Cannot extract .*a\.zip \(EOFError\)"):
        download.extract_archive(tmp_path / "a.zip", tmp_path)


def test_extraction_error_names_size_and_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_EXTRACTED_BYTES", 1000)
    (tmp_path / "a.zip").write_bytes(build_zip({"fra.txt": "a" * 1001}))
    with pytest.raises(UserError, match="extracts to 1,001 bytes, above the limit of 1,000"):
        download.extract_archive(tmp_path / "a.zip", tmp_path)
    assert not (tmp_path / "fra.txt").exists()


def test_scratch_directory_of_killed_extraction_is_removed(mock_server, tmp_path):
    script = (
        "import os, sys; from toxsieve.datasets import download, public_corpora; "
        "download.extract_archive = lambda *_: os.kill(os.getpid(), 9); "
        "public_corpora.get_tatoeba_resource(sys.argv[1], 'fra_Latn').ensure_downloaded()"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -9
    assert any(path.is_dir() for path in (tmp_path / "downloads").iterdir())
    assert fetch_tatoeba(tmp_path).is_file()
    assert not any(path.is_dir() for path in (tmp_path / "downloads").iterdir())
