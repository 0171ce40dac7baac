"""What is timed, as plain data."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

GROUPS = {
    "steps": "Whole training steps",
    "seeds": "A table of seeds",
    "epochs": "An epoch on small graphs",
    "loops": "A user's own loop on small graphs",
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
# Those whose S is made of products with one fixed operator.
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
    **{name: {"edge_dim": 2} for name in ("monet", "nnconv", "pdn", "splinecnn")},
    **{name: {} for name in ("gin", "arma", "gatedgraph", "antisymmetric")},
    **{name: {} for name in ("bernnet", "chebnetii", "jacobiconv")},
}
# PyG's NNConv holds a matrix for each arc, and GPS attends to every pair of vertices.
FEWER_PAIRS = {"nnconv": 30_000, "gps": 100_000}
SEEDS = 100
PYG_FORMS = ("edge_index", "csr", "sparse_tensor", "compiled")


@dataclass(frozen=True)
class Case:
    """One layer on a random graph; or, with `dataset`, a training step of that suite's model.

    `peers` are the contenders beside ours. `shape` makes the vertices an image's pixels. With a
    `dataset`, `options` are settings of its experiment. In a table of seeds, `batch` is how many
    of them PyG runs.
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
    x_gradient: bool = True
    shape: tuple[int, ...] | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.group}/{self.model}/{self.label}"


def every_case(
    models: list[str], scale: float = 1.0, skip: Sequence[str] = (), gpu: bool = False
) -> list[Case]:
    """The cases of these models, with graphs of `scale` times the size and no peer in `skip`.

    A model outside the core six, a user's among them, is timed on the small graph, and one of
    `ATLAS` on the large one too. For a `gpu`, cuSPARSE is a peer too.
    """
    cases = [*_steps(), *_seeds(), *_small_graphs(), *_dense()]
    for model in models:
        if model in OPTIONS:
            cases += _graph_layer(model)
        elif model not in ("fc", "conv"):
            cases.append(_small(model))
        cases += _atlas(model)
    cases = list(map(_with_cusparse, cases)) if gpu else cases
    chosen = [_adjusted(case, scale, skip) for case in cases if case.model in models]
    return sorted(chosen, key=lambda case: list(GROUPS).index(case.group))


def _with_cusparse(case: Case) -> Case:
    if "tuned csr" in case.peers:
        return dataclasses.replace(case, peers=(*case.peers, "tuned cusparse"))
    if case.group in ("large", "small") and case.model in FIXED:
        return dataclasses.replace(case, peers=(*case.peers, "cusparse"))
    return case


def _adjusted(case: Case, scale: float, skip: Sequence[str]) -> Case:
    case = dataclasses.replace(case, peers=tuple(p for p in case.peers if p not in skip))
    if case.group == "seeds" and scale < 1:
        sizes = {"seeds": max(2, round(SEEDS * scale)), "epochs": max(4, round(200 * scale))}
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
    """PyG's loop takes minutes, so it runs five seeds only where a target rests on it."""
    peers, options = ("singly", "edge_index", "tuned csr", "products"), {"seeds": SEEDS}
    return [
        Case("seeds", "gcn", "Cora", (*peers, "command"), "cora", batch=5, options=options),
        *(
            Case("seeds", m, "Cora", peers, "cora", batch=1, options=options)
            for m in list(OPTIONS)[1:]
        ),
    ]


def _small_graphs() -> list[Case]:
    def case(group: str, model: str, batch: int, *peers: str) -> Case:
        label, options = f"NCI1, batch {batch}", {"depth": 4, "width": 64}
        return Case(group, model, label, ("loader", *peers), "nci1", batch=batch, options=options)

    beside = "tuned batches", "products"
    return [
        *(case("epochs", m, batch, *beside) for batch in (128, 32) for m in ("gcn", "gin", "gat")),
        *(case("loops", model, 32) for model in ("gcn", "gat", "sage", "chebnet")),
    ]


def _dense() -> list[Case]:
    sizes: dict[str, Any] = {"peers": ("torch",), "batch": 100}
    image: dict[str, Any] = {"vertices": 196, "shape": (14, 14), "options": {"kernel_size": 5}}
    return [
        Case("dense", "fc", "3,136 → 512", vertices=1, p=3136, q=512, **sizes),
        Case("dense", "conv", "14 × 14, 32 → 64", p=32, q=64, **image, **sizes),
    ]


def _small(model: str) -> Case:
    sizes: dict[str, Any] = {"vertices": 2708, "pairs": 5278, "p": 64, "q": 64}
    options = OPTIONS.get(model, {})
    return Case("small", model, "64 → 64", (*PYG_FORMS, "einsum"), options=options, **sizes)


def _atlas(model: str) -> list[Case]:
    pairs = FEWER_PAIRS.get(model, PAIRS)
    sizes: dict[str, Any] = {"vertices": round(pairs * VERTICES / PAIRS), "pairs": pairs}
    variants = [ATLAS[model]] if model in ATLAS else []
    variants += [{"heads": 8, "edge_dim": 2}] if model in ("gat", "gatv2") else []
    labels = (", ".join(f"{key} {value}" for key, value in one.items()) for one in variants)
    return [
        Case("atlas", model, label or "defaults", PYG_FORMS, options=options, **sizes)
        for label, options in zip(labels, variants, strict=True)
    ]


def _graph_layer(model: str) -> list[Case]:
    def case(group: str, label: str, pairs: int, **changes: Any) -> Case:
        usual: dict[str, Any] = {
            "vertices": round(pairs * VERTICES / PAIRS),
            "options": OPTIONS[model],
        }
        return Case(group, model, label, pairs=pairs, **(usual | changes))

    cases = [case("large", "128 → 128", PAIRS, peers=PYG_FORMS), _small(model)]
    for arcs in (10_000, 100_000, 1_000_000, 20_000_000):
        cases.append(case("arcs", f"{arcs:,}", arcs // 2, peers=("edge_index", "csr")))
    if model in ("chebnet", "tagcn"):
        for terms in (2, 4, 8, 16, 32):
            options = {"terms": terms} if model == "chebnet" else {"hops": terms - 1}
            peers = ("edge_index", "csr")
            cases.append(case("terms", str(terms), 50_000, peers=peers, options=options))

    for p, q, x_gradient in ((16, 256, True), (256, 16, True), (64, 64, True), (128, 64, False)):
        label = f"{p} → {q}{'' if x_gradient else ', first layer'}"
        cases.append(case("planner", label, 100_000, p=p, q=q, x_gradient=x_gradient))
    # The layers of the digits and MNIST networks.
    deep = {"terms": 25} if model == "chebnet" else OPTIONS[model]
    for vertices, p, q in ((64, 1, 16), (784, 1, 32), (220, 32, 64)):
        label = f"{p} → {q}, batch 100 × {vertices}"
        sizes = {"vertices": vertices, "p": p, "q": q, "batch": 100, "x_gradient": p > 1}
        cases.append(case("planner", label, 4 * vertices, options=deep, **sizes))
    return cases
