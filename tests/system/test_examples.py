"""The example study runs as a user would run it, but on less data and for fewer epochs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.suites.reporting.typesetting import needs_latex, typeset

pytestmark = [pytest.mark.system, pytest.mark.needs("igraph")]

EXAMPLES = Path(__file__).parents[2] / "examples"
FIGURES = ("sweep-depth", "sweep-label_rate", "sweep-edge_noise", "smoothing", "parameters", "time")
TABLES = ("data", "main", "ablations", "costs", "settings-1")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("runs"))


def assert_is_whole(results):
    assert set(pd.read_csv(results / "results.csv").status) == {"ok"}
    section = (results / "section.tex").read_text("utf-8")
    assert [name for name in FIGURES if f"figures/all-{name}.pdf" not in section] == []
    assert [name for name in TABLES if f"tables/{name}}}" not in section] == []
    assert "no-gate" not in (results / "tables/main.tex").read_text("utf-8")
    assert "no-gate has gate=False" in (results / "tables/ablations.tex").read_text("utf-8")


@needs_latex
def test_the_experiment_file_makes_a_section_that_the_paper_includes(folder):
    flags = "--config study.toml --out runs/study --datasets digits_500 --seeds 2 --epochs 6"
    command = [sys.executable, "-m", "suites.run", *flags.split(), "--no-tracking"]
    subprocess.run(command, cwd=folder, check=True)
    assert_is_whole(folder / "runs/study")
    typeset(folder / "paper.tex")


@pytest.mark.needs("nbclient", "ipykernel")
def test_the_notebook_runs_in_a_kernel(folder):
    import nbclient
    import nbformat

    notebook = nbformat.read(folder / "study.ipynb", 4)
    (parameters,) = (cell for cell in notebook.cells if cell.metadata.get("tags"))
    parameters.source += "\nDATA = 'digits_500'\nSETTINGS.update(seeds=2, epochs=6)"
    nbclient.NotebookClient(notebook, timeout=600).execute(cwd=folder)
    assert_is_whole(folder / "runs/notebook")
    table, figure = (cell.outputs[0].data for cell in notebook.cells[-3::2])
    assert "no-root" in table["text/plain"]
    assert "depth" in figure["image/svg+xml"]
