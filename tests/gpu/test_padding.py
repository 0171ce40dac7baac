"""Padded batches of graphs, and stacks, under capture."""

import copy
import math

import pytest
import torch

from suites.data import generated
from suites.train import padding
from suites.train.setup import Setup
from suites.train.stacked import trainer
from suites.train.stacked.members import Member
from suites.train.step import Step, make_optimiser
from tests.gpu.own_layers import own
from tests.suites.sweeping import layer, plan, toy

pytestmark = pytest.mark.cuda


def built(model, data=None, **asked):
    """Return a network for small graphs, its task and its training settings."""
    data = data or generated.colourings("toy", None, 24 if asked.get("batch") == 1 else 60)
    asked = {"models": [model], "batch": 8, "heads": 2, "optimiser": "sgd", **asked}
    setup = Setup(plan(data, device="cuda", **asked).specs[0], data)
    return setup.network().double(), setup.task(), setup.spec.settings.training


def trained(network, task, step, epochs=3):
    generator = torch.Generator().manual_seed(0)
    losses = [step(rows) for _ in range(epochs) for rows in task.batches("train", generator)]
    return torch.stack(losses), network.state_dict()


def both_ways(network, task, settings):
    """Return the padded steps, once they have trained as plain eager ones do."""
    plain = copy.deepcopy(network)
    steps = padding.PaddedSteps(network, task, make_optimiser(network, settings, fused=True))
    eager = Step(lambda rows: task.loss(plain, rows), make_optimiser(plain, settings, True), False)
    actual, expected = trained(network, task, steps), trained(plain, task, eager)
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-10)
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
    steps = both_ways(*built(model, **asked))
    assert (steps.captured, steps.notes) == (True, [])
    assert len(steps._steps) <= 10


def test_arcs_features_that_no_layer_reads_are_no_obstacle():
    assert both_ways(*built("gcn", generated.compounds("toy", None, 40))).captured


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
    steps = both_ways(*built(model))
    assert not steps.captured
    (note,) = steps.notes
    assert note.code == "ran_eagerly"
    assert why in note.text


@pytest.mark.parametrize(
    ("data", "asked"),
    [
        (toy("signal"), {"rate": [0.1, 0.2]}),
        (generated.colourings("toy", None, 42), {"batch": 8, "optimiser": "sgd", "epochs": 3}),
    ],
    ids=["signals", "graphs"],
)
def test_a_stacks_replayed_step_is_its_eager_one(data, asked):
    specs = plan(data, device="cuda", seeds=2, **asked).specs
    setup, curves = Setup(specs[0], data), []
    for captured in (True, False):
        task = setup.task()
        stack = trainer.StackedTrainer([Member(setup.beside(spec), task) for spec in specs])
        stack.step._capture = captured
        stack.train_until(math.inf, lambda done: None)
        assert (stack.step.captured, stack.step.notes) == (captured, [])
        curves.append(stack.state.curves)
    torch.testing.assert_close(*curves, rtol=1e-4, atol=1e-6)
