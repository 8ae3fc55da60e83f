"""The entry points of the engine: create a stage graph, then print, run or submit it."""

import logging
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from shlex import quote

from toxsieve.core.dry_run import format_pending_downloads, list_pending_downloads
from toxsieve.core.filesystem import get_data_directory, remove_stale_temporary_paths
from toxsieve.core.hashing import verify_inputs
from toxsieve.errors import UserError, wrap_disk_full_errors
from toxsieve.launch.cache import DAMAGED_DIRECTORY, Cache, evict_damaged_stages
from toxsieve.launch.graph import Graph
from toxsieve.launch.local_executor import run_locally
from toxsieve.launch.locks import hold_launcher_lock
from toxsieve.launch.manifest import RUN_RECORD_FILENAME, BaseManifest
from toxsieve.launch.pending import PendingReason, PendingStages, find_pending_stages
from toxsieve.launch.plan_summary import format_plan
from toxsieve.launch.registry import register_run
from toxsieve.launch.report_directory import RunType
from toxsieve.launch.run_directory import RunDirectory
from toxsieve.launch.settings import RunSettings
from toxsieve.launch.slurm_executor import SubmissionBatch, submit_stages
from toxsieve.launch.slurm_queue import list_run_jobs
from toxsieve.launch.slurm_target import check_cluster
from toxsieve.launch.status import Status, get_stage_states

logger = logging.getLogger(__name__)
_UNKNOWN_KEYS_NOTE = (
    "The cache keys of the stages that depend on a missing download are unknown, so those are listed as to "
    "run. They may be cached."
)

type ChangeDescriber = Callable[[RunDirectory, set[str], PendingStages], Iterable[str]]
type PlanDescriber = Callable[[PendingStages], Iterable[str]]


def resolve_output_directory[S: RunSettings](settings: S, default_name: str) -> S:
    """Return a copy of `settings` whose `out` is absolute, by default `runs/<default_name>`.

    Raises:
        UserError: That path is a file.
    """
    path = (settings.out or Path("runs") / default_name).resolve()
    if path.exists() and not path.is_dir():
        raise UserError(f"out={path} is a file. Expected a directory.")
    return replace(settings, out=path)


def create_graph(settings: RunSettings) -> Graph:
    """Return an empty graph, given the result of `resolve_output_directory`.

    Raises:
        UserError: The launcher is SLURM, and its controller does not answer.
    """
    assert settings.out is not None
    cache = Cache((settings.cache or settings.out / "cache").resolve())
    if settings.launcher.name == "slurm" and not settings.dry_run:
        check_cluster(settings.launcher, cache)  # fail before anything is downloaded
    # With no earlier stage to compare keys with, a dry run need not read the corpus.
    has_stages = bool(cache.list_stage_names()) or (settings.out / RUN_RECORD_FILENAME).exists()
    return Graph(cache, hash_files=has_stages or not settings.dry_run)


