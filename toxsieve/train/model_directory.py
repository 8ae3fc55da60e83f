"""What is known of a model without loading it: its files, length limits and supported architectures.

This module imports neither PyTorch nor fairseq.
"""

import json
from argparse import Namespace
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from toxsieve.core import filesystem
from toxsieve.core.records import Stored, from_record, get_declarations, to_record
from toxsieve.errors import UserError
from toxsieve.train.tokenizer import get_vocabulary_paths

CHECKPOINT_FILENAME, CTRANSLATE2_SUBDIRECTORY = "checkpoint.pt", "ctranslate2"
_METADATA_FILENAME, _CURVE_FILENAME = "model.json", "curve.jsonl"
_FORMAT_VERSION = 1
_MAX_LENGTH_RATIO, _EXTRA_OUTPUT_TOKENS = 2, 10
RESERVED_POSITIONS = 2
"""The positions that a sequence needs beyond its tokens, for the start and end symbols."""
_RARE_OPTIONS = (
    *("adaptive_input", "adaptive_softmax_cutoff", "base_layers", "checkpoint_activations"),
    *("cross_self_attention", "no_cross_attention", "no_token_positional_embeddings", "offload_activations"),
    *("quant_noise_pq", "quant_noise_scalar", "scale_attn", "scale_fc", "scale_heads", "scale_resids"),
    *("encoder_xformers_att_config", "decoder_xformers_att_config"),
)
_CTRANSLATE2_ACTIVATIONS = ("relu", "gelu", "gelu_accurate", "gelu_fast", "swish")


def get_max_output_length(source_length: int, max_ratio: float = _MAX_LENGTH_RATIO) -> int:
    """Return the maximum number of tokens in the translation of `source_length` tokens, without EOS."""
    return int(max_ratio * source_length) + _EXTRA_OUTPUT_TOKENS


def get_position_count(source_length: int) -> int:
    """Return how many positional embeddings the longest output of `source_length` tokens requires."""
    return get_max_output_length(source_length) + RESERVED_POSITIONS


def get_max_source_length(position_count: int) -> int:
    """Return the longest source for `position_count` positions: the inverse of `get_position_count`."""
    return (position_count - get_position_count(0)) // _MAX_LENGTH_RATIO


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """The description of a model. An imported checkpoint has only `max_length`."""

    max_length: Annotated[int, Stored("max_length")]
    """The maximum number of tokens in a source that is translated without splitting."""
    model_settings: Annotated[Mapping[str, Any] | None, Stored("model", omit_if=None)] = None
    """The `ModelSettings` of the training run, by key."""
    fairseq_options: Annotated[Mapping[str, object] | None, Stored("fairseq", omit_if=None)] = None
    fine_tuned: Annotated[bool | None, Stored("fine_tuned", omit_if=None)] = None
    seed: Annotated[int | None, Stored("seed", omit_if=None)] = None
    precision: Annotated[str | None, Stored("precision", omit_if=None)] = None
    device: Annotated[str | None, Stored("device", omit_if=None)] = None
    world_size: Annotated[int | None, Stored("ranks", omit_if=None)] = None
    search: Annotated[Mapping[str, float] | None, Stored("decode", omit_if=None)] = None
    """The beam search parameters of the sweep that exported the model, by key."""

    @property
    def training_max_length(self) -> int | None:
        """`model.max_length` as applied in training. Fine-tuning lowers it to fit the initial model."""
        return self.model_settings["max_length"] if self.model_settings else None

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the metadata, ignoring unknown keys.

        Raises:
            UserError: The file is corrupt, or has a newer format.
        """
        record = filesystem.read_versioned_json(path := directory / _METADATA_FILENAME, _FORMAT_VERSION)
        known_keys = {stored.name for stored in get_declarations(ModelMetadata).values()}
        with filesystem.wrap_corruption_errors(path):
            return from_record(cls, {key: value for key, value in record.items() if key in known_keys})

    def write(self, directory: Path) -> None:
        """Replace the file atomically, so that other hard links to it keep their content."""
        filesystem.write_json(directory / _METADATA_FILENAME, {"format": _FORMAT_VERSION, **to_record(self)})


def is_model_directory(path: Path) -> bool:
    return (path / _METADATA_FILENAME).is_file()


def validate_model_directory(directory: Path) -> ModelMetadata:
    """Check that the directory has all the files of a model, and return its metadata.

    Raises:
        UserError: A file is missing, or the metadata is corrupt or has a newer format.
    """
    if not is_model_directory(directory):
        raise UserError(f"{directory} is not a toxsieve model: it has no {_METADATA_FILENAME}.")
    metadata = ModelMetadata.read(directory)
    for path in (directory / CHECKPOINT_FILENAME, *get_vocabulary_paths(directory)):
        if not path.is_file():
            raise UserError(f"The model {directory} lacks {path.name}.")
    return metadata


def get_checkpoint_path(init: Path) -> Path:
    """Return the checkpoint of `train.init`, which is a checkpoint file or a model directory."""
    return init / CHECKPOINT_FILENAME if init.is_dir() else init


class CurvePoint(NamedTuple):
    """A point of the training curve. Losses are in bits per token, with label smoothing."""

    update: Annotated[int, Stored("update")]
    loss: Annotated[float, Stored("loss")]
    """The mean training loss since the previous point."""
    validation_loss: Annotated[float | None, Stored("valid_loss")]


def read_training_curve(directory: Path) -> list[CurvePoint]:
    """Return the training curve, or an empty list if the directory has none.

    Raises:
        UserError: The file is corrupt.
    """
    with filesystem.wrap_corruption_errors(directory / _CURVE_FILENAME) as path:
        lines = filesystem.read_utf8_lines(path) if path.exists() else []
        return [from_record(CurvePoint, json.loads(line)) for line in lines]


def write_training_curve(directory: Path, curve: Iterable[CurvePoint]) -> None:
    filesystem.write_lines(directory / _CURVE_FILENAME, (json.dumps(to_record(point)) for point in curve))


def is_standard_transformer(args: Namespace) -> bool:
    """Return whether the fused layers and `BeamSearch` support the architecture with these options."""
    widths = {args.encoder_embed_dim, args.decoder_embed_dim, args.decoder_input_dim, args.decoder_output_dim}
    return len(set(map(int, widths))) == 1 and not any(getattr(args, key, None) for key in _RARE_OPTIONS)


def is_ctranslate2_compatible(args: Namespace) -> bool:
    return (
        is_standard_transformer(args)
        and args.activation_fn in _CTRANSLATE2_ACTIVATIONS
        and args.encoder_attention_heads == args.decoder_attention_heads
        and args.encoder_normalize_before == args.decoder_normalize_before
        and not getattr(args, "no_decoder_final_norm", False)
    )
