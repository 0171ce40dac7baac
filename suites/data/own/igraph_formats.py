"""A graph in GML or in Pajek's format, read by igraph."""

from __future__ import annotations

import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from suites.data.own import attributed, limits
from suites.data.own.attributed import Attributed
from suites.data.own.delimited import read_text
from suites.data.own.edges import Edges
from suites.data.own.table import clean
from suites.data.own.wording import listed

# igraph's names for how Pajek draws a vertex.
_DRAWING = re.compile(
    r"[xyz](fact)?|shape|(frame|label)?color.*|framewidth|label(dist|degree)2?|font(size)?"
    r"|rotation|radius|diamondratio"
)


def gml(path: Path, notes: list[str]) -> Attributed:
    text = read_text(path, limits.MARKUP)
    if len(re.findall(r"^graph\s*\[", text, re.MULTILINE)) > 1:
        raise ValueError(f"{path} holds more than one graph: save each in a file of its own")
    # igraph leaves character references such as &#233; as they are.
    graph = _parsed(path, re.sub(r"&#(\d{1,6});", _character, text), "GML", notes)
    named = {name: graph.vs[name] for name in graph.vs.attributes()}
    numbers = named.pop("id", range(graph.vcount()))
    return _attributed(path, graph, named, numbers, named.get("label"), graph.is_directed())


def pajek(path: Path, notes: list[str]) -> Attributed:
    text = read_text(path, limits.MARKUP)
    # A partition or a vector begins with *Vertices too.
    sections = "".join(re.findall(r"^[ \t]*(\*\w+)", text, re.M)).lower()
    if len(re.findall(r"\*vertices\*(?:arcs|edges|matrix)", sections)) > 1:
        raise ValueError(f"{path} holds more than one graph: save each in a file of its own")
    for count in re.findall(r"^[ \t]*\*vertices\s+(\d{1,20})", text, re.I | re.M):
        limits.check(path, int(count), "vertices")
    # igraph stops at an empty line, and at the name of a relation.
    text = re.sub(r"^[ \t]*$", "%", text.rstrip(), flags=re.M) + "\n"
    text, relations = re.subn(
        r"^([ \t]*\*(?:arcs|edges)\w*)[ \t]+:.*", r"\1", text, flags=re.I | re.M
    )
    if relations > 1:
        notes.append(f"{path.name}: its {relations} relations are read as one")
    # igraph would sort the ends of every arc, were the last section one of edges.
    graph = _parsed(path, re.sub(r"(?im)^[ \t]*\*edges", "*arcs", text), "Pajek", notes)
    named = {name: graph.vs[name] for name in graph.vs.attributes()}
    if drawing := [name for name in named if _DRAWING.fullmatch(name)]:
        notes.append(f"left out Pajek's drawing data {listed(drawing)}")
    names = named.get("name", named.get("id"))
    named = {name: named[name] for name in named if name not in (*drawing, "name", "id")}
    filled = re.findall(r"^[ \t]*\*(arcs|edges|matrix).*\n(?:%.*\n)*[ \t]*\d", text, re.I | re.M)
    kinds = {kind.lower() != "edges" for kind in filled} or {False}
    directed = kinds.pop() if len(kinds) == 1 else None
    return _attributed(path, graph, named, range(1, graph.vcount() + 1), names, directed)


def _parsed(path: Path, text: str, kind: str, notes: list[str]) -> Any:
    import igraph

    # igraph reads only real files.
    with tempfile.TemporaryFile() as plain, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plain.write(text.encode(errors="replace"))
        plain.seek(0)
        try:
            graph = getattr(igraph.Graph, f"Read_{kind}")(plain)
        except igraph.InternalError as error:
            raise ValueError(f"{path} can't be read as {kind}: {_cause(error)}") from error
    notes.extend(f"{path.name}: {_cause(warning.message)}" for warning in caught)
    if not graph.vcount():
        raise ValueError(f"{path} has no vertices")
    return graph


def _attributed(
    path: Path, graph: Any, named: dict[str, Any], numbers: Any, names: Any, directed: bool | None
) -> Attributed:
    count = graph.vcount()
    numbers, names = (np.array(list(map(clean, ids)), object) for ids in (numbers, names or ()))
    # NetworkX numbers the vertices itself, and keeps the user's ids as their names.
    first, second = (names, numbers) if len(set(names)) == count else (numbers, None)
    ends = np.array(graph.get_edgelist(), np.int32).reshape(-1, 2).T
    on_edges = {name: graph.es[name] for name in graph.es.attributes()}
    return Attributed(
        Edges(str(path), ends, None, count, first, aliases=second),
        attributed.table(path, on_edges, range(1, graph.ecount() + 1), "edge"),
        attributed.table(path, named, range(1, count + 1), "node"),
        directed,
    )


def _character(reference: re.Match[str]) -> str:
    code = int(reference[1])
    return {34: "&quot;", 38: "&amp;", 0: " "}.get(code, chr(code))


def _cause(problem: object) -> str:
    """igraph's message, without its place in igraph's source."""
    return re.sub(r"^Error at \S+ | -- .*| Location: .*", "", " ".join(str(problem).split()))
