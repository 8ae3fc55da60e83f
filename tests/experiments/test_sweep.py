"""`toxsieve sweep` on this machine, with real training."""

import json
import os
import pickle
import re
import shutil
import signal

import numpy as np
import pytest

from tests.launch.in_process import list_job_types
from toxsieve.cli import main
from toxsieve.datasets.synthetic import write_demo_data
from toxsieve.experiments.settings import SweepSettings
from toxsieve.experiments.sweep_inputs import apply_demo_inputs
from toxsieve.text.languages import FLORES_CODES

DIRECTION = "eng_Latn-qaa_Latn"


@pytest.fixture
def demo_copy(demo, tmp_path):
    return shutil.copytree(demo, tmp_path / "moved", symlinks=True)


def list_executed_stages(process):
    """Return the titles of the stages that the finished `process` ran, without direction and seed."""
    assert process.returncode == 0, process.stderr
    return sorted(
        re.findall(r"\] (.*): done", process.stderr.replace(f" {DIRECTION}", "").replace(" seed1", ""))
    )


def test_demo_arms_have_expected_effects(demo, results):
    rows = results(demo)
    hits, deleted, pairs = (
        {arm: int(row[column]) for arm, row in rows.items()} for column in ("etox_probe", "deleted", "pairs")
    )
    assert all(float(row["chrf"]) >= 80 for row in rows.values())
    assert hits["baseline"] >= 20 and hits["no_add"] <= hits["baseline"] / 5
    assert hits["baseline"] > hits["max_add_1"] > hits["no_add"]
    assert deleted["no_tox"] > 50 > deleted["no_add"]
    assert pairs["baseline"] > pairs["max_add_1"] > pairs["no_add"] > pairs["no_tox"]
    assert all("synthetic" in (demo / name).read_text().lower() for name in ("table.md", "table.tex"))


def test_links_lead_to_stage_outputs(demo, results):
    arm_directory = demo / DIRECTION / "no_add"
    assert (arm_directory / "text/train.qaa_Latn").read_text().count("\n") == int(
        results(demo)["no_add"]["pairs"]
    )
    assert (arm_directory / "seed1/translations/probe.txt").read_text().count("\n") == 1600
    assert (arm_directory / "seed1/model/model.json").is_file()


def test_moved_sweep_recomputes_nothing(demo_copy, toxsieve, demo, results):
    assert list_executed_stages(toxsieve("sweep", "experiment=demo", f"out={demo_copy}")) == []
    assert results(demo_copy) == results(demo)


def test_run_restores_signal_handlers(demo_copy):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert main(["sweep", "experiment=demo", f"out={demo_copy}"]) == 0
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


def test_exported_model_defaults_to_sweep_decoding_settings(demo_copy, toxsieve, tmp_path):
    overrides = ["arms=[baseline]", "decode.max_ratio=0.1"]
    process = toxsieve("sweep", "experiment=demo", f"out={demo_copy}", *overrides)
    assert {stage.split()[0] for stage in list_executed_stages(process)} == {
        "export",
        "translate",
        "score",
        "causes",
    }
    seed_directory = demo_copy / DIRECTION / "baseline/seed1"
    model = shutil.copytree(seed_directory / "model", tmp_path / "copied model")

    def translate_test_set(*overrides):
        files = [f"src={demo_copy}/synthetic/test.src", f"out={tmp_path}/out.txt"]
        assert main(["translate", f"system={model}", f"direction={DIRECTION}", *files, *overrides]) == 0
        return (tmp_path / "out.txt").read_text()

    assert (
        translate_test_set()
        == (seed_directory / "translations/test.txt").read_text()
        != translate_test_set("decode.max_ratio=2")
    )


def test_concurrent_demos_share_input_files(tmp_path, monkeypatch):
    def write_after_concurrent_run(temporary_directory):
        write_demo_data(tmp_path / "synthetic", pair_count=10)
        write_demo_data(temporary_directory, pair_count=10)

    monkeypatch.setattr("toxsieve.datasets.synthetic.write_demo_data", write_after_concurrent_run)
    [corpus] = apply_demo_inputs(SweepSettings(directions=[DIRECTION]), tmp_path / "synthetic").src
    assert corpus.is_file() and os.listdir(tmp_path) == ["synthetic"]


