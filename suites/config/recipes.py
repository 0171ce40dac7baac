"""A recipe: every setting that shapes a network or its training.

The settings are grouped by what reads them. A user names each by its key alone, as in `width=32`,
and the docstring under each field is its entry in the reference.
"""

from __future__ import annotations

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from suites.config import stages
from suites.core.messages import unknown

# A number is finite and at least 0, unless its type has one of these marks.
POSITIVE, BELOW_ONE, UP_TO_ONE = "positive", "below one", "up to one"
Count = Annotated[int, POSITIVE]
Positive = Annotated[float, POSITIVE]
Share = Annotated[float, BELOW_ONE]
Fraction = Annotated[float, UP_TO_ONE]
Rate = Annotated[float, POSITIVE, UP_TO_ONE]


@dataclass(frozen=True)
class NetworkSettings:
    """The settings of all that surrounds the layers."""

    stages: str = field(default="", metadata={"key": "network"})
    """On signals, stages such as `GC32-P4-GC64-P4-FC512`, in place of depth and width. `GC` is the
    model's layer with that many channels, `C` an image convolution, and `FC` a dense layer. `P` is
    a max-pool over a power of two of vertices, on a Graclus coarsening drawn from the seed. A
    linear head follows."""
    depth: int = 2
    """The number of layers, or of residual blocks. Past 10,000 of this, `hops` or `terms`, a row is
    skipped."""
    width: Count = 64
    """Their channels. Past 2²⁹ parameters in one tensor, a row is skipped."""
    residual: bool = False
    """Not on signals: a linear input; blocks of norm, layer, dropout, activation, linear map and
    dropout; then a norm and a linear head."""
    norm: Literal["none", "layer", "batch"] = "none"
    """Not on signals: the norm after each layer."""
    activation: Literal["relu", "elu", "gelu"] = "relu"
    """What stands between layers."""
    dropout: Share = 0.5
    """The dropout between layers; on signals, that after each `FC` stage."""
    input_dropout: Share = 0.0
    """The dropout on the input."""
    graph_layers: Literal["all", "last"] = "all"
    """Not on signals: `last` makes the earlier layers per-vertex, as APPNP does."""
    start: Literal["glorot", "normal", "quiet"] = "glorot"
    """The first weights. `normal` is truncated, with σ 0.1 and biases of 0.1. `quiet` is that with
    σ 0.001 in the head, and other biases of 0."""
    pool: Literal["sum", "mean", "max"] = "mean"
    """On whole graphs: the pool over each graph's vertices."""
    plain_last: bool = False
    """On whole graphs: the last layer goes into the pool without a norm, an activation or dropout.
    It is not for residual or `plus` blocks."""
    block: Literal["plain", "classic", "plus"] = "plain"
    """Not on signals: `classic` is Luo et al.'s (2024) blocks of layer, norm, activation and
    dropout, and then a head. `plus` (Luo et al. 2025) starts with a linear input, and adds each
    block's input to its output. Both replace the other skeletons."""
    feed_forward: bool = False
    """After each `plus` block: a norm, an MLP of twice the width that is added to its input, and
    another norm."""
    skip: bool = False
    """In `classic` blocks: a learned map of each block's input, added to its layer's output."""
    linear_input: bool = False
    """Before `classic` blocks: a linear map with dropout."""
    head_layers: int = 0
    """The hidden layers of the head, which make it an MLP. On vertices and links, a plain stack
    then gets a head."""
    head_halves: bool = True
    """Whether each of those is half as wide as the one before it."""
    head_dropout: Share = 0.0
    """The dropout before each linear map of the head."""
    decoder: Literal["dot", "mlp"] = "dot"
    """On links: a pair's score is the inner product of its ends' embeddings, or a three-layer MLP
    of their elementwise product."""
    whole: bool = False
    """For a module that is called with `(x, edge_index)`: `true` trains it as
    [a whole network](own-network.md), and `false` as one layer in ours."""
    width_option: str = ""
    """The option of a whole network that `--budget` sets."""


@dataclass(frozen=True)
class DataSettings:
    """The settings that change what a network is given."""

    loops: bool = False
    """On vertices and links: a loop at each vertex that has none."""
    raw_features: bool = False
    """The features of the citation, Amazon and Coauthor graphs without their scaling."""
    encoding: Literal["none", "rwse", "laplacian", "given"] = "none"
    """Further features that say where a vertex lies: the chances that a random walk is back after
    1, 2, … steps, or the Laplacian's first eigenvectors. `given` is what a PyG `Data` already has
    as `pe`, `random_walk_pe` or `laplacian_eigenvector_pe`, and is the default for such data."""
    encoding_size: Count | None = None
    """The steps of `rwse` (20), or the eigenvectors of `laplacian` (8)."""
    virtual_node: bool = False
    """One more vertex in each graph, with features of 0, that is joined to all the others."""
    label_rate: Rate = 1.0
    """The share of each class's training rows that is trained on."""
    edge_noise: Fraction = 0.0
    """The share of the edges that are moved to random pairs of vertices of their graph."""
    negatives: Literal["random", "hard"] = "random"
    """On links: the held-out edges are ranked among as many random pairs, or each among the 500
    likeliest pairs that share one of its ends (HeaRT, Li et al. 2023)."""

    def unused(self) -> dict[str, str]:
        """Return the settings that the others make idle, each with the reason."""
        if self.encoding in ("rwse", "laplacian"):
            return {}
        return {"encoding_size": f"encoding is {self.encoding!r}"}


