"""The local executor: it allocates cores and GPUs, runs each shard in a subprocess, and reports progress."""

import logging
import math
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import submitit

from toxsieve.core.console import ProgressBar
from toxsieve.core.job_context import JOBS_PER_GPU_VARIABLE, Shard, get_cpu_count
from toxsieve.launch.cache import Cache
from toxsieve.launch.environment import replace_environment
from toxsieve.launch.graph import Graph, StageInvocation
from toxsieve.launch.locks import find_active_launcher, hold_job_lock
from toxsieve.launch.settings import LauncherSettings
from toxsieve.launch.stage import Stage
from toxsieve.launch.status import CPU_FALLBACK_NOTE
from toxsieve.launch.task import Task

logger = logging.getLogger(__name__)
_NO_TIMEOUT_MINUTES = 365 * 24 * 60
_POLL_INTERVAL_SECONDS = 0.05
_INITIAL_LOG_INTERVAL_SECONDS = 60
_MIN_FRACTION_FOR_ESTIMATE = 0.02
_MIN_MEBIBYTES_PER_JOB = 4000


class Allocation(NamedTuple):
    cpu_count: int
    gpus: list[str]
    jobs_per_gpu: int


class ResourcePool:
    """The free cores and GPUs.

    A job's request depends on the whole graph and not on what is free, so that a rerun uses the same number
    of threads and has the same floating-point rounding.
    """

    def __init__(self, launcher: LauncherSettings, invocations: list[StageInvocation]) -> None:
        self.launcher = launcher
        self.cpu_count = self.free_cpu_count = get_cpu_count()
        self.max_jobs = launcher.max_jobs or self.cpu_count
        self.gpus = find_gpus()
        self.gpu_loads = dict.fromkeys(self.gpus, Fraction(0))
        self.max_jobs_per_gpu = find_max_jobs_per_gpu(self.gpus)
        self.job_counts: Counter[str] = Counter()
        for invocation in invocations:
            self.job_counts[invocation.stage_type.name] += invocation.stage.shard_count

    def get_request(self, invocation: StageInvocation) -> tuple[int, int, int]:
        """Return a job's number of cores, its number of GPUs, and the number of jobs on each of those."""
        stage_type, total_gpus = invocation.stage_type, len(self.gpus)
        requested = self.launcher.get_resources(stage_type.resources)
        concurrency = min(self.job_counts[stage_type.name], self.max_jobs)
        gpu_count = max(1, total_gpus // concurrency) if requested.gpus is None else requested.gpus
        gpu_count, jobs_per_gpu = min(gpu_count, total_gpus, gpu_count if stage_type.resumable else 1), 1
        if gpu_count == 1:
            needed_per_gpu = math.ceil(concurrency / total_gpus)
            jobs_per_gpu = min(requested.jobs_per_gpu, self.max_jobs_per_gpu, needed_per_gpu)
        if gpu_count:  # reserve cores for one more job, which prepares the input of the GPU jobs
            concurrency = min(concurrency, total_gpus * jobs_per_gpu // gpu_count) + 1
        cpu_count = requested.cpus * max(1, gpu_count) if requested.cpus else self.cpu_count // concurrency
        return max(1, min(cpu_count, self.cpu_count)), gpu_count, jobs_per_gpu

    def get_max_concurrency(self, invocation: StageInvocation) -> int:
        """Return how many jobs with the request of `invocation` can run at once."""
        cpu_count, gpu_count, jobs_per_gpu = self.get_request(invocation)
        limit = min(self.cpu_count // cpu_count, self.max_jobs)
        return min(limit, len(self.gpus) * jobs_per_gpu // gpu_count) if gpu_count else limit

    def allocate(self, invocation: StageInvocation) -> Allocation | None:
        """Reserve the resources of one job, or return None if they are not free."""
        cpu_count, gpu_count, jobs_per_gpu = self.get_request(invocation)
        load = Fraction(1, jobs_per_gpu)
        gpus = sorted(self.gpus, key=self.gpu_loads.__getitem__)[:gpu_count]  # the least loaded
        if cpu_count > self.free_cpu_count or any(self.gpu_loads[gpu] + load > 1 for gpu in gpus):
            return None
        self.free_cpu_count -= cpu_count
        for gpu in gpus:
            self.gpu_loads[gpu] += load
        return Allocation(cpu_count, gpus, jobs_per_gpu)

    def release(self, allocation: Allocation) -> None:
        self.free_cpu_count += allocation.cpu_count
        for gpu in allocation.gpus:
            self.gpu_loads[gpu] -= Fraction(1, allocation.jobs_per_gpu)


def find_gpus() -> list[str]:
    """Return the GPUs' names in `CUDA_VISIBLE_DEVICES`. torch would take seconds, and memory on each GPU."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in visible.split(",") if name not in ("", "-1", "NoDevFiles")]
    return [str(index) for index in range(len(_query_gpus()))]


def find_max_jobs_per_gpu(names: list[str]) -> int:
    """Return how many jobs each GPU has memory for: 1 if any is exclusive, partitioned or unknown."""
    if not names or any(name.startswith("MIG") for name in names):
        return 1
    job_counts = [
        int(memory) // _MIN_MEBIBYTES_PER_JOB if memory.isdigit() and mode == "Default" else 1
        for memory, mode in _query_gpus()
    ]
    return max(1, min(job_counts, default=1))


def _query_gpus() -> list[list[str]]:
    """Return the memory in MiB and the compute mode of each GPU."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", "--query-gpu=memory.total,compute_mode", "--format=csv,noheader,nounits"]
    result = subprocess.run(command, capture_output=True, text=True)
    lines = [] if result.returncode else result.stdout.splitlines()
    return [line.split(", ") for line in lines if ", " in line]


class RunningJob(NamedTuple):
    stage: Stage
    allocation: Allocation
    job: submitit.Job[None]


class ProgressReporter:
    """Logs each stage's end. Progress in between is a bar on a terminal, or otherwise a few log lines."""

    def __init__(self, cache: Cache, invocations: list[StageInvocation], pool: ResourcePool) -> None:
        self.cache, self.pool, self.stage_count = cache, pool, len(invocations)
        self.remaining = {invocation.stage.name: invocation for invocation in invocations}
        self.starts: dict[str, tuple[float, float]] = {}
        """The start time of each running stage, and the fraction of it that an earlier run completed."""
        self.durations: dict[str, list[float]] = defaultdict(list)
        """The seconds that each finished stage took, by stage type."""
        self.last_output_time, self.log_interval = time.monotonic(), _INITIAL_LOG_INTERVAL_SECONDS
        bar_format = "{n}/{total} stages |{bar:20}| {elapsed} {desc}"
        self.bar = ProgressBar(total=self.stage_count, bar_format=bar_format, leave=False, dynamic_ncols=True)

    def record_start(self, invocation: StageInvocation) -> None:
        fraction = self.cache.read_progress(invocation.stage)[0] if invocation.stage_type.resumable else 0.0
        self.starts.setdefault(invocation.stage.name, (time.monotonic(), fraction))

    def remove_stage(self, stage: Stage) -> None:
        if self.remaining.pop(stage.name, None):
            self.bar.update()

    def record_end(self, stage: Stage) -> None:
        """Record that a shard of `stage` has ended, which may end the stage."""
        if stage.name not in self.remaining or (stage.shard_count > 1 and not self.cache.is_complete(stage)):
            return
        duration, outcome = time.monotonic() - self.starts.pop(stage.name)[0], "failed"
        self.remove_stage(stage)
        if self.cache.is_complete(stage):
            self.durations[stage.type_name].append(duration)
            outcome = f"done in {ProgressBar.format_interval(duration)}"
            if self.cache.has_cpu_fallback(stage.name):
                outcome += f" {CPU_FALLBACK_NOTE}"
        self._log_line(f"{stage.title}: {outcome}")
        self.last_output_time, self.log_interval = time.monotonic(), _INITIAL_LOG_INTERVAL_SECONDS

    def refresh(self) -> None:
        if time.monotonic() - self.last_output_time < (self.log_interval if self.bar.disable else 1):
            return
        self.last_output_time = time.monotonic()
        stages = [self.remaining[name].stage for name in self.starts]
        text = ", ".join(f"{stage.type_name} {self.cache.read_progress(stage)[0]:.0%}" for stage in stages)
        if self.bar.disable:
            self.log_interval *= 2  # a stage that takes a day logs about ten lines
            self._log_line(text)
        else:
            self.bar.set_description_str(text + self._format_time_left())

    def _log_line(self, text: str) -> None:
        ended_count = self.stage_count - len(self.remaining)
        with ProgressBar.external_write_mode(file=sys.stderr):
            logger.info("[%d/%d] %s%s", ended_count, self.stage_count, text, self._format_time_left())

    def _format_time_left(self) -> str:
        """Extrapolate from the stages of each type so far. A type that has not started is not counted."""
        durations = defaultdict(list, {name: list(seconds) for name, seconds in self.durations.items()})
        fractions = {name: self.cache.read_progress(self.remaining[name].stage)[0] for name in self.starts}
        for name, (start_time, initial_fraction) in self.starts.items():
            if (fraction := fractions[name] - initial_fraction) > _MIN_FRACTION_FOR_ESTIMATE:
                type_name = self.remaining[name].stage.type_name
                durations[type_name].append((time.monotonic() - start_time) / fraction)
        seconds_left, qualifier = 0.0, "about"
        for name, invocation in self.remaining.items():
            if seconds := durations[invocation.stage.type_name]:
                concurrency = self.pool.get_max_concurrency(invocation) // invocation.stage.shard_count
                seconds_left += fmean(seconds) * (1 - fractions.get(name, 0)) / max(1, concurrency)
            else:
                qualifier = "at least"
        return f"; {qualifier} {ProgressBar.format_interval(seconds_left)} left" if seconds_left >= 5 else ""


def run_locally(graph: Graph, launcher: LauncherSettings) -> None:
    """Run the incomplete stages of `graph`, and return when no more can run.

    A failure is recorded in the cache, and skips only the stage's dependents.

    Raises:
        OSError: A job found the disk full. No job is started after that.
    """
    cache, pool = graph.cache, ResourcePool(launcher, graph.invocations)
    incomplete = [invocation for invocation in graph.invocations if not cache.is_complete(invocation.stage)]
    pending: list[tuple[StageInvocation, Shard]] = []
    for invocation in incomplete:
        shards = cache.find_missing_shards(invocation.stage.name, invocation.stage.shard_count)
        cache.clear_failures(invocation.stage.name, shards)
        cache.remove_job_pickles(invocation.stage.name)
        pending += [(invocation, shard) for shard in shards]
    running: list[RunningJob] = []
    disk_failures = []
    progress = ProgressReporter(cache, incomplete, pool)
    try:
        while pending or running:
            unfinished = {each.stage.name for each, _ in pending} | {each.stage.name for each in running}
            for invocation, shard in list(pending):
                if unfinished.intersection((stage := invocation.stage).prerequisites):
                    continue
                if cache.is_complete(stage) or not all(map(cache.has_output, stage.dependencies)):
                    pending.remove((invocation, shard))
                    progress.remove_stage(stage)
                elif len(running) != launcher.max_jobs and (allocation := pool.allocate(invocation)):
                    pending.remove((invocation, shard))
                    running.append(_start_job(Task(cache, invocation, shard), allocation, launcher))
                    progress.record_start(invocation)
            for ended in _poll_jobs(cache, running, progress):
                running.remove(ended)
                pool.release(ended.allocation)
                progress.record_end(ended.stage)
                disk_failures += [each for each in cache.read_failures(ended.stage.name) if each.is_disk_full]
                if disk_failures:
                    pending.clear()  # the running jobs may still finish, or save a checkpoint
    finally:
        progress.bar.close()
        for each in running:
            each.job.cancel()
        while not all(each.job.done() for each in running):
            time.sleep(_POLL_INTERVAL_SECONDS)
    if disk_failures:
        raise OSError(disk_failures[0].message)


def _poll_jobs(cache: Cache, running: list[RunningJob], progress: ProgressReporter) -> list[RunningJob]:
    """Wait until one of the `running` jobs has ended, and return all that have."""
    while running and not any(each.job.done() for each in running):
        for each in running:
            if each.job.num_tasks > 1 and cache.read_failures(each.stage.name):
                each.job.cancel()  # the other ranks would wait forever for the failed one
        progress.refresh()
        time.sleep(_POLL_INTERVAL_SECONDS)
    return [each for each in running if each.job.done()]


def _start_job(task: Task, allocation: Allocation, launcher: LauncherSettings) -> RunningJob:
    stage, group = task.invocation.stage, task.invocation.stage_type.resources
    rank_count = max(1, len(allocation.gpus))
    cpus_per_rank = max(1, allocation.cpu_count // rank_count)
    environment = launcher.build_environment(group, cpus_per_rank, len(allocation.gpus))
    environment["CUDA_VISIBLE_DEVICES"] = ",".join(allocation.gpus)
    environment[JOBS_PER_GPU_VARIABLE] = str(allocation.jobs_per_gpu)
    executor = submitit.LocalExecutor(log_directory := task.cache.get_log_directory(stage.name))
    executor.update_parameters(
        timeout_min=_NO_TIMEOUT_MINUTES, tasks_per_node=rank_count, stderr_to_stdout=True
    )
    with _set_inherited_state(environment, log_directory / "controller.log"):
        return RunningJob(stage, allocation, executor.submit(_run_task, task, environment, os.getpid()))


@contextmanager
def _set_inherited_state(environment: dict[str, str], stderr_path: Path) -> Iterator[None]:
    """Temporarily set the environment and stderr, which submitit's subprocesses inherit.

    numpy reads its thread count at import, and submitit's controller prints a traceback on Ctrl-C.
    """
    saved_stderr = os.dup(2)
    try:
        with stderr_path.open("a") as stream:
            os.dup2(stream.fileno(), 2)
        with replace_environment(os.environ | environment):
            yield
    finally:
        os.dup2(saved_stderr, 2)
        os.close(saved_stderr)


def _run_task(task: Task, environment: dict[str, str], launcher_pid: int) -> None:
    """Run `task` in its job, and exit if the launcher dies, so that a rerun never duplicates the job."""

    def is_launcher_alive() -> bool:
        return (process := find_active_launcher(task.cache)) is not None and process.pid == launcher_pid

    def watch_launcher() -> None:
        while is_launcher_alive():
            time.sleep(0.5)
        os._exit(1)

    os.environ.update(environment)  # submitit's controller overwrites CUDA_VISIBLE_DEVICES
    with hold_job_lock(task.cache, task.invocation.stage.name):
        if is_launcher_alive():
            threading.Thread(target=watch_launcher, daemon=True).start()
            task()
