"""One training step: forward, backward and optimiser. On a GPU it is replayed as a CUDA graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from suites import networks
from suites.measure import WARM_UP
from suites.recipes import Recipe


def make_optimiser(network: nn.Module, recipe: Recipe, fused: bool) -> torch.optim.Optimizer:
    decayed, parameters = networks.decayed(network, recipe.decay_on), list(network.parameters())
    groups = [
        {"params": chosen, "weight_decay": recipe.weight_decay * wanted}
        for wanted in (True, False)
        if (chosen := [p for p in parameters if (p in decayed) == wanted])
    ]
    # A captured step reads the rate from the device, or it could never change.
    captured = fused and parameters[0].is_cuda
    rate: Any = parameters[0].new_tensor(recipe.rate) if captured else recipe.rate
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(groups, rate, recipe.momentum, fused=fused or None)
    kind = torch.optim.Adam if recipe.optimiser == "adam" else torch.optim.AdamW
    return kind(groups, rate, fused=fused or None, capturable=captured)


def set_rate(optimiser: torch.optim.Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate


class Step:
    """`step(rows)` trains on those rows and returns the loss, without waiting for the device."""

    def __init__(
        self, loss: Callable[[Tensor], Tensor], optimiser: torch.optim.Optimizer, capture: bool
    ) -> None:
        self.loss, self.optimiser = loss, optimiser
        self._stream = torch.cuda.Stream() if capture else None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def eager(self, rows: Tensor) -> Tensor:
        self.optimiser.zero_grad()
        loss = self.loss(rows)
        loss.backward()
        self.optimiser.step()
        return loss.detach()

    def __call__(self, rows: Tensor) -> Tensor:
        if self._stream is None:
            return self.eager(rows)
        self._calls += 1
        if self._calls < WARM_UP:
            # Real steps, which build the operators and the optimiser's state. Capture needs
            # them to have run on a side stream.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                loss = self.eager(rows)
            torch.cuda.current_stream().wait_stream(self._stream)
            return loss
        if self._graph is None:
            self._graph, self._rows = torch.cuda.CUDAGraph(), rows.clone()
            self.optimiser.zero_grad()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._loss = self.eager(self._rows)
        self._rows.copy_(rows)
        self._graph.replay()
        return self._loss.clone()
