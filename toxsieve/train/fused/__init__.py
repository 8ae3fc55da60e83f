"""A faster, padding-free computation of the loss and gradients of fairseq's transformer, from its weights."""
