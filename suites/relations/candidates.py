"""A layer's relatives in the atlas: what `spans` and `fits` both search, and both return."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from suites.networks.constructors import Constructor
from suites.relations.probes import WIDTH, Specimen
from unified import layers
from unified.analysis.relations import Kind

MOST_HOPS = 16


@dataclass(frozen=True)
class Known:
    """A layer of the atlas, with the options that were searched for."""

    model: str
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    # The name of a class of torch's, if an activation follows.
    then: str = ""

    @property
    def kind(self) -> Constructor:
        return Constructor(layers.REGISTRY[self.model], self.options)

    @property
    def is_linear(self) -> bool:
        """Whether the layer has a span, apart from any activation that follows it."""
        return layers.REGISTRY[self.model].states("is_linear")

    @property
    def title(self) -> str:
        options = " ".join(f"{key}={value}" for key, value in self.options.items())
        return (
            self.kind.name
            + f" with {options}" * bool(options)
            + f" followed by {self.then}" * bool(self.then)
        )

    def specimen(self, width: int = WIDTH) -> Specimen:
        return Specimen(self.kind, width, self.then)

    def plain(self) -> dict[str, Any]:
        return {"model": self.model, "options": self.options} | (
            {"then": self.then} if self.then else {}
        )


@dataclass(frozen=True)
class Match:
    """How the layer lies against a known one on plain graphs, and as far as it can on the others.

    `distance` is 0 for an equal one. `size` orders the known layers by how much they can compute.
    `differs` are the other graphs on which the relation fails, and `parts` those without which the
    two would be equal. `ties` are the limits on each one's channels, where the spans hide those.
    """

    known: Known
    relation: Kind
    distance: float
    size: int
    differs: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    ties: tuple[str, str] = ("", "")
    # Whether it would hold the layer, but for a tail that is lost in rounding.
    nearly: bool = False

    @property
    def hides(self) -> str:
        ours, theirs = self.ties
        if ours and ours == theirs:
            return f"in both {ours}, and a fit of the one to the other failed"
        return ", and ".join([f"here {ours}"] * bool(ours) + [f"there {theirs}"] * bool(theirs))


def universal() -> list[str]:
    """Name the layers that contain nearly everything, so that to lie within one says nothing."""
    return [name for name, cls in layers.REGISTRY.items() if cls.states("is_universal")]


def atlas(subject: Constructor) -> Iterator[Known]:
    """With their default options. A built-in layer is not held against itself."""
    for name, cls in layers.REGISTRY.items():
        if not cls.states("is_universal") and cls is not subject.make:
            yield Known(name)


def varied(known: Known, reach: int | None) -> Iterator[Known]:
    """Every setting of the options that shape S, for a layer of this reach to be held against."""
    most = max(1, min(10 if reach is None else reach, MOST_HOPS))
    few = (c for size in (2, 3) for c in itertools.combinations(range(min(most, 3) + 1), size))
    runs = (range(first, last + 1) for first in (0, 1) for last in range(3, min(most, 10) + 1))
    choices: dict[str, Any] = {
        "hops": range(1, most + 1),
        "terms": range(4, 9) if known.model == "spline" else range(2, most + 2),
        "powers": map(list, dict.fromkeys(map(tuple, (*few, *runs)))),
        "normalization": ("sym", None) if known.model == "spline" else ("sym", "rw", None),
        "average": (False, True),
    }
    taken = {key: values for key, values in choices.items() if known.kind.takes(key)}
    for values in itertools.product(*taken.values()):
        options = dict(zip(taken, values, strict=True))
        usual = [("normalization", "sym"), ("average", False)]
        yield Known(known.model, {k: v for k, v in options.items() if (k, v) not in usual})
