"""The SLURM executor: it submits stages as jobs with dependencies, and reattaches to queued jobs.

A graph with more jobs than `launcher.max_queued` is submitted in batches: the final job of each batch submits
the next, and that of the last batch builds the report.
"""

import io
import os
import re
import shlex
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import submitit

from toxsieve.core.hashing import compute_value_digest
from toxsieve.core.job_context import SINGLE_SHARD, Shard
from toxsieve.errors import UserError
from toxsieve.launch.environment import replace_environment
from toxsieve.launch.graph import StageInvocation
from toxsieve.launch.locks import hold_launcher_lock
from toxsieve.launch.run_directory import RunDirectory
from toxsieve.launch.sbatch import (
    format_rejections,
    parse_rejection,
)
from toxsieve.launch.settings import RESOURCE_GROUPS, LauncherSettings
from toxsieve.launch.slurm_client import (
    SlurmClient,
    record_cluster,
)
from toxsieve.launch.slurm_queue import (
    NEXT_BATCH_PREFIX,
    QueuedJob,
    cancel_jobs,
    format_job_comment,
    list_stable_jobs,
    record_required_stages,
)
from toxsieve.launch.slurm_target import FINAL_JOB_GROUP, SubmissionTarget, select_target
from toxsieve.launch.task import ResumableTask, Task, enter_job

_MAX_WARNING_FRACTION = 0.25
"""Caps `launcher.warning_s` relative to the time limit, so that a short job works before it is requeued."""
_RESERVED_JOB_COUNT = 2
"""The queue slots for the final jobs of this batch and of the previous one."""


class ConcurrencyLimiter:
    """Limits concurrent jobs without a supervising process: a job depends on the earlier jobs in its slot."""

    def __init__(self, slot_count: int | None) -> None:
        # Depending on the last job alone is not enough: it ends at once if one of its dependencies fails.
        self.slots: deque[deque[str]] = deque(deque(maxlen=32) for _ in range(slot_count or 0))

    def get_dependencies(self, task_count: int) -> list[str]:
        """Return the IDs of the jobs that the next array of `task_count` tasks must wait for."""
        return [job_id for slot in list(self.slots)[:task_count] for job_id in slot]

    def register_jobs(self, job_ids: list[str]) -> None:
        for slot in list(self.slots)[: len(job_ids)]:
            slot.extend(dict.fromkeys(map(_get_array_id, job_ids)))
            self.slots.rotate(-1)


