"""Sharing GPUs between local jobs. `nvidia-smi` is a script here; `make gpu-check` runs the real one."""

from types import SimpleNamespace

import pytest

from toxsieve.experiments.stage_types import TRAIN
from toxsieve.launch.local_executor import ResourcePool
from toxsieve.launch.settings import LauncherSettings, Resources

LARGE_GPU = "81559, Default"


@pytest.fixture
def allocate_all(tmp_path, monkeypatch):
    """Return a function that starts as many of `job_count` trainings as fit."""

    def allocate_jobs(gpus, job_count, jobs_per_gpu):
        script = tmp_path / "nvidia-smi"
        script.write_text("#!/bin/sh\n" + "".join(f"echo '{line}'\n" for line in gpus))
        script.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("OMP_NUM_THREADS", "16")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        invocation = SimpleNamespace(stage_type=TRAIN, stage=SimpleNamespace(shard_count=1))
        launcher = LauncherSettings(train=Resources(cpus=None, gpus=None, jobs_per_gpu=jobs_per_gpu))
        pool = ResourcePool(launcher, [invocation] * job_count)
        return (
            pool,
            invocation,
            [allocation for _ in range(job_count) if (allocation := pool.allocate(invocation))],
        )

    return allocate_jobs


@pytest.mark.parametrize(
    ("gpus", "job_count", "jobs_per_gpu", "expected"),
    [
        ([LARGE_GPU], 4, 1, ["0"]),
        ([LARGE_GPU], 6, 4, ["0"] * 4),
        ([LARGE_GPU] * 2, 4, 4, ["0", "1", "0", "1"]),
        ([LARGE_GPU] * 4, 2, 4, ["01", "23"]),
        (["8192, Default"], 4, 4, ["0"] * 2),
        (["2048, Default"], 4, 4, ["0"]),
        (["81559, Exclusive_Process"], 4, 4, ["0"]),
        (["[N/A], Default"], 4, 4, ["0"]),
    ],
)
def test_jobs_share_a_gpu_only_where_that_is_needed_and_possible(
    allocate_all, gpus, job_count, jobs_per_gpu, expected
):
    pool, invocation, allocations = allocate_all(gpus, job_count, jobs_per_gpu)
    assert ["".join(allocation.gpus) for allocation in allocations] == expected
    assert {allocation.jobs_per_gpu for allocation in allocations} == {expected.count(expected[0])}
    assert pool.allocate(invocation) is None
    pool.release(allocations[-1])
    assert pool.allocate(invocation) == allocations[-1]
