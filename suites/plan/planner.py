"""From an experiment to its trials: the experiment is resolved, and then each data set planned."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import torch

from suites.config import model_names, requests
from suites.config.experiments import Experiment
from suites.config.spec import Spec
from suites.config.suite import Suite, plain_models
from suites.core.messages import Problems, unknown
from suites.core.metrics import METRICS
from suites.core.notes import Note
from suites.data import catalogue
from suites.data.dataset import Dataset
from suites.data.io import load
from suites.data.origins import as_task
from suites.plan import rows, suite_lookup, tuned
from suites.plan.dataset_plans import DatasetPlan, Selection
from suites.plan.rows import Entry
from suites.plan.skills import SKILLS
from suites.plan.suite_lookup import MIXED, OWN
from suites.runtime import isolation, machine
from suites.store.manifests import DatasetSummary
from suites.tasks import TASKS


@dataclass(frozen=True)
class Plan:
    """The trials of an experiment, with their data. `experiment` has every default filled in.

    `selections` hold the search and the tuning that are still to choose a spec's settings, and
    `searched` names the keys that they vary. The manifest stores `searched`, `summaries` and
    `notes`. A summary is under its `Spec.problem`.
    """

    experiment: Experiment
    datasets: dict[str, Dataset]
    specs: list[Spec]
    selections: dict[Spec, Selection]
    searched: list[str]
    summaries: dict[str, DatasetSummary]
    notes: list[Note]
    # The specs whose networks could not be built. Their trials will record why.
    unbuilt: list[Spec]


def plan(asked: Experiment, *own: Dataset | None, device: str = "") -> Plan:
    """Plan an experiment. `own` is the user's data, if it is already in memory.

    A `device` is that of a cluster, which this machine need not have.
    """
    in_memory = [data for data in own if data is not None]
    suite_lookup.check(asked, in_memory=bool(in_memory))
    asked = dataclasses.replace(asked, device=device or machine.choose_device(asked.device))
    asked, datasets, suites = _with_data(asked, in_memory)
    suite_lookup.require_recipes(asked.recipe, suites, asked.suite == MIXED)
    suite_lookup.require_size(asked, suites.values())

    problems = Problems()
    entries = _rows_by_dataset(asked, datasets, suites, problems)
    every_entry = [entry for of_dataset in entries.values() for entry in of_dataset]
    experiment = _resolved(asked, every_entry, list(suites.values()), problems)

    plans: list[DatasetPlan] = []
    is_mixed = asked.suite == MIXED or len(in_memory) > 1
    with isolation.Worker() as worker:
        for name, data in datasets.items():
            room = suite_lookup.MAX_TRIALS - sum(len(part.specs) for part in plans)
            plans.append(DatasetPlan(experiment, suites[name], data, worker, room, is_mixed))
            for entry in entries[name]:
                with problems.collecting(entry.key, label=entry.name):
                    plans[-1].add(entry)
            if len(plans[-1].specs) > room:
                raise ValueError(suite_lookup.TOO_MANY)
    problems.raise_any()

    specs = [spec for part in plans for spec in part.specs]
    _require_row(experiment.against, specs)
    notes = [] if experiment.suite == MIXED else tuned.suite_notes(experiment, plans[0].suite)
    notes += [note for part in plans for note in part.notes()]
    return Plan(
        experiment,
        datasets,
        specs,
        selections={spec: how for part in plans for spec, how in part.selections.items()},
        searched=list(dict.fromkeys(key for part in plans for key in part.searched)),
        summaries={name: summary for part in plans for name, summary in part.summaries().items()},
        notes=[*notes, *_notes_on_missing_rows(experiment, every_entry)],
        unbuilt=[spec for part in plans for spec in part.unbuilt],
    )


def _with_data(
    asked: Experiment, own: list[Dataset]
) -> tuple[Experiment, dict[str, Dataset], dict[str, Suite]]:
    """Load the data. Return the experiment with its names filled in, the data, and their suites."""
    if asked.data or own:
        if asked.data and asked.target:
            asked = dataclasses.replace(asked, data=asked.data | {"target": asked.target})
        read = [as_task(data, asked.task) for data in own or [load.files(asked.data, asked.task)]]
        asked = dataclasses.replace(asked, suite=OWN)
        suites = {data.name: _suite(OWN, data, asked) for data in read}
        return asked, {data.name: data for data in read}, suites
    suite_name, names = suite_lookup.built_in_data(asked)
    datasets = {name: _built_in(name, asked) for name in names}
    suites = {name: _suite(name, data, asked) for name, data in datasets.items()}
    return dataclasses.replace(asked, suite=suite_name, datasets=names), datasets, suites


def _suite(name: str, data: Dataset, asked: Experiment) -> Suite:
    """Return the data's suite. Where it is not a named set, that has the rows without a network."""
    task = TASKS[data.task]
    suite = suite_lookup.suite_of(name, asked) or task.suite
    if asked.like:  # its notes are about its own files and figures
        _require_metric(asked, suite, data)
        suite = dataclasses.replace(suite, notes=())
    if name == OWN and data.stored_splits:
        suite = dataclasses.replace(suite, splits=len(data.stored_splits))
    if name in catalogue.DATASETS or name in SKILLS:
        return suite
    return dataclasses.replace(suite, models=suite.models | plain_models(*task.baselines))


