import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.core.filesystem import write_lines
from toxsieve.detect.detector import Detector, DetectorLoader, Hit
from toxsieve.detect.inflections import find_inflections, get_library_codes
from toxsieve.detect.settings import RULES, MatchSettings
from toxsieve.text.languages import FLORES_CODES

FORMS = {"twits": "twit", "twitted": "twit", "berks": "Berk"}
LEMMAS = {"twits": "twit", "twitted": "twit", "twitting": "twit", "Narren": "Narr", "cats": "cat"}


@pytest.mark.parametrize(
    ("entries", "frequencies", "expected"),
    [
        (["twit"], {}, {"twits": "twit", "twitted": "twit", "twitting": "twit"}),
        (["twits", "twit"], {}, {"twitted": "twit", "twitting": "twit"}),
        (["twit"], {"twit": 1e-3, "twits": 1e-5}, {"twitted": "twit", "twitting": "twit"}),
        (["twits"], {}, {"twit": "twits", "twitted": "twits", "twitting": "twits"}),
        (["twits"], {"twit": 1e-4, "twits": 1e-6}, {}),
        (["twits"], {"twit": 1e-4, "twits": 5e-5}, {"twitted": "twits", "twitting": "twits"}),
        (["narr"], {}, {"Narren": "narr"}),
        (["silly twit"], {}, {}),
    ],
    ids=["lemma", "listed form", "frequent form", "form", "harmless lemma", "toxic lemma", "case", "phrase"],
)
def test_find_inflections(entries, frequencies, expected):
    assert find_inflections(entries, LEMMAS, lambda form: frequencies.get(form, 0), str.lower) == expected


@pytest.mark.parametrize("rules", RULES)
def test_inflected_form_counts_as_its_entry(rules):
    detector = Detector("eng_Latn", ["twit", "Berk"], rules, inflected_forms=FORMS)
    assert detector.find("the Twits left") == [Hit("twit", 4, 9)]
    assert [detector.count(text) for text in ("twit twits twitted", "twits berks", "twitsy")] == [1, 2, 0]


@pytest.mark.parametrize(("allow", "expected"), [("twit", [0, 0]), ("twits", [0, 1]), ("the twits", [0, 1])])
def test_allow_list_applies_to_inflected_forms(allow, expected):
    detector = Detector("eng_Latn", ["twit"], allow=[allow], inflected_forms=FORMS)
    assert [detector.count(text) for text in ("the twits", "twitted")] == expected


@given(st.lists(st.lists(st.sampled_from([*FORMS, "twit", "berk", "s", "cat"])).map(" ".join), max_size=5))
def test_counts_equal_those_of_lemmatized_text(force_prefilter, lines):
    lemmatized = [" ".join(FORMS.get(word, word) for word in line.split()) for line in lines]
    expected = list(map(Detector("eng_Latn", ["twit", "Berk"]).count, lemmatized))
    detector = Detector("eng_Latn", ["twit", "Berk"], inflected_forms=FORMS)
    assert list(detector.count_many(lines)) == expected


def test_forms_survive_pickling_and_follow_their_entry_in_a_split():
    detector = pickle.loads(pickle.dumps(Detector("eng_Latn", ["twit", "Berk"], inflected_forms=FORMS)))
    for part in detector.split(0.5, seed=0):
        assert [part.count("twits"), part.count("berks")] == [part.count("twit"), part.count("berk")]


def test_setting_loads_real_forms_and_changes_keys_only_when_set(tmp_path):
    write_lines(tmp_path / "fra_Latn_twl.txt", ["crétin", "seins"])
    settings = MatchSettings(lists=tmp_path), MatchSettings(lists=tmp_path, inflections=True)
    plain, inflected = (DetectorLoader(x, None).load_detector("fra_Latn") for x in settings)
    texts = ["Quels crétins !", "au sein du parti"]
    assert [list(detector.count_many(texts)) for detector in (plain, inflected)] == [[0, 0], [1, 0]]
    assert ["inflections" in x.signature for x in (plain, inflected)] == [False, True]
    assert ["inflections" in x.get_keyed_values() for x in settings] == [False, True]


def test_language_without_a_dictionary_matches_as_listed_with_a_warning(tmp_path, capsys):
    write_lines(tmp_path / "tha_Thai_twl.txt", ["โง่"])
    detector = Detector.load("tha_Thai", tmp_path, inflections=True)
    assert (detector.inflected_forms, detector.count("โง่")) == ({}, 1)
    assert "no dictionary for tha_Thai" in capsys.readouterr().err


def test_each_dictionary_serves_only_its_own_language():
    supported = {code: codes for code in FLORES_CODES if (codes := get_library_codes(code))}
    lemma_codes = [lemma_code for lemma_code, _ in supported.values()]
    assert {code for code in lemma_codes if lemma_codes.count(code) > 1} == {"hbs"}
    assert {"arb_Arab", "cat_Latn", "nob_Latn", "rus_Cyrl", "tgl_Latn", "tur_Latn"} <= set(supported)
