import shutil

import pytest

from benchmarks import ordinary_sizes


# ripgrep exits with status 1 unless a line matches.
@pytest.mark.parametrize(("job", "line_count"), [("filter", 50), ("count", 2000), ("score", 50)])
def test_job_runs_both_sides(data, job, line_count, monkeypatch, capsys):
    if job == "filter":
        pytest.importorskip("stopes")  # filtering_stopes.py runs it
    if job == "count" and not shutil.which("rg"):
        pytest.skip("needs ripgrep")
    definition = (*ordinary_sizes.JOBS[job][:2], [("Global Voices", line_count)])
    monkeypatch.setitem(ordinary_sizes.JOBS, job, definition)
    ordinary_sizes.main([job, "--rounds=1"])
    cells = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert cells[:2] == [job, f"Global Voices, {line_count:,}"]
    assert float(cells[-1]) > 0
