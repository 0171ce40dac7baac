"""A captured step equals an eager one, or is not captured."""

import copy
import gc
import random
import warnings

import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from suites.config.recipes import Recipe
from suites.train.capture import Replay, users_modules
from suites.train.schedules import set_rate
from suites.train.step import Step, make_optimiser
from tests.suites.toys import communities, images, network_of, task_of
from tests.unified.cases import NAMES, Heat
from unified import Layer, layers
from unified.kernels.precision import true_float32

pytestmark = pytest.mark.cuda
STILL = Recipe.of(width=4, heads=2, hops=2, dropout=0, batch=6)
# There are two steps before the capture, the capture, and two replays. A user's layer also has
# three replays that are checked.
BUILT_IN_STEPS, STEPS = 5, 8


@pytest.fixture(autouse=True)
def _leaves_the_device_usable():
    usual = torch.cuda.current_stream()
    with true_float32(), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*capturable")
        yield
    assert torch.cuda.current_stream() == usual
    torch.cuda.empty_cache()
    assert torch.rand(2, device="cuda").isfinite().all()


def trained(network, data, recipe, capturing, steps=STEPS):
    """Train while the rate falls and the rows change. Return the step, its losses and weights."""
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    task = task_of(data, "cuda", recipe.training.batch)
    optimiser = make_optimiser(network, recipe.training, fused=True)
    step = Step(lambda rows: task.loss(network, rows), optimiser, capturing, network)
    losses = []
    for number in range(steps):
        set_rate(optimiser.param_groups, recipe.changed({"rate_decay": 0.8}).training, number)
        rows = task.pieces(task.rows["train"].roll(3 * number))[0]
        losses.append(step(rows[: max(len(rows) - 5, 6)]))
    return step, [torch.stack(losses), *network.parameters(), *network.buffers()]


def captured_step(cls, data=None, reset=lambda: None, **settings):
    """Return the step, once it has followed an eager one. `reset` is called between the two."""
    torch.manual_seed(0)
    data, recipe = data or communities(), STILL.changed(settings)
    first = network_of(cls, recipe, data).cuda()
    second = copy.deepcopy(first)
    steps = STEPS if users_modules(first) else BUILT_IN_STEPS
    step, results = trained(first, data, recipe, True, steps)
    reset()
    torch.testing.assert_close(results, trained(second, data, recipe, False, steps)[1])
    return step


def why_eager(step):
    """Return the reason in the step's one note, which must be that it ran eagerly."""
    (note,) = step.notes
    assert note.code == "ran_eagerly"
    return note.text.partition(": ")[2]


# Adam would blow up the rounding in a gradient that is 0, as that of GAT's a_dst can be.
SGD = {"optimiser": "sgd", "momentum": 0.9, "rate": 0.1}


@pytest.mark.parametrize("name", NAMES)
def test_every_layer_is_captured(name):
    tasks = [images()] if name in ("fc", "conv") else [images(), communities()]
    for data in tasks:
        step = captured_step(layers.REGISTRY[name], data, **SGD)
        assert (step.captured, step.notes) == (True, [])


@pytest.mark.parametrize("optimiser", ["adam", "adamw"])
def test_adam_is_captured_and_goes_on_eagerly_without_a_warning(optimiser):
    step = captured_step(layers.GCN, optimiser=optimiser, weight_decay=0.01)
    assert step.captured
    step.close()
    assert step(torch.tensor(communities().split(0).train, device="cuda")).isfinite()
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
def test_a_users_layer_is_captured(cls):
    step = captured_step(cls, **SGD)
    assert (step.captured, step.notes) == (True, [])


def counting(self):
    self._calls = getattr(self, "_calls", 0) + 1
    return self.gain / self._calls


def refusing(self):
    if torch.cuda.is_current_stream_capturing():
        raise NotImplementedError("not in a graph")
    return self.gain


def invalidating(self):
    if torch.cuda.is_current_stream_capturing():
        torch.cuda.synchronize()  # which torch's own watch for waits doesn't see
    return self.gain


