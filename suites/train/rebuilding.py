"""Building a whole network again with its kept weights, as `load` will.

An epoch hook may throw a switch that no call throws back, and a network may count its steps. So the
network that trained is not the one that the kept weights were, and can't be the one that is tested.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from suites.core.messages import some
from suites.core.notes import Note
from suites.networks.parts import Trainable
from suites.train import scoring
from suites.train.setup import Setup, seeded
from suites.train.training import SingleTrainer


class Rebuilt(NamedTuple):
    network: Trainable
    notes: list[Note]


def at_kept_epoch(setup: Setup, trainer: SingleTrainer, recorded_loss: float | None) -> Rebuilt:
    """Return the new network, once it gives the validation loss that its weights were kept for."""
    with seeded(setup.spec):
        network = setup.network()
        network.replay_epochs(trainer.kept_epoch)
    setup.acceleration.apply_to(network)
    weights = trainer.network.state_dict()
    if late := sorted(weights.keys() - network.state_dict().keys()):
        raise RuntimeError(
            f"it made {some(late)} as it trained, where no optimiser has them and they can't be "
            "loaded: make every parameter and buffer in its constructor"
        )
    notes = _untrained(network, trainer.network)
    network.load_state_dict(weights)
    if recorded_loss is not None:
        _require_loss(network, trainer, recorded_loss)
    return Rebuilt(network, notes)


def _untrained(new: Trainable, trained: Trainable) -> list[Note]:
    """Name the parameters that are as they began, though they are counted and want a gradient."""
    first_values = dict(new.named_parameters())
    unchanged = {
        name.removeprefix("module."): parameter.numel()
        for name, parameter in trained.named_parameters()
        if parameter.requires_grad and torch.equal(parameter, first_values[name])
    }
    if not unchanged:
        return []
    text = f"{sum(unchanged.values()):,} of its parameters were never trained: {some(unchanged)}"
    return [Note("untrained_parameters", text, next(iter(unchanged)))]


def _require_loss(network: Trainable, trainer: SingleTrainer, recorded: float) -> None:
    task, rows = trainer.task, trainer.task.rows["validation"]
    first, second = (task.predict(network, rows) for _ in range(2))
    loss = float(task.target.loss(first, task.labels[rows]))
    draws_as_it_predicts = not first.allclose(second)
    if not (scoring.is_same_loss(loss, recorded) or draws_as_it_predicts):
        raise RuntimeError(
            f"built again with the weights of epoch {trainer.kept_epoch - 1}, it has a validation "
            f"loss of {loss:.5g}, and it had {recorded:.5g}: keep in buffers any state that "
            "doesn't follow from the epoch's number"
        )
