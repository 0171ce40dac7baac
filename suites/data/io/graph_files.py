"""Whole graphs whose vertices and edges carry attributes: GraphML, GEXF, GML and Pajek."""

from __future__ import annotations

import collections
import copy
import io
import re
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from suites.core.messages import quoted
from suites.data import limits
from suites.data.io import edge_values, text
from suites.data.io.edges import Edges, places
from suites.data.io.reading import Reading, reading_as
from suites.data.io.table import Table, clean, fold

FORMATS = {
    ".graphml": "GraphML",
    ".xml": "GraphML",
    ".gexf": "GEXF",
    ".gml": "GML",
    ".net": "Pajek",
    ".paj": "Pajek",
}
# What NetworkX and igraph call the data with which editors draw a vertex.
_DRAWING = re.compile(
    r"[xyz](fact)?|shape(_type)?|(frame|label)?color.*|framewidth|label(dist|degree)2?|font(size)?"
    r"|rotation|radius|diamondratio"
)


class _Parsed(NamedTuple):
    """A graph as a library read it.

    `ends` is [2, edges], of places in `ids`. `names` are the vertices' second ids, if any.
    """

    ids: Sequence[Any]
    ends: np.ndarray
    on_vertices: pd.DataFrame
    on_edges: pd.DataFrame
    directed: bool
    names: Sequence[Any] = ()


def read(path: Path, reading: Reading) -> tuple[Edges, Table]:
    """Return the edges, and the table of the vertices' attributes."""
    file_format = FORMATS[text.suffix(path)]
    content = text.read(path, limits.MARKUP).decode()
    parse = _by_networkx if file_format in ("GraphML", "GEXF") else _by_igraph
    with warnings.catch_warnings(action="ignore"), reading_as(path, file_format):
        graph = parse(content, file_format)
    if not len(graph.ids):
        raise ValueError(f"{path} has no vertices")
    ids, names = (np.array(list(map(clean, values)), object) for values in (graph.ids, graph.names))
    aliases = names if len(set(names)) == len(ids) else None
    edges = Edges(
        str(path),
        graph.ends,
        len(ids),
        ids,
        aliases=aliases,
        directed=graph.directed,
        is_multigraph=True,
    )
    if graph.directed:
        dropped = "" if edges.is_directed(reading) else ": dropped that"
        reading.note("directed_file", f"the file is directed{dropped}", path.name)

    table, request = Table.of(graph.on_edges, path, "edge"), reading.request
    roles = edge_values.assign(table, range(len(table.columns)), reading)
    edges = edge_values.applied(edges, table, roles, reading)

    # Graph editors keep a vertex's name in `label`: that is neither its class nor a feature.
    asked = set(map(fold, [*(request.label or "").split(","), *request.ignore]))
    frame = graph.on_vertices
    name_columns = [
        c for c in frame if fold(c) in {"label", "name", "id"} - asked and frame[c].is_unique
    ]
    return edges, Table.of(frame.drop(columns=name_columns), path, "node")


def _by_networkx(content: str, file_format: str) -> _Parsed:
    import networkx as nx

    root = ElementTree.fromstring(content)
    if not root.tag.endswith(file_format.lower()) or len(root.findall("{*}graph")) != 1:
        raise ValueError(f"it is not {file_format} with one graph")
    ids, directed = _checked_ids(root), _as_arcs(root, file_format)
    # Values stay text, as a table's cells do. NetworkX would refuse 3.0 for an integer.
    tag, type_, name = (
        (".//{*}attribute", "type", "title")
        if file_format == "GEXF"
        else ("{*}key", "attr.type", "attr.name")
    )
    for declared in root.iterfind(tag):
        declared.attrib |= {type_: "string", name: declared.get(name, declared.get("id", ""))}
    stream = io.BytesIO(ElementTree.tostring(root))
    graph = (
        nx.read_gexf(stream)
        if file_format == "GEXF"
        else nx.read_graphml(stream, force_multigraph=True)
    )
    if len(graph) != len(ids):
        raise ValueError("it has graphs inside its vertices")
    arcs = list(graph.edges(data=True))
    on_vertices = _attributes([graph.nodes[id_] for id_ in ids], graph.graph.get("node_default"))
    on_edges = _attributes([data for *_, data in arcs], graph.graph.get("edge_default"))
    if any("yfiles.type" in key.attrib for key in root.iterfind("{*}key")):
        on_vertices = on_vertices.drop(columns=list(filter(_DRAWING.fullmatch, on_vertices)))
    ends = np.stack([places(pd.Index(ids), [arc[end] for arc in arcs]) for end in (0, 1)])
    # Gephi numbers the vertices itself, and keeps the user's ids as their labels.
    names = on_vertices.get("label", ()) if file_format == "GEXF" else ()
    return _Parsed(
        ids, ends, on_vertices, on_edges.drop(columns="id", errors="ignore"), directed, names
    )


def _checked_ids(root: ElementTree.Element) -> list[str]:
    """Return the vertices' ids, after checking that they are distinct and that edges end at them.

    NetworkX would merge vertices with one id, and invent one for an end that is unknown.
    """
    ids = [node.get("id", "") for node in root.iterfind(".//{*}node")]
    known = collections.Counter(ids)
    if taken := [id_ for id_, count in known.items() if count > 1 or not id_]:
        raise ValueError(f"the id {quoted(taken[0])} is empty, or is that of two nodes")
    ends = (
        edge.get(end, "") for edge in root.iterfind(".//{*}edge") for end in ("source", "target")
    )
    if unknown := [end for end in ends if end not in known]:
        raise ValueError(f"an edge ends at {quoted(unknown[0])}, and no node has that id")
    return ids


