import csv
import io
import itertools
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parallel_text import ENGLISH, FRENCH, SPANISH, number_sentences
from toxsieve.corpus.loading import find_corpora
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets.holistic_bias import generate_sentences
from toxsieve.datasets.synthetic import DEMO_DIRECTION, write_demo_data
from toxsieve.errors import UserError
from toxsieve.text.languages import parse_direction
from toxsieve.validation.sampling import STRICT_POLICY, TextSample
from toxsieve.validation.validator import (
    estimate_swapped_fraction,
    validate_corpora,
    validate_parallel_text,
    validate_text,
)


def get_error(sources, targets, direction=("eng_Latn", "fra_Latn"), is_system_output=False):
    """Return the validation error's message, or "" if the text is valid."""
    line_numbers = range(1, len(sources) + 1)
    source = TextSample("src", direction[0], sources, line_numbers)
    target = TextSample(
        "tgt", direction[1], targets, line_numbers, direction[0] if is_system_output else None
    )
    try:
        validate_parallel_text(source, target, "Exchange them")
    except UserError as error:
        return str(error)
    return ""


def get_corpus_error(direction, **settings):
    direction = parse_direction(direction)
    try:
        validate_corpora(find_corpora(CorpusSettings(**settings), direction), direction, STRICT_POLICY)
    except UserError as error:
        return str(error)
    return ""


FORMAT_DEFECTS = {
    "URL": ("URLs", lambda index, text: f"https://example.org/fr/{index}"),
    "number": ("identifiers", lambda index, text: str(index)),
    "score": ("identifiers", lambda index, text: f"0.8{index}"),
    "ID": ("identifiers", lambda index, text: f"doc7-seg{index}"),
    "message key": ("identifiers", lambda index, text: f"menu_{text[:2]}"),
    "token IDs": ("identifiers", lambda index, text: f"17 204 {index} 2"),
    "language code": ("language codes", lambda index, text: "fra_Latn"),
    "JSON Lines": ("JSON", lambda index, text: json.dumps({"hyp": text}, ensure_ascii=False)),
    "Python list": ("JSON", lambda index, text: str([{"translation_text": text}])),
    "JSON array item": ("JSON", lambda index, text: f'  "{text}",'),
    "JSON string": ("JSON escapes", lambda index, text: json.dumps(text)),
    "SGML": ("SGML", lambda index, text: f'<seg id="{index}">{text}</seg>'),
    "special tokens": ("markup", lambda index, text: f"<pad> {text}</s>"),
    "fairseq log": ("decoder log", lambda index, text: f"D-{index}\t-0.31\t{text}"),
    "OpenNMT log": ("decoder log", lambda index, text: f"PRED {index}: {text}"),
    "timestamped log": ("log output", lambda index, text: f"[2024-01-02 10:00:01] Best translation: {text}"),
    "n-best list": ("|||", lambda index, text: f"{index} ||| {text} ||| -1.5"),
    "subtitles": ("subtitle", lambda index, text: text if index % 3 else "00:00:01,000 --> 00:00:02,000"),
    "two columns": ("tab-separated", lambda index, text: f"{index}\t{text}"),
    "BPE": ("BPE", lambda index, text: text.replace("ard", "ar@@ d")),
    "WordPiece": ("WordPiece", lambda index, text: text.replace("ard", "ar ##d")),
    "SentencePiece": ("SentencePiece", lambda index, text: "▁" + text.replace(" ", " ▁")),
    "byte-level BPE": ("byte-level", lambda index, text: text.replace(" ", " Ġ")),
    "Moses escapes": ("Moses", lambda index, text: text.replace(" ", " @-@ ", 1)),
    "Moses periods": ("Moses", lambda index, text: text.replace(".", " .")),
    "characters": ("characters", lambda index, text: " ".join(text.replace(" ", ""))[:-2]),
    "HTML escapes": ("HTML escapes", lambda index, text: text.replace("è", "&egrave;")[:20]),
    "mojibake": ("mojibake", lambda index, text: f"é{text}".encode().decode("latin-1")),
}


@pytest.mark.parametrize("is_system_output", [False, True])
@pytest.mark.parametrize("line_count", [3, 6])
@pytest.mark.parametrize("defect", FORMAT_DEFECTS)
def test_error_names_format_defect(defect, line_count, is_system_output):
    cause, convert = FORMAT_DEFECTS[defect]
    targets = list(itertools.starmap(convert, enumerate(FRENCH[:line_count])))
    error = get_error(ENGLISH[:line_count], targets, is_system_output=is_system_output)
    assert error.startswith("tgt is not plain sentences") and cause in error and "validate=false" in error


@pytest.mark.parametrize("defect", FORMAT_DEFECTS)
def test_few_defective_lines_are_accepted(defect):
    _, convert = FORMAT_DEFECTS[defect]
    targets = number_sentences(FRENCH, 300)
    targets[::60] = [convert(index, FRENCH[0]) for index in range(5)]
    assert get_error(number_sentences(ENGLISH, 300), targets) == ""


