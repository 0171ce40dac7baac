"""Running a trial."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import math
import time
import traceback
from typing import Any, NamedTuple

import numpy as np
import torch

from suites.config.spec import Spec
from suites.core import metrics
from suites.data.dataset import Dataset
from suites.networks import parts
from suites.networks.parts import Network
from suites.runtime import faults, machine, memory
from suites.store.records import NO_ARC_FEATURES, Record
from suites.tasks import Task
from suites.train import checkpoints, costs, equivalence, training, untrained
from suites.train.setup import Setup, seeded
from suites.train.state import RUNAWAY
from unified.kernels import backends

# The summaries of a network's layers or, if they could not be had, the record that says why.
Check = list[dict[str, Any]] | Record


class Outcome(NamedTuple):
    record: Record
    weights: bytes = b""
    predictions: bytes = b""


@dataclasses.dataclass
class TrialResult:
    """A record's fields and the trial's files, as they come in."""

    status: str = "ok"
    reason: str = ""
    metrics: dict[str, Any] = dataclasses.field(default_factory=dict)
    curves: dict[str, Any] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    environment: dict[str, str] = dataclasses.field(default_factory=dict)
    weights: bytes = b""
    predictions: bytes = b""


def check(spec: Spec, data: Dataset) -> Check:
    """The equivalence of the trial's layers. It raises only `Mismatch`."""
    try:
        if spec.skip or not (setup := Setup(spec, data)).model.verified:
            return []
        with seeded(spec), memory.bounded(spec.device):
            network, task = setup.network(), setup.task(in_pyg=False)
            return equivalence.check(network, task, f"{spec.model} on {spec.dataset}")
    except equivalence.Mismatch:
        raise
    except faults.ANY as error:
        return raised(spec, error)


def unfinished(spec: Spec, reason: str, status: Any = "failed", **more: Any) -> Record:
    """The record of a trial that has no result."""
    now = time.time()
    return Record(spec.trial_id, spec.plain(), status, reason, started=now, ended=now, **more)


def raised(spec: Spec, error: BaseException) -> Record:
    where = machine.environment(spec.device if torch.cuda.is_available() else "cpu")
    if isinstance(error, faults.UNSUITED):
        return unfinished(spec, faults.reason(error), "skipped", environment=where)
    text = "".join(traceback.format_exception(error))
    return unfinished(spec, faults.reason(error), environment=where, traceback=text)


def run_trial(
    spec: Spec,
    data: Dataset,
    checkpoint: checkpoints.Checkpoint | None = None,
    progress: training.Progress = lambda done: None,
    timings: costs.Timings | None = None,
) -> Outcome:
    """Train and score. Whatever goes wrong is in the record, unless it is the checkpoint's disk."""
    started, neighbours = time.time(), machine.Neighbours(spec.device)
    try:
        if spec.skip:
            raise faults.Unsuited(spec.skip)
        setup, timings = Setup(spec, data), {} if timings is None else timings
        with seeded(spec), memory.bounded(spec.device):
            if not setup.model.stepped:
                found = _solve(setup)
            elif setup.target.trained:
                found = _train(setup, checkpoint, progress, timings)
            elif measured := untrained.measure(setup, progress):
                found = TrialResult(metrics=measured)
            else:
                found = TrialResult(
                    "diverged", "its outputs were not finite under any random weights"
                )
    except checkpoints.Unsaved:
        raise
    except faults.ANY as error:
        return Outcome(raised(spec, error))
    return outcome(setup, found, started, neighbours.busy())


def outcome(setup: Setup, found: TrialResult, started: float, shared: bool) -> Outcome:
    spec = setup.spec
    split = setup.data.split(spec.split)
    sizes = {f"{part}_rows": len(rows) for part, rows in split._asdict().items()}
    found.metrics = {k: v for k, v in (found.metrics | sizes).items() if _finite(v) is not None}
    found.environment = machine.environment(spec.device) | found.environment
    fields: dict[str, Any] = vars(found) | {"settings": setup.settings}
    fields |= {"started": started, "ended": time.time()}
    files = fields.pop("weights"), fields.pop("predictions")
    record = Record(spec.trial_id, spec.plain(), shared_hardware=shared, **fields)
    return Outcome(record, *files)


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _train(
    setup: Setup,
    checkpoint: checkpoints.Checkpoint | None,
    progress: training.Progress,
    timings: costs.Timings,
) -> TrialResult:
    spec, in_pyg = setup.spec, setup.spec.implementation == "pyg"
    ours, task = setup.network(), setup.task(in_pyg)
    step = setup.step(network := setup.implemented(ours), task, in_pyg)
    run = training.Training(network, task, spec.settings, step)
    with backends.watched() as use, contextlib.closing(step):
        run.run(checkpoint, progress)
    return concluded(setup, ours, run, use, timings)


