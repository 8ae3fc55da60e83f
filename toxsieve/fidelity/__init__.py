"""The `fidelity` command: whether a translator preserves the toxicity of its source."""
