import re

from benchmarks.fidelity import main


def test_accuracy_benchmark_runs(data, capsys):
    main(["accuracy", "--max-lines=40"])
    output = capsys.readouterr().out
    assert re.search(r"untranslated, HateCheck +\d+ +100.00%", output)
    assert "Flores-200: 1,040, false positives" in output


def test_speed_benchmark_runs(data, tmp_path, capsys):
    main(["speed", str(tmp_path), "--cases=40", "--rounds=1"])
    assert re.findall(r"(\S+): median", capsys.readouterr().out) == ["mixed", "all-toxic"]
