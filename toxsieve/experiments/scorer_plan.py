"""The stages of scorers: the corpus columns that a sweep's arms read, and the judges of each model."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from toxsieve.core.hashing import compute_value_digest
from toxsieve.core.records import to_record
from toxsieve.corpus.loading import Corpus
from toxsieve.corpus.partitions import PAIRS_PER_PARTITION
from toxsieve.corpus.size_estimation import estimate_corpus_size
from toxsieve.datasets.evaluation_sets import EvaluationSets
from toxsieve.datasets.set_files import is_test_set
from toxsieve.errors import UserError, format_suggestion
from toxsieve.experiments.run_layout import Cell, RunLayout
from toxsieve.experiments.settings import EvaluateSettings, SweepSettings
from toxsieve.filters.arms import COUNT_COLUMNS, Arm
from toxsieve.launch.graph import Graph, KeyReferences
from toxsieve.launch.stage import Stage, StageType, declare_keys
from toxsieve.scorers.columns import ColumnScorers, add_implied_scorer
from toxsieve.scorers.judges import Judge, format_link_name
from toxsieve.scorers.resolution import resolve_scorer
from toxsieve.scorers.settings import ScorerSettings
from toxsieve.scorers.stages import SEGMENTS_PER_CHUNK
from toxsieve.text.languages import Direction

# Both share the resource group of translation, so that a site's GPU partition and account already apply.
SCORE_CORPUS = StageType(
    "scorer",
    "toxsieve.scorers.stages:score_corpus",
    "translate",
    sharded=True,
    keys=declare_keys("partitions", "cleaned", "column", "counts", "column_stages"),
)
JUDGE_TRANSLATIONS = StageType(
    "metric",
    "toxsieve.scorers.stages:judge_translations",
    "translate",
    sharded=True,
    join="toxsieve.scorers.stages:merge_judged_chunks",
    keys=declare_keys("sets", "translations", "set_names", "scorer", "direction"),
)


def _assign_resources(stage_type: StageType, uses_gpu: bool) -> StageType:
    return stage_type if uses_gpu else replace(stage_type, resources="prepare")


def fetch_scorer_models(settings: SweepSettings, arms: Sequence[Arm]) -> list[str]:
    """Download the models of a sweep's scorers, as planning does. Return the names of those scorers."""
    scorers = add_implied_scorer(settings.scorers, arms)
    names = [name for name, scorer in scorers.items() if scorer.classifier or scorer.encoder]
    for name in names:
        resolve_scorer(name, scorers[name])
    return names


class ColumnPlanner:
    """Adds a stage for each scorer column that one direction's `arms` read.

    Args:
        partitions, cleaned, counts: The direction's split, clean and count stages.
        add_corpus_columns: Returns the stage with those of the given columns that the corpus has, if any.
    """

    def __init__(
        self,
        graph: Graph,
        settings: SweepSettings,
        direction: Direction,
        corpora: Sequence[Corpus],
        arms: Sequence[Arm],
        *,
        partitions: Stage,
        cleaned: Stage,
        counts: Stage,
        add_corpus_columns: Callable[[frozenset[str]], Stage | None],
    ) -> None:
        self._graph, self._settings, self._direction, self._corpora = graph, settings, direction, corpora
        self._partitions, self._cleaned, self._counts = partitions, cleaned, counts
        self._add_corpus_columns = add_corpus_columns
        self.scorers = ColumnScorers(settings.scorers, arms, direction, needs_source=True)

    def add_stages(self, arm: Arm) -> dict[str, Stage]:
        """Return the stage of each scorer column that `arm` reads, by column name."""
        return {name: self._add_column_stage(name) for name in self.scorers.list_arm_columns(arm)}

    def _add_column_stage(self, name: str) -> Stage:
        column, scorer_columns = self.scorers.columns[name], self.scorers.column_names
        stages = [self._add_column_stage(other) for other in sorted(column.input_columns & scorer_columns)]
        if corpus_stage := self._add_corpus_columns(column.input_columns - scorer_columns):
            stages.append(corpus_stage)
        # A scorer must not depend on the word lists unless its `where=` does, or they would invalidate it.
        counts = None if column.input_columns.isdisjoint(COUNT_COLUMNS) else self._counts
        arguments = dict(partitions=self._partitions, cleaned=self._cleaned, column=column)
        return self._graph.add_stage(
            _assign_resources(SCORE_CORPUS, column.uses_gpu),
            f"{self._direction} {name}",
            dict(arguments, counts=counts, column_stages=stages),
            shard_count=self._shard_count,
        )

    @cached_property
    def _shard_count(self) -> int:
        launcher = self._settings.launcher
        pair_counts = [self._settings.corpus_limit] if self._settings.corpus_limit else []
        if self._corpora:  # a dry run may not have downloaded them
            pair_counts.append(estimate_corpus_size(self._corpora, self._direction).pair_count)
        if not pair_counts:
            return launcher.max_shards
        return launcher.compute_shard_count(min(pair_counts), max(launcher.shard_lines, PAIRS_PER_PARTITION))


