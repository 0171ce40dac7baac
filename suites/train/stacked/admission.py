"""Which trials can be one stack: by their specs, and then by trying it on their networks."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from suites.data import controls
from suites.networks import parts
from suites.networks.whole import WholeNetwork
from suites.runtime.faults import Unsuited
from suites.tasks import Task
from suites.train import padding
from suites.train.capture import KNOWN_PACKAGES, host_side_effects, outside_variables, users_modules
from suites.train.setup import Setup
from suites.train.stacked import sizes
from suites.train.stacked.members import Member, StackedNetwork, running_statistics
from suites.train.stacked.tasks import StackedTask
from suites.train.stacked.trainer import StackedTrainer, gradient_of
from suites.train.step import agree, trainable_parameters
from suites.train.training import Trainer
from unified.changes.snapshots import STORES, TORCH_ATTRIBUTES

# A member's results in the stack may differ by so much, relative to those that it gives alone.
# Rounding stays far below these, and another mask or another S far above. A gradient jumps where
# rounding crosses a ReLU's kink.
TOLERANCES = {"predictions": 1e-3, "outputs": 1e-3, "gradients": 3e-2}
GRADIENT_HOOKS = ("_backward_hooks", "_backward_pre_hooks", "_post_accumulate_grad_hooks")
# Code that is not ours takes so many training steps, in the stack and alone.
FIRST_STEPS = 3


class _Results(NamedTuple):
    """What a network gives in eval mode and in training, with its gradients laid end to end."""

    predictions: Tensor
    outputs: Tensor
    gradients: Tensor


def obstacle(setup: Setup) -> str:
    """Say why trials with this spec can never be stacked, or return ""."""
    spec = setup.spec
    if spec.skip_reason:
        return spec.skip_reason
    if spec.implementation != "unified":
        return "PyG's implementation trains as its users train it"
    if spec.control in controls.SEEDED:
        return f"under the {spec.control} control each seed has a graph of its own"
    if not (setup.model.stepped and setup.target.trained):
        return "it takes no training steps"
    if not (setup.task_class.static or setup.model.verified):
        return "on batches of graphs, only a unified.Layer can be stacked"
    return ""


def disagreement(members: Sequence[Member]) -> str:
    """Say why members at one epoch would not do in a stack what they do alone, or return "".

    They are left as they were.
    """
    first = members[0]
    if attribute := _differing_attribute([member.network for member in members]):
        return f"its {attribute} differs between the seeds, and is no parameter or buffer"
    reason = _hook(first.network) or _notices_padding(first) or _one_pass_differs(members)
    if not reason and (users_modules(first.network) or not first.setup.model.verified):
        return _first_steps_differ(members)
    return reason


def _hook(network: nn.Module) -> str:
    """Name a hook, which a stack would call for its first member alone, or return ""."""
    if isinstance(network, WholeNetwork) and network.hooks:
        return f"it has the hook {network.hooks[0]}"
    owners = [*network.parameters(), *network.modules()]
    if any(getattr(owner, hooks, None) for owner in owners for hooks in GRADIENT_HOOKS):
        return "it has a hook on a gradient"
    # PyG's layers have such hooks on each step of their message passing too.
    forward_hooks = [
        hook
        for module in network.modules()
        for name, hooks in vars(module).items()
        if name.endswith(("_forward_hooks", "_forward_pre_hooks"))
        for hook in hooks.values()
    ]
    packages = {str(getattr(hook, "__module__", "")).partition(".")[0] for hook in forward_hooks}
    return "it has a hook on a forward pass" if packages - set(KNOWN_PACKAGES) else ""


def _notices_padding(member: Member) -> str:
    if member.task.static:
        return ""
    return padding.obstacle(member.network, member.task, member.task.first_rows())


def _is_too_large(member: Member, room: int) -> str:
    """Refuse a network whose tensors are so large that a stack of it would be the slower.

    No setting tells of a module's messages, or of attention between all pairs.
    """
    stack = StackedNetwork([member]).train()
    tasks = StackedTask([member], stack)
    rows = tasks.joined([member.task.first_rows()])
    with _undoing_draws([member]), _refusing_draws(), sizes.ResultSizes() as results:
        tasks.for_each_member(lambda task, rows: task.outputs(stack, rows), rows, room)
    if results.largest <= sizes.largest_tensor(member.spec, member.setup.model.verified):
        return ""
    return f"it computes a tensor of {results.largest:,} numbers, too large to gain by a stack"


@contextlib.contextmanager
def _undoing_draws(members: Sequence[Member]) -> Iterator[None]:
    """Put the members' generators back after the block."""
    generators = [generator for member in members for generator in member.generators.values()]
    states = [generator.get_state() for generator in generators]
    yield
    for generator, state in zip(generators, states, strict=True):
        generator.set_state(state)


