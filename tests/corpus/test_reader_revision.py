"""A corpus has a new cache key if, and only if, its pairs differ from those that release 0.1.0 read."""

import json
from pathlib import Path
from unittest import mock

import pytest

from tests.corpus_files import build_tmx, build_xliff, write_file
from toxsieve.commands import COMMANDS
from toxsieve.errors import UserError
from toxsieve.experiments import sweep_inputs
from toxsieve.experiments.sweep_plan import DirectionPlanner
from toxsieve.launch.cache import Cache
from toxsieve.launch.graph import Graph
from toxsieve.text import line_reader

CLEAN_TSV = "a\tb\n" * 300
LABELED_CSV = "src_lang,tgt_lang,source,target\nen,pt,a,b\n"
REGIONS = {"en": "a", "pt-PT": "b", "pt-BR": "c"}


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", 400)
    for name in ("lists/eng_Latn_twl.txt", "lists/por_Latn_twl.txt", "test.src", "test.ref"):
        write_file(Path(name), "zzz\n")


def resolve_inputs(arguments):
    command = "directions=en-pt lists=lists test.src=test.src test.ref=test.ref out=run"
    command += f" probe=none toxic=none {arguments}"
    [settings] = COMMANDS["sweep"].compose_runs(command.split())
    return settings, *sweep_inputs.resolve_sweep_inputs(settings)


def plan_split(arguments):
    graph = Graph(Cache(Path("run/cache")))
    DirectionPlanner(graph, *resolve_inputs(arguments))
    return next(item.stage.name for item in graph.invocations if item.stage.type_name == "split")


def plan_released_split(arguments):
    """Without the reader key, the name is the release's, as tests/test_released.py verifies."""
    with mock.patch.object(sweep_inputs, "add_reader_key", lambda corpus, _: corpus):
        return plan_split(arguments)


@pytest.mark.parametrize(
    ("content", "arguments", "is_changed"),
    [
        (CLEAN_TSV + "no tab\na\tb\t\n", "", False),
        (CLEAN_TSV + "a\tstray\tb\n", "", True),
        (CLEAN_TSV + "a\tstray\tb\n", "ragged_rows=keep", False),
        (LABELED_CSV, "", False),
        (LABELED_CSV + "pt,en,b,a\n", "", True),
        (LABELED_CSV + "pt,en,b,a\n", "declared_languages=ignore", False),
        ("en\tpt\ta_score\tb_score\na\tb\t1\t2\n", "", False),
        ("en_gb\tpt_pt\na\tb\n", "", True),
        (build_tmx(REGIONS, {"EN-us": "a <ph/>b", "pt": "c"}), "", False),
        (build_tmx(REGIONS), "directions=en-pt_PT", False),
        (build_tmx(REGIONS), "directions=en-pt_BR", True),
        (build_tmx(REGIONS, {"en-Us": "a", "pt": "c"}), "", True),
        (build_tmx({"en": "a<ph/>b", "pt": "c"}), "", True),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else None,
)
def test_cache_key_changes_only_if_the_pairs_change(content, arguments, is_changed):
    write_file(Path("corpus"), content)
    arguments = f"bitext=corpus {arguments}"
    assert (plan_split(arguments) != plan_released_split(arguments)) == is_changed


def test_cache_key_depends_on_region():
    write_file(Path("corpus"), "en\tpt-PT\tpt-BR\na\tb\tc\n")
    assert plan_split("bitext=corpus directions=en-pt_BR") != plan_split("bitext=corpus directions=en-pt_PT")


@pytest.mark.parametrize(("second_stem", "is_changed"), [("b", False), ("a.extra", True)])
def test_rerun_reports_a_revised_corpus(capsys, second_stem, is_changed):
    for name in ("a.en", "a.pt", f"{second_stem}.en", f"{second_stem}.pt"):
        write_file(Path(name), f"From {name}")
    resolve_inputs("src=*.en tgt=*.pt")
    assert capsys.readouterr().err == ""
    Path("run/cache/stages/split-0").mkdir(parents=True)
    released_summary = {
        "pairs": 2,
        "parts": 1,
        "corpora": ["a.en"],
        "scored": False,
        "valid": 1,
        "heldout": 0,
    }
    Path("run/cache/stages/split-0/summary.json").write_text(json.dumps(released_summary))
    resolve_inputs("src=*.en tgt=*.pt")
    assert ("read a.en incorrectly" in capsys.readouterr().err) == is_changed


def test_corpus_scan_is_memoized_until_file_or_settings_change(tmp_path, monkeypatch):
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "user-cache"))
    monkeypatch.setattr("toxsieve.core.hashing._MIN_MEMOIZED_BYTES", 0)
    scans = [mock.Mock(wraps=getattr(sweep_inputs, name)) for name in ("trace_corpus", "validate_corpora")]
    monkeypatch.setattr(sweep_inputs, "trace_corpus", scans[0])
    monkeypatch.setattr(sweep_inputs, "validate_corpora", scans[1])

    def count_scans(arguments=""):
        resolve_inputs(f"bitext=c.tsv {arguments}")
        return [scan.call_count for scan in scans]

    write_file(Path("c.tsv"), "A tea.\tUm chá.\n")
    assert count_scans() == count_scans() == [1, 1]
    assert count_scans("clean.junk=true") == [1, 2]
    assert count_scans("columns=[2,1]") == [2, 3]
    write_file(Path("c.tsv"), "The tea.\tO chá.\n")
    assert count_scans() == [3, 4]


def test_multiple_directions_require_a_corpus_that_identifies_its_languages():
    directions = "directions=[en-pt,pt-en] test.src=test.{src} test.ref=test.{tgt}"
    for name in ("test.eng_Latn", "test.por_Latn"):
        write_file(Path(name), "a\n")
    for name, content in {
        "c.ndjson": '{"en": "a", "pt": "b"}',
        "c.csv": LABELED_CSV,
        "c.xlf": build_xliff([("a", "b")], target="pt"),
    }.items():
        write_file(Path(name), content)
        assert len(resolve_inputs(f"bitext={name} {directions}")) == 3
    write_file(Path("c.jsonl"), '{"source": "a", "target": "b"}')
    with pytest.raises(UserError, match="would be used for both"):
        resolve_inputs(f"bitext=c.jsonl {directions}")
