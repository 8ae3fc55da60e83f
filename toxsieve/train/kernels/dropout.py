"""Dropout inside a kernel. The mask is a hash of the element's index, so it is never stored."""

import torch
import triton
import triton.language as tl


def draw_dropout_arguments(rate: float) -> tuple[int, int, float]:
    """Return the `seed` and `threshold` of `is_kept`, and the scale that preserves the mean."""
    # Drawn from the CPU generator, which the trainer seeds at each update. This avoids a device sync.
    seed = int(torch.randint(2**31, ())) if rate else 0
    return seed, round(rate * 2**24), 1 / (1 - rate)


@triton.jit
def is_kept(rows: tl.tensor, columns: tl.tensor, seed: tl.tensor, threshold: tl.tensor) -> tl.tensor:
    """Compare a 24-bit hash with `threshold`. `tl.rand` would take about eight times as many instructions."""
    x = (rows.to(tl.uint32) * 0x2C1B3C6D + seed.to(tl.uint32)) ^ (columns.to(tl.uint32) * 0x297A2D39)
    x = (x ^ (x >> 16)) * 0x21F0AAAD
    x = (x ^ (x >> 15)) * 0x735A2D97
    return (x >> 8).to(tl.int32) >= threshold
