"""Every network of every suite on the `meta` device, with data of its real sizes.

A meta tensor has a shape and no values, so a step that reads one back, or that mixes in a tensor
of the host, raises here as it would stall or fail on a GPU.
"""

import dataclasses
import sys
from unittest import mock

import numpy as np
import scipy.sparse as sp
import torch

from suites.config.experiments import Experiment
from suites.data import catalogue
from suites.data.dataset import Dataset, Split
from suites.networks import parts
from suites.plan import suite_lookup
from suites.plan.planner import plan
from suites.train.setup import Setup
from suites.train.step import Step, make_optimiser
from unified import Graph, layers

# Vertices, edges, features, classes, and whether the features are sparse enough to stay so.
VERTEX = {
    "cora": (2708, 5278, 1433, 7, True),
    "citeseer": (3327, 4552, 3703, 6, True),
    "photo": (7650, 119_081, 745, 8, False),
    "minesweeper": (10_000, 39_402, 7, 2, False),
    "tolokers": (11_758, 519_000, 10, 2, False),
    "chameleon_filtered": (890, 8854, 2325, 5, True),
    "squirrel_filtered": (2223, 46_998, 2089, 5, True),
    "actor": (7600, 26_659, 932, 5, True),
    "texas": (183, 279, 1703, 5, True),
}


def _graph(vertices, edges):
    ends = np.random.default_rng(0).integers(vertices, size=(2, edges))
    return Graph(np.hstack([ends, ends[::-1]]), vertices)


def _signals(name, graph, classes, test_rows, shape=None):
    """Return a few signals. Only the size of the last batch matters, so others are left out."""
    rows = np.arange(200 + test_rows)
    x, split = np.ones((len(rows), graph.num_vertices), np.float32), np.split(rows, [100, 200])
    names = tuple(map(str, range(classes)))
    return Dataset(name, "signal", graph, x, rows % classes, names, (Split(*split),), shape)


def stand_in(name):
    """Return random data of a public data set's sizes, or a bundled data set itself."""
    if name == "mnist":
        return _signals(
            name, Graph.knn(np.indices((28, 28)).reshape(2, -1).T, 8), 10, 100, (28, 28)
        )
    if name == "20news":
        return _signals(name, _graph(10_000, 120_000), 20, 171)
    if name not in VERTEX:
        return catalogue.load(name)
    vertices, edges, features, classes, sparse = VERTEX[name]
    x = sp.random_array((vertices, features), density=0.01 if sparse else 1, dtype="f4", rng=0)
    labels, names = np.arange(vertices) % classes, tuple(map(str, range(classes)))
    return Dataset(name, "vertex", _graph(vertices, edges), x.tocsr(), labels, names)


def datasets_of(suite):
    """List the suite's data sets that take steps, and are bundled or have a stand-in.

    Those stand for the other public ones.
    """
    with_stand_in = (*VERTEX, "mnist", "20news")
    return [
        name
        for name in catalogue.suites()[suite]
        if name in with_stand_in
        or not (catalogue.DATASETS[name].needs_files or name == "isomorphism")
    ]


def networks_of(names, **settings):
    """Yield (spec, network, task) for each distinct network in these data sets' recipes."""
    for name in names:
        suite = suite_lookup.suite_of(name, Experiment())
        recipes = ["paper", "matched", *(suite.variants if suite else ())]
        data, seen = stand_in(name), set()
        asked = {"datasets": [name], "recipe": recipes, "seeds": 1, "splits": 1, "device": "cpu"}
        asked["start"] = "glorot"  # the others take seconds to draw
        with mock.patch.object(catalogue, "load", return_value=data):
            specs = plan(Experiment().changed(asked | settings)).specs
        for spec in specs:
            architecture = spec.layer, spec.settings.changed({"rate": 1})
            if spec.skip_reason or spec.layer not in layers.REGISTRY or architecture in seen:
                continue
            seen.add(architecture)
            setup = Setup(dataclasses.replace(spec.changed({"refit": False}), device="meta"), data)
            network, task = setup.network(), setup.task()
            # A layer that reads the features of arcs is refused a padded batch, and runs eagerly.
            if task.static or not any(part.reads_arc_features for part in parts.placed(network)):
                yield spec, network, task


def step_of(spec, network, task):
    """Return a function that takes a step as a GPU does: fused, with its rate on the device."""
    optimiser = make_optimiser(network.train(), spec.settings.training, fused=True)
    rows = task.batches("train")[0]
    if task.static:
        step = Step(lambda rows: task.loss(network, rows), optimiser, capture=False)
        return lambda: step(rows)
    rows, room = rows.to("meta"), task.room(rows)

    def padded_loss(rows):
        return task.padded_to(room).loss(network, rows)

    step = Step(padded_loss, optimiser, capture=False)
    return lambda: step(rows)


def fused_on_meta():
    name = "_get_fused_kernels_supported_devices"
    return mock.patch.object(
        sys.modules[torch.optim.Optimizer.__module__], name, return_value=["meta"]
    )


def layer_inputs(network, task):
    """List each of our layers in the network, with its graph and the input that it gets."""
    uses = []

    def note(part, arguments):
        uses.append((part.layer, part.graph(arguments[1]), arguments[0]))

    hooks = [part.register_forward_pre_hook(note) for part in parts.graph_layers(network)]
    with torch.no_grad():
        task.outputs(network.eval(), task.pieces(task.rows["train"])[0])
    for hook in hooks:
        hook.remove()
    return uses
