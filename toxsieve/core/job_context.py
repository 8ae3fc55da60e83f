"""A running stage's view of its job: its shard, its CPUs and GPU, and progress reports to the launcher."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.filesystem import write_json
from toxsieve.errors import UserError

logger = logging.getLogger(__name__)

# Environment variables that the launcher sets for a job.
PROGRESS_VARIABLE = "TOXSIEVE_PROGRESS"
"""The path of the job's progress file."""
GPU_VARIABLE = "TOXSIEVE_GPU"
"""The `key=value` with which the user requested this job's GPUs, or `GPU_OPTIONAL`."""
JOBS_PER_GPU_VARIABLE = "TOXSIEVE_JOBS_PER_GPU"

GPU_OPTIONAL = "offered"
"""The launcher assigned GPUs that the user did not request, so the job may fall back to the CPU."""
NO_GPU_FILENAME = "no-gpu"
"""A marker beside the progress file: the job fell back to the CPU."""


@dataclass(frozen=True)
class Shard:
    """One of `count` jobs that run a stage together. The work items do not depend on `count`."""

    index: int = 0
    count: int = 1

    def select_items[T](self, items: Sequence[T]) -> Sequence[T]:
        """Return this shard's items, which are assigned round-robin."""
        return items[self.index :: self.count]


SINGLE_SHARD = Shard()


def get_cpu_count() -> int:
    """Return the number of CPUs for this process: `OMP_NUM_THREADS`, which launchers set, or its affinity."""
    return int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or len(os.sched_getaffinity(0)))


def get_gpu_index(visible_gpu_count: int) -> int:
    """Return the index of this rank's GPU. SLURM may expose the job's GPUs on the node, or only that one."""
    return int(os.environ.get("LOCAL_RANK", 0)) % visible_gpu_count


def get_gpu_memory() -> int:
    """Return the current GPU's memory in bytes, divided by the number of jobs that may share it.

    It does not depend on the free memory, so that a rerun forms the same batches and rounds identically.
    """
    import torch

    return torch.cuda.get_device_properties().total_memory // int(os.environ.get(JOBS_PER_GPU_VARIABLE, 1))


def check_gpu_support() -> None:
    """Raise a UserError that names the PyTorch build to install, if this one cannot use the current GPU."""
    import torch

    if torch.version.cuda is None:  # a ROCm build
        return
    capability, architectures = torch.cuda.get_device_capability(), torch.cuda.get_arch_list()
    if any(_supports_capability(architecture, capability) for architecture in architectures):
        return
    if capability < (7, 5):  # CUDA 13 dropped these
        build = "'torch==2.11.*' --index-url https://download.pytorch.org/whl/cu126"
    else:
        build = "torch"
    raise UserError(
        f"PyTorch {torch.__version__} for CUDA {torch.version.cuda} has no kernels for the "
        f"{torch.cuda.get_device_name()} (sm_{capability[0]}{capability[1]}), only for "
        f"{', '.join(architectures)}. Install a compatible build: pip install --force-reinstall {build}\n"
        "To use the CPU instead, hide the GPU with an empty CUDA_VISIBLE_DEVICES."
    )


def _supports_capability(architecture: str, capability: tuple[int, int]) -> bool:
    """Machine code (`sm_`) runs on later minor versions, and PTX (`compute_`) on all later versions."""
    version = divmod(int(re.sub(r"\D", "", architecture)), 10)
    return version <= capability and (architecture.startswith("compute") or version[0] == capability[0])


def report_progress(done: int, total: int, loss: float | None = None) -> None:
    """Write the progress file that the launcher and `toxsieve status` read. Outside a job, do nothing."""
    if path := os.environ.get(PROGRESS_VARIABLE):
        write_json(Path(path), {"done": done, "total": total, "loss": loss})


def report_no_gpu() -> None:
    """Report a fallback to the CPU, so that a job does not silently leave its allocated GPUs idle.

    Raises:
        UserError: The user requested GPUs for this job.
    """
    if not (request := os.environ.get(GPU_VARIABLE)):
        return
    cause = "PyTorch can use no GPU here. Check that it is a CUDA build, and that the driver supports it"
    if request != GPU_OPTIONAL:
        raise UserError(f"{request}, but {cause}. Or set that key to 0.")
    logger.warning("%s. Running on the CPU.", cause)
    if path := os.environ.get(PROGRESS_VARIABLE):
        Path(path).with_name(NO_GPU_FILENAME).touch()
