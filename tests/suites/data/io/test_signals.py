import numpy as np
import pytest

TABLE = "a,b,c,d,label\n0,0,8,4,cat\n1,2,4,2,dog\n2,4,0,0,cat\n"


def test_edges_name_the_columns(load, arcs):
    data = load(signals=TABLE, edges="from,to\nd,a\n", directed=True)
    assert (data.task, data.classes, data.shape) == ("signal", ("cat", "dog"), None)
    assert (arcs(data), data.graph.num_vertices) == ({(3, 0): 1}, 4)
    np.testing.assert_allclose(data.features[0], np.array([-1, -1, 1, 1]) * 1.5**0.5, rtol=1e-6)


def test_without_a_header_the_vertices_count_from_0(load, arcs):
    data = load(signals="7,1,2,4\n3,2,5,1\n", label="1", edges="2,0\n", directed=True)
    assert (arcs(data), data.classes) == ({(2, 0): 1}, ("3", "7"))


def test_a_graph_between_the_columns(load, arcs):
    assert set(arcs(load(signals=TABLE, neighbours=1))) == {(0, 1), (1, 0), (2, 3), (3, 2)}
    assert load(signals=TABLE).graph.num_arcs == 12


def test_pixels_share_one_scale_and_lie_on_a_grid(load, arcs):
    data = load(signals="id,p1,p2,p3,p4,p5,p6,label\nx,0,1,2,4,8,0,a\n", shape=[2, 3])
    assert data.shape == (2, 3)
    assert data.features.tolist() == [[0, 0.125, 0.25, 0.5, 1, 0]]
    assert {target for source, target in arcs(data) if source == 0} == {1, 3, 4}


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ({"shape": [2, 3]}, "2x3 is 6 pixels, but .* has 4 columns"),
        ({"neighbours": 4}, "--neighbours must be under 4"),
        ({"edges": "from,to\na,b\nb,label\n"}, "row 3: the id 'label' is not in the columns"),
        ({"signals": TABLE + "1,x,1,1,cat\n"}, "row 5: 'x' in column 'b' is not a number"),
        ({"signals": TABLE + "-,-,,,cat\n"}, "row 5: this sample has no values"),
        ({"signals": TABLE + "3,6,12,6,Total\n"}, "row 5: this is a row of totals"),
        ({"signals": "0,1,2,3\n5,6,7,1\n", "label": "4"}, "pass --header"),
        ({"signals": "a,a,label\n1,2,x\n", "edges": "from,to\na,a\n"}, "two columns called 'a'"),
    ],
)
def test_refusals(load, given, fault):
    with pytest.raises(ValueError, match=fault):
        load(**{"signals": TABLE, **given})
