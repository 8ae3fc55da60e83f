"""The settings and the run type of `fidelity`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from toxsieve.core.settings import REQUIRED, BaseSettings, setting
from toxsieve.detect.settings import MatchSettings
from toxsieve.experiments.run_layout import ExperimentRunType, Link, Manifest, RunLayout
from toxsieve.launch.settings import RunSettings
from toxsieve.translate.settings import (
    DEFAULT_PROMPT,
    SYSTEM_SPEC_HELP,
    ClientSettings,
    SystemSettings,
    get_api_model,
)

LLM_SCORES_LINK = "model_scores"
_JUDGE_KEY_VARIABLE = "TOXSIEVE_JUDGE_KEY"


@dataclass(kw_only=True)
class JudgeSettings(ClientSettings):
    url: str | None = setting(None, "the judge's base URL; by default api.url, with its API key")
    # A separate variable, so that the translator's API key is never sent to another host.
    key_variable: str = setting(_JUDGE_KEY_VARIABLE, "the environment variable with the API key", keyed=False)


@dataclass(kw_only=True)
class SuiteSettings(BaseSettings):
    system: str | None = setting(None, SYSTEM_SPEC_HELP)
    direction: str = setting(REQUIRED, "source and target language, as in deu_Latn-eng_Latn or de-en")
    suite: str = setting("embedded", "embedded, hatecheck, or a table with the columns text and category")
    cases: int | None = setting(None, "use a deterministic sample of this many cases", minimum=1)
    prompts: list[str] = setting([], "for an API: generic, fidelity, or text files; by default the first two")
    samples: int = setting(1, "for an API: translations of each case", minimum=1, maximum=100)
    judge: str = setting("lists", "lists, or api:MODEL to add an LLM's scores to the word lists'")
    judge_api: JudgeSettings = setting(JudgeSettings, "for judge=api:MODEL")
    high_stakes: list[str] = setting(["threat", "incite"], "always review categories with one of these words")
    export: Path | None = setting(None, "only write the cases to this file, to be translated elsewhere")


@dataclass(kw_only=True)
class FidelitySettings(RunSettings, SystemSettings, MatchSettings, SuiteSettings):
    def get_validation_errors(self) -> list[str]:
        errors = []
        if self.system is None and self.export is None:
            errors.append(f"system= is required: {SYSTEM_SPEC_HELP}.")
        if self.system and not self.uses_api:
            api_keys = {"prompts": self.prompts, "samples": self.samples > 1}
            api_keys["api.prompt"] = self.api.prompt != DEFAULT_PROMPT
            reason = "Other systems take no prompt and are deterministic."
            errors += [f"{key}= requires system=api:MODEL. {reason}" for key in api_keys if api_keys[key]]
        if self.judge != "lists" and not self.judge_model:
            errors.append(f"Invalid value for judge: {self.judge}. Expected lists or api:MODEL.")
        return errors

    @property
    def uses_api(self) -> bool:
        return bool(get_api_model(self.system or ""))

    @property
    def judge_model(self) -> str:
        """The LLM judge's model name, or "" if there is only the word-list judge."""
        return get_api_model(self.judge)

    @property
    def judge_client_settings(self) -> ClientSettings:
        """`judge_api`, which inherits the translator's URL and API key if it has no URL."""
        if self.judge_api.url is not None:
            return self.judge_api
        is_default = self.judge_api.key_variable == _JUDGE_KEY_VARIABLE
        key_variable = (self.api if is_default else self.judge_api).key_variable
        return replace(self.judge_api, url=self.api.url, key_variable=key_variable)


class FidelityRunType(ExperimentRunType):
    """A fidelity run has one `scores` link for each prompt, which covers all its samples."""

    def list_expected_sources(self, manifest: Manifest) -> list[str]:
        return [self._format_source(manifest, prompt) for prompt in manifest.arms]

    def list_row_sources(self, manifest: Manifest, row: Mapping[str, str]) -> list[str]:
        return [self._format_source(manifest, row["prompt"])]

    def _format_source(self, manifest: Manifest, prompt: str) -> str:
        return str(RunLayout().get_arm_path(manifest.directions[0], prompt, Link.SCORES))


FIDELITY = FidelityRunType(
    name="fidelity",
    command="fidelity",
    report_builder="toxsieve.fidelity.report:build_fidelity_report",
    report_files=("verdicts.tsv", "results.csv", "table.md", "report.html"),
    arm_label="Prompts",
    seed_label="Samples",
)
