"""Cleaning, arms, the `filter` command's pipeline, and the stages that select training pairs."""
