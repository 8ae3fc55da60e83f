"""The local executor, with stages that do no work."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest


@pytest.fixture
def toy(make_toy, tmp_path):
    return make_toy(tmp_path)


def is_process_alive(pid):
    stat_path = Path(f"/proc/{pid}/stat")
    return stat_path.exists() and stat_path.read_text().split()[2] != "Z"


def test_a_failure_stops_only_its_dependents_and_a_rerun_runs_only_those(toy, toxsieve):
    toy.set_flags("train-a.fail")
    assert "train xx-yy a failed: RuntimeError: injected failure in train-a" in toy.run(
        "shards=3", expected_status=1
    )
    assert (toy.output_directory / "b" / "score-b").read_text() == "train-b"
    assert sorted(os.listdir(toy.output_directory / "count")) == ["count0", "count1", "count2"]
    assert not toy.read_starts("score-a") and not (toy.output_directory / "a").exists()
    status = toxsieve("status", f"out={toy.output_directory}").stdout
    assert "blocked  by train xx-yy a" in status
    log = Path(status.split("log: ")[1].splitlines()[0]).read_text()
    assert "Traceback" in log
    assert re.search(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d INFO Running train-a\.$", log, re.MULTILINE)

    toy.clear_flags("train-a.fail")
    toy.run("shards=3")
    assert [start["resumed"] for start in toy.read_starts("train-a")] == [False, True]
    assert [len(toy.read_starts(name)) for name in ("count1", "train-b", "score-a")] == [1, 1, 1]
    assert not list((toy.output_directory / "cache" / "work").iterdir())


def test_reused_stages_keep_the_versions_that_made_them(toy):
    def run_and_read_version(*arguments):
        toy.run(*arguments)
        return json.loads(path.read_text())["versions"]["torch"]

    path = toy.output_directory / "sweep.json"
    current = run_and_read_version("arms=[a]")
    path.write_text(path.read_text().replace(f'"{current}"', '"1.0"'))
    assert run_and_read_version("arms=[a]") == "1.0"
    assert run_and_read_version("arms=[a,b]") == run_and_read_version("arms=[a,b,c]") == f"1.0, {current}"
    shutil.rmtree(toy.output_directory / "cache" / "stages")
    assert run_and_read_version("arms=[a]") == current


def test_a_killed_worker_leaves_no_stage_output(toy, wait_for):
    toy.set_flags("count1.hold")
    process = toy.start("shards=2")
    os.kill(wait_for(lambda: toy.read_starts("count1"))[0]["pid"], signal.SIGKILL)
    assert "count xx-yy failed: it was killed" in process.communicate()[0]
    assert process.returncode == 1 and not (toy.output_directory / "count").exists()


@pytest.mark.parametrize("method", ["ctrl-c", "kill", "cancel"])
def test_jobs_end_with_their_launcher(toy, toxsieve, wait_for, method):
    toy.set_flags("train-a.hold")
    process = toy.start("arms=[a]")
    [start] = wait_for(lambda: toy.read_starts("train-a"))
    if method == "cancel":
        assert "running  25%, loss 2.500" in toxsieve("status", f"out={toy.output_directory}").stdout
        assert toxsieve("cancel", f"out={toy.output_directory}").stdout == "Stopped the run.\n"
    else:
        process.send_signal(signal.SIGINT if method == "ctrl-c" else signal.SIGKILL)
    assert "Traceback" not in process.communicate()[0]
    wait_for(lambda: not is_process_alive(start["pid"]), timeout=60)
    assert not toy.read_starts("score-a")


@pytest.mark.parametrize("cache", ["out/cache", "elsewhere"])
def test_two_runs_in_one_directory_are_serialized(toy, wait_for, tmp_path, cache):
    toy.set_flags("train-a.hold")
    first = toy.start("arms=[a]")
    wait_for(lambda: toy.read_starts("train-a"))
    second = toy.start("arms=[a]", f"cache={tmp_path / cache}")
    assert "Waiting for it to end" in second.stdout.readline()
    toy.clear_flags("train-a.hold")
    for process in (first, second):
        output = process.communicate()[0]
        assert process.returncode == 0, output
    assert len(toy.read_starts("train-a")) == len(toy.read_starts("score-a")) == 1 + (cache == "elsewhere")


def test_a_rerun_removes_stale_files_and_imports_nothing_from_the_working_directory(toy):
    toy.run("arms=[a]")
    [model] = toy.output_directory.glob("cache/stages/train-*")
    (toy.output_directory / "cache/work" / model.name / "state").mkdir(parents=True)
    shutil.rmtree((toy.output_directory / "a").resolve())
    (stale_pickle := next(toy.output_directory.glob("cache/jobs/score-*")) / "1_submitted.pkl").touch()
    (toy.control_directory / "tokenize.py").write_text("raise SystemExit")
    toy.run("arms=[a]")
    assert not stale_pickle.exists() and not list(toy.output_directory.glob("cache/work/*"))


def test_trainings_on_one_gpu_run_sequentially(toy, wait_for):
    toy.set_flags("train-a.hold", "train-b.hold")
    process = toy.start(CUDA_VISIBLE_DEVICES="5", OMP_NUM_THREADS="8")
    wait_for(lambda: toy.read_starts("train-a") or toy.read_starts("train-b"))
    toy.clear_flags("train-a.hold", "train-b.hold")
    process.communicate()
    [a], [b] = toy.read_starts("train-a"), toy.read_starts("train-b")
    assert a["gpus"] == b["gpus"] == "5" and toy.read_starts("count")[0]["gpus"] == ""
    assert float((toy.control_directory / "train-a.ended").read_text()) < b["time"]


def test_an_unusable_gpu_is_an_error_if_requested_and_otherwise_a_note(toy, toxsieve):
    toy.set_flags("train-a.cpu")
    output = toy.run("arms=[a]", "launcher.train.gpus=1", expected_status=1, CUDA_VISIBLE_DEVICES="0")
    assert "launcher.train.gpus=1, but PyTorch can use no GPU" in output
    assert "on the CPU" in toy.run("arms=[a]", CUDA_VISIBLE_DEVICES="0")
    assert toxsieve("status", f"out={toy.output_directory}").stdout.count("on the CPU") == 1


def test_a_rank_that_fails_ends_the_others(toy):
    toy.set_flags("train-a.hold", "train-a1.fail")
    output = toy.run("arms=[a]", expected_status=1, CUDA_VISIBLE_DEVICES="0,1")
    assert "injected failure in train-a1" in output and not toy.read_starts("score-a")


def test_a_user_file_is_never_overwritten(toy):
    toy.output_directory.mkdir()
    (toy.output_directory / "results.csv").write_text("mine")
    assert "results.csv was not written by a run" in toy.run(expected_status=1)
    assert (toy.output_directory / "results.csv").read_text() == "mine" and not toy.read_starts("count")


def test_an_untrusted_directory_cannot_choose_what_runs_or_is_overwritten(toy, toxsieve):
    toy.run("arms=[a]")
    record_path = toy.output_directory / "stages.json"
    record = json.loads(record_path.read_text())
    changes = {
        "names builtins:print, which is not a run type": {"run_type": "builtins:print"},
        "names toxsieve.report.build:print, which is not a run type": {
            "format": 1,
            "report": {"function": "toxsieve.report.build:print", "files": []},
        },
        "is damaged": {"stages": [{"name": "count"}]},
        "outside its directory": {"links": {"../mine": record["links"]["a"]}},
        "newer toxsieve": {"format": record["format"] + 1},
    }
    for message, change in changes.items():
        record_path.write_text(json.dumps(record | change))
        assert message in toxsieve("report", f"out={toy.output_directory}").stderr
    assert not os.path.lexists(toy.output_directory.parent / "mine")
