"""The contenders that run a layer of `baselines.papers`: after `accelerate`, and as it is."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

import torch

from baselines.bound import Bound
from suites.benchmark import contenders
from suites.benchmark.cases import OURS, Case
from suites.benchmark.contenders import Contender, Lineup
from suites.benchmark.single_layers import skewed_graph
from unified import accelerate

# So many tensors of arcs × channels are alive at the peak of PyG's run, at most.
PYG_COPIES = 10


def lineup(case: Case, device: str) -> Lineup:
    from baselines import papers

    layer = getattr(papers, case.model)(case.p, case.q).to(device)
    edge_index = skewed_graph(case.vertices, case.pairs).edge_index.to(device)
    x = torch.randn(case.vertices, case.p, device=device, requires_grad=True)
    output_gradient, arcs = torch.randn(case.vertices, case.q, device=device), edge_index.shape[1]

    def contender(name: str) -> Contender:
        module = copy.deepcopy(layer)
        call: Any = Bound(accelerate(module) if name == OURS else module, edge_index)
        if name == "compiled":
            call = contenders.compiled(call, x)
        inputs = [x, *module.parameters()]
        return Contender(
            torch.no_grad()(lambda: call(x)),
            lambda: torch.autograd.grad(call(x), inputs, output_gradient),
        )

    def bytes_needed(name: str) -> float:
        return 4 * case.p * PYG_COPIES * (case.vertices if name == OURS else arcs)

    builders = {name: partial(contender, name) for name in (OURS, *case.peers)}
    return Lineup(builders, {"vertices": case.vertices, "arcs": arcs}, bytes_needed)  # type: ignore[arg-type]
