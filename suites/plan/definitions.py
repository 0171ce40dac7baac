"""The suites: their data, rows, recipes and published figures. All of it is plain data."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from suites.data.catalogue import GENERATED, HETEROPHILOUS, MOLECULES, TU
from suites.plan import skills

Settings = dict[str, Any]


@dataclass(frozen=True)
class Row:
    """A model in a suite.

    `options` say what the model is, and hold under every recipe. `paper` is how its authors
    trained it, with `by_dataset` on top. `published` gives scores by source and data set.
    """

    layer: str
    options: Settings = field(default_factory=dict)
    paper: Settings = field(default_factory=dict)
    by_dataset: dict[str, Settings] = field(default_factory=dict)
    published: dict[str, dict[str, float]] = field(default_factory=dict)
    control: str = ""


@dataclass(frozen=True)
class Suite:
    """`rows` are what `--models all` runs. Every recipe starts from `base`.

    "matched" adds nothing to it. "paper" adds what `by_layer` has for a layer that learns badly
    under `base`, and each row's own settings. Each of `variants` changes those further. A data set
    that has no "tuned" settings borrows those of `tuned_like`. `ranges` replace those of the
    search's own space. A data set that is `apart` follows another suite in all of this.
    """

    datasets: tuple[str, ...]
    base: Settings
    rows: dict[str, Row]
    seeds: int = 3
    splits: int = 1
    variants: dict[str, Settings] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    tuned_like: str = ""
    ranges: Settings = field(default_factory=dict)
    apart: dict[str, Suite] = field(default_factory=dict)
    by_layer: dict[str, Settings] = field(default_factory=dict)


def _plain(*names: str) -> dict[str, Row]:
    return {name: Row(name) for name in names}


def _cited(cora: float, citeseer: float) -> dict[str, float]:
    return {"cora": cora, "citeseer": citeseer}


ADDED = _plain("polynomial", "sgc", "appnp", "gpr", "sage", "gatv2", "learned")
# The spectral filters need a dense Fourier basis, so a vertex task runs them only by name.
VERTEX_ROWS = {"fc": Row("linear"), **_plain("conv", "chebnet", "gcn", "gat", "tagcn"), **ADDED}
SIGNAL_ROWS = {
    **_plain("fc", "conv", "chebnet", "gcn", "gat", "tagcn", "spline", "nonparametric", "linear"),
    **ADDED,
    "head": Row("linear", {"depth": 0}),
}
VERTEX = {"heads": 4, "input_dropout": 0.2, "weight_decay": 5e-4}
# For layers that are deep inside, or stand between a linear input and output. A plain stack of them
# is too deep for a few labels. A skip carries the features past the layer, and a norm makes their
# scale irrelevant. Such a network is soon overconfident, so its loss is no guide to the best epoch.
_RESIDUAL = {"residual": True, "norm": "layer", "keep": "score"}
# On vertices, by layer. All were chosen on validation data: see reports/citation/atlas.md.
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

KIPF, DEFFERRARD = "Kipf and Welling 2017", "Defferrard et al. 2016"
_AS_GCN = {"width": 16, "bias": False, "decay_on": "first"}
_AS_GAT = {
    "heads": 8, "activation": "elu", "rate": 0.005, "dropout": 0.6, "input_dropout": 0.6,
    "attention_dropout": 0.6, "feature_dropout": 0.6, "patience": 100, "epochs": 1000,
}  # fmt: skip
_AS_APPNP = {"graph_layers": "last", "decay_on": "theta"}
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
    ("cora", "citeseer"),
    {**VERTEX, "input_dropout": 0.5},
    {
        **VERTEX_ROWS,
        "fc": Row("linear", paper=_AS_GCN, published={KIPF: _cited(55.1, 46.5)}),
        "chebnet": Row(
            "chebnet",
            paper={**_AS_GCN, "lambda_max": "exact"},
            published={KIPF: _cited(81.2, 69.6)},
        ),
        "gcn": Row("gcn", paper=_AS_GCN, published={KIPF: _cited(81.5, 70.3)}),
        "gat": Row("gat", paper=_AS_GAT, published={"Veličković et al. 2018": _cited(83.0, 72.5)}),
        "tagcn": Row(
            "tagcn",
            {"hops": 2},
            {"width": 16},
            published={"Du et al. 2017": _cited(83.3, 71.4), "DGL": _cited(81.2, 71.5)},
        ),
        "sgc": Row(
            "sgc",
            paper={"depth": 1, "rate": 0.2, "input_dropout": 0, "keep": "last"},
            by_dataset={
                "cora": {"epochs": 100, "weight_decay": 1.3e-5},
                "citeseer": {"epochs": 150, "weight_decay": 2.35e-5},
            },
            published={"Wu et al. 2019": _cited(81.0, 71.9)},
        ),
        "appnp": Row("appnp", paper=_AS_APPNP, published={"DGL": _cited(83.7, 71.5)}),
        "gpr": Row("gpr", paper=_AS_APPNP, published={"PGL": _cited(85.0, 71.7)}),
        "gatv2": Row("gatv2", paper={**_AS_GAT, "feature_dropout": 0}),
    },
    seeds=10,
    tuned_like="cora",
    ranges={"depth": "1..4"},
    by_layer={**VERTEX_BY_LAYER, "polynomial": _POLYNOMIAL},
)


def _mnist(layer: str, network: str, figure: float | None = None, **paper: Any) -> Row:
    published = {DEFFERRARD: {"mnist": figure}} if figure else {}
    terms = {"terms": 25} if layer in ("chebnet", "spline") else {}
    return Row(layer, {"network": network, **terms}, paper, published=published)


DEEP = "GC32-P4-GC64-P4-FC512"
_SHALLOW: Settings = {"rate": 0.02, "weight_decay": 0, "start": "normal"}
MNIST = Suite(
    ("mnist",),
    {
        "network": DEEP, "kernel_size": 5, "heads": 4, "start": "glorot", "optimiser": "sgd",
        "rate": 0.03, "momentum": 0.9, "rate_decay": 0.95, "weight_decay": 5e-4,
        "decay_on": "dense", "epochs": 20, "keep": "last",
    },
    {
        "conv": _mnist("conv", "C32-P4-C64-P4-FC512", 99.33, start="normal"),
        "chebnet": _mnist("chebnet", DEEP, 99.14),
        "spline": _mnist("spline", DEEP, 97.15, rate=0.02),
        "nonparametric": _mnist("nonparametric", DEEP, 96.28),
        "chebnet-gc10": _mnist("chebnet", "GC10", 97.48, **_SHALLOW),
        "spline-gc10": _mnist("spline", "GC10", 97.26, **_SHALLOW),
        "nonparametric-gc10": _mnist("nonparametric", "GC10", 95.75, **_SHALLOW),
        "fc": _mnist("fc", "FC512", start="normal"),
        **_plain("gcn", "gat", "tagcn"),
    },
    seeds=1,
    # Chosen on validation images: see reports/mnist.
    variants={"glorot": {"start": "glorot"}},
    notes=(
        "With the paper's start, many of a deep network's feature maps die in its first steps, and "
        "for some seeds all do. So the deep graph networks depart from it, and have Glorot's. "
        "--recipe glorot gives that to every row.",
    ),
)  # fmt: skip


def _news(layer: str, figure: float, options: Settings, control: str = "", **paper: Any) -> Row:
    return Row(layer, options, paper, {}, {DEFFERRARD: {"20news": figure}}, control)


_GC32 = {"network": "GC32", "terms": 5}
_NOTEBOOK_SOFTMAX: Settings = {
    "optimiser": "sgd", "rate": 1000, "momentum": 0.9, "rate_decay": 0.95, "epochs": 80,
}  # fmt: skip
NEWS = Suite(
    ("20news",),
    {
        "depth": 1, "width": 32, "dropout": 0, "start": "quiet", "rate": 0.001, "epochs": 20,
        "decay_on": "dense", "keep": "last", "refit": True,
    },
    {
        "svm": _news("svm", 65.90, {}),
        "naive_bayes": _news("naive_bayes", 68.51, {}),
        "softmax": _news("linear", 66.28, {"depth": 0}, **_NOTEBOOK_SOFTMAX),
        "fc2500": _news("fc", 64.64, {"network": "FC2500"}),
        "fc2500-fc500": _news("fc", 65.76, {"network": "FC2500-FC500"}),
        "chebnet": _news("chebnet", 68.26, _GC32),
        "chebnet-random": _news("chebnet", 67.75, _GC32, "random"),
    },
    seeds=1,
    notes=(
        "The networks' quiet start departs from the paper's, whose σ of 0.1 drowns these small "
        "inputs. It was chosen on held-out posts, as was each network's optimiser.",
    ),
)  # fmt: skip

PLATONOV = "Platonov et al. 2023, width 512"
HETEROPHILY = Suite(
    HETEROPHILOUS,
    {
        "residual": True, "norm": "layer", "activation": "gelu", "dropout": 0.2, "heads": 8,
        "optimiser": "adamw", "rate": 0.003, "epochs": 1000, "keep": "score",
    },
    {
        **VERTEX_ROWS,
        "gcn": Row("gcn", published={PLATONOV: {"minesweeper": 89.75, "tolokers": 83.64}}),
        "gat": Row("gat", published={PLATONOV: {"minesweeper": 92.01, "tolokers": 83.70}}),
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
)  # fmt: skip

ERRICA, HU = "Errica et al. 2020", "Hu et al. 2020"


def _errica(layer: str, *figures: float, source: str = ERRICA) -> Row:
    sets = ("nci1", "proteins", "imdb-binary", "enzymes")
    return Row(layer, published={source: dict(zip(sets, figures, strict=False))})


GRAPH_ROWS = {
    "fc": Row("linear"),
    **_plain("conv", "chebnet", "gcn", "gat", "tagcn", "sage", "gin"),
}
GRAPH = {
    "depth": 3, "norm": "batch", "dropout": 0, "heads": 4, "batch": 32, "rate": 0.003,
    "rate_decay": 0.96, "epochs": 60, "keep": "score",
}  # fmt: skip
# The pool was chosen on validation data: see reports/graphs.
GRAPHS = Suite(
    TU,
    {**GRAPH, "depth": 4, "pool": "sum", "batch": 128, "rate": 0.01, "rate_decay": 0.95},
    {
        **GRAPH_ROWS,
        "fc": _errica("linear", 69.8, 75.8, 70.8, source=f"{ERRICA}, without edges"),
        "sage": _errica("sage", 76.0, 73.0, 68.8, 58.2),
        "gin": _errica("gin", 80.0, 73.3, 71.2, 59.6),
    },
    seeds=1,
    splits=10,
    notes=(
        "The published figures are accuracies, after a grid search in each fold and up to 1,000 "
        "epochs. Here one recipe serves every fold and model. The row fc has no edges.",
    ),
)
OGB = Suite(
    MOLECULES,
    {
        "depth": 5, "width": 300, "norm": "batch", "dropout": 0.5, "heads": 4, "batch": 32,
        "rate": 0.001, "epochs": 100, "keep": "score",
    },
    {**GRAPH_ROWS, "gine": Row("gine", published={HU: {"molesol": 1.173, "molbace": 72.97}})},
    notes=(
        "OGB's GIN adds a bond's embedding to each message, so it is the row gine. Its GCN does "
        "too, and is not the row gcn.",
    ),
)  # fmt: skip
LINKS = Suite(
    (),
    {"width": 32, "dropout": 0, "heads": 4, "keep": "score"},
    {**VERTEX_ROWS, "gcn": Row("gcn", published={"Kipf and Welling 2016": {"cora": 91.0}})},
)
VERTICES = Suite((), VERTEX, VERTEX_ROWS, tuned_like="cora", by_layer=VERTEX_BY_LAYER)
# By task: for a user's own data, for the generated sets, and for the links of any graph.
OWN = {
    "vertex": VERTICES,
    "signal": Suite((), SIGNAL, SIGNAL_ROWS),
    "graph": Suite((), GRAPH, {**GRAPH_ROWS, **_plain("gine")}),
    "link": LINKS,
}
# Those that theory has a word on.
SKILL_ROWS = {
    "fc": Row("linear"),
    **_plain("conv", "gcn", "sage", "gat", "gatv2", "gin", "tagcn", "chebnet", "bernnet"),
    "chebnet-10": Row("chebnet", {"terms": 11}),
}
SKILLS = {
    name: Suite((), skills.RECIPE | skill.settings, SKILL_ROWS, seeds=1, splits=skill.splits)
    for name, skill in skills.SKILLS.items()
}

SUITES = {
    # The rate was chosen on validation data: see reports/digits.
    "digits": Suite(("digits",), {**SIGNAL, "rate": 0.03}, SIGNAL_ROWS),
    "semi-supervised": replace(VERTICES, datasets=("digits_knn",)),
    "small": replace(VERTICES, datasets=("digits_500",)),
    "citation": CITATION,
    "mnist": MNIST,
    "20news": NEWS,
    "heterophilous": HETEROPHILY,
    "graphs": GRAPHS,
    "molecules": OGB,
    "generated": Suite(tuple(GENERATED), {}, {}, apart={n: OWN[t] for n, t in GENERATED.items()}),
    "skills": Suite(tuple(SKILLS), {}, {}, apart=SKILLS),
}
