"""A task: what a data set's rows are, which network predicts them, and how that is fed."""

from __future__ import annotations

import abc
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from suites.config.recipes import ADDED_INPUTS, Recipe
from suites.config.spaces import Range
from suites.config.suite import Suite
from suites.data import fitting
from suites.data.dataset import Dataset, arc_types, is_weighted
from suites.networks.batch import Batch, Layout
from suites.networks.constructors import Constructor
from suites.networks.readouts import Readout, Rows
from suites.networks.skeletons import Skeleton
from suites.runtime.faults import Unsuited
from suites.store.units import Units
from suites.tasks import grouping
from suites.tasks.pyg_data import integer_arrays
from suites.tasks.targets import TARGETS, Target

if TYPE_CHECKING:
    from torch_geometric.data import Data

# What a network is given: a batch whose features may be sparse, a dense one, or PyG's `Data`. An
# estimator is given the data set, with the rows to predict.
Feed = Literal["sparse", "dense", "pyg", "data"]


FOR_LINKS = ("negatives", "decoder")
# The reasons of a task whose features belong to a sample, and not to a vertex.
NO_ADDED_INPUTS = dict.fromkeys(ADDED_INPUTS, "each sample has its own values on the vertices")


class StepShape(NamedTuple):
    """About how many vertices, arcs and nonzero features one training step works on."""

    vertices: float
    arcs: float
    inputs: float


