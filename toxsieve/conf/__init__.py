"""Hydra config groups, and the composition of a command line into typed settings."""
