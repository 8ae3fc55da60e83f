"""The SLURM executor on a real SLURM, with stages that do no work."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.launch.slurm_executor import ConcurrencyLimiter


@pytest.fixture
def toy(make_toy, tmp_path, slurm):
    return make_toy(tmp_path / "a b", "launcher=slurm", "launcher.train.cpus=1")


def test_failure_reattachment_and_resubmission(toy, slurm, toxsieve, wait_for, results):
    toy.set_flags("count1.hold", "count2.fail", "train-a.hold", "train-a1.fail")
    arguments = ("shards=9", "launcher.train.nodes=2")
    assert "Submitted 9 jobs" in toy.run(*arguments)  # the array is capped at the cluster's limit of four
    assert set(slurm.list_jobs("train").values()) == {"train:xx-yy:a", "train:xx-yy:b"}
    gres = dict(line.split("|") for line in slurm.run_command("squeue", "-h", "-o", "%j|%b").splitlines())
    assert "gpu" in gres["train:xx-yy:a"] and "gpu" not in gres["score:xx-yy:a"] + gres["count:xx-yy"]

    # One shard has failed and one still runs: only the first is submitted again.
    wait_for(lambda: len(slurm.list_jobs("count")) == 1 and toy.read_starts("count1"))
    toy.clear_flags("count2.fail")
    toy.run(*arguments)
    wait_for(lambda: len(slurm.list_jobs("count")) == 1)
    queued_jobs = slurm.list_jobs()
    assert "Submitted 0 jobs; 6 were already" in toy.run(*arguments) and slurm.list_jobs() == queued_jobs

    # A training fails on its second rank.
    toy.clear_flags("count1.hold")
    wait_for(slurm.is_queue_empty)
    assert [len(toy.read_starts(f"count{index}")) for index in range(4)] == [1, 1, 2, 1]
    assert list(slurm.list_jobs("train", "FAILED").values()) == ["train:xx-yy:a"]
    assert toy.read_starts("score-b") and not toy.read_starts("score-a")
    assert results(toy.output_directory)["a"]["status"] == "missing"
    assert (
        "failed   RuntimeError: injected failure in train-a1"
        in toxsieve("status", f"out={toy.output_directory}").stdout
    )

    toy.clear_flags("train-a.hold", "train-a1.fail")
    assert "Submitted 3 jobs" in toy.run(*arguments)
    wait_for(slurm.is_queue_empty)
    assert (toy.output_directory / "a" / "score-a").exists() and len(toy.read_starts("train-b")) == 1


def test_a_resubmission_keeps_the_finished_table_until_every_job_succeeds(toy, slurm, wait_for, results):
    toy.run("arms=[a]")
    wait_for(slurm.is_queue_empty)
    toy.set_flags("train-b.fail")
    toy.run("arms=[b]")
    assert list(results(toy.output_directory)) == ["a"]
    wait_for(slurm.is_queue_empty)
    assert [list(results(toy.output_directory / name)) for name in (".", "previous/1", "partial")] == [
        ["a"],
        ["a"],
        ["b"],
    ]

    toy.clear_flags("train-b.fail")
    toy.run(f"resume={toy.output_directory}")
    wait_for(slurm.is_queue_empty)
    assert list(results(toy.output_directory)) == ["b"] and not (toy.output_directory / "partial").exists()


def test_cancel_ends_this_runs_jobs_and_no_others(toy, slurm, toxsieve, wait_for):
    unrelated_job = slurm.run_command("sbatch", "--parsable", "--output=/dev/null", "--wrap", "sleep 600")
    toy.set_flags("count.hold")
    toy.run("-m", "arms=[a],[b]", "launcher.max_jobs=1")
    assert len(slurm.list_jobs("count")) == 1  # the two runs share it

    assert toxsieve("cancel", f"out={toy.output_directory / '0'}").stdout == "Cancelled 3 jobs.\n"
    assert sorted(slurm.list_jobs().values()) == [
        "count:xx-yy",
        "report:1",
        "score:xx-yy:b",
        "train:xx-yy:b",
        "wrap",
    ]
    toxsieve("cancel", f"out={toy.output_directory / '1'}")
    wait_for(lambda: list(slurm.list_jobs()) == [unrelated_job])
    slurm.run_command("scancel", unrelated_job)


def test_a_submitter_killed_inside_a_submission_leaves_no_job_without_a_task(toy, slurm, wait_for):
    toy.set_flags("count.hold")
    toy.run("arms=[a]")
    [job_id] = slurm.list_jobs("train")
    next(toy.output_directory.glob(f"cache/jobs/train-*/{job_id}_submitted.pkl")).unlink()
    toy.run("arms=[a]")
    assert (
        len(slurm.list_jobs("train")) == len(slurm.list_jobs("score")) == 1
        and job_id not in slurm.list_jobs()
    )
    toy.clear_flags("count.hold")
    wait_for(slurm.is_queue_empty)
    assert len(toy.read_starts("score-a")) == 1


def test_a_site_config_limits_concurrency_and_runs_setup_lines(toy, slurm, wait_for, tmp_path):
    site_config = tmp_path / "site.yaml"
    site_config.write_text(
        f"launcher:\n  partition: urgent\n  max_jobs: 2\n  setup: [touch {tmp_path}/set-up]\n"
    )
    hold_flags = [f"train-{arm}.hold" for arm in "abc"]
    toy.set_flags(*hold_flags)
    toy.run(f"config={site_config}", "arms=[a,b,c]", "shards=3")
    assert set(slurm.run_command("squeue", "-h", "-o", "%P").split()) == {"urgent"}
    wait_for(lambda: sum(bool(toy.read_starts(f"train-{arm}")) for arm in "abc") >= 2)
    toy.clear_flags(*hold_flags)
    wait_for(slurm.is_queue_empty)
    assert (
        toy.measure_max_concurrency() == 2 and toy.read_starts("score-c") and (tmp_path / "set-up").exists()
    )


def test_a_plan_too_large_for_the_queue_is_submitted_in_batches_despite_a_failure(
    toy, slurm, toxsieve, wait_for
):
    toy.set_flags("count.hold", "train-a.fail")
    arguments = ("arms=[a,b,c]", "launcher.max_queued=5")
    assert "4 more stages will be submitted" in toy.run(*arguments)
    assert "Submitted 0 jobs; 4 were already" in toy.run(*arguments) and len(slurm.list_jobs()) == 4
    assert (
        toxsieve("status", f"out={toy.output_directory}").stdout.count(
            "waiting  for the next submission batch"
        )
        == 4
    )
    toy.clear_flags("count.hold")
    wait_for(slurm.is_queue_empty)
    starts = [len(toy.read_starts(f"{stage}-{arm}")) for stage in ("train", "score") for arm in "abc"]
    assert starts == [1, 1, 1, 0, 1, 1] and (toy.output_directory / "report.html").exists()


def test_a_training_resumes_after_its_time_limit(toy, slurm, wait_for):
    toy.set_flags("train-a.hold")
    toy.run("arms=[a]", "launcher.train.minutes=1")
    wait_for(lambda: slurm.is_queue_empty() or len(toy.read_starts("train-a")) == 2)
    toy.clear_flags("train-a.hold")
    wait_for(slurm.is_queue_empty)
    assert [start["resumed"] for start in toy.read_starts("train-a")] == [False, True]
    assert len(toy.read_starts("score-a")) == 1


@given(st.integers(1, 5), st.lists(st.integers(1, 7), min_size=1, max_size=20))
def test_the_limiter_never_lets_more_than_max_jobs_run_together(max_jobs, array_sizes):
    limiter, dependencies = ConcurrencyLimiter(max_jobs), {}
    for array_id, size in enumerate(array_sizes):
        dependencies[str(array_id)] = set(limiter.get_dependencies(size))
        limiter.register_jobs([f"{array_id}_{index}" for index in range(size)])
    while dependencies:
        running = [array_id for array_id, ids in dependencies.items() if not ids & dependencies.keys()]
        assert sum(min(max_jobs, array_sizes[int(array_id)]) for array_id in running) <= max_jobs
        del dependencies[running[-1]]
