"""The flags, the settings that they become, and the limits."""

import argparse
import gzip
import zipfile

import pytest

from suites.cli import flags
from suites.data import limits
from suites.data.io import load as user_files
from suites.data.io import text


def given(line):
    parser = argparse.ArgumentParser()
    flags.add_own_data(parser)
    return flags.own_data(parser.parse_args(line.split()))


def test_flags_become_plain_data_with_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert given("") == {}
    assert given("--signals s.csv --label 3 --shape 2X4 --ignore a,b --directed") == {
        "signals": str(tmp_path / "s.csv"),
        "label": "3",
        "shape": [2, 4],
        "ignore": ["a", "b"],
        "directed": True,
    }
    assert given("--graphs tu --target numbers --missing -1 --edge-features a,b") == {
        "graphs": str(tmp_path / "tu"),
        "target": "numbers",
        "missing": ["-1"],
        "edge_features": ["a", "b"],
    }


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"egdes": "e.csv"}, r"unknown data setting 'egdes' \(did you mean 'edges'"),
        ({"edges": 3}, "--edges must be a path, got 3"),
        ({"edges": "e.csv", "directed": "no"}, "--directed must be true or false"),
        ({"edges": "e.csv", "ignore": "age"}, "--ignore must be a list"),
        ({"edges": "e.csv", "header": ["yes"]}, "--header must be a list of any of edges"),
        ({"edges": "e.csv", "edge_columns": ["a"]}, "2 or 3 columns"),
        ({"signals": "s.csv", "neighbours": True}, "positive whole number"),
        ({"signals": "s.csv", "shape": [2, 0]}, "positive sizes"),
        ({"nodes": "n.csv"}, "--nodes needs --edges or --graph"),
        ({"edges": "e.csv", "label": "y"}, "--label needs --nodes"),
        ({"edges": "e.csv", "graph": "g.gml"}, "not both"),
        ({"edges": "nowhere.csv"}, "--edges: nowhere.csv does not exist"),
        ({"edges": "."}, "is not a file"),
        ({"edges": "e.csv", "graph_labels": "g.csv"}, "--graph-labels needs --graph-id"),
        ({"graphs": ".", "label": "y"}, "--label needs --nodes"),
        ({"graphs": ".", "edges": "e.csv"}, "give --graphs or --edges, not both"),
        ({"smiles": "m.csv", "directed": True}, "--directed needs"),
        ({"signals": "s.csv", "target": "prices"}, "--target must be classes or numbers or labels"),
        ({"graph": "."}, "a folder of graphs goes to --graphs"),
        ({}, "no file is named"),
    ],
)
def test_bad_settings(settings, fault):
    with pytest.raises(ValueError, match=fault):
        user_files.files(settings)


@pytest.mark.parametrize(("name", "fault"), [("g.pt", "pickles"), ("g.csv", "goes to --edges")])
def test_a_graph_of_another_format(load, name, fault):
    with pytest.raises(ValueError, match=fault):
        load(graph=(name, "1,2\n"))


@pytest.mark.parametrize(
    ("what", "limit", "files"),
    [
        ("bytes of text", 99, {"edges": "1,2\n" * 25}),
        ("bytes of text", 99, {"edges": ("e.gz", gzip.compress(b"1,2\n" * 25))}),
        (limits.MARKUP, 5, {"graph": "<graphml/>"}),
        (limits.MARKUP, 5, {"graph": ("g.gexf", "<gexf/>")}),
        (limits.MARKUP, 5, {"edges": "1,2\n", "features": '{"1": [1]}'}),
        ("edges", 2, {"edges": "1 2 3 4\n", "adjacency": True}),
        ("graphs", 1, {"edges": "from,to\na,a\n", "nodes": "g,id\n1,a\n2,b\n", "graph_id": "g"}),
        ("graphs", 1, {"smiles": "smiles,label\nC,1\nN,0\n"}),
        ("vertices", 3, {"smiles": "smiles,label\nCCl,1\n[Na+].[Cl-],0\n"}),
        ("characters in a SMILES", 3, {"smiles": "smiles,label\nCCCC,1\n"}),
        ("classes", 2, {"edges": "1,2\n", "nodes": "id,label\n1,a|b\n2,c\n", "target": "labels"}),
        ("vertices", 2, {"edges": "1,2\n2,3\n"}),
        ("edges", 1, {"edges": "1,2\n2,3\n"}),
        ("cells", 3, {"edges": "1,2\n2,3\n"}),
        ("cells", 12, {"edges": "1,2\n", "nodes": "id,t\n1,a\n2,b\n3,c\n4,c\n5,a\n"}),
        ("columns", 2, {"signals": "a,b,c\n1,2,3\n"}),
        ("classes", 1, {"edges": "1,2\n", "nodes": "1,a\n2,b\n"}),
    ],
)
def test_limits(load, monkeypatch, what, limit, files):
    monkeypatch.setitem(limits.LIMITS, what, limit)
    with pytest.raises(ValueError, match=f"over {limit} {what}"):
        load(**files)


def test_a_small_file_that_unpacks_past_a_limit_is_refused_unread(load, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "wide.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("T_graph_indicator.txt", "1\n")
        archive.writestr("T_graph_labels.txt", "0," * 131_071 + "0\n")
    with pytest.raises(ValueError, match="over 50,000 columns"):
        load(graphs=tmp_path / "wide.zip")

    monkeypatch.setattr(text, "SAMPLE_BYTES", 2**20)
    monkeypatch.setitem(limits.LIMITS, "bytes of text", 2**22)
    cut_short = gzip.compress(b"1,2\n" * 2**18) * 10_000 + b"no gzip"
    with pytest.raises(ValueError, match="bytes of text, which is the limit"):
        load(edges=("e.csv.gz", cut_short))


def test_the_limits_admit_ogbn_products():
    vertices, edges, features = 2_449_029, 61_859_140, 100
    assert limits.LIMITS["vertices"] > vertices
    assert limits.LIMITS["edges"] > 2 * edges
    assert limits.LIMITS["cells"] > max(3 * 2 * edges, vertices * features)
