"""SHA-256 digests of values and files, and detection of input files that change during a run."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from toxsieve.core.dry_run import is_dry_run
from toxsieve.core.filesystem import get_cache_directory, write_text
from toxsieve.errors import UserError

_MIN_MEMOIZED_BYTES = 64 << 20


def compute_value_digest(value: object) -> str:
    """Return the first 16 hex digits of the SHA-256 of `value` serialized as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=os.fspath).encode()).hexdigest()[:16]


def compute_file_digest(path: Path) -> str:
    """Return the hex SHA-256 of the file's content. A large file is read only once until it changes."""

    def hash_file() -> str:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    return memoize_scan([path], hash_file)


def memoize_scan(paths: Sequence[Path], scan: Callable[[], str], *context: object) -> str:
    """Return `scan()`, which reads `paths`. For large files the result is stored in the cache directory.

    Args:
        context: Everything else that the result depends on, as values with a complete `repr`.
    """
    identity, total_size = list[object](), 0
    for path in paths:
        status = path.stat()
        # Unlike the mtime, the ctime cannot be restored by `cp -p` or `touch`.
        identity += [path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        total_size += status.st_size
    key = hashlib.sha256(ascii((*identity, *context)).encode()).hexdigest()
    if (cache_path := get_cache_directory() / "digests" / key).exists():
        return cache_path.read_text()
    result = scan()
    if total_size >= _MIN_MEMOIZED_BYTES and not is_dry_run():
        write_text(cache_path, result)
    return result


@dataclass(frozen=True)
class InputSnapshot:
    """The state of a regular file before it is read."""

    path: Path
    size: int
    mtime_ns: int
    ctime_ns: int
    sha256: str | None = None

    @classmethod
    def capture(cls, path: Path, with_digest: bool = False) -> Self:
        """Stat `path` before hashing it, so that a write during the hashing counts as a change."""
        status = path.stat()
        snapshot = cls(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return replace(snapshot, sha256=compute_file_digest(path)) if with_digest else snapshot

    def has_changed(self) -> bool:
        if not self.path.is_file():
            return True
        current = self.capture(self.path)
        if (current.size, current.mtime_ns) != (self.size, self.mtime_ns):
            return True
        # `cp -p` can restore the mtime but not the ctime. chmod and hard links also update the ctime.
        return current.ctime_ns != self.ctime_ns and (
            self.sha256 is None or compute_file_digest(self.path) != self.sha256
        )


class InputChangedError(UserError):
    """An input file was modified or removed after the command started."""


def capture_inputs(paths: Iterable[Path | None]) -> list[InputSnapshot]:
    """Return a snapshot of each regular file in `paths`. Pipes and directories are skipped."""
    return [InputSnapshot.capture(path) for path in paths if path is not None and path.is_file()]


def verify_inputs(snapshots: Iterable[InputSnapshot]) -> None:
    """Raise InputChangedError if a file differs from its snapshot."""
    for snapshot in snapshots:
        if snapshot.has_changed():
            raise InputChangedError(
                f"The input {snapshot.path} was modified or removed during the run. "
                "Run the command again when nothing is writing to it."
            )
