"""Plan and launch the stage graph of `evaluate`: a sweep's without training, with systems as its arms."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from toxsieve.datasets.evaluation_sets import EvaluationSets, check_public_sets, resolve_sets, write_sets
from toxsieve.detect.detector import DetectorLoader, DetectorPair
from toxsieve.errors import UserError
from toxsieve.experiments import stage_types
from toxsieve.experiments.inputs import (
    FileUsage,
    assign_system_seeds,
    check_file_usages,
    list_set_file_usages,
    parse_directions,
    resolve_system_names,
    validate_sets,
    validate_translations,
)
from toxsieve.experiments.run_layout import EVALUATE, Cell, Link, Manifest, RunLayout
from toxsieve.experiments.scorer_plan import JudgePlanner, build_judge_records
from toxsieve.experiments.settings import BaseEvaluationSettings, EvaluateSettings
from toxsieve.launch.graph import Graph
from toxsieve.launch.runner import create_graph, launch_graph, resolve_output_directory
from toxsieve.launch.stage import Stage, StageType
from toxsieve.text.languages import Direction
from toxsieve.translate.api.messages import has_unchecked_replies
from toxsieve.translate.precomputed import match_precomputed_files
from toxsieve.translate.stages import has_invalid_replies
from toxsieve.translate.systems import ApiSystem, PrecomputedSystem, System, get_input_paths, resolve_system

logger = logging.getLogger(__name__)


@dataclass
class EvaluationInputs:
    """The inputs of one direction."""

    direction: Direction
    detectors: DetectorPair
    sets: EvaluationSets
    systems: dict[Cell, System] = field(default_factory=dict)
    """Without `arms=`, each system is seed 1 of an arm, so that the run directory has a sweep's layout."""

    def format_label(self, cell: Cell) -> str:
        """Return the label of a system's stages."""
        has_seeds = any(other.seed > 1 for other in self.systems)
        return f"{cell.direction} {cell.arm}" + (f" seed{cell.seed}" if has_seeds else "")


def run_evaluation(settings: EvaluateSettings) -> int:
    """Export the sources, or plan and launch the evaluation. Return the exit status."""
    if settings.export is not None:
        _export_sources(settings, settings.export)
        return 0
    settings = resolve_output_directory(settings, "evaluate")
    graph = create_graph(settings)
    all_inputs = resolve_evaluation_inputs(settings, settings.arms)
    all_judges = [JudgePlanner(graph, settings, inputs.direction, inputs.sets) for inputs in all_inputs]
    for inputs, judges in zip(all_inputs, all_judges, strict=True):
        add_evaluation_stages(graph, settings, inputs, judges=judges)
    manifest = build_evaluation_manifest(all_inputs)
    manifest.judges = build_judge_records(settings, all_judges)
    note = format_missing_probes({inputs.direction: inputs.sets for inputs in all_inputs})
    return launch_graph(graph, settings, manifest, EVALUATE, describe_plan=lambda _: [note])


def format_missing_probes(sets_by_direction: Mapping[Direction, EvaluationSets]) -> str:
    """Return a dry run's note on the directions that have no probe, or "" if each has one."""
    directions = [str(item) for item, sets in sets_by_direction.items() if "probe" not in sets.sources]
    if not directions:
        return ""
    return (
        f"No probe for {', '.join(directions)}: added toxicity is measured on the test set only. "
        "The default probe, HolisticBias, is English. Set probe=FILE to use non-toxic sources of your own."
    )


