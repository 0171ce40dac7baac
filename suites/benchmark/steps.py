"""The contenders that take one whole training step, under a suite's recipe."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from baselines import tuned
from suites.benchmark import contenders
from suites.benchmark.cases import OURS, Case
from suites.benchmark.contenders import Contender, Lineup
from suites.networks import twins
from suites.networks.parts import Trainable
from suites.train.setup import Setup
from suites.train.step import Step, make_optimiser


def lineup(case: Case, device: str, data_dir: str) -> Lineup:
    # GATConv has no dropout on projected features, so ours goes without it too.
    setup = contenders.trial_setup(case, device, data_dir, feature_dropout=0)
    original = setup.network()
    builders: dict[str, Callable[[], Contender]] = {OURS: partial(_ours, setup, original)}
    for peer in case.peers:
        builders[peer] = partial(_in_pyg, setup, original, peer)
    return Lineup(builders, contenders.graph_sizes(setup))


def _ours(setup: Setup, original: Trainable) -> Contender:
    network, task = copy.deepcopy(original), setup.task("unified")
    rows, step = task.first_rows(), setup.step(network, task)
    return contenders.of_step(step, network, task, rows, partial(step, rows))


def _in_pyg(setup: Setup, original: Trainable, peer: str) -> Contender:
    """Return the network's twin in PyG. A tuned one is fused and captured, as ours is."""
    is_tuned, graph_format = peer.startswith("tuned"), contenders.graph_format(peer)
    graph, task = setup.data.graph, setup.task("pyg")
    rows = task.first_rows()
    twin = twins.in_pyg(original, "edge_index" if is_tuned else graph_format)
    optimiser = make_optimiser(twin, setup.spec.settings.training, fused=is_tuned)
    network: Any = twins.tied(twin, graph)
    if peer == "tuned cusparse":
        network = tuned.tuned(network, graph.num_vertices, "cusparse")
    elif is_tuned:
        network = tuned.tuned(network, graph.num_vertices, graph_format)
        task.x = tuned.compressed(task.x)
    elif peer == "compiled":
        batch = task.batch(rows)
        network = contenders.compiled(network, batch.x, batch.graph, batch.edge_attr, batch.rows)
    capture = is_tuned and setup.spec.device == "cuda"
    step = Step(partial(task.loss, network), optimiser, capture, network)
    return contenders.of_step(step, network, task, rows, partial(step, rows))
