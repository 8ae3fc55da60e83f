import csv
from dataclasses import dataclass
from pathlib import Path

import pytest

# The suggested settings are tested by running `filter`, so its fixtures are shared.
from tests.filters.conftest import lists_directory, run_filter, small_blocks, write_tsv  # noqa: F401
from toxsieve.cli import main
from toxsieve.core.filesystem import read_json


@dataclass
class AuditResult:
    out: Path
    exit_code: int
    stdout: str
    stderr: str

    @property
    def summary(self):
        assert self.exit_code == 0, self.stderr
        return read_json(self.out / "audit.json")

    @property
    def labels(self):
        return [row["label"] for row in self.read_rows()]

    def read_rows(self, name="pairs.tsv"):
        assert self.exit_code == 0, self.stderr
        with (self.out / name).open(encoding="utf-8", newline="") as stream:
            return list(csv.DictReader(stream, delimiter="\t"))


@pytest.fixture
def run_audit(tmp_path, capsys):
    """Run `audit` in this process. It has no public data unless the arguments include `data=`."""

    def run_command(*arguments, out="audit"):
        exit_code = main(["audit", f"data={tmp_path / 'absent'}", f"out={tmp_path / out}", *arguments])
        return AuditResult(tmp_path / out, exit_code, *capsys.readouterr())

    return run_command
