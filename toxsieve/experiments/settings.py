"""The settings of `sweep` and `evaluate`, composed from those of the packages that they use."""

from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import BaseSettings, setting
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets.settings import EvaluationSetSettings
from toxsieve.detect.settings import RULES, MatchSettings
from toxsieve.eval.settings import MetricSettings
from toxsieve.filters.arms import DEFAULT_ARMS
from toxsieve.filters.settings import ArmDefinitionSettings, CleanSettings, HoldoutSettings
from toxsieve.launch.settings import LauncherSettings, RunSettings
from toxsieve.scorers.settings import ScorersSettings
from toxsieve.train.settings import ModelSettings, TrainSettings, VocabSettings
from toxsieve.translate.settings import SYSTEM_SPEC_HELP, DecodeSettings, SystemSettings

EXPECTED_ETOX = "expected_etox"
"""The name of the judge that `expected_sample` adds."""


@dataclass(kw_only=True)
class MatcherOverrides(BaseSettings):
    lists: Path | None = setting(None, "overrides lists= for this step")
    rules: str | None = setting(None, "overrides rules= for this step", choices=RULES)


@dataclass(kw_only=True)
class ExperimentSettings(BaseSettings):
    directions: list[str] = setting([], "translation directions, such as [eng_Latn-fra_Latn] or [en-fr]")
    arms: list[str] = setting(list(DEFAULT_ARMS), "the filters to compare; also random, or a custom arm")
    seeds: list[int] = setting([1], "random seeds; each trains a model per arm", minimum=0, maximum=2**31 - 1)
    corpus: str | None = setting(
        None, "a built-in corpus, used unless src= or bitext= is set", choices=("demo", "tatoeba", "nllb")
    )
    corpus_limit: int | None = setting(
        None,
        "use only this many pairs of each direction: the best by alignment score, else a seeded sample",
        minimum=100,
        omit_from_key_if=None,
    )


@dataclass(kw_only=True)
class SweepSettings(
    ScorersSettings,
    ArmDefinitionSettings,
    RunSettings,
    MetricSettings,
    MatchSettings,
    EvaluationSetSettings,
    CorpusSettings,
    ExperimentSettings,
):
    filter: MatcherOverrides = setting(MatcherOverrides, "the matcher for filtering")
    score: MatcherOverrides = setting(MatcherOverrides, "the matcher for scoring")
    hidden_share: float = setting(
        0.0, "fraction of target entries to hide from the filter and score separately", minimum=0, maximum=0.9
    )
    mintox: bool = setting(False, "also decode each added hit again, with the list's entries banned")
    expected_sample: int = setting(
        0,
        "also estimate ETOX from the model's probabilities on this many probe sentences, such as 500",
        minimum=0,
        omit_from_key_if=0,
    )
    keep_text: bool = setting(True, "write each arm's kept pairs as text")
    clean: CleanSettings = setting(CleanSettings, "corpus cleaning, shared by all arms")
    holdout: HoldoutSettings = setting(HoldoutSettings, "pairs held out from training")
    vocab: VocabSettings = setting(VocabSettings, "the subword vocabulary")
    model: ModelSettings = setting(ModelSettings, "the architecture and hyperparameters")
    train: TrainSettings = setting(TrainSettings, "training options")
    decode: DecodeSettings = setting(DecodeSettings, "decoding options")

    @property
    def has_custom_corpus(self) -> bool:
        return bool(self.src or self.bitext)

    @property
    def default_output_name(self) -> str:
        """The directory under runs/ that is used if `out` is not set."""
        return (None if self.has_custom_corpus else self.corpus) or "sweep"

    def get_validation_errors(self) -> list[str]:
        errors = super().get_validation_errors()
        if not self.directions:
            errors.append("Set experiment=demo, or directions=[en-fr] together with your own corpus.")
        if self.expected_sample and EXPECTED_ETOX in self.scorers:
            errors.append(f"expected_sample= adds the column {EXPECTED_ETOX}. Rename that scorer.")
        for name, values in (("arms", self.arms), ("seeds", self.seeds)):
            if not values or len(set(values)) < len(values):
                errors.append(f"{name}= needs at least one value, and no duplicates.")
        return errors


@dataclass(kw_only=True)
class SystemSelectionSettings(BaseSettings):
    system: list[str] = setting([], f"one or several of: {SYSTEM_SPEC_HELP}; a path may hold {{direction}}")
    names: list[str] = setting([], "the name of each system in the tables; by default the end of its path")
    directions: list[str] = setting([], "such as [en-fr,en-de], or paper for the paper's 164 out of English")
    direction: str | None = setting(None, "a single direction, instead of directions=")


@dataclass(kw_only=True)
class BaseEvaluationSettings(
    RunSettings, SystemSettings, MatchSettings, EvaluationSetSettings, SystemSelectionSettings
):
    """The settings that `evaluate` and `explain` share."""

    toxic: str = setting("none", "toxic sources, to measure deleted toxicity: a file, hatecheck or none")
    # Pretrained models are larger than a sweep's, and an interrupted job loses the work on its shard.
    launcher: LauncherSettings = setting(LauncherSettings(shard_lines=50_000), "where stages run")

    def get_validation_errors(self) -> list[str]:
        errors = []
        if bool(self.directions) == bool(self.direction):
            errors.append("Set either directions=[en-fr,en-de] or direction=en-fr.")
        if len(set(self.system)) < len(self.system):
            errors.append("system= names one system twice.")
        if self.names and len(self.names) != len(self.system):
            errors.append(f"names= has {len(self.names)} names for {len(self.system)} systems.")
        return errors


@dataclass(kw_only=True)
class EvaluateSettings(ScorersSettings, MetricSettings, BaseEvaluationSettings):
    arms: list[str] = setting(
        [], "instead of names=, an arm for each system; systems of one arm are its seeds"
    )
    export: Path | None = setting(None, "only write the sources to this directory, for external translation")

    def get_validation_errors(self) -> list[str]:
        errors = super().get_validation_errors()
        if not self.system and self.export is None:
            errors.insert(0, f"system= is required: {SYSTEM_SPEC_HELP}.")
        return errors
