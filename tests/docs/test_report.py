"""The documented commands that read a finished run: `report`, `status` and `cancel`."""

import re
import shutil
from pathlib import Path

from tests.docs.helpers import has_files, run_shell, runs_commands


@runs_commands(
    sweep="sweep experiment=demo$", resume="sweep resume=runs/demo$", report="report out=runs/demo"
)
def test_demo(demo_run, sweep, resume, report):
    for pattern in (sweep, resume, report):
        (demo_run / "report.html").unlink()
        assert "no_add" in run_shell(pattern)
        assert has_files(demo_run, "report.html", "table.md", "table.tex", "results.csv")


@runs_commands(
    first="status out=runs/demo-slurm",
    status="status out=runs/paper",
    report="report out=runs/paper",
    cancel="cancel out=runs/paper",
    review="review out=runs/t5",
)
def test_status_report_cancel_and_review(demo, first, status, report, cancel, review):
    """The demo replaces the runs that need a cluster or a pretrained model."""
    shutil.copytree(demo, "runs/paper", symlinks=True)
    for name in ("demo-slurm", "t5"):
        Path("runs", name).symlink_to("paper")
    assert "no_add" in run_shell(report)
    assert re.search(r"\n\d+ done\.\n$", run_shell(status)) and run_shell(first) == run_shell(status)
    assert run_shell(cancel) == "Nothing was running.\n"
    assert "positives" in run_shell(review)
