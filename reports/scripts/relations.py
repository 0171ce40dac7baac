"""Map which of the built-in linear layers lie within which."""

from __future__ import annotations

import inspect
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reports.scripts import sections
from suites.benchmark import markdown
from unified import Graph, Layer, layers
from unified.analysis.probe import Probe
from unified.analysis.recovery import basis_of
from unified.analysis.relations import between
from unified.graph.spectra import UnsuitableGraph

SHAPE = (3, 5)
SIGNS = {"equal": "=", "within": "⊂", "contains": "⊃"}
METHOD = """\
## Relations between the linear layers

`python -m reports.scripts.relations` writes this section. It says which layers can compute which,
as `unified.relate` finds it.

A layer's span is the set of operators Σ_k θ_k S_k, over all values of its parameters. `relate`
takes an orthonormal basis of each span in float64 and measures the principal angles between the
two. An angle of at most 1e-6 radians counts as 0. A relation holds on the graph that it was
measured on, so the map is given for three graphs of 15 vertices.

Read a cell as "row … column": **=** the same span, **⊂** within, **⊃** contains. Any other pair
shows its largest principal angle in degrees. "Dim." is the dimension of the span.

Columns go by the rows' numbers. Each layer has its default options, but TAGCN has 2 hops, the
convolution keeps its size, and R-GCN has 2 relations. Each edge has a random feature and a random
type. Spans leave out the bias, and treat one pair of channels: a layer whose S is learned uses one
operator of its span for every pair, while the others choose one for each. Where eigenvalues repeat,
the span of `nonparametric` depends on the eigensolver's choice of basis. A layer that is not linear
in x has no span, and is listed under each map. MoNet's Gaussians are nearly dependent, so its
dimension counts only the directions above 1e-9 of the strongest.
"""


def graphs() -> dict[str, Graph]:
    """Return three graphs, each of which breaks a coincidence that the one before it allows."""
    vertices, grid = math.prod(SHAPE), Graph.grid(*SHAPE)
    cycle = np.roll(np.eye(vertices), 1, axis=1)
    arcs = grid.edge_index.numpy()
    back_arc_and_loop = [[vertices - 1, 0], [0, 0]]
    one_way = np.concatenate([arcs[:, arcs[0] < arcs[1]], back_arc_and_loop], axis=1)
    weights = np.random.default_rng(0).uniform(0.5, 2, one_way.shape[1])
    return {
        "A ring: undirected, with equal degrees": Graph.from_scipy(cycle + cycle.T),
        "A 3 × 5 grid: undirected, with unequal degrees": grid,
        "A directed, weighted graph with a loop": Graph(one_way, vertices, weights),
    }


def with_arc_inputs(graph: Graph) -> Graph:
    """Give each edge a random feature and a random type, which both of its arcs share."""
    source, target = graph.edge_index
    vertices = graph.num_vertices
    draws = np.random.default_rng(0).random((2, vertices, vertices))
    features, types = draws[:, source.minimum(target), source.maximum(target)]
    types = types.round().astype(int)
    return Graph(graph.edge_index, vertices, graph.weight, features=features, types=types)


def build(name: str, graph: Graph) -> Layer:
    """Build a layer with the options that `METHOD` states."""
    cls = layers.REGISTRY[name]
    if name == "fc":
        return cls(graph.num_vertices, graph.num_vertices)
    offered: dict[str, Any] = {"graph": graph, "shape": SHAPE, "padding": "same", "relations": 2}
    if name == "tagcn":
        offered["hops"] = 2
    keywords = inspect.signature(cls).parameters
    return cls(3, 3, **{key: value for key, value in offered.items() if key in keywords})


@torch.no_grad()
def span_of(layer: Layer, graph: Graph) -> Tensor | None:
    """Return a basis of the layer's span, or None if it is not linear.

    `unified.recover` would refuse MoNet, since rounding hides a part of its span.
    """
    torch.manual_seed(0)
    probe = Probe(layer, graph, layer.in_channels)
    for _ in range(3):
        probe.randomise()
        if probe.nonlinearity():
            return None
    return basis_of(probe)


def spans_on(graph: Graph) -> tuple[dict[str, Tensor], list[str]]:
    """Return the spans of the layers that suit this graph, smallest first.

    Also name the layers that have no span, since they are not linear.
    """
    featured_graph = with_arc_inputs(graph)
    is_grid = graph.fingerprint == Graph.grid(*SHAPE).fingerprint
    spans, not_linear = {}, []
    for name in layers.REGISTRY:
        if name == "conv" and not is_grid:
            continue
        try:
            layer = build(name, graph)
            span = span_of(layer, graph if layer.arc_input == "weight" else featured_graph)
        except UnsuitableGraph:
            continue
        if span is None:
            not_linear.append(name)
        else:
            spans[name] = span
    return dict(sorted(spans.items(), key=lambda item: len(item[1]))), not_linear


def cell(span: Tensor, other: Tensor) -> str:
    """Return the sign of the relation between two spans, or else their largest angle."""
    relation, angles = between(span, other)
    return f"**{SIGNS[relation]}**" if relation in SIGNS else f"{math.degrees(angles[-1]):.2g}"


def table(graph: Graph) -> str:
    spans, not_linear = spans_on(graph)
    header = ["", "Dim.", *map(str, range(1, len(spans) + 1))]
    rows = []
    for number, (name, span) in enumerate(spans.items(), 1):
        cells = [cell(span, other) for other in spans.values()]
        rows.append([f"{number}&nbsp;`{name}`", str(len(span)), *cells])
    names = ", ".join(f"`{name}`" for name in not_linear)
    return f"{markdown.table(header, rows)}\n\nNot linear: {names}."


def main() -> None:
    out = sections.parser(__doc__, "layers.md").parse_args().out
    maps = [f"### {title}\n\n{table(graph)}\n" for title, graph in graphs().items()]
    sections.write(out, "\n".join([METHOD, *maps]))


if __name__ == "__main__":
    main()