class JudgePlanner:
    """Adds the stages in which scorers judge the translations of one direction.

    Args:
        corpus_scorer_names: The scorers that an arm reads. By default they are not judges.

    Attributes:
        judges: Each has only the sets that this direction has.

    Raises:
        UserError: A judge is invalid.
    """

    def __init__(
        self,
        graph: Graph,
        settings: SweepSettings | EvaluateSettings,
        direction: Direction,
        sets: EvaluationSets,
        corpus_scorer_names: Collection[str] = (),
    ) -> None:
        self._graph, self._settings, self._direction, self._sets = graph, settings, direction, sets
        self._stages_by_judge_and_seed: dict[tuple[str, int], list[Stage]] = defaultdict(list)
        has_heldout_set = isinstance(settings, SweepSettings) and settings.holdout.test > 0
        self.set_names = [*sets.sources, *(["heldout"] if has_heldout_set else [])]
        self._scorers = {
            name: resolve_scorer(name, scorer, needs_source=True)
            for name, scorer in settings.scorers.items()
            if scorer.is_declared_judge or (scorer.judge is None and name not in corpus_scorer_names)
        }
        self.judges = [self._describe_judge(name, settings.scorers[name]) for name in self._scorers]

    def add_stages(
        self,
        cell: Cell,
        sets: Stage,
        translations: Stage,
        translated_sets: Collection[str] | None = None,
        selection: Stage | None = None,
    ) -> None:
        """Add each judge's stage for the `translations` of one model.

        Args:
            translated_sets: The names of the sets in `translations`, if it does not have all.
            selection: The model's selection stage. An earlier arm with the same pairs shares its stages.
        """
        launcher = self._settings.launcher
        for judge in self.judges:
            set_names = [name for name in judge.sets if translated_sets is None or name in translated_sets]
            if not set_names:
                continue
            line_count = self._sets.line_count if "probe" in set_names else 1  # other sets are small
            scorer = self._scorers[judge.name]
            earlier_stages = self._stages_by_judge_and_seed[judge.name, cell.seed]
            arguments = dict(sets=sets, translations=translations, set_names=set_names, scorer=scorer)
            stage = self._graph.add_stage(
                _assign_resources(JUDGE_TRANSLATIONS, self._settings.scorers[judge.name].gpu),
                f"{cell.direction} {cell.arm} seed{cell.seed} {judge.name}",
                dict(arguments, direction=self._direction),
                shard_count=launcher.compute_shard_count(
                    line_count, max(launcher.shard_lines, SEGMENTS_PER_CHUNK)
                ),
                link=RunLayout().get_cell_path(cell, format_link_name(judge.name)),
                digest_stage=selection,
                equivalence_candidates=earlier_stages,
            )
            earlier_stages.append(stage)

    def _describe_judge(self, name: str, settings: ScorerSettings) -> Judge:
        if settings.sets:
            set_names = [set_name for set_name in self.set_names if set_name in settings.sets]
        elif settings.scores_sentences and "probe" in self.set_names:
            set_names = ["probe"]
        else:
            set_names = list(filter(is_test_set, self.set_names))
        key = self._graph.key_serializer.serialize_value(self._scorers[name], KeyReferences())
        # A command's arguments may hold a credential, so only the digest covers them.
        source = Path(settings.command[0]).name if settings.command else getattr(settings, settings.kind)
        parts = {settings.kind: source, "label": settings.label, "threshold": settings.threshold}
        parts["digest"] = compute_value_digest(key)[:8]
        return Judge(
            name=name,
            sets=set_names,
            threshold=settings.threshold,
            higher_is_better=settings.better == "higher"
            if settings.better
            else not settings.scores_sentences,
            signature="|".join(f"{field}:{value}" for field, value in parts.items() if value is not None),
        )


def build_judge_records(
    settings: SweepSettings | EvaluateSettings, planners: Sequence[JudgePlanner]
) -> list[dict[str, object]]:
    """Return the value of `Manifest.judges`, given the planner of each direction.

    Raises:
        UserError: A judge names a set that no direction has.
    """
    all_set_names = _merge_names(planner.set_names for planner in planners)
    records = []
    for judges in zip(*(planner.judges for planner in planners), strict=True):
        name = judges[0].name
        for set_name in settings.scorers[name].sets:
            if set_name not in all_set_names:
                suggestion = format_suggestion(set_name, all_set_names)
                raise UserError(f"scorers.{name}.sets has {set_name}, which this run lacks.{suggestion}")
        records.append(to_record(replace(judges[0], sets=_merge_names(judge.sets for judge in judges))))
    return records


def _merge_names(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in groups for name in names))
