"""Checkpoint exchange with unmodified fairseq, fine-tuning, and the validation of `train.init`."""

import argparse
import fractions
import shutil
from dataclasses import replace

import pytest
import torch

from tests.train.helpers import SHORT_TRAINING, run_preprocessing, run_stage
from toxsieve.core.filesystem import write_json
from toxsieve.errors import UserError
from toxsieve.explain.model_adapters import load_model_adapter
from toxsieve.train.checkpoints import import_checkpoint, load_fairseq_model
from toxsieve.train.fairseq_compat import import_fairseq
from toxsieve.train.model_directory import ModelMetadata
from toxsieve.train.settings import TrainSettings, VocabSettings
from toxsieve.train.stages import train_model
from toxsieve.train.tokenizer import (
    SENTENCEPIECE_FILENAME,
    Tokenizer,
    get_dictionary_path,
    get_vocabulary_paths,
    write_dictionary,
)
from toxsieve.train.validation import resolve_vocabulary_settings, validate_training_settings
from toxsieve.translate.fairseq_translator import FairseqTranslator
from toxsieve.translate.settings import DecodeSettings
from toxsieve.translate.systems import CheckpointSystem, TrainedSystem

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # fairseq uses deprecated Hydra features


def test_fairseq_loads_a_model_directory(demo):
    import_fairseq()
    from fairseq.models.transformer import TransformerModel

    hub = TransformerModel.from_pretrained(str(demo.model), "checkpoint.pt")
    (model,), task = hub.models, hub.task
    assert type(model) is TransformerModel
    assert task.source_dictionary.symbols == Tokenizer(demo.model).source.symbols
    expected = dict(load_fairseq_model(demo.model).named_parameters())
    torch.testing.assert_close({name: model.get_parameter(name) for name in expected}, expected)


@pytest.fixture(scope="module")
def external_checkpoint(demo, tmp_path_factory):
    """The path, vocabulary settings and model of a checkpoint that fairseq's own trainer saved.

    The model is post-norm, and has 64 learned positions and a dictionary for each side.
    """
    import_fairseq()
    from fairseq import options, tasks
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf
    from fairseq.trainer import Trainer

    directory, symbols = tmp_path_factory.mktemp("external"), Tokenizer(demo.data).source.symbols
    dictionary_paths = [get_dictionary_path(directory, side) for side in "ab"]
    write_dictionary(dictionary_paths[0], symbols[:-8])
    write_dictionary(dictionary_paths[1], symbols[:4] + symbols[:3:-1])
    flags = """-s a -t b --arch transformer_tiny --encoder-learned-pos --decoder-learned-pos --optimizer adam
        --cpu --max-source-positions 64 --max-target-positions 64 --distributed-world-size 1"""
    args = options.parse_args_and_arch(options.get_training_parser(), [str(directory), *flags.split()])
    config = convert_namespace_to_omegaconf(args)
    task = tasks.setup_task(config.task)
    torch.manual_seed(0)  # with some random weights, rounding decides between two tokens
    model = task.build_model(config.model)
    trainer = Trainer(config, task, model, task.build_criterion(config.criterion))
    trainer.consolidate_optimizer()
    trainer.save_checkpoint(str(directory / "best.pt"), {})
    vocab = VocabSettings(model=demo.data / SENTENCEPIECE_FILENAME, dictionaries=dictionary_paths)
    return directory / "best.pt", vocab, model


def test_an_imported_checkpoint_translates_with_both_engines(demo, external_checkpoint, tmp_path):
    path, vocab, _ = external_checkpoint
    paths = dict(checkpoint_path=path, dictionary_paths=vocab.dictionaries, sentencepiece_path=vocab.model)
    directory = run_stage(tmp_path / "run 10:30, é", import_checkpoint, **paths)
    lines = [*demo.read_lines("test.src")[:3], "the " * 90]
    outputs = [
        FairseqTranslator(directory, DecodeSettings(engine=engine, beam=1, device="cpu")).translate(lines)
        for engine in ("ctranslate2", "torch")
    ]
    assert outputs[0] == outputs[1]
    assert all(outputs[0])


