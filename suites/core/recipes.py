"""A recipe: every setting that shapes a network or its training."""

from __future__ import annotations

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from suites.core.architecture import parse
from suites.core.messages import unknown


@dataclass(frozen=True)
class Recipe:
    """docs/experiments.md explains each setting."""

    # The skeleton.
    network: str = ""
    depth: int = 2
    width: int = 64
    residual: bool = False
    norm: Literal["none", "layer", "batch"] = "none"
    activation: Literal["relu", "elu", "gelu"] = "relu"
    dropout: float = 0.5
    input_dropout: float = 0.0
    graph_layers: Literal["all", "last"] = "all"
    start: Literal["glorot", "normal", "quiet"] = "glorot"
    pool: Literal["sum", "mean", "max"] = "mean"
    block: Literal["plain", "classic"] = "plain"
    skip: bool = False
    linear_input: bool = False
    # The data.
    loops: bool = False
    raw_features: bool = False
    # The layer. It gets those that it takes; None leaves its own default.
    bias: bool = True
    terms: int | None = None
    hops: int | None = None
    heads: int | None = None
    kernel_size: int | None = None
    alpha: float | None = None
    lambda_max: float | Literal["exact"] | None = None
    attention_dropout: float = 0.0
    feature_dropout: float = 0.0
    # The training.
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    rate: float = 0.01
    momentum: float = 0.0
    rate_decay: float = 1.0
    weight_decay: float = 0.0
    decay_on: Literal["all", "first", "theta", "dense"] = "all"
    epochs: int = 200
    batch: int = 100
    keep: Literal["loss", "score", "last"] = "loss"
    patience: int = 0
    refit: bool = False

    def changed(self, *changes: Mapping[str, Any]) -> Recipe:
        merged = {key: checked(key, value) for one in changes for key, value in one.items()}
        recipe = dataclasses.replace(self, **merged)
        if recipe.refit and recipe.keep != "last":
            raise ValueError("refit trains on the validation rows too, so keep must be 'last'")
        return recipe


SETTINGS = typing.get_type_hints(Recipe)
# The settings that go to a layer's constructor, with the keyword that each has there.
FOR_LAYER = {
    **{
        key: key for key in ("bias", "terms", "hops", "heads", "kernel_size", "alpha", "lambda_max")
    },
    "attention_dropout": "dropout",
    "feature_dropout": "feature_dropout",
}
# Ahead of any keyword of a layer's constructor, as in gat.layer.dropout.
OPTION = "layer."
# A record lists these only where a recipe turns them on.
OPT_IN = ("block", "loops", "raw_features")
# What --tune searches over.
TUNED = ("rate", "weight_decay", "dropout")
SHARES = ("dropout", "input_dropout", "attention_dropout", "feature_dropout", "momentum", "alpha")
POSITIVE = (
    "width",
    "terms",
    "heads",
    "kernel_size",
    "lambda_max",
    "rate",
    "rate_decay",
    "epochs",
    "batch",
)


def for_layer(recipe: Recipe) -> dict[str, Any]:
    """By keyword. None leaves the layer's own default, as does a dropout of 0."""
    values = {keyword: getattr(recipe, key) for key, keyword in FOR_LAYER.items()}
    return {k: v or None if k.endswith("dropout") else v for k, v in values.items()}


def shown(keyword: str) -> str:
    """The name of a layer's option in a report. It is marked where a setting has that name."""
    return (
        OPTION + keyword if keyword in SETTINGS and FOR_LAYER.get(keyword) != keyword else keyword
    )


def checked(key: str, value: Any) -> Any:
    """The value in the setting's own type, so that 1 and 1.0 make one trial."""
    if key not in SETTINGS:
        raise unknown("setting", key, SETTINGS)
    parts = typing.get_args(SETTINGS[key]) or (SETTINGS[key],)
    kinds = [leaf for part in parts for leaf in typing.get_args(part) or (part,)]
    if float in kinds and type(value) is int:
        value = float(value)
    if type(value) not in kinds and not (isinstance(value, str) and value in kinds):
        words = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
        wanted = " or ".join(
            words.get(kind, repr(kind)) for kind in kinds if kind is not type(None)
        )
        raise ValueError(f"{key} must be {wanted}, got {value!r}")
    if type(value) in (int, float):
        if key in SHARES and not 0 <= value < 1:
            raise ValueError(f"{key} must be at least 0 and below 1, got {value}")
        if not 0 <= value < math.inf or (key in POSITIVE and not value):
            least = "above 0" if key in POSITIVE else "at least 0"
            raise ValueError(f"{key} must be finite and {least}, got {value}")
    if key == "network":
        parse(value)
    return value
