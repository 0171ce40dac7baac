import pickle

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.autograd import forward_ad
from torch_geometric.data import Data

from tests.unified.cases import KINDS, assert_same, build, needs_cuda, needs_torch_sparse
from unified import Graph, Sparse, laplacian, to_pyg, verify
from unified.operators import normalised_adjacency

# The arcs 0 → 1 of weight 2 and 1 → 1 of weight 3, and a vertex alone, as [target, source].
A = torch.tensor([[0, 0, 0], [2, 3, 0], [0, 0, 0]], dtype=torch.float64)
ARCS, WEIGHTS = torch.tensor([[0, 1], [1, 1]]), torch.tensor([2.0, 3.0])


def test_arcs_are_merged_and_sorted_and_keep_their_direction():
    graph = Graph([[2, 0, 1, 0], [0, 1, 1, 1]], 4, [1, 2, 0, 3])
    assert graph.edge_index.tolist() == [[0, 1, 2], [1, 1, 0]]
    assert graph.weight.tolist() == [5, 0, 1]
    assert (graph.num_vertices, graph.num_arcs, graph.is_undirected) == (4, 3, False)


def test_nothing_written_outside_reaches_the_graph():
    arcs, weights = ARCS.int(), WEIGHTS.double()
    graph = Graph(arcs, 3, weights)
    for tensor in (arcs, weights.data, graph.edge_index, graph.weight, graph.dense()):
        tensor.zero_()
    graph.adjacency().data[:] = 0
    graph.adjacency(weighted=False)
    assert torch.equal(graph.dense(), A)
    with pytest.raises(AttributeError):
        graph.weight = WEIGHTS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 1], [1, 3]], 3), r"edge 1 \(1 -> 3\) is out of range"),
        (([[-1], [0]], 3), r"edge 0 \(-1 -> 0\) is out of range"),
        (([[0], [2**32]], 3), "out of range"),
        ((ARCS, 3, [1, np.nan]), r"edge 1 \(1 -> 1\) has weight nan"),
        ((ARCS, 3, [np.inf, 1]), r"edge 0 \(0 -> 1\) has weight inf"),
        (([[0, 0], [1, 1]], 3, [2, -1]), "weight -1"),
        ((ARCS, 3, [1j, 1]), "real numbers"),
        ((ARCS, 3, [1e308, 1e308]), "overflows"),
        ((ARCS, 3, [1]), r"shape \[2\]"),
        (([[0, 1]], 3), r"shape \[2, arcs\]"),
        ((ARCS.float(), 3), "integers"),
        ((ARCS, 0), "num_vertices"),
        ((ARCS, 3.0), "num_vertices"),
        ((ARCS, 2**31), "is over"),
        ((ARCS, np.int32(2**31 - 1)), "is over"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_arcs_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Graph(*arguments)


def digraph():
    graph = nx.MultiDiGraph([("b", "a"), ("b", "a"), ("a", "a", {"weight": 3})])
    graph.add_node("alone")
    return graph


@pytest.mark.filterwarnings("ignore:Sparse CS. tensor support")
@pytest.mark.parametrize(
    "make",
    [
        lambda: Graph(ARCS.numpy(), np.int64(3), WEIGHTS.bfloat16()),
        lambda: Graph.from_scipy(sp.csr_matrix(A.T.numpy())),
        lambda: Graph.from_scipy(sp.lil_array(A.numpy()), rows="targets"),
        lambda: Graph.from_sparse(A.to_sparse()),
        lambda: Graph.from_sparse(A.to_sparse_csr()),
        lambda: Graph.from_sparse(A.half().to_sparse()),
        lambda: Graph.from_sparse(A.T.to_sparse_csc(), rows="sources"),
        lambda: Graph.from_networkx(digraph()),
        lambda: Graph.from_pyg(Data(edge_index=ARCS, edge_weight=WEIGHTS, num_nodes=3)),
        lambda: Graph.from_pyg(Data(adj_t=A.to_sparse_csr())),
    ],
)
def test_every_source_gives_the_same_graph(make):
    assert torch.equal(make().dense(), A)
    assert make().fingerprint == Graph(ARCS, 3, WEIGHTS).fingerprint


@needs_torch_sparse
def test_from_torch_sparse():
    from torch_sparse import SparseTensor

    adjacency = SparseTensor(row=ARCS[1], col=ARCS[0], value=WEIGHTS, sparse_sizes=(3, 3))
    assert torch.equal(Graph.from_sparse(adjacency).dense(), A)
    assert torch.equal(Graph.from_pyg(Data(adj_t=adjacency)).dense(), A)
    assert torch.equal(Graph.from_sparse(adjacency.set_value(None)).dense(), A.sign())


def test_an_undirected_networkx_loop_counts_once():
    graph = nx.Graph([(0, 1, {"weight": 2}), (1, 1, {"weight": 3})])
    assert Graph.from_networkx(graph).dense().tolist() == [[0, 2], [2, 3]]
    assert Graph.from_networkx(graph, weight=None).dense().tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Graph.from_scipy(np.ones((2, 3))), "square"),
        (lambda: Graph.from_scipy(np.ones((2, 2)), rows="columns"), "rows"),
        (lambda: Graph.from_sparse(sp.eye_array(2)), "torch"),
        (lambda: Graph.from_pyg(Data(x=A)), "neither"),
        (lambda: Graph.grid(0, 2), "positive"),
        (lambda: Graph.grid(2, 2, neighbours=6), "4 or 8"),
        (lambda: Graph.knn(A, 3), "k < points"),
        (lambda: KINDS["star"].subgraph([0, 0]), "distinct"),
        (lambda: KINDS["star"].subgraph([0, 4]), "0 to 3"),
        (lambda: KINDS["star"].subgraph([-1]), "0 to 3"),
    ],
)
def test_a_bad_source_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(("neighbours", "reach"), [(4, 1.1), (8, 1.5)])
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 2), (3, 5)])
def test_grid(shape, neighbours, reach):
    pixels = torch.cartesian_prod(*map(torch.arange, shape)).double()
    near = (torch.cdist(pixels, pixels) < reach).double().fill_diagonal_(0)
    graph = Graph.grid(*shape, neighbours=neighbours)
    assert torch.equal(graph.dense(), near)
    assert graph.num_arcs == near.sum()


