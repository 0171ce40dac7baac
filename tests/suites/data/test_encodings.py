import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.transforms import AddRandomWalkPE

from suites.data import encodings
from unified import Graph


def random_graph(sizes, seed=0, directed=False):
    """Components of these sizes, whose vertices are numbered at random."""
    random, ends, first = np.random.default_rng(seed), [], 0
    for size in sizes:
        path = np.stack([np.arange(size - 1), np.arange(1, size)])
        ends.append(first + np.hstack([path, random.integers(size, size=(2, size - 1))]))
        first += size
    arcs = random.permutation(first)[np.hstack(ends)]
    return Graph(np.unique(arcs if directed else np.hstack([arcs, arcs[::-1]]), axis=1), first)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("block", [16, encodings.BLOCK])
def test_random_walks_equal_pygs(directed, block, monkeypatch):
    monkeypatch.setattr(encodings, "BLOCK", block)
    graph = random_graph([1, 2, 5, 5, 5, 1, 30], directed=directed)
    data = Data(edge_index=graph.edge_index, num_nodes=graph.num_vertices)
    expected = AddRandomWalkPE(7)(data).random_walk_pe
    torch.testing.assert_close(torch.tensor(encodings.random_walk(graph, 7)), expected)


@pytest.mark.parametrize("largest_dense", [5, 500])
def test_each_component_gets_the_first_eigenvectors_of_its_laplacian(largest_dense, monkeypatch):
    monkeypatch.setattr(encodings, "LARGEST_DENSE", largest_dense)
    graph = random_graph([40, 3, 1])
    vectors, a = encodings.laplacian(graph, 4), graph.dense(weighted=False).numpy()
    np.fill_diagonal(a, 0)
    component = encodings.connected_components(a)[1]
    for members in (np.flatnonzero(component == number) for number in range(3)):
        within, own = a[np.ix_(members, members)], vectors[members]
        scale = within.sum(1).clip(1) ** -0.5
        laplacian = np.eye(len(members)) - scale[:, None] * within * scale
        values = np.linalg.eigvalsh(laplacian)[1:5]
        found, padding = own[:, : len(values)], own[:, len(values) :]
        np.testing.assert_allclose(laplacian @ found, found * values, atol=1e-5)
        np.testing.assert_allclose(np.linalg.norm(found, axis=0), 1, atol=1e-5)
        assert not padding.any()


def test_the_eigenvectors_signs_dont_depend_on_the_numbering():
    graph, order = random_graph([25]), np.random.default_rng(1).permutation(25)
    renumbered = encodings.laplacian(graph.subgraph(order), 3)
    np.testing.assert_allclose(renumbered, encodings.laplacian(graph, 3)[order], atol=1e-5)


def test_a_large_graphs_encoding_is_computed_once_for_all_processes(cache, monkeypatch):
    monkeypatch.setattr(encodings, "WORTH_STORING", 10)
    first = encodings.computed(random_graph([20]), "random_walk_pe", 3, store=True)
    monkeypatch.setattr(encodings, "_recent", {})
    monkeypatch.setattr(encodings, "BY_ATTRIBUTE", {})
    again = encodings.computed(random_graph([20]), "random_walk_pe", 3, store=True)
    np.testing.assert_array_equal(again, first)


def test_walks_that_would_take_too_long_are_refused(monkeypatch):
    monkeypatch.setattr(encodings, "MOST_WALK_WORK", 1000)
    with pytest.raises(ValueError, match=r"component of 50 vertices.*laplacian"):
        encodings.random_walk(random_graph([50]), 20)
