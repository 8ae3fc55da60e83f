"""SLURM's commands, directed at one cluster, and the record of which cluster has a cache's jobs."""

import math
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from submitit.helpers import clean_env

from toxsieve.core.filesystem import get_cache_directory, read_json, wrap_corruption_errors, write_json
from toxsieve.core.hashing import compute_value_digest
from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import UserError
from toxsieve.launch.cache import Cache

CLUSTER_RECORD_FILENAME = "slurm.json"
_CLUSTER_VARIABLE = "SLURM_CLUSTERS"
_CONFIG_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER")
_FILTER_PREFIXES = ("SQUEUE_", "SCANCEL_", "SINFO_", "SCONTROL_")
"""Variables such as SQUEUE_PARTITION and SCANCEL_STATE would hide jobs or partitions from a command."""


class PartitionRow(NamedTuple):
    """A line of sinfo: the nodes of one partition that have the same generic resources."""

    name: str
    is_default: bool
    gres: str
    time_limit: str


@dataclass(frozen=True)
class SlurmClient:
    """Runs SLURM's commands without the SLURM variables of this process, which may itself be a job."""

    variables: dict[str, str]
    """The environment variables that locate the cluster: its configuration and `SLURM_CLUSTERS`."""

    @classmethod
    def from_environment(cls, cluster: str | None = None) -> Self:
        """Return a client with this process's SLURM configuration, for `cluster` or else the default one."""
        variables = {name: os.environ[name] for name in _CONFIG_VARIABLES if name in os.environ}
        return cls(variables | ({_CLUSTER_VARIABLE: cluster} if cluster else {}))

    @property
    def selected_cluster(self) -> str | None:
        """The value for `--clusters`, or None for the configuration's own cluster."""
        return self.variables.get(_CLUSTER_VARIABLE)

    def build_environment(self) -> dict[str, str]:
        with clean_env():
            inherited = {
                key: value for key, value in os.environ.items() if not key.startswith(_FILTER_PREFIXES)
            }
        return inherited | self.variables

    def run_command(self, *command: str) -> str:
        """Return the standard output of `command`. Raise UserError if it fails or SLURM is not installed."""
        if not is_slurm_installed():
            raise UserError("This needs SLURM's commands, and sbatch is not on the PATH. Use a login node.")
        environment = self.build_environment()
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
        if result.returncode:
            raise UserError(f"{command[0]} failed: {result.stderr.strip()}")
        return result.stdout

    def query_cluster_name(self) -> str:
        """Return `ClusterName`. Raise UserError if the controller does not answer."""
        return self._get_config_value("ClusterName")

    def query_job_limits(self) -> tuple[int, int]:
        """Return the maximum number of tasks in one array, and of jobs for all users together."""
        limits = [self._get_config_value("MaxArraySize"), *re.findall(r"max_array_tasks=(\d+)", self._config)]
        return max(1, min(map(int, limits))), int(self._get_config_value("MaxJobCount"))

    def query_max_minutes(self, partition: str) -> float:
        """Return the time limit of `partition`, which is infinite if it has none."""
        limit = next((row.time_limit for row in self._partitions if row.name == partition), "")
        if not (match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+", limit)):
            return math.inf
        days, hours, minutes = map(int, match.groups("0"))
        return (days * 24 + hours) * 60 + minutes

    def has_gpus(self, partition: str | None) -> bool:
        """Return whether `partition`, or the default partition if it is None, has nodes with GPUs."""
        names = (
            partition.split(",") if partition else [row.name for row in self._partitions if row.is_default]
        )
        return any(row.name in names and "gpu" in row.gres for row in self._partitions)

    def _get_config_value(self, key: str) -> str:
        [value] = re.findall(rf"^{key}\s*= (\S+)", self._config, re.MULTILINE)
        return value

    @cached_property
    def _config(self) -> str:
        return self.run_command("scontrol", "show", "config")

    @cached_property
    def _partitions(self) -> list[PartitionRow]:
        lines = self.run_command("sinfo", "-h", "--all", "-o", "%P|%G|%l").splitlines()
        rows = (line.split("|") for line in lines if "|" in line)
        return [PartitionRow(name.rstrip("*"), name.endswith("*"), gres, limit) for name, gres, limit in rows]


class ClusterRecord(NamedTuple):
    """The cluster that received the last submission on a cache."""

    cluster_name: Annotated[str, Stored("cluster")]
    cache_digest: Annotated[str, Stored("cache")]
    """The digest of the cache's path. A copy of the cache has another, and has no jobs."""


def is_slurm_installed() -> bool:
    return shutil.which("sbatch") is not None


def compute_cache_digest(cache: Cache) -> str:
    return compute_value_digest(str(cache.root))


def record_cluster(cache: Cache, client: SlurmClient) -> None:
    """Record that the jobs of `cache` are on the cluster of `client`."""
    with suppress(OSError):  # with a full home directory, the cluster is still found by its name
        write_json(_get_variables_path(cache), client.variables)
    record = ClusterRecord(client.query_cluster_name(), compute_cache_digest(cache))
    write_json(cache.root / CLUSTER_RECORD_FILENAME, to_record(record))


def connect_recorded_cluster(cache: Cache) -> SlurmClient | None:
    """Return a client for the cluster that received the jobs of `cache`, or None if none is recorded.

    Raises:
        UserError: That cluster does not answer. Its jobs may still be running.
    """
    if not (path := cache.root / CLUSTER_RECORD_FILENAME).exists():
        return None
    with wrap_corruption_errors(path):
        name, digest = from_record(ClusterRecord, read_json(path))
    if digest != compute_cache_digest(cache):
        return None
    errors = []
    for client in _list_candidate_clients(cache, name):
        try:
            if client.query_cluster_name() == name:
                return client
        except UserError as error:
            errors.append(str(error))
    message = (
        f"The jobs of {cache.root} were submitted to the cluster {name}, which does not answer from this "
        f"host. Use one of its login nodes or, if those jobs have ended, delete {path}."
    )
    raise UserError("\n".join([message, *errors[:1]]))


def _list_candidate_clients(cache: Cache, cluster_name: str) -> list[SlurmClient]:
    """Return the clients that may reach `cluster_name`, starting with that of the submission."""
    clients = [SlurmClient.from_environment(), SlurmClient.from_environment(cluster_name)]
    if not (path := _get_variables_path(cache)).exists():
        return clients
    recorded = SlurmClient(read_json(path))
    # SLURM's commands wait a minute for a configuration file that does not exist.
    if "SLURM_CONF" in recorded.variables and not os.path.isfile(recorded.variables["SLURM_CONF"]):
        return clients
    return [recorded, *(client for client in clients if client != recorded)]


def _get_variables_path(cache: Cache) -> Path:
    """The file is not in `cache`, which may be untrusted: a slurm.conf names libraries that commands load."""
    return get_cache_directory() / "slurm" / f"{compute_cache_digest(cache)}.json"
