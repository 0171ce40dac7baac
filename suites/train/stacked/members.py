"""The members of a stack, and their networks as one."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from suites.networks import blocks, parts
from suites.tasks import Task
from suites.train import checkpoints, randomness
from suites.train.setup import Setup, seeded
from suites.train.stacked import saves
from suites.train.training import SingleTrainer, named_weights
from unified import Sparse
from unified.kernels import dropout
from unified.kernels.stacked_functions import StackedFunctions
from unified.kernels.stacks import Stack, drawing_from

# By type of device, the key under which a checkpoint has the state of torch's generator.
GENERATOR_KEYS = {"cpu": "random", "cuda": "gpu_random"}


class Member:
    """One trial of a stack, at its start or in the state that was `saved`.

    Its `generators`, by type of device, are in the states that torch's own would have if the trial
    ran alone. `stack_size` is the number of members with which it began, once it has.
    """

    def __init__(
        self,
        setup: Setup,
        task: Task,
        checkpoint: checkpoints.Checkpoint = checkpoints.NOWHERE,
        saved: checkpoints.State | None = None,
    ) -> None:
        spec = setup.spec
        self.setup, self.spec, self.task, self.checkpoint = setup, spec, task, checkpoint
        self._saved, self.stack_size = saved, saves.stack_size(saved)
        with seeded(spec):
            self.network = setup.network()
            setup.acceleration.apply_to(self.network)
            step = setup.step(self.network, task)
            self.trainer = SingleTrainer(self.network, task, spec.settings.training, step)
            if saved:
                self.trainer.restore(copy.deepcopy(saved))  # training writes to its tensors
            self._random_states = randomness.state(spec.device)
        self.generators = {
            device: torch.Generator(device).set_state(self._random_states[GENERATOR_KEYS[device]])
            for device in ("cpu", spec.device)
        }

    def as_last_saved(self) -> Member:
        """Build the member anew, in the state of its last checkpoint or else at its start."""
        return Member(self.setup, self.task, saved=self._saved)

    @contextlib.contextmanager
    def drawing(self) -> Iterator[None]:
        """Make torch draw from this member's generators, within the block."""
        with contextlib.ExitStack() as blocks:
            for generator in self.generators.values():
                blocks.enter_context(drawing_from(generator))
            yield

    def save(self) -> None:
        """Write a checkpoint from which the trial can go on, in a stack or alone."""
        state = self.trainer.checkpoint_state() | self._random_states
        for device, generator in self.generators.items():
            state[GENERATOR_KEYS[device]] = generator.get_state()
        self._saved = saves.write(self.checkpoint, state, self.stack_size, self._saved)


class StackedNetwork(nn.Module):
    """The first member's network, run on the weights of every member at once.

    `weights` has a copy of each parameter and buffer by name, as [members, ...]. Inside
    `for_each_member`, this module is called as a single network is.
    """

    def __init__(self, members: Sequence[Member], weights: dict[str, Tensor] | None = None) -> None:
        super().__init__()
        self._members = members
        self.stack = Stack([member.generators[member.spec.device] for member in members])
        networks = [member.network for member in members]
        member_weights = [named_weights(network) for network in networks]
        self.weights = weights or {
            name: torch.stack([named[name].detach() for named in member_weights])
            for name in member_weights[0]
        }
        # For a constant, such as GIN's ε, the first member's own buffer serves all.
        constants = _constants(networks)
        self._own_weights = {
            name: weight for name, weight in self.weights.items() if name not in constants
        }
        self._current_weights: dict[str, Tensor] = {}
        dropout_rates = {
            modules[0]: [module.p for module in modules]
            for modules in zip(*(network.modules() for network in networks), strict=True)
            if isinstance(modules[0], nn.Dropout)
        }

        def replaced(part: nn.Module) -> nn.Module:
            if part not in dropout_rates:
                return part
            return _Dropout(self.stack, dropout_rates[part], isinstance(part, blocks.Dropout))

        self.network = parts.rebuilt(networks[0], replaced)

    def part(self, span: slice) -> StackedNetwork:
        """Return the network of these neighbours, which shares its weights with this one."""
        weights = {name: weight[span] for name, weight in self.weights.items()}
        return StackedNetwork(self._members[span], weights)

    def for_each_member(
        self, work: Callable[..., Any], *inputs: Any, weights: dict[str, Tensor] | None = None
    ) -> Any:
        """Return `work(*inputs)` for every member. The inputs and the result are [members, ...].

        Any `weights` take the place of the stack's own of those names.
        """

        def as_one_member(member_weights: dict[str, Tensor], *member_inputs: Any) -> Any:
            self._current_weights = member_weights
            try:
                return work(*member_inputs)
            finally:
                self._current_weights = {}

        return self.stack.map(as_one_member, self._own_weights | (weights or {}), *inputs)

    def forward(self, *batch: Any) -> Tensor:
        with StackedFunctions():
            return torch.func.functional_call(self.network, self._current_weights, batch)


def running_statistics(network: nn.Module) -> list[Tensor]:
    """Return the buffers of torch's batch norms. No others may change in a stack."""
    norms = [part for part in network.modules() if isinstance(part, nn.BatchNorm1d)]
    return [buffer for norm in norms for buffer in norm.buffers()]


def _constants(networks: Sequence[nn.Module]) -> set[str]:
    """Name the buffers that never change, and are the same in all these networks."""
    first, *others = networks
    changing = set(running_statistics(first))
    return {
        name
        for name, buffer in first.named_buffers()
        if buffer.layout == torch.strided and buffer not in changing
        if all(torch.equal(other.get_buffer(name), buffer) for other in others)
    }


class _Dropout(nn.Module):
    """Dropout at each member's own rate. The masks are our kernel's if `is_ours`, or torch's."""

    def __init__(self, stack: Stack, rates: Sequence[float], is_ours: bool) -> None:
        super().__init__()
        self._stack, self._rates, self._is_ours = stack, rates, is_ours

    def forward(self, x: Any) -> Any:
        if not (self.training and any(self._rates)):
            return x
        if isinstance(x, Sparse):
            return x.with_values(self(x.values))
        return dropout.in_stack(self._stack, x, self._rates, self._is_ours)
