"""The cases of the speed benchmark, as plain data."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

GROUPS = {
    "steps": "Whole training steps",
    "seeds": "A table of seeds",
    "folds": "Ten folds or seeds of small graphs",
    "epochs": "An epoch on small graphs",
    "loops": "A user's own loop on small graphs",
    "modules": "A user's own layer, after `accelerate`",
    "large": "One layer on the large graph",
    "atlas": "The atlas on the large graph",
    "small": "One layer on a small graph",
    "dense": "FC and Conv",
    "arcs": "Cost against arcs",
    "terms": "Cost against terms",
    "planner": "The planner",
}
OURS = "ours"
LABELS = {
    OURS: "thetasx",
    "edge_index": "PyG, edge_index",
    "csr": "PyG, torch CSR",
    "sparse_tensor": "PyG, torch-sparse",
    "compiled": "PyG, torch.compile",
    "tuned csr": "PyG tuned, torch CSR",
    "tuned sparse_tensor": "PyG tuned, torch-sparse",
    "tuned cusparse": "PyG tuned, dense x",
    "tuned batches": "PyG tuned, prepared batches",
    "loader": "PyG, DataLoader",
    "singly": "thetasx, one at a time",
    "command": "thetasx, the whole command",
    "products": "the products alone",
    "cusparse": "cuSPARSE",
    "einsum": "dense einsum",
    "torch": "torch's own",
}
# The options of each graph layer, unless a case changes them.
OPTIONS: dict[str, dict[str, Any]] = {
    "gcn": {},
    "chebnet": {"terms": 3},
    "tagcn": {"hops": 3},
    "gat": {"heads": 8},
}
# The S of these layers is made of products with one fixed operator.
FIXED = ("gcn", "chebnet", "tagcn")
# The large graph has the size of ogbn-arxiv: these vertices, and this many pairs drawn.
VERTICES, PAIRS = 169_343, 1_166_243
# The other layers that run on the large graph, with their options there.
ATLAS: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("graphconv", "lg", "clustergcn", "le", "mf", "dirgnn", "gcnii")},
    "ssg": {"hops": 3},
    "mixhop": {"powers": [0, 1, 2, 3]},
    **{name: {"heads": 8} for name in ("gatv2", "transformer", "eg", "gps")},
    **{name: {} for name in ("agnn", "fagcn", "feast", "resgated")},
    "rgcn": {"relations": 8},
    **{name: {"edge_dim": 2} for name in ("monet", "nnconv", "pdn", "splinecnn", "gine")},
    **{name: {} for name in ("gin", "arma", "gatedgraph", "antisymmetric")},
    **{name: {} for name in ("bernnet", "chebnetii", "jacobiconv")},
}
# PyG's NNConv holds a matrix for each arc, and GPS attends to every pair of vertices.
FEWER_PAIRS = {"nnconv": 30_000, "gps": 100_000}
# A table of seeds has so many seeds and, at its full size, at most so many epochs.
SEEDS, EPOCHS = 100, 200
# The layers of `baselines.papers`, and the vertices and pairs of the two graphs that they run on.
PAPERS = ("SignedGate", "DotAttention", "CosineFilter", "HeadGates", "Diffusion", "NGCF")
# Beside those, PyG's layers of these names are timed in a user's loop.
IN_LOOPS = ("gcn", "gat", "sage", "chebnet")
MEDIUM, LARGE = "medium graph", "large graph"
PAPER_GRAPHS = {MEDIUM: (40_000, 300_000), LARGE: (VERTICES, PAIRS)}
PYG_FORMS = ("edge_index", "csr", "sparse_tensor", "compiled")


@dataclass(frozen=True)
class Case:
    """One piece of work to time: a layer on a random graph, or training on a `dataset`.

    `peers` are the contenders beside ours. The layer maps `p` channels to `q`, and `shape` makes
    its vertices the pixels of an image. `options` are the layer's keywords or, with a `dataset`,
    settings of the experiment. In a table of seeds, PyG runs only `peer_seeds` of them.
    """

    group: str
    model: str
    label: str
    peers: tuple[str, ...] = ()
    dataset: str = ""
    vertices: int = 0
    pairs: int = 0
    p: int = 128
    q: int = 128
    batch: int = 0
    peer_seeds: int = 0
    x_gradient: bool = True
    shape: tuple[int, ...] | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.group}/{self.model}/{self.label}"


def every_case(
    models: list[str], scale: float = 1.0, skip: Sequence[str] = (), gpu: bool = False
) -> list[Case]:
    """Return the cases of these models, at `scale` times their size, without the peers in `skip`.

    A model outside the core six, a user's among them, is timed on the small graph, and one of
    `ATLAS` on the large one too. The `PAPERS` come with the core graph layers. For a `gpu`,
    cuSPARSE is a peer too.
    """
    cases = [*_steps(), *_seeds(), *_folds(), *_small_graphs(), *_dense()]
    for model in models:
        if model in OPTIONS:
            cases.append(_on_skewed_graph("large", model, "128 → 128", PAIRS, peers=PYG_FORMS))
            cases += [*_growth(model), *_planner(model)]
        if model not in ("fc", "conv"):
            cases.append(_small(model))
        cases += _atlas(model)
    if gpu:
        cases = [_with_cusparse(case) for case in cases]
    cases = [case for case in cases if case.model in models]
    if OPTIONS.keys() <= set(models):
        cases += _papers(gpu)
    chosen = [_scaled(_without(case, skip), scale) for case in cases]
    return sorted(chosen, key=lambda case: list(GROUPS).index(case.group))


def _with_cusparse(case: Case) -> Case:
    if "tuned csr" in case.peers:
        return dataclasses.replace(case, peers=(*case.peers, "tuned cusparse"))
    if case.group in ("large", "small") and case.model in FIXED:
        return dataclasses.replace(case, peers=(*case.peers, "cusparse"))
    return case


def _without(case: Case, skip: Sequence[str]) -> Case:
    return dataclasses.replace(case, peers=tuple(peer for peer in case.peers if peer not in skip))


def _scaled(case: Case, scale: float) -> Case:
    if case.group == "seeds" and scale < 1:
        sizes = {"seeds": max(2, round(SEEDS * scale)), "epochs": max(4, round(EPOCHS * scale))}
        return dataclasses.replace(case, options=sizes)
    if not case.pairs:
        return case
    vertices, pairs = (max(16, round(size * scale)) for size in (case.vertices, case.pairs))
    return dataclasses.replace(case, vertices=vertices, pairs=pairs)


def _steps() -> list[Case]:
    peers = ("edge_index", "compiled", "tuned csr", "tuned sparse_tensor")
    return [
        *(Case("steps", model, "Cora", peers, "cora") for model in OPTIONS),
        Case("steps", "chebnet", "MNIST", ("edge_index", "csr", "compiled"), "mnist"),
    ]


def _seeds() -> list[Case]:
    """Return the tables of seeds.

    PyG's loop takes minutes, so it runs five seeds only for GCN, where a target rests on it.
    """
    peers = ("singly", "edge_index", "tuned csr", "products")
    table = Case("seeds", "gcn", "Cora", peers, "cora", peer_seeds=1, options={"seeds": SEEDS})
    return [
        dataclasses.replace(table, peers=(*peers, "command"), peer_seeds=5),
        *(dataclasses.replace(table, model=model) for model in OPTIONS if model != "gcn"),
    ]


def _folds() -> list[Case]:
    """Return the stacks of whole graphs. GINE needs features on the arcs, which NCI1 lacks."""
    network = {"depth": 4, "width": 64, "dropout": 0}
    folds, seeds = network | {"splits": 10, "seeds": 1}, network | {"splits": 1, "seeds": 10}
    on_nci1 = [
        Case("folds", model, "NCI1, 10 folds", ("loader",), "nci1", batch=32, options=folds)
        for model in ("gcn", "gin", "gat")
    ]
    gine = Case(
        "folds", "gine", "molesol, 10 seeds", ("loader",), "molesol", batch=32, options=seeds
    )
    return [*on_nci1, gine]


def _on_nci1(group: str, model: str, batch: int, peers: tuple[str, ...]) -> Case:
    label, options = f"NCI1, batch {batch}", {"depth": 4, "width": 64}
    return Case(group, model, label, peers, "nci1", batch=batch, options=options)


def _loop(model: str) -> Case:
    return _on_nci1("loops", model, 32, ("loader",))


def _small_graphs() -> list[Case]:
    epochs = [
        _on_nci1("epochs", model, batch, ("loader", "tuned batches", "products"))
        for batch in (128, 32)
        for model in ("gcn", "gin", "gat")
    ]
    return [*epochs, *map(_loop, IN_LOOPS)]


def _papers(gpu: bool) -> list[Case]:
    peers = ("edge_index", "compiled") if gpu else ("edge_index",)
    on_one_graph = [
        Case("modules", name, label, peers, vertices=vertices, pairs=pairs)
        for label, (vertices, pairs) in PAPER_GRAPHS.items()
        for name in PAPERS
    ]
    return [*on_one_graph, *map(_loop, PAPERS)]


def _dense() -> list[Case]:
    shared: dict[str, Any] = {"peers": ("torch",), "batch": 100}
    image: dict[str, Any] = {"vertices": 196, "shape": (14, 14), "options": {"kernel_size": 5}}
    return [
        Case("dense", "fc", "3,136 → 512", vertices=1, p=3136, q=512, **shared),
        Case("dense", "conv", "14 × 14, 32 → 64", p=32, q=64, **image, **shared),
    ]


def _small(model: str) -> Case:
    """Return the layer's case on a graph of Cora's size."""
    sizes: dict[str, Any] = {"vertices": 2708, "pairs": 5278, "p": 64, "q": 64}
    options = OPTIONS.get(model, {})
    return Case("small", model, "64 → 64", (*PYG_FORMS, "einsum"), options=options, **sizes)


def _on_skewed_graph(group: str, model: str, label: str, pairs: int, **changes: Any) -> Case:
    """Return a case with the large graph's mean degree and the model's usual options."""
    usual = {"vertices": round(pairs * VERTICES / PAIRS), "options": OPTIONS.get(model, {})}
    fields: dict[str, Any] = usual | changes
    return Case(group, model, label, pairs=pairs, **fields)


def _atlas(model: str) -> list[Case]:
    variants = [ATLAS[model]] if model in ATLAS else []
    if model in ("gat", "gatv2"):
        variants.append({"heads": 8, "edge_dim": 2})
    cases, pairs = [], FEWER_PAIRS.get(model, PAIRS)
    for options in variants:
        label = ", ".join(f"{key} {value}" for key, value in options.items()) or "defaults"
        case = _on_skewed_graph("atlas", model, label, pairs, peers=PYG_FORMS, options=options)
        cases.append(case)
    return cases


def _growth(model: str) -> list[Case]:
    """Return the cases that show how the costs grow with the arcs, and with the terms."""
    peers = ("edge_index", "csr")
    cases = [
        _on_skewed_graph("arcs", model, f"{arcs:,}", arcs // 2, peers=peers)
        for arcs in (10_000, 100_000, 1_000_000, 20_000_000)
    ]
    if model in ("chebnet", "tagcn"):
        for terms in (2, 4, 8, 16, 32):
            options = {"terms": terms} if model == "chebnet" else {"hops": terms - 1}
            cases.append(
                _on_skewed_graph("terms", model, str(terms), 50_000, peers=peers, options=options)
            )
    return cases


def _planner(model: str) -> list[Case]:
    """Return the shapes on which each order of contraction is timed."""
    cases = []
    for p, q, x_gradient in ((16, 256, True), (256, 16, True), (64, 64, True), (128, 64, False)):
        label = f"{p} → {q}" if x_gradient else f"{p} → {q}, first layer"
        cases.append(
            _on_skewed_graph("planner", model, label, 100_000, p=p, q=q, x_gradient=x_gradient)
        )
    # These are the layers of the digits and MNIST networks.
    options = {"terms": 25} if model == "chebnet" else OPTIONS[model]
    for vertices, p, q in ((64, 1, 16), (784, 1, 32), (220, 32, 64)):
        label = f"{p} → {q}, batch 100 × {vertices}"
        sizes = {"vertices": vertices, "p": p, "q": q, "batch": 100, "x_gradient": p > 1}
        cases.append(
            _on_skewed_graph("planner", model, label, 4 * vertices, options=options, **sizes)
        )
    return cases
