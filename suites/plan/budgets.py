"""For `--budget`, find the width at which a network has about the given number of parameters."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from suites.config.spec import Spec
from suites.core.notes import Note
from suites.data.dataset import Dataset
from suites.networks import parts
from suites.networks.skeletons import MAX_PARAMETERS
from suites.runtime import faults, memory
from suites.runtime.faults import Unsuited
from suites.train.setup import Setup

TOLERANCE = 0.05


class WidthFinder:
    """Finds a row's width under a budget, by building its network and counting the parameters.

    Widths are counted in steps: with 4 heads, 3 steps are a width of 12. `key` is the setting or
    option that holds the width, and `missed` says that no width came near the budget.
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
        steps = self._nearest(budget)
        self.missed = not self.suits(budget)
        if self.missed:
            raise Unsuited(
                f"no width comes within {TOLERANCE:.0%} of {budget:,} parameters: "
                f"the nearest is {self._size(steps):,}, at width {steps * self._step}"
            )
        return self._at(steps)

    def suits(self, budget: int) -> bool:
        """Say whether some width comes near enough to this budget."""
        return _is_near(self._size(self._nearest(budget)), budget)

    @property
    def grows(self) -> bool:
        """Whether the number of parameters changes with the width."""
        if not self.key:
            return False
        return len(set(self._sizes.values())) > 1 or self._size(1) < self._size(2)

    def _at(self, steps: int) -> Spec:
        return self._spec.changed({self.key: steps * self._step})

    def _count(self, spec: Spec) -> int:
        self.last_tried = spec
        return parts.count(Setup(spec, self._data).network())

    def _size(self, steps: int) -> int:
        """Return the number of parameters at a width of so many steps."""
        if steps not in self._sizes:
            self._sizes[steps] = self._count(self._at(steps))
        return self._sizes[steps]

    def _nearest(self, budget: int) -> int:
        """Return the number of steps at which the network's size is nearest to the budget."""
        size, top = self._size, 1
        # Double the width until the network is large enough, or no longer grows.
        while size(top) < budget and size(top) < size(2 * top):
            top *= 2
        above = bisect.bisect_left(range(top + 1), budget, lo=max(1, top // 2), key=size)
        on_either_side = {max(1, above - 1), min(above, top)}
        return min(on_either_side, key=lambda steps: abs(size(steps) - budget))


def _is_near(size: int, budget: int) -> bool:
    return abs(size - budget) <= TOLERANCE * budget


def advice(budget: int, finders: Sequence[WidthFinder]) -> list[Note]:
    """If some rows fall between two widths, name the nearest round budget that suits every row."""
    finders = [finder for finder in finders if finder.grows]
    missed = dict.fromkeys(finder.last_tried.model for finder in finders if finder.missed)
    if not missed:
        return []
    # Those that missed come first, as the likeliest to rule a budget out.
    finders.sort(key=lambda finder: not finder.missed)
    other = next((near for near in _round_budgets_near(budget) if _suits_all(near, finders)), None)
    remedy = f"--budget {other} suits" if other else "no budget from half to twice that suits"
    text = (
        f"--budget {budget} skips {', '.join(missed)}; {remedy} every model whose size follows its "
        "width"
    )
    return [Note("budget_missed", text)]


def _suits_all(budget: int, finders: Sequence[WidthFinder]) -> bool:
    with faults.ignored(), memory.bounded("cpu"):  # a user's layer may refuse these other widths
        return all(finder.suits(budget) for finder in finders)
    return False


def _round_budgets_near(budget: int) -> list[int]:
    """Return round numbers from half of the budget to twice it, with the nearest first."""
    step = max(1, 10 ** (len(str(budget)) - 2) // 2)  # 500 for a budget of five digits
    lowest = budget // 2 // step * step + step
    highest = min(2 * budget, MAX_PARAMETERS)
    return sorted(range(lowest, highest + 1, step), key=lambda other: abs(other - budget))
