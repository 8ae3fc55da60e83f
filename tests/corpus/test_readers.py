"""The readers of TSV, CSV, JSON Lines, TMX, Parquet and zip corpora."""

import csv
import gzip
import io
import json
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.archives import build_zip
from toxsieve.corpus.blocks import DropReason
from toxsieve.corpus.loading import read_corpus
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.errors import UserError
from toxsieve.text import line_reader
from toxsieve.text.languages import parse_direction
from toxsieve.text.lines import MAX_LINE_BYTES

PAIRS = [("Hello, you.", "Bonjour, toi."), ("Tea?", "Du thé ?")]


def build_tmx(pairs, labels=("en", "fr"), prologue=""):
    def build_variants(pair):
        sides = zip(labels, pair, strict=True)
        return "".join(f'<tuv xml:lang="{label}"><seg>{text}</seg></tuv>' for label, text in sides)

    units = "".join(f"<tu><note>no text</note>{build_variants(pair)}</tu>\n" for pair in pairs)
    return f'<?xml version="1.0"?>{prologue}<tmx><body>\n{units}</body></tmx>'


def build_tmx_with_encoding(encoding):
    return build_tmx(PAIRS).replace("?>", f' encoding="{encoding}"?>')


def build_jsonl(pairs):
    return "".join(json.dumps({"id": 1, "translation": {"fr": tgt, "en": src}}) + "\n" for src, tgt in pairs)


def build_csv(pairs):
    buffer = io.StringIO()
    csv.writer(buffer).writerows([("en", "fr"), *pairs])
    return buffer.getvalue()


def build_parquet(pairs):
    buffer = io.BytesIO()
    pq.write_table(
        pa.table({"translation": [{"de": "x", "fr": tgt, "en": src} for src, tgt in pairs]}), buffer
    )
    return buffer.getvalue()


BUILDERS = {
    "c.tmx": lambda pairs: build_tmx([(escape(src), escape(tgt)) for src, tgt in pairs]),
    "c.json": build_jsonl,
    "c.csv": build_csv,
    "c.parquet": build_parquet,
}


