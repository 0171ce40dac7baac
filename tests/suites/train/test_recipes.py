"""The blocks, heads, schedules and losses, each against torch's or PyG's own."""

import copy
import dataclasses

import numpy as np
import pytest
import torch
from sklearn.utils.class_weight import compute_sample_weight
from torch import nn
from torch.nn import functional
from torch_geometric.nn import GCNConv, global_add_pool

from suites.config.recipes import TrainingSettings
from suites.data import generated
from suites.data.io import chemistry
from suites.networks import parts, twins
from suites.networks.readouts import Pool
from suites.tasks.targets import TARGETS
from suites.train import checkpoints, schedules
from suites.train.setup import Setup
from suites.train.stacked.run import run_stack
from suites.train.trial import run_trial
from tests.suites.toys import communities, plan
from unified import Graph, verify

pytestmark = pytest.mark.usefixtures("untimed")


def test_the_plus_block_is_luo_et_als():
    data = generated.compounds("toy", None, 20)
    asked = {"block": "plus", "feed_forward": True, "head_layers": 2, "pool": "sum"}
    setup = Setup(plan(data, models="gcn", depth=2, width=16, **asked).specs[0], data)
    network, task = setup.network(), setup.task()
    batch = task.batch(task.first_rows())
    twin = twins.in_pyg(network)
    convolutions, norms, linears = (
        iter([part for part in twin[1:].modules() if isinstance(part, cls)])
        for cls in (GCNConv, nn.BatchNorm1d, nn.Linear)
    )

    def normalised(x):
        norm = next(norms)
        return functional.batch_norm(x, None, None, norm.weight, norm.bias, training=True)

    x = twin[0](batch.x)
    for convolution in convolutions:
        x = normalised(x + normalised(convolution(x, batch.graph.edge_index)).relu())
        widened = next(linears)(x).relu()
        assert widened.shape[1] == 32
        x = normalised(x + next(linears)(widened))
    *hidden, last = linears
    assert [linear.out_features for linear in hidden] == [8, 4]
    x = global_add_pool(x, batch.graph.parts)
    for linear in hidden:
        x = linear(x).relu()
    expected = setup.target.units[0] + setup.target.units[1] * last(x)
    torch.testing.assert_close(
        task.outputs(network, task.first_rows()), expected, atol=1e-4, rtol=0
    )


def test_zincs_gcn_has_the_published_size(monkeypatch):
    """Dwivedi et al. embed 28 kinds of atom."""
    data = generated.compounds("toy", None, 20)
    data = dataclasses.replace(data, features=data.features[:, :1], categories=(28,))
    assert (
        parts.count(Setup(plan(data, like="zinc", models="gcn").specs[0], data).network())
        == 103_077
    )


def test_molhivs_gin_has_its_authors_size_and_passes_its_check():
    """Bruns embeds OGB's nine codes of an atom, and has one output."""
    data = generated.compounds("toy", None, 20)
    codes = np.zeros((len(data.features), 9), np.float32)
    data = dataclasses.replace(data, features=codes, categories=chemistry.ATOMS)
    network = Setup(plan(data, like="molhiv", models="gin").specs[0], data).network()
    assert parts.count(network) == 32_385
    _, last = parts.placed(network)
    assert isinstance(list(network)[list(network).index(last) + 1], Pool)
    assert verify(last.layer, torch.randn(9, 64), Graph.grid(3, 3)).passed


@pytest.mark.parametrize("task", ["vertex", "link"])
@pytest.mark.parametrize(
    "asked", [{"block": "plus", "norm": "batch"}, {"head_layers": 1}, {"decoder": "mlp"}]
)
def test_they_learn_on_one_graph(task, asked):
    data = communities(90, signal=3.0)
    planned = plan(data, models="gcn", task=task, epochs=40, width=16, **asked)
    record = run_trial(planned.specs[0], planned.datasets["toy"]).record
    assert record.metrics[f"test_{record.spec.metric}"] > 0.7


def test_the_cosine_rises_and_then_follows_torchs():
    settings = TrainingSettings(rate=0.1, schedule="cosine", epochs=24, warm_up=4)
    optimiser = torch.optim.SGD([nn.Parameter(torch.zeros(1))], 0.1)
    cosine, expected = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 20), []
    for _ in range(20):
        expected += cosine.get_last_lr()
        optimiser.step()
        cosine.step()
    rates = [schedules.rate_at(settings, epoch) for epoch in range(24)]
    assert rates == pytest.approx([0.025, 0.05, 0.075, 0.1, *expected])