@dataclass(frozen=True)
class LayerSettings:
    """The settings that go to a layer's constructor. None leaves the layer's own default."""

    bias: bool = True
    """Whether the layers have one. This and the next eight go to the layers that take them."""
    terms: Count | None = None
    """The slices of `chebnet`, `polynomial` and `spline`."""
    hops: int | None = None
    """The highest power in a polynomial layer, such as `tagcn`, `sgc` or `bernnet`."""
    heads: Count | None = None
    """Attention heads, which share the width. A layer that gives the network's outputs has one."""
    kernel_size: Count | None = None
    """The side of a convolution's window; the splines for each feature in `splinecnn`."""
    alpha: Share | None = None
    """The share that a vertex keeps in `appnp`, `gpr`, `ssg` and `gcnii`; that of the reversed arcs
    in `dirgnn`."""
    lambda_max: Positive | Literal["exact"] | None = None
    """ChebNet's λ: a number, or `exact`."""
    attention_dropout: Share = field(default=0.0, metadata={"keyword": "dropout"})
    """The layer's own `dropout`, as on the attention coefficients."""
    feature_dropout: Share = 0.0
    """GAT's dropout on Θx after scoring. PyG's twin trains without it."""

    def keywords(self) -> dict[str, Any]:
        """Return them by the constructor's keyword. A dropout of 0 leaves its default too."""
        values = {keyword: getattr(self, key) for key, keyword in FOR_LAYER.items()}
        return values | {
            "dropout": self.attention_dropout or None,
            "feature_dropout": self.feature_dropout or None,
        }


@dataclass(frozen=True)
class TrainingSettings:
    """The settings of the optimiser and of the epoch loop."""

    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    """The optimiser."""
    rate: Positive = 0.01
    """The learning rate."""
    momentum: Share = 0.0
    """The momentum of `sgd`."""
    rate_decay: Positive = 1.0
    """The rate's factor after each epoch."""
    schedule: Literal["constant", "cosine", "plateau"] = "constant"
    """How else the rate changes. `cosine` raises it linearly, and then takes it along a cosine
    towards 0. `plateau` halves it whenever the validation loss has stopped falling."""
    warm_up: int | None = None
    """The epochs over which `cosine` raises the rate (a twentieth of all)."""
    plateau_epochs: int = 10
    """`plateau` halves the rate after more than this many epochs without a lower loss."""
    least_rate: float = 1e-5
    """Training stops once `plateau` has halved the rate to below this."""
    loss: Literal["auto", "cross_entropy", "balanced", "mse", "l1", "huber"] = "auto"
    """`auto` is `cross_entropy` for classes and labels, and `mse` for numbers. `balanced` is a
    cross-entropy in which each class weighs the same. Numbers are standardised first."""
    weight_decay: float = 0.0
    """The optimiser's weight decay."""
    decay_on: Literal["all", "first", "theta", "dense"] = "all"
    """What it acts on. `first` is the first layer, `theta` leaves out norms and the parameters
    inside S, and `dense` is the `FC` stages and the head."""
    epochs: Count = 200
    """The passes over the training rows."""
    batch: Count = 100
    """Signals or graphs in a step. Vertices and links are trained all at once."""
    keep: Literal["loss", "score", "last"] = "loss"
    """Which weights are tested: those of the lowest validation loss, of the best validation score,
    or the last."""
    patience: int = 0
    """Training stops after this many epochs without better weights; 0 never stops."""
    refit: bool = False
    """Whether to train on the validation rows too. It needs `keep = "last"`."""

    def unused(self) -> dict[str, str]:
        """Return the settings that the others make idle, each with the reason."""
        reasons = {}
        if self.optimiser != "sgd":
            reasons["momentum"] = "only the optimiser sgd has it"
        if self.schedule != "cosine":
            reasons["warm_up"] = "only the schedule cosine has it"
        if self.schedule != "plateau":
            for key in ("plateau_epochs", "least_rate"):
                reasons[key] = "only the schedule plateau has it"
        if self.keep == "last":
            reasons["patience"] = "with keep='last', training never stops early"
        if not self.weight_decay:
            reasons["decay_on"] = "weight_decay is 0"
        return reasons


