"""The default suite of each built-in task. The suites of the public data sets build on these."""

from __future__ import annotations

from suites.config.protocols import tuned
from suites.config.suite import Settings, Suite, SuiteModel, plain_models

_NEWER_MODELS = plain_models("polynomial", "sgc", "appnp", "gpr", "sage", "gatv2", "learned")
# The spectral filters need a dense Fourier basis, so a vertex task runs them only by name.
VERTEX_MODELS = {
    "fc": SuiteModel("linear"),
    **plain_models("conv", "chebnet", "gcn", "gat", "tagcn"),
    **_NEWER_MODELS,
}
SIGNAL_MODELS = {
    **plain_models(
        "fc", "conv", "chebnet", "gcn", "gat", "tagcn", "spline", "nonparametric", "linear"
    ),
    **_NEWER_MODELS,
    "head": SuiteModel("linear", {"depth": 0}),
}
VERTEX = {"heads": 4, "input_dropout": 0.2, "weight_decay": 5e-4}
# For layers that are deep inside, or stand between a linear input and output. A plain stack of them
# is too deep for a few labels. A skip carries the features past the layer, and a norm makes their
# scale irrelevant. Such a network is soon overconfident, so its loss is no guide to the best epoch.
_RESIDUAL = {"residual": True, "norm": "layer", "keep": "score"}
# On vertices, by layer. All were chosen on validation data: see reports/recipes.md.
VERTEX_BY_LAYER: dict[str, Settings] = {
    **dict.fromkeys(("agnn", "nnconv", "gin", "gatedgraph", "gine", "gatedgcn"), _RESIDUAL),
    # The steps of these two are slow, so they stop once they no longer gain.
    "pna": {**_RESIDUAL, "rate": 0.003, "patience": 30},
    "gps": {**_RESIDUAL, "patience": 30},
    # Each degree has weights of its own, and most degrees have hardly a labelled vertex.
    "mf": {**_RESIDUAL, "layer.max_degree": 2},
    # Weight decay would take the entries of S to 0 wherever no label is near.
    "learned": {"decay_on": "theta", "rate": 0.003, "keep": "score"},
}
SIGNAL = {"depth": 1, "width": 16, "heads": 4, "epochs": 40, "batch": 64, "rate_decay": 0.95}

GRAPH_MODELS = {
    "fc": SuiteModel("linear"),
    **plain_models("conv", "chebnet", "gcn", "gat", "tagcn", "sage", "gin"),
}
GRAPH = {
    "depth": 3,
    "norm": "batch",
    "dropout": 0,
    "heads": 4,
    "batch": 32,
    "rate": 0.003,
    "rate_decay": 0.96,
    "epochs": 60,
    "keep": "score",
}

VERTICES = Suite(VERTEX, VERTEX_MODELS, tuned=tuned.CITATION, by_layer=VERTEX_BY_LAYER)
SIGNALS = Suite(SIGNAL, SIGNAL_MODELS)
GRAPHS = Suite(GRAPH, GRAPH_MODELS | plain_models("gine"))
LINKS = Suite(
    {"width": 32, "dropout": 0, "heads": 4, "keep": "score"},
    VERTEX_MODELS | {"gcn": SuiteModel("gcn", published={"Kipf and Welling 2016": {"cora": 91.0}})},
)
