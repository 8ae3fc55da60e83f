"""The files of `config=`, `--config-name` and config groups."""

import re
from operator import attrgetter
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir, version
from hydra.core.config_store import ConfigStore

from toxsieve.commands import COMMANDS
from toxsieve.errors import UserError

EXPERIMENT = "directions: en-fr\nbitext: données.tsv\nseeds: 3\nmodel: tiny\nlauncher:\nvocab.size: 99\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def write_file(path, text, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, **options)


def compose_sweep(command_line):
    [settings] = COMMANDS["sweep"].compose_runs(command_line.split())
    return settings


@pytest.mark.parametrize(
    ("path", "header", "command_line"),
    [
        ("conf/experiment/mine.yaml", "# @package _global_\n", "--config-dir conf experiment=mine"),
        ("conf/experiment/mine.yaml", "", "-cd conf +experiment=mine"),
        ("config/toxsieve/experiment/mine.yaml", "", "experiment=mine"),
        ("conf/mine.yaml", "", "--config-dir conf --config-name mine"),
        ("conf/root.yaml", "", "--config-path=conf --config-name=root.yaml"),
        ("config/toxsieve/mine.yaml", "", "-cn mine"),
        ("schema.yml", "", "--config-name schema"),
    ],
)
def test_every_kind_of_file_gives_the_settings_of_a_config_file(path, header, command_line):
    write_file("reference.yaml", EXPERIMENT)
    write_file(path, header + EXPERIMENT, encoding="utf-8-sig", newline="\r\n")
    settings = compose_sweep(command_line)
    assert settings == compose_sweep("config=reference.yaml")
    actual = (settings.bitext, settings.seeds, settings.model.width, settings.vocab.size)
    assert actual == ([Path("données.tsv")], [3], 64, 99)


@pytest.mark.parametrize("text", ["setup: module load x\n", "launcher: {setup: module load x}\n"])
def test_an_option_holds_the_keys_of_its_section_or_top_level_keys(text):
    write_file("conf/launcher/site.yaml", text)
    write_file("conf/launcher/broken.yaml", "a: [")
    assert compose_sweep("-cd conf experiment=demo launcher=site").launcher.setup == ["module load x"]


def test_an_experiment_extends_another_and_the_command_line_overrides_its_choices():
    write_file("conf/experiment/mine.yaml", "experiment: demo\nmodel: base\nholdout: {test: 7}\n")
    get_values = attrgetter("corpus", "holdout.valid", "holdout.test", "model.width")
    assert get_values(compose_sweep("-cd conf experiment=mine")) == ("demo", 200, 7, 512)
    assert get_values(compose_sweep("-cd conf experiment=mine model=small")) == ("demo", 200, 7, 128)


@pytest.mark.parametrize(
    ("defaults", "expected_width"),
    [
        ("[common, model: tiny, _self_]", 32),
        ("[common, override /model: tiny]", 32),
        ("[common, _self_, model: tiny]", 64),
    ],
)
def test_a_defaults_list_includes_files_and_selects_options_in_its_order(defaults, expected_width):
    write_file("conf/common.yaml", "directions: en-fr\n")
    write_file("conf/main.yaml", f"defaults: {defaults}\nmodel: {{width: 32}}\n")
    settings = compose_sweep("--config-name conf/main")
    assert (settings.directions, settings.model.updates) == (["en-fr"], 500)
    assert settings.model.width == expected_width


def test_lists_in_named_settings_take_one_value_in_a_file_and_on_the_command_line():
    text = "custom_arms: {other: {bitext: '~/a, b.tsv'}}\nside_files: {qe: '{src} é.txt', b: '${src.0}.b'}\n"
    write_file("mine.yaml", text)
    arguments = [
        "custom_arms.other.bitext=~/a, b.tsv",
        "side_files.qe={src} é.txt",
        "side_files.b=${src.0}.b",
    ]
    [settings] = COMMANDS["sweep"].compose_runs(["directions=en-fr", "src=a", "tgt=b", *arguments])
    assert settings == compose_sweep("directions=en-fr src=a tgt=b config=mine.yaml")
    assert settings.custom_arms["other"].bitext == [Path.home() / "a, b.tsv"]
    assert settings.side_files == {"qe": [Path("{src} é.txt")], "b": [Path("a.b")]}


def test_a_list_takes_an_interpolated_path_or_another_list():
    write_file("mine.yaml", "src: ${data}/a.en\ntgt: ${src}\n")
    settings = compose_sweep("config=mine.yaml directions=en-fr data=d")
    assert settings.src == settings.tgt == [Path("d/a.en")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"widht: 3\n", "model.widht is not a key of this command. Did you mean model.width?"),
        (b"- a\n", "mine.yaml is not a YAML mapping"),
        (b"just text\n", "just text is not a key"),
        (b"a: [", "mine.yaml"),
        (b"width: \xe9\n", "encoding="),
    ],
)
def test_an_invalid_option_file_is_rejected(text, message):
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mine.yaml").write_bytes(text)
    with pytest.raises(UserError, match=re.escape(message)):
        compose_sweep("-cd conf directions=en-fr model=mine")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("--config-name absent", "there is no absent.yaml in"),
        ("--config-name", "expected one argument"),
        ("--cfg hydra", "invalid choice"),
        ("--info", "--info is not a flag"),
        ("-p model", "Add --cfg job"),
        ("hydra.run.dir=x", "with out="),
        ("-cd conf experiment=mien", "Did you mean mine?"),
    ],
)
def test_an_invalid_flag_is_rejected(command_line, message):
    write_file("conf/experiment/mine.yaml", "")
    with pytest.raises(UserError, match=re.escape(message)):
        compose_sweep(command_line)


def test_composition_leaves_a_hydra_application_of_the_caller_intact(tmp_path):
    write_file("application/main.yaml", "size: 1\n")
    with initialize_config_dir(str(tmp_path / "application"), version_base="1.2"):
        assert compose_sweep("experiment=demo").corpus == "demo"
        config = compose("main", ["size=2"], return_hydra_config=True)
        assert (config.size, str(version.getbase())) == (2, "1.2")
        assert config.hydra.runtime.choices["hydra/launcher"] == "basic"
    assert not any("toxsieve" in name for name in ConfigStore.instance().list(""))


@pytest.mark.parametrize("flags", ["--config-name mine", "--config-dir . config=mine.yaml"])
def test_directory_with_the_name_of_a_key_is_not_a_config_group(flags):
    write_file("mine.yaml", EXPERIMENT)
    for name in ("data", "out", "vocab"):
        Path(name).mkdir()
    settings = compose_sweep(f"{flags} data=data out=out vocab={{size:50}}")
    assert (settings.data, settings.out, settings.vocab.size) == (Path("data"), Path("out"), 50)


def test_tilde_removes_only_a_group_or_an_item_of_a_dict():
    write_file("mine.yaml", f"{EXPERIMENT}custom_arms.mild.max_added: 1")
    assert compose_sweep("config=mine.yaml ~custom_arms.mild ~launcher").custom_arms == {}
    for name in ("arms", "probe", "vocab", "vocab.size", "custom_arms.mild.max_added"):
        with pytest.raises(UserError, match="removes only"):
            compose_sweep(f"config=mine.yaml ~{name}")


def test_misspelled_reference_to_a_key_of_a_section_is_an_error():
    with pytest.raises(UserError, match=r"Did you mean model\.lr"):
        compose_sweep("experiment=demo out=runs/${model.lrr}")