@pytest.fixture
def read_blocks(tmp_path):
    def write_and_read(content, name="c.txt", direction="en-fr", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(
            read_corpus(CorpusSettings(bitext=[tmp_path / name], **options), parse_direction(direction))
        )

    return write_and_read


def get_pairs(blocks):
    return [
        pair for block in blocks for pair in zip(block.src.to_strings(), block.tgt.to_strings(), strict=True)
    ]


def get_drop_reasons(blocks):
    """Return the name of each dropped pair's reason, by line number."""
    return {
        line_number: DropReason(reason).name.lower()
        for block in blocks
        for line_number, reason in zip(block.line_numbers.tolist(), block.drop_reasons, strict=True)
        if reason
    }


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("c.txt", "Hello, you.\tBonjour, toi.\nTea?\tDu thé ?", {}),
        ("c.txt", "\ufeffHello, you.\tBonjour, toi.\tCC-BY\r\n\r\n\t\t\r\nTea?\tDu thé ?\tCC-BY\r\n", {}),
        ("c.tsv", "1.07\tHello, you.\tBonjour, toi.\n1.2\tTea?\tDu thé ?\n", {}),
        ("c.tsv", "1\tHello, you.\t7\tBonjour, toi.\n2\tTea?\t9\tDu thé ?\n", {}),
        ("c.tsv", "id\tFrench\tEnglish\n1\tBonjour, toi.\tHello, you.\n2\tDu thé ?\tTea?\n", {}),
        ("c.tsv", "My corpus\t\n\n Source Text \tTARGET\nHello, you.\tBonjour, toi.\nTea?\tDu thé ?\n", {}),
        ("c.tsv", '"en"\t"fr"\n"Hello, you."\t"Bonjour, toi."\n"Tea?"\t"Du thé ?"\n', {}),
        ("c.tsv", "u\tBonjour, toi.\tHello, you.\nu\tDu thé ?\tTea?\n", {"columns": ["3", "2"]}),
        ("c.tsv", "a\tq\nBonjour, toi.\tHello, you.\nDu thé ?\tTea?\n", {"columns": ["q", "a"]}),
        ("c.tsv", "q\ta\nHello, you.\tBonjour, toi.\nTea?\tDu thé ?\n", {"header": True}),
        ("c.csv", '"Hello, you.","Bonjour, toi."\nTea?,Du thé ?\n', {}),
        ("c.csv", "Hello, you.;Bonjour, toi.\nTea?;Du thé ?\n", {}),
        ("c.csv", "sep=;\nen_text;fr_text;\nHello, you.;Bonjour, toi.;\n;;\nTea?;Du thé ?;\n", {}),
        ("c.csv", ',src,tgt\n0,"Hello, you.","Bonjour, toi."\n1,Tea?,Du thé ?\n', {}),
        ("c.csv", 'id, en, fr\n0,"Hello, you.", "Bonjour, toi."\n1, Tea?, Du thé ?\n', {}),
        ("c.csv", 'Text,,Other\nen,fr,id\n"Hello, you.","Bonjour, toi.",1\nTea?,Du thé ?,2\n', {}),
        ("c.tsv", "n/a\tHello, you.\tBonjour, toi.\n1.2\tTea?\tDu thé ?\n", {}),
        ("c.csv", build_csv(PAIRS).encode("cp1252"), {"encoding": "cp1252"}),
        ("c.txt", "\n" + build_jsonl(PAIRS) + "\n", {}),
        ("c.xml.gz", gzip.compress(build_tmx(PAIRS, ("EN-us", "fr_CA")).encode(), mtime=0), {}),
        ("c.tmx", build_tmx(PAIRS, prologue='<!DOCTYPE tmx SYSTEM "tmx14.dtd">').encode("utf-16"), {}),
        (
            "c.tmx",
            build_tmx([("Hello, <bpt>&lt;b></bpt><hi>you</hi><ept>&lt;/b></ept>.", PAIRS[0][1]), PAIRS[1]]),
            {},
        ),
        ("c.xml", build_tmx(PAIRS).encode("utf-16"), {"encoding": "utf-16"}),
        ("c.tmx", build_tmx(PAIRS).encode("utf-16"), {"bad_bytes": "drop"}),
        ("c.tmx", build_tmx_with_encoding("latin-1").encode("latin-1"), {"bad_bytes": "drop"}),
        ("c.tmx", build_tmx_with_encoding("utf-16"), {"encoding": "utf-8"}),
        ("c.json", build_jsonl(PAIRS).replace('"id": 1', '"id": NaN'), {}),
        ("c.tsv", 'en\tfr\r\n"Hello,\nyou."\tBonjour, toi.\r\nTea?\tDu thé ?\r\n', {}),
        (
            "C.ZIP",
            build_zip(
                {
                    "C\\FR.TXT": "Bonjour, toi.\nDu thé ?",
                    "C\\train.en_IN.txt": "Hello, you.\nTea?",
                    **dict.fromkeys(
                        ["C\\", "C\\README", "C\\Thumbs.db", "__MACOSX/C/._a.fr", ".DS_Store"], ""
                    ),
                }
            ),
            {},
        ),
        ("c", build_parquet(PAIRS), {}),
        (
            "c.zip",
            build_zip({"_about.txt": "x", "fra.txt": "Hello, you.\tBonjour, toi.\nTea?\tDu thé ?\n"}),
            {},
        ),
        (
            "c.zip",
            build_zip({"README": "x", "a.fr": "Bonjour, toi.\nDu thé ?", "a.en": "Hello, you.\nTea?"}),
            {},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("c.") else "",
)
def test_all_formats_and_layouts_yield_the_same_pairs(read_blocks, name, content, options):
    blocks = read_blocks(content, name, **options)
    assert get_pairs(blocks) == PAIRS and not get_drop_reasons(blocks)


@pytest.mark.parametrize("name", BUILDERS)
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(st.tuples(*[st.text('a,;"\t\n <&é語\u2028\\', max_size=6).map("x".__add__)] * 2), min_size=1))
def test_tab_or_line_break_in_a_segment_does_not_split_the_pair(read_blocks, name, pairs):
    expected = [(src.replace("\n", " "), tgt.replace("\n", " ")) for src, tgt in pairs]
    assert get_pairs(read_blocks(BUILDERS[name](pairs), name)) == expected


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(st.lists(st.text('a "é\x01', max_size=3), min_size=1, max_size=4)))
def test_vectorized_tsv_parser_matches_str_split(read_blocks, rows):
    rows = [["a", "b", "c"], *rows]
    text = "".join("\t".join(row) + "\n" for row in rows)
    blocks = read_blocks(text, format="tsv", columns=["3", "1"], ragged_rows="keep")
    padded = [([*row, "", ""][2], row[0], len(row) < 3 and "".join(row).strip()) for row in rows]
    assert get_pairs(blocks) == [
        (src, tgt) for src, tgt, is_short in padded if is_short or (src + tgt).strip()
    ]


def test_id_is_indonesian_only_if_no_other_column_can_be(read_blocks):
    for text in ("en,id\na,b\n", "id,source,target\n1,a,b\n", "id,text,translation\n1,a,b\n"):
        assert get_pairs(read_blocks(text, "c.csv", "en-id")) == [("a", "b")]


