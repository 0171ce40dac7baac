"""The TU collection, on the folds of Errica et al. (2020)."""

from __future__ import annotations

from suites.config.defaults import GRAPH, GRAPH_MODELS
from suites.config.suite import Suite, SuiteModel

ERRICA = "Errica et al. 2020"


def _tu_model(layer: str, *figures: float, source: str = ERRICA) -> SuiteModel:
    """Return a row with its published accuracies, in the order of these data sets."""
    datasets = ("nci1", "proteins", "imdb-binary", "enzymes")
    return SuiteModel(layer, published={source: dict(zip(datasets, figures, strict=False))})


# The pool was chosen on validation data: see reports/recipes.md.
TU = Suite(
    {**GRAPH, "depth": 4, "pool": "sum", "batch": 128, "rate": 0.01, "rate_decay": 0.95},
    {
        **GRAPH_MODELS,
        "fc": _tu_model("linear", 69.8, 75.8, 70.8, source=f"{ERRICA}, without edges"),
        "sage": _tu_model("sage", 76.0, 73.0, 68.8, 58.2),
        "gin": _tu_model("gin", 80.0, 73.3, 71.2, 59.6),
    },
    seeds=1,
    splits=10,
    notes=(
        "The published figures are accuracies, after a grid search in each fold and up to 1,000 "
        "epochs. Here one recipe serves every fold and model. The row fc has no edges.",
    ),
)
