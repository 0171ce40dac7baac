"""The contenders that train for one epoch on batches of small graphs."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from baselines import scripts
from suites.benchmark import contenders, products
from suites.benchmark.cases import OURS, PAPERS, Case
from suites.benchmark.contenders import Contender, Lineup
from suites.execute.stacking import Stacker
from suites.networks import parts, twins
from suites.networks.batch import Batch
from suites.train.setup import Setup
from suites.train.stacked.members import Member
from suites.train.stacked.trainer import StackedTrainer, place_in_stack
from unified import Graph, accelerate
from unified.graph import weighting

# A stack is timed epoch by epoch, and must never come to its last.
ENDLESS = 10**6


def lineup(case: Case, device: str, data_dir: str) -> Lineup:
    setup = _setup_of(case, device, data_dir)
    epoch = _Epoch(setup, setup.network())
    builders: dict[str, Callable[[], Contender]] = {
        OURS: epoch.ours,
        "loader": lambda: epoch.script(epoch.pyg_network()),
        "tuned batches": epoch.tuned_pyg,
        "products": epoch.products_alone,
    }
    chosen = {name: builders[name] for name in (OURS, *case.peers)}
    return Lineup(chosen, contenders.graph_sizes(setup))


def lineup_of_loops(case: Case, device: str, data_dir: str) -> Lineup:
    """Set PyG's script after `accelerate` against itself. A paper's layer takes GCN's place.

    The two are close, so they take turns step by step: a machine's speed drifts within an epoch.
    """
    from baselines import papers

    is_of_paper = case.model in PAPERS
    planned = dataclasses.replace(case, model="gcn") if is_of_paper else case
    setup = _setup_of(planned, device, data_dir)
    epoch = _Epoch(setup, setup.network())
    network = epoch.pyg_network()
    if is_of_paper:
        layer_class, width = getattr(papers, case.model), setup.spec.settings.network.width
        network.convs = nn.ModuleList(layer_class(width, width) for _ in network.convs).to(device)
    builders: dict[str, Callable[[], Contender]] = {
        OURS: lambda: epoch.script(accelerate(copy.deepcopy(network)), by_step=True),
        "loader": lambda: epoch.script(copy.deepcopy(network), by_step=True),
    }
    chosen = {name: builders[name] for name in (OURS, *case.peers)}
    return Lineup(chosen, contenders.graph_sizes(setup))


def _setup_of(case: Case, device: str, data_dir: str) -> Setup:
    settings = {"batch": case.batch, **case.options, "splits": 1}
    return contenders.trial_setup(case, device, data_dir, **settings)


def lineup_of_folds(case: Case, device: str, data_dir: str) -> Lineup:
    """Set the stack that a run would form of the case's trials against PyG's script for one."""
    plan = contenders.plan_of(
        case, device, data_dir, batch=case.batch, epochs=ENDLESS, **case.options
    )
    (data,) = plan.datasets.values()
    specs = max(Stacker(0, plan.datasets).stacks(plan.specs), key=len)
    setups = {spec.split: Setup(spec, data) for spec in specs}
    tasks = {split: setup.task() for split, setup in setups.items()}
    members = [Member(setups[spec.split].beside(spec), tasks[spec.split]) for spec in specs]
    members.sort(key=place_in_stack)
    epoch = _Epoch(members[0].setup, copy.deepcopy(members[0].network))
    builders: dict[str, Callable[[], Contender]] = {
        OURS: functools.partial(_stack, members),
        "loader": epoch.validating_script,
    }
    chosen = {name: builders[name] for name in (OURS, *case.peers)}
    return Lineup(chosen, contenders.graph_sizes(members[0].setup) | {"stack": len(members)})


def _stack(members: list[Member]) -> Contender:
    """Return a stack's epoch with its validation. Its first member's outputs are compared."""
    trainer = StackedTrainer(members)
    rows = trainer.stacked_task.joined([member.task.first_rows() for member in members])

    def forward() -> Tensor:
        outputs = trainer.stacked_task.for_each_member(
            lambda task, rows: task.predict(trainer.network, rows), rows, trainer.task.room(rows)
        )
        trainer.network.train()
        return outputs[0]

    return Contender(
        forward,
        train=lambda: trainer.train_until(0, lambda done: None),
        eager=lambda: trainer.step.eager(rows),
        release=trainer.step.optimiser.zero_grad,
        step=trainer.step,
        trials=len(members),
    )


class _Epoch:
    """The ways of running an epoch. Their outputs are compared on the first training batch."""

    def __init__(self, setup: Setup, network: parts.Trainable) -> None:
        self._setup, self._original, self._task = setup, network, setup.task()
        self._first_rows = self._task.first_rows()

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

    def pyg_network(self) -> scripts.OnGraphs:
        return _script_network(self._original, self._setup.spec.settings.network.pool)

    def validating_script(self) -> Contender:
        """Return PyG's script, where each epoch ends with the outputs for the validation graphs."""
        from torch_geometric.loader import DataLoader

        spec, network = self._setup.spec, self.pyg_network()
        script = self.script(network)
        batches = DataLoader(self._pyg_graphs("validation"), spec.settings.training.batch)

        def epoch() -> None:
            script.train()
            scripts.predictions(network, batches, spec.device)

        return dataclasses.replace(script, train=epoch)

    def script(self, network: nn.Module, by_step: bool = False) -> Contender:
        """Return an epoch of PyG's usual script with its `DataLoader`, or just its next step."""
        from torch_geometric import data, loader

        device, settings = self._setup.spec.device, self._setup.spec.settings
        graphs, units = self._pyg_graphs("train"), self._task.target.units
        optimiser = torch.optim.Adam(network.parameters(), settings.training.rate)
        batches = loader.DataLoader(graphs, settings.training.batch, shuffle=True)
        first_batch = data.Batch.from_data_list(graphs[: len(self._first_rows)])

        endless = itertools.chain.from_iterable(itertools.repeat(batches))

        def train() -> None:
            if by_step:
                scripts.step(network, optimiser, next(endless), device)
            else:
                scripts.epoch(network, optimiser, batches, device)

        def forward() -> Tensor:
            outputs = scripts.predictions(network, [first_batch], device)
            network.train()
            if units is None:
                return outputs
            centre, spread = units.to(device)
            return centre + spread * outputs

        return Contender(
            forward,
            train,
            eager=lambda: scripts.step(network, optimiser, first_batch, device),
            release=optimiser.zero_grad,
        )

    def _pyg_graphs(self, part: str) -> list[Any]:
        """Return a part's graphs as PyG's data sets hold them, with their categories one-hot."""
        from torch_geometric.data import Data

        encoder: Any = next(self._original.children())
        reads_arcs = any(layer.reads_arc_features for layer in parts.placed(self._original))
        graphs = []
        for row in self._task.rows[part]:
            x, graph, edge_attr, _, labels = self._task.batch(row[None])
            assert isinstance(x, Tensor)
            assert labels is not None
            codes = x[:, encoder.coded].long() + encoder.starts
            one_hot = x.new_zeros(len(x), int(encoder.sizes.sum())).scatter_(1, codes, 1)
            features = torch.cat([x[:, encoder.plain], one_hot], 1)
            data = Data(features, graph.edge_index, y=self._task.target.as_predicted(labels))
            if reads_arcs and edge_attr is not None:
                data.edge_attr = parts.one_hot(edge_attr, self._setup.layout.arc_categories)
            graphs.append(data.cpu())
        return graphs


@torch.no_grad()
def _script_network(ours: Any, pool: str) -> scripts.OnGraphs:
    """Return the script's network with our weights. One linear map stands for our encoder."""
    encoder, columns = ours[0], []
    if encoder.linear:
        columns.append(encoder.linear.weight)
    if encoder.table:
        columns.append(encoder.table.weight.T)
    weight = torch.cat(columns, 1)
    width, features = weight.shape
    convs = [part.module for part in twins.in_pyg(ours) if isinstance(part, twins.Twin)]
    (head,) = (part for part in ours if isinstance(part, parts.Head))
    network = scripts.OnGraphs(features, width, head.out_features, convs, pool)
    network.to(weight.device)
    network.input.weight.copy_(weight)
    network.input.bias.copy_(encoder.linear.bias if encoder.linear else torch.zeros(width))
    network.output.load_state_dict(head.state_dict())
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
