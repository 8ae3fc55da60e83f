"""Subword tokenization, corpus encoding, training with fairseq, and beam search."""
