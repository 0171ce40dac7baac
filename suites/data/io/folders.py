"""Many graphs in the files of the TU collection or of OGB."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from suites.core.messages import some
from suites.data import limits, union
from suites.data.dataset import Dataset, Measurements
from suites.data.io import archives, labels, splits
from suites.data.io.archives import Archive, named_outputs, numbers, whole_numbers
from suites.data.io.chemistry import ATOMS, BONDS
from suites.data.io.labels import Labels
from suites.data.io.reading import Reading
from suites.data.schema import Column, Schema, coded

_TU = r"(.*)_graph_indicator\.txt"
_OGB = r"(.*?)(?:raw/)?num-node-list\.csv"
# In OGB's layout whole numbers are categories, unless they run past this with gaps.
MOST_CODES = 1000


def read(path: Path, reading: Reading, attributes: bool = True) -> Dataset:
    """Without `attributes`, a TU set's vertices have their labels alone."""
    name = path.resolve().name if path.is_dir() else path.stem
    with archives.opened(path) as files:
        tu, ogb = (
            [match[1] for key in files.names if (match := re.fullmatch(pattern, key))]
            for pattern in (_TU, _OGB)
        )
        if len(tu + ogb) > 1:
            raise ValueError(f"{path} holds several data sets, {some(tu + ogb)}: name one")
        if tu:
            return _tu(files, tu[0], name, reading, attributes)
        if ogb:
            return _ogb(files, ogb[0], name, reading)
    raise ValueError(
        f"{path} holds neither TU's NAME_graph_indicator.txt nor OGB's raw/num-node-list.csv.gz"
    )


def _tu(files: Archive, stem: str, name: str, reading: Reading, attributes: bool) -> Dataset:
    indicator = files.required(f"{stem}_graph_indicator.txt")
    limits.check(files.root, count := len(indicator), "vertices")
    if not count:
        raise ValueError(f"{indicator.name} lists no vertex")
    parts = whole_numbers(indicator, 1, 1, limits.LIMITS["vertices"])[:, 0] - 1
    limits.check(files.root, graphs := int(parts.max()) + 1, "graphs")
    targets = _tu_labels(files, stem, graphs, reading)
    arcs = files.required(f"{stem}_a.txt")
    limits.check(files.root, len(arcs), "edges")
    ends = whole_numbers(arcs, 2, 1, count).T - 1
    if (crossing := parts[ends[0]] != parts[ends[1]]).any():
        raise ValueError(f"{arcs.where(crossing.argmax())}: it joins two graphs")

    if schema := reading.schema:
        attributes = any(column.kind == "number" for column in schema.columns)
    x, columns = _tu_features(files, f"{stem}_node", count, "vertices", attributes)
    on_edges, edge_columns = _tu_features(files, f"{stem}_edge", len(arcs), "edges", True)
    order, directed = np.argsort(parts, kind="stable"), reading.request.directed
    graph, on_arcs = union.arcs(order.argsort()[ends], count, on_edges, directed, reading.notes)
    x = None if x is None else x[order]
    union.require_finite(name, graph, parts[order], x, on_arcs)
    if not reading.fitted:  # which numbers the codes as training did
        x = None if x is None else coded(x, columns)
        on_arcs = None if on_arcs is None else coded(on_arcs, edge_columns)
    return union.dataset(
        name,
        graph,
        parts[order],
        x,
        on_arcs,
        reading.notes,
        **targets._asdict(),
        ids=np.arange(1, graphs + 1),
        measurements=Measurements(_measured(x, columns), _measured(on_arcs, edge_columns)),
        categories=_sizes(columns),
        arc_categories=_sizes(edge_columns),
        schema=Schema(columns, edge_columns, directed=directed),
    )


def _tu_labels(files: Archive, stem: str, graphs: int, reading: Reading) -> Labels:
    """The labels are classes, of which −1 is one. The attributes are numbers."""
    if reading.fitted:
        return labels.unlabelled(graphs, reading)
    request = reading.request
    keys = [f"{stem}_graph_labels.txt", f"{stem}_graph_attributes.txt"]
    there = [key for key in keys if key in files.names] or keys[:1]
    key = there[-1 if request.target == "numbers" else 0]
    table = named_outputs(files.required(key, graphs, "graphs"))
    file_name = Path(table.name).name
    reading.note("label_file", f"the target is from {file_name}", file_name)
    are_classes = key == keys[0] and len(table.columns) == 1 and not (numbers(table) % 1 > 0).any()
    target = "classes" if are_classes else "numbers" if key == keys[1] else None
    asked = replace(request, target=request.target or target, missing=request.missing or ("nan",))
    return labels.read(table, range(len(table.columns)), replace(reading, request=asked))


