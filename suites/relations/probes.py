"""A small float64 copy of any model's layer, which can be measured by calling it."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from suites.networks.batch import Batch
from suites.networks.constructors import HIDDEN, Constructor
from suites.networks.parts import Placed, whole
from suites.networks.pyg_layers import ARC_SIZES, PyGLayer
from suites.relations.graphs import SHAPE, VERTICES, first_graph
from suites.runtime import faults
from unified import Graph, Layer
from unified.analysis.probe import Probe, float_parameters

# It has many divisors, for layers that share their channels out.
WIDTH = 12


@contextlib.contextmanager
def probing() -> Iterator[None]:
    """Run a block seeded, without gradients, and on one thread, which is fastest at these sizes."""
    threads = torch.get_num_threads()
    with torch.random.fork_rng([]), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.default_generator.manual_seed(0)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


class _Float32AsFloat64(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widened(value: Any) -> Any:
            return torch.float64 if value is torch.float32 else value

        if func is Tensor.float:
            func = Tensor.double
        keywords = {key: widened(value) for key, value in (kwargs or {}).items()}
        return func(*map(widened, args), **keywords)


@contextlib.contextmanager
def _in_float64() -> Iterator[None]:
    """Give float64 to code that asks for float32 or for no type, as most modules' code does."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Float32AsFloat64():
            yield
    finally:
        torch.set_default_dtype(default)


class ModuleAsLayer(nn.Module):
    """An adapter through which any part of a network is called with (x, graph), as a `Layer` is.

    The arcs get as many features as the part was built for.
    """

    def __init__(self, part: Placed, arc_features: int) -> None:
        super().__init__()
        self.part = part
        self.arc_features = arc_features

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        features = graph.features
        if self.arc_features > 1:
            first_feature = graph.weight[:, None] if features is None else features
            features = first_feature ** torch.arange(1, self.arc_features + 1)
        with _in_float64():
            return self.part(x, Batch(x, graph, features))


class WithActivation(nn.Module):
    """A layer that is followed by the class of `torch.nn` that `activation` names."""

    def __init__(self, layer: nn.Module, activation: str) -> None:
        super().__init__()
        self.layer = layer
        self.activation = getattr(nn, activation)()

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return self.activation(self.layer(x, graph))


class NotFinite(faults.Unsuited):
    """A layer's output has a NaN or an infinity."""


@dataclass(frozen=True)
class SmallLayer:
    """A model's layer from `width` channels to as many, which can be built with new weights.

    `activation` names a class of `torch.nn`, if one follows the layer.
    """

    constructor: Constructor
    width: int = WIDTH
    activation: str = ""

    @classmethod
    def of(cls, constructor: Constructor, widths: tuple[int, ...] = (WIDTH, 16, 32)) -> SmallLayer:
        """Return the layer at the first of these widths at which it runs.

        Each width is rounded up to a multiple of the number of heads.
        """
        if constructor.flat:
            widths = (1,)
        errors = []
        for width in widths:
            try:
                layer = cls(constructor, math.ceil(width / constructor.heads) * constructor.heads)
                layer._require_measurable()
                return layer
            except ValueError as error:
                errors.append(error)
        raise errors[0]

    @property
    def name(self) -> str:
        return self.constructor.name

    def _require_measurable(self) -> None:
        graph = first_graph()
        with probing():
            module, x = self.build(graph), self.random_input()
            with faults.blamed(f"{self.name} fails on a small graph"):
                first, second = (self.output(module, x, graph) for _ in range(2))
        if not all(parameter.numel() for parameter in module.parameters()):
            raise ValueError(f"{self.name} has a parameter of size 0, at a width of {self.width}")
        if not first.allclose(second):
            raise ValueError(
                f"{self.name} gives two outputs for one input in eval mode, so it can't be "
                "measured: does a dropout lack training=self.training?"
            )

    def build(self, graph: Graph) -> nn.Module:
        """Return a module that is called with (x, graph), in float64 and in eval mode.

        It has the weights that its own constructor gives it.
        """
        constructor, offered = self.constructor, self._offered_keywords()
        shape = SHAPE if graph.num_vertices == VERTICES else (graph.num_vertices,)
        with contextlib.nullcontext() if constructor.verified else _in_float64():
            module: nn.Module = constructor.layer(self.width, self.width, graph, shape, offered)
        if isinstance(module, Layer):
            module.backend = "torch"  # nothing is worth compiling for
        keywords = constructor.keywords | constructor.given(offered)
        arc_features = max(keywords.get(key) or 0 for key in ARC_SIZES)
        if not constructor.verified or arc_features > 1:
            module = self._adapted(module, arc_features)
        if self.activation:
            module = WithActivation(module, self.activation)
        return module.double().eval()

    def _offered_keywords(self) -> dict[str, int | None]:
        """Return the sizes that the constructor may need, which a data set would otherwise give."""
        constructor = self.constructor
        required = [key for key in (*ARC_SIZES, "heads") if constructor.requires(key)]
        offered: dict[str, int | None] = dict.fromkeys(required, 1)
        offered[HIDDEN] = None if constructor.verified else self.width
        if constructor.arc_input == "features":
            offered["edge_dim"] = 1
        elif constructor.arc_input == "types":
            offered["relations"] = 2
        return offered

    def _adapted(self, module: nn.Module, arc_features: int) -> ModuleAsLayer:
        part = self.constructor.place(module, self.width, whole)
        # A module that could be built for features on the arcs, and was not, can't take any.
        could_take_features = any(map(self.constructor.takes, ARC_SIZES))
        if isinstance(part, PyGLayer) and could_take_features and not arc_features:
            part.on_arcs = [name for name in part.on_arcs if name != "edge_attr"]
        return ModuleAsLayer(part, arc_features)

    def perturbed(self, graph: Graph, spread: float = 0.5) -> nn.Module:
        """Build the module, and add noise to every parameter.

        Many parameters start at a value, such as 0, that hides a part of the layer.
        """
        module, x = self.build(graph), self.random_input(graph.num_vertices)
        for parameter in float_parameters(module):
            parameter.add_(torch.randn_like(parameter), alpha=spread)
        if not module(x, graph).isfinite().all():  # a parameter may stand under a square root
            for parameter in float_parameters(module):
                parameter.abs_()
        return module

    def probe(self, graph: Graph) -> Probe:
        """Return a probe of the module, whose weights are drawn from a normal distribution."""
        probe = Probe(self.build(graph), graph, self.width)
        probe.randomise()
        return probe

    def random_input(self, vertices: int = VERTICES) -> Tensor:
        return torch.randn(vertices, self.width, dtype=torch.float64)

    def output(self, module: nn.Module, x: Tensor, graph: Graph) -> Tensor:
        """Call the module. Raise `Unsuited` unless it gives one finite row for each vertex."""
        y = module(x.clone(), graph)
        if len(y) != len(x):
            raise faults.Unsuited(f"it maps {len(x)} vertices to {len(y)}, so it is no graph layer")
        if not y.isfinite().all():
            raise NotFinite(f"the output of {self.name} is not finite")
        return y
