"""The report files of a run. A report never replaces one that holds more results."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, ClassVar, NamedTuple

from toxsieve.core.filesystem import read_json, wrap_corruption_errors, write_json
from toxsieve.core.output_directory import OutputDirectory, rewrite_error_paths
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import UserError
from toxsieve.launch.manifest import RUN_RECORD_FILENAME, BaseManifest, RunRecord
from toxsieve.launch.stage import Stage

PARTIAL_DIRECTORY = "partial"
_REPORT_RECORD_FILENAME = ".report.json"


@dataclass(frozen=True, kw_only=True)
class RunType[ManifestType: BaseManifest](ABC):
    """All that the engine knows about the runs of one command: their report, and what their links mean.

    A source is a stage directory that the report reads. It is named by its link.
    """

    name: str
    """What stages.json stores. It never changes once released."""
    command: str
    report_builder: str
    """`module:name` of a function that takes the run directory, writes the report and returns its text."""
    report_files: tuple[str, ...]
    """The files that the builder writes. The last is the page that the user is pointed to."""
    newer_report_files: tuple[str, ...] = ()
    """Those that release 0.1.0 did not write: without an ownership record, such a file is the user's."""
    report_subdirectories: tuple[str, ...] = ()
    """The directories in which the builder writes files whose names depend on the results."""

    archived_directories: ClassVar[tuple[str, ...]]
    """The user's directories that are copied to the archive of a superseded run."""
    archived_links: ClassVar[tuple[str, ...]]
    """The base names of the links for which a superseded run is archived, even if it has no report."""
    result_links: ClassVar[tuple[str, ...]]
    """The base names of the links for which a report is built, even if another stage has failed."""
    unread_links: ClassVar[tuple[str, ...]]
    """The base names of the links that are not sources."""
    unread_suffixes: ClassVar[tuple[str, ...]]
    """The suffixes of the files in a source that the report does not read."""
    optional_sources: ClassVar[tuple[str, ...]]
    """The base names of the sources whose loss makes a report partial instead of being an error."""
    prunable_files: ClassVar[Mapping[str, tuple[str, ...]]]
    """By stage type, glob patterns of the large files that `prune` may remove. Such a stage must be
    deterministic, and no report may read those files."""

    @abstractmethod
    def get_versions(self) -> dict[str, str]:
        """Return the installed version of each package that can affect a result, for the manifest."""

    @abstractmethod
    def read_manifest(self, directory: Path) -> ManifestType:
        """Return the manifest in `directory`."""

    @abstractmethod
    def read_command(self, directory: Path) -> str:
        """Return the command that created the run in `directory`, which may be of another type."""

    @abstractmethod
    def format_plan_header(self, manifest: ManifestType) -> list[str]:
        """Return the first lines of a dry run's output."""

    @abstractmethod
    def record_equivalences(self, directory: Path, equivalent_links: Mapping[str, str]) -> None:
        """Update the manifest, given the link of the equivalent stage for each link of a skipped stage."""

    @abstractmethod
    def find_unlinked_sources(self, stages: Sequence[Stage]) -> dict[str, Stage]:
        """Return the sources that have no link, by a name that no link has."""

    @abstractmethod
    def list_expected_sources(self, manifest: ManifestType) -> list[str]:
        """Return the sources that `manifest` implies, for results that were copied without stages.json."""

    @abstractmethod
    def infer_table_sources(self, directory: Path, sources: Sequence[str]) -> list[str]:
        """Return those of `sources` that the tables in `directory` show, when no record lists them."""


class TableState(NamedTuple):
    """What the tables at the top of the run directory were built from."""

    plan_digest: Annotated[str | None, Stored("plan")]
    """A digest of the run's links, and so of all inputs and settings that affect a result."""
    sources: Annotated[list[str], Stored("sources")]
    """The sources that existed."""
    is_complete: Annotated[bool, Stored("is_complete")]


