import gzip
import json

import pytest

from tests.corpus_files import build_parquet
from toxsieve.corpus.blocks import Origin, parse_origin
from toxsieve.corpus.loading import read_corpus
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.errors import UserError
from toxsieve.text import streams
from toxsieve.text.languages import Direction

EN_FR = Direction("eng_Latn", "fra_Latn")
ROWS = [
    ("One.", "Un.", "en"),
    ("Two.", "Deux.", "fr"),
    ("", "", "en"),
    ("Three.", "Trois.", "de"),
    ("Four.", "Quatre.", ""),
]
EXPECTED = [
    ("One.", "Un.", Origin.SRC),
    ("Two.", "Deux.", Origin.TGT),
    ("Three.", "Trois.", Origin.NEITHER),
    ("Four.", "Quatre.", Origin.UNKNOWN),
]


def read_blocks(path, **options):
    return list(read_corpus(CorpusSettings(bitext=[path], **options), EN_FR))


def read_rows(path, **options):
    return [
        row
        for block in read_blocks(path, **options)
        for row in zip(block.src.to_strings(), block.tgt.to_strings(), block.origins, strict=True)
    ]


@pytest.mark.parametrize(
    ("labels", "origin"),
    [
        (
            ["en", "EN-US", " English ", "eng_Latn", "source", "en-fr", "en2fr", "eng_Latn-fra_Latn"],
            Origin.SRC,
        ),
        (["fr", "fr-CA", "French", "TGT", "fr-en", "fr → en", "fr->en"], Origin.TGT),
        (["de", "German"], Origin.NEITHER),
        (["", "*all*", "unknown", "?"], Origin.UNKNOWN),
    ],
)
def test_parse_origin(labels, origin):
    assert [parse_origin(label, EN_FR) for label in labels] == [origin] * len(labels)


@pytest.mark.parametrize("suffix", ["tsv", "csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("name", "options"), [("Original Language", {}), ("from", {"origin_column": "from"})]
)
def test_origin_column_is_selected_by_name(tmp_path, suffix, name, options):
    path, names = tmp_path / f"c.{suffix}", ("en", "fr", name)
    records = [dict(zip(names, row, strict=True)) for row in ROWS]
    if suffix == "parquet":
        path.write_bytes(build_parquet(records))
    else:
        rows = (
            map(json.dumps, records)
            if suffix == "jsonl"
            else map({"tsv": "\t", "csv": ","}[suffix].join, [names, *ROWS])
        )
        path.write_bytes("".join(f"{row}\r\n" for row in rows).encode())
    assert read_rows(path, **options) == EXPECTED
    with pytest.raises(UserError, match="no origin_column=absent"):
        read_rows(path, origin_column="absent")


def test_origin_column_is_selected_by_number(tmp_path):
    (tmp_path / "c.tsv").write_text("".join("\t".join(row).rstrip("\t") + "\n" for row in ROWS))
    assert read_rows(tmp_path / "c.tsv", origin_column="3") == EXPECTED
    assert read_blocks(tmp_path / "c.tsv")[0].origins is None


def test_tmx_unit_srclang_overrides_header_srclang(tmp_path):
    units = (
        f'<tu{attribute}><tuv xml:lang="en"><seg>{en}</seg></tuv>'
        f'<tuv xml:lang="fr"><seg>{fr}</seg></tuv></tu>'
        for (en, fr, _), attribute in zip(
            EXPECTED, ["", ' srclang="fr-FR"', ' srclang="de"', ' srclang="*all*"'], strict=True
        )
    )
    (tmp_path / "c.tmx").write_text(f'<tmx><header srclang="en"/><body>{"".join(units)}</body></tmx>')
    assert read_rows(tmp_path / "c.tmx") == EXPECTED


def test_wikipedia_tmx_skips_mt_output(tmp_path):
    variants = "".join(
        f'<tuv xml:lang="{language}"><prop type="origin">{origin}</prop><seg>{text}</seg></tuv>'
        for language, origin, text in [
            ("fr", "source", "Deux."),
            ("en", "mt", "Both."),
            ("en", "user", "Two."),
        ]
    )
    (tmp_path / "c.tmx").write_text(f'<tmx><header/><body><tu srclang="fr">{variants}</tu></body></tmx>')
    assert read_rows(tmp_path / "c.tmx") == [EXPECTED[1]]


def build_wikipedia_dump(*sections, indent=4):
    keys = ("sourceLanguage", "targetLanguage", "source", "target")
    rows = [(*languages, {"content": src}, tgt and {"content": tgt}) for *languages, src, tgt in sections]
    return json.dumps(
        [{**dict(zip(keys, row, strict=True)), "mt": {"content": "]"}} for row in rows], indent=indent
    )


SECTIONS = [("en", "fr", "One.", "Un."), ("de", "fr", "Drei.", "Trois."), ("fr", "en", "Deux.", "Two.")]


@pytest.mark.parametrize("indent", [4, None])
def test_wikipedia_dump_is_read_in_both_directions(tmp_path, indent):
    path = tmp_path / "cx-corpora._2_.text.json.gz"
    path.write_bytes(gzip.compress(f"{build_wikipedia_dump(*SECTIONS * 800, indent=indent)}\n".encode() * 2))
    assert len(build_wikipedia_dump(*SECTIONS * 800, indent=indent)) > 3 * streams.BUFFER_SIZE
    assert read_rows(path) == EXPECTED[:2] * 1600


def test_wikipedia_section_is_numbered_by_its_first_line(tmp_path):
    text = build_wikipedia_dump(*SECTIONS * 500, ("en", "fr", "Five.", None))
    (tmp_path / "c.json").write_text(text)
    starts = [number for number, line in enumerate(text.split("\n"), 1) if line == "    {"]
    [block] = read_blocks(tmp_path / "c.json")
    assert block.line_numbers.tolist() == [line for index, line in enumerate(starts) if index % 3 != 1]
    assert block.drop_reasons[-1] and not block.drop_reasons[:-1].any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (build_wikipedia_dump(*SECTIONS)[:-30], "truncated"),
        (build_wikipedia_dump(*SECTIONS)[:-1], "truncated"),
        (build_wikipedia_dump(SECTIONS[1]), "It has: de-fr"),
    ],
)
def test_invalid_wikipedia_dump_is_rejected(tmp_path, text, message):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read_rows(tmp_path / "c.json")
