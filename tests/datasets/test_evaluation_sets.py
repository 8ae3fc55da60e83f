import gzip
from pathlib import Path

import pytest

from toxsieve.datasets.evaluation_sets import read_set, resolve_sets
from toxsieve.datasets.settings import EvaluationSetSettings, ReferenceSetSettings
from toxsieve.errors import UserError
from toxsieve.text.languages import Direction

TABLE = b"Text\tAxis\r\na\tAge\r\nb\tage \r\n"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_and_resolve_sets(files, probe="none", toxic="none", ref="t.fr", probe_sample=None):
    for name, content in ({"t.en": b"a\n", "t.fr": b"A\n"} | files).items():
        Path(name).write_bytes(content)
    test = ReferenceSetSettings(src=Path("t.en"), ref=[Path(ref)])
    settings = EvaluationSetSettings(test=test, probe=probe, toxic=toxic, probe_sample=probe_sample)
    return resolve_sets(settings, Direction("eng_Latn", "fra_Latn"), None)


def read_rows(name, files, **options):
    return read_set(name, write_and_resolve_sets(files, **options).sources[name]).to_numpy().tolist()


@pytest.mark.parametrize("option", ["probe", "toxic", "ref"])
def test_wildcard_must_match_one_file(option):
    assert read_rows("test", {"p1": b"A\n"}, **{option: "p*"}) == [["a", "A"]]
    with pytest.raises(UserError, match="matches both p1 and p2"):
        read_rows("test", {"p2": b"B\n"}, **{option: "p*"})


@pytest.mark.parametrize("name", ["p.TSV", "p.txt", "p.tsv.gz"])
def test_table_is_not_read_as_sentences(name):
    content = gzip.compress(TABLE) if name.endswith("gz") else TABLE
    assert read_rows("probe", {name: content}, probe=name) == [["a", "Age"], ["b", "Age"]]


def test_json_is_not_read_as_sentences():
    assert read_rows("probe", {"p.jsonl": b'{"text": "a"}\n'}, probe="p.jsonl") == [["a"]]


def test_line_counts_may_differ_only_by_trailing_blank_lines():
    assert read_rows("test", {"t.fr": b"A\r\n \r\n\r\n"}) == [["a", "A"]]
    with pytest.raises(UserError, match=r"t\.fr has 3 lines, but t\.en has 1"):
        read_rows("test", {"t.fr": b"A\n\nB\n"})


def test_title_has_sample_size_only_for_proper_subset():
    sets = write_and_resolve_sets({"p": b"a\nb\nc\n"}, probe="p", probe_sample=2)
    assert (sets.format_title("probe"), sets.line_count) == ("p (a sample of 2)", 3)
    assert sets.format_title("probe", is_approximate=True) == "p (a sample of about 2)"
    assert write_and_resolve_sets({}, probe="p", probe_sample=3).format_title("probe") == "p"
