"""A scorer in another process, which reads JSON lines and prints one number for each."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Annotated

import numpy as np

from toxsieve.core.records import Stored
from toxsieve.core.source_files import list_source_files
from toxsieve.errors import UserError
from toxsieve.scorers.base import Scorer, Segment

_PR_SET_PDEATHSIG = 1  # from linux/prctl.h


@dataclass(frozen=True, kw_only=True)
class CommandScorer(Scorer):
    """Starts `arguments` once for each batch, without a shell."""

    arguments: Annotated[list[str], Stored("command")]
    files: Annotated[list[Path], Stored("files")]
    """The files that the arguments name, such as a script. Their content is in the cache key."""

    def score_batch(self, segments: Sequence[Segment]) -> np.ndarray:
        # JSON's ASCII escapes make the input independent of the command's locale and line splitting.
        request = "".join(f"{json.dumps(segment.to_fields())}\n" for segment in segments).encode()
        # A job sets PYTHONSAFEPATH for itself. It would stop a script from importing its sibling modules.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONSAFEPATH"}
        # Otherwise the command would outlive a killed job, and keep its GPU until the end of the batch.
        exit_with_parent = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL)
        try:
            process = subprocess.run(
                self.arguments,
                input=request,
                stdout=subprocess.PIPE,
                env=environment,
                preexec_fn=exit_with_parent,
            )
        except OSError as error:
            raise UserError(f"{self.key} cannot start {self.arguments[0]}: {error.strerror}.") from None
        if status := process.returncode:
            cause = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            raise UserError(f"{self.key} {cause}. Its standard error precedes this message in the log.")
        lines = process.stdout.decode("utf-8-sig", "replace").rstrip().splitlines()
        return np.array([self._parse_value(line, number) for number, line in enumerate(lines, 1)])

    def _parse_value(self, line: str, line_number: int) -> float:
        try:
            return float(line)
        except ValueError:
            raise UserError(
                f"{self.key} printed {line[:80]!r} on line {line_number:,}. Expected one number per line "
                "on standard output, or nan. Other output must go to standard error."
            ) from None


def resolve_command(key: str, command: Sequence[str]) -> tuple[list[str], list[Path]]:
    """Return `command` with `~` expanded, and the files that it names.

    Those include the local modules that a Python script, or the module after `-m`, imports.

    Raises:
        UserError: The program is not an executable file.
    """
    program, *others = arguments = [os.path.expanduser(argument) for argument in command]
    if shutil.which(program) is None:
        hint = " It is a list of arguments, not a shell line: write [python,score.py]." * (" " in program)
        raise UserError(f"{key} starts with {program!r}, which is not an executable file.{hint}")
    # A program without a slash is found in PATH, not in the working directory.
    candidates = arguments if os.sep in program else others
    files = [Path(argument).absolute() for argument in candidates if os.path.isfile(argument)]
    sources = [list_source_files(path, "__main__", path.parent) for path in files]
    for name in (name for flag, name in pairwise(arguments) if flag == "-m"):
        base = Path.cwd().joinpath(*name.split("."))
        modules = {Path(f"{base}.py"): name, base / "__main__.py": f"{name}.__main__"}
        sources += [list_source_files(k, v, Path.cwd()) for k, v in modules.items() if os.path.isfile(k)]
    return arguments, list(dict.fromkeys(chain(*sources)))