def _as_arcs(root: ElementTree.Element, file_format: str) -> bool:
    """Mark every edge as an arc, since NetworkX refuses a mix. Return whether any was one."""
    (graph,) = root.findall("{*}graph")
    default, attribute = (
        ("defaultedgetype", "type") if file_format == "GEXF" else ("edgedefault", "directed")
    )
    edges = [(parent, edge) for parent in root.iter() for edge in parent.findall("{*}edge")]
    directions = [edge.attrib.pop(attribute, graph.get(default)) for _, edge in edges]
    directed = any(direction in ("directed", "true", "mutual") for direction in directions)
    for number, ((parent, edge), direction) in enumerate(zip(edges, directions, strict=True)):
        edge.set("id", f"e{number}")  # edges with one id would be merged
        if (
            directed
            and direction not in ("directed", "true")
            and edge.get("source") != edge.get("target")
        ):
            back = copy.deepcopy(edge)
            parent.append(back)
            back.attrib |= {
                "id": f"b{number}",
                "source": edge.attrib["target"],
                "target": edge.attrib["source"],
            }
    graph.set(default, "directed")
    return directed


def _attributes(rows: list[dict[str, Any]], defaults: dict[str, Any] | None) -> pd.DataFrame:
    """Leave out what holds more than one value, such as a drawing or a time series."""
    frame = pd.DataFrame([(defaults or {}) | row for row in rows], dtype=object)
    nested = frame.map(lambda cell: isinstance(cell, dict | list)).any()
    return frame.loc[:, ~nested & frame.notna().any()]


def _by_igraph(content: str, file_format: str) -> _Parsed:
    import igraph

    content, directed = (
        _clean_pajek(content) if file_format == "Pajek" else (_clean_gml(content), None)
    )
    with tempfile.TemporaryFile() as file:  # igraph reads only real files
        file.write(content.encode(errors="replace"))
        file.seek(0)
        graph = getattr(igraph.Graph, f"Read_{file_format}")(file)
    on_vertices, on_edges = (
        pd.DataFrame({name: items[name] for name in items.attributes()}, range(len(items)))
        for items in (graph.vs, graph.es)
    )
    if file_format == "Pajek":
        numbers, names = range(1, graph.vcount() + 1), on_vertices.get("name", ())
        dropped = [*filter(_DRAWING.fullmatch, on_vertices), "name", "id"]
    else:
        numbers, names = on_vertices.get("id", range(graph.vcount())), on_vertices.get("label", ())
        dropped, directed = ["id"], graph.is_directed()
    # NetworkX numbers the vertices itself, and keeps the user's ids as their names.
    ids, names = (names, numbers) if len(set(names)) == graph.vcount() else (numbers, ())
    ends = np.array(graph.get_edgelist(), np.int32).reshape(-1, 2).T
    on_vertices = on_vertices.drop(columns=dropped, errors="ignore")
    return _Parsed(ids, ends, on_vertices, on_edges, bool(directed), names)


def _clean_gml(content: str) -> str:
    """Refuse a second graph, and decode references such as &#233;. igraph does neither."""
    if len(re.findall(r"(?m)^graph\s*\[", content)) > 1:
        raise ValueError("it holds more than one graph: save each in a file of its own")
    replacements = {34: "&quot;", 38: "&amp;", 0: " "}
    return re.sub(r"&#(\d{1,6});", lambda m: replacements.get(int(m[1]), chr(int(m[1]))), content)


def _clean_pajek(content: str) -> tuple[str, bool]:
    """Return text in which every edge is an arc, and whether the file itself has arcs."""
    # A partition or a vector begins with *Vertices too.
    sections = "".join(re.findall(r"(?m)^[ \t]*(\*\w+)", content)).lower()
    if len(re.findall(r"\*vertices\*(?:arcs|edges|matrix)", sections)) > 1:
        raise ValueError("it holds more than one graph: save each in a file of its own")
    for count in re.findall(r"(?im)^[ \t]*\*vertices\s+(\d{1,20})", content):
        limits.check("it", int(count), "vertices")
    # igraph stops at an empty line, and at the name of a relation.
    content = re.sub(r"(?m)^[ \t]*$", "%", content.rstrip()) + "\n"
    content = re.sub(r"(?im)^([ \t]*\*(?:arcs|edges)\w*)[ \t]+:.*", r"\1", content)
    directed = bool(re.search(r"(?im)^[ \t]*\*(arcs|matrix).*\n(%.*\n)*[ \t]*\d", content))

    def as_arcs(section: re.Match[str]) -> str:
        pairs = re.findall(r"(?m)^[ \t]*(\d+)[ \t]+(\d+)(.*)", section[1]) if directed else []
        return f"*arcs\n{section[1]}" + "".join(
            f"{b} {a}{rest}\n" for a, b, rest in pairs if a != b
        )

    content = re.sub(r"(?im)^[ \t]*\*edges[ \t]*\n((?:[^*\n].*\n)*)", as_arcs, content)
    return re.sub(r"(?im)^[ \t]*\*edges", "*arcs", content), directed
