"""Truncated stages, and inputs that change during a run."""

import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from tests.launch.in_process import list_job_types
from tests.released.commands import FINISHED_RUNS, MODEL_DIRECTORY, run_without_jobs
from tests.released.copies import released_copy, run_command, run_until_first_job  # noqa: F401
from toxsieve.core import hashing
from toxsieve.core.hashing import InputChangedError, InputSnapshot
from toxsieve.core.job_context import Shard
from toxsieve.errors import UserError
from toxsieve.launch.cache import Cache, evict_damaged_stages, find_damage
from toxsieve.launch.graph import Graph
from toxsieve.launch.local_executor import run_locally
from toxsieve.launch.stage import StageType, declare_keys
from toxsieve.launch.task import Task
from toxsieve.pretrained.conversion import ensure_converted
from toxsieve.train.dataset import PackedCorpus

SWEEP = f"{FINISHED_RUNS['sweep']} out=sweep"
KEYS = declare_keys("source", "overwrite")
COPY = StageType("copy", f"{__name__}:copy_source", sharded=True, keys=KEYS)
TRAIN = StageType("train", f"{__name__}:copy_source", resumable=True, keys=KEYS)


def copy_source(output_directory, *, source, overwrite=False, shard=None, work=None):
    if overwrite:
        overwrite_preserving_metadata(source)
    if work:
        shutil.copyfile(source, work / "checkpoint")
    (output_directory / f"part{shard.index if shard else 0}").write_text(
        source.read_text() if source.is_file() else ""
    )


def overwrite_preserving_metadata(path):
    """Change the content and keep the size and mtime, as `cp -p` of a similar file does."""
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # timestamps advance once per clock tick
        path.write_text(path.read_text().upper())
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def run_shard(graph, stage, index=0):
    """Run a job's task in this process."""
    [invocation] = [invocation for invocation in graph.invocations if invocation.stage is stage]
    Task(graph.cache, invocation, Shard(index, stage.shard_count)).run_shard()


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "source.txt").write_text("content")
    return path


@pytest.fixture
def graph(tmp_path):
    return Graph(Cache(tmp_path / "cache"))


@pytest.mark.parametrize("shard_count", [1, 2])
def test_a_job_refuses_a_truncated_dependency(graph, source, shard_count):
    first = graph.add_stage(COPY, "first", {"source": source}, shard_count=shard_count)
    second = graph.add_stage(COPY, "second", {"source": first})
    for index in range(shard_count):
        run_shard(graph, first, index)
    assert not list(find_damage(graph.cache, first.name))
    os.truncate(graph.cache.get_stage_directory(first.name) / "part0", 3)
    with pytest.raises(UserError, match="part0 is damaged: it has 3 bytes, and was written with 7"):
        run_shard(graph, second)
    assert not graph.cache.get_stage_directory(second.name).exists()


def test_a_truncated_shard_of_an_unfinished_stage_runs_again(graph, source):
    stage = graph.add_stage(COPY, "", {"source": source}, shard_count=3)
    for index in range(2):
        run_shard(graph, stage, index)
    os.truncate(graph.cache.get_shard_directory(stage.name, Shard(1, 3)) / "part1", 3)
    evict_damaged_stages(graph.cache, [stage])
    assert [shard.index for shard in graph.cache.find_missing_shards(stage.name, 3)] == [1, 2]


def test_an_input_that_changes_in_a_job_leaves_no_stage_and_no_checkpoint(graph, source):
    stage = graph.add_stage(TRAIN, "", {"source": source, "overwrite": True})
    with pytest.raises(InputChangedError, match=r"source\.txt was modified"):
        run_shard(graph, stage)
    assert not [path for path in graph.cache.root.rglob("*") if path.is_file()]


def test_an_input_that_changes_while_it_is_hashed_fails_its_job(graph, source):
    compute_digest = hashing.compute_file_digest

    def compute_digest_and_append(path):
        sha256 = compute_digest(path)
        path.write_text("longer content")
        return sha256

    with mock.patch.object(hashing, "compute_file_digest", compute_digest_and_append):
        stage = graph.add_stage(COPY, "", {"source": source})
    with pytest.raises(InputChangedError):
        run_shard(graph, stage)


