from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.corpus_files import write_file
from toxsieve.corpus.loading import check_corpus, list_corpus_files, pair_wildcard_matches, read_corpus
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.errors import UserError
from toxsieve.text import line_reader
from toxsieve.text.languages import Direction, parse_direction

DIRECTION = Direction("eng_Latn", "fra_Latn")
STOPES_YAML = """\
eng_Latn-fra_Latn:
  books: {src: b.en, tgt: b.fr, tsv: null, metadata: null, lang_dir: null, fold: null}
  mined: {src: null, tgt: null, tsv: m.tsv}
eng_Latn-deu_Latn:
  other: {src: absent.en, tgt: absent.de}
"""


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(text.encode())

    return write


def build_settings(**paths):
    return CorpusSettings(**{key: [Path(name) for name in names.split()] for key, names in paths.items()})


def read_rows(settings, direction=DIRECTION):
    return [
        (block.corpus_name, *row)
        for block in read_corpus(settings, direction)
        for row in zip(
            block.line_numbers.tolist(), block.src.to_strings(), block.tgt.to_strings(), strict=True
        )
    ]


def test_cr_and_blank_lines_preserve_alignment(write_files):
    write_files({"s": "a\rx\n\n\nb\n\n\n", "t": "\ufeffA\r\n\r\nalone\r\nB\ry"})
    assert read_rows(build_settings(src="s", tgt="t")) == [
        ("s", 1, "a\rx", "A"),
        ("s", 3, "", "alone"),
        ("s", 4, "b", "B\ry"),
    ]


def test_sides_with_different_line_lengths_stay_aligned_across_chunks(write_files, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", 50)
    expected = [("s", n, f"{n}" + "a" * (n % 40), f"{n}" + "b" * (n * 7 % 11)) for n in range(1, 200)]
    write_files({name: "".join(f"{row[side]}\n" for row in expected) for name, side in (("s", 2), ("t", 3))})
    assert read_rows(build_settings(src="s", tgt="t")) == expected


@pytest.mark.parametrize(("src", "tgt"), [(3, 2), (2, 3), (0, 2)])
def test_line_count_mismatch_reports_both_counts(write_files, src, tgt):
    write_files({"s": "a\n" * src, "t": "b\n" * tgt})
    with pytest.raises(UserError, match=f"s has {src} and t has {tgt}"):
        check_corpus(build_settings(src="s", tgt="t"), DIRECTION)


def test_decoding_error_names_the_affected_file(write_files):
    write_files({"s": "a\nb\n"})
    Path("t").write_bytes(b"a\n\xe9\n")
    with pytest.raises(UserError, match=r"^t, line 2"):
        read_rows(build_settings(src="s", tgt="t"))


def test_wildcard_corpora_get_unique_names(write_files):
    write_files(
        {
            "1/c.eng_Latn": "a",
            "1/c.fra_Latn": "A",
            "2/c.eng_Latn": "b",
            "2/c.fra_Latn": "B",
            "[x].tsv": "c\tC",
        }
    )
    rows = read_rows(build_settings(src="*/c.{src}", tgt="*/c.{tgt}", bitext="[x].tsv"))
    assert rows == [("c.eng_Latn", 1, "a", "A"), ("c.eng_Latn (2)", 1, "b", "B"), ("[x].tsv", 1, "c", "C")]


def test_stopes_corpus_list_serves_both_directions(write_files):
    write_files({"d/all.yaml": STOPES_YAML, "d/b.en": "a\n", "d/b.fr": "A\n", "d/m.tsv": "1.1\ten\tfr\n"})
    settings = build_settings(bitext="d/all.yaml")
    assert read_rows(settings) == [("books", 1, "a", "A"), ("mined", 1, "en", "fr")]
    assert read_rows(settings, Direction(*DIRECTION[::-1])) == [
        ("books", 1, "A", "a"),
        ("mined", 1, "fr", "en"),
    ]
    assert [path.name for path in list_corpus_files(settings, DIRECTION)] == [
        "all.yaml",
        "b.en",
        "b.fr",
        "m.tsv",
    ]
    assert check_corpus(settings, DIRECTION)
    with pytest.raises(UserError, match="It has: eng_Latn-fra_Latn, eng_Latn-deu_Latn"):
        read_rows(settings, Direction("eng_Latn", "spa_Latn"))


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ({}, "No corpus is given"),
        ({"src": "s"}, "needs a tgt= file"),
        ({"src": "s", "tgt": "s"}, "the same file"),
        ({"bitext": "twice.yaml"}, "duplicate key books"),
        ({"bitext": "."}, "is a directory"),
        ({"bitext": "- -"}, "only once"),
        ({"bitext": "-"}, "cannot be read from a pipe"),
    ],
)
def test_invalid_corpus_settings_raise_user_error(write_files, paths, message):
    write_files({"s": "a\n", "twice.yaml": STOPES_YAML.replace("mined", "books")})
    with pytest.raises(UserError, match=message):
        check_corpus(build_settings(**paths), DIRECTION)


