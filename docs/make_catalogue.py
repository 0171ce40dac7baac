"""The text of catalogue.md, from the registry. make_reference.py writes it."""

from __future__ import annotations

import collections
import inspect
import pkgutil
from pathlib import Path
from typing import Any

import torch

from suites.config.defaults import VERTEX_BY_LAYER
from suites.config.model_names import OUTSIDE
from suites.config.protocols.citation import CITATION
from suites.config.recipes import OPTION
from unified import Block, Graph, Layer, layers
from unified.pyg.reference import WithLinearMaps

PAGE = Path(__file__).with_name("catalogue.md")
GRAPH = Graph.grid(2, 3)
LEAD = """\
# The catalogue

Every built-in layer, by the name that `--models` takes. `python -m docs.make_reference` writes this
page from the code. [The formalism](formalism.md#notation) gives the notation: A is the
adjacency matrix [target j, source i], D its degrees, L the Laplacian and I the identity.

K is the number of slices under the default options, with whatever else changes it. The reference
is what `verify` holds the layer to, besides its dense S. The last column says whether
`from_pyg` takes that class."""
# For the layers that `verify` has no reference for, what the tests hold them to.
IN_TESTS = {
    "splinecnn": "SciPy's B-splines",
    "bernnet": "SciPy's Bernstein polynomials",
    "chebnetii": "SciPy's interpolation",
    "jacobiconv": "SciPy's Jacobi polynomials",
}
KINDS = (
    "S is fixed by the graph",
    "S is learned",
    "S depends on x",
    "S depends on the arcs' features or types",
    "Blocks",
)
ON_VERTICES = """\
Under the default recipe, each layer is
[within 15 points of GCN on Cora](../reports/recipes.md#layers-with-their-own-settings), except
for these, which can't be:

- `fc`, which on vertices is `linear`, sees no edges, and a paper's own words tell too little.
- `conv` needs vertices on a regular grid, so it is skipped.
- `nonparametric` has a matrix of Θ for each vertex: 250 million parameters for 140 labels. `atlas`
  leaves it out.

Some layers need other settings than GCN to learn from few labels. So on the citation graphs, on
the digits' vertices and on your own, the default recipe gives them these. `--set` overrides
them, and `--recipe matched` leaves them out. The constructors keep their defaults."""
# PyG's other layers, by the reason for their absence.
ABSENT = {
    "The same S as a layer above, on NVIDIA's or dgNN's CUDA kernels":
        "CuGraphSAGEConv CuGraphGATConv CuGraphRGCNConv FusedGATConv",
    "It is `splinecnn`. PyG's class needs pyg-lib, so nothing here is tested against it":
        "SplineConv",
    "Within `graphconv` or `sage`, with Θ fixed or with a bias on each arc":
        "SimpleConv WLConvContinuous GeneralConv",
    "`rgcn` on two types, with a pattern of blocks in Θ": "SignedConv",
    "Under the formalism, and not written: it needs torch-sparse": "PANConv",
    "Under the formalism, and not written: it has a loss of its own": "SuperGATConv",
    "Under the formalism, and not written: attention within and across types": "RGATConv",
    "Under the formalism, and not written: a softmax for each channel": "GENConv",
    "Under the formalism, but it reads every earlier layer's output": "DNAConv",
    "Under the formalism, but on points in space or on a mesh":
        "PointTransformerConv XConv MeshCNNConv",
    "Outside the formalism: a non-linearity on each arc": "CGConv FiLMConv",
    "Outside the formalism: a maximum or a minimum over neighbours":
        "PNAConv EdgeConv DynamicEdgeConv GravNetConv PointNetConv PPFConv PointGNNConv",
    "Outside the formalism: it hashes colours, and has no gradient": "WLConv",
    "Not a layer on one graph with one kind of vertex":
        "HypergraphConv HeteroConv HGTConv HANConv HEATConv",
}  # fmt: skip


def made(cls: type[Layer], p: int = 4, q: int = 4, graph: Graph = GRAPH, **options: Any) -> Layer:
    needed = {"graph": graph, "shape": graph.num_vertices}
    takes = inspect.signature(cls).parameters
    return cls(p, q, **{key: value for key, value in needed.items() if key in takes}, **options)


def kind(layer: Layer) -> str:
    if isinstance(layer, Block) or layer.arc_input != "weight":
        return KINDS[4 if isinstance(layer, Block) else 3]
    if layer.fixed:
        return KINDS[0]
    first, second = (layer.materialize(x, GRAPH) for x in torch.randn(2, 6, layer.in_channels))
    if not torch.equal(first, second):
        return KINDS[2]
    return KINDS[1] if first.requires_grad else KINDS[0]


