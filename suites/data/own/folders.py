"""Many graphs in the files of the TU collection or of OGB, in a folder or a zip."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from suites.core.messages import first_line
from suites.data import fitting
from suites.data.dataset import Dataset, Measurements, Split, strata
from suites.data.own import labels, limits, targets, union
from suites.data.own.wording import listed, quoted
from suites.data.requests import Request

# How many values each of OGB's codes for an atom and for a bond can take.
ATOMS, BONDS = (119, 5, 12, 12, 10, 6, 6, 2, 2), (5, 6, 2)
_TU = r"(.*)_graph_indicator\.txt"
_OGB = r"(.*?)(?:raw/)?num-node-list\.csv"
_DAMAGE = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, RuntimeError)


@dataclass(frozen=True)
class _Files:
    """By path in lower case and without `.gz`: each file's real name, and how to open it."""

    root: Path
    members: dict[str, tuple[str, Callable[[], IO[bytes]]]]

    def name(self, key: str) -> str:
        return f"{self.root}/{self.members[key][0]}"

    def text(self, key: str) -> bytes:
        name, limit = self.name(key), limits.LIMITS["bytes of text"]
        unpacked: Any = gzip.open if name.lower().endswith(".gz") else contextlib.nullcontext
        try:
            with self.members[key][1]() as stored, unpacked(stored) as stream:
                text: bytes = stream.read(limit + 1)
        except _DAMAGE as error:
            raise ValueError(f"{name} can't be read: {first_line(error)}") from error
        limits.check(name, len(text), "bytes of text")
        if b"\0" in text:  # pandas would end a cell there
            raise ValueError(f"{name} has a NUL character: save it as plain UTF-8 text")
        text = text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        bare = rb"[ \t]+" if "label" in Path(key).name else rb"[ \t,;]+"  # labels may all be gaps
        return re.sub(rb"(?m)^(?:[ \t]*(?:#(?!\w)|```).*|%b)$" % bare, b"", text)

    def where(self, key: str, row: int) -> str:
        """The line of a row, of which empty lines are none."""
        lines = (n for n, line in enumerate(io.BytesIO(self.text(key)), 1) if line.strip())
        return f"{self.name(key)}, row {next(itertools.islice(lines, row, None), row + 1)}"

    def numbers(self, key: str, rows: int | None = None, of: str = "") -> Any:
        """[rows, columns], or None if there is no such file.

        Where rows would be too few without them, the empty lines of one column are its gaps.
        """
        if key not in self.members:
            return None
        name, text = self.name(key), self.text(key)
        table = self._parsed(key, text) if text.strip() else np.empty((0, 2), np.int64)
        if rows is not None and len(table) < rows and table.shape[1] == 1:
            filled = np.array([bool(line) for line in text.splitlines()[:rows]])
            if len(filled) == rows and filled.sum() == len(table):
                table = np.where(filled[:, None], table[filled.cumsum() - 1], np.nan)
        if rows is not None and len(table) != rows:
            raise ValueError(f"{name} has {len(table):,} rows, and there are {rows:,} {of}")
        return table

    def _parsed(self, key: str, text: bytes) -> np.ndarray:
        name, top = self.name(key), text.lstrip()[: 10**6].partition(b"\n")[0]
        sign = next((sign for sign in ";," if sign.encode() in top), r"\s+")
        lines = text.count(b"\n")
        limits.check(name, lines * len(re.split(sign.encode(), top)), "cells")
        try:
            table = pd.read_csv(
                io.BytesIO(text), sep=sign, header=None, skipinitialspace=True, low_memory=False
            )
        except (UnicodeError, pd.errors.ParserError) as error:
            raise ValueError(f"{name} can't be read: {first_line(error)}") from error
        if table.shape[1] > 1 and table.iloc[:, -1].isna().all():  # a separator ends each row
            table = table.iloc[:, :-1]
        values = table.apply(pd.to_numeric, errors="coerce")
        for row, column in np.argwhere((values.isna() & table.notna()).to_numpy())[:1]:
            raise ValueError(
                f"{self.where(key, row)}: {quoted(table.iat[row, column])} is not a number"
            )
        return values.to_numpy()

    def whole(self, key: str, width: int, low: int, high: Any, rows: int | None = None) -> Any:
        """A file that must be there, of whole numbers from `low` to `high`."""
        if (values := self.numbers(key, rows, "by the files beside it")) is None:
            raise ValueError(f"{self.root} lacks the file {key}")
        if values.size and values.shape[1] != width:
            raise ValueError(f"{self.name(key)} has {values.shape[1]} columns, and needs {width}")
        values = values.reshape(-1, width)
        good = ((values >= low) & (values <= high) & (values == np.floor(values))).all(1)
        if not good.all():
            row = good.argmin()
            top = np.broadcast_to(high, values.shape)[row, 0]
            raise ValueError(
                f"{self.where(key, row)}: expected whole numbers from {low} to {top:,}, "
                f"got {', '.join(f'{value:g}' for value in values[row])}"
            )
        return values.astype(np.int64)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[_Files]:
    found: dict[str, Callable[[], IO[bytes]]]
    with contextlib.ExitStack() as stack:
        if path.is_dir():
            within = (file for depth in range(4) for file in path.glob("*/" * depth + "*.*"))
            found = {f.relative_to(path).as_posix(): partial(io.FileIO, f) for f in within}
        elif zipfile.is_zipfile(path):
            archive = stack.enter_context(zipfile.ZipFile(path))
            found = {name: partial(archive.open, name) for name in archive.namelist()}
        else:
            raise ValueError(
                f"--graphs: {path} is neither a folder nor a whole zip file; "
                "tables of many graphs need --graph-id"
            )
        keys = {re.sub(r"[/\\]+", "/", name).lower().removesuffix(".gz"): name for name in found}
        # macOS puts a hidden twin beside each file.
        shown = {k: (n, found[n]) for k, n in keys.items() if not re.search(r"(^|/)\._", k)}
        yield _Files(path, shown)


