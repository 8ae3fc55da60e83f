import signal
import time
from dataclasses import replace

import numpy as np
import pytest
import sacrebleu
import torch

from tests.train.helpers import SHORT_TRAINING, read_losses, run_on_two_ranks, start_training_process
from tests.train.oracle import compute_fairseq_gradients
from toxsieve.errors import UserError
from toxsieve.train.checkpoints import read_checkpoint
from toxsieve.train.hardware import resolve_precision
from toxsieve.train.loop import TrainingLoop
from toxsieve.train.model_directory import CHECKPOINT_FILENAME, ModelMetadata, read_training_curve
from toxsieve.train.settings import TrainSettings
from toxsieve.train.tokenizer import PAD
from toxsieve.translate.fairseq_translator import FairseqTranslator
from toxsieve.translate.settings import DecodeSettings

KILL_DURING_SAVE = """
import os, signal, torch
def save_and_kill(state, stream, save=torch.save):
    save(state, stream)
    if state["optimizer_history"][-1]["num_updates"] == 8:
        stream.truncate(stream.tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)
torch.save = save_and_kill
"""
SAVE_FIRST_GRADIENTS = """
import os, torch
from unittest import mock
from toxsieve.train.plugins.components import MixedPrecisionTask
all_reduce = torch.distributed.all_reduce = mock.Mock(wraps=torch.distributed.all_reduce)
def optimizer_step(task, optimizer, model, update_num, optimizer_step=MixedPrecisionTask.optimizer_step):
    if update_num == 0:
        gradients = [weight.grad for weight in model.parameters()]
        sizes = [call.args[0].numel() for call in all_reduce.call_args_list]
        torch.save((gradients, sizes), {directory!r} + "/gradients" + os.environ["RANK"])
    optimizer_step(task, optimizer, model, update_num)
MixedPrecisionTask.optimizer_step = optimizer_step
"""


def read_weights(model_directory):
    return read_checkpoint(model_directory / CHECKPOINT_FILENAME)[1]


def test_a_tiny_model_converges(demo):
    outputs = FairseqTranslator(demo.model, DecodeSettings()).translate(demo.read_lines("test.src"))
    assert sacrebleu.corpus_chrf(outputs, [demo.read_lines("test.ref")]).score > 85
    losses = [point.validation_loss for point in read_training_curve(demo.model) if point.validation_loss]
    assert len(losses) == 10
    assert losses[-1] < losses[0] / 2


def test_resuming_after_two_kills_gives_identical_weights(demo, tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # GPU kernels are not bitwise deterministic
    model = replace(SHORT_TRAINING, updates=60, dropout=0.1, attention_dropout=0.1, activation_dropout=0.1)
    interrupted = demo.make_training_arguments(tmp_path / "interrupted", model, checkpoint_seconds=0)
    checkpoint = interrupted["work"] / "checkpoint_last.pt"
    assert start_training_process(interrupted, KILL_DURING_SAVE).wait(300) == -signal.SIGKILL
    assert len(list(interrupted["work"].iterdir())) == 2

    initial_mtime, process = checkpoint.stat().st_mtime_ns, start_training_process(interrupted)
    while process.poll() is None and checkpoint.stat().st_mtime_ns == initial_mtime:
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert "Resuming after update 7." in capfd.readouterr().err

    reference = demo.make_training_arguments(tmp_path / "reference", model)
    assert [start_training_process(arguments).wait(300) for arguments in (interrupted, reference)] == [0, 0]
    assert list(interrupted["work"].iterdir()) == [checkpoint]
    assert (
        read_training_curve(interrupted["output_directory"])
        == read_training_curve(reference["output_directory"])
        != []
    )
    torch.testing.assert_close(
        read_weights(interrupted["output_directory"]),
        read_weights(reference["output_directory"]),
        rtol=0,
        atol=0,
    )


def test_two_ranks_match_fairseq_and_one_rank_with_one_gradient_all_reduce(demo, tmp_path):
    # An update has three batches, so one is split. The mask is so sparse that a rank sometimes has no pair.
    options = {"mask": np.arange(len(demo.pairs)) % 4 == 0, "precision": "fp32"}
    options["mask"][len(demo.pairs) // 3 :] = False
    ranks = [
        demo.make_training_arguments(tmp_path / str(rank), pass_tokens=pass_tokens, **options)
        for rank, pass_tokens in enumerate([1, 1000])
    ]
    ranks[1]["work"] = ranks[0]["work"]
    assert run_on_two_ranks(ranks, SAVE_FIRST_GRADIENTS.format(directory=str(tmp_path))) == [0, 0]

    loop = TrainingLoop(demo.data, SHORT_TRAINING, TrainSettings(precision="fp32"), seed=1)
    _, first_update = next(loop.train_sampler.iterate_updates(options["mask"], 1))
    batches = [loop.train_sampler.corpus.get_padded_batch(indices) for indices in first_update]
    assert sum(len(source) for source, _ in batches) > 2  # so rank 0 has several passes
    token_count = sum((target != PAD).sum() for _, target in batches)
    _, reference = compute_fairseq_gradients(loop.trainer, batches)
    expected = [reference[name] / token_count for name, _ in loop.trainer.model.named_parameters()]
    for rank in range(2):
        gradients, reduced_sizes = torch.load(tmp_path / f"gradients{rank}")
        torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-6, check_device=False)
        assert reduced_sizes == [2, sum(gradient.numel() for gradient in gradients)]

    assert ModelMetadata.read(ranks[0]["output_directory"]).world_size == 2
    assert not list(ranks[1]["output_directory"].iterdir())
    single_rank_losses = read_losses(demo.train_model(tmp_path / "single", **options))
    assert read_losses(ranks[0]["output_directory"]) == pytest.approx(single_rank_losses, abs=0.01)


def test_fused_and_fp16_training_match_unfused_training(demo, tmp_path):
    def compute_losses(name, fairseq_options, **options):
        fairseq = {"clip_norm": 0.5, "weight_decay": 0.01, **fairseq_options}
        model = replace(SHORT_TRAINING, updates=12)
        return read_losses(demo.train_model(tmp_path / name, model, fairseq=fairseq, **options))

    expected = compute_losses("unfused", {}, precision="fp32", fused=False)
    assert compute_losses("fused", {}, precision="fp32") == pytest.approx(expected, abs=0.01)
    # This loss scale overflows at first. The update must be retried with a smaller one, not skipped.
    fp16_losses = compute_losses("fp16", {"fp16_init_scale": 2**17}, precision="fp16")
    assert fp16_losses == pytest.approx(expected, abs=0.05)


def test_a_linear_schedule_warms_up_and_decays_to_zero(demo):
    model = replace(SHORT_TRAINING, schedule="linear", lr=1.0, warmup=10, updates=30)
    scheduler = TrainingLoop(demo.data, model, TrainSettings(), seed=1).trainer.lr_scheduler
    assert [scheduler.step_update(update) for update in (5, 10, 20, 30)] == [0.5, 1.0, 0.5, 0.0]


def test_divergence_is_an_error(demo, tmp_path):
    with pytest.raises(UserError, match=r"diverged at update \d+. Lower model.lr"):
        demo.train_model(tmp_path, replace(SHORT_TRAINING, lr=1e30), precision="fp32")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(("capability", "expected"), [((7, 0), "fp16"), ((8, 0), "bf16"), ((9, 0), "bf16")])
def test_auto_precision_follows_the_compute_capability(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    assert resolve_precision("auto") == expected
