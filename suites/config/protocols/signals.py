"""The signals: the digits, and Defferrard et al.'s MNIST and 20NEWS."""

from __future__ import annotations

from typing import Any

from suites.config.defaults import SIGNAL, SIGNAL_MODELS
from suites.config.suite import Settings, Suite, SuiteModel, plain_models

DEFFERRARD = "Defferrard et al. 2016"
# The rate was chosen on validation data: see reports/recipes.md.
DIGITS = Suite({**SIGNAL, "rate": 0.03}, SIGNAL_MODELS)


def _mnist_model(layer: str, network: str, figure: float | None = None, **paper: Any) -> SuiteModel:
    """Return a row of Defferrard et al.'s tables. `figure` is their accuracy."""
    published = {DEFFERRARD: {"mnist": figure}} if figure else {}
    terms = {"terms": 25} if layer in ("chebnet", "spline") else {}
    return SuiteModel(layer, {"network": network, **terms}, paper, published=published)


_DEEP_NETWORK = "GC32-P4-GC64-P4-FC512"
_SHALLOW_PAPER: Settings = {"rate": 0.02, "weight_decay": 0, "start": "normal"}
MNIST = Suite(
    {
        "network": _DEEP_NETWORK,
        "kernel_size": 5,
        "heads": 4,
        "start": "glorot",
        "optimiser": "sgd",
        "rate": 0.03,
        "momentum": 0.9,
        "rate_decay": 0.95,
        "weight_decay": 5e-4,
        "decay_on": "dense",
        "epochs": 20,
        "keep": "last",
    },
    {
        "conv": _mnist_model("conv", "C32-P4-C64-P4-FC512", 99.33, start="normal"),
        "chebnet": _mnist_model("chebnet", _DEEP_NETWORK, 99.14),
        "spline": _mnist_model("spline", _DEEP_NETWORK, 97.15, rate=0.02),
        "nonparametric": _mnist_model("nonparametric", _DEEP_NETWORK, 96.28),
        "chebnet-gc10": _mnist_model("chebnet", "GC10", 97.48, **_SHALLOW_PAPER),
        "spline-gc10": _mnist_model("spline", "GC10", 97.26, **_SHALLOW_PAPER),
        "nonparametric-gc10": _mnist_model("nonparametric", "GC10", 95.75, **_SHALLOW_PAPER),
        "fc": _mnist_model("fc", "FC512", start="normal"),
        **plain_models("gcn", "gat", "tagcn"),
    },
    seeds=1,
    # Chosen on validation images: see reports/recipes.md.
    variants={"glorot": {"start": "glorot"}},
    notes=(
        "With the paper's start, many of a deep network's feature maps die in its first steps, and "
        "for some seeds all do. So the deep graph networks depart from it, and have Glorot's. "
        "--recipe glorot gives that to every row.",
    ),
)


def _news_model(
    layer: str, figure: float, options: Settings, control: str = "", **paper: Any
) -> SuiteModel:
    """Return a row of Defferrard et al.'s tables. `figure` is their accuracy."""
    published = {DEFFERRARD: {"20news": figure}}
    return SuiteModel(layer, options, paper, published=published, control=control)


_GC32 = {"network": "GC32", "terms": 5}
_NOTEBOOK_SOFTMAX: Settings = {
    "optimiser": "sgd",
    "rate": 1000,
    "momentum": 0.9,
    "rate_decay": 0.95,
    "epochs": 80,
}
NEWS = Suite(
    {
        "depth": 1,
        "width": 32,
        "dropout": 0,
        "start": "quiet",
        "rate": 0.001,
        "epochs": 20,
        "decay_on": "dense",
        "keep": "last",
        "refit": True,
    },
    {
        "svm": _news_model("svm", 65.90, {}),
        "naive_bayes": _news_model("naive_bayes", 68.51, {}),
        "softmax": _news_model("linear", 66.28, {"depth": 0}, **_NOTEBOOK_SOFTMAX),
        "fc2500": _news_model("fc", 64.64, {"network": "FC2500"}),
        "fc2500-fc500": _news_model("fc", 65.76, {"network": "FC2500-FC500"}),
        "chebnet": _news_model("chebnet", 68.26, _GC32),
        "chebnet-random": _news_model("chebnet", 67.75, _GC32, "random"),
    },
    seeds=1,
    notes=(
        "The networks' quiet start departs from the paper's, whose σ of 0.1 drowns these small "
        "inputs. It was chosen on held-out posts, as was each network's optimiser.",
    ),
)