@dataclass(frozen=True)
class Recipe:
    network: NetworkSettings = NetworkSettings()
    data: DataSettings = DataSettings()
    layer: LayerSettings = LayerSettings()
    training: TrainingSettings = TrainingSettings()

    @classmethod
    def of(cls, **values: Any) -> Recipe:
        """Return the defaults, with these keys changed."""
        return cls().changed(values)

    def __getitem__(self, key: str) -> Any:
        setting = SETTINGS[key]
        return getattr(getattr(self, setting.group), setting.attribute)

    def unused(self) -> dict[str, str]:
        """Return the settings that the others make idle, each with the reason."""
        return self.data.unused() | self.training.unused()

    def flat(self) -> dict[str, Any]:
        """Return every setting by its key."""
        return {key: self[key] for key in SETTINGS}

    def changed(self, values: Mapping[str, Any]) -> Recipe:
        changes: dict[str, dict[str, Any]] = {group: {} for group in GROUPS}
        for key, value in values.items():
            value = checked(key, value)
            changes[SETTINGS[key].group][SETTINGS[key].attribute] = value
        recipe = Recipe(
            **{name: dataclasses.replace(getattr(self, name), **changes[name]) for name in GROUPS}
        )
        if recipe.training.refit and recipe.training.keep != "last":
            raise ValueError("refit trains on the validation rows too, so keep must be 'last'")
        return recipe


class Setting(NamedTuple):
    """Where a key lies in a `Recipe`, and the types, words and bounds that its value may have."""

    group: str
    attribute: str
    types: tuple[type, ...]
    choices: tuple[str, ...]
    marks: tuple[str, ...]


def _setting(group: str, attribute: str, annotation: Any) -> Setting:
    types, choices, marks = list[type](), list[str](), list[str]()
    waiting = [annotation]
    while waiting:
        part = waiting.pop(0)
        arguments = typing.get_args(part)
        if typing.get_origin(part) is Literal:
            choices += arguments
        elif arguments:  # a union, or a type with its mark
            waiting += arguments
        elif isinstance(part, str):
            marks.append(part)
        else:
            types.append(part)
    return Setting(group, attribute, tuple(types), tuple(choices), tuple(marks))


GROUPS: dict[str, type] = typing.get_type_hints(Recipe)
SETTINGS = {
    member.metadata.get("key", member.name): _setting(group, member.name, annotations[member.name])
    for group, cls in GROUPS.items()
    for annotations in [typing.get_type_hints(cls, include_extras=True)]
    for member in dataclasses.fields(cls)
}
# The settings that go to a layer's constructor, with the keyword that each has there.
FOR_LAYER: dict[str, str] = {
    member.name: member.metadata.get("keyword", member.name)
    for member in dataclasses.fields(LayerSettings)
}
# These change the problem and not the model, so rows that differ in one never share a table.
CONDITIONS = ("label_rate", "edge_noise", "negatives")
# These add to every model's input.
ADDED_INPUTS = ("encoding", "encoding_size", "virtual_node")
# These are applied to the data, before any model sees it.
TRANSFORMS = (*ADDED_INPUTS, *CONDITIONS)
# This prefix marks a keyword of a model's constructor, as in gat.layer.dropout.
OPTION = "layer."
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def keys_in(*groups: str) -> list[str]:
    return [key for key, setting in SETTINGS.items() if setting.group in groups]


def checked(key: str, value: Any) -> Any:
    """Return the value in the setting's own type, so that 1 and 1.0 make one trial."""
    if key not in SETTINGS:
        raise unknown("setting", key, SETTINGS)
    setting = SETTINGS[key]
    if float in setting.types and type(value) is int:
        value = float(value)
    if type(value) not in setting.types and not (type(value) is str and value in setting.choices):
        wanted = [_TYPE_NAMES[allowed] for allowed in setting.types if allowed in _TYPE_NAMES]
        wanted += map(repr, setting.choices)
        raise ValueError(f"{key} must be {' or '.join(wanted)}, got {value!r}")
    if type(value) in (int, float):
        _require_bounds(key, value, setting.marks)
    if key == "network":
        stages.parse(value)
    return value


def _require_bounds(key: str, value: float, marks: tuple[str, ...]) -> None:
    if BELOW_ONE in marks and not 0 <= value < 1:
        raise ValueError(f"{key} must be at least 0 and below 1, got {value}")
    if UP_TO_ONE in marks and value > 1:
        raise ValueError(f"{key} is a share, and must be at most 1, got {value}")
    if POSITIVE in marks and not 0 < value < math.inf:
        raise ValueError(f"{key} must be finite and above 0, got {value}")
    if not 0 <= value < math.inf:
        raise ValueError(f"{key} must be finite and at least 0, got {value}")


def shown_option(keyword: str) -> str:
    """Return the name of a model's option in a report. It is marked if a setting has that name."""
    is_ambiguous = keyword in SETTINGS and FOR_LAYER.get(keyword) != keyword
    return OPTION + keyword if is_ambiguous else keyword


def shown(key: str) -> str:
    """Return the name in a report of a setting, or of an option that is given as `layer.NAME`."""
    return shown_option(key.removeprefix(OPTION)) if key.startswith(OPTION) else key
