"""Ownership of the files in an output directory, so that a command replaces only its own results."""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Annotated, NamedTuple

from toxsieve.core import filesystem
from toxsieve.core.hashing import capture_inputs, verify_inputs
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import UserError

_FORMAT_VERSION = 1
ARCHIVE_DIRECTORY = "previous"
_RECORD_PREFIX = ".toxsieve-"

type NameFilter = Callable[[str], bool]
type Provenance = dict[str, str]


class OwnershipRecord(NamedTuple):
    """The content of `.toxsieve-COMMAND.json`."""

    files: Annotated[dict[str, list[str]], Stored("files")]
    """The fingerprints of each file, by relative path: the old and the new one while it is being replaced."""
    provenance: Annotated[Provenance | None, Stored("provenance")] = None
    """Digests of the inputs and settings that the files have in common, as far as they are known."""
    format: Annotated[int, Stored("format")] = _FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> "OwnershipRecord":
        content = filesystem.read_versioned_json(path, _FORMAT_VERSION)
        with filesystem.wrap_corruption_errors(path):
            return from_record(cls, content)

    def write(self, path: Path) -> None:
        filesystem.write_json(path, to_record(self))


class OutputDirectory:
    """The files that `command` wrote under `path`, as recorded in `.toxsieve-COMMAND.json`.

    A file is replaced or removed only if the same command wrote it and it has not been modified since.
    Commands whose file names differ can share a directory.
    """

    summary_name: str | None = None
    """The file whose presence marks a complete result. It is removed first and published last."""
    summary_lists_files = False
    """Whether `find_unrecorded_files` is exact, so that a record is needed only during a replacement."""
    sample_bytes: int | None = None
    """If set, a fingerprint covers a file's size and only this many bytes at each end."""

    def __init__(self, path: Path, command: str, inputs: Iterable[Path | None] = ()) -> None:
        """Construct it before `inputs` are read: nothing is published if one changes from now on."""
        self.path, self.command = path, command
        self.inputs = capture_inputs(inputs)
        self._record_path = path / f"{_RECORD_PREFIX}{command}.json"

    def find_unrecorded_files(self) -> Iterable[str]:
        """Return the files that the command wrote in a directory with no record, as release 0.1.0 left it.

        A missing or unparsable file may raise OSError, ValueError, LookupError or TypeError.
        """
        return ()

    def find_unrecorded_provenance(self) -> Provenance | None:
        """Return what the files from `find_unrecorded_files` show of their provenance."""
        return None

    def check_writable(self, names: Iterable[str], keep: NameFilter | None = None) -> None:
        """Raise UserError if publishing `names` would lose a file. Call it before any long computation."""
        self._check_conflicts(self._read_record(), {name: [] for name in names}, keep)

    @contextmanager
    def stage_files(self, keep: NameFilter | None = None) -> Iterator[Path]:
        """Yield an empty staging directory, and publish its files if the block succeeds."""
        with filesystem.create_scratch_directory(self.path) as staging_directory:
            yield staging_directory
            self.publish_files(staging_directory, keep)

    def publish_files(
        self, staging_directory: Path, keep: NameFilter | None = None, provenance: Provenance | None = None
    ) -> Path | None:
        """Replace the command's earlier files with the regular files under `staging_directory`.

        Args:
            keep: Selects the earlier files that are not removed if this result has none of their name.
            provenance: Unless it matches the recorded one, the kept files are moved to an archive.

        Returns:
            That archive, if any file was moved.

        Raises:
            UserError: An input has changed, or a file that this command does not own would be lost.
        """
        staged = {
            path.relative_to(staging_directory).as_posix(): [self.compute_fingerprint(path)]
            for directory, _, names in staging_directory.walk()
            for name in sorted(names)
            if not (path := directory / name).is_symlink()
        }
        with filesystem.lock_directory(self.path):
            verify_inputs(self.inputs)
            record = self._read_record()
            self._check_conflicts(record, staged, keep)
            unstaged = [name for name in record.files if name not in staged and self._contains_file(name)]
            kept = {name: record.files[name] for name in unstaged if keep and keep(name)}
            is_outdated = provenance is not None and not (
                record.provenance and record.provenance.items() <= provenance.items()
            )
            archived = self._select_archived(kept) if is_outdated else []
            files = {name: kept[name] for name in kept if name not in archived} | staged
            final_record = staging_directory / self._record_path.name
            OwnershipRecord(dict(sorted(files.items())), provenance).write(final_record)
            # After a kill during the renames, this record accepts either version of each file.
            pending = record.files | {name: record.files.get(name, []) + staged[name] for name in staged}
            OwnershipRecord(pending).write(self._record_path)

            archive = self._move_to_archive(archived) if archived else None
            if self.summary_name in staged:
                (self.path / self.summary_name).unlink(missing_ok=True)
            for name in unstaged:
                if name not in kept:
                    self.remove_entry(name)
            for name in sorted(staged, key=lambda name: name == self.summary_name):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (staging_directory / name).replace(self.path / name)
            if self.summary_lists_files:
                self._record_path.unlink()
            else:
                final_record.replace(self._record_path)
        return archive

    def find_archive_path(self) -> Path:
        """Return the first unused `previous/N`."""
        self._check_parents(f"{ARCHIVE_DIRECTORY}/1")
        candidates = (self.path / ARCHIVE_DIRECTORY / str(number) for number in count(1))
        return next(path for path in candidates if not os.path.lexists(path))

    def remove_entry(self, name: str) -> None:
        """Remove a file or a symbolic link, and the directories that this leaves empty."""
        (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.path / parent).rmdir()

    def compute_fingerprint(self, path: Path) -> str:
        """Return the file's size and a truncated SHA-256 of its content, or of its ends (`sample_bytes`)."""
        size = path.stat().st_size
        with path.open("rb") as stream:
            if self.sample_bytes is None:
                checksum = hashlib.file_digest(stream, "sha256")
            else:
                checksum = hashlib.sha256(stream.read(self.sample_bytes))
                stream.seek(max(stream.tell(), size - self.sample_bytes))
                checksum.update(stream.read())
        return f"{size}:{checksum.hexdigest()[:16]}"

    def _read_record(self) -> OwnershipRecord:
        if self._record_path.exists():
            return OwnershipRecord.read(self._record_path)
        names, provenance = [], None
        with suppress(OSError, ValueError, LookupError, TypeError):
            names = [name for name in self.find_unrecorded_files() if self._contains_file(name)]
            provenance = self.find_unrecorded_provenance()
        files = {name: [self.compute_fingerprint(self.path / name)] for name in names}
        return OwnershipRecord(files, provenance)

    def _contains_file(self, name: str) -> bool:
        """A record may be untrusted, so a name that leads outside the directory is never removed."""
        path = self.path / name
        return path.is_file() and path.parent.resolve().is_relative_to(self.path.resolve())

    def _check_conflicts(
        self, record: OwnershipRecord, staged: dict[str, list[str]], keep: NameFilter | None
    ) -> None:
        removed = [name for name in record.files if not (keep and keep(name)) and self._contains_file(name)]
        affected = list(dict.fromkeys([*staged, *removed]))
        input_paths = [snapshot.path for snapshot in self.inputs]
        filesystem.check_inputs_not_overwritten(input_paths, [self.path / name for name in affected])
        for name in affected:
            self._check_parents(name)
            if not os.path.lexists(path := self.path / name):
                continue
            # Replacing a file by identical content loses nothing.
            fingerprints = record.files.get(name, []) + staged.get(name, [])
            if fingerprints and path.is_file() and self.compute_fingerprint(path) in fingerprints:
                continue
            cause = (
                f"was modified after `toxsieve {self.command}` wrote it"
                if name in record.files
                else f"was not written by {self._describe_owner(name)}"
            )
            raise UserError(f"{path} {cause}, and would be lost. Move it, or choose another out=.")

    def _check_parents(self, name: str) -> None:
        for parent in Path(name).parents:
            if os.path.lexists(path := self.path / parent) and not path.is_dir():
                raise UserError(f"{path} is a file, where a directory is needed. Choose another out=.")

    def _describe_owner(self, name: str) -> str:
        description = f"a run of `toxsieve {self.command}`"
        for path in self.path.glob(f"{_RECORD_PREFIX}*.json"):
            if name in OwnershipRecord.read(path).files:
                return f"{description} but by `toxsieve {path.stem.removeprefix(_RECORD_PREFIX)}`"
        return description

    def _select_archived(self, names: Collection[str]) -> list[str]:
        """Return `names` except those in the directory of an input, whose paths must stay valid."""
        input_directories = {snapshot.path.resolve().parent for snapshot in self.inputs}
        return [name for name in names if (self.path / name).resolve().parent not in input_directories]

    def _move_to_archive(self, names: Iterable[str]) -> Path:
        archive = self.find_archive_path()
        archive.mkdir(parents=True)
        if self.summary_name and (self.path / self.summary_name).exists():
            shutil.copyfile(self.path / self.summary_name, archive / self.summary_name)
        for name in names:
            (archive / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).rename(archive / name)
            self.remove_entry(name)
        return archive


@contextmanager
def rewrite_error_paths(staging_directory: Path, output_directory: Path) -> Iterator[None]:
    """Make a UserError name `output_directory` in place of the `staging_directory` that mirrors it."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error).replace(str(staging_directory), str(output_directory))) from None
