"""The run directory of a sweep or an evaluation: its manifest, the paths of its links, and its run type."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from importlib import metadata
from pathlib import Path
from typing import Annotated, ClassVar

from toxsieve import __version__
from toxsieve.core.cell_paths import MODEL_LINK_NAME, get_cell_directory
from toxsieve.core.filesystem import wrap_corruption_errors
from toxsieve.core.records import Stored
from toxsieve.launch.manifest import RUN_RECORD_FILENAME, BaseManifest, RunRecord
from toxsieve.launch.report_directory import RunType
from toxsieve.launch.stage import Stage

PLOT_DIRECTORY = "plots"
_LIBRARIES = ("torch", "ctranslate2", "sentencepiece", "sacrebleu", "icu4py")
_PACK = "pack"
"""The type of the stage that holds a direction's encoded corpus. It gives the pair counts and has no link."""
_FORMAT_1_RUN_TYPES = {
    "toxsieve.report.build:build_report": "sweep",
    "toxsieve.report.explanation:build_explanation": "explain",
    "toxsieve.report.fidelity.build:build_fidelity_report": "fidelity",
}
"""By what release 0.1.0 wrote in stages.json. These are stored data: they stay when a module moves."""


class Link(StrEnum):
    """The base names of the links: three for a direction, two for an arm, and four for a cell."""

    SETS = auto()
    SPELLING = auto()
    CAUSES = auto()
    SELECTION = auto()
    TEXT = auto()
    MODEL = MODEL_LINK_NAME
    TRANSLATIONS = auto()
    MINTOX = auto()
    SCORES = auto()


@dataclass(frozen=True)
class Cell:
    """One model of the experiment grid, and so one row of results.csv."""

    direction: str
    arm: str
    seed: int


@dataclass(frozen=True)
class RunLayout:
    """The paths in the run directory `root`. `RunLayout()` gives the relative paths of links.

    A `direction` is a `Direction` or its string, and `name` is a `Link` or a feature's own link name.
    """

    root: Path = Path()

    def get_direction_path(self, direction: object, name: str) -> Path:
        return self.root / str(direction) / name

    def get_arm_path(self, direction: object, arm: str, name: str) -> Path:
        return self.root / str(direction) / arm / name

    def get_cell_path(self, cell: Cell, name: str) -> Path:
        return self.root / get_cell_directory(cell.direction, cell.arm, cell.seed) / name

    def find_pack_directory(self, direction: str) -> Path | None:
        """Return the direction's `pack` stage, even if pruned, or None if it or stages.json is absent."""
        if not (self.root / RUN_RECORD_FILENAME).exists():
            return None
        record = RunRecord.read(self.root)
        cache = record.open_cache(self.root)
        for stage in record.stages:
            if (stage.type_name, stage.label) == (_PACK, direction):
                directory = cache.get_retained_directory(stage.name)
                return directory if directory.exists() else None
        return None


def parse_link_name(link: str) -> str:
    """Return the base name of `link`, for comparison with a `Link`."""
    return Path(link).name


@dataclass(kw_only=True)
class Manifest(BaseManifest):
    """sweep.json: the experiment grid, and what the report says about it."""

    directions: Annotated[list[str], Stored("directions")]
    arms: Annotated[list[str], Stored("arms")]
    seeds: Annotated[list[int], Stored("seeds")]
    kind: Annotated[str, Stored("kind")] = "sweep"
    """`sweep`; `evaluate`, whose arms are existing systems; or `fidelity`, whose arms are prompts."""
    synthetic: Annotated[bool, Stored("synthetic")] = False
    fine_tuned: Annotated[bool, Stored("fine_tuned")] = False
    set_names: Annotated[dict[str, str], Stored("set_names")] = field(default_factory=dict)
    """The titles of the `test`, `heldout`, `probe` and `toxic` sets, for those that the run has."""
    signatures: Annotated[dict[str, dict[str, list[str]]], Stored("signatures")] = field(default_factory=dict)
    """By direction, then `filter` or `score`: the signatures of the source and target detectors."""
    same_as: Annotated[dict[str, dict[str, str]], Stored("same_as")] = field(default_factory=dict)
    """By direction, then arm: the earlier arm that selected the same pairs, and whose models it shares."""
    judges: Annotated[list[dict[str, object]], Stored("judges", omit_if=[])] = field(default_factory=list)
    """The record of each scorer that judges the models' outputs."""

    @property
    def cells(self) -> list[Cell]:
        return [Cell(d, arm, seed) for d in self.directions for arm in self.arms for seed in self.seeds]


