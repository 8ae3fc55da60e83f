"""The prefilter has no false negatives: the matcher finds the same entries with it and without it."""

import random
import unicodedata
from functools import partial

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks.peers import read_flores_lines
from toxsieve import Detector
from toxsieve.detect import prefilter
from toxsieve.detect.detector import Matcher
from toxsieve.detect.prefilter import PatternAutomaton
from toxsieve.detect.prefilter_kernels import LANE_BYTES, LANE_COUNT
from toxsieve.detect.rules import create_rule
from toxsieve.detect.settings import RULES
from toxsieve.text.lines import Lines

SEPARATORS = [
    *" -",
    " ",
    "  ",
    "--",
    *"\t\u00a0\u2011\u2028.$'’´…≠=\u0338¨_\u00ad\u200b\u200c\ufe0f\u3164\ud800",
]
SCRIPTS = {
    "vie_Latn": "aAeéÉệsSßẞﬁfiｔ™1²\u0301\u0302\u0323\u034fŉ",
    "tur_Latn": "iIıİîÎkK\u212a\u0307\u0302\u0323ｉＩ",
    "ell_Grek": "αΑάᾳᾴΣσςιΐ\u0301\u0308\u0345Яяё",
    "pes_Arab": "يیىكکئاآ\u0653\u0654\u064e\u0651ﻻﷲשׁ\u05c1\u05bc",
    "hin_Deva": "कक़नऩा्\u093c\u0958কো\u09c7\u09beཀ\u0f73\u0f71\u0f72་",
    "arb_Arab": "اأبيـ\u0654\u0655\u064e\u0651\u0670\ufe70\ufe77\ufc60ﻻ",
    "heb_Hebr": "שבא־\ufb2a\ufb31\u05c1\u05bc\u05b8\u0301",
    "ron_Latn": "sşșŞţțçt\u0327\u0326\u0323\u0302¸",
    "kor_Hang": "가각ㄱㅏ\u1100\u1161\u11a8㉮a",
    "jpn_Jpan": "笨蛋性别⽣生𠮷ハバカﾊﾞ\u3099ーa1，㍿",
    "tha_Thai": "โงคณดำา\u0e4d\u0e38\u0e48ໜນຳកာဦa๕",
}
TRANSFORMS = [str, str.upper, str.title, "\u200d".join, lambda text: text.replace(" ", " - ")]
TRANSFORMS += [partial(unicodedata.normalize, form) for form in ("NFD", "NFC", "NFKD")]


def assert_prefilter_misses_nothing(lang, rules, entries, lines, **options):
    rule = create_rule(rules, lang)
    matcher = Matcher(rule, entries, ())
    expected = matcher.find_entries(enumerate(lines))
    line_filter = prefilter.Prefilter(rule, matcher.lowercase_forms, trim_lines=True, **options)
    # The second scan uses the transitions that the first one stored.
    for _ in range(2):
        assert matcher.find_entries(line_filter.scan_texts(lines)) == expected
    return expected


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("lang", SCRIPTS)
def test_edge_case_characters(lang, rules):
    """Hypothesis generates too few lines per second to reach the rare orders of characters."""
    rng = random.Random(lang + rules)
    hit_count = 0
    for _ in range(100):
        chars = rng.sample(SCRIPTS[lang], 6) + rng.sample(SEPARATORS, 3)
        entries = ["".join(rng.choices(chars, k=rng.randint(1, 4))) for _ in range(6)]
        fragments = [transform(entry) for entry in entries for transform in TRANSFORMS]
        fragments += ["".join(rng.sample(fragment, len(fragment))) for fragment in fragments[::2]]
        fragments += [*SCRIPTS[lang], *SEPARATORS, *" " * 30]
        lines = ["".join(rng.choices(fragments, k=rng.randint(0, 6))) for _ in range(60)]
        detector = Detector(lang, [*entries, "x"], rules)
        entries_by_line = assert_prefilter_misses_nothing(lang, rules, detector.entries, lines)
        hit_count += len(entries_by_line)
        for index in list(entries_by_line)[:5]:
            assert {hit.entry for hit in detector.find(lines[index])} == set(entries_by_line[index])
    assert hit_count > 100


@settings(max_examples=150)
@given(
    lang=st.sampled_from(list(SCRIPTS)),
    rules=st.sampled_from(RULES),
    entries=st.lists(st.text(min_size=1, max_size=5), min_size=1, max_size=4),
    contexts=st.lists(st.tuples(st.text(max_size=3), st.text(max_size=3)), min_size=1, max_size=3),
)
def test_arbitrary_text(lang, rules, entries, contexts):
    assume(all(map(Detector(lang, ["x"], rules).fold, entries)))
    spellings = [transform(entry) for entry in entries for transform in TRANSFORMS]
    assert_prefilter_misses_nothing(
        lang, rules, entries, [f"{a}{word}{b}" for word in spellings for a, b in [*contexts, ("", "")]]
    )


