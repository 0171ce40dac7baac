"""Where a stack pays, and how many trials it may hold. Both follow from the shapes alone.

Neither a timing nor the free memory has a say, since a trial's rounding depends on its stack.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.data.fitting import BY_SPLIT
from suites.tasks.task import StepShape


class Limits(NamedTuple):
    """Where a stack pays on one kind of device.

    A stack saves the calls of a step, and none of its arithmetic. So it needs `fewest_members`, and
    a member's activations may have up to `most_numbers` each. The members' activations together
    are to fit in `memory` bytes.
    """

    fewest_members: int
    most_numbers: int
    memory: int


# The GPU's limits have not been measured.
LIMITS = {"cpu": Limits(3, 1 << 18, 2 << 30), "cuda": Limits(2, 1 << 23, 8 << 30)}
# In training, a layer holds about so many bytes for each channel of each vertex and arc.
BYTES_PER_CHANNEL = 32
# A `unified.Layer` still gains with tensors so many times as large, such as its terms side by side.
LAYER_ALLOWANCE = 8
# Where each split scales the features in its own way, every member of a stack of several splits
# holds a few copies of them. So such splits share a stack only up to this many bytes of features.
MOST_SCALED_BYTES = 4 << 20


def splits_may_share(data: Dataset) -> bool:
    """Say whether the data is small enough for several of its splits to be in one stack."""
    if data.measurements is None or data.task not in BY_SPLIT:
        return True
    scaled = (data.measurements.features, data.measurements.edge_attr)
    numbers = sum(math.prod(values.shape) for values in scaled if values is not None)
    return numbers * torch.float32.itemsize <= MOST_SCALED_BYTES


def largest_stack(spec: Spec, step: StepShape, trials: int) -> int:
    """Return the default limit of a stack of so many trials like this, or 1 if none would pay."""
    limits, network = LIMITS[spec.device], spec.settings.network
    if max(step.vertices * network.width, step.inputs) > limits.most_numbers:
        return 1
    channels = max(network.depth, 1) * network.width * (step.vertices + step.arcs)
    size = min(trials, int(limits.memory / (BYTES_PER_CHANNEL * (channels + step.inputs))))
    return size if size >= limits.fewest_members else 1


def largest_tensor(spec: Spec, is_layer: bool) -> int:
    """Return the most numbers that any tensor of a member may have, whatever size was asked for."""
    return LIMITS[spec.device].most_numbers * (LAYER_ALLOWANCE if is_layer else 1)


class ResultSizes(TorchDispatchMode):
    """A mode that finds the most numbers in any tensor that its block computes."""

    only_observes = True
    largest = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        # A subclass, like a view or a sparse tensor, may have a shape that it doesn't fill.
        if type(result) is torch.Tensor and result.layout == torch.strided and not op.is_view:
            self.largest = max(self.largest, result.numel())
        return result
