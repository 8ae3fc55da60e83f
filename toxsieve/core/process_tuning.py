"""Process-wide configuration of numerical libraries, the allocator and the garbage collector."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def has_cpu_bf16() -> bool:
    """Return whether the CPU has bfloat16 instructions: Intel's since Cooper Lake, AMD's since Zen 4."""
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def skip_final_collection() -> None:
    """Skip the garbage collections at exit, which traverse every object of every imported library.

    `benchmarks/process_exit.py` measures the gain.
    """

    def freeze_objects() -> None:
        if "triton" not in sys.modules:  # Triton would report its objects as leaked
            gc.freeze()

    atexit.register(freeze_objects)


@contextmanager
def configure_streaming_process() -> Iterator[None]:
    """Configure the process for one pass over a corpus. Enter it before NumPy is imported."""
    # Nothing multiplies matrices, and idle BLAS threads would spin on the CPUs of the worker processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    skip_final_collection()
    # A scheduler ends a job with SIGTERM. As a KeyboardInterrupt, it also removes the temporary files.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def configure_numerical_process() -> None:
    """Configure the process for training or decoding on a CPU. Call it before the first matrix product.

    Environment variables that the user has set are not overridden.
    """
    # oneDNN compiles a kernel for each shape, and its default cache evicts them within an epoch.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")
    if has_cpu_bf16():  # CTranslate2 avoids AVX-512 by default, because it slows older CPUs down
        os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")
    tune_allocator()


def tune_allocator() -> None:
    """Keep freed memory in glibc's heap. Otherwise each training step page-faults its tensors in again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**30)
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
