"""Finding out, before any trial, whether a network can be built."""

from __future__ import annotations

import dataclasses

import torch

from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.models import pickled_code
from suites.networks import parts
from suites.plan import budgets, unused_settings
from suites.runtime import faults, isolation, memory
from suites.train.setup import Setup


class DryRun:
    """Builds each spec's network once, so that what can't work is known before any trial runs."""

    def __init__(self, data: Dataset, budget: int, worker: isolation.Worker) -> None:
        self.data, self.budget, self.worker = data, budget, worker
        self.sizers: list[budgets.Sizer] = []

    def __call__(self, spec: Spec) -> tuple[Spec, bool, dict[str, str] | None]:
        """The spec as it will run, whether it uses the edges, and its idle settings if it runs."""
        # A plan for a cluster is made on a machine that may have no GPU.
        on_cpu = dataclasses.replace(spec, device="cpu")
        if self._crashes(on_cpu):  # its trials meet this again, and record it
            return spec, True, None
        built, uses_edges, unused = self._build(on_cpu)
        return dataclasses.replace(built, device=spec.device), uses_edges, unused

    def _crashes(self, spec: Spec) -> bool:
        """Build a user's layer in a worker, before this process is trusted to it."""
        if not pickled_code.needs_worker(spec):
            return False
        owner = pickled_code.owner(spec), self.data.fingerprint
        data = None if self.worker.serves(owner) else self.data
        pickles = pickled_code.pickles(spec)
        try:
            self.worker.call(owner, _rehearse, spec, data, pickles)
        except isolation.Crashed:
            return True
        return False

    def _build(self, spec: Spec) -> tuple[Spec, bool, dict[str, str] | None]:
        sizer = budgets.Sizer(spec, self.data)
        try:
            with torch.random.fork_rng([]), memory.bounded(spec.device):
                model = Setup(spec, self.data).model
                if sized := self.budget and model.stepped:
                    spec = sizer.within(self.budget)
                setup = Setup(spec, self.data)
                setup.implemented(network := setup.network())
        except faults.UNSUITED as error:
            self.sizers += [sizer] * sizer.missed
            return dataclasses.replace(spec, skip=str(error)), False, None
        except faults.ANY as error:
            if isinstance(error, ValueError) and not isinstance(error, faults.Broken):
                raise ValueError(f"{spec.model}: {error}") from error
            # Its trials meet this again, at the same width, and record it.
            return sizer.spec, True, None
        self.sizers += [sizer] * bool(sized)
        unused = model.idle(spec.settings, setup.layout.readout, spec.implementation)
        uses_edges = any(part.uses_edges for part in parts.placed(network))
        return spec, uses_edges, unused | (unused_settings.BUDGET if sized else {})


# In a worker, the data that its first call brought.
_data: Dataset


def _rehearse(spec: Spec, data: Dataset | None, pickles: dict[str, bytes]) -> None:
    global _data
    if data is not None:
        _data = data
    pickled_code.receive(pickles)
    with faults.ignored(), memory.bounded("cpu"):
        Setup(spec, _data).network()
