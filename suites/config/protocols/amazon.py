"""The Amazon and Coauthor graphs, with the tuned classic networks of Luo et al. (2024)."""

from __future__ import annotations

from suites.config.defaults import VERTEX_MODELS
from suites.config.protocols.tuned import LUO, OF_LAYER
from suites.config.suite import Settings, Suite, SuiteModel, Tuned, plain_models

_SHARED: Settings = {
    "block": "classic",
    "depth": 3,
    "width": 64,
    "norm": "layer",
    "skip": True,
    "heads": 1,
    "rate": 0.001,
    "keep": "score",
}
_AMAZON = _SHARED | {"epochs": 1000, "weight_decay": 5e-5}
_COAUTHOR = _SHARED | {"epochs": 1500, "weight_decay": 5e-4}
_KEYS = ("depth", "width", "norm", "skip", "dropout")


def _suite(name: str, base: Settings, **rows: tuple[float, int, int, str, bool, float]) -> Suite:
    """Return one data set's suite. Each row has its published accuracy, and then the `_KEYS`."""
    models, tuned = VERTEX_MODELS | plain_models("propagation"), {}
    for layer, (figure, *values) in rows.items():
        skeleton, own = dict(zip(_KEYS, values, strict=True)), OF_LAYER.get(layer, {})
        models[layer] = SuiteModel(layer, paper=skeleton | own, published={LUO: {name: figure}})
        tuned[layer] = Tuned(LUO, base | skeleton, own)
    return Suite(base, models, tuned={name: tuned})


PHOTO = _suite(
    "photo",
    _AMAZON,
    gcn=(96.10, 6, 256, "layer", True, 0.5),
    sage=(96.78, 6, 64, "layer", True, 0.2),
    gat=(96.60, 3, 64, "layer", True, 0.5),
)
COMPUTERS = _suite(
    "computers",
    _AMAZON,
    gcn=(93.99, 3, 512, "layer", False, 0.5),
    sage=(93.25, 4, 64, "layer", False, 0.3),
    gat=(94.09, 2, 64, "layer", False, 0.5),
)
CS = _suite(
    "cs",
    _COAUTHOR,
    gcn=(96.17, 2, 512, "layer", True, 0.3),
    sage=(96.38, 2, 512, "layer", True, 0.5),
    gat=(96.21, 1, 256, "layer", True, 0.3),
)
PHYSICS = _suite(
    "physics",
    _COAUTHOR,
    gcn=(97.46, 2, 64, "layer", True, 0.3),
    sage=(97.19, 2, 64, "batch", True, 0.7),
    gat=(97.25, 2, 256, "batch", True, 0.7),
)
