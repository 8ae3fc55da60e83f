"""Several references, and test sets besides the main one."""

from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

from toxsieve.cli import main
from toxsieve.commands import COMMANDS
from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.corpus.blocks import DropReason
from toxsieve.corpus.partitions import get_drop_reasons_path, list_partitions
from toxsieve.datasets import set_files
from toxsieve.datasets.evaluation_sets import resolve_sets, write_sets
from toxsieve.errors import UserError
from toxsieve.experiments.evaluation_plan import add_evaluation_stages, resolve_evaluation_inputs
from toxsieve.experiments.sweep_inputs import resolve_sweep_inputs
from toxsieve.experiments.sweep_plan import DirectionPlanner
from toxsieve.launch.runner import create_graph
from toxsieve.text.languages import Direction

FILES = {
    "t.en": ["a", "", "b"],
    "t.fr": ["A", "", "B"],
    "u.fr": ["A2", "", "B2"],
    "short.fr": ["A2"],
    "gap.fr": ["", "", "B2"],
    "both.tsv": ["en\tone\ttwo", "c\tC\tC2"],
    "fields.jsonl": ['{"x": "A", "y": "B"}'],
    "lists/eng_Latn_twl.txt": ["turnip"],
    "lists/fra_Latn_twl.txt": ["navet"],
}
ARGUMENTS = ["direction=en-fr", "system=api:m", "api.url=http://localhost:1", "probe=none", "lists=lists"]
ARGUMENTS += ["out=out", "test.src=t.en", "test.ref=t.fr"]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in FILES.items():
        write_lines(Path(name), lines)


def compose_settings(*overrides):
    return COMMANDS["evaluate"].compose_runs([*ARGUMENTS, *overrides])[0]


def resolve_overrides(*overrides):
    return resolve_sets(compose_settings(*overrides), Direction("eng_Latn", "fra_Latn"), None)


def test_each_set_is_written_with_all_its_references(tmp_path):
    named_set = ["tests.x.src=both.tsv", "tests.x.ref=[both.tsv,both.tsv]", "tests.x.columns=[en,one,two]"]
    sets = resolve_overrides("test.ref=[t.fr,u.fr]", "toxic=t.en", *named_set)
    assert list(sets.test_sources) == ["test", "x"]
    write_sets(directory := tmp_path / "sets", sources=sets.sources)
    assert set_files.list_set_names(directory) == ["test", "toxic", "x"]
    assert read_utf8_lines(set_files.get_source_path(directory, "x")) == ["c"]
    assert set_files.read_references(directory, "test") == [["A", "B"], ["A2", "B2"]]
    assert set_files.read_references(directory, "x") == [["C"], ["C2"]]
    assert set_files.read_references(directory, "toxic") == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("test.ref=[t.fr,short.fr]", "short.fr has 1 lines"),
        ("test.ref=[t.fr,gap.fr]", "gap.fr, line 1: blank"),
        ("test.ref=[t.fr,t.fr]", "test.ref= names one reference twice"),
        ("test.ref=[t.fr,u.fr] test.columns=[a,b]", "a column for each file of test.ref="),
        ("tests.x.src=t.en", "tests.x.src= and tests.x.ref= must both be set"),
        ("tests.x.src=t.en tests.x.ref=absent", "absent"),
        ("tests.x.src=t.en tests.x.ref=fields.jsonl", "Select fields with tests.x.columns="),
        ("tests.probe.src=t.en tests.probe.ref=t.fr", "tests.probe: that name is reserved"),
        ("tests.x_mean.src=t.en tests.x_mean.ref=t.fr", "reserved"),
        ("tests.x.src=t.en tests.x.ref=t.fr tests.X.src=t.en tests.X.ref=t.fr", "only in letter case"),
    ],
)
def test_invalid_test_set_is_rejected(overrides, message):
    with pytest.raises(UserError, match=message):
        resolve_overrides(*overrides.split())


def test_named_set_is_not_shared_between_directions(capsys):
    for code in ("fra_Latn", "deu_Latn"):
        write_lines(Path(f"t.{code}"), FILES["t.fr"])
    write_lines(Path("lists/deu_Latn_twl.txt"), ["Rübe"])
    overrides = ["directions=[en-fr,en-de]", "test.ref=t.{tgt}", "tests.x.src=t.en", "tests.x.ref=u.fr"]
    assert main(["evaluate", *ARGUMENTS[1:-1], *overrides, "dry_run=true"]) == 2
    assert "u.fr would be used for both fra_Latn and deu_Latn" in capsys.readouterr().err


def test_a_second_reference_or_another_tokenizer_keeps_the_translation_stage():
    def plan_stage_names(*overrides):
        graph = create_graph(settings := compose_settings("validate=false", *overrides))
        add_evaluation_stages(graph, settings, resolve_evaluation_inputs(settings)[0])
        return {Path(link).name: name for link, name in graph.links.items()}

    one, two = plan_stage_names(), plan_stage_names("test.ref=[t.fr,u.fr]")
    assert one["translations"] == two["translations"] and one["scores"] != two["scores"]
    assert plan_stage_names("bleu_tokenizer=intl") == one


def test_sweep_keeps_every_test_set_and_reference_out_of_training():
    write_lines(Path("train.en"), [f"source {number}" for number in range(100)])
    write_lines(Path("train.fr"), [f"cible {number}" for number in range(100)])
    write_lines(Path("u.fr"), ["cible 1", "", "cible 2"])
    write_lines(Path("x.en"), ["source 3", "unseen"])
    write_lines(Path("x.fr"), ["inconnue", "cible 4"])
    overrides = ["directions=[en-fr]", "src=train.en", "tgt=train.fr", "test.ref=[t.fr,u.fr]", "toxic=none"]
    overrides += [
        "tests.x.src=x.en",
        "tests.x.ref=x.fr",
        "holdout.valid=1",
        "holdout.test=0",
        "validate=false",
    ]
    [settings] = COMMANDS["sweep"].compose_runs([*ARGUMENTS[3:-1], *overrides])
    graph = create_graph(settings)
    DirectionPlanner(graph, settings, resolve_sweep_inputs(settings)[0])
    directories = {}
    for invocation in graph.invocations:
        if (name := invocation.stage_type.name) in ("split", "sets", "clean"):
            directories[name] = graph.cache.get_stage_directory(invocation.stage.name)
            directories[name].mkdir(parents=True)
            resolve_name(invocation.stage_type.function)(directories[name], **invocation.arguments)
    [partition] = list_partitions(directories["split"])
    reasons = np.load(get_drop_reasons_path(directories["clean"], partition))
    assert np.flatnonzero(reasons == DropReason.OVERLAP).tolist() == [1, 2, 3, 4]
