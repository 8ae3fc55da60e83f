"""The runs that use a cache. Each registers itself in the cache's `runs/` directory when it is launched."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from toxsieve.core.filesystem import read_versioned_json, wrap_corruption_errors, write_json
from toxsieve.core.hashing import compute_value_digest
from toxsieve.core.output_directory import ARCHIVE_DIRECTORY
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import UserError
from toxsieve.launch.manifest import RUN_RECORD_FILENAME
from toxsieve.launch.run_directory import RunDirectory

_FORMAT_VERSION = 1
_REGISTRY_DIRECTORY = "runs"
_UNREGISTERED_FILENAME = "unregistered.json"

type RunOpener = Callable[[Path], RunDirectory]
"""Returns the run in a directory, of any run type, or raises UserError."""


class Registration(NamedTuple):
    """One file of the registry."""

    output_directory: Annotated[str | None, Stored("out")]
    """Relative to the cache. None stands for the runs that used the cache before it had a registry."""
    stage_names: Annotated[list[str], Stored("stages")]
    """Every stage that was ever planned there, since the directory's archives link to earlier ones."""
    format: Annotated[int, Stored("format")] = _FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> "Registration":
        values = read_versioned_json(path, _FORMAT_VERSION)
        with wrap_corruption_errors(path):
            return from_record(cls, values)

    def write(self, path: Path) -> None:
        write_json(path, to_record(self))


@dataclass(frozen=True)
class CacheUsers:
    """The result of `find_cache_users`."""

    current_runs: list[RunDirectory]
    archives: list[RunDirectory]
    """The `previous/N` directories that were never resumed."""
    untracked_stage_names: set[str]
    """The stages that a run which was not found may refer to."""


def register_run(run: RunDirectory) -> None:
    """Record that `run` uses its cache. The caller holds the launcher lock."""
    directory = run.cache.root / _REGISTRY_DIRECTORY
    if not (unregistered_path := directory / _UNREGISTERED_FILENAME).exists():
        Registration(None, run.cache.list_stage_names()).write(unregistered_path)
    relative_path = os.path.relpath(run.path, run.cache.root)
    path, names = directory / f"{compute_value_digest(relative_path)}.json", {s.name for s in run.stages}
    with suppress(FileNotFoundError, UserError):  # a damaged registration is replaced
        names.update(Registration.read(path).stage_names)
    Registration(relative_path, sorted(names)).write(path)


def find_cache_users(run: RunDirectory, open_run: RunOpener) -> CacheUsers:
    """Return the runs on the cache of `run`: itself, the registered ones, their siblings and their archives.

    Siblings are searched because a renamed or copied run is not registered, nor is one of release 0.1.0.
    """
    cache, directory = run.cache, run.cache.root / _REGISTRY_DIRECTORY
    registered_paths, untracked_names = {run.path}, set()
    for path in sorted(directory.glob("*.json")):
        try:
            registration = Registration.read(path)
        except UserError:  # its run may refer to any stage
            registration = Registration(None, cache.list_stage_names())
        if registration.output_directory is not None:
            run_path = (cache.root / registration.output_directory).resolve()
            registered_paths.add(run_path)
            if any(_open_runs([run_path], open_run)):
                continue
        untracked_names.update(registration.stage_names)
    has_registry = (directory / _UNREGISTERED_FILENAME).exists()
    # Release 0.1.0 records no sizes, and may have used the cache after the registry was created.
    untracked_names.update(
        name
        for name in cache.list_stage_names()
        if not has_registry or (cache.has_output(name) and cache.read_sizes(name) is None)
    )
    parents = {path.parent for path in (cache.root, *registered_paths)}
    paths = {*registered_paths, cache.root.parent, *_list_runs(parents)}
    all_paths = {each for path in paths for each in list_run_and_archives(path)}
    runs = [each for each in _open_runs(sorted(all_paths), open_run) if each.cache == cache]
    archive_paths = {path for path in all_paths - registered_paths if _is_archive(path)}
    return CacheUsers(
        current_runs=[each for each in runs if each.path not in archive_paths],
        archives=[each for each in runs if each.path in archive_paths],
        untracked_stage_names=untracked_names,
    )


def list_run_and_archives(path: Path) -> set[Path]:
    """Return `path`, its archives, and those of the archives that were resumed with other settings."""
    paths, unvisited = {path}, {path}
    while unvisited := _list_runs(each / ARCHIVE_DIRECTORY for each in unvisited) - paths:
        paths |= unvisited
    return paths


def _is_archive(path: Path) -> bool:
    return path.parent.name == ARCHIVE_DIRECTORY and (path.parent.parent / RUN_RECORD_FILENAME).exists()


def _list_runs(parents: Iterable[Path]) -> set[Path]:
    """Return the resolved subdirectories of `parents` that have a run's record."""
    return {path.parent.resolve() for parent in parents for path in parent.glob(f"*/{RUN_RECORD_FILENAME}")}


def _open_runs(paths: Iterable[Path], open_run: RunOpener) -> Iterator[RunDirectory]:
    for path in paths:
        with suppress(UserError, OSError):
            yield open_run(path)
