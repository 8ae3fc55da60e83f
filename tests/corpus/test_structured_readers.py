"""The readers of XLIFF, PO, Arrow, JSON arrays, chat messages and workbooks."""

import gzip
import io
import json
import tracemalloc

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.archives import build_zip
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
    wrap_xliff,
    write_file,
)
from toxsieve.errors import UserError
from toxsieve.text import streams
from toxsieve.text.tables import read_table

PAIRS = [("Hello, you.", "Bonjour, toi."), ("Tea?", "Du thé ?")]


def convert_to_objects(pairs):
    return [{"translation": {"fr": tgt, "en": src}} for src, tgt in pairs]


TEXT_BUILDERS = {
    "c.xlf": build_xliff,
    "c.po": build_po,
    "c.json": lambda pairs: json.dumps(convert_to_objects(pairs), indent=2, ensure_ascii=False),
    "rows.json": lambda pairs: json.dumps([("en", "fr"), *pairs], ensure_ascii=False),
}
BUILDERS = TEXT_BUILDERS | {
    "c.arrow": lambda pairs: build_arrow(convert_to_objects(pairs)),
    "c.feather": lambda pairs: build_arrow(convert_to_objects(pairs), pa.ipc.new_file),
    "c.xlsx": lambda pairs: build_workbook(Sheet=[("French", "English"), *(pair[::-1] for pair in pairs)]),
}


@pytest.mark.parametrize("name", BUILDERS)
@settings(max_examples=15)
@given(
    st.lists(st.tuples(*[st.text('a,;"\t\n <&é語\u2028\\]#', max_size=6).map("x".__add__)] * 2), min_size=1)
)
def test_pairs_round_trip(tmp_path_factory, name, pairs):
    expected = [(src.replace("\n", " "), tgt.replace("\n", " ")) for src, tgt in pairs]
    assert read_rows(tmp_path_factory.getbasetemp() / name, BUILDERS[name](pairs)) == expected


@pytest.mark.parametrize("name", BUILDERS)
def test_format_is_detected_without_a_suffix(tmp_path, name):
    assert read_rows(tmp_path / "corpus", BUILDERS[name](PAIRS)) == PAIRS


@pytest.mark.parametrize("name", TEXT_BUILDERS)
def test_text_formats_accept_crlf_bom_compression_and_other_encodings(tmp_path, name):
    text = TEXT_BUILDERS[name](PAIRS).replace("\n", "\r\n")
    path = tmp_path / name.upper()
    assert read_rows(path, f"\ufeff{text}\r\n\r\n") == PAIRS
    assert read_rows(path, gzip.compress(text.encode())) == PAIRS
    assert read_rows(tmp_path / "c.zip", build_zip({name: text})) == PAIRS
    for encoding in ("cp1252", "utf-16"):
        assert read_rows(path, text.encode(encoding), encoding=encoding) == PAIRS
    with pytest.raises(UserError, match="encoding="):
        read_rows(path, text.encode("cp1252"))


@pytest.mark.parametrize("name", BUILDERS)
def test_truncated_file_is_rejected(tmp_path, name):
    content = BUILDERS[name](PAIRS)
    with pytest.raises(UserError, match=r"truncated|not a valid PO"):
        read_rows(tmp_path / name, content[: -3 if isinstance(content, str) else -20])


def test_json_array_spans_read_buffers(tmp_path, monkeypatch):
    pairs = [(f"a{index}", f"b{index}") for index in range(3000)]
    monkeypatch.setattr(streams, "BUFFER_SIZE", 512)
    assert read_rows(tmp_path / "c.json", TEXT_BUILDERS["c.json"](pairs)) == pairs


def test_array_with_language_fields_is_not_a_wikipedia_dump(tmp_path):
    item = {"sourceLanguage": "fr", "targetLanguage": "en", "source": "Thé", "target": "Tea"}
    assert read_rows(tmp_path / "c.json", json.dumps([item])) == [("Tea", "Thé")]


