from unittest.mock import patch

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from toxsieve.text.lines import Lines, find_line_ends

LINE_LISTS = st.lists(st.text("ab é\t\r\u3000\u2028\x85\xa0語", max_size=5))


@given(LINE_LISTS)
def test_find_blank_and_select_match_string_operations(lines):
    block = Lines.from_strings(lines)
    assert block.find_blank().tolist() == [not line.strip() for line in lines]
    taken = block.select(~block.find_blank())
    assert taken.to_strings() == [line for line in lines if line.strip()]
    assert np.array_equal(taken.ends, Lines.from_bytes(taken.data).ends)


def test_find_blank_covers_all_unicode_whitespace():
    assert Lines.from_strings(chr(code) for code in range(0x3100) if chr(code).isspace()).find_blank().all()


UTF8_BOUNDARY_BYTES = b"a\n\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"


@given(
    st.lists(
        st.sampled_from([*(bytes([byte]) for byte in UTF8_BOUNDARY_BYTES), "é語😀".encode(), b"plain words"]),
        max_size=6,
    )
)
@example([b"\xed\xa0\x80"])
@example([b"\xe0\x9f\xbf"])
@example([b"\xf4\x90\x80\x80"])
def test_arrow_and_python_utf8_validation_are_equivalent(fragments):
    lines = Lines.from_bytes(b"".join([*fragments, b"\n"]))
    python_lines, python_indices = lines.validate_utf8("text", [], replace_invalid=True)
    with patch("toxsieve.text.lines._ARROW_MIN_BYTES", 0):
        arrow_lines, arrow_indices = lines.validate_utf8("text", [], replace_invalid=True)
    assert (arrow_lines.data, arrow_indices) == (python_lines.data, python_indices)


FRAGMENTS = st.sampled_from([b"\n", b"\n" * 70, b"a", b"\x8a", b"\r", b"\0", b"words " * 11])


@given(st.lists(FRAGMENTS, max_size=30).map(b"".join), st.integers(0, 3))
@example(b"\n" * 128, 0)
def test_find_line_ends_with_and_without_jit(text, skip_count):
    data = np.frombuffer(text, np.uint8)[skip_count:]
    expected = [offset + 1 for offset, byte in enumerate(data) if byte == 10]
    assert find_line_ends(data).tolist() == find_line_ends(data, use_jit=True).tolist() == expected
