import re

import pytest

from benchmarks import commands, filtering_runs
from toxsieve.cli import main
from toxsieve.commands import COMMANDS

MOCK_USAGE = filtering_runs.ResourceUsage(1.0, 1.0, 100.0, "")


def count_rows(output):
    return len(re.findall(r"^\| .* \| [\d.]+ s, [\d,]+ MB \|$", output, re.MULTILINE))


@pytest.mark.parametrize(
    ("group", "size", "row_count"),
    [
        ("corpus", 10, 4),
        ("arms", 10, 6),
        ("formats", 10, 5),
        ("scores", 10, 4),
        ("python", 10, 7),
        ("probe", "v1.0", 1),
    ],
)
def test_group_runs_at_smallest_size(data, group, size, row_count, monkeypatch, capsys):
    """To save start-up time, toxsieve's commands run in this process with a mock measurement.

    The `arms` group runs commands_user_code.py.
    """

    def run_command(*arguments):
        assert main(list(arguments)) == 0
        return MOCK_USAGE

    monkeypatch.setattr(commands, "run_toxsieve", run_command)
    commands.print_group(group, [size])
    assert count_rows(capsys.readouterr().out) == row_count


@pytest.mark.parametrize(("group", "row_count"), [("sweep", 16), ("t5", 1), ("classifier", 2)])
def test_slow_group_has_valid_command_lines(data, group, row_count, monkeypatch, capsys):
    """These train or download a model, so their arguments are only composed into settings."""

    def compose_command(name, *arguments):
        assert len(COMMANDS[name].compose_runs(list(arguments))) == 1
        return MOCK_USAGE

    monkeypatch.setattr(commands, "run_toxsieve", compose_command)
    monkeypatch.setattr(commands, "run_python_call", lambda *arguments: MOCK_USAGE)
    commands.print_group(group, [40])
    assert count_rows(capsys.readouterr().out) == row_count
