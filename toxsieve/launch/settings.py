"""The settings of a run: its directories, its launcher, and the resources of its jobs."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.job_context import GPU_OPTIONAL, GPU_VARIABLE
from toxsieve.core.settings import BaseSettings, setting

RESOURCE_GROUPS = ("prepare", "train", "translate", "score")
_RESERVED_SBATCH_OPTIONS = ("array", "comment", "dependency", "parsable", "quiet", "test-only", "wrap")
_REQUIRED_SBATCH_OPTIONS = ("nodes", "time")


@dataclass(kw_only=True)
class Resources(BaseSettings):
    """The resources of each job in one resource group."""

    cpus: int | None = setting(1, "cores per process; null divides the machine's among the jobs", minimum=1)
    gpus: int | None = setting(0, "GPUs per node; null uses GPUs if there are any", minimum=0)
    gpu_type: str | None = setting(None, "overrides launcher.gpu_type for these stages")
    jobs_per_gpu: int = setting(1, "the maximum number of jobs on one GPU, with launcher=local", minimum=1)
    nodes: int = setting(1, "the number of nodes, for training on SLURM", minimum=1)
    memory_gb: int | None = setting(16, "memory per node, on SLURM; null omits --mem", minimum=1)
    minutes: int = setting(240, "the time limit on SLURM", minimum=1)
    partition: str | None = setting(None, "overrides launcher.partition for these stages")
    constraint: str | None = setting(None, "overrides launcher.constraint for these stages")
    account: str | None = setting(None, "overrides launcher.account for these stages")
    qos: str | None = setting(None, "overrides launcher.qos for these stages")
    sbatch: dict[str, str | None] = setting({}, "sbatch options for these stages, added to launcher.sbatch")


@dataclass(kw_only=True)
class LauncherSettings(BaseSettings):
    name: str = setting("local", "where stages run", choices=("local", "slurm"))
    max_jobs: int | None = setting(None, "the maximum number of concurrent jobs", minimum=1)
    max_queued: int | None = setting(
        None, "the maximum number of jobs in SLURM's queue; null is a quarter of its MaxJobCount", minimum=3
    )
    cluster: str | None = setting(None, "the SLURM cluster, at a site that has several")
    partition: str | None = setting(None, "the SLURM partition")
    account: str | None = setting(None, "the SLURM account")
    qos: str | None = setting(None, "the SLURM quality of service")
    constraint: str | None = setting(None, "the SLURM node constraint")
    gpu_type: str | None = setting(None, "the GRES type of the GPUs on SLURM, such as h100")
    setup: list[str] = setting([], "shell lines that run at the start of each SLURM job")
    sbatch: dict[str, str | None] = setting(
        {},
        "sbatch options, as in launcher.sbatch.exclude=node7; true for one without a value, false omits one",
    )
    requeues: int = setting(3, "how many times a training may be requeued at its time limit", minimum=0)
    warning_s: int = setting(
        90,
        "seconds before its time limit at which a training is requeued; at most a quarter of it",
        minimum=1,
    )
    shard_mb: float = setting(256.0, "corpus megabytes per job that cleans, counts or encodes", minimum=0.01)
    shard_lines: int = setting(250_000, "lines per job that translates or runs a scorer", minimum=1)
    max_shards: int = setting(64, "the maximum number of jobs for one stage", minimum=1, maximum=1000)
    prepare: Resources = setting(Resources, "for the stages before training")
    train: Resources = setting(Resources(cpus=None, gpus=None, memory_gb=64, minutes=720), "for training")
    translate: Resources = setting(Resources(cpus=None, gpus=None), "for translation and scorers")
    score: Resources = setting(Resources(minutes=60), "for scoring and the report")

    def get_validation_errors(self) -> list[str]:
        errors = [
            f"launcher.{group}.nodes must be 1: only a training on SLURM can use several nodes."
            for group in RESOURCE_GROUPS
            if self.get_resources(group).nodes > 1 and (group, self.name) != ("train", "slurm")
        ]
        if self.name == "slurm":
            errors += _find_sbatch_errors("launcher.sbatch", self.sbatch)
            for group in RESOURCE_GROUPS:
                errors += _find_sbatch_errors(f"launcher.{group}.sbatch", self.get_resources(group).sbatch)
        return errors

    def get_resources(self, group: str) -> Resources:
        return getattr(self, group)

    def build_environment(self, group: str, cpu_count: int, gpu_count: int) -> dict[str, str]:
        """Return the environment variables of a process in `group` that was allocated these resources."""
        gpu_request = GPU_OPTIONAL if gpu_count else ""
        if requested_count := self.get_resources(group).gpus:
            gpu_request = f"launcher.{group}.gpus={requested_count}"
        # Without PYTHONSAFEPATH, a tokenize.py in the working directory would shadow the standard library's.
        return {"OMP_NUM_THREADS": str(cpu_count), GPU_VARIABLE: gpu_request, "PYTHONSAFEPATH": "1"}

    def compute_shard_count(self, size: float, size_per_shard: float) -> int:
        """Return the number of shards for an input of `size`, between 1 and `max_shards`."""
        return max(1, min(self.max_shards, math.ceil(size / size_per_shard)))


@dataclass(kw_only=True)
class RunSettings(BaseSettings):
    """The settings of every command that runs a stage graph."""

    out: Path | None = setting(None, "the output directory; by default under runs/")
    resume: Path | None = setting(
        None, "the directory of a run to continue with its recorded settings, which other keys override"
    )
    cache: Path | None = setting(None, "the stage cache directory, which runs may share; default OUT/cache")
    data: Path | None = setting(None, "the public data directory; default TOXSIEVE_DATA or the user's cache")
    dry_run: bool = setting(False, "print the plan without downloading or running anything")
    launcher: LauncherSettings = setting(LauncherSettings, "where stages run")


def parse_sbatch_options(values: Mapping[str, str | None]) -> dict[str, str | bool]:
    """Convert an `sbatch` setting to long option names. True has no value, and False omits the option."""
    flags = {"": True, "true": True, "false": False}
    return {
        name.lstrip("-").replace("_", "-"): False if text is None else flags.get(text.lower(), text)
        for name, text in values.items()
    }


def _find_sbatch_errors(key: str, values: Mapping[str, str | None]) -> Iterator[str]:
    for name, value in parse_sbatch_options(values).items():
        if not re.fullmatch(r"\w[\w-]+", name):
            yield f"{key} has the option {name!r}. Expected the long name of an sbatch option."
        elif name in _RESERVED_SBATCH_OPTIONS:
            yield f"{key}.{name} cannot be set: toxsieve needs control of --{name} to track its jobs."
        elif name in _REQUIRED_SBATCH_OPTIONS and isinstance(value, bool):
            yield f"{key}.{name} needs a value: every job has --{name}."
        elif name == "clusters" and key != "launcher.sbatch":
            yield f"{key}.clusters cannot be set: all jobs run on one cluster. Use launcher.cluster."
        elif isinstance(value, str) and "\n" in value:
            yield f"{key}.{name} contains a line break. Expected one line."
