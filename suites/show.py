"""Draw the allocation tensor S of models on a graph, or of a trained trial's layers.

New layers have their default options, and attention has two heads. A trained layer is drawn on the
input that it really gets. A PyG module's S is read from its sums over arcs.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from suites import cli
from suites.cli import flags
from suites.config import fields, model_names
from suites.core.messages import unknown
from suites.data import catalogue
from suites.store.results import Results, latest

FIGURES = (
    "allocations",
    "slices",
    "sharing",
    "receives",
    "response",
    "filters",
    "attention",
    "class",
)
# The figure "class" is for teaching, and shows these models unless others are named.
TEACHING_MODELS = ["gcn", "gat", "conv"]


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to draw").add_argument
    add(
        "--models",
        type=fields.names,
        metavar="NAME,…",
        help="core (the default), all, names such as gcn, FILE.py:CLASS or pyg:CLASS",
    )
    add(
        "--datasets",
        "--dataset",
        dest="dataset",
        type=str.lower,
        metavar="NAME",
        help=f"one of {', '.join(catalogue.DATASETS)} (default: a 4 × 4 grid)",
    )
    add(
        "--figures",
        type=fields.names,
        metavar="KIND,…",
        help=f"any of {', '.join(FIGURES)} (default: those that suit, but for class)",
    )
    add(
        "--vertex",
        type=int,
        metavar="N",
        help="the vertex to look from, counted from 0 (default: a central or typical one)",
    )
    add = parser.add_argument_group("trained layers").add_argument
    add(
        "--results",
        type=Path,
        metavar="DIR",
        help="a run's folder: draw the first trial of each model",
    )
    add("--trial", metavar="ID", help="draw this trial, of --results or else of the latest run")
    add("--trust", action="store_true", help="run a user's code, as stored with the results")
    add = parser.add_argument_group("where").add_argument
    add("--data-dir", metavar="DIR", help="read public data here instead of downloading it")
    add(
        "--out",
        type=Path,
        default=Path("runs", "show"),
        metavar="DIR",
        help="for the PNG files (default: runs/show)",
    )
    flags.add_own_data(parser)


def execute(options: argparse.Namespace) -> int:
    files = flags.own_data(options)
    figure_names = [name.lower() for name in options.figures or ()]
    for name in figure_names:
        if name not in FIGURES:
            raise unknown("figure", name, FIGURES)
    if files and options.dataset:
        raise ValueError("name either your own data or a built-in data set, not both")
    flags.checked(options, [options.dataset] if options.dataset else None)
    results = None
    if options.results or options.trial:
        results = Results(options.results or latest())
        results.require_trials()
    else:
        model_names.require_layers(options.models or (), with_modules=True)
    from suites.inspection import pictures, subjects

    source = subjects.Source(options.dataset, files, options.data_dir)
    if results is not None:
        layers = subjects.trained(
            results, options.trial, options.models, source, options.trust, _notify
        )
    else:
        for_teaching = figure_names == ["class"]
        default_models = TEACHING_MODELS if for_teaching else ["core"]
        layers = subjects.untrained(options.models or default_models, source, _notify, for_teaching)
    for path in pictures.write(layers, figure_names, options.vertex, options.out, _notify):
        print(path, flush=True)
    return 0


def _notify(note: str) -> None:
    print(note, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(cli.command("show"))
