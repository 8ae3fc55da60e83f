"""The jobs of a cache in SLURM's queue: the comment that identifies them, their listing and cancellation."""

import os
import time
from typing import NamedTuple

from toxsieve.core.filesystem import read_json, write_json
from toxsieve.core.job_context import Shard
from toxsieve.launch.cache import Cache
from toxsieve.launch.run_directory import RunDirectory
from toxsieve.launch.slurm_client import (
    SlurmClient,
    compute_cache_digest,
    connect_recorded_cluster,
    is_slurm_installed,
)

NEXT_BATCH_PREFIX = "more-"
"""Starts the `plan_digest` of a final job that submits the next batch instead of building the report."""
_ACTIVE_STATES = "PD,R,S,ST,CF,CG,RQ,RH,RF,RD,SI,SO"
_COMPLETING_TIMEOUT_SECONDS = 120
_REQUIRED_STAGES_FILENAME = "needs.json"


class QueuedJob(NamedTuple):
    """A job, or one task of a job array."""

    id: str
    state: str
    reason: str
    run_id: str
    """The `RunDirectory.id` of the run that submitted it."""
    stage_name: str
    shard: Shard
    plan_digest: str
    """For a final job, the digest of the run's stages and of those deferred. Otherwise empty."""


def format_job_comment(
    cache: Cache, run_id: str, name: str, shards: list[Shard], plan_digest: str = ""
) -> str:
    """Return the `--comment` that identifies a job of the stage `name`. The queue is the only job record."""
    shard_mask = sum(1 << shard.index for shard in shards)
    return f"{_format_comment_prefix(cache)}{run_id}:{name}:{shards[0].count}:{shard_mask:x}:{plan_digest}"


def _format_comment_prefix(cache: Cache) -> str:
    return f"toxsieve:{compute_cache_digest(cache)}:"


def _connect_cluster(cache: Cache) -> SlurmClient:
    return connect_recorded_cluster(cache) or SlurmClient.from_environment()


def query_jobs(client: SlurmClient, cache: Cache) -> list[QueuedJob]:
    """Return this user's unfinished jobs that write to `cache`. It needs no accounting."""
    options = ("-h", "--all", "--array", "-u", str(os.getuid()), "-t", _ACTIVE_STATES, "-o", "%i|%T|%r|%k")
    jobs, prefix = [], _format_comment_prefix(cache)
    for line in client.run_command("squeue", *options).splitlines():
        if f"|{prefix}" in line:
            job_id, state, reason, comment = line.split("|")
            run_id, stage_name, shard_count, shard_mask, plan_digest = comment.removeprefix(prefix).split(":")
            indices = [index for index in range(int(shard_count)) if int(shard_mask, 16) >> index & 1]
            shard = Shard(indices[int(job_id.partition("_")[2] or 0)], int(shard_count))
            jobs.append(QueuedJob(job_id, state, reason, run_id, stage_name, shard, plan_digest))
    return jobs


def cancel_jobs(client: SlurmClient, jobs: list[QueuedJob]) -> None:
    if jobs:
        client.run_command("scancel", "--quiet", *(job.id for job in jobs))


def list_run_jobs(run: RunDirectory) -> list[QueuedJob]:
    """Return the queued jobs on the run's cache, or none if the run is local or this host has no SLURM."""
    if run.launcher != "slurm" or not is_slurm_installed():
        return []
    return query_jobs(_connect_cluster(run.cache), run.cache)


def list_stable_jobs(client: SlurmClient, cache: Cache) -> list[QueuedJob]:
    """Return the queued jobs once none is COMPLETING: such a job may be either ending or being requeued."""
    deadline = time.monotonic() + _COMPLETING_TIMEOUT_SECONDS
    while True:
        jobs = query_jobs(client, cache)
        if time.monotonic() > deadline or all(job.state != "COMPLETING" for job in jobs):
            return jobs
        time.sleep(1)


def record_required_stages(run: RunDirectory) -> None:
    """Record the stages of `run`, so that cancelling another run on its cache keeps their jobs."""
    path = run.cache.get_log_directory(run.report_job_name) / _REQUIRED_STAGES_FILENAME
    write_json(path, [stage.name for stage in run.stages])


def cancel_run(run: RunDirectory) -> int:
    """Cancel the run's jobs, except those that another queued run on its cache needs. Return their number."""
    client = _connect_cluster(run.cache)
    jobs, final_name = query_jobs(client, run.cache), run.report_job_name
    shared_stages = set()
    for name in {job.stage_name for job in jobs if job.stage_name.startswith("report-")} - {final_name}:
        shared_stages.update(read_json(run.cache.get_log_directory(name) / _REQUIRED_STAGES_FILENAME))
    stage_names = {stage.name for stage in run.stages}
    run_jobs = [job for job in jobs if job.run_id == run.id or job.stage_name in stage_names]
    jobs_to_cancel = [job for job in run_jobs if job.stage_name not in shared_stages]
    # Cancel the final job first, or it would start as soon as the others end.
    cancel_jobs(client, sorted(jobs_to_cancel, key=lambda job: job.stage_name != final_name))
    return len(jobs_to_cancel)
