"""From stored predictions to how far each scored row moves a score.

These are the metrics' influence functions, over the number of rows. For ROC AUC they are DeLong's.
"""

from __future__ import annotations

import collections
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from suites.core.metrics import Metric
from suites.reporting.statistics import Sample, Scores, Shifts
from suites.store.units import Units

# A part's arrays, by their names without the part.
Arrays = Mapping[str, np.ndarray]
# The numbers of a trial's rows or units, and the shift of each.
Placed = tuple[np.ndarray, np.ndarray]


def _of_a_mean(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean()) / math.sqrt(len(values) * max(len(values) - 1, 1)))


def _over_outputs(arrays: Arrays, one: Callable[..., np.ndarray | None]) -> np.ndarray:
    """A score is the mean over the outputs that have one, each on the rows where it is known."""
    outputs = arrays["margin" if "margin" in arrays else "outputs"].astype(float)
    outputs = outputs.reshape(len(outputs), -1)
    total, count = np.zeros(len(outputs)), 0
    for given, truth in zip(outputs.T, arrays["target"].reshape(outputs.shape).T, strict=True):
        known = ~np.isnan(truth)
        if known.any() and (found := one(given[known], truth[known])) is not None:
            total[known] += found
            count += 1
    return total / max(count, 1)


def _auc(scores: np.ndarray, truth: np.ndarray) -> np.ndarray | None:
    if (yes := truth == 1).all() or not yes.any():
        return None
    shifts = np.empty(len(scores))
    for side, sign in ((yes, 1), (~yes, -1)):
        others = np.sort(scores[~side])
        below = others.searchsorted(scores[side]) + others.searchsorted(scores[side], "right")
        shifts[side] = sign * _of_a_mean(below / (2 * len(others)))
    return shifts


def _rmse(outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    squares = (outputs - truth) ** 2
    return _of_a_mean(squares) / (2 * math.sqrt(squares.mean()) or 1)


# Of each metric that can rank a table.
SHIFTS: dict[str, Callable[[Arrays], np.ndarray]] = {
    "accuracy": lambda arrays: _of_a_mean(1.0 * (arrays["predicted"] == arrays["target"])),
    "auc": lambda arrays: _over_outputs(arrays, _auc),
    "rmse": lambda arrays: _over_outputs(arrays, _rmse),
}


def read(path: Path, part: str, metric: Metric) -> Placed | None:
    """Return the rows and shifts of a file of predictions, or None if it is absent or unsound."""
    try:
        with np.load(path) as file:
            names = (name for name in file if name.startswith(f"{part}_"))
            arrays = {name.removeprefix(f"{part}_"): file[name] for name in names}
        rows, shifts = arrays["rows"], metric.scale * SHIFTS[metric.name](arrays)
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error):
        return None
    return (rows, shifts) if np.isfinite(shifts).all() else None


def sample(
    scores: Scores,
    trials: Iterable[tuple[int, Placed]],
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
        if (lacking := int(numbers.max(initial=0)) + 1 - len(self._mean)) > 0:
            self._mean = np.concatenate([self._mean, np.zeros(lacking)])
        self._mean[numbers] += shifts / (self._seeds[split] * len(self._seeds))
        self._squares += float(shifts @ shifts)

    def shifts(self) -> Shifts:
        count, mean = self._seeds.total(), self._mean
        if len(self._seeds) > 1 or count == 1:
            return Shifts(mean)
        return Shifts(mean, float(self._squares / count - mean @ mean) / (count - 1))
