"""Deciding whether a stored trial stands for a planned one, and under which id to train it."""

from __future__ import annotations

import collections
import dataclasses
import importlib.metadata
import itertools
from collections.abc import Mapping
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
    """The records of a results folder, as they were when this was made, and those added."""

    def __init__(self, results: Results, datasets: Mapping[str, Dataset]) -> None:
        self.results, self._datasets = results, datasets
        self._records = {record.trial_id: record for record in results.records()}
        self._whole: dict[str, bool] = {}
        self._alike = collections.defaultdict(list)
        for record in sorted(self._records.values(), key=lambda record: -record.ended):
            self._alike[_likeness(record.spec)].append(record)

    def reusable(self, spec: Spec) -> Record | None:
        """Return the newest record that is this trial's result, with all of its files."""
        for record in self._alike[_likeness(spec)]:
            if self._is_current(record, spec) and self._is_whole(record):
                return record
        return None

    def trial_id(self, spec: Spec) -> str:
        """Return the id of the reusable record, or else the one to train the trial under.

        An outdated result keeps its id. A record that failed or has lost a file is replaced.
        """
        if record := self.reusable(spec):
            return record.trial_id
        later = (digest([spec.trial_id, attempt])[:16] for attempt in itertools.count(1))
        return next(
            trial_id
            for trial_id in itertools.chain([spec.trial_id], later)
            if (taken := self._records.get(trial_id)) is None
            or taken.status == "failed"
            or self._is_current(taken, spec)
        )

    def is_new(self, record: Record) -> bool:
        """Say whether this record was written after the folder was read."""
        known = self._records.get(record.trial_id)
        return known is None or known.ended != record.ended

    def add(self, record: Record) -> None:
        if self.is_new(record):
            self._records[record.trial_id], self._whole[record.trial_id] = record, True
            self._alike[_likeness(record.spec)].insert(0, record)

    def _is_current(self, record: Record, spec: Spec) -> bool:
        """A failed trial is tried again, since the cause may have gone."""
        if record.status == "failed" or not self._has_same_data(record, spec):
            return False
        if record.spec.metric not in ("", spec.metric):  # a record without scores may name none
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
        return migrate.still_holds(record, self._datasets[spec.dataset])

    def _is_whole(self, record: Record) -> bool:
        paths = {
            "weights": self.results.weights_path(record.trial_id),
            "predictions": self.results.predictions_path(record.trial_id),
        }
        if record.trial_id not in self._whole:
            sound = all(storage.sound_zip(paths[name]) for name in record.files)
            self._whole[record.trial_id] = sound
        return self._whole[record.trial_id]

    @cached_property
    def _pyg_version(self) -> str:
        return importlib.metadata.version("torch-geometric")


def _likeness(spec: Spec) -> str:
    """Hash all but the data and the metric, which an earlier record may give in another way."""
    return dataclasses.replace(spec, data="", metric="").trial_id
