"""Site policies, on a real SLURM whose submit filter rejects --mem and whose preemption cancels jobs."""

import math
import os
import shutil

import pytest

from tests.launch_fixtures import select_cluster, start_cluster
from toxsieve.launch.settings import RESOURCE_GROUPS, LauncherSettings
from toxsieve.launch.slurm_client import SlurmClient
from toxsieve.launch.slurm_target import SubmissionTarget

SUBMIT_FILTER = """
function slurm_job_submit(job, partitions, uid)
    if job.min_mem_per_node ~= nil then
        slurm.log_user("--mem is not supported on this system")
        return slurm.ERROR
    end
    if job.name == "score:xx-yy:late" then
        slurm.log_user("too many submitted jobs")
        return slurm.ERROR
    end
    job.admin_comment = job.qos  -- without accounting, a job does not keep its QOS
    return slurm.SUCCESS
end

function slurm_job_modify(job, record, partitions, uid)
    return slurm.SUCCESS
end
"""
SITE_CONFIG = [
    "JobSubmitPlugins=lua",
    "PartitionName=spot Nodes=ALL PriorityTier=1 PreemptMode=CANCEL",
    "PartitionName=short Nodes=ALL MaxTime=30",
    "PartitionName=long Nodes=ALL MaxTime=2-01:30:00",
    'PartitionName=empty Nodes=""',
]
NO_MEMORY = [f"launcher.{group}.memory_gb=null" for group in RESOURCE_GROUPS]
HOLD = "launcher.sbatch.hold=true"
COUNT, TRAIN, SCORE, REPORT = "count:xx-yy", "train:xx-yy:a", "score:xx-yy:a", "report:out"


@pytest.fixture(scope="module")
def site():
    with (
        start_cluster(config=SITE_CONFIG, files={"job_submit.lua": SUBMIT_FILTER}) as cluster,
        select_cluster(cluster),
    ):
        yield cluster


@pytest.fixture
def toy(make_toy, tmp_path, site, wait_for, monkeypatch):
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "user-cache"))
    yield make_toy(tmp_path, "launcher=slurm", "arms=[a]")
    site.cancel_all_jobs()
    wait_for(site.is_queue_empty)


def test_a_filter_that_rejects_mem_stops_the_run_before_any_submission(toy, site):
    previous_jobs = site.list_jobs(states="all").keys()
    output = toy.run(expected_status=1)
    assert output.count("--mem is not supported on this system") == 1 and "null omits it" in output
    assert all(f"launcher.{group}.memory_gb" in output for group in RESOURCE_GROUPS)
    assert not toy.output_directory.exists()  # the check precedes the plan, and so its downloads

    # The graph has no translation, and its training comes after a stage that SLURM accepts.
    output = toy.run("launcher.prepare.memory_gb=null", "launcher.score.memory_gb=null", expected_status=1)
    assert "launcher.train: " in output and "--mem=64G" in output and "launcher.translate" not in output
    assert site.list_jobs(states="all").keys() <= previous_jobs

    assert "Submitted 4 jobs" in toy.run(*NO_MEMORY, HOLD)


@pytest.mark.parametrize(
    ("argument", "expected_reason"),
    [
        ("launcher.train.partition=nowhere", "Invalid partition name"),
        ("launcher.train.sbatch.no_such_option=1", "unrecognized option '--no-such-option=1'"),
        ("launcher.train.gpu_type=v100", "node configuration is not available"),
        ("launcher.train.cpus=500", "would never start"),
        ("launcher.train.partition=short", "Partition short allows at most minutes=30."),
    ],
)
def test_an_invalid_request_gives_slurms_reason(toy, site, argument, expected_reason):
    output = toy.run(*NO_MEMORY, argument, expected_status=1)
    assert output.count(expected_reason) == 1 and "launcher.train: " in output
    assert "No job was submitted" in output and site.is_queue_empty()


def test_a_rejection_after_the_check_keeps_the_accepted_jobs(toy, site):
    output = toy.run(*NO_MEMORY, HOLD, "arms=[late]", expected_status=1)
    assert "too many submitted jobs" in output and "before `score xx-yy late` were accepted" in output
    assert set(site.list_jobs().values()) == {COUNT, "train:xx-yy:late"}


def test_the_time_limit_of_a_partition_is_parsed(site):
    client = SlurmClient.from_environment()
    assert [client.query_max_minutes(name) for name in ("short", "long", "main")] == [30, 2970, math.inf]


def test_jobs_are_queued_while_their_nodes_are_drained(toy, site):
    """`sbatch --test-only` fails for such a job, although sbatch accepts it."""
    site.run_command("scontrol", "update", "NodeName=127.0.0.2", "State=DRAIN", "Reason=maintenance")
    try:
        output = toy.run(*NO_MEMORY, "launcher.train.gpu_type=h100", "launcher.prepare.sbatch.hold=true")
    finally:
        site.run_command("scontrol", "update", "NodeName=127.0.0.2", "State=RESUME")
    assert output.count("will wait: ReqNodeNotAvail") == 1 and "--gres=gpu:h100:1" in output
    assert set(site.list_jobs().values()) == {COUNT, TRAIN, SCORE, REPORT}


