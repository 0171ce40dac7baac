"""The models' mean ranks across data sets, and which of them differ."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from suites.reporting import statistics
from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow


@dataclass(frozen=True, eq=False)
class Ranking:
    """The mean ranks of the models that have a score on all of one recipe's data sets, best first.

    Two mean ranks differ detectably if they are more than `critical` apart. A model is `left_out`
    if on some data set it has no score, failed trials or no predictions.
    """

    recipe: str
    datasets: int
    means: dict[str, float]
    critical: float
    left_out: list[str]

    def apart(self, first: float, second: float) -> bool:
        """Say whether two mean ranks differ detectably. They are often exactly `critical` apart."""
        return abs(first - second) > self.critical + 1e-9

    @property
    def groups(self) -> list[list[str]]:
        """The longest runs of models that can't be told apart."""
        groups: list[list[str]] = []
        for low in self.means.values():
            later = {name: rank for name, rank in self.means.items() if rank >= low}
            run = [name for name, rank in later.items() if not self.apart(rank, low)]
            if len(run) > 1 and not (groups and run[-1] == groups[-1][-1]):
                groups.append(run)
        return groups

    @property
    def behind(self) -> list[str]:
        """The models that rank detectably below the first."""
        top = min(self.means.values())
        return [name for name, rank in self.means.items() if self.apart(rank, top)]


def rankings(comparisons: Sequence[Comparison]) -> Iterator[Ranking]:
    """Yield a ranking for each recipe under which two models share two data sets."""
    by_recipe = collections.defaultdict(list)
    for comparison in comparisons:
        by_model = {
            comparison.name_across_datasets(row): _loss(comparison, row)
            for row in comparison.ranked
        }
        if by_model:
            by_recipe[comparison.protocol].append(by_model)
    for recipe, losses in by_recipe.items():
        table = pd.DataFrame(losses)
        ranks = table.dropna(axis=1).rank(axis=1)
        if min(ranks.shape) > 1:
            means = ranks.mean().sort_values(kind="stable").to_dict()
            critical = statistics.critical_difference(ranks.to_numpy())
            left_out = [name for name in table if name not in means]
            yield Ranking(recipe, len(ranks), means, critical, left_out)


def _loss(comparison: Comparison, row: ResultRow) -> float:
    """Return what a row is ranked by, with lower as better, or NaN if it can't be ranked."""
    if row.count("diverged") == len(row.records):
        return math.inf
    if not row.testable:
        return math.nan
    # Rounded, so that means that are equal tie whatever the order of their sums.
    return float(f"{-comparison.metric.sign * row.mean:.12g}")
