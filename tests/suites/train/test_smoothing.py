import pytest
import torch

from suites.store.results import Results
from suites.train.smoothing import dirichlet_energy
from tests.suites import toys
from unified import Graph

ARCS = torch.tensor([[0, 1], [1, 0]])


@pytest.mark.parametrize(("other", "energy"), [([5.0, 0], 0), ([0, 3.0], 1), ([-2.0, 0], 2)])
def test_the_energy_is_one_less_the_cosine_between_neighbours(other, energy):
    assert dirichlet_energy(torch.tensor([[1.0, 0], other]), ARCS) == pytest.approx(energy)


def test_it_falls_to_zero_under_gcns_propagation():
    graph = Graph.grid(3, 4)
    looped = graph.dense().float() + torch.eye(12)
    scale = looped.sum(1).rsqrt()
    x = torch.randn(12, 8, generator=torch.Generator().manual_seed(0))
    smoothed = (scale[:, None] * looped * scale).matrix_power(100) @ x
    assert dirichlet_energy(x, graph.edge_index) > 0.5
    assert dirichlet_energy(smoothed, graph.edge_index) < 1e-6


@pytest.mark.needs("igraph")
@pytest.mark.usefixtures("untimed", "unchecked")
@pytest.mark.parametrize("stack", ["1", "3"])
def test_a_record_has_an_energy_for_each_layer(scratch, stack):
    toys.write_tables(scratch)
    toys.run(*toys.OWN, *f"--models gcn,fc --set depth=4 --seeds 3 --stack {stack}".split())
    records = Results(scratch / "out").asked()
    assert [len(record.energies) for record in records] == [4] * 6
    last = {record.spec.model: record.energies[-2] for record in records}
    assert last["gcn"] < last["fc"] / 3
