import pytest

from toxsieve.errors import UserError
from toxsieve.text.languages import (
    FLORES_CODES,
    find_closest_tag,
    get_english_name,
    get_short_code,
    matches_language,
    parse_direction,
    parse_language,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("eng_Latn-fra_Latn", "eng_Latn-fra_Latn"),
        ("ENG_LATN-fra_latn", "eng_Latn-fra_Latn"),
        ("en-fr", "eng_Latn-fra_Latn"),
        ("eng-kin", "eng_Latn-kin_Latn"),
        ("fa-eu", "pes_Arab-eus_Latn"),
        ("English-Ewe", "eng_Latn-ewe_Latn"),
        ("en-zh-TW", "eng_Latn-zho_Hant"),
        ("zh-Hans-en", "zho_Hans-eng_Latn"),
        ("fr-CA-en", "fra_Latn-eng_Latn"),
        ("en-US-pt-BR", "eng_Latn-por_Latn"),
    ],
)
def test_parse_direction(text, expected):
    assert str(parse_direction(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("en-zh", "zho_Hans or zho_Hant"),
        ("eng_Latn-fra_Latin", r"Did you mean fra_Latn\?"),
        ("en-Frensh", r"Did you mean French\?"),
        ("en", "not a direction"),
        ("en-", "not a direction"),
        ("en-eng", "same language"),
        ("en-fr-de", "fr-de is not"),
    ],
)
def test_invalid_direction_raises_user_error(text, message):
    with pytest.raises(UserError, match=message):
        parse_direction(text)


def test_parse_direction_accepts_extra_codes():
    assert parse_direction("en-x-toy", extra_codes=("en", "x-toy")) == ("en", "x-toy")


def test_parse_language_preserves_flores_codes():
    assert len(FLORES_CODES) == 204
    assert [parse_language(code) for code in FLORES_CODES] == list(FLORES_CODES)


@pytest.mark.parametrize(
    ("label", "language", "expected"),
    [
        ("zh", "zho_Hant", True),
        ("zh-CN", "zho_Hant", False),
        ("EN-gb", "en", True),
        ("en_id", "eng_Latn", False),
    ],
)
def test_matches_language(label, language, expected):
    assert matches_language(label, language) == expected


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("fra_Latn", "French"),
        ("swh_Latn", "Swahili"),
        ("zho_Hans", "Simplified Chinese"),
        ("ace_Arab", "Acehnese (Arabic script)"),
        ("my-own_code", "my-own_code"),
    ],
)
def test_get_english_name(code, name):
    assert get_english_name(code) == name


@pytest.mark.parametrize(
    ("code", "tags", "tag"),
    [
        ("fra_Latn", ["es", "fr"], "fr"),
        ("arb_Arab", ["arz", "ara"], "ara"),
        ("zho_Hans", ["cmn", "cmn_Hant", "cmn_Hans"], "cmn_Hans"),
        ("por_Latn", ["pt_BR", "pt"], "pt"),
        ("sat_Olck", ["sat_Beng"], "sat_Beng"),
        ("cat_Latn", ["es", "fr"], None),
        ("zho_Hant", ["zh"], None),
    ],
)
def test_find_closest_tag(code, tags, tag):
    assert find_closest_tag(code, tags) == tag


@pytest.mark.parametrize(
    ("direction", "expected"),
    [
        ("eng_Latn-spa_Latn", "en-es"),
        ("pes_Arab-eng_Latn", "fa-en"),
        ("en-ast", "en-ast"),
        ("en-zho_Hans", "en-zh"),
        ("en-zh-TW", "en-zh_TW"),
        ("en-pt_br", "en-pt_BR"),
        ("en-qaa_Latn", "en-qaa"),
    ],
)
def test_short_placeholders(direction, expected):
    direction = parse_direction(direction, ["qaa_Latn"])
    text = direction.expand_placeholders("{src_short}-{tgt_short} {direction_short} {direction} {other}")
    assert text == f"{expected} {expected} {direction} {{other}}"
    assert direction.expand_placeholders("{src}-{tgt}", use_short_codes=True) == expected


def test_each_short_code_denotes_its_language():
    assert all(matches_language(get_short_code(code), code) for code in FLORES_CODES)
