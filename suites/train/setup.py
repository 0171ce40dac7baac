"""Building what a spec describes: its model, its task, its untrained network and its step."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.data.fitted import Fitted
from suites.models import registry
from suites.models.model import Blueprint
from suites.networks.batch import Layout
from suites.networks.parts import Trainable
from suites.networks.readouts import InUnits
from suites.tasks import TASKS, Task, preparation
from suites.tasks.targets import Target
from suites.train import acceleration, randomness
from suites.train.padding import PaddedSteps
from suites.train.step import Step, make_optimiser
from unified.kernels.precision import true_float32

if TYPE_CHECKING:
    from torch_geometric.data import Data


@contextlib.contextmanager
def seeded(spec: Spec) -> Iterator[None]:
    """Use the trial's own seed and thread count, and then put the caller's back."""
    threads = torch.get_num_threads()
    with randomness.seeded(spec.split << 20 | spec.seed, spec.device), true_float32():
        torch.set_num_threads(spec.threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


class Setup:
    """The factory of one trial's task, network and step.

    Make it before entering `seeded`. A user's file runs once in a process, and may draw random
    numbers as it does.
    """

    def __init__(self, spec: Spec, data: Dataset) -> None:
        self.spec, self._as_read = spec, data
        self.model, self.task_class = registry.model_of(spec), TASKS[data.task]

    def beside(self, spec: Spec) -> Setup:
        """Return the setup of another trial with this model and this data."""
        other = copy.copy(self)
        other.spec, other.acceleration = spec, self.acceleration
        other.data, other.inputs = self.data, self.inputs
        return other

    @cached_property
    def data(self) -> Dataset:
        """The data as the trial's split may see it, under its condition and its control."""
        return preparation.posed(self._as_read, self.spec)

    @cached_property
    def inputs(self) -> Dataset:
        """That data with the encoding and the virtual nodes that the model is given."""
        return preparation.as_input(self.data, self.spec, for_network=self.model.stepped)

    @property
    def fitted(self) -> Fitted:
        return Fitted.of(self._as_read, self.data, self.spec.split)

    @cached_property
    def target(self) -> Target:
        train = self.data.split(self.spec.split).train
        target = self.task_class.target_of(self.data, train, self.spec.metric)
        return target.trained_by(self.spec.settings.training.loss)

    @cached_property
    def layout(self) -> Layout:
        return self.task_class.layout(self.inputs, self.spec.split)

    @property
    def blueprint(self) -> Blueprint:
        spec = self.spec
        return Blueprint(
            self.task_class,
            spec.settings,
            self.layout,
            spec.seed,
            spec.implementation,
            spec.device,
            self.training_data,
        )

    def training_data(self) -> Data:
        """Return the graph, or all the training graphs as one batch, for a whole network."""
        task = self.task()
        return task.pyg_data(task.batch(task.rows["train"]), task.rows["train"])

    def network(self) -> Trainable:
        """Build the network of our layers, whichever implementation trains."""
        units, network = self.target.units, self.model.build(self.blueprint)
        for part in network.modules():
            if isinstance(part, InUnits) and units is not None:
                part.units = units.to(self.spec.device)
        return network

    def implemented(self, ours: Trainable) -> Trainable:
        """Return the network that trains."""
        return self.model.implemented(ours, self.spec.implementation)

    @cached_property
    def acceleration(self) -> acceleration.Verdict:
        """Whether a user's module trains accelerated. It is checked in a network of its own."""
        layer = self.model.layer
        if (layer and (layer.verified or layer.built_in)) or self.spec.implementation != "unified":
            return acceleration.Verdict()
        with seeded(self.spec):
            return acceleration.check(self.network, self.task(), self.spec.device)

    def task(self, implementation: str = "") -> Task:
        """Return what feeds the network of that implementation, or else of the spec's."""
        spec, training = self.spec, self.spec.settings.training
        return self.task_class(
            self.inputs,
            spec.split,
            spec.device,
            batch=training.batch,
            refit=training.refit,
            feed=self.model.feed(implementation or spec.implementation),
            metric=spec.metric,
            loss=training.loss,
        )

    def step(self, network: Trainable, task: Task, implementation: str = "") -> Step:
        """Return a step. Only ours is fused and captured: PyG's runs as its users run it."""
        implementation = implementation or self.spec.implementation
        is_ours = network.is_replayable and implementation == "unified"
        optimiser = network.own_optimiser or make_optimiser(
            network, self.spec.settings.training, fused=is_ours
        )
        capture = is_ours and network.is_capturable and self.spec.device == "cuda"
        if capture and not task.static:
            return PaddedSteps(network, task, optimiser)

        def loss(rows: Tensor) -> Tensor:
            return network.with_extra_loss(task.loss(network, rows))

        return Step(loss, optimiser, capture, network)