def _tu_features(
    files: Archive, stem: str, rows: int, of: str, attributes: bool
) -> tuple[np.ndarray | None, list[Column]]:
    """Return the labels and then the attributes of the vertices or edges, as they are written."""
    blocks, columns, kind = [], list[Column](), stem.rpartition("_")[2]
    if rows and (table := files.table(f"{stem}_labels.txt", rows, of)) is not None:
        blocks.append(numbers(table))
        for codes in map(np.unique, blocks[0].T):
            limits.check(table.name, len(codes), "classes")
            columns.append(Column(f"{kind} labels", "code", values=codes.tolist()))
    if rows and attributes and (table := files.table(f"{stem}_attributes.txt", rows, of)):
        blocks.append(numbers(table))
        columns += [Column(f"{kind} attribute {place}") for place in table.columns]
    return np.hstack(blocks, dtype=np.float64) if blocks else None, columns


def _measured(values: np.ndarray | None, columns: list[Column]) -> np.ndarray | None:
    """Return the values if they have anything to scale."""
    return values if any(column.kind == "number" for column in columns) else None


def _sizes(columns: list[Column]) -> tuple[int, ...]:
    sizes = tuple(len(column.values) for column in columns)
    return sizes if any(sizes) else ()


def _ogb(files: Archive, stem: str, name: str, reading: Reading) -> Dataset:
    raw = f"{stem}raw/" if f"{stem}raw/num-node-list.csv" in files.names else stem
    table = files.required(f"{raw}num-node-list.csv")
    limits.check(files.root, graphs := len(table), "graphs")
    sizes = whole_numbers(table, 1, 0, limits.LIMITS["vertices"])[:, 0]
    limits.check(files.root, count := int(sizes.sum()), "vertices")
    if not count:
        raise ValueError(f"{table.name} lists no vertex")
    table = files.required(f"{raw}num-edge-list.csv", graphs, "graphs")
    links = whole_numbers(table, 1, 0, limits.LIMITS["edges"])[:, 0]
    limits.check(files.root, edges := int(links.sum()), "edges")
    table = files.required(f"{raw}edge.csv", edges, "edges")
    ends = whole_numbers(table, 2, 0, sizes.repeat(links)[:, None] - 1).T
    ends = ends + (sizes.cumsum() - sizes).repeat(links)

    targets, masks = labels.unlabelled(graphs, Reading()), None
    if not reading.fitted:
        table = named_outputs(files.required(f"{raw}graph-label.csv", graphs, "graphs"))
        masks = _ogb_split(files, stem, graphs, reading)
        targets = labels.read(
            table, range(len(table.columns)), reading, splits.training_rows(masks)
        )
    on_vertices = files.table(f"{raw}node-feat.csv", count, "vertices")
    on_edges = files.table(f"{raw}edge-feat.csv", edges, "edges") if edges else None
    x, values = (None if table is None else numbers(table) for table in (on_vertices, on_edges))
    graph, on_arcs = union.arcs(ends, count, values, reading.request.directed, reading.notes)
    parts = np.arange(graphs).repeat(sizes)
    union.require_finite(name, graph, parts, x, on_arcs)
    return union.dataset(
        name,
        graph,
        parts,
        x,
        on_arcs,
        reading.notes,
        **targets._asdict(),
        stored_splits=splits.stored(masks, targets.labels, str(files.root), reading),
        categories=_codes(x, ATOMS),
        arc_categories=_codes(values, BONDS),
    )


def _codes(values: np.ndarray | None, usual: tuple[int, ...]) -> tuple[int, ...]:
    """A molecule's codes have OGB's sizes, whichever of them occur."""
    if values is None or values.dtype.kind != "i":
        return ()
    if values.shape[1] == len(usual) and ((values >= 0) & (values < usual)).all():
        return usual
    return union.categories(values, MOST_CODES)


def _ogb_split(files: Archive, stem: str, graphs: int, reading: Reading) -> np.ndarray | None:
    pattern = rf"({re.escape(stem)}split/[^/]+)/train\.csv"
    folders = sorted(match[1] for key in files.names if (match := re.fullmatch(pattern, key)))
    if not folders:
        return None
    folder = max(folders, key=lambda one: one.endswith("/scaffold"))
    reading.note("stored_split", f"the split is from {folder.removeprefix(stem)}")
    masks = np.zeros((1, 3, graphs), bool)
    for mask, part in zip(masks[0], ("train", "valid", "test"), strict=True):
        if (table := files.table(f"{folder}/{part}.csv")) is not None:
            mask[whole_numbers(table, 1, 0, graphs - 1)] = True
    return masks
