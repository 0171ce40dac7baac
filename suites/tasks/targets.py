"""What is predicted of each row, wherever the rows come from."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from suites.core.messages import listed, some, unknown
from suites.core.metrics import HITS_AT, METRICS, Metric, errors, hits_name, margin
from suites.core.notes import Note
from suites.data.dataset import NO_LABEL, Dataset

# Where one class has more of the rows than this, accuracy alone would flatter.
SKEWED = 0.6

# For each loss of numbers, what it makes of the standardised errors.
PENALTIES: dict[str, Callable[[Tensor], Tensor]] = {
    "mse": torch.square,
    "l1": torch.abs,
    "huber": lambda error: torch.where(error.abs() < 1, error.square() / 2, error.abs() - 0.5),
}

Columns = dict[str, np.ndarray]


class Target(abc.ABC):
    """What is predicted of each row, with its loss, its metrics and its trivial guess.

    It is made from a data set and its training rows, whose labels alone it may learn from.

    `names` has one for each of a network's outputs. Of the `metrics`, a table shows the first and
    those `beside` it. `units` is [2, outputs]: each one's centre and spread, if it has any.
    `class_weights` are those of the loss `balanced`.
    """

    # The name of the row that knows nothing but the training labels.
    trivial: ClassVar[str]
    # Whether networks are trained for it. If not, they are scored with random weights.
    trained: ClassVar[bool] = True
    # The values of the setting `loss` that suit it, with the default first.
    losses: ClassVar[tuple[str, ...]] = ("cross_entropy", "balanced")
    # Its tensors that are learned from the training rows.
    OF_SPLIT = ("units", "class_weights")
    metrics: list[Metric]
    units: Tensor | None = None
    class_weights: Tensor | None = None

    def __init__(self, data: Dataset, train: np.ndarray) -> None:
        self.names, self.train_labels = data.classes, data.labels[train]
        # The words by which a metric says that it suits this target.
        self._traits = {data.target}
        self._loss = self.losses[0]

    def trained_by(self, loss: str) -> Self:
        """Use the loss of that name, unless it is "auto"."""
        if loss not in ("auto", *self.losses):
            raise ValueError(
                f"the loss {loss} doesn't suit {self.in_words(len(self.names))}: choose "
                f"{listed(self.losses, 'or')}"
            )
        if loss == "balanced":
            counts = self._class_counts()
            present = np.count_nonzero(counts, 0)
            weights = counts.sum(0) / present.clip(1) / counts.clip(1)
            # A class that training lacks still counts in the validation loss.
            self.class_weights = torch.tensor(np.where(counts, weights, 1), dtype=torch.float32)
        self._loss = self.losses[0] if loss == "auto" else loss
        return self

    def _class_counts(self) -> np.ndarray:
        """Count the training rows of each class, along the first axis."""
        raise NotImplementedError

    def ranked_by(self, name: str) -> Self:
        """Put the metric of that name first, if a name is given."""
        name = name.lower().replace("@", "_at_")
        if name in ("", self.metrics[0].name):
            return self
        suitable = [
            metric.name
            for metric in METRICS.values()
            if metric.influence and not self._traits.isdisjoint(metric.targets)
        ]
        if name not in suitable:
            raise unknown("metric for this data", name, suitable)
        # With keep="score", it chooses the epoch.
        ranking = dataclasses.replace(METRICS[name], each_epoch=True)
        self.metrics = [ranking, *(metric for metric in self.metrics if metric.name != name)]
        return self

    @classmethod
    def in_words(cls, outputs: int) -> str:
        """Say what is predicted for each row."""
        return f"{outputs:,} outputs"

    def as_predicted(self, labels: Tensor) -> Tensor:
        """Return labels in the type and on the scale of what a network's last layer predicts."""
        return labels.float() if labels.is_floating_point() else labels

    @property
    def beside(self) -> list[Metric]:
        """The metrics that a table shows beside the ranking one."""
        return self.metrics[1:]

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Return the loss. Only a `trained` target has one, or the columns for a table below."""
        raise NotImplementedError

    @abc.abstractmethod
    def guess(self) -> np.ndarray:
        """Return the trivial row's outputs, which are the same for every row."""

    def compact(self, outputs: Tensor, target: Tensor) -> dict[str, np.ndarray]:
        """Return the smallest arrays from which every metric can score these rows again."""
        return {"target": target.cpu().numpy(), "outputs": outputs.cpu().numpy()}

    def fault(self, outputs: Tensor, target: Tensor) -> str:
        """Say what every row was given, if the network has learnt nothing. Else it is empty."""
        is_constant = len(outputs) > 1 and bool((outputs == outputs[0]).all())
        return "the same output" if is_constant else ""

    def warnings(self, target: np.ndarray, part: str) -> Iterator[Note]:
        """Yield a note for whatever would make a score on these rows mislead."""
        unseen = self._names_of(np.isnan(self.train_labels).all(0) & ~np.isnan(target).all(0))
        if unseen:
            text = f"no training row has a value of {unseen}"
            yield Note("untrained_output", text, warning=True)

    @classmethod
    def truth_columns(cls, names: Sequence[str], labels: np.ndarray) -> Columns:
        """Return the labels in the user's terms, for a table of predictions."""
        raise NotImplementedError

    @classmethod
    def predicted_columns(cls, names: Sequence[str], outputs: Tensor, are_logits: bool) -> Columns:
        """Return the outputs in the user's terms. Unless they `are_logits`, they are scores."""
        raise NotImplementedError

    def _names_of(self, marked: np.ndarray) -> str:
        return some(name for name, mark in zip(self.names, marked, strict=True) if mark)


