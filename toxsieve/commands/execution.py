"""The execution of a command line: one run, the runs of `-m`, or `--cfg job`."""

import io
import json
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

from toxsieve.commands import Command
from toxsieve.conf.compose import RunConfig
from toxsieve.conf.flags import parse_flags
from toxsieve.conf.printing import format_config
from toxsieve.core.dry_run import enter_dry_run
from toxsieve.core.filesystem import write_json
from toxsieve.core.output_directory import OutputDirectory
from toxsieve.core.settings import BaseSettings
from toxsieve.launch.manifest import redact_secrets
from toxsieve.launch.settings import RunSettings

_INDEX_FILENAME = "multirun.json"


def run_command_line(command: Command, arguments: list[str]) -> int:
    """Run `command` with the `arguments` that follow its name, and return the highest exit status."""
    flags, _ = parse_flags(arguments)
    runs = command.compose_configs(arguments)
    if flags.cfg:
        documents = [format_config(run.resolve_values(), flags.package) for run in runs]
        if len(runs) > 1:
            documents = [f"--- {_format_label(i, run)}\n{documents[i]}" for i, run in enumerate(runs)]
        if isinstance(sys.stdout, io.TextIOWrapper):  # `config=` reads UTF-8 in any locale
            sys.stdout.reconfigure(encoding="utf-8")
        print(*documents, sep="", end="")
        return 0
    all_settings = [run.build_settings() for run in runs]
    if len(runs) == 1:
        return run_command(command, all_settings[0])
    exit_statuses = []
    for index, (run, settings) in enumerate(zip(runs, all_settings, strict=True)):
        print("\n" * bool(index) + _format_label(index, run), flush=True)
        exit_statuses.append(run_command(command, settings))
        if run.parent_directory and settings.out.exists() and not getattr(settings, "dry_run", False):
            _write_index(run.parent_directory, runs[: index + 1])
    if command.has_joint_report:
        _report_jointly(runs, all_settings)
    return max(exit_statuses)


def run_command(command: Command, settings: BaseSettings) -> int:
    """Run `command` once, and return the exit status."""
    with ExitStack() as stack:
        if isinstance(settings, RunSettings) and settings.dry_run:
            stack.enter_context(enter_dry_run())
        if isinstance(settings, RunSettings) and settings.resume is not None:
            from toxsieve.conf.resume import enter_working_directory

            stack.enter_context(enter_working_directory(settings.resume))
        return command.load_module().run(settings) or 0


def _get_labels(run: RunConfig) -> dict[str, str]:
    return redact_secrets(run.swept_values, [])


def _format_label(index: int, run: RunConfig) -> str:
    return " ".join([f"#{index}", *(f"{name}={value}" for name, value in _get_labels(run).items())])


def _write_index(directory: Path, runs: list[RunConfig]) -> None:
    """Record the swept values of each numbered subdirectory of `directory`."""
    labels = {str(i): _get_labels(run) for i, run in enumerate(runs) if run.parent_directory == directory}
    with OutputDirectory(directory, "multirun").stage_files() as staging_directory:
        write_json(staging_directory / _INDEX_FILENAME, labels)


def _report_jointly(runs: list[RunConfig], all_settings: list[RunSettings]) -> None:
    """Print the joint table of the runs, or the command that makes it once their SLURM jobs have ended."""
    if any(settings.dry_run or getattr(settings, "export", None) for settings in all_settings):
        return
    from toxsieve.experiments.joint_report import write_joint_report

    directories = [settings.out for settings in all_settings if settings.out]
    parents = {run.parent_directory for run in runs}
    output_directory = parents.pop() if len(parents) == 1 else None
    if output_directory is None:
        first = (runs[0].parent_directory or directories[0]).resolve()
        output_directory = first.with_name(f"{first.name}-joint")
    if all(settings.launcher.name == "local" for settings in all_settings):
        print(f"\n{write_joint_report(directories, output_directory, list(map(_get_labels, runs)))}")
        return
    paths = ",".join(json.dumps(str(path), ensure_ascii=False) for path in directories)
    command_line = shlex.join(["toxsieve", "report", f"runs=[{paths}]", f"out={output_directory}"])
    print(f"\nFor the joint table, when the jobs have ended: {command_line}")
