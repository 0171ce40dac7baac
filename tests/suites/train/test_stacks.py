"""A trial in a stack is the trial that it would be alone."""

import dataclasses
import io
import weakref
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from suites.data import catalogue, generated
from suites.data.dataset import Measurements
from suites.tasks import Task
from suites.train import checkpoints, costs, setup
from suites.train.checkpoints import NOWHERE
from suites.train.stacked import trainer
from suites.train.stacked.run import Smaller, run_stack
from suites.train.trial import run_trial
from tests.suites import user_networks
from tests.suites.sweeping import TIMINGS, layer, plan, toy, with_splits
from tests.suites.toys import communities
from tests.unified.cases import DEVICES
from unified import Sparse, layers

DROPOUTS = {"input_dropout": 0.3, "attention_dropout": 0.2, "feature_dropout": 0.2}
# A bias ahead of a batch norm has no gradient but rounding, which Adam would scale up.
ON_GRAPHS = {"batch": 8, "epochs": 2, "depth": 2, "heads": 2, "dropout": 0.2, "optimiser": "sgd"}


@pytest.fixture
def float64(monkeypatch):
    """Train in float64, where a stack and a trial alone agree closely, and measure no costs."""
    init_task, build_network = Task.__init__, setup.Setup.network

    def init_in_float64(task, *arguments, **options):
        init_task(task, *arguments, **options)
        x = task.x
        task.x = x.with_values(x.values.double()) if isinstance(x, Sparse) else x.double()

    monkeypatch.setattr(Task, "__init__", init_in_float64)
    monkeypatch.setattr(setup.Setup, "network", lambda self: build_network(self).double())
    for name in ("median_ms", "peak_mib", "_twin_ms"):
        monkeypatch.setattr(costs, name, lambda *_: 1.0)


def sparse():
    x = sp.random_array((36, 40), density=0.08, dtype="f4", rng=0).tocsr()
    return dataclasses.replace(toy(), features=x)


def trees():
    return generated.colourings("toy", None, 40)


def molecules():
    return generated.compounds("toy", None, 40)


def measured_trees():
    """Return graphs whose features each split scales in its own way."""
    x = np.random.default_rng(0).normal(3, 2, (len(trees().features), 2)).astype("f4")
    measurements = Measurements(x, None, "standard")
    return dataclasses.replace(trees(), features=x, categories=(), measurements=measurements)


def lone_vertices():
    """Return graphs of which half have one vertex, and so no variance in a batch of their own."""
    data = trees()
    kept = np.flatnonzero((data.parts % 2 == 0) | (np.diff(data.parts, prepend=-1) > 0))
    graph = data.graph.subgraph(kept)
    return dataclasses.replace(
        data, graph=graph, features=data.features[kept], parts=data.parts[kept]
    )


def network(name):
    return f"net={user_networks.__file__}:{name}"


def stacked(specs, data, files=None):
    answers = dict(run_stack(specs, data, files or [NOWHERE] * len(specs)))
    return [answers[spec] for spec in specs]


def weights(outcome):
    return torch.load(io.BytesIO(outcome.weights))["network"] if outcome.weights else {}


def assert_follows(actual, expected, within=1e-9):
    assert not isinstance(actual, Smaller), actual
    ours, theirs = actual.record, expected.record
    assert (ours.status, ours.reason, ours.notes) == (theirs.status, theirs.reason, theirs.notes)
    assert ours.curves.keys() == theirs.curves.keys() != set()
    for name, curve in theirs.curves.items():
        assert ours.curves[name] == pytest.approx(curve, rel=within), name
    scores = {name: value for name, value in theirs.metrics.items() if name not in TIMINGS}
    assert {name: ours.metrics[name] for name in scores} == pytest.approx(scores, rel=within)
    torch.testing.assert_close(weights(actual), weights(expected), rtol=1e3 * within, atol=within)


