"""Without a GPU, Triton's interpreter runs the kernels in float32."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from packaging.version import Version

from tests.train.oracle import (
    TWO_LAYER_MODEL,
    build_trainer,
    compute_fairseq_gradients,
    compute_fused_gradients,
    compute_relative_error,
    load_batches,
)
from toxsieve.train.fused.operators import Operators
from toxsieve.train.fused.packing import PackedRows, map_tensors, pack_rows

attention = pytest.importorskip("toxsieve.train.kernels.attention")
feed_forward = pytest.importorskip("toxsieve.train.kernels.feed_forward")

GPU = torch.cuda.is_available()
pytestmark = pytest.mark.skipif(
    not GPU and Version(attention.triton.__version__) < Version("3.9"),
    reason="the interpreter of older Triton versions fails with NumPy 2.5",
)
DEVICE, DTYPE, TOLERANCE = ("cuda", torch.float16, 0.02) if GPU else ("cpu", torch.float32, 1e-4)


def assert_close(actual, expected):
    for value, reference in zip(actual, expected, strict=True):
        assert (value.float() - reference.float()).norm() < TOLERANCE * reference.float().norm()


def make_rows(lengths):
    packed = pack_rows([np.full((1, length), 4) for length in lengths], [1] * len(lengths))
    return PackedRows(**map_tensors(lambda tensor: tensor.to(DEVICE), packed))


def test_kernels_match_fairseq_gradients(demo):
    model = replace(TWO_LAYER_MODEL, width=64, heads=2, feed_forward=256, encoder_layers=1, decoder_layers=1)
    trainer, batches = build_trainer(demo.data, DTYPE, not GPU, model), load_batches(demo.data)[1:]
    trainer.model.operators = Operators(
        make_attention=attention.RangeAttention, apply_relu_feed_forward=feed_forward.apply_relu_feed_forward
    )
    loss, gradients = compute_fused_gradients(trainer, [batches])
    expected_loss, expected = compute_fairseq_gradients(trainer, batches)
    assert_close([loss], [expected_loss])
    assert compute_relative_error(gradients, expected) < TOLERANCE


def test_attention_dropout_has_its_rate_and_the_same_mask_in_the_backward_pass():
    # Sentences shorter and longer than a tile. There are exactly `size` key rows, with the filler.
    queries, keys, size, rate = make_rows([3, 150, 1, 20]), make_rows([70, 40, 2, 9]), 128, 0.25
    dropout = SimpleNamespace(p=rate, training=True)
    module = SimpleNamespace(num_heads=1, head_dim=size, scaling=size**-0.5, dropout_module=dropout)
    query = torch.randn(len(queries.tokens), size, device=DEVICE, dtype=DTYPE, requires_grad=True)
    memory = torch.randn(size, 2 * size, device=DEVICE, dtype=DTYPE, requires_grad=True)

    def apply_attention(memory, seed=0):
        torch.manual_seed(seed)
        return attention.RangeAttention(queries, keys, False, DTYPE)(module, query, memory)

    # With the identity for values, the output is the matrix of attention weights after dropout.
    identity = torch.cat([memory[:, :size], torch.eye(size).to(memory)], 1)
    kept, visible = apply_attention(identity) != 0, queries.sentences[:, None] == keys.sentences
    assert float(kept.sum() / visible.sum()) == pytest.approx(1 - rate, abs=0.02)
    assert not torch.equal(kept, apply_attention(identity, seed=1) != 0)

    weights = (query @ memory[:, :size].T * module.scaling).masked_fill(~visible, -torch.inf).softmax(1)
    outputs = apply_attention(memory), (weights * kept / (1 - rate)) @ memory[:, size:]
    upstream = torch.randn_like(query)
    assert_close(*([output, *torch.autograd.grad(output, (query, memory), upstream)] for output in outputs))


def test_feed_forward_dropout_is_independent_and_the_same_in_the_backward_pass():
    size, rate = 256, 0.25
    fc1, fc2 = (torch.nn.Linear(size, size, device=DEVICE) for _ in range(2))
    with torch.no_grad():  # the output is then the hidden layer, and its only zeros come from dropout
        fc1.bias += 5
        fc2.weight.copy_(torch.eye(size))
        fc2.bias.zero_()
    x = torch.randn(224, size, device=DEVICE, dtype=DTYPE, requires_grad=True)
    output = feed_forward.apply_relu_feed_forward(x, fc1, fc2, rate)
    kept = (output != 0).float()
    assert float(kept.mean()) == pytest.approx(1 - rate, abs=0.01)
    for mask in (kept, kept.T):
        correlations = torch.corrcoef(mask) - torch.eye(len(mask), device=DEVICE)
        assert float(correlations.std()) == pytest.approx(mask.size(1) ** -0.5, rel=0.05)

    outputs = output, fc2(fc1(x.float()).relu() * kept / (1 - rate))
    inputs, upstream = (x, *fc1.parameters(), *fc2.parameters()), torch.randn_like(x)
    assert_close(*([o, *torch.autograd.grad(o, inputs, upstream.to(o.dtype))] for o in outputs))
