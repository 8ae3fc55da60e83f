"""Rendering primitives that all reports share: tables, number formats, plots, HTML and review sheets."""
