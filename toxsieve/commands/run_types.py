"""The table of run types, for the commands that take the directory of any run."""

from pathlib import Path

from toxsieve.errors import UserError
from toxsieve.experiments.run_layout import EVALUATE, SWEEP, Manifest, read_run_command
from toxsieve.explain.settings import EXPLAIN
from toxsieve.fidelity.settings import FIDELITY
from toxsieve.launch.manifest import RUN_RECORD_FILENAME
from toxsieve.launch.report_directory import RunType
from toxsieve.launch.run_directory import RunDirectory

RUN_TYPES = {run_type.command: run_type for run_type in (SWEEP, EVALUATE, EXPLAIN, FIDELITY)}


def find_run_type(output_directory: Path) -> RunType:
    """Return the type of the run in `output_directory`, which may be a copy without stages.json.

    Raises:
        UserError: The directory has no manifest, or names an unknown run type.
    """
    command = Manifest.read(output_directory).kind
    if (output_directory / RUN_RECORD_FILENAME).exists():
        command = read_run_command(output_directory)
    elif command == EVALUATE.command and (output_directory / EXPLAIN.report_files[-1]).exists():
        command = EXPLAIN.command  # it writes the manifest of an evaluation
    return _get_run_type(command, output_directory)


def open_run(output_directory: Path) -> RunDirectory:
    """Return the run in `output_directory`. Raise UserError if it has no valid stages.json."""
    run_type = _get_run_type(read_run_command(output_directory), output_directory)
    return RunDirectory.open(output_directory, run_type)


def _get_run_type(command: str, output_directory: Path) -> RunType:
    # The directory may be untrusted, so it only selects from this table and never names code to run.
    if command not in RUN_TYPES:
        raise UserError(f"{output_directory} names {command}, which is not a run type of this toxsieve.")
    return RUN_TYPES[command]
