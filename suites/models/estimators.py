"""Linear models that scikit-learn fits, and that then predict as any network does."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from suites.config.recipes import SETTINGS
from suites.models.model import Blueprint, Model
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


@dataclass(frozen=True)
class Estimator(Model):
    """A linear classifier of scikit-learn's, whose fitted weights are copied into a network.

    `estimator` is the class's importable name. `weights` names its attributes for weight and bias.
    """

    estimator: str
    weights: tuple[str, str]
    options: Mapping[str, Any]
    stepped = False

    def build(self, blueprint: Blueprint) -> Trainable:
        layout = blueprint.layout
        if layout.target != "classes" or not blueprint.task.has_row_features:
            raise Unsuited("it only gives classes to vertices or to signals")
        return Network(FittedLinear(layout.inputs, layout.outputs), Rows())

    def facts(self, blueprint: Blueprint, network: Trainable) -> NetworkFacts:
        description = f"scikit-learn's {self.estimator.rpartition('.')[2]}, on each row's features"
        return NetworkFacts(description, "estimator", edgeless=True)

    def unused(self, blueprint: Blueprint, network: Trainable | None = None) -> dict[str, str]:
        return {key: "it is not a network" for key in SETTINGS if key != "refit"}

    @torch.no_grad()
    def solve(self, network: Trainable, x: Any, target: np.ndarray) -> int:
        x = x.astype(np.float64)
        if not isinstance(x, np.ndarray):  # liblinear takes 32-bit indices only
            x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        fitted = pkgutil.resolve_name(self.estimator)(**self.options).fit(x, target)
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


SVM = Estimator("sklearn.svm.LinearSVC", ("coef_", "intercept_"), {"random_state": 0})
NAIVE_BAYES = Estimator(
    "sklearn.naive_bayes.MultinomialNB", ("feature_log_prob_", "class_log_prior_"), {"alpha": 0.01}
)
