"""Say what was read from a data set, and what was done to it on the way in."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suites import cli, flags
from suites.data import catalogue, requests

if TYPE_CHECKING:
    from suites.data.dataset import Dataset

MOST_CLASSES_SHOWN = 20


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--datasets", type=cli.names, metavar="NAME,…", help="built-in data sets")
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="where their files are kept")
    parser.add_argument("--json", action="store_true", help="print a line of JSON per data set")
    flags.add(parser)


def execute(options: argparse.Namespace) -> int:
    own = flags.given(options)
    if bool(own) == bool(options.datasets):
        raise ValueError("give either --datasets, or your own --edges, --graph or --signals")
    if own:
        found = [facts(requests.load(own))]
    else:
        found = [facts(catalogue.load(name, options.data_dir)) for name in options.datasets]
    text = "\n".join(map(json.dumps, found)) if options.json else "\n\n".join(map(_page, found))
    print(text)
    return 0


def facts(data: Dataset) -> dict[str, Any]:
    """`edges` are distinct undirected pairs without loops; `arcs` are what a layer is given."""
    import numpy as np
    import scipy.sparse as sp
    from scipy.sparse.csgraph import connected_components

    from suites.data.dataset import NO_LABEL

    graph, labels = data.graph, data.labels
    count = graph.num_vertices
    weights = [float(end) for end in graph.weight.aminmax()] if graph.num_arcs else None
    ends = graph.edge_index.cpu().numpy().astype(np.int32)
    apart = ends[0] != ends[1]
    keys = np.sort((ends.min(0).astype(np.int64) * count + ends.max(0))[apart])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    pairs = sp.coo_array((np.ones(len(keys), bool), np.divmod(keys, count)), shape=(count, count))
    del ends, keys
    degree = sum(np.bincount(end, minlength=count) for end in pairs.coords)
    labelled = labels != NO_LABEL
    homophily = None
    if data.task == "vertex" and (both := labelled[pairs.row] & labelled[pairs.col]).any():
        homophily = float((labels[pairs.row[both]] == labels[pairs.col[both]]).mean())
    sizes = np.bincount(labels[labelled], minlength=len(data.classes))
    return {
        "name": data.name,
        "task": data.task,
        "vertices": count,
        "edges": int(pairs.nnz),
        "arcs": graph.num_arcs,
        "directed": not graph.is_undirected,
        "weights": weights,
        "loops": int(np.sum(~apart)),
        "isolated": int(np.sum(degree == 0)),
        "components": int(connected_components(pairs, directed=False, return_labels=False)),
        "samples": len(labels) if data.task == "signal" else None,
        "shape": data.shape,
        "features": int(data.features.shape[1]),
        "classes": len(data.classes),
        "class_sizes": dict(zip(data.classes, sizes.tolist(), strict=True)),
        "unlabelled": int(np.sum(~labelled)),
        "homophily": homophily,
        "splits": [
            {part: len(rows) for part, rows in split._asdict().items()}
            for split in data.stored_splits
        ],
        "notes": list(data.notes),
    }


def _page(found: dict[str, Any]) -> str:
    counts = ("vertices", "edges", "arcs", "loops", "isolated", "components", "samples", "features")
    rows = {key: f"{found[key]:,}" for key in counts if found[key] is not None}
    rows["arcs"] += ", directed" if found["directed"] else ", undirected"
    if found["weights"] not in (None, [1, 1]):
        rows["arcs"] += ", of weight {:g} to {:g}".format(*found["weights"])
    if found["shape"]:
        rows["vertices"] += f" ({' × '.join(map(str, found['shape']))} pixels)"
    rows["classes"] = f"{found['classes']:,}"
    if found["classes"]:
        rows["class sizes"] = _sizes(found["class_sizes"])
        rows["unlabelled"] = f"{found['unlabelled']:,}"
        rows["splits"] = _splits(found["splits"])
    if found["homophily"] is not None:
        rows["homophily"] = f"{found['homophily']:.3f} (the share of edges within a class)"
    lines = [f"{found['name']}: {found['task']} classification"]
    lines += [f"  {key:12} {value}" for key, value in rows.items()]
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


def _splits(splits: list[dict[str, int]]) -> str:
    from suites.data.dataset import HELD_OUT

    if not splits:
        validation, test = HELD_OUT
        return f"seeded and stratified: {validation:.0%} validation, {test:.0%} test"
    first = ", ".join(f"{size:,} {part}" for part, size in splits[0].items())
    return f"{len(splits)} stored; the first has {first}"


if __name__ == "__main__":
    sys.exit(cli.command("describe"))
