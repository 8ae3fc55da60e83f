"""Decide which cached models a rerun of a sweep reuses, and explain why it retrains the others.

A model is reused exactly if its arm still selects the pairs that it was trained on. Cache keys alone cannot
ensure that: a changed matcher changes every downstream key even if the selection stays the same, and the
cleaning rules of release 0.1.0 have the same key as the current ones.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, replace
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import NamedTuple
from weakref import WeakKeyDictionary

from toxsieve.core.dry_run import list_pending_downloads
from toxsieve.core.filesystem import link_tree, wrap_corruption_errors
from toxsieve.core.settings import BaseSettings
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.detect.detector import DetectorPair
from toxsieve.errors import UserError
from toxsieve.experiments import stage_types
from toxsieve.experiments.run_layout import Link, Manifest, parse_link_name
from toxsieve.experiments.scorer_plan import SCORE_CORPUS
from toxsieve.filters.stages import count_corpus, is_cleaning_outdated, select_arm
from toxsieve.filters.statistics import SelectionSummary, SplitSummary
from toxsieve.launch.cache import Cache, find_damage
from toxsieve.launch.graph import Graph, StageInvocation
from toxsieve.launch.pending import PendingStages
from toxsieve.launch.run_directory import RunDirectory
from toxsieve.launch.stage import Stage, StageType

_MAX_LISTED_MODELS = 8
_SETTINGS_BY_STAGE_TYPE = {
    stage_types.SPLIT.name: (
        "corpus",
        "corpus_limit",
        "holdout",
        "clean",
        *(field.name for field in fields(CorpusSettings)),
    ),
    stage_types.SETS.name: ("test",),
    stage_types.SELECT.name: ("custom_arms", "random_size"),
    stage_types.MATCH.name: ("custom_arms",),
    stage_types.COUNT.name: ("hidden_share",),
    SCORE_CORPUS.name: ("scorers",),
    stage_types.VOCABULARY.name: ("vocab",),
    stage_types.TRAIN.name: ("model", "train"),
}
"""The top-level settings that first enter a cache key at each stage type up to training."""
_SELECTIONS_BY_PAIR_COUNT: WeakKeyDictionary[Graph, dict[int, list[str]]] = WeakKeyDictionary()
"""Built once for each plan, since the cache of a sweep over many directions has hundreds of selections."""


def list_cached_stages(cache: Cache, stage_type: StageType) -> list[Path]:
    """Return the sorted directories of the finished stages of `stage_type`, including pruned ones."""
    return sorted(cache.get_stage_directory("").glob(f"{stage_type.name}-*"))


def choose_clean_stage_type(graph: Graph, arguments: Mapping[str, object]) -> StageType:
    """Return the type of the clean stage for `arguments`.

    It is `CLEAN`, unless release 0.1.0 cached that stage with other pairs than the current rules keep. It is
    then a copy with another version, so that the stage and its dependents get new cache keys.
    """
    # A negative version cannot collide with a future version of the stage.
    repair_type = replace(stage_types.CLEAN, version=-stage_types.CLEAN.version)
    if _get_stage_directory(graph, repair_type, arguments).exists():
        return repair_type
    directory = _get_stage_directory(graph, stage_types.CLEAN, arguments)
    resolved = graph.resolve_arguments(arguments)
    is_cached = all(_is_intact(graph, path) for path in (directory, resolved["partitions"], resolved["sets"]))
    with wrap_corruption_errors(directory):  # a released stage has no recorded sizes, and may be truncated
        return repair_type if is_cached and is_cleaning_outdated(directory, **resolved) else stage_types.CLEAN


class ModelMatch(NamedTuple):
    """The result of `ModelFinder.find_model`."""

    selection_name: str
    """The name that represents the selection in the training's key."""
    cached_models: dict[str, Path]
    """If the planner cannot compute the selection's digest: the trainings that may match, by their digest."""


def link_or_train_model(
    output_directory: Path, *, selection: Path, cached_models: Mapping[str, Path], **arguments: object
) -> None:
    """Link the one of `cached_models` that was trained on the pairs of `selection`, or else train a model."""
    if model_directory := cached_models.get(SelectionSummary.read(selection).digest):
        link_tree(model_directory, output_directory)
    else:
        resolve_name(stage_types.TRAIN.function)(output_directory, selection=selection, **arguments)


