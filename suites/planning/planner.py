"""From an experiment to its trials."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from suites.core import machine
from suites.core.messages import first_line, unknown
from suites.core.recipes import TUNED, Recipe
from suites.core.spec import Spec
from suites.data import catalogue, controls, requests
from suites.data.dataset import Dataset
from suites.models import classical, networks, registry
from suites.planning.definitions import OWN, SUITES, Row, Suite
from suites.planning.experiments import Experiment
from suites.trials.trial import UNSUITED, network_of
from unified import layers

BUDGET_TOLERANCE = 0.05
MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Plan:
    """`experiment` has every default filled in. `published` and `notes` go beside the results."""

    experiment: Experiment
    datasets: dict[str, Dataset]
    specs: list[Spec]
    published: dict[str, list[list[Any]]]
    notes: list[str]


def plan(asked: Experiment, own: Dataset | None = None) -> Plan:
    """Names are checked before any data is loaded. `own` is data that is already in memory."""
    device = machine.choose_device(asked.device)
    name, suite = _suite(asked, own is not None)
    if suite is None:
        own = own or requests.load(asked.data)
        suite = OWN[own.task]
    rows = {model: _row(suite, model) for model in _model_names(asked.models, suite)}
    for recipe in asked.recipe:
        if recipe not in (choices := ["paper", "matched", *suite.variants]):
            raise unknown("recipe", recipe, choices)
    settings = {}
    for key, value in asked.settings.items():
        model = registry.absolute(key) if isinstance(value, dict) else key
        if isinstance(value, dict) and model not in {*rows, *suite.rows, *layers.REGISTRY}:
            raise unknown("model in the settings", key, rows)
        settings[model] = value

    names = [] if own else list(dict.fromkeys(map(str.lower, asked.datasets or suite.datasets)))
    experiment = dataclasses.replace(
        asked,
        suite=name,
        datasets=names,
        models=list(rows),
        recipe=list(dict.fromkeys(asked.recipe)),
        seeds=asked.seeds or suite.seeds,
        splits=asked.splits or suite.splits,
        device=device,
        threads=asked.threads or torch.get_num_threads(),
        data_dir=asked.data_dir and str(Path(asked.data_dir).absolute()),
        data={
            k: str(Path(v).absolute()) if k in requests.FILES else v for k, v in asked.data.items()
        },
        settings=settings,
    )
    loaded = [own] if own else [catalogue.load(one, asked.data_dir or None) for one in names]
    every = (spec for data in loaded for spec in _specs(experiment, suite, rows, data))
    if len(specs := list(itertools.islice(every, MAX_TRIALS + 1))) > MAX_TRIALS:
        raise ValueError(f"this experiment has over {MAX_TRIALS:,} trials: split it up")
    published = {
        f"{data.name}/{model}": figures
        for data, (model, row) in itertools.product(loaded, rows.items())
        if (
            figures := [
                [by[data.name], who] for who, by in row.published.items() if data.name in by
            ]
        )
    }
    notes = [*suite.notes, *(f"{data.name}: {note}" for data in loaded for note in data.notes)]
    return Plan(experiment, {data.name: data for data in loaded}, specs, published, notes)


def _suite(asked: Experiment, in_memory: bool) -> tuple[str, Suite | None]:
    """None where the data is the user's own, and its task is not known yet."""
    if asked.data or in_memory:
        if asked.datasets or asked.suite not in ("", "own"):
            raise ValueError("name either your own data, or a suite and its data sets; not both")
        return "own", None
    if asked.suite == "own":
        raise ValueError("the suite 'own' needs data: give --edges, --graph or --signals")
    homes = {data: name for name, suite in SUITES.items() for data in suite.datasets}
    wanted = [data.lower() for data in asked.datasets]
    name = asked.suite.lower() or (homes.get(wanted[0], "") if wanted else "digits")
    if not name:
        raise unknown("data set", wanted[0], homes)
    if name not in SUITES:
        raise unknown("suite", name, SUITES)
    for data in wanted:
        if data not in SUITES[name].datasets:
            raise unknown(f"data set of the {name} suite", data, SUITES[name].datasets)
    return name, SUITES[name]


def _model_names(names: list[str], suite: Suite) -> list[str]:
    return [registry.absolute(name) for name in registry.expand(names, list(suite.rows))]


def _row(suite: Suite, model: str) -> Row:
    if model in suite.rows:
        return suite.rows[model]
    if registry.is_file(model):
        registry.resolve(model)
    elif model not in (known := [*layers.REGISTRY, *classical.MODELS]):
        choices = dict.fromkeys(["all", "core", *suite.rows, *known, "FILE.py:CLASS"])
        raise unknown("model", model, choices)
    return Row(model)


