"""Atomic writes, file locks, default directories, and reading the files that toxsieve stores.

The name of a temporary path identifies the process that owns it. The next writer can therefore remove what a
killed process left without taking a lock, which the file systems of some compute nodes do not support.
"""

import fcntl
import glob
import json
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import platformdirs

from toxsieve.errors import UserError, wrap_disk_full_errors

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

COMPRESSION_SUFFIXES = ("gz", "xz", "bz2", "zst", "zstd")
_COMPRESSION_PATTERN = re.compile(rf"\.({'|'.join(COMPRESSION_SUFFIXES)})$", re.IGNORECASE)
_OWNER_PATTERN = re.compile(r"\.(?P<scope>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{8}\.tmp$")


def get_cache_directory() -> Path:
    """Return `TOXSIEVE_CACHE`, or else toxsieve's directory in the user's cache."""
    return Path(os.environ.get("TOXSIEVE_CACHE") or platformdirs.user_cache_path("toxsieve"))


def get_data_directory(data: str | Path | None = None) -> Path:
    """Return the directory of public data: `data`, else `TOXSIEVE_DATA`, else one in the cache directory."""
    return Path(data or os.environ.get("TOXSIEVE_DATA") or get_cache_directory() / "data").expanduser()


def get_format_suffix(name: str | Path) -> str:
    """Return the lowercase suffix before any compression suffix: `tsv` for `corpus.TSV.gz`."""
    return os.path.splitext(_COMPRESSION_PATTERN.sub("", str(name)))[1][1:].lower()


def format_byte_count(byte_count: float) -> str:
    """Return a size in decimal units, with two or three significant digits: `1.5 MB`, `180 GB`."""
    value, units = byte_count, ["B", "kB", "MB", "GB", "TB"]
    while value >= 999.5 and len(units) > 1:
        value, units = value / 1000, units[1:]
    return f"{value:,.{int(value < 9.95 and units[0] != 'B')}f} {units[0]}"


@contextmanager
def create_temporary_path(path: Path, is_only_writer: bool = False) -> Iterator[Path]:
    """Yield an unused path beside `path`, and on exit remove whatever was created there.

    Temporary paths that dead processes left for `path` are removed first.

    Args:
        is_only_writer: No other process writes `path`, so those from other hosts are stale too.

    Raises:
        DiskFullError: The block failed because the disk is full.
    """
    with wrap_disk_full_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        for earlier_path in path.parent.glob(f".{glob.escape(path.name)}.*.tmp"):
            if _is_stale(earlier_path, is_only_writer):
                remove_path(earlier_path)
        owner = f"{_get_pid_scope()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
        temporary_path = path.with_name(f".{path.name}.{owner}.tmp")
        try:
            yield temporary_path
        finally:
            remove_path(temporary_path)


def remove_stale_temporary_paths(directory: Path, within: str = "") -> None:
    """Remove the temporary paths that dead processes of this host left in `directory`.

    Args:
        within: A glob pattern for the subdirectories to search instead of `directory` itself.
    """
    for path in list(directory.glob(os.path.join(within, ".*.tmp"))):
        if _is_stale(path):
            remove_path(path)


def remove_path(path: Path) -> None:
    """Remove a file, a symbolic link or a directory tree, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _is_stale(temporary_path: Path, is_only_writer: bool = False) -> bool:
    if not (owner := _OWNER_PATTERN.search(temporary_path.name)):
        return False
    if is_only_writer or owner["scope"] != _get_pid_scope():
        return is_only_writer
    try:
        os.kill(int(owner["pid"]), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@cache
def _get_pid_scope() -> str:
    """Return a CRC32 of the hostname, UID and PID namespace: the scope in which a PID is valid.

    The hostname is not sufficient, because containers may share their host's.
    """
    identifiers = [os.uname().nodename, str(os.getuid())]
    with suppress(OSError):  # /proc may not be mounted
        identifiers.append(os.readlink("/proc/self/ns/pid"))
    return f"{zlib.crc32(ascii(identifiers).encode()):08x}"


@contextmanager
def write_atomically(path: Path, is_only_writer: bool = False) -> Iterator[Path]:
    """Yield a path from `create_temporary_path`. On success, rename that file or directory to `path`."""
    with create_temporary_path(path, is_only_writer) as temporary_path:
        yield temporary_path
        temporary_path.replace(path)


@contextmanager
def create_scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty directory in `parent`. It is removed on exit or, after a kill, by the next call."""
    with create_temporary_path(parent / "unfinished") as directory:
        directory.mkdir()
        yield directory