def resolve_evaluation_inputs(
    settings: BaseEvaluationSettings, arms: Sequence[str] = ()
) -> list[EvaluationInputs]:
    """Download and validate the inputs of each direction, so that no job needs to download anything.

    Args:
        arms: The arm of each system. By default, each system is an arm.

    Raises:
        UserError: An input is invalid, or a download failed.
    """
    if arms and settings.names:
        raise UserError("Set either names= or arms=, which also names the systems.")
    arms = arms or resolve_system_names(settings.system, settings.names)
    arm_seeds = assign_system_seeds(len(settings.system), arms)
    loader = DetectorLoader(settings, settings.data)
    directions = parse_directions(_expand_directions(settings), loader.languages)
    for direction in directions:  # before any download
        check_public_sets(settings, direction, settings.data)
    all_inputs = []
    for direction in directions:
        detectors = loader.load_pair(direction)
        sets = resolve_sets(settings, direction, settings.data, settings.encoding)
        all_inputs.append(EvaluationInputs(direction, detectors, sets))
    for inputs in all_inputs:
        for (arm, seed), system_spec in zip(arm_seeds, settings.system, strict=True):
            cell = Cell(str(inputs.direction), arm, seed)
            inputs.systems[cell] = resolve_system(system_spec, inputs.direction, settings)
    check_file_usages(usage for inputs in all_inputs for usage in _list_file_usages(inputs))
    if settings.validate and not settings.dry_run:
        for inputs in all_inputs:
            validate_sets(settings, inputs.sets, inputs.direction)
    return all_inputs


def add_evaluation_stages(
    graph: Graph,
    settings: BaseEvaluationSettings,
    inputs: EvaluationInputs,
    sets_stage_type: StageType = stage_types.SETS,
    judges: JudgePlanner | None = None,
) -> tuple[Stage, dict[Cell, Stage]]:
    """Add the stages that write one direction's sets, and translate and score them with each system.

    Returns:
        The stage of the sets, and the translation stage of each system.

    Raises:
        UserError: The files of a `file:` system are invalid, or do not match the sets.
    """
    direction, sources, layout = str(inputs.direction), inputs.sets.sources, RunLayout()
    link = layout.get_direction_path(direction, Link.SETS)
    all_sets = graph.add_stage(sets_stage_type, direction, dict(sources=sources), link=link)
    # Translations do not depend on the references after the first, so adding one translates nothing again.
    first_references = {name: source.by_reference[0] for name, source in sources.items()}
    source_sets = graph.add_stage(sets_stage_type, f"{direction} sources", dict(sources=first_references))
    translations = {}
    for cell, system in inputs.systems.items():
        label, sets, covered_sources = inputs.format_label(cell), all_sets, sources
        arguments: dict[str, object] = dict(sets=source_sets, system=system)
        shard_count = 1
        if isinstance(system, PrecomputedSystem):
            files = _match_validated_files(settings, inputs, system)
            covered_sources = {set_name: sources[set_name] for set_name in files}
            sets = graph.add_stage(sets_stage_type, label, dict(sources=covered_sources))
            stage_type = stage_types.COPY_PRECOMPUTED
            arguments = dict(sets=sets, files=files, sources=covered_sources)
        elif isinstance(system, ApiSystem):
            # A single shard keeps requests within api.concurrency, and the reply cache makes it resumable.
            stage_type = stage_types.TRANSLATE_WITH_API
        else:
            stage_type, launcher = stage_types.TRANSLATE_WITH_SYSTEM, settings.launcher
            shard_count = launcher.compute_shard_count(inputs.sets.line_count, launcher.shard_lines)
        link = layout.get_cell_path(cell, Link.TRANSLATIONS)
        translations[cell] = add_translation_stage(graph, stage_type, label, arguments, link, shard_count)
        arguments = dict(sets=sets, translations=translations[cell], detectors=inputs.detectors)
        graph.add_stage(stage_types.SCORE, label, arguments, link=layout.get_cell_path(cell, Link.SCORES))
        if judges:
            judges.add_stages(cell, sets, translations[cell], covered_sources.keys())
    return all_sets, translations


def add_translation_stage(
    graph: Graph,
    stage_type: StageType,
    label: str,
    arguments: Mapping[str, object],
    link: Path | str,
    shard_count: int = 1,
) -> Stage:
    """Add a translation stage with `Graph.add_stage`, and return the stage whose output to use.

    Release 0.1.0 cached failed chat replies and reasoning as translations. If the cached stage has any, a
    repair stage is added and returned. It has another cache key, so its dependents are recomputed too.

    Args:
        arguments: Those of the stage function. For a chat API, they have `system`, and `texts` or `sets`.
    """
    stage = graph.add_stage(stage_type, label, arguments, shard_count=shard_count, link=link)
    directory, system = graph.cache.get_stage_directory(stage.name), arguments.get("system")
    if not isinstance(system, ApiSystem) or not has_unchecked_replies(directory):
        return stage
    resolved = graph.resolve_arguments(arguments)
    sources = resolved["texts"] if "texts" in resolved else resolved["sets"]
    if (isinstance(sources, list) or sources.is_dir()) and not has_invalid_replies(
        directory, sources, system
    ):
        return stage
    repair_stage = graph.add_stage(stage_type, label, {**arguments, "previous": stage}, link=link)
    log_reply_repair(graph, repair_stage)
    return repair_stage