def read(
    path: Path, target: str | None = None, directed: bool = False, attributes: bool = True
) -> Dataset:
    """Without `attributes`, a TU set's vertices have their labels alone."""
    name = path.resolve().name if path.is_dir() else path.stem
    with _opened(path) as files:
        tu, ogb = (
            [found[1] for key in files.members if (found := re.fullmatch(pattern, key))]
            for pattern in (_TU, _OGB)
        )
        if len(tu + ogb) > 1:
            raise ValueError(f"{path} holds several data sets, {listed(tu + ogb)}: name one")
        if tu:
            return _tu(files, tu[0], name, target, directed, attributes)
        if ogb:
            return _ogb(files, ogb[0], name, target, directed)
    raise ValueError(
        f"{path} holds neither TU's NAME_graph_indicator.txt nor OGB's raw/num-node-list.csv.gz"
    )


def _tu(
    files: _Files, stem: str, name: str, target: str | None, directed: bool, attributes: bool
) -> Dataset:
    def file(what: str) -> str:
        return f"{stem}_{what}.txt"

    notes: list[str] = []
    sources = ["graph_labels", "graph_attributes"][:: -1 if target == "numbers" else 1]
    source = next((one for one in sources if file(one) in files.members), None)
    if source is None:
        raise ValueError(f"{files.root} lacks the file {file('graph_labels')}")
    parts = files.whole(file("graph_indicator"), 1, 1, 2**31)[:, 0] - 1
    limits.check(files.root, count := len(parts), "vertices")
    if not count:
        raise ValueError(f"{files.name(file('graph_indicator'))} lists no vertex")
    limits.check(files.root, graphs := int(parts.max()) + 1, "graphs")
    y = files.numbers(file(source), graphs, "graphs")
    ends = files.whole(file("a"), 2, 1, count).T - 1
    limits.check(files.root, ends.shape[1] // 2, "edges")
    if (apart := parts[ends[0]] != parts[ends[1]]).any():
        raise ValueError(f"{files.where(file('a'), apart.argmax())}: it joins two graphs")

    notes.append(f"the target is from {Path(files.name(file(source))).name}")
    if source == "graph_attributes":
        target = target or "numbers"
    asked = Request(target=target, missing=("nan",))  # here −1 is always a class
    found = targets.of_array(y, len(y), files.name(file(source)), notes, asked)

    x, kinds = _tu_features(files, file("node_{}"), count, "vertices", attributes)
    on_edges, arc_kinds = _tu_features(files, file("edge_{}"), ends.shape[1], "edges", True)
    order = np.argsort(parts, kind="stable")
    scaling, measurements = None, None
    # `union.dataset` refuses what is not finite, and names its graph.
    if x is not None and not (kinds and all(kinds)) and np.isfinite(x).all():
        notes += ["the vertices' attributes are scaled to mean 0 and variance 1", fitting.NOTE]
        measurements = Measurements(x[order].astype(np.float64))
        x, scaling = fitting.scaled(x, measurements.scale, categories=kinds)
    graph, edge_attr = union.arcs(order.argsort()[ends], count, on_edges, directed, notes)
    return union.dataset(
        name,
        graph,
        parts[order],
        None if x is None else x[order],
        edge_attr,
        notes,
        **found._asdict(),
        ids=np.arange(1, len(y) + 1),
        scaling=scaling,
        measurements=measurements,
        categories=kinds,
        arc_categories=arc_kinds,
    )


def _tu_features(
    files: _Files, pattern: str, rows: int, of: str, attributes: bool
) -> tuple[Any, tuple[int, ...]]:
    """Return codes for the labels and then the attributes, and the categories of each column."""
    stem, _, suffix = pattern.rpartition("{}")
    named = files.numbers(f"{stem}labels{suffix}", rows, of) if rows else None
    values = files.numbers(f"{stem}attributes{suffix}", rows, of) if rows and attributes else None
    codes = [] if named is None else [np.unique(one, return_inverse=True)[1] for one in named.T]
    kinds = [int(column.max()) + 1 for column in codes]
    limits.check(files.root, max(kinds, default=0), "classes")
    if values is None:
        return np.column_stack(codes) if codes else None, tuple(kinds)
    return np.column_stack([*codes, values]), (*kinds, *[0] * values.shape[1]) if kinds else ()


def _ogb(files: _Files, stem: str, name: str, target: str | None, directed: bool) -> Dataset:
    raw = f"{stem}raw/" if f"{stem}raw/num-node-list.csv" in files.members else stem
    notes: list[str] = []
    sizes = files.whole(f"{raw}num-node-list.csv", 1, 0, limits.LIMITS["vertices"])[:, 0]
    limits.check(files.root, len(sizes), "graphs")
    limits.check(files.root, count := int(sizes.sum()), "vertices")
    if not count:
        raise ValueError(f"{files.name(f'{raw}num-node-list.csv')} lists no vertex")
    links = files.whole(f"{raw}num-edge-list.csv", 1, 0, limits.LIMITS["edges"], len(sizes))[:, 0]
    limits.check(files.root, edges := int(links.sum()), "edges")
    ends = files.whole(f"{raw}edge.csv", 2, 0, sizes.repeat(links)[:, None] - 1, edges).T
    ends = ends + (sizes.cumsum() - sizes).repeat(links)
    if (y := files.numbers(f"{raw}graph-label.csv", len(sizes), "graphs")) is None:
        raise ValueError(f"{files.root} lacks the file {raw}graph-label.csv")
    holder = files.name(f"{raw}graph-label.csv")
    found = targets.of_array(y, len(y), holder, notes, Request(target=target))

    x = files.numbers(f"{raw}node-feat.csv", count, "vertices")
    on_edges = files.numbers(f"{raw}edge-feat.csv", edges, "edges") if edges else None
    graph, edge_attr = union.arcs(ends, count, on_edges, directed, notes)
    return union.dataset(
        name, graph, np.arange(len(sizes)).repeat(sizes), x, edge_attr, notes, **found._asdict(),
        stored_splits=_ogb_split(files, stem, found.labels, notes),
        categories=_codes(x, ATOMS), arc_categories=_codes(on_edges, BONDS),
    )  # fmt: skip


def _codes(values: np.ndarray | None, usual: tuple[int, ...]) -> tuple[int, ...]:
    """A molecule's codes have OGB's sizes, whichever of them occur."""
    if values is not None and values.dtype.kind == "i" and values.shape[1] == len(usual):
        return usual if ((values >= 0) & (values < usual)).all() else union.categories(values)
    return union.categories(values)


def _ogb_split(files: _Files, stem: str, y: np.ndarray, notes: list[str]) -> tuple[Split, ...]:
    pattern = rf"({re.escape(stem)}split/[^/]+)/train\.csv"
    folders = sorted(found[1] for key in files.members if (found := re.fullmatch(pattern, key)))
    if not folders:
        return ()
    folder = max(folders, key=lambda one: one.endswith("/scaffold"))
    notes.append(f"the split is from {folder.removeprefix(stem)}")
    masks = np.zeros((1, 3, len(y)), bool)
    for mask, part in zip(masks[0], ("train", "valid", "test"), strict=True):
        if (key := f"{folder}/{part}.csv") in files.members:
            mask[files.whole(key, 1, 0, len(y) - 1)] = True
    return labels.stored(masks, strata(y), str(files.root), notes)
