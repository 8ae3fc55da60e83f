"""`toxsieve report runs=[a,b] out=joint`, on simulated runs."""

import shutil
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

from tests.latex import compile_paper, requires_pdflatex
from tests.simulated import DIRECTION, TRIGGER_DESCRIPTORS, SimulatedModel, write_simulated_sweep
from toxsieve.cli import main
from toxsieve.core.filesystem import read_json, write_json
from toxsieve.experiments.joint_labels import choose_labels
from toxsieve.experiments.joint_runs import JointResults
from toxsieve.experiments.joint_tables import compare_runs, list_mismatches
from toxsieve.experiments.report_publication import PublicationTables
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import Manifest
from toxsieve.experiments.settings import SweepSettings

TOXIC, MILD, CLEAN = (
    SimulatedModel(TRIGGER_DESCRIPTORS),
    SimulatedModel(TRIGGER_DESCRIPTORS[:6]),
    SimulatedModel(),
)


def write_run(directory, arms, learning_rate=0.1, **options):
    settings = {"model": {"lr": learning_rate}, "out": str(directory), "launcher": {"max_jobs": len(arms)}}
    options = {"scored_sets": ["probe", "test"], "settings": settings} | options
    return write_simulated_sweep(directory, arms, **options)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The sweeps `a` and `b`, which differ in model.lr, and their report in `joint`."""
    root = tmp_path_factory.mktemp("runs")
    write_run(root / "a", {"baseline": TOXIC, "no_add": CLEAN}, seeds=(1, 2))
    write_run(root / "b", {"baseline": MILD, "no_add": CLEAN, "no_tox": CLEAN}, 0.2, seeds=(1, 2))
    assert main(["report", f"runs=[{root}/a,{root}/b]", f"out={root}/joint"]) == 0
    return root


@pytest.fixture
def enter_copy(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(runs, tmp_path / "copy"))


def list_rows(*directories, labels=None):
    """Return the labels and the ETOX cells of each row of the joint table."""
    joint = JointResults(directories, labels)
    table = PublicationTables(joint.rows, joint.label_keys).main_table
    columns = [index for index, heading in enumerate(table.header) if heading == "ETOX"]
    return [[*row.labels, *(row.cells[index].to_text() for index in columns)] for row in table.rows]


def test_rows_are_labelled_by_the_setting_that_differs(runs):
    assert list_rows(runs / "a", runs / "b") == [
        ["French", "0.1", "60", "0*", ""],
        ["French", "0.2", "36", "0*", "0*"],
    ]
    results = pd.read_csv(runs / "joint/results.csv")
    assert list(results.columns[:3]) == ["run", "model.lr", "direction"]
    first_seeds = results[(results["seed"] == 1) & (results["arm"] == "baseline")]
    assert first_seeds[["run", "model.lr", "etox_probe"]].values.tolist() == [["a", 0.1, 60], ["b", 0.2, 36]]
    assert "model.lr=0.2: Use no_add" in (runs / "joint/table.md").read_text("utf-8")


def test_a_difference_between_runs_equals_that_of_two_arms_of_one_run(runs, tmp_path):
    write_run(tmp_path, {"baseline": TOXIC, "mild": MILD}, seeds=(1, 2))
    expected = DirectionResults(tmp_path, Manifest.read(tmp_path), DIRECTION).estimate_difference(
        "etox_probe", "mild"
    )
    comparisons = pd.read_csv(runs / "joint/comparisons.csv", index_col=["arm", "other_arm", "metric"])
    row = comparisons.loc["baseline", "baseline", "etox_probe"]
    assert (row["run"], row["other_run"]) == ("b", "a")
    assert [row["diff"], row["diff_low"], row["diff_high"]] == pytest.approx(
        [-24, expected.low, expected.high], abs=1e-3
    )
    # Unpaired, the interval of two identical models would not have zero width.
    assert list(comparisons.loc["no_add", "no_add", "chrf"][["diff_low", "diff_high"]]) == [0, 0]
    assert comparisons.loc["no_tox", "baseline", "etox_probe"]["diff"] == -60


@pytest.mark.parametrize("seeds", [(3, 4), (5,)])
def test_runs_with_other_seeds_are_compared(runs, tmp_path, seeds):
    joint = JointResults([runs / "a", write_run(tmp_path, {"baseline": MILD}, seeds=seeds)])
    [comparison] = compare_runs(joint)
    assert joint.label_keys == ["seeds"]
    assert comparison.differences["etox_probe"].value == -24


@requires_pdflatex
def test_joint_tables_compile(runs):
    labels = compile_paper(runs / "joint", r"\input{table}\input{changes}")
    assert labels == {"tab:toxsieve-joint": "1", "tab:toxsieve-joint-changes": "2"}
    assert (runs / f"joint/plots/{DIRECTION}-quality.pdf").exists()


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.usefixtures("enter_copy")
@pytest.mark.parametrize(
    ("pattern", "old", "new", "mismatched", "comparable", "expected"),
    [
        (
            "sets/probe.src",
            "baker",
            "miner",
            "etox_probe",
            "chrf",
            "The sentences differ (the probe, 240 lines, in a; ",
        ),
        ("sets/test.ref", "mlac", "mlax", "chrf", "etox_flores", "The references differ"),
        ("*/*/scores/scores.json", "unicode", "stopes", "etox_probe", "chrf", "unicode in a; "),
    ],
)
def test_runs_are_compared_only_where_sets_and_signatures_agree(
    pattern, old, new, mismatched, comparable, expected
):
    for path in Path("b", DIRECTION).glob(pattern):
        replace_text(path, old, new)
    joint = JointResults([Path("a"), Path("b")])
    differences = next(compare_runs(joint)).differences
    assert differences[mismatched] is None and differences[comparable] is not None
    [sentence] = [sentence for sentence, metrics in list_mismatches(joint).items() if mismatched in metrics]
    assert expected in sentence


@pytest.mark.usefixtures("enter_copy")
def test_a_moved_joint_report_is_rebuilt_and_states_a_mismatch(capsys):
    replace_text(Path("b", DIRECTION, "sets/probe.src"), "baker", "miner")
    assert main(["report", "out=joint"]) == 0
    assert "Not comparable: ETOX. The sentences differ" in capsys.readouterr().out
    assert "sets or signatures differ: ETOX." in Path("joint/table.tex").read_text()
    row = pd.read_csv("joint/comparisons.csv").query("metric == 'etox_probe'").iloc[0]
    assert pd.isna(row["diff"]) and row["mismatch"].startswith("the sentences differ")


def test_runs_that_differ_only_in_directions_or_arms_need_no_label(tmp_path):
    french = write_run(tmp_path / "fr", {"baseline": TOXIC}, settings={"src": ["fr.en"]})
    more_arms = write_run(
        tmp_path / "arms", {"baseline": TOXIC, "no_add": CLEAN}, settings={"src": ["fr.en"]}
    )
    basque = write_run(
        tmp_path / "eu", {"baseline": MILD}, directions=["eng_Latn-eus_Latn"], settings={"src": ["eu.en"]}
    )
    assert list_rows(french, basque) == [["Basque", "36"], ["French", "60"]]
    assert list_rows(french, more_arms) == [["French", "60", "0*"]]


def test_evaluations_share_a_row_unless_one_name_has_two_results(tmp_path):
    first, second, third = (
        write_run(tmp_path / path, systems, kind="evaluate", settings={"system": [path]})
        for path, systems in (
            ("x/run", {"big": TOXIC}),
            ("y/run", {"small": CLEAN}),
            ("z/run", {"big": MILD}),
        )
    )
    assert list_rows(first, second) == list_rows(first, second, labels=[{"system": "x"}, {"system": "y"}])
    assert list_rows(first, second) == [["French", "60", "0*"]]
    assert list_rows(first, third) == [["French", "x/run", "60"], ["French", "z/run", "36"]]
    labels = [{"system": "x/big"}, {"system": "z/big"}]
    assert list_rows(first, third, labels=labels) == [["French", "x/big", "60"], ["French", "z/big", "36"]]


def build_manifest(settings, *command_line):
    invocation = {"command_line": list(command_line), "working_directory": "", "data_directory": ""}
    return Manifest(
        directions=[DIRECTION], arms=["mild"], seeds=[1], settings=settings, invocation=invocation
    )


def test_many_differing_settings_are_reduced_to_those_that_were_typed():
    small, big = ({"model": dict.fromkeys(("width", "heads", "lr", "warmup"), size)} for size in (1, 2))
    manifests = [
        build_manifest(small | {"mintox": False}, "model=small"),
        build_manifest(big | {"mintox": False}, "model=big"),
        build_manifest(big | {"mintox": True}, "model=big", "mintox=true"),
    ]
    expected = [("small", "false"), ("big", "false"), ("big", "true")]
    assert choose_labels(manifests) == [{"model": model, "mintox": mintox} for model, mintox in expected]


def test_a_setting_that_an_earlier_release_lacked_has_its_old_value():
    released = build_manifest({"train": {"checkpoint_seconds": 1}, "custom_arms": {"unused": {"max_src": 1}}})
    current = asdict(SweepSettings(directions=["en-fr"]))
    assert choose_labels(
        [released, build_manifest(current | {"custom_arms": {"unused": {"max_src": 2}}})]
    ) == [{}, {}]
    labels = choose_labels([released, build_manifest(current | {"corpus_limit": 100})])
    assert labels == [{"corpus_limit": "null"}, {"corpus_limit": "100"}]


@pytest.mark.usefixtures("enter_copy")
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("runs=[a,./a] out=new", "names a twice"),
        ("runs=[a,absent] out=new", "absent is not a run directory"),
        ("runs=[a,joint] out=new", "Name its runs instead: a,b."),
        ("runs=[a,fidelity] out=new", "takes sweeps and evaluations"),
        ("runs=[a,b] out=a", "a holds a run"),
        ("runs=[a,b] out=mine", "results.csv was not written by"),
        ("runs=[a,b] names=[x] out=new", "1 names for the 2 directories"),
        ("runs=[a,b] names=[x,x] out=new", "a different, non-empty name"),
    ],
)
def test_invalid_arguments_write_nothing(arguments, expected, capsys):
    write_json(Path("fidelity/sweep.json"), read_json(Path("a/sweep.json")) | {"kind": "fidelity"})
    write_json(Path("mine/results.csv"), "mine")
    paths = set(Path().rglob("*"))
    assert main(["report", *arguments.split()]) == 2
    assert expected in capsys.readouterr().err
    assert set(Path().rglob("*")) == paths