def slices(cls: type[Layer]) -> str:
    """Found by changing one size at a time."""
    changes: dict[str, dict[str, Any]] = {"p": {"p": 8}, "q": {"q": 8}}
    changes["vertices"] = {"graph": Graph.grid(3, 3)}
    for name, option in inspect.signature(cls).parameters.items():
        if type(option.default) is int:
            changes[f"`{name}`"] = {name: option.default + 1}
        elif isinstance(option.default, tuple):
            changes[f"`{name}`"] = {name: option.default[1:]}
    usual = made(cls).slices
    movers = [name for name, change in changes.items() if made(cls, **change).slices != usual]
    if "vertices" in movers:
        return "the vertices"
    if "q" in movers:
        return "p · q" if "p" in movers else f"q + {usual - 4}"
    if "p" in movers:
        return "p"
    return f"{usual}, by {' and '.join(movers)}" if movers else str(usual)


def references(layer: Layer) -> list[str]:
    if (reference := layer.reference()) is None:
        return []
    module = reference.module
    own = type(module.propagation if isinstance(module, WithLinearMaps) else module).__name__
    return list(dict.fromkeys([own, *(name.rpartition(".")[2] for name in layer.replaces)]))


def row(name: str, layer: Layer) -> str:
    theirs = references(layer)
    tested = f"in the tests, {IN_TESTS[name]}" if name in IN_TESTS else "none"
    taker = "yes" if layer.replaces or name == "linear" else ""
    reference = ", ".join(f"`{one}`" for one in theirs) or tested
    return f"| [`{name}`](#{name}) | {slices(type(layer))} | {reference} | {taker} |"


def call(make: Any) -> str:
    options = [
        option.name + ("" if option.default is option.empty else f"={option.default!r}")
        for option in list(inspect.signature(make).parameters.values())[2:]
    ]
    return f"`{make.__name__}({', '.join(['p', 'q', *options])})`".replace("'", '"')


def entry(name: str, cls: type[Layer]) -> str:
    source = inspect.getdoc(inspect.getmodule(cls))
    return f"### {name}\n\n{call(cls)}. {source}\n\n{inspect.getdoc(cls)}"


def adjustments() -> str:
    """Return a table of the settings that the default recipe gives to single layers."""
    names = collections.defaultdict(list)
    for name, settings in CITATION.by_layer.items():
        pairs = (f"`{key.removeprefix(OPTION)}={str(v).lower()}`" for key, v in settings.items())
        where = "" if name in VERTEX_BY_LAYER else ", on Cora and CiteSeer only"
        names[", ".join(pairs)].append(f"`{name}`{where}")
    rows = [f"| {', '.join(some)} | {settings} |" for settings, some in names.items()]
    return "\n".join(["| Layers | Settings |", "|---|---|", *rows])


def page() -> str:
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        found = {name: made(cls) for name, cls in layers.REGISTRY.items()}
        kinds = {name: kind(layer) for name, layer in found.items()}
        names = sorted(found, key=lambda name: KINDS.index(kinds[name]))
        table = [row(name, found[name]) for name in names]
    parts = [
        LEAD,
        "\n".join(["| Name | K | Reference | `from_pyg` |", "|---|---|---|---|", *table]),
    ]
    parts += ["## Training on vertices", ON_VERTICES, adjustments()]
    for title in KINDS:
        parts.append(f"## {title}")
        parts += [entry(name, type(found[name])) for name in names if kinds[name] == title]
    parts += ["## Outside the formalism", "These rows train on PyG's own layers, and have no S."]
    for name, maker in OUTSIDE.items():
        make = pkgutil.resolve_name(maker)
        parts += [f"### {name}", f"{call(make)}. It is outside for {make.why_outside}."]
        parts.append(str(inspect.getdoc(make)))
    absent = [
        f"| {', '.join(f'`{one}`' for one in classes.split())} | {why} |"
        for why, classes in ABSENT.items()
    ]
    parts += [
        "## PyG's other layers",
        "Many of them train as they are, [as `pyg:CLASS`](own-layer.md#any-pyg-module).",
    ]
    return (
        "\n\n".join(
            [*parts, "\n".join(["| Classes | Why they are absent |", "|---|---|", *absent])]
        )
        + "\n"
    )
