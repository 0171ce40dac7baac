"""The heterophilous graphs of Platonov et al. (2023)."""

from __future__ import annotations

from suites.config.defaults import VERTEX_MODELS
from suites.config.protocols import tuned
from suites.config.suite import Suite, SuiteModel

PLATONOV = "Platonov et al. 2023, width 512"


def _model(layer: str, *figures: float) -> SuiteModel:
    """Return a row with its published scores, in the order of these data sets."""
    datasets = ("minesweeper", "tolokers", "roman-empire", "amazon-ratings", "questions")
    return SuiteModel(layer, published={PLATONOV: dict(zip(datasets, figures, strict=True))})


HETEROPHILY = Suite(
    {
        "residual": True,
        "norm": "layer",
        "activation": "gelu",
        "dropout": 0.2,
        "heads": 8,
        "optimiser": "adamw",
        "rate": 0.003,
        "epochs": 1000,
        "keep": "score",
    },
    {
        **VERTEX_MODELS,
        "gcn": _model("gcn", 89.75, 83.64, 73.69, 48.70, 76.09),
        "gat": _model("gat", 92.01, 83.70, 80.87, 49.09, 77.43),
        "sage": _model("sage", 93.51, 82.43, 85.74, 53.63, 76.44),
    },
    seeds=1,
    splits=10,
    variants={"wide": {"width": 512, "rate": 3e-5}},
    notes=(
        "The published figures are at width 512, with the best of 1 to 5 blocks. The default here "
        "is width 64 and 2 blocks, with the rate chosen on validation data.",
    ),
    tuned=tuned.HETEROPHILOUS,
    ranges={"depth": "2..15", "width": [32, 64, 128]},
)
