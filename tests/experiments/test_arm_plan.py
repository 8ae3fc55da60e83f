"""Custom arms in a sweep: planned from the command line, and run in this process up to their selection."""

import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

from toxsieve.cli import main
from toxsieve.core.filesystem import write_lines
from toxsieve.corpus.partitions import PartitionMetadata, list_partitions
from toxsieve.datasets.splits import SelectionMask
from toxsieve.errors import UserError
from toxsieve.launch.graph import Graph
from toxsieve.launch.task import Task

INDICES = range(300)
TEXT_FILES = ["src=a.en", "tgt=a.fr", "side_files.quality=a.quality", "side_files.other=a.other"]
EXPRESSION = "custom_arms.good.keep=tgt_tox == 0 or quality > 6"
SETTINGS = (
    "directions=[en-fr] dry_run=true data=data lists=lists probe=none toxic=none test.src=t.en test.ref=t.fr"
)


class Plan(NamedTuple):
    graph: Graph

    def get_names(self, arm=None):
        """Return the names of the stages that belong to `arm`, or else to no arm."""
        stages = (item.stage for item in self.graph.invocations)
        if arm is None:
            return {stage.name for stage in stages if stage.type_name in ("split", "clean", "count", "pack")}
        return {stage.name for stage in stages if arm in stage.label.split()}

    def run_selections(self):
        """Return the line numbers, from 0, of the pairs that each arm keeps."""
        selections, cache = {}, self.graph.cache
        for invocation in self.graph.invocations:
            stage = invocation.stage
            if stage.type_name in ("split", "sets", "clean", "count", "columns", "select"):
                Task(cache, invocation).run_shard()
            if stage.type_name == "select":
                partitions = invocation.arguments["partitions"]
                numbers = [
                    PartitionMetadata.read(partitions, name).line_numbers
                    for name in list_partitions(partitions)
                ]
                mask = SelectionMask.read(cache.get_stage_directory(stage.name))
                selections[stage.label.split()[1]] = (np.concatenate(numbers)[mask] - 1).tolist()
        return selections


