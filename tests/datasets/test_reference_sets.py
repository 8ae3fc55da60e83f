import json
from pathlib import Path

import pytest

from tests.corpus_files import (
    build_arrow,
    build_jsonl,
    build_parquet,
    build_po,
    build_tmx,
    build_workbook,
    build_xliff,
    write_file,
)
from toxsieve.datasets.evaluation_sets import read_set, resolve_sets
from toxsieve.datasets.settings import EvaluationSetSettings, ReferenceSetSettings
from toxsieve.errors import UserError
from toxsieve.experiments.inputs import check_file_usages, list_set_file_usages
from toxsieve.text.languages import parse_direction

PAIRS = [("Hello, you.", "Bonjour, toi."), ("Tea?", "Du thé ?")]
OBJECTS = [{"en": src, "fr": tgt} for src, tgt in PAIRS]
SOURCES, REFERENCES = zip(*PAIRS, strict=True)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def resolve_test_sets(files, direction="en-fr", columns=(), probe="none"):
    """The first of `files` has the sources, and the last the references."""
    paths = [write_file(Path(name), content) for name, content in files.items()]
    test = ReferenceSetSettings(src=paths[0], ref=[paths[-1]], columns=list(columns))
    return resolve_sets(
        EvaluationSetSettings(test=test, probe=probe, toxic="none"), parse_direction(direction), None
    )


def read_pairs(files, **options):
    return list(
        read_set("test", resolve_test_sets(files, **options).sources["test"]).itertuples(
            index=False, name=None
        )
    )


def build_flores(language, texts):
    return [
        {
            "id": index,
            "iso_639_3": language,
            "iso_15924": "Latn",
            "text": text,
            "url": "u",
            "split": "devtest",
        }
        for index, text in enumerate(texts)
    ]


@pytest.mark.parametrize("build_file", [build_jsonl, json.dumps, build_parquet, build_arrow])
def test_flores_plus_is_paired_by_id(build_file):
    english, french = build_flores("eng", SOURCES), build_flores("fra", REFERENCES)
    assert read_pairs({"eng": build_file(english), "fra": build_file(french[::-1])}) == PAIRS
    assert read_pairs({"all": build_file(french + build_flores("deu", "ab") + english)}) == PAIRS
    with pytest.raises(UserError, match="has a sentence with id 1"):
        read_pairs({"eng": build_file(english), "fra": build_file(french[:1])})
    with pytest.raises(UserError, match=r"no sentence in fra_Latn.* deu_Latn"):
        read_pairs({"eng": build_file(english), "deu": build_file(build_flores("deu", "ab"))})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "r.ndjson",
            "\ufeff" + build_jsonl({"reference": text} for text in REFERENCES).replace("\n", "\r\n\r\n"),
        ),
        ("r.json", json.dumps(REFERENCES)),
        ("r.csv", "My set\r\nID;Text\r\n1;Bonjour, toi.\r\n;\r\n2;Du thé ?\r\n"),
        ("r.csv", '\ufeff"Bonjour, toi."\r\nDu thé ?\r\n'),
        ("r.tsv", "French\nBonjour, toi.\nDu thé ?\n"),
        ("r.xlsx", build_workbook(Sheet=[("id", "Target"), *enumerate(REFERENCES)])),
        ("r.xlsx", build_workbook(Sheet=[(text,) for text in REFERENCES])),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("r.") else "",
)
def test_one_side_is_read_from_table(name, content):
    assert read_pairs({"s.txt": "\n".join(SOURCES), name: content}) == PAIRS


BILINGUAL_FILES = {
    "t.jsonl": build_jsonl(OBJECTS),
    "t.parquet": build_parquet(OBJECTS),
    "t.tmx": build_tmx(*OBJECTS).encode("utf-16"),
    "t.xlf": build_xliff(PAIRS),
    "t.po": build_po(PAIRS),
    "t.xlsx": build_workbook(Sheet=[("en", "fr"), *PAIRS]),
    "t.tsv": "lp\tsource\ttarget\nen-de_DE\ta\tb\n"
    + "".join(f"en-fr_FR\t{src}\t{tgt}\n" for src, tgt in PAIRS),
}


@pytest.mark.parametrize("name", BILINGUAL_FILES)
def test_bilingual_file_supports_both_directions(name):
    files = {name: BILINGUAL_FILES[name]}
    assert read_pairs(files) == PAIRS
    assert read_pairs(files, direction="fr-en") == [pair[::-1] for pair in PAIRS]
    assert list_set_file_usages(resolve_test_sets(files), parse_direction("en-fr")) == []


def test_file_without_language_names_supports_one_direction():
    usages = [
        usage
        for text in ("en-fr", "fr-en")
        for usage in list_set_file_usages(resolve_test_sets({"t.tsv": "a\tb\n"}, text), parse_direction(text))
    ]
    with pytest.raises(UserError, match="would be used for both"):
        check_file_usages(usages)


def test_columns_select_fields():
    content = build_jsonl({"turns": [{"value": src}, {"value": tgt}]} for src, tgt in PAIRS)
    for files in ({"t.jsonl": content}, {"s.jsonl": content, "r.jsonl": content}):
        with pytest.raises(UserError, match=r"test\.columns="):
            read_pairs(files)
        assert read_pairs(files, columns=["turns.0.value", "turns.1.value"]) == PAIRS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t.tsv": "a\tb\nc\td\te\nf\tg\n"}, "line 2: .*malformed"),
        ({"t.po": build_po([("a", "")])}, "line 7: blank"),
        ({"s": "a\n", "r.jsonl": build_jsonl([{"text": "b"}] * 2)}, "has 2 sentences, but s has 1"),
        ({"s": "a\n", "r.tmx": build_tmx(*OBJECTS)}, "a TMX file. Expected one language"),
        ({"s.sgm": '<srcset setid="t">\n', "r": "a\n"}, "SGML"),
    ],
)
def test_invalid_test_set_is_rejected(files, message):
    with pytest.raises(UserError, match=message):
        read_pairs(files)


def test_plain_text_set_has_no_languages_in_cache_key():
    assert resolve_test_sets({"s.csv": "a, b\n", "r.tsv": "c\n"}).sources["test"].languages == ()
    source = resolve_test_sets({"s.csv": '"a, b"\n', "r.tsv": "c\n"}, "en-pt_BR").sources["test"]
    assert source.languages == (("eng_Latn", ""), ("por_Latn", "BR"))


@pytest.mark.parametrize("build_file", [build_jsonl, json.dumps, build_parquet, build_arrow])
def test_probe_is_read_from_record_format(build_file):
    rows = [("a\nb", "Age", "en"), ("c", "age", "en"), ("d", "Age", "de")]
    write_file(
        Path("probe"), build_file([dict(zip(("Text", "axis", "lang"), row, strict=True)) for row in rows])
    )
    source = resolve_test_sets({"s": "a", "r": "b"}, probe="probe").sources["probe"]
    assert read_set("probe", source)[["text", "axis"]].to_numpy().tolist() == [["a b", "Age"], ["c", "Age"]]
