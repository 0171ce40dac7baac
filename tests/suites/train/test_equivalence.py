import numpy as np
import pytest
import torch

from suites.config.recipes import Recipe
from suites.data.dataset import Dataset
from suites.train import equivalence, trial
from tests.suites import toys
from tests.suites.toys import communities, images, network_of, task_of
from unified import Graph, layers, planner
from unified.forms import Recurrence
from unified.kernels.rows import Rows

SCANT = 20_000  # bytes


class Doubled(layers.GCN):
    def allocation(self, x, graph):
        return 2 * super().allocation(x, graph)


def check(cls, data, **settings):
    network = network_of(cls, Recipe.of(width=4, **settings), data)
    return equivalence.check(network, task_of(data, batch=4))


def test_every_layer_of_a_network_is_checked():
    summaries = check(layers.ChebNet, images(), network="GC2-P2-GC2-FC3")
    assert [len(summary["routes"]) for summary in summaries] == [3, 3, 3]
    assert all(summary["float64"] < 1e-10 and summary["float32"] < 1e-4 for summary in summaries)


def test_a_layer_without_a_reference_says_so():
    (summary,) = check(layers.GPR, communities(), depth=1)
    assert len(summary["routes"]) == 2
    assert any("reference" in note for note in summary["notes"])


@pytest.mark.parametrize("cls", [layers.GAT, layers.LearnedArcs, layers.NonParametric])
def test_a_large_graph_is_checked_on_a_part(cls, monkeypatch):
    monkeypatch.setattr(equivalence, "MEMORY", SCANT)
    (summary,) = check(cls, communities(), depth=1)
    assert any("the routes met on" in note for note in summary["notes"])
    assert {"dense", "optimised", "optimised on torch"} <= set(summary["routes"])


@pytest.mark.parametrize("limit", [SCANT, equivalence.MEMORY])
def test_a_wrong_s_is_a_mismatch(limit, monkeypatch):
    monkeypatch.setattr(equivalence, "MEMORY", limit)
    with pytest.raises(equivalence.Mismatch, match="dense"):
        check(Doubled, communities())


def test_a_check_on_a_sample_says_so_and_still_finds_a_wrong_s(monkeypatch):
    monkeypatch.setattr(equivalence, "MAX_ARCS", 100)
    (summary,) = check(layers.GCN, communities(), depth=1)
    assert any("sample" in note for note in summary["notes"])
    assert {"dense", "optimised", "reference"} <= set(summary["routes"])
    with pytest.raises(equivalence.Mismatch, match="sample"):
        check(Doubled, communities())


def test_the_sample_holds_a_hub_whose_row_is_cut_into_pieces(monkeypatch):
    """The part on which the dense S runs is too small to show this fault."""
    ring, spokes = np.arange(20_000), np.arange(0, 20_000, 20)
    ends = np.hstack([[ring, np.roll(ring, 1)], [spokes, np.full(len(spokes), 7)]])
    x = np.random.default_rng(0).normal(size=(len(ring), 3)).astype(np.float32)
    data = Dataset("toy", "vertex", Graph(ends, len(ring)), x, ring % 2, ("a", "b"))
    monkeypatch.setattr(equivalence, "MAX_ARCS", 8000)
    monkeypatch.setattr("unified.verification.stages.DENSE_BUDGET", 20_000)
    (summary,) = check(layers.GCN, data, depth=1)
    assert any("sample" in note for note in summary["notes"])
    monkeypatch.setattr(Rows, "gather_spare", lambda rows, out, spare: out)
    with pytest.raises(equivalence.Mismatch, match="optimised vs reference"):
        check(layers.GCN, data, depth=1)


def test_a_fault_in_the_order_that_only_a_full_batch_takes_is_found(monkeypatch):
    def choose(options, shapes, wanted="auto"):
        if wanted == "auto":
            return "mix-first" if shapes.batch > 2 and shapes.theta_gradient else "propagate-first"
        return wanted

    def contract(form, theta, x, bias, order, backend):
        return sound(form, theta, x, bias, order, backend) + (order == "mix-first")

    sound = Recurrence.contract
    monkeypatch.setattr(planner, "choose", choose)
    monkeypatch.setattr(Recurrence, "contract", contract)
    with pytest.raises(equivalence.Mismatch, match="optimised"):
        check(layers.ChebNet, images(), depth=1)


def test_convolutions_are_checked_without_tf32():
    seen = []

    class Watched(layers.GCN):
        def allocation(self, x, graph):
            seen.append(torch.backends.cudnn.allow_tf32)
            return super().allocation(x, graph)

    check(Watched, communities(), depth=1)
    assert (set(seen), torch.backends.cudnn.allow_tf32) == ({False}, True)


@pytest.mark.parametrize(
    ("model", "reference"), [("gcn", "GCNConv"), ("appnp", "APPNP"), ("fc", "Linear"), ("gpr", "")]
)
def test_a_summary_names_the_reference_and_the_limits(model, reference):
    data = toys.communities()
    first, _ = trial.check(toys.plan(data, models=model).specs[0], data)
    assert first["reference"] == reference
    assert first["limits"] == {"float64": 1e-10, "float32": 1e-5}
