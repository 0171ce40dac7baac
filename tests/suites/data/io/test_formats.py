"""Parquet, Matrix Market, GraphML, GEXF, GML and Pajek."""

import io

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

BANNER = "%%MatrixMarket matrix coordinate real general\n% note\n"
GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="c" for="node" attr.name="sick" attr.type="boolean"/>
<key id="w" for="edge" attr.name="weight" attr.type="double"><default>2</default></key>
<graph edgedefault="directed">
<node id="007"><data key="c">true</data></node>
<node id="7"><data key="c">false</data></node>
<node id="NA"/>
<edge source="007" target="7"/>
<edge source="7" target="NA"><data key="w">5</data></edge>
</graph></graphml>"""


def parquet(name, **columns):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return name, buffer.getvalue()


def test_parquet(load, arcs):
    large = 9007199254740993
    nodes = {"id": ["2", "007", "7", str(large)], "vector": [[0, 1], [1, 1], [1, 0], [0, 0]]}
    data = load(
        edges=parquet("year=[1]'s/e*.parquet", src=[large, 2], dst=[2.0, 7], weight=[0.5, None]),
        nodes=parquet("year=[1]'s/n.PARQUET", **nodes, **{'it\'s "y"': [1, 2, None, 2]}),
        label='it\'s "y"',
        directed=True,
    )
    assert arcs(data) == {(3, 0): 0.5, (0, 2): 1}
    assert data.features.tolist() == [[0, 1], [1, 1], [1, 0], [0, 0]]
    assert (data.classes, data.labels.tolist()) == (("1", "2"), [0, 1, -1, 1])


def test_parquet_lists_of_ids_and_of_labels(load):
    nodes = parquet(
        "n.parquet",
        id=[0, 1],
        words=[[4, 17], [4]],
        label=[["a", "b"], ["b"]],
        place=[{"x": 1}, {"x": 2}],
    )
    data = load(edges="from,to\n0,1\n", nodes=nodes)
    assert data.features.toarray().tolist() == [[1, 1], [1, 0]]
    assert (data.classes, data.labels.tolist()) == (("a", "b"), [[1, 1], [0, 1]])


@pytest.mark.parametrize(
    ("columns", "fault"),
    [
        ({"src": [1, 2], "dst": [2, 3], "w": [1, -1]}, "row 2: '-1' in column 'w'"),
        ({"src": [1, 2], "dst": [2, None]}, "row 2: an empty cell"),
        ({"src": [], "dst": []}, "has no rows"),
        (None, "can't be read as Parquet"),
    ],
)
def test_bad_parquet(load, columns, fault):
    with pytest.raises(ValueError, match=fault):
        load(edges=parquet("e.parquet", **columns) if columns else ("e.parquet", "1,2\n"))


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("layout", [np.asarray, sp.coo_array])
def test_matrix_market_as_scipy_writes_it(load, tmp_path, layout, symmetry):
    matrix = np.array([[2, 0, 0, 0], [0.5, 0, 0, 0], [0, 3, 0, 0], [0, 0, 0, 0]])
    matrix = np.maximum(matrix, matrix.T) if symmetry == "symmetric" else matrix
    scipy.io.mmwrite(tmp_path / "a.mtx", layout(matrix), symmetry=symmetry)
    data = load(edges=tmp_path / "a.mtx", directed=True)
    assert data.graph.dense().T.tolist() == matrix.tolist()


def test_matrix_market_by_hand(load, arcs):
    text = BANNER + "3 3 2\r\n1 2 1,5\r\n\r\n% more\n 2  3 2 "
    assert arcs(load(edges=("a.mtx", text), directed=True)) == {(0, 1): 1.5, (1, 2): 2}


@pytest.mark.parametrize(("ids", "arc"), [("321", (2, 1)), ("210", (2, 1)), ("zyx", (0, 1))])
def test_matrix_market_with_a_node_table(load, arcs, ids, arc):
    nodes = "id,label\n" + "".join(f"{name},a\n" for name in ids)
    data = load(edges=("a.mtx", BANNER + "3 3 1\n1 2 1\n"), nodes=nodes, directed=True)
    assert list(arcs(data)) == [arc]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (BANNER + "3 3 2\n1 2 1\n", "Truncated file"),
        (BANNER + "3 3 2\n1 2 1\n\n0 2 1\n", "Line 6: Row index out of bounds"),
        (BANNER + "3 3 1\n1 2 -1\n", r"entry \[0, 1\], counted from 0, is -1"),
        (BANNER + "3 3 1\n1 2 2x\n", "row 4: '2x'"),
        (BANNER + "3 4 1\n1 2 1\n", "must be square"),
        (BANNER + "99999999999 99999999999 0\n", "over 10,000,000 vertices"),
        (BANNER + "9 9 99999999999\n", "over 130,000,000 edges"),
        (BANNER.replace("real", "complex") + "1 1 0\n", "its weights are complex"),
    ],
)
def test_bad_matrix_market(load, text, fault):
    with pytest.raises(ValueError, match=fault):
        load(edges=("a.mtx", text))


@pytest.mark.parametrize(
    ("name", "write"),
    [("g.xml", nx.write_graphml), ("g.gml", nx.write_gml), ("g.gexf", nx.write_gexf)],
)
@pytest.mark.needs("igraph")
def test_a_directed_multigraph_as_networkx_writes_it(load, arcs, tmp_path, name, write):
    graph = nx.MultiDiGraph()
    for vertex, team, age in (("5", "Zoë & co", 1), ("3", 'the "B"', 3.0), ("4", "Zoë & co", 2)):
        graph.add_node(vertex, team=team, age=age)
    graph.add_weighted_edges_from([("5", "3", 2), ("5", "3", 4.5), ("3", "5", 1)])
    graph.add_edge("3", "4")
    write(graph, tmp_path / name)
    data = load(graph=tmp_path / name, label="team")
    assert arcs(data) == {(0, 1): 6.5, (1, 0): 1, (1, 2): 1}
    both_ways = {(0, 1): 6.5, (1, 0): 6.5, (1, 2): 1, (2, 1): 1}
    assert arcs(load(graph=tmp_path / name, undirected=True)) == both_ways
    assert arcs(load(graph=tmp_path / name, task="link")) == both_ways
    assert [data.classes[i] for i in data.labels] == ["Zoë & co", 'the "B"', "Zoë & co"]
    np.testing.assert_allclose(data.features, [[-(1.5**0.5)], [1.5**0.5], [0]], rtol=1e-6)
    joined = load(graph=tmp_path / name, nodes="id,label\n3,a\n4,b\n5,a\n", directed=True)
    assert arcs(joined) == {(2, 0): 6.5, (0, 2): 1, (0, 1): 1}


def test_graphml_defaults_and_gaps(load, arcs):
    data = load(graph=GRAPHML, label="sick", directed=True)
    assert arcs(data) == {(0, 1): 2, (1, 2): 5}
    assert (data.classes, data.labels.tolist()) == (("false", "true"), [1, 0, -1])


def test_parallel_edges_of_an_undirected_file_add_up_whichever_end_comes_first(load, arcs):
    text = GRAPHML.replace('"directed"', '"undirected"').replace('target="NA"', 'target="007"')
    assert arcs(load(graph=text)) == {(0, 1): 7, (1, 0): 7}


def test_an_undirected_edge_of_a_directed_file_goes_both_ways(load, arcs):
    data = load(graph=GRAPHML.replace('target="7"', 'target="7" directed="false"'))
    assert arcs(data) == {(0, 1): 2, (1, 0): 2, (1, 2): 5}


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('target="NA"', 'target="x"', "an edge ends at 'x', and no node has that id"),
        (">5<", ">-5<", "edge 2: '-5' in column 'weight'"),
        ('id="NA"', 'id="7"', "the id '7' is empty, or is that of two nodes"),
        ("</graph>", "</graph><graph/>", "not GraphML with one graph"),
        ("</graphml>", "", "can't be read as GraphML"),
        ("graphml", "html", "is not GraphML"),
    ],
)
def test_bad_graphml(load, old, new, fault):
    with pytest.raises(ValueError, match=fault):
        load(graph=GRAPHML.replace(old, new))


@pytest.mark.needs("igraph")
def test_gml_with_repeats_that_it_does_not_declare(load, arcs):
    nodes = 'node [ id 4 value "a" graphics [ x 1 ] ] node [ id 9 value "b" ]'
    edge = "edge [ source 4 target 9 value {} ]"
    data = load(graph=("g.gml", f"graph [ {nodes} {edge.format(2)} {edge.format(3)} ]"))
    assert (arcs(data), data.classes) == ({(0, 1): 5, (1, 0): 5}, ())
    with pytest.raises(ValueError, match="edge 2: '-3' in column 'value'"):
        load(graph=("g.gml", f"graph [ {nodes} {edge.format(2)} {edge.format(-3)} ]"))
    with pytest.raises(ValueError, match=r"can't be read as GML: .*line 2"):
        load(graph=("g.gml", f"graph [ {nodes}\nedge [ source 4 target 5 ] ]"))


GEXF = """<gexf xmlns="http://gexf.net/1.3" xmlns:viz="http://gexf.net/1.3/viz">
<graph defaultedgetype="undirected">
<attributes class="node"><attribute id="t" title="team"><default>red</default></attribute>
</attributes>
<attributes class="edge"><attribute id="t" title="km"/></attributes>
<nodes><node id="0" label="ann"><viz:size value="3"/></node>
<node id="1" label="bob"><attvalues><attvalue for="t" value="blue"/></attvalues></node>
<node id="2" label="cid"/></nodes>
<edges><edge source="2" target="1" weight="2.5"><attvalues><attvalue for="t" value="20"/>
</attvalues></edge>
<edge source="0" target="1"><attvalues><attvalue for="t" value="10"/></attvalues></edge></edges>
</graph></gexf>"""
PAJEK = """% made by hand
*Vertices 4
1 "ann lee" 0.1 0.2 0.5 ic Red
2 "bob"

