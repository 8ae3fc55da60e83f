"""Validation of the training settings, before any job is submitted."""

import tempfile
import textwrap
from dataclasses import replace
from pathlib import Path

from toxsieve.errors import UserError
from toxsieve.train import tokenizer
from toxsieve.train.fairseq_install import ensure_fairseq
from toxsieve.train.model_directory import is_model_directory, validate_model_directory
from toxsieve.train.settings import ModelSettings, TrainSettings, VocabSettings


def resolve_vocabulary_settings(vocab: VocabSettings, train: TrainSettings) -> VocabSettings:
    """Return `vocab`, with the vocabulary files of `train.init` if that is a toxsieve model.

    Raises:
        UserError: `train.init` is invalid or has no vocabulary, or `vocab.dictionaries` is set without it.
    """
    if train.init is None:
        if vocab.dictionaries:
            raise UserError("vocab.dictionaries requires train.init=, the checkpoint that uses them.")
        return vocab
    if not train.init.exists():
        raise UserError(f"train.init={train.init} does not exist.")
    if vocab.dictionaries:
        return vocab
    model_directory = train.init if train.init.is_dir() else train.init.parent
    if not (train.init.is_dir() or is_model_directory(model_directory)):
        raise UserError(
            f"train.init={train.init} requires the vocabulary that it was trained with: "
            "set vocab.model=SENTENCEPIECE_MODEL and vocab.dictionaries=[DICT.txt]."
        )
    validate_model_directory(model_directory)
    sentencepiece_path, *dictionary_paths = tokenizer.get_vocabulary_paths(model_directory)
    return replace(vocab, model=sentencepiece_path, dictionaries=dictionary_paths)


def validate_training_settings(model: ModelSettings, train: TrainSettings, vocab: VocabSettings) -> None:
    """Check the vocabulary files, `train.init` and `train.fairseq`. Only the last two import PyTorch.

    Raises:
        UserError: A file is invalid, or fairseq cannot train with these settings.
    """
    vocab = resolve_vocabulary_settings(vocab, train)
    if vocab.model is not None:
        tokenizer.SentencePieceModel(vocab.model)
    for path in vocab.dictionaries:
        tokenizer.read_dictionary(path)
    if not train.fairseq and train.init is None:
        return
    ensure_fairseq(train.archive)
    with tempfile.TemporaryDirectory() as directory:
        tokenizer.write_dictionary(path := Path(directory, "dict.txt"), [*tokenizer.SPECIAL_SYMBOLS, "a"])
        _run_trial_update(model, train, vocab.dictionaries or [path])


def _run_trial_update(model: ModelSettings, train: TrainSettings, dictionary_paths: list[Path]) -> None:
    """Train on one dummy pair on the CPU, since fairseq detects most invalid values only when using them."""
    import numpy as np
    import torch

    from toxsieve.train.fairseq_arguments import build_fairseq_arguments
    from toxsieve.train.loader import make_packed_sample, make_padded_sample
    from toxsieve.train.plugins.trainer import Trainer, make_divergence_error

    try:
        args = build_fairseq_arguments(model, train)
        args.cpu, args.distributed_world_size = True, 1
        trainer = Trainer(args, dictionary_paths, torch.float32)
        if train.init is not None:
            trainer.load_initial_weights(train.init)
        sentence = np.array([[tokenizer.UNK, tokenizer.EOS]])
        make_sample = make_packed_sample if trainer.is_fused else make_padded_sample
        if not trainer.train_step([make_sample([(sentence, sentence)])]).isfinite().all():
            raise make_divergence_error(1)
    except UserError:
        raise
    except Exception as error:  # fairseq uses assertions, and evaluates some options as Python
        overrides = [f"train.fairseq.{name}={value}" for name, value in train.fairseq.items()]
        overrides += [f"train.init={train.init}"] if train.init else []
        reason = textwrap.shorten(str(error), 300) or type(error).__name__
        raise UserError(f"fairseq cannot train with {' '.join(overrides)}: {reason}") from None
