"""From an experiment to its trials."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from suites.core import faults, machine, memory
from suites.core.recipes import OPTION, TUNED, Recipe, shown
from suites.core.spec import Spec
from suites.data import catalogue, controls, requests
from suites.data.dataset import Dataset
from suites.data.kept import as_task
from suites.models import names, parts, registry
from suites.planning import budgets, idle, rows, trivial
from suites.planning.definitions import OWN, Suite
from suites.planning.experiments import Experiment
from suites.planning.homes import MIXED, homes_of, require_one_source, require_recipes
from suites.planning.rows import Entry
from suites.trials.setup import Setup

MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Plan:
    """`experiment` has every default filled in. What follows `specs` goes to the manifest."""

    experiment: Experiment
    datasets: dict[str, Dataset]
    specs: list[Spec]
    published: dict[str, list[list[Any]]]
    notes: list[str]
    trivial: dict[str, trivial.Scores] = field(default_factory=dict)
    shown: dict[str, list[str]] = field(default_factory=dict)


def plan(asked: Experiment, own: Dataset | None = None) -> Plan:
    """Names are checked before any built-in data is loaded. `own` is data that is in memory."""
    device = machine.choose_device(asked.device)
    if asked.data or own:
        require_one_source(asked)
        if asked.data and asked.target:
            asked = dataclasses.replace(asked, data=asked.data | {"target": asked.target})
        own = as_task(own or requests.load(asked.data), asked.task)
        name, homes = "own", {own.name: OWN[own.task]}
    else:
        name, homes = homes_of(asked)
    require_recipes(asked.recipe, homes, name == MIXED)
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
        models=list(map(names.absolute, asked.models)),
        recipe=list(dict.fromkeys(asked.recipe)),
        device=device,
        threads=asked.threads or torch.get_num_threads(),
        data_dir=asked.data_dir and str(Path(asked.data_dir).absolute()),
        data={
            k: str(Path(v).absolute()) if k in requests.FILES else v for k, v in asked.data.items()
        },
        settings=rows.settings(asked.settings, every, homes.values()),
    )
    if name != MIXED and all(one is suite for one in homes.values()):
        repeats = {key: getattr(asked, key) or getattr(suite, key) for key in ("seeds", "splits")}
        models = list(dict.fromkeys(entry.asked for entry in every))
        experiment = dataclasses.replace(experiment, models=models, **repeats)

    loaded = {key: own or _built_in(key, asked) for key in homes}
    found = Plan(experiment, loaded, [], {}, [] if name == MIXED else list(suite.notes))
    for dataset, suite in homes.items():
        _extend(found, suite, tables[dataset], loaded[dataset])
    keys = {entry.key for entry in every}
    absent = [k for k, v in experiment.settings.items() if isinstance(v, dict) and k not in keys]
    found.notes.extend(f"the settings of {key} do nothing: no row has that name" for key in absent)
    return found


def _built_in(name: str, asked: Experiment) -> Dataset:
    data = as_task(catalogue.load(name, asked.data_dir or None), asked.task)
    if asked.target not in ("", data.target):
        raise ValueError(f"{name} has {data.target} to predict: --target is for your own data")
    return data


def _extend(found: Plan, suite: Suite, entries: list[Entry], data: Dataset) -> None:
    """Add one data set's trials, published figures and notes."""
    experiment, notes = found.experiment, list(data.notes)
    seeds, splits = experiment.seeds or suite.seeds, experiment.splits or suite.splits
    if experiment.suite == MIXED:
        notes += suite.notes
        if splits > len(data.stored_splits) > 0:
            notes.append(f"it comes with {(splits := len(data.stored_splits))} split(s), all used")
    known = trivial.survey(data, splits, experiment.test)
    found.trivial[data.name], found.shown[data.name] = known.scores, known.shown
    notes += known.doubts
    trying, vain = _Trying(data, experiment.budget), []
    for entry in entries:
        unused = []
        for spec in _specs(experiment, suite, entry, data):
            spec, uses_edges, idle_here = trying(spec)
            if idle_here is not None:
                unused.append(idle_here)
                notes += idle.overlaps(spec, experiment.settings.get(entry.key, {}))
            each = _repeats(spec, seeds, splits, experiment.controls and uses_edges)
            found.specs.extend(itertools.islice(each, MAX_TRIALS + 1))
            if len(found.specs) > MAX_TRIALS:
                raise ValueError(f"this experiment has over {MAX_TRIALS:,} trials: split it up")
        vain.append((entry.name, idle.asked(experiment, entry.key), unused))
        published = entry.row.published.items()
        if figures := [[by[data.name], who] for who, by in published if data.name in by]:
            found.published[f"{data.name}/{entry.name}"] = figures
    with torch.random.fork_rng([]):
        notes += [*idle.notes(vain), *budgets.advice(experiment.budget, trying.sizers)]
    found.notes.extend(f"{data.name}: {note}" for note in dict.fromkeys(notes))


def _specs(experiment: Experiment, suite: Suite, entry: Entry, data: Dataset) -> Iterator[Spec]:
    """One for each recipe and each point of the sweep, with a label such as "matched width=16"."""
    sweep, row = experiment.settings_for(entry.key), entry.row
    for flag, keys in (("budget", ["width"]), ("tune", TUNED)):
        for key in keys:
            if getattr(experiment, flag) and len(sweep.get(key, [])) > 1:
                raise ValueError(f"--{flag} chooses {key}, so {key} can't also be swept")
    for name, values in itertools.product(experiment.recipe, itertools.product(*sweep.values())):
        own = [row.paper, row.by_dataset.get(data.name, {}), suite.variants.get(name, {})]
        chosen, options, label = {}, {}, [name]
        for key, value in zip(sweep, values, strict=True):
            if (option := key.removeprefix(OPTION)) == key:
                chosen[key] = value
            else:
                options[option] = value
            label += [f"{key if option == key else shown(option)}={value}"] * (len(sweep[key]) > 1)
        if not row.options.get("depth", 1):  # the row is the head alone
            chosen |= {"depth": 0, "network": ""}
        if not experiment.test:  # a refit would leave nothing to score on
            chosen["refit"] = False
        changes = [suite.base, row.options, *([] if name == "matched" else own), chosen]
        yield Spec(
            data.name, data.fingerprint, entry.name, recipe=" ".join(label),
            settings=Recipe().changed(*changes), options=options, control=row.control,
            implementation=experiment.implementation, test=experiment.test,
            device=experiment.device if registry.stepped(row.layer) else "cpu",
            threads=experiment.threads, **entry.code._asdict(),
        )  # fmt: skip


def _repeats(spec: Spec, seeds: int, splits: int, controlled: bool) -> Iterator[Spec]:
    """Over controls, splits and seeds. A skipped row stands once; a classical one has no seed."""
    if spec.skip:
        yield spec
        return
    for control in (spec.control, *(controls.STANDARD if controlled and not spec.control else ())):
        for split in range(splits):
            draw = split if control in controls.DRAWN else 0
            for seed in range(seeds if registry.stepped(spec.layer) else 1):
                yield dataclasses.replace(spec, control=control, split=split, seed=seed, draw=draw)


class _Trying:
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
        if any(part.reads_arc_features for part in parts.placed(network)):
            spec = dataclasses.replace(spec, data=self.data.fingerprint_with_arcs)
        uses_edges = any(part.uses_edges for part in parts.placed(network))
        return spec, uses_edges, unused | (idle.BUDGET if sized else {})
