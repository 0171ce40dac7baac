"""A user's module trains accelerated once it has matched its plain run."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch

import suites
from suites.store.results import Results
from suites.train import acceleration
from suites.train.setup import Setup
from tests.suites.toys import communities, module, plan, pyg_data
from unified import Sparse
from unified.acceleration import context, expressions

pytestmark = pytest.mark.usefixtures("scratch", "no_workers")
QUICK = {"seeds": 1, "epochs": 8, "width": 8, "threads": 1, "device": "cpu", "out": "out"}


@pytest.fixture(autouse=True)
def small_graphs_are_deferred(monkeypatch):
    monkeypatch.setitem(context.FEWEST_ARCS, "cpu", 16)


def record_of(data, model, **asked):
    suites.compare(pyg_data(data), [model], **QUICK | asked)
    return Results(Path("out")).asked()[-1]


def with_sparse_features():
    data = communities()
    words = np.zeros((60, 40), np.float32)
    words[np.arange(60), data.labels] = words[np.arange(60), 3 + np.arange(60) % 37] = 1
    return dataclasses.replace(data, features=words)


@pytest.mark.parametrize("asked", [{"dropout": 0, "input_dropout": 0}, {"whole": True}])
def test_it_trains_as_it_does_in_pyg_and_has_a_step_in_both_columns(asked):
    model = "pyg:GCN" if "whole" in asked else module("Blend")
    plain = record_of(with_sparse_features(), model, implementation="pyg", **asked)
    fast = record_of(with_sparse_features(), model, **asked)
    assert fast.has_note("accelerated")
    assert not plain.has_note("accelerated")
    assert 0 <= fast.metrics["acceleration_error"] < 1e-5
    assert "numba" in fast.environment["backend"]
    np.testing.assert_allclose(fast.curves["train_loss"], plain.curves["train_loss"], rtol=1e-4)
    lines = Path("out/tables.md").read_text("utf-8").splitlines()
    row = next(line for line in lines if line.endswith("not verified |"))
    assert all(float(cell.strip(" †")) > 0 for cell in row.split("|")[-4:-2])


@pytest.mark.parametrize(
    ("model", "asked"),
    [
        (module("Blend"), {}),
        ("pyg:SAGEConv", {}),
        ("pyg:TAGConv", {}),
        ("pyg:GCN", {"whole": True}),
    ],
)
def test_sparse_features_are_never_made_dense(model, asked, monkeypatch):
    (spec,) = plan(with_sparse_features(), models=[model], **asked).specs
    setup = Setup(spec, with_sparse_features())
    network, task = setup.network(), setup.task()
    setup.acceleration.apply_to(network)
    shapes, spread = [], Sparse.spread
    monkeypatch.setattr(Sparse, "to_dense", None)
    monkeypatch.setattr(
        Sparse, "spread", lambda m, *rest: shapes.append(m.shape) or spread(m, *rest)
    )
    task.loss(network.train(), task.rows["train"]).backward()
    assert shapes[0] == (60, 40)


def test_a_module_that_differs_from_its_plain_run_trains_plain(monkeypatch):
    summed = expressions.Sum.summed
    monkeypatch.setattr(expressions.Sum, "summed", lambda *inputs: 1.01 * summed(*inputs))
    record = record_of(communities(), module("Blend"))
    assert record.status == "ok"
    assert record.has_note("not_accelerated")
    plain = record_of(communities(), module("Blend"), implementation="pyg")
    assert record.metrics["test_accuracy"] == plain.metrics["test_accuracy"]
    assert "acceleration_error" not in record.metrics


def test_a_layer_that_cannot_be_fused_says_so_and_a_small_graph_says_nothing(monkeypatch):
    assert record_of(communities(), "pyg:GENConv").has_note("not_accelerated")
    assert record_of(with_sparse_features(), "pyg:GENConv").has_note("partly_accelerated")
    monkeypatch.setitem(context.FEWEST_ARCS, "cpu", 4096)
    assert {note.code for note in record_of(communities(), "pyg:SAGEConv").notes} == {
        "not_verified"
    }


def test_a_large_graph_is_checked_on_a_sample_of_its_arcs():
    x, ends, weights = torch.ones(100, 2), torch.arange(200).view(2, 100), torch.arange(100.0)
    (same, cut), options = acceleration._sampled(30, None, (x, ends), {"edge_weight": weights})
    assert same is x
    assert cut.shape == (2, 25)
    assert torch.equal(cut[0].float(), options["edge_weight"])


@pytest.mark.parametrize("name", ["OnEachArc", "ByDegree"])
def test_a_module_that_cannot_run_on_a_sample_is_checked_whole(name, monkeypatch):
    monkeypatch.setattr(acceleration, "SAMPLE", 2)
    record = record_of(communities(), module(name))
    assert record.has_note("accelerated")


@pytest.mark.parametrize(
    ("model", "asked"),
    [(module("Blend"), {}), ("pyg:GCNConv", {}), ("pyg:GATConv", {}), ("pyg:GCN", {"whole": True})],
)
def test_an_accelerated_module_stacks_and_each_seed_follows_its_single_run(model, asked):
    by_stack = []
    for stack in (1, 3):
        settings = QUICK | asked | {"seeds": 3, "stack": stack, "out": f"out{stack}"}
        suites.compare(pyg_data(with_sparse_features()), [model], **settings)
        by_stack.append(Results(Path(f"out{stack}")).asked())
    for single, stacked in zip(*by_stack, strict=True):
        assert (stacked.stack, stacked.has_note("accelerated")) == (3, True), stacked.notes
        losses = (record.curves["train_loss"] for record in (stacked, single))
        np.testing.assert_allclose(*losses, rtol=1e-4)
