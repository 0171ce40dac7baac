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
from suites.train.training import SingleTrainer
from unified import Sparse
from unified.kernels import dropout
from unified.kernels.stacks import Stack


class Member:
    """A trial at its start or its checkpoint. `generator` stands where torch's own would."""

    def __init__(self, setup: Setup, task: Task, checkpoint: checkpoints.Checkpoint) -> None:
        self.setup, self.spec, self.checkpoint = setup, setup.spec, checkpoint
        with seeded(spec := setup.spec):
            self.network = setup.network()
            step = setup.step(self.network, task)
            self.trainer = SingleTrainer(self.network, task, spec.settings.training, step)
            self.trainer.resume(checkpoint)
            self._random = randomness.state(spec.device)
        self._drawn = "random" if spec.device == "cpu" else "gpu_random"
        self.generator = torch.Generator(spec.device).set_state(self._random[self._drawn])

    def save(self) -> None:
        random = self._random | {self._drawn: self.generator.get_state()}
        self.checkpoint.save(checkpoints.serialised(self.trainer.checkpoint_state() | random))


class StackedNetwork(nn.Module):
    """The first member's network on a copy of every member's `weights`, [members, ...] by name.

    Inside `each` it is called as one network is.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__()
        self.stack = Stack([member.generator for member in members])
        networks = [member.network for member in members]
        named = [dict([*one.named_parameters(), *one.named_buffers()]) for one in networks]
        self.weights = {key: torch.stack([one[key].detach() for one in named]) for key in named[0]}
        self._own: dict[str, Tensor] = {}
        places = zip(*(one.modules() for one in networks), strict=True)
        rates = {at[0]: [one.p for one in at] for at in places if isinstance(at[0], nn.Dropout)}

        def replaced(part: nn.Module) -> nn.Module:
            if part not in rates:
                return part
            return _Dropout(self.stack, rates[part], isinstance(part, blocks.Dropout))

        self.network = parts.rebuilt(networks[0], replaced)

    def each(
        self, work: Callable[..., Any], *given: Tensor, weights: dict[str, Tensor] | None = None
    ) -> Any:
        """`work(*given)` for every member. `given` and the result are [members, ...]."""

        def one(own: dict[str, Tensor], *given: Tensor) -> Any:
            self._own = own
            try:
                return work(*given)
            finally:
                self._own = {}

        return self.stack.map(one, self.weights | (weights or {}), *given)

    def forward(self, *batch: Any) -> Tensor:
        with dropout.StackedTorchDropout() if self.training else nullcontext():
            return torch.func.functional_call(self.network, self._own, batch)


class _Dropout(nn.Module):
    """At each member's own rate."""

    def __init__(self, stack: Stack, rates: Sequence[float], ours: bool) -> None:
        super().__init__()
        self._stack, self._rates, self._ours = stack, rates, ours

    def forward(self, x: Any) -> Any:
        if not (self.training and any(self._rates)):
            return x
        if isinstance(x, Sparse):
            return x.with_values(self(x.values))
        return dropout.in_stack(self._stack, x, self._rates, self._ours)
