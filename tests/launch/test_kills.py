"""A short form of `benchmarks/kills.py`: one arm of the demo is recomputed, and killed three times."""

import random
import shutil
import time

from benchmarks.kills import REPORT_EVENT, TABLE_FILENAMES, SweepProcess, find_leftovers
from toxsieve.commands.run_types import open_run

KILLS = [("one job", "checkpoint_last", 0.2), ("launcher", "start", 3), ("all processes", REPORT_EVENT, 0)]
"""The target of each kill, the event that it follows, and its maximum delay in seconds."""


def test_a_killed_sweep_ends_with_the_same_tables_and_no_temporary_file(demo, tmp_path):
    directory, rng = shutil.copytree(demo, tmp_path / "out", symlinks=True), random.Random(0)
    run = open_run(directory)
    for stage in run.stages:
        if "no_add" in stage.label:
            shutil.rmtree(run.cache.get_stage_directory(stage.name))
    (directory / "results.csv").unlink()
    arguments = ["experiment=demo", "train.checkpoint_seconds=0.2"]
    for target, event, max_delay in KILLS:
        sweep = SweepProcess(directory, arguments)
        assert event in sweep.watch_events()
        time.sleep(rng.random() * max_delay)
        assert sweep.kill_target(target, rng) == target and sweep.process.wait()
    expected_tables = [(demo / name).read_bytes() for name in TABLE_FILENAMES]
    assert SweepProcess(directory, arguments).wait_for_tables() == expected_tables
    assert not find_leftovers(directory)
