"""Compiling a paper as its author would."""

import re
import shutil
import subprocess

import pytest

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def typeset(source):
    """Fail on an error, a missing reference, or anything that runs off the page."""
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", source.name]
    cites = r"\bibliography" in source.read_text("utf-8")
    for command in [latex, ["bibtex", source.stem], latex, latex] if cites else [latex, latex]:
        done = subprocess.run(
            command, cwd=source.parent, capture_output=True, text=True, errors="replace"
        )
        assert done.returncode == 0, done.stdout
        assert "Warning--" not in done.stdout
    assert re.findall(".*(?:Overfull|too large|undefined|multiply).*", done.stdout) == []
