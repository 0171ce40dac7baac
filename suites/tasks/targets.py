"""What is predicted of each row, wherever the rows come from."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from suites.core.metrics import METRICS, Metric, margin
from suites.data.dataset import NO_LABEL, Dataset


class Target(Protocol):
    """Made from a data set. `names` has one for each of a network's outputs."""

    names: tuple[str, ...]
    metrics: list[Metric]

    def __init__(self, data: Dataset) -> None: ...

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor: ...

    def compact(self, outputs: Tensor, target: Tensor) -> dict[str, np.ndarray]:
        """As little as scores these rows again, by every metric."""

    def fault(self, outputs: Tensor, target: Tensor) -> str:
        """If the network has learnt nothing, what it gave every row."""

    def columns(self, outputs: Tensor, target: np.ndarray, fitted: bool) -> dict[str, np.ndarray]:
        """For a table of predictions. The outputs were `fitted` to `loss`, or else are scores."""


class Classes:
    """One class for each row."""

    def __init__(self, data: Dataset) -> None:
        self.names = data.classes
        wanted = ("auc", "accuracy", "ap") if len(self.names) == 2 else ("accuracy",)
        self.metrics = [METRICS[name] for name in wanted]

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return cross_entropy(outputs, target)

    def compact(self, outputs: Tensor, target: Tensor) -> dict[str, np.ndarray]:
        small = np.min_scalar_type(len(self.names))
        found = {"target": target, "predicted": outputs.argmax(1)}
        kept = {name: values.cpu().numpy().astype(small) for name, values in found.items()}
        return kept | ({"margin": margin(outputs).cpu().numpy()} if len(self.names) == 2 else {})

    def fault(self, outputs: Tensor, target: Tensor) -> str:
        return "the same class" * (len(outputs.argmax(1).unique()) == 1 < len(target.unique()))

    def columns(self, outputs: Tensor, target: np.ndarray, fitted: bool) -> dict[str, np.ndarray]:
        names = np.array(self.names, object)
        kind, values = ("probability", outputs.softmax(1)) if fitted else ("score", outputs)
        return {
            "label": np.where(target == NO_LABEL, "", names[target]),
            "predicted": names[outputs.argmax(1).numpy()],
            **{f"{kind}_{name}": v for name, v in zip(self.names, values.numpy().T, strict=True)},
        }


# By `Dataset.target`.
TARGETS: dict[str, type[Target]] = {"classes": Classes}
