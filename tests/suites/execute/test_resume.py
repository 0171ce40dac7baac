"""A trial's result depends on its spec alone: not on restarts, nor on what ran before it."""

import dataclasses
import random
import sys

import numpy as np
import pytest
import torch

from suites.execute.sweep import Sweep
from suites.models import registry
from suites.store.results import Results
from suites.train import checkpoints
from suites.train.trial import run_trial
from tests.suites.sweeping import layer, plan, result, toy
from unified import Graph

pytestmark = pytest.mark.usefixtures("untimed")

CASES = {
    "dropout and Adam": ("vertex", {}),
    "attention dropout": ("vertex", {"models": ["gat"], "attention_dropout": 0.5}),
    "batch norm": ("vertex", {"norm": "batch", "residual": True, "keep": "score"}),
    "early stopping": ("vertex", {"patience": 6, "rate": 0.3, "epochs": 40}),
    "a control": ("vertex", {"models": ["chebnet"], "lambda_max": "exact", "controls": True}),
    "PyG": ("vertex", {"implementation": "pyg"}),
    "NumPy's and Python's generators": ("vertex", {"models": [layer("Noisy")]}),
    "shuffled batches and momentum": (
        "signal",
        {"batch": 8, "optimiser": "sgd", "momentum": 0.9, "keep": "last", "network": "GC4-P2-FC8"},
    ),
}


def same_weights(first, second):
    left, right = (checkpoints.restored(content, "cpu")["network"] for content in (first, second))
    return left.keys() == right.keys() and all(torch.equal(left[key], right[key]) for key in left)


def saving(spec, data):
    """Return the trial's outcome, and a checkpoint of every epoch but the last."""
    saved = []
    return run_trial(spec, data, checkpoints.Checkpoint(bytes, saved.append, 0)), saved


@pytest.mark.parametrize(("task", "asked"), CASES.values(), ids=CASES)
def test_a_resumed_trial_equals_an_unbroken_one(task, asked):
    spec = plan(toy(task), **asked).specs[-1]
    unbroken, (_, saved) = run_trial(spec, toy(task)), saving(spec, toy(task))
    assert unbroken.record.status == "ok"
    assert len(saved) == unbroken.record.metrics["epochs"] - 1
    if spec.settings.training.patience:
        assert len(saved) < spec.settings.training.epochs - 1

    for epochs in (2, len(saved)):
        done = []
        checkpoint = checkpoints.Checkpoint(lambda: saved[epochs - 1], len, 60)  # noqa: B023
        resumed = run_trial(spec, toy(task), checkpoint, done.append)
        assert done[0] > epochs / spec.settings.training.epochs
        assert result(resumed.record) == result(unbroken.record)
        assert same_weights(resumed.weights, unbroken.weights)
    assert resumed.record.metrics["step_ms"] > 0, "the steps before the restart are timed too"


def test_the_order_of_trials_changes_nothing():
    specs = plan(models=["chebnet", "gat", layer("Noisy")], lambda_max="exact", seeds=2).specs
    records = []
    for order in (specs, specs[::-1]):
        data = toy()
        for name in [name for name in sys.modules if name.startswith("thetasx_user_")]:
            del sys.modules[name]  # as in a new process, where one trial loads the file
        records.append({spec: result(run_trial(spec, data).record) for spec in order})
    assert records[0] == records[1]
    assert len({record.metrics["test_loss"] for record in records[0].values()}) == len(specs)


def test_a_trial_leaves_the_callers_generators_as_they_were():
    def draws(between):
        torch.manual_seed(5), np.random.seed(5), random.seed(5)
        between()
        return torch.rand(1).item(), np.random.rand(), random.random()

    (spec,) = plan(models=[layer("Noisy")]).specs
    assert draws(lambda: run_trial(spec, toy())) == draws(lambda: None)


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    """A folder whose sweep had Ctrl-C in the middle of its second trial."""
    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    calls = iter(range(9))

    def report(done):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("suites.execute.progress.follow", lambda bar, spec: report)
        with pytest.raises(KeyboardInterrupt):
            Sweep(plan(seeds=3, stack=1), Results(tmp_path / "stopped")).run()
    return Results(tmp_path / "stopped")


@pytest.mark.parametrize(("damaged", "steps"), [(False, 9), (True, 12)])
def test_a_stopped_sweep_goes_on_where_it_was(
    stopped, tmp_path, monkeypatch, capsys, damaged, steps
):
    unbroken = Sweep(plan(seeds=3, stack=1), Results(tmp_path / "unbroken")).run()
    (finished,), (checkpoint,) = stopped.asked(), stopped.folder.glob("checkpoints/*")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    taken = []
    monkeypatch.setattr("suites.execute.progress.follow", lambda bar, spec: taken.append)

    records = Sweep(plan(seeds=3, stack=1), stopped).run()
    assert len(taken) == steps
    assert records[0] == finished
    assert list(map(result, records)) == list(map(result, unbroken))
    assert not list(stopped.folder.glob("checkpoints/*"))
    assert (f"{checkpoint} was damaged" in capsys.readouterr().err) == damaged


def test_a_newer_checkpoint_is_refused_and_kept(stopped):
    (path,) = stopped.folder.glob("checkpoints/*")
    path.write_bytes(checkpoints.serialised({"format": checkpoints.FORMAT + 1}))
    record = Sweep(plan(seeds=3, stack=1), stopped).run()[1]
    assert record.status == "failed"
    assert f"format {checkpoints.FORMAT + 1}" in record.reason
    assert path.exists()


def _with(array, index, value):
    changed = array.copy()
    changed[index] = value
    return changed


@pytest.mark.parametrize(
    "change",
    [
        {"rate": 0.02},
        {"epochs": 7},
        {"threads": 2},
        {"implementation": "pyg"},
        {"test": False},
        {"data": dataclasses.replace(toy(), features=_with(toy().features, (3, 2), 0.5))},
        {"data": dataclasses.replace(toy(), labels=_with(toy().labels, 0, 1))},
        {"data": dataclasses.replace(toy(), graph=Graph.grid(4, 9))},
    ],
    ids=["rate", "epochs", "threads", "implementation", "test", "feature", "label", "graph"],
)
def test_a_change_makes_a_new_trial(change):
    assert plan().specs[0].trial_id == plan().specs[0].trial_id
    assert plan(**change).specs[0].trial_id != plan().specs[0].trial_id


def test_an_edited_layer_file_is_trained_anew_beside_the_old_record(tmp_path):
    path, results = tmp_path / "mine.py", Results(tmp_path / "out")
    source = registry.code_of(layer("Plain")).source
    losses = []
    for text in (source, source.replace("[None]", "[None] * 2")):
        path.write_text(text)
        (record,) = Sweep(plan(models=[f"{path}:Plain"]), results).run()
        losses.append(record.metrics["test_loss"])
    assert losses[0] != losses[1]
    assert len(results.trial_ids()) == 2
    assert results.asked() == [record]
