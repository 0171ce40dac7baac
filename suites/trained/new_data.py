"""Reading new data for a trained network, so that it gets the features that training had."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from suites.config import requests
from suites.core.messages import quoted, some
from suites.data import links, origins
from suites.data.dataset import NO_LABEL, Dataset
from suites.data.io import arrays, chemistry, load, sources
from suites.data.io.reading import Reading
from suites.networks.parts import placed
from suites.networks.whole import WholeNetwork
from suites.tasks import TASKS
from suites.trained.stored_trial import StoredTrial
from unified import Graph

# By the network's readout: the flag of its table, and all that it takes.
TABLES = {"signal": "signals", "graph": "smiles", "vertex": "nodes", "link": "edges"}
WANTED = {
    "signal": "--signals, or an array [signals, vertices]",
    "graph": "--smiles, --graphs or --graph-id, or a list of PyG's Data",
}


@dataclass(frozen=True)
class NewRows:
    """By the number of a row, `faults` say why it can't be scored, and `cautions` what is unseen.

    `pair_ids` are the pairs as a file has them.
    """

    data: Dataset
    faults: dict[int, str] = field(default_factory=dict)
    cautions: dict[int, str] = field(default_factory=dict)
    pair_ids: np.ndarray | None = None


def read(trial: StoredTrial, data: Any, pairs: Any, files: Mapping[str, Any]) -> NewRows | None:
    """Return None if the arguments of `predict` ask for the trial's own rows."""
    if _is_table(data, trial):
        is_frame = isinstance(data, pd.DataFrame)
        table = data if is_frame else pd.DataFrame({"smiles": list(data)}, dtype=object)
        return read(trial, None, pairs, {**files, TABLES[trial.layout.task]: table})
    if data is not None and files:
        raise ValueError(f"give predict either data or files, and not both: got {some(files)}")
    if pairs is None and files and trial.has_moved_to(files):
        return None
    if pairs is None and trial.task_name == "link" and "edges" in files:
        others = {key: value for key, value in files.items() if key != "edges"}
        return read(trial, None, files["edges"], others)
    if pairs is None:
        rows = _new_rows(trial, data, files, with_pairs=False)
        if rows is not None and trial.task_name == "link":
            raise ValueError("a network of links needs the pairs of vertices to score")
        return rows

    flags = {key: value for key, value in files.items() if key not in requests.FILES}
    # With a table of edges the graph is new, even if it is the trial's own with every edge in it.
    is_own = len(flags) == len(files) or (
        not files.keys() & {"edges", "graph"} and trial.has_moved_to(files)
    )
    rows = _new_rows(trial, data, {} if is_own else files, with_pairs=True)
    return _of_pairs(trial, rows.data if rows else trial.data, pairs, flags)


def _new_rows(
    trial: StoredTrial, data: Any, files: Mapping[str, Any], with_pairs: bool
) -> NewRows | None:
    rows = _of_files(trial, files) if files else _of_memory(trial, data, with_pairs)
    if rows is None:
        return None
    suited = _suited(trial, rows.data)
    return replace(rows, data=suited, cautions=rows.cautions | _unseen(trial, suited))


def _is_table(data: Any, trial: StoredTrial) -> bool:
    """A DataFrame whose columns count from 0 is an array. A list of SMILES is a table."""
    if isinstance(data, pd.DataFrame):
        return not data.columns.equals(pd.RangeIndex(data.shape[1]))
    is_list = isinstance(data, list | tuple | np.ndarray | pd.Series)
    return is_list and trial.layout.task == "graph" and any(isinstance(one, str) for one in data)


def _of_files(trial: StoredTrial, files: Mapping[str, Any]) -> NewRows:
    earlier = dict(trial.request)
    if not trial.fitted.complete and "smiles" not in files:
        trial.data  # noqa: B018 (only it says which column is which, and this says why it is gone)
    # Only the vertices of one graph may be described by a new file and an old one together.
    if trial.task_name in ("signal", "graph") and not files.keys().isdisjoint(requests.FILES):
        earlier = {key: value for key, value in earlier.items() if key not in requests.FILES}
    earlier.pop("graph_labels", None)
    request = requests.checked(requests.carried_over(earlier, files))
    reading = Reading(request, trial.task_name == "link", trial.fitted)
    data = load.read(reading)
    if data.task == "signal" and not (request.edges is not None or request.graph):
        data = _on_the_trials_graph(trial, data)
    for note in data.notes:
        if note.warning:
            warnings.warn(note.text, stacklevel=4)
    return NewRows(data, reading.faults, reading.cautions)


def _of_memory(trial: StoredTrial, data: Any, with_pairs: bool) -> NewRows | None:
    if data is None:
        return None
    if isinstance(data, str | Dataset):
        named = origins.load(data, {}, trial.data_dir) if isinstance(data, str) else data
        if trial.takes_as_own(named) and not with_pairs:
            return None
        named = origins.as_task(named, "link") if trial.task_name == "link" else named
        return NewRows(named.unscaled() if trial.spec.settings.data.raw_features else named)
    if trial.task_name == "signal" and (hasattr(data, "shape") or isinstance(data, list)):
        data = arrays.as_array(data)
        if len(data.shape) != 2 or 0 in data.shape:
            raise ValueError(f"expected signals [rows, vertices], got {list(data.shape)}")
        x = arrays.features(data, data.shape[0], "the signals")
        unlabelled = np.full(x.shape[0], NO_LABEL)
        signals = Dataset("data", "signal", Graph([[], []], x.shape[1]), x, unlabelled, ())
        return NewRows(_on_the_trials_graph(trial, trial.fitted.applied(signals)))
    task = trial.task_name if trial.task_name in ("graph", "link") else ""
    if trial.was_in_memory:
        with contextlib.suppress(ValueError):
            if trial.takes_as_own(load.in_memory(data, task=task)) and not with_pairs:
                return None
    return NewRows(
        load.in_memory(data, Reading(for_links=task == "link", fitted=trial.fitted), task)
    )


