"""The models' mean ranks across data sets, and which of them differ."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from suites.reporting import statistics
from suites.reporting.comparison import Comparison


@dataclass(frozen=True, eq=False)
class Ranking:
    """Of the models that have a score on all of one recipe's data sets. `means` has the best first.

    Two mean ranks differ detectably if they are more than `critical` apart.
    """

    recipe: str
    datasets: int
    means: dict[str, float]
    critical: float
    left_out: list[str]

    @property
    def groups(self) -> list[list[str]]:
        """The longest runs of models that can't be told apart."""
        found: list[list[str]] = []
        for low in self.means.values():
            run = [name for name, rank in self.means.items() if 0 <= rank - low <= self.critical]
            if len(run) > 1 and not (found and run[-1] == found[-1][-1]):
                found.append(run)
        return found

    @property
    def behind(self) -> list[str]:
        """Those that rank detectably below the first."""
        top = min(self.means.values())
        return [name for name, rank in self.means.items() if rank - top > self.critical]


def rankings(comparisons: Sequence[Comparison]) -> Iterator[Ranking]:
    by_recipe = collections.defaultdict(list)
    for one in comparisons:
        if one.ranked:
            # Rounded, so that means that are equal tie whatever the order of their sums.
            sign, rows = one.metric.sign, one.ranked
            worse = {one.entrant(row): float(f"{-sign * row.mean:.12g}") for row in rows}
            by_recipe[one.recipe].append(worse)
    for recipe, scores in by_recipe.items():
        whole = (table := pd.DataFrame(scores)).dropna(axis=1)
        if min(whole.shape) > 1:
            means = whole.rank(axis=1).mean().sort_values(kind="stable").to_dict()
            critical = statistics.critical_difference(len(means), len(whole))
            yield Ranking(recipe, len(whole), means, critical, [n for n in table if n not in means])
