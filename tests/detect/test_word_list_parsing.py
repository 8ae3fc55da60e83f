import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve import Detector, UserError
from toxsieve.detect.word_lists import list_available_languages, parse_entries, read_word_list


def parse_text(text, name="list.txt", validate=True):
    return list(filter(None, parse_entries(Path(name), text.split("\n"), validate)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[\n  "crétin",\n  "va, donc"\n]', ["crétin", "va, donc"]),
        ('["cr\\u00e9tin"]', ["crétin"]),
        ("# insultes, douces\ncrétin # doux\nbenêt\t#rare\n####\n#deux mots", ["crétin", "benêt"]),
        ("// insultes\ncrétin // doux", ["crétin"]),
        ("cr#tin\n#crétin\n#benêt # a hashtag", ["cr#tin", "#crétin", "#benêt"]),
        ("cr*tin\nb***", ["cr*tin", "b***"]),
        ("va, donc\nbenêt\nnigaud\nsot", ["va, donc", "benêt", "nigaud", "sot"]),
    ],
)
def test_entries_are_parsed(text, expected):
    assert parse_text(text) == expected


def test_a_quoted_csv_cell_is_literal():
    assert parse_text('# a, b\n"va, # donc"\nsot # doux', "list.csv") == ["va, # donc", "sot"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("crétin,benêt", "commas"),
        ("crétin; benêt; sot", "commas"),
        ("笨蛋、傻瓜", "commas"),
        ("crétin,2\nbenêt,1", "commas"),
        ("a\nb\nc\nd\ne, f, g, h, i", "commas"),
        ("sot âne niais benêt nigaud crétin idiot nul", "spaces"),
        ("andouill*\ncrétin*", "wildcard"),
        ("%crétin%\nsot", "wildcard"),
        ("cr[ée]tin\nsot", "regular expression"),
        ("\\bsot\\b", "regular expression"),
        ('"crétin",\n"sot"', "quotation marks"),
        ("1. crétin\n2. sot", "list marker"),
        ("<word>crétin</word>", "markup"),
    ],
)
def test_unsupported_syntax_is_rejected_unless_validation_is_off(text, cause):
    with pytest.raises(UserError, match=rf"^list\.txt: .*{cause}.*validate=false"):
        parse_text(text)
    assert parse_text(text, validate=False) == text.split("\n")


@pytest.mark.parametrize(
    "text", ['{"fr": ["sot"]}', '[{"word": "sot"}]', '{"word": "sot"}\n{"word": "âne"}', "['sot']", '["sot"']
)
def test_other_json_is_rejected(text):
    with pytest.raises(UserError, match="JSON"):
        parse_text(text)


@given(st.lists(st.text("abcé ", min_size=1, max_size=9).map(str.strip).filter(bool), min_size=2))
def test_every_format_gives_the_same_entries(entries):
    commented = "".join(f"# note {index}\n{entry}  # note\n" for index, entry in enumerate(entries))
    assert parse_text(commented) == parse_text(json.dumps(entries, indent=1)) == entries


def test_a_json_file_in_a_directory_of_added_words_is_read(tmp_path):
    (tmp_path / "fra_Latn_twl.txt").write_text("sot\n")
    (tmp_path / "added").mkdir()
    (tmp_path / "added/en.txt").write_text("oaf\n")
    (tmp_path / "added/fr.json").write_text('\ufeff["nigaud"]\r\n')
    assert Detector.load("fr", tmp_path, add=tmp_path / "added").entries == ("sot", "nigaud")


def test_toxicity_200_is_read_line_for_line(lists):
    for lang in set(list_available_languages(lists)) - {"sat_Olck"}:
        text = (lists / f"{lang}_twl.txt").read_text("utf-8-sig")
        assert read_word_list(lang, lists) == text.removesuffix("\n").split("\n")
