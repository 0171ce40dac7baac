"""A second small study, of the kinds of model and of sweep that `study.py` leaves out.

A release stores it once, on its own code, as it does the other:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/study_of_models.py /study ARCHIVE.tar.xz

The archive leaves out the figures and the pages, which no test reads.
"""

import contextlib
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub

import suites
from suites import cli
from unified import Graph, Layer, Sparse, coarsen, fourier, from_pyg, layers, pyg, verify

QUICK = "--seeds 1 --splits 1 --epochs 2 --threads 1 --device cpu --no-tracking"
SMALL = "--datasets digits_500 --set width=4"
# Each command, by the name of its results folder.
COMMANDS = {
    "modules": f"{SMALL} --models pyg:GCN,pyg:GraphConv,gcn,linear,conv --set GCN.num_layers=2 "
    "--set GCN.hidden_channels=4 --seeds 2 --stack 2",
    "swept": f"{SMALL} --models gat --recipe matched --set rate=[0.1,1e-5] --set gat.heads=[1,2] "
    "--set gat.layer.negative_slope=[0.1,1]",
    "controls": f"{SMALL} --models gcn --controls --no-test --set norm=[none,layer]",
    "tasks": "--datasets warmth,colourings,compounds --models gcn,gine --set width=4 --set depth=1",
    "estimators": "--datasets digits --models naive_bayes,linear",
}
PATH = Graph(torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]), 3)


class Smooth(Layer):
    """It refers to functions, classes and a module of the library, and to a graph."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, slices=1)
        self.referred_to = [name.__name__ for name in (Sparse, coarsen, from_pyg, verify)]
        self.referred_to.append(pyg.Reference.__name__)
        self.share = 1 / float(fourier(PATH).frequencies.max())

    def allocation(self, x, graph):
        assert isinstance(graph, Graph)
        a = graph.dense()
        return (torch.eye(len(a)).to(a) + self.share * a / a.sum(1).max())[None]


def run(name):
    return cli.main(["run", *QUICK.split(), *COMMANDS[name].split(), "--out", name])


def compare():
    data = KarateClub()[0]
    del data.train_mask
    quick = {"seeds": 1, "splits": 1, "epochs": 2, "width": 4, "threads": 1, "device": "cpu"}
    return suites.compare(data, Smooth, out="pickled", **quick)


def _store_outputs():
    """Store the first outputs of the release's own `predict`, for each trial that has weights."""
    outputs = {}
    for name in {*COMMANDS, "pickled"} - {"controls"}:
        trials = pd.read_csv(f"{name}/results.csv", dtype=str).query("status == 'ok'")
        for trial_id in trials.trial_id:
            outputs[f"{name} {trial_id}"] = suites.load(name, trial_id, trust=True).predict()[:30]
    np.savez("outputs.npz", **outputs)


def _store_pickles():
    """Store layers that have run, and each kind of graph, as a user's `torch.save` would."""
    torch.manual_seed(0)
    ends = torch.tensor([[0, 1, 1, 2, 2, 3, 4], [1, 0, 2, 1, 1, 4, 3]])
    x, weight, features = torch.randn(5, 3), torch.rand(7), torch.randn(7, 2)
    batch = Graph(ends, 5, weight, parts=[0, 0, 0, 1, 1], merge=False)
    with_features = Graph.from_pyg(Data(x=x, edge_index=ends, edge_attr=features))
    cases = [
        (layers.GCN(3, 2), Graph(ends, 5, weight)),
        (layers.ChebNet(3, 2), batch),
        (layers.GAT(3, 2), Graph(ends, 5, merge=False)),
        (layers.GAT(3, 2, edge_dim=2), Graph(ends, 5, features=features)),
        (layers.GAT(3, 2, edge_dim=2), with_features),
        (layers.GCN(3, 2), with_features),
    ]
    sparse = Sparse.from_scipy(scipy.sparse.csr_array(x.numpy()), torch.float32, x.device)
    saved = [(layer, graph, x, sparse, layer(x, graph).detach()) for layer, graph in cases]
    torch.save(dict(enumerate(saved)), "layers.pt")


def _without_pictures(member):
    return None if member.name.endswith(("figures", "report.html")) else member


def make(folder, archive):
    folder.mkdir()
    with contextlib.chdir(folder):
        for name in COMMANDS:
            assert run(name) == 0
        assert list(compare().status) == ["ok"]
        _store_outputs()
        _store_pickles()
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(folder, ".", filter=_without_pictures)


if __name__ == "__main__":
    make(*map(Path, sys.argv[1:]))
