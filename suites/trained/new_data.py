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
from suites.models.estimators.tabular import TablePredictor
from suites.networks.batch import Layout
from suites.networks.parts import placed
from suites.networks.whole import WholeNetwork
from suites.tasks import TASKS
from suites.trained.stored_trial import StoredTrial
from unified import Graph

# For each task, the flag that a table in memory stands for.
TABLE_FLAGS = {"signal": "signals", "graph": "smiles", "vertex": "nodes", "link": "edges"}
# What to give a network of each task. A task that is not listed takes one graph.
ACCEPTED_INPUTS = {
    "signal": "--signals, or an array [signals, vertices]",
    "graph": "--smiles, --graphs or --graph-id, or a list of PyG's Data",
}


@dataclass(frozen=True)
class NewRows:
    """New data that is ready for the network, with remarks on single rows.

    `faults` say why a row can't be scored, and `cautions` what it has that training never saw. Both
    are keyed by the row's number. `pair_ids` are the pairs as a file has them.
    """

    data: Dataset
    faults: dict[int, str] = field(default_factory=dict)
    cautions: dict[int, str] = field(default_factory=dict)
    pair_ids: np.ndarray | None = None


def read(trial: StoredTrial, data: Any, pairs: Any, files: Mapping[str, Any]) -> NewRows | None:
    """Read the arguments of `predict`. Return None if they ask for the trial's own rows."""
    if _is_table(data, trial):
        is_frame = isinstance(data, pd.DataFrame)
        table = data if is_frame else pd.DataFrame({"smiles": list(data)}, dtype=object)
        return read(trial, None, pairs, {**files, TABLE_FLAGS[trial.layout.task]: table})
    if data is not None and files:
        raise ValueError(f"give predict either data or files, and not both: got {some(files)}")
    if pairs is None and files and trial.has_moved_to(files):
        return None
    if pairs is None and trial.task_name == "link" and "edges" in files:
        other_files = {key: value for key, value in files.items() if key != "edges"}
        return read(trial, None, files["edges"], other_files)
    if pairs is None:
        rows = _new_rows(trial, data, files, with_pairs=False)
        if rows is not None and trial.task_name == "link":
            raise ValueError("a network of links needs the pairs of vertices to score")
        return rows

    flags = {key: value for key, value in files.items() if key not in requests.FILES}
    names_a_file = len(flags) < len(files)
    # With a table of edges the graph is new, even if it is the trial's own with every edge in it.
    names_a_graph = "edges" in files or "graph" in files
    is_trials_graph = not names_a_file or (not names_a_graph and trial.has_moved_to(files))
    rows = _new_rows(trial, data, {} if is_trials_graph else files, with_pairs=True)
    return _with_pairs(trial, rows.data if rows else trial.data, pairs, flags)


def _new_rows(
    trial: StoredTrial, data: Any, files: Mapping[str, Any], with_pairs: bool
) -> NewRows | None:
    """Read files, or else data in memory. Return None for no data, or for the trial's own."""
    rows = _from_files(trial, files) if files else _from_memory(trial, data, with_pairs)
    if rows is None:
        return None
    dataset = _accepted(trial, rows.data)
    return replace(rows, data=dataset, cautions=rows.cautions | _unseen_categories(trial, dataset))


def _is_table(data: Any, trial: StoredTrial) -> bool:
    """Say whether this is a DataFrame with named columns, or a list of SMILES.

    A DataFrame whose columns count from 0 is an array.
    """
    if isinstance(data, pd.DataFrame):
        return not data.columns.equals(pd.RangeIndex(data.shape[1]))
    is_list = isinstance(data, list | tuple | np.ndarray | pd.Series)
    return is_list and trial.layout.task == "graph" and any(isinstance(row, str) for row in data)


