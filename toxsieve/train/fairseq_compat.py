"""Patches that adapt fairseq 0.12.2 to current Python, PyTorch and Hydra. Its files are not edited."""

import argparse
import ast
import collections
import dataclasses
import functools
import logging
import sys
import types
import typing
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch

from toxsieve.errors import UserError
from toxsieve.train.fairseq_install import FAIRSEQ_VERSION, ensure_fairseq


@functools.cache
def import_fairseq() -> None:
    """Install, patch and import fairseq, so that later `import fairseq` statements work.

    Raises:
        UserError: It cannot be installed, or another version is already imported.
    """
    sys.path.insert(0, str(ensure_fairseq()))
    with (
        _patch_dataclasses(),
        # fairseq compiles a few helpers with `torch.jit.script`, which PyTorch has removed. They run eagerly.
        mock.patch.object(torch.jit, "script", lambda function: function, create=True),
        _preserve_logging_config(),
        warnings.catch_warnings(action="ignore"),
    ):
        import fairseq
    if (version := fairseq.__version__) != FAIRSEQ_VERSION:
        raise UserError(f"fairseq {version} is already imported, but toxsieve requires {FAIRSEQ_VERSION}.")
    warnings.filterwarnings("ignore", module=r"fairseq\.")
    warnings.filterwarnings("ignore", message="Support for mismatched key_padding_mask")
    _register_safe_globals()
    fairseq.utils.eval = _evaluate_literal


@contextmanager
def _patch_dataclasses() -> Iterator[None]:
    """Make fairseq's configs hashable: they are used as field defaults, which must be since Python 3.11."""
    original_decorator = dataclasses.dataclass

    def make_hashable_dataclass(cls: type | None = None, /, **options: bool) -> object:
        if cls is None:
            return functools.partial(make_hashable_dataclass, **options)
        result: Any = original_decorator(cls, **options)
        if result.__module__.startswith("fairseq.") and result.__hash__ is None:
            result.__hash__ = object.__hash__
        # fairseq cannot parse Python 3.14's string form of Optional[X]. It builds argument parsers during
        # its import, so this is the earliest point at which its type interpreter can be replaced.
        if hasattr(module := sys.modules.get("fairseq.dataclass.utils"), "gen_parser_from_dataclass"):
            module.interpret_dc_type = _unwrap_optional  # type: ignore[union-attr]
        return result

    # fairseq also imports `_MISSING_TYPE`, which Python 3.15 has removed.
    with mock.patch.multiple(
        dataclasses, dataclass=make_hashable_dataclass, _MISSING_TYPE=type(dataclasses.MISSING), create=True
    ):
        yield


@contextmanager
def _preserve_logging_config() -> Iterator[None]:
    """Importing fairseq redirects all logging to stdout, unless the root logger already has a handler."""
    logging.getLogger("fairseq").setLevel(logging.WARNING)
    logging.getLogger("fairseq.tasks.text_to_speech").disabled = True
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _unwrap_optional(hint: object) -> object:
    if typing.get_origin(hint) in (typing.Union, types.UnionType) and type(None) in typing.get_args(hint):
        return typing.get_args(hint)[0]
    return str if hint is Any else hint


def _register_safe_globals() -> None:
    """Allow the data-only classes of fairseq's checkpoints, so that `weights_only` can stay enabled."""
    from fairseq.logging import meters

    meter_types = [meters.AverageMeter, meters.TimeMeter, meters.StopwatchMeter]
    scalar_constructor = np.float64().__reduce__()[0]
    safe_globals: list[object] = [argparse.Namespace, collections.defaultdict, *meter_types]
    safe_globals += [(meter_type, f"fairseq.meters.{meter_type.__name__}") for meter_type in meter_types]
    safe_globals += [np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType, np.dtypes.Int64DType]
    safe_globals += [scalar_constructor, (scalar_constructor, "numpy.core.multiarray.scalar")]
    torch.serialization.add_safe_globals(safe_globals)


def _evaluate_literal(text: str) -> object:
    """Replace `eval`, which fairseq calls on model options that may come from an untrusted checkpoint."""
    try:
        return ast.literal_eval(text.strip())
    except (SyntaxError, ValueError, TypeError):
        raise UserError(f"The model has the option {text[:80]!r}, which could run code.") from None


def remove_encoder_fast_path(model: torch.nn.Module) -> None:
    """Remove the encoder's BetterTransformer path, which PyTorch no longer takes, and its weight copies."""
    for layer in model.encoder.layers.children():
        layer = getattr(layer, "module", layer)
        for name, _ in list(layer.named_parameters(recurse=False)):
            delattr(layer, name)
        layer.can_use_fastpath = False
        layer._load_from_state_dict = types.MethodType(torch.nn.Module._load_from_state_dict, layer)


def remove_fast_path_weights(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Return a fairseq state dict without the weights that `remove_encoder_fast_path` removes."""
    suffixes = tuple(f".{n}_{k}" for n in ("in_proj", "out_proj", "fc1", "fc2") for k in ("weight", "bias"))
    return {
        name: value
        for name, value in weights.items()
        if not (name.startswith("encoder.layers.") and name.count(".") == 3 and name.endswith(suffixes))
    }


def build_config_groups(args: argparse.Namespace) -> dict[str, object]:
    """Return the groups of `FairseqConfig`, without Hydra. Those chosen from a registry are None."""
    from fairseq.dataclass.configs import FairseqConfig

    defaults = {field.name: field.default for field in dataclasses.fields(FairseqConfig)}
    return {
        name: build_config_group(default, args) if dataclasses.is_dataclass(default) else default
        for name, default in defaults.items()
    }


def build_config_group(defaults: Any, args: argparse.Namespace) -> dict[str, object]:
    """Return the fields of the dataclass instance `defaults`, overridden by `args`, with enums as strings."""
    values = {f.name: getattr(args, f.name, getattr(defaults, f.name)) for f in dataclasses.fields(defaults)}
    return {name: getattr(value, "value", value) for name, value in values.items()}
