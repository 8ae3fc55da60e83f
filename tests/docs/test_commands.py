"""The commands of the README and docs/commands.md, and the Python examples."""

import ast

import pytest

from tests.docs.helpers import (
    run_shell,
    runs_commands,
)
from tests.manual import find_examples, get_example_path
from toxsieve import __version__
from toxsieve.commands import COMMANDS as CLI_COMMANDS

NOT_RUN = {
    "installs": [
        "^make demo",
        "^make test",
        "^make lint",
        r"^pip install \.",
        r"^pip install '\.",
        "-m venv",
    ],
    "PyTorch's package index": ["^pip install 'torch"],
    "is one of these tests": ["^pytest"],
    "a GPU": ["^make gpu-check"],
}


@pytest.mark.parametrize("page", sorted({page for page, _ in find_examples("python")} - {"paper.md"}))
def test_python_examples_match_their_comments(page, demo_run):
    names = {}
    for example_page, text in find_examples("python"):
        if example_page != page or get_example_path(page, text):
            continue
        for statement in ast.parse(text).body:
            expected = text.splitlines()[statement.end_lineno - 1].partition("  # ")[2]
            if expected:
                assert repr(eval(ast.unparse(statement), names)) == expected
            else:
                exec(ast.unparse(statement), names)


@runs_commands(commands="^toxsieve --help", keys="sweep --help", version="--version")
def test_help(commands, keys, version):
    assert all(name in run_shell(commands) for name in CLI_COMMANDS)
    assert "model.updates=3000" in run_shell(keys)
    assert run_shell(version) == f"toxsieve {__version__}\n"


@runs_commands(printing="--cfg job -p model", completion="-sc install=bash")
def test_flags(printing, completion):
    assert "\nwarmup: 500\n" in run_shell(printing)
    assert run_shell(completion, "; complete -p toxsieve").startswith("complete ")
