"""The cause that `status` derives from the logs of a stage's jobs. The logs are written by the test."""

import os

import pytest

from toxsieve.experiments.run_layout import SWEEP
from toxsieve.launch.cache import Cache
from toxsieve.launch.run_directory import RunDirectory
from toxsieve.launch.stage import Stage
from toxsieve.launch.status import Status, get_stage_states

START = "submitit INFO - Starting with JobEnvironment(job_id=7)\n"
SUCCESS = "submitit INFO - Job completed successfully\n"
CANCELLED = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2026-01-01T00:00:00 ***\n"
PREEMPTED = CANCELLED.replace(" ***\n", " DUE TO PREEMPTION ***\n")
STAGE = Stage(name="count-1", type_name="count", label="")


@pytest.fixture
def run(tmp_path):
    return RunDirectory(tmp_path, Cache(tmp_path / "cache"), "local", [STAGE], {}, SWEEP)


def write_logs(run, name, texts):
    """Write the logs of an array's tasks, which ended in the order of `texts`."""
    (directory := run.cache.get_log_directory(name)).mkdir(parents=True)
    for index, text in enumerate(texts):
        (directory / f"7_{index}_submitted.pkl").touch()
        (path := directory / f"7_{index}_0_log.out").write_text(text)
        os.utime(path, (index, index))


@pytest.mark.parametrize(
    ("texts", "expected_status", "expected_detail"),
    [
        ([START + PREEMPTED, START + SUCCESS], Status.FAILED, "it was preempted"),
        ([START + PREEMPTED + "a long traceback\n" * 500], Status.FAILED, "it was preempted"),
        ([PREEMPTED], Status.FAILED, "it was preempted"),
        ([START + PREEMPTED + START + CANCELLED], Status.STOPPED, ""),
        ([START + SUCCESS], Status.STOPPED, ""),
    ],
    ids=["earlier-task", "later-output", "before-python", "requeued-then-cancelled", "other-tasks-cancelled"],
)
def test_the_cause_comes_from_the_last_start_of_an_unsuccessful_job(
    run, texts, expected_status, expected_detail
):
    write_logs(run, STAGE.name, texts)
    state = get_stage_states(run)[0]
    assert (state.status, state.detail) == (expected_status, expected_detail)


def test_a_preemption_takes_precedence_over_the_exception_that_it_caused(run):
    write_logs(run, STAGE.name, [START + PREEMPTED])
    run.cache.write_failure(STAGE.name, 0, 1, RuntimeError("Connection closed by peer"), "7_0_1_log.out")
    assert get_stage_states(run)[0].detail == "it was preempted"


def test_a_preempted_report_names_its_cause_until_it_is_submitted_again(run):
    write_logs(run, run.report_job_name, [START + PREEMPTED])
    assert get_stage_states(run)[-1].detail == "it was preempted"
    run.cache.remove_job_pickles(run.report_job_name)
    assert get_stage_states(run)[-1].status is Status.STOPPED
