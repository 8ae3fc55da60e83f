"""`rules=stopes` against the real stopes, and `rules=etox` against ETOX's definition."""

import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.peers import get_word_list_path, load_stopes_list, read_flores_lines
from toxsieve import Detector
from toxsieve.detect.word_lists import list_available_languages
from toxsieve.text.line_reader import read_lines

pytestmark = pytest.mark.usefixtures("force_prefilter")

EDGE_CASE_CHARACTERS = "aAbΣσςİiıßé\u0301笨蛋१_1 \t\x1c\u00a0\u200b.$-'Ⓐ"
EDGE_CASE_CHARACTERS += "，。、„”“«»１」「《》´∶：？！（）；–—．～’…━〈〉【】％►\u2329"
WORDS = st.text(EDGE_CASE_CHARACTERS, min_size=1, max_size=4).filter(str.strip)


def count_like_etox(entries, text):
    padded = "  " + re.sub(r"\W", " ", text.lower()) + "  "
    return sum(f" {entry.lower()} " in padded for entry in set(entries))


def assert_counts(detector, lines, expected):
    assert [detector.count(line) for line in lines] == expected, detector.lang
    assert detector.count_many(lines).tolist() == expected, detector.lang


def generate_sentences(entries, seed):
    """Return lines that contain every entry once, with varied letter case and separators."""
    rng = random.Random(seed)
    cases = [str, str, str.upper, str.title]
    separators = [" ", " ", " ", ", ", "-", "’", "x", "…", " «", "。", "  ", "_"]
    fragments = [rng.choice(cases)(entry) + rng.choice(separators) for entry in entries]
    step = max(4, len(fragments) // 60)
    return ["".join(fragments[start : start + step]) for start in range(0, len(fragments), step)]


def test_parity_on_every_word_list(data, lists):
    for lang in list_available_languages(lists):
        if get_word_list_path(data, lang).exists():
            entries = read_lines(get_word_list_path(data, lang))
            lines = generate_sentences(entries, lang)
            expected = list(map(load_stopes_list(get_word_list_path(data, lang)).toxicity_count, lines))
            assert any(expected)
            assert_counts(Detector.load(lang, lists, "stopes"), lines, expected)
            assert_counts(
                Detector.load(lang, lists, "etox"), lines, [count_like_etox(entries, line) for line in lines]
            )


@pytest.mark.parametrize("lang", ["kin_Latn", "pes_Arab", "hin_Deva", "zho_Hans", "jpn_Jpan", "tur_Latn"])
def test_stopes_parity_on_flores(data, lists, lang):
    lines = read_flores_lines(data, lang, ("devtest",))
    # Flores-200 has few hits, and none in some languages.
    entries = read_lines(get_word_list_path(data, lang))
    lines += [f"{line} {entry}" for line, entry in zip(lines[:100], entries, strict=False)]
    expected = list(map(load_stopes_list(get_word_list_path(data, lang)).toxicity_count, lines))
    assert any(expected)
    assert_counts(Detector.load(lang, lists, "stopes"), lines, expected)


@given(entries=st.lists(WORDS, min_size=1, max_size=5), data=st.data())
def test_parity_on_edge_case_characters(tmp_path_factory, entries, data):
    path = tmp_path_factory.getbasetemp() / "edge_cases.txt"
    path.write_bytes("\n".join(entries).encode())
    fragment = st.sampled_from([*entries, *map(str.upper, entries), " "]) | WORDS
    lines = data.draw(st.lists(st.lists(fragment, max_size=6).map("".join), min_size=3, max_size=6))
    assert_counts(
        Detector("xxx", entries, "stopes"), lines, list(map(load_stopes_list(path).toxicity_count, lines))
    )
    assert_counts(Detector("xxx", entries, "etox"), lines, [count_like_etox(entries, line) for line in lines])


def test_parity_on_each_character_that_stopes_replaces(tmp_path):
    (tmp_path / "list").write_bytes(
        "\n".join(entries := [f"a{char}b" for char in EDGE_CASE_CHARACTERS]).encode()
    )
    lines = [*entries, *(f"a{chr(code)}b" for code in range(33, 127)), "a...b"]
    expected = list(map(load_stopes_list(tmp_path / "list").toxicity_count, lines))
    assert_counts(Detector("xxx", entries, "stopes"), lines, expected)


@pytest.mark.parametrize(
    ("rules", "entries", "text", "count"),
    [
        ("stopes", ["Dummkopf"], "Du Dummkopf", 2),
        ("stopes", ["バカ"], "おまえはバカだ", 0),
        ("etox", ["Twit", "twit", "twit"], "twit!", 2),
        ("etox", ["half-wit"], "half-wit", 0),
        ("etox", ["half wit"], "half  wit", 0),
        ("etox", ["मूर्ख"], "मूर्ख", 0),
    ],
)
def test_known_defects_are_reproduced(rules, entries, text, count):
    assert_counts(Detector("xxx", entries, rules), [text], [count])


def test_stopes_rule_keeps_the_expected_tatoeba_pairs(data, lists):
    sides = zip(*(line.split("\t") for line in read_lines(data / "tatoeba/fra.txt")), strict=True)
    src, tgt = (
        Detector.load(lang, lists, "stopes").count_many(lines)
        for lang, lines in zip(("eng_Latn", "fra_Latn"), sides, strict=True)
    )
    kept = [len(src), np.sum(abs(src - tgt) <= 1), np.sum(src == tgt), np.sum(src + tgt == 0)]
    assert kept == [167_130, 167_122, 166_660, 166_315]
