"""Many graphs from Python."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data, InMemoryDataset

from suites.data.own import collection, limits

NO_ARCS = torch.empty(2, 0, dtype=torch.long)


def three(**changes):
    """`changes` are to the second."""
    second = {"x": torch.tensor([[7.0]]), "edge_index": NO_ARCS, "y": torch.tensor([1])} | changes
    return [
        Data(
            x=torch.tensor([[2.0], [3], [4]]),
            edge_index=torch.tensor([[2, 0], [1, 1]]),
            edge_attr=torch.tensor([[20.0], [10]]),
            y=torch.tensor([-1]),
        ),
        Data(**{"edge_attr": torch.empty(0, 1)} | second),
        Data(
            x=torch.tensor([[5.0], [6]]),
            edge_index=torch.tensor([[1], [0]]),
            edge_attr=torch.tensor([[30.0]]),
            y=torch.tensor([-1]),
        ),
    ]


def in_memory(graphs):
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)
    return dataset


@pytest.mark.parametrize("kind", [list, tuple, Batch.from_data_list, in_memory])
def test_the_union(kind):
    data = collection.either(kind(three()))
    assert (data.task, data.parts.tolist()) == ("graph", [0, 0, 0, 1, 2, 2])
    assert data.features[:, 0].tolist() == [2, 3, 4, 7, 5, 6]
    assert data.graph.edge_index.tolist() == [[0, 2, 5], [1, 1, 4]]
    assert data.edge_attr[:, 0].tolist() == [10, 20, 30]
    assert (data.classes, data.labels.tolist()) == (("-1", "1"), [0, 1, 0])


def test_the_graphs_are_not_changed():
    collection.read(graphs := three())
    assert graphs[0].edge_index.tolist() == [[2, 0], [1, 1]]


def test_a_graph_without_vertices_or_edges():
    data = collection.read(three(x=torch.empty(0, 1), edge_index=None, edge_attr=None))
    assert (data.parts.tolist(), len(data.labels)) == ([0, 0, 0, 2, 2], 3)


def test_whole_numbers_are_categories_and_a_row_of_y_is_several_labels():
    graphs = [
        Data(
            x=torch.tensor([[5, 1], [2, 0]]),
            edge_index=torch.tensor([[0, 0, 1], [1, 1, 0]]),
            edge_attr=torch.tensor([0, 2, 3]),
            y=torch.tensor(y),
        )
        for y in ([[1, np.nan]], [[0.0, 1]])
    ]
    data = collection.read(graphs)
    assert (data.categories, data.arc_categories, data.target) == ((6, 0), (4,), "labels")
    assert data.edge_attr[:, 0].tolist() == [0, 3, 0, 3]
    np.testing.assert_array_equal(data.labels, [[1, np.nan], [0, 1]])


def test_plain_numbers_as_y_and_no_features():
    graphs = [Data(edge_index=torch.tensor([[0], [1]]), num_nodes=3, y=y) for y in (0.5, 2)]
    data = collection.read(graphs)
    assert (data.target, data.labels.tolist(), data.structural) == ("numbers", [[0.5], [2]], True)


def test_one_graph_is_a_vertex_task_unless_asked():
    one = Data(edge_index=torch.tensor([[0], [1]]), y=torch.tensor([0, 1]))
    assert collection.either([one]).task == "vertex"
    assert (
        collection.either(Batch.from_data_list([one.update({"num_nodes": 2})] * 2)).task == "vertex"
    )
    assert collection.either(three()[0], "graph").task == "graph"


@pytest.mark.parametrize(
    ("graphs", "fault"),
    [
        ([], "holds 0 graphs"),
        ([*three(), "CCO"], "graph 3 is a str"),
        (three(x=torch.ones(1, 2)), "graph 1's x is 2 wide"),
        (three(x=None, num_nodes=1), "graph 1 has no x"),
        (three(y=None), "graph 1 has no y"),
        (three(y=torch.ones(2)), "pass one Batch"),
        (three(x=torch.tensor([[np.nan]])), "graph 1 .* not a finite"),
        (three(edge_index=torch.tensor([[0], [1]])), r"graph 1 has the arc \[0, 1\], and 1 vert"),
        (
            three(edge_index=torch.zeros(3, 2, dtype=torch.long)),
            r"graph 1's edge_index .* \[3, 2\]",
        ),
        (three(edge_index=torch.zeros(2, 1)), "must be whole numbers"),
        (three(edge_index=None, adj_t=torch.eye(1).to_sparse()), "graph 1 has adj_t"),
    ],
)
def test_refusals(graphs, fault):
    with pytest.raises(ValueError, match=fault):
        collection.either(graphs)


@pytest.mark.parametrize(("what", "limit"), [("graphs", 2), ("vertices", 5), ("edges", 0)])
def test_limits(monkeypatch, what, limit):
    monkeypatch.setitem(limits.LIMITS, what, limit)
    with pytest.raises(ValueError, match=f"over {limit} {what}"):
        collection.read(three())
