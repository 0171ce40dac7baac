"""What a finished trial's network costs: its time to predict, its memory, and PyG's step."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from suites.core import faults, memory
from suites.core.measure import median_ms, peak_mib
from suites.models import parts, twins
from suites.models.parts import Network
from suites.tasks import Task
from suites.trials.setup import Setup
from suites.trials.step import Step
from unified import Sparse


def measure(
    setup: Setup, network: Network, task: Task, step: Step
) -> tuple[dict[str, float], list[str]]:
    """The figures, and a note for each that could not be had. This goes on training the network."""
    rows, device = task.batches("train")[0], setup.spec.device

    def release() -> None:
        network.train().zero_grad()
        for part in () if task.static else parts.placed(network):
            part.forget()

    def held() -> float:
        return peak_mib(partial(step.eager, rows), device, release)

    wanted: dict[str, tuple[str, Callable[[], float]]] = {
        "inference_ms": (
            "inference was not timed",
            partial(median_ms, partial(task.predict, network, rows), device, 0.02),
        ),
        "peak_mib": ("memory was not measured", held),
    }
    if setup.spec.implementation == "unified" and setup.model.verified:
        wanted["pyg_step_ms"] = "PyG's step was not timed", partial(_twin_ms, setup, network, task)
    found, notes = {}, []
    for metric, (absent, work) in wanted.items():
        try:
            found[metric] = work()
        except faults.ANY as error:  # the trial is finished, and stays so
            notes.append(f"{absent}: {faults.reason(error)}")
    return found, notes


def _twin_ms(setup: Setup, ours: Network, task: Task) -> float:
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
    task = setup.task(in_pyg=True) if isinstance(task.x, Sparse) else task
    step, rows = setup.step(network, task, in_pyg=True), task.batches("train")[0]
    return median_ms(lambda: step(rows), device)
