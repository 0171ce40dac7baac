"""The ways of running one case, all on the same weights and inputs."""

from __future__ import annotations

import copy
import functools
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from baselines import tuned
from suites.benchmark.cases import OURS, Case
from suites.config.experiments import Experiment
from suites.models import registry
from suites.networks import parts, twins
from suites.plan import planner
from suites.runtime.faults import Unsuited
from suites.train.setup import Setup
from suites.train.step import Step, make_optimiser
from unified import Block, Graph, contract, layers


@dataclass(frozen=True)
class Contender:
    """`forward` gives the output to compare. `train` is forward and backward, or a whole step;
    `eager` is the same without a CUDA graph, whose memory would go unseen. `release` drops the
    gradients that a step leaves behind. `step` knows whether it was captured."""

    forward: Callable[[], Tensor]
    train: Callable[[], object]
    eager: Callable[[], object] | None = None
    release: Callable[[], object] = lambda: None
    step: Step | None = None


@dataclass(frozen=True)
class Field:
    """Who runs a case: how to build each, ours first, and about how many bytes it would take."""

    builders: dict[str, Callable[[], Contender]]
    bytes_needed: Callable[[str], float]
    facts: dict[str, Any]


def field(case: Case, device: str, data_dir: str) -> Field:
    return _steps(case, device, data_dir) if case.dataset else _layers(case, device)


def skewed_graph(vertices: int, pairs: int) -> Graph:
    """Each end is drawn with probability ∝ (rank + 10)^−0.7. Repeats and loops are dropped."""
    generator = np.random.default_rng(0)
    weights = (generator.permutation(vertices) + 10.0) ** -0.7
    ends = generator.choice(vertices, (2, pairs), p=weights / weights.sum())
    ends = ends[:, ends[0] != ends[1]]
    return Graph.from_scipy(
        Graph(np.hstack([ends, ends[::-1]]), vertices).adjacency(weighted=False)
    )


def _form(peer: str) -> str:
    """How this peer is given the graph."""
    form = peer.removeprefix("tuned ")
    if form == "sparse_tensor" and not importlib.util.find_spec("torch_sparse"):
        raise Unsuited("torch-sparse is not installed (make torch-sparse)")
    return form if form in ("csr", "sparse_tensor") else "edge_index"