def assert_all_follow(data, **asked):
    """Train in a stack, see that each trial equals its run alone, and return the records."""
    planned = plan(data, **{"seeds": 3, **asked})
    data = planned.datasets[data.name]
    outcomes = stacked(planned.specs, data)
    for spec, outcome in zip(planned.specs, outcomes, strict=True):
        assert_follows(outcome, run_trial(spec, data))
        assert outcome.record.stack == len(outcomes)
    assert len({outcome.record.curves["train_loss"][-1] for outcome in outcomes}) == len(outcomes)
    return [outcome.record for outcome in outcomes]


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("model", layers.REGISTRY)
def test_every_layer_follows_its_run_alone(model):
    data = toy("signal" if model == "conv" else "vertex")
    kinds = np.eye(2, dtype="f4")[np.arange(data.graph.num_arcs) % 2]
    data = dataclasses.replace(data, edge_attr=kinds)
    assert_all_follow(data, models=[model], epochs=3, seeds=2, heads=2, **DROPOUTS)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", ["gcn", "chebnet", "gat"])
@pytest.mark.parametrize(
    ("data", "asked"),
    [
        (sparse, {"seeds": 5}),
        # A bias ahead of a batch norm has no gradient but rounding, which Adam would scale up.
        (toy, {"norm": "batch", "bias": False, "depth": 3, "keep": "score", "rate_decay": 0.9}),
        (toy, {"residual": True, "norm": "layer", "optimiser": "adamw", "keep": "last"}),
        (lambda: toy("signal"), {"batch": 10, "optimiser": "sgd", "momentum": 0.9, "epochs": 2}),
        (lambda: toy("signal"), {"batch": 10, "network": "GC4-FC8", "epochs": 2}),
        (lambda: catalogue.load("friends"), {"task": "link", "dropout": 0.2}),
        (lambda: catalogue.load("warmth"), {}),
        # Without a skip, vertices with the same neighbours tie, and rounding would rank them.
        (lambda: catalogue.load("tags"), {"residual": True}),
    ],
    ids=["sparse", "norms", "residual", "signals", "dense head", "links", "numbers", "labels"],
)
def test_each_task_and_skeleton_follows_its_run_alone(device, model, data, asked):
    # On a GPU the third step is captured, and the fourth only replayed.
    settings = {"seeds": 2, "epochs": 4, **DROPOUTS, **asked}
    assert_all_follow(data(), models=[model], device=device, **settings)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", ["Plain", "Moody"])
def test_a_users_layer_without_a_form_is_stacked_too(name):
    assert_all_follow(toy(), models=[layer(name)])


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("model", ["pyg:GCNConv", "pyg:GATConv", layer("Passing")])
def test_a_users_module_follows_its_run_alone(model):
    assert_all_follow(toy(), models=[model], splits=2, seeds=2, epochs=4, **DROPOUTS)


@pytest.mark.usefixtures("untimed")
@pytest.mark.parametrize("name", ["Net", "Cheat"])
def test_a_whole_network_follows_its_run_alone_and_sees_its_own_splits_labels(name):
    specs = plan(models=[network(name)], splits=2, seeds=2, epochs=4).specs
    for spec, outcome in zip(specs, stacked(specs, toy()), strict=True):
        assert_follows(outcome, run_trial(spec, toy()), within=1e-5)
        assert outcome.record.stack == 4


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    "model", ["gcn", "gin", "gat", "gatv2", "sage", "chebnet", "tagcn", "transformer", "nnconv"]
)
def test_each_fold_of_whole_graphs_follows_its_run_alone(model):
    assert_all_follow(molecules(), models=[model], seeds=1, splits=3, **ON_GRAPHS, **DROPOUTS)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    ("data", "asked"),
    [
        (trees, {"pool": "max", "seeds": 3, "splits": 1}),
        (trees, {"pool": "sum", "residual": True}),
        (trees, {"norm": "layer", "optimiser": "adam", "refit": True, "keep": "last"}),
        (trees, {"activation": "elu", "rate": [0.01, 0.1], "seeds": 1}),
        (measured_trees, {}),
        (lone_vertices, {"batch": 1, "epochs": 1}),
    ],
    ids=["seeds", "residual", "refit", "rates", "scaled by split", "lone vertices"],
)
def test_each_skeleton_for_whole_graphs_follows_its_run_alone(data, asked):
    assert_all_follow(data(), **{"seeds": 2, "splits": 2, **ON_GRAPHS, **asked})


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("data", [trees, lambda: toy("signal")], ids=["graphs", "signals"])
def test_folds_may_differ_in_their_last_batches(device, data):
    """With 24, 25, 26 and 30 graphs to train on, an epoch has 4, 4, 5 and 5 batches of 6."""
    data = with_splits(data(), [(26, 5), (24, 7), (25, 5), (26, 5), (30, 4)])
    asked = {"batch": 6, "epochs": 3, "width": 4, "dropout": 0.2 if device == "cpu" else 0}
    assert_all_follow(data, device=device, seeds=1, splits=5, norm="none", **asked)


