"""Fixtures for tests that run a stage graph: a toy graph, the demo sweep, and a real SLURM cluster."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[1]


class ToyRun:
    """Runs the graph of `launch/toy.py` in a subprocess, and controls its stages through flag files."""

    def __init__(self, directory, *arguments):
        self.output_directory, self.control_directory = directory / "out", directory / "control"
        self.arguments = [f"out={self.output_directory}", f"control={self.control_directory}", *arguments]
        self.control_directory.mkdir(parents=True)

    def start(self, *arguments, **environment):
        command = [sys.executable, "-P", "-m", "tests.launch.toy", *self.arguments, *arguments]
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "2", **environment}
        environment["PYTHONPATH"] = str(ROOT)  # jobs do not import from the working directory
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.control_directory, env=environment, **pipes)

    def run(self, *arguments, expected_status=0, **environment):
        process = self.start(*arguments, **environment)
        output = process.communicate()[0]
        assert process.returncode == expected_status, output
        return output

    def run_command(self, name, expected_status=0, **environment):
        """Return the output of `toxsieve NAME out=OUTPUT_DIRECTORY`."""
        command = [sys.executable, "-m", "toxsieve", name, f"out={self.output_directory}"]
        process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
        assert process.returncode == expected_status, process.stderr
        return process.stdout + process.stderr

    def set_flags(self, *names):
        for name in names:
            (self.control_directory / name).touch()

    def clear_flags(self, *names):
        for name in names:
            (self.control_directory / name).unlink()

    def read_starts(self, name):
        path = self.control_directory / f"{name}.starts"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def measure_max_concurrency(self):
        names = [path.stem for path in self.control_directory.glob("*.starts")]
        starts = [(self.read_starts(name)[-1]["time"], 1) for name in names]
        ends = [(float(path.read_text()), -1) for path in self.control_directory.glob("*.ended")]
        return max(accumulate(change for _, change in sorted(starts + ends)))


@pytest.fixture
def make_toy():
    return ToyRun


@pytest.fixture(scope="session")
def wait_for():
    def wait_until(condition, timeout=400, interval=0.2):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, f"The condition is still false after {timeout} seconds."
            time.sleep(interval)
        return value

    return wait_until


@pytest.fixture(scope="session")
def results():
    def read_results(output_directory):
        with (output_directory / "results.csv").open(encoding="utf-8-sig", newline="") as stream:
            return {row["arm"]: row for row in csv.DictReader(stream)}

    return read_results


@pytest.fixture(scope="session")
def demo(tmp_path_factory, toxsieve):
    """The output directory of the demo, which runs once for all of pytest's workers. Do not modify it."""
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "the démo, complete"
    environment = {**os.environ, "OMP_NUM_THREADS": "2"}
    with FileLock(f"{directory}.lock"):
        process = toxsieve("sweep", "experiment=demo", f"out={directory}", env=environment)
    assert process.returncode == 0, process.stderr
    return directory


class SlurmCluster:
    def __init__(self, directory):
        self.directory, self.config_path = directory, str(directory / "slurm.conf")

    def run_command(self, *command):
        environment = os.environ | {"SLURM_CONF": self.config_path}
        return subprocess.run(
            command, check=True, capture_output=True, text=True, env=environment
        ).stdout.strip()

    def list_jobs(self, substring="", states="PD,R,CG"):
        """Return, by job ID, the names of the queued jobs that contain `substring`."""
        lines = self.run_command("squeue", "-hr", "-t", states, "-o", "%i|%j").splitlines()
        return {job_id: name for job_id, name in (line.split("|") for line in lines) if substring in name}

    def is_queue_empty(self):
        return not self.list_jobs()

    def get_job_fields(self, *names, states="PD,R,CG"):
        """Return, by job name, the fields of `squeue --Format` in `names` for each job."""
        fields = ",".join(f"{name}:|" for name in ("Name", *names))
        output = self.run_command("squeue", "-h", "-t", states, "-O", fields)
        return {name: values for name, *values, _ in (line.split("|") for line in output.splitlines())}

    def get_controller_address(self):
        return "127.0.0.1:" + re.search(r"SlurmctldPort=(\d+)", Path(self.config_path).read_text())[1]

    def cancel_all_jobs(self):
        self.run_command("scancel", f"--user={os.getuid()}")


def has_daemon(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") is not None


@contextmanager
def start_cluster(index=0, config=(), files=None, **variables):
    """Run a real two-node SLURM on loopback, by default with no accounting and arrays of at most four tasks.

    Args:
        index: Selects the ports. Clusters that run together in one worker need different values, below 3.
        config: Additional lines of slurm.conf.
        files: The text of other files in its directory, by name.
        variables: Settings of `slurm-sandbox`.
    """
    if not has_daemon("slurmctld") or os.geteuid():
        pytest.skip("the cluster tests need SLURM's daemons, and root")
    script, directory = ROOT / "tests/launch/slurm-sandbox", Path(tempfile.mkdtemp(dir="/tmp"))
    for name, text in (files or {}).items():
        (directory / name).write_text(text)
    worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    environment = os.environ | {
        "SANDBOX_ACCT": "none",
        "SANDBOX_PORT": str(16817 + 12 * worker_index + 4 * index),
        "SANDBOX_CONF": "\n".join(["MaxArraySize=4", *config]),
    }
    subprocess.run(
        [script, "start", directory], env=environment | variables, check=True, stdout=subprocess.DEVNULL
    )
    try:
        yield SlurmCluster(directory)
    finally:
        subprocess.run([script, "stop", directory], check=True)
        shutil.rmtree(directory)


@contextmanager
def select_cluster(cluster):
    """Make `cluster` the default of SLURM's commands in this process and its children."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", cluster.config_path)
        yield cluster


@pytest.fixture(scope="module")
def slurm():
    """The default cluster of `start_cluster`, selected by SLURM_CONF."""
    with start_cluster() as cluster, select_cluster(cluster):
        yield cluster