def _from_files(trial: StoredTrial, files: Mapping[str, Any]) -> NewRows:
    """Read new files with the trial's flags, and with what was fitted to its training files."""
    old_flags = dict(trial.request)
    if not trial.fitted.complete and "smiles" not in files:
        trial.require_data()  # only the training data can then say which column is which
    # Only the vertices of one graph may be described by a new file and an old one together.
    if trial.task_name in ("signal", "graph") and not files.keys().isdisjoint(requests.FILES):
        old_flags = {key: value for key, value in old_flags.items() if key not in requests.FILES}
    old_flags.pop("graph_labels", None)
    request = requests.checked(requests.carried_over(old_flags, files))
    reading = Reading(request, trial.task_name == "link", trial.fitted)
    data = load.read(reading)
    if data.task == "signal" and not (request.edges is not None or request.graph):
        data = _on_the_trials_graph(trial, data)
    for note in data.notes:
        if note.warning:
            warnings.warn(note.text, stacklevel=4)
    return NewRows(data, reading.faults, reading.cautions)


def _from_memory(trial: StoredTrial, data: Any, with_pairs: bool) -> NewRows | None:
    """Convert a data set's name, an array or PyG's data.

    Return None for the trial's own data, unless pairs are to be scored on it.
    """
    if data is None:
        return None
    if isinstance(data, str | Dataset):
        dataset = origins.load(data, {}, trial.data_dir) if isinstance(data, str) else data
        if trial.takes_as_own(dataset) and not with_pairs:
            return None
        if trial.task_name == "link":
            dataset = origins.as_task(dataset, "link")
        return NewRows(dataset.unscaled() if trial.spec.settings.data.raw_features else dataset)
    if trial.task_name == "signal" and (hasattr(data, "shape") or isinstance(data, list)):
        return NewRows(_signals(trial, arrays.as_array(data)))
    task = trial.task_name if trial.task_name in ("graph", "link") else ""
    if trial.was_in_memory:
        with contextlib.suppress(ValueError):
            if trial.takes_as_own(load.in_memory(data, task=task)) and not with_pairs:
                return None
    reading = Reading(for_links=task == "link", fitted=trial.fitted)
    return NewRows(load.in_memory(data, reading, task))


def _signals(trial: StoredTrial, array: Any) -> Dataset:
    """Return an array [signals, vertices] as data on the trial's graph, scaled as in training."""
    if len(array.shape) != 2 or 0 in array.shape:
        raise ValueError(f"expected signals [rows, vertices], got {list(array.shape)}")
    x = arrays.features(array, array.shape[0], "the signals")
    unlabelled = np.full(x.shape[0], NO_LABEL)
    signals = Dataset("data", "signal", Graph([[], []], x.shape[1]), x, unlabelled, ())
    return _on_the_trials_graph(trial, trial.fitted.applied(signals))


def _on_the_trials_graph(trial: StoredTrial, signals: Dataset) -> Dataset:
    if trial.fitted.arcs:
        graph, edge_attr = trial.fitted.signal_graph(trial.layout.inputs)
    else:
        graph, edge_attr = trial.data.graph, trial.data.edge_attr
    return replace(signals, graph=graph, edge_attr=edge_attr, shape=trial.layout.shape)


def _with_pairs(trial: StoredTrial, data: Dataset, pairs: Any, flags: dict[str, Any]) -> NewRows:
    """Return the graph with the pairs to score.

    A file's pair with an unknown id gets a note, and does not stop the others.
    """
    is_file = isinstance(pairs, str | Path) or _is_table(pairs, trial)
    if data.task != "link" or not is_file:
        return NewRows(links.with_pairs(data, pairs))
    old_flags = {key: trial.request[key] for key in trial.request.keys() & {"edge_columns"}}
    request = requests.checked(old_flags | flags | {"edges": pairs})
    vertex_ids = np.arange(data.graph.num_vertices) if data.ids is None else data.ids
    ids = sources.pairs(Reading(request, True, trial.fitted), vertex_ids.astype(str))
    vertices = links.vertices_of(data, ids)
    # In reverse, so that a pair with two unknown ends is noted for its source.
    faults = {
        int(row): f"the graph has no vertex {quoted(ids[row, end])}"
        for row, end in np.argwhere(vertices < 0)[::-1]
    }
    if len(faults) == len(ids):
        raise ValueError(f"none of the pairs can be scored: {faults[0]}")
    scored = replace(data, pairs=vertices.clip(0), labels=np.full((len(ids), 1), np.nan))
    return NewRows(scored, dict(sorted(faults.items())), pair_ids=ids)


