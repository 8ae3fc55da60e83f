"""The compiled operators of GPU training, and the gradient check that verifies them before use."""

import logging
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import Module

from toxsieve.train.fused.operators import EAGER, Operators, add_and_normalize

logger = logging.getLogger(__name__)

MAX_RELATIVE_ERROR = 0.1
"""The limit for each layer's gradient. In the paper's model, bf16 differs from float32 by 0.01 to 0.02."""


def build_compiled_operators(model: Module, dtype: torch.dtype) -> Operators:
    """Return each operator compiled if that supports `model` and the current device, and eager otherwise."""
    compiled = torch.compile(add_and_normalize)

    def add_and_normalize_dynamic(*arguments: object) -> tuple[Tensor, Tensor]:
        # The row count is the only dynamic dimension, so one compilation serves every pass.
        for argument in filter(torch.is_tensor, arguments):
            torch._dynamo.maybe_mark_dynamic(argument, 0)
        return compiled(*arguments)

    operators = Operators(add_and_normalize=add_and_normalize_dynamic)
    if dtype == torch.float32 or torch.cuda.get_device_capability()[0] < 8:
        return operators
    from toxsieve.train.kernels import attention, feed_forward

    layers = model.encoder.layers[0], model.decoder.layers[0]
    if all(layer.self_attn.head_dim in attention.HEAD_SIZES for layer in layers):
        operators = replace(operators, make_attention=attention.RangeAttention)
    shapes = [layer.fc1.weight.shape for layer in layers]
    if not any(size % feed_forward.COLUMNS or width % feed_forward.STEP for size, width in shapes):
        operators = replace(operators, apply_relu_feed_forward=feed_forward.apply_relu_feed_forward)
    return operators


def select_operators(model: Module, build: Callable[[], Operators], run_pass: Callable[[], object]) -> None:
    """Set `model.operators` to `build()` if its gradients match the eager ones. Otherwise log the reason.

    `run_pass` must set the gradients of `model` to those of one pass, always with the same seed.
    """
    model.operators = EAGER
    expected = _compute_gradients(model, run_pass)
    try:
        model.operators = build()
        for name, actual in _compute_gradients(model, run_pass).items():
            error = float((actual - expected[name]).norm() / expected[name].norm())
            if not error <= MAX_RELATIVE_ERROR:
                raise ArithmeticError(f"the gradient of {name} has a relative error of {error:.3g}")
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a compiler can raise any exception
        model.operators = EAGER
        reason = textwrap.shorten(str(error), 300)
        logger.warning("Training without compilation. %s: %s", type(error).__name__, reason)


def _compute_gradients(model: Module, run_pass: Callable[[], object]) -> dict[str, Tensor]:
    """Return the gradient of each layer, as one vector."""
    with _disable_kernel_dropout(model):
        run_pass()
    gradients: dict[str, list[Tensor]] = {}
    for name, weight in model.named_parameters():
        if weight.grad is not None:
            gradients.setdefault(".".join(name.split(".")[:3]), []).append(weight.grad.flatten())
    return {name: torch.cat(tensors) for name, tensors in gradients.items()}


@contextmanager
def _disable_kernel_dropout(model: Module) -> Iterator[None]:
    """Disable the dropout that Triton kernels apply, since their masks differ from PyTorch's.

    The rate is a runtime argument of the kernels, so the check still runs the same compiled code.
    """
    suffixes = ("attn.dropout_module", "activation_dropout_module")
    modules = [module for name, module in model.named_modules() if name.endswith(suffixes)]
    for module in modules:
        module.eval()
    try:
        yield
    finally:
        for module in modules:
            module.train()
