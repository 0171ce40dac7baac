"""Small data sets and files that a network learns in a few steps."""

import dataclasses
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from suites import cli
from suites.config.experiments import Experiment
from suites.data import generated
from suites.data.dataset import Dataset
from suites.networks.constructors import Constructor
from suites.plan import planner
from suites.reporting import output, trials
from suites.store.results import Results
from suites.tasks import TASKS
from unified import Graph

HEAT = '''
import torch
from unified import Layer


class Heat(Layer):
    """S_k = exp(−t_k L)."""

    def __init__(self, in_channels, out_channels, *, times=(0.5, 2.0), bias=True):
        super().__init__(in_channels, out_channels, slices=len(times), bias=bias)
        self.times = times

    def allocation(self, x, graph):
        a = graph.dense()
        return torch.stack([torch.matrix_exp(t * (a - a.sum(1).diag())) for t in self.times])
'''
OWN = ["--edges", "edges.csv", "--nodes", "nodes.csv", "--label", "kind"]
QUICK = ["--seeds", "1", "--epochs", "3", "--threads", "1", "--device", "cpu", "--no-tracking"]


def communities(count=60, classes=3, signal=1.0, splits=0):
    """Edges join vertices of one class, and `signal` is how much a vertex's own features tell."""
    random, labels = np.random.default_rng(0), np.arange(count) % classes
    pairs = (random.random((count, count)) < 15 / count) & (labels[:, None] == labels)
    edges = np.triu(pairs, 1)
    graph = Graph(np.stack(np.nonzero(edges | edges.T)), count)
    x = (random.normal(size=(count, 6)) + signal * np.eye(6)[labels]).astype(np.float32)
    data = Dataset("toy", "vertex", graph, x, labels, tuple("abcdef"[:classes]))
    return dataclasses.replace(data, stored_splits=tuple(map(data.split, range(splits))))


def images(count=40):
    labels = np.arange(count) % 2
    x = np.random.default_rng(0).normal(size=(count, 16)) + labels[:, None]
    graph = Graph.grid(4, 4)
    return Dataset("toy", "signal", graph, x.astype(np.float32), labels, ("a", "b"), shape=(4, 4))


def network_of(cls, recipe, data):
    return (
        TASKS[data.task].skeleton(Constructor(cls), recipe, TASKS[data.task].layout(data)).build()
    )


def task_of(data, device="cpu", batch=5, **options):
    return TASKS[data.task](data, 0, device, batch=batch, **options)


def plan(data=None, **asked):
    usual = {"seeds": 1, "threads": 1, "device": "cpu"}
    return planner.plan(Experiment().changed(usual | asked), data)


def run(*words, usual=QUICK):
    """The run command's table of trials. Its report takes longer than they do, and is left out."""
    with mock.patch.object(output, "write", return_value=""):
        status = cli.main(["run", *usual, "--out", "out", *words])
    table = trials.frame(Results(Path("out")).asked()) if status < 2 else None
    assert status == 0, table is None or set(table.reason)
    return table


def write_tables(folder):
    """The files that OWN names."""
    data = communities(signal=3.0)
    edges = [f"v{i},v{j}" for i, j in data.graph.edge_index.T.tolist() if i < j]
    (folder / "edges.csv").write_text("\n".join(["source,target", *edges]))
    nodes = [
        f"v{i},{data.classes[label]},{','.join(f'{value:.4f}' for value in row)}"
        for i, (label, row) in enumerate(zip(data.labels, data.features, strict=True))
    ]
    (folder / "nodes.csv").write_text("\n".join(["id,kind,f1,f2,f3,f4,f5,f6", *nodes]))


def module(name):
    return f"{Path(__file__).with_name('user_modules.py')}:{name}"


def pyg_data(data=None, **more):
    from torch_geometric.data import Data

    data = data or communities()
    x, y = torch.from_numpy(data.features), torch.from_numpy(data.labels)
    return Data(x=x, y=y, edge_index=data.graph.edge_index, **more)


def pyg_graphs(count):
    """With categories on their vertices and edges, and a number to predict."""
    from torch_geometric.data import Data

    data = generated.compounds("toy", None, count)
    x, edge_attr = (torch.tensor(values).long() for values in (data.features, data.edge_attr))
    whole = Data(x=x, edge_index=data.graph.edge_index, edge_attr=edge_attr)
    return [
        whole.subgraph(torch.tensor(data.parts == row)).update({"y": torch.tensor(y)})
        for row, y in enumerate(data.labels)
    ]
