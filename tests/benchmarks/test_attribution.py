import re

import pytest

from benchmarks.attribution import main


@pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")
def test_attribution_benchmark_runs(data, capsys):
    main(["--models", "tiny", "--rounds=1", "--pairs=4", "--stride=500"])
    output = capsys.readouterr().out
    assert re.search(r"tiny +toxsieve +[\d.]+ pairs/s", output)
    assert "word level, 4 pairs" in output
