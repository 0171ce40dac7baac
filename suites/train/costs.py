"""What a finished trial's network costs: its time to predict, its memory, and PyG's step.

Measuring has a budget, so that it stays a small part of a command. A timing that would exceed it
makes fewer calls, and PyG's step is then timed on a sample of the batch. A note says so.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from suites.config.spec import Spec
from suites.core.notes import Note
from suites.networks import accelerated, parts, twins
from suites.networks.parts import Trainable
from suites.runtime import faults, memory
from suites.runtime.measure import Budget, median_ms, peak_mib
from suites.tasks import Task
from suites.train import samples
from suites.train.capture import users_modules
from suites.train.setup import Setup
from suites.train.step import Step, make_optimiser
from suites.train.training import SingleTrainer
from unified import Sparse

NOT_MEASURED = {
    "step_ms": "the step was not timed",
    "inference_ms": "inference was not timed",
    "peak_mib": "memory was not measured",
    "pyg_step_ms": "PyG's step was not timed",
}
TIMED = {"step_ms": "the step", "inference_ms": "inference", "pyg_step_ms": "PyG's step"}
# A timing may take this share of the time of the trial's steps, or this long if that is more.
BUDGET_SHARE, LEAST_BUDGET_MS = 0.02, 2000.0
# PyG's step runs on the whole batch if it is estimated to need at most this many bytes.
WHOLE_BYTES = 1 << 30
# Otherwise it runs on a sample that needs at most this many, and is at most this share of it.
SAMPLE_BYTES, SAMPLE_SHARE = 128 << 20, 1 / 8
# A step takes about as long as so many predictions.
PASSES = 3
FLOAT_BYTES = 4


class Cost(NamedTuple):
    """Some figures, notes on what they leave out, and whether the step was captured."""

    figures: dict[str, float]
    notes: list[Note]
    captured: bool = False


# This holds what is measured once for each row of a table, by the row and the metric.
Timings = dict[tuple[Spec, str], Cost]


def _row(spec: Spec) -> Spec:
    """Return the spec with every setting blanked that has no effect on the cost."""
    has_dropout = {"dropout": 0.5} if spec.settings.network.dropout else {}
    return dataclasses.replace(spec.architecture().changed(has_dropout), split=0, draw=0)


def measure(
    setup: Setup,
    network: Trainable,
    trainer: SingleTrainer,
    step: Step,
    timings: Timings,
    stacked: bool,
) -> Cost:
    """Measure the network's time and memory. This goes on training it.

    PyG's step is that of the same network with no layer or kernel of ours. A user's module is timed
    in that way too, so that it can be set beside the others. That step is timed once a row, as is
    everything of a `stacked` trial, whose network has not yet taken a step on its own.
    """
    spec, row, task = setup.spec, _row(setup.spec), trainer.task
    figures: dict[str, float] = {}

    def time_step(budget: Budget) -> Cost:
        return Cost({"step_ms": _step_ms(network, task, step, spec.device, budget)}, [])

    def time_inference(budget: Budget) -> Cost:
        predict = partial(task.predict, network, task.batches("train")[0])
        return Cost({"inference_ms": median_ms(predict, spec.device, 0.02, budget)}, [])

    def measure_memory(budget: Budget) -> Cost:
        return Cost({"peak_mib": _step_mib(network, task, step, spec.device)}, [])

    def time_twin(budget: Budget) -> Cost:
        return _twin_cost(setup, network, task, budget, PASSES * figures.get("inference_ms", 0))

    def time_plain(budget: Budget) -> Cost:
        return Cost({"pyg_step_ms": _plain_ms(setup, network, task, step, budget)}, [])

    measurements: dict[str, Callable[[Budget], Cost]] = {}
    if stacked:
        measurements["step_ms"] = time_step
    if spec.test:
        measurements |= {"inference_ms": time_inference, "peak_mib": measure_memory}
    if spec.test and spec.implementation == "unified" and setup.model.layer:
        measurements["pyg_step_ms"] = time_twin
    elif spec.test and accelerated.is_on(network):
        measurements["pyg_step_ms"] = time_plain

    notes = []
    for metric, measurement in measurements.items():
        cache = timings if stacked or metric == "pyg_step_ms" else {}
        if (row, metric) not in cache:
            step_ms = figures.get("step_ms") or trainer.step_ms() or 0
            training_ms = trainer.epochs * task.steps * step_ms
            budget = Budget(max(LEAST_BUDGET_MS, BUDGET_SHARE * training_ms))
            cost = _within_budget(metric, measurement, budget)
            cache[row, metric] = cost._replace(captured=step.captured)
        figures |= cache[row, metric].figures
        notes += cache[row, metric].notes
    return Cost(figures, notes, timings[row, "step_ms"].captured if stacked else step.captured)


def _within_budget(metric: str, measurement: Callable[[Budget], Cost], budget: Budget) -> Cost:
    """Take one measurement, and note if it failed or was cut short."""
    try:
        cost = measurement(budget)
    except faults.ANY as error:  # the trial is finished, and stays so
        text = f"{NOT_MEASURED[metric]}: {faults.reason(error)}"
        return Cost({}, [Note("not_measured", text, metric)])
    if budget.ran_out:
        text = f"to save time, the figure for {TIMED[metric]} is the faster of two calls"
        cost.notes.append(Note("timed_twice", text, metric))
    return cost


def _step_ms(network: Trainable, task: Task, step: Step, device: str, budget: Budget) -> float:
    """Warm up a step that has not run yet, time it, and close it."""
    rows = task.batches("train")[0]
    with contextlib.closing(step):
        network.train()
        while not step.is_warm(rows):
            step(rows)
        return median_ms(partial(step, rows), device, 0.1, budget)


def _step_mib(network: Trainable, task: Task, step: Step, device: str) -> float:
    """Return the peak memory of an eager step, with its gradients and its batch's operators."""

    def release() -> None:
        network.train().zero_grad()
        if not task.static:
            for part in parts.placed(network):
                part.forget()

    # The profiler would warn of a tensor that the last call left on a module, and this one frees.
    attributes = [value for module in users_modules(network) for value in vars(module).values()]
    peak = peak_mib(partial(step.eager, task.batches("train")[0]), device, release)
    del attributes
    return peak


