"""Working copies of what release 910ed76 stored. Its finished runs let a test rerun a sweep with no job."""

import shlex
import tarfile
from pathlib import Path

import pytest

from tests.released.commands import JobSubmittedError, run_without_jobs
from toxsieve.cli import main


@pytest.fixture
def released_copy(tmp_path, monkeypatch):
    """Extract the archives into a new directory, and make it the working directory."""
    for path in Path(__file__).parent.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path / "project", filter="data")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return tmp_path / "project"


def run_command(command):
    return main(shlex.split(command))


def run_until_first_job(command):
    """Plan `command` and stop, as a submission to SLURM does, before any job has run."""
    with pytest.raises(JobSubmittedError):
        run_without_jobs(command)


def read_files(directory):
    """Return the content of each file and the target of each symbolic link, by relative path."""
    paths = (parent / name for parent, _, names in Path(directory).walk() for name in names)
    return {
        path.relative_to(directory).as_posix(): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in paths
    }
