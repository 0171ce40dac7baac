"""The citation graphs: Cora, CiteSeer, PubMed and ogbn-arxiv."""

from __future__ import annotations

from suites.config.defaults import VERTEX, VERTEX_BY_LAYER, VERTEX_MODELS
from suites.config.protocols import tuned
from suites.config.suite import Suite, SuiteModel, plain_models


def _on_citations(*figures: float) -> dict[str, float]:
    return dict(zip(("cora", "citeseer", "pubmed"), figures, strict=False))


KIPF = "Kipf and Welling 2017"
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
        "fc": SuiteModel(
            "linear", paper=_GCN_PAPER, published={KIPF: _on_citations(55.1, 46.5, 71.4)}
        ),
        "chebnet": SuiteModel(
            "chebnet",
            paper={**_GCN_PAPER, "lambda_max": "exact"},
            published={KIPF: _on_citations(81.2, 69.6)},
        ),
        "gcn": SuiteModel(
            "gcn", paper=_GCN_PAPER, published={KIPF: _on_citations(81.5, 70.3, 79.0)}
        ),
        "gat": SuiteModel(
            "gat",
            paper=_GAT_PAPER,
            by_dataset={"pubmed": {"rate": 0.01, "weight_decay": 0.001}},
            published={"Veličković et al. 2018": _on_citations(83.0, 72.5, 79.0)},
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
    tuned=tuned.CITATION,
    ranges={"depth": "1..4"},
    by_layer={**VERTEX_BY_LAYER, "polynomial": _POLYNOMIAL},
)

# OGB's own baselines.
_ARXIV_FIGURES = {"fc": ("linear", 55.50), "gcn": ("gcn", 71.74), "sage": ("sage", 71.49)}
ARXIV = Suite(
    {"depth": 3, "width": 256, "norm": "batch", "heads": 4, "epochs": 500, "keep": "score"},
    {
        **{
            name: SuiteModel(layer, published={"Hu et al. 2020": {"arxiv": figure}})
            for name, (layer, figure) in _ARXIV_FIGURES.items()
        },
        **plain_models("gat", "chebnet", "tagcn", "propagation"),
    },
    tuned=tuned.CITATION,
)
