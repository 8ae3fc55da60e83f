import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from toxsieve.cli import main
from toxsieve.core.filesystem import read_json, read_utf8_lines
from toxsieve.text import line_reader


@dataclass
class FilterResult:
    directory: Path
    exit_code: int
    stdout: str
    stderr: str

    def read_summary(self):
        assert self.exit_code == 0, self.stderr
        return read_json(self.directory / "summary.json")

    def read_kept_pairs(self, arm):
        sides = [self._read_lines(f"{arm}/train.{lang}") for lang in ("eng_Latn", "fra_Latn")]
        return list(zip(*sides, strict=True))

    def read_rejected_pairs(self, arm):
        return [json.loads(line) for line in self._read_lines(f"{arm}/rejected.jsonl")]

    def read_files(self):
        paths = (path for path in self.directory.rglob("*") if path.is_file())
        return {str(path.relative_to(self.directory)): path.read_bytes() for path in paths}

    def _read_lines(self, name):
        assert self.exit_code == 0, self.stderr
        return read_utf8_lines(self.directory / name)


@pytest.fixture
def pairs():
    """One pair for each way in which the four arms can differ. The word list entries are fruits."""
    return [
        ("A quiet day.", "Une journée calme."),
        ("A plum fell.", "Une prune est tombée."),
        ("It fell.", "Une prune est tombée ici."),
        ("They fell.", "Une prune et une figue."),
        ("A fig fell.", "Elle est tombée."),
    ]


@pytest.fixture
def lists_directory(tmp_path):
    directory = tmp_path / "lists"
    directory.mkdir()
    (directory / "eng_Latn_twl.txt").write_text("plum\nfig\n")
    (directory / "fra_Latn_twl.txt").write_text("prune\nfigue\n")
    return directory


@pytest.fixture
def write_tsv(tmp_path):
    def write_rows(rows, name="corpus.tsv"):
        (tmp_path / name).write_bytes("".join("\t".join(row) + "\n" for row in rows).encode())
        return tmp_path / name

    return write_rows


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_CHUNK_BYTES", 400)


@pytest.fixture
def run_filter(tmp_path, lists_directory, capsys):
    """Run the `filter` command in this process, and return a `FilterResult`."""

    def run_command(*arguments, out="out"):
        options = ["direction=en-fr", f"lists={lists_directory}", f"out={tmp_path / out}"]
        return FilterResult(tmp_path / out, main(["filter", *options, *arguments]), *capsys.readouterr())

    return run_command
