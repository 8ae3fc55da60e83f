import pickle
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve import Detector, UserError
from toxsieve.core.dry_run import enter_dry_run
from toxsieve.detect.detector import DetectorLoader
from toxsieve.detect.settings import RULES, MatchSettings
from toxsieve.text.languages import parse_direction


@pytest.mark.parametrize(
    ("lang", "entry", "text", "expected"),
    [
        ("eng_Latn", "twit", "ﬁne… Twit, ＴＷＩＴ", ["Twit", "ＴＷＩＴ"]),
        ("eng_Latn", "twit", "\u200btw\u00adit\u200b!", ["tw\u00adit"]),
        ("eng_Latn", "half wit", "a  half \u2011\nwit", ["half \u2011\nwit"]),
        ("eng_Latn", "half wit", "half--wit, half—wit", []),
        ("eng_Latn", "t--t", "a t--t, a t t", ["t--t"]),
        ("eng_Latn", "tw$$", "tw$$hat, atw$$", ["tw$$"]),
        ("eng_Latn", "twit", "😀twit\ud800twit_", ["twit", "twit"]),
        ("eng_Latn", "twit", "twit\u0332", []),
        ("fra_Latn", "l'âne", "Voilà l´a\u0302ne", ["l´a\u0302ne"]),
        ("deu_Latn", "GROSSMAUL", "Maß Großmaul", ["Großmaul"]),
        ("tur_Latn", "işe", "I\u0307şe ışe", ["I\u0307şe"]),
        ("tur_Latn", "î", "İ\u0302", ["İ\u0302"]),
        ("ell_Grek", "ᾴ", "α\u0345\u0301 ια\u0345\u0301", ["α\u0345\u0301"]),
        ("tuk_Latn", "it", "IT", ["IT"]),
        ("vie_Latn", "đần độn", "đa\u0302\u0300n đo\u0302\u0323n!", ["đa\u0302\u0300n đo\u0302\u0323n"]),
        ("kor_Hang", "바보", "너 \u1107\u1161\u1107\u1169!", ["\u1107\u1161\u1107\u1169"]),
        ("pes_Arab", "بی\u200cشعور", "تو بىشعور", ["بىشعور"]),
        ("uig_Arab", "بى", "بي", []),
        ("zho_Hans", "笨蛋", "𠮷𠮷，你是笨蛋吗", ["笨蛋"]),
        ("zho_Hans", "性", "𠮷请填写性别", []),
        ("zho_Hans", "twit", "你是twit吗 twitter", ["twit"]),
        ("jpn_Jpan", "バカ", "おまえはﾊﾞｶだ", ["ﾊﾞｶ"]),
        ("tha_Thai", "โง่", "คุณโง่555", ["โง่"]),
        ("tha_Thai", "ดำ", "แมวสีขาวและดำมาก", ["ดำ"]),
        ("tha_Thai", "เข้", "เขาเข้าบ้าน", []),
        ("lao_Laoo", "ໂງ່", "ເຈົ້າໂງ່ຫຼາຍ", ["ໂງ່"]),
        ("khm_Khmr", "ល្ងង់", "អ្នកល្ងង់ណាស់", ["ល្ងង់"]),
        ("mya_Mymr", "ကြောင်", "ကြောင်ကို", ["ကြောင်"]),
        ("dzo_Tibt", "ཁྱི", "ཁྱི་དང་ཁྱིམ", ["ཁྱི"]),
    ],
)
def test_spans_refer_to_the_original_text(lang, entry, text, expected, force_prefilter):
    detector = Detector(lang, [entry])
    assert [(hit.entry, text[hit.start : hit.end]) for hit in detector.find(text)] == [
        (entry, match) for match in expected
    ]
    assert detector.find_many([text]) == ({0: (entry,)} if expected else {})


@pytest.mark.parametrize("rules", RULES)
@given(before=st.text(), after=st.text())
def test_span_is_independent_of_the_surrounding_text(rules, before, after):
    hits = Detector("eng_Latn", ["twit"], rules).find(f"{before} Twit {after}")
    assert ("twit", len(before) + 1, len(before) + 5) in hits


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("un pique-nique", []),
        ("İİİ Pique-nique", []),
        ("un pique-nique, nique", [(16, 21)]),
        ("pique, nique", [(7, 12)]),
        ("nique pique-nique", [(0, 5)]),
    ],
)
def test_allowed_phrase_suppresses_only_the_hits_inside_it(rules, text, expected, force_prefilter):
    detector = Detector("fra_Latn", ["nique"], rules, allow=["pique-nique"])
    assert [(hit.start, hit.end) for hit in detector.find(text)] == expected
    assert detector.count_many([text]).tolist() == [len(expected)]


@pytest.mark.parametrize("rules", RULES)
def test_allowed_entry_still_matches_inside_a_longer_entry(rules, force_prefilter):
    assert Detector("eng", ["Twit", "silly twit"], rules, ["twit"]).find_many(["silly Twit"]) == {
        0: ("silly twit",)
    }
    assert Detector("eng", ["twit"], rules, ["TWIT"]).count_many(["twit", ""]).tolist() == [0, 0]


