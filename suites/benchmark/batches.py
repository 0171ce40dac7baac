"""The ways of training for one epoch on batches of small graphs, all from the same weights."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from baselines import scripts
from suites.benchmark import products
from suites.benchmark.cases import OURS, Case
from suites.benchmark.contenders import Contender, Field
from suites.config.experiments import Experiment
from suites.networks import parts, twins
from suites.networks.batch import Batch
from suites.plan import planner
from suites.tasks import Task
from suites.train.setup import Setup
from unified import Graph, accelerate
from unified.graph import weighting


def field(case: Case, device: str, data_dir: str) -> Field:
    asked = {
        "datasets": [case.dataset],
        "models": [case.model],
        "batch": case.batch,
        **case.options,
    }
    asked |= {"seeds": 1, "splits": 1, "device": device, "data_dir": data_dir}
    plan = planner.plan(Experiment().changed(asked))
    (spec,), (data,) = plan.specs, plan.datasets.values()
    original, task = (setup := Setup(spec, data)).network(), setup.task()
    first = task.pieces(task.rows["train"])[0]

    def harness(network: Any) -> Contender:
        step = setup.step(network, task)

        def forward() -> Tensor:
            logits = task.predict(network, first)
            network.train()
            return logits

        def epoch() -> None:
            for rows in task.batches("train"):
                step(rows)

        return Contender(forward, epoch, lambda: step.eager(first), step.optimiser.zero_grad, step)

    def bare() -> Contender:
        ours = harness(copy.deepcopy(original))
        expected, repeat = ours.forward(), products.of(ours.eager or ours.train)
        return Contender(lambda: expected, lambda: [repeat() for _ in range(task.steps)], repeat)

    def loop(changed: Callable[[nn.Module], nn.Module]) -> Contender:
        from torch_geometric.loader import DataLoader

        graphs, network = listed(), changed(_script(original, spec.settings.network.pool))
        optimiser = torch.optim.Adam(network.parameters(), spec.settings.training.rate)
        loader, (one, *_) = DataLoader(graphs, case.batch, True), DataLoader(graphs, len(first))

        @torch.no_grad()
        def forward() -> Tensor:
            return network.eval()(one.to(device))

        def train(batches: Any) -> None:
            scripts.epoch(network, optimiser, batches, device)

        return Contender(forward, lambda: train(loader), lambda: train([one]), optimiser.zero_grad)

    listed = functools.cache(lambda: _listed(task, next(original.children())))
    builders: dict[str, Callable[[], Contender]] = {
        OURS: lambda: (
            loop(accelerate) if case.group == "loops" else harness(copy.deepcopy(original))
        ),
        "loader": lambda: loop(lambda network: network),
        "tuned batches": lambda: harness(parts.rebuilt(twins.in_pyg(original), _prepared)),
        "products": bare,
    }
    facts = {"vertices": data.graph.num_vertices, "arcs": data.graph.num_arcs}
    return Field({name: builders[name] for name in (OURS, *case.peers)}, lambda name: 0, facts)


def _listed(task: Task, encoder: Any) -> list[Any]:
    """The training graphs as PyG's data sets hold them, with categories one-hot."""
    from torch_geometric.data import Data

    found = []
    for row in task.rows["train"]:
        x, graph, *_, target = task.batch(row[None])
        assert isinstance(x, Tensor)
        codes = x[:, encoder.coded].long() + encoder.starts
        hot = x.new_zeros(len(x), int(encoder.sizes.sum())).scatter_(1, codes, 1)
        found.append(
            Data(torch.cat([x[:, encoder.plain], hot], 1), graph.edge_index, y=target).cpu()
        )
    return found


@torch.no_grad()
def _script(ours: Any, pool: str) -> nn.Module:
    encoder, twin = ours[0], twins.in_pyg(ours)
    maps = [encoder.linear.weight] if encoder.linear else []
    weight = torch.cat([*maps, *([encoder.table.weight.T] if encoder.table else [])], 1)
    width, features = weight.shape
    convs = [part.module for part in twin if isinstance(part, twins.Twin)]
    network = scripts.OnGraphs(features, width, ours[-1].out_features, convs, pool).to(
        weight.device
    )
    network.input.weight.copy_(weight)
    network.input.bias.copy_(encoder.linear.bias if encoder.linear else torch.zeros(width))
    network.output.load_state_dict(ours[-1].state_dict())
    return network


def _prepared(part: nn.Module) -> nn.Module:
    return _OnPreparedArcs(part.module) if isinstance(part, twins.Twin) else part


class _OnPreparedArcs(parts.OnBatch):
    """One of PyG's layers, on arcs that were normalised, or given loops, once for all batches."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module, self._kind = module, type(module).__name__
        module.normalize = module.add_self_loops = False

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.module(x, *batch.graph.cached(_arguments, self._kind, x.dtype, x.device))


def _arguments(graph: Graph, kind: str, dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    like = torch.empty(0, dtype=dtype, device=device)
    if kind == "GCNConv":
        matrix = graph.operator(weighting.normalised, True, like=like)
    else:
        matrix = graph.arcs(loops=kind == "GATConv", like=like).pattern
    edge_index = torch.stack([matrix.rows.index, matrix.targets]).long()
    return [edge_index, matrix.values[:, 0]] if kind == "GCNConv" else [edge_index]
