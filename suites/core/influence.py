"""How far each scored row moves a score: the metrics' influence functions, over the row count.

They work on the arrays that a trial stores: "target", and "outputs" or, for classes, "predicted"
and, with two of them, "margin". For ROC AUC they are DeLong's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

Arrays = Mapping[str, np.ndarray]


def of_mean(values: np.ndarray) -> np.ndarray:
    """Return the shifts of a mean of these values, whose squares sum to its variance."""
    return np.asarray((values - values.mean()) / math.sqrt(len(values) * max(len(values) - 1, 1)))


def accuracy(arrays: Arrays) -> np.ndarray:
    return of_mean((arrays["predicted"] == arrays["target"]).astype(float))


def balanced_accuracy(arrays: Arrays) -> np.ndarray:
    target = arrays["target"]
    is_right = (arrays["predicted"] == target).astype(float)
    classes = np.unique(target)
    shifts = np.empty(len(target))
    for label in classes:
        shifts[target == label] = of_mean(is_right[target == label])
    return shifts / len(classes)


def auc(arrays: Arrays) -> np.ndarray:
    return _over_outputs(arrays, _auc_of_output)


def rmse(arrays: Arrays) -> np.ndarray:
    return _over_outputs(arrays, _rmse_of_output)


def mae(arrays: Arrays) -> np.ndarray:
    return _over_outputs(arrays, lambda outputs, truth: of_mean(abs(outputs - truth)))


def _over_outputs(arrays: Arrays, of_output: Callable[..., np.ndarray | None]) -> np.ndarray:
    """Average the shifts over the outputs that have a score, each on the rows where it is known."""
    outputs = arrays["margin" if "margin" in arrays else "outputs"].astype(float)
    outputs = outputs.reshape(len(outputs), -1)
    total, count = np.zeros(len(outputs)), 0
    for column, truth in zip(outputs.T, arrays["target"].reshape(outputs.shape).T, strict=True):
        known = ~np.isnan(truth)
        shifts = of_output(column[known], truth[known]) if known.any() else None
        if shifts is not None:
            total[known] += shifts
            count += 1
    return total / max(count, 1)


def _auc_of_output(scores: np.ndarray, truth: np.ndarray) -> np.ndarray | None:
    positive = truth == 1
    if positive.all() or not positive.any():
        return None
    shifts = np.empty(len(scores))
    for side, sign in ((positive, 1), (~positive, -1)):
        others = np.sort(scores[~side])
        below = others.searchsorted(scores[side]) + others.searchsorted(scores[side], "right")
        shifts[side] = sign * of_mean(below / (2 * len(others)))
    return shifts


def _rmse_of_output(outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    squares = (outputs - truth) ** 2
    return of_mean(squares) / (2 * math.sqrt(squares.mean()) or 1)
