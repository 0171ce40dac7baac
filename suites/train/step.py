"""One training step: forward, backward and optimiser. On a GPU it is replayed as a CUDA graph."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from suites.config.recipes import TrainingSettings
from suites.core.notes import Note
from suites.networks.parts import Trainable
from suites.runtime.measure import WARM_UP
from suites.train.capture import Replay, Uncapturable, obstacles, on_capture_stream, users_modules

# So many replays of a user's layer must equal an eager step before the replay takes over.
CHECKED_REPLAYS = 3
# A GPU's sums have no fixed order, and a gradient jumps where their rounding crosses a ReLU's kink.
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-2


def make_optimiser(
    network: Trainable, settings: TrainingSettings, fused: bool
) -> torch.optim.Optimizer:
    """Return the recipe's optimiser, with weight decay on the parameters that it names."""
    parameters, to_decay = list(network.parameters()), network.decayed(settings.decay_on)
    decayed = [parameter for parameter in parameters if parameter in to_decay]
    undecayed = [parameter for parameter in parameters if parameter not in to_decay]
    groups: list[dict[str, Any]] = []
    if decayed:
        groups.append({"params": decayed, "weight_decay": settings.weight_decay})
    if undecayed:
        groups.append({"params": undecayed, "weight_decay": 0.0})
    optimiser: torch.optim.Optimizer
    if settings.optimiser == "sgd":
        optimiser = torch.optim.SGD(groups, settings.rate, settings.momentum, fused=fused or None)
    else:
        adam = torch.optim.Adam if settings.optimiser == "adam" else torch.optim.AdamW
        optimiser = adam(groups, settings.rate, fused=fused or None)
    # A captured step reads the rate from the device, or it could never change.
    if fused and not parameters[0].is_cpu:
        for group in optimiser.param_groups:
            group["lr"] = parameters[0].new_tensor(settings.rate)
    return optimiser


def trainable_parameters(network: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


@contextlib.contextmanager
def _capturable(optimiser: torch.optim.Optimizer) -> Iterator[None]:
    """Mark the optimiser as capturable during the block.

    Fused Adam works the same either way. It needs the flag in a capture, and warns of it outside.
    """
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

    With `capture`, its third call is recorded if it can be; if not, `notes` says why. The
    `network` is watched for changes that a replay would leave out. If it holds a user's module,
    the next few calls are also checked against eager steps. A stack has a loss for each member,
    and their `generators`.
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
        self.captured = False
        self.notes: list[Note] = []
        self._replay: Replay | None = None
        self._calls = self._checks_left = 0
        self._replayed_gradients: list[Tensor] = []
        self._parameters = [
            parameter for group in optimiser.param_groups for parameter in group["params"]
        ]

    @property
    def may_capture(self) -> bool:
        """Whether it is to be a CUDA graph, and nothing has yet stood in the way."""
        return self._capture

    def eager(self, rows: Tensor) -> Tensor:
        """Take a step without a CUDA graph."""
        for parameter in self._parameters:  # as `zero_grad` does, without its profiler scope
            parameter.grad = None
        loss = self.loss(rows)
        loss.backward(torch.ones_like(loss) if loss.dim() else None)
        self.optimiser.step()
        return loss.detach()

    def is_warm(self, rows: Tensor) -> bool:
        """Say whether a step on these rows would now only train, and so may be timed."""
        return self._calls >= WARM_UP and not self._checks_left

    def __call__(self, rows: Tensor) -> Tensor:
        self._calls += 1
        if self._replay is not None:
            return self._checked(rows) if self._checks_left else self._replay(rows)
        if not self._capture:
            return self.eager(rows)
        # These are real steps. The first builds operators, kernels and the optimiser's state.
        if self._calls < WARM_UP - 1:
            with on_capture_stream():
                return self.eager(rows)
        if self._calls < WARM_UP:
            with obstacles(self._network) as reasons, on_capture_stream():
                loss = self.eager(rows)
            if reasons:
                self._stay_eager(" and ".join(reasons))
            return loss
        return self._record(rows)

    def _record(self, rows: Tensor) -> Tensor:
        """Capture the step and replay it. Together, those run its Python and its kernels once."""
        self.optimiser.zero_grad()
        try:
            with _capturable(self.optimiser):
                self._replay, self.captured = Replay(self.eager, rows, self._generators), True
        except Uncapturable as reason:
            self._stay_eager(str(reason))
            return self.eager(rows)
        if users_modules(self._network):
            self._checks_left, self._replayed_gradients = CHECKED_REPLAYS, self._gradients()
        return self._replay(rows)

    def _checked(self, rows: Tensor) -> Tensor:
        """Replay the step, undo it, and take it eagerly. If the two differ, stop replaying."""
        assert self._replay is not None
        restore = self._replay.save_state()
        replayed_loss = self._replay(rows)
        restore()
        loss = None
        with on_capture_stream(), contextlib.suppress(torch.OutOfMemoryError):
            loss = self.eager(rows)
        if loss is None:
            restore()
            self._stay_eager("there is no room for an eager step beside it, to check it by")
            return self.eager(rows)
        self._checks_left -= 1
        same_loss = agree([replayed_loss], [loss], LOSS_TOLERANCE)
        same_gradients = agree(self._replayed_gradients, self._gradients(), GRADIENT_TOLERANCE)
        if not (same_loss and same_gradients):
            self._stay_eager("a replayed step differs from an eager one")
        return loss

    def _gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self._parameters if parameter.grad is not None]

    def _stay_eager(self, reason: str) -> None:
        self._drop_graph()
        self.captured = False
        text = f"the step could not be captured as a CUDA graph, and ran eagerly: {reason}"
        self.notes = [Note("ran_eagerly", text)]

    def _drop_graph(self) -> None:
        self._capture, self._replay = False, None
        self._checks_left, self._replayed_gradients = 0, []

    def close(self) -> None:
        """Give back the memory of the CUDA graph and of the gradients. Later calls are eager."""
        self._drop_graph()
        self.optimiser.zero_grad()


def agree(actual: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> bool:
    """Say whether two lists of tensors, each taken as one vector, are within a relative distance.

    Numbers that are not finite must be so in both, as for a member of a stack that has diverged.
    """
    if [tensor.shape for tensor in actual] != [tensor.shape for tensor in expected]:
        return False
    error = size = 0.0
    for pair in zip(actual, expected, strict=True):
        first, second = (tensor.detach().to_dense() for tensor in pair)
        finite = second.isfinite()
        if not torch.equal(first.isfinite(), finite):
            return False
        error = math.hypot(error, float((first - second).where(finite, 0).norm()))
        size = math.hypot(size, float(second.where(finite, 0).norm()))
    return error <= tolerance * size