def _on_the_trials_graph(trial: StoredTrial, signals: Dataset) -> Dataset:
    if trial.fitted.arcs:
        graph, edge_attr = trial.fitted.signal_graph(trial.layout.inputs)
    else:
        graph, edge_attr = trial.data.graph, trial.data.edge_attr
    return replace(signals, graph=graph, edge_attr=edge_attr, shape=trial.layout.shape)


def _of_pairs(trial: StoredTrial, data: Dataset, pairs: Any, flags: dict[str, Any]) -> NewRows:
    """A file's pair with an unknown id gets a note, and does not stop the others."""
    is_file = isinstance(pairs, str | Path) or _is_table(pairs, trial)
    if data.task != "link" or not is_file:
        return NewRows(links.with_pairs(data, pairs))
    earlier = {key: trial.request[key] for key in trial.request.keys() & {"edge_columns"}}
    request = requests.checked(earlier | flags | {"edges": pairs})
    known = np.arange(data.graph.num_vertices) if data.ids is None else data.ids
    ids = sources.pairs(Reading(request, True, trial.fitted), known.astype(str))
    vertices = links.vertices_of(data, ids)
    faults = {
        int(row): f"the graph has no vertex {quoted(ids[row, end])}"
        for row, end in np.argwhere(vertices < 0)[::-1]
    }
    if len(faults) == len(ids):
        raise ValueError(f"none of the pairs can be scored: {faults[0]}")
    scored = replace(data, pairs=vertices.clip(0), labels=np.full((len(ids), 1), np.nan))
    return NewRows(scored, dict(sorted(faults.items())), pair_ids=ids)


def _suited(trial: StoredTrial, data: Dataset) -> Dataset:
    """Refuse data that the network can't take, and drop the edge features if it reads none."""
    if trial.task_name == "link" and data.task == "vertex":
        data = replace(data, task="link", target="links")
    ours, theirs = trial.layout, TASKS[data.task].layout(data)
    if ours.task != theirs.task:
        wanted = WANTED.get(ours.task, "--edges or --graph, or a PyG Data")
        raise ValueError(f"this network can't predict for {data.task} data: give {wanted}")
    if theirs.categories == chemistry.ATOMS != ours.categories:
        raise ValueError(
            "these molecules have OGB's codes, and this network was not trained on --smiles or "
            "on OGB's files: give graphs that are coded as its own were"
        )
    if ours.inputs != theirs.inputs:
        raise ValueError(f"this network takes {ours.inputs} features, got {theirs.inputs}")
    if trial.is_tied and ours.graph.fingerprint != data.graph.fingerprint:
        raise ValueError(f"{trial.spec.model} has parameters for its own graph, and for no other")
    if isinstance(trial.network, WholeNetwork):
        return _with_arc_columns(data, ours.arc_columns)
    if not any(part.reads_arc_features for part in placed(trial.network)):
        return replace(data, edge_attr=None)
    needed = len(ours.arc_categories) or ours.arc_features
    if needed and not data.graph.num_arcs:
        return replace(data, edge_attr=np.empty((0, needed), np.float32))
    got = theirs.arc_features if data.edge_attr is None else data.edge_attr.shape[1]
    if max(needed, 1) != max(got, 1) or (ours.arc_categories and data.edge_attr is None):
        raise ValueError(f"this network takes {needed} features on each arc, got {got}")
    return data


def _with_arc_columns(data: Dataset, columns: int) -> Dataset:
    """Give a whole network the edge features that it had in training, and no others."""
    if not columns:
        return replace(data, edge_attr=None)
    if not data.graph.num_arcs:
        return replace(data, edge_attr=np.empty((0, columns), np.float32))
    got = 0 if data.edge_attr is None else data.edge_attr.shape[1]
    if got != columns:
        raise ValueError(f"this network takes {columns} features on each arc, got {got}")
    return data


def _unseen(trial: StoredTrial, data: Dataset) -> dict[int, str]:
    """Mark each graph with a category that no training graph has, whose embedding is untrained."""
    layout, cautions = trial.layout, dict[int, str]()
    if data.parts is None:
        return cautions
    if layout.arc_categories and data.edge_attr is not None:
        sizes = np.array(layout.arc_categories)
        unseen = ((sizes > 0) & ((data.edge_attr < 0) | (data.edge_attr >= sizes))).any(1)
        rows = data.parts[data.graph.edge_index[0].numpy()[unseen]]
        cautions |= dict.fromkeys(rows.tolist(), "it has a type of edge that training never saw")
    # A molecule's element is its first feature, and the most telling, so it is written last.
    for place in reversed(np.flatnonzero(layout.categories).tolist()):
        known = trial.fitted.seen_codes[place] if trial.fitted.seen_codes else None
        codes = data.features[:, place].astype(int)
        unseen = ~np.isin(codes, range(layout.categories[place]) if known is None else known)
        for row, new in pd.Series(codes[unseen]).groupby(data.parts[unseen]):
            what = f"a category of feature {place}"
            if layout.categories == chemistry.ATOMS:
                what = chemistry.describe_codes(place, new.unique().tolist())
            cautions[int(row)] = f"it has {what} that training never saw"
    return cautions
