"""Running a documented command in a shell, and reading its output files.

A pattern is a regular expression that matches one documented command. Every command is matched either in
a test's `@runs_commands`, or in a test module's `NOT_RUN`, which maps what is lacking to a list of patterns.
"""

import csv
import functools
import json
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from tests.manual import find_command

RUN_PATTERNS = set()
# With one test set and one cache, the sweeps share a model.
TINY_SETTINGS = (
    "model=tiny model.updates=2 train.validations=1 arms=[baseline] seeds=[1] "
    "test.src=test.en test.ref=test.fr cache=stages"
)


def runs_commands(**patterns):
    """Pass a test the patterns of the commands that it runs, and register them."""
    RUN_PATTERNS.update(patterns.values())
    return pytest.mark.parametrize(list(patterns), [list(patterns.values())], ids=[""])


@functools.cache
def run_shell(pattern, overrides="", server=None):
    """Run a documented command once, and return its standard output. `server` replaces its API URL."""
    line = f"{find_command(pattern)} {overrides}"
    if server:
        line = re.sub(r"http://\S+", server, line)
    assert server or "://" not in line
    process = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", line], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert process.returncode == 0, f"{line}\n{process.stderr}"
    return process.stdout


def read_lines(path):
    return Path(path).read_text("utf-8").splitlines()


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_rows(path, separator=","):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=separator))


def has_files(out, *names):
    return all(Path(out, name).stat().st_size for name in names)


def fill_review_sheet(sheet, answer):
    return pd.DataFrame(read_rows(sheet)).assign(answer=answer)
