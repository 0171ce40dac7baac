"""Features in JSON: under each vertex's id, the ids of the features that it has, or a vector."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from suites.core.messages import quoted, some
from suites.data import limits
from suites.data.io import features, text
from suites.data.io.numerals import whole
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading
from suites.data.io.table import clean
from suites.data.schema import Column


def read(path: Path, ids: Sequence[Any], reading: Reading) -> tuple[Column, Any]:
    """Return the description of the file's lists, and their block for the vertices of `ids`."""
    lists_by_id, names = _lists(path), [whole(str(name)) for name in ids]
    lacking = [name for name in names if name not in lists_by_id]
    spare = sorted(lists_by_id.keys() - set(names))
    cause = f"{path} has the ids {some(lists_by_id)}, and the vertices are {some(names)}"
    if len(lacking) == len(names):
        raise ValueError(cause)
    # One file may count from 0 and the other from 1.
    shifted = len(lacking) == len(spare) == 1 and "0" in (*lacking, *spare)
    if (shifted or 2 * len(lacking) > len(names)) and not reading.request.partial_features:
        raise Ambiguous(
            f"{cause}, so {len(lacking):,} of the {len(names):,} have no features; mend the ids",
            {"if they are right as they are": {"partial_features": True}},
        )
    if lacking:
        reading.warn(
            "vertices_without_features",
            f"{path.name} has no features for the vertices {some(lacking)}",
            path.name,
        )
    if spare:
        reading.warn(
            "features_without_vertices",
            f"left out the features of {some(spare)}, which are no vertices",
            path.name,
        )
    cells = [lists_by_id.get(name) for name in names]
    if reading.schema and reading.schema.listed:
        (column,) = reading.schema.listed
    else:
        column = features.of_lists(path.name, cells, str(path))
        reading.note(
            f"{column.kind}_features",
            f"{path.name} is read as {features.READ_AS[column.kind]}",
            path.name,
        )
    return column, features.list_block(cells, column, str(path))


def _lists(path: Path) -> dict[str, list[Any]]:
    """Return the file's list for each id. A file that is one array counts its vertices from 0."""
    try:
        content = json.loads(text.read(path, limits.MARKUP).rstrip(), object_pairs_hook=tuple)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} can't be read as JSON: {error}") from error
    if not content or not isinstance(content, tuple | list):
        raise ValueError(f'{path} must hold a list for each vertex, as in {{"ann": [4, 17]}}')
    lists_by_id: dict[str, list[Any] | None] = {}
    for key, items in content if isinstance(content, tuple) else enumerate(content):
        name = whole(clean(key))
        if name in lists_by_id:
            raise ValueError(f"{path} has the id {quoted(name)} twice")
        if items is not None and not _is_flat_list(items):
            raise ValueError(f"{path}: {quoted(name)} must have a plain list, as in [4, 17]")
        lists_by_id[name] = items and [_item(item) for item in items]
    return {name: items for name, items in lists_by_id.items() if items is not None}


def _is_flat_list(items: Any) -> bool:
    return isinstance(items, list) and not any(isinstance(item, list | tuple) for item in items)


def _item(item: Any) -> Any:
    if isinstance(item, str):
        return clean(item)
    return int(item) if item is not None and item % 1 == 0 else item