def log_reply_repair(graph: Graph, stage: Stage) -> None:
    """Log why `stage` repeats some chat requests of a cached stage, unless it is complete."""
    if not graph.cache.is_complete(stage):
        logger.warning(
            f"toxsieve: {stage.title}: an earlier version may have cached failed replies or reasoning as "
            "answers. Those are requested again, and the other replies are reused."
        )


def build_evaluation_manifest(all_inputs: list[EvaluationInputs]) -> Manifest:
    """Return the manifest of a run on `all_inputs`, which records its systems as arms."""
    set_titles: dict[str, str] = {}
    signatures = {}
    for inputs in all_inputs:
        set_titles |= {name: inputs.sets.format_title(name) for name in inputs.sets.sources}
        signatures[str(inputs.direction)] = {"score": [detector.signature for detector in inputs.detectors]}
    return Manifest(
        kind="evaluate",
        directions=list(signatures),
        arms=list(dict.fromkeys(cell.arm for cell in all_inputs[0].systems)),
        seeds=sorted({cell.seed for cell in all_inputs[0].systems}),
        set_names=set_titles,
        signatures=signatures,
    )


def _expand_directions(settings: BaseEvaluationSettings) -> list[str]:
    """Return the requested directions, with `paper` replaced by the paper's."""
    paper_languages = Path(__file__).with_name("paper_languages.txt").read_text().split()
    directions = []
    for text in settings.directions or [settings.direction or ""]:
        directions += [f"eng_Latn-{code}" for code in paper_languages] if text == "paper" else [text]
    return directions


def _match_validated_files(
    settings: BaseEvaluationSettings, inputs: EvaluationInputs, system: PrecomputedSystem
) -> dict[str, PrecomputedSystem]:
    """Return the file of `system` for each set that it covers."""
    match_files = partial(match_precomputed_files, system, inputs.sets.sources, settings.encoding)
    if settings.validate and not settings.dry_run:
        # This precedes the comparison of line counts, so that the error for a log file says that it is one.
        validate_translations(match_files(check_lengths=False).values(), inputs.direction)
    # A dry run cannot count the lines of a set that is not downloaded.
    has_sets = all(path.exists() for source in inputs.sets.sources.values() for path in source.files)
    return match_files(check_lengths=has_sets)


def _list_file_usages(inputs: EvaluationInputs) -> list[FileUsage]:
    """Return the files that other directions must not use. A multilingual system has none."""
    usages = list_set_file_usages(inputs.sets, inputs.direction)
    bilingual_systems = [system for system in inputs.systems.values() if not hasattr(system, "direction")]
    return usages + [
        FileUsage(get_input_paths(system)[0], -1, str(inputs.direction)) for system in bilingual_systems
    ]


def _export_sources(settings: EvaluateSettings, directory: Path) -> None:
    all_inputs = resolve_evaluation_inputs(replace(settings, system=[], names=[]))
    if settings.dry_run:
        print(f"Would write the sources of {len(all_inputs)} directions to {directory}.")
        return
    for inputs in all_inputs:
        if (path := directory / str(inputs.direction)).exists():
            raise UserError(f"{path} exists already. Choose another export=.")
    for inputs in all_inputs:
        write_sets(directory / str(inputs.direction), sources=inputs.sets.sources)
    print(f"Translate each {directory}/DIRECTION/SET.src, line for line, into SET.txt in the same directory.")
    print(f"Then run this command again, with system=file:{directory}/{{direction}} instead of export=.")
