"""The packed layout of a forward pass: one row per token, with padding only inside attention."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from toxsieve.train.tokenizer import PAD

ROW_MULTIPLE = 32
"""The row count is a multiple of this, because BLAS libraries prepare a kernel for each new shape."""


class PackedArguments(TypedDict):
    """The arguments of `PackedRows`, as a dictionary that can be pinned and moved to the device."""

    table: Tensor
    slots: Tensor
    token_count: int


def pack_rows(batches: Sequence[np.ndarray], group_sizes: Sequence[int]) -> PackedArguments:
    """Pack one side of some padded batches.

    Padded attention operates on a grid of slots. Each line of the grid has a group of `group_sizes[i]`
    sentences of `batches[i]`, so that short sentences are not padded to the longest one of the pass.
    """
    tables, sentence_count, group_count = [], 0, 0
    for batch, group_size in zip(batches, group_sizes, strict=True):
        sentences, positions = np.nonzero(batch != PAD)
        groups, members = np.divmod(sentences, group_size)
        tokens, columns = batch[sentences, positions], members * batch.shape[1] + positions
        tables.append([tokens, positions, sentence_count + sentences, group_count + groups, columns])
        sentence_count += len(batch)
        group_count += -(-len(batch) // group_size)
    token_count = sum(len(tokens) for tokens, *_ in tables)
    filler = np.tile([[PAD], [0], [sentence_count], [0], [0]], ROW_MULTIPLE - token_count % ROW_MULTIPLE)
    table = np.concatenate([*tables, filler], axis=1)
    _, _, sentences, groups, columns = table[:, :token_count]
    slots = np.full((group_count, columns.max() + 1), token_count)
    slots[groups, columns] = np.arange(token_count)
    return {"table": torch.from_numpy(table), "slots": torch.from_numpy(slots), "token_count": token_count}


def map_tensors(function: Callable[[Tensor], Tensor], nested: object) -> Any:
    """Return a copy of the nested dictionary with `function` applied to each tensor."""
    if isinstance(nested, dict):
        return {name: map_tensors(function, value) for name, value in nested.items()}
    return function(nested) if torch.is_tensor(nested) else nested


class PackedRows:
    """One side of a pass, on the device.

    The first `token_count` rows are tokens. At least one filler row follows. The filler rows count as one
    more sentence, and get no gradient.

    Attributes:
        tokens, positions, sentences: The token ID, position and sentence index of each row.
        slots: The row index of each slot, or `token_count` for padding.
    """

    def __init__(self, table: Tensor, slots: Tensor, token_count: int) -> None:
        self.tokens, self.positions, self.sentences, self._groups, self._columns = table
        self.slots, self.token_count = slots, token_count
        self._index_cache: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def scatter_heads(self, rows: Tensor, projection_count: int, head_count: int) -> Tensor:
        """Reshape (rows, projections * heads * size) to (projections, groups, heads, slots, size)."""
        to_slots, to_rows = self._get_indices(projection_count, head_count)
        valid_count = self.token_count * projection_count * head_count
        gathered = _Gather.apply(rows.view(len(to_rows), -1), to_slots, to_rows, valid_count)
        return gathered.view(projection_count, len(self.slots), head_count, self.slots.size(1), -1)

    def gather_heads(self, padded: Tensor) -> Tensor:
        """Reshape (groups, heads, slots, size) to (rows, heads * size)."""
        to_slots, to_rows = self._get_indices(1, padded.size(1))
        gathered = _Gather.apply(padded.reshape(len(to_slots), -1), to_rows, to_slots, len(to_slots))
        return gathered.view(len(self.tokens), -1)

    def _get_indices(self, projection_count: int, head_count: int) -> tuple[Tensor, Tensor]:
        """Return the gather indices from rows to slots, and from slots to rows."""
        if (key := (projection_count, head_count)) not in self._index_cache:
            group_count, length = self.slots.shape
            projections = torch.arange(projection_count, device=self.slots.device)[:, None]
            heads = torch.arange(head_count, device=self.slots.device)
            row_starts = self.slots[:, None] * (projection_count * head_count)
            to_slots = row_starts + (projections * head_count + heads)[:, None, :, None]
            slot_starts = self._groups * (head_count * length) + self._columns
            to_rows = slot_starts[:, None, None] + (projections * group_count * head_count + heads) * length
            self._index_cache[key] = to_slots.flatten(), to_rows.flatten()
        return self._index_cache[key]


class _Gather(torch.autograd.Function):
    """A gather whose backward pass is also a gather: each token has one slot, and padding has no gradient."""

    @staticmethod
    def forward(ctx: FunctionCtx, values: Tensor, indices: Tensor, inverse: Tensor, count: int) -> Tensor:
        ctx.inverse, ctx.valid_count = inverse, count
        return values.index_select(0, indices)

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        input_gradient = gradient.index_select(0, ctx.inverse)
        input_gradient[ctx.valid_count :] = 0
        return input_gradient, None, None, None
