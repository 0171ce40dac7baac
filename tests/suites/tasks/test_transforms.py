import dataclasses

import numpy as np
import pytest
import torch
from torch_geometric.transforms import AddRandomWalkPE, VirtualNode

import suites
from suites.data import encodings, generated, links, structure
from suites.data.io import load
from suites.execute.stacking import Stacker
from suites.reporting.report import Report
from suites.store.results import Results
from suites.train.setup import Setup
from tests.suites.toys import communities, images, plan, pyg_data, pyg_graphs

pytestmark = pytest.mark.usefixtures("scratch", "untimed", "unchecked", "no_workers")
QUICK = {"seeds": 1, "epochs": 2, "width": 8, "threads": 1, "device": "cpu"}


def setups(data, models="gcn", **asked):
    planned = plan(data, models=models, **asked)
    return [Setup(spec, planned.datasets[spec.dataset]) for spec in planned.specs]


def edges(graph):
    return set(map(tuple, graph.edge_index.T.tolist()))


class Spy(torch.nn.Module):
    seen = []

    def __init__(self, data):
        super().__init__()
        self.linear = torch.nn.Linear(data.num_features, data.num_classes)

    def forward(self, data):
        Spy.seen.append(data)
        outputs = self.linear(data.x.float())
        if "batch" not in data:
            return outputs
        return outputs.new_zeros(data.num_graphs, outputs.shape[1]).index_add(
            0, data.batch, outputs
        )


# Fewer labels


def test_a_lower_label_rate_keeps_a_part_of_each_class_and_the_same_held_out_rows():
    data = communities(120)
    full = data.split(0)
    least, half, every = (s.data.split(0) for s in setups(data, label_rate=[0.001, 0.5, 1.0]))
    assert set(least.train) < set(half.train) < set(every.train) == set(full.train)
    assert np.bincount(data.labels[least.train]).tolist() == [1, 1, 1]
    assert np.bincount(data.labels[half.train]).tolist() == [12, 12, 12]
    assert all(map(np.array_equal, half[1:], full[1:]))


def test_a_whole_network_sees_no_label_that_was_dropped():
    Spy.seen.clear()
    suites.compare(pyg_data(), Spy, label_rate=0.25, **QUICK)
    assert {int((data.y >= 0).sum()) for data in Spy.seen} == {9}


# Noisy edges


@pytest.mark.parametrize("share", [0.2, 1.0])
def test_noise_moves_its_share_of_the_edges_alike_for_every_row_and_seed(share):
    data = communities()
    first, *others = setups(data, "gcn,gat,boosting", seeds=2, edge_noise=share)
    noisy, count = first.data.graph, data.graph.num_arcs
    assert noisy.is_undirected
    assert len(edges(noisy)) == count
    assert len(edges(noisy) - edges(data.graph)) == 2 * round(share * count / 2)
    assert all(edges(other.data.graph) == edges(noisy) for other in others)


def test_a_moved_edge_stays_in_its_graph_and_keeps_its_features():
    data = generated.compounds("toy", None, 20)
    noisy = setups(data, "gine", edge_noise=0.5)[0].data
    sources, targets = noisy.graph.edge_index.numpy()
    assert edges(noisy.graph) != edges(data.graph)
    assert (data.parts[sources] == data.parts[targets]).all()
    assert sorted(map(tuple, noisy.edge_attr)) == sorted(map(tuple, data.edge_attr))


def test_features_that_were_made_from_the_degrees_are_those_of_the_noisy_graph():
    data = load.in_memory(pyg_data().update({"x": torch.empty(60, 0)}))
    noisy = setups(data, edge_noise=1.0)[0].data
    bins = structure.degree_bins(data.graph, any_edges=False)
    expected = structure.degree_marks(noisy.graph, bins).toarray()
    np.testing.assert_array_equal(noisy.features[:, : len(bins)].toarray(), expected)


def test_splits_with_draws_of_their_own_never_share_a_stack():
    planned = plan(communities(), models="gcn", splits=3, seeds=3, edge_noise=0.3)
    stacks = Stacker(0, planned.datasets).stacks(planned.specs)
    assert [{spec.split for spec in stack} for stack in stacks] == [{0}, {1}, {2}]


