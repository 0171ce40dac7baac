import argparse
import shlex

import pytest

from suites.cli import flags
from suites.config import requests
from suites.data.io import load as user_files
from suites.data.io.questions import Ambiguous

SUFFIXES = dict.fromkeys(requests.FILES, "csv") | {"graph": "graphml", "features": "json"}


@pytest.fixture
def load(tmp_path):
    """Load files given by their contents, or as (name, contents), with other flags as they are."""

    def load(task=None, **given):
        for role, suffix in SUFFIXES.items():
            value = given.get(role)
            if isinstance(value, str | bytes):
                value = (f"{role}.{suffix}", value)
            if isinstance(value, tuple):
                name, contents = value
                given[role] = path = tmp_path / name
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return user_files.files(given, task)

    return load


@pytest.fixture
def answers(load):
    """Load files that must be asked about, and return what each piece of advice then gives.

    The flags are parsed from the message, as a user would type them.
    """

    def answers(**given):
        with pytest.raises(Ambiguous) as raised:
            load(**given)
        parser, results = argparse.ArgumentParser(), []
        flags.add_own_data(parser)
        advice = str(raised.value).removeprefix(f"{raised.value.cause}: pass ").split("; or ")
        for text, reading in zip(advice, raised.value.answers, strict=True):
            typed = shlex.split(text.removesuffix(reading))
            results.append(load(**given | flags.own_data(parser.parse_args(typed))))
        return results

    return answers


@pytest.fixture
def arcs():
    def arcs(data):
        ends = map(tuple, data.graph.edge_index.T.tolist())
        return dict(zip(ends, data.graph.weight.tolist(), strict=True))

    return arcs


@pytest.fixture
def noted():
    """Return the data's one note that has this code, and this subject if one is given."""

    def noted(data, code, subject=None):
        (note,) = (n for n in data.notes if n.code == code and subject in (None, n.subject))
        return note

    return noted


@pytest.fixture
def tables():
    """The files of a vertex table that is given by its columns."""

    def tables(sign=",", **columns):
        count = len(next(iter(columns.values())))
        rows = [["id", *columns], *zip(range(count), *columns.values(), strict=True)]
        table = "".join(sign.join(map(str, row)) + "\n" for row in rows)
        return {"edges": "from,to\n0,1\n", "nodes": table}

    return tables


@pytest.fixture
def nodes(load, tables):
    return lambda flags=None, sign=",", **columns: load(**tables(sign, **columns), **flags or {})