def _first_steps_differ(members: Sequence[Member]) -> str:
    """Train the stack for a few steps, and new copies of its members alone, and compare them."""
    with _undoing_draws(members), contextlib.closing(StackedTrainer(members)) as stack:
        losses, gradients = _first_losses(stack), stack.gradients()
    for member, its_losses, its_gradients in zip(members, losses, gradients, strict=True):
        alone = member.as_last_saved()
        with alone.drawing():
            same_losses = agree([its_losses], [_first_losses(alone.trainer)], TOLERANCES["outputs"])
        expected = torch.cat(
            [gradient_of(weight).flatten() for weight in alone.network.parameters()]
        )
        if not (same_losses and agree([its_gradients], [expected], TOLERANCES["gradients"])):
            return "its first steps in a stack are not those that it takes alone"
    return ""


def _first_losses(trainer: Trainer) -> Tensor:
    """Take the next few steps, and return their losses along the last axis."""
    epochs = map(trainer.begin_epoch, itertools.count(trainer.state.epoch))
    batches = itertools.islice(itertools.chain.from_iterable(epochs), FIRST_STEPS)
    return torch.stack([trainer.step.eager(rows) for rows in batches], -1)


def _one_pass_differs(members: Sequence[Member]) -> str:
    """Compare the stack's predictions, outputs and gradients on one batch with its members'."""
    rows = [member.task.first_rows() for member in members]
    room = members[0].task.room(torch.stack(rows))
    # A GPU's dropout masks depend on the padding, which its single trials have too.
    room_alone = 0 if members[0].spec.device == "cpu" else room
    with _undoing_draws(members):
        alone = [
            _run_alone(member, member.task.padded_to(room_alone), its_rows)
            for member, its_rows in zip(members, rows, strict=True)
        ]
    # Its `forward` may have set an extra loss by now, and has prepared the graph.
    if reason := _hook(members[0].network) or _is_too_large(members[0], room):
        return reason
    with _undoing_draws(members):
        together, side_effects = _run_together(members, rows, room)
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


def _run_together(
    members: Sequence[Member], member_rows: Sequence[Tensor], room: int
) -> tuple[_Results, list[str]]:
    """Return the results of the members as one stack, and the side effects that it had."""
    first, stack = members[0].network, StackedNetwork(members)
    tasks, generators = StackedTask(members, stack), stack.stack.generators
    rows, states = tasks.joined(member_rows), [generator.get_state() for generator in generators]
    variables = outside_variables(first)
    variables_before = variables()
    parameters = [
        stack.weights[name].requires_grad_()
        for name, parameter in first.named_parameters()
        if parameter.requires_grad
    ]
    with host_side_effects(first) as side_effects, _refusing_draws():
        predictions = tasks.for_each_member(
            lambda task, rows: task.predict(stack, rows), rows, room
        )
        if not all(map(torch.equal, states, (generator.get_state() for generator in generators))):
            side_effects.append("it draws random numbers when it predicts")
        stack.train()
        outputs = tasks.for_each_member(lambda task, rows: task.outputs(stack, rows), rows, room)
    if not side_effects and variables() != variables_before:
        side_effects.append("it changes a variable outside its modules")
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
    network = member.network
    statistics = {buffer: buffer.clone() for buffer in running_statistics(network)}

    def versions() -> dict[str, tuple[int, int]]:
        return {
            name: (id(tensor), tensor._version)
            for name, tensor in (*network.named_parameters(), *network.named_buffers())
            if tensor not in statistics
        }

    before, hooks_so_far = versions(), RemovableHandle.next_id
    with member.drawing():
        predictions, outputs = task.predict(network, rows), task.outputs(network.train(), rows)
    # Under vmap no tensor seems to need a gradient, so the network would skip such a hook.
    if RemovableHandle.next_id != hooks_so_far:
        raise Unsuited("it sets a hook as it runs")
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

    A stack uses the first member's attributes for all. Only a skeleton's dropout may differ.
    """
    first, *others = networks
    in_skeleton = set(parts.leaves(first))
    for other in others:
        for module, counterpart in zip(first.modules(), other.modules(), strict=True):
            ignored = {*TORCH_ATTRIBUTES, *STORES, "training"}
            if isinstance(module, nn.Dropout) and module in in_skeleton:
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
