"""Say what was read from a data set, and what was done to it on the way in."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suites import cli
from suites.cli import flags
from suites.config import fields
from suites.config.experiments import TASKS
from suites.data import catalogue

if TYPE_CHECKING:
    from suites.core.notes import Note
    from suites.data.dataset import Dataset, Split

MOST_CLASSES_SHOWN = 20
# The facts that are plain counts, in the order of the page.
COUNTS = (
    "graphs",
    "vertices",
    "edges",
    "arcs",
    "loops",
    "isolated",
    "components",
    "samples",
    "features",
    "edge_features",
)
TITLES = {
    "classes": "{} classification",
    "numbers": "{} regression",
    "labels": "several labels for each {}",
    "links": "link prediction",
    "identities": "telling graphs apart",
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--datasets", type=fields.names, metavar="NAME,…", help="built-in data sets"
    )
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="where their files are kept")
    parser.add_argument("--task", choices=TASKS, help="as for run (default: told from the data)")
    parser.add_argument("--json", action="store_true", help="print a line of JSON per data set")
    flags.add_own_data(parser)


def execute(options: argparse.Namespace) -> int:
    files = flags.own_data(options)
    if bool(files) == bool(options.datasets):
        raise ValueError("give either --datasets, or your own files, such as --edges or --graphs")
    flags.checked(options, options.datasets)
    from suites.data.io import load
    from suites.data.origins import as_task

    built_in = (catalogue.load(name, options.data_dir) for name in options.datasets or ())
    datasets = [load.files(files, options.task)] if files else built_in
    summaries = [facts(as_task(data, options.task)) for data in datasets]
    if options.json:
        print("\n".join(map(json.dumps, summaries)))
    else:
        print("\n\n".join(_page(summary, bool(files)) for summary in summaries))
    return 0


def facts(data: Dataset) -> dict[str, Any]:
    """`edges` are distinct undirected pairs without loops; `arcs` are what a layer is given."""
    import numpy as np
    import scipy.sparse as sp
    from scipy.sparse.csgraph import connected_components

    from suites.data import statistics
    from suites.data.dataset import NO_LABEL, strata

    graph, labels, edges = data.graph, data.labels, statistics.distinct_edges(data)
    weights = [float(end) for end in graph.weight.aminmax()] if graph.num_arcs else None
    pairs = sp.csr_array((np.ones(edges.shape[1]), tuple(edges)), shape=(graph.num_vertices,) * 2)
    components, component = connected_components(pairs, directed=False)
    del pairs
    labelled, of_classes = strata(labels) != NO_LABEL, data.target == "classes"
    classes = data.classes if of_classes else ()
    sizes = np.bincount(labels[labelled], minlength=len(classes)).tolist() if classes else []
    return {
        "name": data.name,
        "task": data.task,
        **statistics.sizes(data, edges),
        "arcs": graph.num_arcs,
        "directed": not graph.is_undirected,
        "weights": weights,
        "loops": int((graph.edge_index[0] == graph.edge_index[1]).sum()),
        "isolated": int(np.sum(np.bincount(component) == 1)),
        "components": int(components),
        "shape": data.shape,
        "classes": len(classes),
        "class_sizes": dict(zip(classes, sizes, strict=True)),
        "unlabelled": int(np.sum(~labelled)),
        "homophily": statistics.homophily(data, edges),
        "splits": [
            {part: len(rows) for part, rows in split._asdict().items()}
            for split in _given_splits(data)
        ],
        "notes": [str(note) for note in (*data.notes, *_doubts(data))],
        "target": data.target,
        "outputs": _outputs(data) if data.target in ("numbers", "labels") else {},
    }


def _given_splits(data: Dataset) -> list[Split]:
    """Return the splits that come with the data, which may be none."""
    from suites.data import links

    if data.task == "link" and data.given_pairs is not None:
        return [links.held_out(data, 0).split(0)]
    return list(map(data.stored_split, range(len(data.stored_splits))))


def _outputs(data: Dataset) -> dict[str, dict[str, float]]:
    """Return the count, least, mean and largest of each output's known values."""
    import pandas as pd

    statistics = pd.DataFrame(data.labels).agg(["count", "min", "mean", "max"])
    return {name: statistics[column].dropna().to_dict() for column, name in enumerate(data.classes)}


