"""A trial whose outputs are not finite has diverged, and long runs keep short curves."""

import pytest
import torch

from suites.config.recipes import Recipe
from suites.data import catalogue
from suites.tasks import Task
from suites.train import state
from suites.train.checkpoints import NOWHERE
from suites.train.stacked.run import run_stack
from suites.train.trial import run_trial
from tests.suites.toys import communities, images, plan


@pytest.fixture
def nan_on_a_test_row(monkeypatch):
    """Training and validation go well, so only the last scoring can notice."""
    predict = Task.predict

    def poisoned(task, network, rows):
        outputs = predict(task, network, rows)
        if rows is task.rows["test"]:
            outputs[0, -1] = torch.nan
        return outputs

    monkeypatch.setattr(Task, "predict", poisoned)


def assert_diverged(outcome):
    record = outcome.record
    assert (record.status, record.reason) == (
        "diverged",
        "its outputs on test rows were not finite",
    )
    assert not {"test_loss", "validation_loss", "test_auc", "test_rmse"} & record.metrics.keys()
    assert outcome.weights == outcome.predictions == b""


@pytest.mark.usefixtures("nan_on_a_test_row")
@pytest.mark.parametrize("name", ["warmth", "tags", "waves", "friends", "colourings", "compounds"])
def test_a_nan_output_is_a_divergence_in_every_task(name):
    (spec,) = plan(datasets=name, models="gcn", epochs=1, width=4).specs
    assert_diverged(run_trial(spec, catalogue.load(name, None)))


@pytest.mark.usefixtures("nan_on_a_test_row")
def test_a_nan_output_is_a_divergence_in_a_stack_and_of_a_classical_model():
    data = communities()
    specs = plan(data, models="gcn", epochs=2, seeds=2).specs
    outcomes = [outcome for _, outcome in run_stack(specs, data, [NOWHERE] * 2)]
    outcomes.append(run_trial(plan(images(), models="svm").specs[0], images()))
    assert len(outcomes) == 3
    for outcome in outcomes:
        assert_diverged(outcome)


@pytest.mark.parametrize("members", [0, 2])
def test_the_curves_take_memory_only_for_the_epochs_that_ran(members):
    settings, epochs = Recipe.of(epochs=10**8, keep="last").training, 3 * state.FIRST_EPOCHS
    history = state.TrainState.blank(settings, [], torch.device("cpu"))
    if members:
        history = state.TrainState.stacked([history] * members)
    for epoch in range(epochs):
        losses = {"train_loss": torch.full_like(history.lowest, epoch)}
        history.end_epoch(settings, "accuracy", losses, [])
    curve = history.curves["train_loss"]
    assert curve.shape[-1] < 2 * epochs
    assert (curve[..., :epochs] == torch.arange(epochs)).all()
