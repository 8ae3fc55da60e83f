"""Toxicity detection by word lists: loading, matching rules, the exact matcher and its prefilter."""
