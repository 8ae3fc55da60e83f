"""docs/paper.md, from a Hugging Face table to a PDF: in a Jupyter kernel, and in the shell."""

import re
import shutil
import subprocess
from pathlib import Path

import nbformat
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from nbclient import NotebookClient

from tests.docs.helpers import read_rows, run_shell, runs_commands
from tests.manual import find_examples
from tests.manual_files import ADDS_ONE, ADDS_TWO, TRAIN
from toxsieve.core.filesystem import write_lines

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("pdflatex", "pdftotext"))), reason="pdflatex or pdftotext is not installed"
)

ARMS = ["baseline", "no_add"]
TINY_SETTINGS = {
    "model": "tiny",
    "seeds": [1],
    "arms": ARMS,
    "probe": "probe.en",
    "holdout": {"valid": 5, "test": 0},
}
TINY_SETTINGS |= {
    "model.updates": 60,
    "model.warmup": 10,
    "model.update_tokens": 300,
    "train.validations": 1,
}
KEPT_SOURCES = [row[0] for row in TRAIN if row not in (ADDS_ONE, ADDS_TWO)]


@pytest.fixture(scope="module", autouse=True)
def inputs(working_directory):
    rows = [{"id": index, "translation": {"en": row[0], "fr": row[1]}} for index, row in enumerate(TRAIN)]
    pq.write_table(pa.Table.from_pylist(rows), "corpus.parquet")
    write_lines(Path("probe.en"), [ADDS_ONE[0], ADDS_TWO[0], *KEPT_SOURCES[:8]])
    path = Path("paper.yaml")
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | TINY_SETTINGS))


@pytest.fixture(autouse=True)
def remove_outputs(monkeypatch):
    """Leave a test nothing but the stage cache of an earlier one."""
    for name in ("HF_HOME", "IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(Path(name.lower()).absolute()))
    for name in ("runs/greedy", "runs/beam", "joint"):
        shutil.rmtree(name, ignore_errors=True)
    for name in ("paper.pdf", "paper.aux"):
        Path(name).unlink(missing_ok=True)


def read_sources(path):
    return [pair["en"] for pair in pq.read_table(path)["translation"].to_pylist()]


def check_document():
    log = Path("paper.log").read_text(errors="replace")
    assert "Overfull" not in log and "undefined" not in log
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)
    assert "Table 1 compares" in text and "Table 1:" in text and "Figure 1:" in text
    assert "eng_Latn-fra_Latn-quality.pdf" in log.replace("\n", "")
    rows = read_rows("joint/results.csv")
    assert [(row["decode.beam"], row["arm"]) for row in rows] == [
        (beam, arm) for beam in "15" for arm in ARMS
    ]
    for beam in "15":
        cells = [
            f"{row['etox_probe']} {float(row['chrf']):.1f}" for row in rows if row["decode.beam"] == beam
        ]
        assert " ".join([beam, *cells]) in " ".join(re.sub(r"[*∗†]", "", text).split())


def test_notebook():
    cells = [text for page, text in find_examples("python") if page == "paper.md"]
    cells.append(
        "import sys\nassert 'torch' not in sys.modules\nassert beam.equals(load_results('runs/beam'))"
    )
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, kernel_name="python3", startup_timeout=300).execute()
    assert read_sources("kept.parquet") == KEPT_SOURCES
    for cell in notebook.cells[1:3]:
        assert "no_add" in cell.outputs[-1].data["text/html"]
    assert "Results: " in "".join(output.get("text", "") for output in notebook.cells[1].outputs)
    check_document()


@runs_commands(
    filtering="filter .*bitext=corpus.parquet .*out=kept$",
    greedy="out=runs/greedy",
    beam="out=runs/beam$",
    joining="runs=.runs/greedy",
    compiling="^pdflatex paper",
)
def test_shell(filtering, greedy, beam, joining, compiling):
    for pattern in (filtering, greedy, beam, joining, compiling):
        run_shell(pattern)
    [kept] = Path("kept/no_add").glob("*.parquet")
    assert read_sources(kept) == KEPT_SOURCES
    check_document()


@runs_commands(pattern="sweep -m --config-name paper")
def test_multirun_ends_with_a_joint_table(pattern):
    output = run_shell(pattern)
    assert re.findall(r"(?m)^#\d .*", output) == ["#0 decode.beam=1", "#1 decode.beam=5"]
    assert output.rstrip().endswith("runs/beams/report.html")
    assert [row["decode.beam"] for row in read_rows("runs/beams/results.csv")] == ["1", "1", "5", "5"]
