"""Padded batches of graphs, and stacks, under capture."""

import copy

import pytest
import torch

from suites.data import generated
from suites.train import checkpoints, padding
from suites.train.setup import Setup
from suites.train.stacked import trainer
from suites.train.stacked.members import Member
from suites.train.step import Step, make_optimiser
from tests.gpu.own_layers import own
from tests.suites.sweeping import layer, plan, toy

pytestmark = pytest.mark.cuda


def made(model, data=None, **asked):
    data = data or generated.colourings("toy", None, 24 if asked.get("batch") == 1 else 60)
    asked = {"models": [model], "batch": 8, "heads": 2, "optimiser": "sgd", **asked}
    setup = Setup(plan(data, device="cuda", **asked).specs[0], data)
    return setup.network().double(), setup.task(in_pyg=False), setup.spec.settings


def trained(network, task, step, epochs=3):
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
        (own("Gated"), {}),
    ],
)
def test_replayed_steps_on_padded_batches_are_the_plain_ones(model, asked):
    steps = both_ways(*made(model, **asked))
    assert (steps.captured, steps.note) == (True, "")
    assert len(steps._steps) <= 10


def test_arcs_features_that_no_layer_reads_are_no_obstacle():
    assert both_ways(*made("gcn", generated.compounds("toy", None, 40))).captured


@pytest.mark.parametrize(
    ("model", "why"),
    [
        ("pyg:GCNConv", "it reads the arcs themselves"),
        (layer("Thinned"), "it reads the arcs themselves"),
        (layer("Centred"), "padding a batch would change its outputs"),
        (own("RowNormalised"), "padding a batch would change its gradients"),
        (own("GatedNorm"), "padding a batch would change its"),
        (own("TwiceGated"), "padding a batch would change its"),
    ],
)
def test_a_network_that_would_notice_the_padding_gets_none(model, why):
    steps = both_ways(*made(model))
    assert not steps.captured
    assert why in steps.note


def test_a_stacks_replayed_step_is_its_eager_one():
    specs, found = plan(toy("signal"), device="cuda", seeds=2, rate=[0.1, 0.2]).specs, []
    for captured in (True, False):
        task = (setup := Setup(specs[0], toy("signal"))).task(in_pyg=False)
        nowhere = checkpoints.Checkpoint(bytes, len, 60)
        together = trainer.StackedTrainer(
            [Member(setup.beside(spec), task, nowhere) for spec in specs], task
        )
        together.step._capture = captured
        together.run(lambda done: None, until=float("inf"))
        assert (together.step.captured, together.step.note) == (captured, "")
        found.append(together.ledger.curves)
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-6)