def test_each_group_has_its_own_account_qos_and_options(toy, site, tmp_path):
    (site_file := tmp_path / "site.yaml").write_text(
        "launcher:\n  account: lab\n  qos: normal\n"
        "  sbatch: {hold: true, mem: false, nice: 5, contiguous: true}\n"
        "  train: {account: lab-gpu, qos: long, sbatch: {nice: 7, contiguous: false}}\n"
    )
    toy.run(
        f"config={site_file}", "launcher.train.sbatch.exclusive=true", "launcher.score.sbatch.account=007"
    )
    assert site.get_job_fields("Account", "admin_comment", "Nice", "Contiguous", "OverSubscribe") == {
        COUNT: ["lab", "normal", "5", "1", "OK"],
        TRAIN: ["lab-gpu", "long", "7", "0", "NO"],
        SCORE: ["007", "normal", "5", "1", "OK"],
        REPORT: ["007", "normal", "5", "1", "OK"],
    }


def test_sbatch_variables_apply_to_every_batch_unless_a_setting_overrides_them(toy, site, wait_for):
    variables = {
        "SBATCH_ACCOUNT": "from-shell",
        "SBATCH_PARTITION": "urgent",
        "SBATCH_TIMELIMIT": "1",
        "SBATCH_MEM_PER_CPU": "100",
        "SBATCH_GRES": "gpu:2",
        # Each of these would break the tracking of jobs, or their environment.
        "SBATCH_JOB_NAME": "other",
        "SBATCH_ARRAY_INX": "0-1",
        "SBATCH_WAIT": "1",
        "SBATCH_EXPORT": "NONE",
    }
    # The first batch has only `count`. Its final job, of the score group, submits the training.
    arguments = [
        "launcher.max_queued=3",
        "launcher.score.account=from-setting",
        "launcher.prepare.partition=main",
    ]
    toy.run(*NO_MEMORY, *arguments, "launcher.train.sbatch.hold=true", **variables)
    wait_for(lambda: site.list_jobs("train") or site.is_queue_empty())
    names = ("Account", "Partition", "TimeLimit", "MinMemory", "tres-per-node")
    jobs = site.get_job_fields(*names, states="PD,R,CG,CD")
    assert jobs[COUNT] == ["from-shell", "main", "4:00:00", "100M", "N/A"]
    assert jobs["submit:out"][:3] == ["from-setting", "urgent", "1:00:00"]
    assert jobs[TRAIN][:4] == ["from-shell", "urgent", "12:00:00", "100M"] and jobs[TRAIN][4].endswith(
        "gpu:1"
    )


def test_the_partition_of_sbatch_decides_whether_a_gpu_is_requested(site):
    def get_gpu_count(variables, **settings):
        target = SubmissionTarget(SlurmClient.from_environment(), LauncherSettings(**settings), variables)
        return target.build_request("train").resources.gpus

    assert get_gpu_count({}) == 1
    assert get_gpu_count({"SBATCH_PARTITION": "empty"}) == 0
    assert get_gpu_count({"SBATCH_PARTITION": "empty"}, partition="main") == 1
    assert get_gpu_count({}, partition="main", sbatch={"partition": "empty"}) == 0


def test_filter_variables_cannot_hide_jobs(toy, site):
    variables = {
        "SQUEUE_PARTITION": "urgent",
        "SQUEUE_NAMES": "other",
        "SQUEUE_ACCOUNT": "other",
        "SCANCEL_STATE": "RUNNING",
        "SINFO_PARTITION": "empty",
    }
    toy.run(*NO_MEMORY, HOLD, **variables)
    assert "gpu" in site.get_job_fields("tres-per-node")[TRAIN][0]
    assert "Submitted 0 jobs; 4 were already" in toy.run(*NO_MEMORY, HOLD, **variables)
    assert "4 waiting" in toy.run_command("status", **variables)
    assert toy.run_command("cancel", **variables) == "Cancelled 4 jobs.\n" and site.is_queue_empty()


def test_the_configuration_server_reaches_every_command(toy, site, tmp_path):
    """Wrappers record the variable. Without slurm.conf, a client cannot find the sandbox's munge socket."""
    for name in ("sbatch", "squeue"):
        (path := tmp_path / name).write_text(
            f'#!/bin/sh\necho "{name} $SLURM_CONF_SERVER" >> {tmp_path}/calls\n'
            f'exec {shutil.which(name)} "$@"\n'
        )
        path.chmod(0o755)
    search_path, server = f"{tmp_path}:{os.environ['PATH']}", site.get_controller_address()
    toy.run(*NO_MEMORY, HOLD, PATH=search_path, SLURM_CONF_SERVER=server)
    toy.run_command("status", PATH=search_path)
    assert set((tmp_path / "calls").read_text().splitlines()) == {f"sbatch {server}", f"squeue {server}"}


def test_status_names_a_preemption_and_the_same_command_resumes(toy, site, wait_for):
    arguments = (*NO_MEMORY, "launcher.train.partition=spot", "launcher.train.nodes=2")
    toy.set_flags("train-a.hold", "train-a1.hold")
    toy.run(*arguments)
    wait_for(lambda: toy.read_starts("train-a") and toy.read_starts("train-a1"))
    site.run_command("sbatch", "-p", "urgent", "-N2", "--exclusive", "-o", "/dev/null", "--wrap", "true")
    wait_for(site.is_queue_empty)
    assert list(site.list_jobs("train", "PREEMPTED").values()) == [TRAIN]
    output = toy.run_command("status")
    assert "failed   it was preempted\n" in output and "blocked  by train xx-yy a" in output

    toy.clear_flags("train-a.hold", "train-a1.hold")
    assert "Submitted 3 jobs" in toy.run(*arguments)
    wait_for(site.is_queue_empty)
    assert [start["resumed"] for start in toy.read_starts("train-a")] == [False, True]
    assert len(toy.read_starts("count")) == 1 and toy.run_command("status").endswith("\n4 done.\n")
