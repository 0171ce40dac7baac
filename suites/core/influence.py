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


def ap(arrays: Arrays) -> np.ndarray:
    return _over_outputs(arrays, _ap_of_output)


def pools(is_edge: np.ndarray) -> np.ndarray:
    """Number the pools of pairs from 0. A run of edges is ranked among the negatives after it.

    So random negatives make one pool, and hard ones a pool for each edge.

    >>> pools(np.array([1, 1, 0, 0, 1, 0], bool)).tolist()
    [0, 0, 0, 0, 1, 1]
    """
    return np.asarray((is_edge & ~np.roll(is_edge, 1)).cumsum() - 1)


def mrr(arrays: Arrays) -> np.ndarray:
    is_edge, keys, above, with_ties = _link_ranks(arrays)
    ranks = 1 + (above + with_ties) / 2
    shifts = np.zeros(len(is_edge))
    shifts[is_edge] = of_mean(1 / ranks)
    if _share_negatives(is_edge):
        # Without a negative, each edge that it beats would be one rank higher.
        order = keys[is_edge].argsort()
        gains = np.concatenate([[0], (1 / (ranks - 1).clip(1) - 1 / ranks)[order].cumsum()])
        losses = -gains[keys[is_edge][order].searchsorted(keys[~is_edge])] / len(ranks)
        shifts[~is_edge] = losses - losses.mean()
    return shifts


def hits(arrays: Arrays, k: int) -> np.ndarray:
    is_edge, keys, _, with_ties = _link_ranks(arrays)
    shifts = np.zeros(len(is_edge))
    shifts[is_edge] = of_mean((with_ties < k).astype(float))
    if _share_negatives(is_edge):
        # Each of the K best negatives costs what one more in K would gain. That slope is taken
        # over the range in which their number varies between samples.
        reach = math.ceil(2 * math.sqrt(k))
        low, high = max(k - reach, 0), k + reach
        slope = np.mean((with_ties >= low) & (with_ties < high)) / (high - low)
        is_among_best = (-keys[~is_edge]).argsort(kind="stable").argsort() < k
        shifts[~is_edge] = -slope * (is_among_best - is_among_best.mean())
    return shifts


def _share_negatives(is_edge: np.ndarray) -> bool:
    """Say whether all edges are in one pool. Else an edge's rank has its negatives' part in it."""
    return not (is_edge.all() or pools(is_edge).any())


def _link_ranks(arrays: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Mark the edges, give each row a key that sorts its pool, and count what beats each edge.

    The first count is of its pool's higher negatives, and the second includes the ties.
    """
    scores, is_edge = arrays["outputs"].ravel(), arrays["target"].ravel() == 1
    pool = pools(is_edge)
    keys = pool * len(scores) + np.sort(scores).searchsorted(scores)
    negatives = np.sort(keys[~is_edge])
    pool_end = negatives.searchsorted((pool[is_edge] + 1) * len(scores))
    above = pool_end - negatives.searchsorted(keys[is_edge], "right")
    return is_edge, keys, above, pool_end - negatives.searchsorted(keys[is_edge])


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


def _ap_of_output(scores: np.ndarray, truth: np.ndarray) -> np.ndarray | None:
    """Return the derivative of AP by each row's weight.

    A row is in the precision at each positive that scores no higher than itself.
    """
    positive = truth == 1
    if positive.all() or not positive.any():
        return None
    thresholds = np.sort(scores[positive])
    retrieved = len(scores) - np.sort(scores).searchsorted(thresholds)
    precision = (len(thresholds) - thresholds.searchsorted(thresholds)) / retrieved
    last = thresholds.searchsorted(scores, "right")
    as_hit, as_retrieved = (
        np.concatenate([[0], terms.cumsum()])[last]
        for terms in (1 / retrieved, precision / retrieved)
    )
    own = precision[(last - 1).clip(0)] - precision.mean()
    return np.asarray((positive * (own + as_hit) - as_retrieved) / len(thresholds))


def _rmse_of_output(outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    squares = (outputs - truth) ** 2
    return of_mean(squares) / (2 * math.sqrt(squares.mean()) or 1)