class ModelFinder:
    """Finds cached trainings of one direction on the same pairs, but keyed by another selection stage."""

    def __init__(self, graph: Graph, partitions: Stage, detectors: DetectorPair) -> None:
        """`partitions` is the direction's split stage, and `detectors` are those of its count stage."""
        self._cached_selection_names = _list_cached_selections(graph, partitions)
        self._graph, self._detectors = graph, detectors
        self._planned_directories: set[Path] = set()
        self._digests: dict[str, str | None] = {}
        self._temporary_counts: TemporaryDirectory[str] | None = None

    def find_model(self, selection: Stage, arguments: Mapping[str, object]) -> ModelMatch:
        """Return how to plan the training on `selection` with the other `arguments`.

        Its key has `selection.name`, unless only another selection of the same pairs has a cached training.
        If the corpus is pruned, that is known only once it is rebuilt, so the training's job decides.
        """
        cache, cached_models = self._graph.cache, dict[str, Path]()

        def get_directory(name: str) -> Path:
            return _get_stage_directory(self._graph, stage_types.TRAIN, {**arguments, "selection": name})

        def is_reusable(name: str) -> bool:
            directory = get_directory(name)
            is_started = directory.exists() or cache.get_work_directory(directory.name).exists()
            return is_started and directory not in self._planned_directories

        name = selection.name
        if get_directory(name) in self._planned_directories:
            # An earlier arm reuses this training. This arm needs a stage of its own, which will be skipped
            # as equivalent. The suffix is part of stored cache keys.
            name += " again"
        elif not is_reusable(name):
            for candidate in filter(is_reusable, self._cached_selection_names):
                digest = self._get_digest(selection)
                candidate_digest = cache.read_equivalence_digest(candidate)
                if digest == candidate_digest:
                    name = candidate
                    break
                if digest is None and candidate_digest and _is_intact(self._graph, get_directory(candidate)):
                    cached_models.setdefault(candidate_digest, get_directory(candidate))
        self._planned_directories.add(get_directory(name))
        return ModelMatch(name, cached_models)

    def _get_digest(self, selection: Stage) -> str | None:
        if selection.name not in self._digests:
            cached_digest = self._graph.cache.read_equivalence_digest(selection.name)
            self._digests[selection.name] = cached_digest or self._compute_digest(selection)
        return self._digests[selection.name]

    def _compute_digest(self, selection: Stage) -> str | None:
        """Run `selection` in this process and return its equivalence digest.

        Returns None if its split or clean stage is absent or damaged, if `select_arm` raises UserError,
        or if the selection needs more than the shared counts: that is a job's work.
        """
        invocation = next(item for item in self._graph.invocations if item.stage is selection)
        arguments = dict(invocation.arguments)
        if invocation.stage_type != stage_types.SELECT or arguments.keys() & {"columns", "reference"}:
            return None
        if arguments["arm"].function or arguments["arm"].matcher:
            return None
        partitions = arguments["partitions"]
        if not (_is_intact(self._graph, partitions) and _is_intact(self._graph, arguments["cleaned"])):
            return None
        if arguments["counts"] is not None and not _is_intact(self._graph, arguments["counts"]):
            if self._temporary_counts is None:  # shared by the arms, and removed with this object
                self._temporary_counts = TemporaryDirectory()
                count_corpus(
                    Path(self._temporary_counts.name), partitions=partitions, detectors=self._detectors
                )
            arguments["counts"] = Path(self._temporary_counts.name)
        with TemporaryDirectory() as directory:
            try:
                select_arm(Path(directory), **arguments)
            except UserError:  # the stage's job will report it
                return None
            return SelectionSummary.read(Path(directory)).digest


def _list_cached_selections(graph: Graph, partitions: Stage) -> list[str]:
    """Return the names of the finished selections whose corpus may have as many pairs as `partitions`."""
    if not (split_directory := graph.cache.get_retained_directory(partitions.name)).exists():
        return []
    if graph not in _SELECTIONS_BY_PAIR_COUNT:
        index = _SELECTIONS_BY_PAIR_COUNT.setdefault(graph, {})
        for directory in filter(SelectionSummary.exists, list_cached_stages(graph.cache, stage_types.SELECT)):
            with suppress(UserError):  # a damaged stage is not a candidate
                index.setdefault(SelectionSummary.read(directory).pair_count, []).append(directory.name)
    with suppress(UserError, FileNotFoundError):  # the summary is damaged
        return _SELECTIONS_BY_PAIR_COUNT[graph].get(SplitSummary.read(split_directory).pair_count, [])
    return [name for names in _SELECTIONS_BY_PAIR_COUNT[graph].values() for name in names]


def _is_intact(graph: Graph, stage_directory: Path) -> bool:
    return stage_directory.exists() and not any(find_damage(graph.cache, stage_directory.name))


def _get_stage_directory(graph: Graph, stage_type: StageType, arguments: Mapping[str, object]) -> Path:
    return graph.cache.get_stage_directory(graph.compute_stage_name(stage_type, arguments))


