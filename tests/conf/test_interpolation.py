from contextlib import redirect_stdout
from operator import attrgetter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toxsieve.cli import main
from toxsieve.commands import COMMANDS


def compose_sweep(*arguments):
    return COMMANDS["sweep"].compose_runs(["experiment=demo", "seeds=[4,5]", *arguments])


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("out=runs/é ${corpus}-${model.width}", Path("runs/é demo-64")),
        ("out=${seeds.1}-${seeds[0]}", Path("5-4")),
        ("model.warmup=${model.updates}", 500),
        ("clean.overlap=${corpus}.txt", [Path("demo.txt")]),
        ("columns=[${corpus},b]", ["demo", "b"]),
        ("launcher.setup=${directions}", ["eng_Latn-qaa_Latn"]),
        ("launcher.setup=cd ${HOME}/${corpus}", ["cd ${HOME}/demo"]),
        ("launcher.setup=echo ${A:-${corpus}} $B ${model}", ["echo ${A:-demo} $B ${model}"]),
        ('launcher.setup=["echo ${HOME}, ${corpus}",b]', ["echo ${HOME}, demo", "b"]),
        (r"launcher.setup=echo \${corpus} \${HOME}", [r"echo ${corpus} \${HOME}"]),
        ("launcher.sbatch.output=${corpus}-${USER}", {"output": "demo-${USER}"}),
    ],
)
def test_only_a_known_key_is_interpolated(argument, expected):
    [run] = compose_sweep(argument)
    assert attrgetter(argument.partition("=")[0].removesuffix(".output"))(run) == expected


def test_a_key_of_named_settings_is_interpolated():
    [run] = compose_sweep("custom_arms.mild.max_src=2", "out=max${custom_arms.mild.max_src}")
    assert run.out == Path("max2")


def test_runs_share_a_directory_only_where_the_interpolated_out_is_equal():
    runs = compose_sweep("-m", "model.heads=1,2", "out=heads${model.heads}")
    assert [(str(run.out), run.cache) for run in runs] == [("heads1", None), ("heads2", None)]
    runs = compose_sweep("-m", "model.heads=1,2", "mintox=true,false", "out=heads${model.heads}")
    assert [str(run.out) for run in runs] == ["heads1/0", "heads1/1", "heads2/2", "heads2/3"]


@settings(max_examples=10)
@given(st.lists(st.sampled_from(["${", "}", "corpus", "HOME", "\\", "'", " ", "é", "#", ": "]), max_size=6))
def test_printed_settings_compose_to_the_same_settings(tmp_path_factory, parts):
    arguments = ["experiment=demo", f"launcher.account=a{''.join(parts)}", "custom_arms.mild.max_src=1"]
    path = tmp_path_factory.mktemp("printed") / "job.yaml"
    with path.open("w") as stream, redirect_stdout(stream):
        assert main(["sweep", *arguments, "--cfg", "job"]) == 0
    compose_runs = COMMANDS["sweep"].compose_runs
    assert compose_runs([f"config={path}"]) == compose_runs(arguments)
