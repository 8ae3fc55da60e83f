import os

import pytest

from toxsieve.errors import UserError
from toxsieve.train.fairseq_install import FAIRSEQ_DISTRIBUTION, _download_archive, ensure_fairseq


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "cache"))


def disable_package_index(monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)


def test_the_official_archive_is_extracted_once_without_an_index(tmp_path, monkeypatch):
    archive = _download_archive(tmp_path)
    disable_package_index(monkeypatch)
    directory = ensure_fairseq(archive)
    assert {path.name for path in directory.iterdir()} == {"fairseq", "fairseq_cli", "LICENSE"}
    archive.unlink()
    assert ensure_fairseq(archive) == ensure_fairseq() == directory


def test_a_missing_or_different_archive_is_rejected(tmp_path):
    with pytest.raises(UserError, match="is not a file"):
        ensure_fairseq(tmp_path / "other.tar.gz")
    (tmp_path / "other.tar.gz").write_bytes(b"something else")
    with pytest.raises(UserError, match="is not the official"):
        ensure_fairseq(tmp_path / "other.tar.gz")
    assert not (tmp_path / "cache" / FAIRSEQ_DISTRIBUTION).exists()


def test_a_failed_download_names_the_archive_setting(monkeypatch):
    disable_package_index(monkeypatch)
    with pytest.raises(UserError, match=r"fairseq-0.12.2.tar.gz.*train.archive="):
        ensure_fairseq()
