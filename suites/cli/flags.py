"""The flags that several commands share: for a user's own data, for options, and for places."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from suites import cli
from suites.config import experiments, requests
from suites.config.experiments import Experiment
from suites.config.requests import FILES, ID_TYPES, MARKS, TABLES, TARGETS, Request
from suites.data import catalogue


def add(parser: argparse.ArgumentParser, title: str = "your own data") -> None:
    flag = parser.add_argument_group(
        title, "A COLUMN is a name, in any letter case, or a position from 1."
    ).add_argument
    flag(
        "--edges", metavar="FILE", help="a table of source, target and perhaps weight; .sif or .mtx"
    )
    flag("--nodes", metavar="FILE", help="a table with a row per vertex: id, label, features")
    flag("--graph", metavar="FILE", help="a whole graph: GraphML, GEXF, GML, Pajek or .npz")
    flag("--signals", metavar="FILE", help="a table with a row per sample, a column per vertex")
    flag("--graphs", metavar="PATH", help="many graphs: a TU or OGB folder, or its zip")
    flag("--smiles", metavar="FILE", help="a table with a row per molecule, or .sdf")
    flag("--graph-id", metavar="COLUMN", help="--edges and --nodes hold many graphs, named here")
    flag("--graph-labels", metavar="FILE", help="for --graph-id, a table with a row per graph")
    flag("--features", metavar="FILE", help="JSON with a list of feature ids for each vertex")
    flag(
        "--label",
        metavar="COLUMN,…",
        help="the columns or attributes to predict (default: one called label or class, or the "
        "second of two without a header)",
    )
    flag("--target", choices=TARGETS, help="what they hold (default: told from the values)")
    flag(
        "--missing",
        type=cli.names,
        metavar="WORD,…",
        help="what means no label, in place of NA, -1 and the like; 'empty' for empty cells alone, "
        "and 'text' for every word in a column of numbers. "
        "Write a leading minus as --missing=-1,NA",
    )
    flag("--split", metavar="COLUMN", help="the column that says train, validation or test")
    flag(
        "--directed", action="store_true", help="keep the direction of a table's or matrix's edges"
    )
    flag("--undirected", action="store_true", help="drop the direction, whatever the file says")
    flag(
        "--id",
        metavar="COLUMN",
        help="the column that names the vertices, samples or molecules (default: one such as id or "
        "node; in a table of vertices, else the first)",
    )
    flag(
        "--edge-columns",
        type=cli.names,
        metavar="SOURCE,TARGET[,WEIGHT]",
        help="the columns of --edges to read (default: such as source and target, or from and to)",
    )
    flag(
        "--edge-features",
        type=cli.names,
        metavar="COLUMN,…",
        help="the columns or attributes of the edges that are features",
    )
    flag(
        "--adjacency",
        action="store_true",
        help="--edges is a square matrix, or each row a vertex and its neighbours",
    )
    flag(
        "--two-sided",
        action="store_true",
        help="the sources and targets of --edges are different kinds of vertex, such as users and "
        "items, each with its own ids",
    )
    flag("--one-sided", action="store_true", help="sources and targets share one set of ids")
    flag("--id-type", choices=ID_TYPES, help="whether the ids 2 and 2.0 are two vertices, or one")
    flag("--ignore", type=cli.names, metavar="COLUMN,…", help="columns that are not features")
    flag(
        "--allow",
        type=cli.names,
        metavar="COLUMN,…",
        help="columns to train on, though they give the label away or have many words",
    )
    flag("--partial-features", action="store_true", help="--features may lack most vertices")
    flag(
        "--sheet",
        type=cli.names,
        metavar="NAME,…",
        help="the sheet of a workbook, or one for each table, as in edges=Links,nodes=People",
    )
    flag(
        "--header",
        type=cli.names,
        metavar="TABLE,…",
        help=f"the tables that have a header: any of {', '.join(TABLES)}; or none",
    )
    flag("--decimal", choices=MARKS, help="the decimal mark of the tables")
    flag("--shape", type=_sizes, metavar="HxW", help="the columns of --signals are these pixels")
    flag(
        "--neighbours",
        type=cli.count,
        metavar="K",
        help="join each column of --signals to its K nearest (default: 8)",
    )


def add_options(add: Callable[..., object]) -> None:
    words = "an option of the layer, as in tagcn.hops=2 or Mine.eps=0.1"
    add("--set", action="append", default=[], metavar="MODEL.OPTION=VALUE", help=words)


def add_places(add: Callable[..., object], experiment: str) -> None:
    """Of a command that trains."""
    add("--device", help="auto (the default), cpu, cuda or cuda:N")
    add("--threads", type=cli.count, metavar="N", help="CPU threads for each trial")
    add("--data-dir", metavar="DIR", help="read public data here instead of downloading it")
    add(
        "--tracking-uri",
        metavar="URI",
        help="the MLflow store (default: MLFLOW_TRACKING_URI, or OUT/mlflow.db)",
    )
    cli.add_experiment(add, experiment)
    add(
        "--no-tracking",
        action="store_true",
        help="don't import MLflow; sync can log the records later",
    )


def experiment(start: Experiment, options: argparse.Namespace) -> Experiment:
    """With the flags that were given, and then those of --set."""
    found = {key: getattr(options, key, None) for key in (*experiments.KEYS, "epochs")}
    found["data"] = start.data | {k: v for k, v in given(options).items() if k not in found}
    start = start.changed({key: value for key, value in found.items() if value is not None})
    return with_settings(start, options)


def with_settings(start: Experiment, options: argparse.Namespace) -> Experiment:
    for text in options.set:
        start = start.changed(experiments.assignment(text))
    return start


def given(options: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given, as data that TOML can hold. Paths are absolute."""
    values = {field.name: getattr(options, field.name) for field in fields(Request)}
    return {
        key: str(Path(value).expanduser().absolute()) if key in FILES else value
        for key, value in values.items()
        if value is not None and value is not False
    }


def checked(options: argparse.Namespace, datasets: Iterable[str] | None) -> dict[str, Any]:
    """`given`, once its files and these data sets are known to be there. It imports no torch."""
    for name in datasets or ():
        catalogue.require(name, options.data_dir)
    if own := given(options):
        requests.checked(own)
    return own


def _sizes(text: str) -> list[int]:
    return [cli.count(size.strip()) for size in text.lower().replace("×", "x").split("x")]
