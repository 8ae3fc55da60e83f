"""The sbatch options and environment of a resource group, and their validation by `sbatch --test-only`."""

import logging
import os
import re
import shlex
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from toxsieve.launch.settings import LauncherSettings, Resources, parse_sbatch_options
from toxsieve.launch.slurm_client import SlurmClient

logger = logging.getLogger(__name__)

type SbatchOptions = dict[str, str | bool]
"""Values by long option name, as `parse_sbatch_options` returns them."""

_OTHER_GRES = "other gres"
"""The key of the generic resources that are not GPUs, until they are joined with the GPUs in `--gres`."""

_GPU_OPTIONS = frozenset(
    {"gres", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task", "tres-per-task"}
)
_ALTERNATIVE_OPTIONS = (
    frozenset({"mem", "mem-per-cpu", "mem-per-gpu"}),
    frozenset({"cpus-per-task", "cpus-per-gpu"}),
    frozenset({"requeue", "no-requeue"}),
    frozenset({"exclusive", "oversubscribe"}),
    _GPU_OPTIONS,
)
"""The options in each set specify the same property of a job, so one of them replaces the others."""

_OPTIONS_BY_VARIABLE = {
    "SBATCH_ARRAY_INX": "array",
    "SBATCH_CPU_FREQ_REQ": "cpu-freq",
    "SBATCH_BURST_BUFFER": "bb",
    "SBATCH_DEBUG": "verbose",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_REQ_SWITCH": "switches",
    "SBATCH_SEGMENT_SIZE": "segment",
    "SBATCH_TIMELIMIT": "time",
    "SBATCH_WAIT4SWITCH": "switches",
}
"""The input variables of sbatch that are not named after their option."""

_EXECUTOR_OPTIONS = frozenset(
    {"array", "error", "export", "job-name", "open-mode", "output", "signal", "wait"}
)
"""Options that job tracking, logs and requeueing depend on, so that no variable may set them."""

_UNAVAILABLE_PATTERN = re.compile(
    r"node configuration is not available|not (available|usable) now|nodes are busy|reservation is in use"
    r"|Required node not available"
)
"""The errors that `--test-only` also returns for a valid job whose nodes are down, drained or reserved."""
_PERMANENT_REASONS = ("PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit", "BadConstraints")
"""squeue's reasons for a job that was accepted, as it is with EnforcePartLimits=NO, but can never start."""


@dataclass(frozen=True)
class JobRequest:
    """What every job of one resource group passes to sbatch."""

    resources: Resources
    options: SbatchOptions
    environment: dict[str, str]

    def format_options(self) -> list[str]:
        return [
            f"--{name}" if value is True else f"--{name}={shlex.quote(str(value))}"
            for name, value in self.options.items()
        ]


def read_sbatch_variables(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith("SBATCH_")}


def build_job_request(
    client: SlurmClient,
    launcher: LauncherSettings,
    resources: Resources,
    sbatch_variables: Mapping[str, str],
    is_distributed: bool,
) -> JobRequest:
    """Combine `sbatch_variables`, `resources`, `launcher.sbatch` and `resources.sbatch`. Later ones override.

    Args:
        resources: A result of `resolve_resources`.
        is_distributed: Whether to run a task for each GPU, instead of one for each node.
    """
    gpu_gres = ":".join(filter(None, ["gpu", resources.gpu_type, str(resources.gpus)]))
    values = {
        "partition": resources.partition,
        "constraint": resources.constraint,
        "account": resources.account,
        "qos": resources.qos,
        "time": resources.minutes,
        "nodes": resources.nodes,
        "ntasks-per-node": (resources.gpus or 1) if is_distributed else 1,
        "cpus-per-task": resources.cpus,
        "gres": resources.gpus and gpu_gres,
        _OTHER_GRES: _split_gres(sbatch_variables.get("SBATCH_GRES", "")).get(_OTHER_GRES),
        "mem": resources.memory_gb and f"{resources.memory_gb}G",
        "kill-on-invalid-dep": "yes",  # or the dependents of a failed job would wait forever
    }
    options: SbatchOptions = {name: str(value) for name, value in values.items() if value}
    options["requeue"] = True  # after preemption, unless PreemptMode=CANCEL, and for `ResumableTask`
    for overrides in (launcher.sbatch, resources.sbatch):
        options = _apply_overrides(options, parse_sbatch_options(overrides))
    gres = [str(value) for name in ("gres", _OTHER_GRES) if (value := options.pop(name, False))]
    options |= {"gres": ",".join(gres), "clusters": client.selected_cluster or False}

    # A variable takes precedence over an #SBATCH line, so it is removed. `gres` is always among the options.
    decided = _add_alternatives(options.keys() | _EXECUTOR_OPTIONS)
    variables = {name: value for name, value in sbatch_variables.items() if _get_option(name) not in decided}
    environment = client.build_environment() | variables
    # `--clusters` replaces it. In a job, it would make srun and scontrol query the accounting database.
    environment.pop("SLURM_CLUSTERS", None)
    return JobRequest(resources, {name: value for name, value in options.items() if value}, environment)


def find_rejection(client: SlurmClient, request: JobRequest) -> str | None:
    """Return the reason if SLURM would reject a job with `request` or never start it, otherwise None."""
    result = _run_sbatch(request, "--test-only")
    if result.returncode:
        reason = parse_rejection(result.stderr + result.stdout)
        return _submit_probe_job(client, request) if _UNAVAILABLE_PATTERN.search(reason) else reason
    # `--test-only` ignores the time limit of the partition, which a QOS may or may not override.
    for partition in re.findall(r" in partition (\S+)", result.stderr):
        max_minutes = client.query_max_minutes(partition)
        if request.resources.minutes > max_minutes and (rejection := _submit_probe_job(client, request)):
            return f"{rejection}. Partition {partition} allows at most minutes={max_minutes}"
    return None


def _submit_probe_job(client: SlurmClient, request: JobRequest) -> str | None:
    """Submit and cancel an empty job, and return the reason if it is rejected or would never start."""
    result = _run_sbatch(request, "--job-name=toxsieve-check", "--output=/dev/null")
    if result.returncode:
        return parse_rejection(result.stderr + result.stdout)
    [job_id] = re.findall(r"Submitted batch job (\d+)", result.stdout)
    try:
        reason = client.run_command("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%r").strip()
    finally:
        client.run_command("scancel", "--quiet", job_id)
    if reason in _PERMANENT_REASONS:
        return f"A job would never start, because it exceeds the limits of its partition ({reason})"
    if reason.startswith("ReqNodeNotAvail"):
        logger.warning("[plan] Jobs with %s will wait: %s.", " ".join(request.format_options()), reason)
    return None


def format_rejections(requests: Mapping[str, JobRequest], reasons: Mapping[str, str | None]) -> str:
    """Return each distinct reason, followed by the requests of the resource groups that it applies to."""
    lines = []
    for reason in filter(None, dict.fromkeys(reasons.values())):
        lines.append(f"SLURM rejected these requests: {reason}.")
        rejected = {group: request for group, request in requests.items() if reasons[group] == reason}
        for group, request in rejected.items():
            variables = map("=".join, read_sbatch_variables(request.environment).items())
            lines.append(f"  launcher.{group}: {' '.join([*request.format_options(), *variables])}")
        keys = [f"launcher.{group}.memory_gb" for group, each in rejected.items() if "mem" in each.options]
        if keys and re.search(r"(?i)\bmem(ory)?\b", reason):
            lines.append(f"--mem is set by {', '.join(keys)}. The value null omits it.")
    return "\n".join(lines)


def parse_rejection(output: str) -> str:
    """Return the distinct messages in sbatch's `output`, on one line."""
    prefix = r"^(sbatch: )?(error: |fatal: )?(Batch job submission failed: |allocation failure: )?"
    messages = (re.sub(prefix, "", line).strip(" .") for line in output.splitlines())
    return "; ".join(dict.fromkeys(each for each in messages if re.search(r"\w", each))) or "sbatch failed"


def _run_sbatch(request: JobRequest, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Pass the options as #SBATCH lines in a file, as submitit does, so that they are parsed identically."""
    with tempfile.NamedTemporaryFile("w", suffix=".sh", encoding="utf-8") as script:
        script.write("#!/bin/bash\n" + "".join(f"#SBATCH {each}\n" for each in request.format_options()))
        script.flush()
        command = ["sbatch", *arguments, script.name]
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=request.environment
        )


def _apply_overrides(options: SbatchOptions, overrides: SbatchOptions) -> SbatchOptions:
    """Return `options` updated with `overrides`, without the alternatives of each enabled override."""
    if isinstance(gres := overrides.get("gres"), str):
        overrides = {name: value for name, value in overrides.items() if name != "gres"} | _split_gres(gres)
    replaced = _add_alternatives({name for name, value in overrides.items() if value})
    return {name: value for name, value in options.items() if name not in replaced} | overrides


def _split_gres(gres: str) -> SbatchOptions:
    """Separate the GPUs in a value of `--gres`, so that a request for scratch space does not replace them."""
    items: dict[str, list[str]] = defaultdict(list)
    for item in filter(None, gres.split(",")):
        items["gres" if item.partition(":")[0] == "gpu" else _OTHER_GRES].append(item)
    return {name: ",".join(values) for name, values in items.items()}


def _add_alternatives(names: set[str]) -> set[str]:
    return names.union(*(group for group in _ALTERNATIVE_OPTIONS if group & names))


def _get_option(variable: str) -> str:
    return _OPTIONS_BY_VARIABLE.get(variable) or variable.removeprefix("SBATCH_").lower().replace("_", "-")
