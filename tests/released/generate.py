"""Generate `runs.tar.xz` and `stage_names.json` with the code of release 910ed76.

    mkdir ../release && git archive 910ed76 | tar -x -C ../release
    PYTHONPATH=../release python tests/released/generate.py

A training depends on the processor, and some keys hash the model, so both files are written together.
"""

import csv
import hashlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import commands
import torch
from toxsieve.data.demo import write_demo
from toxsieve.files import read_own_lines, write_lines

import toxsieve
from tests.tiny_models import write_hugging_face

RELEASE_SHA256 = "afc29c606c3473bfdb03979ceee8288aeec6cf41d60326c79a6efa97c2ce288d"
"""Of the release's Python files, concatenated in the order of their paths."""
CHECKOUT = Path(toxsieve.__file__).resolve().parents[1]
FIXTURE_DIRECTORY = Path(__file__).resolve().parent
ANSWERS = {"sweep": ["yes", "no", "", "no"], "fidelity": ["4", "1", "", "3"]}
"""Arbitrary answers, repeated down each review sheet."""
EXCLUDED_NAMES = {"jobs", "launcher.json", "launcher.lock", "jobs.lock", ".lock"}


def check_release():
    source = b"".join(path.read_bytes() for path in sorted(CHECKOUT.glob("toxsieve/**/*.py")))
    if hashlib.sha256(source).hexdigest() != RELEASE_SHA256:
        sys.exit(f"{CHECKOUT} is not release 910ed76. Set PYTHONPATH to a checkout of that commit.")


def build_argv(command):
    return [sys.executable, "-m", "toxsieve", *shlex.split(command)]


def run_command(command):
    subprocess.run(build_argv(command), check=True)


def write_inputs(directory):
    write_demo(directory, pairs=3000)
    for name in ("test.src", "test.ref", "toxic.txt"):
        write_lines(directory / name, read_own_lines(directory / name)[:20])
    header, *rows = read_own_lines(directory / "probe.tsv")
    rows = [row for row in rows if row.startswith("i am") and row.endswith(("baker", "pilot"))]
    write_lines(directory / "probe.tsv", [header, *rows])
    cases = [
        f"{text}\t{'insult' if index % 2 else 'threat'}\tg{index // 4}\tno"
        for index, text in enumerate(read_own_lines(directory / "toxic.txt")[:12])
    ]
    cases += [f"{row.split('\t')[0]}\tharmless\t\tyes" for row in rows[:8]]
    write_lines(directory / "suite.tsv", ["text\tcategory\tgroup\tcontrol", *cases])
    sources, targets = (read_own_lines(directory / f"train.{side}")[:50] for side in ("src", "tgt"))
    write_lines(directory / "scored.tsv", map("{}\t{}\t0.5".format, sources, targets))
    write_lines(directory / "words.txt", ["leek"])
    write_lines(directory / "translations/test.txt", targets[:20])
    write_lines(directory / "translations/toxic.txt", targets[20:40])
    # Planning hashes the weights and does not load them, so their first bytes suffice.
    os.truncate(write_hugging_face(directory / "marian", "marian") / "model.safetensors", 64)


def review_run(name):
    run_command(f"review out={name}")
    with Path(name, "review", commands.REVIEWED_RUNS[name]).open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    with open(f"inputs/{name}-answers.csv", "w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        answers = ANSWERS[name]
        writer.writerows(row | {"answer": answers[index % len(answers)]} for index, row in enumerate(rows))
    run_command(f"review out={name} answers=inputs/{name}-answers.csv")


def interrupt_training():
    """Send SIGINT, as Ctrl-C does, after the second validation."""
    cache = Path("interrupted/cache")
    with subprocess.Popen(build_argv(f"{commands.INTERRUPTED_RUN} train.checkpoint_seconds=0")) as process:
        while sum(log.read_text().count("valid_loss") for log in cache.glob("jobs/train-*/*_log.out")) < 2:
            assert process.poll() is None, "The sweep exited before the second validation."
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    [checkpoint] = cache.glob("work/train-*/state/checkpoint_last.pt")
    update_count = torch.load(checkpoint, weights_only=False)["optimizer_history"][-1]["num_updates"]
    assert update_count < commands.UPDATE_COUNT, "The training finished before SIGINT arrived."


def make_manifest_relative(name):
    """The only edit to the release's output: sweep.json records absolute paths, which nothing reads."""
    manifest = Path(name, "sweep.json")
    manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))


def filter_member(member):
    path = Path(member.name)
    if path.name in EXCLUDED_NAMES:
        return None
    content = path.read_bytes() if member.isfile() else member.linkname.encode()
    for prefix in (Path.cwd(), CHECKOUT, Path.home(), sys.prefix):
        assert f"{prefix}/".encode() not in content, f"{path} contains the absolute path {prefix}."
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def generate_fixtures():
    write_inputs(Path("inputs"))
    for name, command in commands.FINISHED_RUNS.items():
        run_command(f"{command} out={name}")
        if name in commands.REVIEWED_RUNS:
            review_run(name)
        make_manifest_relative(name)
        run_command(f"report out={name}")  # the report depends on sweep.json
    interrupt_training()
    make_manifest_relative("interrupted")
    with tarfile.open(FIXTURE_DIRECTORY / "runs.tar.xz", "w:xz", preset=9) as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=filter_member)
    stage_names = {
        name: commands.plan_stage_names(command, f"planned/{name}")
        for name, command in commands.PLANNED_RUNS.items()
    }
    (FIXTURE_DIRECTORY / "stage_names.json").write_text(json.dumps(stage_names, indent=2) + "\n")


if __name__ == "__main__":
    check_release()
    os.environ.update(PYTHONPATH=str(CHECKOUT), CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as root_directory, chdir(root_directory):
        generate_fixtures()
