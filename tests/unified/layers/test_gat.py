import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.unified.cases import assert_same, build, each_order, random_graph
from unified import Graph

GRAPH = random_graph(10, 25)


class Largest(TorchDispatchMode):
    """A mode that records the size of the largest tensor that any operator returns."""

    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        sizes = [leaf.numel() for leaf in tree_leaves(result) if torch.is_tensor(leaf)]
        self.size = max([self.size, *sizes])
        return result


@pytest.mark.parametrize("concat", [True, False])
def test_nothing_of_size_arcs_by_channels_is_made_on_the_way_forward_or_back(concat):
    graph = Graph.from_scipy(torch.ones(80, 80).numpy())
    layer, x = build("gat", graph, 16, 16, heads=2, concat=concat, dropout=0.5)
    for _ in each_order(layer, x.requires_grad_(), graph):
        with Largest() as largest:
            layer(x, graph).sum().backward()
        assert largest.size == graph.num_arcs * layer.heads


def test_the_zeros_of_concatenated_heads_are_not_parameters():
    layer, _ = build("gat", GRAPH, 3, 2, heads=4)
    assert layer.theta.shape == (8, 3, 4)
    assert torch.equal(layer.theta.any(1), torch.eye(4).repeat_interleave(2, 0).bool())
    assert sum(parameter.numel() for parameter in layer.parameters()) == 8 * 3 + 3 * 8


@pytest.mark.parametrize(("concat", "total"), [(True, 1.0), (False, 0.25)])
def test_rows_sum_to_one_or_to_a_share_of_it(concat, total):
    layer, x = build("gat", GRAPH, heads=4, concat=concat)
    assert_same(layer.materialize(x, GRAPH).sum(2), torch.full((4, 10), total).double())


def test_weights_are_ignored():
    layer, x = build("gat", GRAPH)
    assert torch.equal(layer(x, GRAPH), layer(x, Graph(GRAPH.edge_index, 10)))


@pytest.mark.parametrize("option", ["dropout", "feature_dropout"])
def test_dropout_is_unbiased_and_acts_in_training_only(option):
    layer, x = build("gat", GRAPH, **{option: 0.5})
    expected = layer.eval()(x, GRAPH)
    assert torch.equal(layer(x, GRAPH), expected)
    draws = layer.train()(x.expand(2000, -1, -1), GRAPH)
    assert draws.std(0).min() > 0
    assert ((draws.mean(0) - expected).abs() < 5 * draws.std(0) / 2000**0.5).all()


def test_materialize_leaves_dropout_out_however_it_is_asked():
    layer, x = build("gat", GRAPH, dropout=0.5)
    s = layer.materialize(x, GRAPH)
    assert_same(layer.materialize(x, GRAPH, sparse=True).to_dense(), s)
    assert_same(layer.materialize(x, GRAPH, slices=[1]), s[1:])
    assert layer.training
