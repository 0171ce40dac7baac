"""The trials that one command would put in one table, and the terms under which they ran."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from suites.config.spec import Spec
from suites.core.identity import digest
from suites.reporting.comparison import table_of
from suites.store.manifests import DatasetSummary, Manifest
from suites.store.records import Record

# What the rows of a table agree in, each as text by its name, such as {"epochs": "2"}.
Terms = dict[str, str]


@dataclass(frozen=True, eq=False)
class Batch:
    """The trials that one command would put in one table."""

    command: Manifest
    records: list[Record]

    @property
    def spec(self) -> Spec:
        return self.records[0].spec

    @property
    def summary(self) -> DatasetSummary:
        return self.command.summary_of(self.spec.problem)

    def records_of(self, model: str) -> list[Record]:
        return [record for record in self.records if record.spec.model == model]

    @cached_property
    def rows(self) -> dict[str, dict[str, list[Any]]]:
        """What was set for each of its models alone."""
        own = self.summary.row_settings
        return {record.spec.model: own.get(record.spec.model, {}) for record in self.records}

    @cached_property
    def terms(self) -> Terms:
        summary, specs = self.summary, [record.spec for record in self.records]
        shared = summary.shared_settings
        if shared is None:  # nothing says what it set, so it shares no table
            shared = {"command": [digest(self.command.trials)[:6]]}
        return {
            "task": summary.qualifier,
            "data": (summary.fingerprint or self.spec.data)[:8],
            "splits": str(max(spec.split for spec in specs) + 1),
            "metric": summary.metrics[0],
            **{key: _spelled(values) for key, values in shared.items()},
        }

    @property
    def epochs_of_rows(self) -> Terms:
        """The epochs, if each row was given its own, as in a short trial of a single model."""
        if not all("epochs" in own for own in self.rows.values()):
            return {}
        counts = {count for own in self.rows.values() for count in own["epochs"]}
        return {"epochs": _spelled(sorted(counts))}

    @cached_property
    def sweeps(self) -> dict[str, list[Any]]:
        """The lists of values that the command swept for every row."""
        return self.summary.sweeps(record.spec for record in self.records)

    def with_sweeps(self, sweeps: dict[str, list[Any]]) -> Batch:
        """Return it as a part of these wider sweeps."""
        shared = (self.summary.shared_settings or {}) | sweeps
        summaries = {self.spec.problem: replace(self.summary, shared_settings=shared)}
        return Batch(replace(self.command, datasets=summaries), self.records)


def _spelled(values: Sequence[Any]) -> str:
    return str(values[0]) if len(values) == 1 else f"[{','.join(map(str, values))}]"


def batches_of(command: Manifest, records: list[Record]) -> Iterator[Batch]:
    by_table = collections.defaultdict(list)
    for record in records:
        by_table[table_of(record.spec)].append(record)
    return (Batch(command, trials) for trials in by_table.values())


def with_whole_sweeps(batches: list[Batch]) -> list[Batch]:
    """Give the same terms to the commands that each ran a part of one sweep.

    Between them, they must have run every model at every point, so that none has a wider choice.
    """
    alike = collections.defaultdict(list)
    for batch in batches:
        if batch.sweeps:
            others = {key: text for key, text in batch.terms.items() if key not in batch.sweeps}
            kind = table_of(batch.spec), tuple(batch.sweeps), frozenset(others.items())
            alike[kind].append(batch)
    widened: dict[Batch, Batch] = {}
    for group in alike.values():
        sweeps = {key: _every_value(key, group) for key in group[0].sweeps}
        if _has_every_point(group, sweeps):
            widened |= {batch: batch.with_sweeps(sweeps) for batch in group}
    return [widened.get(batch, batch) for batch in batches]


def _every_value(key: str, batches: list[Batch]) -> list[Any]:
    return list({str(value): value for batch in batches for value in batch.sweeps[key]}.values())


def _has_every_point(batches: list[Batch], sweeps: dict[str, list[Any]]) -> bool:
    by_model: dict[str, set[tuple[str, ...]]] = collections.defaultdict(set)
    for batch in batches:
        for model in batch.rows:
            by_model[model] |= _points(batch.sweeps)
    return all(points == _points(sweeps) for points in by_model.values())


def _points(sweeps: dict[str, list[Any]]) -> set[tuple[str, ...]]:
    return set(itertools.product(*(map(str, values) for values in sweeps.values())))
