"""Kill a small demo sweep at random moments, and check that each rerun gives an uninterrupted run's tables.

    python benchmarks/kills.py --kills 20 --seed 0

Each kill has a new output directory. The moments are a stratified sample of the run's events, so that short
stages are killed as often as long ones. The last kill happens while the report is being written.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Every stage type, some in two shards, and a checkpoint after each update.
SWEEP_ARGUMENTS = [
    *("experiment=demo", "arms=[baseline,no_add]", "model.updates=60", "model.warmup=20", "mintox=true"),
    *("probe_sample=200", "train.checkpoint_seconds=0", "launcher.shard_mb=1", "launcher.shard_lines=300"),
]
REPORT_EVENT = "unfinished"
EVENT_PATTERNS = (
    "cache/jobs/*",
    "cache/stages/*",
    "cache/work/*/state/checkpoint_last.pt",
    f".{REPORT_EVENT}.*.tmp",
)
KILL_TARGETS = ("launcher", "all processes", "one job")
TABLE_FILENAMES = ("results.csv", "table.md", "table.tex")


class SweepProcess:
    """A `toxsieve sweep` in its own process group."""

    def __init__(self, output_directory: Path, arguments: list[str]) -> None:
        self.output_directory, self.log_path = output_directory, output_directory.with_suffix(".log")
        command = [sys.executable, "-m", "toxsieve", "sweep", *arguments, f"out={output_directory}"]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def watch_events(self) -> Iterator[str]:
        """Yield the start, then each job start, stage end, first checkpoint and report staging directory."""
        yield "start"
        seen_paths: set[Path] = set()
        while self.process.poll() is None:
            with suppress(FileNotFoundError):  # a directory was removed while it was being listed
                for path in [path for each in EVENT_PATTERNS for path in self.output_directory.glob(each)]:
                    if path not in seen_paths and not path.name.startswith("report-"):
                        seen_paths.add(path)
                        yield _format_event(path)
            time.sleep(0.02)

    def kill_target(self, target: str, rng: random.Random) -> str:
        """Send SIGKILL to `target`, or to the launcher if no job is running. Return the actual target."""
        if target == "all processes":
            os.killpg(self.process.pid, signal.SIGKILL)
        elif target == "one job" and (job_pids := self._list_job_pids()):
            with suppress(ProcessLookupError):
                os.kill(rng.choice(job_pids), signal.SIGKILL)
        else:
            self.process.kill()
            return "launcher"
        return target

    def wait_for_tables(self) -> list[bytes]:
        if self.process.wait():
            sys.exit(f"The sweep failed:\n{self.log_path.read_text()}")
        return [(self.output_directory / name).read_bytes() for name in TABLE_FILENAMES]

    def _list_job_pids(self) -> list[int]:
        pids = []
        for directory in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_in_group = os.getpgid(int(directory.name)) == self.process.pid
                if is_in_group and b"submitit.core._submit" in (directory / "cmdline").read_bytes():
                    pids.append(int(directory.name))
        return pids


def _format_event(path: Path) -> str:
    verb = {"jobs": "started", "stages": "ended"}.get(path.parent.name)
    return f"{path.name.partition('-')[0]} {verb}" if verb else path.name.strip(".").partition(".")[0]


def find_leftovers(output_directory: Path) -> list[Path]:
    """Return the temporary files and work directories that a complete run should have removed."""
    return [*output_directory.rglob(".*.tmp"), *output_directory.glob("cache/work/*")]


def kill_after_event(
    sweep: SweepProcess, event_index: int, delay: float, target: str, rng: random.Random
) -> str | None:
    """Kill `target` `delay` seconds after an event, or at once when the report starts.

    Returns:
        A description of the kill, or None if the sweep succeeded anyway.
    """
    for index, event in enumerate(sweep.watch_events()):
        if index == event_index or event == REPORT_EVENT:
            time.sleep(delay if index == event_index else 0)
            if sweep.process.poll() is None:
                killed = sweep.kill_target(target, rng)
                moment = "in the report" if event == REPORT_EVENT else f"{delay:.2f} s after: {event}"
                return f"{killed}, {moment}" if sweep.process.wait() else None
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("overrides", nargs="*", help="additional key=value settings for the sweep")
    options = parser.parse_args()
    rng, arguments, passed_count = random.Random(options.seed), [*SWEEP_ARGUMENTS, *options.overrides], 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        reference = SweepProcess(Path(temporary_directory, "reference"), arguments)
        times = [time.monotonic() for _ in reference.watch_events()] + [time.monotonic()]
        expected_tables, last_event = reference.wait_for_tables(), len(times) - 2
        for kill_index in range(options.kills):
            position = (last_event + 1) * (kill_index + rng.random()) / max(1, options.kills - 1)
            event = min(int(position), last_event) if kill_index < options.kills - 1 else last_event
            delay = (times[event + 1] - times[event]) * rng.random() / (2 if event == last_event else 1)
            target = KILL_TARGETS[(kill_index + options.seed) % len(KILL_TARGETS)]
            description, attempt = None, 0
            while description is None:  # retry with a shorter delay, and then with the launcher as target
                directory = Path(temporary_directory, f"{kill_index}-{attempt}")
                sweep = SweepProcess(directory, arguments)
                description = kill_after_event(sweep, event, delay / 4**attempt, target, rng)
                target, attempt = target if attempt < 1 else "launcher", attempt + 1
            is_equal = SweepProcess(directory, arguments).wait_for_tables() == expected_tables
            leftovers = [f"LEFTOVER {path}" for path in find_leftovers(directory)]
            passed_count += is_equal and not leftovers
            outcome = "the same tables" if is_equal else "DIFFERENT TABLES"
            print(f"{kill_index + 1:2}. {description:55} {outcome}", *leftovers, flush=True)
    print(f"{passed_count} of {options.kills} reruns ended with the same tables and no temporary file.")
    return int(passed_count < options.kills)


if __name__ == "__main__":
    sys.exit(main())
