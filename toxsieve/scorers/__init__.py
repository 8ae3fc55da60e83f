"""Scorers: models, functions and commands that give each sentence or pair a number."""
