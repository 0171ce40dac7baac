"""What a finished trial's network costs: its time to predict, its memory, and PyG's step."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from suites.config.spec import Spec
from suites.core.notes import Note
from suites.networks import parts, twins
from suites.networks.parts import Trainable
from suites.runtime import faults, memory
from suites.runtime.measure import median_ms, peak_mib
from suites.tasks import Task
from suites.train.capture import users_modules
from suites.train.setup import Setup
from suites.train.step import Step
from unified import Sparse

# This holds what is measured once for each row of a table. The key is the row and the metric, and
# the value is the figure or the reason why there is none.
Timings = dict[tuple[Spec, str], float | str]
NOT_MEASURED = {
    "step_ms": "the step was not timed",
    "inference_ms": "inference was not timed",
    "peak_mib": "memory was not measured",
    "pyg_step_ms": "PyG's step was not timed",
}
FLOAT_BYTES = 4


class Cost(NamedTuple):
    """The figures, a note for each that could not be had, and whether the step was captured."""

    figures: dict[str, float]
    notes: list[Note]
    captured: bool


def _row(spec: Spec) -> Spec:
    """Return the spec with every setting blanked that has no effect on the cost."""
    has_dropout = {"dropout": 0.5} if spec.settings.network.dropout else {}
    return dataclasses.replace(spec.architecture().changed(has_dropout), split=0, draw=0)


def measure(
    setup: Setup, network: Trainable, task: Task, step: Step, timings: Timings, stacked: bool
) -> Cost:
    """Measure the network's time and memory. This goes on training it.

    PyG's step is that of the same network with no layer or kernel of ours. A user's module is timed
    in that way too, so that it can be set beside the others. That step is timed once a row, as is
    everything of a `stacked` trial, whose network has not yet taken a step on its own.
    """
    spec, row = setup.spec, _row(setup.spec)

    def stacked_step_ms() -> float:
        milliseconds = _step_ms(network, task, step, spec.device)
        timings[row, "captured"] = step.captured
        return milliseconds

    measurements: dict[str, Callable[[], float]] = {}
    if stacked:
        measurements["step_ms"] = stacked_step_ms
    if spec.test:
        measurements["inference_ms"] = partial(_inference_ms, network, task, spec.device)
        measurements["peak_mib"] = partial(_step_mib, network, task, step, spec.device)
    if spec.test and spec.implementation == "unified" and setup.model.layer:
        measurements["pyg_step_ms"] = partial(_twin_ms, setup, network, task)

    figures, notes = {}, []
    for metric, measurement in measurements.items():
        cache = timings if stacked or metric == "pyg_step_ms" else {}
        if (row, metric) not in cache:
            try:
                cache[row, metric] = measurement()
            except faults.ANY as error:  # the trial is finished, and stays so
                cache[row, metric] = f"{NOT_MEASURED[metric]}: {faults.reason(error)}"
        figure = cache[row, metric]
        if isinstance(figure, str):
            notes.append(Note("not_measured", figure, metric))
        else:
            figures[metric] = figure
    captured = bool(timings.get((row, "captured"))) if stacked else step.captured
    return Cost(figures, notes, captured)


def _step_ms(network: Trainable, task: Task, step: Step, device: str) -> float:
    """Warm up a step that has not run yet, time it, and close it."""
    rows = task.batches("train")[0]
    with contextlib.closing(step):
        network.train()
        while not step.is_warm(rows):
            step(rows)
        return median_ms(partial(step, rows), device)


def _inference_ms(network: Trainable, task: Task, device: str) -> float:
    return median_ms(partial(task.predict, network, task.batches("train")[0]), device, 0.02)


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


def _twin_ms(setup: Setup, ours: Trainable, task: Task) -> float:
    """Time a step of the network's twin in PyG, unless that would fill the host's memory."""
    needed = _twin_host_bytes(setup, ours, task)
    if needed > memory.spare() / 2:
        raise faults.Unsuited(f"it would need about {needed / 1e9:.0f} GB")
    network = twins.in_pyg(ours).train()
    if isinstance(task.x, Sparse):
        task = setup.task("pyg")
    step, rows = setup.step(network, task, "pyg"), task.batches("train")[0]
    return median_ms(lambda: step(rows), setup.spec.device)


def _twin_host_bytes(setup: Setup, ours: Trainable, task: Task) -> int:
    """Estimate the host's memory for PyG's step. Even a GPU's dense features pass through it."""
    batch = task.batch(task.pieces(task.rows["train"])[0])
    features = math.prod((setup.data.features if task.static else batch.x).shape)
    if setup.spec.device != "cpu":
        return FLOAT_BYTES * features
    signals, largest_messages = math.prod(batch.x.shape[: ours.vertex_axis]), 0
    for part in parts.graph_layers(ours):
        if graph := part.graph(batch):
            messages = signals * graph.num_arcs * part.layer._reference_per_arc
            largest_messages = max(largest_messages, messages)
    return FLOAT_BYTES * (4 * largest_messages + 3 * features)
