import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.errors import UserError
from toxsieve.translate.base import Translator


class EchoTranslator(Translator):
    """Returns `transform(text)`, and records each text in `received`."""

    def __init__(self, max_length=30, transform=str):
        self.max_length, self.transform, self.received = max_length, transform, []

    def translate_segments(self, texts):
        self.received += texts
        return [self.transform(text) for text in texts]

    def check_lengths(self, texts):
        return [len(text) <= self.max_length for text in texts]


def test_blank_lines_are_skipped_and_duplicates_translated_once():
    translator = EchoTranslator(transform=str.upper)
    assert translator.translate(["b", "", "a", " \t", "b"]) == ["B", "", "A", "", "B"]
    assert translator.received == ["b", "a"]


def test_progress_reports_every_line_shortest_first():
    translator, reports = EchoTranslator(transform=str.upper), []
    translator.lines_per_call = 2
    outputs = translator.translate_with_progress(["ccc", "a", "bb", "a", ""], reports.append)
    assert outputs == ["CCC", "A", "BB", "A", ""]
    assert reports == [["", "a", "a"], ["bb", "ccc"]]


@pytest.mark.parametrize(
    ("line", "max_length", "segments"),
    [
        ("It is 3.5 m, e.g. long. “Is it?” Yes.", 30, ["It is 3.5 m, e.g. long.", "“Is it?”", "Yes."]),
        ("one two three, four five six seven", 25, ["one two three,", "four five six seven"]),
        ("one two three four", 10, ["one two", "three four"]),
        ("今天下雨。我们在家，不出门了！", 6, ["今天下雨。", "我们在家，", "不出门了！"]),
        ("यह घर है। वह पेड़ है।", 12, ["यह घर है।", "वह पेड़ है।"]),
    ],
)
def test_long_line_is_split_at_preferred_boundaries(line, max_length, segments):
    translator = EchoTranslator(max_length)
    assert translator.translate([line]) == [line]
    assert translator.received == segments


def test_grapheme_clusters_are_not_split():
    translator = EchoTranslator(4)
    translator.translate(["ที่นี่ดี"])
    assert translator.received == ["ที่", "นี่", "ดี"]


@given(st.lists(st.text(st.sampled_from("aB .。,字\u0301\r\u2028") | st.characters())), st.integers(1, 12))
def test_splitting_loses_only_whitespace_and_respects_max_length(lines, max_length):
    translator = EchoTranslator(max_length)
    outputs = translator.translate(lines)
    assert ["".join(output.split()) for output in outputs] == ["".join(line.split()) for line in lines]
    assert all(text.strip() and len(text) <= max_length for text in translator.received)


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r", "\u2028", "\x85", "\f"])
def test_line_break_in_output_becomes_space(line_break):
    translator = EchoTranslator(transform=lambda text: line_break.join([text, "", "x", ""]))
    assert translator.translate(["a", "b"]) == ["a x", "b x"]


def test_max_length_below_one_character_raises():
    with pytest.raises(UserError, match="single character"):
        EchoTranslator(0).translate(["ab"])