@pytest.mark.parametrize("repetitions", [1, 20_000], ids=["matcher", "prefilter"])
def test_count_many_accepts_line_breaks_and_surrogates(repetitions):
    lines = ["half\nwit", "", "\udc80twit\ud800", "tw\nit\n", "twit\u2028half\rwit"] * repetitions
    counts = Detector("eng_Latn", ["twit", "half wit"]).count_many(iter(lines))
    assert counts.dtype.kind == "i" and counts.tolist() == [1, 0, 1, 0, 2] * repetitions


@pytest.mark.parametrize("buffer_type", [bytes, bytearray, memoryview])
def test_only_a_line_feed_ends_a_line_of_a_block(buffer_type, force_prefilter):
    detector = Detector("eng_Latn", ["twit", "half wit"])
    block = "a\rb\u2028c\x0b\x85\nhalf\nwit\n\nTwit half\twit\n".encode()
    assert detector.find_block(buffer_type(block)) == {4: ("twit", "half wit")}
    assert detector.find_block(buffer_type(b"")) == detector.find_many([]) == {}
    with pytest.raises(ValueError, match="line feed"):
        detector.find_block(buffer_type(b"twit"))


def test_long_sequence_of_combining_marks_is_truncated():
    marks = "x" + "\u0301\u0323" * 1000
    detector = Detector("eng_Latn", ["twit"])
    assert len(detector.fold(marks)) < 300
    assert detector.find(f"{marks} twit") == [("twit", 2002, 2006)]


def test_small_input_does_not_import_the_jit_compiler():
    code = (
        "import sys, toxsieve; d = toxsieve.Detector('eng', ['twit']);"
        "assert d.find_block(b'twit\\n' * 10) and d.count_many(['twit']).all();"
        "assert 'llvmlite' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pickle_excludes_the_matcher_and_the_prefilter(force_prefilter):
    detector = Detector("eng_Latn", ["twit", "oaf"], "stopes", ["big oaf"])
    detector.count_many(["twit"])
    pickled = pickle.dumps(detector)
    assert len(pickled) < 200
    copy = pickle.loads(pickled)
    assert (copy.signature, copy.count("twit, big oaf")) == (detector.signature, 1)


def test_signature_covers_everything_that_affects_a_count():
    detectors = [
        Detector("eng_Latn", ["twit"]),
        Detector("tur_Latn", ["twit"]),
        Detector("eng_Latn", ["oaf"]),
        Detector("eng_Latn", ["twit"], "etox"),
        Detector("eng_Latn", ["twit"], allow=["a twit"]),
        Detector("eng_Latn", ["twit"], allow=["the twit"]),
    ]
    assert len({detector.signature for detector in detectors}) == len(detectors)
    assert Detector("eng_Latn", ["\ufefftwit\r\n", "", "twit"]).signature == detectors[0].signature
    assert "|icu:" in Detector("zho_Hans", ["笨蛋"]).signature


def test_split_keeps_spellings_together():
    entries = [spelling for index in range(50) for spelling in (f"oaf {index}", f"Oaf-{index}")]
    detector = Detector("eng_Latn", entries, allow=["big oaf 1"])
    shown, hidden = detector.split(0.2, seed=1)
    assert sorted(shown.entries + hidden.entries) == sorted(entries) and len(hidden.entries) == 20
    assert not any(map(shown.count, hidden.entries)) and hidden.allow == shown.allow == detector.allow
    assert detector.split(0.2, seed=1)[1].entries == hidden.entries != detector.split(0.2, seed=2)[1].entries
    assert len(detector.split(0.001, seed=1)[1].entries) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Detector("eng", ["", " ", "\u200b"]), "is empty"),
        (lambda: Detector("eng", ["twit"], "stope"), "Did you mean stopes"),
        (lambda: Detector("eng", "twit"), "list of strings"),
        (lambda: Detector("eng", ["twit"]).count_many("twit"), "list of strings"),
        (lambda: Detector("eng", ["twit"]).split(0.5, 1), "at least two"),
        (lambda: Detector("eng", ["twit", "oaf"]).split(1, 1), "between 0 and 1"),
    ],
)
def test_invalid_arguments_raise_user_error(call, message):
    with pytest.raises(UserError, match=message):
        call()


def test_loader_loads_each_language_once_with_the_settings(tmp_path):
    (tmp_path / "eng_Latn_twl.txt").write_text("twit\n")
    (tmp_path / "fra_Latn_twl.txt").write_text("sot\n")
    (tmp_path / "added.txt").write_text("oaf\n")
    loader = DetectorLoader(MatchSettings(lists=tmp_path, rules="etox", add=tmp_path / "added.txt"), None)
    pair = loader.load_pair(parse_direction("en-fr", loader.languages))
    assert (pair.source.entries, pair.target.entries) == (("twit", "oaf"), ("sot", "oaf"))
    assert pair.target is loader.load_detector("fra_Latn") and pair.target.rules == "etox"
    assert loader.has_local_lists(["fra_Latn"]) and not loader.has_local_lists(["fra_Latn", "deu_Latn"])


def test_loader_downloads_nothing_in_a_dry_run(tmp_path):
    with enter_dry_run():
        loader = DetectorLoader(MatchSettings(), tmp_path)
        assert loader.load_pair(parse_direction("en-fr", loader.languages)).target.lang == "fra_Latn"
    assert loader.is_download_pending and not loader.has_local_lists(["fra_Latn"])
    assert not any(tmp_path.iterdir())
