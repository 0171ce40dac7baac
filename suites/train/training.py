"""The epoch loop, and the trainer of a single network."""

from __future__ import annotations

import abc
import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from suites.config.recipes import TrainingSettings
from suites.networks.parts import Trainable
from suites.runtime.measure import Stopwatch
from suites.tasks.task import Task
from suites.train import checkpoints, randomness
from suites.train.capture import users_modules
from suites.train.schedules import set_rate
from suites.train.state import TrainState
from suites.train.step import Step

# So many steps pass between two looks at a GPU, to see whether training should stop.
GPU_LOOK = 200
# So many steps are timed. A longer run adds nothing to their median.
TIMED = 2000

Progress = Callable[[float], None]


class Trainer(abc.ABC):
    """The one epoch loop. A subclass trains a single network, or a stack of them."""

    task: Task
    settings: TrainingSettings
    state: TrainState
    step: Step

    @abc.abstractmethod
    def begin_epoch(self, epoch: int) -> Sequence[Tensor]:
        """Set the rate and the training mode, and return the rows of each of the epoch's steps."""

    @abc.abstractmethod
    def take_step(self, rows: Tensor) -> Tensor:
        """Train on these rows, and return the loss."""

    def end_steps(self, losses: list[Tensor]) -> Tensor:
        """Return the epoch's mean loss, once the steps of `begin_epoch` have had these losses."""
        return torch.stack(losses).mean(0)

    @abc.abstractmethod
    def validate(self) -> dict[str, Tensor]: ...

    @abc.abstractmethod
    def weights(self) -> Sequence[Tensor]:
        """Return the parameters and buffers as they are now."""

    @abc.abstractmethod
    def should_stop(self) -> bool:
        """Say whether training has ended early. This waits for the device."""

    def train_until(self, deadline: float, progress: Progress) -> None:
        """Train until it should stop. After one epoch, none begins past the `deadline`."""
        state, task, epochs = self.state, self.task, self.settings.epochs
        between_looks = max(1, GPU_LOOK // task.steps) if task.labels.is_cuda else 1
        while state.epoch < epochs:
            losses = []
            for rows in self.begin_epoch(state.epoch):
                losses.append(self.take_step(rows))
                progress((state.epoch + len(losses) / task.steps) / epochs)
            values = {"train_loss": self.end_steps(losses), **self.validate()}
            state.end_epoch(self.settings, task.target.metrics[0].name, values, self.weights())
            if time.monotonic() >= deadline:
                return
            if state.epoch % between_looks == 0 and self.should_stop():
                return


class SingleTrainer(Trainer):
    """`run` leaves the network with the weights that the recipe keeps."""

    def __init__(
        self, network: Trainable, task: Task, settings: TrainingSettings, step: Step
    ) -> None:
        self.network, self.task, self.settings, self.step = network, task, settings, step
        if network.own_optimiser is not None:  # no schedule of ours may then stop it
            self.settings = dataclasses.replace(settings, schedule="constant")
        self.device = task.labels.device
        self._stopwatch = Stopwatch(self.device.type)
        self._earlier_ms: list[float] = []
        self._weights = named_weights(network)
        self._may_replace_weights = bool(users_modules(network))
        self.state = TrainState.blank(settings, self.weights(), self.device)

    @property
    def epochs(self) -> int:
        return int(self.state.end) or self.state.epoch

    @property
    def kept_epoch(self) -> int:
        """The number of epochs after which the kept weights were had."""
        return self.epochs if self.settings.keep == "last" else int(self.state.best_epoch)

    @property
    def finished(self) -> bool:
        return self.state.epoch >= self.settings.epochs or self.should_stop()

    def run(self, checkpoint: checkpoints.Checkpoint | None, progress: Progress) -> None:
        self.resume(checkpoint)
        seconds = checkpoint.seconds if checkpoint else float("inf")
        while not self.finished:
            self.train_until(time.monotonic() + seconds, progress)
            if checkpoint and not self.finished:
                checkpoint.save(checkpoints.serialised(self.checkpoint_state()))
        self.restore_kept_weights()

    def begin_epoch(self, epoch: int) -> Sequence[Tensor]:
        if self.network.own_optimiser is None:
            set_rate(self.step.optimiser.param_groups, self.settings, epoch, self.state.plateau)
        self.network.train().begin_epoch(epoch)
        return self.task.batches("train")

    def take_step(self, rows: Tensor) -> Tensor:
        if len(self._stopwatch) >= TIMED or not self.step.is_warm(rows):
            return self.step(rows)
        with self._stopwatch.span():
            return self.step(rows)

    def validate(self) -> dict[str, Tensor]:
        return validation_scores(self.task, self.network, self.task.rows["validation"])

    def weights(self) -> Sequence[Tensor]:
        """A user's module may assign a new tensor to a buffer, so its weights are looked up again.

        One that has changed its shape is a cache, and is not followed.
        """
        if self._may_replace_weights:
            for name, tensor in named_weights(self.network).items():
                if name in self._weights and tensor.shape == self._weights[name].shape:
                    self._weights[name] = tensor
        return list(self._weights.values())

    def should_stop(self) -> bool:
        return bool(self.state.end)

    @torch.no_grad()
    def restore_kept_weights(self) -> None:
        for weight, best in zip(self.weights(), self.state.best, strict=False):
            weight.copy_(best)

    def step_ms(self) -> float | None:
        times = self._warm_step_times()
        return statistics.median(times) if times else None

    def _warm_step_times(self) -> list[float]:
        return (self._earlier_ms + self._stopwatch.milliseconds())[:TIMED]

    def checkpoint_state(self) -> checkpoints.State:
        state = self.state
        return {
            "network": self.network.state_dict(),
            "optimiser": self.step.optimiser.state_dict(),
            **randomness.state(self.device.type),
            "epoch": state.epoch,
            "curves": state.curves,
            "best": (state.best, state.lowest, state.best_epoch),
            "plateau": state.plateau,
            **({"ended": (state.end, state.diverged)} if self.finished else {}),
            "step_ms": self._warm_step_times(),
        }

    def resume(self, checkpoint: checkpoints.Checkpoint | None) -> None:
        content = checkpoint.load() if checkpoint else b""
        if content:
            self.restore(checkpoints.restored(content, self.device))

    def restore(self, saved: checkpoints.State) -> None:
        """Go on from what `checkpoint_state` returned."""
        state = self.state
        self.network.replay_epochs(saved["epoch"])
        self.network.load_state_dict(saved["network"])
        self.step.optimiser.load_state_dict(saved["optimiser"])
        randomness.restore(saved)
        state.epoch, state.curves = saved["epoch"], saved["curves"]
        state.best, state.lowest, state.best_epoch = saved["best"]
        state.end, state.diverged = saved.get("ended", (state.end, state.diverged))
        state.plateau = saved.get("plateau", state.plateau)
        self._earlier_ms = saved["step_ms"]


def named_weights(network: nn.Module) -> dict[str, Tensor]:
    """Return the parameters and buffers. A sparse one is a constant, such as a graph's matrix."""
    named = [*network.named_parameters(), *network.named_buffers()]
    return {name: tensor for name, tensor in named if tensor.layout == torch.strided}


def validation_scores(task: Task, network: nn.Module, rows: Tensor) -> dict[str, Tensor]:
    if not len(rows):
        return {}
    scores = task.scores(task.predict(network, rows), task.labels[rows])
    return {f"validation_{name}": value for name, value in scores.items()}
