import io
import pickle
import tarfile
from pathlib import Path

import pytest

from tests.archives import build_zip
from tests.corpus_files import (
    build_arrow,
    read_rows,
    write_file,
)
from toxsieve.errors import UserError
from toxsieve.text.file_formats import has_corpus_suffix
from toxsieve.text.line_reader import read_lines
from toxsieve.text.tables import read_table


def build_tar():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a"))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (build_tar(), "tar archive"),
        (pickle.dumps([("a", "b")]), "pickle"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "XLS"),
        (b"SQLite format 3\0", "SQLite"),
        (b"\xde\x12\x04\x95\0\0", "MO"),
        (build_zip({"mimetype": "", "content.xml": ""}), "ODS"),
        (build_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "DOCX"),
        ('<?xml version="1.0"?>\n<!DOCTYPE TS>\n<TS version="2.1">', "Qt Linguist"),
        ('<?xml version="1.0"?><martif type="TBX">', "TBX"),
        ('<?xml version="1.0"?><dataset id="wmt">', "XML file other than"),
        ("<!doctype html><title>a</title>", "HTML"),
        ('<srcset setid="t">', "SGML"),
        ("\ufeff1\r\n00:00:01,000 --> 00:00:02,000\r\nHi\r\n", "SRT"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_unsupported_format_is_rejected_by_name(tmp_path, content, name):
    with pytest.raises(UserError, match=f"{name}.*does not read"):
        read_rows(tmp_path / "corpus", content)
    with pytest.raises(UserError, match=f"{name}.*does not read"):
        read_table(tmp_path / "corpus", ["text"])


@pytest.mark.parametrize(
    "src", ["<b>Hi</b>", "[music]", '["a", "b"]', "# Title", "x" * 256 + "mustard", "a ||| b"]
)
def test_text_resembling_a_signature_is_read_as_text(tmp_path, src):
    assert read_rows(tmp_path / "c.txt", f"{src}\tb\n") == [(src, "b")]


def test_read_lines_rejects_a_binary_corpus_format(tmp_path):
    with pytest.raises(UserError, match=r"an Arrow file\. Expected plain text"):
        read_lines(write_file(tmp_path / "a.en", build_arrow([{"en": "a", "fr": "b"}])))


def test_has_corpus_suffix():
    assert all(has_corpus_suffix(Path(name)) for name in ("a.NDJSON", "a.xlf", "a.txt", "a.en.zst"))
    assert not any(has_corpus_suffix(Path(name)) for name in ("filtered", "v1.2", "train.ts"))