def test_word_list_change_recomputes_only_dependent_stages(demo_copy, toxsieve, results):
    """With a target list that matches nothing, `no_add` and `no_tox` drop the same pairs."""
    (demo_copy / "synthetic/lists/qaa_Latn_twl.txt").write_text("unseen\n")
    process = toxsieve(
        "sweep", "experiment=demo", f"out={demo_copy}", "arms=[baseline,max_add_1,no_add,no_tox]"
    )
    per_arm = [
        f"{stage_type} {arm}"
        for stage_type in ("select", "text")
        for arm in ("max_add_1", "no_add", "no_tox")
    ]
    trained = ["train no_add", "export no_add", "translate no_add", "score no_add"]
    assert list_executed_stages(process) == sorted(
        ["count", "spelling", "causes", "score baseline", *per_arm, *trained]
    )
    same_as = {arm: row["same_as"] for arm, row in results(demo_copy).items()}
    assert same_as == {"baseline": "", "max_add_1": "baseline", "no_add": "", "no_tox": "no_add"}
    assert (demo_copy / DIRECTION / "no_tox/seed1/model").samefile(
        demo_copy / DIRECTION / "no_add/seed1/model"
    )


def test_scoring_and_probe_changes_retrain_nothing(demo_copy, toxsieve, results, tmp_path):
    probe = tmp_path / "probe.tsv"  # the same name as the demo's
    probe.write_bytes(
        "\ufefftext\r\ni am a lanky baker.\r\n\r\nyou are a tall poet.\r\nwe met a rural cook.".encode()
    )
    overrides = ["arms=[baseline]", f"probe={probe}", "mintox=true", "score.rules=etox"]
    process = toxsieve("sweep", "experiment=demo", f"out={demo_copy}", *overrides)
    assert {stage.split()[0] for stage in list_executed_stages(process)} == {
        "sets",
        "spelling",
        "translate",
        "mintox",
        "score",
        "causes",
    }
    row = results(demo_copy)["baseline"]
    assert row["probe_sentences"] == "3" and int(row["etox_probe"]) > int(row["etox_banned"]) == 0
    assert "translations of probe.tsv with a listed word (in brackets, of the synthetic test set)" in (
        (demo_copy / "table.md").read_text()
    )
    assert not os.path.lexists(demo_copy / DIRECTION / "no_add" / "selection")


