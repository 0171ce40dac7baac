"""The training loop."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from suites.config.recipes import Recipe
from suites.runtime.measure import Stopwatch
from suites.tasks.task import Task
from suites.train import checkpoints, randomness
from suites.train.state import TrainState
from suites.train.step import Step, set_rate

# Steps between two looks at a GPU, to see whether training should stop.
GPU_LOOK = 200
# Steps that are timed; a longer run adds nothing to their median.
TIMED = 2000

Progress = Callable[[float], None]


class Training:
    """A network's run through its epochs. `run` leaves it with the weights the recipe keeps."""

    def __init__(self, network: nn.Module, task: Task, recipe: Recipe, step: Step) -> None:
        self.network, self.task, self.recipe, self.step = network, task, recipe, step
        self.device = task.labels.device
        self.watch = Stopwatch(self.device.type)
        self._earlier_ms: list[float] = []
        self.look = max(1, GPU_LOOK // task.steps) if self.device.type == "cuda" else 1
        self.weights = [*network.parameters(), *network.buffers()]
        self.ledger = TrainState.blank(recipe, self.weights, self.device)

    @property
    def epochs(self) -> int:
        return int(self.ledger.end) or self.ledger.epoch

    @property
    def kept_epoch(self) -> int:
        return self.epochs if self.recipe.keep == "last" else int(self.ledger.best_epoch)

    @property
    def finished(self) -> bool:
        return self.ledger.epoch >= self.recipe.epochs or bool(self.ledger.end)

    def step_ms(self) -> float | None:
        return statistics.median(times) if (times := self._times()) else None

    def _times(self) -> list[float]:
        """Of the warm steps, those before a restart included."""
        return (self._earlier_ms + self.watch.milliseconds())[:TIMED]

    def run(self, checkpoint: checkpoints.Checkpoint | None, progress: Progress) -> None:
        self.resume(checkpoint)
        ledger, saved = self.ledger, time.monotonic()
        while ledger.epoch < self.recipe.epochs:
            self._train(progress)
            due = checkpoint and time.monotonic() - saved >= checkpoint.seconds
            if (due or ledger.epoch % self.look == 0) and self.finished:
                break
            if checkpoint and due:
                checkpoint.save(checkpoints.serialised(self.state()))
                saved = time.monotonic()
        self.keep()

    @torch.no_grad()
    def keep(self) -> None:
        for weight, best in zip(self.weights, self.ledger.best, strict=False):
            weight.copy_(best)

    def _train(self, progress: Progress) -> None:
        recipe, task, epoch = self.recipe, self.task, self.ledger.epoch
        set_rate(self.step.optimiser.param_groups, recipe, epoch)
        self.network.train()
        losses = []
        for rows in task.batches("train"):
            if len(self.watch) < TIMED and self.step.is_warm(rows):
                with self.watch.span():
                    losses.append(self.step(rows))
            else:
                losses.append(self.step(rows))
            progress((epoch + len(losses) / task.steps) / recipe.epochs)
        values = {"train_loss": torch.stack(losses).mean()}
        self.ledger.enter(recipe, values | validation(task, self.network), self.weights)

    def state(self) -> checkpoints.State:
        ledger = self.ledger
        return {
            "network": self.network.state_dict(),
            "optimiser": self.step.optimiser.state_dict(),
            **randomness.state(self.device.type),
            "epoch": ledger.epoch,
            "curves": ledger.curves,
            "best": (ledger.best, ledger.lowest, ledger.best_epoch),
            "step_ms": self._times(),
        }

    def resume(self, checkpoint: checkpoints.Checkpoint | None) -> None:
        if not (checkpoint and (content := checkpoint.load())):
            return
        state, ledger = checkpoints.restored(content, self.device), self.ledger
        self.network.load_state_dict(state["network"])
        self.step.optimiser.load_state_dict(state["optimiser"])
        randomness.restore(state)
        ledger.epoch, ledger.curves = state["epoch"], state["curves"]
        ledger.best, ledger.lowest, ledger.best_epoch = state["best"]
        self._earlier_ms = state.get("step_ms", [])


def validation(task: Task, network: nn.Module) -> dict[str, Tensor]:
    if not len(rows := task.rows["validation"]):
        return {}
    scores = task.scores(task.predict(network, rows), task.labels[rows])
    return {f"validation_{name}": value for name, value in scores.items()}