class SubmissionBatch:
    """The jobs that one process submits or reattaches to, and the stages that it defers to the next batch."""

    def __init__(self, run: RunDirectory, target: SubmissionTarget) -> None:
        self.run, self.cache, self.target = run, run.cache, target
        self.limiter = ConcurrencyLimiter(target.launcher.max_jobs)
        self.max_array_size, max_job_count = target.client.query_job_limits()
        # All users share the cluster's limit, and a job counts toward it for some minutes after its end.
        self.max_queued = target.launcher.max_queued or max(3, max_job_count // 4)
        self.queued_jobs: dict[str, list[QueuedJob]] = defaultdict(list)
        for job in list_stable_jobs(target.client, self.cache):
            if job.id != os.environ.get("SLURM_JOB_ID"):
                self.queued_jobs[job.stage_name].append(job)
        self.job_ids: dict[str, list[str]] = {}
        """The active jobs of each incomplete stage, whether submitted or reattached."""
        self.new_stages: set[str] = set()
        """The stages that this process has submitted or deferred."""
        self.deferred: dict[str, StageInvocation] = {}
        self.submitted_count = self.reattached_count = 0
        self._unchecked_groups: list[str] = []

    def schedule_checks(self, invocations: list[StageInvocation]) -> None:
        """Have the resource groups of `invocations` checked before the first submission, if there is one."""
        # A group whose jobs are all queued may be at a limit on submitted jobs, and would fail its check.
        groups = {
            each.stage_type.resources
            for each in invocations
            if not self.cache.is_complete(each.stage) and not self.queued_jobs[each.stage.name]
        }
        self._unchecked_groups = [group for group in RESOURCE_GROUPS if group in groups | {FINAL_JOB_GROUP}]

    def submit(self, invocations: list[StageInvocation]) -> None:
        """Add the stages of `invocations`, which are in topological order, and the final job."""
        record_required_stages(self.run)
        for invocation in invocations:
            self._add_stage(invocation)
        self._add_final_job()

    def _add_stage(self, invocation: StageInvocation) -> None:
        """Submit the shards that are neither complete nor queued."""
        stage, name, cache = invocation.stage, invocation.stage.name, self.cache
        incomplete = [dependency for dependency in stage.dependencies if not cache.has_output(dependency)]
        # An incomplete dependency that this batch does not know has failed in an earlier batch.
        if cache.is_complete(stage) or not all(each in self.job_ids for each in incomplete):
            return
        # If a dependency is submitted again, the queued jobs wait for a failed job, and SLURM will kill them.
        has_resubmitted_dependency = not self.new_stages.isdisjoint(stage.dependencies)
        active_jobs = self.queued_jobs[name]
        if has_resubmitted_dependency or not all(map(self._has_task_pickle, active_jobs)):
            cancel_jobs(self.target.client, active_jobs)
            active_jobs = []
        self.job_ids[name] = [job.id for job in active_jobs]
        self.limiter.register_jobs(self.job_ids[name])
        self.reattached_count += len(active_jobs)
        capacity = self.max_queued - _RESERVED_JOB_COUNT
        shard_count = min(stage.shard_count, self.max_array_size, capacity)
        missing = cache.find_missing_shards(name, active_jobs[0].shard.count if active_jobs else shard_count)
        shards = [shard for shard in missing if all(shard != job.shard for job in active_jobs)]
        if not shards or (active_jobs and cache.get_shard_directory(name, shards[0]).exists()):
            return
        self._prepare_submission()
        cache.clear_failures(name, shards)
        if not active_jobs:
            cache.remove_job_pickles(name)
        self.new_stages.add(name)
        if self.deferred or self.submitted_count + self.reattached_count + len(shards) > capacity:
            self.deferred[name] = invocation
            return
        job_ids = self._submit_shards(invocation, shards)
        self.limiter.register_jobs(job_ids)
        self.job_ids[name] += job_ids if active_jobs else [_get_array_id(job_ids[0])]

    def _add_final_job(self) -> None:
        """Submit the job that runs after all others, however they end, so that there is always a report."""
        run, name = self.run, self.run.report_job_name
        digest = compute_value_digest([[stage.name for stage in run.stages], list(self.deferred)])
        plan_digest = NEXT_BATCH_PREFIX + digest if self.deferred else digest
        jobs = self.queued_jobs[name]
        is_current = jobs and jobs[0].plan_digest == plan_digest and self._has_task_pickle(jobs[0])
        if is_current and not self.submitted_count:
            self.reattached_count += 1
            return
        cancel_jobs(self.target.client, jobs)
        if not self.job_ids and run.open_report().get_current_text() is not None:
            return
        self._prepare_submission()
        self.cache.clear_failures(name, [SINGLE_SHARD])
        if "SLURM_JOB_ID" not in os.environ:
            self.cache.remove_job_pickles(name)
        deferred, target = list(self.deferred.values()), self.target
        self._submit_array(
            [partial(_run_final_job, run, deferred, target.launcher, target.sbatch_variables)],
            log_directory=self.cache.get_log_directory(name),
            title=f"{'submit' if self.deferred else 'report'} {run.path.name}",
            group=FINAL_JOB_GROUP,
            comment=format_job_comment(self.cache, run.id, name, [SINGLE_SHARD], plan_digest),
            dependency=_format_dependency(afterany=self._get_job_ids(self.job_ids)),
        )

    def _prepare_submission(self) -> None:
        """Check the resource groups and record the cluster, once, before anything is submitted."""
        if self._unchecked_groups:
            self.target.check_groups(self._unchecked_groups)
            record_cluster(self.cache, self.target.client)
            self._unchecked_groups = []

    def _submit_shards(self, invocation: StageInvocation, shards: list[Shard]) -> list[str]:
        stage, task_type = invocation.stage, ResumableTask if invocation.stage_type.resumable else Task
        earlier = self._get_job_ids(stage.equivalence_candidates) + self.limiter.get_dependencies(len(shards))
        return self._submit_array(
            [task_type(self.cache, invocation, shard) for shard in shards],
            log_directory=self.cache.get_log_directory(stage.name),
            title=stage.title,
            group=invocation.stage_type.resources,
            comment=format_job_comment(self.cache, self.run.id, stage.name, shards),
            dependency=_format_dependency(afterok=self._get_job_ids(stage.dependencies), afterany=earlier),
        )

    def _submit_array(
        self,
        tasks: Sequence[Callable[[], None]],
        *,
        log_directory: Path,
        title: str,
        group: str,
        comment: str,
        dependency: str,
    ) -> list[str]:
        """Call sbatch for one job or one array, and return the ID of each task."""
        launcher, request = self.target.launcher, self.target.build_request(group)
        resources = request.resources
        environment = launcher.build_environment(group, resources.cpus or 1, resources.gpus or 0)
        executor = submitit.SlurmExecutor(log_directory, max_num_timeout=launcher.requeues)
        executor.update_parameters(
            job_name=re.sub(r"[^\w.-]+", ":", title),
            comment=comment,
            dependency=dependency or None,
            time=resources.minutes,
            signal_delay_s=min(launcher.warning_s, int(resources.minutes * 60 * _MAX_WARNING_FRACTION)),
            array_parallelism=launcher.max_jobs or len(tasks),
            setup=[shlex.join(["export", *map("=".join, environment.items())]), *launcher.setup],
            # srun does not inherit the core count, and by default lets the other ranks outlive a failed one.
            # After `sbatch --export=NONE`, it would not pass on the variables that `setup` exports.
            srun_args=[f"--cpus-per-task={resources.cpus}", "--kill-on-bad-exit=1", "--export=ALL"],
            stderr_to_stdout=True,
            wckey=None,
            additional_parameters={name.replace("-", "_"): value for name, value in request.options.items()},
        )
        try:
            # submitit prints a rejection in addition to raising it.
            with replace_environment(request.environment), redirect_stderr(io.StringIO()):
                job_ids = [job.job_id for job in executor.submit_array(tasks)]
        except submitit.core.utils.FailedJobError as error:
            reason = parse_rejection(f"{error}\n{getattr(error.__cause__, 'stdout', '')}")
            message = format_rejections({group: request}, {group: reason})
            if self.submitted_count:
                message += f"\nThe jobs before `{title}` were accepted, and a rerun submits only the rest."
            raise UserError(message) from None
        self.submitted_count += len(job_ids)
        return job_ids

    def _get_job_ids(self, stage_names: Iterable[str]) -> list[str]:
        return [job_id for name in stage_names for job_id in self.job_ids.get(name, [])]

    def _has_task_pickle(self, job: QueuedJob) -> bool:
        """submitit writes a job's pickle after sbatch returns, and the submitter can be killed in between."""
        return (self.cache.get_log_directory(job.stage_name) / f"{job.id}_submitted.pkl").exists()


def submit_stages(
    run: RunDirectory, invocations: list[StageInvocation], launcher: LauncherSettings
) -> SubmissionBatch:
    """Submit the incomplete stages among `invocations`, which are in topological order, and a final job.

    Raises:
        UserError: SLURM rejects a resource group or a job, or cannot write logs under the cache's path.
    """
    if {"%", "\\"} & set(str(run.cache.root)):
        raise UserError(f"SLURM cannot write logs under {run.cache.root}: choose a path without % or \\.")
    batch = SubmissionBatch(run, select_target(launcher, run.cache))
    batch.schedule_checks(invocations)
    batch.submit(invocations)
    return batch


def _run_final_job(
    run: RunDirectory,
    deferred: list[StageInvocation],
    launcher: LauncherSettings,
    sbatch_variables: dict[str, str],
) -> None:
    """Submit the next batch, or build the report. `run` is read again, since a rerun may have changed it."""
    with enter_job(run.cache, run.report_job_name):
        if deferred:
            # SLURM sets a job's SLURM_CONF to the configuration of the job's own cluster.
            target = SubmissionTarget(SlurmClient.from_environment(), launcher, sbatch_variables)
            with hold_launcher_lock(run.cache, run.path):
                SubmissionBatch(RunDirectory.open(run.path, run.run_type), target).submit(deferred)
        else:
            print(RunDirectory.open(run.path, run.run_type).update_report())


def _get_array_id(job_id: str) -> str:
    return job_id.partition("_")[0]


def _format_dependency(**job_ids: list[str]) -> str:
    """Return sbatch's `--dependency`, given the job IDs for each dependency type."""
    return ",".join(":".join([condition, *dict.fromkeys(ids)]) for condition, ids in job_ids.items() if ids)
