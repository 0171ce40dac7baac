"""From an experiment to its trials."""

from __future__ import annotations

import dataclasses
import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from suites.config import model_names, requests
from suites.config.experiments import Experiment
from suites.config.spec import Spec
from suites.core.messages import unknown
from suites.data import catalogue
from suites.data.dataset import Dataset
from suites.data.io import load
from suites.data.origins import as_task
from suites.models import registry
from suites.plan import about, budgets, candidates, rows, specs, trivial, tuned, unused_settings
from suites.plan.definitions import OWN, Suite
from suites.plan.dry_run import DryRun
from suites.plan.rows import Entry
from suites.plan.suite_lookup import (
    MAX_TRIALS,
    MIXED,
    homes_of,
    require_one_source,
    require_recipes,
    require_search,
    require_size,
)
from suites.runtime import isolation, machine


@dataclass(frozen=True)
class Plan:
    """`experiment` has every default filled in. `candidates` are those of each spec's search, and
    `searched` the keys that it covers. The rest goes to the manifest."""

    experiment: Experiment
    datasets: dict[str, Dataset]
    specs: list[Spec]
    published: dict[str, list[list[Any]]]
    notes: list[str]
    trivial: dict[str, trivial.Scores] = field(default_factory=dict)
    shown: dict[str, list[str]] = field(default_factory=dict)
    origins: dict[str, dict[str, dict[str, str]]] = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    candidates: dict[Spec, list[Spec]] = field(default_factory=dict)
    searched: list[str] = field(default_factory=list)


def plan(asked: Experiment, own: Dataset | None = None, device: str = "") -> Plan:
    """Names are checked before any built-in data is loaded. `own` is data that is in memory.

    A `device` is that of a cluster, which this machine need not have.
    """
    device = device or machine.choose_device(asked.device)
    require_search(asked)
    if asked.data or own:
        require_one_source(asked)
        if asked.data and asked.target:
            asked = dataclasses.replace(asked, data=asked.data | {"target": asked.target})
        own = as_task(own or load.files(asked.data, asked.task), asked.task)
        name, homes = "own", {own.name: OWN[own.task]}
        asked = dataclasses.replace(asked, splits=asked.splits or len(own.stored_splits))
    else:
        name, homes = homes_of(asked)
    require_recipes(asked.recipe, homes, name == MIXED)
    require_size(asked, homes.values())
    *_, suite = homes.values()
    vertices = own.graph.num_vertices if own else None
    tables = {
        key: rows.entries(asked.models, suite, homes.values(), vertices)
        for key, suite in homes.items()
    }
    every = [entry for entries in tables.values() for entry in entries]
    experiment = dataclasses.replace(
        asked,
        suite=name,
        datasets=[] if own else list(homes),
        models=list(map(model_names.absolute, asked.models)),
        recipe=list(dict.fromkeys(asked.recipe)),
        device=device,
        threads=asked.threads or torch.get_num_threads(),
        data_dir=asked.data_dir and str(Path(asked.data_dir).absolute()),
        data={
            k: str(Path(v).absolute()) if k in requests.FILES else v for k, v in asked.data.items()
        },
        settings=rows.settings(asked.settings, every, homes.values()),
        ranges=rows.settings(asked.ranges, every, homes.values()),
    )
    if name != MIXED and all(one is suite for one in homes.values()):
        repeats = {key: getattr(asked, key) or getattr(suite, key) for key in ("seeds", "splits")}
        models = list(dict.fromkeys(entry.asked for entry in every))
        experiment = dataclasses.replace(experiment, models=models, **repeats)

    loaded = {key: own or _built_in(key, asked) for key in homes}
    found = Plan(experiment, loaded, [], {}, [] if name == MIXED else _notes(asked, suite))
    with isolation.Worker() as worker:
        for dataset, suite in homes.items():
            trying = DryRun(loaded[dataset], experiment.budget, worker)
            _extend(found, suite, tables[dataset], trying)
    labels = {" ".join([one.model, *one.recipe.split(" ")[1:]]) for one in found.specs}
    if asked.against and asked.against not in (choices := {one.name for one in every} | labels):
        raise unknown("row for --against", asked.against, sorted(choices))
    keys = {entry.key for entry in every}
    absent = [k for k, v in experiment.settings.items() if isinstance(v, dict) and k not in keys]
    found.notes.extend(f"the settings of {key} do nothing: no row has that name" for key in absent)
    return found


