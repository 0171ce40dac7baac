import pytest

from suites import networks
from suites.recipes import Recipe
from suites.trials import equivalence
from suites.trials.task import Task
from tests.suites.toys import communities, images
from unified import layers


class Doubled(layers.GCN):
    def allocation(self, x, graph):
        return 2 * super().allocation(x, graph)


def check(cls, data, **settings):
    network = networks.build(cls, Recipe().changed({"width": 4}, settings), data)
    return equivalence.check(network, Task(data, 0, "cpu", batch=4, refit=False, dense=False))


def test_every_layer_of_a_network_is_checked():
    found = check(layers.ChebNet, images(), network="GC2-P2-GC2-FC3")
    assert [len(one["routes"]) for one in found] == [3, 3, 3]
    assert all(one["float64"] < 1e-10 and one["float32"] < 1e-4 for one in found)


def test_a_layer_without_a_reference_says_so():
    (found,) = check(layers.GPR, communities(), depth=1)
    assert len(found["routes"]) == 2
    assert any("reference" in note for note in found["notes"])


@pytest.mark.parametrize("cls", [layers.GAT, layers.LearnedArcs, layers.NonParametric])
def test_a_large_graph_is_checked_on_a_part(cls, monkeypatch):
    monkeypatch.setattr(equivalence, "REFERENCE_NUMBERS", 500)
    (found,) = check(cls, communities(), depth=1)
    assert any("all routes ran on" in note for note in found["notes"])


@pytest.mark.parametrize("limit", [500, equivalence.REFERENCE_NUMBERS])
def test_a_wrong_s_is_a_mismatch(limit, monkeypatch):
    monkeypatch.setattr(equivalence, "REFERENCE_NUMBERS", limit)
    with pytest.raises(equivalence.Mismatch, match="dense"):
        check(Doubled, communities())
