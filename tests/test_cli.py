import subprocess
import sys

import pytest

from toxsieve import __version__
from toxsieve.cli import main
from toxsieve.commands import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_keys_and_an_example_and_imports_no_large_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "toxsieve", command, "--help"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "Keys and defaults" in process.stdout and process.stdout.count(f"toxsieve {command} ") > 1
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert not imported & {"torch", "numpy", "pandas", "hydra"}


def test_version_is_printed(capsys):
    assert main(["--version"]) == 0 and capsys.readouterr().out == f"toxsieve {__version__}\n"


def test_a_mistyped_command_gets_a_suggestion(capsys):
    assert main(["swep"]) == 2 and "Did you mean sweep?" in capsys.readouterr().err


def test_help_is_a_command_too(capsys):
    assert main(["help", "score"]) == 0 and capsys.readouterr().out.startswith("usage: toxsieve score")
    assert main(["help"]) == 0 and capsys.readouterr().out.startswith("usage: toxsieve COMMAND")
