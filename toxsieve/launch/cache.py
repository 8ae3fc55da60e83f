"""The stage cache: its directory layout, the records that jobs leave in it, and its integrity checks."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, NamedTuple

from toxsieve.core.filesystem import read_json, remove_path, remove_stale_temporary_paths, write_json
from toxsieve.core.job_context import NO_GPU_FILENAME, Shard
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import DiskFullError, UserError
from toxsieve.launch.stage import Stage

DAMAGED_DIRECTORY = "damaged"
_DIGEST_FILENAME = "summary.json"
_PRUNED_SUFFIX = ".pruned"


class Failure(NamedTuple):
    """An exception in a job, recorded so that `status` needs no SLURM accounting."""

    time: Annotated[float, Stored("time")]
    message: Annotated[str, Stored("message")]
    log_filename: Annotated[str | None, Stored("log")] = None
    is_disk_full: Annotated[bool, Stored("disk_full")] = False


class Damage(NamedTuple):
    """A cached file that is missing or differs from its recorded size."""

    path: Path
    cause: str

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.cause}."


@dataclass(frozen=True)
class Cache:
    """A cache directory. In every method, `name` is a `Stage.name`."""

    root: Path

    def get_stage_directory(self, name: str) -> Path:
        """Return the stage's output directory, which exists only once the stage is complete."""
        return self.root / "stages" / name

    def get_pruned_directory(self, name: str) -> Path:
        """Return the directory of the small files that `prune` kept of the stage's output."""
        return self.get_stage_directory(name + _PRUNED_SUFFIX)

    def get_retained_directory(self, name: str) -> Path:
        """Return the directory with the files that `prune` keeps, whether or not the stage was pruned."""
        pruned_directory = self.get_pruned_directory(name)
        is_replaced = pruned_directory.exists() and not self.has_output(name)
        return pruned_directory if is_replaced else self.get_stage_directory(name)

    def get_sizes_file(self, name: str) -> Path:
        """Return the record of the stage's file sizes. It is outside the output, which users copy."""
        return self.root / "sizes" / f"{name}.json"

    def get_work_directory(self, name: str) -> Path:
        """Return the directory of an incomplete stage's finished shards and checkpoint."""
        return self.root / "work" / name

    def get_shard_directory(self, name: str, shard: Shard) -> Path:
        return self.get_work_directory(name) / f"shard-{shard.index}-of-{shard.count}"

    def get_log_directory(self, name: str) -> Path:
        return self.root / "jobs" / name

    def get_progress_file(self, name: str, shard_index: int) -> Path:
        return self.get_log_directory(name) / f"progress-{shard_index}.json"

    def list_stage_names(self) -> list[str]:
        """Return the sorted names of the stages that are complete, pruned or started."""
        paths = (*self.root.glob("stages/[!.]*"), *self.root.glob("work/[!.]*"))
        return sorted({path.name.removesuffix(_PRUNED_SUFFIX) for path in paths})

    def has_output(self, name: str) -> bool:
        return self.get_stage_directory(name).exists()

    def is_pruned(self, name: str) -> bool:
        """Return whether `prune` removed the stage's output, and no run has asked to rebuild it."""
        return self.get_pruned_directory(name).exists() and not (
            self.has_output(name) or self.get_work_directory(name).exists()
        )

    def request_rebuild(self, name: str) -> None:
        """Make a pruned stage incomplete. Reports read its retained files until it has an output again."""
        self.get_work_directory(name).mkdir(parents=True, exist_ok=True)

    def read_sizes(self, name: str) -> dict[str, int] | None:
        """Return the recorded size of each file of the stage's output, also if it was pruned, or None."""
        return _read_sizes(self.get_sizes_file(name))

    def read_equivalence_digest(self, name: str) -> str | None:
        """Return the digest that the stage published, or None if it has not run.

        A stage publishes an equivalence digest as the key `digest` of its `summary.json`.
        """
        path = self.get_stage_directory(name) / _DIGEST_FILENAME
        return read_json(path)["digest"] if path.exists() else None

    def resolve_stage_name(self, stage: Stage) -> str:
        """Return the name of the stage whose output to use: `stage`, or an earlier equivalent one."""
        if stage.digest_stage is None or self.has_output(stage.name):
            return stage.name
        if digest := self.read_equivalence_digest(stage.digest_stage):
            for digest_stage, candidate in stage.equivalence_candidates.items():
                if self.read_equivalence_digest(digest_stage) == digest:
                    return candidate
        return stage.name

    def is_complete(self, stage: Stage) -> bool:
        """Return whether `stage` needs no job: it has an output or an equivalent stage, or is pruned."""
        name = stage.name
        return self.has_output(name) or self.is_pruned(name) or self.resolve_stage_name(stage) != name

    def find_missing_shards(self, name: str, shard_count: int) -> list[Shard]:
        """Return the shards to run for an incomplete stage. If only the merge remains, return the first."""
        shards = [Shard(index, shard_count) for index in range(shard_count)]
        return [shard for shard in shards if not self.get_shard_directory(name, shard).exists()] or shards[:1]

    def has_cpu_fallback(self, name: str) -> bool:
        """Return whether a job of the stage was allocated a GPU that it could not use."""
        return (self.get_log_directory(name) / NO_GPU_FILENAME).exists()

    def read_progress(self, stage: Stage) -> tuple[float, float | None]:
        """Return the completed fraction of `stage`, and the last loss that it reported."""
        paths = [self.get_progress_file(stage.name, index) for index in range(stage.shard_count)]
        reports = [read_json(path) for path in paths if path.exists()]
        fraction = sum(report["done"] / max(1, report["total"]) for report in reports) / stage.shard_count
        return fraction, reports[0]["loss"] if reports else None

    def write_failure(self, name: str, shard_index: int, rank: int, error: Exception, log_name: str) -> None:
        message = str(error) if isinstance(error, UserError | OSError) else f"{type(error).__name__}: {error}"
        failure = Failure(time.time(), message, log_name, isinstance(error, DiskFullError))
        path = self.get_log_directory(name) / f"error-{shard_index}-{rank}.json"
        try:
            write_json(path, to_record(failure))
        except DiskFullError:
            path.touch()  # an empty file needs no disk block, and `read_failures` reads it as a full disk

    def read_failures(self, name: str) -> list[Failure]:
        """Return the failures of the stage's jobs, earliest first: the first rank to fail has the cause."""
        disk_full = Failure(0, str(DiskFullError(self.root)), is_disk_full=True)
        paths = self.get_log_directory(name).glob("error-*.json")
        return sorted(from_record(Failure, read_json(p)) if p.stat().st_size else disk_full for p in paths)

    def clear_failures(self, name: str, shards: list[Shard]) -> None:
        """Remove the last attempt's failures and CPU fallback, so that the next does not inherit them."""
        for shard in shards:
            for path in self.get_log_directory(name).glob(f"error-{shard.index}-*.json"):
                path.unlink()
        (self.get_log_directory(name) / NO_GPU_FILENAME).unlink(missing_ok=True)

    def remove_job_pickles(self, name: str) -> None:
        """Remove submitit's pickles of a stage with no active job. A job with a reused ID would load one."""
        for pattern in ("*_submitted.pkl", "*_result.pkl*", f"{'[0-9a-f]' * 32}.pkl"):
            for path in list(self.get_log_directory(name).glob(pattern)):
                path.unlink()

    def remove_stale_files(self) -> None:
        """Remove killed jobs' temporary files, and the work and pruned directories of complete stages."""
        for name in filter(self.has_output, self.list_stage_names()):
            for directory in (self.get_pruned_directory(name), self.get_work_directory(name)):
                if directory.resolve().is_relative_to(self.root):
                    remove_path(directory)
        for pattern in ("", "sizes", "runs", "work/*", "work/*/state", "jobs/*"):
            remove_stale_temporary_paths(self.root, pattern)