@pytest.mark.usefixtures("float64")
def test_folds_that_differ_in_their_last_batches_keep_their_own_statistics():
    data = with_splits(trees(), [(26, 5), (24, 5), (25, 5)])
    assert_all_follow(data, seeds=2, splits=3, **ON_GRAPHS | {"batch": 6})


@pytest.mark.usefixtures("float64")
def test_each_fold_of_whole_graphs_stops_by_itself():
    asked = ON_GRAPHS | {"epochs": 30, "patience": 2, "keep": "loss"}
    records = assert_all_follow(trees(), seeds=1, splits=4, **asked)
    assert len({record.metrics["epochs"] for record in records}) > 2


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("data", "asked"),
    [
        (sparse, DROPOUTS),
        (lambda: toy("signal"), {"batch": 10, **DROPOUTS}),
        (lambda: catalogue.load("warmth"), {}),
        (lambda: catalogue.load("tags"), {"residual": True}),
        (molecules, ON_GRAPHS | {"dropout": 0}),
    ],
    ids=["vertices", "signals", "numbers", "labels", "graphs"],
)
def test_the_folds_of_each_task_follow_their_runs_alone(device, data, asked):
    assert_all_follow(data(), device=device, **{"seeds": 1, "splits": 2, "epochs": 4, **asked})


def test_a_stack_that_a_member_has_left_is_freed_at_once(monkeypatch):
    alive, counts, init = weakref.WeakSet(), [], trainer.StackedTrainer.__init__

    def counted(self, *arguments):
        counts.append(len(alive))
        init(self, *arguments)
        alive.add(self)

    monkeypatch.setattr(trainer.StackedTrainer, "__init__", counted)
    stacked(plan(communities(), seeds=5, epochs=80, patience=3, rate=0.1).specs, communities())
    assert len(counts) > 2
    assert {*counts, len(alive)} == {0}


@pytest.mark.usefixtures("float64")
def test_each_seed_stops_by_itself():
    records = assert_all_follow(communities(), seeds=5, epochs=80, patience=3, rate=0.1)
    assert len({record.metrics["epochs"] for record in records}) > 2


@pytest.mark.usefixtures("float64")
def test_a_member_that_has_stopped_keeps_its_result_while_it_stays(monkeypatch):
    monkeypatch.setattr(trainer.StackedTrainer, "should_stop", lambda self: False)
    assert_all_follow(communities(), seeds=4, epochs=40, patience=3, rate=0.1)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("task", ["vertex", "signal"])
def test_members_may_differ_in_rate_decay_and_dropout(task):
    swept = {"rate": [0.01, 0.05], "weight_decay": [0, 0.1], "dropout": [0, 0.4]}
    asked = {"network": "GC4-FC8", "epochs": 2} if task == "signal" else {"decay_on": "first"}
    assert len(assert_all_follow(toy(task), seeds=1, **swept, **asked)) == 8


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_one_that_diverges_harms_no_other(model):
    asked = {"rate": [0.01, 1e200], "optimiser": "sgd", "norm": "batch"}
    specs = plan(models=[model], seeds=2, **asked).specs
    outcomes = stacked(specs, toy())
    assert [outcome.record.status for outcome in outcomes] == ["ok", "ok", "diverged", "diverged"]
    for spec, outcome in zip(specs[:2], outcomes, strict=False):
        assert_follows(outcome, run_trial(spec, toy()))


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("task", ["vertex", "signal"])
def test_a_checkpoint_goes_on_in_any_company(task):
    specs, data = plan(toy(task), seeds=3, models=["gat"], **DROPOUTS).specs, toy(task)
    saved, saved_alone = [[], [], []], []
    unbroken = stacked(specs, data, [checkpoints.Checkpoint(bytes, s.append, 0) for s in saved])
    run_trial(specs[2], data, checkpoints.Checkpoint(bytes, saved_alone.append, 0))
    assert [len(contents) for contents in saved] == [6, 6, 6]
    assert len(saved[2][0]) < 1.1 * len(saved_alone[0])

    def at(content):
        return checkpoints.Checkpoint(lambda: content, len, 60)

    # They are at two epochs, and the last is from a run alone.
    resumed = stacked(specs, data, [at(saved[0][4]), at(saved[1][2]), at(saved_alone[2])])
    for actual, expected in zip(resumed, unbroken, strict=True):
        assert_follows(actual, expected)
    assert_follows(run_trial(specs[1], data, at(saved[1][1])), unbroken[1])
    done = []
    list(run_stack(specs[:2], data, [at(saved[0][3]), at(saved[1][3])], done.append))
    assert min(done) > 4 / 6


