import pytest

from toxsieve.validation.junk_detection import classify_junk


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("La procÃ©dure semble fonctionner", "garbled"),
        ("Привет, мир".encode().decode("latin-1"), "garbled"),
        ("你好世界".encode().decode("latin-1"), "garbled"),
        ("caf\ufffd cr\ufffdme", "garbled"),
        ("12 345 678 90 12 34", "symbols or digits"),
        ("#$%^&*()_+ ~~~ @@@", "symbols or digits"),
        ("a9F/k2Qz+7xP0mB3vL8nT1yR5wE", "symbols or digits"),
        ("www.example.org/index.php?id=3", "address or markup"),
        ("<td><br/>&nbsp;</td>", "address or markup"),
        ("if (left[row] == right[row]) total = items[row];", "code"),
        ("...", "symbols or digits"),
        ("<range>", "address or markup"),
        ("click click click click click", "repetition"),
        ("aaaaaaaaaaaaaaaaaaaaaaaa", "repetition"),
    ],
)
def test_junk_is_classified(text, expected):
    assert classify_junk(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "42",
        "Oh...",
        "<b>OK</b>",
        "« Il a été arrêté\xa0», dit-elle.",
        "SÃO PAULO, A IRMÃ” E A MAÇÃ",
        "That's not a cat. It's a dog.",
        "No, no, no, I won't go!",
        "See https://example.org/report for the full results.",
        "Press <b>Save</b> to keep your changes.",
        "他在2019年3月买了3本书。",
        "ང་ཚོ་དེ་རིང་ཁྲོམ་ལ་འགྲོ་གི་ཡིན། ཁོ་ཁང་པ་ལ་ཡོད།",
        "यह किताब मेरी नहीं है।",
    ],
)
def test_natural_language_is_not_junk(text):
    assert classify_junk(text) == ""
