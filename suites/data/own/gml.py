"""A graph in GML, read by igraph."""

from __future__ import annotations

import re
import tempfile
import warnings
from pathlib import Path

import numpy as np

from suites.data.own import attributed, limits
from suites.data.own.delimited import read_text
from suites.data.own.edges import Edges
from suites.data.own.table import Table, clean


def read(path: Path, notes: list[str]) -> tuple[Edges, Table, bool]:
    """The edges, the attributes of the vertices, and whether the file calls itself directed."""
    import igraph

    limits.check(path, path.stat().st_size, "bytes of GraphML or GML")
    text = read_text(path)
    limits.check(path, len(text), "bytes of GraphML or GML")
    if len(re.findall(r"^graph\s*\[", text, re.MULTILINE)) > 1:
        raise ValueError(f"{path} holds more than one graph: save each in a file of its own")
    # igraph reads only real files, and leaves character references such as &#233; as they are.
    with tempfile.TemporaryFile() as plain, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plain.write(re.sub(r"&#(\d{1,6});", _character, text).encode(errors="replace"))
        plain.seek(0)
        try:
            graph = igraph.Graph.Read_GML(plain)
        except igraph.InternalError as error:
            raise ValueError(f"{path} can't be read as GML: {_cause(error)}") from error
    notes.extend(f"{path.name}: {_cause(warning.message)}" for warning in caught)
    if not (count := graph.vcount()):
        raise ValueError(f"{path} has no vertices")
    named = {name: graph.vs[name] for name in graph.vs.attributes()}
    numbers, labels = (
        np.array([clean(value) for value in named.get(key, range(count))], dtype=object)
        for key in ("id", "label")
    )
    named.pop("id", None)
    ends = np.array(graph.get_edgelist(), np.int32).reshape(-1, 2).T
    aliases = labels if "label" in named and len(set(labels)) == count else None
    # NetworkX numbers the ids itself, and keeps the user's names as labels.
    first, second = (numbers, None) if aliases is None else (aliases, numbers)
    edges = Edges(str(path), ends, None, count, first, aliases=second)
    on_edges = {name: graph.es[name] for name in graph.es.attributes()}
    table = attributed.table(path, on_edges, range(1, graph.ecount() + 1), "edge")
    vertices = attributed.table(path, named, range(1, count + 1), "node")
    return attributed.weighted(edges, table, notes), vertices, graph.is_directed()


def _character(reference: re.Match[str]) -> str:
    code = int(reference[1])
    return {34: "&quot;", 38: "&amp;", 0: " "}.get(code, chr(code))


def _cause(problem: object) -> str:
    """igraph's message, without its place in igraph's source."""
    return re.sub(r"^Error at \S+ | -- .*| Location: .*", "", " ".join(str(problem).split()))
