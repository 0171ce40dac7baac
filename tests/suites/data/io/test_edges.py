import numpy as np
import pandas as pd
import pytest
import torch

from suites.data.dataset import NO_LABEL, arc_types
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


def test_a_repeat_is_one_edge(load, noted):
    data = load(edges=("e.txt", "0 1\n0 1\n1 2\n"))
    layer = layers.GCN(1, 1, bias=False)
    torch.nn.init.ones_(layer.theta)
    y = layer(torch.tensor([[1.0], [2.0], [4.0]]), data.graph)
    assert y.flatten().tolist() == pytest.approx([1.3165, 2.7079, 2.8165], abs=1e-4)
    assert " 1 " in noted(data, "repeated_edges").text


def test_the_weights_of_a_repeated_arc_add_up_and_a_missing_one_is_1(load, arcs):
    edges = ("e.txt", "0 1\n0 1\n1 2 5\n1 2 5\n1 2 5\n2 3 4\n3 2 4\n3 3 2\n")
    once = {(0, 1): 1, (1, 2): 15, (2, 3): 4, (3, 3): 2}
    assert arcs(load(edges=edges)) == once | {pair[::-1]: weight for pair, weight in once.items()}
    assert arcs(load(edges=edges, directed=True)) == once | {(3, 2): 4}


def test_two_weights_for_one_edge_are_asked_about(answers, arcs):
    directed, undirected = answers(edges="from,to,weight\na,b,1\nb,a,9\n")
    assert (arcs(directed), arcs(undirected)) == ({(0, 1): 1, (1, 0): 9}, {(0, 1): 9, (1, 0): 9})


@pytest.mark.parametrize("header", ["source,target,label\n", "user,friend,y\n", ""])
@pytest.mark.parametrize("marks", [("1", "0"), ("True", "False"), ("yes", "no"), ("1", "-1")])
def test_a_column_of_0_and_1_is_asked_about(answers, arcs, header, marks):
    rows = "1,2,{0}\n2,3,{1}\n3,4,{0}\n1,5,{1}\n".format(*marks)
    marked, all_rows = answers(edges=header + rows, directed=True)
    assert (arcs(marked), marked.graph.num_vertices) == ({(0, 1): 1, (2, 3): 1}, 5)
    assert list(arcs(all_rows).values()) == [1] * 4


@pytest.mark.parametrize("times", [(1700000000, 1700000500), (20240131, 20240201), (1999, 2004)])
def test_a_third_column_of_times_is_asked_about(answers, arcs, times):
    plain, weighted = answers(edges="1 2 {}\n2 3 {}\n".format(*times), directed=True)
    assert (list(arcs(plain).values()), tuple(arcs(weighted).values())) == ([1, 1], times)


RATINGS = [(user, item) for user in range(1, 13) for item in range(1, 31) if (user + item) % 3]


@pytest.mark.parametrize("header", ["user_id,item_id\n", "uid,iid\n", "a,b\n", ""])
def test_two_sides_that_both_count_from_1_are_asked_about(answers, header):
    two_sided, one_sided = answers(
        edges=header + "".join(f"{user},{item}\n" for user, item in RATINGS)
    )
    assert (two_sided.graph.num_vertices, two_sided.graph.num_arcs) == (42, 2 * len(RATINGS))
    assert one_sided.graph.num_vertices == 30


def test_a_file_that_says_what_it_is_needs_no_flag(load):
    rows = "".join(f"{user} {item}\n" for user, item in RATINGS)
    assert load(edges=("out.ml", "% bip unweighted\n% 240 12 30\n" + rows)).graph.num_vertices == 42
    assert load(edges=("out.ml", "% asym unweighted\n1 2\n2 3\n")).graph.num_arcs == 2
    gephi = "Source,Target,Type,Id,Weight\n1,2,Directed,0,1\n2,1,Directed,1,9\n"
    assert load(edges=gephi).graph.weight.tolist() == [1, 9]
    assert load(edges="user,item\nu1,i1\nu2,i1\n").graph.num_vertices == 3
    assert load(edges="user_id,friend_id\n1,2\n2,3\n").graph.num_vertices == 3
    assert load(edges="user_id_1,user_id_2\n1,2\n2,3\n").graph.num_vertices == 3
    assert load(edges=gephi + "2,3,Undirected,2,4\n").graph.weight.tolist() == [1, 9, 4, 4]
    assert load(edges=("out.t", "% sym posweighted\n1 2 5 1700000000\n")).graph.weight[0] == 5
    assert load(edges="citing,cited\n1,2\n2,3\n").graph.num_vertices == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.csv", "head,relation,tail\na,likes,b\na,knows,b\nb,knows,c\n"),
        ("e.csv", "source,target,edge_type\na,b,likes\na,b,knows\nb,c,knows\n"),
        ("train.txt", "a\tlikes\tb\na\tknows\tb\nb\tknows\tc\n"),
        ("train.txt", "7 likes 8\n7 knows 8\n8 knows 9\n"),
        ("train.txt", "a b likes\na b knows\nb c knows\n"),
        ("e.csv", "h,r,t\na,likes,b\na,knows,b\nb,knows,c\n"),
        ("e.sif", "a likes b\na knows b\nb knows c\n"),
    ],
)
def test_triples_are_typed_edges(load, name, text):
    data = load(edges=(name, text), directed=True)
    assert data.graph.edge_index.tolist() == [[0, 1], [1, 2]]
    assert data.schema.edge_columns[0].values == ["knows", "likes"]
    assert (data.edge_attr.tolist(), arc_types(data.edge_attr)) == ([[0.5, 0.5], [1, 0]], 2)


