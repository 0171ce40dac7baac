"""`--budget`: the width at which a network has about so many parameters."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Sequence

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.networks import parts
from suites.networks.skeletons import MAX_PARAMETERS
from suites.runtime.faults import Unsuited
from suites.train.setup import Setup

TOLERANCE = 0.05


class Sizer:
    """A row's sizes by width. `spec` is at the width that was tried last."""

    def __init__(self, spec: Spec, data: Dataset) -> None:
        self.spec, self._data = spec, data
        self._sizes: dict[int, int] = {}
        self._step = 1
        self.missed = False

    def _at(self, units: int) -> Spec:
        settings = self.spec.settings.changed({"width": units * self._step})
        return dataclasses.replace(self.spec, settings=settings)

    def _size(self, units: int) -> int:
        if units not in self._sizes:
            self.spec = self._at(units)
            self._sizes[units] = parts.count(Setup(self.spec, self._data).network())
        return self._sizes[units]

    def _nearest(self, budget: int) -> int:
        size, top = self._size, 1
        while size(top) < budget and size(top) < size(2 * top):
            top *= 2
        above = bisect.bisect_left(range(top + 1), budget, lo=max(1, top // 2), key=size)
        return min({max(1, above - 1), min(above, top)}, key=lambda n: abs(size(n) - budget))

    def suits(self, budget: int) -> bool:
        return abs(self._size(self._nearest(budget)) - budget) <= TOLERANCE * budget

    @property
    def grows(self) -> bool:
        return len(set(self._sizes.values())) > 1 or self._size(1) < self._size(2)

    def within(self, budget: int) -> Spec:
        if budget > MAX_PARAMETERS:
            raise Unsuited(
                f"--budget is {budget:,} parameters, and the limit is {MAX_PARAMETERS:,}"
            )
        if network := self.spec.settings.network:
            raise Unsuited(f"--budget sets a width, and {network} fixes its own")
        if (kind := Setup(self.spec, self._data).model.kind) and kind.has_heads:
            self._step = kind.options.get("heads", self.spec.settings.heads) or 1
        best, self.missed = self._nearest(budget), not self.suits(budget)
        if self.missed:
            raise Unsuited(
                f"no width comes within {TOLERANCE:.0%} of {budget:,} parameters: "
                f"the nearest is {self._size(best):,}, at width {best * self._step}"
            )
        return self._at(best)


def advice(budget: int, sizers: Sequence[Sizer]) -> list[str]:
    """If some rows fall between two widths, the nearest round budget that suits every row."""
    sizers = [sizer for sizer in sizers if sizer.grows]
    if not (missed := dict.fromkeys(sizer.spec.model for sizer in sizers if sizer.missed)):
        return []
    step = max(1, 10 ** (len(str(budget)) - 2) // 2)
    near = range(budget // 2 // step * step + step, min(2 * budget, MAX_PARAMETERS) + 1, step)
    # Those that missed come first, as the likeliest to rule a budget out.
    sizers.sort(key=lambda sizer: not sizer.missed)
    ordered = sorted(near, key=lambda other: abs(other - budget))
    other = next((b for b in ordered if all(sizer.suits(b) for sizer in sizers)), None)
    then = f"--budget {other} suits" if other else "no budget from half to twice that suits"
    return [
        f"--budget {budget} skips {', '.join(missed)}; {then} every model whose size follows "
        "its width"
    ]
