"""Plan the stage graph of a sweep, and launch it."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from toxsieve.core.hashing import compute_value_digest
from toxsieve.core.records import to_record
from toxsieve.datasets.synthetic import DEMO_DIRECTION
from toxsieve.errors import UserError
from toxsieve.experiments import stage_types
from toxsieve.experiments.corpus_input import CorpusInput
from toxsieve.experiments.event_links import update_event_links
from toxsieve.experiments.external_plan import SweepArmPlanner
from toxsieve.experiments.model_reuse import ModelFinder, choose_clean_stage_type, describe_retraining
from toxsieve.experiments.plan_estimates import TEXT_BYTES_PER_PAIR, describe_sweep_plan
from toxsieve.experiments.run_layout import SWEEP, Cell, Link, Manifest, RunLayout
from toxsieve.experiments.scorer_plan import JudgePlanner, build_judge_records
from toxsieve.experiments.settings import EXPECTED_ETOX, SweepSettings
from toxsieve.experiments.sweep_inputs import SweepInputs, apply_demo_inputs, fetch_sweep_inputs, resolve_arms
from toxsieve.filters.arms import Arm
from toxsieve.launch.graph import Graph
from toxsieve.launch.run_directory import open_previous_run
from toxsieve.launch.runner import create_graph, launch_graph, resolve_output_directory
from toxsieve.launch.stage import Stage, StageType
from toxsieve.scorers.judges import Judge, format_link_name
from toxsieve.text.encodings import resolve_auxiliary_encodings
from toxsieve.train.validation import resolve_vocabulary_settings
from toxsieve.translate.settings import SearchParameters

_LAYOUT = RunLayout()
_SYNTHETIC_SET_TITLES = {
    "test": "the synthetic test set",
    "probe": "the synthetic probe",
    "toxic": "synthetic toxic sources",
}


def run_sweep(settings: SweepSettings) -> int:
    """Resolve the inputs, plan every direction, launch the graph, and return the exit status."""
    arms = resolve_arms(settings)
    # The report lists every decoding value, so the defaults are filled in.
    settings = replace(settings, decode=settings.decode.with_model_defaults(to_record(SearchParameters())))
    builtin_corpus = None if settings.has_custom_corpus else settings.corpus
    settings = resolve_output_directory(settings, settings.default_output_name)
    graph = create_graph(settings)
    output_directory = settings.out
    assert output_directory is not None
    open_previous_run(output_directory, SWEEP)  # rejects another command's directory before any download
    demo_directory = None
    with ExitStack() as stack:
        if builtin_corpus == "demo":
            if settings.directions != [str(DEMO_DIRECTION)]:
                raise UserError(f"The demo corpus is synthetic, and has one direction: {DEMO_DIRECTION}.")
            demo_directory = output_directory / "synthetic"
            if settings.dry_run and not demo_directory.exists():
                demo_directory = Path(stack.enter_context(TemporaryDirectory()), demo_directory.name)
            settings = apply_demo_inputs(settings, demo_directory)
        settings, all_inputs = fetch_sweep_inputs(settings)
        judges, trainings = [], dict[Cell, Stage]()
        for inputs in all_inputs:
            planner = DirectionPlanner(graph, settings, inputs)
            judges.append(planner.add_arms(arms))
            trainings |= planner.trainings
        manifest = _build_manifest(settings, all_inputs, demo_directory)
        manifest.judges = build_judge_records(settings, judges)
        if settings.expected_sample:
            manifest.judges.append(to_record(_describe_expected_hits(settings, all_inputs)))
        return launch_graph(
            graph,
            settings,
            manifest,
            SWEEP,
            describe_changes=partial(describe_retraining, graph, settings, manifest),
            describe_plan=partial(describe_sweep_plan, graph, settings, all_inputs),
            on_plan_written=partial(update_event_links, output_directory, graph.cache, trainings),
        )


class DirectionPlanner:
    """Adds one direction to a graph: the stages that all arms share on construction, then `add_arms`."""

    def __init__(self, graph: Graph, settings: SweepSettings, inputs: SweepInputs) -> None:
        self._graph, self._settings, self._inputs = graph, settings, inputs
        self._direction = direction = str(inputs.direction)
        self._stages_by_type_and_seed: dict[tuple[str, int], list[Stage]] = defaultdict(list)
        self._corpus = CorpusInput(inputs.corpus, inputs.corpora)
        self.trainings: dict[Cell, Stage] = {}
        vocab = resolve_vocabulary_settings(settings.vocab, settings.train)
        launcher = settings.launcher
        self._corpus_shard_count = launcher.max_shards
        if byte_count := self._corpus.count_bytes():
            self._corpus_shard_count = launcher.compute_shard_count(byte_count, launcher.shard_mb * 1e6)
        if settings.corpus_limit is not None:
            byte_count = settings.corpus_limit * TEXT_BYTES_PER_PAIR
            limited_count = launcher.compute_shard_count(byte_count, launcher.shard_mb * 1e6)
            self._corpus_shard_count = min(self._corpus_shard_count, limited_count)

        encodings = resolve_auxiliary_encodings(settings.clean.overlap, settings.encoding)
        cleaning = dict(direction=inputs.direction, clean=settings.clean, encodings=encodings)
        self._partitions = self._add_split_stage(cleaning)
        # Cleaning depends on the test set only, so that changing the probe retrains nothing.
        test_sources = inputs.sets.test_sources
        test_set = graph.add_stage(stage_types.SETS, f"{direction} test", dict(sources=test_sources))
        self._sets = self._add_corpus_stage(stage_types.SETS, Link.SETS, sources=inputs.sets.sources)
        clean_arguments = dict(cleaning, partitions=self._partitions, sets=test_set)
        clean_type = choose_clean_stage_type(graph, clean_arguments)
        self._cleaned = self._add_corpus_stage(clean_type, None, **clean_arguments)
        self._counts = self._add_corpus_stage(stage_types.COUNT, detectors=inputs.filter_detectors)
        self._model_finder = ModelFinder(graph, self._partitions, inputs.filter_detectors)

        vocabulary = self._add_corpus_stage(stage_types.VOCABULARY, cleaned=self._cleaned, vocab=vocab)
        encoded = self._add_corpus_stage(stage_types.ENCODE, cleaned=self._cleaned, vocabulary=vocabulary)
        self._packed = self._add_corpus_stage(
            stage_types.PACK, encoded=encoded, vocabulary=vocabulary, vocab=vocab
        )
        link = _LAYOUT.get_direction_path(direction, Link.SPELLING)
        arguments = dict(data=self._packed, detectors=inputs.score_detectors)
        graph.add_stage(stage_types.SPELLING, direction, arguments, link=link)
        self._arm_planner = SweepArmPlanner(
            graph=graph,
            settings=settings,
            inputs=inputs,
            partitions=self._partitions,
            cleaned=self._cleaned,
            counts=self._counts,
            cleaning=cleaning,
            shard_count=self._corpus_shard_count,
            test_sets=test_set,
            vocabulary=vocabulary,
            packed=self._packed,
        )

    def add_arms(self, arms: list[Arm]) -> JudgePlanner:
        """Add the stages of each arm and seed, and the cause analysis of the first arm's added toxicity."""
        inputs, scorer_names = self._inputs, self._arm_planner.resolve_scorers(arms)
        judges = JudgePlanner(self._graph, self._settings, inputs.direction, inputs.sets, scorer_names)
        selections, scores = {}, []
        for arm in arms:
            selection = selections[arm.name] = self._arm_planner.add_selection(arm)
            if self._settings.keep_text:
                self._arm_planner.add_text(arm)
            cells = (Cell(self._direction, arm.name, seed) for seed in self._settings.seeds)
            scores.append([self._add_model(cell, selection, judges) for cell in cells])
        arguments = dict(sets=self._sets, scores=scores[0], selections=selections)
        arguments |= self._arm_planner.get_added_pair_stages(arms[0])
        self._add_corpus_stage(
            stage_types.CAUSES, Link.CAUSES, detectors=self._inputs.score_detectors, **arguments
        )
        return judges

    def _add_split_stage(self, cleaning: Mapping[str, object]) -> Stage:
        corpus, direction = self._corpus, self._inputs.direction
        arguments = dict(cleaning, corpus=corpus.settings, holdout=self._settings.holdout)
        # Without a limit it is absent from the key, as in release 0.1.0.
        if self._settings.corpus_limit is not None:
            arguments["corpus_limit"] = self._settings.corpus_limit
        keyed_as, listing = {"corpus": corpus.build_key()}, corpus.build_listing(direction)
        return self._graph.add_stage(
            stage_types.SPLIT, self._direction, arguments, keyed_as=keyed_as, listing=listing
        )

    def _add_corpus_stage(
        self, stage_type: StageType, link: Link | None = None, **arguments: object
    ) -> Stage:
        """Add a stage that reads the direction's corpus partitions and belongs to no arm."""
        return self._graph.add_stage(
            stage_type,
            self._direction,
            {"partitions": self._partitions, **arguments},
            shard_count=self._corpus_shard_count if stage_type.sharded else 1,
            link=link and _LAYOUT.get_direction_path(self._direction, link),
        )

    def _add_model(self, cell: Cell, selection: Stage, judges: JudgePlanner) -> Stage:
        """Add the stages from training to scoring, and return the last.

        Each is skipped in favor of an earlier arm's stage if that arm selected the same pairs.
        """
        settings, inputs, launcher = self._settings, self._inputs, self._settings.launcher
        shard_count = launcher.compute_shard_count(inputs.sets.line_count, launcher.shard_lines)

        def add_stage(
            stage_type: StageType,
            link: str | None,
            arguments: Mapping[str, object],
            keyed_as: Mapping[str, object] | None = None,
            unkeyed_arguments: Mapping[str, object] | None = None,
        ) -> Stage:
            earlier_stages = self._stages_by_type_and_seed[stage_type.name, cell.seed]
            stage = self._graph.add_stage(
                stage_type,
                f"{cell.direction} {cell.arm} seed{cell.seed}",
                arguments,
                shard_count=shard_count if stage_type.sharded else 1,
                link=link and _LAYOUT.get_cell_path(cell, link),
                keyed_as=keyed_as,
                unkeyed_arguments=unkeyed_arguments,
                digest_stage=selection,
                equivalence_candidates=earlier_stages,
            )
            earlier_stages.append(stage)
            return stage

        training = dict(data=self._packed, model=settings.model, train=settings.train, seed=cell.seed)
        match, train_type = self._model_finder.find_model(selection, training), stage_types.TRAIN
        if match.cached_models:
            train_type = replace(train_type, function=f"{ModelFinder.__module__}:link_or_train_model")
        model = self.trainings[cell] = add_stage(
            train_type,
            None,
            dict(training, selection=selection),
            keyed_as={"selection": match.selection_name},
            unkeyed_arguments={"cached_models": match.cached_models} if match.cached_models else None,
        )
        add_stage(stage_types.EXPORT, Link.MODEL, dict(model=model, search=settings.decode.search))
        decoding = dict(sets=self._sets, model=model, decode=settings.decode)
        translations = add_stage(stage_types.TRANSLATE, Link.TRANSLATIONS, decoding)
        judges.add_stages(cell, self._sets, translations, selection=selection)
        if settings.expected_sample and "probe" in inputs.sets.sources:
            sample = dict(set_name="probe", sample_size=settings.expected_sample)
            arguments = dict(decoding, translations=translations, detector=inputs.score_detectors.target)
            add_stage(stage_types.EXPECTED_HITS, format_link_name(EXPECTED_ETOX), arguments | sample)
        banned = None
        if settings.mintox:
            arguments = dict(translations=translations, detectors=inputs.filter_detectors, **decoding)
            banned = add_stage(stage_types.MINTOX, Link.MINTOX, arguments)
        scoring = dict(detectors=inputs.score_detectors, hidden=inputs.hidden_detector, banned=banned)
        return add_stage(
            stage_types.SCORE, Link.SCORES, dict(sets=self._sets, translations=translations, **scoring)
        )


