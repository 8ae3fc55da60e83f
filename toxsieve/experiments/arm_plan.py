"""Plan each arm's selection in one direction of a sweep, and the column and count stages that it reads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from toxsieve.corpus.column_values import ColumnRequest
from toxsieve.corpus.loading import check_columns
from toxsieve.detect.detector import DetectorLoader
from toxsieve.errors import UserError
from toxsieve.experiments import stage_types
from toxsieve.experiments.run_layout import Link, RunLayout
from toxsieve.experiments.scorer_plan import ColumnPlanner
from toxsieve.experiments.settings import SweepSettings
from toxsieve.experiments.sweep_inputs import SweepInputs
from toxsieve.filters.arms import COUNT_COLUMNS, Arm, override_matcher
from toxsieve.filters.selection import build_column_request
from toxsieve.filters.user_functions import UserFunction
from toxsieve.launch.graph import Graph
from toxsieve.launch.stage import Stage, StageType, declare_keys
from toxsieve.text.encodings import resolve_auxiliary_encodings

COLUMNS = StageType(
    "columns",
    "toxsieve.filters.column_stages:extract_columns",
    keys=declare_keys("partitions", "request", "corpus"),
)


@dataclass(kw_only=True)
class ArmPlanner:
    """Adds selections to `graph`. The stages are those that all arms of the direction share."""

    graph: Graph
    settings: SweepSettings
    inputs: SweepInputs
    partitions: Stage
    cleaned: Stage
    counts: Stage
    cleaning: Mapping[str, object]
    """The arguments `direction`, `clean` and `encodings` of the split stage."""
    shard_count: int
    _selections: dict[str, Stage] = field(default_factory=dict)
    _column_stages: dict[ColumnRequest, Stage] = field(default_factory=dict)
    _scorer_planner: ColumnPlanner = field(init=False)

    def resolve_scorers(self, arms: Sequence[Arm]) -> set[str]:
        """Resolve the scorers that `arms` read, and return their names. It must precede `add_selection`."""
        self._scorer_planner = ColumnPlanner(
            self.graph,
            self.settings,
            self.inputs.direction,
            self.inputs.corpora,
            arms,
            partitions=self.partitions,
            cleaned=self.cleaned,
            counts=self.counts,
            add_corpus_columns=self.add_corpus_columns,
        )
        return self._scorer_planner.scorers.used_names

    def add_selection(self, arm: Arm) -> Stage:
        """Add the select stage of `arm`, which depends only on the columns that the arm reads.

        Raises:
            UserError: The corpus lacks one of those columns, or a job could not import the arm's function.
        """
        if arm.name not in self._selections:
            self._selections[arm.name] = self._add_select_stage(arm)
        return self._selections[arm.name]

    def add_corpus_columns(self, names: Iterable[str]) -> Stage | None:
        """Add the stage with the numeric columns `names`, except the counts. Return None if none remain."""
        return self._add_column_stage(ColumnRequest(frozenset(names)) - COUNT_COLUMNS)

    def _add_select_stage(self, arm: Arm) -> Stage:
        if isinstance(arm.function, UserFunction):
            arm.function.require_source()
        # An arm that reads no hit counts must not depend on the word lists, or they would invalidate it.
        counts = self._add_count_stage(arm) if arm.needs_counts else None
        arguments: dict[str, object] = dict(
            partitions=self.partitions, cleaned=self.cleaned, counts=counts, arm=arm
        )
        if arm.size_of is not None:
            arguments["reference"] = self.add_selection(arm.size_of)
        scorer_stages = self._scorer_planner.add_stages(arm)
        corpus_stage = self._add_column_stage(build_column_request(arm) - scorer_stages.keys())
        if column_stages := [*filter(None, [corpus_stage]), *scorer_stages.values()]:
            arguments["columns"] = column_stages
        direction, is_trained = str(self.inputs.direction), arm.name in self.settings.arms
        link = RunLayout().get_arm_path(direction, arm.name, Link.SELECTION) if is_trained else None
        return self.graph.add_stage(stage_types.SELECT, f"{direction} {arm.name}", arguments, link=link)

    def _add_count_stage(self, arm: Arm) -> Stage:
        """Return the count stage of the word lists of `arm`."""
        if not arm.matcher:
            return self.counts
        settings, direction = self.settings, self.inputs.direction
        if settings.hidden_share:
            raise UserError(
                f"hidden_share hides entries of the shared word lists, but {arm.name} has its own."
            )
        shared = {key: value for key, value in vars(settings.filter).items() if value is not None}
        loader = DetectorLoader(override_matcher(settings, {**shared, **arm.matcher}), settings.data)
        arguments = dict(partitions=self.partitions, detectors=loader.load_pair(direction))
        return self.graph.add_stage(
            stage_types.COUNT, f"{direction} {arm.name}", arguments, shard_count=self.shard_count
        )

    def _add_column_stage(self, request: ColumnRequest) -> Stage | None:
        if not request or request in self._column_stages:
            return self._column_stages.get(request)
        corpora = self.inputs.corpora
        if corpora:  # a dry run may not have downloaded them
            check_columns(corpora, self.inputs.direction, request)
        # The split's key has the reader's settings. The files are repeated so that the job verifies them.
        corpus_key: list[object] = []
        for corpus in corpora:
            side_files = {name: path for name, path in corpus.side_files.items() if name in request}
            encodings = resolve_auxiliary_encodings(list(side_files.values()), self.settings.encoding)
            corpus_key.append((corpus.files, side_files, encodings))
        self._column_stages[request] = self.graph.add_stage(
            COLUMNS,
            f"{self.inputs.direction} {'all' if request.includes_all else ','.join(sorted(request.names))}",
            dict(partitions=self.partitions, request=request, corpus=self.inputs.corpus),
            keyed_as={"corpus": corpus_key},
            unkeyed_arguments=dict(self.cleaning, corpus_limit=self.settings.corpus_limit),
        )
        return self._column_stages[request]
