"""Splitting an update into passes. Out-of-memory errors are simulated here, and real in test_gpu_training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.train.helpers import SHORT_TRAINING, read_losses
from toxsieve.errors import UserError
from toxsieve.train.loader import count_tokens, split_into_passes
from toxsieve.train.plugins.components import MixedPrecisionTask

BATCH_SHAPES = st.lists(st.tuples(st.integers(1, 20), st.integers(2, 30), st.integers(2, 30)), max_size=8)


def simulate_memory_limit(monkeypatch, token_limit):
    """Make each pass of more than `token_limit` tokens fail, after it has accumulated its gradients."""
    train_step = MixedPrecisionTask.train_step

    def run_limited_step(task, sample, *arguments, **options):
        result = train_step(task, sample, *arguments, **options)
        if sample["ntokens"] > token_limit:
            raise torch.OutOfMemoryError
        return result

    monkeypatch.setattr(MixedPrecisionTask, "train_step", run_limited_step)


@given(shapes=BATCH_SHAPES, token_limit=st.integers(1, 2000), merge=st.booleans())
def test_passes_contain_every_pair_once_and_respect_the_limit(shapes, token_limit, merge):
    pair_ids = iter(range(1000))
    batches = []
    for pair_count, *widths in shapes:
        column = np.array([[next(pair_ids)] for _ in range(pair_count)])
        batches.append(tuple(np.tile(column, width) for width in widths))
    passes = split_into_passes(batches, token_limit, merge)
    expected_ids = list(range(sum(shape[0] for shape in shapes)))
    for side_index in (0, 1):
        assert [row[0] for chunks in passes for chunk in chunks for row in chunk[side_index]] == expected_ids
    for chunks in passes:
        assert sum(map(count_tokens, chunks)) <= token_limit or [len(source) for source, _ in chunks] == [1]
        assert merge or len(chunks) == 1
    if merge and 0 < sum(map(count_tokens, batches)) <= token_limit:
        assert len(passes) == 1


@pytest.mark.parametrize("fused", [True, False])
def test_recovering_from_out_of_memory_preserves_the_losses(demo, tmp_path, monkeypatch, caplog, fused):
    model, options = replace(SHORT_TRAINING, updates=8), {"precision": "fp32", "fused": fused}
    expected = read_losses(demo.train_model(tmp_path / "unlimited", model, **options))
    simulate_memory_limit(monkeypatch, 60)
    actual = read_losses(demo.train_model(tmp_path / "halved", model, pass_tokens=1000, **options))
    assert actual == pytest.approx(expected, abs=1e-3)
    assert "passes of at most" in caplog.text


def test_out_of_memory_with_one_pair_is_an_error(demo, tmp_path, monkeypatch):
    simulate_memory_limit(monkeypatch, 1)
    with pytest.raises(UserError, match="out of memory with one pair"):
        demo.train_model(tmp_path)