@pytest.mark.parametrize("key", ["label_rate", "edge_noise"])
def test_each_value_of_a_condition_has_a_table_of_its_own(key):
    trials = suites.compare(pyg_data(), "gcn,fc", out="out", **{key: [0.5, 1.0]}, **QUICK)
    assert trials[key].tolist() == [0.5, 1.0] * 2
    comparisons = Report(Results(suites.api.Path("out"))).comparisons
    assert [comparison.condition for comparison in comparisons] == [{key: 0.5}, {key: 1.0}]
    for comparison in comparisons:
        assert {row.model for row in comparison.ranked} == {"gcn", "fc"}
        assert not comparison.chosen
        assert comparison.trivial_scores


@pytest.mark.parametrize(
    "asked", [{"label_rate": 0}, {"label_rate": 1.5}, {"edge_noise": 2}, {"encoding": "lap"}]
)
def test_a_value_out_of_range_is_refused(asked):
    with pytest.raises(ValueError, match=next(iter(asked))):
        plan(communities(), models="gcn", **asked)


# Encodings


@pytest.mark.parametrize("encoding", encodings.ENCODINGS)
@pytest.mark.parametrize("asked", [{"task": "link"}, {"controls": True}, {"edge_noise": 0.5}])
def test_an_encoding_is_of_the_graph_that_the_trial_may_see(encoding, asked):
    """Even one that came with the data, which knows the real edges."""
    attribute, compute, _ = encodings.ENCODINGS[encoding]
    data = communities()
    data = dataclasses.replace(data, given_encodings={attribute: compute(data.graph, 3)})
    changed = [s for s in setups(data, **asked) if edges(s.data.graph) != edges(data.graph)]
    assert changed
    for setup in changed:
        np.testing.assert_array_equal(setup.inputs.features[:, 6:], compute(setup.data.graph, 3))


def test_an_encoding_of_unknown_kind_is_left_out_of_link_prediction():
    data = load.in_memory(pyg_data(pe=torch.randn(60, 2)))
    assert "encoding_left_out" in {note.code for note in links.as_link_task(data).notes}
    assert setups(data, task="link")[0].layout.inputs == 6


def test_an_encoding_of_unknown_kind_gives_no_control_the_real_graph():
    data = load.in_memory(pyg_data(pe=torch.randn(60, 2)))
    given = {s.spec.control: s.inputs.features[:, 6:].any() for s in setups(data, controls=True)}
    assert given == {"": True, "no-edges": False, "rewired": False, "shuffled": False}
    with pytest.raises(ValueError, match="pe can't be computed again"):
        plan(data, models="gcn", edge_noise=0.1)


@pytest.mark.parametrize("values", [torch.full((60, 2), torch.nan), torch.ones(7, 2)])
def test_a_pe_that_is_no_encoding_is_left_out_with_a_warning(values):
    data = load.in_memory(pyg_data(pe=values))
    assert not data.given_encodings
    assert "encoding_left_out" in {note.code for note in data.notes if note.warning}


def test_a_network_with_an_encoding_is_not_one_without_edges():
    suites.compare(pyg_data(), "fc", out="out", encoding=["none", "rwse"], controls=True, **QUICK)
    records = list(Results(suites.api.Path("out")).records())
    by_encoding = [(r.spec.settings["encoding"], r.network.edgeless) for r in records]
    assert sorted(by_encoding) == [("none", True)] + [("rwse", False)] * 4


@pytest.mark.parametrize("key", ["label_rate", "edge_noise"])
def test_a_search_may_not_choose_the_problem(key):
    with pytest.raises(ValueError, match="sweep a list"):
        plan(communities(), models="gcn", search=4, ranges={key: "0.5..0.9"})


@pytest.mark.parametrize("attribute", encodings.ATTRIBUTES)
def test_an_encoding_that_the_data_has_is_used_unless_it_is_turned_off(attribute):
    values = torch.randn(60, 2)
    data = load.in_memory(pyg_data(**{attribute: values}))
    np.testing.assert_array_equal(setups(data)[0].inputs.features[:, 6:], values)
    assert setups(data, encoding="none")[0].layout.inputs == 6


def test_it_is_computed_once_for_all_rows_seeds_and_splits(monkeypatch):
    calls = []
    counting = encodings.ENCODINGS["rwse"]._replace(
        compute=lambda graph, size: calls.append(size) or encodings.random_walk(graph, size)
    )
    monkeypatch.setitem(encodings.BY_ATTRIBUTE, counting.attribute, counting)
    monkeypatch.setattr(encodings, "_recent", {})
    asked = QUICK | {"seeds": 2, "splits": 2, "encoding": "rwse"}
    assert set(suites.compare(pyg_data(), ["gcn", "forest", Spy], **asked).status) == {"ok"}
    assert calls == [20]


