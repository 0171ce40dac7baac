"""A model: how it is built, which settings it uses, what it needs and whether it is verified."""

from __future__ import annotations

import abc
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from suites.config.recipes import Recipe
from suites.networks import outside, settings, skeletons
from suites.networks.batch import Layout
from suites.networks.constructors import Constructor
from suites.networks.parts import Network
from suites.store.records import OUTSIDE, UNVERIFIED


class Model(abc.ABC):
    # Trained by gradient steps from a seeded start. Any other is solved at once, on the CPU.
    stepped: ClassVar[bool] = True

    @property
    def kind(self) -> Constructor | None:
        """The layer that it is built around."""
        return None

    @property
    def verified(self) -> bool:
        """Whether its layers are checked against their dense S."""
        return bool(self.kind and self.kind.verified)

    @property
    def foreign(self) -> bool:
        """Whether it is called as PyG's modules are: on dense x, and with the arcs' features."""
        return bool(self.kind and not self.kind.verified)

    @property
    def caveat(self) -> str:
        """Why it is not verified, if it is a module."""
        if not (self.kind and self.foreign):
            return ""
        if not self.kind.built_in:
            return UNVERIFIED
        return f"{OUTSIDE}, for {outside.WHY[self.kind.name]}: it trains as PyG's module"

    @abc.abstractmethod
    def network(self, recipe: Recipe, layout: Layout, seed: int = 0) -> Network: ...

    @abc.abstractmethod
    def idle(self, recipe: Recipe, readout: str, implementation: str) -> dict[str, str]:
        """For each setting that does nothing, why."""

    @abc.abstractmethod
    def settings(self, recipe: Recipe, readout: str, implementation: str) -> dict[str, Any]:
        """Those that take effect."""

    def tied(self, recipe: Recipe, readout: str) -> bool:
        """Whether the network's parameters belong to the graph that it was built for."""
        return False

    def solve(self, network: Network, x: Any, target: np.ndarray) -> int:
        """Fit a model that is not `stepped`, and say how many parameters it has."""
        raise NotImplementedError


@dataclass(frozen=True)
class Neural(Model):
    """A recipe's skeleton around one kind of layer."""

    layer: Constructor

    @property
    def kind(self) -> Constructor:
        return self.layer

    def network(self, recipe: Recipe, layout: Layout, seed: int = 0) -> Network:
        return skeletons.build(self.layer, recipe, layout, seed)

    def idle(self, recipe: Recipe, readout: str, implementation: str) -> dict[str, str]:
        return settings.idle(self.layer, recipe, readout, implementation)

    def settings(self, recipe: Recipe, readout: str, implementation: str) -> dict[str, Any]:
        return settings.effective(self.layer, recipe, readout, implementation)

    def tied(self, recipe: Recipe, readout: str) -> bool:
        pools = any(stage.kind == "P" for stage in skeletons.stages_of(recipe))
        return readout != "pool" and (pools or self.layer.flat or self.layer.takes("graph"))
