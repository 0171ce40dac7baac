"""A captured step equals an eager one, or is not captured. Each test runs on the simulation too."""

import copy
import random
import warnings

import numpy as np
import pytest
import torch

from suites.core.recipes import Recipe
from suites.trials import capture
from suites.trials.step import Step, make_optimiser, set_rate
from tests.gpu import simulated
from tests.suites.toys import communities, images, network_of, task_of
from tests.unified.cases import FORMS, NAMES, Heat
from unified import Layer, layers
from unified.kernels.precision import true_float32

STILL = Recipe(width=4, heads=2, hops=2, dropout=0, batch=6)
EAGER = "the step could not be captured as a CUDA graph, and ran eagerly: "
# The simulation, where one is running.
cuda = None


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, monkeypatch):
    capture._side_stream.cache_clear()
    if request.param == "cpu":
        monkeypatch.setitem(globals(), "cuda", simulated.Cuda(monkeypatch))
    usual = torch.cuda.current_stream()
    with true_float32(), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*capturable")
        yield request.param
    capture._side_stream.cache_clear()
    assert torch.cuda.current_stream() == usual
    assert not (cuda and cuda.stuck)
    assert torch.rand(2, device=request.param).isfinite().all()


def trained(network, data, recipe, device, capturing):
    """The step, and its losses and last weights, while the rate falls and the rows change."""
    torch.manual_seed(0), np.random.seed(0), random.seed(0)
    task = task_of(data, device, recipe.batch)
    optimiser = make_optimiser(network, recipe, fused=True)
    for group in optimiser.param_groups:  # on the CPU it is a number
        group["lr"] = torch.as_tensor(group["lr"])
    step = Step(lambda rows: task.loss(network, rows), optimiser, capturing, network)
    losses = []
    for number in range(7):
        set_rate(optimiser.param_groups, recipe.changed({"rate_decay": 0.8}), number)
        rows = task.pieces(task.rows["train"].roll(3 * number))[0]
        losses.append(step(rows[: max(len(rows) - 5, 6)]))
    return step, [torch.stack(losses), *network.parameters()]


def captured_step(cls, device, data=None, **settings):
    """Once it has been seen to follow the eager one."""
    torch.manual_seed(0)
    data, recipe = data or communities(), STILL.changed(settings)
    first = network_of(cls, recipe, data).to(device)
    second = copy.deepcopy(first)
    step, found = trained(first, data, recipe, device, True)
    torch.testing.assert_close(found, trained(second, data, recipe, device, False)[1])
    return step


# Adam would blow up the rounding in a gradient that is 0, as that of GAT's a_dst can be.
SGD = {"optimiser": "sgd", "momentum": 0.9, "rate": 0.1}


@pytest.mark.parametrize("name", NAMES)
def test_every_layer_is_captured(name, device):
    if device == "cpu" and name not in FORMS:
        pytest.skip("the simulation runs one layer of each form")
    tasks = [images()] if name in ("fc", "conv") else [images(), communities()]
    for data in tasks:
        step = captured_step(layers.REGISTRY[name], device, data, **SGD)
        assert (step.captured, step.note) == (True, "")


@pytest.mark.parametrize("optimiser", ["adam", "adamw"])
def test_adam_is_captured_and_goes_on_eagerly_without_a_warning(device, optimiser):
    step = captured_step(layers.GCN, device, optimiser=optimiser, weight_decay=0.01)
    assert step.captured
    step.close()
    assert step(torch.tensor(communities().split(0).train, device=device)).isfinite()
    assert step._replay is None


class Learned(Layer):
    """A user's layer whose S is built from the graph in every step."""

    fixed = False

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.gain = torch.nn.Parameter(torch.tensor(0.1))
        self.generator, self.torchs = np.random.default_rng(0), torch.Generator()

    def allocation(self, x, graph):
        return (self.factor() * graph.dense(weighted=False) + graph.dense() / 9)[None]

    def factor(self):
        return self.gain


@pytest.mark.parametrize("cls", [Heat, Learned])
def test_a_users_layer_is_captured(cls, device):
    step = captured_step(cls, device, **SGD)
    assert (step.captured, step.note) == (True, "")


def counting(self):
    self._calls = getattr(self, "_calls", 0) + 1
    return self.gain / self._calls


def refusing(self):
    if torch.cuda.is_current_stream_capturing():
        raise NotImplementedError("not in a graph")
    return self.gain


def invalidating(self):
    if torch.cuda.is_current_stream_capturing():
        if cuda:
            cuda.invalid = True
        else:
            torch.cuda.synchronize()  # which torch's own watch for waits doesn't see
    return self.gain


@pytest.mark.parametrize(
    ("factor", "reason"),
    [
        (lambda self: self.gain / max(1, self.gain.item()), "it waits for the GPU"),
        (lambda self: self.gain * np.random.rand(), "it draws random numbers on the host"),
        (lambda self: self.gain * random.random(), "it draws random numbers on the host"),
        (lambda self: self.gain * self.generator.random(), "it changes an attribute of a module"),
        (lambda self: self.gain * torch.rand((), generator=self.torchs), "it changes an attr"),
        (counting, "it changes an attribute of a module"),
        (refusing, "NotImplementedError: not in a graph"),
        (invalidating, ""),
    ],
    ids=[
        "item",
        "numpy",
        "python",
        "own generator",
        "torch's",
        "counter",
        "refusal",
        "invalidated",
    ],
)
def test_a_step_that_cannot_be_captured_trains_eagerly_with_a_note(device, factor, reason):
    step = captured_step(type("Mine", (Learned,), {"factor": factor}), device, **SGD)
    assert not step.captured
    assert step.note.startswith(EAGER + reason)
    assert captured_step(layers.GCN, device, **SGD).captured, "and the next one is captured"


@pytest.mark.cuda
def test_an_earlier_graph_that_draws_outlives_a_capture_that_cuda_ends():
    data, recipe = communities(), Recipe(width=8)
    first, _ = trained(network_of(layers.GCN, recipe, data).cuda(), data, recipe, "cuda", True)
    failing = type("Mine", (Learned,), {"factor": invalidating})
    assert first.captured
    assert not captured_step(failing, "cuda", **SGD).captured
    assert first(torch.tensor(data.split(0).train[:-5], device="cuda")).isfinite()


@pytest.mark.cuda
def test_each_replay_draws_new_dropout_and_updates_batch_norm():
    data, recipe = communities(), Recipe(width=8, norm="batch", optimiser="sgd", rate=1e-30)
    network = network_of(layers.GCN, recipe, data).cuda()
    step, _ = trained(network, data, recipe, "cuda", True)
    rows = torch.tensor(data.split(0).train[:-5], device="cuda")
    assert step.captured
    assert len({float(step(rows)) for _ in range(5)}) == 5
    (norm,) = (one for one in network.modules() if isinstance(one, torch.nn.BatchNorm1d))
    assert norm.num_batches_tracked == 7 + 5
