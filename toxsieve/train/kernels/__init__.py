"""Triton kernels for 16-bit training on a GPU. `toxsieve.train.compilation` verifies them before use."""
