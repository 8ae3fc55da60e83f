"""`run_sweep` and `load_results`: a sweep, and the results table of any run."""

import logging
import os
from pathlib import Path
from typing import cast

import pandas as pd

from toxsieve.api.settings import compose_settings, convert_settings
from toxsieve.commands import COMMANDS
from toxsieve.commands.execution import run_command
from toxsieve.commands.run_types import open_run
from toxsieve.core.console import configure_logging
from toxsieve.errors import UserError
from toxsieve.experiments.settings import SweepSettings
from toxsieve.launch.manifest import RUN_RECORD_FILENAME
from toxsieve.launch.runner import resolve_output_directory

_RESULTS_FILENAME = "results.csv"
_TEXT_COLUMNS = ("run", "direction", "arm", "status", "faults", "same_as")
"""These are text even if every value looks like a number."""
_FORMULA_GUARD = r"^'(?=\s*[=+\-@]|[\t\r])"


def run_sweep(*overrides: str, **settings: object) -> pd.DataFrame:
    """Run `toxsieve sweep`, print its report, and return its results table.

    Finished stages are cached, so the same call resumes an interrupted sweep.

    Args:
        *overrides: Arguments as on the command line, such as `"model.updates=500"`. They take precedence.
        **settings: Keys and config group options, as in a config file: `experiment="demo"`, `seeds=[1, 2]`,
            `holdout={"test": 500}`.

    Returns:
        The table of `load_results`. It is empty after a dry run, or if the jobs were submitted to SLURM and
        have no report yet.

    Raises:
        UserError: A setting or an input is invalid.
        RuntimeError: A stage failed. Its cause has been logged.
    """
    if not logging.getLogger("toxsieve").hasHandlers():  # otherwise the caller has configured logging
        configure_logging()
    composed = cast("SweepSettings", compose_settings("sweep", convert_settings(settings), overrides))
    composed = resolve_output_directory(composed, composed.default_output_name)
    assert composed.out is not None
    if run_command(COMMANDS["sweep"], composed):
        raise RuntimeError(f"A stage failed. For its cause and log, run: toxsieve status out={composed.out}")
    if composed.dry_run or _find_results_file(composed.out) is None:
        return pd.DataFrame()
    return load_results(composed.out)


def load_results(output_directory: str | os.PathLike[str]) -> pd.DataFrame:
    """Return results.csv of a run or a joint report: for a sweep, a row for each direction, arm and seed.

    A value that was not measured is NaN. The table is that of the run's latest settings, which is in
    `partial/` while an earlier, complete table is kept.

    Raises:
        UserError: The directory has no results for those settings.
    """
    directory = Path(output_directory).expanduser()
    if (path := _find_results_file(directory)) is None:
        if (directory / RUN_RECORD_FILENAME).exists():
            raise UserError(
                f"The run in {directory} has no results yet. See: toxsieve status out={directory}"
            )
        raise UserError(
            f"{directory} has no {_RESULTS_FILENAME}. Expected the out= of a run or a joint report."
        )
    try:
        table = pd.read_csv(
            path, dtype=dict.fromkeys(_TEXT_COLUMNS, "str"), keep_default_na=False, na_values=[""]
        )
    except ValueError as error:
        raise UserError(
            f"{path} is damaged: {str(error).strip()}. Rebuild it with toxsieve report."
        ) from None
    return table.replace(_FORMULA_GUARD, "", regex=True)  # `write_table` adds it for spreadsheets


def _find_results_file(directory: Path) -> Path | None:
    subdirectory: str | None = ""
    if (directory / RUN_RECORD_FILENAME).exists():
        subdirectory = open_run(directory).open_report().find_plan_subdirectory()
    path = directory / (subdirectory or "") / _RESULTS_FILENAME
    return path if subdirectory is not None and path.is_file() else None
