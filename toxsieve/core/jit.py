"""Just-in-time compilation with numba, which is imported only when a kernel is first called.

The helpers and constants of a kernel must be in its own file, because a change in another file does not
invalidate the compilation cache.
"""

import hashlib
import inspect
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path

import numpy as np

from toxsieve.core.filesystem import get_cache_directory, lock_directory, remove_path

type _Function = Callable[..., object]
type _Signature = tuple[object, ...]

_unregistered_helpers: list[_Function] = []
_compile_lock = threading.Lock()


def jit_helper[F: _Function](function: F) -> F:
    """Make `function` callable from kernels. It remains an ordinary Python function."""
    _unregistered_helpers.append(function)
    return function


def jit_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first call with each combination of argument types.

    Arguments must be positional. `inspect.unwrap` returns the interpreted function.
    """
    dispatchers: dict[_Signature, Callable[P, R]] = {}
    # Hashed at import, because an upgrade may replace the files before the first call.
    source = Path(inspect.getfile(function)).read_bytes() + Path(__file__).read_bytes()
    source_digest = hashlib.sha256(source).hexdigest()

    @wraps(function)
    def call_kernel(*arguments: P.args, **keywords: P.kwargs) -> R:
        import numba

        if (signature := tuple(map(numba.typeof, arguments))) not in dispatchers:
            with _compile_lock:
                dispatchers[signature] = _load_or_compile(function, signature, source_digest)
        return dispatchers[signature](*arguments, **keywords)

    return call_kernel


def compare_64_bytes(data: np.ndarray, start: int, byte: int) -> np.uint64:
    """Return a mask whose bit `i` is set if `data[start + i] == byte`.

    In a kernel this is a vector comparison, and `byte` must be a constant.
    """
    return np.packbits(data[start : start + 64] == byte, bitorder="little").view("<u8")[0]


def count_trailing_zeros(bits: np.uint64) -> int:
    """Return the index of the lowest set bit of the nonzero `bits`. In a kernel this is one instruction."""
    return (int(bits) & -int(bits)).bit_length() - 1


def read_file_range(descriptor: int, buffer: np.ndarray, offset: int) -> int:
    """Read from `offset` into the contiguous byte array `buffer`, and return the number of bytes read.

    In a kernel this calls `pread`, and returns -1 instead of raising OSError.
    """
    return os.preadv(descriptor, [buffer.data], offset)


def prefetch_file_range(descriptor: int, offset: int, byte_count: int) -> None:
    """Start reading `byte_count` bytes at `offset` into the page cache, without waiting for them."""
    os.posix_fadvise(descriptor, offset, byte_count, os.POSIX_FADV_WILLNEED)


def _load_or_compile[F: _Function](function: F, signature: _Signature, source_digest: str) -> F:
    """Compile `function` with a cache in its `__pycache__`, else in the user's cache, else with no cache.

    Each combination of source, signature and CPU has its own directory. In a shared one, numba numbers its
    data files without a lock, so two nodes that compile at once could load each other's machine code.
    """
    import llvmlite.binding as llvm

    key = [source_digest, signature, llvm.get_host_cpu_name()]
    with suppress(RuntimeError):  # LLVM cannot list the features of every architecture
        key.append(llvm.get_host_cpu_features().flatten())
    name = f"{function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
    for root in (Path(inspect.getfile(function)).with_name("__pycache__"), get_cache_directory()):
        directory = root / "compiled" / name
        with suppress(OSError):  # a read-only or full file system
            directory.mkdir(parents=True, exist_ok=True)
            if not os.access(directory, os.W_OK):
                continue
            # The first worker process compiles, and the others wait and load its result.
            with lock_directory(directory):
                with suppress(pickle.UnpicklingError, EOFError):
                    return _compile_function(function, signature, directory)
                remove_path(directory)  # a cache file is truncated
                return _compile_function(function, signature, directory)
    return _compile_function(function, signature, None)


def _compile_function[F: _Function](function: F, signature: _Signature, cache_directory: Path | None) -> F:
    import numba
    from numba.extending import register_jitable

    config = numba.config
    # NUMBA_CACHE_DIR and NUMBA_DISABLE_JIT are meant for the user's own functions.
    saved_config = config.CACHE_DIR, config.DISABLE_JIT
    config.CACHE_DIR, config.DISABLE_JIT = str(cache_directory or ""), False
    try:
        _register_intrinsics()
        while _unregistered_helpers:
            register_jitable(_unregistered_helpers.pop())
        return numba.njit(signature, cache=cache_directory is not None, nogil=True)(function)
    finally:
        config.CACHE_DIR, config.DISABLE_JIT = saved_config


@cache
def _register_intrinsics() -> None:
    """Give numba the implementations of this module's functions that kernels may call."""
    import numba
    from llvmlite import ir
    from numba.extending import intrinsic, overload

    @intrinsic(prefer_literal=True)
    def compare_vector(typing_context: object, address: object, byte: numba.types.Literal) -> object:
        def emit_ir(context: object, builder: ir.IRBuilder, _: object, values: list[ir.Value]) -> ir.Value:
            vector_type = ir.VectorType(ir.IntType(8), 64)
            vector = builder.load(builder.inttoptr(values[0], vector_type.as_pointer()), align=1)
            expected = ir.Constant(vector_type, [byte.literal_value] * 64)
            return builder.bitcast(builder.icmp_unsigned("==", vector, expected), ir.IntType(64))

        return numba.uint64(numba.intp, byte), emit_ir

    @intrinsic
    def call_cttz(typing_context: object, bits: object) -> object:
        return numba.int64(bits), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(0))

    @overload(compare_64_bytes, prefer_literal=True, strict=False)
    def implement_comparison(data: object, start: object, byte: object) -> object:
        return lambda data, start, byte: compare_vector(numba.intp(data.ctypes.data) + start, byte)

    @overload(count_trailing_zeros, strict=False)
    def implement_count(bits: object) -> object:
        return lambda bits: call_cttz(bits)

    # Unlike a ctypes pointer, an external function is linked by name, so the compiled code can be cached.
    c_int, c_long = numba.intc, numba.int64
    pread = numba.types.ExternalFunction("pread", c_long(c_int, numba.uintp, c_long, c_long))
    fadvise = numba.types.ExternalFunction("posix_fadvise", c_int(c_int, c_long, c_long, c_int))
    advice = os.POSIX_FADV_WILLNEED

    @overload(read_file_range, strict=False)
    def implement_read(descriptor: object, buffer: object, offset: object) -> object:
        return lambda descriptor, buffer, offset: pread(descriptor, buffer.ctypes.data, len(buffer), offset)

    @overload(prefetch_file_range, strict=False)
    def implement_prefetch(descriptor: object, offset: object, byte_count: object) -> object:
        return lambda descriptor, offset, byte_count: fadvise(descriptor, offset, byte_count, advice)