@contextmanager
def stage_output_files(output_directory: Path) -> Iterator[Path]:
    """Yield an empty staging directory, whose files move to `output_directory` only if the block succeeds."""
    with create_scratch_directory(output_directory) as staging_directory:
        yield staging_directory
        for path in sorted(staging_directory.iterdir()):
            path.replace(output_directory / path.name)


def ensure_built(path: Path, build: Callable[[Path], object]) -> Path:
    """Return `path`, after building it under a file lock if it does not exist (double-checked locking).

    Args:
        build: Creates the file or directory at the temporary path that it is passed. Of several concurrent
            callers, one builds and the others wait.

    Raises:
        OSError: The lock file cannot be created beside `path`.
    """
    if not path.exists():
        from filelock import FileLock

        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.exists():
                with write_atomically(path, is_only_writer=True) as temporary_path:
                    build(temporary_path)
    return path


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive advisory lock on `directory` itself, if its file system supports locks."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def link_tree(source: Path, target: Path) -> None:
    """Recursively hard-link, or else copy, the files of `source` that `target` lacks."""
    # `shutil.copytree` would convert the OSError of a full disk to a string.
    target.mkdir(exist_ok=True)
    for source_path in source.iterdir():
        target_path = target / source_path.name
        if source_path.is_dir():
            link_tree(source_path, target_path)
        elif not target_path.exists():
            try:
                target_path.hardlink_to(source_path)
            except OSError:  # not every file system supports hard links
                shutil.copyfile(source_path, target_path)


def write_array(path: Path, array: "ArrayLike") -> None:
    """Write `array` in NumPy's .npy format. The write is not atomic."""
    import numpy as np

    # With a real file object, `numpy.save` writes through C and ignores a full disk at the last block.
    with path.open("wb") as stream:
        np.save(SimpleNamespace(write=stream.write), array)


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically as UTF-8, creating parent directories."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write `lines` atomically, each followed by a line feed."""
    write_text(path, "".join(f"{line}\n" for line in lines))


def write_json(path: Path, value: object) -> None:
    """Write `value` atomically as indented JSON. Values of other types, such as paths, become strings."""
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2, default=str) + "\n")


@contextmanager
def wrap_corruption_errors(path: Path) -> Iterator[Path]:
    """Yield `path`, and convert the errors of parsing a truncated or foreign file to UserError."""
    try:
        yield path
    except (ValueError, EOFError, KeyError, TypeError):  # json, NumPy and Arrow all raise ValueError
        raise UserError(f"{path} is damaged, or is not in the expected format.") from None


def read_json(path: Path) -> Any:
    """Parse a JSON file, and raise UserError if it is damaged."""
    with wrap_corruption_errors(path):
        return json.loads(path.read_bytes())


def read_versioned_json(path: Path, max_format: int) -> dict[str, Any]:
    """Parse a JSON object that has a `format` version.

    Raises:
        UserError: The file is damaged, or its version is above `max_format`.
    """
    record = read_json(path)
    with wrap_corruption_errors(path):
        is_newer = record["format"] > max_format
    if is_newer:
        raise UserError(f"{path} was written by a newer toxsieve (format {record['format']}). Upgrade it.")
    return record


def read_utf8_lines(path: Path) -> list[str]:
    """Invert `write_lines`. Only a line feed ends a line. For a user's file, use `line_reader.read_lines`."""
    return path.read_bytes().decode().split("\n")[:-1]


def check_inputs_not_overwritten(inputs: Iterable[Path | None], outputs: Iterable[Path]) -> None:
    """Raise UserError if one of `outputs` is the same file as one of `inputs`, under any name."""
    existing_inputs = [path for path in inputs if path is not None and path.exists()]
    for output in filter(Path.exists, outputs):
        for path in existing_inputs:
            if output.samefile(path):
                raise UserError(f"Writing {output} would overwrite the input {path}. Choose another out=.")
