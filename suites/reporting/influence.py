"""How far each scored row, or unit of rows, moves a model's mean, from its stored predictions."""

from __future__ import annotations

import collections
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from suites.core.metrics import Metric
from suites.reporting.statistics import Sample, Scores, Shifts
from suites.store.units import Units

# The numbers of a trial's scored rows, and how far each moves its score.
RowShifts = tuple[np.ndarray, np.ndarray]


def read(path: Path, part: str, metric: Metric) -> RowShifts | None:
    """Return the rows and shifts of a file of predictions, or None if it is absent or unsound."""
    if metric.influence is None:
        return None
    try:
        with np.load(path) as file:
            names = (name for name in file if name.startswith(f"{part}_"))
            arrays = {name.removeprefix(f"{part}_"): file[name] for name in names}
        rows, shifts = arrays["rows"], metric.scale * metric.influence(arrays)
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error):
        return None
    return (rows, shifts) if np.isfinite(shifts).all() else None


def sample(
    scores: Scores,
    trials: Iterable[tuple[int, RowShifts]],
    units: Mapping[int, Units],
    seeded: bool = True,
) -> Sample:
    """Gather a model's trials, each given with its split. `units` are by split, if there are any.

    A score whose trial is left out, as a diverged one is, does not depend on the rows.
    """
    by_row, by_unit, crossing = _Mean(scores), _Mean(scores), _Mean(scores)
    for split, (rows, shifts) in trials:
        by_row.add(split, rows, shifts)
        if groups := units.get(split):
            # As the jackknife has it, since a large unit pulls the mean towards itself.
            rest = np.where(groups.shares < 1, 1 - groups.shares, 1)
            by_unit.add(split, groups.present, groups.sums(shifts) / rest)
            crossing.add(split, rows[groups.crossing], shifts[groups.crossing])
    return Sample(scores, seeded, by_row.shifts(), by_unit.shifts(), crossing.shifts())


class _Mean:
    """The shifts of a model's mean score, summed one trial at a time to keep the memory flat."""

    def __init__(self, scores: Scores) -> None:
        self._seeds = collections.Counter(split for split, _ in scores)
        self._mean, self._squares = np.zeros(0), 0.0

    def add(self, split: int, numbers: np.ndarray, shifts: np.ndarray) -> None:
        lacking = int(numbers.max(initial=0)) + 1 - len(self._mean)
        if lacking > 0:
            self._mean = np.concatenate([self._mean, np.zeros(lacking)])
        self._mean[numbers] += shifts / (self._seeds[split] * len(self._seeds))
        self._squares += float(shifts @ shifts)

    def shifts(self) -> Shifts:
        count, mean = self._seeds.total(), self._mean
        if len(self._seeds) > 1 or count == 1:
            return Shifts(mean)
        return Shifts(mean, float(self._squares / count - mean @ mean) / (count - 1))
