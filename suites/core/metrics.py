"""The metrics. Training, tuning and reporting know them only through this table."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from suites.core import influence

if TYPE_CHECKING:  # a report is rebuilt without loading torch
    from torch import Tensor


@dataclass(frozen=True)
class Metric:
    """A way of scoring a network's outputs.

    `score(outputs, target)` gives one number. `sign` is 1 where higher is better, and else −1. A
    `share` is shown in percent. Any other is shown as it is, and runs from 0 to `most`. One that is
    scored `each_epoch` must not wait for a GPU. `chance` is the score of a constant prediction,
    where that is the same on all data.

    `--metric` can rank by one that has an `influence` function, on the `targets` that it lists.
    """

    name: str
    title: str
    score: Callable[[Tensor, Tensor], Tensor]
    influence: Callable[[Mapping[str, np.ndarray]], np.ndarray] | None = None
    targets: tuple[str, ...] = ()
    sign: int = 1
    share: bool = True
    each_epoch: bool = True
    # This is about how large a score in the target's units is.
    size: float = 1.0
    chance: float | None = None
    most: float = math.inf

    @property
    def scale(self) -> int:
        return 100 if self.share else 1

    @property
    def unit(self) -> str:
        return "%" if self.share else ""

    @property
    def gap_unit(self) -> str:
        return "points" if self.share else "units"

    @property
    def digits(self) -> int:
        """The number of digits after the point, in a table."""
        return 2 if self.share else min(max(3 - math.floor(math.log10(3 * self.size)), 0), 12)

    def shown(self, value: float) -> str:
        return f"{value:.{self.digits}f}"

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 100 if self.share else self.most


def margin(outputs: Tensor) -> Tensor:
    """Return how far the second of two classes is ahead."""
    return outputs[:, 1] - outputs[:, 0]


def usable(outputs: Tensor, target: Tensor) -> Tensor:
    """Return whether every row's outputs are a prediction, without waiting for a GPU.

    They must be finite, except that a score of −inf may rule out some of the classes.
    """
    return (outputs if target.is_floating_point() else outputs.amax(1)).isfinite().all()


def _of_usable(score: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """Make a score NaN where the outputs are not `usable`. Sorting and `nanmean` would hide it."""

    @functools.wraps(score)
    def checked(outputs: Tensor, target: Tensor) -> Tensor:
        return score(outputs, target).where(usable(outputs, target), math.nan)

    return checked


@_of_usable
def _accuracy(outputs: Tensor, target: Tensor) -> Tensor:
    return (outputs.argmax(1) == target).double().mean()


@_of_usable
def _balanced_accuracy(outputs: Tensor, target: Tensor) -> Tensor:
    """Return the mean recall of the classes that occur."""
    right = target[outputs.argmax(1) == target].bincount(minlength=outputs.shape[1])
    return (right.double() / target.bincount(minlength=outputs.shape[1])).nanmean()


def _above_chance(outputs: Tensor, target: Tensor) -> Tensor:
    chance = 1 / outputs.shape[1]
    return ((_balanced_accuracy(outputs, target) - chance) / (1 - chance)).clamp(min=0)


def _by_label(outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Return scores and truths [labels, rows], with NaN for a gap. Two classes are one label."""
    if not target.is_floating_point():
        return margin(outputs)[None], target[None].double()
    truth = target.reshape(outputs.shape).T.double()
    return outputs.T.masked_fill(truth.isnan(), math.nan).contiguous(), truth


def _below(scores: Tensor, among: Tensor, count_ties: bool = True) -> Tensor:
    """Count, for each score, the lower ones of its label among those that `among` marks.

    With `count_ties`, an equal score counts half.
    """
    from torch import searchsorted, stack

    ordered = scores.masked_fill(~among, math.inf).sort().values
    sides = ("left", "right") if count_ties else ("left",)
    places = stack([searchsorted(ordered, scores, side=side) for side in sides])
    return places.minimum(among.sum(1, keepdim=True)).double().mean(0)


@_of_usable
def _auc(outputs: Tensor, target: Tensor) -> Tensor:
    """Average the Mann–Whitney form over the labels that have both values. With none, it is NaN."""
    scores, truth = _by_label(outputs, target)
    positive, negative = truth == 1, truth == 0
    ordered_pairs = (_below(scores, negative) * positive).sum(1)
    return (ordered_pairs / (positive.sum(1) * negative.sum(1))).nanmean()


@_of_usable
def _average_precision(outputs: Tensor, target: Tensor) -> Tensor:
    """Average, over the positive rows, the precision among the rows that score as high."""
    scores, truth = _by_label(outputs, target)
    positive, known = truth == 1, ~truth.isnan()
    hits = positive.sum(1, keepdim=True) - _below(scores, positive, count_ties=False)
    retrieved = known.sum(1, keepdim=True) - _below(scores, known, count_ties=False)
    by_label = (hits / retrieved).where(positive, 0).sum(1) / positive.sum(1)
    return by_label.where((truth == 0).any(1), math.nan).nanmean()


