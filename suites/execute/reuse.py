"""Deciding whether a stored trial stands for a planned one, and under which id to train it."""

from __future__ import annotations

import collections
import dataclasses
import importlib.metadata
from functools import cached_property

from suites.config import model_names
from suites.config.spec import Spec
from suites.core import storage
from suites.core.identity import digest
from suites.data.dataset import Dataset
from suites.models import pickled_code
from suites.runtime import dependencies
from suites.store import migrate
from suites.store.records import Record
from suites.store.results import Results


class StoredTrials:
    """The records that a results folder had when this was made, and those added since."""

    def __init__(self, results: Results, datasets: dict[str, Dataset]) -> None:
        self.results, self.datasets = results, datasets
        self._records = {record.trial_id: record for record in results.records()}
        self._has_files: dict[str, bool] = {}
        self._by_likeness = collections.defaultdict(list)
        for record in sorted(self._records.values(), key=lambda record: -record.ended):
            self._by_likeness[_likeness(record.spec)].append(record)

    def reusable(self, spec: Spec) -> Record | None:
        """Return the newest record that is this trial's result, with all of its files."""
        for record in self._by_likeness[_likeness(spec)]:
            if self._is_current(record, spec) and self._has_all_files(record):
                return record
        return None

    def trial_id(self, spec: Spec) -> str:
        """Return the id of the reusable record, or else the one to train the trial under.

        An outdated result keeps its id. A record that failed or has lost a file is replaced.
        """
        if record := self.reusable(spec):
            return record.trial_id
        trial_id, attempt = spec.trial_id, 0
        while self._is_outdated_result(trial_id, spec):
            attempt += 1
            trial_id = digest([spec.trial_id, attempt])[:16]
        return trial_id

    def is_new(self, record: Record) -> bool:
        """Say whether this record was written after the folder was read."""
        known = self._records.get(record.trial_id)
        return known is None or known.ended != record.ended

    def add(self, record: Record) -> None:
        if self.is_new(record):
            self._records[record.trial_id] = record
            self._has_files[record.trial_id] = True
            self._by_likeness[_likeness(record.spec)].insert(0, record)

    def _is_outdated_result(self, trial_id: str, spec: Spec) -> bool:
        record = self._records.get(trial_id)
        if record is None or record.status == "failed":
            return False
        return not self._is_current(record, spec)

    def _is_current(self, record: Record, spec: Spec) -> bool:
        """Say whether the trial would end as the record says.

        A failed trial is tried again, since the cause may have gone.
        """
        if record.status == "failed" or not self._has_same_data(record, spec):
            return False
        if record.spec.metric not in ("", spec.metric):  # a record without scores may name none
            return False
        if migrate.was_pygs_module(record):  # its row would mix two implementations
            return False
        if spec.skip_reason:  # the plan has just found that again
            return True
        if pickled_code.is_users(spec):
            return dependencies.unchanged(record.dependencies, spec.folder)
        if spec.layer.startswith(model_names.PYG):
            return record.environment.get("torch-geometric") == self._pyg_version
        return True

    def _has_same_data(self, record: Record, spec: Spec) -> bool:
        if record.spec.data == spec.data:
            return True
        return migrate.still_holds(record, self.datasets[spec.dataset])

    def _has_all_files(self, record: Record) -> bool:
        paths = {
            "weights": self.results.weights_path(record.trial_id),
            "predictions": self.results.predictions_path(record.trial_id),
        }
        if record.trial_id not in self._has_files:
            sound = all(storage.sound_zip(paths[name]) for name in record.files)
            self._has_files[record.trial_id] = sound
        return self._has_files[record.trial_id]

    @cached_property
    def _pyg_version(self) -> str:
        return importlib.metadata.version("torch-geometric")


def _likeness(spec: Spec) -> str:
    """Hash all but the data and the metric, which an earlier record may give in another way."""
    return dataclasses.replace(spec, data="", metric="").trial_id
