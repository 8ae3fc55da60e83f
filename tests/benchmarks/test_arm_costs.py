import sys

from benchmarks import arm_costs
from benchmarks.filtering_runs import ResourceUsage
from toxsieve.cli import main


def test_each_case_runs_valid_commands(data, monkeypatch, capsys):
    """To save start-up time, `filter` runs in this process with a mock measurement."""

    def run_command(command, core_count):
        assert main(command[3:]) == 0
        return ResourceUsage(1.0, 2.0 if "arms=[no_add]" in command else 3.0, 100.0, "")

    monkeypatch.setattr(arm_costs, "measure_command", run_command)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    arm_costs.main(["--corpus=fra_Latn", "--pairs=40", "--repeats=1"])
    assert capsys.readouterr().out.count("| 2.00 s | +50% | +50% to +50% |") == 5
