"""How one layer is built from a class: which keywords it takes, and what it is given."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from suites.networks.outside import READY
from suites.networks.parts import OnGraph, Placed, View
from suites.runtime.faults import Unsuited, blamed
from unified import Graph, layers

REQUIRED = inspect.Parameter.empty
HIDDEN = "hidden_channels"
EXPECTED = "built as Class(in_channels, out_channels, **options)"


@dataclass(frozen=True)
class Constructor:
    """A subclass of `unified.Layer`, with the `options` that the user set for it."""

    make: Any
    options: Mapping[str, Any] = field(default_factory=dict)
    # Whether it has a dense S to be checked against.
    verified: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return getattr(self.make, "__name__", type(self.make).__name__)

    @property
    def built_in(self) -> bool:
        return self.make in layers.REGISTRY.values() or self.make in READY.values()

    @property
    def flat(self) -> bool:
        """FC has no channels: it joins all of a graph's inputs to all of its outputs."""
        return isinstance(self.make, type) and issubclass(self.make, layers.FC)

    def says(self, attribute: str, otherwise: Any = None) -> Any:
        """A class attribute of a `Layer`."""
        return getattr(self.make, attribute, otherwise) if self.verified else otherwise

    @property
    def in_the_middle(self) -> bool:
        """Whether, on vertices, it stands between a linear input and a linear output."""
        return bool(self.says("in_the_middle", self.built_in))

    @property
    def concatenates(self) -> bool:
        """Whether a layer's heads stand side by side."""
        return bool(self.options.get("concat", self.says("concat", True)))

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.make)

    @cached_property
    def _by_name(self) -> bool:
        """Whether `out_channels` comes later, as after the `hidden_channels` of a whole network."""
        return not self.verified and "out_channels" in list(self.signature.parameters)[2:]

    @cached_property
    def keywords(self) -> dict[str, Any]:
        """Those but the two sizes, with their defaults."""
        every = self.signature.parameters
        sizes = [p for p in list(every.values())[:2] if p.kind <= p.POSITIONAL_OR_KEYWORD]
        sizes = [*sizes[:1], every["out_channels"]] if self._by_name else sizes
        named = (p for p in every.values() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
        return {p.name: p.default for p in named if p not in sizes}

    @property
    def open_ended(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in self.signature.parameters.values())

    @property
    def choices(self) -> list[str] | None:
        """The options that can be set; None where `**kwargs` leaves that open."""
        return None if self.open_ended else list(self.keywords)

    @property
    def follows_width(self) -> bool:
        """Whether it has a width inside, which is then the recipe's."""
        return not self.verified and self.takes(HIDDEN) and HIDDEN not in self.options

    @property
    def has_heads(self) -> bool:
        return self.takes("heads") or "heads" in self.options

    @property
    def heads(self) -> int:
        """Unless a recipe gives another number."""
        heads = self.options.get("heads", self.keywords.get("heads"))
        return heads if isinstance(heads, int) and heads > 0 else 1

    def takes(self, keyword: str) -> bool:
        return keyword in self.keywords

    def given(self, offered: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the offered keywords that it takes, and over them the user's options."""
        taken = {k: v for k, v in offered.items() if v is not None and self.takes(k)}
        return taken | dict(self.options)

    def layer(
        self,
        p: int,
        q: int,
        graph: Graph,
        shape: tuple[int, ...] | None,
        offered: Mapping[str, Any],
        last: bool = False,
    ) -> Any:
        """A layer from p channels to q. An image keeps its size.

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
        given = self.given({**offered, "graph": graph})
        if self.has_heads and self._side_by_side(p, given):
            given |= {"heads": 1} if last else {}
            if q % (heads := given.get("heads", self.heads)):
                raise Unsuited(f"{heads} heads can't share a width of {q}")
            q //= heads
        return self._made(p, q, given)

    def place(self, layer: Any, q: int, view: View | None) -> Placed:
        return OnGraph(layer, view)

    def _side_by_side(self, p: int, given: dict[str, Any]) -> bool:
        return self.concatenates

    def _made(self, p: int, q: int, given: dict[str, Any]) -> Any:
        sizes, given = ((p,), given | {"out_channels": q}) if self._by_name else ((p, q), given)
        try:
            self.signature.bind(*sizes, **given)
        except TypeError as error:
            missing = [k for k, v in self.keywords.items() if v is REQUIRED and k not in given]
            hint = f"; --set NAME.{missing[0]}=… gives it" if missing else ""
            raise ValueError(
                f"a layer must be {EXPECTED}, and {self.name} is not: {error}{hint}"
            ) from error
        # An option may be a module, which two layers or two trials must not share.
        given |= {key: copy.deepcopy(given[key]) for key in self.options}
        if self.built_in:
            return self.make(*sizes, **given)
        with blamed(f"{self.name} could not be built"):
            return self.make(*sizes, **given)
