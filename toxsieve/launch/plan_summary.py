"""The part of a dry run's output that every command shares: each stage's state, and the jobs to submit."""

from collections import Counter

from tabulate import tabulate

from toxsieve.launch.graph import Graph, StageInvocation
from toxsieve.launch.pending import PendingReason, PendingStages
from toxsieve.launch.settings import LauncherSettings, Resources
from toxsieve.launch.slurm_target import resolve_resources

_JOB_COLUMNS = ("stage", "jobs", "nodes", "GPUs/node", "cores/process", "GB/node", "hours", "GPU-hours")
_PENDING_STATES = {
    PendingReason.MISSING: "to run",
    PendingReason.DAMAGED: "to run: its cached files are damaged",
    PendingReason.OUTDATED: "to run: it was computed from a damaged stage",
    PendingReason.PRUNED: "to run: it was pruned",
}


def format_plan(graph: Graph, pending: PendingStages, launcher: LauncherSettings) -> str:
    """Return the state of each stage, and the jobs of the `pending` ones."""
    invocations = [invocation for invocation in graph.invocations if invocation.stage.name in pending]
    jobs = _format_jobs(invocations, launcher) if invocations else "Jobs: none."
    return f"{_format_stages(graph, pending)}\n\n{jobs}"


def get_planned_resources(launcher: LauncherSettings, group: str) -> Resources:
    """Return the resources of each job in `group`, assuming a cluster with GPUs."""
    return resolve_resources(launcher, group, has_gpus=lambda _: True)


def _format_stages(graph: Graph, pending: PendingStages) -> str:
    cache, stages = graph.cache, [invocation.stage for invocation in graph.invocations]
    titles = {stage.name: stage.title for stage in stages}
    title_width, lines = max(map(len, titles.values())), []
    for stage in stages:
        if stage.name in pending:
            state = _PENDING_STATES[pending[stage.name]]
        elif cache.is_pruned(stage.name):
            state = "pruned, and not needed"
        elif (name := cache.resolve_stage_name(stage)) != stage.name:
            state = f"shares {titles[name]}"
        else:
            state = "cached"
        lines.append(f"{stage.title:{title_width}}  {state}")
    return "\n".join([*lines, f"Stages: {len(pending):,} of {len(stages):,} to run."])


def _format_jobs(invocations: list[StageInvocation], launcher: LauncherSettings) -> str:
    """Return the jobs by stage type, with their resources and an upper bound on GPU-hours."""
    job_counts: Counter[tuple[str, str, bool]] = Counter()
    for invocation in invocations:  # stages of one type may be in different resource groups
        stage_type = invocation.stage_type
        job_counts[stage_type.name, stage_type.resources, stage_type.resumable] += (
            invocation.stage.shard_count
        )
    max_array_size = max(invocation.stage.shard_count for invocation in invocations)
    rows = []
    total_gpu_hours = requeued_gpu_hours = 0.0
    for (name, group, is_resumable), job_count in job_counts.items():
        request = get_planned_resources(launcher, group)
        hours = request.minutes / 60
        gpu_hours = job_count * request.nodes * (request.gpus or 0) * hours
        total_gpu_hours += gpu_hours
        requeued_gpu_hours += gpu_hours * launcher.requeues if is_resumable else 0
        values = (job_count, request.nodes, request.gpus, request.cpus, request.memory_gb, hours, gpu_hours)
        rows.append([name, *("-" if value is None else f"{round(value, 2):,g}" for value in values)])
    alignments = ["left", *["right"] * (len(_JOB_COLUMNS) - 1)]
    lines = [
        f"Jobs: at most {job_counts.total() + 1:,} with the report, in arrays of at most {max_array_size}",
        tabulate(rows, _JOB_COLUMNS, "plain", colalign=alignments, disable_numparse=True),
        f"Upper bound: {total_gpu_hours:,.0f} GPU-hours if no job exceeds its time limit.",
    ]
    if requeued_gpu_hours:
        bound, requeues = total_gpu_hours + requeued_gpu_hours, launcher.requeues
        lines.append(f"If every training is requeued launcher.requeues={requeues} times: {bound:,.0f}.")
    if launcher.name == "local":
        lines.append("These resources and limits apply to SLURM. launcher=local divides up this machine.")
    return "\n".join(lines)