def test_xliff_1_units(tmp_path):
    body = """
    <group><trans-unit><source>Hi <g id="1">you</g><x id="2" ctype="lb"/>there</source>
      <target>Salut <bpt>&lt;b></bpt>toi<ept>&lt;/b></ept></target><note>a note</note>
      <alt-trans><source>Other</source><target>Autre</target></alt-trans></trans-unit></group>
    <trans-unit><source>Absent</source></trans-unit>
    <trans-unit><source>Copy</source><target state="needs-translation">Copy</target></trans-unit>
    <trans-unit><source>Tea</source><target xml:lang="de">Tee</target></trans-unit>
    <trans-unit><source>One. Two.</source>
      <seg-source><mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk></seg-source>
      <target><mrk mtype="seg" mid="2"><mrk mtype="x-sdl-deleted">Trois</mrk>Deux.</mrk>
      <mrk mtype="seg" mid="1">Un.</mrk></target></trans-unit>"""
    expected = [
        ("Hi you there", "Salut toi"),
        "blank",
        "blank",
        "language",
        ("One.", "Un."),
        ("Two.", "Deux."),
    ]
    assert read_rows(tmp_path / "c.sdlxliff", wrap_xliff(body)) == expected


def test_xliff_2_segments(tmp_path):
    text = """<xliff version="2.0" srcLang="fr" trgLang="EN-gb" xmlns:mtc="m"><file id="f"><unit id="1">
    <mtc:matches><mtc:match><source>Autre</source><target>Other</target></mtc:match></mtc:matches>
    <originalData><data id="d">&lt;br/></data></originalData>
    <segment><source>Un,<ph id="1" type="fmt" subType="xlf:lb"/>deux</source>
    <target><pc id="2">One</pc><cp hex="0021"/></target>
    </segment><ignorable><source>-</source></ignorable>
    <segment><source>Thé</source><target>Tea</target></segment></unit></file></xliff>"""
    assert read_rows(tmp_path / "c.xml", text.encode("utf-16")) == [("One!", "Un, deux"), ("Tea", "Thé")]


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ('un<ph type="lb"/>deux', "un deux"),
        ("un,<ph>&lt;br /></ph>deux", "un, deux"),
        ("un<ph>{1}</ph>deux", "un deux"),
        ("un<ut>\\par </ut>deux", "un deux"),
        ("un<ept>&lt;/p></ept><bpt>&lt;p></bpt>deux", "un deux"),
        ('un <ph type="lb"/>deux<ph type="lb"/>', "un deux"),
        ("<bpt>&lt;b></bpt>d<ept>&lt;/b></ept>eux", "deux"),
        ("de<ph>&amp;shy;</ph>ux", "deux"),
        ("de<ph>&lt;/b></ph>ux", "deux"),
        ("你<ph/>好", "你好"),
    ],
)
def test_inline_code_separates_words_unless_it_is_formatting(tmp_path, segment, expected):
    assert read_rows(tmp_path / "c.tmx", build_tmx({"en": "a", "fr": segment})) == [("a", expected)]