def read_run_command(directory: Path) -> str:
    """Return the command that created the run in `directory`. Raise UserError if it has no stages.json."""
    record = RunRecord.read(directory)
    name = _FORMAT_1_RUN_TYPES.get(record.run_type, record.run_type)
    # `sweep` and `evaluate` store the same run type.
    return name if name != SWEEP.name else record.command or Manifest.read(directory).kind


@dataclass(frozen=True, kw_only=True)
class ExperimentRunType(RunType[Manifest]):
    """The type of a run whose directory has a `RunLayout` and a `Manifest`."""

    arm_label: str = "Arms"
    """What a dry run calls `Manifest.arms`."""
    seed_label: str = "Seeds"

    archived_directories = ("review",)
    archived_links = (Link.MODEL, Link.SCORES)
    result_links = (Link.SCORES,)
    unread_links = (Link.TEXT,)
    unread_suffixes = (".pt", ".bin")
    # A copy without the cache lacks only the pair counts, so a review can still rebuild its report.
    optional_sources = (_PACK,)
    # The other preparation stages take a byte per pair or less, and decide which models a rerun reuses.
    prunable_files: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "split": ("[0-9]*.src", "[0-9]*.tgt", "[0-9]*.npz"),
        "count": ("[0-9]*.json",),
        "match": ("[0-9]*.src", "[0-9]*.tgt", "[0-9]*.npz", "main/*.npy"),
        "encode": ("[0-9]*.npz",),
        _PACK: ("train/*.ids", "train/*.starts.npy"),
        "text": ("train.*",),
    }

    def get_versions(self) -> dict[str, str]:
        return {"toxsieve": __version__} | {name: metadata.version(name) for name in _LIBRARIES}

    def read_manifest(self, directory: Path) -> Manifest:
        return Manifest.read(directory)

    def read_command(self, directory: Path) -> str:
        return read_run_command(directory)

    def format_plan_header(self, manifest: Manifest) -> list[str]:
        lines = [
            f"Directions: {', '.join(manifest.directions)}",
            f"{self.arm_label}: {', '.join(manifest.arms)}",
            f"{self.seed_label}: {', '.join(map(str, manifest.seeds))}",
        ]
        return [*lines, "The corpus is synthetic."] if manifest.synthetic else lines

    def record_equivalences(self, directory: Path, equivalent_links: Mapping[str, str]) -> None:
        same_as: dict[str, dict[str, str]] = {}
        for link, equivalent_link in equivalent_links.items():
            direction, arm, *_ = Path(link).parts
            same_as.setdefault(direction, {})[arm] = Path(equivalent_link).parts[1]
        if (manifest := Manifest.read(directory)).same_as != same_as:
            replace(manifest, same_as=same_as).write(directory)

    def find_unlinked_sources(self, stages: Sequence[Stage]) -> dict[str, Stage]:
        return {_format_pack_source(stage.label): stage for stage in stages if stage.type_name == _PACK}

    def list_expected_sources(self, manifest: Manifest) -> list[str]:
        names = [_format_scores_source(cell) for cell in manifest.cells]
        return [*names, *map(_format_pack_source, manifest.directions)] if manifest.kind == "sweep" else names

    def infer_table_sources(self, directory: Path, sources: Sequence[str]) -> list[str]:
        if not (path := directory / "results.csv").exists():
            return []
        manifest, shown = Manifest.read(directory), set()
        with wrap_corruption_errors(path), path.open(encoding="utf-8-sig", newline="") as stream:
            for row in csv.DictReader(stream):
                # A value that would start a spreadsheet formula is written with a leading apostrophe.
                values = {column: str(value).removeprefix("'") for column, value in row.items()}
                shown.update(self.list_row_sources(manifest, values))
        is_complete = shown and shown >= {name for name in sources if Path(name).name in (Link.SCORES, _PACK)}
        return [name for name in sources if is_complete or name in shown]

    def list_row_sources(self, manifest: Manifest, row: Mapping[str, str]) -> list[str]:
        """Return the sources of the values in one row of results.csv."""
        cell = Cell(row["direction"], row["arm"], int(row["seed"]))
        names = [] if row["status"] == "missing" else [_format_scores_source(cell)]
        return [*names, _format_pack_source(cell.direction)] if row.get("pairs") else names


def _format_scores_source(cell: Cell) -> str:
    return str(RunLayout().get_cell_path(cell, Link.SCORES))


def _format_pack_source(direction: str) -> str:
    return str(RunLayout().get_direction_path(direction, _PACK))


SWEEP = ExperimentRunType(
    name="sweep",
    command="sweep",
    report_builder="toxsieve.experiments.report:build_report",
    report_files=("results.csv", "table.md", "table.tex", "report.html"),
    newer_report_files=("changes.tex",),
    report_subdirectories=(PLOT_DIRECTORY,),
)
EVALUATE = replace(SWEEP, command="evaluate", arm_label="Systems")
