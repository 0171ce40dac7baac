"""Values small enough to work out on paper: one channel, Θ = 1, no bias, attention vectors 0."""

import pytest
import torch
from torch.autograd import forward_ad

from tests.unified.cases import build, by_definition, directed, each_order, undirected
from unified import Graph, layers

EDGE = undirected([(0, 1)], 2)
LOOP = undirected([(0, 1), (0, 0)], 2)
ISOLATED = undirected([(0, 1)], 3)
TRIANGLE = undirected([(0, 1), (1, 2), (0, 2)], 3)

CASES = [
    ("direction", directed([(0, 1)], 2), "gcn", {}, [1, 1.7071]),
    ("loop", LOOP, "gcn", {}, [1.5, 1.5]),
    ("loop", LOOP, "gat", {"heads": 1}, [1.5, 1.5]),
    ("loop", LOOP, "chebnet", {"terms": 2}, [-1, 1]),
    ("loop", LOOP, "tagcn", {"hops": 1}, [2.9142, 2.7071]),
    ("weighted loop", undirected([(0, 1), (0, 0)], 2, [1, 3]), "gcn", {}, [1.4571, 1.3536]),
    ("isolated", ISOLATED, "gcn", {}, [1.5, 1.5, 4]),
    ("isolated", ISOLATED, "gat", {"heads": 1}, [1.5, 1.5, 4]),
    ("isolated", ISOLATED, "tagcn", {"hops": 1}, [3, 3, 4]),
    ("isolated", ISOLATED, "chebnet", {"terms": 3}, [0, 3, 0]),
    ("1 term", EDGE, "chebnet", {"terms": 1}, [1, 2]),
    ("2 terms", EDGE, "chebnet", {"terms": 2}, [-1, 1]),
    ("1 hop", EDGE, "tagcn", {"hops": 1}, [3, 3]),
    ("2 hops", EDGE, "tagcn", {"hops": 2}, [4, 5]),
    ("default bound", TRIANGLE, "chebnet", {"terms": 2}, [-2, -0.5, 2.5]),
    ("exact", TRIANGLE, "chebnet", {"terms": 2, "lambda_max": "exact"}, [-2.6667, -0.6667, 3.3333]),
    ("path", undirected([(0, 1), (1, 2)], 3), "gcn", {}, [1.3165, 2.7079, 2.8165]),
]


def unit_layer(name, graph, **options):
    layer, _ = build(name, graph, 1, 1, bias=False, **options)
    for parameter in layer.parameters():
        torch.nn.init.constant_(parameter, float(parameter is layer.weight))
    return layer


def assert_gives(layer, x, graph, expected):
    x, expected = (torch.tensor(values, dtype=torch.float64)[..., None] for values in (x, expected))
    torch.testing.assert_close(by_definition(layer, x, graph), expected, rtol=0, atol=5e-5)
    for _ in each_order(layer, x, graph):
        torch.testing.assert_close(layer(x, graph), expected, rtol=0, atol=5e-5)


@pytest.mark.parametrize(
    ("graph", "name", "options", "expected"),
    [pytest.param(*case, id=f"{label}-{case[1]}") for label, *case in CASES],
)
def test_small_case(graph, name, options, expected):
    layer = unit_layer(name, graph, **options)
    assert_gives(layer, [1, 2, 4][: graph.num_vertices], graph, expected)


def test_each_signal_of_a_batch_has_its_own_attention():
    layer = unit_layer("gat", EDGE, heads=1)
    torch.nn.init.ones_(layer.att_src)
    assert_gives(layer, [[1, 2], [3, 1]], EDGE, [[1.7311, 1.7311], [2.7616, 2.7616]])


def test_a_negative_weight_is_refused_with_its_edge():
    with pytest.raises(ValueError, match=r"edge 0 \(0 -> 1\) has weight -2"):
        Graph([[0, 1], [1, 0]], 2, [-2, -2])


def test_a_forward_derivative_without_a_graph_of_gradients():
    layer, x = layers.TAGCN(1, 1, hops=1), torch.randn(2, 1)
    torch.nn.init.ones_(layer.weight)
    with torch.no_grad(), forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.ones(2, 1))
        y = dual + layer(dual, Graph([[0, 1], [1, 0]], 2))
        assert forward_ad.unpack_dual(y).tangent.tolist() == [[3], [3]]
