"""Ids and headers that are an accident of how a program saved the table."""

import pandas as pd
import pytest

from suites.data import limits

TRIANGLE = {(0, 1), (1, 2), (2, 0)}
NODES = "id,label\n1,a\n2,b\n3,a\n"


@pytest.mark.parametrize("zeros", [".0", ".00", ".000000000000000000e+00"])
def test_whole_numbers_saved_as_floats(load, arcs, zeros, noted):
    edges = "1,2.0\n2,3.0\n3,1.0\n".replace(".0", zeros)
    data = load(edges=edges, directed=True)
    assert (set(arcs(data)), list(data.ids)) == (TRIANGLE, ["1", "2", "3"])
    assert noted(data, "float_ids", "edges.csv")
    assert set(arcs(load(edges=edges, nodes=NODES, directed=True))) == TRIANGLE


def test_floats_in_the_vertex_table(load, arcs):
    data = load(edges="1,2\n", nodes="id,label\n2.0,a\n1.0,b\n", directed=True)
    assert set(arcs(data)) == {(1, 0)}


def test_beside_a_word_two_spellings_of_a_number_are_asked_about(load, answers):
    one, two = answers(edges="from,to\n2,ann\n2.0,007\n7,ann\n")
    assert list(one.ids) == ["2", "7", "007", "ann"]
    assert list(two.ids) == ["2", "7", "007", "2.0", "ann"]
    assert list(load(edges="from,to\n2.0,ann\n3,ann\n").ids) == ["3", "2.0", "ann"]


@pytest.mark.parametrize(
    "text",
    [
        "1\t0;\n2\t0;\n2\t1;\n",
        "1 0;\n2 0 ; \n2 1",
        "from,to\n1,0;\n2,0;\n2,1;\n",
        "1\t0,\n2\t0,\n2\t1,\n",
        "1 0 1.0;\n2 0 1.0;\n2 1 1.0;\n",
    ],
)
def test_a_sign_that_ends_each_row(load, arcs, text, noted):
    data = load(edges=("e.txt", text), directed=True)
    assert arcs(data) == {(1, 0): 1, (2, 0): 1, (2, 1): 1}
    assert noted(data, "row_terminator")


@pytest.mark.parametrize("given", [{}, {"edge_columns": ["1", "2"]}, {"adjacency": True}])
@pytest.mark.parametrize(
    "text", ["1 2 3\n2 1\n3 1\n", "1: 2 3\n2: 1\n3: 1\n", "1,2,3\n2,1,\n3,1,\n"]
)
def test_an_adjacency_list_is_read_whole(load, arcs, text, given):
    data = load(edges=("e.txt", text), directed=True, **given)
    assert arcs(data) == dict.fromkeys([(0, 1), (0, 2), (1, 0), (2, 0)], 1)


def test_an_adjacency_list_with_a_hub_below_the_first_rows(load):
    text = "".join(f"{n}\n" if n % 2 else f"{n} {n + 1}\n" for n in range(1200))
    data = load(edges=("e.adjlist", text + "1200 " + " ".join(map(str, range(50)))))
    assert (data.graph.num_vertices, data.graph.num_arcs) == (1201, 2 * 650)


def test_rows_that_may_be_an_adjacency_list_name_the_flag(load, arcs, answers):
    text = ("e.txt", "1 2 3 4\n2 5\n")
    whole, cut = answers(edges=text, directed=True)
    assert (set(arcs(whole)), len(arcs(cut))) == ({(0, 1), (0, 2), (0, 3), (1, 4)}, 2)
    with pytest.raises(ValueError, match="row 2: the id '5' is not in"):
        load(edges=text, adjacency=True, nodes=NODES + "4,b\n")


def test_small_whole_weights_with_a_gap_are_no_adjacency_list(load, arcs):
    data = load(edges=("e.txt", "0 1 2\n1 2\n2 0 1\n"), directed=True)
    assert arcs(data) == {(0, 1): 2, (1, 2): 1, (2, 0): 1}


