"""Loading checkpoints of fairseq's transformer safely, and exporting them as model directories.

`dictionary_paths` is always one shared dictionary, or the source and the target dictionary.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import shutil
import textwrap
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch

from toxsieve.errors import UserError
from toxsieve.pretrained.torch_checkpoints import diagnose_load_error
from toxsieve.train import fairseq_compat, model_directory, tokenizer
from toxsieve.train.model_directory import CHECKPOINT_FILENAME, CTRANSLATE2_SUBDIRECTORY, ModelMetadata

if TYPE_CHECKING:
    from fairseq.data import Dictionary
    from fairseq.models.transformer import TransformerModel

type StateDict = dict[str, torch.Tensor]

DEFAULT_POSITIONS = 1024
_IMPORTED_MAX_LENGTH = 256


def load_weights_only(path: Path, mmap: bool = False) -> Any:
    """Return the result of `torch.load(path, weights_only=True)`, on the CPU.

    Raises:
        UserError: The file is missing or corrupt, or contains objects whose unpickling could run code.
    """
    if not path.is_file():
        raise UserError(f"The checkpoint {path} is not a file.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except Exception as error:  # a corrupt pickle can raise any exception
        raise diagnose_load_error([path], error) or _make_corruption_error(path) from None


def _make_corruption_error(path: Path) -> UserError:
    return UserError(f"{path} is truncated, or is not a fairseq checkpoint.")


def read_checkpoint(path: Path) -> tuple[Namespace, StateDict]:
    """Return the options and the weights of a fairseq `transformer`, without running code from the file.

    Raises:
        UserError: The file is missing, corrupt or unsafe, or has another architecture.
    """
    fairseq_compat.import_fairseq()
    from fairseq.models import ARCH_MODEL_NAME_REGISTRY
    from fairseq.models.transformer import base_architecture

    state = load_weights_only(path)
    try:
        options = state.get("args") or state["cfg"]["model"]
        args = Namespace(**(options if isinstance(options, dict) else vars(options)))
        weights = dict(state["model"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise _make_corruption_error(path) from None
    arch = getattr(args, "arch", None) or getattr(args, "_name", None)
    if ARCH_MODEL_NAME_REGISTRY.get(arch, arch) not in ("transformer", "toxsieve"):
        raise UserError(f"{path} has the architecture {arch}. Only fairseq's `transformer` is supported.")
    base_architecture(args)
    args.encoder_embed_path = args.decoder_embed_path = None  # paths on the machine that trained the model
    return args, weights


def build_fairseq_model(
    args: Namespace, weights: StateDict, dictionary_paths: Sequence[Path]
) -> TransformerModel:
    """Return fairseq's own model with `weights`, in float32, on the CPU, in evaluation mode.

    Raises:
        UserError: The weights do not match the dictionaries or the architecture.
    """
    from fairseq.models.transformer import TransformerModel

    dictionaries = []
    for path, stack in ((dictionary_paths[0], "encoder"), (dictionary_paths[-1], "decoder")):
        dictionaries.append(dictionary := load_fairseq_dictionary(path))
        row_count = len(weights.get(f"{stack}.embed_tokens.weight", dictionary))
        if row_count != len(dictionary):
            raise UserError(f"{path} has {len(dictionary):,} symbols, but the checkpoint has {row_count:,}.")
    task = SimpleNamespace(source_dictionary=dictionaries[0], target_dictionary=dictionaries[1])
    try:
        model = TransformerModel.build_model(copy.copy(args), task)
        fairseq_compat.remove_encoder_fast_path(model)
        model.load_state_dict(fairseq_compat.remove_fast_path_weights(weights))
    except UserError:
        raise
    except (RuntimeError, ValueError, KeyError) as error:
        reason = textwrap.shorten(str(error), 300)
        raise UserError(f"The checkpoint does not match fairseq 0.12.2's transformer: {reason}") from None
    return model.eval()


def load_fairseq_dictionary(path: Path) -> Dictionary:
    from fairseq.data import Dictionary

    dictionary = Dictionary()
    for symbol in tokenizer.read_dictionary(path)[len(tokenizer.SPECIAL_SYMBOLS) :]:
        dictionary.add_symbol(symbol, overwrite=True)
    return dictionary


def load_fairseq_model(directory: Path) -> TransformerModel:
    """Load a model directory as by `build_fairseq_model`. The encoder and decoder each have a `dictionary`.

    Raises:
        UserError: A file of the model is missing, corrupt or unsafe.
    """
    model_directory.validate_model_directory(directory)
    _, *dictionary_paths = tokenizer.get_vocabulary_paths(directory)
    return build_fairseq_model(*read_checkpoint(directory / CHECKPOINT_FILENAME), dictionary_paths)


def read_architecture(directory: Path) -> Namespace:
    """Return the fairseq options of a model, without importing fairseq or reading the weights."""
    torch.serialization.add_safe_globals([Namespace])
    return load_weights_only(directory / CHECKPOINT_FILENAME, mmap=True)["cfg"]["model"]


def extract_architecture(args: Namespace) -> dict[str, object]:
    """Return the options that define the model, without those of the training run."""
    return {name: value for name, value in vars(args).items() if name in _get_model_option_names()}


@functools.cache
def _get_model_option_names() -> set[str]:
    fairseq_compat.import_fairseq()
    from fairseq.models.transformer import TransformerModel

    TransformerModel.add_args(parser := ArgumentParser())
    return {action.dest for action in parser._actions} | {"max_source_positions", "max_target_positions"}


def import_checkpoint(
    output_directory: Path,
    *,
    checkpoint_path: Path,
    dictionary_paths: Sequence[Path],
    sentencepiece_path: Path,
) -> None:
    """Convert a fairseq checkpoint and its vocabulary to a model in the empty `output_directory`.

    Raises:
        UserError: A file is invalid, or the files do not match each other.
    """
    tokenizer.SentencePieceModel(sentencepiece_path)  # validates the file
    args, weights = read_checkpoint(checkpoint_path)
    weights = build_fairseq_model(args, weights, dictionary_paths).state_dict()
    metadata = ModelMetadata(max_length=_IMPORTED_MAX_LENGTH)
    write_model_directory(output_directory, args, weights, dictionary_paths, sentencepiece_path, metadata)


def write_model_directory(
    output_directory: Path,
    args: Namespace,
    weights: StateDict,
    dictionary_paths: Sequence[Path],
    sentencepiece_path: Path,
    metadata: ModelMetadata,
) -> None:
    """Write a model that unmodified fairseq loads as a `translation` task from `src` to `tgt`.

    A CTranslate2 conversion is added if the architecture allows one. `metadata.max_length` is lowered if
    the longest output would exceed the model's positional embeddings.
    """
    from ctranslate2.converters import FairseqConverter

    sentencepiece_copy, source_copy, target_copy = tokenizer.get_vocabulary_paths(output_directory)
    shutil.copyfile(sentencepiece_path, sentencepiece_copy)
    tokenizer.write_dictionary(source_copy, tokenizer.read_dictionary(dictionary_paths[0]))
    tokenizer.write_dictionary(target_copy, tokenizer.read_dictionary(dictionary_paths[-1]))
    task = {"data": ".", "source_lang": "src", "target_lang": "tgt", "left_pad_source": False}
    model = Namespace(**extract_architecture(args), **task)
    model.arch, model._name, model.task = "transformer", "transformer", "translation"
    config = fairseq_compat.build_config_groups(Namespace())
    state = {
        "args": None,
        "cfg": config | {"model": model, "task": {"_name": "translation", **task}},
        # fairseq never initializes these buffers, so they would make equal models differ.
        "model": {n: torch.zeros(1) if n.endswith("_float_tensor") else w for n, w in weights.items()},
        "optimizer_history": [{"criterion_name": "", "lr_scheduler_state": {}}],
        "extra_state": {},
    }
    with (output_directory / CHECKPOINT_FILENAME).open(
        "wb"
    ) as stream:  # with a path, PyTorch hides why a write failed
        torch.save(state, stream)
    if model_directory.is_ctranslate2_compatible(args):
        with contextlib.chdir(output_directory):  # fairseq would split a path that contains a colon
            FairseqConverter(CHECKPOINT_FILENAME, ".").convert(CTRANSLATE2_SUBDIRECTORY)
    limits = (getattr(args, f"max_{side}_positions", None) for side in ("source", "target"))
    max_length = model_directory.get_max_source_length(min(limit or DEFAULT_POSITIONS for limit in limits))
    replace(metadata, max_length=min(metadata.max_length, max_length)).write(output_directory)
