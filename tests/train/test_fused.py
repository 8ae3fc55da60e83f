import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.train.oracle import (
    build_trainer,
    compute_fairseq_gradients,
    compute_fused_gradients,
    compute_relative_error,
    load_batches,
)
from toxsieve.train.dataset import TRAIN_SPLIT, PackedCorpus
from toxsieve.train.fused.loss import get_chunk_rows
from toxsieve.train.fused.operators import apply_dropout, apply_linear_relu_dropout
from toxsieve.train.loader import make_packed_sample, split_into_passes

VARIANTS = [
    {},
    {"label_smoothing": 0, "share_all_embeddings": False, "no_scale_embedding": True},
    {"encoder_normalize_before": False, "decoder_normalize_before": False, "activation_fn": "gelu"},
    {"encoder_learned_pos": True, "decoder_learned_pos": True, "layernorm_embedding": True},
    {"decoder_attention_heads": 2, "decoder_layers": 1},
]


def assert_matches_fairseq(trainer, batches, passes):
    loss, gradients = compute_fused_gradients(trainer, passes)
    expected_loss, expected_gradients = compute_fairseq_gradients(trainer, batches)
    torch.testing.assert_close(loss, expected_loss, rtol=1e-5, atol=0)
    torch.testing.assert_close(gradients, expected_gradients, rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def trainer(demo):
    return build_trainer(demo.data)


@settings(max_examples=25)
@given(
    ranges=st.lists(st.tuples(st.integers(0, 3990), st.integers(1, 9)), min_size=1, max_size=5),
    token_limit=st.integers(1, 500),
)
def test_loss_and_gradients_match_fairseq_for_any_packing(demo, trainer, ranges, token_limit):
    corpus = PackedCorpus(demo.data / TRAIN_SPLIT)
    batches = [
        corpus.get_padded_batch(corpus.sorted_indices[start : start + count]) for start, count in ranges
    ]
    assert_matches_fairseq(trainer, batches, split_into_passes(batches, token_limit))


@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize("options", VARIANTS)
def test_loss_and_gradients_match_fairseq_in_float32(demo, options, onednn, monkeypatch):
    if onednn and not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        pytest.skip("oneDNN is used only on x86")
    monkeypatch.setattr("toxsieve.train.fused.operators._USE_ONEDNN", onednn)
    batches = load_batches(demo.data)
    assert_matches_fairseq(build_trainer(demo.data, **options), batches, [batches])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 0.05), (torch.float16, 0.02)])
def test_16_bit_gradients_are_close_to_float32(demo, dtype, tolerance):
    trainer, batches = build_trainer(demo.data, dtype), load_batches(demo.data)
    actual, expected = (
        compute_fused_gradients(trainer, [batches]),
        compute_fairseq_gradients(trainer, batches),
    )
    torch.testing.assert_close(actual[0], expected[0], rtol=0.005, atol=0)
    assert 1e-5 < compute_relative_error(actual[1], expected[1]) < tolerance


def test_the_logits_are_computed_in_chunks(demo, trainer):
    row_count = make_packed_sample(load_batches(demo.data))["ntokens"]
    assert get_chunk_rows(trainer.model.decoder.output_projection.weight, row_count) < row_count / 2
    assert get_chunk_rows(torch.empty(256_000, 512, device="meta"), 4096) * 256_000 <= 2**26


def test_gradients_with_dropout_match_finite_differences(demo):
    trainer = build_trainer(demo.data, dropout=0.3, attention_dropout=0.2, activation_dropout=0.2)
    sample = make_packed_sample(load_batches(demo.data))

    def compute_loss(seed=0):
        torch.manual_seed(seed)
        return trainer.criterion(trainer.model, sample, torch.float32)[0]

    assert compute_loss() == compute_loss() != compute_loss(1)
    compute_loss().backward()
    weights = list(trainer.model.parameters())
    norm = torch.nn.utils.get_total_norm([weight.grad for weight in weights])
    with torch.no_grad():
        losses = []
        for step in (0.003, -0.006):
            for weight in weights:
                weight += step * weight.grad / norm
            losses.append(compute_loss())
    assert float(losses[0] - losses[1]) / 0.006 == pytest.approx(float(norm), rel=0.01)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_has_its_rate_and_preserves_the_mean(dtype):
    torch.manual_seed(0)
    ones, layer = torch.ones(999, 201, dtype=dtype), torch.nn.Linear(201, 201)
    torch.nn.init.constant_(layer.weight, 0.5 / 201)
    torch.nn.init.constant_(layer.bias, 0.5)
    for values in (apply_dropout(ones, 0.3), apply_linear_relu_dropout(ones, layer, 0.3).detach()):
        assert float((values == 0).float().mean()) == pytest.approx(0.3, abs=0.005)
        assert float(values.float().mean()) == pytest.approx(1, abs=0.015)
