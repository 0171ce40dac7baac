"""From a request for files, or from data in memory, to a data set."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from suites.config import requests
from suites.config.requests import Request
from suites.data import fitting
from suites.data.dataset import Dataset
from suites.data.io import folders, many_graphs, molecules, npz, one_graph, pyg, sources, text
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading


def files(settings: Mapping[str, Any], task: str | None = None) -> Dataset:
    """Read the files that these flags name, to train on."""
    return read(Reading(requests.checked(settings), for_links=task == "link"))


def read(reading: Reading) -> Dataset:
    """Read the request's files with the reader that their flags and format call for."""
    request = reading.request
    path = request.graph or request.edges
    if request.graphs:
        data = folders.read(request.graphs, reading)
    elif request.smiles is not None:
        data = molecules.read(reading)
    elif text.suffix(path) == ".npz":
        others = (*sources.NOT_FOR_WHOLE_GRAPHS, "nodes", "signals", "ignore", "features", "split")
        sources.refuse_flags(reading, others, "a whole data set")
        data = npz.read(path, reading)
    elif request.signals is not None:
        data = one_graph.signals(reading)
    elif request.graph_id:
        data = many_graphs.read(reading)
    else:
        data = one_graph.vertices(reading)
    return _finished(data, reading)


def in_memory(data: Any, reading: Reading | None = None, task: str = "") -> Dataset:
    """Read PyG's graphs. A question names the keywords of `compare` that answer it."""
    reading = reading or Reading(for_links=task == "link")
    try:
        return _finished(pyg.read(data, reading, task), reading)
    except Ambiguous as question:
        raise question.in_python() from None


def folder(path: Path, attributes: bool = True) -> Dataset:
    """Read a published set of graphs, perhaps without the `attributes` of TU's vertices."""
    reading = Reading(Request(graphs=path))
    return _finished(folders.read(path, reading, attributes), reading)


def _finished(data: Dataset, reading: Reading) -> Dataset:
    name = reading.request.name or data.name
    data = replace(data, name=name, notes=(*reading.notes, *data.notes))
    return reading.fitted.applied(data) if reading.fitted else fitting.on_all_rows(data)
