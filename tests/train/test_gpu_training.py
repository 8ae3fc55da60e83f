from dataclasses import replace

import numpy as np
import pytest
import sacrebleu
import torch

from tests.train.helpers import TINY_MODEL
from tests.train.oracle import (
    build_trainer,
    compute_fairseq_gradients,
    compute_fused_gradients,
    compute_relative_error,
    load_batches,
)
from toxsieve.train.fused.operators import EAGER
from toxsieve.train.hardware import DTYPES
from toxsieve.train.loop import TrainingLoop
from toxsieve.train.model_directory import ModelMetadata
from toxsieve.train.settings import TrainSettings
from toxsieve.train.stages import train_model
from toxsieve.translate.fairseq_translator import FairseqTranslator
from toxsieve.translate.settings import DecodeSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")
WITH_DROPOUT = replace(TINY_MODEL, dropout=0.05, attention_dropout=0.05, activation_dropout=0.05)


@pytest.fixture
def limit_memory():
    """Yield a function that lets this process allocate only `extra_bytes` more on the GPU."""

    def set_limit(extra_bytes):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties().total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + extra_bytes) / total)

    yield set_limit
    torch.cuda.set_per_process_memory_fraction(1.0)


def load_first_update(loop):
    corpus = loop.train_sampler.corpus
    _, batches = next(loop.train_sampler.iterate_updates(np.ones(corpus.pair_count, bool), seed=1))
    return loop.loader.load_update(corpus, batches)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("fp16", 0.02), ("bf16", 0.05)])
def test_gradients_match_fairseq(demo, precision, tolerance):
    if precision == "bf16" and torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("this GPU has no bf16")
    trainer, batches = build_trainer(demo.data, DTYPES[precision], cpu=False), load_batches(demo.data)
    loss, gradients = compute_fused_gradients(trainer, [batches])
    assert loss.is_cuda
    assert compute_relative_error(gradients, compute_fairseq_gradients(trainer, batches)[1]) < tolerance


@pytest.mark.parametrize(("precision", "compiled"), [("auto", True), ("fp16", False)])
def test_a_model_converges_resumes_and_decodes(demo, tmp_path, precision, compiled, caplog):
    arguments = demo.make_training_arguments(
        tmp_path, WITH_DROPOUT, precision=precision, compile=compiled, checkpoint_seconds=0.5
    )
    train_model(**arguments)
    (out := tmp_path / "resumed").mkdir()
    train_model(**arguments | {"output_directory": out})
    assert "Resuming" in caplog.text
    assert "without compilation" not in caplog.text
    assert ModelMetadata.read(out).device == "cuda"
    sources = demo.read_lines("test.src")
    outputs = FairseqTranslator(out, DecodeSettings(device="cuda")).translate(sources)
    assert sacrebleu.corpus_chrf(outputs, [demo.read_lines("test.ref")]).score > 85
    expected = FairseqTranslator(out, DecodeSettings(device="cpu")).translate(sources)
    assert np.mean(np.array(outputs) == np.array(expected)) >= 0.97


@pytest.mark.parametrize("compiled", [False, True])
def test_an_update_does_not_synchronize_with_the_host(demo, compiled):
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("fp16 reads the gradient norm at each update")
    loop = TrainingLoop(
        demo.data, replace(WITH_DROPOUT, update_tokens=8192), TrainSettings(compile=compiled), seed=1
    )
    update = load_first_update(loop)
    loop.run_update(update)
    assert len(update.passes) == 1 and (loop.trainer.model.operators is not EAGER) == compiled
    torch.cuda.set_sync_debug_mode("error")
    try:
        loop.run_update(update)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_training_halves_its_passes_when_memory_runs_out(demo, limit_memory):
    model = replace(TINY_MODEL, feed_forward=8192, update_tokens=65536)
    loops = [TrainingLoop(demo.data, model, TrainSettings(compile=False), seed=1) for _ in range(2)]
    expected = loops[0].run_update(load_first_update(loops[0]))
    limit_memory(2**30)
    torch.testing.assert_close(loops[1].run_update(load_first_update(loops[1])), expected, rtol=0.01, atol=0)
    assert loops[1].loader.token_limit < model.update_tokens / 2


def test_decoding_halves_its_batches_when_memory_runs_out(demo, limit_memory, caplog):
    translator, sources = FairseqTranslator(demo.model, DecodeSettings()), demo.read_lines("train.src")
    expected = translator.translate(sources)
    limit_memory(2**27)
    assert np.mean(np.array(translator.translate(sources)) == np.array(expected)) >= 0.97
    assert "Out of GPU memory" in caplog.text