@pytest.mark.parametrize(
    ("data", "asked", "why"),
    [
        (trees, {"models": ["pyg:GCNConv"]}, "only a unified.Layer"),
        (toy, {"implementation": "pyg"}, "PyG's implementation"),
        (toy, {"models": [layer("Passing")], "width": 4096}, "too large to gain"),
        (trees, {"models": [layer("Centred")]}, "padding a batch would change its outputs"),
        (trees, {"models": [layer("Thinned")]}, "reads the arcs themselves"),
        (toy, {"models": [network("Penalised")]}, "the hook extra_loss"),
        (toy, {"models": [network("LossAsValue")]}, "extra_loss"),
        (toy, {"models": [network("Phased")]}, "the hook on_epoch"),
        (toy, {"models": [layer("Watched")]}, "a hook on a forward pass"),
        (toy, {"models": [layer("Tallying")]}, "a variable outside its modules"),
        (toy, {"models": [layer("Calibrated")]}, "its first steps in a stack are not"),
        (lambda: toy("signal"), {"network": "GC4-P2"}, "differs between the seeds"),
        (toy, {"models": [layer("Noisy")]}, "random numbers on the host"),
        (toy, {"models": [layer("Jittery")]}, "random numbers of its own"),
        (toy, {"models": [layer("Counting")]}, "changes an attribute"),
        (toy, {"models": [layer("Drawn")]}, "its Drawn.gain differs between the seeds"),
        (toy, {"models": [layer("Hidden")]}, "its outputs in a stack are not"),
        (toy, {"models": [layer("Reversed")]}, "it sets a hook as it runs"),
        (toy, {"models": [layer("Doubled")]}, "its gradients in a stack are not"),
        (toy, {"models": [layer("Clipped")]}, "a hook on a gradient"),
        (toy, {"models": [layer("Annealed")]}, "it changes its own time"),
        (toy, {"models": [layer("Averaged")]}, "it changes its own time"),
    ],
)
def test_what_would_not_follow_is_refused_with_its_cause(data, asked, why):
    for answer in stacked(plan(data(), seeds=2, **asked).specs, data()):
        assert (answer.size, answer.note.code) == (1, "trained_singly")
        assert why in answer.note.text


def test_the_costs_are_those_of_one_network_and_are_measured_once_a_row(monkeypatch):
    time_twin = mock.Mock(wraps=costs._twin_ms)
    monkeypatch.setattr(costs, "_twin_ms", time_twin)
    specs, timings = plan(seeds=12).specs, {}
    first, *others = (
        o.record for _, o in run_stack(specs[1:], toy(), [NOWHERE] * 11, timings=timings)
    )
    alone = run_trial(specs[0], toy(), timings=timings).record
    assert all(other.metrics[key] == first.metrics[key] > 0 for other in others for key in TIMINGS)
    assert first.metrics["peak_mib"] == pytest.approx(alone.metrics["peak_mib"], rel=0.05)
    assert (time_twin.call_count, alone.metrics["pyg_step_ms"]) == (1, first.metrics["pyg_step_ms"])


@pytest.mark.parametrize("make", [toy, sparse])
def test_a_classic_network_follows(float64, make):
    classic = {"block": "classic", "skip": True, "norm": "layer", "linear_input": make is toy}
    assert_all_follow(make(), loops=True, **classic)


def test_a_fused_batch_norm_follows(float64):
    assert_all_follow(toy(), block="classic", norm="batch", bias=False)