class ReportRecord(NamedTuple):
    """The latest report, which may be partial. Release 0.1.0 wrote only the first two fields."""

    cache_state: Annotated[str | None, Stored("state")] = None
    text: Annotated[str | None, Stored("text")] = None
    subdirectory: Annotated[str, Stored("directory")] = ""
    sources: Annotated[Sequence[str], Stored("sources")] = ()
    table: Annotated[TableState | None, Stored("table")] = None

    @classmethod
    def read(cls, directory: Path) -> "ReportRecord":
        """Return the record in `directory`, or an empty one if there is none."""
        if not (path := directory / _REPORT_RECORD_FILENAME).exists():
            return cls()
        with wrap_corruption_errors(path):
            record = from_record(cls, values := dict(read_json(path)))
            table = from_record(TableState, values["table"]) if record.table else None
        # The stored name may be untrusted, so it is never used as a path.
        return record._replace(table=table, subdirectory=PARTIAL_DIRECTORY if record.subdirectory else "")

    def write(self, directory: Path) -> None:
        table = to_record(self.table) if self.table else None
        write_json(directory / _REPORT_RECORD_FILENAME, to_record(self) | {"table": table})


class ReportDirectory(OutputDirectory):
    """The report files in a run directory, and in its `partial/` subdirectory."""

    def __init__(
        self,
        path: Path,
        run_type: RunType,
        sources: Mapping[str, Path],
        plan_digest: str | None = None,
        cache_state: str | None = None,
    ) -> None:
        """Open the report in `path`. The digests are None for results that were copied without stages.json.

        Args:
            sources: The directory of each source, by name.
            plan_digest: A digest of the run's links.
            cache_state: A digest of the complete stages and the manifest.
        """
        super().__init__(path, run_type.command)
        self.run_type, self.sources = run_type, sources
        self.plan_digest, self.cache_state = plan_digest, cache_state

    def find_unrecorded_files(self) -> list[str]:
        self.run_type.read_manifest(self.path)  # raises unless a run wrote this directory
        return [*self.run_type.report_files, *self._list_files(PARTIAL_DIRECTORY)]

    def get_page_path(self) -> Path:
        """Return the page of the latest report."""
        return self.path / self._list_files(ReportRecord.read(self.path).subdirectory)[-1]

    def get_current_text(self) -> str | None:
        """Return the text of the latest report, if its files exist and nothing has changed since."""
        record = ReportRecord.read(self.path)
        names = [*self.run_type.report_files, *self._list_recorded_files(record.subdirectory)]
        has_files = all((self.path / record.subdirectory / name).exists() for name in names)
        return record.text if has_files and record.cache_state == self.cache_state else None

    def has_outdated_table(self) -> bool:
        """Return whether the tables at the top of the directory are from other inputs or settings."""
        table = self._read_table_state()
        return table is not None and self.plan_digest not in (None, table.plan_digest)

    def check_sources(self) -> None:
        """Raise UserError if a required source of this plan's tables no longer exists."""
        for name in self._find_lost_sources(ReportRecord.read(self.path).sources):
            if Path(name).name not in self.run_type.optional_sources:
                raise UserError(
                    f"The tables in {self.path} were built from {name}, which no longer exists, so they are "
                    f"unchanged. Restore the run's cache, or recompute it with `toxsieve {self.command} "
                    f"resume={self.path}`."
                )

    def build_report(self) -> str:
        """Build the report and return its text.

        An incomplete report goes to `partial/` if it would replace a complete one or drop one of its rows.
        """
        previous, available = self._read_table_state(), self._list_available_sources()
        plan_digest = self.plan_digest or (previous.plan_digest if previous else None)
        table, subdirectory = TableState(plan_digest, available, len(available) == len(self.sources)), ""
        if previous and not table.is_complete and (previous.is_complete or self._find_lost_sources()):
            table, subdirectory = previous, PARTIAL_DIRECTORY
        with (
            self.stage_files(self._is_top_level if subdirectory else None) as staging_directory,
            self._mirror_sources(staging_directory / subdirectory) as mirror,
        ):
            text = resolve_name(self.run_type.report_builder)(mirror)
        if subdirectory:
            text += (
                f"\n\nSome stages are unfinished or absent, so this report is in {PARTIAL_DIRECTORY}/. "
                "The earlier tables stay until a complete report replaces them."
            )
        ReportRecord(self.cache_state, text, subdirectory, available, table).write(self.path)
        return text

    def find_plan_subdirectory(self) -> str | None:
        """Return where this plan's tables are: "" for the top, `partial`, or None if none were built."""
        if self._read_table_state() and not self.has_outdated_table():
            return ""
        return ReportRecord.read(self.path).subdirectory or None

    def copy_report(self, archive: Path) -> None:
        """Copy this plan's tables, if there are any, to the top of `archive`."""
        if (subdirectory := self.find_plan_subdirectory()) is None:
            return
        for name in {*self.run_type.report_files, *self._list_recorded_files(subdirectory)}:
            if (path := self.path / subdirectory / name).is_file():
                (archive / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, archive / name)
        if not subdirectory:
            ReportRecord.read(self.path).write(archive)

    def prepare_for_run(self, is_same_plan: bool) -> None:
        """Record the ownership and the state of the tables, before a new run rewrites the manifest."""
        record = ReportRecord.read(self.path)
        table = self._read_table_state() or record.table
        with self.stage_files(lambda name: is_same_plan or self._is_top_level(name)):
            pass
        if table or record != ReportRecord():
            (record if is_same_plan else ReportRecord())._replace(table=table).write(self.path)

    @contextmanager
    def _mirror_sources(self, mirror: Path) -> Iterator[Path]:
        """Link all but the report files into `mirror`, since a builder writes where it reads."""
        mirror.mkdir(exist_ok=True)
        for path in self.path.iterdir():
            if path.name == RUN_RECORD_FILENAME:  # its path to the cache is relative
                record = RunRecord.read(self.path)
                replace(record, cache_path=str(record.open_cache(self.path).root)).write(mirror)
            elif not path.name.startswith(".") and not self._is_top_level(path.name):
                (mirror / path.name).symlink_to(path.absolute())
        with rewrite_error_paths(mirror, self.path):
            yield mirror
        (mirror / RUN_RECORD_FILENAME).unlink(missing_ok=True)

    def _is_top_level(self, name: str) -> bool:
        run_type = self.run_type
        is_in_subdirectory = name.partition("/")[0] in run_type.report_subdirectories
        return is_in_subdirectory or name in (*run_type.report_files, *run_type.newer_report_files)

    def _list_recorded_files(self, subdirectory: str) -> list[str]:
        """Return the files of the report in `subdirectory` that the ownership record has, relative to it."""
        # The record may be untrusted, so a name that leads outside the directory is ignored.
        paths = [Path(name) for name in self._read_record().files if ".." not in Path(name).parts]
        names = [
            path.relative_to(subdirectory).as_posix() for path in paths if path.is_relative_to(subdirectory)
        ]
        return list(filter(self._is_top_level, names))

    def _list_files(self, subdirectory: str) -> list[str]:
        return [Path(subdirectory, name).as_posix() for name in self.run_type.report_files]

    def _list_available_sources(self) -> list[str]:
        return [name for name, path in self.sources.items() if path.is_dir() and any(path.iterdir())]

    def _find_lost_sources(self, extra_names: Sequence[str] = ()) -> list[str]:
        """Return the absent sources among those of this plan's top-level tables and `extra_names`."""
        table = self._read_table_state()
        names = table.sources if table and not self.has_outdated_table() else []
        absent = self.sources.keys() - set(self._list_available_sources())
        return [name for name in (*names, *extra_names) if name in absent]

    def _read_table_state(self) -> TableState | None:
        if not any((self.path / name).exists() for name in self.run_type.report_files):
            return None
        if (record := ReportRecord.read(self.path)).table:
            return record.table
        # Release 0.1.0 recorded no table state, and removed the tables whenever the plan changed.
        if self.cache_state is not None and record.cache_state == self.cache_state:
            sources = self._list_available_sources()
        else:
            sources = self.run_type.infer_table_sources(self.path, list(self.sources))
        return TableState(self.plan_digest, sources, len(sources) == len(self.sources))
