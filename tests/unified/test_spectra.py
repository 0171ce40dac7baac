import copy

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.sparse import csgraph

from tests.unified.cases import KINDS, assert_same, path, random_graph, star, undirected
from unified import Graph, fourier, lambda_max, laplacian
from unified.graph.spectra import MAX_FOURIER_VERTICES, UnsuitableGraph

both_laplacians = pytest.mark.parametrize("normalization", ["sym", None])
SMALL = {name: graph for name, graph in KINDS.items() if graph.is_undirected}
# Past the size where λmax turns to the sparse solver; most have few distinct eigenvalues.
LARGE = {
    "random": random_graph(150, 400),
    "long path": path(300),
    "large star": star(100),
    "complete": Graph.from_networkx(nx.complete_graph(70)),
    "pairs": undirected([(i, i + 1) for i in range(0, 100, 2)], 100),
    "one edge": undirected([(3, 90)], 100),
    "nothing": undirected([], 100),
}


@pytest.mark.needs("pygsp")
@pytest.mark.parametrize(
    ("normalization", "lap_type"), [("sym", "normalized"), (None, "combinatorial")]
)
def test_against_pygsp(normalization, lap_type):
    import pygsp

    graph = Graph.from_networkx(nx.karate_club_graph())
    theirs = pygsp.graphs.Graph(graph.dense().numpy(), lap_type=lap_type)
    theirs.compute_fourier_basis()
    ours, x = fourier(graph, normalization), torch.randn(34, 1).double()
    np.testing.assert_allclose(laplacian(graph, normalization).toarray(), theirs.L.toarray())
    assert_same(ours.frequencies, torch.tensor(theirs.e))
    assert lambda_max(graph, normalization) == pytest.approx(theirs.lmax, rel=1e-12)
    # A filter is the same in every choice of basis.
    heat = theirs.igft(np.exp(-theirs.e)[:, None] * theirs.gft(x.numpy()))
    filtered = ours.inverse((-ours.frequencies).exp()[:, None] * ours.transform(x))
    assert_same(filtered, torch.tensor(heat))


@both_laplacians
def test_laplacians_against_scipy(normalization):
    graph = KINDS["loops"]
    expected = csgraph.laplacian(graph.dense().numpy(), normed=bool(normalization))
    np.testing.assert_allclose(laplacian(graph, normalization).toarray(), expected)


@both_laplacians
@pytest.mark.parametrize("name", SMALL)
def test_the_basis_is_orthonormal_and_diagonalises_the_laplacian(name, normalization):
    graph = SMALL[name]
    basis, x = fourier(graph, normalization), torch.randn(2, graph.num_vertices, 3)
    u, frequencies = basis.basis, basis.frequencies
    assert_same(u.T @ u, torch.eye(len(u)).double())
    assert_same(u * frequencies @ u.T, torch.tensor(laplacian(graph, normalization).toarray()))
    assert (frequencies.diff(prepend=torch.zeros(1)) >= 0).all()
    assert_same(basis.inverse(basis.transform(x)), x)


@both_laplacians
@pytest.mark.parametrize("name", [*SMALL, *LARGE])
def test_lambda_max_is_right_and_repeatable(name, normalization):
    graph = (SMALL | LARGE)[name]
    results = {lambda_max(copy.deepcopy(graph), normalization) for _ in range(4)}
    expected = np.linalg.eigvalsh(laplacian(graph, normalization).toarray())[-1]
    assert len(results) == 1
    assert results.pop() == pytest.approx(expected, rel=1e-12)


def test_lambda_max_of_the_random_walk_laplacian():
    graph = KINDS["weighted"]
    expected = np.linalg.eigvals(laplacian(graph, "rw").toarray()).real.max()
    assert lambda_max(graph, "rw") == pytest.approx(expected, rel=1e-12)


def test_writing_to_a_basis_does_not_reach_the_graph():
    graph = path(4)
    fourier(graph).basis.zero_()
    assert fourier(graph).basis.any()


def test_what_has_no_basis_is_refused():
    for function in (fourier, lambda_max):
        with pytest.raises(UnsuitableGraph, match="undirected"):
            function(KINDS["directed"])
        with pytest.raises(ValueError, match="normalization"):
            function(path(3), "normalised")
    with pytest.raises(UnsuitableGraph, match="past 8,192 vertices"):
        fourier(undirected([], MAX_FOURIER_VERTICES + 1))
    with pytest.raises(ValueError, match="random-walk"):
        fourier(path(3), "rw")
