"""A graph in GraphML, read with the standard library's XML parser.

igraph's reader would make up a vertex for an unknown id, read a missing boolean as false and
pass over a second graph, all in silence.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from suites.data.own import attributed, limits
from suites.data.own.table import Table
from suites.data.own.wording import listed


@dataclass
class _Element:
    line: int
    attributes: dict[str, str]
    data: dict[str, str] = field(default_factory=dict)


def read(path: Path, notes: list[str]) -> attributed.Attributed:
    limits.check(path, path.stat().st_size, limits.MARKUP)
    found = _elements(path)
    if not found["node"]:
        raise ValueError(f"{path} has no GraphML vertices")
    ids = [node.attributes.get("id", "") for node in found["node"]]
    ends = [[one.attributes.get(end, "") for one in found["edge"]] for end in ("source", "target")]
    directed = found["graph"][0].attributes.get("edgedefault") == "directed"
    tables = _table(path, found, "edge", notes), _table(path, found, "node", notes)
    return attributed.Attributed(attributed.by_name(ids, ends, *tables), *tables, directed)


def _elements(path: Path) -> dict[str, list[_Element]]:
    found: dict[str, list[_Element]] = {"key": [], "graph": [], "node": [], "edge": []}
    stack: list[tuple[str, _Element]] = []
    text: list[str] = []
    parser = expat.ParserCreate(namespace_separator=" ")

    def start(name: str, attributes: dict[str, str]) -> None:
        tag, element = name.rpartition(" ")[2], _Element(parser.CurrentLineNumber, attributes)
        if not stack and tag != "graphml":
            raise ValueError(f"{path} is not GraphML: it begins with <{tag}>")
        if tag == "hyperedge" or (tag == "graph" and len(stack) == 1 and found["graph"]):
            raise ValueError(f"{path}, line {element.line}: only one graph of plain edges is read")
        if tag in found and stack[-1][0] in ("graphml", "graph", "node"):
            found[tag].append(element)
        stack.append((tag, element))
        text.clear()

    def end(name: str) -> None:
        tag, element = stack.pop()
        if tag in ("data", "default"):
            stack[-1][1].data[element.attributes.get("key", "")] = "".join(text)
        text.clear()

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = text.append
    try:
        with path.open("rb") as stream:
            parser.ParseFile(stream)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"{path} can't be read as GraphML: {error}") from error
    if not found["graph"]:
        raise ValueError(f"{path} holds no graph")
    return found


def _table(path: Path, found: dict[str, list[_Element]], kind: str, notes: list[str]) -> Table:
    elements = found[kind]
    keys = {
        key.attributes.get("id", ""): key
        for key in found["key"]
        if key.attributes.get("for", "all") in (kind, "all")
    }
    used = [code for code, key in keys.items() if key.data]
    used += [code for element in elements for code in element.data]
    columns: dict[str, list[str | None]] = {}
    drawing = []
    for code in dict.fromkeys(used):
        key = keys.get(code, _Element(0, {}))
        if "yfiles.type" in key.attributes:
            drawing.append(key.attributes["yfiles.type"])
            continue
        # NetworkX writes one key for each type that an attribute takes.
        cells = columns.setdefault(key.attributes.get("attr.name", code), [None] * len(elements))
        for row, element in enumerate(elements):
            cells[row] = element.data.get(code, cells[row] or key.data.get(""))
    if drawing:
        notes.append(f"left out yEd's drawing data {listed(drawing)}")
    return attributed.table(path, columns, [element.line for element in elements], "line")
