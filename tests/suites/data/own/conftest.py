import pytest

from suites.data import requests

SUFFIXES = {"edges": "csv", "nodes": "csv", "signals": "csv", "graph": "graphml"}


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
