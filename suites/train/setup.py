"""A spec made real: its model, its task and its untrained network."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch

from suites.config.spec import Spec
from suites.data import controls
from suites.data.dataset import Dataset
from suites.data.fitted import Fitted
from suites.models import registry
from suites.networks import twins
from suites.networks.batch import Layout
from suites.networks.parts import Network
from suites.networks.readouts import InUnits
from suites.tasks import TASKS, Task
from suites.tasks.graphs import Graphs
from suites.tasks.targets import Target
from suites.train import randomness
from suites.train.padding import PaddedSteps
from suites.train.step import Step, make_optimiser
from unified.kernels.precision import true_float32


@contextlib.contextmanager
def seeded(spec: Spec) -> Iterator[None]:
    """The trial's own seed and thread count, leaving the caller's as they were."""
    threads = torch.get_num_threads()
    with randomness.seeded(spec.split << 20 | spec.seed, spec.device), true_float32():
        torch.set_num_threads(spec.threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


class Setup:
    """Make it before `seeded`: a user's file runs once in a process, and may draw as it does."""

    def __init__(self, spec: Spec, data: Dataset) -> None:
        self.spec, self._given = spec, data
        self.model = registry.resolve(spec.code, spec.options)

    def beside(self, spec: Spec) -> Setup:
        """Of another trial with this model and this data."""
        other = copy.copy(self)
        other.spec, other.data = spec, self.data
        return other

    @cached_property
    def data(self) -> Dataset:
        """As the trial's split may see it, and under its control."""
        spec, given = self.spec, self._given
        seen = TASKS[given.task].at(given, spec.split)
        seen = seen.unscaled() if spec.settings.raw_features else seen
        return controls.applied(seen, spec.control, spec.draw << 20 | spec.seed)

    @property
    def fitted(self) -> Fitted:
        return Fitted.of(self._given, self.data, self.spec.split)

    @cached_property
    def target(self) -> Target:
        return TASKS[self.data.task].target_of(self.data, self.data.split(self.spec.split).train)

    @property
    def layout(self) -> Layout:
        return TASKS[self.data.task].layout(self.data, self.spec.split)

    @property
    def settings(self) -> dict[str, Any]:
        """Those that take effect."""
        readout = TASKS[self.data.task].readout
        return self.model.settings(self.spec.settings, readout, self.spec.implementation)

    def network(self) -> Network:
        """Of our layers, whichever implementation trains."""
        spec = self.spec
        network = self.model.network(spec.settings, self.layout, spec.seed)
        if isinstance(last := network[-1], InUnits):
            last.units = self.target.units
        return network.to(spec.device)

    def implemented(self, ours: Network) -> Network:
        """The network that trains."""
        in_pyg = self.spec.implementation == "pyg" and self.model.stepped
        return twins.in_pyg(ours) if in_pyg else ours

    def task(self, in_pyg: bool) -> Task:
        spec, dense = self.spec, in_pyg or self.model.foreign
        batch, refit = spec.settings.batch, spec.settings.refit
        kind = TASKS[self.data.task]
        return kind(self.data, spec.split, spec.device, batch=batch, refit=refit, dense=dense)

    def step(self, network: Network, task: Task, in_pyg: bool) -> Step:
        capture = not in_pyg and self.spec.device == "cuda"
        optimiser = make_optimiser(network, self.spec.settings, fused=not in_pyg)
        if capture and isinstance(task, Graphs):
            return PaddedSteps(network, task, optimiser)
        return Step(lambda rows: task.loss(network, rows), optimiser, capture, network)
