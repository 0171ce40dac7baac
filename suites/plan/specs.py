"""From a row and a recipe to the specs of its trials."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from suites.config.experiments import Experiment
from suites.config.recipes import OPTION, TUNED, Recipe, shown
from suites.config.spec import Spec
from suites.data import controls
from suites.data.dataset import Dataset
from suites.models import registry
from suites.plan import tuned
from suites.plan.definitions import Settings, Suite
from suites.plan.rows import Entry


def specs(
    experiment: Experiment, suite: Suite, entry: Entry, data: Dataset
) -> Iterator[tuple[Spec, str]]:
    """One for each recipe and each point of the sweep, with where its settings came from.

    Its label is as in "matched width=16".
    """
    sweep, row = experiment.settings_for(entry.key), entry.row
    for flag, keys in (("budget", ["width"]), ("tune", TUNED)):
        for key in keys:
            if getattr(experiment, flag) and len(sweep.get(key, [])) > 1:
                raise ValueError(f"--{flag} chooses {key}, so {key} can't also be swept")
    for name, values in itertools.product(experiment.recipe, itertools.product(*sweep.values())):
        point = dict(zip(sweep, values, strict=True))
        label = [f"{named(key)}={value}" for key, value in point.items() if len(sweep[key]) > 1]
        chosen, options = parted(point)
        if not row.options.get("depth", 1):  # the row is the head alone
            chosen |= {"depth": 0, "network": ""}
        if not experiment.test:  # a refit would leave nothing to score on
            chosen["refit"] = False
        changes, origin = _recipe(name, suite, entry, data.name)
        own_settings, own_options = parted(changes)
        own = Recipe().changed(own_settings)
        changed = [named(key) for key, value in point.items() if getattr(own, key, None) != value]
        if changed := list(dict.fromkeys(changed + ["width"] * bool(experiment.budget))):
            origin += f" ({', '.join(changed)} changed)"
        spec = Spec(
            data.name, data.fingerprint, entry.name, recipe=" ".join([name, *label]),
            settings=own.changed(chosen), options=own_options | options, control=row.control,
            implementation=experiment.implementation, test=experiment.test,
            device=experiment.device if registry.stepped(row.layer) else "cpu",
            threads=experiment.threads, **entry.code._asdict(),
        )  # fmt: skip
        yield spec, origin


def _recipe(name: str, suite: Suite, entry: Entry, dataset: str) -> tuple[Settings, str]:
    """Return what a recipe sets for this row, and where that comes from."""
    row = entry.row
    if name == tuned.TUNED:
        strong = tuned.lookup(row.layer, dataset, suite.tuned_like)
        return tuned.SKELETON | row.options | strong.skeleton | strong.own, strong.source
    if name == "matched":
        return suite.base | row.options, "the suite"
    adjusted = suite.by_layer.get(row.layer, {})
    published = row.paper | row.by_dataset.get(dataset, {})
    origin = "the suite, adjusted for the layer" if adjusted else "the suite"
    settings = suite.base | adjusted | row.options | published | suite.variants.get(name, {})
    return settings, "the model's paper" if published else origin


def named(key: str) -> str:
    """A setting or a layer's option, as a report names it."""
    return shown(key.removeprefix(OPTION)) if key.startswith(OPTION) else key


def parted(point: Mapping[str, Any]) -> tuple[Settings, Settings]:
    """The recipe's settings, and the keywords of the layer."""
    options = {k.removeprefix(OPTION): v for k, v in point.items() if k.startswith(OPTION)}
    return {k: v for k, v in point.items() if not k.startswith(OPTION)}, options


def repeats(spec: Spec, seeds: int, splits: int, controlled: bool) -> Iterator[Spec]:
    """Over controls, splits and seeds. A skipped row stands once; a classical one has no seed."""
    if spec.skip:
        yield spec
        return
    for control in (spec.control, *(controls.STANDARD if controlled and not spec.control else ())):
        for split in range(splits):
            draw = split if control in controls.DRAWN else 0
            for seed in range(seeds if registry.stepped(spec.layer) else 1):
                yield dataclasses.replace(spec, control=control, split=split, seed=seed, draw=draw)