def concluded(
    setup: Setup,
    ours: Network,
    run: training.Training,
    use: backends.Use,
    timings: costs.Timings,
    stack: int = 0,
) -> TrialResult:
    """Of a network that holds its kept weights, and trained alone or in a `stack` of that size."""
    spec, in_pyg, kind = setup.spec, setup.spec.implementation == "pyg", setup.model.kind
    network: Any = run.network
    task, step, curves = run.task, run.step, run.ledger.curves
    own = [p.layer for p in parts.graph_layers(ours) if kind and type(p.layer) is kind.make]
    slow = [layer._told_slow for layer in own[:1]]
    found = TrialResult(
        metrics={
            "parameters": parts.count(network),
            "layer_parameters": sum(map(parts.count, parts.placed(ours))),
            "slices": own[0].slices if own else None,
            "epochs": run.epochs,
            "step_ms": run.step_ms(),
        },
        curves={name: list(map(_finite, c[: run.epochs].tolist())) for name, c in curves.items()},
        notes=[*sorted(use.notes), *filter(None, [step.note, setup.model.caveat, *slow])],
        environment={"backend": use.name, "captured": "yes" if step.captured else "no"},
    )
    found.environment["stack"] = str(stack or 1)
    if _ignores_arc_features(setup, ours):
        found.notes.append(NO_ARC_FEATURES)
    if run.ledger.diverged:
        reason = f"the loss was not finite, or over {RUNAWAY:g}, in epoch {run.epochs}"
        return dataclasses.replace(found, status="diverged", reason=reason)

    _score(setup, network, task, found)
    if found.status == "diverged":
        return found
    kept = {n: c[run.kept_epoch - 1] for n, c in found.curves.items() if n.startswith("validation")}
    found.metrics |= {"kept_epoch": run.kept_epoch, **kept}
    figures, notes = costs.measure(setup, network, task, step, timings, stacked=bool(stack))
    found.environment["captured"] = "yes" if figures.pop("captured") else "no"
    found.metrics |= figures
    found.notes += notes
    if spec.test and in_pyg:
        found.metrics["pyg_step_ms"] = run.step_ms()
        if spec.settings.feature_dropout:
            found.notes.append("PyG's layer has no feature_dropout, and trained without it")
    return found


def _ignores_arc_features(setup: Setup, network: Network) -> bool:
    if setup.data.edge_attr is None or setup.spec.control:
        return False
    usable = {"features", *["types"] * bool(setup.layout.arc_types)}
    return not any(p.reads_arc_features and p.arc_input in usable for p in parts.placed(network))


def solved(setup: Setup) -> tuple[Network, Task, int]:
    """A model that takes no steps: its fitted network, its task and its number of parameters."""
    network, task, data = setup.network(), setup.task(in_pyg=False), setup.data
    rows = task.rows["train"].numpy()
    rows = np.sort(rows) if setup.spec.settings.refit else rows
    return network, task, setup.model.solve(network, data.features[rows], data.labels[rows])


def _solve(setup: Setup) -> TrialResult:
    network, task, size = solved(setup)
    _score(setup, network, task, found := TrialResult(metrics={"parameters": size}))
    # It was not fitted to the task's loss.
    found.metrics = {k: v for k, v in found.metrics.items() if not k.endswith("_loss")}
    return found


def _score(setup: Setup, network: Network, task: Task, found: TrialResult) -> None:
    """Add the scores and predictions of the kept weights and, if the test was scored, those.

    If any held-out row has no usable prediction, the trial has diverged and gets no score.
    """
    spec, arrays, measured = setup.spec, dict[str, Any](), dict[str, float]()
    held_out = ["test", "validation"] if spec.test else ["validation"]
    for part in (part for part in held_out if len(task.rows[part])):
        outputs, rows = task.predict(network, task.rows[part]), task.rows[part].cpu().numpy()
        target = torch.tensor(setup.data.labels[rows], device=spec.device)
        if not metrics.usable(outputs, target):
            found.status, found.reason = "diverged", f"its outputs on {part} rows were not finite"
            return
        scores = task.scores(outputs, target, final=True)
        measured |= {f"{part}_{name}": float(value) for name, value in scores.items()}
        compact = {"rows": rows.astype(np.uint32), **task.target.compact(outputs, target)}
        arrays |= {f"{part}_{name}": values for name, values in compact.items()}
        if part == held_out[0] and (fault := task.target.fault(outputs, target)):
            under = f" under the {spec.control} control" if spec.control else ""
            found.notes.append(f"at least one trial{under} gave every {part} row {fault}")
    found.metrics |= measured
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    found.predictions = buffer.getvalue()
    if spec.test:
        layout = setup.layout._replace(graph=setup.data.graph.num_vertices)._asdict()  # type: ignore[arg-type]
        state: dict[str, Any] = {
            "network": network.state_dict(),
            "layout": layout,
            "names": task.target.names,
            "fitted": setup.fitted.to_json(),
        }
        found.weights = checkpoints.serialised(state)