def _layers(case: Case, device: str) -> Field:
    (kind,) = registry.layers_named([case.model]).values()
    graph = skewed_graph(case.vertices, case.pairs)
    on_arcs: dict[str, Any] = {}
    if size := case.options.get("edge_dim"):
        on_arcs["features"] = torch.rand(graph.num_arcs, size)
    if size := case.options.get("relations"):
        on_arcs["types"] = torch.randint(size, (graph.num_arcs,))
    graph = Graph(graph.edge_index, case.vertices, **on_arcs) if on_arcs else graph
    layer = kind.layer(case.p, case.q, graph, case.shape, case.options).to(device)
    batch, flat = (case.batch,) if case.batch else (), isinstance(layer, layers.FC)
    before, after = ((c, 1) if flat else (case.vertices, c) for c in (case.p, case.q))
    x, direction = (torch.randn(*batch, *shape, device=device) for shape in (before, after))
    if case.batch and case.pairs:  # as the harness lays out signals on a graph
        x, direction = (t.transpose(0, 1).contiguous().transpose(0, 1) for t in (x, direction))
    x.requires_grad_(case.x_gradient)
    given = graph if case.pairs else None

    def running(call: Callable[[Tensor], Tensor], owner: nn.Module) -> Contender:
        inputs = [t for t in (x, *owner.parameters()) if t.requires_grad]
        return Contender(
            torch.no_grad()(lambda: call(x)),
            lambda: torch.autograd.grad(call(x), inputs, direction, allow_unused=True),
        )

    def ours(order: str = "auto") -> Contender:
        # A graph of its own, so that set-up counts the building of its operators.
        own = Graph(graph.edge_index, case.vertices, **on_arcs) if given else None
        twin = copy.deepcopy(layer)
        twin.order = order
        return running(lambda x: twin(x, own), twin)

    def einsum() -> Contender:
        if isinstance(layer, Block) or layer._bias_by_slice is not None:
            return running(lambda x: layer._by_definition(x, given), layer)
        kept = layer.materialize(x, given)
        bias = 0 if layer.bias is None else layer.bias

        def call(x: Tensor) -> Tensor:
            s = kept if layer.fixed else layer.materialize(x, given)
            return contract(layer.theta, s, x) + bias

        return running(call, layer)

    def theirs(peer: str) -> Contender:
        module: Any = twins.Twin(parts.OnGraph(layer, None), _form(peer)).bound(given, None, x)
        if peer == "cusparse":
            module = tuned.layer(module, case.vertices, peer)
        return running(_compiled(module, x) if peer == "compiled" else module, module)

    def bytes_needed(name: str) -> float:
        """From the peaks on the large graph, rounded up."""
        slices = min(layer.slices, 8) if case.group == "atlas" else layer.slices
        numbers = max(1, case.batch) * max(case.p, case.q)
        signals = (8 + slices * bool(given)) * case.vertices * numbers
        attention = not layer.fixed
        if name == OURS or name not in case.peers:
            return 4 * signals + graph.num_arcs * (100 + 20 * slices * attention)
        gathers = attention or name in ("edge_index", "compiled")
        per_arc = max(numbers * (3 + 2 * attention), 3 * layer._reference_per_arc)
        return 4 * signals + graph.num_arcs * (200 + 4 * per_arc * gathers)

    builders: dict[str, Callable[[], Contender]] = {OURS: ours}
    for peer in case.peers:
        builders[peer] = einsum if peer == "einsum" else functools.partial(theirs, peer)
    if case.group == "planner":
        builders = {order: functools.partial(ours, order) for order in layer._orders(x, given)}
    return Field(builders, bytes_needed, {"vertices": case.vertices, "arcs": graph.num_arcs})


def _compiled(module: nn.Module, *given: Any) -> Any:
    """The module under torch.compile, after one plain call that fills its caches."""
    torch.compiler.reset()
    with torch.no_grad():
        module(*given)
    return torch.compile(module)


def _steps(case: Case, device: str, data_dir: str) -> Field:
    # GATConv has no dropout on projected features, so ours goes without it too.
    asked = {"datasets": [case.dataset], "models": [case.model], "feature_dropout": 0}
    asked |= {"seeds": 1, "device": device, "data_dir": data_dir}
    plan = planner.plan(Experiment().changed(asked))
    (spec,), (data,) = plan.specs, plan.datasets.values()
    original, recipe = (setup := Setup(spec, data)).network(), spec.settings.training

    def stepping(name: str) -> Contender:
        ours, careful = name == OURS, name.startswith("tuned")
        task, form = (
            setup.task("unified" if ours else "pyg"),
            "edge_index" if careful else _form(name),
        )
        network: Any = copy.deepcopy(original) if ours else twins.in_pyg(original, form)
        rows = task.pieces(task.rows["train"])[0]
        optimiser = make_optimiser(network, recipe, fused=ours or careful)
        network = network if ours else twins.tied(network, data.graph)
        if name == "tuned cusparse":
            network = tuned.tuned(network, data.graph.num_vertices, "cusparse")
        elif careful:
            network = tuned.tuned(network, data.graph.num_vertices, _form(name))
            task.x = tuned.compressed(task.x)
        elif name == "compiled":
            network = _compiled(network, *task.batch(rows)[:-1])
        capture = (ours or careful) and device == "cuda"
        step = Step(lambda rows: task.loss(network, rows), optimiser, capture, network)

        def forward() -> Tensor:
            logits = task.predict(network, rows)
            network.train()
            return logits

        train, eager = (functools.partial(call, rows) for call in (step, step.eager))
        return Contender(forward, train, eager, optimiser.zero_grad, step)

    builders: dict[str, Callable[[], Contender]] = {
        name: functools.partial(stepping, name) for name in (OURS, *case.peers)
    }
    facts = {"vertices": data.graph.num_vertices, "arcs": data.graph.num_arcs}
    return Field(builders, lambda name: 0, facts)
