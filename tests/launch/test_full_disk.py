"""A real file system that runs out of space."""

import os
import shlex
import shutil
import subprocess

import numpy as np
import pytest

from tests.released.copies import run_until_first_job
from toxsieve.cli import main
from toxsieve.core.filesystem import write_array
from toxsieve.datasets.synthetic import DEMO_DIRECTION
from toxsieve.errors import DiskFullError, wrap_disk_full_errors
from toxsieve.launch.cache import Cache

PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")


class Disk:
    def __init__(self, root):
        self.root = root

    def fill_except(self, free_pages):
        self.remove_filler()
        with (self.root / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(self.root).free - free_pages * PAGE_SIZE)

    def remove_filler(self):
        (self.root / "filler").unlink(missing_ok=True)


@pytest.fixture
def disk(tmp_path):
    (root := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", root], capture_output=True
    ).returncode:
        pytest.skip("a small tmpfs cannot be mounted")
    yield Disk(root)
    subprocess.run(["umount", "--lazy", root], check=True)


@pytest.fixture
def sweep(demo, disk):
    return shutil.copytree(demo, disk.root / "sweep", symlinks=True)


def assert_disk_full_message(stderr, disk):
    [message] = [line for line in stderr.splitlines() if not line.startswith("[")]
    assert message.startswith(f"toxsieve: The disk is full, or your quota is exceeded, at {disk.root}")
    assert not list(disk.root.rglob(".*.tmp"))


def test_an_array_whose_last_block_does_not_fit_raises(disk):
    disk.fill_except(1)
    with pytest.raises(DiskFullError), wrap_disk_full_errors(disk.root):
        write_array(disk.root / "mask.npy", np.ones(PAGE_SIZE - 64, bool))


def test_a_job_with_no_space_for_its_failure_record_still_reports_a_full_disk(disk):
    cache = Cache(disk.root)
    disk.fill_except(0)
    cache.write_failure("stage", 0, 0, RuntimeError("unexpected pos"), "log")
    assert [failure.is_disk_full for failure in cache.read_failures("stage")] == [True]


@pytest.mark.parametrize(
    ("stage_type", "free_pages", "arguments"),
    [
        ("pack", 0, []),  # the launcher's own records
        ("pack", 40, []),
        ("train", 40, ["model.updates=2", "train.checkpoint_seconds=0"]),
    ],
)
def test_a_sweep_stops_with_one_message_and_resumes_when_there_is_space(
    sweep, disk, toxsieve, stage_type, free_pages, arguments
):
    command = ["sweep", "experiment=demo", "arms=[baseline]", f"out={sweep}", *arguments]
    for stage in sweep.glob(f"cache/stages/{stage_type}-*"):
        shutil.rmtree(stage)
    run_until_first_job(shlex.join(command))  # archives the demo's results, which would fill the disk first
    disk.fill_except(free_pages)
    process = toxsieve(*command)
    assert process.returncode == 1 and not list(sweep.glob(f"cache/stages/{stage_type}-*"))
    assert_disk_full_message(process.stderr, disk)
    assert any(sweep.glob(f"cache/jobs/{stage_type}-*/error-*.json")) == (free_pages > 0)
    disk.remove_filler()
    assert toxsieve(*command, "probe_sample=9").returncode == 0


@pytest.mark.parametrize("command", ["score", "translate", "audit", "report", "review"])
def test_a_command_changes_nothing_and_succeeds_when_there_is_space(command, sweep, disk, capsys):
    inputs, output_path = sweep / "synthetic", disk.root / "out"
    common = [f"direction={DEMO_DIRECTION}", f"src={inputs}/test.src", f"out={output_path}"]
    arguments = {
        "score": [*common, f"hyp={inputs}/test.ref", f"lists={inputs}/lists"],
        "translate": [*common, f"system={sweep}/{DEMO_DIRECTION}/baseline/seed1/model"],
        "audit": [*common, f"tgt={inputs}/test.ref", f"lists={inputs}/lists", "workers=1"],
    }.get(command, [f"out={sweep}"])

    def read_inodes():
        paths = [*sweep.glob("*.*"), *sweep.glob("review/*"), output_path, *output_path.rglob("*")]
        return {path: path.stat().st_ino for path in paths if path.is_file()}

    expected = read_inodes()
    disk.fill_except(2)
    assert main([command, *arguments]) == 1
    assert_disk_full_message(capsys.readouterr().err, disk)
    assert read_inodes() == expected
    disk.remove_filler()
    assert main([command, *arguments]) == 0 and read_inodes() != expected
