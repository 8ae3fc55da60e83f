import re
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toxsieve.cli import main
from toxsieve.commands import COMMANDS
from toxsieve.conf.compose import compose_runs
from toxsieve.conf.schema import list_config_keys
from toxsieve.core.settings import REQUIRED, BaseSettings, setting
from toxsieve.errors import UserError


@dataclass(kw_only=True)
class NestedSettings(BaseSettings):
    size: int = setting(1, "a number", minimum=1)
    extra: dict[str, Any] = setting({}, "anything")


@dataclass(kw_only=True)
class Settings(BaseSettings):
    out: Path = setting(REQUIRED, "where to write")
    files: list[Path] = setting([], "inputs")
    arms: list[str] = setting(["a"], "names", choices=("a", "b", "c"))
    inner: NestedSettings = setting(NestedSettings, "nested")


def compose_settings(*arguments):
    return compose_runs(Settings, {}, list(arguments))


def compose_sweep(*arguments):
    return COMMANDS["sweep"].compose_runs(list(arguments))[0]


@settings(max_examples=40)
@given(st.text(alphabet="a é,=:()[]{}$'\"\\*#@+", max_size=12))
def test_a_path_is_parsed_literally(name):
    path = f"in/{name}x"
    [run] = compose_settings(f"out={path}", f"files={path}")
    assert run.out == Path(path) and run.files == [Path(path)]


@pytest.mark.parametrize("value", ["[b,c]", "b,c", "[b, c]", "['b',\"c\"]"])
def test_a_list_is_accepted_in_each_syntax(value):
    assert compose_settings("out=x", f"arms={value}")[0].arms == ["b", "c"]


def test_a_free_form_dict_needs_no_plus():
    assert compose_settings("out=x", "inner.extra.clip=1.5")[0].inner.extra == {"clip": 1.5}


def test_multirun_takes_every_combination_and_numbers_the_output_directories():
    runs = compose_settings("-m", "out=x", "inner.size=range(1,3)", "arms=[a,b],[c]")
    assert [(run.inner.size, run.arms) for run in runs] == [
        (1, ["a", "b"]),
        (1, ["c"]),
        (2, ["a", "b"]),
        (2, ["c"]),
    ]
    assert [str(run.out) for run in runs] == ["x/0", "x/1", "x/2", "x/3"]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("seeds=1,[2,3]", [[1], [2, 3]]),
        ("seeds=choice(1,2)", [[1], [2]]),
        ("model.lr=0.5,1e-3", [0.5, 0.001]),
        ("probe=données 1.tsv,'a,b',f(x)", ["données 1.tsv", "a,b", "f(x)"]),
        ("probe='a','b'", ["a", "b"]),
        ("probe={direction}/a,{src}", ["{direction}/a", "{src}"]),
        ("launcher.account=", [""]),
    ],
)
def test_multirun_splits_values_of_every_type_at_top_level_commas(argument, expected):
    runs = COMMANDS["sweep"].compose_runs(["-m", "experiment=demo", "out=x", argument])
    assert list(map(attrgetter(argument.partition("=")[0]), runs)) == expected


def test_multirun_does_not_split_inside_nested_braces():
    arguments = ["-m", "experiment=demo", "out=x", "launcher={train:{cpus:2},qos:a},{qos:b}"]
    actual = [
        (run.launcher.train.cpus, run.launcher.qos) for run in COMMANDS["sweep"].compose_runs(arguments)
    ]
    assert actual == [(2, "a"), (1, "b")]


def test_multirun_splits_group_options_and_values_in_a_free_form_dict():
    arguments = ["-m", "experiment=demo", "out=x", "model=tiny,small", "launcher.sbatch.exclude=n[1-3],é"]
    actual = [
        (run.model.width, run.launcher.sbatch["exclude"]) for run in COMMANDS["sweep"].compose_runs(arguments)
    ]
    assert actual == [(64, "n[1-3]"), (64, "é"), (128, "n[1-3]"), (128, "é")]


