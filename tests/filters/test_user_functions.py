import pickle
import sys

import pytest

from toxsieve.core.filesystem import write_lines
from toxsieve.errors import UserError
from toxsieve.filters.user_functions import UserFunction


@pytest.fixture(autouse=True)
def isolate_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for name in [name for name in sys.modules if name.startswith("user_")]:
        del sys.modules[name]


def test_source_files_are_the_local_modules_that_are_imported(tmp_path):
    files = {
        "user_package/__init__.py": ["from .rules import keep"],
        "user_package/rules.py": [
            "import json",
            "def keep():",
            "    from . import limits",
            "    return limits.LIMIT",
        ],
        "user_package/limits.py": ["from user_constants import LIMIT"],
        "user_constants.py": ["LIMIT = 3"],
    }
    for name, lines in (files | {"user_package/unused.py": []}).items():
        write_lines(tmp_path / name, lines)
    function = UserFunction.resolve("user_package:keep")
    assert set(function.source_files) == {tmp_path / name for name in files}
    assert function() == 3


def test_unpickled_function_is_found_from_another_directory(tmp_path, monkeypatch):
    write_lines(tmp_path / "my filters/user_module.py", ["def double(value):", "    return 2 * value"])
    serialized = pickle.dumps(UserFunction.resolve("my filters/user_module.py:double"))
    del sys.modules["user_module"], sys.path[-1]
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(serialized)(4) == 8


def test_file_that_another_module_shadows_is_rejected(tmp_path):
    write_lines(tmp_path / "json.py", ["def dumps(pairs): ..."])
    with pytest.raises(UserError, match="another module is already named json"):
        UserFunction.resolve("json:dumps")


def test_function_is_imported_again_after_an_edit_of_a_module_that_it_imports(tmp_path):
    write_lines(tmp_path / "user_rules.py", ["from user_limit import LIMIT", "def get_limit(): return LIMIT"])
    for limit in (20, 40):
        write_lines(tmp_path / "user_limit.py", [f"LIMIT = {limit}"])
        assert UserFunction.resolve("user_rules.py:get_limit")() == limit
