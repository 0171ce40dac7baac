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
from suites.data.io.archives import Archive, numbers, whole_numbers
from suites.data.io.chemistry import ATOMS, BONDS
from suites.data.io.labels import Labels
from suites.data.io.reading import Reading
from suites.data.io.table import Table
from suites.data.schema import Column, Schema, coded

_TU = r"(.*)_graph_indicator\.txt"
_OGB = r"(.*?)(?:raw/)?num-node-list\.csv"
# In OGB's layout whole numbers are categories, unless they run past this with gaps.
MOST_CODES = 1000


def read(path: Path, reading: Reading, attributes: bool = True) -> Dataset:
    """Read a folder or a zip. Without `attributes`, a TU set's vertices have their labels alone."""
    name = path.resolve().name if path.is_dir() else path.stem
    with archives.opened(path) as files:
        tu, ogb = _matches(files, _TU), _matches(files, _OGB)
        if len(tu + ogb) > 1:
            raise ValueError(f"{path} holds several data sets, {some(tu + ogb)}: name one")
        if tu:
            return _tu(files, tu[0], name, reading, attributes)
        if ogb:
            return _ogb(files, ogb[0], name, reading)
    raise ValueError(
        f"{path} holds neither TU's NAME_graph_indicator.txt nor OGB's raw/num-node-list.csv.gz"
    )


def _matches(files: Archive, pattern: str) -> list[str]:
    """Return the pattern's first group, for each file whose name it matches."""
    matches = (re.fullmatch(pattern, key) for key in files.names)
    return [match[1] for match in matches if match]


def _label_table(files: Archive, key: str, graphs: int) -> Table:
    table = files.required(key, graphs, "graphs")
    return replace(table, columns=labels.default_names(len(table.columns)))


def _tu(files: Archive, stem: str, name: str, reading: Reading, attributes: bool) -> Dataset:
    indicator = files.required(f"{stem}_graph_indicator.txt")
    count = len(indicator)
    limits.check(files.root, count, "vertices")
    if not count:
        raise ValueError(f"{indicator.name} lists no vertex")
    parts = whole_numbers(indicator, 1, 1, limits.LIMITS["vertices"])[:, 0] - 1
    graphs = int(parts.max()) + 1
    limits.check(files.root, graphs, "graphs")
    targets = _tu_labels(files, stem, graphs, reading)
    arcs = files.required(f"{stem}_a.txt")
    limits.check(files.root, len(arcs), "edges")
    ends = whole_numbers(arcs, 2, 1, count).T - 1
    crossing = parts[ends[0]] != parts[ends[1]]
    if crossing.any():
        raise ValueError(f"{arcs.where(crossing.argmax())}: it joins two graphs")

    if schema := reading.schema:
        attributes = any(column.kind == "number" for column in schema.columns)
    x, columns = _tu_features(files, f"{stem}_node", count, "vertices", attributes)
    on_edges, edge_columns = _tu_features(files, f"{stem}_edge", len(arcs), "edges", True)
    order, directed = np.argsort(parts, kind="stable"), reading.request.directed
    graph, on_arcs = union.arcs(order.argsort()[ends], count, on_edges, directed, reading.notes)
    x = None if x is None else x[order]
    union.require_finite(name, graph, parts[order], x, on_arcs)
    if not reading.fitted:  # `Fitted` numbers the codes of new data as training did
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
    """Read the graphs' labels, as classes of which −1 is one, or their attributes, as numbers."""
    if reading.fitted:
        return labels.unlabelled(graphs, reading)
    request = reading.request
    labels_key, attributes_key = f"{stem}_graph_labels.txt", f"{stem}_graph_attributes.txt"
    prefers_attributes = request.target == "numbers" or labels_key not in files.names
    uses_attributes = prefers_attributes and attributes_key in files.names
    table = _label_table(files, attributes_key if uses_attributes else labels_key, graphs)
    file_name = Path(table.name).name
    reading.note("label_file", f"the target is from {file_name}", file_name)
    target = None
    if uses_attributes:
        target = "numbers"
    elif len(table.columns) == 1 and not (numbers(table) % 1 > 0).any():
        target = "classes"
    asked = replace(request, target=request.target or target, missing=request.missing or ("nan",))
    return labels.read(table, range(len(table.columns)), replace(reading, request=asked))