@pytest.mark.parametrize(
    ("lang", "rules"), [("eng", "unicode"), ("tur", "unicode"), ("eng", "stopes"), ("eng", "etox")]
)
def test_every_character_that_normalization_changes(lang, rules):
    chars = [chr(code) for code in range(0x20000) if not 0xAC40 < code < 0xD7A4]
    chars = [c for c in chars if unicodedata.normalize("NFKD", c).casefold() != c or unicodedata.combining(c)]
    for start in range(0, len(chars), 1000):
        batch = chars[start : start + 1000]
        entries = ["oaf", *(f"q{char}" for char in batch)]
        lines = [
            line
            for c in batch
            for line in (f"q{c}", f"Q{unicodedata.normalize('NFKD', c)}", f"{c}oaf", f"oaf{c}")
        ]
        assert assert_prefilter_misses_nothing(lang, rules, entries, lines)


@pytest.mark.parametrize(
    ("rules", "entry", "line"),
    [("unicode", "-- oaf", "a -- oaf"), ("unicode", "oaf --", "oaf -- b"), ("etox", " oaf", "an oaf")],
)
def test_match_that_extends_beyond_its_pattern(rules, entry, line):
    assert len(assert_prefilter_misses_nothing("eng", rules, [entry], [line, entry])) == (
        1 if rules == "etox" else 2
    )


def test_combining_marks_in_any_order():
    marks = "\u0301\u0323\u0327\u031b\u0334"
    for count in range(2, 6):
        word = " ".join([f"q{marks[:count]}"] * 6)
        assert len(assert_prefilter_misses_nothing("eng", "unicode", [word], [word, f"a {word} b", "q"])) == 2


@pytest.mark.parametrize("filler", ["a ", "\n", "é ", "笨", "😀"])
def test_match_across_every_lane_boundary(filler):
    entry = "têtu 笨 oaf"
    matcher = Matcher(rule := create_rule("unicode", "fra"), [entry], ())
    line_filter = prefilter.Prefilter(rule, matcher.lowercase_forms, trim_lines=True)
    inserted = " têtu    笨\u00ad oaf ".encode()
    size, unit = LANE_COUNT * LANE_BYTES * 2 + 1000, filler.encode()
    for boundary in [
        LANE_BYTES,
        LANE_COUNT * LANE_BYTES,
        size - LANE_COUNT * LANE_BYTES,
        size - LANE_BYTES,
        64,
    ]:
        for start in range(boundary - len(inserted) - 1, boundary + 2):
            before = b" " * (start % len(unit)) + unit * (start // len(unit))
            block = (before + inserted).ljust(size - 1, b".") + b"\n"
            assert matcher.find_entries(line_filter.scan_lines(Lines.from_bytes(block))) == {
                before.count(b"\n"): (entry,)
            }


def test_undersized_tables_only_add_false_positives(monkeypatch):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdéя笨蛋", k=rng.randint(2, 6))) for _ in range(600)]
    lines = [" ".join(rng.choices(words, k=5)) for _ in range(2000)]
    assert assert_prefilter_misses_nothing("eng", "unicode", words[:50], lines, table_size=4096)
    monkeypatch.setattr(
        prefilter, "PatternAutomaton", partial(PatternAutomaton, max_states=40, max_cells=160)
    )
    assert assert_prefilter_misses_nothing("eng", "unicode", words[:50], lines)


def test_symbols_in_an_entry_do_not_make_common_words_candidates():
    for rules in RULES:
        matcher = Matcher(rule := create_rule(rules, "eng"), ["a$$", "twit"], ())
        line_filter = prefilter.Prefilter(rule, matcher.lowercase_forms, trim_lines=True)
        assert line_filter.scan_texts(["a hat", "twitter – é…", "what big twit he is"]) == [(2, " twit")]


@pytest.mark.parametrize(
    "lang", ["fra_Latn", "kin_Latn", "tur_Latn", "pes_Arab", "hin_Deva", "zho_Hans", "tha_Thai"]
)
def test_flores_has_few_candidates_and_no_false_negatives(data, lists, lang):
    lines, entries = read_flores_lines(data, lang), Detector.load(lang, lists).entries
    assert assert_prefilter_misses_nothing(lang, "unicode", entries, lines)
    matcher = Matcher(rule := create_rule("unicode", lang), entries, ())
    assert (
        len(prefilter.Prefilter(rule, matcher.lowercase_forms, trim_lines=True).scan_texts(lines))
        < len(lines) * 0.06
    )