3 cid
4 dee
*Arcs :1 "likes"
3 2 2.5

*Arcs :2 "knows"
1 2
*Edges
"""


def test_gexf_as_gephi_writes_it(load, arcs):
    data = load(graph=("g.gexf", GEXF), label="team", edge_features=["km"])
    assert arcs(data) == {(0, 1): 1, (1, 0): 1, (1, 2): 2.5, (2, 1): 2.5}
    assert data.measurements.edge_attr[:, 0].tolist() == [10, 10, 20, 20]
    assert ([data.classes[i] for i in data.labels], data.structural) == (
        ["red", "blue", "red"],
        True,
    )
    joined = load(graph=("g.gexf", GEXF), nodes="id,label\nbob,a\nann,b\ncid,a\n", directed=True)
    assert arcs(joined) == {(1, 0): 1, (2, 0): 2.5}


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('source="0"', 'source="x"', "an edge ends at 'x'"),
        ('id="2"', 'id="1"', "the id '1' is empty, or is that of two"),
        ("2.5", "-1", "edge 2: '-1' in column 'weight'"),
        ("</graph>", "</graph><graph/>", "not GEXF with one graph"),
        ("</gexf>", "", "can't be read as GEXF"),
    ],
)
def test_bad_gexf(load, old, new, fault):
    with pytest.raises(ValueError, match=fault):
        load(graph=("g.gexf", GEXF.replace(old, new)))


@pytest.mark.needs("igraph")
@pytest.mark.parametrize("ids", [["dee", "cid", "bob", "ann lee"], "4321"])
def test_pajek_by_hand(load, arcs, ids):
    nodes = "id,label\n" + "".join(f"{name},a\n" for name in ids)
    data = load(graph=("g.net", PAJEK), nodes=nodes, directed=True)
    assert (arcs(data), data.structural) == ({(1, 2): 2.5, (3, 2): 1}, True)
    mixed = load(graph=("g.net", PAJEK + "3 4\n"))
    assert arcs(mixed) == {(2, 1): 2.5, (0, 1): 1, (2, 3): 1, (3, 2): 1}


@pytest.mark.needs("igraph")
def test_pajek_as_networkx_writes_it(load, arcs, tmp_path):
    graph = nx.Graph([("Zoë B", "b", {"weight": 2.0})])
    nx.set_node_attributes(graph, {"Zoë B": "red team", "b": "blue"}, "team")
    nx.write_pajek(graph, tmp_path / "g.net")
    data = load(graph=tmp_path / "g.net", label="team")
    assert (arcs(data), list(data.ids)) == ({(0, 1): 2, (1, 0): 2}, ["Zoë B", "b"])
    assert ([data.classes[i] for i in data.labels], data.structural) == (["red team", "blue"], True)


@pytest.mark.needs("igraph")
@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (PAJEK + "1 9\n", r"Invalid vertex ID \(9\)"),
        (PAJEK + "1 2 heavy\n", "can't be read as Pajek: .*line 1[45]"),
        (PAJEK + "1 2 -1\n", "edge 3: '-1' in column 'weight'"),
        (PAJEK + PAJEK, "more than one graph"),
        ("*Vertices 99999999999\n", "over 10,000,000 vertices"),
        ("", "can't be read as Pajek"),
    ],
)
def test_bad_pajek(load, text, fault):
    with pytest.raises(ValueError, match=fault):
        load(graph=("g.net", text))
