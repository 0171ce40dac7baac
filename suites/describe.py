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
    from suites.data.dataset import Dataset, Split

MOST_CLASSES_SHOWN = 20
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
    own = flags.own_data(options)
    if bool(own) == bool(options.datasets):
        raise ValueError("give either --datasets, or your own files, such as --edges or --graphs")
    flags.checked(options, options.datasets)
    from suites.data.io import load
    from suites.data.origins import as_task

    named = (catalogue.load(name, options.data_dir) for name in options.datasets or ())
    datasets = [load.files(own, options.task)] if own else named
    found = [facts(as_task(data, options.task)) for data in datasets]
    pages = (_page(one, bool(own)) for one in found)
    print("\n".join(map(json.dumps, found)) if options.json else "\n\n".join(pages))
    return 0


def facts(data: Dataset) -> dict[str, Any]:
    """`edges` are distinct undirected pairs without loops; `arcs` are what a layer is given."""
    import numpy as np
    import scipy.sparse as sp
    from scipy.sparse.csgraph import connected_components

    from suites.data.dataset import NO_LABEL, strata
    from suites.data.links import keys_of

    graph, labels = data.graph, data.labels
    count = graph.num_vertices
    weights = [float(end) for end in graph.weight.aminmax()] if graph.num_arcs else None
    ends = graph.edge_index.cpu().numpy().astype(np.int32)
    apart = ends[0] != ends[1]
    keys = keys_of(ends, count)
    del ends
    keys = keys[apart]
    keys.sort()
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    keys = keys[is_first]
    lower, higher = (end.astype(np.int32) for end in np.divmod(keys, count))
    del keys
    pairs = sp.csr_array((np.ones(len(lower)), (lower, higher)), shape=(count, count))
    components, component = connected_components(pairs, directed=False)
    del pairs
    labelled, of_classes = strata(labels) != NO_LABEL, data.target == "classes"
    homophily = None
    if data.task == "vertex" and of_classes:
        both = labelled[lower] & labelled[higher]
        alike = labels[lower[both]] == labels[higher[both]]
        homophily = float(alike.mean()) if both.any() else None
    classes = data.classes if of_classes else ()
    sizes = np.bincount(labels[labelled], minlength=len(classes)).tolist() if classes else []
    return {
        "name": data.name,
        "task": data.task,
        "vertices": count,
        "edges": len(lower),
        "arcs": graph.num_arcs,
        "directed": not graph.is_undirected,
        "weights": weights,
        "loops": int(np.sum(~apart)),
        "isolated": int(np.sum(np.bincount(component) == 1)),
        "components": int(components),
        "samples": {"signal": len(labels), "draw": len(labels) // count}.get(data.task),
        "shape": data.shape,
        "features": int(data.features.shape[1]),
        "classes": len(classes),
        "class_sizes": dict(zip(classes, sizes, strict=True)),
        "unlabelled": int(np.sum(~labelled)),
        "homophily": homophily,
        "splits": [
            {part: len(rows) for part, rows in split._asdict().items()}
            for split in _given_splits(data)
        ],
        "notes": [str(note) for note in (*data.notes, *_doubts(data))],
        "target": data.target,
        "graphs": len(labels) if data.task == "graph" else None,
        "edge_features": None if data.edge_attr is None else data.edge_attr.shape[1],
        "outputs": _outputs(data) if data.target in ("numbers", "labels") else {},
    }


def _given_splits(data: Dataset) -> list[Split]:
    from suites.data import links

    if data.task == "link" and data.given_pairs is not None:
        return [links.held_out(data, 0).split(0)]
    return list(map(data.stored_split, range(len(data.stored_splits))))


def _outputs(data: Dataset) -> dict[str, dict[str, float]]:
    import pandas as pd

    found = pd.DataFrame(data.labels).agg(["count", "min", "mean", "max"])
    return {name: found[n].dropna().to_dict() for n, name in enumerate(data.classes)}


def _doubts(data: Dataset) -> list[str]:
    """Those that a run would have of the first split."""
    from suites.plan.trivial import survey

    try:
        return survey(data, 1, test=True).doubts if data.classes else []
    except ValueError as error:
        return [f"warning: {error}"]


def _page(found: dict[str, Any], own: bool) -> str:
    counts = ("graphs", "vertices", "edges", "arcs", "loops", "isolated", "components", "samples")
    rows = {
        key.replace("_", " "): f"{found[key]:,}"
        for key in (*counts, "features", "edge_features")
        if found[key] is not None
    }
    rows["arcs"] += ", directed" if found["directed"] else ", undirected"
    if found["weights"] not in (None, [1, 1]):
        rows["arcs"] += ", of weight {:g} to {:g}".format(*found["weights"])
    if found["shape"]:
        rows["vertices"] += f" ({' × '.join(map(str, found['shape']))} pixels)"
    if (target := found["target"]) == "classes":
        rows["classes"] = f"{found['classes']:,}"
    if found["classes"]:
        rows["class sizes"] = _sizes(found["class_sizes"])
    if found["outputs"]:
        rows[target] = _ranges(found["outputs"], target)
    if found["classes"] or found["outputs"]:
        rows["unlabelled"] = f"{found['unlabelled']:,}"
        rows["splits"] = _splits(found["splits"], target)
    if found["homophily"] is not None:
        rows["homophily"] = f"{found['homophily']:.3f} (the share of edges within a class)"
    others = ["--target classes, numbers or labels"] * (own and target != "links")
    others += ["--task link"] * (found["task"] in ("vertex", "signal"))
    if others:
        rows["other tasks"] = "; ".join(others)
    lines = [f"{found['name']}: {TITLES[target].format(found['task'].replace('draw', 'vertex'))}"]
    lines += [f"  {key:{max(12, *map(len, rows))}} {value}" for key, value in rows.items()]
    if found["notes"]:
        lines += ["", "What was done:", *(f"  - {note}" for note in found["notes"])]
    return "\n".join(lines)


def _sizes(sizes: dict[str, int]) -> str:
    largest = sorted(sizes.items(), key=lambda item: -item[1])
    shown = ", ".join(f"{name!r}: {size:,}" for name, size in largest[:MOST_CLASSES_SHOWN])
    rest = largest[MOST_CLASSES_SHOWN:]
    return shown + (
        f", and {len(rest):,} more of {rest[-1][1]:,} to {rest[0][1]:,}" if rest else ""
    )


def _ranges(outputs: dict[str, dict[str, float]], target: str) -> str:
    known = "{min:g} to {max:g}, mean {mean:g}" if target == "numbers" else "{mean:.1%} are 1"
    shown = [
        f"{name!r}: {known.format(**one) if one['count'] else 'no value'}"
        for name, one in list(outputs.items())[:MOST_CLASSES_SHOWN]
    ]
    rest = len(outputs) - len(shown)
    return "; ".join(shown) + f"; and {rest:,} more" * (rest > 0)


def _splits(splits: list[dict[str, int]], target: str) -> str:
    from suites.data.dataset import HELD_OUT

    if not splits:
        validation, test = HELD_OUT
        how = "seeded and stratified" if target == "classes" else "seeded"
        return f"{how}: {validation:.0%} validation, {test:.0%} test"
    first = ", ".join(f"{size:,} {part}" for part, size in splits[0].items())
    return f"{len(splits)} stored; the first has {first}"


if __name__ == "__main__":
    sys.exit(cli.command("describe"))
