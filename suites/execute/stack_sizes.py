"""How many trials a stack may hold where the user has not said. It follows from the shapes alone.

Neither a timing nor the free memory has a say, since a trial's rounding depends on its stack.
"""

from __future__ import annotations

from typing import NamedTuple

from suites.config.spec import Spec
from suites.tasks.task import StepShape


class Limits(NamedTuple):
    """Where a stack pays on one kind of device.

    A stack saves the calls of a step, and none of its arithmetic. So it needs `fewest_members`, and
    none of a member's tensors may have more than `most_numbers`. The members' activations together
    are to fit in `memory` bytes.
    """

    fewest_members: int
    most_numbers: int
    memory: int


# The GPU's limits have not been measured.
LIMITS = {"cpu": Limits(3, 1 << 18, 2 << 30), "cuda": Limits(2, 1 << 23, 8 << 30)}
# In training, a layer holds about so many bytes for each channel of each vertex and arc.
BYTES_PER_CHANNEL = 32


def largest_stack(spec: Spec, step: StepShape, trials: int) -> int:
    """Return the most members for a stack of so many trials like this, or 1 if none would pay."""
    limits, network = LIMITS[spec.device], spec.settings.network
    if max(step.vertices * network.width, step.inputs) > limits.most_numbers:
        return 1
    channels = max(network.depth, 1) * network.width * (step.vertices + step.arcs)
    size = min(trials, int(limits.memory / (BYTES_PER_CHANNEL * (channels + step.inputs))))
    return size if size >= limits.fewest_members else 1
