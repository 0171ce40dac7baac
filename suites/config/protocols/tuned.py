"""The recipe "tuned" on vertices, and where each layer's settings came from."""

from __future__ import annotations

from typing import Any

from suites.config.suite import Settings, Tuned

LUO = "Luo et al. 2024"
SEARCHED = "our search of 12 trials"
_CLASSIC = {"block": "classic", "raw_features": True, "heads": 1, "keep": "score"}


def _on_citations(depth: int, width: int, decay: float, dropout: float, **more: Any) -> Settings:
    sizes = {"depth": depth, "width": width, "epochs": 500}
    return _CLASSIC | sizes | {"rate": 0.001, "weight_decay": decay, "dropout": dropout} | more


def _on_minesweeper(depth: int) -> Settings:
    sizes = {"depth": depth, "width": 64, "epochs": 2000}
    return _CLASSIC | sizes | {"rate": 0.01, "dropout": 0.2, "norm": "batch", "skip": True}


# Luo et al.'s graphs get loops, which GCN and GAT add by themselves.
_SAGE, _GAT = {"loops": True}, {"bias": False}
OF_LAYER: dict[str, Settings] = {"sage": _SAGE, "gat": _GAT}
# By data set and layer: see reports/recipes.md. Luo et al.'s figures on the citation graphs are
# from another split than ours, and so are left out.
CITATION = {
    "cora": {
        "gcn": Tuned(LUO, _on_citations(3, 512, 5e-4, 0.7)),
        "linear": Tuned(SEARCHED, _on_citations(2, 256, 5e-4, 0.7, skip=True, rate=0.012)),
        "sage": Tuned(LUO, _on_citations(3, 256, 5e-4, 0.7), _SAGE, paper_wins=True),
        "gat": Tuned(LUO, _on_citations(3, 512, 5e-4, 0.2, skip=True), _GAT, paper_wins=True),
        "chebnet": Tuned(SEARCHED, _on_citations(3, 512, 5e-4, 0.7), {"terms": 3}, paper_wins=True),
        "tagcn": Tuned(SEARCHED, _on_citations(3, 512, 5e-4, 0.7), {"hops": 2}, paper_wins=True),
    },
    "citeseer": {
        "gcn": Tuned(LUO, _on_citations(2, 512, 0.01, 0.5), paper_wins=True),
        "sage": Tuned(LUO, _on_citations(3, 512, 0.01, 0.2), _SAGE, paper_wins=True),
        "gat": Tuned(LUO, _on_citations(3, 256, 0.01, 0.5, skip=True), _GAT, paper_wins=True),
        "linear": Tuned(SEARCHED, _on_citations(1, 128, 0.01, 0.22, rate=0.0086)),
        "chebnet": Tuned(SEARCHED, _on_citations(2, 512, 0.01, 0.5), {"terms": 3}),
        "tagcn": Tuned(
            SEARCHED, _on_citations(2, 256, 0.01, 0.7, skip=True, rate=0.012), {"hops": 3}
        ),
    },
}
HETEROPHILOUS = {
    "minesweeper": {
        "gcn": Tuned(LUO, _on_minesweeper(12), figure=97.86),
        "sage": Tuned(LUO, _on_minesweeper(15), _SAGE, 97.77),
        "gat": Tuned(LUO, _on_minesweeper(15), _GAT, 97.73),
    },
}
