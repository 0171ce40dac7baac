"""The equivalence checks of a sweep. One check stands for all the trials of a network."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from suites.config.spec import Spec
from suites.execute import progress
from suites.execute.runner import Datasets, Runner
from suites.store.records import Record
from suites.train.trial import Check


class EquivalenceChecks:
    """The checks that have run so far, by network."""

    def __init__(self, runner: Runner, datasets: Datasets) -> None:
        self._runner, self._datasets = runner, datasets
        self._by_network: dict[Spec, Check] = {}

    def run(self, specs: Iterable[Spec]) -> None:
        """Check the networks of these trials that are not yet checked, or raise `Mismatch`."""
        networks = dict.fromkeys(map(_network, specs))
        unchecked = [network for network in networks if network not in self._by_network]
        with progress.bar(len(unchecked), "checking equivalence") as bar:
            for network, check in self._runner.check(unchecked, self._datasets):
                self._by_network[network] = check
                bar.update()

    def failure(self, spec: Spec) -> Record | None:
        """Return the trial's record if its network could not be checked, and so can't train."""
        check = self._by_network[_network(spec)]
        return dataclasses.replace(check, spec=spec) if isinstance(check, Record) else None

    def added_to(self, record: Record, spec: Spec) -> Record:
        """Return the record with the results of the check of this trial's network."""
        layers = self._by_network[_network(spec)]
        if isinstance(layers, Record) or not layers:
            return record
        largest = max(max(layer["float32"], layer["float64"]) for layer in layers)
        metrics = {**record.metrics, "equivalence_error": largest, "equivalence_passed": 1}
        return dataclasses.replace(record, equivalence=layers, metrics=metrics)


def _network(spec: Spec) -> Spec:
    """Return what trials must share for one check to stand for them all."""
    architecture = spec.architecture().changed({"epochs": 1, "refit": False})
    return dataclasses.replace(architecture, split=0, draw=0, test=True)
