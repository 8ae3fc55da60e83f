"""The data loader: splits a rank's batches into forward passes, and prefetches them one update ahead.

A forward pass is a micro-batch of gradient accumulation. Its size never changes the pairs of an update.
"""

import logging
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from toxsieve.errors import UserError
from toxsieve.train.dataset import BatchSource, PaddedBatch, select_rank_batches
from toxsieve.train.fused.loss import LOGITS_PER_ROW
from toxsieve.train.fused.packing import map_tensors, pack_rows
from toxsieve.train.tokenizer import EOS, PAD

logger = logging.getLogger(__name__)

_MEMORY_FRACTION = 0.85
_BYTES_PER_WEIGHT = 24
"""The float32 weight, gradient and two moments, the 16-bit copies, and the all-reduce buffer."""

type Sample = dict[str, Any]
"""The input of one forward pass. As everywhere in fairseq, the criterion determines its keys."""


def make_packed_sample(batches: Sequence[PaddedBatch]) -> Sample:
    """Pack any number of batches into one input of the fused criterion."""
    sources, targets = zip(*batches, strict=True)
    widths = np.array([[side.shape[1] for side in batch] for batch in batches])
    group_sizes = (widths.max(0) // widths).min(1)
    labels = np.concatenate([target[target != PAD] for target in targets])
    return {
        "source": pack_rows(sources, group_sizes),
        "decoder_input": pack_rows([_shift_right(target) for target in targets], group_sizes),
        "target": torch.from_numpy(labels),
        "ntokens": len(labels),
        "nsentences": sum(map(len, targets)),
    }


def make_padded_sample(batches: Sequence[PaddedBatch]) -> Sample:
    """Return a single batch in the format of fairseq's translation task, but with right-padded sources."""
    [(source, target)] = batches
    lengths, decoder_input = (source != PAD).sum(1), _shift_right(target)
    inputs = {"src_tokens": source, "src_lengths": lengths, "prev_output_tokens": decoder_input}
    return {
        "net_input": {name: torch.from_numpy(value) for name, value in inputs.items()},
        "target": torch.from_numpy(target),
        "ntokens": int((target != PAD).sum()),
        "nsentences": len(target),
    }


def _shift_right(target: np.ndarray) -> np.ndarray:
    shifted = np.roll(target, 1, axis=1)
    shifted[:, 0] = EOS
    shifted[target == PAD] = PAD
    return shifted


def count_tokens(batch: PaddedBatch) -> int:
    """Return the padded size of the larger side, which is what `model.batch_tokens` limits."""
    return max(side.size for side in batch)


def split_into_passes(
    batches: Sequence[PaddedBatch], token_limit: int, merge: bool = True
) -> list[list[PaddedBatch]]:
    """Divide `batches`, in order, into passes of at most `token_limit` tokens or of one pair.

    With `merge`, a pass has as many batches as fit. Without it, a pass has one batch.
    """
    passes: list[list[PaddedBatch]] = []
    free_tokens = 0
    for chunk in (chunk for batch in batches for chunk in _split_batch(batch, token_limit)):
        if not merge or count_tokens(chunk) > free_tokens:
            passes.append([])
            free_tokens = token_limit
        passes[-1].append(chunk)
        free_tokens -= count_tokens(chunk)
    return passes


def _split_batch(batch: PaddedBatch, token_limit: int) -> Iterator[PaddedBatch]:
    source, target = batch
    pair_count = max(1, token_limit * len(source) // count_tokens(batch))
    for start in range(0, len(source), pair_count):
        yield source[start : start + pair_count], target[start : start + pair_count]


def estimate_pass_tokens(model: torch.nn.Module, dtype: torch.dtype, memory_bytes: int) -> int:
    """Return how many tokens per side fit in one pass of the fused layers, with `memory_bytes` of memory."""
    saved_activations, max_hidden_size = 0, 0
    # `tensor_count` is how many tensors of the model's width a layer saves for the backward pass.
    for stack, tensor_count in ((model.encoder, 12), (model.decoder, 20)):
        for layer in stack.layers.children():
            hidden_size, width = layer.fc1.weight.shape
            hidden_count = 1 if layer.activation_fn is torch.nn.functional.relu else 3
            saved_activations += tensor_count * width + hidden_count * hidden_size
            max_hidden_size = max(max_hidden_size, hidden_size)
    token_bytes = dtype.itemsize * (saved_activations + 3 * max_hidden_size) + 8 * LOGITS_PER_ROW
    weight_bytes = _BYTES_PER_WEIGHT * sum(weight.numel() for weight in model.parameters())
    return max(1, int(_MEMORY_FRACTION * memory_bytes - weight_bytes) // token_bytes)


class RankUpdate(NamedTuple):
    """One rank's shard of an update."""

    passes: list[list[PaddedBatch]]
    samples: list[Sample]
    """The input of each pass."""


@dataclass
class UpdateLoader:
    token_limit: int
    """The maximum number of padded tokens on each side of a pass."""
    packed: bool
    """Whether the samples are for the fused criterion, which takes several batches in a pass."""
    device: torch.device
    rank: int = 0
    world_size: int = 1

    def load_update(self, corpus: BatchSource, batches: Sequence[np.ndarray]) -> RankUpdate:
        """Load this rank's shard of `batches`, which are the pair indices of all ranks."""
        shard = select_rank_batches(batches, self.rank, self.world_size)
        return self._build_update([corpus.get_padded_batch(indices) for indices in shard])

    def prefetch_updates(
        self, corpus: BatchSource, updates: Iterator[tuple[int, list[np.ndarray]]]
    ) -> Generator[tuple[int, RankUpdate], None, None]:
        """Load each item of `BatchSampler.iterate_updates` in a thread, during the previous update."""

        def load_next_update() -> tuple[int, RankUpdate]:
            position, batches = next(updates)
            return position, self.load_update(corpus, batches)

        with ThreadPoolExecutor(1) as executor:
            if self.device.type == "cuda":  # otherwise pinning opens a context on GPU 0 from every rank
                executor.submit(torch.cuda.set_device, torch.cuda.current_device())
            future = executor.submit(load_next_update)
            while True:
                loaded, future = future.result(), executor.submit(load_next_update)
                yield loaded

    def halve_passes(self, update: RankUpdate) -> RankUpdate:
        """Rebuild `update`, which ran out of memory, and build all later ones, with passes of half the size.

        Raises:
            UserError: Each pass already has a single pair.
        """
        batches = [batch for pass_batches in update.passes for batch in pass_batches]
        if sum(len(source) for source, _ in batches) == len(update.passes):
            raise UserError(
                "The GPU ran out of memory with one pair in a pass. Use a smaller model or vocabulary, "
                "lower model.max_length, or stop the other processes on this GPU."
            )
        max_pass_tokens = max(sum(map(count_tokens, pass_batches)) for pass_batches in update.passes)
        self.token_limit = min(self.token_limit, max_pass_tokens // 2)
        logger.warning("Out of GPU memory. Continuing with passes of at most %d tokens.", self.token_limit)
        return self._build_update(batches)

    def _build_update(self, batches: Sequence[PaddedBatch]) -> RankUpdate:
        passes = split_into_passes(batches, self.token_limit, merge=self.packed)
        samples = list(map(make_packed_sample if self.packed else make_padded_sample, passes))
        if self.device.type == "cuda":
            samples = [map_tensors(torch.Tensor.pin_memory, sample) for sample in samples]
        return RankUpdate(passes, samples)