@pytest.mark.parametrize("rows", [[(10, 20), (20, 50)], [(10, 20, 1), (20, 50, 1)]])
def test_pandas_default_header_is_asked_about(load, arcs, answers, rows):
    edges = pd.DataFrame(rows).to_csv(index=False)
    header, data = answers(edges=edges, directed=True)
    assert (arcs(header), list(header.ids)) == ({(0, 1): 1, (1, 2): 1}, ["10", "20", "50"])
    assert list(data.ids) == ["0", "1", "10", "20", "50"]

    nodes = pd.DataFrame([(10, "a"), (20, "b"), (50, "a")]).to_csv(index=False)
    with pytest.raises(ValueError, match="pass --header edges,nodes if it is"):
        load(edges=edges, nodes=nodes)
    both = load(edges=edges, nodes=nodes, header=["edges", "nodes"], directed=True)
    assert (arcs(both), both.classes) == (arcs(header), ("a", "b"))


def test_advice_on_one_header_keeps_that_of_the_other_table(load, answers):
    nodes = "id,label\nann,a\nbob,b\neve,a\nperson,a\n"
    header, data = answers(edges="person,friend\nann,bob\n")
    assert (header.graph.num_vertices, data.graph.num_vertices) == (2, 4)
    with pytest.raises(ValueError, match="--header nodes,edges if it is; or --header nodes if"):
        load(edges="who,friend\nann,bob\n", nodes=nodes)


def test_an_edge_from_0_to_1_is_kept_where_either_is_an_id_elsewhere(load):
    assert load(edges="0,1\n1,3\n").graph.num_arcs == 4
    assert load(edges="0,1\n5,6\n", nodes="0,1\n1,0\n5,1\n6,0\n").graph.num_arcs == 4
    assert len(load(edges="from,to\n0,1\n", nodes="0,1\n0,a\n1,b\n").ids) == 2


@pytest.mark.parametrize("ids", [[0, 1, 2], [10, 20, 30], [5, 1, 2], ["x", "y", "z"]])
@pytest.mark.parametrize("name", ["id", "user"])
@pytest.mark.parametrize("order", [["label", "age"], ["age", "label"]])
def test_parquet_saved_with_its_ids_as_the_index(load, tmp_path, ids, name, order):
    frame = pd.DataFrame({name: ids, "label": list("aba"), "age": [31, 45, 22]})[[name, *order]]
    indexed = frame.set_index(name)
    if ids[0] in (0, 10):  # pandas then stores a range, and no column
        indexed.index = pd.RangeIndex(ids[0], ids[2] + 1, ids[1] - ids[0], name=name)
    indexed.to_parquet(tmp_path / "n.parquet")
    edges = f"from,to\n{ids[0]},{ids[2]}\n"
    data = load(edges=edges, nodes=tmp_path / "n.parquet")
    assert data.fingerprint == load(edges=edges, nodes=frame.to_csv(index=False)).fingerprint
    assert list(data.ids) == list(map(str, ids))


@pytest.mark.parametrize("name", [None, "row"])
def test_row_numbers_do_not_replace_a_column_of_ids(load, tmp_path, name):
    frame = pd.DataFrame({"paper": [2, 1, 7], "label": list("aba"), "age": [31, 45, 22]})
    frame.rename_axis(name).to_parquet(tmp_path / "n.parquet")
    pd.DataFrame({"u": [1], "v": [2]}).rename_axis(name).to_parquet(tmp_path / "e.parquet")
    data = load(edges=tmp_path / "e.parquet", nodes=tmp_path / "n.parquet")
    assert (list(data.ids), data.features.shape) == (["2", "1", "7"], (3, 1))


def test_parquet_whose_index_is_also_a_column_or_an_end(load, arcs, tmp_path):
    index = pd.RangeIndex(2, name="id")
    pd.DataFrame({"id": [0, 1], "label": ["a", "b"]}, index).to_parquet(tmp_path / "n.parquet")
    pd.DataFrame({"target": [1, 1]}, index.rename("source")).to_parquet(tmp_path / "e.parquet")
    data = load(edges=tmp_path / "e.parquet", nodes=tmp_path / "n.parquet", directed=True)
    assert (set(arcs(data)), data.classes) == ({(0, 1), (1, 1)}, ("a", "b"))


@pytest.mark.parametrize("first", [("ann", "bob"), ("ann", "ann")])
def test_ids_in_another_column_are_suggested(load, first):
    nodes = "name,number,label\n{},0,a\n{},1,b\n".format(*first)
    with pytest.raises(ValueError, match=r"column 'number' has every id .*: pass --id number"):
        load(edges="from,to\n0,1\n", nodes=nodes)


def test_a_list_past_the_limit_is_refused(nodes, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "columns", 4)
    with pytest.raises(ValueError, match="over 4 columns"):
        nodes(sign="\t", v=["1,2,3,4,5", "5,4,3,2,1"])