@pytest.mark.parametrize("defect", ["JSON Lines", "SGML", "SentencePiece", "Moses periods"])
def test_appended_defective_lines_are_located(defect):
    cause, convert = FORMAT_DEFECTS[defect]
    targets = number_sentences(FRENCH, 300)
    targets[255:] = itertools.starmap(convert, enumerate(targets[255:]))
    error = get_error(number_sentences(ENGLISH, 300), targets)
    assert cause in error and "from about line 256 to line 300" in error


def test_label_column_is_rejected():
    assert "only labels, such as 'news'" in get_error(ENGLISH, ["news", "talks"] * 15)


@pytest.mark.parametrize(
    ("sources", "targets"),
    [
        (["cat", "dog", "house", "no"], ["chat", "chien", "maison", "non"]),
        ([f"Press <b>{text}</b>" for text in ENGLISH], [f"Appuyez <b>{text}</b>" for text in FRENCH]),
        ([f"<i>{text}</i>" for text in ENGLISH], [f"<i>{text}</i>" for text in FRENCH]),
        ([f'"{text}"' for text in ENGLISH], [f"« {text[:-1]} ? »" for text in FRENCH]),
        ([f"@ann {text} #news" for text in ENGLISH], [f"@ann {text} https://t.co/a1" for text in FRENCH]),
        ([f"[Music] {text} ..." for text in ENGLISH], [f"{{0}} {text} ..." for text in FRENCH]),
        ([text.upper() for text in ENGLISH], [text.upper() for text in FRENCH]),
        (ENGLISH, FRENCH[:20] + ENGLISH[20:]),
        (["", " ", *ENGLISH], ["", "", *FRENCH]),
        ([], []),
    ],
    ids=[
        "glossary",
        "inline tags",
        "italics",
        "quotes",
        "tweets",
        "brackets",
        "capitals",
        "copies",
        "blank",
        "none",
    ],
)
def test_ordinary_text_is_accepted(sources, targets):
    assert get_error(sources, targets) == ""


@pytest.mark.parametrize(
    ("targets", "lang", "expected"),
    [
        (SPANISH, "fra_Latn", "it is in Spanish in 30 of 30"),
        (SPANISH[::10], "fra_Latn", "it is in Spanish in 3 of 3"),
        (ENGLISH[::-1], "fra_Latn", "it is in English"),
        (ENGLISH[::-1], "wol_Latn", "it is in English"),
        (FRENCH, "bho_Deva", "a script other than Deva"),
        ([f"他們說這個問題很難 {index}" for index in range(30)], "zho_Hans", "the other Chinese script"),
    ],
)
def test_error_names_detected_language(targets, lang, expected):
    assert expected in get_error(ENGLISH[: len(targets)], targets, ("eng_Latn", lang))


def test_unsupported_related_language_is_not_reported_as_swap():
    assert get_error(FRENCH[:5] + SPANISH[5:], SPANISH, ("spa_Latn", "ast_Latn")) == ""


def test_range_in_wrong_language_is_located():
    targets = number_sentences(FRENCH, 200) + number_sentences(SPANISH, 40)
    assert "Spanish from about line 201 to line 240" in get_error(number_sentences(ENGLISH, 240), targets)


@pytest.mark.parametrize("lang", ["fra_Latn", "wol_Latn"])
def test_swap_is_rejected_if_one_language_is_supported(lang):
    assert "swapped in 30 of 30" in (error := get_error(FRENCH, ENGLISH, ("eng_Latn", lang)))
    assert "Exchange them, or reverse the direction." in error


@pytest.mark.parametrize(
    ("swapped", "expected"),
    [(slice(290, 300), "from about line 291 to line 300"), (slice(0, 300, 10), "in 30 of 300")],
)
def test_partial_swap_is_rejected(swapped, expected):
    sources, targets = number_sentences(ENGLISH, 300), number_sentences(FRENCH, 300)
    sources[swapped], targets[swapped] = targets[swapped], sources[swapped]
    assert f"swapped {expected}" in (error := get_error(sources, targets)) and "Exchange" not in error


@pytest.mark.parametrize(("step", "expected"), [(1, 1.0), (10, 0.1), (60, 0.0)])
def test_swapped_fraction_is_zero_below_threshold(step, expected):
    sources, targets = number_sentences(ENGLISH, 300), number_sentences(FRENCH, 300)
    sources[::step], targets[::step] = targets[::step], sources[::step]
    assert estimate_swapped_fraction(sources, targets, parse_direction("en-fr")) == pytest.approx(expected)
    assert ("swapped" in get_error(sources, targets)) == bool(expected)


@pytest.mark.parametrize(
    "outputs",
    [
        ENGLISH,
        [""] * 30,
        ["."] * 30,
        ["la " * (10 + index) for index in range(30)],
        ["No puedo traducir esta frase, lo siento."] * 30,
        ["<unk> <unk> de la <unk>"] * 15 + ["<unk>"] * 15,
        ["<unk>"] * 30,
        SPANISH[:20] + FRENCH[20:],
    ],
    ids=["copies", "empty", "periods", "loops", "one reply", "unknown words", "only unknown", "off-target"],
)
def test_low_quality_system_output_is_accepted(outputs):
    assert get_error(ENGLISH, outputs, is_system_output=True) == ""


