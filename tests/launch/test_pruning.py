"""`toxsieve prune`, on the sweep that release 910ed76 stored."""

import itertools
import os
import re
import resource
import shutil
import signal
import sys
import tarfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import pytest

from tests.launch.in_process import TrainingStartedError, list_job_types, run_in_process
from tests.released.commands import DIRECTION, FINISHED_RUNS, INTERRUPTED_RUN, run_without_jobs
from tests.released.copies import read_files, released_copy, run_command, run_until_first_job  # noqa: F401
from toxsieve.commands import prune
from toxsieve.commands.run_types import open_run
from toxsieve.experiments.run_layout import SWEEP as SWEEP_RUN_TYPE
from toxsieve.experiments.stage_types import SPLIT
from toxsieve.launch.cache import Cache, find_damage
from toxsieve.launch.locks import hold_job_lock

SWEEP = f"{FINISHED_RUNS['sweep']} out=sweep"
OTHER_CORPUS = "holdout.valid=21"
"""Changes the key of the split stage, and so of all later ones."""
PRUNE_ALL = "prune out=sweep intermediate=true text=true untracked=true"
CORPUS_TYPES = ["count", "encode", "pack", "split"]
STAGES = Path("sweep/cache/stages")
TABLES = ("results.csv", "table.md", "table.tex", "report.html")
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.fixture(scope="module")
def registered_project(tmp_path_factory):
    """The released runs, after a rerun that registers the sweep. No test modifies them."""
    directory = tmp_path_factory.mktemp("registered")
    with tarfile.open(Path(__file__).parents[1] / "released/runs.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    with chdir(directory):
        assert run_without_jobs(SWEEP) == run_command("report out=sweep") == 0
    return directory


@pytest.fixture
def sweep(registered_project, tmp_path, monkeypatch):
    for name in ("inputs", "sweep"):
        shutil.copytree(registered_project / name, tmp_path / "project" / name, symlinks=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def tracked_sweep(sweep):
    """The same, as if its cache had had a registry from the start."""
    Path("sweep/cache/runs/unregistered.json").write_text('{"out": null, "stages": [], "format": 1}')


def list_pruned_types(directory=STAGES):
    return sorted({path.name.partition("-")[0] for path in directory.glob("*.pruned")})


def read_tables(directory):
    return [Path(directory, name).read_bytes() for name in TABLES]


def rebuild_tables(directory):
    assert run_command(f"report out={directory}") == 0
    assert not Path(directory, "partial").exists()
    return read_tables(directory)


def read_stage_files(*excluded_types):
    files = read_files(STAGES)
    return {path: content for path, content in files.items() if not path.startswith(excluded_types)}


def list_dangling_links(directory):
    return [path for path in Path(directory).rglob("*") if path.is_symlink() and not path.exists()]


def share_cache(path, *overrides):
    """Run the sweep again in `path`, on the cache of `sweep/`."""
    command = f"{SWEEP} out={path} cache=sweep/cache {' '.join(overrides)}"
    assert run_without_jobs(command) == 0
    return command


def prune_in_child(settings, prepare_child):
    """Prune in a child process that first calls `prepare_child`, and return its exit code."""
    if not (pid := os.fork()):
        try:
            prepare_child()
            prune.run(settings)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_the_stages_of_a_current_run_are_kept_by_default(tracked_sweep, capsys):
    expected = read_stage_files()
    assert run_command("prune out=sweep") == 0
    output = capsys.readouterr().out
    assert "in 4 stages: this run's intermediate corpus; to remove, add intermediate=true." in output
    assert output.endswith("Nothing to remove.\n") and read_stage_files() == expected


def test_a_dry_run_lists_what_is_then_removed_and_changes_nothing(sweep, capsys):
    expected_files, _ = read_files("sweep"), capsys.readouterr()
    assert run_command(f"{PRUNE_ALL} dry_run=true") == 0
    assert read_files("sweep") == expected_files
    preview, initial_size = capsys.readouterr().out, sum(map(len, read_stage_files().values()))
    assert run_command(PRUNE_ALL) == 0
    assert capsys.readouterr().out == preview.replace("Would remove", "Removing")
    removed_size = initial_size - sum(map(len, read_stage_files().values()))
    assert f"Would remove {removed_size / 1e6:.1f} MB in 7 stages" in preview
    assert sorted(re.findall(r"B  (\S+)", preview)) == sorted(path.stem for path in STAGES.glob("*.pruned"))


def test_pruning_the_corpus_changes_no_result_and_a_rerun_has_no_job(tracked_sweep, capsys):
    expected_tables, expected_files = read_tables("sweep"), read_stage_files(*CORPUS_TYPES)
    assert run_command("prune out=sweep intermediate=true") == 0
    assert list_pruned_types() == CORPUS_TYPES and not list(STAGES.glob("pack-*/train/*.ids"))
    assert read_stage_files(*CORPUS_TYPES) == expected_files and not list_dangling_links("sweep")
    assert run_command("status out=sweep") == 0
    assert re.search(r"\n\d+ done\.\n$", capsys.readouterr().out)
    assert rebuild_tables("sweep") == expected_tables
    assert run_without_jobs(SWEEP) == 0 and not Path("sweep/previous").exists()
    assert read_tables("sweep")[:-1] == expected_tables[:-1]  # the page shows the new path of out=


def test_a_rerun_rebuilds_pruned_text_and_only_the_stages_that_it_reads(sweep):
    command = f"{SWEEP} arms=[baseline]"
    run_in_process(command)
    text_directory = Path(f"sweep/{DIRECTION}/baseline/text")
    expected = read_files(text_directory.resolve())
    assert run_command(PRUNE_ALL) == 0 and not text_directory.exists()
    assert run_command(command) == 0  # with the real executor
    assert read_files(text_directory.resolve()) == expected
    assert list_job_types("sweep") == ["split", "text"]


def test_a_new_seed_rebuilds_the_corpus_that_the_other_models_were_trained_on(sweep):
    [pack_directory] = STAGES.glob("pack-*")
    expected = read_files(pack_directory)
    assert run_command(PRUNE_ALL) == 0
    with pytest.raises(TrainingStartedError):
        run_in_process(f"{SWEEP} seeds=[1,2]")
    assert read_files(pack_directory) == expected


@pytest.mark.parametrize("is_pruned_first", [True, False], ids=["prune, change", "change, prune"])
def test_a_word_list_change_that_keeps_the_pairs_retrains_nothing(sweep, is_pruned_first):
    command, model_directory = (
        f"{SWEEP} keep_text=false add=unused.txt",
        Path(f"sweep/{DIRECTION}/no_add/seed1/model"),
    )
    expected = (model_directory / "checkpoint.pt").read_bytes()
    Path("unused.txt").write_text("unseen\n")
    if not is_pruned_first:
        run_in_process(command)
    assert run_command(PRUNE_ALL) == 0
    assert bool(run_in_process(command)) == is_pruned_first
    assert (model_directory / "checkpoint.pt").read_bytes() == expected
    assert run_in_process(command) == []


def test_a_word_list_change_that_alters_the_pairs_still_retrains(sweep):
    Path("used.txt").write_text("baker\n")
    assert run_command(PRUNE_ALL) == 0
    with pytest.raises(TrainingStartedError):
        run_in_process(f"{SWEEP} add=used.txt")


def test_an_archive_keeps_its_report_and_links_and_resumes_with_no_job(tracked_sweep):
    expected = read_tables("sweep")
    run_until_first_job(f"{SWEEP} {OTHER_CORPUS}")
    assert run_command("prune out=sweep") == 0
    assert list_pruned_types() == CORPUS_TYPES and not list_dangling_links("sweep/previous/1")
    assert rebuild_tables("sweep/previous/1") == expected
    assert run_without_jobs("sweep resume=sweep/previous/1") == run_without_jobs(SWEEP) == 0


def test_the_stages_of_another_run_on_the_cache_are_kept_even_if_it_was_renamed(tracked_sweep, capsys):
    share_cache("elsewhere/other")
    Path("elsewhere/other").rename("elsewhere/renamed")
    expected = read_stage_files()
    assert run_command(PRUNE_ALL) == 0
    assert "in 7 stages: used by another run" in capsys.readouterr().out
    assert read_stage_files() == expected


def test_the_links_in_another_runs_archive_are_kept(tracked_sweep):
    run_until_first_job(f"{share_cache('elsewhere/other')} {OTHER_CORPUS}")
    assert run_command(PRUNE_ALL) == 0
    assert list_pruned_types() == CORPUS_TYPES and not list_dangling_links("elsewhere/other/previous/1")


@pytest.mark.parametrize("cause", ["released", "moved", "damaged registration"])
def test_the_stages_of_a_run_that_cannot_be_found_are_kept_by_default(tracked_sweep, cause, capsys):
    command = share_cache("first/other")
    Path("first").rename("second")
    if cause == "released":
        shutil.rmtree("sweep/cache/runs")
    elif cause == "damaged registration":
        for path in Path("sweep/cache/runs").iterdir():
            path.write_text("{")
    run_until_first_job(f"{SWEEP} {OTHER_CORPUS} keep_text=false")
    expected = read_tables("second/other")
    assert run_command("prune out=sweep text=true") == 0
    assert "to remove, add untracked=true" in capsys.readouterr().out and not list_pruned_types()

    assert run_command("prune out=sweep untracked=true") == 0
    assert list_pruned_types() == CORPUS_TYPES
    if cause == "released":
        assert rebuild_tables("second/other") == expected
        assert run_without_jobs(f"{command} out=second/other") == 0


def test_a_released_run_is_pruned_only_after_a_rerun_has_checked_its_cleaning(released_copy, capsys):  # noqa: F811
    assert run_command(PRUNE_ALL) == 0
    assert "run the sweep's command again first" in capsys.readouterr().out and not list_pruned_types()


def test_an_interrupted_training_keeps_its_corpus_and_checkpoint(released_copy):  # noqa: F811
    run_until_first_job(INTERRUPTED_RUN)
    expected = read_files("interrupted/cache/work")
    assert run_command(f"{PRUNE_ALL} out=interrupted") == 0
    assert list_pruned_types(Path("interrupted/cache/stages")) == ["count", "encode", "text"]
    assert read_files("interrupted/cache/work") == expected != {}


def test_a_modified_or_relocated_stage_and_an_unknown_directory_are_kept(sweep, tmp_path):
    Path(f"sweep/{DIRECTION}/baseline/text/train.bpe").write_text("a user's file")
    [directory] = STAGES.glob("encode-*")
    directory.symlink_to(directory.rename(tmp_path / "relocated"))
    shutil.copytree(tmp_path / "relocated", STAGES / "encode-backup")
    expected = read_files(tmp_path / "relocated")
    assert run_command(PRUNE_ALL) == 0
    assert len(os.listdir(f"sweep/{DIRECTION}/baseline/text")) == 3
    assert read_files(tmp_path / "relocated") == read_files(STAGES / "encode-backup") == expected


def test_a_rerun_rebuilds_a_pruned_stage_whose_retained_file_is_damaged(tracked_sweep):
    expected = read_tables("sweep")
    assert run_command("prune out=sweep intermediate=true") == 0
    os.truncate(*STAGES.glob("pack-*/train/order.npy"), 200)
    assert run_in_process(SWEEP) == ["encode", "pack", "split"]
    assert read_tables("sweep")[:-1] == expected[:-1]  # the page shows the new path of out=


def test_a_prune_that_is_killed_at_any_step_leaves_a_complete_run(tracked_sweep):
    def kill_at_step(kill_index):
        def count_step(event, _):
            if event in ("os.rename", "os.remove", "os.rmdir") and next(step_indices) == kill_index:
                os.kill(os.getpid(), signal.SIGKILL)

        step_indices = itertools.count()
        sys.addaudithook(count_step)

    def reset_sweep():
        shutil.rmtree("sweep")
        shutil.copytree("initial", "sweep", symlinks=True)

    settings, expected_tables = prune.Settings(out=Path("sweep"), intermediate=True), read_tables("sweep")
    shard_directory = Path(f"sweep/cache/work/{SPLIT.name}-{'0' * 16}/shard-0-of-2")  # of a superseded run
    shard_directory.mkdir(parents=True)
    for name in ("00000.src", "00000.tgt"):
        (shard_directory / name).write_text("text\n")
    shutil.copytree("sweep", "initial", symlinks=True)
    prune.run(settings)
    assert not shard_directory.parent.exists()
    expected_files, rerun_count = read_stage_files(), 0
    for kill_index in itertools.count():
        reset_sweep()
        if not (exit_code := prune_in_child(settings, partial(kill_at_step, kill_index))):
            break
        assert exit_code == -signal.SIGKILL
        assert not shard_directory.exists() or len(os.listdir(shard_directory)) == 2
        if len(list(STAGES.glob("pack-*/train/*"))) == 4:  # the stage that a report reads is half deleted
            assert rebuild_tables("sweep") == expected_tables and run_without_jobs(SWEEP) == 0
            rerun_count += 1
        run = open_run(Path("sweep"))
        assert all(map(run.cache.is_complete, run.stages)) and run.open_report().get_current_text()
        assert not any(damage for stage in run.stages for damage in find_damage(run.cache, stage.name))
        prune.run(settings)
        assert read_stage_files() == expected_files
        assert not [*Path("sweep/cache").glob(".*"), *Path("sweep/cache/work").iterdir()]
    assert kill_index > 15 and rerun_count == 1


def test_pruning_writes_no_data_and_so_works_on_a_full_disk(sweep):
    def forbid_writes():
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    settings = prune.Settings(out=Path("sweep"), intermediate=True, text=True, untracked=True)
    assert prune_in_child(settings, forbid_writes) == 0
    assert list_pruned_types() == sorted(SWEEP_RUN_TYPE.prunable_files.keys() - {"match"})


def test_pruning_is_refused_while_a_local_job_outlives_its_launcher(sweep, capsys):
    with hold_job_lock(Cache(Path("sweep/cache")), "train-0"):
        assert run_command(PRUNE_ALL) == 2
    assert "Nothing was removed" in capsys.readouterr().err and not list_pruned_types()


@pytest.mark.parametrize("launcher", ["local", "slurm"])
def test_pruning_is_refused_while_another_run_on_the_cache_has_jobs(
    sweep, launcher, make_toy, wait_for, request, tmp_path, capsys
):
    cluster = request.getfixturevalue("slurm") if launcher == "slurm" else None
    toy = make_toy(
        tmp_path / "toy", f"launcher={launcher}", "arms=[a]", f"cache={Path('sweep/cache').resolve()}"
    )
    toy.set_flags("count.hold")
    process = toy.start()
    try:
        wait_for(lambda: process.poll() is not None if cluster else toy.read_starts("count"))
        assert run_command(PRUNE_ALL) == 2 and not list_pruned_types()
        expected_message = (
            "queued or running jobs" if cluster else f"The run in {toy.output_directory} is using"
        )
        assert expected_message in capsys.readouterr().err
        if cluster:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("PATH", "")
                assert run_command(PRUNE_ALL) == 2 and "Use a login node" in capsys.readouterr().err
    finally:
        run_command(f"cancel out={toy.output_directory}")
        process.communicate()
    if cluster:
        wait_for(cluster.is_queue_empty)
    assert run_command(PRUNE_ALL) == 0 and list_pruned_types()
