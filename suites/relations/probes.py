"""What `relate` measures: a small layer of any model, and the graphs that it is held on."""

from __future__ import annotations

import contextlib
import functools
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from suites.networks.batch import Batch
from suites.networks.constructors import HIDDEN, Constructor
from suites.networks.parts import Placed, whole
from suites.networks.pyg_layers import ARC_SIZES, PyGLayer
from suites.runtime import faults
from unified import Graph, Layer
from unified.analysis.probe import Probe, float_parameters

SHAPE = (4, 6)
VERTICES = math.prod(SHAPE)
# It has many divisors, for layers that share their channels out.
WIDTH = 12


def both_ways(ends: Any, vertices: int = VERTICES) -> Graph:
    a = np.zeros((vertices, vertices))
    a[tuple(np.asarray(ends))] = 1
    return Graph.from_scipy(np.maximum(a, a.T))


def ring(vertices: int = VERTICES, steps: tuple[int, ...] = (1,)) -> Graph:
    places = np.arange(vertices)
    ends = [np.stack([places, np.roll(places, step)]) for step in steps]
    return both_ways(np.concatenate(ends, 1), vertices)


def irregular(vertices: int = VERTICES, seed: int = 0, hub: int = 0) -> Graph:
    """A random tree with more edges, some of which close triangles. Vertex 0 gains `hub` more."""
    generator, child = np.random.default_rng(seed), np.arange(1, vertices)
    parent = np.r_[0, generator.integers(0, child)]
    closing = generator.choice(child, vertices // 4, replace=False)
    spokes = generator.choice(child, hub, replace=False)
    more = generator.integers(vertices, size=(2, vertices // 3))
    parts: Any = [
        [child, parent[1:]],
        [closing, parent[parent[closing]]],
        [spokes, 0 * spokes],
        more,
    ]
    ends = np.concatenate(parts, 1)
    return both_ways(ends[:, ends[0] != ends[1]], vertices)


@functools.cache
def plain_graphs() -> tuple[Graph, ...]:
    """Undirected, with no weights, loops or isolated vertices, as most benchmarks are. None is
    regular, since most normalisations coincide on one that is."""
    return irregular(), Graph.grid(*SHAPE), irregular(seed=1, hub=12)


@functools.cache
def other_graphs() -> dict[str, Graph]:
    """The first plain graph, by what it gains."""
    generator, (source, target) = np.random.default_rng(0), irregular().edge_index.numpy()
    ends, edge = (
        np.stack([source, target]),
        (np.minimum(source, target), np.maximum(source, target)),
    )
    weight, feature, kind = generator.random((3, VERTICES, VERTICES))[:, *edge]
    around = np.stack([np.arange(VERTICES), np.roll(np.arange(VERTICES), 1)])
    one_way = np.unique(np.concatenate([ends[:, source < target], around], 1), axis=1)
    return {
        "weights": Graph(ends, VERTICES, 0.25 + 2 * weight),
        "direction": Graph(one_way, VERTICES),
        "loops": Graph(np.concatenate([ends, [[1, 4, 9]] * 2], 1), VERTICES),
        "isolated vertices": Graph(ends[:, (ends < VERTICES - 2).all(0)], VERTICES),
        "edge features": Graph(ends, VERTICES, features=feature, types=kind.round().astype(int)),
    }


@contextlib.contextmanager
def probing() -> Iterator[None]:
    """Seeded, without gradients, and on one thread, which is the fastest at these sizes."""
    threads = torch.get_num_threads()
    with torch.random.fork_rng([]), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.default_generator.manual_seed(0)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


class Doubled(TorchFunctionMode):
    """Float64 wherever code asks for float32, or for no type, as most modules' code does."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widened(value: Any) -> Any:
            return torch.float64 if value is torch.float32 else value

        func = Tensor.double if func is Tensor.float else func
        return func(*map(widened, args), **{k: widened(v) for k, v in (kwargs or {}).items()})

    @classmethod
    @contextlib.contextmanager
    def block(cls) -> Iterator[None]:
        usual = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            with cls():
                yield
        finally:
            torch.set_default_dtype(usual)


class Adapted(nn.Module):
    """Any placed module, called as a `Layer` is. The arcs get as many features as it was told."""

    def __init__(self, part: Placed, features: int) -> None:
        super().__init__()
        self.part, self.features = part, features

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        values = graph.features
        if self.features > 1:
            first = graph.weight[:, None] if values is None else values
            values = first ** torch.arange(1, self.features + 1)
        with Doubled.block():
            return self.part(x, Batch(x, graph, values))


class Activated(nn.Module):
    def __init__(self, layer: nn.Module, activation: str) -> None:
        super().__init__()
        self.layer, self.activation = layer, getattr(nn, activation)()

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return self.activation(self.layer(x, graph))


class NotFinite(faults.Unsuited):
    """A layer's output has a NaN or an infinity."""


@dataclass(frozen=True)
class Specimen:
    """A model's layer from `width` channels to as many, `then` perhaps an activation."""

    kind: Constructor
    width: int = WIDTH
    then: str = ""

    @classmethod
    def of(cls, kind: Constructor, widths: tuple[int, ...] = (WIDTH, 16, 32)) -> Specimen:
        """At the first of these widths at which it runs, rounded up for its heads."""
        errors = []
        for width in (1,) if kind.flat else widths:
            try:
                (found := cls(kind, math.ceil(width / kind.heads) * kind.heads))._require_running()
                return found
            except ValueError as error:
                errors.append(error)
        raise errors[0]

    def _require_running(self) -> None:
        name, graph = self.kind.name, plain_graphs()[0]
        with probing():
            module, x = self.built(graph), self.noise()
            with faults.blamed(f"{name} fails on a small graph"):
                first, second = (self.output(module, x, graph) for _ in range(2))
        if not all(parameter.numel() for parameter in module.parameters()):
            raise ValueError(f"{name} has a parameter of size 0, at a width of {self.width}")
        if not first.allclose(second):
            raise ValueError(
                f"{name} gives two outputs for one input in eval mode, so it can't be measured: "
                "does a dropout lack training=self.training?"
            )

    def built(self, graph: Graph) -> nn.Module:
        """In float64 and eval mode, with its own first weights. It is called with (x, graph)."""
        kind, count = self.kind, graph.num_vertices
        needed = [key for key in (*ARC_SIZES, "heads") if kind.requires(key)]
        offered = dict.fromkeys(needed, 1) | {HIDDEN: None if kind.verified else self.width}
        offered |= {"features": {"edge_dim": 1}, "types": {"relations": 2}}.get(
            kind.arc_input or "", {}
        )
        shape = SHAPE if count == VERTICES else (count,)
        with contextlib.nullcontext() if kind.verified else Doubled.block():
            layer = kind.layer(self.width, self.width, graph, shape, offered)
        given = kind.keywords | kind.given(offered)
        features = max(given.get(key) or 0 for key in ARC_SIZES)
        if isinstance(layer, Layer):
            layer.backend = "torch"  # nothing is worth compiling for
        if not kind.verified or features > 1:
            layer = Adapted(part := kind.place(layer, self.width, whole), features)
            if isinstance(part, PyGLayer) and not features and any(map(kind.takes, ARC_SIZES)):
                part.on_arcs = [name for name in part.on_arcs if name != "edge_attr"]
        module: nn.Module = Activated(layer, self.then) if self.then else layer
        return module.double().eval()

    def drawn(self, graph: Graph, spread: float = 0.5) -> nn.Module:
        """With noise on every parameter, since many start at a value that hides part of a layer."""
        module, x = self.built(graph), self.noise(graph.num_vertices)
        for parameter in float_parameters(module):
            parameter.add_(torch.randn_like(parameter), alpha=spread)
        for parameter in () if module(x, graph).isfinite().all() else float_parameters(module):
            parameter.abs_()  # one may stand under a root
        return module

    def probe(self, graph: Graph) -> Probe:
        """Under normal weights."""
        (probe := Probe(self.built(graph), graph, self.width)).randomise()
        return probe

    def noise(self, vertices: int = VERTICES) -> Tensor:
        return torch.randn(vertices, self.width, dtype=torch.float64)

    def output(self, module: nn.Module, x: Tensor, graph: Graph) -> Tensor:
        """`Unsuited` if it is not finite, or does not lie on the vertices."""
        y = module(x.clone(), graph)
        if len(y) != len(x):
            raise faults.Unsuited(f"it maps {len(x)} vertices to {len(y)}, so it is no graph layer")
        if not y.isfinite().all():
            raise NotFinite(f"the output of {self.kind.name} is not finite")
        return y