def _link_ranks(outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return which rows are edges and, for each row, the negatives of its pool that beat it.

    Of those two counts, the second includes the ties. `influence.pools` says what a pool is.
    """
    from torch import searchsorted

    scores, positive = outputs[:, 0].contiguous(), target[:, 0] == 1
    pool = (positive & ~positive.roll(1)).cumsum(0)
    # Each pool has a range of keys of its own, in which they rise with the scores.
    keys = pool * len(scores) + searchsorted(scores.sort().values, scores)
    negatives = keys.masked_fill(positive, (len(scores) + 1) ** 2).sort().values
    pool_end = searchsorted(negatives, (pool + 1) * len(scores))
    above = pool_end - searchsorted(negatives, keys, side="right")
    return positive, above, pool_end - searchsorted(negatives, keys)


@_of_usable
def _reciprocal_rank(outputs: Tensor, target: Tensor) -> Tensor:
    """Average 1 / rank over the edges, each among its pool's negatives. Ties count half."""
    positive, above, with_ties = _link_ranks(outputs, target)
    return (positive / (1 + (above + with_ties).double() / 2)).sum() / positive.sum()


def hits_name(k: int) -> str:
    """Return the name of Hits@K, without the sign that MLflow refuses in a key."""
    return f"hits_at_{k}"


def _hits(k: int) -> Metric:
    """Return OGB's Hits@K: the share of the edges that beat their pool's K-th best negative."""

    def score(outputs: Tensor, target: Tensor) -> Tensor:
        positive, _, with_ties = _link_ranks(outputs, target)
        return (positive & (with_ties < k)).sum().double() / positive.sum()

    shifts = functools.partial(influence.hits, k=k)
    return Metric(
        hits_name(k), f"Hits@{k}", _of_usable(score), shifts, ("links",), each_epoch=False
    )


def errors(outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Return the errors [rows, outputs], and which are known. A gap has 0, and so no gradient."""
    target = target.reshape(outputs.shape)
    known = ~target.isnan()
    return (outputs - target.nan_to_num()) * known, known


@_of_usable
def _rmse(outputs: Tensor, target: Tensor) -> Tensor:
    error, known = errors(outputs, target)
    return (error.square().sum(0) / known.sum(0)).sqrt().nanmean()


@_of_usable
def _mae(outputs: Tensor, target: Tensor) -> Tensor:
    error, known = errors(outputs, target)
    return (error.abs().sum(0) / known.sum(0)).nanmean()


HITS_AT = (1, 3, 10, 20, 50, 100)
_YES_OR_NO = ("two classes", "labels", "links")
# Over several outputs, each is a mean.
METRICS = {
    metric.name: metric
    for metric in (
        # The skills that have no classes put a function of their own here.
        Metric("skill", "skill", _above_chance, share=False, each_epoch=False, most=1),
        Metric("auc", "ROC AUC", _auc, influence.auc, _YES_OR_NO, chance=0.5),
        Metric("accuracy", "accuracy", _accuracy, influence.accuracy, ("classes",)),
        Metric("rmse", "RMSE", _rmse, influence.rmse, ("numbers",), sign=-1, share=False),
        Metric("mae", "MAE", _mae, influence.mae, ("numbers",), sign=-1, share=False),
        Metric("ap", "AP", _average_precision, influence.ap, _YES_OR_NO, each_epoch=False),
        Metric("mrr", "MRR", _reciprocal_rank, influence.mrr, ("links",), each_epoch=False),
        *map(_hits, HITS_AT),
        Metric(
            "balanced_accuracy",
            "balanced",
            _balanced_accuracy,
            influence.balanced_accuracy,
            ("classes",),
            each_epoch=False,
        ),
    )
}


def present(scores: Container[str], part: str, ranking: str) -> list[Metric]:
    """Return the metrics that `scores` has under a name such as "test_auc".

    The `ranking` one comes first. Where it is undefined, as an AUC on one class is, the next stands
    in for it.
    """
    scored = [metric for metric in METRICS.values() if f"{part}_{metric.name}" in scores]
    return sorted(scored, key=lambda metric: metric.name != ranking)


def merit(scores: Mapping[str, float], ranking: str) -> float:
    """Return how good a trial is on validation data, with higher as better."""
    scored = present(scores, "validation", ranking)
    if not scored:
        return -scores.get("validation_loss", math.inf)
    return scored[0].sign * scores[f"validation_{scored[0].name}"]
