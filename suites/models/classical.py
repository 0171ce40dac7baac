"""The rows of the 20NEWS table that are not networks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

MODELS: dict[str, Callable[[], Any]] = {
    "svm": lambda: LinearSVC(random_state=0),
    "naive_bayes": lambda: MultinomialNB(alpha=0.01),
}


def parameters(fitted: Any) -> int:
    if isinstance(fitted, MultinomialNB):
        return int(fitted.feature_log_prob_.size + fitted.class_log_prior_.size)
    return int(fitted.coef_.size + fitted.intercept_.size)