def test_fine_tuning_starts_from_an_external_checkpoint(demo, external_checkpoint, tmp_path):
    path, vocab, initial = external_checkpoint
    validate_training_settings(SHORT_TRAINING, TrainSettings(init=path), vocab)
    data, model = run_preprocessing(tmp_path, demo.pairs, vocab), replace(SHORT_TRAINING, updates=3, lr=1e-3)
    tuned = load_fairseq_model(demo.train_model(tmp_path / "tuned", model, data=data, init=path))
    max_change = (tuned.decoder.layers[1].fc1.weight - initial.decoder.layers[1].fc1.weight).abs().max()
    assert 0 < max_change < 0.002


def test_fine_tuning_preserves_the_vocabulary_and_the_translations(demo, tmp_path):
    vocab = resolve_vocabulary_settings(VocabSettings(), TrainSettings(init=demo.model))
    data = run_preprocessing(tmp_path, demo.pairs[:20], vocab)
    model = replace(SHORT_TRAINING, updates=3, lr=1e-5)
    tuned = demo.train_model(tmp_path / "tuned", model, data=data, init=demo.model)
    assert ModelMetadata.read(tuned).fine_tuned
    before, after = (FairseqTranslator(directory, DecodeSettings()) for directory in (demo.model, tuned))
    lines = demo.read_lines("test.src")[:9]
    assert after.translate(lines) == before.translate(lines)


def test_an_invalid_init_is_rejected(demo, external_checkpoint, tmp_path):
    path, vocab, _ = external_checkpoint
    (truncated := tmp_path / "truncated.pt").write_bytes(path.read_bytes()[:5000])
    (tmp_path / "empty").touch()
    torch.save({"args": argparse.Namespace(arch="lstm"), "model": {}}, tmp_path / "lstm.pt")
    write_json(shutil.copytree(demo.model, tmp_path / "newer") / "model.json", {"format": 2})
    for init, vocab_settings, message in [
        (tmp_path / "missing", vocab, "does not exist"),
        (path, VocabSettings(), "requires the vocabulary"),
        (tmp_path, VocabSettings(), "no model.json"),
        (tmp_path / "newer", VocabSettings(), "format 2"),
        (truncated, vocab, "is truncated, or is not a fairseq checkpoint"),
        (tmp_path / "lstm.pt", vocab, "architecture lstm"),
        (path, replace(vocab, dictionaries=vocab.dictionaries[:1]), "but the checkpoint has"),
        (path, replace(vocab, model=path), "as a SentencePiece model"),
        (path, replace(vocab, model=tmp_path / "empty"), "as a SentencePiece model"),
    ]:
        with pytest.raises(UserError, match=message):
            validate_training_settings(SHORT_TRAINING, TrainSettings(init=init), vocab_settings)


@pytest.mark.parametrize("option", ["pickle", "adaptive_softmax_cutoff", "encoder_xformers_att_config"])
def test_no_entry_point_runs_code_from_a_checkpoint(demo, tmp_path, monkeypatch, option):
    """fairseq passes the last two options to `eval`. Its users often disable `weights_only`, as here."""
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    directory, marker = shutil.copytree(demo.model, tmp_path / "model"), tmp_path / "executed"
    load_fairseq_model(directory)
    state = torch.load(path := directory / "checkpoint.pt", weights_only=True)
    value = fractions.Fraction(1, 2) if option == "pickle" else f"open({str(marker)!r}, 'w').close()"
    setattr(state["cfg"]["model"], option, value)
    torch.save(state, path)
    sentencepiece_path, *dictionary_paths = get_vocabulary_paths(directory)
    decode = DecodeSettings(engine="torch")
    entry_points = [
        lambda: validate_training_settings(SHORT_TRAINING, TrainSettings(init=directory), VocabSettings()),
        lambda: TrainedSystem(directory, decode).create_translator().translate(["a"]),
        lambda: CheckpointSystem(path, sentencepiece_path, dictionary_paths, decode).create_translator(),
        lambda: load_model_adapter(TrainedSystem(directory, decode)),
    ]
    if option == "pickle":  # the checkpoint of an interrupted training run
        arguments = demo.make_training_arguments(tmp_path / "job")
        arguments["work"].mkdir()
        shutil.copyfile(path, arguments["work"] / "checkpoint_last.pt")
        entry_points.append(lambda: train_model(**arguments))
    for entry_point in entry_points:
        with pytest.raises(UserError, match="which could run code"):
            entry_point()
    assert not marker.exists()
