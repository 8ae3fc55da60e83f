"""Public datasets, evaluation sets and the synthetic demo corpus."""
