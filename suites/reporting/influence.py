"""From stored predictions to how far each scored row moves a score.

These are the metrics' influence functions, over the number of rows. For ROC AUC they are DeLong's.
"""

from __future__ import annotations

import collections
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from suites.core.metrics import Metric
from suites.core.records import Record, Results
from suites.reporting.statistics import Sample, Scores

# A part's arrays, by their names without the part.
Arrays = Mapping[str, np.ndarray]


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


class Missing(Exception):
    """A trial's predictions were not stored, or can't be read."""


def samples(
    results: Results, groups: Sequence[tuple[Scores, Sequence[Record]]], part: str, metric: Metric
) -> list[Sample]:
    """From each model's scores, and its trials in their order."""

    def read(record: Record) -> tuple[np.ndarray, np.ndarray]:
        try:
            with np.load(results.predictions_path(record.trial_id)) as file:
                names = (name for name in file if name.startswith(f"{part}_"))
                arrays = {name.removeprefix(f"{part}_"): file[name] for name in names}
            return arrays["rows"], metric.scale * SHIFTS[metric.name](arrays)
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise Missing from error

    first = {record.spec["split"]: record for _, records in groups for record in records}
    rows = {split: read(record)[0] for split, record in first.items()}
    size = 1 + max((int(some.max()) for some in rows.values()), default=0)

    def placed(record: Record) -> tuple[np.ndarray, np.ndarray]:
        split, (scored, shifts) = record.spec["split"], read(record)
        if not (np.array_equal(scored, rows[split]) and np.isfinite(shifts).all()):
            raise Missing
        return scored, shifts

    return [
        sample(scores, map(placed, records), size, "epochs" in records[0].metrics)
        for scores, records in groups
    ]


def sample(
    scores: Scores, trials: Iterable[tuple[Any, np.ndarray]], rows: int, seeded: bool = True
) -> Sample:
    """For each of the `scores`, `trials` gives the numbers of its rows, and their shifts."""
    seeds = collections.Counter(split for split, _ in scores)
    mean, squares = np.zeros(rows), 0.0
    for (split, _), (places, shifts) in zip(scores, trials, strict=True):
        mean[places] += shifts / (seeds[split] * len(seeds))
        squares += shifts @ shifts / len(scores)
    repeated = len(seeds) == 1 < len(scores)
    noise = (squares - mean @ mean) / (len(scores) - 1) if repeated else 0.0
    return Sample(scores, mean, float(noise), seeded)
