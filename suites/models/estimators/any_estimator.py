"""Any estimator with scikit-learn's interface. Once fitted, it is stored as a pickle."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier

from suites.config.recipes import OPTION
from suites.config.spaces import Range
from suites.models import pickled_code
from suites.models.estimators.base import LEAST_SHARE, Fitting
from suites.models.estimators.tabular import Predictor, Problem, TablePredictor, TabularModel
from suites.models.model import Blueprint
from suites.runtime import faults


class Pickled:
    """A fitted estimator, which gives probabilities if it can, and else scores."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self.classes = np.asarray(getattr(estimator, "classes_", ()), np.int64)
        self.gives_probabilities = hasattr(estimator, "predict_proba") or not len(self.classes)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        estimator = self._estimator
        if not len(self.classes):
            return np.asarray(estimator.predict(x)).reshape(len(x), 1)
        if self.gives_probabilities:
            return np.asarray(np.log(estimator.predict_proba(x).astype(float) + LEAST_SHARE))
        if not hasattr(estimator, "decision_function"):
            return np.equal.outer(estimator.predict(x), self.classes).astype(float)
        scores = estimator.decision_function(x)
        return np.column_stack([np.zeros(len(x)), scores] if scores.ndim == 1 else [scores])

    def stored(self) -> dict[str, Any]:
        with faults.blamed(f"the fitted {type(self._estimator).__name__} can't be stored"):
            content = pickled_code.pickled(self._estimator)
        return {"pickle": torch.frombuffer(bytearray(content), dtype=torch.uint8)}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Pickled:
        with faults.blamed("the stored estimator failed to load"):
            return cls(pickle.loads(stored["pickle"].numpy().tobytes()))


@dataclass(frozen=True)
class AnyEstimator(TabularModel):
    """A user's estimator, or one of scikit-learn's by name. Each trial fits a clone of it."""

    prototype: Any = None
    predictor = Pickled
    is_pickled = True

    @property
    def name(self) -> str:
        return type(self.prototype).__name__

    @property
    def option_names(self) -> list[str]:
        return ["features", *self.prototype.get_params()]

    @property
    def is_seeded(self) -> bool:
        return bool(_seeds_of(self.prototype))

    def search_ranges(self, usual: Mapping[str, Range]) -> dict[str, Range]:
        declared = getattr(self.prototype, "search_ranges", {})
        return {OPTION + word: span for word, span in declared.items()}

    def build(self, blueprint: Blueprint) -> TablePredictor:
        if not (is_classifier(self.prototype) or is_regressor(self.prototype)):
            raise ValueError(f"{self.name} is neither a classifier nor a regressor")
        if is_regressor(self.prototype) != (blueprint.layout.target == "numbers"):
            kind = "regressor" if is_regressor(self.prototype) else "classifier"
            raise faults.Unsuited(f"it is a {kind}, and the target is {blueprint.layout.target}")
        return super().build(blueprint)

    def fit(self, problem: Problem, fitting: Fitting) -> Predictor:
        estimator = clone(self.prototype).set_params(**self.parameters)
        # A fixed random_state would give every seed the same result, and too narrow an interval.
        seeds = {key: (seed + fitting.seed) % 2**32 for key, seed in _seeds_of(estimator).items()}
        estimator.set_params(**seeds)
        if problem.has_classes and len(np.unique(problem.y)) == 1:
            estimator = DummyClassifier()
        estimator.fit(problem.x, problem.y)
        return Pickled(estimator)


def _seeds_of(estimator: Any) -> dict[str, int]:
    """Return each `random_state` of the estimator and of its parts, with 0 where it is unset."""
    return {
        key: value if isinstance(value, int) else 0
        for key, value in estimator.get_params().items()
        if key.rpartition("__")[2] == "random_state"
    }