def _tu_features(
    files: Archive, stem: str, rows: int, of: str, attributes: bool
) -> tuple[np.ndarray | None, list[Column]]:
    """Return the labels and then the attributes of the vertices or edges, as they are written."""
    blocks, columns, owner = [], list[Column](), stem.rpartition("_")[2]
    if not rows:
        return None, []
    table = files.table(f"{stem}_labels.txt", rows, of)
    if table is not None:
        blocks.append(numbers(table))
        for codes in map(np.unique, blocks[0].T):
            limits.check(table.name, len(codes), "classes")
            columns.append(Column(f"{owner} labels", "code", values=codes.tolist()))
    table = files.table(f"{stem}_attributes.txt", rows, of) if attributes else None
    if table is not None:
        blocks.append(numbers(table))
        columns += [Column(f"{owner} attribute {place}") for place in table.columns]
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
    graphs = len(table)
    limits.check(files.root, graphs, "graphs")
    sizes = whole_numbers(table, 1, 0, limits.LIMITS["vertices"])[:, 0]
    count = int(sizes.sum())
    limits.check(files.root, count, "vertices")
    if not count:
        raise ValueError(f"{table.name} lists no vertex")
    table = files.required(f"{raw}num-edge-list.csv", graphs, "graphs")
    edge_counts = whole_numbers(table, 1, 0, limits.LIMITS["edges"])[:, 0]
    edges = int(edge_counts.sum())
    limits.check(files.root, edges, "edges")
    table = files.required(f"{raw}edge.csv", edges, "edges")
    own_ends = whole_numbers(table, 2, 0, sizes.repeat(edge_counts)[:, None] - 1)
    ends = own_ends.T + union.first_vertices(sizes).repeat(edge_counts)

    targets, masks = labels.unlabelled(graphs, Reading()), None
    if not reading.fitted:
        table = _label_table(files, f"{raw}graph-label.csv", graphs)
        masks = _ogb_split(files, stem, graphs, reading)
        targets = labels.read(
            table, range(len(table.columns)), reading, splits.training_rows(masks)
        )
    on_vertices = files.table(f"{raw}node-feat.csv", count, "vertices")
    on_edges = files.table(f"{raw}edge-feat.csv", edges, "edges") if edges else None
    x, values = (None if table is None else numbers(table) for table in (on_vertices, on_edges))
    if values is not None and values.shape[1] > 2 and np.array_equal(values[:, :2], own_ends):
        reading.note("ends_left_out", "left out the first two edge features, which are its ends")
        values = values[:, 2:]
    graph, on_arcs = union.arcs(ends, count, values, reading.request.directed, reading.notes)
    parts = np.arange(graphs).repeat(sizes)
    union.require_finite(name, graph, parts, x, on_arcs)
    data = union.dataset(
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
        integers=union.integers(features=x, edge_attr=values),
    )
    return replace(data, smiles=_ogb_smiles(files, stem, graphs))


def _ogb_smiles(files: Archive, stem: str, graphs: int) -> np.ndarray | None:
    """Return the SMILES of OGB's mapping, if it has one for each graph."""
    table = files.table(f"{stem}mapping/mol.csv")
    if table is None or len(table) != graphs + 1:
        return None
    columns = (table.text(column).cells for column in range(len(table.columns)))
    return next((cells[1:] for cells in columns if cells[0] == "smiles"), None)


def _codes(values: np.ndarray | None, usual: tuple[int, ...]) -> tuple[int, ...]:
    """Return the columns' numbers of categories. Codes that fit OGB's `usual` sizes get those."""
    if values is None or values.dtype.kind != "i":
        return ()
    if values.shape[1] == len(usual) and ((values >= 0) & (values < usual)).all():
        return usual
    return union.categories(values, MOST_CODES)


def _ogb_split(files: Archive, stem: str, graphs: int, reading: Reading) -> np.ndarray | None:
    pattern = rf"({re.escape(stem)}split/[^/]+)/train\.csv"
    folders = sorted(_matches(files, pattern))
    if not folders:
        return None
    folder = max(folders, key=lambda name: name.endswith("/scaffold"))
    reading.note("stored_split", f"the split is from {folder.removeprefix(stem)}")
    masks = np.zeros((1, 3, graphs), bool)
    for mask, part in zip(masks[0], ("train", "valid", "test"), strict=True):
        table = files.table(f"{folder}/{part}.csv")
        if table is not None:
            mask[whole_numbers(table, 1, 0, graphs - 1)] = True
    return masks