def test_nearest_neighbours_have_gaussian_weights_both_ways():
    points = torch.randn(20, 3).double()
    distance = torch.cdist(points, points).fill_diagonal_(torch.inf)
    kth = distance.kthvalue(4).values
    chosen = distance <= kth[:, None]
    expected = (chosen | chosen.T) * torch.exp(-((distance / kth.mean()) ** 2))
    for table in (points, sp.csr_array(points.numpy())):
        assert_same(Graph.knn(table, 4).dense(), expected)
        assert Graph.knn(table, 4).is_undirected


def test_identical_points_are_neighbours_of_weight_one():
    assert Graph.knn(np.zeros((3, 2)), 2).weight.tolist() == [1] * 6


def test_a_subgraph_is_numbered_in_the_order_given():
    graph = Graph(ARCS, 3, WEIGHTS)
    assert graph.subgraph([1, 0]).dense().tolist() == [[3, 2], [0, 0]]
    assert graph.subgraph(torch.tensor([False, True, True])).dense().tolist() == [[3, 0], [0, 0]]


def test_the_fingerprint_sees_size_direction_and_weight():
    graphs = Graph(ARCS, 3), Graph(ARCS, 4), Graph(ARCS.flip(0), 3), Graph(ARCS, 3, WEIGHTS)
    assert len({graph.fingerprint for graph in graphs}) == 4


def test_operators_are_kept_with_32_bit_indices_and_their_transpose_and_are_not_pickled():
    graph, x = Graph(ARCS, 3, WEIGHTS), torch.ones(3)
    size = len(pickle.dumps(graph))
    operator = graph.operator(normalised_adjacency, True, like=x)
    assert graph.to("cpu").operator(normalised_adjacency, True, like=x) is operator
    assert graph.operator(normalised_adjacency, True, like=x.double()).dtype == torch.float64
    assert {part.dtype for part in (*operator.rows, *operator.columns)} == {torch.int32}
    transpose = Sparse(operator.transposed_values, operator.columns, operator.rows)
    assert torch.equal(transpose.to_dense(), operator.to_dense().T)
    assert len(pickle.dumps(graph)) == size
    assert torch.equal(pickle.loads(pickle.dumps(graph)).dense(), A)


