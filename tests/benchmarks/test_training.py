import json
from contextlib import nullcontext
from unittest import mock

import pytest

from benchmarks import training


def create_in_process_side(side_type, *arguments):
    """A mock of `SideProcess` that runs the real side in this process, to save three PyTorch imports."""
    side = side_type(*arguments)
    return nullcontext(mock.Mock(call_method=lambda name, *arguments: getattr(side, name)(*arguments)))


@pytest.mark.usefixtures("data")
@pytest.mark.filterwarnings("ignore::UserWarning")  # fairseq uses deprecated PyTorch features
def test_the_benchmark_reports_both_speedups(capsys, monkeypatch):
    monkeypatch.setattr(training, "SideProcess", create_in_process_side)
    size = ["--preset=tiny", "--pairs=100", "--vocabulary-size=400", "--updates=1", "--rounds=1"]
    training.main([*size, "--stock-vocabulary-size=800", "--allocator", "--json"])
    metrics = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert metrics["speedup_over_stock"] > 0
    assert metrics["speedup_from_mallopt"] > 0
