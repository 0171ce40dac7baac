"""Which trials can be one stack: by their specs, and then by trying it on their networks."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from suites.core.faults import Unsuited
from suites.core.spec import Spec
from suites.data import controls
from suites.tasks import TASKS, Task
from suites.trials.capture import on_host
from suites.trials.setup import Setup
from suites.trials.stacked.members import Member, Together
from unified.kernels.stacks import drawing_from
from unified.settings import STORES, TORCHS

# Of a member's outputs in the stack, relative to the largest that it gives alone. Rounding stays
# far below this, and another mask or another S far above.
TOLERANCE = 1e-3


def kin(spec: Spec) -> Spec:
    """What the members of a stack have in common."""
    settings = dataclasses.replace(spec.settings, rate=1.0, weight_decay=0.0, dropout=0.0)
    return dataclasses.replace(spec, settings=settings, recipe="", seed=0)


def obstacle(setup: Setup) -> str:
    if setup.spec.implementation != "unified" or not setup.model.verified:
        return "only a unified.Layer can be stacked"
    if setup.spec.control in controls.DRAWN:
        return f"under the {setup.spec.control} control each seed has a graph of its own"
    if not TASKS[setup.data.task].static:
        return "each seed has other batches of graphs"
    return ""


@torch.no_grad()
def disagreement(members: Sequence[Member], task: Task) -> str:
    """Why the stack would not do what its members do alone. It leaves them as they were."""
    for other in members[1:]:
        pairs = zip(members[0].network.modules(), other.network.modules(), strict=True)
        if differing := next((name for pair in pairs for name in _differing(*pair)), ""):
            return f"its {differing} differs between the seeds, and is no parameter or buffer"
    rows, states = task.pieces(task.rows["train"])[0], [m.generator.get_state() for m in members]
    alone = torch.stack([_alone(member, task, rows) for member in members])
    together = Together(members)
    with on_host(members[0].network) as found, _draws_named():
        stacked = together.each(lambda: task.outputs(together.train(), rows))
        drawn = [member.generator.get_state() for member in members]
        together.each(lambda: task.predict(together, rows))
        members[0].network.train()
    if not all(map(torch.equal, drawn, (member.generator.get_state() for member in members))):
        found.append("it draws random numbers when it predicts")
    for member, state in zip(members, states, strict=True):
        member.generator.set_state(state)
    error, size = ((one.flatten(1).abs().amax(1)) for one in (stacked - alone, alone))
    if not found and not (error <= TOLERANCE * size)[size.isfinite()].all():
        found.append("its outputs in a stack are not those that it gives alone")
    return " and ".join(found)


@contextlib.contextmanager
def _draws_named() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "random operation" in str(error):  # vmap's refusal, whose advice is not for a user
            raise Unsuited("it draws random numbers of its own") from error
        raise


def _alone(member: Member, task: Task, rows: Tensor) -> Tensor:
    network, generator = member.network.train(), member.generator
    spare = torch.Generator(generator.device).set_state(generator.get_state())
    buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}
    with drawing_from(spare):
        return torch.func.functional_call(network, buffers, task.batch(rows)[:-1])


def _differing(one: torch.nn.Module, other: torch.nn.Module) -> list[str]:
    """A stack has the first member's attributes for all. Only a dropout's rate may differ."""
    return [
        f"{type(one).__name__}.{name}"
        for name, value in vars(one).items()
        if name not in (*TORCHS, *STORES, "training", *["p"] * isinstance(one, torch.nn.Dropout))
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
