"""The file locks of launchers and local jobs. The kernel releases them however their process ends."""

import fcntl
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from toxsieve.core.filesystem import read_json, write_json
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.launch.cache import Cache

logger = logging.getLogger(__name__)
_LAUNCHER_RECORD, _LAUNCHER_LOCK = "launcher.json", "launcher.lock"
_ALL_JOBS_LOCK, _STAGE_LOCK = "jobs.lock", "lock"


class LauncherProcess(NamedTuple):
    """The process that holds a cache's launcher lock."""

    host: Annotated[str, Stored("host")]
    pid: Annotated[int, Stored("pid")]
    output_directory: Annotated[str, Stored("out")]


@contextmanager
def hold_launcher_lock(cache: Cache, output_directory: Path) -> Iterator[None]:
    """Lock `output_directory` and `cache`, after waiting for other launchers and a killed launcher's jobs."""
    with _hold_exclusive_lock(output_directory / ".lock"), hold_cache_lock(cache):
        process = LauncherProcess(socket.gethostname(), os.getpid(), str(output_directory))
        write_json(cache.root / _LAUNCHER_RECORD, to_record(process))
        yield


@contextmanager
def hold_cache_lock(cache: Cache, blocking: bool = True) -> Iterator[None]:
    """Lock `cache` once no launcher or local job uses it. It writes no data, so it works on a full disk.

    Raises:
        BlockingIOError: The cache is in use, and `blocking` is false.
    """
    flags = 0 if blocking else fcntl.LOCK_NB
    with _hold_exclusive_lock(cache.root / _LAUNCHER_LOCK, flags):
        # With a killed launcher's record and this process's lock, its jobs would consider it alive.
        (cache.root / _LAUNCHER_RECORD).unlink(missing_ok=True)
        with (cache.root / _ALL_JOBS_LOCK).open("a+") as all_jobs_lock:
            fcntl.flock(all_jobs_lock, fcntl.LOCK_EX | flags)
        yield


@contextmanager
def hold_job_lock(cache: Cache, name: str) -> Iterator[None]:
    """Hold the shared locks that show that a local job of the stage `name` is running."""
    (directory := cache.get_log_directory(name)).mkdir(parents=True, exist_ok=True)
    with (cache.root / _ALL_JOBS_LOCK).open("a+") as all_jobs, (directory / _STAGE_LOCK).open("a+") as stage:
        fcntl.flock(all_jobs, fcntl.LOCK_SH)
        fcntl.flock(stage, fcntl.LOCK_SH)
        yield


def is_running_locally(cache: Cache, name: str) -> bool:
    return _is_locked(cache.get_log_directory(name) / _STAGE_LOCK)


def find_active_launcher(cache: Cache) -> LauncherProcess | None:
    """Return the process that holds the launcher lock of `cache`, if there is one."""
    with suppress(FileNotFoundError):
        if _is_locked(cache.root / _LAUNCHER_LOCK):
            return from_record(LauncherProcess, read_json(cache.root / _LAUNCHER_RECORD))
    return None


@contextmanager
def _hold_exclusive_lock(path: Path, flags: int = 0) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as lock:
        if not flags & fcntl.LOCK_NB and _is_locked(path):
            logger.info("Another run is using %s. Waiting for it to end.", path.parent)
        fcntl.flock(lock, fcntl.LOCK_EX | flags)
        yield


def _is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
