import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.archives import build_zip
from tests.corpus_files import build_parquet, build_po, build_tmx, read_rows, write_file
from toxsieve.errors import UserError
from toxsieve.text.encodings import resolve_encoding
from toxsieve.text.line_reader import read_lines

UTF8_GUARD_MESSAGE = r"is UTF-8 text.*encoding=\[FILE:"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        "a\tthé\n",
        "\ufeffa\tb\n",
        gzip.compress("a\tthé\n".encode()),
        build_zip({"a.en": "café", "a.fr": "thé"}),
        build_parquet([{"en": "a", "fr": "thé".encode()}]),
        json.dumps([{"en": "a", "fr": "thé"}], ensure_ascii=False),
        build_tmx({"en": "a", "fr": "thé"}),
        build_po([("a", "thé")]),
    ],
    ids=["tsv", "bom", "gzip", "zip", "parquet", "json", "tmx", "po"],
)
def test_bare_encoding_rejects_utf8_input(tmp_path, content, encoding):
    with pytest.raises(UserError, match=UTF8_GUARD_MESSAGE):
        read_rows(tmp_path / "corpus", content, encoding=encoding)


@settings(max_examples=20)
@given(st.integers(65_530, 65_540), st.sampled_from(["é", "語", "é" * 2000]))
def test_bare_encoding_rejects_utf8_at_any_offset(tmp_path_factory, offset, text):
    path = write_file(tmp_path_factory.getbasetemp() / "late.txt", "a" * offset + text)
    with pytest.raises(UserError, match=UTF8_GUARD_MESSAGE):
        read_lines(path, resolve_encoding(path, ["cp1252"]))


def test_non_utf8_input_and_per_file_items_use_the_specified_codec(tmp_path):
    for text in ("tea", "Ã© thé"):
        assert read_lines(write_file(tmp_path / "a", text.encode("cp1252")), ["cp1252"]) == [text]
    path = write_file(tmp_path / "a", "é")
    assert read_lines(path, resolve_encoding(path, [f"{path}:cp1252"])) == ["Ã©"]
    assert read_lines(path, ["cp1252", f"{path}:utf-8"]) == ["é"]
