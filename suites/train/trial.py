"""Running a trial, from its spec to its record."""

from __future__ import annotations

import contextlib
import math
import time
import traceback
from typing import Any, NamedTuple

import numpy as np
import torch

from suites.config.spec import Spec
from suites.core.notes import Note
from suites.data.dataset import Dataset
from suites.models.estimators.base import Estimator, Fitting
from suites.networks import parts
from suites.networks.parts import Trainable
from suites.runtime import faults, machine, memory
from suites.store.records import Record, Status
from suites.tasks import Task
from suites.train import checkpoints, costs, equivalence, rebuilding, scoring, smoothing, untrained
from suites.train.setup import Setup, seeded
from suites.train.state import RUNAWAY
from suites.train.training import Progress, SingleTrainer
from unified.kernels import backends

# The summaries of a network's layers or, if they could not be had, the record that says why.
Check = list[dict[str, Any]] | Record


class Outcome(NamedTuple):
    """A trial's record, and the contents of its files."""

    record: Record
    weights: bytes = b""
    predictions: bytes = b""


def check(spec: Spec, data: Dataset) -> Check:
    """Check the equivalence of the trial's layers. This raises only `Mismatch`."""
    if spec.skip_reason:
        return []
    try:
        setup = Setup(spec, data)
        if not setup.model.verified:
            return []
        with seeded(spec), memory.bounded(spec.device):
            network, task = setup.network(), setup.task("unified")
            return equivalence.check(network, task, f"{spec.model} on {spec.dataset}")
    except equivalence.Mismatch:
        raise
    except faults.ANY as error:
        return raised(spec, error)


def unfinished(spec: Spec, reason: str, status: Status = "failed", **fields: Any) -> Record:
    """Return the record of a trial that has no result."""
    now = time.time()
    return Record(spec.trial_id, spec, status, reason, started=now, ended=now, **fields)


def raised(spec: Spec, error: BaseException) -> Record:
    """Return the record of a trial that ended with this error."""
    environment = machine.environment(spec.device if torch.cuda.is_available() else "cpu")
    if isinstance(error, faults.UNSUITED):
        return unfinished(spec, faults.reason(error), "skipped", environment=environment)
    text = "".join(traceback.format_exception(error))
    return unfinished(spec, faults.reason(error), environment=environment, traceback=text)


def run_trial(
    spec: Spec,
    data: Dataset,
    checkpoint: checkpoints.Checkpoint | None = None,
    progress: Progress = lambda done: None,
    timings: costs.Timings | None = None,
) -> Outcome:
    """Train and score. Whatever goes wrong is in the record, unless it is the checkpoint's disk."""
    started, neighbours = time.time(), machine.OtherLoad(spec.device)
    try:
        if spec.skip_reason:
            raise faults.Unsuited(spec.skip_reason)
        setup = Setup(spec, data)
        with seeded(spec), memory.bounded(spec.device):
            if not setup.model.stepped:
                result = _solve(setup)
            elif setup.target.trained:
                result = _train(setup, checkpoint, progress, {} if timings is None else timings)
            else:
                result = _measure_untrained(setup, progress)
    except checkpoints.Unsaved:
        raise
    except faults.ANY as error:
        return Outcome(raised(spec, error))
    return result.outcome(started, neighbours.busy())


class TrialResult:
    """A record's fields and the trial's files, as they come in. `ours` is the trial's network."""

    def __init__(self, setup: Setup, ours: Trainable) -> None:
        self._setup, model, blueprint = setup, setup.model, setup.blueprint
        self.metrics: dict[str, Any] = {}
        self.notes = model.notes(blueprint, ours)
        self.environment: dict[str, str] = {}
        self.weights = self.predictions = b""
        self.fields: dict[str, Any] = {
            "status": "ok",
            "network": model.facts(blueprint, ours),
            "settings": model.settings(blueprint, ours),
        }

    @property
    def has_diverged(self) -> bool:
        return self.fields["status"] == "diverged"

    def diverge(self, reason: str) -> None:
        self.fields |= {"status": "diverged", "reason": reason}

    def score(self, network: Trainable, task: Task) -> None:
        """Add the scores and predictions of the kept weights and, if the test was scored, those."""
        try:
            scored = scoring.held_out(self._setup, network, task)
        except scoring.NotFinite as error:
            self.diverge(str(error))
            return
        self.metrics |= scored.metrics
        self.notes += scored.notes
        self.predictions = scored.predictions
        if self._setup.spec.test:
            self.weights = scoring.stored_weights(self._setup, network)

    def outcome(self, started: float, shared_hardware: bool) -> Outcome:
        spec = self._setup.spec
        split = self._setup.data.split(spec.split)
        sizes = {f"{part}_rows": len(rows) for part, rows in split._asdict().items()}
        measured = self.metrics | sizes
        record = Record(
            spec.trial_id,
            spec,
            metrics={name: value for name, value in measured.items() if _finite(value) is not None},
            notes=self.notes,
            environment=machine.environment(spec.device) | self.environment,
            shared_hardware=shared_hardware,
            started=started,
            ended=time.time(),
            **self.fields,
        )
        return Outcome(record, self.weights, self.predictions)


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _train(
    setup: Setup,
    checkpoint: checkpoints.Checkpoint | None,
    progress: Progress,
    timings: costs.Timings,
) -> TrialResult:
    verdict = setup.acceleration
    ours, task = setup.network(), setup.task()
    network = setup.implemented(ours)
    verdict.apply_to(network)
    step = setup.step(network, task)
    trainer = SingleTrainer(network, task, setup.spec.settings.training, step)
    with backends.watched() as use, contextlib.closing(step):
        trainer.run(checkpoint, progress)
    return concluded(setup, ours, trainer, use, timings)


