"""A small study, as a user would store it. Each release runs `make` once, on its own code:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/study.py /study ARCHIVE.tar.xz

The first folder must be new, and its path ends up in the stored files. This script uses only what
the manual shows, so that any release can run it.
"""

import contextlib
import itertools
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

import suites
from suites import cli

QUICK = "--epochs 6 --threads 1 --device cpu --set width=4"
VERTICES = "--edges edges.csv --nodes nodes.csv --label kind"
# Each command, by the name of its results folder.
COMMANDS = {
    "vertices": f"{VERTICES} --models gcn,my_layers.py:Heat --seeds 2 --stack 2",
    "searched": f"{VERTICES} --models gat --search 2 --range depth=1..2 --seeds 1 --no-tracking",
    "graphs": "--datasets compounds --models gcn,gine --seeds 1 --set depth=1 --no-tracking",
    "copies": "--edges bonds.csv --nodes atoms.csv --graph-id graph --graph-labels graphs.csv "
    "--label kind --models gin --seeds 2 --set depth=1 --no-tracking",
    "links": "--edges edges.csv --task link --models gcn --seeds 2 --no-tracking",
    "sides": "--edges ratings.csv --task link --models gcn --seeds 1 --no-tracking",
    "signals": "--signals signals.csv --label kind --models chebnet --seeds 1 --no-tracking",
}
HEAT = """import torch
from unified import Layer


class Heat(Layer):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, slices=2)

    def allocation(self, x, graph):
        a = graph.dense()
        return torch.stack([torch.matrix_exp(t * (a - a.sum(1).diag())) for t in (0.5, 2.0)])
"""


def run(name):
    return cli.main(["run", *COMMANDS[name].split(), *QUICK.split(), "--out", name])


def _save(name, rows, columns):
    pd.DataFrame(rows, columns=columns.split()).round(3).to_csv(name, index=False)


def _write_inputs():
    random = np.random.default_rng(0)
    pairs = [pair for pair in itertools.combinations(range(45), 2) if random.random() < 0.15]
    _save("edges.csv", [(f"v{i}", f"v{j}") for i, j in pairs], "source target")
    nodes = [(f"v{i}", "abc"[i % 3], *random.normal(i % 3, size=2)) for i in range(45)]
    _save("nodes.csv", nodes, "id kind f1 f2")

    ratings = [pair for pair in np.ndindex(20, 12) if random.random() < 0.25]
    _save("ratings.csv", [(f"user{i}", f"item{j}") for i, j in ratings], "source target")

    signals = [("ab"[i % 2], *random.normal(i % 2, 3, size=12)) for i in range(40)]
    signals[7] = (*signals[7][:-1], None)
    _save("signals.csv", signals, "kind " + " ".join(f"s{n}" for n in range(12)))

    # Each of 20 paths occurs twice.
    masses = random.normal(50, 10, size=(20, 3))
    atoms = [(g, f"{g}-{v}", masses[g % 20, v]) for g in range(40) for v in range(3)]
    _save("atoms.csv", atoms, "graph id mass")
    bonds = [(g, f"{g}-{v}", f"{g}-{v + 1}") for g in range(40) for v in range(2)]
    _save("bonds.csv", bonds, "graph source target")
    _save("graphs.csv", [(g, "ab"[g % 2]) for g in range(40)], "graph kind")
    Path("my_layers.py").write_text(HEAT, encoding="utf-8")


def in_memory():
    """A data set that only `suites.compare` has seen."""
    random = torch.Generator().manual_seed(0)
    return Data(
        x=torch.randn(30, 3, generator=random),
        edge_index=torch.randint(30, (2, 90), generator=random),
        y=torch.arange(30) % 2,
    )


def compare():
    quick = {"seeds": 2, "epochs": 6, "width": 4, "threads": 1, "device": "cpu"}
    return suites.compare(in_memory(), "gcn", out="python", **quick)


def _store_outputs():
    """What the release's own `predict` gave for each trial, to hold later ones to."""
    outputs = {}
    for name in (*COMMANDS, "python"):
        for trial_id in pd.read_csv(f"{name}/results.csv", dtype=str).trial_id:
            outputs[f"{name} {trial_id}"] = suites.load(name, trial_id, trust=True).predict()
    np.savez("outputs.npz", **outputs)


def make(folder, archive):
    folder.mkdir()
    with contextlib.chdir(folder):
        _write_inputs()
        for name in COMMANDS:
            assert run(name) == 0
        compare()
        _store_outputs()
        assert cli.main(["predict", "--results", "links"]) == 0
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(folder, ".")


if __name__ == "__main__":
    make(*map(Path, sys.argv[1:]))
