"""`accelerate` on a GPU, or on the pretend one."""

import copy
import warnings

import pytest
import torch
import torch_geometric.nn as gnn

from baselines import papers
from suites.benchmark.cases import PAPERS
from suites.train.capture import SYNC_WARNING
from tests.unified.acceleration.comparing import ENDS, N, assert_equal, results, trained
from unified import accelerate, left_to_pyg
from unified.acceleration import context

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("ignore:Synchronization debug mode")]
C = 20
LAYERS = [gnn.GCNConv, gnn.SAGEConv, gnn.GATConv, *(getattr(papers, name) for name in PAPERS)]


def waits(call):
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call()
    finally:
        torch.cuda.set_sync_debug_mode(0)
    return sum(SYNC_WARNING in str(warning.message) for warning in caught)


@pytest.mark.parametrize("make", LAYERS)
def test_a_layer_is_fused_and_gives_pygs_result(make, monkeypatch):
    monkeypatch.setitem(context.FEWEST_ARCS, "cuda", 2)
    layer = trained(make(C, C)).cuda()
    x = torch.randn(N, C, dtype=torch.float64, device="cuda", requires_grad=True)
    fast, ends = accelerate(copy.deepcopy(layer)), ENDS.cuda()
    assert_equal(results(fast, x, ends), results(layer, x, ends))
    assert left_to_pyg(fast) == {}


@pytest.mark.parametrize("make", LAYERS[:3])
def test_a_new_graph_costs_few_waits_and_a_small_one_none(make, monkeypatch):
    layer, x = make(C, C).cuda(), torch.randn(N, C, device="cuda")
    fast, ends = accelerate(layer), ENDS.cuda()
    in_pyg = waits(lambda: layer(x, ends))
    assert waits(lambda: fast(x, ends)) == in_pyg
    monkeypatch.setitem(context.FEWEST_ARCS, "cuda", 2)
    new, known = (waits(lambda: fast(x, ends)) - in_pyg for _ in range(2))
    assert new <= 3  # for its range, and for the long rows of the index and of its transpose
    assert known <= 1
