"""A graph in GEXF, as Gephi and NetworkX save it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from suites.data.own import attributed, limits
from suites.data.own.table import Table, clean


def read(path: Path, notes: list[str]) -> attributed.Attributed:
    limits.check(path, path.stat().st_size, limits.MARKUP)
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"{path} can't be read as GEXF: {error}") from error
    if len(graphs := root.findall("{*}graph")) != 1 or not root.tag.endswith("gexf"):
        raise ValueError(f"{path} is not GEXF with one graph")
    graph = graphs[0]
    nodes, arcs = graph.findall(".//{*}node"), graph.findall(".//{*}edge")
    if not nodes:
        raise ValueError(f"{path} has no vertices")
    if graph.get("mode") == "dynamic":
        notes.append("times are left out: every edge is read, and the last value of an attribute")
    on_edges = _table(path, graph, arcs, "edge", ("weight", "label", "kind"))
    on_vertices = _table(path, graph, nodes, "node", ("label",))
    ends = [[arc.get(end, "") for arc in arcs] for end in ("source", "target")]
    edges = attributed.by_name([node.get("id", "") for node in nodes], ends, on_edges, on_vertices)
    # Gephi numbers the vertices itself, and keeps the user's ids as their labels.
    if len(set(names := [clean(node.get("label", "")) for node in nodes])) == len(nodes):
        edges = replace(edges, aliases=np.array(names, object))
    kinds = {arc.get("type", graph.get("defaultedgetype")) == "directed" for arc in arcs} or {False}
    directed = kinds.pop() if len(kinds) == 1 else None
    return attributed.Attributed(edges, on_edges, on_vertices, directed)


def _table(
    path: Path, graph: Element, elements: list[Element], kind: str, own: tuple[str, ...]
) -> Table:
    """`own` are the attributes that stand in an element's tag. A declared one comes first."""
    columns = {key: [one.get(key) for one in elements] for key in own}
    columns = {key: cells for key, cells in columns.items() if any(cells)}
    titles = {}
    for one in graph.findall(f"{{*}}attributes[@class='{kind}']/{{*}}attribute"):
        titles[one.get("id")] = title = one.get("title") or one.get("id", "")
        if title != "weight" or title not in columns:
            columns[title] = [one.findtext("{*}default")] * len(elements)
    for row, element in enumerate(elements):
        for one in element.findall("{*}attvalues/{*}attvalue"):
            code = one.get("for", one.get("id", ""))
            if (title := titles.get(code, code)) not in columns:
                columns[title] = [None] * len(elements)
            columns[title][row] = one.get("value")
    return attributed.table(path, columns, range(1, len(elements) + 1), kind)
