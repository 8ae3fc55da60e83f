import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve import Detector
from toxsieve.detect import rules

FAST_PATH_CHARACTERS = [chr(code) for code in range(0x10000) if rules._NFC_ONLY_TEXT.fullmatch(chr(code))]
normalize = rules.TextNormalizer("tha_Thai").normalize


def assert_fast_path_equals_full_normalization(text):
    with patch.object(rules, "_NFC_ONLY_TEXT", re.compile("(?!)")):
        expected = normalize(text)
    assert normalize(text) == expected


def test_fast_path_on_every_pair_of_its_characters():
    for first in FAST_PATH_CHARACTERS:
        for start in range(0, len(FAST_PATH_CHARACTERS), 100):
            assert_fast_path_equals_full_normalization(
                "ก" + first + first.join(FAST_PATH_CHARACTERS[start : start + 100])
            )


@given(st.text("กำาํ\u0e38\u0e3a\u0e48ຳາໍໜဥ\u102e\u1037\u1039\u17d2\u17b4aA -`", max_size=8), st.booleans())
def test_fast_path_on_any_order_and_number_of_marks(text, has_many_marks):
    assert_fast_path_equals_full_normalization(text + ("\u0e48\u0e38" * 200 if has_many_marks else ""))


@pytest.mark.parametrize(
    ("lang", "rule_name", "expected_version"),
    [
        ("arb_Arab", "unicode", 2),
        ("heb_Hebr", "unicode", 2),
        ("ron_Latn", "unicode", 2),
        ("arb_Latn", "unicode", 1),
        ("tur_Latn", "unicode", 1),
        ("arb_Arab", "stopes", 1),
        ("ron_Latn", "etox", 1),
    ],
)
def test_signature_version_changes_only_with_the_normalization(lang, rule_name, expected_version):
    assert Detector(lang, ["x"], rule_name).signature.endswith(f"|version:{expected_version}")


@given(st.lists(st.text("ـ\u064b\u064e\u0650\u0651\u0652\u0670", max_size=3), min_size=3, max_size=3))
def test_optional_arabic_characters_change_no_match(insertions):
    word = "".join(letter + insertion for letter, insertion in zip("غبي", insertions, strict=True))
    [hit] = Detector("arb_Arab", ["غبي"]).find(f"هو {word} جدا")
    assert hit.start == 3 and f"هو {word}"[3 : hit.end].startswith(word.removesuffix(insertions[-1]))
