"""Validation that input is plain text in its declared language."""
