"""Plan the stages of an arm that has its own corpus. No other arm's stage depends on them.

    match ─ clean ─ encode ─ select

`match` reads the split and clean stages of the main corpus, and `select` reads its pack stage.
"""

from dataclasses import dataclass, field

from toxsieve.experiments import stage_types
from toxsieve.experiments.arm_plan import ArmPlanner
from toxsieve.experiments.corpus_input import CorpusInput
from toxsieve.experiments.run_layout import Link, RunLayout
from toxsieve.filters.arms import Arm
from toxsieve.launch.stage import Stage


@dataclass(kw_only=True)
class SweepArmPlanner(ArmPlanner):
    """An `ArmPlanner` that also plans external arms, and each arm's text."""

    test_sets: Stage
    vocabulary: Stage
    packed: Stage
    _added_pair_stages: dict[str, dict[str, Stage]] = field(default_factory=dict)
    """By external arm: the arguments `matched` and `added_cleaned` of its later stages."""

    def add_text(self, arm: Arm) -> None:
        """Add the stage that writes the pairs of `arm` as text."""
        direction, selection = self.inputs.direction, self.add_selection(arm)
        arguments = dict(partitions=self.partitions, selection=selection, direction=direction)
        self.graph.add_stage(
            stage_types.TEXT if arm.corpus is None else stage_types.EXTERNAL_TEXT,
            f"{direction} {arm.name}",
            arguments | self.get_added_pair_stages(arm),
            link=RunLayout().get_arm_path(direction, arm.name, Link.TEXT),
        )

    def get_added_pair_stages(self, arm: Arm) -> dict[str, Stage]:
        """Return `matched` and `added_cleaned` of a planned external arm, or nothing for any other arm."""
        return self._added_pair_stages.get(arm.name, {})

    def _add_select_stage(self, arm: Arm) -> Stage:
        if arm.corpus is None:
            return super()._add_select_stage(arm)
        graph, direction, launcher = self.graph, self.inputs.direction, self.settings.launcher
        label, corpus = f"{direction} {arm.name}", self.inputs.external_corpora[arm.name]
        shard_count = launcher.compute_shard_count(corpus.count_bytes(), launcher.shard_mb * 1e6)
        matched = self._add_match_stage(label, corpus)
        cleaning = dict(self.cleaning, partitions=matched, sets=self.test_sets)
        cleaned = graph.add_stage(stage_types.CLEAN, label, cleaning, shard_count=shard_count)
        encoding = dict(partitions=matched, cleaned=cleaned, vocabulary=self.vocabulary)
        encoded = graph.add_stage(stage_types.ENCODE, label, encoding, shard_count=shard_count)
        stages = self._added_pair_stages[arm.name] = dict(matched=matched, added_cleaned=cleaned)
        arguments = dict(stages, partitions=self.partitions, added_encoded=encoded, data=self.packed, arm=arm)
        is_trained = arm.name in self.settings.arms
        link = RunLayout().get_arm_path(direction, arm.name, Link.SELECTION) if is_trained else None
        return graph.add_stage(stage_types.EXTERNAL_SELECT, label, arguments, link=link)

    def _add_match_stage(self, label: str, corpus: CorpusInput) -> Stage:
        settings = corpus.settings
        arguments = dict(self.cleaning, corpus=settings, partitions=self.partitions, cleaned=self.cleaned)
        # Other keys have these two settings only where they change the pairs that release 0.1.0 read.
        keyed_as: dict[str, object] = {
            "corpus": [corpus.build_key(), settings.declared_languages, settings.ragged_rows]
        }
        if self.settings.corpus_limit is not None:
            arguments["unlimited_corpus"] = self.inputs.corpus
            keyed_as["unlimited_corpus"] = CorpusInput(self.inputs.corpus, self.inputs.corpora).build_key()
        listing = corpus.build_listing(self.inputs.direction)
        return self.graph.add_stage(stage_types.MATCH, label, arguments, keyed_as=keyed_as, listing=listing)
