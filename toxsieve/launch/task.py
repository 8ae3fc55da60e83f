"""The callable that a job runs: it computes one shard of a stage, and publishes the output atomically."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import submitit
from submitit.helpers import DelayedSubmission, TorchDistributedEnvironment

from toxsieve.core.console import configure_logging
from toxsieve.core.filesystem import (
    create_temporary_path,
    link_tree,
    remove_path,
    write_atomically,
    write_json,
)
from toxsieve.core.hashing import InputChangedError
from toxsieve.core.job_context import PROGRESS_VARIABLE, SINGLE_SHARD, Shard
from toxsieve.errors import wrap_disk_full_errors
from toxsieve.launch.cache import Cache, get_shard_sizes_file, measure_sizes, verify_stages
from toxsieve.launch.graph import StageInvocation


@contextmanager
def enter_job(cache: Cache, name: str, shard_index: int = 0) -> Iterator[None]:
    """Configure the logging of a job of the stage `name`, and record an exception for `status` to show."""
    configure_logging(is_job=True)
    job = submitit.JobEnvironment()
    try:
        with wrap_disk_full_errors(cache.root):
            yield
    except Exception as error:
        cache.write_failure(name, shard_index, job.global_rank, error, job.paths.stdout.name)
        raise


@dataclass
class Task:
    """One shard of one stage. The last shard to finish merges the outputs of all."""

    cache: Cache
    invocation: StageInvocation
    shard: Shard = SINGLE_SHARD

    def __call__(self) -> None:
        stage, job = self.invocation.stage, submitit.JobEnvironment()
        if job.num_tasks > 1:
            TorchDistributedEnvironment().export(set_cuda_visible_devices=False, overwrite=True)
        with enter_job(self.cache, stage.name, self.shard.index):
            if self.cache.is_complete(stage):
                return
            if job.global_rank:  # only rank 0 publishes an output
                with tempfile.TemporaryDirectory() as unused_directory:
                    self._call_function(Path(unused_directory))
                return
            os.environ[PROGRESS_VARIABLE] = str(self.cache.get_progress_file(stage.name, self.shard.index))
            self.run_shard()

    def run_shard(self) -> None:
        """Compute this shard unless it exists. If all shards then exist, publish the stage."""
        cache, name, shard_count = self.cache, self.invocation.stage.name, self.shard.count
        directories = [cache.get_shard_directory(name, Shard(i, shard_count)) for i in range(shard_count)]
        if not (shard_directory := directories[self.shard.index]).exists():
            cache.get_sizes_file(name).unlink(missing_ok=True)  # it describes an output that was removed
            with write_atomically(shard_directory, is_only_writer=True) as temporary_directory:
                temporary_directory.mkdir()
                self._call_function(temporary_directory)
                write_json(get_shard_sizes_file(shard_directory), measure_sizes(temporary_directory))
        if not all(directory.exists() for directory in directories):
            return
        try:
            self._merge_shards(directories, cache.get_stage_directory(name))
        except OSError:
            # Two shards that finish together both merge. The slower finds its input files removed.
            if not cache.has_output(name):
                raise
        write_json(cache.get_sizes_file(name), measure_sizes(cache.get_stage_directory(name)))
        remove_path(cache.get_work_directory(name))

    def build_arguments(self) -> dict[str, Any]:
        """Return the stage function's keyword arguments: the planned ones, plus `shard` and `work`."""
        arguments = dict(self.invocation.arguments)
        if self.invocation.stage_type.sharded:
            arguments["shard"] = self.shard
        if self.invocation.stage_type.resumable:
            arguments["work"] = self._get_state_directory()
        return arguments

    def _get_state_directory(self) -> Path:
        return self.cache.get_work_directory(self.invocation.stage.name) / "state"

    def _call_function(self, output_directory: Path) -> None:
        stage_type, arguments = self.invocation.stage_type, self.build_arguments()
        if stage_type.resumable:
            self._get_state_directory().mkdir(parents=True, exist_ok=True)
        verify_stages(self.cache, self.invocation.stage.dependencies)
        self.invocation.verify_inputs()
        try:
            resolve_name(stage_type.function)(output_directory, **arguments)
        finally:
            # Verify after an error too, since a changed input may be its cause.
            try:
                self.invocation.verify_inputs()
            except InputChangedError:
                if stage_type.resumable:  # its checkpoint may derive from the changed content
                    remove_path(self._get_state_directory())
                raise

    def _merge_shards(self, shard_directories: list[Path], stage_directory: Path) -> None:
        stage_directory.parent.mkdir(exist_ok=True)
        join_function = self.invocation.stage_type.join
        if len(shard_directories) == 1 and not join_function:
            shard_directories[0].rename(stage_directory)
            return
        # Merge inside the work directory, which is removed at the end with whatever a kill left in it.
        with create_temporary_path(shard_directories[0].with_name("merged")) as temporary_directory:
            for directory in shard_directories:
                link_tree(directory, temporary_directory)  # several shards may write the same metadata file
            if join_function:
                resolve_name(join_function)(temporary_directory, **self.invocation.arguments)
            temporary_directory.rename(stage_directory)


class ResumableTask(Task):
    """A task that submitit requeues at its time limit. Its state is in the work directory."""

    def __submitit_checkpoint__(self) -> DelayedSubmission:
        return DelayedSubmission(self)

    # submitit 1.5.4 prefers the method above, but its signal handler first tests for this attribute.
    checkpoint = __submitit_checkpoint__
