"""The layers of the atlas that a layer is compared with, and the result of one comparison."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from suites.networks.constructors import Constructor
from suites.relations.probes import WIDTH, SmallLayer
from unified import layers
from unified.analysis.relations import Kind

MOST_HOPS = 16
# A candidate's options leave these out, since they are the defaults.
USUAL_OPTIONS = (("normalization", "sym"), ("average", False))


@dataclass(frozen=True)
class Candidate:
    """A layer of the atlas with particular options.

    `activation` names a class of `torch.nn`, if one follows the layer.
    """

    model: str
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    activation: str = ""

    @property
    def constructor(self) -> Constructor:
        return Constructor(layers.REGISTRY[self.model], self.options)

    @property
    def is_linear(self) -> bool:
        """Whether the layer has a span, apart from any activation that follows it."""
        return layers.REGISTRY[self.model].states("is_linear")

    @property
    def title(self) -> str:
        """Its name in a sentence, such as "GAT with heads=2 followed by ReLU"."""
        words = [self.constructor.name]
        if self.options:
            words += ["with", *(f"{key}={value}" for key, value in self.options.items())]
        if self.activation:
            words += ["followed by", self.activation]
        return " ".join(words)

    def layer(self, width: int = WIDTH) -> SmallLayer:
        return SmallLayer(self.constructor, width, self.activation)

    def plain(self) -> dict[str, Any]:
        """Return it as `relate --json` prints it."""
        values: dict[str, Any] = {"model": self.model, "options": self.options}
        if self.activation:
            values["then"] = self.activation
        return values


class Limits(NamedTuple):
    """What a comparison of spans can't see, in the layer and in the candidate, as two clauses.

    An example is "all channels are tied to one operator". A side with no such limit has "".
    """

    ours: str = ""
    theirs: str = ""


@dataclass(frozen=True)
class Match:
    """How the layer relates to a candidate, on the plain graphs and on as many variants as it can.

    `distance` is 0 between equal layers. `size` orders the candidates by how much they can compute.
    `fails_with` names the variant graphs on which the relation does not hold, and `equal_but_for`
    those without which the two would be equal. A candidate `approximates` a layer that it would
    contain, but for a tail that is lost in rounding.
    """

    candidate: Candidate
    relation: Kind
    distance: float
    size: int
    fails_with: tuple[str, ...] = ()
    equal_but_for: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
    approximates: bool = False

    @property
    def caveat(self) -> str:
        """The limits as one clause. It is "" if the layers are related as their spans are."""
        ours, theirs = self.limits
        if ours and ours == theirs:
            return f"in both {ours}, and a fit of the one to the other failed"
        clauses = []
        if ours:
            clauses.append(f"here {ours}")
        if theirs:
            clauses.append(f"there {theirs}")
        return ", and ".join(clauses)


def universal() -> list[str]:
    """Name the layers that contain nearly everything, so that to lie within one says nothing."""
    return [name for name, cls in layers.REGISTRY.items() if cls.states("is_universal")]


def atlas(subject: Constructor) -> Iterator[Candidate]:
    """Yield the built-in layers with their default options, but not the subject's own class."""
    for name, cls in layers.REGISTRY.items():
        if not cls.states("is_universal") and cls is not subject.make:
            yield Candidate(name)


def variants(candidate: Candidate, reach: int | None) -> Iterator[Candidate]:
    """Yield the candidate under every setting of the options that shape its S.

    The settings go up to the `reach` of the layer that it is compared with.
    """
    most_hops = max(1, min(10 if reach is None else reach, MOST_HOPS))
    choices: dict[str, Any] = {
        "hops": range(1, most_hops + 1),
        "terms": range(2, most_hops + 2),
        "powers": _sets_of_powers(most_hops),
        "normalization": ("sym", "rw", None),
        "average": (False, True),
    }
    if candidate.model == "spline":
        choices |= {"terms": range(4, 9), "normalization": ("sym", None)}
    keys = [key for key in choices if candidate.constructor.takes(key)]
    for values in itertools.product(*(choices[key] for key in keys)):
        options = zip(keys, values, strict=True)
        unusual = dict(option for option in options if option not in USUAL_OPTIONS)
        yield Candidate(candidate.model, unusual)


def _sets_of_powers(most_hops: int) -> list[list[int]]:
    """Return MixHop's choices: any two or three powers up to 3, and the runs from 0 or 1 to 10."""
    low_powers = range(min(most_hops, 3) + 1)
    few = [powers for size in (2, 3) for powers in itertools.combinations(low_powers, size)]
    lasts = range(3, min(most_hops, 10) + 1)
    runs = [tuple(range(first, last + 1)) for first in (0, 1) for last in lasts]
    return [list(powers) for powers in dict.fromkeys([*few, *runs])]
