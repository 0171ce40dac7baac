"""Building each network once before any trial, so that what can't work is known at the start."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import torch

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.models import pickled_code
from suites.plan.budgets import WidthFinder
from suites.runtime import faults, isolation, memory
from suites.train.setup import Setup


class DryRunResult(NamedTuple):
    """What building a spec's network has shown.

    `spec` is as it will run, with its width under a budget or its reason to be skipped. `unused`
    has the settings that do nothing, and is None if no network was built. `wrapped` says that a
    layer is a module other than a `MessagePassing`. `finder` has the sizes tried for a budget.
    """

    spec: Spec
    uses_edges: bool = True
    unused: dict[str, str] | None = None
    wrapped: bool = False
    finder: WidthFinder | None = None


class DryRun:
    """Builds a spec's network on the CPU, to learn how its trials will run.

    A ValueError says that the model was asked for wrongly. Its own errors wait for its trials.
    """

    def __init__(self, data: Dataset, budget: int, worker: isolation.Worker) -> None:
        self.data, self.budget, self._worker = data, budget, worker

    def __call__(self, spec: Spec) -> DryRunResult:
        # A plan for a cluster is made on a machine that may have no GPU.
        on_cpu = dataclasses.replace(spec, device="cpu")
        if self._crashes(on_cpu):
            return DryRunResult(spec)
        tried = self._built(on_cpu)
        return tried._replace(spec=dataclasses.replace(tried.spec, device=spec.device))

    def _crashes(self, spec: Spec) -> bool:
        """Say whether building a user's model kills a worker, as it would kill this process."""
        if not pickled_code.needs_worker(spec):
            return False
        owner = pickled_code.owner(spec), self.data.fingerprint
        data = None if self._worker.serves(owner) else self.data
        try:
            self._worker.call(owner, _rehearse, spec, data, pickled_code.pickles(spec))
        except isolation.Crashed:
            return True
        return False

    def _built(self, spec: Spec) -> DryRunResult:
        """Build the network in this process, at the width that meets the budget if there is one."""
        finder = None
        try:
            with torch.random.fork_rng([]), memory.bounded(spec.device):
                setup = Setup(spec, self.data)
                if self.budget and setup.model.stepped:
                    finder = WidthFinder(setup, self.data)
                    setup = Setup(finder.within(self.budget), self.data)
                network = setup.network()
                setup.implemented(network)
        except faults.UNSUITED as error:
            skipped = dataclasses.replace(spec, skip_reason=str(error))
            if finder and finder.missed:
                return DryRunResult(skipped, uses_edges=False, finder=finder)
            return DryRunResult(skipped, uses_edges=False)
        except faults.ANY as error:
            if isinstance(error, ValueError) and not isinstance(error, faults.Broken):
                raise
            # Its trials meet this again, at the same width, and record it.
            return DryRunResult(finder.last_tried if finder else spec)
        model, blueprint = setup.model, setup.blueprint
        unused = model.unused(blueprint, network)
        if finder and finder.key:
            unused[finder.key] = "--budget sets it"
        wrapped = model.facts(blueprint, network).wrapped
        uses_edges = model.uses_edges(network) or bool(blueprint.layout.encodings)
        return DryRunResult(setup.spec, uses_edges, unused, wrapped, finder)


# In a worker, the data that its first call brought.
_data: Dataset


def _rehearse(spec: Spec, data: Dataset | None, pickles: dict[str, bytes]) -> None:
    """Build the network in a worker. Only a crash matters, so errors are ignored."""
    global _data
    if data is not None:
        _data = data
    pickled_code.receive(pickles)
    with faults.ignored(), memory.bounded("cpu"):
        Setup(spec, _data).network()
