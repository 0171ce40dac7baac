"""Several commands joined as one study: which of their trials count, and which share a table.

Rows share a table only if their commands agree in the data, the splits, the recipe and what they
set for every row. What was set for one row says what that row is. If that differs between commands,
the versions are the points of a sweep, and validation data chooses among them.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from suites.config import recipes
from suites.config.spec import Spec
from suites.plan.suite_lookup import MIXED
from suites.reporting import edits
from suites.reporting.batches import Batch, Terms, batches_of, with_whole_sweeps
from suites.reporting.comparison import Comparison, compare, differing_terms, table_of
from suites.store.manifests import Manifest, Origin
from suites.store.records import Record
from suites.store.results import Results

# These terms are a data set's own, so they are named only where two of its tables differ in them.
OF_THE_DATA = ("task", "data", "splits", "metric")


class Study(NamedTuple):
    """The joined commands, oldest first, with one manifest that stands for them all."""

    commands: list[Manifest]
    manifest: Manifest
    comparisons: list[Comparison]


class _Table(NamedTuple):
    terms: Terms
    batches: list[Batch]

    @property
    def spec(self) -> Spec:
        return self.batches[0].spec

    def agrees_with(self, batch: Batch, terms: Terms) -> bool:
        """Say whether the terms are the same, or differ only in stating what held anyway."""
        specs = [record.spec for each in (*self.batches, batch) for record in each.records]
        return all(
            key in recipes.SETTINGS and len({spec.settings[key] for spec in specs}) == 1
            for key in differing_terms(self.terms, terms)
        )

    def has_rows_of(self, batch: Batch) -> bool:
        """Say whether an earlier command ran these very rows here, under the batch's terms."""
        return any(
            earlier.terms == batch.terms
            and all(earlier.rows.get(model) == own for model, own in batch.rows.items())
            for earlier in self.batches
        )


class _Place(NamedTuple):
    """Where among a model's trials some seeds belong."""

    point: str
    control: str
    split: int


def joined(commands: Iterable[Manifest], results: Results, against: str | None = None) -> Study:
    """Join the commands. `against` replaces that of the newest one."""
    loaded = [(command, results.records_of(command)) for command in commands]
    loaded.sort(key=lambda pair: _when(*pair))
    newest = loaded[-1][0]
    if newest.assessed:  # each of its steps has left a manifest too
        steps = set(newest.trials)
        loaded = [pair for pair in loaded if pair[0] is newest or set(pair[0].trials) - steps]
    if len(loaded) == 1:
        ((command, records),) = loaded
        command = command if against is None else replace(command, against=against)
        return Study([command], command, compare(records, command, results))
    current, notes = edits.without_outdated([records for _, records in loaded])
    batches = [
        batch
        for (command, _), records in zip(loaded, current, strict=True)
        for batch in batches_of(command, records)
    ]
    if against is None:
        last_parts = (command for command, _ in loaded if command.started == newest.started)
        against = next((part.against for part in last_parts if part.against), "")
    shared = replace(newest, notes=notes, against=against)
    first_runs = _first_runs(record for _, records in loaded for record in records)
    comparisons = _without_repeats(
        [
            _comparison(table, shared, first_runs, results)
            for table in _tables(with_whole_sweeps(batches))
        ]
    )
    comparisons = _with_differences(comparisons)

    shown = {record.trial_id: None for each in comparisons for record in each.records}
    used = [(command, records) for command, records in loaded if shown.keys() & command.trials]
    # A trial without a record is kept in the list, so that the report says that it is missing.
    missing = [
        trial
        for command, records in used
        for trial in set(command.trials) - {record.trial_id for record in records}
    ]
    commands = [command for command, _ in used] or [newest]
    suites = {command.suite for command in commands}
    manifest = replace(
        shared,
        suite=suites.pop() if len(suites) == 1 else MIXED,
        trials=[*shown, *missing],
        searched=[key for command in commands for key in command.searched],
        assessed={},
        config=newest.config if {command.config for command in commands} == {newest.config} else "",
    )
    return Study(commands, manifest, comparisons)


def _when(command: Manifest, records: list[Record]) -> tuple[float, int]:
    last_trial = max((record.ended for record in records), default=0.0)
    return command.started or last_trial, command.part


def _tables(batches: list[Batch]) -> list[_Table]:
    tables: list[_Table] = []
    for batch in batches:
        terms = batch.terms | batch.epochs_of_rows
        alike = [table for table in tables if table_of(table.spec) == table_of(batch.spec)]
        fitting = [table for table in alike if table.has_rows_of(batch)]
        fitting += [table for table in alike if table.agrees_with(batch, terms)]
        if fitting:
            fitting[0].batches.append(batch)
        else:
            tables.append(_Table(terms, [batch]))
    return tables