def _twin_cost(
    setup: Setup, ours: Trainable, task: Task, budget: Budget, our_step_ms: float
) -> Cost:
    """Time the network's twin in PyG on a whole batch, or else both networks on one sample.

    A time on a sample has a metric of its own, so that nothing sets it beside a whole step's.
    """
    needed = _twin_bytes(ours, task, setup.spec.settings.network.width)
    if needed > min(WHOLE_BYTES, memory.spare() / 2):
        reason = f"would need about {needed / 1e9:.1f} GB"
    elif 2 * our_step_ms > budget.milliseconds:
        reason = "would take too long"
    else:
        return Cost({"pyg_step_ms": _twin_ms(setup, ours, task, budget)}, [])

    twin = twins.in_pyg(ours)
    sample = samples.of_batch(task, min(SAMPLE_SHARE, SAMPLE_BYTES / needed))
    figures = {
        "sample_step_ms": _sample_ms(setup, ours, task, sample, budget, in_pyg=False),
        "sample_pyg_step_ms": _sample_ms(setup, twin, task, sample, budget, in_pyg=True),
    }
    text = f"PyG's whole step {reason}, so it was timed beside ours on {sample.description}"
    return Cost(figures, [Note("timed_on_sample", text, "pyg_step_ms")])


def _twin_ms(setup: Setup, ours: Trainable, task: Task, budget: Budget) -> float:
    network = twins.in_pyg(ours).train()
    if isinstance(task.x, Sparse):
        task = setup.task("pyg")
    step, rows = setup.step(network, task, "pyg"), task.batches("train")[0]
    return median_ms(lambda: step(rows), setup.spec.device, 0.1, budget)


def _plain_ms(setup: Setup, network: Trainable, task: Task, step: Step, budget: Budget) -> float:
    """Time a whole network's step without acceleration. It can't be given a sample of its batch."""
    arcs = task.batch(task.batches("train")[0]).graph.num_arcs
    needed = 4 * FLOAT_BYTES * arcs * setup.spec.settings.network.width
    if needed > min(WHOLE_BYTES, memory.spare() / 2):
        raise faults.Unsuited("it would need too much memory; --implementation pyg times it")
    accelerated.switch_off(network)
    return _step_ms(network, task, step, setup.spec.device, budget)


def _sample_ms(
    setup: Setup,
    network: Trainable,
    task: Task,
    sample: samples.Sample,
    budget: Budget,
    in_pyg: bool,
) -> float:
    """Time an eager step on the sample. As in a whole step, PyG's is dense and is not fused."""
    optimiser = make_optimiser(network.train(), setup.spec.settings.training, fused=not in_pyg)
    step = Step(lambda rows: task.loss_on(network, sample.batch(in_pyg), rows), optimiser, False)
    return median_ms(partial(step, sample.rows), setup.spec.device, 0.1, budget)


def _twin_bytes(ours: Trainable, task: Task, width: int) -> int:
    """Estimate the memory of PyG's step: its dense features, and a few tensors of messages."""
    batch = task.batch(task.first_rows())
    features = math.prod(batch.x.shape)
    signals, largest_messages = math.prod(batch.x.shape[: ours.vertex_axis]), 0
    for part in parts.placed(ours):
        if graph := part.graph(batch):
            # A module doesn't say how wide its messages are.
            per_arc = part.layer._reference_per_arc if isinstance(part, parts.OnGraph) else width
            largest_messages = max(largest_messages, signals * graph.num_arcs * per_arc)
    return FLOAT_BYTES * (4 * largest_messages + 3 * features)