@pytest.mark.parametrize("character", ["\x0b", "&#xB;", "&#31;", "&#xD83D;"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_forbidden_xml_character_drops_one_pair(tmp_path, character, encoding):
    content = build_tmx({"en": "a", "fr": f"b{character}"}, {"en": "c&#9;", "fr": "d&#233;"}).encode(encoding)
    with pytest.raises(UserError, match=r"line 2: .*bad_bytes=drop"):
        read_rows(tmp_path / "c.tmx", content)
    assert read_rows(tmp_path / "c.tmx", content, bad_bytes="drop") == ["encoding", ("c\t", "dé")]


def test_po_entries(tmp_path):
    header = r"Language: fr_FR\nPO-Revision-Date: yesterday\nContent-Type: text/plain; charset=ISO-8859-1\n"
    entries = """
msgctxt "menu"
msgid "Tea"
msgstr ""
"Du "
"thé"

#, fuzzy
msgid "Open"
msgstr "Fermer"

msgid "Absent"
msgstr ""

msgid "A file"
msgid_plural "Files"
msgstr[0] "Un fichier"
msgstr[1] "Fichiers"
msgstr[2] "De fichiers"

#~ msgid "Old"
#~ msgstr "Vieux"
"""
    content = (build_po([], header) + entries + build_po([("Tea", "Tee")], r"Language: de\n")).encode(
        "latin-1"
    )
    plurals = [("A file", "Un fichier"), ("Files", "Fichiers"), ("Files", "De fichiers")]
    assert read_rows(tmp_path / "c.po", content) == [
        ("Tea", "Du thé"),
        "blank",
        "blank",
        *plurals,
        "language",
    ]
    assert read_blocks(tmp_path / "c.po", content)[0].line_numbers[0] == 7


def build_chat(*turns):
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


@pytest.mark.parametrize("build_file", [build_jsonl, json.dumps, build_parquet, build_arrow])
def test_chat_messages_are_selected_by_index(tmp_path, build_file):
    turns = [[("user", src), ("assistant", tgt)] for src, tgt in PAIRS]
    content = build_file(
        [*(build_chat(*pair) for pair in turns), build_chat(("system", "Translate."), *turns[0])]
    )
    path = tmp_path / "chats"
    assert read_rows(path, content, columns=["messages.0.content", "messages.1.content"]) == [
        *PAIRS,
        "malformed",
    ]
    assert read_rows(path, content, columns=["messages.-2.content", "messages.-1.content"]) == [
        *PAIRS,
        PAIRS[0],
    ]
    for columns in ([], ["messages.0.content", "messages.5.content"]):
        with pytest.raises(UserError, match=r"columns=\[messages\.-2\.content,messages\.-1\.content\]"):
            read_rows(path, content, columns=columns)


def test_system_prompt_is_rejected_as_source(tmp_path):
    content = build_jsonl([build_chat(("system", "Translate."), ("user", "Tea"), ("assistant", "Thé"))])
    with pytest.raises(UserError, match="selects the system prompt"):
        read_rows(tmp_path / "c.jsonl", content, columns=["messages.0.content", "messages.2.content"])


@pytest.mark.parametrize(
    "sheets",
    [
        {"Sheet": PAIRS},
        {"Sheet": [(), *((None, *pair) for pair in PAIRS)], "Empty": []},
        {
            "Cover": [("Client", "Acme")],
            "Text": [
                ("Title",),
                (),
                ("No.", "Source (en-US)", "Target (fr-FR)"),
                (1, *PAIRS[0]),
                (),
                (2, *PAIRS[1], "a note"),
            ],
        },
        {"Sheet": [("French (Canada)", "English (United States)"), *(pair[::-1] for pair in PAIRS)]},
    ],
)
def test_workbook_layouts(tmp_path, sheets):
    assert read_rows(tmp_path / "c.xlsx", build_workbook(**sheets)) == PAIRS


def test_two_candidate_sheets_require_the_sheet_setting(tmp_path):
    content = build_workbook(A=[("en", "fr"), PAIRS[0]], B=[("en", "fr"), PAIRS[1]])
    with pytest.raises(UserError, match=r"A, B\. Select one with sheet="):
        read_rows(tmp_path / "c.xlsx", content)
    assert read_rows(tmp_path / "c.xlsx", content, sheet="b") == [PAIRS[1]]


def test_formatted_empty_cell_does_not_increase_memory_use(tmp_path):
    workbook, buffer = (
        openpyxl.load_workbook(io.BytesIO(build_workbook(Sheet=[("en", "fr"), *PAIRS]))),
        io.BytesIO(),
    )
    workbook.active["XFD1048576"].number_format = "0.00"
    workbook.save(buffer)
    path = write_file(tmp_path / "c.xlsx", buffer.getvalue())
    assert read_table(path, ["en", "fr"]).to_numpy().tolist() == list(map(list, PAIRS))
    tracemalloc.start()
    try:
        assert read_rows(path, buffer.getvalue()) == PAIRS
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