def test_chmod_is_not_a_change_and_removal_is(source):
    snapshot = InputSnapshot.capture(source, with_digest=True)
    while source.stat().st_ctime_ns == snapshot.ctime_ns:
        source.chmod(0o600)
    assert not snapshot.has_changed()
    source.unlink()
    assert snapshot.has_changed()


@pytest.mark.usefixtures("released_copy")
class TestSweep:
    def test_a_truncated_corpus_is_rebuilt_and_the_models_are_kept(self, capsys):
        assert run_without_jobs(SWEEP) == 0  # records sizes for the release's stages
        [path] = Path("sweep/cache/stages").glob("pack-*/train/tgt.ids")
        expected = path.read_bytes()
        os.truncate(path, 100)
        assert run_command("status out=sweep") == 0
        assert "tgt.ids is damaged: it has 100 bytes" in capsys.readouterr().out
        assert run_command(SWEEP) == 0
        assert path.read_bytes() == expected
        assert list_job_types("sweep") == ["pack"]
        [evicted] = Path("sweep/cache/damaged").glob("*/train/tgt.ids")
        assert evicted.read_bytes() == expected[:100]

    def test_a_truncated_model_is_retrained_with_all_that_was_computed_from_it(self, capsys):
        assert run_without_jobs(SWEEP) == 0
        os.truncate(Path(MODEL_DIRECTORY, "checkpoint.pt"), 100)
        run_until_first_job(SWEEP)
        [message] = [line for line in capsys.readouterr().err.splitlines() if "Retraining" in line]
        assert "baseline" in message and "no_add" not in message and "no undamaged copy" in message
        evicted = sorted(name.partition("-")[0] for name in os.listdir("sweep/cache/damaged"))
        assert evicted == ["causes", "export", "score", "train", "translate"]

    def test_a_truncated_selection_of_a_shared_model_is_rebuilt(self):
        assert run_without_jobs(SWEEP) == 0
        for path in Path("sweep").glob("*/no_gain/selection/summary.json"):
            os.truncate(path, 10)
        assert run_command(SWEEP) == 0
        assert list_job_types("sweep") == ["select"]

    @pytest.mark.parametrize("command", ["report", "review"])
    def test_truncated_translations_are_refused(self, command, capsys):
        assert run_without_jobs(SWEEP) == 0
        os.truncate(Path(MODEL_DIRECTORY).with_name("translations") / "probe.txt", 10)
        assert run_command(f"{command} out=sweep") == 2
        assert "probe.txt is damaged" in capsys.readouterr().err

    def test_a_file_that_starts_to_match_a_wildcard_fails_the_split(self, capsys):
        def add_corpus_and_run(*arguments):
            for side in ("src", "tgt"):
                shutil.copyfile(f"inputs/train.{side}", f"inputs/train2.{side}")
            run_locally(*arguments)

        with mock.patch("toxsieve.launch.runner.run_locally", add_corpus_and_run):
            assert run_command(f"{SWEEP} src=inputs/train*.src tgt=inputs/train*.tgt out=new") == 1
        assert "changed during the run (inputs/train2.src, inputs/train2.tgt)" in capsys.readouterr().err
        assert not list(Path("new/cache/stages").glob("split-*"))

    def test_an_input_that_changes_after_its_stages_fails_the_run(self, capsys):
        def run_and_overwrite(*arguments):
            run_locally(*arguments)
            overwrite_preserving_metadata(Path("inputs/train.src"))

        with mock.patch("toxsieve.launch.runner.run_locally", run_and_overwrite):
            assert run_without_jobs(SWEEP) == 2
        assert "inputs/train.src was modified" in capsys.readouterr().err

    def test_a_truncated_released_corpus_is_not_trained_on(self):
        [path] = Path("sweep/cache/stages").glob("pack-*/train/tgt.ids")
        os.truncate(path, 100)
        with pytest.raises(UserError, match=r"tgt\.ids is truncated"):
            PackedCorpus(path.parent)


def test_a_checkpoint_that_changes_during_its_conversion_is_not_cached(source, tmp_path, monkeypatch):
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "user-cache"))
    with pytest.raises(InputChangedError):
        ensure_converted("test", [source], lambda _: overwrite_preserving_metadata(source))
    assert not [path for path in (tmp_path / "user-cache/models").iterdir() if path.is_dir()]