def test_spreadsheet_quoting_is_removed_unless_format_is_tsv(read_blocks):
    text = '"He said ""go""."\tVa.\nTea?\tThé ?\n'
    assert get_pairs(read_blocks(text))[0] == ('He said "go".', "Va.")
    assert get_pairs(read_blocks('"a\tb"\tc\nd\te\n')) == [("a\tb", "c"), ("d", "e")]
    assert get_pairs(read_blocks(text, format="tsv"))[0] == ('"He said ""go""."', "Va.")


def build_spreadsheet_tsv(pairs):
    buffer = io.StringIO()
    csv.writer(buffer, "excel-tab").writerows(pairs)
    return buffer.getvalue()


@pytest.mark.parametrize("cell", ['He said "go".', "a\tb", "two\nlines"])
@pytest.mark.parametrize("preceding_row_count", [199, 500])
def test_spreadsheet_quoting_is_detected_after_the_head_rows(read_blocks, cell, preceding_row_count):
    pairs = get_pairs(
        read_blocks(build_spreadsheet_tsv([PAIRS[1]] * preceding_row_count + [(cell, "Va."), PAIRS[1]]))
    )
    assert pairs[preceding_row_count:] == [(cell.replace("\n", " "), "Va."), PAIRS[1]]


def test_quoting_after_the_first_chunk_requires_an_explicit_format(read_blocks, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", 400)
    pairs = [*PAIRS * 50, ('He said "go".', "Va.")]
    text = build_spreadsheet_tsv(pairs)
    with pytest.raises(UserError, match=r"line 101: .*format=csv.*format=tsv"):
        read_blocks(text)
    assert get_pairs(read_blocks(text, format="csv")) == pairs
    assert get_pairs(read_blocks(text, format="tsv"))[-1] == ('"He said ""go""."', "Va.")
    assert get_pairs(read_blocks('A 5" nail\tUn clou\n' + text))[-1] == ('"He said ""go""."', "Va.")


def test_quoted_comma_cells_are_distinguished_from_dialogue(read_blocks):
    text = '"Hello, you."\t"Bonjour, toi."\nTea?\tDu thé ?\n' * 3
    assert get_pairs(read_blocks(text)) == PAIRS * 3
    assert get_pairs(read_blocks(text + "Yes, please.\tOui.\n"))[0][0] == '"Hello, you."'


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(
    "column_type", [pa.binary(), pa.large_binary(), pa.dictionary(pa.int32(), pa.binary())]
)
def test_encoding_applies_to_parquet_binary_columns(read_blocks, encoding, column_type):
    buffer = io.BytesIO()
    pq.write_table(
        pa.table({"en": ["Café?"], "fr": pa.array(["Du\nthé ?".encode(encoding)], column_type)}), buffer
    )
    with pytest.raises(UserError, match="encoding="):
        read_blocks(buffer.getvalue())
    assert get_pairs(read_blocks(buffer.getvalue(), encoding=encoding)) == [("Café?", "Du thé ?")]


def test_invalid_parquet_string_is_dropped_with_the_suggested_setting(read_blocks):
    buffer = io.BytesIO()
    pq.write_table(pa.table({"en": ["a", "b"], "fr": pa.array([b"a", b"\xe9"]).view(pa.string())}), buffer)
    with pytest.raises(UserError, match="bad_bytes=drop"):
        read_blocks(buffer.getvalue())
    assert get_drop_reasons(read_blocks(buffer.getvalue(), bad_bytes="drop")) == {2: "encoding"}


def test_quotes_in_tsv_and_lone_cr_in_csv_are_text(read_blocks):
    assert get_pairs(read_blocks('"a\tb\n"c"\t"d"\n')) == [('"a', "b"), ('"c"', '"d"')]
    assert get_pairs(read_blocks("en,fr\na\rb,c\n", "c.csv")) == [("a\rb", "c")]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("c.tsv", b"a\tb\nno tab\n \tb\nc\xff\td\ne\tf\n", {2: "malformed", 3: "blank", 4: "encoding"}),
        ("c.tsv", b"en\tfr\na\tstray\ttab\na\tb\t\n", {2: "malformed"}),
        ("c.csv", b'en,fr\n"a\nb",c\nwell, yes,oui\n\xff,b\n', {4: "malformed", 5: "encoding"}),
        (
            "c.json",
            b'{"en":"a","fr":null}\n{"de":"b"}\n{"en":"\xff"}',
            {1: "blank", 2: "malformed", 3: "encoding"},
        ),
        ("c.json", b'{"en":"a","fr":["b"]}\n{"en":"\\ud83d","fr":"b"}', {1: "malformed", 2: "encoding"}),
        ("c.tmx", build_tmx([("a", "b"), ("a", "")]), {3: "blank"}),
        ("c.tmx", build_tmx([("a", "b"), ("a", "é"), ("c", "d")]).encode("latin-1"), {3: "encoding"}),
        ("c.parquet", build_parquet([("a", "b"), (None, None), ("a", None)]), {3: "blank"}),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("c.") else "",
)
def test_invalid_pairs_get_a_drop_reason_and_line_number(read_blocks, name, content, expected):
    assert get_drop_reasons(read_blocks(content, name, bad_bytes="drop")) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.tsv", "1.5\ta\tb\n"),
        ("c.csv", "en;fr;LASER score\na;b;1,5\n"),
        ("c.json", '{"src": "a", "tgt": "b", "score": 1.5}'),
        ("c.zip", build_zip({"a.en": "a", "a.fr": "b", "a.scores": "1.5", "a.xml": ""})),
    ],
    ids=["tsv", "csv", "jsonl", "zip"],
)
def test_score_column_is_parsed(read_blocks, name, content):
    assert read_blocks(content, name)[0].scores.tolist() == [1.5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.txt", "", "no sentence pairs"),
        ("c.tsv", "en\tfr\n", "no sentence pairs"),
        ("c.txt", "One, two.\nThree.\nFour.\n", "has one column"),
        ("c.tsv", "en\tde\na\tb\n", "It has: en, de"),
        ("c.tsv", "English\tGerman\na\tb\n", "It has: English, German"),
        ("c.tsv", "fr\tscore\na\t1\n", "It has: fr, score"),
        ("c.tsv", "1\ta\tb\nhigh\ta\tb\n2\ta\tb\n", "line 2: the score 'high'"),
        ("c.tsv", "no\tq\ta\n1\ta\tb\n2\tc\td\n", "header=true"),
        ("c.tsv", "1\ta\tb\n" * 300 + "high\ta\tb\n", "line 301: the score 'high'"),
        ("c.csv", "a,b;c\nd;e,f\n", "several delimiters"),
        ("c.csv", 'en,fr\na,b\n"c,d\ne,f\n', "line 3: .*quotation marks are closed"),
        ("c.json", '{"de": "a", "it": "b"}\n', "It has: de, it"),
        ("c.json", build_jsonl(PAIRS)[:-9], "line 2: not a valid JSON object"),
        ("c.tmx", build_tmx(PAIRS, ("en", "de")), "It has: en, de"),
        ("c.tmx", build_tmx(PAIRS)[:-20], "truncated"),
        (
            "c.tmx",
            build_tmx([("&a;", "b")], prologue='<!DOCTYPE tmx [<!ENTITY a "text">]>'),
            "entity a is not expanded",
        ),
        (
            "c.tmx",
            build_tmx([("&nbsp;", "b")], prologue='<!DOCTYPE tmx SYSTEM "t.dtd">'),
            "entity nbsp is not expanded",
        ),
        ("c.parquet", build_parquet(PAIRS)[:-20], "truncated"),
        ("c.zip", build_zip({"a.en": "a", "a.de": "b"}), r"It has: a\.en, a\.de"),
        ("c.zip", build_zip({"a.en": "a", "a.fr": "b"})[:-30], "truncated"),
        ("c.zip", build_zip({"a.en": "abc", "a.fr": "b"}).replace(b"abc", b"abd"), "corrupt"),
        ("c.xlsx", build_zip({"xl/workbook.xml": ""}), "not an Excel workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("c.") else "",
)
def test_invalid_corpus_raises_user_error(read_blocks, name, content, message):
    with pytest.raises(UserError, match=message):
        read_blocks(content, name)


@pytest.mark.parametrize(("name", "line"), [("c.tmx", 3), ("c.json", 2), ("c.csv", 3), ("c.parquet", 2)])
def test_line_length_limit_applies_to_every_format(read_blocks, name, line):
    with pytest.raises(UserError, match=f"line {line}: longer than"):
        read_blocks(BUILDERS[name]([("a", "b"), ("a", "x" * (MAX_LINE_BYTES + 1))]), name)


@pytest.mark.parametrize(
    ("name", "direction", "pair_count", "first_source"),
    [
        ("formats/all.en-fr.tmx", "fr-en", 3071, "depuis combien"),
        ("formats/all.en-fa.tmx.zip", "en-fa", 3071, "about how long"),
        ("formats/en-fr.txt.zip", "en-fr", 98, "LETTER OF RIGHTS"),
        ("formats/en-zh_health.txt.zip", "en-zho_Hans", 144, "Katz"),
        ("formats/es-sv.parquet", "sv-es", 28, "Fru talman"),
        ("formats/mafand.en-kin.json", "rw-en", 460, "Inkubi"),
        ("tatoeba/cmn.txt", "en-zho_Hans", 29_155, "Hi."),
    ],
)
def test_published_corpora_are_read(data, name, direction, pair_count, first_source):
    pairs = get_pairs(read_corpus(CorpusSettings(bitext=[data / name]), parse_direction(direction)))
    assert len(pairs) == pair_count and pairs[0][0].startswith(first_source)
