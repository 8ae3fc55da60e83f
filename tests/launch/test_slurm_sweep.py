"""Real trainings on a real SLURM."""

import json
import os
import shutil
import signal
from contextlib import suppress

import pytest

from tests.markers import long_test


def read_losses(output_directory):
    lines = (output_directory / "eng_Latn-qaa_Latn/baseline/seed1/model/curve.jsonl").read_text().splitlines()
    return [json.loads(line)["loss"] for line in lines]


@long_test
def test_the_demo_survives_every_failure_and_matches_the_local_results(
    slurm, toxsieve, wait_for, demo, results, tmp_path
):
    output_directory = tmp_path / "out"
    arguments = ["experiment=demo", "launcher=slurm", f"out={output_directory}", "train.checkpoint_seconds=0"]
    sharded = ["launcher.shard_mb=1", "launcher.shard_lines=1200"]
    assert "Submitted" in toxsieve("sweep", *arguments, *sharded).stdout
    stages = json.loads((output_directory / "stages.json").read_text())["stages"]
    stage_names = {stage["label"].split()[1]: stage["name"] for stage in stages if stage["kind"] == "train"}
    job_ids = {name.split(":")[2]: job for job, name in slurm.list_jobs("train:").items()}

    def get_state_directory(arm):
        return output_directory / "cache" / "work" / stage_names[arm] / "state"

    def read_log(arm):
        return (
            output_directory / "cache" / "jobs" / stage_names[arm] / f"{job_ids[arm]}_0_log.out"
        ).read_text()

    def send_signal(arm, signal_number, is_ready=lambda: True):
        rows = [
            row.split() for row in slurm.run_command("scontrol", "listpids", job_ids[arm]).splitlines()[1:]
        ]
        wait_for(is_ready, interval=0.001)
        for pid, _, step, *_ in rows:
            if step == "0":  # the job step that trains
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal_number)

    injections = {
        "no_add": lambda: send_signal("no_add", signal.SIGSTOP),  # or it might end before it is preempted
        "baseline": lambda: slurm.run_command("scontrol", "requeue", job_ids["baseline"]),
        "max_add_1": lambda: slurm.run_command(
            "scancel", "--signal=USR2", job_ids["max_add_1"]
        ),  # as before a time limit
        "no_tox": lambda: send_signal(
            "no_tox", signal.SIGKILL, lambda: list(get_state_directory("no_tox").glob(".*.tmp"))
        ),
    }

    def inject_failures():
        for arm in list(injections):
            if (get_state_directory(arm) / "checkpoint_last.pt").exists():
                injections.pop(arm)()
        return not injections

    wait_for(inject_failures, interval=0.05)
    wait_for(lambda: job_ids["no_tox"] not in slurm.list_jobs())
    slurm.run_command("sbatch", "-p", "urgent", "-N2", "--exclusive", "-o", "/dev/null", "--wrap", "true")
    wait_for(slurm.is_queue_empty)
    assert all("Resuming after update" in read_log(arm) for arm in ("baseline", "max_add_1", "no_add"))
    assert "DUE TO PREEMPTION" in read_log("no_add")
    assert (
        results(output_directory)["no_tox"]["status"] == "missing"
        and results(output_directory)["no_tox"]["chrf"] == ""
    )
    assert "it was killed" in toxsieve("status", f"out={output_directory}").stdout

    # Train, export, two to translate, score, report.
    assert "Submitted 6 jobs" in toxsieve("sweep", *arguments, *sharded).stdout
    [job_ids["no_tox"]] = slurm.list_jobs("train:")
    wait_for(slurm.is_queue_empty)
    assert "Resuming after update" in read_log("no_tox")
    assert results(output_directory) == results(demo)
    assert not list((output_directory / "cache" / "work").iterdir())


def test_two_ranks_on_two_nodes_match_one_rank(slurm, toxsieve, wait_for, demo, tmp_path):
    arguments = [
        "experiment=demo",
        "arms=[baseline]",
        "model.updates=40",
        "train.precision=fp32",
        "probe_sample=9",
    ]
    for name, node_count in (("one", 1), ("two", 2)):
        shutil.copytree(demo, tmp_path / name, symlinks=True)
        overrides = ["launcher=slurm", f"launcher.train.nodes={node_count}", f"out={tmp_path / name}"]
        assert toxsieve("sweep", *arguments, *overrides).returncode == 0
    wait_for(slurm.is_queue_empty)
    metadata = json.loads((tmp_path / "two/eng_Latn-qaa_Latn/baseline/seed1/model/model.json").read_text())
    assert metadata["ranks"] == 2
    assert len(read_losses(tmp_path / "one")) == 40
    assert read_losses(tmp_path / "two") == pytest.approx(read_losses(tmp_path / "one"), rel=0.005)