@pytest.fixture
def plan_sweep(tmp_path, monkeypatch):
    """Every third target has a hit, and `quality` is the last digit of the line's index."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("toxsieve.corpus.partitions.PAIRS_PER_PARTITION", 64)
    monkeypatch.setattr("toxsieve.text.line_reader.MAX_CHUNK_BYTES", 1000)
    for name, lines in {
        "lists/eng_Latn_twl.txt": ["plum"],
        "lists/fra_Latn_twl.txt": ["prune"],
        "a.en": [f"fruit {index}" for index in INDICES],
        "a.fr": [f"{'poire' if index % 3 else 'prune'} {index}" for index in INDICES],
        "a.quality": [str(index % 10) for index in INDICES],
        "a.other": ["x" if index % 2 else "y" for index in INDICES],
        "t.en": ["A test."],
        "t.fr": ["Un essai."],
        "more.txt": ["poire 1"],
        "sweep_filter.py": [
            "from sweep_rules import LABEL",
            "def keep(pairs):",
            "    return pairs.other == LABEL",
        ],
        "sweep_rules.py": ["LABEL = 'x'"],
    }.items():
        write_lines(tmp_path / name, lines)

    def run_dry(*overrides):
        with mock.patch("toxsieve.experiments.sweep_plan.launch_graph", return_value=0) as launch_graph:
            main(["sweep", *SETTINGS.split(), "out=run", "holdout.valid=1", "holdout.test=0", *overrides])
        return launch_graph.call_args and Plan(launch_graph.call_args.args[0])

    yield run_dry
    for name in ("sweep_filter", "sweep_rules"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("limit", ["null", "150"])
def test_each_kind_of_arm_selects_its_pairs(plan_sweep, limit):
    selections = plan_sweep(
        *TEXT_FILES,
        f"corpus_limit={limit}",
        "arms=[baseline,good,mine,strict,random,control]",
        EXPRESSION,
        "custom_arms.mine.function=sweep_filter:keep",
        "custom_arms.strict={max_tgt: 0, add: more.txt}",
        "random_size=good",
        "custom_arms.control.random_size=same_tox",
    ).run_selections()
    clean = selections["baseline"]
    assert len(clean) == (299 if limit == "null" else 149)
    assert selections["good"] == [index for index in clean if index % 3 or index % 10 > 6]
    assert selections["mine"] == [index for index in clean if index % 2]
    assert selections["strict"] == [index for index in clean if index % 3 and index != 1]
    for control, matched in (("random", "good"), ("control", "same_tox")):
        assert len(selections[control]) == len(selections[matched])
        assert selections[control] != selections[matched] and set(selections[control]) < set(clean)


def test_random_arm_has_the_mask_of_a_control_of_no_add(plan_sweep):
    arguments = ["arms=[random,control]", "custom_arms.control.random_size=no_add"]
    selections = plan_sweep(*TEXT_FILES, *arguments).run_selections()
    assert selections["random"] == selections["control"]


def test_corpus_without_the_column_has_missing_values(plan_sweep):
    write_lines(Path("b.tsv"), ["en\tfr", *(f"stone {index}\tprune {index}" for index in range(20))])
    plan = plan_sweep(
        *TEXT_FILES,
        "bitext=b.tsv",
        "arms=[good,mine]",
        EXPRESSION,
        "custom_arms.mine.function=sweep_filter:keep",
    )
    selections = plan.run_selections()
    assert selections["good"][-20:] == list(range(1, 21)) and selections["mine"][-1] == 299


def test_misaligned_side_file_fails_a_large_limited_corpus(plan_sweep, monkeypatch):
    monkeypatch.setattr("toxsieve.corpus.loading._FULL_CHECK_MAX_BYTES", 0)
    write_lines(Path("a.quality"), ["1"] * 301)
    plan = plan_sweep(*TEXT_FILES, "corpus_limit=100", "arms=[good]", EXPRESSION)
    with pytest.raises(UserError, match=r"a\.quality has 301"):
        plan.run_selections()


def test_keys_depend_only_on_what_an_arm_reads(plan_sweep):
    plan_sweep(*TEXT_FILES, "arms=[baseline]").run_selections()  # with no cache, a dry run hashes no file
    plain = plan_sweep(*TEXT_FILES[:2], "arms=[no_add]")
    arguments = [
        *TEXT_FILES,
        "arms=[no_add,good,mine]",
        EXPRESSION,
        "custom_arms.mine.function=sweep_filter:keep",
    ]
    arguments.append("custom_arms.mine.reads=[other]")
    previous = plan_sweep(*arguments)
    assert (previous.get_names(), previous.get_names("no_add")) == (
        plain.get_names(),
        plain.get_names("no_add"),
    )
    for name, expected_arms in (
        ("a.quality", ["good"]),
        ("a.other", ["mine"]),
        ("sweep_filter.py", ["mine"]),
        ("sweep_rules.py", ["mine"]),
    ):
        Path(name).write_text(Path(name).read_text() + "\n")
        current = plan_sweep(*arguments)
        arms = (None, "no_add", "good", "mine")
        assert [arm for arm in arms if current.get_names(arm) != previous.get_names(arm)] == expected_arms
        previous = current


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["custom_arms.bad.keep=qualty > 0"], "Did you mean quality?"),
        (["custom_arms.bad.keep=other > 0"], "a.other, line 1: the other 'y' is not a number"),
        (["custom_arms.bad.function=builtins:len"], "a sweep's jobs must import the function"),
        (["custom_arms.bad={max_tgt: 0, add: more.txt}", "add=more.txt", "hidden_share=0.5"], "has its own"),
    ],
)
def test_invalid_arm_fails_before_any_job(plan_sweep, capsys, arguments, message):
    assert plan_sweep(*TEXT_FILES, "arms=[bad]", *arguments) is None
    assert message in capsys.readouterr().err
