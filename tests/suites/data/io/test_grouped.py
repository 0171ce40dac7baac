"""Many graphs in tables with a graph id."""

import numpy as np
import pytest

EDGES = "mol,source,target,km\nq,1,0,30\np,2,1,20\np,0,1,10\n"
NODES = "mol,id,on,label\np,0,1,x\nq,0,0,y\np,1,0,x\nq,1,1,y\np,2,1,x\nr,0,0,x\n"
GLOBAL_EDGES = "source,target,km\nd,b,30\ne,c,20\na,c,10\n"
GLOBAL_NODES = "id,mol,on,label\na,p,1,x\nb,q,0,y\nc,p,0,\nd,q,1,y\ne,p,1,x\nf,r,0,x\n"


def check(data):
    assert (data.task, list(data.ids), data.parts.tolist()) == (
        "graph",
        [*"pqr"],
        [0, 0, 0, 1, 1, 2],
    )
    assert data.graph.edge_index.tolist() == [[0, 1, 1, 2, 3, 4], [1, 0, 2, 1, 4, 3]]
    assert data.measurements.edge_attr[:, 0].tolist() == [10, 10, 20, 20, 30, 30]
    assert data.features[:, 0].tolist() == [1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize(("edges", "nodes"), [(EDGES, NODES), (GLOBAL_EDGES, GLOBAL_NODES)])
def test_ids_restart_or_are_global(load, edges, nodes):
    data = load(edges=edges, nodes=nodes, graph_id="Mol", edge_features=["km"])
    check(data)
    assert (data.classes, data.labels.tolist(), data.features.shape) == (
        ("x", "y"),
        [0, 1, 0],
        (6, 1),
    )


def test_a_third_table_has_the_labels_and_the_split(load, noted):
    graphs = "mol,energy,split,size\np,1.5,train,3\nq,2.5,val,2\nr,-1,test,1\n"
    data = load(
        edges=EDGES,
        nodes=NODES,
        graph_id="mol",
        edge_features=["km"],
        graph_labels=graphs,
        label="energy",
    )
    check(data)
    assert (data.target, data.labels.tolist()) == ("numbers", [[1.5], [2.5], [-1]])
    assert [part.tolist() for part in data.split(0)] == [[0], [1], [2]]
    assert data.features.shape == (6, 3)  # here `label` is the vertex's own
    assert noted(data, "column_left_out", "size")


def test_edges_and_labels_alone(load, noted):
    data = load(edges="1 0 1\n2 0 1\n2 1 2\n", graph_id="1", graph_labels="2 a\n1.0 b\n3 a\n")
    assert (data.parts.tolist(), data.labels.tolist()) == ([0, 0, 0, 1, 1], [0, 1, 0])
    assert data.features[:, 0].tolist() == [1, 2, 1, 1, 1]
    assert noted(data, "empty_graphs").text.startswith("1 ")


def test_a_split_and_numbers_in_the_vertex_table(load):
    nodes = "g;id;y;split\n1;a;0,5;train\n1;b;;\n2;a;1,5;test\n3;a;NA;train\n4;a;2;val\n"
    data = load(edges="g,from,to\n1,a,b\n", nodes=nodes, graph_id="g", label="y")
    np.testing.assert_array_equal(data.labels[:, 0], [0.5, 1.5, np.nan, 2])
    assert [part.tolist() for part in data.split(0)] == [[0], [3], [1]]


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ({"nodes": NODES.replace("2,1,x", "2,1,y")}, "row 6: 'y' in column 'label' is not what"),
        ({"nodes": NODES + "q,1,0,y\n"}, "row 8: '1' in column 'id' comes twice in its graph"),
        ({"nodes": NODES + ",1,0,y\n"}, "row 8: an empty cell in column 'mol'"),
        ({"edges": EDGES + "q,0,2,5\n"}, "row 5: .* has no id '2' in the graph 'q'"),
        ({"edges": EDGES + "q,0,9,5\n"}, "row 5: .* has no id '9' in the graph 'q'"),
        ({"edges": EDGES + "z,0,1,5\n"}, "row 5: .* has no id '0' in the graph 'z'"),
        ({"edges": "source,target\n0,1\n"}, "is in two graphs, so .* needs the column 'mol'"),
        ({"edges": GLOBAL_EDGES + "a,b,1\n", "nodes": GLOBAL_NODES}, "row 5: this edge joins two"),
        ({"graph_id": "molecule"}, "--graph-id: .* has no column 'molecule'"),
        ({"graph_labels": "mol,label\np,a\nq,b\n"}, "has no row for the graph 'r'"),
        ({"graph_labels": "mol,label\np,a\np,b\n"}, "row 3: 'p' .* second row"),
        ({"nodes": None}, "give --nodes or --graph-labels"),
        ({"edges": ("e.mtx", "")}, "--graph-id does not go with it"),
    ],
)
def test_refusals(load, given, fault):
    given = {"edges": EDGES, "nodes": NODES, "graph_id": "mol"} | given
    with pytest.raises(ValueError, match=fault):
        load(**{key: value for key, value in given.items() if value})
