"""Two real SLURM clusters: the commands follow the jobs, whichever cluster the shell selects."""

import shutil

import pytest

from tests.launch_fixtures import has_daemon, select_cluster, start_cluster

HOLD = "launcher.sbatch.hold=true"
HAS_ACCOUNTING = all(map(has_daemon, ("slurmdbd", "mariadbd", "mariadb")))
requires_accounting = pytest.mark.skipif(not HAS_ACCOUNTING, reason="--clusters needs slurmdbd and MariaDB")


@pytest.fixture(scope="module")
def clusters():
    """The shell's default cluster, and the cluster `remote`. They share slurmdbd, if it is installed."""
    accounting = "db" if HAS_ACCOUNTING else "none"
    with start_cluster(SANDBOX_ACCT=accounting) as default, select_cluster(default):
        options = {
            "SANDBOX_ACCT": accounting,
            "SANDBOX_NAME": "remote",
            "SANDBOX_JOIN": str(default.directory),
        }
        with start_cluster(1, **options) as remote:
            yield default, remote


@pytest.fixture
def toy(make_toy, tmp_path, clusters, wait_for, monkeypatch):
    monkeypatch.setenv("TOXSIEVE_CACHE", str(tmp_path / "user-cache"))
    yield make_toy(tmp_path, "launcher=slurm", "arms=[a]")
    for cluster in clusters:
        cluster.cancel_all_jobs()
        wait_for(cluster.is_queue_empty)


@pytest.mark.parametrize(
    "variable", ["SLURM_CONF", pytest.param("SLURM_CLUSTERS", marks=requires_accounting)]
)
def test_commands_query_the_cluster_that_received_the_jobs(toy, clusters, variable):
    default, remote = clusters
    toy.run(HOLD, **{variable: remote.config_path if variable == "SLURM_CONF" else "remote"})
    assert len(remote.list_jobs()) == 4 and default.is_queue_empty()

    assert "4 waiting" in toy.run_command("status")
    assert "Submitted 0 jobs; 4 were already" in toy.run(HOLD) and default.is_queue_empty()
    assert "has queued jobs on the cluster remote" in toy.run("launcher.cluster=sandbox", expected_status=1)
    assert toy.run_command("cancel") == "Cancelled 4 jobs.\n" and remote.is_queue_empty()

    toy.run(HOLD)  # with no job left, the shell selects the cluster again
    assert len(default.list_jobs()) == 4 and remote.is_queue_empty()


@requires_accounting
def test_the_setting_overrides_the_variable_and_later_batches_stay_on_the_cluster(toy, clusters, wait_for):
    arguments = ("launcher.cluster=remote", "launcher.max_queued=3")
    toy.set_flags("train-a.hold")
    toy.run(*arguments, SLURM_CLUSTERS="sandbox", SBATCH_CLUSTERS="sandbox")
    wait_for(lambda: toy.read_starts("train-a") or all(cluster.is_queue_empty() for cluster in clusters))
    starts = toy.read_starts("count") + toy.read_starts("train-a")
    assert [start["environment"]["SLURM_CLUSTER_NAME"] for start in starts] == ["remote", "remote"]
    assert "1 running" in toy.run_command("status")
    toy.run_command("cancel")


def test_several_clusters_are_refused(toy):
    assert "launcher.cluster=NAME" in toy.run(SLURM_CLUSTERS="sandbox,remote", expected_status=1)


def test_an_unreachable_cluster_is_an_error_except_in_a_copy_of_the_run(toy, make_toy, tmp_path):
    toy.run(HOLD)
    record = toy.output_directory / "cache" / "slurm.json"
    record.write_text(record.read_text().replace("sandbox", "elsewhere"))
    for output in (toy.run_command("status", expected_status=2), toy.run(HOLD, expected_status=1)):
        assert "submitted to the cluster elsewhere" in output and f"delete {record}" in output

    copy = make_toy(tmp_path / "copy")
    shutil.copytree(toy.output_directory, copy.output_directory, symlinks=True)
    assert "4 stopped" in copy.run_command("status")