def test_the_plateau_halves_the_rate_when_torchs_would():
    settings = TrainingSettings(rate=0.1, schedule="plateau", plateau_epochs=2)
    theirs = torch.optim.SGD([nn.Parameter(torch.zeros(1))], 0.1)
    ours, state = copy.deepcopy(theirs), schedules.no_plateau(torch.device("cpu"))
    halving = torch.optim.lr_scheduler.ReduceLROnPlateau(theirs, factor=0.5, patience=2)
    for epoch, loss in enumerate(np.random.default_rng(0).random(40) + np.linspace(2, 0, 40)):
        halving.step(loss)
        state = schedules.after_epoch(state, torch.tensor(loss), settings)
        schedules.set_rate(ours.param_groups, settings, epoch, state)
        assert ours.param_groups[0]["lr"] == theirs.param_groups[0]["lr"]
    assert ours.param_groups[0]["lr"] < 0.02


PLATEAU = {"schedule": "plateau", "plateau_epochs": 1, "least_rate": 0.01, "rate": 0.1}


@pytest.mark.parametrize(
    "asked", [PLATEAU, {"schedule": "cosine", "epochs": 12}, {"loss": "balanced", "epochs": 12}]
)
def test_each_member_of_a_stack_trains_as_it_would_alone(asked):
    data = communities(61)
    specs = plan(data, models="gcn", seeds=2, splits=2, width=8, **asked).specs
    stacked = dict(run_stack(specs, data, [checkpoints.NOWHERE] * 4))
    for spec in specs:
        together, alone = stacked[spec].record, run_trial(spec, data).record
        assert together.stack == 4
        assert together.curves["train_loss"] == pytest.approx(alone.curves["train_loss"], rel=1e-3)
        assert alone.metrics["epochs"] < 200


def test_a_plateau_goes_on_from_its_checkpoint():
    data = communities()
    (spec,), saved = plan(data, models="gcn", width=8, **PLATEAU).specs, []
    whole = run_trial(spec, data, checkpoints.Checkpoint(bytes, saved.append, 0)).record
    resumed = run_trial(spec, data, checkpoints.Checkpoint(lambda: saved[-2], len, 99)).record
    assert resumed.curves == whole.curves


@pytest.mark.parametrize(
    ("loss", "theirs"),
    [("auto", functional.mse_loss), ("l1", functional.l1_loss), ("huber", functional.huber_loss)],
)
def test_a_loss_of_numbers_is_torchs_on_the_standardised_target(loss, theirs):
    data = generated.compounds("toy", None, 30)
    target = TARGETS["numbers"](data, np.arange(30)).trained_by(loss)
    truth = torch.tensor(data.labels)
    outputs, spread = truth + truth.std() * torch.linspace(-3, 3, 30)[:, None], target.units[1]
    torch.testing.assert_close(
        target.loss(outputs, truth), theirs(outputs / spread, truth / spread)
    )


@pytest.mark.parametrize("kind", ["classes", "labels"])
def test_the_balanced_loss_has_scikit_learns_weights(kind):
    y, scores = (np.arange(60) % 6 == 0).astype(int), torch.linspace(-2, 2, 60)[:, None]
    labels, classes = (y, ("a", "b")) if kind == "classes" else (1.0 * y[:, None], ("a",))
    data = dataclasses.replace(communities(), labels=labels, classes=classes, target=kind)
    target = TARGETS[kind](data, np.arange(60)).trained_by("balanced")
    outputs = functional.pad(scores, (1, 0)) if kind == "classes" else scores
    weights = torch.tensor(compute_sample_weight("balanced", y)).float()
    expected = functional.binary_cross_entropy_with_logits(
        scores[:, 0], torch.tensor(y).float(), weights
    )
    torch.testing.assert_close(target.loss(outputs, torch.tensor(labels)), expected)


def test_a_loss_that_doesnt_suit_the_target_is_refused():
    with pytest.raises(ValueError, match="choose cross_entropy or balanced"):
        plan(communities(), models="gcn", loss="l1")
