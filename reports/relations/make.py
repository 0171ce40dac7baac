"""Write README.md beside this file: the relation map of the built-in linear models."""

from __future__ import annotations

import argparse
import itertools
import math
from pathlib import Path

import numpy as np

from unified import Graph, Layer, layers, relate

SHAPE = (3, 5)
SIGNS = {"equal": "=", "within": "⊂", "contains": "⊃"}
METHOD = """\
# Relations between the linear models

Which layers can compute which, as `unified.relate` finds it. This page is made by

```text
python -m reports.relations.make
```

A layer's span is the set of operators Σ_k θ_k S_k, over all values of its parameters. `relate`
takes an orthonormal basis of each span in float64 and measures the principal angles between the
two. An angle of at most 1e-6 radians counts as 0. A relation holds on the graph that it was
measured on, so the map is given for three graphs of 15 vertices.

Read a cell as "row … column": **=** the same span, **⊂** within, **⊃** contains. Any other pair
shows its largest principal angle in degrees. "Dim." is the dimension of the span.

ChebNet and the polynomial filter have 3 terms, the spline 5, TAGCN and SGC 2 hops, APPNP and
GPR-GNN 10 hops, and the convolution 3 × 3 taps. Spans leave out the bias, and treat one pair of
channels: `gpr` and `learned` use one operator of their span for every pair, while the other models
choose one for each. GAT and GATv2 are not linear in x, so they have no span. Where eigenvalues
repeat, the span of `nonparametric` depends on the eigensolver's choice of basis.
"""


def graphs() -> dict[str, Graph]:
    """Each breaks a coincidence that the one before it allows."""
    n, grid = math.prod(SHAPE), Graph.grid(*SHAPE)
    step = np.roll(np.eye(n), 1, axis=1)
    ends = grid.edge_index.numpy()
    one_way = np.concatenate([ends[:, ends[0] < ends[1]], [[n - 1, 0], [0, 0]]], axis=1)
    weights = np.random.default_rng(0).uniform(0.5, 2, one_way.shape[1])
    return {
        "A ring: undirected, with equal degrees": Graph.from_scipy(step + step.T),
        "A 3 × 5 grid: undirected, with unequal degrees": grid,
        "A directed, weighted graph with a loop": Graph(one_way, n, weights),
    }


def models(graph: Graph) -> dict[str, Layer]:
    """The linear models that are defined on this graph."""
    n = graph.num_vertices
    found: dict[str, Layer] = {"linear": layers.Linear(1, 1), "gcn": layers.GCN(1, 1)}
    found |= {name: layers.REGISTRY[name](1, 1) for name in ("sgc", "appnp", "gpr", "sage")}
    found |= {"chebnet": layers.ChebNet(1, 1), "polynomial": layers.Polynomial(1, 1)}
    found["tagcn"] = layers.TAGCN(1, 1, hops=2)
    if graph.is_undirected:
        found["spline"] = layers.Spline(1, 1)
        found["nonparametric"] = layers.NonParametric(1, 1, graph=graph)
    if graph.fingerprint == Graph.grid(*SHAPE).fingerprint:
        found["conv"] = layers.Conv(1, 1, shape=SHAPE, padding="same")
    return found | {"learned": layers.LearnedArcs(1, 1, graph=graph), "fc": layers.FC(n, n)}


def table(graph: Graph) -> str:
    found = models(graph)
    cells: dict[str, list[str]] = {name: [] for name in found}
    dimensions = {}
    for row, column in itertools.product(found, repeat=2):
        relation = relate(found[row], found[column], graph)
        dimensions[row] = relation.dimensions[0]
        angle = f"{math.degrees(relation.angles[-1]):.2g}°"
        cells[row].append(f"**{SIGNS[relation.kind]}**" if relation.kind in SIGNS else angle)
    rows = [["", "Dim.", *found], ["---"] * (len(found) + 2)]
    rows += [[f"`{name}`", str(dimensions[name]), *cells[name]] for name in found]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("README.md"))
    out = parser.parse_args().out
    maps = [f"## {title}\n\n{table(graph)}\n" for title, graph in graphs().items()]
    out.write_text("\n".join([METHOD, *maps]), "utf-8")


if __name__ == "__main__":
    main()
