"""How one layer is built from a subclass of `unified.Layer`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from suites.networks.makers import Maker
from suites.networks.parts import OnGraph, Placed, View
from suites.runtime.faults import Unsuited
from unified import Graph, layers

HIDDEN = "hidden_channels"


class Constructor(Maker):
    """Builds layers of one class, and says what a skeleton needs to know of them."""

    arguments = ("in_channels", "out_channels")
    expected = "a layer must be built as Class(in_channels, out_channels, **options)"
    # Whether it has a dense S to be checked against.
    verified: ClassVar[bool] = True

    @property
    def built_in(self) -> bool:
        return self.make in layers.REGISTRY.values()

    @property
    def flat(self) -> bool:
        """Whether it is FC, which joins all of a graph's inputs to all of its outputs."""
        return isinstance(self.make, type) and issubclass(self.make, layers.FC)

    @property
    def arc_input(self) -> str | None:
        """What it reads of each arc, if it says so: "weight", "features" or "types"."""
        return str(self.make.arc_input)

    @property
    def in_the_middle(self) -> bool:
        """Whether, on vertices, it stands between a linear input and a linear output."""
        return bool(self.make.in_the_middle)

    @property
    def blurs(self) -> bool:
        return bool(self.make.states("blurs"))

    @property
    def concatenates(self) -> bool:
        """Whether its heads stand side by side."""
        return bool(self.options.get("concat", getattr(self.make, "concat", True)))

    @property
    def follows_width(self) -> bool:
        """Whether it has a hidden width of its own, which is set to the recipe's width."""
        return False

    def sizes(self, width: int, arc_features: int, arc_types: int) -> dict[str, Any]:
        """Return the keywords that tell it of the network's width and of the arcs.

        Only a layer that can't go without is told of the arcs. GAT, for one, reads their features
        only if the user asks.
        """
        if self.arc_input == "features":
            return {"edge_dim": arc_features or None}
        if self.arc_input == "types":
            return {"relations": arc_types or None}
        return {HIDDEN: width} if self.built_in else {}

    def layer(
        self,
        p: int,
        q: int,
        graph: Graph,
        shape: tuple[int, ...] | None,
        offered: Mapping[str, Any],
        last: bool = False,
    ) -> Any:
        """Build a layer from p channels to q. An image keeps its size.

        Heads that stand side by side share the q channels. The `last` layer, whose channels are
        the network's outputs, has one such head.
        """
        if self.takes("shape"):
            if shape is None:
                raise Unsuited(
                    "a convolution needs vertices on a regular grid, and this graph has none"
                )
            offered = {**offered, "shape": shape, "padding": "same"}
        if self.flat:
            p, q = p * graph.num_vertices, q * graph.num_vertices
        keywords = self.given({**offered, "graph": graph})
        if self.has_heads and self._has_heads_side_by_side(p, keywords):
            if last:
                keywords["heads"] = 1
            heads = keywords.get("heads", self.heads)
            if q % heads:
                raise Unsuited(f"{heads} heads can't share a width of {q}")
            q //= heads
        return self.call((p, q), keywords)

    def place(self, layer: Any, q: int, view: View | None) -> Placed:
        """Return the layer as a part of a network."""
        return OnGraph(layer, view)

    def _has_heads_side_by_side(self, p: int, keywords: dict[str, Any]) -> bool:
        return self.concatenates