def _require_metric(asked: Experiment, suite: Suite, data: Dataset) -> None:
    """Refuse `--like` if that data set has numbers to predict and this has none, or the reverse."""
    if not suite.metric or asked.metric:
        return
    if ("numbers" in METRICS[suite.metric].targets) != (data.target == "numbers"):
        raise ValueError(
            f"--like {asked.like} ranks by {suite.metric}, and {data.name} has {data.target} to "
            "predict"
        )


def _built_in(name: str, asked: Experiment) -> Dataset:
    data = as_task(catalogue.load(name, asked.data_dir or None), asked.task)
    if asked.target not in ("", data.target):
        raise ValueError(f"{name} has {data.target} to predict: --target is for your own data")
    return data


def _rows_by_dataset(
    asked: Experiment, datasets: dict[str, Dataset], suites: dict[str, Suite], problems: Problems
) -> dict[str, list[Entry]]:
    """Return the rows of each data set's table."""
    of_any_suite = {model for suite in suites.values() for model in suite.models}
    entries = {}
    for name, suite in suites.items():
        vertices = datasets[name].graph.num_vertices if asked.suite == OWN else None
        entries[name] = rows.entries(asked.models, suite, problems, of_any_suite, vertices)
    return entries


def _resolved(
    asked: Experiment, entries: list[Entry], suites: list[Suite], problems: Problems
) -> Experiment:
    """Fill in the defaults and make the paths absolute, so that it reruns from any folder."""
    files = {
        key: str(Path(asked.data[key]).absolute()) for key in asked.data.keys() & requests.FILES
    }
    experiment = dataclasses.replace(
        asked,
        models=list(map(model_names.absolute, asked.models)),
        recipe=list(dict.fromkeys(asked.recipe)),
        threads=asked.threads or torch.get_num_threads(),
        data_dir=asked.data_dir and str(Path(asked.data_dir).absolute()),
        data=asked.data | files,
        settings=rows.by_row(asked.settings, entries, suites, problems),
        ranges=rows.by_row(asked.ranges, entries, suites, problems),
    )
    if asked.suite == MIXED or any(suite != suites[0] for suite in suites):
        return experiment
    return dataclasses.replace(
        experiment,
        models=list(dict.fromkeys(entry.asked for entry in entries)),
        seeds=asked.seeds or suites[0].seeds,
        splits=asked.splits or suites[0].splits,
    )


def _require_row(against: str, specs: list[Spec]) -> None:
    names = {name for spec in specs for name in (spec.model, spec.row_label)}
    if against and against not in names:
        raise unknown("row for --against", against, sorted(names))


def _notes_on_missing_rows(experiment: Experiment, entries: list[Entry]) -> list[Note]:
    keys = {entry.key for entry in entries}
    return [
        Note("no_such_row", f"the settings of {key} do nothing: no row has that name", key)
        for key in experiment.model_tables()
        if key not in keys
    ]
