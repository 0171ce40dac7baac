"""On a graph with two sides, the pairs that stand for no link cross the sides."""

import dataclasses

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import suites
from suites.data import links, sides
from suites.data.io.load import files
from suites.tasks.links import Links
from tests.suites import toys
from tests.suites.tasks.test_links import of_edges, unordered

pytestmark = pytest.mark.usefixtures("untimed", "unchecked")
USERS, ITEMS = 900, 100


def ratings(count=5000):
    generator = np.random.default_rng(0)
    users, items = (generator.integers(size, size=count) for size in (USERS, ITEMS))
    return np.unique(np.column_stack([users, USERS + items]), axis=0)


def test_noise_scores_at_chance_and_would_not_with_pairs_within_a_side(monkeypatch):
    def auc():
        further_component = [[1000, 1001], [1001, 1002]]
        ends = torch.tensor(np.vstack([ratings(), further_component]).T)
        data = Data(edge_index=torch.cat([ends, ends.flip(0)], 1), num_nodes=1200)
        return suites.compare(data, "gcn", task="link", seeds=1, epochs=20, threads=1).test_auc

    assert abs(auc().item() - 0.5) < 0.06
    monkeypatch.setattr(sides, "by_colouring", lambda ends, vertices: None)
    assert auc().item() > 0.75


def test_the_split_and_the_epochs_draw_every_crossing_pair_and_no_other():
    edges = [(0, 1), (0, 3), (2, 3), (2, 5), (4, 5), (4, 7), (6, 7), (6, 6)]
    whole = of_edges(edges, 9)
    free = set(unordered([(i, j) for i in range(0, 8, 2) for j in range(1, 8, 2)]))
    free -= set(unordered(edges))
    splits = [links.held_out(whole, number) for number in range(20)]
    negatives = [unordered(data.pairs[data.labels[:, 0] == 0]) for data in splits]
    assert set().union(*negatives) == free
    assert {len(set(pairs)) for pairs in negatives} == {7}

    task, drawn = Links(splits[0], 0, "cpu", batch=1), set()
    for epoch in range(50):
        batch = task.batch(*task.batches("train", torch.Generator().manual_seed(epoch)))
        drawn |= set(unordered(batch.rows[batch.target[:, 0] == 0]))
    held_out = splits[0].pairs[np.concatenate(splits[0].split(0)[1:])]
    assert drawn == free - set(unordered(held_out))


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ([(0, 1), (1, 2), (2, 0)], None),
        ([(0, 0)], None),
        # The numbering lists one side first.
        ([(0, 3), (0, 4), (1, 5), (2, 5)], [0, 0, 0, 1, 1, 1, -1]),
        # It does not, so the larger sides go together.
        ([(0, 1), (0, 2), (3, 4), (5, 4)], [1, 0, 0, 0, 1, 0, -1]),
    ],
)
def test_colouring(edges, expected):
    np.testing.assert_equal(sides.by_colouring(np.array(edges).T, 7), expected)


def test_a_star_has_too_few_crossing_pairs_and_the_plan_says_so():
    star = of_edges([(0, leaf) for leaf in range(1, 30)], 30)
    assert star.sides is None
    notes = toys.plan(star, models=["gcn"]).notes
    assert any(note.warning and note.code == "few_crossing_pairs" for note in notes)


def test_the_degree_product_is_a_trivial_row():
    data = links.held_out(of_edges(ratings(300), USERS + ITEMS), 0)
    degree = np.bincount(data.graph.edge_index[0], minlength=USERS + ITEMS)
    rows = data.split(0).test
    expected = [[degree[user] * degree[item]] for user, item in data.pairs[rows]]
    assert Links.trivial(data, None, rows)["degree product"].tolist() == expected


def test_the_sides_are_part_of_the_fingerprint():
    data = of_edges(ratings(300), USERS + ITEMS)
    assert dataclasses.replace(data, sides=None).fingerprint != data.fingerprint


def test_each_side_has_its_own_ids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{user},{item}" for user in range(1, 9) for item in (1 + user % 5, 1 + user % 3)]
    (tmp_path / "ratings.csv").write_text("\n".join(["user_id,item_id", *rows]))
    flags = "--edges", "ratings.csv", "--two-sided", "--task", "link", "--models", "gcn"
    trained = suites.load("out", toys.run(*flags).trial_id.item())
    data = trained.data
    assert (data.ids.tolist(), data.sides.tolist()) == ([*"1234567812345"], [0] * 8 + [1] * 5)
    assert (data.sides[data.pairs] == [0, 1]).all()
    torch.testing.assert_close(trained.predict(pairs=data.ids[data.pairs]), trained.predict())
    with pytest.raises(ValueError, match=r"'8' is no vertex.* a source's and then a target's"):
        trained.predict(pairs=[[1, 8]])


def test_a_vertex_table_needs_ids_that_name_one_side(tmp_path):
    edges, nodes = tmp_path / "edges.csv", tmp_path / "nodes.csv"
    request = {"edges": edges, "nodes": nodes, "two_sided": True}
    nodes.write_text("id,age\na,3\nb,5\nc,4\nd,9\n")
    edges.write_text("source,target\nc,a\nb,a\n")
    assert files(request).sides.tolist() == [1, 0, 0, sides.NO_SIDE]
    edges.write_text("source,target\nc,a\na,b\n")
    with pytest.raises(ValueError, match="'a' is a source and a target"):
        files(request)
