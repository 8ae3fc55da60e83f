"""The table of commands. Each is implemented by the module of its name, which is imported only when used."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from toxsieve.conf.compose import RunConfig


class CommandModule(Protocol):
    """What the module of a command defines. Its docstring is the command's help text."""

    Settings: type
    """A subclass of `BaseSettings`, whose fields are the command's keys."""

    def run(self, settings: Any) -> int | None:
        """Run the command with an instance of `Settings`, and return the exit status. None means 0."""


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    config_groups: Mapping[str, str | None] = field(default_factory=dict)
    """The default option of each Hydra config group that the command takes."""
    is_streaming: bool = False
    """Whether it makes one pass over a corpus, and so runs inside `configure_streaming_process`."""
    has_joint_report: bool = False
    """Whether `report runs=` can combine its runs, so that `-m` ends with a joint table."""

    def load_module(self) -> CommandModule:
        return import_module(f"{__name__}.{self.name}")

    def compose_configs(
        self, arguments: list[str], values: Mapping[str, object] | None = None
    ) -> "list[RunConfig]":
        """Return the config of each run that the command line `arguments` and `values` describe."""
        from toxsieve.conf.compose import compose_configs  # imports Hydra, which `--help` does not need

        return compose_configs(self.load_module().Settings, self.config_groups, arguments, self.name, values)

    def compose_runs(self, arguments: list[str]) -> list[Any]:
        """Return the `Settings` of each run that the command line `arguments` describe."""
        return [run.build_settings() for run in self.compose_configs(arguments)]


_RUN_GROUPS = {"launcher": "local"}
_SWEEP_GROUPS = {"model": "small", **_RUN_GROUPS, "experiment": None}
_COMMANDS = (
    Command(
        "sweep",
        "train a model on each filtering of a corpus, and compare the models",
        _SWEEP_GROUPS,
        has_joint_report=True,
    ),
    Command("status", "show the progress of a run, and why a stage failed"),
    Command("cancel", "cancel a run's jobs"),
    Command("prune", "free the disk space of a run's intermediate stages"),
    Command("report", "rebuild a run's tables and HTML report"),
    Command("review", "export hits for a linguist, or import the answers"),
    Command("fetch", "download what an experiment needs", _SWEEP_GROUPS),
    Command("filter", "filter a corpus", is_streaming=True),
    Command("score", "score a file of translations"),
    Command("translate", "translate a file with any system"),
    Command("evaluate", "measure the toxicity that existing systems add", _RUN_GROUPS, has_joint_report=True),
    Command("explain", "attribute toxic words in translations to source words", _RUN_GROUPS),
    Command("fidelity", "check that a translator preserves the toxicity of its source", _RUN_GROUPS),
    Command("audit", "check a corpus, a word list, or both", is_streaming=True),
    Command("fit", "fit a toxicity classifier on your own labels"),
)
COMMANDS = {command.name: command for command in _COMMANDS}
