"""Each directory of `input_cases/` is run through `filter`.

`expected` maps a dotted path in summary.json, or `file:PATH` under out/, to its value.
"""

import json
import re
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from toxsieve.cli import main

CASES_DIRECTORY = Path(__file__).with_name("input_cases")
REJECTED_CASES = {"tmx-no-seg", "tsv-header-only", "two-score-columns", "utf8-as-cp1252"}
"""These must stop with the message `or_error`. All others must give `expected`."""


def read_value(key):
    if key.startswith("file:"):
        return Path("out", key.removeprefix("file:")).read_text("utf-8")
    return reduce(getitem, key.split("."), json.loads(Path("out/summary.json").read_bytes()))


@pytest.mark.parametrize("name", sorted(path.name for path in CASES_DIRECTORY.iterdir()))
def test_input_case(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(CASES_DIRECTORY / name, tmp_path / name))
    case = json.loads(Path("case.json").read_bytes())
    exit_status = main([*case["arguments"], "workers=1"])
    message = capsys.readouterr().err
    if name in REJECTED_CASES:
        assert exit_status == 2 and re.search(case["or_error"], message)
    else:
        assert exit_status == 0, message
        assert {key: read_value(key) for key in case["expected"]} == case["expected"]
