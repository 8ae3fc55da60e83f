"""An arm that has its own corpus, and the TensorBoard links, from the command line."""

import shutil
from pathlib import Path
from unittest import mock

import pytest

from tests.train.event_files import read_scalars
from toxsieve.cli import main
from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.datasets.synthetic import DEMO_DIRECTION
from toxsieve.eval.cause_analysis import load_causes

DEMO_ARMS = ["baseline", "max_add_1", "no_add", "no_tox"]


def read_arm_pairs(run, arm):
    sides = (run / str(DEMO_DIRECTION) / arm / "text" / f"train.{lang}" for lang in DEMO_DIRECTION)
    return list(zip(*map(read_utf8_lines, sides), strict=True))


@pytest.fixture
def plan_sweep(tmp_path, monkeypatch):
    """Return a function that returns the exit status of a dry run, and its stages' names by title."""
    monkeypatch.chdir(tmp_path)
    for name in ("main.tsv", "tool.tsv"):
        write_lines(Path(name), (f"tea {index}\tthé {index}" for index in range(100)))
    Path("out/cache/stages/other").mkdir(parents=True)  # with an empty cache, a dry run hashes no file

    def run_dry(*overrides):
        arguments = ["directions=[en-fr]", "bitext=main.tsv", "out=out", "dry_run=true", "data=data"]
        with mock.patch("toxsieve.experiments.sweep_plan.launch_graph", return_value=0) as launch_graph:
            status = main(["sweep", *arguments, *overrides])
        invocations = launch_graph.call_args.args[0].invocations if launch_graph.called else []
        return status, {item.stage.title: item.stage.name for item in invocations}

    return run_dry


def test_an_arm_trains_on_its_own_pairs_and_a_copy_shares_models(demo, tmp_path, toxsieve, results):
    out = shutil.copytree(demo, tmp_path / "run", symlinks=True)
    write_lines(tmp_path / "copy.tsv", map("\t".join, reversed(read_arm_pairs(out, "no_add"))))
    # The mistranslations reach the arm only as added pairs, so its hits show that it trained on those.
    shared_pairs = read_arm_pairs(out, "no_add")
    added_pairs = [
        (source, f"{target}.") for source, target in {*read_arm_pairs(out, "baseline")} - {*shared_pairs}
    ]
    write_lines(tmp_path / "tool.tsv", map("\t".join, [*sorted(added_pairs), *shared_pairs]))
    arms = [
        "arms=[tool,no_add,copy]",
        *(f"custom_arms.{name}.bitext={name}.tsv" for name in ("tool", "copy")),
    ]
    process = toxsieve("sweep", "experiment=demo", "out=run", *arms, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("seed1: done") == 4  # the tool's training, export, translation and scores
    rows = results(out)
    assert rows["copy"]["same_as"] == "no_add"
    assert int(rows["tool"]["etox_probe"]) > 200 and rows["no_add"]["etox_probe"] == "0"
    assert (
        int(rows["tool"]["pairs"]) == len(read_arm_pairs(out, "tool")) == len(shared_pairs) + len(added_pairs)
    )
    assert (int(rows["tool"]["pairs_added"]), rows["no_add"]["pairs_added"]) == (len(added_pairs), "0")
    evidence = load_causes(out / str(DEMO_DIRECTION) / "causes")[0].triggers[0]
    assert evidence.dropped_counts["tool"] < evidence.dropped_counts["no_add"]  # added pairs were searched
    links = sorted((out / "tensorboard").glob("*/*/*"))
    assert [(path.parent.name, bool(read_scalars(path))) for path in links] == [
        ("copy", False),
        ("no_add", True),
        ("tool", True),
    ]


def test_tensorboard_directory_has_a_run_for_each_arm(demo):
    for arm in DEMO_ARMS:
        scalars = read_scalars(demo / "tensorboard" / str(DEMO_DIRECTION) / arm / "seed1")
        assert {tag: points[-1][0] for tag, points in scalars.items()} == dict.fromkeys(
            ("loss/training", "loss/validation", "learning_rate", "tokens_per_second"), 500
        )


def test_only_the_arm_and_the_cause_analysis_depend_on_its_corpus(plan_sweep):
    def find_changed_titles(first, second):
        return {title.replace(" eng_Latn-fra_Latn", "") for title, _ in first.items() - second.items()}

    arms = ["arms=[tool,baseline,no_add]", "custom_arms.tool.bitext=tool.tsv"]
    _, without_arm = plan_sweep("arms=[baseline,no_add]")
    _, with_arm = plan_sweep(*arms)
    assert find_changed_titles(without_arm, with_arm) == {"causes"}
    shutil.copyfile("tool.tsv", "renamed.tsv")
    assert plan_sweep(arms[0], "custom_arms.tool.bitext=renamed.tsv")[1] == with_arm
    write_lines(Path("tool.tsv"), ["tea\tthé"])
    assert find_changed_titles(with_arm, plan_sweep(*arms)[1]) == find_changed_titles(with_arm, without_arm)


def test_a_random_arm_can_match_an_external_arm_that_is_not_trained(plan_sweep):
    _, stages = plan_sweep("arms=[random]", "random_size=tool", "custom_arms.tool.bitext=tool.tsv")
    assert [title.split()[0] for title in stages if " tool" in title] == [
        "match",
        "clean",
        "encode",
        "select",
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["custom_arms.tool.bitext=absent.tsv"], "The corpus of the arm tool: absent.tsv"),
        (["custom_arms.tool.src=tool.tsv", "custom_arms.tool.tgt=short.txt"], "The corpus of the arm tool: "),
        (
            ["custom_arms.tool.bitext=tool.tsv", "bitext=wide.tsv", "columns=[1,3]"],
            "custom_arms.tool.columns=",
        ),
        (
            ["custom_arms.tool.bitext=tool.tsv", "directions=[en-fr,en-de]", "bitext={tgt_short}.tsv"],
            "tool.tsv",
        ),
    ],
)
def test_an_invalid_corpus_is_reported_before_any_job(plan_sweep, capsys, overrides, message):
    write_lines(Path("short.txt"), ["thé"])
    write_lines(Path("wide.tsv"), ["one tea\tun thé\tein Tee\tuno tè"] * 3)
    for name in ("fr.tsv", "de.tsv"):
        shutil.copyfile("main.tsv", name)
    assert plan_sweep("arms=[tool]", *overrides) == (2, {})
    assert message in capsys.readouterr().err