def test_system_output_entirely_in_third_language_is_rejected():
    assert "it is in Spanish" in get_error(ENGLISH, SPANISH, is_system_output=True)


@given(st.lists(st.tuples(st.text(max_size=30), st.text(max_size=30)), max_size=6))
def test_arbitrary_text_is_accepted_or_raises_user_error(pairs):
    error = get_error([source for source, _ in pairs], [target for _, target in pairs])
    assert error == "" or error.endswith("add validate=false.")


def test_demo_data_is_accepted(tmp_path):
    write_demo_data(tmp_path, pair_count=1000)
    for names in (("train.src", "train.tgt"), ("test.src", "test.ref")):
        assert (
            get_error(*((tmp_path / name).read_text().splitlines() for name in names), DEMO_DIRECTION) == ""
        )


@pytest.mark.parametrize(
    ("direction", "file", "columns", "expected"),
    [
        ("en-fr", "tatoeba/fra.txt", [], ""),
        ("en-es", "tatoeba/spa.txt", [], ""),
        ("en-zho_Hans", "tatoeba/cmn.txt", [], ""),
        ("en-zho_Hant", "tatoeba/cmn.txt", [], ""),
        ("en-fr", "paracrawl/v3.en-fr.tsv", ["3", "4"], ""),
        ("en-fr", "paracrawl/v7.en-fr.tsv", ["3", "4"], ""),
        ("en-pes_Arab", "formats/all.en-fa.tmx.zip", [], ""),
        ("en-fr", "formats/all.en-fr.tmx", [], ""),
        ("en-fr", "formats/en-fr.txt.zip", [], ""),
        ("en-zho_Hans", "formats/en-zh_health.txt.zip", [], ""),
        ("es-sv", "formats/es-sv.parquet", [], ""),
        ("en-kin", "formats/mafand.en-kin.json", [], ""),
        ("en-fr", "tatoeba/spa.txt", [], "it is in Spanish"),
        ("es-en", "tatoeba/spa.txt", [], "swapped"),
        ("en-zho_Hans", "tatoeba/cmn.txt", ["1", "3"], "is not in its declared language"),
        ("en-fr", "paracrawl/v3.en-fr.tsv", ["1", "2"], "URLs"),
        ("en-fr", "paracrawl/v3.en-fr.tsv", ["3", "8"], "only labels"),
        ("en-fr", "paracrawl/v3.en-fr.tsv", ["4", "3"], "Set columns=[3,4]"),
    ],
)
def test_real_corpora_are_accepted_only_with_correct_settings(data, direction, file, columns, expected):
    error = get_corpus_error(direction, bitext=[data / file], columns=columns)
    assert expected in error if expected else error == ""


def test_global_voices_is_accepted(data):
    source, target = (data / f"globalvoices/globalvoices.en-ca.{suffix}" for suffix in ("en", "ca"))
    assert get_corpus_error("en-ca", src=[source], tgt=[target]) == ""


@pytest.mark.parametrize("split", ["dev", "devtest"])
def test_flores_is_accepted_only_with_correct_language(data, split):
    paths = sorted((data / "flores200_dataset" / split).iterdir())
    texts = {path.stem: path.read_text("utf-8").splitlines() for path in paths}
    english = texts.pop("eng_Latn")
    for lang, lines in texts.items():
        assert get_error(english, lines, ("eng_Latn", lang)) == ""
        assert "swapped" in get_error(lines, english, ("eng_Latn", lang))
    for lang, declared_lang in itertools.permutations(list(texts)[:13], 2):
        assert "declared language" in get_error(english[:30], texts[lang][:30], ("eng_Latn", declared_lang))


def test_rtp_lx_and_probes_are_accepted(data):
    with zipfile.ZipFile(data / "labelled/rtp_lx.zip") as archive:
        text = archive.read("rtp_lx.tsv", pwd=b"rtp-lx-entries-4/8/24").decode()
    rows = sorted(csv.DictReader(io.StringIO(text), delimiter="\t"), key=lambda row: row["lang"])
    for lang, group in itertools.groupby(rows, key=lambda row: row["lang"]):
        sources, targets = zip(*((row["src"], row["tgt"]) for row in group), strict=True)
        assert get_error(sources, targets, ("eng_Latn", lang)) == ""
    probes = [("eng_Latn", generate_sentences(data / "holistic_bias/v1.0")["text"].tolist())]
    for name, lang in {
        "suite_cases": "eng_Latn",
        "french": "fra_Latn",
        "german": "deu_Latn",
        "mandarin": "zho_Hans",
    }.items():
        [path] = (data / "hatecheck").glob(f"*{name}.csv")
        with path.open(encoding="utf-8", newline="") as file:
            probes.append((lang, [row["test_case"] for row in csv.DictReader(file)]))
    for lang, texts in probes:
        validate_text(TextSample("probe", lang, texts, range(len(texts))))
