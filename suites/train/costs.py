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
from suites.train.setup import Setup
from suites.train.step import Step
from unified import Sparse

# By row and metric, what is measured once a row: the figure, or why there is none.
Timings = dict[tuple[Spec, str], float | str]
ABSENT = {
    "step_ms": "the step was not timed",
    "inference_ms": "inference was not timed",
    "peak_mib": "memory was not measured",
    "pyg_step_ms": "PyG's step was not timed",
}


class Cost(NamedTuple):
    """The figures, a note for each that could not be had, and whether the step was captured."""

    figures: dict[str, float]
    notes: list[Note]
    captured: bool


def _row(spec: Spec) -> Spec:
    """Return the spec without all that leaves the cost as it is."""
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
    spec, device, row = setup.spec, setup.spec.device, _row(setup.spec)

    def own_step() -> float:
        rows = task.batches("train")[0]
        with contextlib.closing(step):
            network.train()
            while not step.is_warm(rows):
                step(rows)
            timings[row, "captured"] = step.captured
            return median_ms(partial(step, rows), device)

    def inference() -> float:
        return median_ms(partial(task.predict, network, task.batches("train")[0]), device, 0.02)

    def release() -> None:
        network.train().zero_grad()
        for part in () if task.static else parts.placed(network):
            part.forget()

    def held() -> float:
        return peak_mib(partial(step.eager, task.batches("train")[0]), device, release)

    wanted: dict[str, Callable[[], float]] = {"step_ms": own_step} if stacked else {}
    if spec.test:
        wanted |= {"inference_ms": inference, "peak_mib": held}
    if spec.test and spec.implementation == "unified" and setup.model.layer:
        wanted["pyg_step_ms"] = partial(_twin_ms, setup, network, task)
    figures, notes = {}, []
    for metric, work in wanted.items():
        known = timings if stacked or metric == "pyg_step_ms" else {}
        if (row, metric) not in known:
            try:
                known[row, metric] = work()
            except faults.ANY as error:  # the trial is finished, and stays so
                known[row, metric] = f"{ABSENT[metric]}: {faults.reason(error)}"
        if isinstance(figure := known[row, metric], str):
            notes.append(Note("not_measured", figure, metric))
        else:
            figures[metric] = figure
    return Cost(figures, notes, bool(timings.get((row, "captured")) if stacked else step.captured))


def _twin_ms(setup: Setup, ours: Trainable, task: Task) -> float:
    device, batch = setup.spec.device, task.batch(task.pieces(task.rows["train"])[0])
    copies = math.prod(batch.x.shape[: ours.vertex_axis])
    messages = [
        copies * graph.num_arcs * part.layer._reference_per_arc
        for part in parts.graph_layers(ours)
        if (graph := part.graph(batch))
    ]
    # A timing is not worth filling the host's memory for. Dense features pass through it.
    features = math.prod((setup.data.features if task.static else batch.x).shape)
    needed = 4 * (4 * max(messages, default=0) + 3 * features if device == "cpu" else features)
    if needed > memory.spare() / 2:
        raise faults.Unsuited(f"it would need about {needed / 1e9:.0f} GB")
    network = twins.in_pyg(ours).train()
    task = setup.task("pyg") if isinstance(task.x, Sparse) else task
    step, rows = setup.step(network, task, "pyg"), task.batches("train")[0]
    return median_ms(lambda: step(rows), device)
