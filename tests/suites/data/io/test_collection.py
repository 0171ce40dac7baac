"""Many graphs from Python."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data, InMemoryDataset

from suites.data import limits
from suites.data.io.load import in_memory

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


def as_dataset(graphs):
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)
    return dataset


@pytest.mark.parametrize("container", [list, tuple, Batch.from_data_list, as_dataset])
def test_the_union(container):
    data = in_memory(container(three()))
    assert (data.task, data.parts.tolist()) == ("graph", [0, 0, 0, 1, 2, 2])
    assert data.features[:, 0].tolist() == [2, 3, 4, 7, 5, 6]
    assert data.graph.edge_index.tolist() == [[0, 2, 5], [1, 1, 4]]
    assert data.edge_attr[:, 0].tolist() == [10, 20, 30]
    assert (data.classes, data.labels.tolist()) == (("-1", "1"), [0, 1, 0])


def test_the_graphs_are_not_changed():
    graphs = three()
    in_memory(graphs)
    assert graphs[0].edge_index.tolist() == [[2, 0], [1, 1]]


def test_a_graph_without_vertices_or_edges():
    data = in_memory(three(x=torch.empty(0, 1), edge_index=None, edge_attr=None))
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
    data = in_memory(graphs)
    assert (data.categories, data.arc_categories, data.target) == ((6, 0), (4,), "labels")
    assert data.edge_attr[:, 0].tolist() == [0, 3, 0, 3]
    np.testing.assert_array_equal(data.labels, [[1, np.nan], [0, 1]])


def test_plain_numbers_as_y_and_no_features():
    graphs = [Data(edge_index=torch.tensor([[0], [1]]), num_nodes=3, y=y) for y in (0.5, 2)]
    data = in_memory(graphs)
    assert (data.target, data.labels.tolist(), data.structural) == ("numbers", [[0.5], [2]], True)


def test_one_graph_is_a_vertex_task_unless_asked():
    graph = Data(edge_index=torch.tensor([[0], [1]]), y=torch.tensor([0, 1]))
    assert in_memory([graph]).task == "vertex"
    assert in_memory(Batch.from_data_list([graph.update({"num_nodes": 2})] * 2)).task == "vertex"
    assert in_memory(three()[0], task="graph").task == "graph"


def test_a_label_on_each_vertex_is_asked_about_only_where_the_graphs_have_one_size():
    def graphs(*sizes):
        return [Data(x=torch.ones(n, 1), edge_index=NO_ARCS, y=torch.arange(n) % 2) for n in sizes]

    with pytest.raises(ValueError, match=r"pass task='vertex' if .* task='graph' if"):
        in_memory(graphs(4, 4))
    assert in_memory(graphs(4, 4), task="vertex").labels.shape == (8,)
    assert in_memory(graphs(4, 4), task="graph").labels.shape == (2, 4)
    assert in_memory(graphs(3, 4)).labels.shape == (7,)


def test_large_whole_numbers_with_gaps_are_asked_about():
    def graphs(x):
        return [Data(x=x[:, None], edge_index=NO_ARCS, y=torch.tensor([n])) for n in (0, 1)]

    with pytest.raises(ValueError, match=r"from 3 to 900, .* x\.float\(\) .* from 0 without gaps"):
        in_memory(graphs(torch.tensor([3, 50, 900])))
    assert in_memory(graphs(torch.tensor([3.0, 50, 900]))).categories == ()
    assert in_memory(graphs(torch.arange(901))).categories == (901,)
    assert in_memory(graphs(torch.tensor([3, 127]))).categories == (128,)


def test_a_mask_on_each_graph_is_the_split():
    graphs = [
        g.update({"train_mask": torch.tensor([n < 2]), "test_mask": torch.tensor([n == 2])})
        for n, g in enumerate(three())
    ]
    assert [part.tolist() for part in in_memory(graphs).stored_splits[0]] == [[0, 1], [], [2]]


@pytest.mark.parametrize(
    ("graphs", "fault"),
    [
        ([], "holds 0 graphs"),
        ([*three(), "CCO"], "graph 3 is of the type str"),
        (
            three(edge_index=None, face=torch.zeros(3, 1).long()),
            "graph 1 has face and no edge_index",
        ),
        (three(x=torch.ones(1, 2)), "graph 1's x is 2 wide"),
        (three(x=None, num_nodes=1), "graph 1 has no x"),
        (three(y=None), "graph 1 has no y"),
        (three(y=torch.ones(2)), "graph 1's y is 2 wide"),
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
        in_memory(graphs)


@pytest.mark.parametrize(("what", "limit"), [("graphs", 2), ("vertices", 5), ("edges", 0)])
def test_limits(monkeypatch, what, limit):
    monkeypatch.setitem(limits.LIMITS, what, limit)
    with pytest.raises(ValueError, match=f"over {limit} {what}"):
        in_memory(three())
