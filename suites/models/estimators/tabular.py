"""An estimator of scikit-learn's on a task's standard features."""

from __future__ import annotations

import abc
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from suites.core.messages import unknown
from suites.data.dataset import Dataset
from suites.data.features import FEATURES
from suites.models.estimators.base import LEAST_SHARE, Estimator, Fitting
from suites.models.model import Blueprint
from suites.networks.batch import Layout
from suites.networks.parts import Trainable
from suites.runtime.faults import Unsuited
from suites.store.records import NetworkFacts
from suites.tasks.task import Feed

# Of more columns than this, it keeps those that correlate most with the training labels.
MOST_COLUMNS = 4096
# So many rows are predicted at once.
ROWS_AT_ONCE = 4096


class Predictor(Protocol):
    """One fitted estimator. `classes` are those that it saw, and are empty for a number."""

    classes: np.ndarray
    gives_probabilities: bool

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return [rows, classes] of log-probabilities or scores, or else [rows, 1]."""

    def stored(self) -> dict[str, Any]:
        """Return it as tensors and plain values."""


class Problem(NamedTuple):
    """The rows on which one output is known. `y` has classes, unless it is of floats."""

    x: np.ndarray
    y: np.ndarray
    validation_x: np.ndarray
    validation_y: np.ndarray

    @property
    def has_classes(self) -> bool:
        return self.y.dtype.kind != "f"


class TablePredictor(Trainable):
    """Called as `network(data, rows)`. It has one predictor for all classes, or for each output."""

    def __init__(
        self, layout: Layout, features: str, restored: Callable[[dict[str, Any]], Predictor]
    ) -> None:
        super().__init__()
        self._target, self._outputs, self._restored = layout.target, layout.outputs, restored
        self.features, self.columns = features, np.empty(0, np.int64)
        self.predictors: list[Predictor] = []

    @property
    def gives_probabilities(self) -> bool:  # type: ignore[override]
        return all(predictor.gives_probabilities for predictor in self.predictors)

    def get_extra_state(self) -> dict[str, Any]:
        predictors = [predictor.stored() for predictor in self.predictors]
        return {"columns": torch.from_numpy(self.columns), "predictors": predictors}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.columns = state["columns"].numpy()
        self.predictors = list(map(self._restored, state["predictors"]))

    def dense(self, table: Any) -> np.ndarray:
        """Return the columns that it reads of a table of features."""
        chosen = table[:, self.columns]
        return np.ascontiguousarray(chosen.toarray() if sp.issparse(chosen) else chosen, np.float32)

    def forward(self, data: Dataset, rows: Tensor) -> Tensor:
        table = FEATURES[self.features].of(data, rows.numpy())
        starts = range(0, len(rows), ROWS_AT_ONCE)
        pieces = (self.dense(table[start : start + ROWS_AT_ONCE]) for start in starts)
        return torch.from_numpy(np.concatenate(list(map(self._outputs_of, pieces))))

    def _outputs_of(self, x: np.ndarray) -> np.ndarray:
        if self._target == "numbers":
            return np.hstack([predictor(x) for predictor in self.predictors], dtype=np.float64)
        if self._target == "classes":
            return _for_every_class(self.predictors[0], x, self._outputs, -np.inf)
        of_labels = (_for_every_class(each, x, 2, np.log(LEAST_SHARE)) for each in self.predictors)
        return np.column_stack([scores[:, 1] - scores[:, 0] for scores in of_labels])


def _for_every_class(predictor: Predictor, x: np.ndarray, count: int, unseen: float) -> np.ndarray:
    scores = np.full((len(x), count), unseen)
    scores[:, predictor.classes] = predictor(x)
    return scores


class TabularModel(Estimator):
    """An estimator on the features that its option `features` names, or on the standard ones."""

    # The class of its predictors, whose `restored` undoes `stored`.
    predictor: ClassVar[Any]

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """What it is, for its description."""

    @abc.abstractmethod
    def fit(self, problem: Problem, fitting: Fitting) -> Predictor: ...

    def most_columns(self, classes: int) -> int:
        """Return how many columns it reads at most, where it tells so many classes apart."""
        return MOST_COLUMNS

    def count(self, predictors: list[Any]) -> int | None:
        """Count the numbers that were learned, if that is known."""
        return None

    @property
    def parameters(self) -> dict[str, Any]:
        """The options that go to scikit-learn."""
        return {key: value for key, value in self.options.items() if key != "features"}

    def feed(self, implementation: str) -> Feed:
        return "data"

    def build(self, blueprint: Blueprint) -> TablePredictor:
        layout = blueprint.layout
        if layout.target == "identities":
            raise Unsuited("this task draws the weights of a layer, and fits nothing")
        return TablePredictor(layout, self._features(layout), self.predictor.restored)

    def _features(self, layout: Layout) -> str:
        name = self.options.get("features", "standard")
        if name == "standard":
            return layout.standard_features
        if name not in FEATURES:
            raise unknown("value of features", str(name), ["standard", *FEATURES])
        if layout.task not in FEATURES[name].tasks:
            raise Unsuited(f"the features {name!r} don't suit a {layout.task} task")
        if FEATURES[name].reads_smiles and not FEATURES[layout.standard_features].reads_smiles:
            lacking = "these graphs' SMILES" if importlib.util.find_spec("rdkit") else "RDKit"
            raise Unsuited(f"the features {name!r} need {lacking}")
        return str(name)

    def solve(self, network: Trainable, fitting: Fitting) -> int | None:
        assert isinstance(network, TablePredictor)
        # A loss on hundreds of hard negatives for each edge would stop boosting at once.
        if fitting.data.hard_negatives:
            fitting = fitting._replace(validation=fitting.validation[:0])
        data, parts = fitting.data, (fitting.train, fitting.validation)
        table = FEATURES[network.features].of(data, np.concatenate(parts))
        training, validation = table[: len(fitting.train)], table[len(fitting.train) :]
        classes = len(data.classes) if data.target == "classes" else 1
        network.columns = _telling_columns(
            training, data.labels[fitting.train], self.most_columns(classes)
        )
        problems = _problems(fitting, network.dense(training), network.dense(validation))
        with threadpool_limits(fitting.threads):
            network.predictors = [self.fit(problem, fitting) for problem in problems]
        return self.count(network.predictors)

    def uses_edges(self, network: Trainable) -> bool:
        assert isinstance(network, TablePredictor)
        return FEATURES[network.features].reads_edges

    def settings_read(self, blueprint: Blueprint) -> set[str]:
        read = super().settings_read(blueprint)
        # An encoding of the training edges would tell them from the held-out ones.
        return read - {"encoding", "encoding_size"} if blueprint.layout.task == "link" else read

    def facts(self, blueprint: Blueprint, network: Trainable) -> NetworkFacts:
        assert isinstance(network, TablePredictor)
        features = FEATURES[network.features]
        reads_graph = features.reads_edges or features.reads_smiles
        return NetworkFacts(
            f"{self.name}, on {features.description}",
            "estimator",
            edgeless=not (reads_graph or blueprint.layout.encodings),
            seeded=self.is_seeded,
        )


def _problems(fitting: Fitting, x: np.ndarray, validation_x: np.ndarray) -> Iterator[Problem]:
    """Yield one problem for all classes, or else one for each output."""
    data = fitting.data
    y, validation_y = data.labels[fitting.train], data.labels[fitting.validation]
    if data.target == "classes":
        yield Problem(x, y, validation_x, validation_y)
        return
    dtype = np.float64 if data.target == "numbers" else np.int64
    for column, validation_column in zip(y.T, validation_y.T, strict=True):
        if np.isnan(column).all():  # it then predicts 0, and the table has a warning
            column = np.zeros(len(column))
        known, is_scored = ~np.isnan(column), ~np.isnan(validation_column)
        yield Problem(
            x if known.all() else x[known],
            column[known].astype(dtype),
            validation_x[is_scored],
            validation_column[is_scored].astype(dtype),
        )


def _telling_columns(x: Any, labels: np.ndarray, most: int) -> np.ndarray:
    """Return the columns that vary in training. Of too many, keep the `most` that correlate."""
    highest, lowest = (how(axis=0) for how in (x.max, x.min))
    varies = np.ravel((highest - lowest).toarray() if sp.issparse(x) else highest - lowest) > 0
    columns = np.flatnonzero(varies) if varies.any() else np.zeros(1, np.int64)
    if len(columns) <= most:
        return columns
    x = x[:, columns].astype(np.float64)
    if labels.ndim == 1:
        labels = np.equal.outer(labels, np.unique(labels)).astype(float)
    known = np.ma.masked_invalid(labels)
    standardised = ((known - known.mean(0)) / known.std(0)).filled(0)
    spread = np.sqrt(((x * x).mean(0) - x.mean(0) ** 2).clip(1e-12))
    correlation = abs(x.T @ standardised).max(1) / spread
    return np.sort(columns[np.argsort(-correlation, kind="stable")[:most]])