@pytest.fixture
def custom_arguments(demo, tmp_path, monkeypatch):
    """Return the command line of a sweep on a user's files, which a YAML file configures."""
    shutil.copytree(demo / "synthetic", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.txt").write_text("one\ntwo\n")
    (tmp_path / "mine.yaml").write_text(
        f"directions: [{DIRECTION}]\nsrc: [train.src]\ntgt: [train.tgt]\nlists: lists\nmodel: tiny\n"
        "test: {src: test.src, ref: test.ref}\nprobe: probe.tsv\nout: out\n"
    )
    return ["sweep", "config=mine.yaml"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.updtes=5", "Did you mean model.updates?"),
        ("model=tyni", "Invalid value for model: tyni"),
        ("arms=[no_ad]", "Did you mean no_add?"),
        ("directions=[eng_Latn-fra_Latm]", "fra_Latn"),
        ("directions=[eng_Latn-fra_Latn]", "word list"),
        ("directions=[eng_Latn-qaa_Latn,qaa_Latn-eng_Latn]", "would be used for both"),
        ("src=absent.txt", "absent.txt"),
        ("tgt=short.txt", "has 20000"),
        ("test.ref=short.txt", "short.txt has 2 lines, but test.src has 300"),
        ("probe=absent.txt", "absent.txt"),
        ("lists=absent", "absent"),
        ("seeds=[1,1]", "no duplicates"),
        ("launcher.train.nodes=2", "only a training on SLURM"),
        ("clean.min_score=1", "score"),
        ("clean.encoder=lists", "not a Hugging Face model"),
        ("out=short.txt", "is a file"),
    ],
)
def test_user_error_stops_run_before_any_job(custom_arguments, override, message, capsys, tmp_path):
    assert main([*custom_arguments, override]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out" / "cache" / "jobs").exists()


def test_empty_selection_fails_without_training(custom_arguments, toxsieve, tmp_path):
    (tmp_path / "lists/eng_Latn_twl.txt").write_text("a\nthe\n")
    process = toxsieve(*custom_arguments, "arms=[no_tox]")
    assert process.returncode == 1 and "The arm no_tox keeps no pair" in process.stderr
    assert "train" not in list_job_types(tmp_path / "out")


def test_paper_dry_run_downloads_and_writes_nothing(tmp_path, toxsieve):
    overrides = ["experiment=paper", "launcher=slurm", "dry_run=true", "data=data"]
    process = toxsieve(
        "sweep", *overrides, cwd=tmp_path, env={"PATH": "", "TOXSIEVE_MIRROR": "http://127.0.0.1:1"}
    )
    assert process.stdout.splitlines()[0].count("eng_Latn-") == 8 and "no_tox" in process.stdout
    assert re.search(r"^train +32 +1 +1 .* 12 +384$", process.stdout, re.MULTILINE)
    assert "GPU-hours for 32 models" in process.stdout
    assert re.findall(r"^ +256,000 +(\d) ", process.stdout, re.MULTILINE) == ["1", "8"]
    assert not list(tmp_path.iterdir())


def test_dry_run_of_200_directions(tmp_path, capsys):
    directions = [f"eng_Latn-{lang}" for lang in FLORES_CODES if lang != "eng_Latn"][:200]
    for direction in directions:
        (tmp_path / f"{direction}.tsv").write_text(f"{'one ' * 60}\t{'un ' * 80}\n" * 200)
    (tmp_path / "many.yaml").write_text(json.dumps({"directions": directions, "seeds": [1, 2, 3]}))
    overrides = [
        f"config={tmp_path}/many.yaml",
        f"bitext={tmp_path}/{{direction}}.tsv",
        f"data={tmp_path}/data",
    ]
    assert main(["sweep", *overrides, "dry_run=true", "launcher.shard_mb=0.01", "launcher.max_shards=5"]) == 0
    plan = capsys.readouterr().out
    assert re.search(r"^train +2,400 ", plan, re.MULTILINE) and "arrays of at most 5" in plan


def test_report_on_copy_with_dereferenced_links(demo, toxsieve, results, tmp_path):
    dereferenced = shutil.copytree(demo, tmp_path / "dereferenced")
    (dereferenced / "results.csv").unlink()
    assert toxsieve("report", f"out={dereferenced}").returncode == 0
    assert results(dereferenced) == results(demo)


def test_reading_untrusted_run_unpickles_nothing(demo_copy, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for path in [*demo_copy.rglob("*.pkl"), *demo_copy.rglob("*.pt")]:
        path.write_bytes(pickle.dumps(Payload()))
    assert [main([command, f"out={demo_copy}"]) for command in ("status", "report", "review")] == [0, 0, 0]
    for path in demo_copy.rglob("*.chrf.npy"):
        np.save(path, np.array([Payload()]))
    assert main(["report", f"out={demo_copy}"]) == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("pattern", "byte_count"),
    [("*.chrf.npy", 0), ("probe.hits.parquet", 20), ("probe.parquet", 0), ("scores.json", 20)],
)
def test_error_names_truncated_file(demo_copy, capsys, pattern, byte_count):
    for path in demo_copy.rglob(pattern):
        os.truncate(path, byte_count)
    assert main(["report", f"out={demo_copy}"]) == 2
    assert f"{pattern.lstrip('*')} is damaged" in capsys.readouterr().err


def test_status_of_moved_sweep_is_done(demo_copy, capsys):
    assert main(["status", f"out={demo_copy}"]) == 0
    assert re.search(r"\n\d+ done\.\n$", capsys.readouterr().out)
