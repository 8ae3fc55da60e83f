"""Compile LaTeX with the real pdflatex."""

import re
import shutil
import subprocess

import pytest

requires_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
TWO_COLUMN_PREAMBLE = r"\documentclass[11pt,a4paper,twocolumn]{article}\usepackage[margin=2.5cm]{geometry}"
"""The text width and type size of an ACL paper."""


def compile_latex(path):
    """Compile `path`, assert that nothing exceeds the page, and return pdflatex's output."""
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", path.name]
    process = subprocess.run(command, cwd=path.parent, capture_output=True)
    output = process.stdout.decode(errors="replace")
    assert process.returncode == 0, output
    assert not re.search("Overfull|Float too large|Missing character", output), output
    return output


def compile_paper(directory, body):
    """Compile `body` in a two-column paper with no package for it, and return the number of each label."""
    source = rf"{TWO_COLUMN_PREAMBLE}\begin{{document}}Text.{body}\typeout{{END}}\end{{document}}"
    (directory / "paper.tex").write_text(source)
    assert "\nEND" in compile_latex(directory / "paper.tex")
    return dict(re.findall(r"\\newlabel\{(.*?)\}\{\{(\d+)\}", (directory / "paper.aux").read_text()))
