"""A batch that is cut from a union is the graph that would be built from its arcs."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from tests.unified.cases import DEVICES
from unified import Graph, Sparse
from unified.graph import weighting
from unified.graph.batches import GraphUnion, PaddedBatchError
from unified.kernels import backends, numba_backend, torch_backend
from unified.kernels.rows import PIECE
from unified.kernels.stacks import Stack
from unified.layers.chebnet import scaled_laplacian

SIZES = [4, 0, 1, 7, 3, 5, 2]
OPERATORS = [
    (weighting.normalised, True),
    (weighting.normalised, False),
    (weighting.mean,),
    (scaled_laplacian, None, None),
]
CHOICES = [[3, 0, 6], [1, 2], [5, 5, 1, 4], list(range(7))]


def built_from(chosen):
    """Join the chosen graphs, which are directed and weighted, with loops and lone vertices."""
    blocks = [sp.random_array((SIZES[k],) * 2, density=0.4, rng=k) for k in chosen]
    whole = Graph.from_scipy(sp.block_diag(blocks))
    parts = np.arange(len(chosen)).repeat([SIZES[k] for k in chosen])
    return Graph(whole.edge_index, whole.num_vertices, whole.weight, parts=parts)


def union(device="cpu"):
    return GraphUnion(built_from(range(len(SIZES))), len(SIZES), torch.device(device))


def assert_indexed_correctly(matrix):
    """Assert that its index is the one that its own entries would be given."""
    fresh, place = Sparse.indexing(*matrix.ends(), matrix.shape)
    assert place.tolist() == list(range(len(place)))
    for ours, theirs in ((matrix.rows, fresh.rows), (matrix.columns, fresh.columns)):
        torch.testing.assert_close(ours, theirs)
    if matrix.transposed_values is not None:
        assert torch.equal(matrix.transposed_values, matrix.values[matrix.columns.order])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("chosen", CHOICES, ids=str)
def test_a_cut_has_the_arcs_and_operators_of_its_graphs(device, chosen):
    cut, built = union(device).cut(torch.tensor(chosen)), built_from(chosen).to(device)
    like = torch.empty(0, dtype=torch.float64, device=device)
    assert (cut.num_vertices, cut.num_arcs) == (built.num_vertices, built.num_arcs)
    assert cut.fingerprint == built.fingerprint
    for name in ("edge_index", "weight", "parts"):
        assert torch.equal(getattr(cut, name), getattr(built, name))
    for build, *options in OPERATORS:
        ours, theirs = (graph.operator(build, *options, like=like) for graph in (cut, built))
        assert torch.equal(ours.to_dense(), theirs.to_dense())
        assert_indexed_correctly(ours)
    for loops in (False, True):
        ours, theirs = (graph.arcs(loops=loops, like=like) for graph in (cut, built))
        for name in ("source", "target", "weight", "place"):
            assert torch.equal(getattr(ours, name), getattr(theirs, name))
        assert torch.equal(ours.ordered(cut.weight), theirs.weight)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("spare", [0, 1, 40])
def test_padding_adds_vertices_that_touch_no_other(device, spare):
    whole, like = union(device), torch.empty(0, dtype=torch.float64, device=device)
    entry_counts = set()
    room = max(whole.min_padded_size(torch.tensor(chosen)) for chosen in CHOICES) + spare
    for chosen in CHOICES:
        cut, n = (
            whole.cut(torch.tensor(chosen, device=device), room),
            built_from(chosen).num_vertices,
        )
        assert cut.real.tolist() == [True] * n + [False] * (room - n)
        assert cut.parts[n:].unique().tolist() == [len(chosen)]
        for build, *options in OPERATORS:
            matrix = cut.operator(build, *options, like=like)
            expected = built_from(chosen).operator(build, *options, like=like).to_dense()
            assert torch.equal(
                matrix.to_dense(), torch.block_diag(expected, like.new_zeros([room - n] * 2))
            )
            assert_indexed_correctly(matrix)
        entry_counts.add(len(cut.arcs(loops=True, like=like).source))
        with pytest.raises(PaddedBatchError, match="reads the arcs themselves"):
            cut.dense()
    assert len(entry_counts) == 1


def test_an_operator_is_built_once_for_the_union_and_needs_no_scipy_after(monkeypatch):
    whole, like = union(), torch.empty(0)
    whole.cut(torch.tensor([0])).operator(weighting.normalised, True, like=like)
    for owner, name in ((weighting, "balanced"), (sp, "csr_array"), (sp, "coo_array")):
        monkeypatch.delattr(owner, name)
    matrix = whole.cut(torch.tensor([3, 4])).operator(weighting.normalised, True, like=like)
    assert matrix.shape == (10, 10)


def over_size(graph):
    return graph.adjacency() / graph.num_vertices


def test_a_users_operator_is_built_on_the_batch():
    cut, like = union().cut(torch.tensor([3, 0])), torch.empty(0, dtype=torch.float64)
    torch.testing.assert_close(cut.operator(over_size, like=like).to_dense(), cut.dense() / 11)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_each_member_of_a_stack_gets_the_batch_of_its_own_graphs(backend, monkeypatch):
    monkeypatch.setattr(backends, "_chosen", lambda device: (backend, ""))
    whole, choices = union(), torch.tensor([[3, 0, 6], [1, 2, 1], [5, 5, 4]])
    room = whole.min_padded_size(choices)
    x = torch.randn(3, room, 1, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def results(chosen, x):
        cut = whole.cut(chosen, room)
        arcs, matrix = cut.arcs(like=x), cut.operator(weighting.normalised, True, like=x)
        return cut.parts, arcs.target, arcs.ordered(cut.weight), matrix.times(x, add=x[:1])

    alone = zip(*map(results, choices, x), strict=True)
    together = Stack([torch.Generator()] * 3).map(results, choices, x)
    torch.testing.assert_close(together, tuple(map(torch.stack, alone)))


@pytest.mark.parametrize("chosen", CHOICES, ids=str)
def test_a_padded_batch_has_its_arcs_weights_and_features_in_their_places(chosen):
    whole, built = union(), built_from(chosen)
    cut = whole.cut(torch.tensor(chosen), whole.min_padded_size(torch.tensor(chosen)) + 5)
    features = whole.graph.weight[cut.selected_arcs.which, None]
    arcs, annotated = cut.arcs(), cut.with_features(features)
    assert torch.equal(arcs.ordered(cut.weight), arcs.weight)
    assert torch.equal(arcs.ordered(annotated.features)[: built.num_arcs, 0], built.arcs().weight)
    assert cut.features is None


@pytest.mark.parametrize("room", [0, 40])
@pytest.mark.parametrize("chosen", CHOICES, ids=str)
def test_torchs_kernels_cut_what_numbas_do(chosen, room, monkeypatch):
    def cut():
        batch = union().cut(torch.tensor(chosen), room)
        matrix = batch.operator(weighting.mean, like=torch.empty(0))
        return matrix.rows, matrix.columns, matrix.values, matrix.transposed_values

    expected = cut()
    monkeypatch.setattr(backends, "_chosen", lambda device: ("torch", ""))
    torch.testing.assert_close(cut(), expected)


@pytest.mark.parametrize("backend", [numba_backend, torch_backend])
@pytest.mark.parametrize("count", [0, 30, 5 * PIECE])
def test_indexing_keeps_repeats_in_their_order_and_cuts_long_rows(backend, count):
    generator = torch.Generator().manual_seed(0)
    row, column = (torch.randint(size, (count,), generator=generator) for size in (3, 4))
    rows, columns, place = backend.indexed(row, column, 4, 5)
    assert place.tolist() == sorted(range(count), key=lambda e: (row[e], column[e]))
    assert rows.owners().tolist() == row[place].tolist()
    assert rows.index.tolist() == column[place].tolist()
    assert torch.equal(columns.owners()[rows.order], rows.index)
    assert torch.equal(rows.owners()[columns.order], columns.index)
    for index in (rows, columns):
        lengths = (index.pieces[:, 2] - index.pieces[:, 1]).long()
        assert lengths.max() <= PIECE
        assert index.pieces[:, 0].bincount(lengths).tolist() == index.starts.diff().tolist()


def test_arcs_can_be_pickled():
    for graph in (built_from([0, 3]), union().cut(torch.tensor([0, 3]))):
        arcs = graph.arcs(loops=True)
        assert torch.equal(pickle.loads(pickle.dumps(arcs)).place, arcs.place)
