"""Translation with Hugging Face sequence-to-sequence models: NLLB, M2M-100, Marian and T5."""