def _accepted(trial: StoredTrial, data: Dataset) -> Dataset:
    """Refuse data that the network can't take, and drop the edge features if it reads none."""
    if trial.task_name == "link" and data.task == "vertex":
        data = replace(data, task="link", target="links")
    trained_layout = trial.layout
    if trained_layout.task != data.task:
        inputs = ACCEPTED_INPUTS.get(trained_layout.task, "--edges or --graph, or a PyG Data")
        raise ValueError(f"this network can't predict for {data.task} data: give {inputs}")
    data = _with_trained_encodings(trial, data)
    given = trial.as_input(data)
    new_layout = TASKS[data.task].layout(given)
    if new_layout.categories == chemistry.ATOMS != trained_layout.categories:
        raise ValueError(
            "these molecules have OGB's codes, and this network was not trained on --smiles or "
            "on OGB's files: give graphs that are coded as its own were"
        )
    if trained_layout.inputs != new_layout.inputs:
        raise ValueError(
            f"this network takes {trained_layout.inputs} features, got {new_layout.inputs}"
        )
    if trial.is_tied and trained_layout.graph.fingerprint != given.graph.fingerprint:
        raise ValueError(f"{trial.spec.model} has parameters for its own graph, and for no other")
    if isinstance(trial.network, WholeNetwork | TablePredictor):
        data = replace(data, categories=(), arc_categories=(), integers=trial.layout.integers)
        return _with_arc_columns(data, trained_layout.arc_columns)
    if not any(part.reads_arc_features for part in placed(trial.network)):
        return replace(data, edge_attr=None)
    return _with_arc_features(data, trained_layout, new_layout)


def _with_trained_encodings(trial: StoredTrial, data: Dataset) -> Dataset:
    """Keep the data's own encodings that the network takes, and refuse data that lacks one."""
    widths = dict(trial.layout.encodings)
    given = {name: data.given_encodings[name] for name in widths if name in data.given_encodings}
    if trial.spec.settings.data.encoding == "given" and (lacking := widths.keys() - given.keys()):
        raise ValueError(f"this network takes the encoding {some(sorted(lacking))} of each Data")
    return replace(data, given_encodings=given)


def _with_arc_features(data: Dataset, trained_layout: Layout, new_layout: Layout) -> Dataset:
    """Refuse arcs whose features are not those that the network's layers were built for."""
    needed = len(trained_layout.arc_categories) or trained_layout.arc_features
    if needed and not data.graph.num_arcs:
        return replace(data, edge_attr=np.empty((0, needed), np.float32))
    got = new_layout.arc_features if data.edge_attr is None else data.edge_attr.shape[1]
    if max(needed, 1) != max(got, 1) or (trained_layout.arc_categories and data.edge_attr is None):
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


def _unseen_categories(trial: StoredTrial, data: Dataset) -> dict[int, str]:
    """Mark each graph with a category that no training graph has, whose embedding is untrained."""
    layout = trial.layout
    cautions: dict[int, str] = {}
    if data.parts is None:
        return cautions
    if layout.arc_categories and data.edge_attr is not None:
        sizes = np.array(layout.arc_categories)
        unseen = ((sizes > 0) & ((data.edge_attr < 0) | (data.edge_attr >= sizes))).any(1)
        rows = data.parts[data.graph.edge_index[0].numpy()[unseen]]
        cautions |= dict.fromkeys(rows.tolist(), "it has a type of edge that training never saw")
    # A molecule's element is its first feature, and the most telling, so it is written last.
    for column in reversed(np.flatnonzero(layout.categories).tolist()):
        seen_codes = trial.fitted.seen_codes[column] if trial.fitted.seen_codes else None
        if seen_codes is None:
            seen_codes = list(range(layout.categories[column]))
        codes = data.features[:, column].astype(int)
        unseen = ~np.isin(codes, seen_codes)
        for row, new_codes in pd.Series(codes[unseen]).groupby(data.parts[unseen]):
            category = f"a category of feature {column}"
            if layout.categories == chemistry.ATOMS:
                category = chemistry.describe_codes(column, new_codes.unique().tolist())
            cautions[int(row)] = f"it has {category} that training never saw"
    return cautions
