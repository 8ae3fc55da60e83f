"""The state of each stage of a run, derived from the cache, the locks and the SLURM queue."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

from toxsieve.launch.cache import Cache, find_damage
from toxsieve.launch.locks import is_running_locally
from toxsieve.launch.run_directory import RunDirectory
from toxsieve.launch.slurm_queue import NEXT_BATCH_PREFIX, QueuedJob, list_run_jobs
from toxsieve.launch.stage import Stage

CPU_FALLBACK_NOTE = "(on the CPU: PyTorch cannot use its GPU)"
_MAX_LOG_BYTES = 65_536
_LOG_TAIL_LENGTH = 2000
_LOG_SUFFIX = "_0_log.out"
_START_MESSAGE, _SUCCESS_MESSAGE = "Starting with JobEnvironment(", "Job completed successfully"
"""submitit logs these at each start of a job, and when its task returns."""
_TERMINATION_PATTERNS = {
    "DUE TO PREEMPTION": "it was preempted",
    "DUE TO TIME LIMIT": "it reached its time limit",
    "DUE TO NODE FAILURE": "its node failed",
}
"""SLURM's reasons for killing a job. An exception that a rank recorded meanwhile is only a consequence."""
_FAILURE_LOG_PATTERNS = {
    r"(?i)oom.kill|out of memory": "it ran out of memory",
    "No space left on device|Disk quota exceeded": "the disk is full",
}


class Status(StrEnum):
    """What `toxsieve status` prints. A stage is `blocked` if one of its dependencies has failed."""

    DONE = auto()
    RUNNING = auto()
    WAITING = auto()
    FAILED = auto()
    BLOCKED = auto()
    STOPPED = auto()


@dataclass(frozen=True)
class StageState:
    stage: Stage
    status: Status
    detail: str = ""
    log_path: Path | None = None


class JobLog(NamedTuple):
    path: Path
    text: str
    """The end of the output of the job's last start. A requeued job appends to its log."""


def get_stage_states(run: RunDirectory, is_launching: bool | None = None) -> list[StageState]:
    """Return the state of each stage of `run`, followed by that of its report.

    Args:
        is_launching: Whether a local launcher will still start stages. By default the locks decide.
    """
    cache, jobs_by_stage = run.cache, defaultdict(list)
    # A finished run needs no query, so it opens on a host that cannot reach its cluster.
    is_finished = all(map(cache.is_complete, run.stages)) and run.open_report().get_current_text() is not None
    for job in [] if is_finished else list_run_jobs(run):
        jobs_by_stage[job.stage_name].append(job)
    if is_launching is None:
        is_launching = run.launcher == "local" and run.find_launcher() is not None
    report_jobs = jobs_by_stage[run.report_job_name]
    has_next_batch = any(job.plan_digest.startswith(NEXT_BATCH_PREFIX) for job in report_jobs)
    titles = {stage.name: stage.title for stage in run.stages}
    states: dict[str, StageState] = {}
    for stage in run.stages:
        jobs, dependencies = jobs_by_stage[stage.name], [states[name] for name in stage.dependencies]
        blockers = [each for each in dependencies if each.status in (Status.FAILED, Status.BLOCKED)]
        if damage := next(find_damage(cache, stage.name), None):
            state = StageState(stage, Status.STOPPED, str(damage))
        elif cache.is_complete(stage):
            name = cache.resolve_stage_name(stage)
            detail = "pruned" if cache.is_pruned(name) else ""
            state = StageState(stage, Status.DONE, detail if name == stage.name else f"shares {titles[name]}")
        elif is_running_locally(cache, stage.name) or any(job.state == "RUNNING" for job in jobs):
            state = StageState(stage, Status.RUNNING, _format_progress(cache, stage))
        elif blockers:
            cause = (
                blockers[0].detail
                if blockers[0].status is Status.BLOCKED
                else f"by {blockers[0].stage.title}"
            )
            state = StageState(stage, Status.BLOCKED, cause)
        elif jobs:
            state = StageState(stage, Status.WAITING, f"job {jobs[0].id}: {jobs[0].reason}")
        elif has_next_batch and not _find_log(cache, stage):
            state = StageState(stage, Status.WAITING, "for the next submission batch")
        else:
            state = _get_inactive_state(cache, stage, is_launching)
        if state.status in (Status.RUNNING, Status.DONE) and cache.has_cpu_fallback(stage.name):
            state = replace(state, detail=f"{state.detail} {CPU_FALLBACK_NOTE}".strip())
        states[stage.name] = state
    return [*states.values(), _get_report_state(run, report_jobs, is_launching)]


def _get_report_state(run: RunDirectory, jobs: list[QueuedJob], is_launching: bool) -> StageState:
    stage = Stage(name=run.report_job_name, type_name="report", label="")
    if jobs:
        status = Status.RUNNING if jobs[0].state == "RUNNING" else Status.WAITING
        return StageState(stage, status, f"job {jobs[0].id}")
    if (report := run.open_report()).get_current_text() is not None:
        return StageState(stage, Status.DONE, str(report.get_page_path()))
    return _get_inactive_state(run.cache, stage, is_launching)


def _get_inactive_state(cache: Cache, stage: Stage, is_launching: bool) -> StageState:
    """Return the state of an incomplete stage that has no job, from its recorded failures or its log."""
    log_path, text = _find_log(cache, stage) or (None, "")
    for pattern, cause in _TERMINATION_PATTERNS.items():
        if pattern in text:
            return StageState(stage, Status.FAILED, cause, log_path)
    if failures := cache.read_failures(stage.name):
        if filename := failures[0].log_filename:
            log_path = cache.get_log_directory(stage.name) / filename
        return StageState(stage, Status.FAILED, failures[0].message, log_path)
    if is_launching or log_path is None:
        return StageState(stage, Status.WAITING if is_launching else Status.STOPPED)
    tail = text[-_LOG_TAIL_LENGTH:]
    for pattern, cause in _FAILURE_LOG_PATTERNS.items():
        if re.search(pattern, tail):
            return StageState(stage, Status.FAILED, cause, log_path)
    if re.search(r"CANCELLED AT|KeyboardInterrupt", tail):
        return StageState(stage, Status.STOPPED, _format_progress(cache, stage), log_path)
    detail = "it was killed, or crashed; its last line was: " + tail.strip().rpartition("\n")[2][-200:]
    return StageState(stage, Status.FAILED, detail, log_path)


def _format_progress(cache: Cache, stage: Stage) -> str:
    fraction, loss = cache.read_progress(stage)
    return (f"{fraction:.0%}" if fraction else "") + (f", loss {loss:.3f}" if loss is not None else "")


def _find_log(cache: Cache, stage: Stage) -> JobLog | None:
    """Return the most recent rank-0 log of a job that did not succeed, such as one task of an array."""
    paths = cache.get_log_directory(stage.name).glob(f"*{_LOG_SUFFIX}")
    for path in sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True):
        # Submitting the stage again removes the pickles of its earlier jobs, whose logs are then outdated.
        if path.with_name(f"{path.name.removesuffix(_LOG_SUFFIX)}_submitted.pkl").exists():
            with path.open("rb") as stream:
                stream.seek(max(0, path.stat().st_size - _MAX_LOG_BYTES))
                text = stream.read().decode(errors="replace").rpartition(_START_MESSAGE)[2]
            if _SUCCESS_MESSAGE not in text:
                return JobLog(path, text)
    return None
