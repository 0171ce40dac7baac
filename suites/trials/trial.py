"""Running a trial."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from suites.core import machine, storage
from suites.core.measure import median_ms, peak_mib
from suites.core.messages import first_line
from suites.core.records import Record, Results
from suites.core.spec import Spec
from suites.data import controls
from suites.data.dataset import Dataset
from suites.models import classical, networks, registry
from suites.tasks.task import Task
from suites.trials import checkpoints, equivalence, memory, randomness, training
from suites.trials.step import Step, make_optimiser
from unified.kernels import backends
from unified.kernels.precision import true_float32
from unified.layer import TooLarge
from unified.spectra import UnsuitableGraph

UNSUITED = (registry.Unsuited, UnsuitableGraph, TooLarge)

# The summaries of a network's layers or, if they could not be had, the record that says why.
Check = list[dict[str, Any]] | Record


class Outcome(NamedTuple):
    record: Record
    weights: bytes = b""


@contextlib.contextmanager
def _seeded(spec: Spec) -> Iterator[None]:
    """The trial's own seed and thread count, leaving the caller's as they were."""
    if spec.source:  # a user's file runs once in a process, and may draw or seed as it does
        registry.resolve(spec.layer, spec.source)
    threads = torch.get_num_threads()
    with randomness.seeded(spec.split << 20 | spec.seed, spec.device), true_float32():
        torch.set_num_threads(spec.threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def network_of(spec: Spec, data: Dataset) -> nn.Sequential:
    """The trial's untrained network, of our layers."""
    data = controls.applied(data, spec.control, spec.seed)
    cls = registry.resolve(spec.layer, spec.source)
    return networks.build(cls, spec.settings, data, spec.seed).to(spec.device)


def _task(spec: Spec, data: Dataset, implementation: str) -> Task:
    batch, refit = spec.settings.batch, spec.settings.refit
    dense = implementation == "pyg"
    return Task(data, spec.split, spec.device, batch=batch, refit=refit, dense=dense)


def _step(spec: Spec, network: nn.Module, task: Task, implementation: str) -> Step:
    ours = implementation == "unified"
    capture = ours and spec.device == "cuda"
    optimiser = make_optimiser(network, spec.settings, fused=ours)
    return Step(lambda rows: task.loss(network, rows), optimiser, capture, network)


def check(spec: Spec, data: Dataset) -> Check:
    """The equivalence of the trial's layers. It raises only `Mismatch`."""
    if spec.skip or spec.layer in classical.MODELS:
        return []
    try:
        with _seeded(spec), memory.bounded(spec.device):
            network, task = network_of(spec, data), _task(spec, data, "unified")
            return equivalence.check(network, task, f"{spec.model} on {spec.dataset}")
    except equivalence.Mismatch:
        raise
    except Exception as error:
        return _raised(spec, error)


def unfinished(
    spec: Spec, reason: str, status: Any = "failed", where: dict[str, str] | None = None
) -> Record:
    """The record of a trial that has no result."""
    now = time.time()
    return Record(
        spec.trial_id, spec.plain(), status, reason, environment=where or {}, started=now, ended=now
    )


def _reason(error: Exception) -> str:
    """The error on one line. Ctrl-C inside compiled code comes out as one, and is raised again."""
    cause: BaseException | None = error
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, KeyboardInterrupt):
            raise cause
    said = first_line(error)
    if isinstance(error, UNSUITED):
        return said
    kind = "out of memory" if memory.ran_out(error) else type(error).__name__
    return f"{kind}: {said}" if said else kind


def _raised(spec: Spec, error: Exception) -> Record:
    where = machine.environment(spec.device if torch.cuda.is_available() else "cpu")
    status = "skipped" if isinstance(error, UNSUITED) else "failed"
    return unfinished(spec, _reason(error), status, where)


