"""What training has seen so far. It stays on the device, so a GPU is not waited on each epoch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from suites.config.recipes import TrainingSettings
from suites.core import metrics
from suites.train import schedules

# A loss this high means logits, or errors in units of the target's spread, in the thousands. Adam
# can stay finite there for ever.
RUNAWAY = 1e6
# The curves begin with room for so many epochs, and double when they are full. Their length then
# depends on the epoch alone, so the members of a stack agree on it.
FIRST_EPOCHS = 256


@dataclass
class TrainState:
    """The curves, best weights and stopping state of one network, or of a stack of them.

    A stack's members are the first axis of every tensor. `best` has the weights of `best_epoch`,
    and `lowest` is the loss, or the negated score, that chose them. `end` is the epoch that ended
    training, or 0. Later epochs change nothing that is kept. `plateau` is that schedule's state.
    """

    epoch: int
    curves: dict[str, Tensor]
    best: list[Tensor]
    lowest: Tensor
    best_epoch: Tensor
    end: Tensor
    diverged: Tensor
    plateau: Tensor

    @classmethod
    def blank(
        cls, settings: TrainingSettings, weights: Sequence[Tensor], device: torch.device
    ) -> TrainState:
        """Return the state before the first epoch."""
        return cls(
            epoch=0,
            curves={},
            best=[] if settings.keep == "last" else [weight.detach().clone() for weight in weights],
            lowest=torch.tensor(torch.inf, dtype=torch.float64, device=device),
            best_epoch=torch.tensor(0, device=device),
            end=torch.tensor(0, device=device),
            diverged=torch.tensor(False, device=device),
            plateau=schedules.no_plateau(device),
        )

    @classmethod
    def stacked(cls, states: Sequence[TrainState]) -> TrainState:
        """Join the states of a stack's members, which are all at the same epoch."""
        names = states[0].curves
        best_weights = zip(*(state.best for state in states), strict=True)
        return cls(
            epoch=states[0].epoch,
            curves={name: torch.stack([state.curves[name] for state in states]) for name in names},
            best=[torch.stack(weights) for weights in best_weights],
            lowest=torch.stack([state.lowest for state in states]),
            best_epoch=torch.stack([state.best_epoch for state in states]),
            end=torch.stack([state.end for state in states]),
            diverged=torch.stack([state.diverged for state in states]),
            plateau=torch.stack([state.plateau for state in states]),
        )

    def of_member(self, number: int) -> TrainState:
        """Return a copy of the state of one member of a stack."""
        return TrainState(
            epoch=self.epoch,
            curves={name: curve[number].clone() for name, curve in self.curves.items()},
            best=[weight[number].clone() for weight in self.best],
            lowest=self.lowest[number].clone(),
            best_epoch=self.best_epoch[number].clone(),
            end=self.end[number].clone(),
            diverged=self.diverged[number].clone(),
            plateau=self.plateau[number].clone(),
        )

    @torch.no_grad()
    def end_epoch(
        self,
        settings: TrainingSettings,
        metric: str,
        values: dict[str, Tensor],
        weights: Sequence[Tensor],
    ) -> None:
        """Take in an epoch's losses and scores, and keep its weights if they are the best."""
        self._extend_curves(values)
        self.epoch += 1
        running = self.end == 0
        loss = values.get("validation_loss", values["train_loss"])
        stop = running & ~((values["train_loss"] < RUNAWAY) & (loss < RUNAWAY))
        self.diverged |= stop
        if settings.keep != "last":
            criterion = -_merit(values, metric) if settings.keep == "score" else loss
            self._keep_if_best(criterion, running, weights)
            if settings.patience:
                stop |= running & (self.epoch - self.best_epoch >= settings.patience)
        if settings.schedule == "plateau":
            self.plateau = schedules.after_epoch(self.plateau, loss, settings)
            factor = schedules.factor_of(self.plateau)
            stop |= running & (factor < 1) & (settings.rate * factor < settings.least_rate)
        self.end = torch.where(stop, self.epoch, self.end)

    def _extend_curves(self, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            if name not in self.curves:
                self.curves[name] = self.lowest.new_zeros(*self.lowest.shape, FIRST_EPOCHS)
            elif self.curves[name].shape[-1] == self.epoch:
                self.curves[name] = torch.nn.functional.pad(self.curves[name], (0, self.epoch))
            self.curves[name][..., self.epoch] = value

    def _keep_if_best(self, criterion: Tensor, running: Tensor, weights: Sequence[Tensor]) -> None:
        """Copy the weights of each running network whose criterion is its lowest so far."""
        improved = running & (criterion < self.lowest)
        self.lowest = torch.where(improved, criterion, self.lowest)
        self.best_epoch = torch.where(improved, self.epoch, self.best_epoch)
        for weight, best in zip(weights, self.best, strict=True):
            mask = improved.view(improved.shape + (1,) * (best.dim() - improved.dim()))
            torch.where(mask, weight, best, out=best)


def _merit(values: dict[str, Tensor], ranking: str) -> Tensor:
    """Return the validation score of the ranking metric, signed so that higher is better.

    Where that is undefined the next metric serves, and the loss comes last.
    """
    merit, *fallbacks = (
        metric.sign * values[f"validation_{metric.name}"]
        for metric in metrics.present(values, "validation", ranking)
    )
    for fallback in (*fallbacks, -values["validation_loss"]):
        merit = torch.where(merit.isnan(), fallback, merit)
    return merit
