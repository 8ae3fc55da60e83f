import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.core.jit import compare_64_bytes, count_trailing_zeros, jit_helper, jit_kernel

SCRIPT = """
import os, sys
import numpy as np
from toxsieve.core.jit import jit_helper, jit_kernel

@jit_helper
def multiply(value):
    return value * 2

@jit_kernel
def get_product(values):
    return multiply(values[0])

assert "numba" not in sys.modules
exec(sys.argv[2])
os.write(1, f"result={get_product(np.array([3], sys.argv[1]))}\\n".encode())
"""


@pytest.fixture
def run_script(tmp_path):
    """Return a function that runs SCRIPT, and returns its results and numba's numbers of saves and loads."""
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_DEBUG_CACHE": "1"}
    environment |= {"TOXSIEVE_CACHE": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "1"}

    def run_in_subprocess(dtype="i8", setup=""):
        command = [sys.executable, "-u", "script.py", dtype, setup]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        results = [text.split()[0] for text in output.split("result=")[1:]]
        return " ".join(results), output.count("data saved"), output.count("data loaded")

    return run_in_subprocess


def test_cache_is_reused_until_it_is_truncated_or_the_source_or_types_change(run_script, tmp_path):
    assert [run_script(), run_script()] == [("6", 1, 0), ("6", 0, 1)]
    [data_file] = tmp_path.glob("__pycache__/**/*.nbc")
    os.truncate(data_file, 100)
    assert [run_script(), run_script(), run_script("f8")] == [("6", 1, 0), ("6", 0, 1), ("6.0", 1, 0)]
    (tmp_path / "script.py").write_text(SCRIPT.replace("* 2", "* 3"))
    assert run_script() == ("9", 1, 0)


def test_kernel_imported_before_an_upgrade_is_not_cached_as_the_new_version(run_script, tmp_path):
    (tmp_path / "upgrade.py").write_text(SCRIPT.replace("* 2", "* 3"))
    assert run_script(setup="os.replace('upgrade.py', 'script.py')") == ("6", 1, 0)
    assert run_script() == ("9", 1, 0)


def test_read_only_package_falls_back_to_the_user_cache_and_then_to_no_cache(run_script, tmp_path):
    # Unlike permissions, a file in place of a directory also stops the superuser.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "cache").touch()
    assert run_script() == ("6", 0, 0)
    (tmp_path / "cache").unlink()
    assert [run_script(), run_script()] == [("6", 1, 0), ("6", 0, 1)]


def test_different_cpus_share_no_cache_file(run_script, tmp_path):
    """The CPU's name is mocked."""
    other_cpu = "import numba, llvmlite.binding as llvm; llvm.get_host_cpu_name = lambda: 'generic'"
    assert [run_script(), run_script(setup=other_cpu)] == [("6", 1, 0)] * 2
    assert len(list(tmp_path.glob("__pycache__/**/*.nbi"))) == 2


def test_only_one_of_several_forked_processes_compiles(run_script):
    assert run_script(setup="import numba; os.fork(); os.fork()") == ("6 6 6 6", 1, 3)


class Operands(NamedTuple):
    matrix: np.ndarray
    offset: int
    columns: np.ndarray


@jit_helper
def get_cell(operands, row):
    return operands.matrix[row, operands.columns[row]] + operands.offset


@jit_kernel
def sum_cells(total, operands, divisor):
    for row in range(len(operands.columns)):
        total += get_cell(operands, row)
    return total // divisor


def test_arguments_and_exceptions_pass_through_a_kernel():
    operands = Operands(np.arange(6, dtype=np.int16).reshape(2, 3), -7, np.frombuffer(b"\2\1", np.uint8))
    assert sum_cells(-(2**40), operands, 1) == -(2**40) + 2 + 4 - 14
    strided_columns = np.array([2, 0, 1, 0], np.uint8)[::2]
    assert sum_cells(0, operands._replace(columns=strided_columns), 1) == 2 + 4 - 14
    with pytest.raises(ZeroDivisionError):
        sum_cells(0, operands, 0)


@jit_kernel
def find_letter_a(data):
    mask = compare_64_bytes(data, 1, 97)
    return mask, count_trailing_zeros(mask)


@given(st.sets(st.integers(0, 63), min_size=1))
def test_intrinsics_match_their_python_implementations(indices):
    data = np.full(65, 0xE1, np.uint8)
    data[[index + 1 for index in indices]] = 97
    expected = sum(1 << index for index in indices), min(indices)
    assert find_letter_a(data) == find_letter_a.__wrapped__(data) == expected
