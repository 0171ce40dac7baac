"""Every script in reports/scripts still runs, at a small size."""

import dataclasses
import importlib
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from reports.scripts import ledger, sections
from reports.scripts.commands import Command
from reports.scripts.memory import Size
from suites.data import catalogue
from tests.suites import toys
from unified import Graph

ROOT = Path(__file__).parents[1]
MEMORY_SIZES = {
    "MORE_ARCS": (Size(300, 2_000), Size(300, 4_000)),
    "MORE_VERTICES": (Size(300, 600), Size(600, 600)),
    "BOTH": Size(400, 2_000),
    "SPARSE": Size(400, 2_000, 500),
    "SMALL": Size(100, 300),
    "FIRST_TRIAL": Size(100, 300),
    "FIRST_CHECK": Size(100, 300),
    "MODELS": ("gcn", "gat"),
}
REFUSAL = Command("run --models gnc", 1, status=2)
# Each script has its flags, the constants that are made smaller, and a piece of what it must say.
SCRIPTS = {
    "many_graphs": (
        "",
        {"COUNTS": (50,), "WARM_UP_COUNT": 20, "EPOCHS": 2},
        "| gine | 50 |",
    ),
    "coarsening": ("", {"VERTICES": 400, "PAIRS": 2_000}, "µs per arc"),
    "loading": ("--edges 2000", {}, "| Matrix Market, weights |"),
    "memory": ("", MEMORY_SIZES, "| gat | pyg |"),
    "overhead": (
        "--models gcn --epochs 2 --threads 1",
        {"VERTICES": 400, "PAIRS": 2_000},
        "| gcn | ",
    ),
    "ledger": ("", {}, "## Not yet reproduced"),
    "relations": ("", {"graphs": lambda: {"A": Graph.grid(3, 5)}}, "`gcn` | 1 |"),
    "commands": ("", {"COMMANDS": {"A refusal": REFUSAL}}, "| A refusal | "),
    "clustered": (
        "--experiments 1",
        {"REPEATS": {(1, 3): ""}},
        "| a plane | ",
    ),
    "simulate": ("--experiments 2", {"MODELS": (5,)}, "| a noisy best | "),
    "workers": (
        "--seeds 1 --epochs 1",
        {"SWEEP": "--suite digits --models gcn,fc --threads 1 --device cpu"},
        "losses in 2 of 2 trials",
    ),
}
# These start other processes, change how this one allocates, or need Linux.
SYSTEM = ("loading", "memory", "overhead", "workers")


def test_no_script_is_left_out():
    assert {path.stem for path in ROOT.glob("reports/scripts/*.py")} == {*SCRIPTS, "sections"}


def test_a_script_replaces_its_own_section_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Title\n\n## One\n\nold\n\n### Part\n\nold\n\n## Two\n\nkept\n")
    sections.write(page, "## One\n\nnew")
    sections.write(page, "## Three\n\nadded")
    assert page.read_text() == "# Title\n\n## One\n\nnew\n\n## Two\n\nkept\n\n## Three\n\nadded\n"


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.system) if name in SYSTEM else name for name in SCRIPTS],
)
def test_a_script_runs(name, tmp_path, monkeypatch):
    (flags, constants, expected), out = SCRIPTS[name], tmp_path / "page.md"
    script = importlib.import_module(f"reports.scripts.{name}")
    for constant, value in constants.items():
        monkeypatch.setattr(script, constant, value)
    monkeypatch.setattr(sys, "argv", [name, "--out", str(out), *flags.split()])
    script.main()
    assert expected in out.read_text("utf-8")


def test_the_ledger_is_current_and_has_every_published_figure():
    page = (ROOT / "reports/ledger.md").read_text("utf-8")
    assert page == ledger.page(ledger.read()), "run python -m reports.scripts.ledger"
    assert page.count("\n| `") == len(list(ledger.figures()))


def test_a_runs_scores_enter_the_ledger_as_they_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = dataclasses.replace(toys.communities(), name="photo")
    words = ["--datasets", "photo", "--models", "gat", "--data-dir", "."]
    with mock.patch.object(catalogue, "load", return_value=data):
        score = 100 * toys.run(*words).test_score[0]
    (line,) = ledger.measured(Path("out"), 1, "abc")
    assert line["mean"] == pytest.approx(score, abs=1e-4)
    assert line["command"].endswith("--no-tracking --datasets photo --models gat")
    page = ledger.page(pd.DataFrame([line]).fillna(""))
    assert f"| 96.60 | {score:.2f} | {score - 96.6:+.2f} |".replace("-", "−") in page
