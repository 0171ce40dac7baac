"""The models `boosting` and `forest`. Their options are scikit-learn's own keywords."""

from __future__ import annotations

import abc
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn import ensemble

from suites.config.recipes import OPTION
from suites.config.spaces import Range
from suites.models.estimators.base import Fitting
from suites.models.estimators.tabular import Predictor, Problem, TablePredictor, TabularModel
from suites.models.estimators.tree_arrays import LEAF, Tree, Trees
from suites.models.model import Blueprint
from suites.runtime.faults import Unsuited

NO_CLASSES = np.empty(0, np.int64)


class _TreeModel(TabularModel):
    predictor = Trees
    is_seeded = True
    classifier: ClassVar[Any]
    regressor: ClassVar[Any]
    # The keywords that a user may set, each with its range in a search, if it has one.
    keywords: ClassVar[dict[str, Range | None]]
    # Our values of those keywords that don't depend on the data.
    defaults: ClassVar[dict[str, Any]]

    @abc.abstractmethod
    def grown(self, problem: Problem, fitting: Fitting) -> Trees: ...

    @property
    def option_names(self) -> list[str]:
        return ["features", *self.keywords]

    def search_ranges(self, usual: Mapping[str, Range]) -> dict[str, Range]:
        return {OPTION + word: span for word, span in self.keywords.items() if span}

    def build(self, blueprint: Blueprint) -> TablePredictor:
        # A wrong value is then refused before any trial.
        self._estimator(blueprint.layout.target != "numbers", {})._validate_params()
        return super().build(blueprint)

    def own_settings(self, blueprint: Blueprint) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, self.defaults | dict(self.options)

    def _estimator(self, has_classes: bool, for_the_data: dict[str, Any]) -> Any:
        estimator = (self.classifier if has_classes else self.regressor)()
        given, known = self.defaults | for_the_data | self.parameters, estimator.get_params()
        return estimator.set_params(**{word: given[word] for word in given if word in known})

    def fit(self, problem: Problem, fitting: Fitting) -> Predictor:
        if problem.has_classes and len(classes := np.unique(problem.y)) == 1:
            return Trees.constant(classes)
        return self.grown(problem, fitting)

    def count(self, predictors: list[Any]) -> int:
        """Count the thresholds and the leaves."""
        return sum(len(trees.feature) for trees in predictors)