def concluded(
    setup: Setup,
    ours: Trainable,
    trainer: SingleTrainer,
    use: backends.Use,
    timings: costs.Timings,
    stack: int = 0,
) -> TrialResult:
    """Score and time a network that holds its kept weights. It trained alone, or in a `stack`."""
    spec, task, step = setup.spec, trainer.task, trainer.step
    result = _of_training(setup, ours, trainer, use)
    result.fields["stack"] = stack or 1
    if trainer.state.diverged:
        result.diverge(f"the loss was not finite, or over {RUNAWAY:g}, in epoch {trainer.epochs}")
        return result

    curves = result.fields["curves"].items()
    at_kept_epoch = {
        name: curve[trainer.kept_epoch - 1] for name, curve in curves if name != "train_loss"
    }
    network = trainer.network
    if setup.model.is_whole:
        recorded_loss = at_kept_epoch.get("validation_loss")
        network, notes = rebuilding.at_kept_epoch(setup, trainer, recorded_loss)
        result.notes += notes
        step = setup.step(network, task)
    result.score(network, task)
    if result.has_diverged:
        return result
    result.metrics |= {"kept_epoch": trainer.kept_epoch, **at_kept_epoch}
    if spec.test and spec.seed < smoothing.SEEDS:
        result.fields["energies"] = smoothing.energies(network, task)
    cost = costs.measure(setup, network, trainer, step, timings, stacked=bool(stack))
    result.metrics |= cost.figures
    result.notes += cost.notes
    result.fields["captured"] = cost.captured
    if spec.test and spec.implementation == "pyg":
        result.metrics["pyg_step_ms"] = trainer.step_ms()
        if spec.settings.layer.feature_dropout and setup.model.layer:
            text = "PyG's layer has no feature_dropout, and trained without it"
            result.notes.append(Note("no_feature_dropout", text))
    return result


def _of_training(
    setup: Setup, ours: Trainable, trainer: SingleTrainer, use: backends.Use
) -> TrialResult:
    """Return what is known of a trial before its network is scored."""
    result, constructor = TrialResult(setup, ours), setup.model.layer
    compared = [
        part.layer
        for part in parts.graph_layers(ours)
        if constructor and type(part.layer) is constructor.make
    ]
    result.metrics = {
        "parameters": parts.count(trainer.network),
        "layer_parameters": sum(map(parts.count, parts.placed(ours) if constructor else [ours])),
        "slices": compared[0].slices if compared else None,
        "epochs": trainer.epochs,
        "step_ms": trainer.step_ms(),
    }
    result.fields["curves"] = {
        name: list(map(_finite, curve[: trainer.epochs].tolist()))
        for name, curve in trainer.state.curves.items()
    }
    result.fields["captured"] = trainer.step.captured
    result.environment["backend"] = use.name
    result.notes += [Note("slower_backend", text) for text in sorted(use.notes)]
    result.notes += trainer.step.notes
    result.notes += filter(None, [setup.acceleration.note])
    result.metrics["acceleration_error"] = setup.acceleration.error
    if compared and compared[0]._slow_warning:
        result.notes.append(Note("slow_layer", compared[0]._slow_warning))
    if constructor and _ignores_arc_features(setup, ours):
        result.notes.append(Note("ignores_edge_features", "it ignores the edge features"))
    return result


def _ignores_arc_features(setup: Setup, network: Trainable) -> bool:
    if setup.data.edge_attr is None or setup.spec.control:
        return False
    usable = ("features", "types") if setup.layout.arc_types else ("features",)
    layers = parts.placed(network)
    return not any(part.reads_arc_features and part.arc_input in usable for part in layers)


def solved(setup: Setup) -> tuple[Trainable, Task, int | None]:
    """Fit a model that takes no steps. Return its network, its task and its parameter count."""
    assert isinstance(setup.model, Estimator)
    network, task, spec = setup.network(), setup.task(), setup.spec
    train, validation = (np.sort(task.rows[part].numpy()) for part in ("train", "validation"))
    fitting = Fitting(setup.inputs, train, validation, spec.split << 20 | spec.seed, spec.threads)
    return network, task, setup.model.solve(network, fitting)


def _solve(setup: Setup) -> TrialResult:
    network, task, size = solved(setup)
    result = TrialResult(setup, network)
    result.score(network, task)
    # It was not fitted to the task's loss.
    scores = {name: value for name, value in result.metrics.items() if not name.endswith("_loss")}
    result.metrics = {"parameters": size, **scores}
    return result


def _measure_untrained(setup: Setup, progress: Progress) -> TrialResult:
    measured = untrained.measure(setup, progress)
    result = TrialResult(setup, setup.network())
    result.metrics = measured
    if not measured:
        result.diverge("its outputs were not finite under any random weights")
    return result
