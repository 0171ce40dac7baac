"""Features in JSON: under each vertex's id, the ids of the features that it has, or a vector."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from suites.data.own import features, limits, lists
from suites.data.own.delimited import read_text
from suites.data.own.features import Features
from suites.data.own.table import Table, clean, whole
from suites.data.own.wording import counted, listed, quoted
from suites.data.requests import Request


def read(path: Path, ids: np.ndarray | None, count: int, notes: list[str]) -> Features | None:
    """Vertices without `ids` count from 0, as the items of a JSON array do."""
    given = _lists(path)
    names = [whole(str(name)) for name in (range(count) if ids is None else ids)]
    if len(lacking := [name for name in names if name not in given]) == count:
        raise ValueError(f"{path} has the ids {listed(given)}, and the vertices {listed(names)}")
    if lacking:
        notes.append(f"warning: {path.name} has no features for the vertices {listed(lacking)}")
    if spare := sorted(given.keys() - set(names)):
        notes.append(f"warning: left out the features of {listed(spare)}, which are no vertices")
    items = [item for one in given.values() for item in one]
    if len(set(map(len, given.values()))) == 1 and items and not _are_ids(given):
        width = len(items) // len(given)
        limits.check(path, width, "columns")
        limits.check(path, width * count, "cells")
        cells = pd.DataFrame(
            [given.get(name, [None] * width) for name in names], names, dtype=float
        )
        table = Table(str(path), [f"{path.name}[{i}]" for i in range(width)], cells, unit="vertex")
        notes.append(f"{path.name} holds {counted(width, 'number')} for each vertex")
        return features.of_vertices(table, range(width), Request(), notes)
    for name, one in given.items():
        if not all(isinstance(item, str) or (item is not None and item % 1 == 0) for item in one):
            raise ValueError(f"{path}: {quoted(name)} has no list of ids, nor have all one length")
    x, found = lists.marks([list(map(clean, given.get(name, ()))) for name in names], str(path))
    notes.append(f"{path.name} lists {counted(len(found), 'id')}: each is a feature of 0 and 1")
    return Features.of(x, path.name)


def _are_ids(given: dict[str, list[Any]]) -> bool:
    """Lists of one length are vectors, unless they hold text."""
    return any(isinstance(item, str) for one in given.values() for item in one)


def _lists(path: Path) -> dict[str, list[Any]]:
    try:
        found = json.loads(read_text(path, limits.MARKUP), object_pairs_hook=tuple)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} can't be read as JSON: {error}") from error
    if not found or not isinstance(found, tuple | list):
        raise ValueError(f'{path} must hold a list for each vertex, as in {{"ann": [4, 17]}}')
    given: dict[str, list[Any] | None] = {}
    for key, one in found if isinstance(found, tuple) else enumerate(found):
        if (name := whole(clean(key))) in given:
            raise ValueError(f"{path} has the id {quoted(name)} twice")
        if not isinstance(one, list | None) or any(isinstance(i, list | tuple) for i in one or ()):
            raise ValueError(f"{path}: {quoted(name)} must have a plain list, as in [4, 17]")
        given[name] = one
    return {name: one for name, one in given.items() if one is not None}