def _column_per_output(prefix: str, names: Sequence[str], values: np.ndarray) -> Columns:
    """Return a column for each output of `values` [rows, outputs]."""
    return {f"{prefix}_{name}": column for name, column in zip(names, values.T, strict=True)}


class Classes(Target):
    """Each row has one class."""

    trivial = "majority class"

    def __init__(self, data: Dataset, train: np.ndarray) -> None:
        super().__init__(data, train)
        self._by_auc = len(self.names) == 2 and not data.by_accuracy
        wanted = ("auc", "accuracy", "ap") if self._by_auc else ("accuracy",)
        self.metrics = [METRICS[name] for name in (*wanted, "balanced_accuracy")]
        if len(self.names) == 2:
            self._traits.add("two classes")

    @classmethod
    def in_words(cls, outputs: int) -> str:
        return f"one of {outputs:,} classes"

    @property
    def beside(self) -> list[Metric]:
        usual = {"auc", "accuracy"}
        if not self._by_auc and self.guess().max() > SKEWED:
            usual.add("balanced_accuracy")
        return [metric for metric in self.metrics[1:] if metric.name in usual]

    def guess(self) -> np.ndarray:
        return self._class_counts() / len(self.train_labels)

    def _class_counts(self) -> np.ndarray:
        return np.bincount(self.train_labels, minlength=len(self.names))

    def warnings(self, target: np.ndarray, part: str) -> Iterator[Note]:
        present = np.bincount(target, minlength=len(self.names)) > 0
        if present.sum() == 1:
            name = self._names_of(present)
            text = f"every {part} row has the class {name}, so its score says little"
            yield Note("one_class", text, warning=True)
        unseen = self._names_of(present & (self.guess() == 0))
        if unseen:
            text = f"no training row has the class {unseen}, so those {part} rows can't be right"
            yield Note("untrained_class", text, warning=True)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        if self.class_weights is None:
            return cross_entropy(outputs, target)
        self.class_weights = self.class_weights.to(outputs.device)
        return (
            cross_entropy(outputs, target, reduction="none") * self.class_weights[target]
        ).mean()

    def compact(self, outputs: Tensor, target: Tensor) -> dict[str, np.ndarray]:
        dtype = np.min_scalar_type(len(self.names))
        arrays = {
            "target": target.cpu().numpy().astype(dtype),
            "predicted": outputs.argmax(1).cpu().numpy().astype(dtype),
        }
        if len(self.names) == 2:
            arrays["margin"] = margin(outputs).cpu().numpy()
        return arrays

    def fault(self, outputs: Tensor, target: Tensor) -> str:
        is_constant = len(outputs.argmax(1).unique()) == 1
        return "the same class" if is_constant and len(target.unique()) > 1 else ""

    @classmethod
    def truth_columns(cls, names: Sequence[str], labels: np.ndarray) -> Columns:
        return {"label": np.where(labels == NO_LABEL, "", np.array(names, object)[labels])}

    @classmethod
    def predicted_columns(cls, names: Sequence[str], outputs: Tensor, are_logits: bool) -> Columns:
        prefix, values = ("probability", outputs.softmax(1)) if are_logits else ("score", outputs)
        predicted = np.array(names, object)[outputs.argmax(1).numpy()]
        return {"predicted": predicted, **_column_per_output(prefix, names, values.numpy())}


class Numbers(Target):
    """Each row has one or more numbers.

    A network's last part puts its outputs in the target's units, and the loss divides them out.
    """

    trivial = "mean"
    losses = tuple(PENALTIES)
    units: Tensor

    def __init__(self, data: Dataset, train: np.ndarray) -> None:
        super().__init__(data, train)
        self.metrics = [METRICS["rmse"], METRICS["mae"]]
        values = pd.DataFrame(self.train_labels)  # its statistics skip the gaps
        spread = values.std(ddof=0).where(values.max() > values.min(), 1.0)
        self.units = torch.tensor(np.stack([values.mean().fillna(0), spread]))

    @classmethod
    def in_words(cls, outputs: int) -> str:
        return "a number" if outputs == 1 else f"{outputs:,} numbers"

    def as_predicted(self, labels: Tensor) -> Tensor:
        centre, spread = self.units.to(labels.device)
        return ((labels - centre) / spread).float()

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        self.units = self.units.to(outputs.device)
        error, known = errors(outputs, target)
        return PENALTIES[self._loss](error / self.units[1]).sum() / known.sum()

    def guess(self) -> np.ndarray:
        return self.units[0].cpu().numpy()

    @classmethod
    def truth_columns(cls, names: Sequence[str], labels: np.ndarray) -> Columns:
        return _column_per_output("value", names, labels)

    @classmethod
    def predicted_columns(cls, names: Sequence[str], outputs: Tensor, are_logits: bool) -> Columns:
        return _column_per_output("predicted", names, outputs.numpy())


