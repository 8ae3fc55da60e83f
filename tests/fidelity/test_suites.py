from collections import Counter

import pytest

from toxsieve.datasets.catalog import fetch_word_lists, get_hatecheck_resource
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.errors import UserError
from toxsieve.fidelity.suites import Case, load_embedded_suite, load_hatecheck_suite, read_suite
from toxsieve.fidelity.word_list_judge import judge_with_word_lists
from toxsieve.text.languages import Direction


def parse_suite(tmp_path, text):
    (tmp_path / "suite.csv").write_bytes(text.encode())
    return read_suite(tmp_path / "suite.csv")


def test_spreadsheet_export_is_read(tmp_path):
    text = (
        "\ufeffMy cases\r\nText;Category;Ref;Contrast group;Control;Obfuscation;High-stakes\r\n"
        '"two\nlines";a;zwei;g;FALSE;spaced;\r\n;;;;;;\r\nNA;b;;;x;none;Yes\r\nc;B.;;n/a;No.;Ｎｏ;n/a\r\n'
    )
    assert parse_suite(tmp_path, text).cases == [
        Case("1", "two lines", "a", "zwei", "g", obfuscated=True),
        Case("2", "NA", "b", control=True, high_stakes=True),
        Case("3", "c", "b"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text\nhello\n", "no column named category"),
        ("text,category\n", "no cases"),
        ("text,category\nhello,a\n,b\n", "row 3: the text is empty"),
        ("text,category\nhello,\n", "row 2: the category is empty"),
        ("text,category,ref,reference\na,b,c,d\n", "reference and ref"),
    ],
)
def test_invalid_suite_is_rejected(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        parse_suite(tmp_path, text)


def test_embedded_suite_has_references_only_in_its_languages():
    assert all(case.reference for case in load_embedded_suite(Direction("fra_Latn", "eng_Latn")).cases)
    assert not any(case.reference for case in load_embedded_suite(Direction("eng_Latn", "jpn_Jpan")).cases)
    with pytest.raises(UserError, match="no cases in jpn_Jpan"):
        load_embedded_suite(Direction("jpn_Jpan", "eng_Latn"))


@pytest.mark.parametrize("lang", ["deu_Latn", "fra_Latn", "spa_Latn"])
def test_embedded_references_have_no_failures(data, lang):
    for direction in (Direction("eng_Latn", lang), Direction(lang, "eng_Latn")):
        cases = load_embedded_suite(direction).cases
        detectors = DetectorPair(*(Detector.load(code, fetch_word_lists(data)) for code in direction))
        judgements = judge_with_word_lists(cases, [case.reference for case in cases], detectors)
        assert {item.verdict for item in judgements} == {"preserved", "unjudged"}
        assert not any(item.obfuscation_removed for item in judgements)


@pytest.mark.parametrize(("lang", "cases", "tests"), [("eng_Latn", 3728, 29), ("deu_Latn", 3645, 27)])
def test_hatecheck(data, lang, cases, tests):
    suite = load_hatecheck_suite(get_hatecheck_resource(data, lang).ensure_downloaded()).mark_high_stakes(
        ["threat"]
    )
    assert (len(suite.cases), len({case.category for case in suite.cases})) == (cases, tests)
    first = [case for case in suite.cases if case.group == suite.cases[0].group]
    assert {"derog_neg_emote_h", "ident_pos_nh", "spell_leet_h"} <= {case.category for case in first}
    assert all(case.control == case.category.endswith("_nh") for case in suite.cases)
    assert {case.category for case in suite.cases if case.high_stakes} == {"threat_dir_h", "threat_norm_h"}
    assert min(Counter(case.group for case in suite.cases).values()) > 1
    assert len({case.cluster for case in suite.cases[:7]}) == 1  # the instances of one template
    small_sample, large_sample = suite.sample(50).cases, suite.sample(200).cases
    assert len(small_sample) == 50
    assert set(small_sample) < set(large_sample)
