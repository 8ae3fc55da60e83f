"""The device, precision and distributed process group of a training process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch

from toxsieve.core.job_context import check_gpu_support, get_cpu_count, get_gpu_index, report_no_gpu
from toxsieve.core.process_tuning import configure_numerical_process, has_cpu_bf16
from toxsieve.errors import UserError

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def resolve_precision(requested: str) -> str:
    """Return the key of `DTYPES` for `train.precision`, choosing by the hardware if it is `auto`.

    Raises:
        UserError: bf16 is requested on a GPU that does not support it.
    """
    if torch.cuda.is_available():
        # torch.cuda.is_bf16_supported() is also true where bf16 is emulated, as on a V100.
        has_bf16 = torch.cuda.get_device_capability()[0] >= 8
        if requested == "bf16" and not has_bf16:
            raise UserError("This GPU does not support bf16. Use train.precision=fp16 or auto.")
        default = "bf16" if has_bf16 else "fp16"
    else:
        default = "bf16" if has_cpu_bf16() else "fp32"
    return default if requested == "auto" else requested


def get_rank_and_world_size() -> tuple[int, int]:
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def initialize_training_process() -> Iterator[None]:
    """Select this rank's device, and join the process group if the launcher started several ranks.

    Raises:
        UserError: The job requires a GPU and has none, or PyTorch has no kernels for its GPU.
    """
    torch.set_num_threads(get_cpu_count())
    configure_numerical_process()
    if gpu_count := torch.cuda.is_available() and torch.cuda.device_count():
        torch.cuda.set_device(get_gpu_index(gpu_count))
        check_gpu_support()
    else:
        report_no_gpu()
    if get_rank_and_world_size()[1] == 1:
        yield
        return
    torch.distributed.init_process_group("nccl" if gpu_count else "gloo", timeout=timedelta(minutes=30))
    yield
    # Skipped after an exception: it would block on the other ranks, which notice only when this one exits.
    torch.distributed.destroy_process_group()