@pytest.mark.parametrize("weight", [None, WEIGHTS])
def test_equal_graphs_have_equal_pickles(weight):
    first, second = Graph(ARCS, 3, weight), Graph(ARCS, 3, weight)
    assert pickle.dumps(first) == pickle.dumps(second)
    assert pickle.loads(pickle.dumps(first)).fingerprint == second.fingerprint


def test_a_graph_that_is_made_in_inference_mode_can_be_trained_on():
    with torch.inference_mode():
        graph = Graph(ARCS, 3, WEIGHTS)
    layer, x = build("gcn", graph)
    layer(x.requires_grad_(), graph).sum().backward()
    assert x.grad.any()


def test_edge_attributes_that_cannot_be_read_are_refused_on_a_subgraph_too():
    graph = Graph.from_pyg(Data(edge_index=ARCS, edge_attr=torch.ones(2, 2, 2), num_nodes=3))
    layer, x = build("pdn", graph)
    with pytest.raises(ValueError, match="edge_attr can't be read"):
        layer(x, graph.to("cpu").subgraph([2, 1, 0]))


def test_an_operator_of_several_slices_keeps_them_all_where_one_holds_a_zero():
    values = torch.tensor([[0.0, 1], [2, 3]])
    operator = Graph(ARCS, 3).operator(lambda graph: graph.arcs().matrix(values), like=values)
    assert torch.equal(operator.values, values)


@needs_cuda
def test_a_graph_made_on_a_gpu_serves_a_layer_on_the_cpu():
    graph = Graph(ARCS.cuda(), 3, WEIGHTS.cuda())
    layer, x = build("gcn", graph)
    assert graph.edge_index.is_cuda
    assert_same(layer(x, graph), layer(x, Graph(ARCS, 3, WEIGHTS)))


UNSORTED = torch.tensor([[2, 0, 1, 1], [0, 1, 0, 2]])


def through_pyg(weight):
    return Graph.from_pyg(Data(edge_index=UNSORTED, edge_weight=weight, num_nodes=3))


@pytest.mark.parametrize("make", [lambda weight: Graph(UNSORTED, 3, weight), through_pyg])
def test_learned_weights_train_as_they_do_in_pyg(make):
    ours, theirs = (torch.nn.Parameter(torch.tensor([0.5, 1, 2, 3]).double()) for _ in range(2))
    graph = make(ours)
    layer, x = build("gcn", graph)
    module, optimiser = to_pyg(layer), torch.optim.SGD([ours, theirs], 0.01)
    for _ in range(3):
        optimiser.zero_grad()
        layer(x, graph).square().sum().backward()
        module(x, UNSORTED, theirs).square().sum().backward()
        assert theirs.grad.all()
        assert_same(ours.grad, theirs.grad)
        optimiser.step()
    assert verify(layer, x, make(ours.sigmoid())).passed


@pytest.mark.parametrize("jacobian", [torch.func.jacrev, torch.func.jacfwd])
def test_a_transform_follows_the_weights_of_a_graph(jacobian):
    weight = torch.tensor([0.5, 1, 2, 3]).double()
    layer, x = build("gcn", Graph(UNSORTED, 3))
    module = to_pyg(layer)
    expected = torch.autograd.functional.jacobian(lambda w: module(x, UNSORTED, w), weight)
    assert_same(jacobian(lambda w: layer(x, Graph(UNSORTED, 3, w)))(weight), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: Graph([[0, 0], [1, 1]], 2, w), "can't be merged"),
        (lambda w: Graph.from_sparse(w.diag().to_sparse()), "no gradient can reach the matrix"),
        (lambda w: Graph.knn(w[:, None], 1), "no gradient can reach the points"),
        (lambda w: laplacian(Graph([[0, 1], [1, 0]], 2, w)), "can't carry the weights' gradient"),
    ],
    ids=["repeated arc", "from_sparse", "knn", "laplacian"],
)
def test_a_gradient_that_would_be_lost_is_refused(make, message):
    weight = torch.tensor([0.5, 1.0], requires_grad=True)
    with pytest.raises(ValueError, match=message):
        make(weight.sigmoid())
    make(weight.detach())
    with torch.no_grad():
        make(weight)


def test_a_tangent_that_would_be_lost_is_refused():
    with forward_ad.dual_level(), pytest.raises(ValueError, match="no gradient can reach"):
        Graph.knn(forward_ad.make_dual(torch.eye(2), torch.ones(2, 2)), 1)
