"""The members of a stack, and their networks as one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from suites.networks import blocks, parts
from suites.tasks import Task
from suites.train import checkpoints, randomness
from suites.train.setup import Setup, seeded
from suites.train.training import SingleTrainer, named_weights
from unified import Sparse
from unified.kernels import dropout
from unified.kernels.stacks import Stack


class Member:
    """One trial of a stack, at its start or at its checkpoint.

    Its `generator` is in the state that torch's own would have if the trial ran alone.
    """

    def __init__(self, setup: Setup, task: Task, checkpoint: checkpoints.Checkpoint) -> None:
        spec = setup.spec
        self.setup, self.spec, self.checkpoint = setup, spec, checkpoint
        with seeded(spec):
            self.network = setup.network()
            step = setup.step(self.network, task)
            self.trainer = SingleTrainer(self.network, task, spec.settings.training, step)
            self.trainer.resume(checkpoint)
            self._random_states = randomness.state(spec.device)
        self._generator_key = "random" if spec.device == "cpu" else "gpu_random"
        self.generator = torch.Generator(spec.device)
        self.generator.set_state(self._random_states[self._generator_key])

    def save(self) -> None:
        """Write the checkpoint that the trial would have written alone."""
        random = self._random_states | {self._generator_key: self.generator.get_state()}
        self.checkpoint.save(checkpoints.serialised(self.trainer.checkpoint_state() | random))


class StackedNetwork(nn.Module):
    """The first member's network, run on the weights of every member at once.

    `weights` has a copy of each parameter and buffer by name, as [members, ...]. Inside
    `for_each_member`, this module is called as a single network is.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__()
        self.stack = Stack([member.generator for member in members])
        networks = [member.network for member in members]
        member_weights = [named_weights(network) for network in networks]
        self.weights = {
            name: torch.stack([weights[name].detach() for weights in member_weights])
            for name in member_weights[0]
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

    def for_each_member(
        self, work: Callable[..., Any], *inputs: Tensor, weights: dict[str, Tensor] | None = None
    ) -> Any:
        """Return `work(*inputs)` for every member. The inputs and the result are [members, ...].

        Any `weights` take the place of the stack's own of those names.
        """

        def as_one_member(member_weights: dict[str, Tensor], *member_inputs: Tensor) -> Any:
            self._current_weights = member_weights
            try:
                return work(*member_inputs)
            finally:
                self._current_weights = {}

        return self.stack.map(as_one_member, self.weights | (weights or {}), *inputs)

    def forward(self, *batch: Any) -> Tensor:
        with dropout.StackedTorchDropout() if self.training else nullcontext():
            return torch.func.functional_call(self.network, self._current_weights, batch)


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