def test_a_whole_network_gets_the_encoding_and_the_virtual_node_as_pyg_would_make_them():
    Spy.seen.clear()
    suites.compare(pyg_data(), Spy, encoding="rwse", encoding_size=4, virtual_node=True, **QUICK)
    expected = VirtualNode()(AddRandomWalkPE(4, attr_name=None)(pyg_data()))
    seen = Spy.seen[-1]
    torch.testing.assert_close(seen.x, expected.x)
    torch.testing.assert_close(seen.random_walk_pe, expected.x[:, 6:])
    assert edges(seen) == edges(expected)
    assert (seen.y[-1], seen.train_mask[-1], len(seen.y)) == (-1, False, 61)


def test_categories_keep_their_embeddings_beside_an_encoding():
    data = generated.compounds("toy", None, 20)
    plain, encoded = (s.network() for s in setups(data, "gin", encoding=["none", "laplacian"]))
    assert encoded[1].table.weight.shape == plain[0].table.weight.shape
    assert encoded[1].linear.in_features == len(plain[0].plain) + 8

    Spy.seen.clear()
    suites.compare(pyg_graphs(20), Spy, encoding="rwse", **QUICK)
    assert Spy.seen[-1].x.dtype == torch.long
    assert Spy.seen[-1].pe.shape == (len(Spy.seen[-1].x), 20)


def test_each_graph_gets_a_virtual_node_of_its_own():
    graphs = pyg_graphs(12)
    setup = setups(load.in_memory(graphs), "gine", virtual_node=True)[0]
    task = setup.task()
    for row, graph in enumerate(graphs):
        batch, expected = task.batch(torch.tensor([row])), VirtualNode()(graph).coalesce()
        assert batch.graph.edge_index.equal(expected.edge_index)
        assert batch.x.equal(expected.x.float())
        assert batch.edge_attr.equal(expected.edge_attr.float())


def test_signals_take_no_encoding_and_say_so():
    planned = plan(images(), models="gcn", encoding="rwse")
    assert ("unused_setting", "encoding") in {(note.code, note.subject) for note in planned.notes}
    assert Setup(planned.specs[0], images()).layout.inputs == 16


def test_a_row_with_inputs_of_its_own_is_a_warning():
    notes = plan(communities(), models="gcn,gat", gcn={"encoding": "rwse"}).notes
    assert [note.subject for note in notes if note.warning] == ["encoding"]


def test_a_search_may_choose_the_transforms():
    ranges = {"encoding": ["none", "rwse"], "virtual_node": [False, True]}
    planned = plan(communities(), models="gcn", search=8, ranges=ranges)
    tried = {spec.settings.data for spec in planned.selections[planned.specs[0]].candidates}
    assert len(tried) > 2


@pytest.mark.parametrize("model", ["gcn", "boosting", Spy])
@pytest.mark.parametrize("task", ["vertex", "graph", "link"])
def test_new_data_gets_the_transforms_that_training_had(model, task):
    data = pyg_graphs(30) if task == "graph" else pyg_data()
    asked = {"encoding": "rwse", "encoding_size": 3, "virtual_node": True, "task": task}
    (trial,) = suites.compare(data, model, out="out", **asked, **QUICK).trial_id
    trained = suites.load("out", trial, trust=True)
    own = trained.predict()
    if task == "graph":
        torch.testing.assert_close(trained.predict(data[3:9]), own[3:9])
    elif task == "vertex":
        order = torch.randperm(60, generator=torch.Generator().manual_seed(0))
        torch.testing.assert_close(trained.predict(data.subgraph(order)), own[order])
        assert len(trained.predictions()) == 60
    else:
        torch.testing.assert_close(trained.predict(pairs=trained.data.pairs[:5]), own[:5])


def test_new_data_without_the_given_encoding_is_refused():
    (trial,) = suites.compare(pyg_data(pe=torch.randn(60, 2)), "gcn", out="out", **QUICK).trial_id
    with pytest.raises(ValueError, match="takes the encoding 'pe'"):
        suites.load("out", trial).predict(pyg_data())
