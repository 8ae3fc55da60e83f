"""A run directory: the record of its stage graph, its links into the cache, and its report."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from toxsieve.core.filesystem import read_json, write_atomically
from toxsieve.core.hashing import compute_value_digest
from toxsieve.errors import UserError
from toxsieve.launch.cache import Cache, find_damage
from toxsieve.launch.locks import LauncherProcess, find_active_launcher
from toxsieve.launch.manifest import MANIFEST_FILENAME, RUN_RECORD_FILENAME, BaseManifest, RunRecord
from toxsieve.launch.report_directory import ReportDirectory, RunType
from toxsieve.launch.stage import Stage


@dataclass
class RunDirectory:
    """The `out=` directory of a command that runs a stage graph."""

    path: Path
    cache: Cache
    launcher: str
    stages: list[Stage]
    """In topological order."""
    links: dict[str, str]
    run_type: RunType

    @classmethod
    def open(cls, path: Path, run_type: RunType) -> Self:
        """Read the run of type `run_type` in `path`. Raise UserError if it has no valid stages.json."""
        record = RunRecord.read(path := path.resolve())
        # The directory may be untrusted, so its record must not choose which files are overwritten.
        for link in record.links:
            if not (path / link).parent.resolve().is_relative_to(path):
                raise UserError(f"{path / RUN_RECORD_FILENAME} names {link}, which is outside its directory.")
        return cls(path, record.open_cache(path), record.launcher, record.stages, record.links, run_type)

    @property
    def id(self) -> str:
        return compute_value_digest(str(self.path))

    @property
    def report_job_name(self) -> str:
        """The name of the run's last job, which substitutes for a stage name in the cache's logs."""
        return f"report-{self.id}"

    def has_manifest(self) -> bool:
        """Return False if the run was killed while it wrote its plan."""
        return (self.path / MANIFEST_FILENAME).exists()

    def find_launcher(self) -> LauncherProcess | None:
        """Return the process that is running or submitting this run's stages, if there is one."""
        process = find_active_launcher(self.cache)
        return process if process and process.output_directory == str(self.path) else None

    def find_finished_links(self, base_names: tuple[str, ...] = ()) -> set[str]:
        """Return the links whose target exists. If `base_names` is given, only links with such a name."""
        links = (link for link in self.links if not base_names or Path(link).name in base_names)
        return {link for link in links if (self.path / link).exists()}

    def check_writable(self, inputs: list[Path]) -> "RunDirectory | None":
        """Return the previous run. Raise UserError if this one would lose a file or relink an input."""
        previous = open_previous_run(self.path, self.run_type)
        old_links = previous.links if previous else {}
        # Only a link is replaced. A copy made with its links dereferenced has directories instead.
        for name in (*self.links, *([] if previous else [MANIFEST_FILENAME])):
            path = self.path / name
            is_owned = name in old_links and (path.is_symlink() or old_links[name] == self.links[name])
            if os.path.lexists(path) and not is_owned:
                raise UserError(f"{path} was not written by a run in {self.path}. Choose another out=.")
        changed = {self.path / link for link, name in old_links.items() if self.links.get(link) != name}
        for path in inputs if changed else ():
            if any(parent.parent.resolve() / parent.name in changed for parent in path.absolute().parents):
                raise UserError(f"This run would replace its input {path}. Choose another out=.")
        self.open_report().check_writable(self.run_type.report_files)
        return previous

    def write_plan(self, manifest: BaseManifest, previous: "RunDirectory | None") -> Path | None:
        """Write stages.json, the manifest and the links.

        Returns:
            The archive of the `previous` run, if it had results and different stages.
        """
        is_same_plan = previous is not None and previous.links == self.links
        archive = previous._archive_results() if previous and not is_same_plan else None
        report = (previous or self).open_report()
        report.prepare_for_run(is_same_plan)
        for link in previous.links.keys() - self.links.keys() if previous else ():
            if (self.path / link).is_symlink():
                report.remove_entry(link)
        self._build_record().write(self.path)
        if previous and self.has_manifest():
            previous_versions = self.run_type.read_manifest(self.path).versions
            manifest.versions = self._merge_versions(previous_versions, manifest.versions)
        manifest.write(self.path)
        self.update_links()
        return archive

    def update_links(self) -> None:
        """Point each link at its stage's directory, or at that of an equivalent stage."""
        first_links = {name: link for link, name in reversed(self.links.items())}
        equivalent_links = {}
        for link, name in self._resolve_links().items():
            path = self.path / link
            target = os.path.relpath(self.cache.get_stage_directory(name), path.parent)
            # A copy made with its links dereferenced has real directories here, which are kept.
            if os.readlink(path) != target if path.is_symlink() else not path.exists():
                with write_atomically(path) as temporary_path:
                    temporary_path.symlink_to(target, target_is_directory=True)
            if name != self.links[link] and name in first_links:
                equivalent_links[link] = first_links[name]
        self.run_type.record_equivalences(self.path, equivalent_links)

    def update_report(self, force: bool = False) -> str:
        """Build the report of the complete stages, unless it is up to date, and return its text.

        Args:
            force: Rebuild it in any case.

        Raises:
            UserError: A source is damaged, or `force` is set and a source of the existing tables is lost.
        """
        # Equivalences are read from the cache, which a copy of the directory may lack.
        if any(self.cache.has_output(stage.name) for stage in self.stages):
            self.update_links()
        report = self.open_report()
        if force:
            report.check_sources()
        if force or (text := report.get_current_text()) is None:
            self.check_report_sources()
            text = report.build_report()
        return text

    def check_report_sources(self) -> None:
        """Raise UserError if a cached file that the report may read is damaged."""
        for link, name in self._resolve_links().items():
            if Path(link).name not in self.run_type.unread_links and (self.path / link).is_symlink():
                for damage in find_damage(self.cache, name):
                    if damage.path.suffix not in self.run_type.unread_suffixes:
                        command = f"toxsieve {self.run_type.command} resume={self.path}"
                        raise UserError(f"{damage} `{command}` rebuilds it.")

    def open_report(self) -> ReportDirectory:
        unread_links = self.run_type.unread_links
        sources = {link: self.path / link for link in self.links if Path(link).name not in unread_links}
        for name, stage in self.run_type.find_unlinked_sources(self.stages).items():
            sources[name] = self.cache.get_retained_directory(stage.name)
        plan_digest = compute_value_digest(self.links)
        return ReportDirectory(self.path, self.run_type, sources, plan_digest, self._compute_cache_state())

    def _resolve_links(self) -> dict[str, str]:
        stages = {stage.name: stage for stage in self.stages}
        return {link: self.cache.resolve_stage_name(stages[name]) for link, name in self.links.items()}

    def _build_record(self) -> RunRecord:
        return RunRecord(
            cache_path=os.path.relpath(self.cache.root, self.path),
            launcher=self.launcher,
            run_type=self.run_type.name,
            command=self.run_type.command,
            links=self.links,
            stages=self.stages,
        )

    def _archive_results(self) -> Path | None:
        """Copy the report, manifest, links and user's files to a new run directory on the same cache."""
        report = self.open_report()
        has_results = self.find_finished_links(self.run_type.archived_links)
        if not self.has_manifest() or (not has_results and report.find_plan_subdirectory() is None):
            return None
        archive = report.find_archive_path()
        with write_atomically(archive) as temporary_directory:
            replace(self, path=archive)._build_record().write(temporary_directory)
            shutil.copyfile(self.path / MANIFEST_FILENAME, temporary_directory / MANIFEST_FILENAME)
            report.copy_report(temporary_directory)
            for name in self.run_type.archived_directories:
                if (self.path / name).is_dir():
                    shutil.copytree(self.path / name, temporary_directory / name)
            for link in self.links:
                if (self.path / link).is_symlink():
                    (path := temporary_directory / link).parent.mkdir(parents=True, exist_ok=True)
                    path.symlink_to(os.path.relpath((self.path / link).resolve(), path.parent.resolve()))
        return archive

    def _merge_versions(self, previous: dict[str, str], current: dict[str, str]) -> dict[str, str]:
        """Return library versions: `current` if no stage is cached, `previous` if all are, otherwise both."""
        is_cached = [self.cache.is_complete(stage) for stage in self.stages]
        if not any(is_cached):
            return current
        if all(is_cached):
            return previous
        return {
            name: ", ".join(dict.fromkeys([*previous.get(name, version).split(", "), version]))
            for name, version in current.items()
        }

    def _compute_cache_state(self) -> str | None:
        """Return a digest of what the report depends on: the complete stages and the manifest as stored."""
        if not self.has_manifest():
            return None
        manifest = read_json(self.path / MANIFEST_FILENAME)
        manifest.pop("invocation", None)
        complete = [
            stage.name for stage in self.stages if self.cache.get_retained_directory(stage.name).exists()
        ]
        return compute_value_digest([complete, manifest])


