"""Finding out, before any trial, whether a network can be built."""

from __future__ import annotations

import dataclasses

import torch

from suites.core import faults, memory
from suites.core.spec import Spec
from suites.data.dataset import Dataset
from suites.models import parts
from suites.planning import budgets, idle
from suites.trials.setup import Setup


class Trying:
    """Builds each spec's network once, so that what can't work is known before any trial runs."""

    def __init__(self, data: Dataset, budget: int) -> None:
        self.data, self.budget = data, budget
        self.sizers: list[budgets.Sizer] = []

    def __call__(self, spec: Spec) -> tuple[Spec, bool, dict[str, str] | None]:
        """The spec as it will run, whether it uses the edges, and its idle settings if it runs."""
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
        return spec, uses_edges, unused | (idle.BUDGET if sized else {})
