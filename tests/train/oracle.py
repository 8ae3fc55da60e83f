"""Gradients from the fused layers, and reference gradients from fairseq's own model and criterion."""

from dataclasses import replace

import numpy as np
import torch

from tests.train.helpers import SHORT_TRAINING
from toxsieve.train.dataset import TRAIN_SPLIT, PackedCorpus
from toxsieve.train.fairseq_arguments import build_fairseq_arguments
from toxsieve.train.fused.packing import map_tensors
from toxsieve.train.loader import make_packed_sample, make_padded_sample
from toxsieve.train.plugins.trainer import Trainer
from toxsieve.train.settings import TrainSettings
from toxsieve.train.tokenizer import get_vocabulary_paths

# isort: split
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from fairseq.models.transformer import TransformerModel

TWO_LAYER_MODEL = replace(SHORT_TRAINING, width=32, encoder_layers=2, decoder_layers=2)


def build_trainer(data, dtype=torch.float32, cpu=True, model=TWO_LAYER_MODEL, **options):
    args = build_fairseq_arguments(model, TrainSettings(fairseq=options))
    args.cpu, args.distributed_world_size = cpu, 1
    trainer = Trainer(args, get_vocabulary_paths(data)[1:], dtype)
    assert trainer.is_fused
    for weight in trainer.model.parameters():  # biases are initially zero, which would hide a bug in them
        weight.data += 0.05 * torch.randn_like(weight)
    return trainer


def load_batches(data):
    """Return a batch of mixed lengths, with much padding, and batches of short, medium and long pairs."""
    corpus = PackedCorpus(data / TRAIN_SPLIT)
    indices, middle = corpus.sorted_indices, len(corpus.sorted_indices) // 2
    batches = np.arange(20), indices[:13], indices[middle : middle + 7], indices[-3:]
    return [corpus.get_padded_batch(batch) for batch in batches]


def get_gradients(model):
    return {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}


def compute_fused_gradients(trainer, passes):
    """Return the summed loss and the gradients by parameter name."""
    loss, _ = trainer.accumulate_gradients([make_packed_sample(batches) for batches in passes])
    return loss.float(), get_gradients(trainer.model)


def compute_fairseq_gradients(trainer, batches):
    """Return the same from unmodified fairseq in float32, with the weights of `trainer`, batch by batch."""
    model = TransformerModel.build_model(trainer.task.args, trainer.task)
    model.load_state_dict(trainer.model.state_dict())
    model.to(trainer.device)
    criterion = LabelSmoothedCrossEntropyCriterion(trainer.task, False, trainer.task.args.label_smoothing)
    samples = [map_tensors(lambda t: t.to(trainer.device), make_padded_sample([batch])) for batch in batches]
    loss = sum(criterion(model, sample)[0] for sample in samples)
    loss.backward()
    return loss.detach(), get_gradients(model)


def compute_relative_error(actual, expected):
    names = sorted(expected)
    actual, expected = (torch.cat([side[name].flatten() for name in names]) for side in (actual, expected))
    return float((actual - expected).norm() / expected.norm())
