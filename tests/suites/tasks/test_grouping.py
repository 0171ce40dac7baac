"""The units of the scored rows are found from the data, and reach the table."""

import dataclasses
import shutil
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

from reports.scripts import clustered
from suites.data import links
from suites.execute.sweep import Sweep
from suites.reporting import methods
from suites.reporting.comparison import compare
from suites.store.results import Results
from suites.store.units import effective_count
from suites.tasks import TASKS, grouping
from tests.suites import toys
from unified import Graph


def units_of(data, part="test"):
    return dict(TASKS[data.task].units(data, [0], part)).get(0)


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def test_planted_communities_are_the_units():
    units = units_of(clustered.blocks(np.ones(10), 0.01, np.random.default_rng(0)).data)
    assert units.name == "communities"
    assert same_partition(units.numbers[:, 0], units.rows // 200)


def test_a_sample_of_the_edges_finds_them_too(monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLED_EDGES", 0)
    monkeypatch.setattr(grouping, "SAMPLED_DEGREE", 4)
    units = units_of(clustered.blocks(np.ones(10), 0.01, np.random.default_rng(0)).data)
    assert adjusted_rand_score(units.numbers[:, 0], units.rows // 200) > 0.95


def test_a_vertex_on_a_border_is_in_both_communities():
    data = clustered.blocks(np.ones(10), 0, np.random.default_rng(0)).data
    vertex, across = data.split(0).test[0], [1997, 1998, 1999]
    arcs = np.hstack([data.graph.edge_index, [[vertex] * 3, across], [across, [vertex] * 3]])
    units = units_of(dataclasses.replace(data, graph=Graph(arcs, 2000)))
    assert units.numbers[units.crossing].tolist() == [[0, 1800]]


def test_a_link_is_in_the_communities_of_both_its_ends():
    data = links.as_link_task(clustered.blocks(np.ones(10), 0.01, np.random.default_rng(0)).data)
    units = units_of(data)
    ends = links.held_out(data, 0).pairs[units.rows]
    assert same_partition(units.numbers.ravel(), ends.ravel() // 200)


@pytest.mark.parametrize("count", [1, 4])
def test_a_held_out_component_is_one_unit(count):
    units = units_of(clustered.held_out_graphs(count, np.random.default_rng(0)).data)
    assert (units.name, effective_count(units.numbers)) == ("held-out graphs", count)


def test_communities_that_are_the_classes_are_cut_again():
    data = clustered.blocks(np.ones(5), 0.01, np.random.default_rng(0)).data
    by_class = dataclasses.replace(data, labels=np.arange(2000) // 400, classes=tuple("abcde"))
    assert len(units_of(data).present) == 5 < len(units_of(by_class).present) / 4


@pytest.mark.parametrize("edges", [[[], []], [[0] * 59, list(range(1, 60))]])
def test_without_communities_each_vertex_is_a_unit(edges):
    units = units_of(dataclasses.replace(toys.communities(), graph=Graph(edges, 60)))
    assert same_partition(units.numbers[:, 0], units.rows)


def test_copies_are_one_unit_and_distinct_signals_need_none():
    assert units_of(toys.images()) is None
    units = units_of(dataclasses.replace(toys.images(), copy_groups=np.arange(40) // 4))
    assert same_partition(units.numbers[:, 0], units.rows // 4)


def test_a_rerun_gives_stored_trials_their_units_without_training(tmp_path):
    results, plan = (
        Results(tmp_path),
        toys.plan(toys.communities(), models="gcn", seeds=2, epochs=2),
    )

    def interval():
        return methods.interval(compare(results.asked(), results.manifest(), results)[0])

    first = Sweep(plan, results).run()
    shutil.rmtree(tmp_path / "units")
    with pytest.raises(ValueError, match="the units of toy are missing"):
        interval()
    assert Sweep(plan, results).run() == first
    assert "whose units are communities" in interval()


def test_without_igraph_the_same_plain_communities_are_found(monkeypatch):
    planted = np.arange(120) // 10
    edges = sp.triu(sp.csr_array(planted[:, None] == planted), 1, "csr")
    with_igraph = grouping._cut(edges)
    monkeypatch.setitem(sys.modules, "igraph", None)
    for pieces in (with_igraph, grouping._cut(edges)):
        assert np.array_equal(pieces[:, None] == pieces, planted[:, None] == planted)
