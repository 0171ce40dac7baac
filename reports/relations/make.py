"""Write README.md beside this file: the relation map of the built-in linear models."""

from __future__ import annotations

import argparse
import inspect
import math
from pathlib import Path

import numpy as np
from torch import Tensor

from unified import Graph, layers, recover
from unified.analysis.relations import between
from unified.graph.spectra import UnsuitableGraph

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

Columns go by the rows' numbers. Each layer has its default options, but TAGCN has 2 hops, the
convolution keeps its size, and R-GCN has 2 relations. Each edge has a random feature and a random
type. Spans leave out the bias, and treat one pair of channels: a layer whose S is learned uses one
operator of its span for every pair, while the others choose one for each. Where eigenvalues repeat,
the span of `nonparametric` depends on the eigensolver's choice of basis. A layer that is not linear
in x has no span, and is listed under each map. MoNet's Gaussians are nearly dependent, so its
dimension counts only the directions above 1e-9 of the strongest.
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


def spans(graph: Graph) -> tuple[dict[str, Tensor], list[str]]:
    """Those of the layers that are defined on this graph; and the layers that are not linear."""
    (source, target), n = (ends := graph.edge_index), graph.num_vertices
    draws = np.random.default_rng(0).random((2, n, n))
    feature, kind = draws[:, source.minimum(target), source.maximum(target)]
    described = Graph(ends, n, graph.weight, features=feature, types=kind.round().astype(int))
    is_grid = graph.fingerprint == Graph.grid(*SHAPE).fingerprint
    given = {"graph": graph, "shape": SHAPE, "padding": "same", "relations": 2}
    found, others = {}, []
    for name, cls in layers.REGISTRY.items():
        takes = inspect.signature(cls).parameters
        options = {key: value for key, value in given.items() if key in takes}
        options |= {"hops": 2} if name == "tagcn" else {}
        if name == "conv" and not is_grid:
            continue
        try:
            layer = cls(n, n) if name == "fc" else cls(3, 3, **options)
            on = graph if layer.arc_input == "weight" else described
            found[name] = recover(layer, on, layer.in_channels)
        except UnsuitableGraph:
            continue
        except ValueError as error:
            if "not linear" not in str(error):
                raise
            others.append(name)
    return dict(sorted(found.items(), key=lambda item: len(item[1]))), others


def table(graph: Graph) -> str:
    found, others = spans(graph)
    rows = [["", "Dim.", *(str(n + 1) for n in range(len(found)))], ["---"] * (len(found) + 2)]
    for number, (name, span) in enumerate(found.items(), 1):
        cells = [
            f"**{SIGNS[kind]}**" if kind in SIGNS else f"{math.degrees(angles[-1]):.2g}"
            for kind, angles in (between(span, other) for other in found.values())
        ]
        rows.append([f"{number}&nbsp;`{name}`", str(len(span)), *cells])
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{lines}\n\nNot linear: {', '.join(f'`{name}`' for name in others)}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("README.md"))
    out = parser.parse_args().out
    maps = [f"## {title}\n\n{table(graph)}\n" for title, graph in graphs().items()]
    out.write_text("\n".join([METHOD, *maps]), "utf-8")


if __name__ == "__main__":
    main()
