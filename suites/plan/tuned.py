"""The recipe "tuned": strong settings for each layer and data set, and where each came from."""

from __future__ import annotations

from typing import Any, NamedTuple

from suites.config.experiments import Experiment
from suites.config.suite import Suite
from suites.core.notes import Note

TUNED = "tuned"
LUO = "Luo et al. 2024"
# See reports/fair.
SEARCHED = "our search of 12 trials"
# The layer whose settings serve a layer that has none.
DONOR = "gcn"
# What every tuned network has. The others are the defaults of `Recipe`, and not the suite's.
SKELETON = {"block": "classic", "raw_features": True, "heads": 1, "keep": "score"}


class Tuned(NamedTuple):
    """A layer's settings on a data set. Another layer can inherit `skeleton`, but not `own`.

    `figure` is the source's score, where that is on our splits.
    """

    source: str
    skeleton: dict[str, Any]
    own: dict[str, Any] = {}
    figure: float | None = None


def _on_citations(
    depth: int, width: int, decay: float, dropout: float, **more: Any
) -> dict[str, Any]:
    sizes = {"depth": depth, "width": width, "epochs": 500}
    return sizes | {"rate": 0.001, "weight_decay": decay, "dropout": dropout} | more


def _on_minesweeper(depth: int) -> dict[str, Any]:
    sizes = {"depth": depth, "width": 64, "epochs": 2000}
    return sizes | {"rate": 0.01, "dropout": 0.2, "norm": "batch", "skip": True}


# Luo et al.'s graphs get loops, which GCN and GAT add by themselves.
_SAGE, _GAT = {"loops": True}, {"bias": False}
# By data set and layer. Luo et al.'s figures on the citation graphs are from another split than
# ours, and so are left out.
SETTINGS = {
    "cora": {
        "gcn": Tuned(LUO, _on_citations(3, 512, 5e-4, 0.7)),
        "sage": Tuned(LUO, _on_citations(3, 256, 5e-4, 0.7), _SAGE),
        "gat": Tuned(LUO, _on_citations(3, 512, 5e-4, 0.2, skip=True), _GAT),
        "linear": Tuned(SEARCHED, _on_citations(2, 256, 5e-4, 0.7, skip=True, rate=0.012)),
        "chebnet": Tuned(SEARCHED, _on_citations(3, 512, 5e-4, 0.7), {"terms": 3}),
        "tagcn": Tuned(SEARCHED, _on_citations(3, 512, 5e-4, 0.7), {"hops": 2}),
    },
    "citeseer": {
        "gcn": Tuned(LUO, _on_citations(2, 512, 0.01, 0.5)),
        "sage": Tuned(LUO, _on_citations(3, 512, 0.01, 0.2), _SAGE),
        "gat": Tuned(LUO, _on_citations(3, 256, 0.01, 0.5, skip=True), _GAT),
        "linear": Tuned(SEARCHED, _on_citations(1, 128, 0.01, 0.22, rate=0.0086)),
        "chebnet": Tuned(SEARCHED, _on_citations(2, 512, 0.01, 0.5), {"terms": 3}),
        "tagcn": Tuned(
            SEARCHED, _on_citations(2, 256, 0.01, 0.7, skip=True, rate=0.012), {"hops": 3}
        ),
    },
    "minesweeper": {
        "gcn": Tuned(LUO, _on_minesweeper(12), figure=97.86),
        "sage": Tuned(LUO, _on_minesweeper(15), _SAGE, 97.77),
        "gat": Tuned(LUO, _on_minesweeper(15), _GAT, 97.73),
    },
}


def lookup(layer: str, dataset: str, like: str) -> Tuned:
    """Return a layer's settings, or else GCN's skeleton on this data set or on `like`."""
    if layer in SETTINGS.get(dataset, {}):
        return SETTINGS[dataset][layer]
    if dataset in SETTINGS:
        return Tuned("GCN's skeleton", SETTINGS[dataset][DONOR].skeleton)
    return Tuned(f"GCN's skeleton on {like}", SETTINGS[like][DONOR].skeleton)


def borrowing_notes(experiment: Experiment, suite: Suite, dataset: str) -> list[Note]:
    """Note that a data set with no tuned settings borrows those of another."""
    if TUNED not in experiment.recipe or dataset in SETTINGS:
        return []
    text = (
        f"no settings were tuned for it, so every row has GCN's on {suite.tuned_like}: "
        "--search N tunes them here"
    )
    return [Note("borrowed_settings", text)]


def suite_notes(experiment: Experiment, suite: Suite) -> list[Note]:
    """Return a suite's notes, unless only "tuned" runs: they are about the suite's own recipes."""
    return [] if experiment.recipe == [TUNED] else [Note("suite", text) for text in suite.notes]