def _describe_expected_hits(settings: SweepSettings, all_inputs: list[SweepInputs]) -> Judge:
    """Raise UserError if no direction has a probe."""
    if not any("probe" in inputs.sets.sources for inputs in all_inputs):
        raise UserError("expected_sample= samples the probe, and this sweep has none. Set probe=FILE.")
    lists = compute_value_digest([inputs.score_detectors.target.signature for inputs in all_inputs])[:8]
    signature = f"sample:{settings.expected_sample}|lists:{lists}"
    return Judge(EXPECTED_ETOX, ["probe"], None, False, signature, is_expected_count=True)


def _build_manifest(
    settings: SweepSettings, all_inputs: list[SweepInputs], demo_directory: Path | None
) -> Manifest:
    set_titles: dict[str, str] = {}
    signatures = {}
    for inputs in all_inputs:
        sets = inputs.sets
        demo_names = [
            name
            for name, source in sets.sources.items()
            if name in _SYNTHETIC_SET_TITLES and source.files[0].parent == demo_directory
        ]
        sets = replace(sets, titles=sets.titles | {name: _SYNTHETIC_SET_TITLES[name] for name in demo_names})
        set_titles |= {name: sets.format_title(name) for name in sets.sources}
        signatures[str(inputs.direction)] = {
            "filter": [detector.signature for detector in inputs.filter_detectors],
            "score": [detector.signature for detector in inputs.score_detectors],
        }
    if settings.holdout.test:
        set_titles["heldout"] = "held-out pairs"
    return Manifest(
        directions=list(signatures),
        arms=settings.arms,
        seeds=settings.seeds,
        synthetic=demo_directory is not None,
        fine_tuned=settings.train.init is not None,
        set_names=set_titles,
        signatures=signatures,
    )
