"""Conversion of the settings to fairseq's arguments, through fairseq's own command-line parser."""

import argparse
from collections.abc import Mapping
from dataclasses import fields
from typing import NoReturn

from toxsieve.errors import UserError, format_suggestion
from toxsieve.train.checkpoints import DEFAULT_POSITIONS, extract_architecture, read_checkpoint
from toxsieve.train.model_directory import get_checkpoint_path, get_position_count, is_standard_transformer
from toxsieve.train.plugins.components import PLUGIN_NAME
from toxsieve.train.settings import ModelSettings, TrainSettings

# isort: split
# Importing `plugins` above makes fairseq importable.
from fairseq import options
from fairseq.dataclass.configs import FairseqConfig
from fairseq.models.transformer import base_architecture

_EQUIVALENT_SETTINGS = {
    **dict.fromkeys(("max_update", "max_epoch", "stop_time_hours", "patience"), "model.updates"),
    **dict.fromkeys(("max_tokens", "batch_size"), "model.batch_tokens"),
    **dict.fromkeys(("fp16", "bf16", "amp"), "train.precision"),
    **dict.fromkeys(("finetune_from_model", "restore_file"), "train.init"),
    "update_freq": "model.update_tokens",
    "seed": "seeds",
    "save_interval_updates": "train.checkpoint_seconds",
    "validate_interval_updates": "train.validations",
}
# The options of fairseq's training loop, which `TrainingLoop` replaces, and the few that it still uses.
_LOOP_GROUPS = ("common", "dataset", "distributed_training", "checkpoint", "ema")
_OTHER_LOOP_OPTIONS = (
    *("task", "arch", "use_bmuf", "force_anneal", "epoch2lr", "stop_min_lr", "skip_remainder_batch"),
    *("bpe", "tokenizer", "scoring"),
)
_USED_OPTIONS = {"user_dir", "empty_cache_freq", "fp16_init_scale", "fp16_scale_window", "min_loss_scale"}


def build_fairseq_arguments(model: ModelSettings, train: TrainSettings) -> argparse.Namespace:
    """Merge `model`, the architecture of `train.init` and `train.fairseq`, in increasing precedence.

    Raises:
        UserError: An option of `train.fairseq` is invalid or unsupported, or `train.init` is invalid.
    """
    overrides = {name.lstrip("-").replace("-", "_"): value for name, value in train.fairseq.items()}
    _reject_loop_options(overrides)
    defaults = _get_training_options(model)
    choices = {key: overrides.get(key, defaults[key]) for key in ("optimizer", "criterion", "lr_scheduler")}
    if "user_dir" in overrides:
        options.utils.import_user_module(argparse.Namespace(user_dir=overrides["user_dir"]))
    parser = options.get_training_parser(PLUGIN_NAME)
    parser.error = _raise_parser_error
    # This adds the options of the chosen components to `parser`. Defaults for other components are dropped.
    options.parse_args_and_arch(parser, _format_flags({"arch": PLUGIN_NAME, **choices}))
    actions = {flag[2:].replace("-", "_"): item for item in parser._actions for flag in item.option_strings}
    for name in overrides.keys() - actions.keys():
        raise UserError(f"train.fairseq.{name} is not a fairseq option.{format_suggestion(name, actions)}")
    values = {name: value for name, value in defaults.items() if name in actions}
    if train.init is None:
        values |= _get_architecture_options(model)
    for name, value in overrides.items():
        values.pop(actions[name].dest, None)
        values[name] = value
    switches = {name: str(value).lower() for name, value in values.items() if actions[name].nargs == 0}
    flags = _format_flags({name: value for name, value in values.items() if name not in switches})
    for name, state in sorted(switches.items()):
        if state not in ("true", "false"):
            raise UserError(f"Invalid value for train.fairseq.{name}: {state}. Expected true or false.")
        flags += [f"--{name.replace('_', '-')}"] if state == "true" else []
    args = parser.parse_args(flags)
    if train.init is not None:
        architecture = extract_architecture(read_checkpoint(get_checkpoint_path(train.init))[0])
        architecture.pop("relu_dropout", None)
        parsed = {actions[name].dest: getattr(args, actions[name].dest, False) for name in values}
        vars(args).update(architecture | parsed)
    base_architecture(args)
    position_count = max(DEFAULT_POSITIONS, get_position_count(model.max_length))
    args.max_source_positions = getattr(args, "max_source_positions", None) or position_count
    args.max_target_positions = getattr(args, "max_target_positions", None) or position_count
    if train.fused:
        _select_fused_components(args)
    return args


def _select_fused_components(args: argparse.Namespace) -> None:
    """Replace fairseq's optimizer and criterion by the fused ones, where they compute the same function."""
    if args.optimizer == "adam" and not (args.use_old_adam or args.fp16_adam_stats):
        args.optimizer = PLUGIN_NAME
    is_supported = args.criterion == "label_smoothed_cross_entropy" and is_standard_transformer(args)
    if is_supported and not (args.ignore_prefix_size or args.report_accuracy):
        args.criterion = PLUGIN_NAME


def _get_architecture_options(model: ModelSettings) -> dict[str, object]:
    shared = {"embed_dim": model.width, "ffn_embed_dim": model.feed_forward, "attention_heads": model.heads}
    shared["normalize_before"] = True
    return {
        **{f"{stack}_{name}": value for stack in ("encoder", "decoder") for name, value in shared.items()},
        "encoder_layers": model.encoder_layers,
        "decoder_layers": model.decoder_layers,
        "share_all_embeddings": True,
    }


def _get_training_options(model: ModelSettings) -> dict[str, object]:
    return {
        "arch": PLUGIN_NAME,
        "dropout": model.dropout,
        "attention_dropout": model.attention_dropout,
        "activation_dropout": model.activation_dropout,
        "criterion": "label_smoothed_cross_entropy",
        "label_smoothing": model.label_smoothing,
        "optimizer": "adam",
        "adam_betas": "(0.9, 0.98)",
        "lr": model.lr,
        "lr_scheduler": "polynomial_decay" if model.schedule == "linear" else "inverse_sqrt",
        "total_num_update": model.updates,
        "warmup_updates": model.warmup,
        "max_update": model.updates,
        # This backend behaves the same on gloo and NCCL, and allows ranks to have unequal batch counts.
        "ddp_backend": "legacy_ddp",
        "load_checkpoint_on_all_dp_ranks": True,
    }


def _format_flags(values: Mapping[str, object]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def _raise_parser_error(message: str) -> NoReturn:
    raise UserError(f"train.fairseq: {message}")


def _reject_loop_options(overrides: Mapping[str, object]) -> None:
    """Reject options that would be ignored, since arms must share their batches and their update count."""
    loop_options = {field.name for group in _LOOP_GROUPS for field in fields(getattr(FairseqConfig, group))}
    if overrides.get("lr_scheduler") == "reduce_lr_on_plateau":
        raise UserError("train.fairseq.lr_scheduler must be update-based: the training loop has no epochs.")
    for name in overrides:
        if setting_name := _EQUIVALENT_SETTINGS.get(name):
            raise UserError(f"train.fairseq.{name} is set by toxsieve. Use {setting_name}= instead.")
        if name in loop_options - _USED_OPTIONS or name in _OTHER_LOOP_OPTIONS:
            raise UserError(
                f"train.fairseq.{name} would have no effect: toxsieve manages data loading, ranks, logging "
                "and checkpoints. Options of the transformer, criterion, optimizer and scheduler do apply."
            )
