import pandas as pd

from benchmarks.report import main


def test_report_benchmark_runs(data, tmp_path, capsys):
    main(["prepare", str(tmp_path), "--directions=2", "--seeds=1", "--line-step=101"])
    main(["time", str(tmp_path)])
    output = capsys.readouterr().out
    assert "MB page" in output and "score stage, one model" in output
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results["status"]) == ["ok"] * 8 and results["etox_probe"].min() > 0
