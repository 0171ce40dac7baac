"""The metrics. Training, tuning and reporting know them only through this table."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a report is rebuilt without loading torch
    from torch import Tensor


@dataclass(frozen=True)
class Metric:
    """`score(outputs, target)` gives one number. `sign` is 1 where higher is better, else −1.

    A `share` is shown in percent, and any other in the target's units. One that is scored
    `each_epoch` must not wait for a GPU, which rules out scikit-learn's.
    """

    name: str
    title: str
    score: Callable[[Tensor, Tensor], Tensor]
    sign: int = 1
    share: bool = True
    each_epoch: bool = True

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
        """After the point, in a table."""
        return 2 if self.share else 3

    def shown(self, value: float) -> str:
        return f"{value:.{self.digits}f}"

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 100 if self.share else math.inf


def margin(outputs: Tensor) -> Tensor:
    """Of two classes, how far the second is ahead."""
    return outputs[:, 1] - outputs[:, 0]


def _accuracy(outputs: Tensor, target: Tensor) -> Tensor:
    return (outputs.argmax(1) == target).double().mean()


def _auc(outputs: Tensor, target: Tensor) -> Tensor:
    """The Mann–Whitney form, with ties counted half. It is NaN where a class is missing."""
    from torch import searchsorted

    ordered = (score := margin(outputs)).sort().values
    below, through = (searchsorted(ordered, score, right=side) for side in (False, True))
    ranks, positive = (below + through + 1).double() / 2, target.double()
    n = positive.sum()
    return ((ranks * positive).sum() - n * (n + 1) / 2) / (n * (len(target) - n))


def _average_precision(outputs: Tensor, target: Tensor) -> Tensor:
    from sklearn.metrics import average_precision_score

    score = margin(outputs).cpu()
    defined = target.any() and score.isfinite().all()
    found = average_precision_score(target.cpu(), score) if defined else math.nan
    return score.double().new_tensor(found)


def _reciprocal_rank(outputs: Tensor, target: Tensor) -> Tensor:
    """Of the target's column in each row, with ties counted half."""
    own = outputs.gather(1, target[:, None])
    return (2 / ((outputs > own).sum(1) + (outputs >= own).sum(1) + 1).double()).mean()


# Of the metrics that a trial has, the first here ranks it.
METRICS = {
    metric.name: metric
    for metric in (
        Metric("auc", "ROC AUC", _auc),
        Metric("accuracy", "accuracy", _accuracy),
        Metric("rmse", "RMSE", lambda y, t: (y - t).square().mean().sqrt(), sign=-1, share=False),
        Metric("mae", "MAE", lambda y, t: (y - t).abs().mean(), sign=-1, share=False),
        Metric("ap", "average precision", _average_precision, each_epoch=False),
        Metric("mrr", "MRR", _reciprocal_rank),
    )
}


def present(scores: Container[str], part: str) -> list[Metric]:
    """Those that `scores` has under a name such as "test_auc", the ranking one first."""
    return [metric for metric in METRICS.values() if f"{part}_{metric.name}" in scores]


def merit(scores: Mapping[str, float]) -> float:
    """How good a trial is on validation data, with higher as better."""
    found = present(scores, "validation")
    return found[0].sign * scores[f"validation_{found[0].name}"] if found else -math.inf
