"""The molecules: OGB's small sets, molhiv, ZINC and Peptides-func."""

from __future__ import annotations

from suites.config.defaults import GRAPH_MODELS
from suites.config.suite import Settings, Suite, SuiteModel, Tuned, plain_models

HU, DWIVEDI, LUO = "Hu et al. 2020", "Dwivedi et al. 2023", "Luo et al. 2025"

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

# What the recipes of Luo et al. (2025) and of Tönshoff et al. share.
_PLUS: Settings = {
    "block": "plus",
    "norm": "batch",
    "dropout": 0,
    "heads": 4,
    "head_layers": 2,
    "encoding": "rwse",
    "optimiser": "adamw",
    "rate": 0.001,
    "schedule": "cosine",
    "weight_decay": 1e-5,
    "batch": 32,
    "keep": "score",
}
_MODELS = {
    "fc": SuiteModel("linear"),
    **plain_models("gcn", "gat", "sage", "gin", "gine", "boosting", "forest"),
}

_MORGAN_FOREST = {
    "layer.features": "morgan",
    "layer.n_estimators": 1000,
    "layer.min_samples_leaf": 2,
}
_HIV_PLUS = _PLUS | {"depth": 3, "width": 256, "rate": 1e-4, "epochs": 100, "warm_up": 5}
MOLHIV = Suite(
    {
        "depth": 2,
        "width": 64,
        "norm": "batch",
        "heads": 4,
        "plain_last": True,
        "pool": "sum",
        "head_layers": 1,
        "head_halves": False,
        "head_dropout": 0.5,
        "batch": 32,
        "rate": 0.0005,  # the author has twice this for the first nine epochs
        "weight_decay": 1e-6,
        "epochs": 50,
        "keep": "score",
    },
    {
        **_MODELS,
        "gin": SuiteModel(
            "gin",
            paper={"layer.batch_norm": True},
            published={"Bruns 2024, the tiny GIN": {"molhiv": 78.35}},
        ),
        "forest": SuiteModel(
            "forest", paper=_MORGAN_FOREST, published={"Maher 2020": {"molhiv": 80.6}}
        ),
    },
    seeds=5,
    tuned={"molhiv": {"gine": Tuned(LUO, _HIV_PLUS, figure=79.28)}},
    notes=("Every network has the recipe of the tiny GIN on OGB's leaderboard.",),
)


def _zinc_model(layer: str, figure: float, paper: Settings) -> SuiteModel:
    return SuiteModel(layer, paper=paper, published={DWIVEDI: {"zinc": figure}})


_ZINC_PLUS = _PLUS | {"feed_forward": True, "pool": "sum", "loss": "l1"}
_ZINC_LONG = _ZINC_PLUS | {"depth": 12, "width": 80, "epochs": 2000, "warm_up": 50}
ZINC = Suite(
    {
        "block": "plus",
        "depth": 4,
        "width": 112,
        "norm": "batch",
        "dropout": 0,
        "heads": 4,
        "head_layers": 2,
        "loss": "l1",
        "batch": 128,
        "rate": 0.001,
        "schedule": "plateau",
        "epochs": 1000,
        "keep": "score",
    },
    {
        **_MODELS,
        "gcn": _zinc_model("gcn", 0.459, {"width": 145}),
        "gin": _zinc_model(
            "gin", 0.387, {"width": 110, "pool": "sum", "head_layers": 0, "layer.train_eps": True}
        ),
        "gatedgcn": _zinc_model("gatedgcn", 0.375, {"width": 70}),
    },
    metric="mae",
    # The tuned recipe, cut to 100,000 parameters and to minutes.
    variants={
        "plus": _ZINC_PLUS | {"depth": 6, "width": 52, "batch": 128, "rate": 0.004, "epochs": 100}
    },
    tuned={"zinc": {"gine": Tuned(LUO, _ZINC_LONG, figure=0.065)}},
    notes=("The published figures are for networks of about 100,000 parameters.",),
)

_TOENSHOFF = _PLUS | {
    "depth": 6,
    "width": 235,
    "norm": "none",
    "activation": "gelu",
    "dropout": 0.1,
    "heads": 5,
    "head_halves": False,
    "head_dropout": 0.1,
    "weight_decay": 0,
    "batch": 200,
    "epochs": 250,
    "warm_up": 5,
}
PEPTIDES = Suite(
    _PLUS | {"depth": 4, "width": 64, "encoding": "none", "batch": 128, "epochs": 100},
    {
        **_MODELS,
        "gcn": SuiteModel(
            "gcn",
            paper={"block": "plain", "depth": 5, "width": 300, "head_layers": 0},
            published={"Dwivedi et al. 2022": {"peptides-func": 59.3}},
        ),
        "boosting": SuiteModel(
            "boosting", published={"Adamczyk et al. 2025": {"peptides-func": 74.6}}
        ),
    },
    metric="ap",
    tuned={"peptides-func": {"gcn": Tuned("Tönshoff et al. 2023", _TOENSHOFF, figure=68.6)}},
    notes=(
        "The row gcn has the published network's size, and the suite's training. The published "
        "boosting is LightGBM, and trains on the validation rows too.",
    ),
)
