import pytest
import torch

from suites.data.dataset import NO_LABEL
from unified import layers


def test_ids_are_text(load, arcs):
    nodes = "id,label\n7,a\nNA,b\n007,a\n1.0,b\n1,a\n"
    data = load(edges="NA,007\n1,7\n", nodes=nodes, directed=True)
    assert arcs(data) == {(1, 2): 1, (4, 0): 1}


def test_without_a_node_table_the_ids_are_sorted_and_unlabelled(load, arcs):
    data = load(edges=("e.txt", "10 9\n1 10\n"), directed=True)
    assert arcs(data) == {(2, 1): 1, (0, 2): 1}
    assert data.classes == ()
    assert data.labels.tolist() == [NO_LABEL] * 3


def test_a_repeat_is_one_edge(load):
    data = load(edges=("e.txt", "0 1\n0 1\n1 2\n"))
    layer = layers.GCN(1, 1, bias=False)
    torch.nn.init.ones_(layer.theta)
    y = layer(torch.tensor([[1.0], [2.0], [4.0]]), data.graph)
    assert y.flatten().tolist() == pytest.approx([1.3165, 2.7079, 2.8165], abs=1e-4)
    assert "merged 1 repeat of edges listed twice or both ways" in data.notes


def test_repeats_keep_the_largest_weight_and_a_missing_one_is_1(load, arcs):
    edges = ("e.txt", "0 1\n1 2\n1 0 0.5\n2 1 3\n2 1 2\n2 2 4\n0 2 0\n")
    data = load(edges=edges)
    once = {(0, 1): 1, (1, 2): 3, (2, 2): 4, (0, 2): 0}
    assert arcs(data) == once | {pair[::-1]: weight for pair, weight in once.items()}
    assert "gave the weight 1 to 2 edges without one" in data.notes
    directed = {(0, 1): 1, (1, 0): 0.5, (1, 2): 1, (2, 1): 3, (2, 2): 4, (0, 2): 0}
    assert arcs(load(edges=edges, directed=True)) == directed


@pytest.mark.parametrize(
    ("text", "columns", "weight"),
    [
        ("Type,To,Weight,From\nx,2,5,1\n", None, 5),
        ("source,target,year\n1,2,1999\n", None, 1),
        ("source,target,flights\n1,2,5\n", ["Source", "target", "3"], 5),
        ("u,v\n1,2\n", None, 1),
        ("1 2 5 1999\n", ["1", "2", "3"], 5),
        ("1 2 {}\n", None, 1),
        ("1 2 {'colour': 'red', 'weight': 5.0}\n", None, 5),
        ("# Directed graph\n# FromNodeId\tToNodeId\n1\t2\n", None, 1),
        ("1\t2\n1 2\n1\t2\n", None, 1),
        ("New York\tSan Francisco\t5\nNew York\tSan Francisco\t4\n", None, 5),
        ("""a'); DROP TABLE t; --,"b""c"\n1,2\n""", ["a'); DROP TABLE t; --", 'b"c'], 1),
    ],
)
def test_which_columns_are_read(load, arcs, text, columns, weight):
    chosen = {"edge_columns": columns} if columns else {}
    assert arcs(load(edges=("e.txt", text), directed=True, **chosen)) == {(0, 1): weight}


@pytest.mark.parametrize("text", ["1 2 5 1999\n", "a,b,c\n1,2,3\n"])
def test_unclear_columns_ask_for_the_flag(load, text):
    with pytest.raises(ValueError, match="--edge-columns"):
        load(edges=text)


def test_a_column_left_out_is_reported(load):
    assert any("left out 'year'" in note for note in load(edges="from,to,year\n1,2,3\n").notes)
