"""The gradient check, with deliberately incorrect operators. test_gpu_training covers the compiled ones."""

from functools import partial

import pytest
import torch

from tests.train.oracle import build_trainer, load_batches
from toxsieve.train.compilation import select_operators
from toxsieve.train.fused.operators import EAGER, Operators, PaddedAttention, add_and_normalize
from toxsieve.train.loader import make_packed_sample


def run_selection(demo, build):
    trainer = build_trainer(demo.data, dropout=0.3, attention_dropout=0.2, activation_dropout=0.2)
    sample = make_packed_sample(load_batches(demo.data))
    select_operators(trainer.model, build, partial(trainer.accumulate_gradients, [sample]))
    assert all(module.training for module in trainer.model.modules())
    return trainer.model.operators


def raise_compiler_error(*arguments):
    raise RuntimeError("Failed to find C compiler.")


def ignore_causality(queries, keys, causal, dtype):
    return PaddedAttention(queries, keys, False, dtype)


def ignore_dropout(x, branch, mask, scale, norm):
    return add_and_normalize(x, branch, None, 1.0, norm)


def return_nan(x, *arguments):
    return x * torch.nan


def test_operators_with_correct_gradients_are_used(demo, caplog):
    operators = Operators()
    assert run_selection(demo, lambda: operators) is operators
    assert not caplog.text


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (raise_compiler_error, "C compiler"),
        (partial(Operators, add_and_normalize=raise_compiler_error), "C compiler"),
        (partial(Operators, make_attention=ignore_causality), "relative error"),
        (partial(Operators, add_and_normalize=ignore_dropout), "relative error"),
        (partial(Operators, apply_relu_feed_forward=return_nan), "relative error of nan"),
    ],
)
def test_operators_that_fail_the_check_fall_back_to_eager_with_a_warning(demo, caplog, build, reason):
    assert run_selection(demo, build) is EAGER
    assert "without compilation" in caplog.text and reason in caplog.text
