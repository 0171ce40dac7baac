"""A suite: the models that are compared on some data, their recipes and their published scores."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from suites.config.spaces import Range

Settings = dict[str, Any]


@dataclass(frozen=True)
class SuiteModel:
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


class Tuned(NamedTuple):
    """A layer's settings in the recipe "tuned". Other layers inherit `skeleton`, but not `own`.

    They start from the defaults of `Recipe`, and not from the suite's. `figure` is the source's
    score, where that is on our splits. With `paper_wins`, the recipe "paper" did better on
    validation data, and takes their place.
    """

    source: str
    skeleton: Settings
    own: Settings = {}
    figure: float | None = None
    paper_wins: bool = False


@dataclass(frozen=True)
class Suite:
    """The models that `--models all` runs, and their recipes, which all start from `base`.

    The recipe "matched" adds nothing to it. "paper" adds what `by_layer` has for a layer that
    learns badly under `base`, and each model's own settings. Each of `variants` changes those
    further. `tuned` is by data set and layer, and any other of either borrows from the first.
    `ranges` replace the task's in a search. `metric` ranks the models, in place of the target's.
    """

    base: Settings
    models: dict[str, SuiteModel]
    seeds: int = 3
    splits: int = 1
    variants: dict[str, Settings] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    tuned: dict[str, dict[str, Tuned]] = field(default_factory=dict)
    metric: str = ""
    ranges: dict[str, Range] = field(default_factory=dict)
    by_layer: dict[str, Settings] = field(default_factory=dict)

    @property
    def recipes(self) -> list[str]:
        tuned = ["tuned"] if self.tuned else []
        return ["paper", "matched", *self.variants, *tuned]


def plain_models(*layers: str) -> dict[str, SuiteModel]:
    """Return these built-in layers, each under its own name and with no settings of its own."""
    return {layer: SuiteModel(layer) for layer in layers}
