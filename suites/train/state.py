"""What training has seen so far. It stays on the device, so a GPU is not waited on each epoch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from suites.config.recipes import TrainingSettings
from suites.core import metrics

# A loss this high means logits, or errors in units of the target's spread, in the thousands. Adam
# can stay finite there for ever.
RUNAWAY = 1e6
# The curves begin with room for so many epochs, and double when they are full. Their length so
# depends on the epoch alone, and the members of a stack agree on it.
FIRST_EPOCHS = 256


@dataclass
class TrainState:
    """Of one network; or of a stack, whose members are the first axis of every tensor.

    `end` is the epoch that ended training, or 0. Later epochs change nothing that is kept.
    """

    epoch: int
    curves: dict[str, Tensor]
    best: list[Tensor]
    lowest: Tensor
    best_epoch: Tensor
    end: Tensor
    diverged: Tensor

    @classmethod
    def blank(
        cls, settings: TrainingSettings, weights: Sequence[Tensor], device: torch.device
    ) -> TrainState:
        best = [w.detach().clone() for w in weights if settings.keep != "last"]
        lowest = torch.tensor(torch.inf, dtype=torch.float64, device=device)
        return cls(0, {}, best, lowest, *(torch.tensor(v, device=device) for v in (0, 0, False)))

    def mapped(self, function: Callable[..., Tensor], *others: TrainState) -> TrainState:
        """With `function` of each of its tensors, and of the same one of the others."""
        every = self, *others
        curves = {name: function(*(one.curves[name] for one in every)) for name in self.curves}
        rest = [[one.lowest, one.best_epoch, one.end, one.diverged] for one in every]
        best = list(map(function, *(one.best for one in every)))
        return TrainState(self.epoch, curves, best, *map(function, *rest))

    def of_member(self, number: int) -> TrainState:
        """Return a copy of the state of one member of a stack."""
        return self.mapped(lambda stacked: stacked[number].clone())

    @torch.no_grad()
    def end_epoch(
        self,
        settings: TrainingSettings,
        metric: str,
        values: dict[str, Tensor],
        weights: Sequence[Tensor],
    ) -> None:
        """Take in an epoch's losses and scores, and keep its weights if they are the best."""
        for name, value in values.items():
            if name not in self.curves:
                self.curves[name] = self.lowest.new_zeros(*self.lowest.shape, FIRST_EPOCHS)
            elif self.curves[name].shape[-1] == self.epoch:
                self.curves[name] = torch.nn.functional.pad(self.curves[name], (0, self.epoch))
            self.curves[name][..., self.epoch] = value
        self.epoch += 1
        running = self.end == 0
        loss = values.get("validation_loss", values["train_loss"])
        stop = running & ~((values["train_loss"] < RUNAWAY) & (loss < RUNAWAY))
        self.diverged |= stop
        if settings.keep != "last":
            if settings.keep == "score":
                loss = -_merit(values, metric)
            better = running & (loss < self.lowest)
            self.lowest = torch.where(better, loss, self.lowest)
            self.best_epoch = torch.where(better, self.epoch, self.best_epoch)
            for weight, best in zip(weights, self.best, strict=True):
                which = better[(..., *[None] * (best.dim() - better.dim()))]
                torch.where(which, weight, best, out=best)
            if settings.patience:
                stop |= running & (self.epoch - self.best_epoch >= settings.patience)
        self.end = torch.where(stop, self.epoch, self.end)


def _merit(values: dict[str, Tensor], ranking: str) -> Tensor:
    """By the ranking metric or, where that is undefined, by the next, and last by the loss."""
    found = metrics.present(values, "validation", ranking)
    best, *others = (metric.sign * values[f"validation_{metric.name}"] for metric in found)
    for other in (*others, -values["validation_loss"]):
        best = torch.where(best.isnan(), other, best)
    return best