def measure_sizes(directory: Path) -> dict[str, int]:
    """Return the size in bytes of each file under `directory`, by relative path."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.stat().st_size for path in paths}


def get_shard_sizes_file(shard_directory: Path) -> Path:
    return shard_directory.with_name(f"{shard_directory.name}.sizes.json")


def find_damage(cache: Cache, name: str) -> Iterator[Damage]:
    """Yield each damaged file of a complete stage. A stage with no recorded sizes only needs one file."""
    if (directory := cache.get_stage_directory(name)).is_dir():
        yield from _compare_sizes(directory, cache.get_sizes_file(name))


def select_files(sizes: Mapping[str, int], patterns: Collection[str]) -> dict[str, int]:
    """Return the items of `sizes` whose relative path matches one of the glob `patterns`."""
    return {path: size for path, size in sizes.items() if any(fnmatchcase(path, each) for each in patterns)}


def has_damaged_retained_files(cache: Cache, name: str, pruned_patterns: Collection[str]) -> bool:
    """Return whether a file that `prune` kept of the stage is missing or differs from its recorded size."""
    sizes = cache.read_sizes(name) or {}
    retained_sizes = sizes.items() - select_files(sizes, pruned_patterns).items()
    return not retained_sizes <= measure_sizes(cache.get_pruned_directory(name)).items()


def verify_stages(cache: Cache, names: Sequence[str]) -> None:
    """Raise UserError if one of the stages in `names` has a damaged file."""
    for name in names:
        if damage := next(find_damage(cache, name), None):
            raise UserError(f"{damage} Run the command again to rebuild its stage.")


def find_stages_to_evict(
    cache: Cache, stages: Sequence[Stage], nondeterministic_names: Collection[str] = ()
) -> dict[str, Damage | None]:
    """Return the first damaged file of each stage that must run again, by name.

    Args:
        stages: In topological order.
        nondeterministic_names: The stages that a rerun need not reproduce, such as trainings. If one is
            damaged, all that was computed from it must run again too, and has the value None.
    """
    damage_by_name: dict[str, Damage | None] = {}
    outdated: set[str] = set()
    for stage in stages:
        damage = next(find_damage(cache, stage.name), None)
        if (damage and stage.name in nondeterministic_names) or outdated.intersection(stage.dependencies):
            outdated.add(stage.name)
        if damage or (stage.name in outdated and cache.has_output(stage.name)):
            damage_by_name[stage.name] = damage
    return damage_by_name


def evict_damaged_stages(
    cache: Cache, stages: Sequence[Stage], nondeterministic_names: Collection[str] = ()
) -> list[Damage]:
    """Move the stages of `find_stages_to_evict` to `damaged/`, and record sizes for stages that have none.

    Returns:
        The first damaged file of each damaged stage.
    """
    damage_by_name = find_stages_to_evict(cache, stages, nondeterministic_names)
    # Dependents go first, so that the next run still finds the damage if this loop is killed.
    for stage in reversed(stages):
        directory, sizes_file = cache.get_stage_directory(stage.name), cache.get_sizes_file(stage.name)
        if not directory.is_dir():
            _evict_damaged_shards(cache, stage)
        elif stage.name in damage_by_name:
            _evict_directory(cache, directory, stage.name)
        elif _read_sizes(sizes_file) is None:
            write_json(sizes_file, measure_sizes(directory))
    return list(filter(None, damage_by_name.values()))


def _evict_damaged_shards(cache: Cache, stage: Stage) -> None:
    for sizes_file in list(cache.get_work_directory(stage.name).glob(get_shard_sizes_file(Path("*")).name)):
        directory = sizes_file.with_name(sizes_file.name.partition(".")[0])
        if directory.is_dir() and any(_compare_sizes(directory, sizes_file)):
            _evict_directory(cache, directory, f"{stage.name}-{directory.name}")


def _evict_directory(cache: Cache, directory: Path, name: str) -> None:
    """Move `directory` instead of deleting it, since a size also changes when a user edits a file."""
    (parent := cache.root / DAMAGED_DIRECTORY).mkdir(exist_ok=True)
    target, number = parent / name, 1
    while target.exists():
        number += 1
        target = parent / f"{name}.{number}"
    directory.rename(target)


def _read_sizes(sizes_file: Path) -> dict[str, int] | None:
    """Return None if the record is absent, as for a stage of release 0.1.0, or is itself truncated."""
    with suppress(FileNotFoundError, UserError):
        return read_json(sizes_file)
    return None


def _compare_sizes(directory: Path, sizes_file: Path) -> Iterator[Damage]:
    if (sizes := _read_sizes(sizes_file)) is None:
        if not any(path.is_file() for path in directory.rglob("*")):
            yield Damage(directory, "it has no files")
        return
    for name, expected_size in sizes.items():
        if not (path := directory / name).is_file():
            yield Damage(path, "it is missing")
        elif (size := path.stat().st_size) != expected_size:
            yield Damage(path, f"it has {size:,} bytes, and was written with {expected_size:,}")
