"""The learned filters that PyG lacks, against SciPy's polynomials on the eigenvalues."""

import numpy as np
import pytest
import torch
from scipy import interpolate, linalg, special
from scipy.sparse import csgraph

from tests.unified.cases import KINDS, assert_passes, assert_same, build, each_order, random_graph
from unified import verify

GRAPH = random_graph(12, 40)


def bernstein(values, at):
    return interpolate.BPoly(values[:, None], [0, 2])(at)


def through_the_nodes(values, at):
    nodes = np.cos((np.arange(len(values)) + 0.5) * np.pi / len(values))
    return interpolate.KroghInterpolator(nodes, values)(at - 1)


RESPONSES = {"bernnet": bernstein, "chebnetii": through_the_nodes}


def build_with_random_coefficients(name, graph, hops):
    """Return a layer with coefficients of both signs, and a signal for it."""
    torch.manual_seed(0)
    layer, x = build(name, graph, hops=hops)
    torch.nn.init.normal_(layer.coefficients, 0.5)
    return layer, x


@pytest.mark.parametrize("hops", [0, 1, 4, 10])
@pytest.mark.parametrize("name", RESPONSES)
def test_the_response_is_scipys(name, hops):
    layer, x = build_with_random_coefficients(name, GRAPH, hops)
    eigenvalues, u = linalg.eigh(csgraph.laplacian(GRAPH.dense().numpy(), normed=True))
    response = RESPONSES[name](layer.coefficients.detach().relu().numpy(), eigenvalues)
    s = torch.tensor(u * response @ u.T)
    assert_same(layer.materialize(x, GRAPH)[0], s)
    for _ in each_order(layer, x, GRAPH):
        assert_same(layer(x, GRAPH), s @ x @ layer.weight[:, :, 0].T + layer.bias)


@pytest.mark.parametrize("name", RESPONSES)
def test_it_starts_as_the_identity_and_is_verified_away_from_there(name):
    layer, x = build(name, GRAPH, hops=10)
    assert_same(layer.materialize(x, GRAPH)[0], torch.eye(12).double())
    for graph in KINDS.values():
        assert_passes(verify(*build_with_random_coefficients(name, graph, 10), graph))


@pytest.mark.parametrize("name", RESPONSES)
def test_a_fault_in_the_basis_is_caught_at_the_start(name, monkeypatch):
    graph = random_graph(12, 40)  # with no basis cached
    layer, x = build(name, graph, hops=4)
    correct_basis = type(layer).basis

    def reversed_basis(hops):
        return correct_basis(hops)[:, ::-1].copy()

    monkeypatch.setattr(type(layer), "basis", staticmethod(reversed_basis))
    assert not verify(layer, x, graph).passed


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0, 0), (-0.5, -0.5), (2, -0.7), (-0.5, 0.5)])
@pytest.mark.parametrize("hops", [0, 1, 10])
def test_jacobi_polynomials_are_scipys(a, b, hops):
    layer, x = build("jacobiconv", GRAPH, hops=hops, a=a, b=b)
    torch.nn.init.normal_(layer.coefficients)
    dense = GRAPH.dense().numpy()
    degree = dense.sum(1)
    eigenvalues, u = linalg.eigh(dense / np.sqrt(np.outer(degree, degree)))
    responses = [special.eval_jacobi(k, a, b, eigenvalues) for k in range(hops + 1)]
    s = torch.tensor(np.stack([u * response @ u.T for response in responses]))
    assert_same(layer.materialize(x, GRAPH), s)
    assert_same(layer.materialize(x, GRAPH, sparse=True).to_dense(), s)
    expected = (s @ x @ layer.weight[:, :, 0].T * layer.coefficients[:, None]).sum(0)
    assert_same(layer(x, GRAPH), expected + layer.bias)
