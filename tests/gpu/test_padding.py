"""Padded batches of graphs, and stacks, under capture. Without a GPU it is simulated."""

import copy

import pytest
import torch

from suites.data import generated
from suites.trials import capture, checkpoints, padding
from suites.trials.setup import Setup
from suites.trials.stacked import leg
from suites.trials.stacked.members import Member
from suites.trials.step import Step, make_optimiser
from tests.gpu import simulated
from tests.suites.sweeping import layer, plan, toy
from tests.unified.cases import DEVICES
from unified.kernels import backends
from unified.settings import Settings


@pytest.fixture(params=DEVICES)
def device(request, monkeypatch):
    if request.param == "cpu":
        simulated.Cuda(monkeypatch)
        # Numba works behind the dispatcher, where a simulated graph would not see it.
        monkeypatch.setattr(backends, "_chosen", lambda device: ("torch", ""))
        # As on a GPU, a buffer that is updated in place is no change on the host.
        monkeypatch.setattr(Settings, "_tensor", lambda self, tensor, deep: id(tensor))
    capture._side_stream.cache_clear()
    yield request.param
    capture._side_stream.cache_clear()


def made(device, model, data=None, **asked):
    data = data or generated.colourings("toy", None, 60)
    asked = {"models": [model], "batch": 8, "heads": 2, "optimiser": "sgd", **asked}
    setup = Setup(plan(data, device=device, **asked).specs[0], data)
    return setup.network().double(), setup.task(in_pyg=False), setup.spec.settings


def trained(network, task, step, epochs=4):
    generator = torch.Generator().manual_seed(0)
    losses = [step(rows) for _ in range(epochs) for rows in task.batches("train", generator)]
    return torch.stack(losses), network.state_dict()


def both_ways(network, task, recipe):
    plain = copy.deepcopy(network)
    steps = padding.PaddedSteps(network, task, make_optimiser(network, recipe, fused=True))
    eager = Step(lambda rows: task.loss(plain, rows), make_optimiser(plain, recipe, True), False)
    found, expected = trained(network, task, steps), trained(plain, task, eager)
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-10)
    return steps


@pytest.mark.parametrize(
    ("model", "asked"),
    [
        ("gcn", {"pool": "sum"}),
        ("gin", {"pool": "max"}),
        ("gat", {"pool": "mean"}),
        ("chebnet", {"norm": "layer", "residual": True}),
        ("sage", {"batch": 1}),
    ],
)
def test_replayed_steps_on_padded_batches_are_the_plain_ones(device, model, asked):
    steps = both_ways(*made(device, model, **asked))
    assert (steps.captured, steps.note) == (True, "")
    assert len(steps._steps) <= 10


def test_arcs_features_that_no_layer_reads_are_no_obstacle(device):
    assert both_ways(*made(device, "gcn", generated.compounds("toy", None, 40))).captured


@pytest.mark.parametrize(
    ("model", "why"),
    [
        ("pyg:GCNConv", "it reads the arcs themselves"),
        (layer("Thinned"), "it reads the arcs themselves"),
        (layer("Centred"), "padding a batch would change its outputs"),
    ],
)
def test_a_network_that_would_notice_the_padding_gets_none(device, model, why):
    steps = both_ways(*made(device, model))
    assert not steps.captured
    assert why in steps.note


def test_a_stacks_replayed_step_is_its_eager_one(device):
    # Only on a GPU can a record hold the dropout's draws, and a rate that falls.
    rates = {} if device == "cuda" else {"dropout": 0, "input_dropout": 0, "rate_decay": 1}
    specs, found = plan(toy("signal"), device=device, seeds=2, rate=[0.1, 0.2], **rates).specs, []
    for captured in (True, False):
        task = (setup := Setup(specs[0], toy("signal"))).task(in_pyg=False)
        nowhere = checkpoints.Checkpoint(bytes, len, 60)
        together = leg.Leg([Member(setup.beside(spec), task, nowhere) for spec in specs], task)
        together.step._capture = captured
        together.run(lambda done: None, until=float("inf"))
        assert (together.step.captured, together.step.note) == (captured, "")
        found.append(together.ledger.curves)
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-6)