def test_a_file_overrides_the_groups_and_the_command_line_overrides_the_file(tmp_path):
    path = tmp_path / "as Windows saves it.yaml"
    text = "experiment: demo\nlauncher:\nseeds: [4]\nmodel:\n  updates: 7\n  lr: 0.5\n"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    run = compose_sweep(f"config={path}", "model.lr=0.25")
    assert (run.corpus, run.seeds, run.model.updates, run.model.lr) == ("demo", [4], 7, 0.25)
    assert run.model.width == compose_sweep("experiment=demo").model.width


def test_a_single_value_in_a_file_is_accepted_for_a_list(tmp_path):
    (tmp_path / "mine.yaml").write_text("out: x\nfiles: one file.txt\n")
    assert compose_settings(f"config={tmp_path}/mine.yaml")[0].files == [Path("one file.txt")]


def test_config_dir_adds_options_to_a_group(tmp_path):
    (tmp_path / "launcher").mkdir()
    (tmp_path / "launcher" / "site.yaml").write_text("name: slurm\npartition: gpu\n")
    run = compose_sweep("--config-dir", str(tmp_path), "experiment=paper", "launcher=site", "model=small")
    assert (run.launcher.partition, run.launcher.train.gpus, run.model.width) == ("gpu", 1, 128)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "out= is required"),
        (["out=x", "ot=3"], "Did you mean out?"),
        (["out=x", "inner.size=many"], "inner.size: "),
        (["out=x", "inner.size=0"], "Invalid value for inner.size: 0. Expected >= 1."),
        (["out=x", "arms=[d]"], "Choose from: a, b, c"),
        (["out=x", "stray"], "has no ="),
        (["out="], "is empty"),
        (["out=x", "inner=true"], "inner is a group of keys. Set one of them, such as inner.size="),
        (["out=x", "config=absent.yaml"], "config=absent.yaml is not a file"),
    ],
)
def test_an_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(UserError, match=re.escape(message)):
        compose_settings(*arguments)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"inner:\n  sise: 2\n", "inner.size"),
        (b"a: [", "bad.yaml"),
        (b"- a\n", "key: value"),
        (b"out: \xe9\n", "encoding="),
    ],
)
def test_an_invalid_config_file_is_rejected(tmp_path, content, message):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        compose_settings("out=x", f"config={tmp_path}/bad.yaml")


def test_dicts_from_a_file_and_from_the_command_line_merge(tmp_path):
    path = tmp_path / "tables.yaml"
    path.write_text("custom_arms:\n  mild: {max_added: 1}\ntrain:\n  fairseq: {clip_norm: 1}\n")
    overrides = [
        "custom_arms.mild.max_src=2",
        "custom_arms.other.max_tgt=0",
        "train.fairseq.adam_betas=(0.9, 0.9)",
    ]
    run = compose_sweep("experiment=demo", f"config={path}", *overrides, "launcher.sbatch.exclude=n[1-3],m")
    limits = {
        name: {k: v for k, v in vars(arm).items() if v not in (None, [])}
        for name, arm in run.custom_arms.items()
    }
    assert limits == {"mild": {"max_added": 1, "max_src": 2}, "other": {"max_tgt": 0}}
    assert run.train.fairseq == {"clip_norm": 1, "adam_betas": "(0.9, 0.9)"}
    assert run.launcher.sbatch == {"exclude": "n[1-3],m"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_can_name_a_file_of_settings(tmp_path, encoding):
    (path := tmp_path / "mine.yaml").write_text("out: café\n", encoding=encoding)
    assert compose_sweep(
        "experiment=demo", f"config={path}", f"encoding=[utf-8,{path}:{encoding}]"
    ).out == Path("café")
    with pytest.raises(UserError, match="encoding="):
        compose_sweep("experiment=demo", f"config={path}", f"encoding={encoding}")


def test_help_shows_the_defaults_that_a_run_gets(capsys):
    assert main(["sweep", "--help"]) == 0
    run = compose_sweep("directions=[en-fr]", "bitext=corpus.tsv")
    help_defaults = dict(re.findall(r"^  ([\w.]+)=(\S*)", capsys.readouterr().out, re.MULTILINE))
    numeric_keys = [
        key for key in list_config_keys(run) if key.type in (int, float) and key.default is not None
    ]
    assert len(numeric_keys) > 40
    assert {key.name: float(help_defaults[key.name]) for key in numeric_keys} == {
        key.name: key.default for key in numeric_keys
    }
