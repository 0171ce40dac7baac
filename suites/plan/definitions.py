"""The suites of the built-in data sets: their models, recipes and published scores."""

from __future__ import annotations

from typing import Any

from suites.config.defaults import (
    GRAPH,
    GRAPH_MODELS,
    SIGNAL,
    SIGNAL_MODELS,
    VERTEX,
    VERTEX_BY_LAYER,
    VERTEX_MODELS,
)
from suites.config.suite import Settings, Suite, SuiteModel, plain_models
from suites.plan import skills


def _on_citations(cora: float, citeseer: float) -> dict[str, float]:
    return {"cora": cora, "citeseer": citeseer}


KIPF, DEFFERRARD = "Kipf and Welling 2017", "Defferrard et al. 2016"
_GCN_PAPER = {"width": 16, "bias": False, "decay_on": "first"}
_GAT_PAPER = {
    "heads": 8,
    "activation": "elu",
    "rate": 0.005,
    "dropout": 0.6,
    "input_dropout": 0.6,
    "attention_dropout": 0.6,
    "feature_dropout": 0.6,
    "patience": 100,
    "epochs": 1000,
}
_APPNP_PAPER = {"graph_layers": "last", "decay_on": "theta"}
# Powers of L are high-pass, and average over neighbours only where large weights cancel. So those
# weights don't decay, and heavy dropout before the layer rewards the averaging. This rate is for
# small inputs, as these bags of words are: on the digits, nothing is learned with it.
_POLYNOMIAL = {
    "graph_layers": "last",
    "width": 16,
    "dropout": 0.8,
    "rate": 0.1,
    "decay_on": "first",
    "epochs": 400,
    "keep": "score",
}
CITATION = Suite(
    {**VERTEX, "input_dropout": 0.5},
    {
        **VERTEX_MODELS,
        "fc": SuiteModel("linear", paper=_GCN_PAPER, published={KIPF: _on_citations(55.1, 46.5)}),
        "chebnet": SuiteModel(
            "chebnet",
            paper={**_GCN_PAPER, "lambda_max": "exact"},
            published={KIPF: _on_citations(81.2, 69.6)},
        ),
        "gcn": SuiteModel("gcn", paper=_GCN_PAPER, published={KIPF: _on_citations(81.5, 70.3)}),
        "gat": SuiteModel(
            "gat", paper=_GAT_PAPER, published={"Veličković et al. 2018": _on_citations(83.0, 72.5)}
        ),
        "tagcn": SuiteModel(
            "tagcn",
            {"hops": 2},
            {"width": 16},
            published={
                "Du et al. 2017": _on_citations(83.3, 71.4),
                "DGL": _on_citations(81.2, 71.5),
            },
        ),
        "sgc": SuiteModel(
            "sgc",
            paper={"depth": 1, "rate": 0.2, "input_dropout": 0, "keep": "last"},
            by_dataset={
                "cora": {"epochs": 100, "weight_decay": 1.3e-5},
                "citeseer": {"epochs": 150, "weight_decay": 2.35e-5},
            },
            published={"Wu et al. 2019": _on_citations(81.0, 71.9)},
        ),
        "appnp": SuiteModel(
            "appnp", paper=_APPNP_PAPER, published={"DGL": _on_citations(83.7, 71.5)}
        ),
        "gpr": SuiteModel("gpr", paper=_APPNP_PAPER, published={"PGL": _on_citations(85.0, 71.7)}),
        "gatv2": SuiteModel("gatv2", paper={**_GAT_PAPER, "feature_dropout": 0}),
    },
    seeds=10,
    tuned_like="cora",
    ranges={"depth": "1..4"},
    by_layer={**VERTEX_BY_LAYER, "polynomial": _POLYNOMIAL},
)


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
    # Chosen on validation images: see reports/mnist.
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

PLATONOV = "Platonov et al. 2023, width 512"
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
        "gcn": SuiteModel("gcn", published={PLATONOV: {"minesweeper": 89.75, "tolokers": 83.64}}),
        "gat": SuiteModel("gat", published={PLATONOV: {"minesweeper": 92.01, "tolokers": 83.70}}),
    },
    seeds=1,
    splits=10,
    variants={"wide": {"width": 512, "rate": 3e-5}},
    notes=(
        "The published figures are at width 512, with the best of 1 to 5 blocks. The default here "
        "is width 64 and 2 blocks, with the rate chosen on validation data.",
    ),
    tuned_like="minesweeper",
    ranges={"depth": "2..15", "width": [32, 64, 128]},
)

ERRICA, HU = "Errica et al. 2020", "Hu et al. 2020"


def _tu_model(layer: str, *figures: float, source: str = ERRICA) -> SuiteModel:
    """Return a row with its published accuracies, in the order of these data sets."""
    datasets = ("nci1", "proteins", "imdb-binary", "enzymes")
    return SuiteModel(layer, published={source: dict(zip(datasets, figures, strict=False))})


# The pool was chosen on validation data: see reports/graphs.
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
OGB = Suite(
    {
        "depth": 5,
        "width": 300,
        "norm": "batch",
        "dropout": 0.5,
        "heads": 4,
        "batch": 32,
        "rate": 0.001,
        "epochs": 100,
        "keep": "score",
    },
    {
        **GRAPH_MODELS,
        "gine": SuiteModel("gine", published={HU: {"molesol": 1.173, "molbace": 72.97}}),
    },
    notes=(
        "OGB's GIN adds a bond's embedding to each message, so it is the row gine. Its GCN does "
        "too, and is not the row gcn.",
    ),
)
# These are the layers of which theory says what they can do.
SKILL_MODELS = {
    "fc": SuiteModel("linear"),
    **plain_models("conv", "gcn", "sage", "gat", "gatv2", "gin", "tagcn", "chebnet", "bernnet"),
    "chebnet-10": SuiteModel("chebnet", {"terms": 11}),
}

# By the name of a suite in the catalogue. One that is not here has the default of its task.
SUITES = {
    # The rate was chosen on validation data: see reports/digits.
    "digits": Suite({**SIGNAL, "rate": 0.03}, SIGNAL_MODELS),
    "citation": CITATION,
    "mnist": MNIST,
    "20news": NEWS,
    "heterophilous": HETEROPHILY,
    "graphs": TU,
    "molecules": OGB,
}
# The data sets that have a recipe of their own, whatever their suite.
BY_DATASET = {
    name: Suite(skills.RECIPE | skill.settings, SKILL_MODELS, seeds=1, splits=skill.splits)
    for name, skill in skills.SKILLS.items()
}