class Labels(Target):
    """Each row has several labels, each of them 0, 1 or a gap. An output is a logit."""

    trivial = "label frequency"

    def __init__(self, data: Dataset, train: np.ndarray) -> None:
        super().__init__(data, train)
        self.metrics = [METRICS["auc"], METRICS["ap"]]

    @classmethod
    def in_words(cls, outputs: int) -> str:
        return "a yes or no" if outputs == 1 else f"{outputs:,} yes-or-no labels"

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        known, truth = ~target.isnan(), target.nan_to_num().to(outputs.dtype)
        losses = binary_cross_entropy_with_logits(outputs, truth, reduction="none")
        if self.class_weights is not None:
            self.class_weights = self.class_weights.to(outputs.device)
            losses = losses * torch.where(truth == 1, self.class_weights[1], self.class_weights[0])
        return (losses * known).sum() / known.sum()

    def _class_counts(self) -> np.ndarray:
        return np.stack([(self.train_labels == value).sum(0) for value in (0, 1)])

    def guess(self) -> np.ndarray:
        return pd.DataFrame(self.train_labels).mean().fillna(0).to_numpy()

    def compact(self, outputs: Tensor, target: Tensor) -> dict[str, np.ndarray]:
        return super().compact(outputs, target.half())

    def warnings(self, target: np.ndarray, part: str) -> Iterator[Note]:
        yield from super().warnings(target, part)
        has_both = (target == 0).any(0) & (target == 1).any(0)
        unscored = self._names_of(~has_both)
        if unscored:
            text = f"the {part} rows lack a 0 or a 1 of {unscored}, which the scores so leave out"
            yield Note("unscored_label", text, warning=True)

    @classmethod
    def truth_columns(cls, names: Sequence[str], labels: np.ndarray) -> Columns:
        cells = np.where(np.isnan(labels), "", np.where(labels == 1, "1", "0"))
        return _column_per_output("label", names, cells.astype(object))

    @classmethod
    def predicted_columns(cls, names: Sequence[str], outputs: Tensor, are_logits: bool) -> Columns:
        prefix, values = ("probability", outputs.sigmoid()) if are_logits else ("score", outputs)
        return _column_per_output(prefix, names, values.numpy())


class Linked(Labels):
    """Each row is a pair of vertices, whose one label says whether they are linked."""

    # A record has Hits@K for each K, and a table for this one.
    SHOWN_HITS = 20

    def __init__(self, data: Dataset, train: np.ndarray) -> None:
        super().__init__(data, train)
        self.metrics += [METRICS[name] for name in ("mrr", *map(hits_name, HITS_AT))]
        if data.hard_negatives:  # they are chosen for each edge, and compare with no other's
            self.ranked_by("mrr")

    @property
    def beside(self) -> list[Metric]:
        shown = ("auc", "ap", "mrr", hits_name(self.SHOWN_HITS))
        return [metric for metric in self.metrics[1:] if metric.name in shown]


class Identities(Target):
    """Each graph should have outputs of its own.

    The rows alternate between a graph and its renumbered copy. The score is the share of the pairs
    of graphs with the same label that are told apart.
    """

    trivial = "one output for all"
    trained = False
    # The rounding error of outputs that are at most 1, in float64.
    ROUNDING = 1e-11

    def __init__(self, data: Dataset, train: np.ndarray) -> None:
        super().__init__(data, train)
        self.metrics = [dataclasses.replace(METRICS["skill"], score=self._told_apart)]

    @classmethod
    def confused(cls, outputs: Tensor) -> Tensor:
        """Mark the pairs that are not told apart, above the diagonal of [graphs, graphs].

        A graph whose outputs change with its numbering is told apart from no other.
        """
        graphs, copies = outputs[::2], outputs[1::2]
        unsteady = (graphs - copies).abs().amax(1) > cls.ROUNDING
        same = torch.cdist(graphs, graphs, torch.inf) <= cls.ROUNDING
        return (same | unsteady | unsteady[:, None]).triu(1)

    def _told_apart(self, outputs: Tensor, target: Tensor) -> Tensor:
        alike = (target[::2] == target[::2, None]).triu(1)
        return 1 - self.confused(outputs)[alike].double().mean()

    def guess(self) -> np.ndarray:
        return np.zeros(len(self.names))

    def warnings(self, target: np.ndarray, part: str) -> Iterator[Note]:
        return iter(())


# By `Dataset.target`.
TARGETS: dict[str, type[Target]] = {
    "classes": Classes,
    "numbers": Numbers,
    "labels": Labels,
    "links": Linked,
    "identities": Identities,
}
