"""Free disk space in a cache, by removing the large files of stages that a rerun can rebuild exactly.

A stage is pruned by one rename, from `NAME` to `NAME.pruned`, so it is never seen with some files missing.
The large files are deleted after that. The others stay, for reports and for planning. Nothing is written, so
pruning works on a full disk.
"""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from toxsieve.core.filesystem import create_temporary_path
from toxsieve.errors import UserError
from toxsieve.launch.cache import Cache, measure_sizes, select_files
from toxsieve.launch.locks import find_active_launcher, hold_cache_lock
from toxsieve.launch.registry import CacheUsers, list_run_and_archives
from toxsieve.launch.run_directory import RunDirectory
from toxsieve.launch.slurm_client import is_slurm_installed
from toxsieve.launch.slurm_queue import list_run_jobs

_STAGE_NAME = re.compile(r"(?P<type_name>\w+)-[0-9a-f]{16}")
_BUSY_ADVICE = "Nothing was removed. Wait for the run to end, or cancel it."


class Retention(Enum):
    """Why a prunable stage is kept. If several apply, the first is reported."""

    MODIFIED = auto()
    """Its files are not those that the stage wrote, or its directory is a symbolic link."""
    OTHER_RUN = auto()
    NEEDED = auto()
    """It is incomplete, or an incomplete stage reads it."""
    UNVERIFIED = auto()
    """Release 0.1.0 wrote it for a current run, and no rerun has yet checked its dependents."""
    LINKED = auto()
    INTERMEDIATE = auto()
    UNTRACKED = auto()


@dataclass(frozen=True)
class PrunableStage:
    name: str
    label: str
    """Empty if no known run has the stage."""
    byte_count: int
    """The size of the files that pruning it removes."""
    retentions: frozenset[Retention]


@contextmanager
def lock_idle_cache(cache: Cache) -> Iterator[None]:
    """Keep launchers out of `cache`. Raise UserError if a launcher or a local job is using it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_cache_lock(cache, blocking=False))
        except BlockingIOError:
            process = find_active_launcher(cache)
            user = f"The run in {process.output_directory}" if process else "Another process"
            raise UserError(f"{user} is using {cache.root}. {_BUSY_ADVICE}") from None
        yield


class CachePruner:
    """Finds and removes the prunable stages in the cache of `run`."""

    def __init__(self, run: RunDirectory, users: CacheUsers) -> None:
        self._run, self._users, self._cache = run, users, run.cache

    def find_prunable_stages(self) -> list[PrunableStage]:
        """Return each stage that has files to remove, with all the reasons to keep them."""
        runs = [*self._users.archives, *self._users.current_runs]
        labels = {stage.name: stage.label for run in runs for stage in run.stages}
        retained_names, stages = self._find_retained_names(), []
        for name in self._cache.list_stage_names():
            if not (patterns := self._get_patterns(name)):
                continue
            directory = self._cache.get_retained_directory(name)
            sizes, work_sizes = measure_sizes(directory), measure_sizes(self._cache.get_work_directory(name))
            if not (removed_sizes := select_files(sizes, patterns)) and not work_sizes:
                continue
            retentions = {retention for retention, names in retained_names.items() if name in names}
            if self._cache.has_output(name):
                if self._cache.read_sizes(name) not in (None, sizes):
                    retentions.add(Retention.MODIFIED)
            elif not work_sizes:  # a killed `prune` left these files, and nothing can read them
                retentions.clear()
            if any(path.resolve() != path for path in self._list_directories(name)):
                retentions.add(Retention.MODIFIED)
            byte_count = sum(removed_sizes.values()) + sum(work_sizes.values())
            stages.append(PrunableStage(name, labels.get(name, ""), byte_count, frozenset(retentions)))
        return stages

    def check_queue(self) -> None:
        """Raise UserError if SLURM has a job on the cache, or may have one and cannot be asked."""
        cache = self._cache
        # Every submission has a report job, even that of an unregistered run.
        was_submitted = any(cache.get_log_directory("").glob("report-*"))
        if was_submitted and (jobs := list_run_jobs(replace(self._run, launcher="slurm"))):
            raise UserError(f"SLURM has {len(jobs)} queued or running jobs on {cache.root}. {_BUSY_ADVICE}")
        for run in () if is_slurm_installed() else self._users.current_runs:
            if run.launcher == "slurm" and not all(map(cache.is_complete, run.stages)):
                raise UserError(
                    f"The run in {run.path} is incomplete and may have jobs on SLURM, but sbatch is not on "
                    "the PATH. Nothing was removed. Use a login node."
                )

    def prune_stages(self, names: Iterable[str]) -> None:
        """Remove the stages' large files and finished shards. The caller is inside `lock_idle_cache`."""
        # Entering the context also removes the directory that a killed `prune` left.
        with create_temporary_path(self._cache.root / "removed", is_only_writer=True) as temporary_path:
            for name in names:
                directory, pruned_directory, work_directory = self._list_directories(name)
                _remove_atomically(work_directory, temporary_path)
                if directory.exists():
                    _remove_atomically(pruned_directory, temporary_path)  # from before a rebuild
                    directory.rename(pruned_directory)
                for relative_path in select_files(measure_sizes(pruned_directory), self._get_patterns(name)):
                    (pruned_directory / relative_path).unlink()

    def _find_retained_names(self) -> dict[Retention, set[str]]:
        users, own_paths = self._users, list_run_and_archives(self._run.path)
        names: dict[Retention, set[str]] = {retention: set() for retention in Retention}
        names[Retention.UNTRACKED] = users.untracked_stage_names
        for run in (*users.current_runs, *users.archives):
            retention = Retention.LINKED if run.path in own_paths else Retention.OTHER_RUN
            names[retention].update(run.links.values())
        for run in users.current_runs:
            retention = Retention.INTERMEDIATE if run.path in own_paths else Retention.OTHER_RUN
            names[retention].update({stage.name for stage in run.stages} - set(run.links.values()))
            for stage in run.stages:
                if not self._cache.is_complete(stage):
                    names[Retention.NEEDED].update([stage.name, *stage.dependencies])
                elif self._cache.read_sizes(stage.name) is None:
                    names[Retention.UNVERIFIED].add(stage.name)
        return names

    def _list_directories(self, name: str) -> tuple[Path, Path, Path]:
        cache = self._cache
        return (
            cache.get_stage_directory(name),
            cache.get_pruned_directory(name),
            cache.get_work_directory(name),
        )

    def _get_patterns(self, name: str) -> tuple[str, ...]:
        match = _STAGE_NAME.fullmatch(name)
        return self._run.run_type.prunable_files.get(match["type_name"], ()) if match else ()


def _remove_atomically(directory: Path, temporary_path: Path) -> None:
    if directory.exists():
        shutil.rmtree(directory.rename(temporary_path))
