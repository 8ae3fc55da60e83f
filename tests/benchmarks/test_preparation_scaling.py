import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from benchmarks import preparation_scaling
from benchmarks.preparation_scaling import Measurement


@pytest.mark.usefixtures("data")
def test_the_benchmark_measures_every_stage(capsys, monkeypatch):
    # Threads replace the processes, whose imports would take most of the time.
    monkeypatch.setattr(preparation_scaling, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor())
    monkeypatch.setattr(preparation_scaling, "UPDATE_COUNT", 1)
    with mock.patch.dict(os.environ):
        preparation_scaling.main(["--pairs=400"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    disk_bytes = {row[0]: float(row[-1]) for row in rows}
    assert len(disk_bytes) == 14
    assert disk_bytes["split"] > disk_bytes["split, limit of 90%"] > disk_bytes["encode"] > 0


def test_growth_is_the_memory_difference_for_each_added_pair(capsys):
    small, large = Measurement(1, 100_000_000, 0), Measurement(9, 260_000_000, 63_000_000)
    preparation_scaling.print_table({1_000_000: {"pack": small}, 21_000_000: {"pack": large}})
    assert capsys.readouterr().out.splitlines()[-1] == "| pack | 1.0 | 9.0 | 100 | 260 | 8.0 | 3.0 |"