def open_previous_run(output_directory: Path, run_type: RunType) -> RunDirectory | None:
    """Return the run in `output_directory`, if there is one. Raise UserError if another command made it."""
    if not (output_directory / RUN_RECORD_FILENAME).exists():
        return None
    previous = RunDirectory.open(output_directory, run_type)
    if (command := run_type.read_command(output_directory)) != run_type.command:
        raise UserError(
            f"{output_directory} holds a run of `toxsieve {command}`, whose results `{run_type.command}` "
            f"would replace. Choose another out=. To reuse its stages, add cache={previous.cache.root}."
        )
    return previous


def check_report_sources(output_directory: Path, run_type: RunType) -> None:
    """Raise UserError if the run in `output_directory` has a stages.json and a damaged source."""
    if (output_directory / RUN_RECORD_FILENAME).exists():
        RunDirectory.open(output_directory, run_type).check_report_sources()


def rebuild_report(output_directory: Path, run_type: RunType) -> tuple[str, Path]:
    """Rebuild the report in `output_directory`, and return its text and the path of its page.

    Raises:
        UserError: The directory has no manifest, or a source of its tables is damaged or lost.
    """
    manifest = run_type.read_manifest(output_directory)
    if (output_directory / RUN_RECORD_FILENAME).exists():
        run = RunDirectory.open(output_directory, run_type)
        return run.update_report(force=True), run.open_report().get_page_path()
    # Results that were copied from a cluster may lack stages.json.
    sources = {name: output_directory / name for name in run_type.list_expected_sources(manifest)}
    report = ReportDirectory(output_directory, run_type, sources)
    report.check_sources()
    return report.build_report(), report.get_page_path()
