import subprocess
import sys

import pytest

from benchmarks import python_calls
from toxsieve.core.filesystem import write_lines


@pytest.fixture
def text_path(tmp_path, monkeypatch):
    monkeypatch.setenv("TOXSIEVE_DATA", str(tmp_path))
    write_lines(tmp_path / "NLLB-200_TWL/spa_Latn_twl.txt", ["bobo"])
    write_lines(tmp_path / "text.es", ["Eres bobo.", "Buenos días."])
    return tmp_path / "text.es"


@pytest.mark.parametrize("name", ["count", "find", "count_many", "find_many", "find_block"])
def test_each_detector_method_is_timed(text_path, name):
    assert python_calls.measure_call(name, text_path) > 0


def test_script_prints_the_seconds(text_path):
    command = [sys.executable, python_calls.__file__, "load", text_path.parent]
    assert float(subprocess.check_output(command)) > 0