@pytest.mark.parametrize(
    ("factor", "reason"),
    [
        (lambda self: self.gain / max(1, self.gain.item()), "it waits for the GPU"),
        (lambda self: self.gain * np.random.rand(), "it draws random numbers on the host"),
        (lambda self: self.gain * random.random(), "it draws random numbers on the host"),
        (lambda self: self.gain * self.generator.random(), "it changes an attribute of a module"),
        (
            lambda self: self.gain * torch.rand((), generator=self.torchs),
            "it waits for the GPU and it changes an attribute",
        ),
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
def test_a_step_that_cannot_be_captured_trains_eagerly_with_a_note(factor, reason):
    step = captured_step(type("Mine", (Learned,), {"factor": factor}), **SGD)
    assert not step.captured
    assert why_eager(step).startswith(reason)
    assert captured_step(layers.GCN, **SGD).captured, "and the next one is captured"


def test_a_step_that_changes_a_variable_outside_its_modules_trains_eagerly():
    """No few steps could show this schedule, which changes nothing at first."""
    schedule = {"step": 0}

    def factor(self):
        schedule["step"] += 1
        return self.gain * (1 if schedule["step"] < 100 else 2)

    step = captured_step(type("Mine", (Learned,), {"factor": factor}), **SGD)
    assert why_eager(step) == "it changes a variable outside its modules"


class Scaled(torch.autograd.Function):
    """The identity, with a factor on its gradient."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.factor, None


@pytest.mark.parametrize("use", [torch.mul, Scaled.apply], ids=["loss", "gradient only"])
def test_state_that_cannot_be_seen_is_found_by_comparing_replays_with_eager_steps(use, tmp_path):
    counter = tmp_path / "counter"

    class Mine(layers.GCN):
        def forward(self, x, graph):
            counter.write_text(counter.read_text() + ".")
            return use(super().forward(x, graph), 1 / len(counter.read_text()))

    counter.touch()
    step = captured_step(Mine, reset=lambda: counter.write_text(""), **SGD)
    assert not step.captured
    assert why_eager(step) == "a replayed step differs from an eager one"


def test_checking_replays_raises_no_false_alarm_and_leaves_no_trace():
    """Dropout, a batch norm and a count on the device all change in each step, replayed or not."""
    count = torch.zeros((), device="cuda")

    def factor(self):
        return self.gain / count.add_(1).clone()

    mine = type("Mine", (Learned,), {"factor": factor})
    step = captured_step(mine, reset=count.zero_, dropout=0.5, norm="batch", **SGD)
    assert (step.captured, step.notes) == (True, [])


def test_a_step_that_has_no_room_to_be_checked_trains_eagerly(monkeypatch):
    def eager(self, rows, usual=Step.eager):
        if not self.captured:
            return usual(self, rows)
        self.loss(rows)  # so that the batch norm has counted this step, and dropout has drawn
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Step, "eager", eager)
    step = captured_step(Learned, dropout=0.5, norm="batch", **SGD)
    assert why_eager(step).startswith("there is no room")


@pytest.mark.parametrize(("cls", "cold"), [(layers.GCN, 3), (Learned, 6)])
def test_only_a_plain_replay_counts_as_warm(cls, cold):
    data = communities()
    network, task = network_of(cls, STILL, data).cuda(), task_of(data, "cuda")
    optimiser, rows = make_optimiser(network, STILL.training, fused=True), task.rows["train"]
    step = Step(lambda rows: task.loss(network, rows), optimiser, True, network)
    warm = []
    for _ in range(STEPS):
        warm.append(step.is_warm(rows))
        step(rows)
    assert warm == [False] * cold + [True] * (STEPS - cold)


def test_a_replay_keeps_alive_what_it_reads_and_not_what_it_makes():
    cache, references = {"factor": torch.full((3,), 2.0, device="cuda")}, []

    def step(rows):
        product = rows * cache["factor"]
        references.extend(StorageWeakRef(t.untyped_storage()) for t in (cache["factor"], product))
        return product.sum()

    rows = torch.ones(3, device="cuda")
    replay = Replay(step, rows)
    cache.clear()
    assert not references[0].expired()
    assert replay(rows) == 6
    assert references[1].cdata not in replay._memory._held
    del replay
    gc.collect()
    assert references[0].expired()


def test_an_earlier_graph_that_draws_outlives_a_capture_that_cuda_ends():
    data, recipe = communities(), Recipe.of(width=8)
    first, _ = trained(network_of(layers.GCN, recipe, data).cuda(), data, recipe, True)
    failing = type("Mine", (Learned,), {"factor": invalidating})
    assert first.captured
    assert not captured_step(failing, **SGD).captured
    assert first(torch.tensor(data.split(0).train[:-5], device="cuda")).isfinite()


def test_each_replay_draws_new_dropout_and_updates_batch_norm():
    data, recipe = communities(), Recipe.of(width=8, norm="batch", optimiser="sgd", rate=1e-30)
    network = network_of(layers.GCN, recipe, data).cuda()
    step, _ = trained(network, data, recipe, True)
    rows = torch.tensor(data.split(0).train[:-5], device="cuda")
    assert step.captured
    assert len({float(step(rows)) for _ in range(5)}) == 5
    (norm,) = (part for part in network.modules() if isinstance(part, torch.nn.BatchNorm1d))
    assert norm.num_batches_tracked == STEPS + 5
