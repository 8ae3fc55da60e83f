import json

import pytest

from benchmarks import decoding
from tests.train.helpers import get_demo_corpus
from toxsieve.core.filesystem import read_utf8_lines


@pytest.mark.usefixtures("data")
def test_the_benchmark_trains_a_model_and_compares_it_with_each_peer(capsys):
    size = ["--preset=tiny", "--pairs=300", "--vocabulary-size=1000", "--updates=20", "--sentences=5"]
    decoding.main([*size, "--json"])
    metrics = json.loads(capsys.readouterr().out.splitlines()[-1])
    for name in ("probe", "news"):
        assert metrics[name].keys() >= {"unpadded_fairseq", "best_fairseq"}
        assert decoding.HAS_GPU or "best_ctranslate2" in metrics[name]


def test_the_timed_command_translates_its_input(tmp_path, tmp_path_factory):
    decoding.time_command(get_demo_corpus(tmp_path_factory).model, ["a house", "the dog"], tmp_path)
    assert len(read_utf8_lines(tmp_path / "output.txt")) == 2