class Boosting(_TreeModel):
    """Histogram gradient boosting, cut at the round with the lowest validation loss."""

    name = "gradient-boosted trees"
    classifier = ensemble.HistGradientBoostingClassifier
    regressor = ensemble.HistGradientBoostingRegressor
    keywords = {
        "learning_rate": "0.03..0.3",
        "max_leaf_nodes": [7, 15, 31, 63],
        "min_samples_leaf": "2..40",
        "max_features": "0.1..1.0",
        "l2_regularization": "0.01..10.0",
        **dict.fromkeys(("loss", "max_iter", "max_depth", "n_iter_no_change", "class_weight")),
    }
    defaults = {
        "learning_rate": 0.1,
        "max_leaf_nodes": 31,
        "max_features": 0.3,
        "l2_regularization": 1.0,
        "n_iter_no_change": 20,
    }
    # Each round has a tree for each class. Its cost is bounded by so many columns in all of them.
    MOST_CLASSES, COLUMNS_A_ROUND, FEWEST_COLUMNS = 200, 4096, 256
    # The most rounds with validation rows to stop by, and the rounds without any.
    ROUNDS, UNSTOPPED_ROUNDS = 1000, 100

    def most_columns(self, classes: int) -> int:
        return max(self.COLUMNS_A_ROUND // (classes if classes > 2 else 1), self.FEWEST_COLUMNS)

    def build(self, blueprint: Blueprint) -> TablePredictor:
        layout = blueprint.layout
        if layout.target == "classes" and layout.outputs > self.MOST_CLASSES:
            raise Unsuited(f"it grows trees for each class, and the limit is {self.MOST_CLASSES}")
        return super().build(blueprint)

    def grown(self, problem: Problem, fitting: Fitting) -> Trees:
        validation_x, validation_y = problem.validation_x, problem.validation_y
        if problem.has_classes:
            is_seen = np.isin(validation_y, problem.y)
            validation_x, validation_y = validation_x[is_seen], validation_y[is_seen]
        can_stop = len(validation_y) > 0
        for_the_data = {
            "max_iter": self.ROUNDS if can_stop else self.UNSTOPPED_ROUNDS,
            "early_stopping": can_stop,
            # Its tolerance is in the target's units, where it could stop every round too early.
            "tol": 0,
            "min_samples_leaf": int(np.clip(len(problem.y) // 50, 2, 20)),
            "random_state": fitting.seed,
        }
        estimator = self._estimator(problem.has_classes, for_the_data)
        held_out = {"X_val": validation_x, "y_val": validation_y} if can_stop else {}
        estimator.fit(problem.x, problem.y, **held_out)
        rounds = max(1, int(estimator.validation_score_.argmax())) if can_stop else None
        return boosted_trees(estimator, rounds)


def boosted_trees(estimator: Any, rounds: int | None = None) -> Trees:
    """Copy the first `rounds` of a fitted estimator. Of two classes, it scores the second."""
    classes = getattr(estimator, "classes_", NO_CLASSES)
    baseline = estimator._baseline_prediction.ravel()
    first = max(len(classes), 1) - len(baseline)
    trees = []
    for of_round in estimator._predictors[:rounds]:
        for output, predictor in enumerate(of_round, first):
            nodes = predictor.nodes
            places = np.arange(len(nodes)), np.full(len(nodes), output)
            values = sp.csr_array((nodes["value"], places), (len(nodes), first + len(baseline)))
            left = np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64))
            trees.append(
                Tree(nodes["feature_idx"], nodes["num_threshold"], left, nodes["right"], values)
            )
    return Trees.of(trees, np.pad(baseline, (first, 0)), classes, are_shares=False)


class Forest(_TreeModel):
    """A random forest."""

    name = "a random forest"
    classifier, regressor = ensemble.RandomForestClassifier, ensemble.RandomForestRegressor
    keywords = {
        "min_samples_leaf": "1..10",
        "max_features": ["sqrt", "log2", 0.1, 0.3],
        **dict.fromkeys(("n_estimators", "max_depth", "max_samples", "criterion", "class_weight")),
    }
    defaults = {"n_estimators": 300}
    # A tree sees at most so many rows, which bounds the time and the stored size.
    MOST_ROWS = 50_000

    def grown(self, problem: Problem, fitting: Fitting) -> Trees:
        rows, columns = problem.x.shape
        # For numbers, Breiman's third of the columns would take minutes on a fingerprint.
        tried = math.isqrt(columns) if problem.has_classes else min(math.ceil(columns / 3), 100)
        for_the_data = {
            "max_features": tried,
            "min_samples_leaf": 1 if problem.has_classes and rows < 10_000 else 2,
            "max_samples": self.MOST_ROWS if rows > self.MOST_ROWS else None,
            "n_jobs": fitting.threads,
            "random_state": fitting.seed,
        }
        estimator = self._estimator(problem.has_classes, for_the_data)
        # Each split reads one column at a time.
        return averaged_trees(estimator.fit(np.asfortranarray(problem.x), problem.y))


def averaged_trees(forest: Any) -> Trees:
    """Copy a fitted forest."""
    classes = getattr(forest, "classes_", NO_CLASSES)
    trees = [
        Tree(
            tree.feature.clip(0),
            tree.threshold,
            tree.children_left,
            tree.children_right,
            sp.csr_array(tree.value[:, 0] / len(forest)),
        )
        for tree in (member.tree_ for member in forest)
    ]
    return Trees.of(trees, np.zeros(max(len(classes), 1)), classes, are_shares=len(classes) > 0)