def run_trial(
    spec: Spec,
    data: Dataset,
    checkpoint: checkpoints.Checkpoint | None = None,
    progress: training.Progress = lambda done: None,
) -> Outcome:
    """Train and score. Whatever goes wrong is in the record, unless it is the checkpoint's disk."""
    started, neighbours = time.time(), machine.Neighbours(spec.device)
    try:
        if spec.skip:
            raise registry.Unsuited(spec.skip)
        with _seeded(spec), memory.bounded(spec.device):
            if spec.layer in classical.MODELS:
                found, weights = _fit_classical(spec, data), b""
            else:
                found, weights = _train(spec, data, checkpoint, progress)
    except checkpoints.Unsaved:
        raise
    except Exception as error:
        return Outcome(_raised(spec, error))
    train, validation, test = map(len, data.split(spec.split))
    found["metrics"] |= {"train_rows": train, "validation_rows": validation, "test_rows": test}
    found["metrics"] = {k: v for k, v in found["metrics"].items() if _finite(v) is not None}
    found |= {"shared_hardware": neighbours.busy(), "started": started, "ended": time.time()}
    found["environment"] = machine.environment(spec.device) | found.get("environment", {})
    return Outcome(Record(spec.trial_id, spec.plain(), **found), weights)


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _train(
    spec: Spec,
    data: Dataset,
    checkpoint: checkpoints.Checkpoint | None,
    progress: training.Progress,
) -> tuple[dict[str, Any], bytes]:
    ours, task = network_of(spec, data), _task(spec, data, spec.implementation)
    network = ours if spec.implementation == "unified" else networks.in_pyg(ours)
    step = _step(spec, network, task, spec.implementation)
    run = training.Training(network, task, spec.settings, step)
    with backends.watched() as use, contextlib.closing(step):
        run.run(checkpoint, progress)

    layers = [module.layer for module in networks.graph_layers(ours)]
    own = [layer for layer in layers if type(layer) is registry.resolve(spec.layer, spec.source)]
    metrics: dict[str, Any] = {
        "parameters": networks.count(network),
        "layer_parameters": sum(map(networks.count, layers)),
        "slices": own[0].slices if own else None,
        "epochs": run.epochs,
        "step_ms": run.step_ms(),
    }
    curves = {name: list(map(_finite, c[: run.epochs].tolist())) for name, c in run.curves.items()}
    found: dict[str, Any] = {
        "status": "ok",
        "metrics": metrics,
        "curves": curves,
        "notes": [*sorted(use.notes), *filter(None, [step.note])],
        "environment": {"backend": use.name, "captured": "yes" if step.captured else "no"},
    }
    if run.diverged:
        reason = f"the loss was not finite, or over {training.RUNAWAY:g}, in epoch {run.epochs}"
        return found | {"status": "diverged", "reason": reason}, b""

    metrics["kept_epoch"] = run.kept_epoch
    metrics |= {n: c[run.kept_epoch - 1] for n, c in curves.items() if n.startswith("validation")}
    part = "test" if spec.test else "validation"
    rows = getattr(data.split(spec.split), part)
    logits = task.predict(network, torch.tensor(rows, device=spec.device))
    labels = torch.tensor(data.labels[rows], device=spec.device)
    if len(logits.argmax(1).unique()) == 1 < len(labels.unique()):
        under = f" under the {spec.control} control" if spec.control else ""
        found["notes"].append(f"at least one trial{under} gave every {part} row the same class")
    if not spec.test:
        return found, b""
    scores = task.scores(logits, labels)
    metrics |= {f"test_{name}": float(value) for name, value in scores.items()}
    weights = checkpoints.serialised({"network": network.state_dict()})

    def measured(metric: str, absent: str, work: Callable[[], float]) -> None:
        """The trial is finished, and stays so whatever becomes of this."""
        try:
            metrics[metric] = work()
        except Exception as error:
            found["notes"].append(f"{absent}: {_reason(error)}")

    # These go on stepping the network, so they come after its weights are scored and saved.
    batch, device = task.batches()[0], spec.device
    predict, train = partial(task.predict, network, batch), partial(step.eager, batch)
    measured("inference_ms", "inference was not timed", lambda: median_ms(predict, device, 0.02))
    release = network.train().zero_grad
    measured("peak_mib", "memory was not measured", lambda: peak_mib(train, device, release))
    if spec.implementation == "unified":
        twin = partial(_pyg_step_ms, spec, data, ours, task)
        measured("pyg_step_ms", "PyG's step was not timed", twin)
    else:
        metrics["pyg_step_ms"] = metrics["step_ms"]
        if spec.settings.feature_dropout:
            found["notes"].append("PyG's layer has no feature_dropout, and trained without it")
    return found, weights


def _pyg_step_ms(spec: Spec, data: Dataset, ours: nn.Module, task: Task) -> float:
    copies = 1 if task.per_vertex else task.batch
    messages = [
        copies * bound.graph.num_arcs * max(bound.layer.in_channels, bound.layer.out_channels)
        for bound in networks.graph_layers(ours)
        if bound.graph
    ]
    # A timing is not worth filling the host's memory for. Dense features pass through it.
    features = math.prod(data.features.shape)
    needed = 4 * (4 * max(messages, default=0) + 3 * features if spec.device == "cpu" else features)
    if needed > memory.spare() / 2:
        raise registry.Unsuited(f"it would need about {needed / 1e9:.0f} GB")
    network = networks.in_pyg(ours).train()
    task = _task(spec, data, "pyg") if task.per_vertex else task
    step, batch = _step(spec, network, task, "pyg"), task.batches()[0]
    return median_ms(lambda: step(batch), spec.device)


def _fit_classical(spec: Spec, data: Dataset) -> dict[str, Any]:
    train, validation, test = data.split(spec.split)
    parts = {"test": test} if spec.test else {}
    if spec.settings.refit:
        train = np.sort(np.concatenate([train, validation]))
    else:
        parts["validation"] = validation
    x = data.features.astype(np.float64)
    if not isinstance(x, np.ndarray):  # liblinear takes 32-bit indices only
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    fitted = classical.MODELS[spec.layer]().fit(x[train], data.labels[train])
    scores = {f"{name}_accuracy": fitted.score(x[r], data.labels[r]) for name, r in parts.items()}
    return {"status": "ok", "metrics": {**scores, "parameters": classical.parameters(fitted)}}


def trained(results: Results, record: Record, data: Dataset) -> nn.Sequential:
    """A finished trial's network, on the CPU and in eval mode."""
    spec = Spec.from_plain({**record.spec, "device": "cpu"})
    path = results.weights_path(record.trial_id)
    if spec.data != data.fingerprint:
        raise ValueError(f"{data.name} has changed since trial {record.trial_id} was trained")
    if spec.implementation != "unified" or not storage.sound_zip(path):
        raise ValueError(f"trial {record.trial_id} has no intact weights of our layers at {path}")
    with _seeded(spec):
        network = network_of(spec, data)
    network.load_state_dict(training.read_state(path, "cpu")["network"])
    return network.eval()
