"""GPU throughput depends on how few kernels the host launches. These tests count them."""

import re

import pytest

from benchmarks import training
from benchmarks.operator_counts import count_decoding_operators, count_update_operators
from tests.train.helpers import get_demo_corpus
from toxsieve.train.settings import ModelSettings


@pytest.fixture
def demo(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return get_demo_corpus(tmp_path_factory)


def test_an_update_of_the_paper_model_dispatches_at_most_8000_kernels(demo):
    assert 1000 < count_update_operators(demo.data, ModelSettings()) <= 8000


def test_decoding_dispatches_at_most_a_tenth_of_the_kernels_of_fairseq(demo, tmp_path):
    sentences = demo.read_lines("train.src")[:2000]
    counts = count_decoding_operators(demo.data, ModelSettings(), sentences, tmp_path / "model")
    assert 0 < counts["toxsieve"] <= counts["fairseq"] / 10


@pytest.mark.usefixtures("data")
def test_the_command_prints_all_four_counts(capsys):
    training.main(["--count-operators", "--preset=tiny", "--pairs=30", "--vocabulary-size=400"])
    assert len(re.findall(r"^Kernels per .*: [1-9]", capsys.readouterr().out, re.MULTILINE)) == 4
