"""The check that lets a user's module train accelerated: it must equal its plain run in PyG."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from suites.core.notes import Note
from suites.networks import accelerated
from suites.networks.parts import Trainable
from suites.runtime import faults
from suites.tasks import Task
from suites.train import randomness
from suites.train.step import trainable_parameters
from unified.acceleration import left_to_pyg
from unified.acceleration.context import FEWEST_ARCS, is_edge_index
from unified.acceleration.views import has_fused, layers_of
from unified.kernels import backends

# The two runs may differ by this share of their size. It allows for float32, in which a ReLU near
# 0 may fall either way.
TOLERANCE = 1e-3
# A layer is checked on at most this many times the fewest arcs that are fused.
SAMPLE = 8
CHECKED = "after its outputs and gradients matched its plain run in PyG"


class Verdict(NamedTuple):
    """Whether the network trains accelerated, what its row says of that, and the error measured."""

    is_accelerated: bool = False
    fuses: bool = False
    note: Note | None = None
    error: float | None = None

    def apply_to(self, network: Trainable) -> None:
        if self.is_accelerated:
            accelerated.switch_on(network)
            # While a CUDA graph is recorded, each layer would go back to PyG.
            network.is_capturable = not self.fuses


class _Run(NamedTuple):
    """The outputs with the gradients as one vector, and the number of sparse products."""

    results: tuple[Tensor, Tensor]
    products: int


def check(build: Callable[[], Trainable], task: Task, device: str) -> Verdict:
    """Run a spare network on a training batch, in eval mode, plain and then accelerated."""
    # A layer can't run on a sample if it has a parameter on each arc, say, or divides by a degree
    # that the sample leaves at zero. A limit of 0 takes no sample.
    for most_arcs in (SAMPLE * FEWEST_ARCS[device], 0):
        network = build()
        for layer in layers_of(network) if most_arcs else ():
            layer.register_forward_pre_hook(
                functools.partial(_sampled, most_arcs), with_kwargs=True
            )
        try:
            network.replay_epochs(1)
            state = copy.deepcopy(network.state_dict())
            plain = _run(network, task, device)
            network.load_state_dict(state)
        except faults.ANY:
            continue
        if all(result.isfinite().all() for result in plain.results):
            return _compared(network, plain, task, device)
    return Verdict()  # the fault is its own, and its training will report it


def _compared(network: Trainable, plain: _Run, task: Task, device: str) -> Verdict:
    views = accelerated.switch_on(network)
    try:
        fast = _run(network, task, device)
    except faults.ANY as error:
        return _refused(f"accelerated, it failed: {faults.reason(error)}")
    fuses = has_fused(views)
    causes = list(dict.fromkeys(left_to_pyg(views).values()))
    if not fuses and fast.products == plain.products:
        return _refused(causes[0]) if causes else Verdict()
    difference = max(map(_relative_error, fast.results, plain.results))
    if not difference <= TOLERANCE:
        return _refused("accelerated, its outputs or gradients differed from its plain run's")
    if fuses and not causes:
        note = Note("accelerated", f"it trained accelerated, {CHECKED}")
    else:
        what = causes[0] if causes else "its features stay sparse, and nothing is fused"
        note = Note("partly_accelerated", f"it trained accelerated in part, {CHECKED}; {what}")
    return Verdict(True, fuses, note, difference)


def _refused(why: str) -> Verdict:
    return Verdict(note=Note("not_accelerated", f"it trained as PyG runs it: {why}"))


def _run(network: Trainable, task: Task, device: str) -> _Run:
    parameters = trainable_parameters(network)
    kernels: list[str] = []
    use = backends.Use(told=lambda kernel, *arguments: kernels.append(kernel))
    with randomness.seeded(0, device):
        rows = task.batches("train")[0]
        batch = task.batch(rows)
        with backends.watched(use):
            outputs = task.outputs_on(network.eval(), batch, rows)
    assert batch.target is not None
    loss = task.target.loss(outputs, batch.target)
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    results = outputs.detach(), torch.cat([gradient.flatten() for gradient in gradients])
    return _Run(results, kernels.count("product") + kernels.count("products"))


def _relative_error(ours: Tensor, theirs: Tensor) -> float:
    error = (ours - theirs).norm() / theirs.norm().clamp(min=torch.finfo(theirs.dtype).tiny)
    return float(error.nan_to_num(torch.inf))


def _sampled(most_arcs: int, layer: nn.Module, arguments: Any, options: dict[str, Any]) -> Any:
    """Cut a layer's arguments to at most so many arcs, so that PyG's run needs little memory."""
    values = [value for value in (*arguments, *options.values()) if isinstance(value, Tensor)]
    arcs = max((value.shape[1] for value in values if is_edge_index(value)), default=0)
    if arcs <= most_arcs:
        return None
    step = -(-arcs // most_arcs)

    def cut(value: Any) -> Any:
        if is_edge_index(value):
            return value[:, ::step] if value.shape[1] == arcs else value
        is_on_arcs = isinstance(value, Tensor) and value.shape[:1] == (arcs,)
        return value[::step] if is_on_arcs and value is not values[0] else value

    return tuple(map(cut, arguments)), {name: cut(value) for name, value in options.items()}