def test_types_stay_beside_other_flags_and_an_empty_cell_is_one(load):
    edges = "head,relation,tail,km\na,road,b,1\nb,,c,3\n"
    data = load(edges=edges, edge_features=["km"], edge_columns=["head", "tail"], directed=True)
    assert data.edge_attr.tolist() == [[-1, 0, 1], [1, 1, 0]]


def test_triples_in_an_unclear_order_and_dates_are_asked_about(answers):
    middle, last = answers(edges="ann,book,buys\nbob,pen,sells\nann,pen,buys\n", header=["none"])
    assert (set(middle.ids), set(last.ids)) == (
        {"ann", "bob", "buys", "sells"},
        {"ann", "bob", "book", "pen"},
    )
    (plain,) = answers(edges="5,1,2020-01-01\n1,2,2020-01-02\n")
    assert (plain.edge_attr, plain.graph.num_arcs) == (None, 4)


def test_networkxs_adjacency_list(load):
    assert (
        load(edges=("g.adjlist", "#make.py a\n# GMT Wed\n# \n0 1 2\n1\n2\n")).graph.num_vertices
        == 3
    )


@pytest.mark.parametrize(
    "text",
    [
        '"","V1","V2","V3"\n"1",0,1,0\n"2",1,0,2\n"3",0,2,0\n',
        "a,0,1,0\nb,1,0,2\nc,0,2,0\n",
        "0,0,1,0\n1,1,0,2\n2,0,2,0\n",
        ",c,b,a\na,0,1,0\nb,2,0,1\nc,0,2,0\n",
    ],
    ids=["R", "names", "numbers", "another order"],
)
def test_a_matrix_with_names_for_its_rows(load, text):
    assert load(edges=text, adjacency=True).graph.dense().tolist() == [
        [0, 1, 0],
        [1, 0, 2],
        [0, 2, 0],
    ]


def test_sif_with_several_targets_and_a_lone_vertex(load):
    data = load(edges=("e.sif", "gene a\tpp\tb\tc\nlone\nc\tpd\tb\n"))
    assert (list(data.ids), data.graph.num_arcs) == (["b", "c", "lone", "gene a"], 6)


def test_a_symmetric_matrix_is_not_its_own_header(load):
    distances = abs(np.subtract.outer([0, 1, 3, 7, 15], [0, 1, 3, 7, 15]))
    data = load(edges=pd.DataFrame(distances).to_csv(header=False, index=False), adjacency=True)
    assert data.graph.dense().tolist() == distances.tolist()


@pytest.mark.parametrize("weights", [1, 0.5])
@pytest.mark.parametrize(("header", "index"), [(False, False), (True, False), (True, True)])
def test_a_square_matrix_as_csv(load, weights, header, index):
    matrix = weights * (np.roll(np.eye(8, dtype=int), 1, 0) + np.roll(np.eye(8, dtype=int), -1, 0))
    text = pd.DataFrame(matrix, [*"abcdefgh"], [*"abcdefgh"]).to_csv(header=header, index=index)
    if not index:
        with pytest.raises(ValueError, match="--adjacency"):
            load(edges=text)
    data = load(edges=text, **{} if index else {"adjacency": True})
    assert data.graph.dense().tolist() == matrix.tolist()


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
        ("New York\tSan Francisco\t5\nNew York\tSan Francisco\t4\n", None, 9),
        ("""a'); DROP TABLE t; --,"b""c"\n1,2\n""", ["a'); DROP TABLE t; --", 'b"c'], 1),
    ],
)
def test_which_columns_are_read(load, arcs, text, columns, weight):
    chosen = {"edge_columns": columns} if columns else {}
    assert arcs(load(edges=("e.txt", text), directed=True, **chosen)) == {(0, 1): weight}


@pytest.mark.parametrize("text", ["1 2 5 1999\n", "a,b,c\n1,2,5\n"])
def test_unclear_columns_ask_for_the_flag(answers, arcs, text):
    plain, weighted, *_ = answers(edges=text, directed=True)
    assert (arcs(plain), arcs(weighted)) == ({(0, 1): 1}, {(0, 1): 5})


def test_a_column_left_out_is_reported(load, noted):
    assert noted(load(edges="from,to,year\n1,2,3\n"), "edge_columns_left_out", "year")
