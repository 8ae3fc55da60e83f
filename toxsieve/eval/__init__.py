"""Toxicity and quality metrics for translations, their confidence intervals, and cause analysis."""
