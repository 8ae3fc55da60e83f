"""The `explain` command: attribute a model's added toxicity to source words with ALTI+."""
