"""One training step: forward, backward and optimiser. On a GPU it is replayed as a CUDA graph."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from suites.core.measure import WARM_UP
from suites.core.recipes import Recipe
from suites.models import parts
from suites.trials.capture import Replay, Uncapturable, aside, obstacles


def make_optimiser(network: nn.Module, recipe: Recipe, fused: bool) -> torch.optim.Optimizer:
    decayed, parameters = parts.decayed(network, recipe.decay_on), list(network.parameters())
    groups = [
        {"params": chosen, "weight_decay": recipe.weight_decay * wanted}
        for wanted in (True, False)
        if (chosen := [p for p in parameters if (p in decayed) == wanted])
    ]
    optimiser: torch.optim.Optimizer
    if recipe.optimiser == "sgd":
        optimiser = torch.optim.SGD(groups, recipe.rate, recipe.momentum, fused=fused or None)
    else:
        kind = torch.optim.Adam if recipe.optimiser == "adam" else torch.optim.AdamW
        optimiser = kind(groups, recipe.rate, fused=fused or None)
    # A captured step reads the rate from the device, or it could never change.
    if fused and not parameters[0].is_cpu:
        for group in optimiser.param_groups:
            group["lr"] = parameters[0].new_tensor(recipe.rate)
    return optimiser


def set_rate(groups: Iterable[dict[str, Any]], recipe: Recipe, epoch: int) -> None:
    rate = recipe.rate * recipe.rate_decay**epoch
    for group in groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate


@contextlib.contextmanager
def _capturable(optimiser: torch.optim.Optimizer) -> Iterator[None]:
    """Fused Adam works the same either way. It needs the flag in a capture, and warns outside."""
    groups = [group for group in optimiser.param_groups if "capturable" in group]
    for group in groups:
        group["capturable"] = True
    try:
        yield
    finally:
        for group in groups:
            group["capturable"] = False


class Step:
    """`step(rows)` trains on those rows and returns the loss, without waiting for the device.

    With `capture`, its third call is recorded if it can be; if not, `note` says why. The
    `network` is watched for changes that a replay would leave out. A stack has a loss for each
    member, and their `generators`.
    """

    def __init__(
        self,
        loss: Callable[[Tensor], Tensor],
        optimiser: torch.optim.Optimizer,
        capture: bool,
        network: nn.Module | None = None,
        *,
        generators: Sequence[torch.Generator] = (),
    ) -> None:
        self.loss, self.optimiser, self._generators = loss, optimiser, generators
        self._capture, self._network = capture, nn.Module() if network is None else network
        self.captured, self.note = False, ""
        self._replay: Replay | None = None
        self._calls = 0
        self._parameters = [one for group in optimiser.param_groups for one in group["params"]]

    def eager(self, rows: Tensor) -> Tensor:
        for parameter in self._parameters:  # as `zero_grad` does, without its profiler scope
            parameter.grad = None
        loss = self.loss(rows)
        loss.backward(torch.ones_like(loss) if loss.dim() else None)
        self.optimiser.step()
        return loss.detach()

    def __call__(self, rows: Tensor) -> Tensor:
        if self._replay is not None:
            return self._replay(rows)
        if not self._capture:
            return self.eager(rows)
        self._calls += 1
        # Real steps: the first builds operators, kernels and the optimiser's state.
        if self._calls < WARM_UP - 1:
            with aside():
                return self.eager(rows)
        if self._calls < WARM_UP:
            with obstacles(self._network) as found, aside():
                loss = self.eager(rows)
            if found:
                self._stay_eager(" and ".join(found))
            return loss
        self.optimiser.zero_grad()
        try:
            with _capturable(self.optimiser):
                self._replay, self.captured = Replay(self.eager, rows, self._generators), True
        except Uncapturable as reason:
            self._stay_eager(str(reason))
        return self(rows)

    def _stay_eager(self, reason: str) -> None:
        self._capture = False
        self.note = f"the step could not be captured as a CUDA graph, and ran eagerly: {reason}"

    def close(self) -> None:
        """Give back the memory of the CUDA graph and of the gradients. Later calls are eager."""
        self._capture, self._replay = False, None
        self.optimiser.zero_grad()