class Task(abc.ABC):
    """A data set on a device. A new task is one subclass, and its entry in `TASKS`.

    It holds the targets of the training and validation rows only, so training can't see a test's.
    With no `split` it holds none, and only predicts.
    """

    # The recipe and the models of data that has no suite of its own.
    suite: ClassVar[Suite]
    # The models without a network that are added to those for a user's data.
    baselines: ClassVar[tuple[str, ...]] = ("boosting", "forest")
    # These replace the usual ranges of a search.
    search_ranges: ClassVar[dict[str, Range]] = {}
    # A word to show beside a data set's name, where that alone would suggest another task.
    qualifier: ClassVar[str] = ""
    # The settings that mean nothing here, each with the reason.
    unused: ClassVar[dict[str, str]] = dict.fromkeys(FOR_LINKS, "it is for links")
    has_one_graph: ClassVar[bool] = True
    # Whether every training batch has the same shapes, so that a step can be replayed.
    static: ClassVar[bool] = True
    # Whether an epoch's batches are drawn at random, and so differ between seeds.
    drawn: ClassVar[bool] = True
    # Whether the numbers of the rows stay on the CPU, whatever the device.
    rows_on_host: ClassVar[bool] = False

    # What is known before any trial

    @classmethod
    @abc.abstractmethod
    def describe(cls, data: Dataset) -> str:
        """Complete the sentence "The task is to …"."""

    @classmethod
    @abc.abstractmethod
    def skeleton(cls, layer: Constructor, recipe: Recipe, layout: Layout) -> Skeleton:
        """Return the network around a layer, with this task's encoder and head."""

    @classmethod
    def whole_network_ends(cls, recipe: Recipe, layout: Layout) -> tuple[Layout, Readout]:
        """Return the sizes of a whole network, and what picks the scored rows from its outputs."""
        return layout, Rows()

    @classmethod
    def standard_features(cls, data: Dataset) -> str:
        """Name the entry of `FEATURES` on which an estimator is fitted by default."""
        return "own"

    @classmethod
    def at(cls, data: Dataset, split: int) -> Dataset:
        """Return the data as the trials of that split may see it."""
        return fitting.for_split(data, split)

    @classmethod
    def splits_are_alike(cls, data: Dataset) -> bool:
        """Say whether the tasks of two splits differ only in their rows and in `of_split`."""
        return False

    @classmethod
    def step_shape(cls, data: Dataset, batch: int) -> StepShape:
        """Return the size of a step. By default it sees the whole graph once."""
        vertices = data.graph.num_vertices
        return StepShape(vertices, data.graph.num_arcs, vertices * nonzeros_in_a_row(data))

    @classmethod
    def target_of(cls, data: Dataset, train: np.ndarray, metric: str = "") -> Target:
        """Return what is predicted, ranked by this metric or else by its own."""
        return TARGETS[data.target](data, train).ranked_by(metric)

    @classmethod
    def trivial(cls, data: Dataset, target: Target, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the outputs for these rows of what needs no training, by its name in a table."""
        return {target.trivial: np.tile(target.guess(), (len(rows), 1))}

    @classmethod
    def units(cls, data: Dataset, splits: Iterable[int], part: str) -> Iterator[tuple[int, Units]]:
        """Yield each split's number with the groups of its rows that share their errors."""
        return grouping.of_copies(data, splits, part)

    @classmethod
    def layout(cls, data: Dataset, split: int | None = None) -> Layout:
        """Return a network's sizes. With a `split`, its graph is the one that training sees."""
        if sizes := data.arc_categories:
            features = sum(max(size, 1) for size in sizes)
            types = sizes[0] if len(sizes) == 1 else 0
        elif data.edge_attr is not None:
            features, types = data.edge_attr.shape[1], arc_types(data.edge_attr)
        else:
            features, types = int(is_weighted(data.graph)), 0
        return Layout(
            name=data.name,
            task=data.task,
            inputs=data.features.shape[1],
            outputs=len(data.classes),
            graph=data.graph,
            shape=data.shape,
            arc_features=features,
            arc_types=types,
            target=data.target,
            categories=data.categories,
            arc_categories=data.arc_categories,
            arc_columns=0 if data.edge_attr is None else data.edge_attr.shape[1],
            integers=integer_arrays(data),
            encodings=data.encoded,
            standard_features=cls.standard_features(data),
        )

    # A trial's rows

    def __init__(
        self,
        data: Dataset,
        split: int | None,
        device: str,
        *,
        batch: int,
        refit: bool = False,
        feed: Feed = "sparse",
        metric: str = "",
        loss: str = "auto",
    ) -> None:
        none = np.empty(0, np.int64)
        train, validation, test = (none, none, none) if split is None else data.split(split)
        self.target = self.target_of(data, train, metric).trained_by(loss)
        self.graph, self.feed = data.graph, feed
        if refit:
            train, validation = np.concatenate([train, validation]), none
        self._parts = {"train": train, "validation": validation, "test": test}
        home = "cpu" if self.rows_on_host else device
        self.rows = {part: torch.tensor(rows, device=home) for part, rows in self._parts.items()}
        known = np.concatenate([train, validation])
        labels = np.full_like(data.labels, -1)
        labels[known] = data.labels[known]
        self.labels = torch.tensor(labels, device=device)
        self.size = min(batch, len(train)) or batch
        if feed == "data":
            self._data = data
            return
        self.x = self._features(data, device)
        self.edge_attr = None if data.edge_attr is None else tensor(data.edge_attr, device)
        self._index(data, train, device)
        if feed == "pyg":
            self._index_for_pyg(data, train)

    def _features(self, data: Dataset, device: str) -> Any:
        return tensor(data.features, device)

    def _index(self, data: Dataset, train: np.ndarray, device: str) -> None:  # noqa: B027
        """Keep whatever else `batch` needs of the data."""

    def _index_for_pyg(self, data: Dataset, train: np.ndarray) -> None:
        """Keep what `pyg_data` needs."""
        raise Unsuited("a whole network predicts vertices, graphs or links, and this task has none")

    def of_split(self) -> dict[str, Tensor]:
        """Return by name the tensors that may differ in another split, if `splits_are_alike`."""
        tensors = {
            "labels": self.labels,
            "x": self.x,
            "edge_attr": self.edge_attr,
            **{name: getattr(self.target, name) for name in self.target.OF_SPLIT},
        }
        return {name: value for name, value in tensors.items() if isinstance(value, Tensor)}

    def with_split(self, tensors: Mapping[str, Tensor]) -> Self:
        """Return a copy that has these tensors in place of those that `of_split` names so."""
        task = copy.copy(self)
        task.labels, task.x = tensors.get("labels", self.labels), tensors.get("x", self.x)
        task.edge_attr = tensors.get("edge_attr", self.edge_attr)
        if of_target := {name: tensors[name] for name in self.target.OF_SPLIT if name in tensors}:
            task.target = copy.copy(self.target)
            vars(task.target).update(of_target)
        return task

    @abc.abstractmethod
    def pieces(self, rows: Tensor) -> Sequence[Tensor]:
        """Return these rows in their order, as many at a time as one batch takes."""

    def first_rows(self) -> Tensor:
        """Return the first batch of the training rows in their order, so that nothing is drawn."""
        return self.pieces(self.rows["train"])[0]

    @abc.abstractmethod
    def batch(self, rows: Tensor) -> Batch:
        """Cut a batch on the device, so that a replayed step needs only its rows."""

    def room(self, rows: Tensor) -> int:
        """Return the size to which the batch of these rows is padded. It is 0 if `static`.

        `rows` may be a stack's, [members, rows]. Every member's batch then fits.
        """
        return 0

    def padded_to(self, room: int) -> Self:
        """Return a task whose batches have this size, and whose rows may lie on the device.

        With 0 they are not padded.
        """
        return self

    def pyg_data(self, batch: Batch, rows: Tensor) -> Data:
        """Return the batch of these rows as PyG has it, with no label but the training rows'."""
        raise NotImplementedError

    def batches(self, part: str, generator: torch.Generator | None = None) -> Sequence[Tensor]:
        """Return the rows of each batch of a part. For "train", they are an epoch's."""
        return self.pieces(self.rows[part])

    @property
    def steps(self) -> int:
        """The number of steps in an epoch."""
        return len(self.pieces(self.rows["train"]))

    def loss(self, network: nn.Module, rows: Tensor) -> Tensor:
        return self.loss_on(network, self.batch(rows), rows)

    def loss_on(self, network: nn.Module, batch: Batch, rows: Tensor) -> Tensor:
        assert batch.target is not None
        return self.target.loss(self.outputs_on(network, batch, rows), batch.target)

    def outputs(self, network: nn.Module, rows: Tensor) -> Tensor:
        return self.outputs_on(network, self.batch(rows), rows)

    def outputs_on(self, network: nn.Module, batch: Batch, rows: Tensor) -> Tensor:
        if self.feed == "pyg":
            return network(self.pyg_data(batch, rows), batch.rows)
        return network(batch.x, batch.graph, batch.edge_attr, batch.rows)

    @torch.no_grad()
    def predict(self, network: nn.Module, rows: Tensor) -> Tensor:
        network.eval()
        if self.feed == "data":
            return network(self._data, rows)
        return torch.cat([self.outputs(network, piece) for piece in self.pieces(rows)])

    def scores(self, outputs: Tensor, target: Tensor, final: bool = False) -> dict[str, Tensor]:
        """Return the loss and the metrics. Only the `final` ones may wait for the device."""
        metrics = [metric for metric in self.target.metrics if final or metric.each_epoch]
        scores = {metric.name: metric.score(outputs, target) for metric in metrics}
        return {"loss": self.target.loss(outputs, target), **scores}


def tensor(x: Any, device: str) -> Tensor:
    # Arrays that came through Ray are read-only, which torch can't share.
    array = np.require(x.toarray() if sp.issparse(x) else x, np.float32, ["C", "W"])
    return torch.from_numpy(array).to(device)


def nonzeros_in_a_row(data: Dataset) -> float:
    """Return the mean number of nonzero entries in a row of the features."""
    x: Any = data.features
    return (x.nnz if sp.issparse(x) else np.count_nonzero(x)) / max(x.shape[0], 1)


def size_in_words(data: Dataset) -> str:
    return f"{data.graph.num_vertices:,} vertices and {data.graph.num_arcs:,} arcs"


def target_in_words(data: Dataset) -> str:
    return TARGETS[data.target].in_words(len(data.classes))
