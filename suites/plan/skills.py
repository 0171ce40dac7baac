"""The skills as plain data: what each tests, what it asks, and how its network differs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from suites.config.suite import Suite, SuiteModel, plain_models

# Each layer is followed by its activation, and a linear head ends the network. Nothing else mixes
# vertices or carries a vertex's own features past a layer. It is tuned for no model.
RECIPE = {
    "block": "classic",
    "width": 32,
    "activation": "elu",
    "dropout": 0,
    "epochs": 6,
    "rate": 0.02,
    "rate_decay": 0.6,
}
# A score above this shows a skill.
SUCCEEDS = 0.9
# A score below this is low. By itself that shows nothing, since training may be the cause.
LOW = 0.5


@dataclass(frozen=True)
class Obstacle:
    """Properties of a layer that keep its score at a skill low, whatever its weights are.

    `properties` has the keys of `relate --json`, each with the values that stand in the way.
    """

    reason: str
    properties: dict[str, tuple[Any, ...]]

    def holds(self, measured: Mapping[str, Any]) -> bool:
        return all(measured.get(key) in values for key, values in self.properties.items())


NO_NEIGHBOURS = Obstacle("it sees no neighbour", {"reach": (0,)})
ONE_HOP = Obstacle(
    "it reaches one hop, and two such layers don't reach far enough", {"reach": (1,)}
)
NO_DEGREE = Obstacle("its output does not change with the degree", {"degree": (False,)})
EVEN_WEIGHTS = Obstacle(
    "it is linear and equivariant, so it weighs all six neighbours alike",
    {"linear": (True,), "equivariant": (True,)},
)
MIRRORED = Obstacle(
    "it is equivariant, so it can't tell a grid from its mirror image", {"equivariant": (True,)}
)


@dataclass(frozen=True)
class Skill:
    """A generated task that isolates one ability of a layer.

    `ability` completes "it can", `task` says what is asked, and `theory` what should happen. Its
    `settings` change `RECIPE`. A low score is a failure only if one of the `obstacles` is its
    cause, or if the network is not `trained`.
    """

    ability: str
    task: str
    theory: str
    settings: dict[str, Any] = field(default_factory=dict)
    splits: int = 1
    obstacles: tuple[Obstacle, ...] = ()
    trained: bool = True

    def cause_of_failure(self, measured: Mapping[str, Any]) -> str:
        """Say why training can't be the cause of a low score, or return "" if it could be."""
        if not self.trained:
            return "nothing is trained there, so the score is the layer's own"
        for obstacle in (NO_NEIGHBOURS, *self.obstacles):
            if obstacle.holds(measured):
                return obstacle.reason
        return ""


SKILLS = {
    "smooth": Skill(
        "average over similar neighbours",
        "Name a vertex's class from features that are mostly noise. Its neighbours share it.",
        "the MLP fails",
    ),
    "contrast": Skill(
        "compare a vertex with its neighbours",
        "Give a vertex's value less the mean of its neighbours', which are independent of it.",
        "GCN trails SAGE",
    ),
    "degree": Skill(
        "count neighbours",
        "Name the degree, from 2 to 5, of held-out vertices. All have the same features.",
        "GAT fails, and GIN succeeds",
        obstacles=(NO_DEGREE,),
    ),
    "lookup": Skill(
        "pick out one neighbour by its features",
        "Fetch the value of the one neighbour in six that has the vertex's key, with one layer.",
        "GATv2 succeeds, GCN fails, and one-head GAT trails",
        {"depth": 1},
        obstacles=(EVEN_WEIGHTS,),
    ),
    "range": Skill(
        "carry a signal over several hops",
        "Name the colour at the other end of a path of 3 to 6 hops, with two layers.",
        "one-hop layers fail at this depth",
        obstacles=(ONE_HOP,),
    ),
    "filter": Skill(
        "filter by frequency",
        "Filter white noise on a grid by exp(−10(λ − 1)²), and in a second network by |sin πλ|. "
        "The score is the mean of the two.",
        "GCN fails; ChebNet and BernNet of degree 10 succeed",
        splits=2,
    ),
    "shift": Skill(
        "tell left from right on a grid",
        "Give the left neighbour's value less the right one's, at each vertex of a grid.",
        "Conv succeeds, and isotropic layers fail",
        obstacles=(MIRRORED,),
    ),
    "isomorphism": Skill(
        "tell graphs with equal degrees apart",
        "Give different outputs for the connected graphs on 7 vertices, with five untrained "
        "layers. The score is the share of the pairs with equal degrees that are told apart.",
        "GIN leaves just the 17 pairs that 1-WL does",
        # A dense S may cost the cube of a batch.
        {"depth": 5, "pool": "sum", "batch": 32},
        trained=False,
    ),
}

# These are the layers of which theory says what they can do.
MODELS = {
    "fc": SuiteModel("linear"),
    **plain_models("conv", "gcn", "sage", "gat", "gatv2", "gin", "tagcn", "chebnet", "bernnet"),
    "chebnet-10": SuiteModel("chebnet", {"terms": 11}),
}
SUITES = {
    name: Suite(RECIPE | skill.settings, MODELS, seeds=1, splits=skill.splits)
    for name, skill in SKILLS.items()
}
