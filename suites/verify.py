"""Check each model's dense S, optimised form and reference against each other, on many graphs.

A cell has the largest relative error of any output or gradient. The graphs are a directed one, a
weighted one, some with loops, isolated vertices, no edges or one vertex, a star, a disconnected one
and a real one. A graph layer that is not equivariant gets a warning.
"""

from __future__ import annotations

import argparse
import sys

from suites import cli
from suites.cli import flags
from suites.config import devices, fields, model_names
from suites.data import catalogue

MISMATCH = 1


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--models",
        type=fields.names,
        default=["all"],
        metavar="NAME,…",
        help="all (the default), core, names such as gcn, or FILE.py:CLASS",
    )
    add(
        "--datasets",
        type=fields.names,
        metavar="NAME,…",
        help="the real graphs (default: digits_knn, which needs no download)",
    )
    add("--data-dir", metavar="DIR", help="read public data here instead of downloading it")
    add("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    add(
        "--backend",
        default="auto",
        choices=("auto", "torch", "numba", "triton"),
        help="the kernels under test",
    )
    flags.add_own_data(parser)


def execute(options: argparse.Namespace) -> int:
    model_names.require_layers(options.models)
    devices.require_name(options.device)
    files = flags.checked(options, options.datasets)
    from suites.data.io import load
    from suites.inspection import matrix
    from suites.models import registry
    from suites.runtime import machine
    from unified.kernels import backends

    constructors = registry.layers_named(options.models)
    device = machine.choose_device(options.device)
    backends.load(options.backend, device)
    datasets = [load.files(files)] if files else []
    default_names = [] if files else ["digits_knn"]
    for name in options.datasets or default_names:
        datasets.append(catalogue.load(name, options.data_dir))
    graphs = [*matrix.awkward_graphs().items(), *((data.name, data.graph) for data in datasets)]
    rows = [
        [matrix.check(model, layer, name, graph, device, options.backend) for name, graph in graphs]
        for model, layer in constructors.items()
    ]
    print(matrix.page(rows))
    return MISMATCH if any(cell.failures for row in rows for cell in row) else 0


if __name__ == "__main__":
    sys.exit(cli.command("verify"))
