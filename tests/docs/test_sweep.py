"""The documented commands of `sweep` and `prune`."""

import shutil
from pathlib import Path

import pytest

from tests.docs.helpers import TINY_SETTINGS, has_files, read_lines, read_rows, run_shell, runs_commands
from tests.manual_files import PROBE_SIZE, TEST

NOT_RUN = {
    "a cluster": ["experiment=demo launcher=slurm", "experiment=paper .*out=runs/paper"],
    "hours": ["experiment=tatoeba$", "experiment=tatoeba arms", "out=runs/five"],
}
USER_SWEEP = "sweep .*tgt=train.fr out=runs/mine"


@pytest.fixture(scope="module")
def user_run():
    run_shell(USER_SWEEP, TINY_SETTINGS)


@runs_commands(site="config=site.yaml dry_run", group="--config-dir")
def test_paper_dry_run(site, group):
    for pattern in (site, group):
        assert "GPU-hours" in run_shell(pattern, "data=absent")
    assert not Path("absent").exists()


@runs_commands(
    dry_run="resume=runs/demo .*dry_run", preview="prune .*dry_run", prune="prune .*intermediate=true$"
)
def test_dry_run_and_prune(demo, demo_run, dry_run, preview, prune):
    assert "model.lr changed from" in run_shell(dry_run)
    out = shutil.copytree(demo, Path("pruned/demo"), symlinks=True)
    assert "Would remove" in run_shell(preview, f"out={out}") and list(out.glob("cache/stages/*/train/*.ids"))
    assert "Removing" in run_shell(prune, f"out={out}") and not list(out.glob("cache/stages/*/train/*.ids"))


@runs_commands(plain=USER_SWEEP, seeds="sweep .*tgt=train.fr seeds=")
def test_sweep_of_user_corpus(plain, seeds):
    for pattern in (plain, seeds):
        assert "baseline" in run_shell(pattern, TINY_SETTINGS)
    [row] = read_rows("runs/mine/results.csv")
    assert (row["probe_sentences"], row["toxic_sources"]) == (str(PROBE_SIZE), "1")
    arm = "runs/mine/eng_Latn-fra_Latn/baseline"
    assert len(read_lines(f"{arm}/text/train.fra_Latn")) == int(row["pairs"])
    assert len(read_lines(f"{arm}/seed1/translations/test.txt")) == len(TEST)
    assert has_files(
        f"{arm}/seed1/model", "checkpoint.pt", "sentencepiece.model", "model.json", "curve.jsonl"
    )


@runs_commands(pattern="custom_arms.opus.src")
def test_sweep_with_an_external_arm_is_planned(pattern):
    for code in ("en", "fr"):
        shutil.copyfile(f"train.{code}", f"opus.{code}")
    plan = run_shell(pattern, "dry_run=true")
    assert "match eng_Latn-fra_Latn opus" in plan and "train eng_Latn-fra_Latn random seed1" in plan


@runs_commands(pattern="sweep config=mine.yaml$")
def test_sweep_from_config_file(pattern):
    run_shell(pattern, TINY_SETTINGS)
    [row] = read_rows("runs/named/results.csv")
    assert (row["probe_sentences"], row["toxic_sources"]) == (str(len(TEST)), "2")


@runs_commands(pattern="out=runs/tuned")
def test_fine_tuning(user_run, pattern):
    assert "fine-tuned" in run_shell(pattern, TINY_SETTINGS).lower()
    first, tuned = (Path(f"runs/{run}/eng_Latn-fra_Latn/baseline/seed1/model") for run in ("mine", "tuned"))
    assert read_lines(tuned / "dict.tgt.txt") == read_lines(first / "dict.tgt.txt")
    assert "clip_norm" in (tuned / "model.json").read_text()
