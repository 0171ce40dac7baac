"""Which trials can be one stack: by their specs, and then by trying it on their networks."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from suites.data import controls
from suites.runtime.faults import Unsuited
from suites.tasks import Task
from suites.train.capture import on_host
from suites.train.setup import Setup
from suites.train.stacked.members import Member, StackedNetwork
from unified.changes.snapshots import STORES, TORCH_ATTRIBUTES
from unified.kernels.stacks import drawing_from

# For a member in the stack, relative to what it gives alone. Rounding stays far below these, and
# another mask or another S far above. A gradient jumps where rounding crosses a ReLU's kink.
TOLERANCES = {"predictions": 1e-3, "outputs": 1e-3, "gradients": 3e-2}
HOOKS = ("_backward_hooks", "_backward_pre_hooks", "_post_accumulate_grad_hooks")


def obstacle(setup: Setup) -> str:
    if setup.spec.implementation != "unified" or not setup.model.verified:
        return "only a unified.Layer can be stacked"
    if setup.spec.control in controls.SEEDED:
        return f"under the {setup.spec.control} control each seed has a graph of its own"
    if not setup.task_class.static:
        return "each seed has other batches of graphs"
    return ""


def disagreement(members: Sequence[Member], task: Task) -> str:
    """Why the stack would not do what its members do alone. It leaves them as they were."""
    first = members[0].network
    for other in members[1:]:
        pairs = zip(first.modules(), other.network.modules(), strict=True)
        if differing := next((name for pair in pairs for name in _differing(*pair)), ""):
            return f"its {differing} differs between the seeds, and is no parameter or buffer"
    if any(
        getattr(one, hook, None)
        for one in (*first.parameters(), *first.modules())
        for hook in HOOKS
    ):
        return "it has a hook on a gradient"
    rows, states = task.pieces(task.rows["train"])[0], [m.generator.get_state() for m in members]
    alone = map(torch.stack, zip(*(_alone(member, task, rows) for member in members), strict=True))
    together = StackedNetwork(members)
    trained = [together.weights[name].requires_grad_() for name in _trained(first)]
    with on_host(first) as found, _draws_named():
        predicted = together.each(lambda: task.predict(together, rows))
        if not all(map(torch.equal, states, (member.generator.get_state() for member in members))):
            found.append("it draws random numbers when it predicts")
        outputs = together.each(lambda: task.outputs(together.train(), rows))
    for member, state in zip(members, states, strict=True):
        member.generator.set_state(state)
    stacked = predicted, outputs.detach(), _gradient(outputs, trained, 1)
    for what, ours, own in zip(TOLERANCES, stacked, alone, strict=True):
        error, size = (one.flatten(1).double().norm(dim=1) for one in (ours - own, own))
        if not found and not (error <= TOLERANCES[what] * size)[size.isfinite()].all():
            found.append(f"its {what} in a stack are not those that it gives alone")
    return " and ".join(found)


@contextlib.contextmanager
def _draws_named() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "random operation" in str(error):  # vmap's refusal, whose advice is not for a user
            raise Unsuited("it draws random numbers of its own") from error
        raise


def _trained(network: nn.Module) -> dict[str, Tensor]:
    return {name: one for name, one in network.named_parameters() if one.requires_grad}


def _gradient(outputs: Tensor, parameters: Sequence[Tensor], axis: int) -> Tensor:
    """End to end along this axis, which is 1 in a stack."""
    shape = outputs.shape[axis:]
    direction = torch.arange(shape.numel()).cos().view(shape).to(outputs).expand_as(outputs)
    found = torch.autograd.grad(outputs, parameters, direction, materialize_grads=True)
    return torch.cat([one.reshape(*one.shape[:axis], -1) for one in found], axis)


def _alone(member: Member, task: Task, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What `TOLERANCES` names. Only torch's norms are known to keep their state in a stack."""
    network, generator = member.network, member.generator
    norms = [part for part in network.modules() if isinstance(part, nn.BatchNorm1d)]
    free = {buffer: buffer.clone() for norm in norms for buffer in norm.buffers()}

    def marks() -> dict[str, tuple[int, int]]:
        every = [*network.named_parameters(), *network.named_buffers()]
        return {name: (id(one), one._version) for name, one in every if one not in free}

    before = marks()
    with drawing_from(torch.Generator(generator.device).set_state(generator.get_state())):
        predicted, outputs = task.predict(network, rows), task.outputs(network.train(), rows)
    if changed := [name for name, mark in marks().items() if before.get(name) != mark]:
        raise Unsuited(f"it changes its own {changed[0].rpartition('.')[2]} as it runs")
    gradient = _gradient(outputs, list(_trained(network).values()), 0)
    for buffer, values in free.items():
        buffer.copy_(values)
    return predicted, outputs.detach(), gradient


def _differing(one: nn.Module, other: nn.Module) -> list[str]:
    """A stack has the first member's attributes for all. Only a dropout's rate may differ."""
    return [
        f"{type(one).__name__}.{name}"
        for name, value in vars(one).items()
        if name
        not in (*TORCH_ATTRIBUTES, *STORES, "training", *["p"] * isinstance(one, nn.Dropout))
        and not _same(value, vars(other).get(name))
    ]


def _same(a: Any, b: Any) -> bool:
    """What this can't compare counts as the same, and is left to the comparison of outputs."""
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