def launch_graph(
    graph: Graph,
    settings: RunSettings,
    manifest: BaseManifest,
    run_type: RunType,
    *,
    describe_changes: ChangeDescriber | None = None,
    describe_plan: PlanDescriber | None = None,
    on_plan_written: Callable[[], None] | None = None,
) -> int:
    """Print the plan of a dry run, submit the stages to SLURM, or run them and print the report.

    Args:
        graph: The graph that `create_graph(settings)` returned, with its stages added.
        manifest: Receives the run's provenance, and is written to `settings.out`.
        describe_changes: Returns messages to show if `settings.out` has a previous run. It is given that run,
            its finished links and the pending stages.
        describe_plan: Returns the last paragraphs of a dry run's output, given the pending stages.
        on_plan_written: Called under the launcher lock once `settings.out` has the plan, before any job.

    Returns:
        The exit status: 1 if a local stage did not complete, otherwise 0.

    Raises:
        UserError: The run would overwrite a file that it does not own, an input changed, or SLURM rejected
            a job.
    """
    launcher, snapshots = settings.launcher, graph.key_serializer.snapshots
    assert settings.out is not None
    stages = [invocation.stage for invocation in graph.invocations]
    run = RunDirectory(settings.out, graph.cache, launcher.name, stages, graph.links, run_type)
    previous = run.check_writable(list(snapshots))  # before taking the locks, which creates files
    if settings.dry_run:
        pending = find_pending_stages(graph, run_type)
        finished_links = previous.find_finished_links() if previous else set()
        has_unknown_keys = list_pending_downloads() and graph.key_serializer.hash_files
        paragraphs = [
            "\n".join(run_type.format_plan_header(manifest)),
            format_plan(graph, pending, launcher),
            _UNKNOWN_KEYS_NOTE if has_unknown_keys else "",
            "\n".join(_find_changes(describe_changes, previous, finished_links, pending)),
            "\n".join(format_pending_downloads()),
            *(describe_plan(pending) if describe_plan else ()),
        ]
        print(*filter(None, paragraphs), sep="\n\n")
        return 0
    manifest.inputs = {str(path): str(snapshot.sha256) for path, snapshot in snapshots.items()}
    manifest.record_invocation(asdict(settings), get_data_directory(settings.data))
    manifest.versions = run_type.get_versions()
    with _handle_signals(), wrap_disk_full_errors(run.path), hold_launcher_lock(run.cache, run.path):
        previous = run.check_writable(list(snapshots))
        if launcher.name == "local" and previous and list_run_jobs(previous):
            raise UserError(f"{run.path} still has jobs on SLURM. Add launcher=slurm, or cancel them first.")
        finished_links = previous.find_finished_links() if previous else set()
        register_run(run)
        pending = _prepare_cache(run, graph)
        for message in _find_changes(describe_changes, previous, finished_links, pending):
            logger.info("[plan] %s", message)
        if archive := run.write_plan(manifest, previous):
            logger.info("[plan] The results of the previous inputs and settings are kept in %s.", archive)
        if on_plan_written:
            on_plan_written()
        if launcher.name == "local":
            run_locally(graph, launcher)
            if (exit_status := _report_local_run(run)) == 0:
                verify_inputs(snapshots.values())  # an input may have changed after its stages ended
            return exit_status
        batch = submit_stages(run, graph.invocations, launcher)
    has_jobs = batch.submitted_count or batch.reattached_count
    print(_format_submission(batch) if has_jobs else run.update_report())
    return 0


def _find_changes(
    describe_changes: ChangeDescriber | None,
    previous: RunDirectory | None,
    finished_links: set[str],
    pending: PendingStages,
) -> Iterable[str]:
    if describe_changes and previous and previous.has_manifest():
        return describe_changes(previous, finished_links, pending)
    return ()


def _format_submission(batch: SubmissionBatch) -> str:
    lines = [f"Submitted {batch.submitted_count} jobs; {batch.reattached_count} were already in the queue."]
    if batch.deferred:
        lines.append(
            f"{len(batch.deferred):,} more stages will be submitted when those have ended, "
            f"to stay within launcher.max_queued={batch.max_queued}."
        )
    command = f"toxsieve status out={quote(str(batch.run.path))}"
    return "\n".join([*lines, f"The results will appear in {batch.run.path}. To follow them: {command}"])


@contextmanager
def _handle_signals() -> Iterator[None]:
    """Make SIGINT and SIGTERM raise KeyboardInterrupt, even if the shell set SIGINT to be ignored."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    with ExitStack() as stack:
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


def _prepare_cache(run: RunDirectory, graph: Graph) -> PendingStages:
    """Remove what killed processes left, evict damaged stages, and request the pruned ones that are read."""
    run.cache.remove_stale_files()
    remove_stale_temporary_paths(run.path)
    for damage in evict_damaged_stages(run.cache, run.stages, graph.nondeterministic_names):
        directory = run.cache.root / DAMAGED_DIRECTORY
        logger.warning("[plan] %s Its stage is moved to %s and recomputed.", damage, directory)
    pending = find_pending_stages(graph, run.run_type)
    for stage in run.stages:
        if pending.get(stage.name) is PendingReason.PRUNED:
            logger.info("[plan] %s was pruned, and is rebuilt.", stage.title)
            run.cache.request_rebuild(stage.name)
    return pending


def _report_local_run(run: RunDirectory) -> int:
    """Print the report if there are results, log each distinct failure, and return the exit status."""
    states = get_stage_states(run, is_launching=False)[:-1]
    failures = {state.detail: state for state in reversed(states) if state.status is Status.FAILED}
    if not failures or run.find_finished_links(run.run_type.result_links):
        print(run.update_report())
        logger.info("Results: %s", run.open_report().get_page_path())
    for state in reversed(failures.values()):
        logger.error("toxsieve: %s failed: %s\n  log: %s", state.stage.title, state.detail, state.log_path)
    return int(any(state.status is not Status.DONE for state in states))