def _notes(experiment: Experiment, suite: Suite) -> list[str]:
    """A suite's are on its own recipes."""
    return [] if experiment.recipe == [tuned.TUNED] else list(suite.notes)


def _built_in(name: str, asked: Experiment) -> Dataset:
    data = as_task(catalogue.load(name, asked.data_dir or None), asked.task)
    if asked.target not in ("", data.target):
        raise ValueError(f"{name} has {data.target} to predict: --target is for your own data")
    return data


def _extend(found: Plan, suite: Suite, entries: list[Entry], trying: DryRun) -> None:
    """Add one data set's trials, published figures and notes."""
    experiment, data = found.experiment, trying.data
    notes = list(data.notes)
    seeds, splits = experiment.seeds or suite.seeds, experiment.splits or suite.splits
    if experiment.suite == MIXED:
        notes += _notes(experiment, suite)
        if splits > len(data.stored_splits) > 0:
            notes.append(f"it comes with {(splits := len(data.stored_splits))} split(s), all used")
    known = trivial.survey(data, splits, experiment.test)
    found.trivial[data.name], found.shown[data.name] = known.scores, known.shown
    found.about[data.name] = about.sentence(data, built_in=experiment.suite != "own")
    notes += known.doubts
    if tuned.TUNED in experiment.recipe and data.name not in tuned.SETTINGS:
        notes.append(
            f"no settings were tuned for it, so every row has GCN's on {suite.tuned_like}: "
            "--search N tunes them here"
        )
    vain = []
    for entry in entries:
        unused, searched = [], set[str]()
        for asked, origin in specs.specs(experiment, suite, entry, data):
            spec, uses_edges, idle_here = trying(asked)
            others, keys = candidates.of(experiment, suite, entry, asked, trying)
            if spec.skip and others:  # the recipe's own network misses the budget, and these don't
                spec, uses_edges, idle_here = trying(others[0])
            if idle_here is not None:
                unused.append({key: why for key, why in idle_here.items() if key not in keys})
                notes += unused_settings.overlaps(spec, experiment.settings.get(entry.key, {}))
            each = specs.repeats(spec, seeds, splits, experiment.controls and uses_edges)
            found.specs.extend(trials := list(itertools.islice(each, MAX_TRIALS + 1)))
            if len(found.specs) > MAX_TRIALS:
                raise ValueError(f"this experiment has over {MAX_TRIALS:,} trials: split it up")
            if others:
                found.candidates.update(dict.fromkeys(trials, others))
                searched.update(keys)
                found.searched.extend(key for key in keys if key not in found.searched)
            origins = found.origins.setdefault(data.name, {}).setdefault(spec.recipe, {})
            origins[entry.name] = _origin(experiment, spec, origin, len(others))
        vain.append((entry.name, unused_settings.asked(experiment, entry.key), unused))
        if searched:
            notes += unused_settings.unsearched(experiment, entry, searched)
        if figures := _published(experiment, entry, data.name):
            found.published[f"{data.name}/{entry.name}"] = figures
    with torch.random.fork_rng([]):
        notes += [*unused_settings.notes(vain), *budgets.advice(experiment.budget, trying.sizers)]
    found.notes.extend(f"{data.name}: {note}" for note in dict.fromkeys(notes))


def _origin(experiment: Experiment, spec: Spec, recipe: str, candidates: int) -> str:
    """Where a row's settings come from, for its table."""
    tunes = experiment.tune if registry.stepped(spec.layer) else 0
    search = f"a search of {candidates} trials" if candidates else recipe
    return search + f", then {tunes} trials of tuning" * bool(tunes)


def _published(experiment: Experiment, entry: Entry, dataset: str) -> list[list[Any]]:
    figures = [[by[dataset], who] for who, by in entry.row.published.items() if dataset in by]
    strong = tuned.SETTINGS.get(dataset, {}).get(entry.name)
    if tuned.TUNED not in experiment.recipe or not (strong and strong.figure):
        return figures
    return [[strong.figure, strong.source], *figures * (len(experiment.recipe) > 1)]
