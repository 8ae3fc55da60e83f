"""Pretrained models: safe loading from Hugging Face, sentence embeddings and language identification."""