def _recipes(
    experiment: Experiment, suite: Suite, model: str, row: Row, dataset: str
) -> Iterator[tuple[str, Recipe]]:
    """Each recipe with its label, such as "matched width=16"."""
    sweep = experiment.settings_for(model)
    for flag, keys in (("budget", ["width"]), ("tune", TUNED)):
        for key in keys:
            if getattr(experiment, flag) and len(sweep.get(key, [])) > 1:
                raise ValueError(f"--{flag} chooses {key}, so {key} can't also be swept")
    for name, values in itertools.product(experiment.recipe, itertools.product(*sweep.values())):
        own = [row.paper, row.by_dataset.get(dataset, {}), suite.variants.get(name, {})]
        chosen = dict(zip(sweep, values, strict=True))
        label = [name, *(f"{key}={value}" for key, value in chosen.items() if len(sweep[key]) > 1)]
        if not row.options.get("depth", 1):  # the row is the head alone
            chosen |= {"depth": 0, "network": ""}
        if not experiment.test:  # a refit would leave nothing to score on
            chosen["refit"] = False
        changes = [suite.base, row.options, *([] if name == "matched" else own), chosen]
        yield " ".join(label), Recipe().changed(*changes)


def _specs(
    experiment: Experiment, suite: Suite, rows: dict[str, Row], data: Dataset
) -> Iterator[Spec]:
    data.split(experiment.splits - 1)
    short = {model: Path(model).name for model in rows}
    for model, row in rows.items():
        # A user's layer goes by its file's name, unless two such names collide.
        name = short[model] if list(short.values()).count(short[model]) == 1 else model
        for label, recipe in _recipes(experiment, suite, model, row, data.name):
            spec = Spec(
                data.name, data.fingerprint, name, Path(row.layer).name, label, recipe,
                source=registry.source_of(row.layer), control=row.control,
                implementation=experiment.implementation, test=experiment.test,
                device=experiment.device, threads=experiment.threads,
            )  # fmt: skip
            yield from _repeats(experiment, *_tried(spec, data, experiment.budget))


def _repeats(experiment: Experiment, spec: Spec, uses_edges: bool) -> Iterator[Spec]:
    """Over splits, seeds and controls. A skipped row stands once; a classical one has no seed."""
    if spec.skip:
        yield spec
        return
    variants = [spec.control]
    if experiment.controls and uses_edges and not spec.control:
        variants += controls.STANDARD
    for control in variants:
        for split in range(experiment.splits):
            for seed in range(1 if spec.layer in classical.MODELS else experiment.seeds):
                yield dataclasses.replace(spec, control=control, split=split, seed=seed)


def _tried(spec: Spec, data: Dataset, budget: int) -> tuple[Spec, bool]:
    """The spec at the budget's width, or marked to be skipped; and whether it uses the edges."""
    if spec.layer in classical.MODELS:
        return dataclasses.replace(spec, device="cpu"), False
    try:
        with torch.random.fork_rng([]):
            spec = _within_budget(spec, data, budget) if budget else spec
            network = network_of(spec, data)
            if spec.implementation == "pyg":
                networks.in_pyg(network)
    except UNSUITED as error:
        return dataclasses.replace(spec, skip=str(error)), False
    except ValueError:
        raise
    except Exception as error:
        # The trial meets it again and records a failure, unless it came from another width.
        reason = f"--budget could not size it: {type(error).__name__}: {error}" if budget else ""
        return dataclasses.replace(spec, skip=first_line(reason)), True
    on_graph = (bound.layer for bound in networks.graph_layers(network) if bound.graph)
    return spec, any(not isinstance(layer, layers.Linear) for layer in on_graph)


def _within_budget(spec: Spec, data: Dataset, budget: int) -> Spec:
    if spec.settings.network:
        raise registry.Unsuited(f"--budget sets a width, and {spec.settings.network} fixes its own")
    cls = registry.resolve(spec.layer, spec.source)
    step = (spec.settings.heads or 1) if registry.takes(cls, "heads") else 1

    def at(units: int) -> Spec:
        return dataclasses.replace(spec, settings=spec.settings.changed({"width": units * step}))

    @functools.cache
    def size(units: int) -> int:
        return networks.count(network_of(at(units), data))

    top = 1
    while size(top) < budget and size(top) < size(2 * top):
        top *= 2
    above = bisect.bisect_left(range(top + 1), budget, lo=max(1, top // 2), key=size)
    best = min({max(1, above - 1), min(above, top)}, key=lambda units: abs(size(units) - budget))
    if abs(size(best) - budget) > BUDGET_TOLERANCE * budget:
        raise registry.Unsuited(
            f"no width comes within {BUDGET_TOLERANCE:.0%} of {budget:,} parameters: "
            f"the nearest is {size(best):,}, at width {best * step}"
        )
    return at(best)