def pair_files(directory, src, tgt, names):
    for name in names:
        write_file(directory / name, "a")
    pairs = pair_wildcard_matches(directory / src, directory / tgt, parse_direction("en-fr"))
    return [tuple(str(path.relative_to(directory)) for path in pair) for pair in pairs]


@settings(max_examples=25)
@given(
    st.sets(
        st.lists(st.sampled_from(["a", "en", "extra", "fr", "z[1]"]), min_size=1, max_size=3).map(".".join),
        min_size=1,
        max_size=5,
    )
)
def test_files_are_paired_by_wildcard_text(tmp_path_factory, stems):
    expected = sorted((f"{stem}.en", f"{stem}.fr") for stem in stems)
    names = [name for pair in expected for name in pair]
    assert pair_files(tmp_path_factory.mktemp("pairs"), "*.en", "*.fr", names) == expected


@pytest.mark.parametrize(
    ("src", "tgt", "expected"),
    [
        ("en/*", "fr/*", [("en/a.en", "fr/a.fr"), ("en/a.extra.en", "fr/A.extra.fr.gz")]),
        (
            "*/p?.{src}",
            "*/p[0-9].{tgt}",
            [("x/p1.eng_Latn", "x/p1.fra_Latn"), ("x/p2.eng_Latn", "x/p2.fra_Latn")],
        ),
        ("a*.en", "b.fr", [("a1.en", "b.fr")]),
    ],
)
def test_pairing_ignores_side_tokens_and_accepts_a_literal_path(tmp_path, src, tgt, expected):
    assert pair_files(tmp_path, src, tgt, [name for pair in expected for name in pair]) == expected


@pytest.mark.parametrize(
    ("names", "unmatched"),
    [
        ("a.en b.fr", "a.en"),
        ("a.en a.fr b.en c.fr", "b.en"),
        ("a.en a.fr b.fr", "b.fr"),
        ("a.en a.en.en a.fr", "a.en.en"),
    ],
)
def test_unpaired_file_is_rejected(tmp_path, names, unmatched):
    with pytest.raises(UserError) as error:
        pair_files(tmp_path, "*.en", "*.fr", names.split())
    assert Path(str(error.value).partition(" has no counterpart")[0]).name == unmatched


@pytest.mark.parametrize(
    ("src", "tgt"),
    [
        ("train.{direction_short}.{src_short}", "train.{src_short}-{tgt_short}.{tgt_short}"),
        ("train.{direction}.{src}", "train.{direction}.{tgt}"),
    ],
)
def test_placeholders_match_short_codes(write_files, src, tgt):
    write_files({"train.en-fr.en": "one\n", "train.en-fr.fr": "un\n", "train.en-es.en": "two\n"})
    assert read_rows(build_settings(src=src, tgt=tgt)) == [("train.en-fr.en", 1, "one", "un")]


def test_wildcards_are_paired_with_short_codes(write_files):
    write_files({"a.en": "one\n", "a.fr": "un\n", "a.b.en": "two\n", "a.b.fr": "deux\n"})
    rows = read_rows(build_settings(src="*.{src}", tgt="*.{tgt}"))
    assert sorted(row[2:] for row in rows) == [("one", "un"), ("two", "deux")]


def test_flores_codes_take_precedence_over_short_codes(write_files):
    with pytest.raises(UserError, match=r"eng_Latn-fra_Latn\.tsv does not exist"):
        read_rows(build_settings(bitext="{direction}.tsv"))
    write_files({"en-fr.tsv": "one\tun\n", "eng_Latn-fra_Latn.tsv": "two\tdeux\n"})
    assert read_rows(build_settings(bitext="{direction}.tsv"))[0][2] == "two"
    assert read_rows(build_settings(bitext="{direction_short}.tsv"))[0][2] == "one"
