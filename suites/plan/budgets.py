"""`--budget`: the width at which a network has about so many parameters."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from suites.config.spec import Spec
from suites.core.notes import Note
from suites.data.dataset import Dataset
from suites.networks import parts
from suites.networks.skeletons import MAX_PARAMETERS
from suites.runtime import faults
from suites.runtime.faults import Unsuited
from suites.train.setup import Setup

TOLERANCE = 0.05


class Sizer:
    """A row's number of parameters at each width. Widths are counted in steps, such as its heads.

    `key` is the setting or option that is its width.
    """

    def __init__(self, setup: Setup, data: Dataset) -> None:
        self._model, self._data = setup.model, data
        self._spec = self.last_tried = setup.spec
        self._sizes: dict[int, int] = {}
        self.key, self._step = "", 1
        self.missed = False

    def within(self, budget: int) -> Spec:
        """Return the spec at the width that meets the budget, or raise `Unsuited`."""
        if budget > MAX_PARAMETERS:
            limit = f"{MAX_PARAMETERS:,}"
            raise Unsuited(f"--budget is {budget:,} parameters, and the limit is {limit}")
        if self._model.is_whole:
            with faults.ignored():  # it may have no width until it is given one
                if _is_near(self._count(self._spec), budget):
                    return self._spec
        self.key, self._step = self._model.size_key(self._spec.settings)
        steps, self.missed = self._nearest(budget), not self.suits(budget)
        if self.missed:
            raise Unsuited(
                f"no width comes within {TOLERANCE:.0%} of {budget:,} parameters: "
                f"the nearest is {self._size(steps):,}, at width {steps * self._step}"
            )
        return self._at(steps)

    def suits(self, budget: int) -> bool:
        return _is_near(self._size(self._nearest(budget)), budget)

    @property
    def grows(self) -> bool:
        if not self.key:
            return False
        return len(set(self._sizes.values())) > 1 or self._size(1) < self._size(2)

    def _at(self, steps: int) -> Spec:
        return self._spec.changed({self.key: steps * self._step})

    def _count(self, spec: Spec) -> int:
        self.last_tried = spec
        return parts.count(Setup(spec, self._data).network())

    def _size(self, steps: int) -> int:
        if steps not in self._sizes:
            self._sizes[steps] = self._count(self._at(steps))
        return self._sizes[steps]

    def _nearest(self, budget: int) -> int:
        size, top = self._size, 1
        while size(top) < budget and size(top) < size(2 * top):
            top *= 2
        above = bisect.bisect_left(range(top + 1), budget, lo=max(1, top // 2), key=size)
        return min({max(1, above - 1), min(above, top)}, key=lambda n: abs(size(n) - budget))


def _is_near(size: int, budget: int) -> bool:
    return abs(size - budget) <= TOLERANCE * budget


def advice(budget: int, sizers: Sequence[Sizer]) -> list[Note]:
    """If some rows fall between two widths, name the nearest round budget that suits every row."""
    sizers = [sizer for sizer in sizers if sizer.grows]
    missed = dict.fromkeys(sizer.last_tried.model for sizer in sizers if sizer.missed)
    if not missed:
        return []
    step = max(1, 10 ** (len(str(budget)) - 2) // 2)
    near = range(budget // 2 // step * step + step, min(2 * budget, MAX_PARAMETERS) + 1, step)
    # Those that missed come first, as the likeliest to rule a budget out.
    sizers.sort(key=lambda sizer: not sizer.missed)
    nearest_first = sorted(near, key=lambda other: abs(other - budget))
    other = next((n for n in nearest_first if all(sizer.suits(n) for sizer in sizers)), None)
    remedy = f"--budget {other} suits" if other else "no budget from half to twice that suits"
    text = (
        f"--budget {budget} skips {', '.join(missed)}; {remedy} every model whose size follows its "
        "width"
    )
    return [Note("budget_missed", text)]
