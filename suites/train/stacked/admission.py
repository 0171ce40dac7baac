"""Which trials can be one stack: by their specs, and then by trying it on their networks."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from suites.data import controls
from suites.runtime.faults import Unsuited
from suites.tasks import Task
from suites.train.capture import host_side_effects
from suites.train.setup import Setup
from suites.train.stacked.members import Member, StackedNetwork
from suites.train.step import trainable_parameters
from unified.changes.snapshots import STORES, TORCH_ATTRIBUTES
from unified.kernels.stacks import drawing_from

# A member's results in the stack may differ by so much, relative to those that it gives alone.
# Rounding stays far below these, and another mask or another S far above. A gradient jumps where
# rounding crosses a ReLU's kink.
TOLERANCES = {"predictions": 1e-3, "outputs": 1e-3, "gradients": 3e-2}
GRADIENT_HOOKS = ("_backward_hooks", "_backward_pre_hooks", "_post_accumulate_grad_hooks")


class _Results(NamedTuple):
    """What a network gives in eval mode and in training, with its gradients laid end to end."""

    predictions: Tensor
    outputs: Tensor
    gradients: Tensor


def obstacle(setup: Setup) -> str:
    """Say why trials with this spec can never be stacked, or return ""."""
    if setup.spec.implementation != "unified" or not setup.model.verified:
        return "only a unified.Layer can be stacked"
    if setup.spec.control in controls.SEEDED:
        return f"under the {setup.spec.control} control each seed has a graph of its own"
    if not setup.task_class.static:
        return "each seed has other batches of graphs"
    return ""


def disagreement(members: Sequence[Member], task: Task) -> str:
    """Say why the stack would not do what its members do alone, or return "".

    The members are left as they were.
    """
    networks = [member.network for member in members]
    if attribute := _differing_attribute(networks):
        return f"its {attribute} differs between the seeds, and is no parameter or buffer"
    if _has_gradient_hook(networks[0]):
        return "it has a hook on a gradient"
    rows = task.pieces(task.rows["train"])[0]
    alone = [_run_alone(member, task, rows) for member in members]
    together, side_effects = _run_together(members, task, rows)
    if side_effects:
        return " and ".join(side_effects)
    for quantity, tolerance in TOLERANCES.items():
        expected = torch.stack([getattr(results, quantity) for results in alone])
        error, size = _norms(getattr(together, quantity) - expected), _norms(expected)
        if not (error <= tolerance * size)[size.isfinite()].all():
            return f"its {quantity} in a stack are not those that it gives alone"
    return ""


def _norms(stacked: Tensor) -> Tensor:
    """Return the norm of each member's part of a tensor."""
    return stacked.flatten(1).double().norm(dim=1)


def _has_gradient_hook(network: nn.Module) -> bool:
    owners = [*network.parameters(), *network.modules()]
    return any(getattr(owner, hooks, None) for owner in owners for hooks in GRADIENT_HOOKS)


def _run_together(
    members: Sequence[Member], task: Task, rows: Tensor
) -> tuple[_Results, list[str]]:
    """Return the results of the members as one stack, and the side effects that it had."""
    states = [member.generator.get_state() for member in members]
    first, stack = members[0].network, StackedNetwork(members)
    parameters = [
        stack.weights[name].requires_grad_()
        for name, parameter in first.named_parameters()
        if parameter.requires_grad
    ]
    with host_side_effects(first) as side_effects, _refusing_draws():
        predictions = stack.for_each_member(lambda: task.predict(stack, rows))
        if not all(map(torch.equal, states, (member.generator.get_state() for member in members))):
            side_effects.append("it draws random numbers when it predicts")
        outputs = stack.for_each_member(lambda: task.outputs(stack.train(), rows))
    for member, state in zip(members, states, strict=True):
        member.generator.set_state(state)
    gradients = _flat_gradients(outputs, parameters, axis=1)
    return _Results(predictions, outputs.detach(), gradients), side_effects


@contextlib.contextmanager
def _refusing_draws() -> Iterator[None]:
    """Replace vmap's refusal of a random operation, whose advice is not meant for a user."""
    try:
        yield
    except RuntimeError as error:
        if "random operation" in str(error):
            raise Unsuited("it draws random numbers of its own") from error
        raise


def _run_alone(member: Member, task: Task, rows: Tensor) -> _Results:
    """Return the results of a member's own network, and refuse one that changes its weights.

    torch's batch norms may change theirs, since only they are known to do so in a stack too.
    """
    network, generator = member.network, member.generator
    norms = [part for part in network.modules() if isinstance(part, nn.BatchNorm1d)]
    statistics = {buffer: buffer.clone() for norm in norms for buffer in norm.buffers()}

    def versions() -> dict[str, tuple[int, int]]:
        return {
            name: (id(tensor), tensor._version)
            for name, tensor in (*network.named_parameters(), *network.named_buffers())
            if tensor not in statistics
        }

    before = versions()
    with drawing_from(torch.Generator(generator.device).set_state(generator.get_state())):
        predictions, outputs = task.predict(network, rows), task.outputs(network.train(), rows)
    for name, version in versions().items():
        if before.get(name) != version:
            raise Unsuited(f"it changes its own {name.rpartition('.')[2]} as it runs")
    gradients = _flat_gradients(outputs, trainable_parameters(network), axis=0)
    for buffer, values in statistics.items():
        buffer.copy_(values)
    return _Results(predictions, outputs.detach(), gradients)


def _flat_gradients(outputs: Tensor, parameters: Sequence[Tensor], axis: int) -> Tensor:
    """Return the gradients in a fixed direction, end to end along `axis`, which is 1 in a stack."""
    shape = outputs.shape[axis:]
    direction = torch.arange(shape.numel()).cos().view(shape).to(outputs).expand_as(outputs)
    gradients = torch.autograd.grad(outputs, parameters, direction, materialize_grads=True)
    return torch.cat([gradient.reshape(*gradient.shape[:axis], -1) for gradient in gradients], axis)


def _differing_attribute(networks: Sequence[nn.Module]) -> str:
    """Name an attribute of a module that differs between the networks, or return "".

    A stack uses the first member's attributes for all. Only a dropout's rate may differ.
    """
    first, *others = networks
    for other in others:
        for module, counterpart in zip(first.modules(), other.modules(), strict=True):
            ignored = {*TORCH_ATTRIBUTES, *STORES, "training"}
            if isinstance(module, nn.Dropout):
                ignored.add("p")
            for name, value in vars(module).items():
                if name not in ignored and not _same(value, vars(counterpart).get(name)):
                    return f"{type(module).__name__}.{name}"
    return ""


def _same(a: Any, b: Any) -> bool:
    """Say whether two attributes are equal.

    Those that can't be compared count as equal, and are left to the comparison of outputs.
    """
    if type(a) is not type(b):
        return False
    if isinstance(a, Tensor):
        return torch.equal(a.to_dense(), b.to_dense())
    if isinstance(a, np.ndarray | np.generic):
        return np.array_equal(a, b)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, dict):
        return _same(list(a.items()), list(b.items()))
    if isinstance(a, functools.partial):
        return _same((a.args, a.keywords), (b.args, b.keywords))
    return a == b or not isinstance(a, str | int | float)
