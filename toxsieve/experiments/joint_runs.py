"""The runs of a joint report: their names, labels and results, the rows that they form, and joint.json."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Annotated, NamedTuple

from toxsieve.core.filesystem import read_versioned_json, wrap_corruption_errors, write_json
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import UserError
from toxsieve.experiments.joint_comparison import DirectionComparison
from toxsieve.experiments.joint_labels import GRID_KEYS, choose_labels
from toxsieve.experiments.report_rows import RUN_LABEL_KEY, ArmResults, ResultRow, format_labels
from toxsieve.experiments.results import DirectionResults
from toxsieve.experiments.run_layout import SWEEP, Manifest
from toxsieve.launch.manifest import MANIFEST_FILENAME, RUN_RECORD_FILENAME
from toxsieve.launch.run_directory import RunDirectory

JOINT_FILENAME = "joint.json"
_FORMAT_VERSION = 1


class JointRecord(NamedTuple):
    """joint.json: what `toxsieve report out=` needs to rebuild a joint report."""

    runs: Annotated[list[str], Stored("runs")]
    """Relative to the joint directory, so that both can be moved together."""
    labels: Annotated[list[dict[str, str]] | None, Stored("labels")]
    """None if they are derived from the runs' settings."""
    format: Annotated[int, Stored("format")] = _FORMAT_VERSION

    @staticmethod
    def exists(directory: Path) -> bool:
        return (directory / JOINT_FILENAME).is_file() and not (directory / MANIFEST_FILENAME).exists()

    @classmethod
    def read(cls, directory: Path) -> "JointRecord":
        values = read_versioned_json(path := directory / JOINT_FILENAME, _FORMAT_VERSION)
        with wrap_corruption_errors(path):
            record = from_record(cls, values)
            if record.labels is not None and len(record.labels) != len(record.runs):
                raise ValueError("labels and runs differ in length")
            return record._replace(runs=list(map(os.fspath, record.runs)))

    def write(self, directory: Path) -> None:
        write_json(directory / JOINT_FILENAME, to_record(self))

    def resolve_runs(self, directory: Path) -> list[Path]:
        return [(directory / name).resolve() for name in self.runs]


@dataclass(frozen=True)
class JoinedRun:
    name: str
    manifest: Manifest
    results: dict[str, DirectionResults]
    """By direction."""
    labels: dict[str, str]

    def format_name(self) -> str:
        """Return the labels in command-line syntax, or the name if there are none."""
        return format_labels(self.labels) or self.name


class JointResults:
    """The results of several sweeps or evaluations.

    Args:
        labels: The settings that label each run. By default, those that differ.

    Attributes:
        comparisons: By direction.
        rows: One for each direction and distinct labels. Runs that differ only in their arms share a row.

    Raises:
        UserError: A directory is repeated, is not such a run, or has lost or damaged results.
    """

    def __init__(
        self, directories: Sequence[Path], labels: Sequence[Mapping[str, str]] | None = None
    ) -> None:
        names, manifests = _name_runs(directories), list(map(_read_manifest, directories))
        labels = choose_labels(manifests) if labels is None else labels
        self.runs = [
            JoinedRun(
                run_labels.get(RUN_LABEL_KEY, name),
                manifest,
                {
                    direction: DirectionResults(directory, manifest, direction)
                    for direction in manifest.directions
                },
                {key: value for key, value in run_labels.items() if key not in GRID_KEYS},
            )
            for name, directory, manifest, run_labels in zip(
                names, directories, manifests, labels, strict=True
            )
        ]
        self.comparisons = {
            direction: DirectionComparison(
                {run.name: run.results[direction] for run in self.runs if direction in run.results}
            )
            for direction in dict.fromkeys(
                direction for manifest in manifests for direction in manifest.directions
            )
        }
        if any(self._is_ambiguous(*pair) for pair in combinations(self.runs, 2)):
            # With `-m system=a/x,b/x`, the systems have equal names, and their full values tell them apart.
            key = "system" if all("system" in run_labels for run_labels in labels) else RUN_LABEL_KEY
            self.runs = [
                replace(run, labels=run.labels | {key: run_labels.get(key, run.name)})
                for run, run_labels in zip(self.runs, labels, strict=True)
            ]
        self.label_keys = list(dict.fromkeys(key for run in self.runs for key in run.labels))
        self.rows = [row for direction in self.comparisons for row in self._build_rows(direction)]

    def _build_rows(self, direction: str) -> list[ResultRow]:
        arms_by_labels: dict[tuple[str, ...], dict[str, ArmResults]] = {}
        for run in self.runs:
            if results := run.results.get(direction):
                arms = arms_by_labels.setdefault(
                    tuple(run.labels.get(key, "") for key in self.label_keys), {}
                )
                for name in run.manifest.arms:
                    arms.setdefault(name, ArmResults(results, name))
        estimator = self.comparisons[direction].estimate_difference
        return [ResultRow(arms, labels, estimator) for labels, arms in arms_by_labels.items()]

    def _is_ambiguous(self, run: JoinedRun, other_run: JoinedRun) -> bool:
        """Return whether the runs have equal labels, but results that cannot share a row."""
        if run.labels != other_run.labels:
            return False
        shared_arms = set(run.manifest.arms) & set(other_run.manifest.arms)
        for direction in run.results.keys() & other_run.results.keys():
            pair, comparison = (
                (run.results[direction], other_run.results[direction]),
                self.comparisons[direction],
            )
            for arm in shared_arms:
                scores, other_scores = (
                    [item.scores.set_scores for item in results.get_runs(arm)] for results in pair
                )
                if scores != other_scores:
                    return True
            for metric in pair[0].metrics:
                if len({comparison.get_measurement(metric, results) for results in pair} - {None}) > 1:
                    return True
        return False


def _name_runs(directories: Sequence[Path]) -> list[str]:
    """Return the path of each directory from their common parent."""
    seen_paths = set()
    for directory in directories:
        if (path := directory.resolve()) in seen_paths:
            raise UserError(f"runs= names {directory} twice.")
        seen_paths.add(path)
    paths = [Path(os.path.abspath(directory)) for directory in directories]
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    parent = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(parent).as_posix() for path in paths]


def _read_manifest(directory: Path) -> Manifest:
    """Return the manifest of a sweep or an evaluation whose results are intact."""
    if JointRecord.exists(directory):
        runs = ",".join(map(os.path.relpath, JointRecord.read(directory).resolve_runs(directory)))
        raise UserError(f"{directory} is a joint report. Name its runs instead: {runs}.")
    manifest = Manifest.read(directory)
    if manifest.kind not in ("sweep", "evaluate"):
        raise UserError(
            f"{directory} is a run of `toxsieve {manifest.kind}`. runs= takes sweeps and evaluations."
        )
    if (directory / RUN_RECORD_FILENAME).exists():
        run = RunDirectory.open(directory, replace(SWEEP, command=manifest.kind))
        run.open_report().check_sources()
        run.check_report_sources()
    return manifest
