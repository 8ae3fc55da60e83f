"""The cluster that a run is submitted to, and the resources that each group requests from it."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from toxsieve.errors import UserError
from toxsieve.launch.cache import Cache
from toxsieve.launch.sbatch import (
    JobRequest,
    build_job_request,
    find_rejection,
    format_rejections,
    read_sbatch_variables,
)
from toxsieve.launch.settings import RESOURCE_GROUPS, LauncherSettings, Resources, parse_sbatch_options
from toxsieve.launch.slurm_client import (
    CLUSTER_RECORD_FILENAME,
    SlurmClient,
    connect_recorded_cluster,
)
from toxsieve.launch.slurm_queue import query_jobs

FINAL_JOB_GROUP = "score"
_DEFAULT_CPU_COUNT = 4


def resolve_resources(
    launcher: LauncherSettings, group: str, has_gpus: Callable[[str | None], bool]
) -> Resources:
    """Return the resources of `group` with defaults filled in. `has_gpus` takes the name of a partition."""
    requested = launcher.get_resources(group)
    partition, gpu_count = requested.partition or launcher.partition, requested.gpus
    if gpu_count is None:
        options = parse_sbatch_options(launcher.sbatch) | parse_sbatch_options(requested.sbatch)
        effective_partition = options.get("partition", partition)
        gpu_count = int(bool(requested.gpu_type) or has_gpus(str(effective_partition or "") or None))
    return replace(
        requested,
        cpus=requested.cpus or _DEFAULT_CPU_COUNT,
        gpus=gpu_count,
        gpu_type=requested.gpu_type or launcher.gpu_type,
        partition=partition,
        constraint=requested.constraint or launcher.constraint,
        account=requested.account or launcher.account,
        qos=requested.qos or launcher.qos,
    )


@dataclass
class SubmissionTarget:
    """A cluster, and the settings and `SBATCH_*` variables from which the requests to it are built."""

    client: SlurmClient
    launcher: LauncherSettings
    sbatch_variables: dict[str, str] = field(default_factory=read_sbatch_variables)

    def build_request(self, group: str) -> JobRequest:
        default_partition = self.sbatch_variables.get("SBATCH_PARTITION")
        resources = resolve_resources(
            self.launcher, group, lambda partition: self.client.has_gpus(partition or default_partition)
        )
        is_distributed = group == "train"
        return build_job_request(self.client, self.launcher, resources, self.sbatch_variables, is_distributed)

    def check_groups(self, groups: Iterable[str]) -> None:
        """Raise UserError unless SLURM would accept a job of each resource group in `groups`."""
        requests = {group: self.build_request(group) for group in groups}
        reasons = {group: find_rejection(self.client, request) for group, request in requests.items()}
        if any(reasons.values()):
            raise UserError(f"{format_rejections(requests, reasons)}\nNo job was submitted.")


def select_target(launcher: LauncherSettings, cache: Cache) -> SubmissionTarget:
    """Select the cluster that has queued jobs of `cache`, or else the one of the settings or the environment.

    Raises:
        UserError: Several clusters are named, or the settings name one while the jobs are on another.
    """
    configured_name = launcher.cluster or parse_sbatch_options(launcher.sbatch).get("clusters")
    if (client := connect_recorded_cluster(cache)) and query_jobs(client, cache):
        if configured_name and configured_name != client.query_cluster_name():
            raise UserError(
                f"launcher.cluster={configured_name}, but {cache.root} has queued jobs on the cluster "
                f"{client.query_cluster_name()}. Cancel them, or wait until they end."
            )
        return SubmissionTarget(client, launcher)
    # sbatch also gives SLURM_CLUSTERS precedence over SBATCH_CLUSTERS.
    name = str(configured_name or os.environ.get("SLURM_CLUSTERS") or os.environ.get("SBATCH_CLUSTERS", ""))
    if "," in name or name.lower() == "all":
        raise UserError(
            f"Several SLURM clusters are selected ({name}), but a job can depend only on jobs of its own "
            "cluster. Select one with launcher.cluster=NAME."
        )
    return SubmissionTarget(SlurmClient.from_environment(name), launcher)


def check_cluster(launcher: LauncherSettings, cache: Cache) -> None:
    """Raise UserError if the cluster does not answer, or rejects the final job that every plan has.

    It runs before planning, which may download for hours. The message covers every rejected group.
    """
    target = select_target(launcher, cache)
    target.client.query_cluster_name()
    # A rerun may have nothing to submit, and must then work even at a limit on submitted jobs.
    is_rerun = (cache.root / CLUSTER_RECORD_FILENAME).exists()
    if not is_rerun and find_rejection(target.client, target.build_request(FINAL_JOB_GROUP)):
        target.check_groups(RESOURCE_GROUPS)
