"""Linear models that scikit-learn fits, and that then predict as any network does."""

from __future__ import annotations

import pkgutil
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from suites.data.features import FEATURES
from suites.models.estimators.base import Estimator, Fitting
from suites.models.model import Blueprint
from suites.networks.parts import Network, Trainable
from suites.networks.readouts import Rows
from suites.runtime.faults import Unsuited
from suites.store.records import NetworkFacts
from unified import Sparse, layers


class FittedLinear(nn.Module):
    """A linear map in float64, as it was fitted. A class that it never saw is never predicted."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = layers.Linear(inputs, outputs).double()

    def forward(self, x: Tensor | Sparse) -> Tensor:
        if isinstance(x, Sparse):
            return self.linear(x.with_values(x.values.double()))
        return self.linear(x.double())


class LinearEstimator(Estimator):
    """A linear classifier of scikit-learn's, whose fitted weights are copied into a network.

    `estimator` is the class's importable name. `weights` names its attributes for weight and bias.
    """

    estimator: ClassVar[str]
    weights: ClassVar[tuple[str, str]]
    keywords: ClassVar[dict[str, Any]]

    def build(self, blueprint: Blueprint) -> Trainable:
        layout = blueprint.layout
        if layout.target != "classes" or layout.task not in FEATURES["own"].tasks:
            raise Unsuited("it only gives classes to vertices or to signals")
        network = Network(FittedLinear(layout.inputs, layout.outputs), Rows())
        network.gives_probabilities = False
        return network

    def facts(self, blueprint: Blueprint, network: Trainable) -> NetworkFacts:
        description = f"scikit-learn's {self.estimator.rpartition('.')[2]}, on each row's features"
        return NetworkFacts(description, "estimator", edgeless=True)

    @torch.no_grad()
    def solve(self, network: Trainable, fitting: Fitting) -> int:
        data, rows = fitting.data, fitting.train
        x, target = data.features[rows].astype(np.float64), data.labels[rows]
        if not isinstance(x, np.ndarray):  # liblinear takes 32-bit indices only
            x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        fitted = pkgutil.resolve_name(self.estimator)(**self.keywords).fit(x, target)
        weight, bias = (torch.tensor(getattr(fitted, name)) for name in self.weights)
        linear: Any = network.get_submodule("0.linear")
        linear.weight.zero_()
        linear.bias.fill_(-torch.inf)
        linear.bias[fitted.classes_] = 0
        # Of two classes, an SVM scores the second against 0.
        scored = fitted.classes_[-len(bias) :]
        linear.weight[scored, :, 0] = weight
        linear.bias[scored] = bias
        return weight.numel() + bias.numel()


class SVM(LinearEstimator):
    estimator, weights = "sklearn.svm.LinearSVC", ("coef_", "intercept_")
    keywords = {"random_state": 0}


class NaiveBayes(LinearEstimator):
    estimator = "sklearn.naive_bayes.MultinomialNB"
    weights, keywords = ("feature_log_prob_", "class_log_prior_"), {"alpha": 0.01}
