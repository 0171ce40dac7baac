"""The contenders that train for one epoch on batches of small graphs."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from baselines import scripts
from suites.benchmark import contenders, products
from suites.benchmark.cases import OURS, Case
from suites.benchmark.contenders import Contender, Lineup
from suites.networks import parts, twins
from suites.networks.batch import Batch
from suites.train.setup import Setup
from unified import Graph, accelerate
from unified.graph import weighting


def lineup(case: Case, device: str, data_dir: str) -> Lineup:
    settings = {"batch": case.batch, **case.options, "splits": 1}
    setup = contenders.trial_setup(case, device, data_dir, **settings)
    epoch = _Epoch(setup)
    builders: dict[str, Callable[[], Contender]] = {
        OURS: functools.partial(epoch.script, accelerate) if case.group == "loops" else epoch.ours,
        "loader": epoch.script,
        "tuned batches": epoch.tuned_pyg,
        "products": epoch.products_alone,
    }
    chosen = {name: builders[name] for name in (OURS, *case.peers)}
    return Lineup(chosen, contenders.graph_sizes(setup))


class _Epoch:
    """The ways of running an epoch. Their outputs are compared on the first training batch."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._original, self._task = setup, setup.network(), setup.task()
        self._first_rows = self._task.pieces(self._task.rows["train"])[0]

    def ours(self) -> Contender:
        return self._in_harness(copy.deepcopy(self._original))

    def tuned_pyg(self) -> Contender:
        """Return PyG's layers on our batches, whose arcs are prepared once."""
        return self._in_harness(parts.rebuilt(twins.in_pyg(self._original), _on_prepared_arcs))

    def _in_harness(self, network: Any) -> Contender:
        task = self._task
        step = self._setup.step(network, task)

        def epoch() -> None:
            for rows in task.batches("train"):
                step(rows)

        return contenders.of_step(step, network, task, self._first_rows, epoch)

    def products_alone(self) -> Contender:
        """Return the products of our first step, repeated once for each step of an epoch."""
        ours = self.ours()
        outputs, repeat = ours.forward(), products.of(ours.eager or ours.train)

        def epoch() -> None:
            for _ in range(self._task.steps):
                repeat()

        return Contender(lambda: outputs, epoch, repeat)

    def script(self, convert: Callable[[nn.Module], nn.Module] = lambda net: net) -> Contender:
        """Return PyG's usual script with its `DataLoader`, on the network that `convert` makes."""
        from torch_geometric import data, loader

        device, settings = self._setup.spec.device, self._setup.spec.settings
        graphs = self._pyg_graphs
        network = convert(_script_network(self._original, settings.network.pool))
        optimiser = torch.optim.Adam(network.parameters(), settings.training.rate)
        batches = loader.DataLoader(graphs, settings.training.batch, shuffle=True)
        first_batch = data.Batch.from_data_list(graphs[: len(self._first_rows)])

        @torch.no_grad()
        def forward() -> Tensor:
            return network.eval()(first_batch.to(device))

        return Contender(
            forward,
            train=lambda: scripts.epoch(network, optimiser, batches, device),
            eager=lambda: scripts.epoch(network, optimiser, [first_batch], device),
            release=optimiser.zero_grad,
        )

    @functools.cached_property
    def _pyg_graphs(self) -> list[Any]:
        """The training graphs as PyG's data sets hold them, with their categories one-hot."""
        from torch_geometric.data import Data

        encoder: Any = next(self._original.children())
        graphs = []
        for row in self._task.rows["train"]:
            x, graph, *_, target = self._task.batch(row[None])
            assert isinstance(x, Tensor)
            codes = x[:, encoder.coded].long() + encoder.starts
            one_hot = x.new_zeros(len(x), int(encoder.sizes.sum())).scatter_(1, codes, 1)
            features = torch.cat([x[:, encoder.plain], one_hot], 1)
            graphs.append(Data(features, graph.edge_index, y=target).cpu())
        return graphs


@torch.no_grad()
def _script_network(ours: Any, pool: str) -> nn.Module:
    """Return the script's network with our weights. One linear map stands for our encoder."""
    encoder, columns = ours[0], []
    if encoder.linear:
        columns.append(encoder.linear.weight)
    if encoder.table:
        columns.append(encoder.table.weight.T)
    weight = torch.cat(columns, 1)
    width, features = weight.shape
    convs = [part.module for part in twins.in_pyg(ours) if isinstance(part, twins.Twin)]
    network = scripts.OnGraphs(features, width, ours[-1].out_features, convs, pool)
    network.to(weight.device)
    network.input.weight.copy_(weight)
    network.input.bias.copy_(encoder.linear.bias if encoder.linear else torch.zeros(width))
    network.output.load_state_dict(ours[-1].state_dict())
    return network


def _on_prepared_arcs(part: nn.Module) -> nn.Module:
    return _OnPreparedArcs(part.module) if isinstance(part, twins.Twin) else part


class _OnPreparedArcs(parts.OnBatch):
    """One of PyG's layers, on arcs that were normalised, or given loops, once for all batches."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module, self._class_name = module, type(module).__name__
        module.normalize = module.add_self_loops = False

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.module(x, *batch.graph.cached(_arguments, self._class_name, x.dtype, x.device))


def _arguments(
    graph: Graph, class_name: str, dtype: torch.dtype, device: torch.device
) -> list[Tensor]:
    """Return the prepared `edge_index` for this class of PyG's, and for GCN its weights too."""
    like = torch.empty(0, dtype=dtype, device=device)
    if class_name == "GCNConv":
        matrix = graph.operator(weighting.normalised, True, like=like)
    else:
        matrix = graph.arcs(loops=class_name == "GATConv", like=like).pattern
    edge_index = torch.stack([matrix.rows.index, matrix.targets]).long()
    return [edge_index, matrix.values[:, 0]] if class_name == "GCNConv" else [edge_index]