def describe_retraining(
    graph: Graph,
    settings: BaseSettings,
    manifest: Manifest,
    previous_run: RunDirectory,
    finished_links: set[str],
    pending: PendingStages,
) -> list[str]:
    """Return a message for each set of causes for which `graph` retrains models that `previous_run` finished.

    Args:
        settings: Those that `graph` and `manifest` were planned from.
        finished_links: The links of `previous_run` whose stages were finished.
        pending: The stages of `graph` that have to run.
    """
    exports = {previous_run.links[link] for link in finished_links if parse_link_name(link) == Link.MODEL}
    finished_labels = {stage.label for stage in previous_run.stages if stage.name in exports}
    previous_manifest = Manifest.read(previous_run.path)
    previous_names = {stage.name for stage in previous_run.stages}
    previous_digests = set(previous_manifest.inputs.values())
    setting_changes = list(_compare_settings(previous_manifest.settings, settings))
    invocations = {invocation.stage.name: invocation for invocation in graph.invocations}
    labels_by_cause = defaultdict(list)
    for stage in (item.stage for item in invocations.values() if item.stage.name in pending):
        if stage.type_name != stage_types.TRAIN.name or stage.label not in finished_labels:
            continue
        new_names = dict.fromkeys(_find_new_stages(stage.name, invocations, previous_names))
        type_names = [invocations[name].stage.type_name for name in new_names]
        keys = {key for type_name in type_names for key in _SETTINGS_BY_STAGE_TYPE.get(type_name, ())}
        causes = [change for name, change in setting_changes if name.partition(".")[0] in keys]
        for snapshot in (snapshot for name in new_names for snapshot in invocations[name].inputs):
            if snapshot.sha256 not in previous_digests:
                causes.append(f"the input {snapshot.path} is new or has changed")
        if new_names and list_pending_downloads():  # a missing file alone gives a dry run other keys
            if not causes:
                continue
        elif stage_types.COUNT.name in type_names:
            causes += _compare_matchers(previous_manifest, manifest, stage.label.split()[0])
        if new_names and not causes:
            causes = [
                f"the `{type_names[0]}` stage has a new cache key with the same recorded inputs and "
                "settings, as when an upgrade of toxsieve changes that stage (see its CHANGELOG.md)"
            ]
        cause = "; ".join(dict.fromkeys(causes)) or f"{graph.cache.root} has no undamaged copy"
        is_undecided = "cached_models" in invocations[stage.name].arguments
        condition = ", only if the selected pairs change" if is_undecided else ""
        labels_by_cause[f"{condition}: {cause}"].append(stage.label)
    return [f"Retraining {_format_labels(labels)}{cause}." for cause, labels in labels_by_cause.items()]


def _find_new_stages(
    name: str, invocations: dict[str, StageInvocation], previous_names: set[str]
) -> Iterator[str]:
    """Yield `name` and its ancestors, dependencies first, except those in `previous_names`."""
    if name not in previous_names:
        for dependency in invocations[name].stage.dependencies:
            yield from _find_new_stages(dependency, invocations, previous_names)
        yield name


def _compare_settings(previous: object, current: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted name and a description of each changed setting that can affect a result.

    Args:
        previous: A value as the manifest stores it.
        current: The corresponding settings object or value.
    """
    if isinstance(current, BaseSettings) and isinstance(previous, dict):
        for field in fields(current):
            # A manifest from before a setting was added stands for the value that keys omit.
            value = previous.get(field.name, field.metadata["omit_from_key_if"])
            # `encoding` enters a key through the resolved encoding of each file.
            if value is not MISSING and (field.metadata["keyed"] or field.name == "encoding"):
                child_name = f"{name}.{field.name}" if name else field.name
                yield from _compare_settings(value, getattr(current, field.name), child_name)
    elif isinstance(current, dict) and isinstance(previous, dict):
        for key in {**previous, **current}:
            values = previous.get(key), current.get(key)
            # An added or removed group, such as a custom arm, changes no existing model.
            if not any(isinstance(value, dict | BaseSettings) for value in values) or None not in values:
                yield from _compare_settings(*values, name=f"{name}.{key}")
    elif not _are_both_paths(previous, current):  # files are keyed by content, not by path
        before, after = (json.dumps(value, default=str, ensure_ascii=False) for value in (previous, current))
        if before != after:
            yield name, f"{name} changed from {before} to {after}"


def _are_both_paths(previous: object, current: object) -> bool:
    if isinstance(previous, list) and isinstance(current, list) and len(previous) == len(current):
        return all(map(_are_both_paths, previous, current))
    return isinstance(previous, str) and isinstance(current, Path)


def _compare_matchers(previous: Manifest, current: Manifest, direction: str) -> list[str]:
    before, after = (item.signatures.get(direction, {}).get("filter", []) for item in (previous, current))
    changes = [(old, new) for old, new in zip(before, after, strict=False) if old != new]
    return [f"the word list or matching rule changed from {old} to {new}" for old, new in changes]


def _format_labels(labels: list[str]) -> str:
    omitted_count = len(labels) - _MAX_LISTED_MODELS
    listed = ", ".join(labels[:_MAX_LISTED_MODELS])
    return f"{listed} and {omitted_count:,} more models" if omitted_count > 0 else listed
