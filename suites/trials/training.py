"""The training loop. Its bookkeeping stays on the device, so a GPU is not waited on each epoch."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from suites.core import metrics
from suites.core.measure import WARM_UP, Stopwatch
from suites.core.recipes import Recipe
from suites.tasks.task import Task
from suites.trials import checkpoints, randomness
from suites.trials.step import Step, set_rate

# Steps between two looks at a GPU, to see whether training should stop.
GPU_LOOK = 200
# Steps that are timed; a longer run adds nothing to their median.
TIMED = 2000
# A loss this high means logits, or errors in units of the target's spread, in the thousands. Adam
# can stay finite there for ever.
RUNAWAY = 1e6

Progress = Callable[[float], None]


class Training:
    """A network's run through its epochs. `run` leaves it with the weights the recipe keeps."""

    def __init__(self, network: nn.Module, task: Task, recipe: Recipe, step: Step) -> None:
        self.network, self.task, self.recipe, self.step = network, task, recipe, step
        self.device = task.labels.device
        self.watch = Stopwatch(self.device.type)
        self._earlier_ms: list[float] = []
        self.epoch = 0
        self.look = max(1, GPU_LOOK // task.steps) if self.device.type == "cuda" else 1
        self.curves: dict[str, Tensor] = {}
        self._weights = [*network.parameters(), *network.buffers()]
        self._best = [w.detach().clone() for w in self._weights if recipe.keep != "last"]
        self._lowest = torch.tensor(torch.inf, dtype=torch.float64, device=self.device)
        self._best_epoch = torch.tensor(0, device=self.device)
        # The epoch that ended training, and whether it diverged. Later epochs change nothing.
        self._end = torch.tensor(0, device=self.device)
        self._diverged = torch.tensor(False, device=self.device)

    @property
    def diverged(self) -> bool:
        return bool(self._diverged)

    @property
    def epochs(self) -> int:
        return int(self._end) or self.epoch

    @property
    def kept_epoch(self) -> int:
        return self.epochs if self.recipe.keep == "last" else int(self._best_epoch)

    def step_ms(self) -> float | None:
        return statistics.median(times) if (times := self._times()) else None

    def _times(self) -> list[float]:
        """Of the warm steps, those before a restart included."""
        return (self._earlier_ms + self.watch.milliseconds()[WARM_UP:])[:TIMED]

    def run(self, checkpoint: checkpoints.Checkpoint | None, progress: Progress) -> None:
        if checkpoint and (content := checkpoint.load()):
            self._restore(checkpoints.restored(content, self.device))
            del content
        saved = time.monotonic()
        while self.epoch < self.recipe.epochs:
            self._train(progress)
            due = checkpoint and time.monotonic() - saved >= checkpoint.seconds
            if (due or self.epoch % self.look == 0) and self._end:
                break
            if checkpoint and due and self.epoch < self.recipe.epochs:
                checkpoint.save(checkpoints.serialised(self._state()))
                saved = time.monotonic()
        with torch.no_grad():
            for weight, best in zip(self._weights, self._best, strict=False):
                weight.copy_(best)

    def _train(self, progress: Progress) -> None:
        recipe, task = self.recipe, self.task
        set_rate(self.step.optimiser, recipe.rate * recipe.rate_decay**self.epoch)
        self.network.train()
        losses = []
        for rows in task.batches("train"):
            if len(self.watch) < TIMED:
                with self.watch.span():
                    losses.append(self.step(rows))
            else:
                losses.append(self.step(rows))
            progress((self.epoch + len(losses) / task.steps) / recipe.epochs)
        values = {"train_loss": torch.stack(losses).mean()}
        if len(rows := task.rows["validation"]):
            scores = task.scores(task.predict(self.network, rows), task.labels[rows])
            values |= {f"validation_{name}": value for name, value in scores.items()}
        for name, value in values.items():
            if name not in self.curves:
                self.curves[name] = self._lowest.new_zeros(recipe.epochs)
            self.curves[name][self.epoch] = value
        self.epoch += 1
        self._judge(values)

    @torch.no_grad()
    def _judge(self, values: dict[str, Tensor]) -> None:
        running = self._end == 0
        loss = values.get("validation_loss", values["train_loss"])
        stop = running & ~((values["train_loss"] < RUNAWAY) & (loss < RUNAWAY))
        self._diverged |= stop
        if self.recipe.keep != "last":
            if self.recipe.keep == "score":
                loss = -_merit(values)
            better = running & (loss < self._lowest)
            self._lowest = torch.where(better, loss, self._lowest)
            self._best_epoch = torch.where(better, self.epoch, self._best_epoch)
            for weight, best in zip(self._weights, self._best, strict=True):
                torch.where(better, weight, best, out=best)
            if self.recipe.patience:
                stop |= running & (self.epoch - self._best_epoch >= self.recipe.patience)
        self._end = torch.where(stop, self.epoch, self._end)

    def _state(self) -> checkpoints.State:
        return {
            "network": self.network.state_dict(),
            "optimiser": self.step.optimiser.state_dict(),
            **randomness.state(self.device.type),
            "epoch": self.epoch,
            "curves": self.curves,
            "best": (self._best, self._lowest, self._best_epoch),
            "step_ms": self._times(),
        }

    def _restore(self, state: checkpoints.State) -> None:
        self.network.load_state_dict(state["network"])
        self.step.optimiser.load_state_dict(state["optimiser"])
        randomness.restore(state)
        self.epoch, self.curves = state["epoch"], state["curves"]
        self._best, self._lowest, self._best_epoch = state["best"]
        self._earlier_ms = state.get("step_ms", [])


def _merit(values: dict[str, Tensor]) -> Tensor:
    """By the ranking metric or, where that is undefined, by the next, and last by the loss."""
    found = metrics.present(values, "validation")
    best, *others = (metric.sign * values[f"validation_{metric.name}"] for metric in found)
    for other in (*others, -values["validation_loss"]):
        best = torch.where(best.isnan(), other, best)
    return best
