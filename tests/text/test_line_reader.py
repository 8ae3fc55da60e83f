import bz2
import gzip
import io
import lzma
import pickle
from compression import zstd
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.errors import UserError
from toxsieve.text import line_reader
from toxsieve.text.encodings import resolve_encoding
from toxsieve.text.line_reader import MAX_CHUNK_BYTES, LineReader, read_lines
from toxsieve.text.lines import MAX_LINE_BYTES, Lines
from toxsieve.text.streams import open_decompressed

LINE_LISTS = st.lists(st.text("ab é\t\r\u3000\u2028\x85\xa0語", max_size=5))


def read_in_chunks(path, encoding=()):
    with open_decompressed(path) as stream:
        return [
            line
            for chunk, numbers in LineReader(stream, str(path), resolve_encoding(path, encoding))
            for line in chunk().strip_cr_and_bom().validate_utf8(str(path), numbers, False)[0].to_strings()
        ]


@pytest.fixture(params=[read_lines, read_in_chunks])
def read_content(request, tmp_path):
    """Each test runs with both readers, which must have the same rules."""

    def write_and_read(data, name="text", **options):
        (tmp_path / name).write_bytes(data)
        return request.param(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    "data", [b"a\n\nb\n", b"a\r\n\r\nb\r\n", b"\xef\xbb\xbfa\n\nb", b"a\n\n\xef\xbb\xbfb\r\n", b"a\n\nb\r"]
)
def test_read_lines_strips_bom_and_line_terminators(read_content, data):
    assert read_content(data) == ["a", "", "b"]


def test_unicode_line_separators_do_not_split_lines(read_content):
    line = "a\rb\u2028c\u2029d\x85e\x0bf\x0cg"
    assert read_content(f"{line}\n".encode()) == [line]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_compression_is_detected_by_content_and_truncation_is_reported(read_content, compress):
    assert read_content(compress(b"a\n") + compress(b"b\n"), "misnamed.gz") == ["a", "b"]
    with pytest.raises(UserError, match="text is truncated or corrupt"):
        read_content(compress(b"".join(b"line %d\n" % n for n in range(20_000)))[:-5])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "gb18030"])
def test_encoding_is_applied_if_specified_and_never_guessed(read_content, encoding):
    data = "a\r\ncafé\r\n".encode(encoding)
    assert read_content(data, encoding=encoding) == ["a", "café"]
    with pytest.raises(UserError, match=r"Save (it|the file) as UTF-8"):
        read_content(data)


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"a\nb\n\xff\n", "utf-8", "text, line 3"),
        (b"a\rb\r\xff\r", "utf-8", "text, line 3"),
        (b"no byte order mark", "utf-16", "cannot be decoded"),
        (b"a\n\x81\n", "cp1252", "text, line 2"),
        ("plain text\n".encode("utf-16-le"), "utf-8", "encoding="),
        (b"{\\rtf1\\ansi twit}", "utf-8", "Save it as plain text"),
        (b"PK\3\4\x14\0", "utf-8", "Save it as plain text"),
    ],
)
def test_undecodable_or_binary_input_is_rejected(read_content, data, encoding, message):
    with pytest.raises(UserError, match=message):
        read_content(data, encoding=encoding)


def test_cr_terminates_lines_in_a_file_without_lf(read_content):
    assert read_content(b"a\rb") == read_content(b"a\rb\r") == ["a", "b"]
    assert read_content(b"line\r" * MAX_LINE_BYTES) == ["line"] * MAX_LINE_BYTES


def test_oversized_line_is_rejected_before_it_is_fully_read(read_content):
    assert len(read_content(b"a\n" + b"x" * MAX_LINE_BYTES)[1]) == MAX_LINE_BYTES
    source = io.BytesIO(b"a\nb\n" + b"x" * 3 * MAX_CHUNK_BYTES)
    stream = io.BufferedReader(source)
    with pytest.raises(UserError, match="big, line 3: longer than"):
        list(LineReader(stream, "big", "utf-8"))
    assert source.tell() < 2 * MAX_CHUNK_BYTES


@given(LINE_LISTS, st.integers(15, 40))
def test_lines_are_independent_of_chunk_size(lines, size):
    data = Lines.from_strings(["first", *lines]).data
    with patch.object(line_reader, "MAX_CHUNK_BYTES", size):
        chunks = list(LineReader(io.BufferedReader(io.BytesIO(data)), "", "utf-8"))
    assert [line for chunk, _ in chunks for line in chunk().to_strings()] == ["first", *lines]
    assert [number for _, line_numbers in chunks for number in line_numbers] == list(range(1, len(lines) + 2))


@given(LINE_LISTS, st.integers(15, 40), st.sampled_from([b"", b"last"]))
def test_chunks_of_an_uncompressed_file_are_pickled_as_byte_ranges(
    tmp_path_factory, lines, size, unterminated_line
):
    path = tmp_path_factory.mktemp("plain") / "text"
    path.write_bytes(data := Lines.from_strings(["secret", "x" * 14] * 3 + lines).data + unterminated_line)
    with patch.object(line_reader, "MAX_CHUNK_BYTES", size), open_decompressed(path) as stream:
        pickles = [pickle.dumps(chunk) for chunk, _ in LineReader(stream, "", "utf-8")]
    assert b"".join(pickle.loads(chunk)().data for chunk in pickles) == (
        data + b"\n" if unterminated_line else data
    )
    assert b"secret" not in pickles[0]


@pytest.mark.parametrize("new_content", [b"", b"a\n" * 50, b"abc\n" * 2])
def test_file_modified_during_reading_is_rejected(tmp_path, new_content):
    (path := tmp_path / "text").write_bytes(b"abc\n" * 50)
    with patch.object(line_reader, "MAX_CHUNK_BYTES", 20), open_decompressed(path) as stream:
        chunk, _ = next(iter(LineReader(stream, "", "utf-8")))
    path.write_bytes(new_content)
    with pytest.raises(UserError, match="changed while it was being read"):
        chunk()


@pytest.mark.parametrize("preceding_line_count", [0, 3, 900_000, 2_500_000])
def test_line_length_limit_applies_at_any_offset(preceding_line_count):
    data = b"a\n" * preceding_line_count + b"x" * (MAX_LINE_BYTES + 1) + b"\nb\n"
    with pytest.raises(UserError, match=f"line {preceding_line_count + 1}: longer than"):
        list(LineReader(io.BufferedReader(io.BytesIO(data)), "", "utf-8"))


def test_chunks_shrink_for_short_lines_but_fit_a_maximum_length_line():
    data = b"a\n" * 2 * MAX_CHUNK_BYTES + b"x" * MAX_LINE_BYTES + b"\nlast"
    chunks = [chunk().data for chunk, _ in LineReader(io.BufferedReader(io.BytesIO(data)), "", "utf-8")]
    assert b"".join(chunks) == data + b"\n"
    assert max(map(len, chunks[1:])) == MAX_LINE_BYTES + 1
