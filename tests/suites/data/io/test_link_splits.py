"""A table of edges that comes with its own split."""

import networkx as nx
import numpy as np
import pytest

from suites.data import links

PARTS = ["train"] * 6 + ["val"] * 2 + ["test"] * 2
EDGES = [(n, (n + step) % 5) for step in (1, 2) for n in range(5)]


def table(rows, header="source,target,split"):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows) + "8,9,train\n"


def pairs_by_part(data, label):
    data = links.held_out(links.as_link_task(data), 0)
    pairs = [rows[data.labels[rows, 0] == label] for rows in data.split(0)]
    return [{frozenset(map(int, pair)) for pair in data.ids[data.pairs[rows]]} for rows in pairs]


def test_the_split_is_used_and_its_held_out_edges_leave_the_graph(load):
    rows = [(*edge, part) for edge, part in zip(EDGES, PARTS, strict=True)]
    data = load(edges=table(rows), task="link")
    _, validation, test = pairs_by_part(data, 1)
    assert (validation, test) == ({*map(frozenset, EDGES[6:8])}, {*map(frozenset, EDGES[8:])})
    assert links.held_out(links.as_link_task(data), 0).graph.num_arcs == 2 * 7
    with pytest.raises(ValueError, match="comes with 1 split"):
        links.held_out(links.as_link_task(data), 1)


def test_the_users_own_negative_pairs_are_scored(load):
    rows = [(*edge, part, 1) for edge, part in zip(EDGES, PARTS, strict=True)]
    text = table([*rows, (0, 8, "test", 0), (1, 9, "val", 0)], "source,target,set,label")
    data = load(edges=text[:-1] + ",1\n", edge_columns=["source", "target", "label"], task="link")
    train, validation, test = pairs_by_part(data, 0)
    assert (validation, test) == ({frozenset((1, 9))}, {frozenset((0, 8))})
    assert not train & (validation | test)


def test_validation_edges_come_out_of_training_where_there_are_none(load):
    rows = [
        (*edge, part)
        for edge, part in zip(EDGES, np.repeat(["train", "test"], [8, 2]), strict=True)
    ]
    assert list(map(len, pairs_by_part(load(edges=table(rows), task="link"), 1))) == [8, 1, 2]


def test_an_edge_in_two_parts_is_refused(load):
    data = load(edges=table([(0, 1, "train"), (1, 0, "test"), (1, 2, "val")]), task="link")
    with pytest.raises(ValueError, match="the pair '0', '1' needs one part"):
        links.held_out(links.as_link_task(data), 0)


def test_a_graph_file_may_split_its_edges(load, tmp_path):
    graph = nx.Graph([(*edge, {"split": part}) for edge, part in zip(EDGES, PARTS, strict=True)])
    graph.add_edge(8, 9, split="train")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    assert pairs_by_part(load(graph=tmp_path / "g.graphml", task="link"), 1)[2] == {
        *map(frozenset, EDGES[8:])
    }