def _doubts(data: Dataset) -> list[Note]:
    """Return the warnings that a run would give about the first split."""
    from suites.core.notes import Note
    from suites.plan.trivial_scores import survey

    if not data.classes:
        return []
    try:
        return survey(data, 1, test=True).warnings
    except ValueError as error:
        return [Note("cannot_be_scored", str(error), warning=True)]


def _page(summary: dict[str, Any], is_users: bool) -> str:
    """Return the `facts` of one data set as text."""
    task, target = summary["task"], summary["target"]
    rows = _graph_rows(summary) | _label_rows(summary)
    other_tasks = []
    if is_users and target != "links":
        other_tasks.append("--target classes, numbers or labels")
    if task in ("vertex", "signal"):
        other_tasks.append("--task link")
    if other_tasks:
        rows["other tasks"] = "; ".join(other_tasks)
    title = TITLES[target].format("vertex" if task == "draw" else task)
    width = max(12, *map(len, rows))
    lines = [f"{summary['name']}: {title}"]
    lines += [f"  {heading:{width}} {text}" for heading, text in rows.items()]
    if summary["notes"]:
        lines += ["", "What was done:", *(f"  - {note}" for note in summary["notes"])]
    return "\n".join(lines)


def _graph_rows(summary: dict[str, Any]) -> dict[str, str]:
    rows = {
        key.replace("_", " "): f"{summary[key]:,}" for key in COUNTS if summary[key] is not None
    }
    rows["arcs"] += ", directed" if summary["directed"] else ", undirected"
    if summary["weights"] not in (None, [1, 1]):
        rows["arcs"] += ", of weight {:g} to {:g}".format(*summary["weights"])
    if summary["shape"]:
        rows["vertices"] += f" ({' × '.join(map(str, summary['shape']))} pixels)"
    return rows


def _label_rows(summary: dict[str, Any]) -> dict[str, str]:
    target, rows = summary["target"], {}
    if target == "classes":
        rows["classes"] = f"{summary['classes']:,}"
    if summary["classes"]:
        rows["class sizes"] = _class_sizes(summary["class_sizes"])
    if summary["outputs"]:
        rows[target] = _output_ranges(summary["outputs"], target)
    if summary["classes"] or summary["outputs"]:
        rows["unlabelled"] = f"{summary['unlabelled']:,}"
        rows["splits"] = _splits(summary["splits"], target)
    if summary["homophily"] is not None:
        rows["homophily"] = f"{summary['homophily']:.3f} (the share of edges within a class)"
    return rows


def _class_sizes(sizes: dict[str, int]) -> str:
    """List the largest classes, and give the range of the others' sizes."""
    largest_first = sorted(sizes.items(), key=lambda item: -item[1])
    text = ", ".join(f"{name!r}: {size:,}" for name, size in largest_first[:MOST_CLASSES_SHOWN])
    other_sizes = [size for _, size in largest_first[MOST_CLASSES_SHOWN:]]
    if other_sizes:
        text += f", and {len(other_sizes):,} more of {other_sizes[-1]:,} to {other_sizes[0]:,}"
    return text


def _output_ranges(outputs: dict[str, dict[str, float]], target: str) -> str:
    """Give the range of each number to be predicted, or how often each label is 1."""
    pattern = "{min:g} to {max:g}, mean {mean:g}" if target == "numbers" else "{mean:.1%} are 1"
    clauses = [
        f"{name!r}: {pattern.format(**statistics) if statistics['count'] else 'no value'}"
        for name, statistics in list(outputs.items())[:MOST_CLASSES_SHOWN]
    ]
    if len(outputs) > MOST_CLASSES_SHOWN:
        clauses.append(f"and {len(outputs) - MOST_CLASSES_SHOWN:,} more")
    return "; ".join(clauses)


def _splits(splits: list[dict[str, int]], target: str) -> str:
    """Give the sizes of the first stored split, or else say how a run would split the rows."""
    from suites.data.dataset import HELD_OUT

    if not splits:
        validation, test = HELD_OUT
        how = "seeded and stratified" if target == "classes" else "seeded"
        return f"{how}: {validation:.0%} validation, {test:.0%} test"
    first = ", ".join(f"{size:,} {part}" for part, size in splits[0].items())
    return f"{len(splits)} stored; the first has {first}"


if __name__ == "__main__":
    sys.exit(cli.command("describe"))
