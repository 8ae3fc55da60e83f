"""The `sweep` and `evaluate` experiments: settings, stage graphs, results, reports and human review."""
