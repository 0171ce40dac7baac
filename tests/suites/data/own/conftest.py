import pytest

from suites.data import requests

SUFFIXES = dict.fromkeys(requests.FILES, "csv") | {"graph": "graphml", "features": "json"}


@pytest.fixture
def load(tmp_path):
    """Load files given by their contents, or as (name, contents), with other flags as they are."""

    def load(**given):
        for role, suffix in SUFFIXES.items():
            value = given.get(role)
            if isinstance(value, str | bytes):
                value = (f"{role}.{suffix}", value)
            if isinstance(value, tuple):
                name, contents = value
                given[role] = path = tmp_path / name
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return requests.load(given)

    return load


@pytest.fixture
def arcs():
    def arcs(data):
        ends = map(tuple, data.graph.edge_index.T.tolist())
        return dict(zip(ends, data.graph.weight.tolist(), strict=True))

    return arcs


@pytest.fixture
def said():
    """Whether one note holds all of these pieces."""
    return lambda data, *pieces: any(all(p in note for p in pieces) for note in data.notes)


@pytest.fixture
def nodes(load):
    """Load a vertex table given by its columns."""

    def nodes(flags=None, sign=",", **columns):
        count = len(next(iter(columns.values())))
        rows = [["id", *columns], *zip(range(count), *columns.values(), strict=True)]
        table = "".join(sign.join(map(str, row)) + "\n" for row in rows)
        return load(edges="from,to\n0,1\n", nodes=table, **flags or {})

    return nodes
