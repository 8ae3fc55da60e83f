from hypothesis import given
from hypothesis import strategies as st

from toxsieve.report.html import split_at_spans, write_page


def test_template_in_another_directory_extends_base_and_escapes_text(tmp_path):
    template_path = tmp_path / "feature.html"
    template_path.write_text(
        '{% extends "base.html" %}{% import "macros.html" as macros %}'
        "{% block body %}{{ macros.render_notes(notes) }}{% endblock %}"
    )
    write_page(tmp_path / "page.html", template_path, notes=["a < b"])
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<li>a &lt; b</li>" in page and "Content-Security-Policy" in page


@given(
    st.text("ab🥕", min_size=1, max_size=12),
    st.lists(st.tuples(st.integers(0, 11), st.integers(1, 4)), max_size=4),
)
def test_odd_segments_cover_exactly_the_spans(text, starts_and_lengths):
    spans = [
        (start, min(start + length, len(text))) for start, length in starts_and_lengths if start < len(text)
    ]
    segments = split_at_spans(text, spans)
    assert "".join(segments) == text
    is_highlighted = [bool(index % 2) for index, segment in enumerate(segments) for _ in segment]
    assert is_highlighted == [
        any(start <= offset < end for start, end in spans) for offset in range(len(text))
    ]


def test_long_text_is_truncated_around_first_span():
    before, hit, after = split_at_spans("a" * 2000 + "HIT" + "b" * 2000 + "HIT", [(2000, 2003), (4003, 4006)])
    assert (before[:2], hit, after[-2:]) == ("…a", "HIT", "b…")
    assert len(before + after) < 700
