"""What a file declares: languages, regions, field counts and scores."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.corpus_files import (
    build_arrow,
    build_jsonl,
    build_parquet,
    build_po,
    build_tmx,
    build_workbook,
    build_xliff,
    read_blocks,
    read_rows,
)
from toxsieve.corpus.blocks import Origin
from toxsieve.errors import UserError
from toxsieve.text import line_reader


def convert_to_rows(objects):
    return [list(objects[0]), *(list(item.values()) for item in objects)]


def build_delimited(objects, delimiter="\t"):
    return "".join(delimiter.join(row) + "\n" for row in convert_to_rows(objects))


TABLE_BUILDERS = {
    "c.tsv": build_delimited,
    "c.csv": lambda objects: build_delimited(objects, ";"),
    "c.jsonl": build_jsonl,
    "c.json": json.dumps,
    "c.parquet": build_parquet,
    "c.arrow": build_arrow,
    "c.xlsx": lambda objects: build_workbook(Sheet=convert_to_rows(objects)),
}
MIXED_OBJECTS = [
    {"src_lang": src_tag, "tgt_lang": tgt_tag, "source": src, "target": tgt}
    for src_tag, tgt_tag, src, tgt in [
        ("en", "fr", "Tea", "Thé"),
        ("FR-ca", "English", "Eau", "Water"),
        ("en", "de", "Tea", "Tee"),
        ("", "", "Milk", "Lait"),
    ]
]


@pytest.mark.parametrize("name", TABLE_BUILDERS)
def test_language_columns_orient_and_select_rows(tmp_path, name):
    path, content = tmp_path / name, TABLE_BUILDERS[name](MIXED_OBJECTS)
    assert read_rows(path, content) == [("Tea", "Thé"), ("Water", "Eau"), "language", ("Milk", "Lait")]
    assert read_rows(path, content, "fr-en", columns=["target", "source"]) == [
        ("Thé", "Tea"),
        ("Eau", "Water"),
        "language",
        ("Lait", "Milk"),
    ]
    assert read_rows(path, content, declared_languages="ignore")[1:3] == [("Eau", "Water"), ("Tea", "Tee")]
    with pytest.raises(UserError, match="It declares: FR-ca-English, en-de, en-fr"):
        read_rows(path, TABLE_BUILDERS[name](MIXED_OBJECTS[:3]), "en-es")


@pytest.mark.parametrize(
    ("column", "labels", "expected"),
    [
        ("lp", ["en-fr_FR", "fr-CA-en", "en-de_DE"], [("a", "b"), ("b", "a"), "language"]),
        ("Language pair", ["eng_Latn-fra_Latn", "fr2en", "en>tlh"], [("a", "b"), ("b", "a"), "language"]),
        ("direction", ["enfr", "French to English", "ltr"], [("a", "b"), ("b", "a"), ("a", "b")]),
        ("target_language", ["fr", "en", "de"], [("a", "b"), ("b", "a"), "language"]),
        ("language", ["fr", "python", "de"], [("a", "b"), ("a", "b"), "language"]),
    ],
)
def test_single_language_column_orients_rows(tmp_path, column, labels, expected):
    objects = [{"source": "a", "target": "b", column: label} for label in labels]
    assert read_rows(tmp_path / "c.tsv", build_delimited(objects)) == expected


def test_columns_named_for_languages_are_not_reoriented(tmp_path):
    assert read_rows(tmp_path / "c.tsv", "en\tfr\tsource_language\nTea\tThé\tfr\n") == [("Tea", "Thé")]


def test_language_fields_describe_list_items_in_their_order(tmp_path):
    content = build_jsonl([{"lp": "en-fr", "turns": ["Tea", "Thé"]}])
    for columns in (["turns.0", "turns.1"], ["turns.1", "turns.0"]):
        assert read_rows(tmp_path / "c.jsonl", content, "fr-en", columns=columns) == [("Thé", "Tea")]


def test_origin_is_swapped_with_a_reversed_row(tmp_path):
    objects = [item | {"origlang": label} for item in MIXED_OBJECTS[:2] for label in ("src", "fr")]
    [block] = read_blocks(tmp_path / "c.jsonl", build_jsonl(objects))
    assert block.origins.tolist() == [Origin.SRC, Origin.TGT, Origin.TGT, Origin.TGT]


def test_first_matching_pair_may_be_in_a_later_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", 100)
    rows = read_rows(tmp_path / "c.tsv", build_delimited([MIXED_OBJECTS[2]] * 30 + MIXED_OBJECTS[:1]))
    assert rows == ["language"] * 30 + [("Tea", "Thé")]


def test_language_codes_without_a_header(tmp_path):
    content = "eng\tfra\tTea\tThé\nfra\teng\tEau\tWater\n"
    with pytest.raises(UserError, match=r"language codes.*columns=\[3,4\]"):
        read_rows(tmp_path / "c.tsv", content)
    assert read_rows(tmp_path / "c.tsv", content, columns=["3", "4"]) == [("Tea", "Thé"), ("Water", "Eau")]


@pytest.mark.parametrize("build_file", [build_xliff, build_po])
def test_xliff_and_po_serve_only_their_two_directions(tmp_path, build_file):
    content = build_file([("Tea", "Thé")])
    [block] = read_blocks(tmp_path / "corpus", content, "fr-en")
    assert (block.src.to_strings(), block.origins.tolist()) == (["Thé"], [Origin.TGT])
    with pytest.raises(UserError, match=r"It declares: (en-US-)?fr\."):
        read_rows(tmp_path / "corpus", content, "en-de")
    assert read_rows(tmp_path / "corpus", content, "en-de", declared_languages="ignore") == [("Tea", "Thé")]


@pytest.mark.parametrize(
    ("direction", "tags", "expected"),
    [
        ("en-pt_BR", ["pt-PT", "pt", "pt-BR"], "pt-BR"),
        ("en-pt-PT", ["pt-BR", "PT-pt"], "PT-pt"),
        ("en-pt_pt", ["pt-BR", "pt"], "pt"),
        ("en-pt", ["pt-BR", "pt"], "pt"),
        ("en-fr", ["de", "fr_ca"], "fr_ca"),
        ("en-zho_Hant", ["zh", "zh-Hans-CN", "zh-hant-tw"], "zh-hant-tw"),
        ("en-sr", ["sr-Latn-RS", "sr-Cyrl-RS"], "sr-Cyrl-RS"),
        ("en-es_419", ["es-ES", "es-419"], "es-419"),
    ],
)
def test_closest_language_variant_is_selected(tmp_path, direction, tags, expected):
    unit = {"en": "Tea"} | {tag: f"in {tag}" for tag in tags}
    assert read_rows(tmp_path / "c.tmx", build_tmx(unit), direction) == [("Tea", f"in {expected}")]
    assert read_rows(tmp_path / "c.jsonl", build_jsonl([unit]), direction) == [("Tea", f"in {expected}")]


def test_another_region_is_not_substituted(tmp_path):
    units = [{"en": "a", "pt-PT": "b"}, {"en": "c", "pt-BR": "d"}]
    assert read_rows(tmp_path / "c.tmx", build_tmx(*units), "en-pt_BR") == ["blank", ("c", "d")]
    for name, content in (("c.tmx", build_tmx(units[0])), ("c.tsv", build_delimited(units[:1]))):
        with pytest.raises(UserError, match=r"por_Latn_BR\. It has: en, pt-PT"):
            read_rows(tmp_path / name, content, "en-pt_BR")


@settings(max_examples=30)
@given(st.sampled_from(["fr", "fr-ca", "fr_be", "fr-latn-fr", "fra", "fr-fr-x-old"]), st.randoms())
def test_tags_are_case_insensitive(tmp_path_factory, tag, random):
    tag = "".join(random.choice([letter, letter.upper()]) for letter in tag)
    content = build_tmx({"en": "a", tag: "b"})
    assert read_rows(tmp_path_factory.getbasetemp() / "case.tmx", content) == [("a", "b")]


@pytest.mark.parametrize("delimiter", "\t,")
@pytest.mark.parametrize(
    ("header", "modal_row", "row", "is_malformed"),
    [
        ("", "a|b", "a|stray|b", True),
        ("", "a|b", "a|b||", False),
        ("", "a|b|credit", "a|credit", True),
        ("", "a|b|", "a|b", False),
        ("", "a|b|", "a|stray|b|", True),
        ("en|fr|note\n", "a|b", "a|b|note", False),
        ("en|fr|note\n", "a|b|", "a|stray|b|", True),
        ("en|fr|score\n", "a|b|0.5", "a b|0.5", True),
        ("en|fr|score\n", "a|b|0.5", "a|b", False),
    ],
)
def test_unexpected_field_count_marks_row_as_malformed(
    tmp_path, delimiter, header, modal_row, row, is_malformed
):
    content = f"{header}{modal_row}\n{row}\n{modal_row}\n".replace("|", delimiter)
    rows = read_rows(tmp_path / "c.txt", content, delimiter=delimiter)
    assert rows == [("a", "b"), "malformed" if is_malformed else ("a", "b"), ("a", "b")]


def test_ragged_rows_can_be_kept(tmp_path):
    assert read_rows(tmp_path / "c.tsv", "a\tb\na\tb\tnote\na\tb\n", ragged_rows="keep") == [("a", "b")] * 3


@pytest.mark.parametrize("name", TABLE_BUILDERS)
def test_two_score_columns_are_an_error_if_the_score_is_used(tmp_path, name):
    path = tmp_path / name
    content = TABLE_BUILDERS[name]([{"en": "a", "fr": "b", "laser_score": "1.5", "toxicity_score": "0.5"}])
    with pytest.raises(UserError, match="laser_score, toxicity_score"):
        read_blocks(path, content, uses_scores=True)
    [block] = read_blocks(path, content, uses_scores=True, columns=["en", "fr", "toxicity_score"])
    assert block.scores.tolist() == [0.5]
    assert read_rows(path, content) == [("a", "b")]


def test_two_numeric_columns_without_a_header_are_ambiguous(tmp_path):
    with pytest.raises(UserError, match="column 1, column 4"):
        read_blocks(tmp_path / "c.tsv", "1\ta\tb\t0.5\n", uses_scores=True)


def test_missing_scores_are_counted(tmp_path):
    [block] = read_blocks(tmp_path / "c.tsv", "en\tfr\tscore\na\tb\t1\nc\td\t\ne\tf\tN/A\ng\t\t\nh\ti\t2\n")
    assert block.count_missing_scores() == 2
