"""TU's and OGB's files."""

import gzip
import zipfile

import numpy as np
import pytest

from suites.data import limits

TU = {
    "T_graph_indicator.txt": "1\n1\n1\n2\n2\n3\n",
    "T_A.txt": "1, 2\n2, 1\n4, 5\n",
    "T_graph_labels.txt": "-1\n1\n-1\n",
}
OGB = {
    "raw/num-node-list.csv.gz": "3\n2\n1\n",
    "raw/num-edge-list.csv.gz": "2\n1\n0\n",
    "raw/edge.csv.gz": "2,1\n0,1\n0,1\n",
    "raw/edge-feat.csv.gz": "20.0\n10.0\n30.0\n",
    "raw/node-feat.csv.gz": "0\n5\n2\n0\n0\n1\n",
    "raw/graph-label.csv.gz": "1,\n0,1\n1,1\n",
    "split/scaffold/train.csv.gz": "2\n",
    "split/scaffold/valid.csv.gz": "0\n",
    "split/scaffold/test.csv.gz": "1\n",
}


@pytest.fixture(params=["folder", "zip"])
def graphs(request, tmp_path, load):
    def graphs(files, **given):
        stored = {
            name: gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
            for name, text in files.items()
            if text is not None
        }
        if request.param == "zip":
            path = tmp_path / "set.zip"
            with zipfile.ZipFile(path, "w") as archive:
                for name, contents in stored.items():
                    archive.writestr(f"set//{name}", contents)
                    archive.writestr(f"__MACOSX/set/._{name}", b"\0")
        else:
            path = tmp_path / "set"
            for name, contents in stored.items():
                file = path / name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(contents)
        return load(graphs=path, **given)

    return graphs


FORMS = {
    "clean": str,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "blank lines at the end": lambda text: text + "\n \n",
    "blank lines between": lambda text: "\n" + text.replace("\n", "\n\n"),
    "comments": lambda text: "# made by hand\n" + text,
    "floats": lambda text: text.replace("\n", ".0\n"),
    "spaces": lambda text: text.replace(", ", " "),
    "tabs": lambda text: text.replace(", ", "\t"),
    "last separator": lambda text: text.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_tu(graphs, form):
    data = graphs({name: FORMS[form](text) for name, text in TU.items()})
    assert (data.name, data.task, np.bincount(data.parts).tolist()) == ("set", "graph", [3, 2, 1])
    assert np.bincount(data.parts[data.graph.edge_index[0]], minlength=3).tolist() == [2, 2, 0]
    assert (data.classes, data.labels.tolist()) == (("-1", "1"), [0, 1, 0])
    assert data.features[:, 0].tolist() == [1, 1, 0, 1, 1, 0]


def test_tu_features_follow_vertices_that_are_out_of_order(graphs):
    files = {
        "T_graph_indicator.txt": "2\n1\n2\n1\n",
        "T_A.txt": "1,3\n4,2\n",
        "T_graph_labels.txt": "0\n1\n",
        "T_graph_attributes.txt": "3\n4\n",
        "T_node_labels.txt": "7\n3\n3\n9\n",
        "T_node_attributes.txt": "10.0\n30\n10\n30\n",
        "T_edge_labels.txt": "5\n2\n",
    }
    data = graphs(files, directed=True)
    assert (data.features.tolist(), data.categories) == ([[0, 1], [2, 1], [1, -1], [0, -1]], (3, 0))
    assert data.graph.edge_index.tolist() == [[1, 2], [0, 3]]
    assert (data.edge_attr.tolist(), data.arc_categories) == ([[0], [1]], (2,))
    assert graphs(files, target="numbers").labels.tolist() == [[3], [4]]


def test_in_tu_minus_one_is_always_a_class(graphs):
    assert graphs(TU | {"T_graph_labels.txt": "-1\n0\n1\n"}).classes == ("-1", "0", "1")


def test_ogb(graphs):
    data = graphs(OGB)
    assert data.graph.edge_index.tolist() == [[0, 1, 1, 2, 3, 4], [1, 0, 2, 1, 4, 3]]
    assert (data.edge_attr[:, 0].tolist(), data.arc_categories) == ([10, 10, 20, 20, 30, 30], ())
    assert (data.categories, data.target) == ((6,), "labels")
    np.testing.assert_array_equal(data.labels, [[1, np.nan], [0, 1], [1, 1]])
    assert [part.tolist() for part in data.split(0)] == [[2], [0], [1]]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("\n0.5\n1\n", [np.nan, 0.5, 1]),
        ('0.5\n""\n1\n', [0.5, np.nan, 1]),
        ("0.5\n1\n\n", [0.5, 1, np.nan]),
    ],
)
def test_an_empty_line_is_a_missing_label(graphs, text, values):
    files = {name: text for name, text in OGB.items() if name.startswith("raw")}
    np.testing.assert_array_equal(
        graphs(files | {"raw/graph-label.csv.gz": text}).labels[:, 0], values
    )


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        (TU | {"T_A.txt": "1,2\n3,4\n"}, r"T_A\.txt, row 2: it joins two graphs"),
        (TU | {"T_A.txt": "1,2\n\n0,1\n"}, "row 3: expected whole numbers from 1 to 6, got 0, 1"),
        (TU | {"T_A.txt": "1,2\n4,5,6\n"}, r"T_A\.txt, row 1: 2 cells, where .* has 3"),
        (TU | {"T_A.txt": "from,to\n1,2\n"}, "row 1: 'from' in column '1' is not a number"),
        (
            TU | {"T_graph_labels.txt": "0\n#N/A!\n1\n"},
            "row 2: '#N/A!' in column 'y' is not a number",
        ),
        (TU | {"T_A.txt": None}, "lacks the file"),
        (TU | {"T_graph_labels.txt": None}, "lacks the file"),
        (TU | {"T_graph_labels.txt": ""}, "has 0 rows, and there are 3 graphs"),
        (TU | {"T_graph_labels.txt": "0\n1\n"}, "has 2 rows, and there are 3 graphs"),
        (TU | {"T_graph_labels.txt": "0\n1\n0\n1\n"}, "4 rows, and there are 3 graphs"),
        (TU | {"T_node_labels.txt": "0\n1\n"}, "has 2 rows, and there are 6 vertices"),
        (TU | {"T_node_attributes.txt": "1\n" * 5 + "nan\n"}, "graph 2 .* not a finite"),
        (TU | {"U_graph_indicator.txt": "1\n"}, "several data sets"),
        (OGB | {"raw/edge.csv.gz": "2,1\n0,1\n0,2\n"}, "row 3: expected whole numbers from 0 to 1"),
        (OGB | {"split/scaffold/test.csv.gz": "2\n"}, "row 2 is in two parts"),
        ({"notes.txt": "hello"}, "holds neither"),
    ],
)
def test_refusals(graphs, files, fault):
    with pytest.raises(ValueError, match=fault):
        graphs(files)


@pytest.mark.parametrize("files", [TU, OGB], ids=["tu", "ogb"])
@pytest.mark.parametrize(("what", "limit"), [("graphs", 2), ("bytes of text", 9)])
def test_limits(graphs, monkeypatch, files, what, limit):
    monkeypatch.setitem(limits.LIMITS, what, limit)
    with pytest.raises(ValueError, match=f"over {limit} {what}"):
        graphs(files)


def test_a_table_is_no_folder(load):
    with pytest.raises(ValueError, match="need --graph-id"):
        load(graphs="1,2\n")