def _comparison(
    table: _Table, shared: Manifest, first_runs: dict[str, float], results: Results
) -> Comparison:
    """Score a table's rows. It has all of its terms, until `_with_differences` has seen it."""
    batches, records = table.batches, []
    origins: dict[str, dict[str, Origin]] = collections.defaultdict(dict)
    for model in _models_in_order(batches, first_runs):
        for record, origin in _trials_of(model, [each for each in batches if model in each.rows]):
            records.append(record)
            origins[record.spec.recipe_label][model] = origin

    def merged(name: str) -> dict[str, Any]:
        return {key: v for batch in batches for key, v in getattr(batch.summary, name).items()}

    summary = replace(
        batches[-1].summary,
        origins=dict(origins),
        published=merged("published"),
        row_settings=merged("row_settings"),
        ranges=merged("ranges"),
    )
    notes = list(dict.fromkeys(note for batch in batches for note in batch.command.notes))
    manifest = replace(shared, datasets={table.spec.problem: summary}, notes=notes)
    (comparison,) = compare(records, manifest, results)
    return replace(comparison, terms=table.terms)


def _first_runs(records: Iterable[Record]) -> dict[str, float]:
    """Return when each model first ran. A rerun or an edit of its code doesn't change that."""
    latest_first = sorted(records, key=lambda record: -record.started)
    return {record.spec.model: record.started for record in latest_first}


def _models_in_order(batches: list[Batch], first_runs: dict[str, float]) -> list[str]:
    """Order the models, so that each comes before its ablations.

    They are in the order in which they first ran. A command that lists several rows of one layer
    puts those in its own order.
    """
    models = {model: None for batch in batches for model in batch.rows}
    order = sorted(models, key=first_runs.__getitem__)
    for batch in batches:
        layers = {record.spec.model: record.spec.layer for record in batch.records}
        by_layer = collections.defaultdict(list)
        for model, layer in layers.items():
            by_layer[layer].append(model)
        order = [by_layer[layers[model]].pop(0) if model in layers else model for model in order]
    return order


def _trials_of(model: str, batches: list[Batch]) -> list[tuple[Record, Origin]]:
    """Return a model's trials. An older one counts only as a further seed, point or control."""
    layer = batches[-1].records_of(model)[0].spec.layer
    batches = [batch for batch in batches if batch.records_of(model)[0].spec.layer == layer]
    own = [batch.rows[model] for batch in batches]
    keys = dict.fromkeys(key for table in own for key in table)
    varied = [key for key in keys if any(table.get(key) != own[0].get(key) for table in own)]

    # A search gives each split its own settings, so a row's are compared split by split.
    newest_settings: dict[_Place, dict[str, Any]] = {}
    trials: dict[tuple[_Place, int], tuple[Record, Origin]] = {}
    for batch in reversed(batches):
        records = batch.records_of(model)
        values = {key: _value(key, batch.rows[model], records) for key in varied}
        for record in records:
            spec = replace(record.spec, point=values | record.spec.point)
            place = _Place(spec.point_label, spec.control, spec.split)
            if record.settings and place not in newest_settings:
                newest_settings[place] = record.settings
            is_current = not record.settings or record.settings == newest_settings[place]
            if is_current and (place, spec.seed) not in trials:
                origins = batch.summary.origins.get(record.spec.recipe_label, {})
                trials[place, spec.seed] = replace(record, spec=spec), origins.get(model, Origin())
    return list(trials.values())


def _value(key: str, own: dict[str, list[Any]], records: list[Record]) -> Any:
    """Return the value that a row was given for this key, or else the one that took effect."""
    if key in own:
        return own[key][0]
    return next((record.settings[key] for record in records if key in record.settings), "default")


def _without_repeats(comparisons: list[Comparison]) -> list[Comparison]:
    """Leave out a table whose trials are all in another, such as one with more splits.

    A search that chose the recipe's own settings has the same trials too, but must be reported.
    """
    trials = {each: {record.trial_id for record in each.records} for each in comparisons}

    def repeats(comparison: Comparison, other: Comparison) -> bool:
        searches = comparison.summary.ranges.items()
        if any(other.summary.ranges.get(model) != ranges for model, ranges in searches):
            return False
        if trials[comparison] == trials[other]:
            return comparisons.index(comparison) < comparisons.index(other)
        return trials[comparison] < trials[other]

    return [each for each in comparisons if not any(repeats(each, other) for other in comparisons)]


def _with_differences(comparisons: list[Comparison]) -> list[Comparison]:
    """Keep of each table's terms those that tell it from the others."""

    def differences(comparison: Comparison) -> Terms:
        of_dataset = [other for other in comparisons if other.dataset == comparison.dataset]
        of_task = [each for each in of_dataset if each.terms["task"] == comparison.terms["task"]]
        rivals = dict.fromkeys(OF_THE_DATA, of_task) | {"task": of_dataset}
        # Hard negatives have a metric of their own, and are named already.
        rivals["metric"] = [other for other in of_task if other.condition == comparison.condition]
        return {
            key: value
            for key, value in comparison.terms.items()
            if value
            and any(other.terms.get(key) != value for other in rivals.get(key, comparisons))
        }

    return [replace(comparison, terms=differences(comparison)) for comparison in comparisons]
