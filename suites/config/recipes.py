"""A recipe: every setting that shapes a network or its training."""

from __future__ import annotations

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from suites.config.stages import parse
from suites.core.messages import unknown


@dataclass(frozen=True)
class Recipe:
    network: str = ""
    """On signals, stages such as `GC32-P4-GC64-P4-FC512`, in place of depth and width. `GC` is the
    model's layer with that many channels, `C` an image convolution, and `FC` a dense layer. `P` is
    a max-pool over a power of two of vertices, on a Graclus coarsening drawn from the seed. A
    linear head follows."""
    depth: int = 2
    """The number of layers, or of residual blocks. Past 10,000 of this, `hops` or `terms`, a row is
    skipped."""
    width: int = 64
    """Their channels. Past 2²⁹ parameters in one tensor, a row is skipped."""
    residual: bool = False
    """Not on signals: a linear input; blocks of norm, layer, dropout, activation, linear map and
    dropout; then a norm and a linear head."""
    norm: Literal["none", "layer", "batch"] = "none"
    """Not on signals: the norm after each layer."""
    activation: Literal["relu", "elu", "gelu"] = "relu"
    """What stands between layers."""
    dropout: float = 0.5
    """The dropout between layers; on signals, that after each `FC` stage."""
    input_dropout: float = 0.0
    """The dropout on the input."""
    graph_layers: Literal["all", "last"] = "all"
    """Not on signals: `last` makes the earlier layers per-vertex, as APPNP does."""
    start: Literal["glorot", "normal", "quiet"] = "glorot"
    """The first weights. `normal` is truncated, with σ 0.1 and biases of 0.1. `quiet` is that with
    σ 0.001 in the head, and other biases of 0."""
    pool: Literal["sum", "mean", "max"] = "mean"
    """On whole graphs: the pool over each graph's vertices."""
    block: Literal["plain", "classic"] = "plain"
    """Not on signals: `classic` is Luo et al.'s blocks of layer, norm, activation and dropout, and
    then a linear head. It replaces the other skeletons."""
    skip: bool = False
    """Of `classic`: a learned map of each block's input, added to its layer's output."""
    linear_input: bool = False
    """Of `classic`: a linear map with dropout before the blocks."""

    loops: bool = False
    """On vertices and links: a loop at each vertex that has none."""
    raw_features: bool = False
    """The features of Cora and CiteSeer without their scaling."""

    # None leaves a layer's own default.
    bias: bool = True
    """Whether the layers have one. This and the next eight go to the layers that take them."""
    terms: int | None = None
    """The slices of `chebnet`, `polynomial` and `spline`."""
    hops: int | None = None
    """The highest power in a polynomial layer, such as `tagcn`, `sgc` or `bernnet`."""
    heads: int | None = None
    """Attention heads, which share the width. A layer that gives the network's outputs has one."""
    kernel_size: int | None = None
    """The side of a convolution's window; the splines for each feature in `splinecnn`."""
    alpha: float | None = None
    """The share that a vertex keeps in `appnp`, `gpr`, `ssg` and `gcnii`; that of the reversed arcs
    in `dirgnn`."""
    lambda_max: float | Literal["exact"] | None = None
    """ChebNet's λ: a number, or `exact`."""
    attention_dropout: float = 0.0
    """The layer's own `dropout`, as on the attention coefficients."""
    feature_dropout: float = 0.0
    """GAT's dropout on Θx after scoring. PyG's twin trains without it."""

    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    """The optimiser."""
    rate: float = 0.01
    """The learning rate."""
    momentum: float = 0.0
    """That of `sgd`."""
    rate_decay: float = 1.0
    """The rate's factor after each epoch."""
    weight_decay: float = 0.0
    """The optimiser's weight decay."""
    decay_on: Literal["all", "first", "theta", "dense"] = "all"
    """What it acts on. `first` is the first layer, `theta` leaves out norms and the parameters
    inside S, and `dense` is the `FC` stages and the head."""
    epochs: int = 200
    """The passes over the training rows."""
    batch: int = 100
    """Signals or graphs in a step. Vertices and links are trained all at once."""
    keep: Literal["loss", "score", "last"] = "loss"
    """Which weights are tested: those of the lowest validation loss, of the best validation score,
    or the last."""
    patience: int = 0
    """Training stops after this many epochs without better weights; 0 never stops."""
    refit: bool = False
    """Whether to train on the validation rows too. It needs `keep = "last"`."""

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
