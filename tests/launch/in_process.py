"""Runs a command's stages in the test's process, which saves the start-up time of each job."""

from pathlib import Path
from unittest import mock

from tests.released.copies import run_command
from toxsieve.core.job_context import Shard
from toxsieve.launch.task import Task


class TrainingStartedError(Exception):
    """A command under `run_in_process` trains a model."""


def run_in_process(command):
    """Run `command`, and return the sorted types of the stages that it computed. A training raises."""
    type_names = []

    def run_stages(graph, launcher):
        for invocation in graph.invocations:
            if not graph.cache.is_complete(invocation.stage):
                assert all(map(graph.cache.has_output, invocation.stage.dependencies))
                Task(graph.cache, invocation, Shard(0, 1)).run_shard()
                type_names.append(invocation.stage.type_name)

    with (
        mock.patch("toxsieve.launch.runner.run_locally", run_stages),
        mock.patch("toxsieve.train.stages.train_model", side_effect=TrainingStartedError),
    ):
        assert run_command(command) == 0
    return sorted(type_names)


def list_job_types(output_directory):
    """Return the sorted stage type of each job that has a log. A plan also creates empty directories."""
    names = {path.parent.name for path in Path(output_directory).glob("cache/jobs/*/*") if path.is_file()}
    return sorted(name.partition("-")[0] for name in names)
