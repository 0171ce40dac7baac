"""From a row and a recipe to the specs of its trials."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from suites.config import recipes
from suites.config.experiments import Experiment
from suites.config.recipes import CONDITIONS, OPTION, SETTINGS, TRANSFORMS, Recipe
from suites.config.spaces import TUNED
from suites.config.spec import Spec
from suites.config.suite import Settings, Suite
from suites.data import catalogue, controls
from suites.data.dataset import Dataset
from suites.models import registry
from suites.models.estimators.base import READ_BY_ESTIMATORS
from suites.models.model import Model
from suites.plan import tuned
from suites.plan.rows import Entry
from suites.runtime.faults import Broken
from suites.tasks import TASKS

# The origin of the settings that a suite gives to all of its rows.
DEFAULTS = "the defaults of thetasx"


class Point(NamedTuple):
    """One recipe of a row, at one point of its sweep.

    `origin` says where its settings came from, and `keys` what each of the user's keys sets. The
    `model` is None if its code fails to load, which its trials then record. Where the tuned
    settings are borrowed, `paper` is the spec that they must beat on validation data.
    """

    spec: Spec
    origin: str
    keys: dict[str, str]
    model: Model | None
    paper: Spec | None = None


def points(experiment: Experiment, suite: Suite, entry: Entry, data: Dataset) -> Iterator[Point]:
    """Yield a row's points: each recipe that was asked for, at each point of the sweep.

    Their specs still lack the metric, which depends on their condition.
    """
    sweep = experiment.settings_for(entry.key)
    own_keys = experiment.model_tables().get(entry.key, {})
    blank = Spec(
        dataset=data.name,
        data=data.fingerprint,
        model=entry.name,
        recipe="",
        settings=Recipe(),
        control=entry.definition.control,
        implementation=experiment.implementation,
        test=experiment.test,
        device=experiment.device,
        threads=experiment.threads,
        **entry.code._asdict(),
    )
    dataset = catalogue.spelled(experiment.like) or data.name
    of_data = {"encoding": "given"} if data.given_encodings else {}
    combinations = itertools.product(*sweep.values())
    for recipe, values in itertools.product(experiment.recipe, combinations):
        asked = dict(zip(sweep, values, strict=True))
        model = _model(entry, asked)
        keys = {key: model.key_for(key, key in own_keys) if model else key for key in asked}
        _require_free_to_sweep(experiment, sweep, keys, model)
        settings, origin = _recipe(recipe, suite, entry, dataset)
        if model and model.is_whole:
            origin = f"its own code, trained as in {origin}"
        elif model and not model.stepped:  # the tuned settings are those of networks
            origin = _recipe("paper" if recipe == tuned.TUNED else recipe, suite, entry, dataset)[1]
        start = blank.changed(settings | of_data)
        changes = {keys[key]: value for key, value in asked.items()}
        forced = _forced_settings(experiment, entry, model)
        if model and not model.stepped and asked.get("refit"):  # it has no epoch to keep
            forced["keep"] = "last"
        spec = start.changed(changes | forced)
        swept = {recipes.shown(key): value for key, value in asked.items() if len(sweep[key]) > 1}
        spec = _labelled(spec, recipe, swept, TASKS[data.task].unused)
        if model and not model.stepped:
            spec = dataclasses.replace(spec, device="cpu")
        paper = None
        if recipe == tuned.TUNED and not tuned.own_row(suite, entry.definition.layer, dataset):
            as_in_paper = _recipe("paper", suite, entry, dataset)[0] | of_data
            paper = _rival(spec, blank.changed(as_in_paper).changed(changes | forced), model)
        changed_keys = [
            recipes.shown(key)
            for key, value in asked.items()
            if _changes_recipe(start, keys[key], value) and _may_read(model, keys[key])
        ]
        if experiment.budget and model and model.layer and "width" not in changed_keys:
            changed_keys.append("width")
        if changed_keys:
            origin += f" ({', '.join(changed_keys)} changed)"
        yield Point(spec, origin, keys, model, paper)


def _labelled(spec: Spec, recipe: str, swept: Settings, unused: Container[str]) -> Spec:
    """Name the spec's recipe, and sort its swept values into its condition and its point."""
    usual = Recipe()
    condition = {
        key: spec.settings[key]
        for key in CONDITIONS
        if key not in unused and (key in swept or spec.settings[key] != usual[key])
    }
    point = {key: value for key, value in swept.items() if key not in condition}
    return dataclasses.replace(spec, recipe=recipe, point=point, condition=condition)


def _rival(borrowed: Spec, paper: Spec, model: Model | None) -> Spec | None:
    """Return the paper's settings under the borrowed ones' labels, unless they are no rival.

    They are none for an estimator, or if they would give the row other inputs than the rest.
    """
    has_same_inputs = all(borrowed.settings[key] == paper.settings[key] for key in TRANSFORMS)
    if not (model and model.stepped and has_same_inputs):
        return None
    return dataclasses.replace(borrowed, settings=paper.settings, options=paper.options)


def _require_free_to_sweep(
    experiment: Experiment,
    sweep: Mapping[str, list[Any]],
    keys: dict[str, str],
    model: Model | None,
) -> None:
    """Refuse to sweep what something else sets, since the rows' labels would then be false."""
    chooser = dict.fromkeys(TUNED, "--tune") if experiment.tune else {}
    if experiment.budget:
        chooser["width"] = "--budget"
    if model:
        chooser |= {model.key_for(key, False): flag for key, flag in chooser.items()}
    swept_keys = [key for key, values in sweep.items() if len(values) > 1]
    for key in swept_keys:
        name = recipes.shown(key)
        if keys[key] in chooser:
            raise ValueError(f"{chooser[keys[key]]} chooses {name}, so {name} can't also be swept")
        for other in keys.keys() - {key}:
            if keys[other] == keys[key]:
                raise ValueError(f"{name} and {recipes.shown(other)} both set one option: give one")


def _model(entry: Entry, asked: Mapping[str, Any]) -> Model | None:
    """Return the row's model, or None if its code fails to load."""
    try:
        whole, width_option = asked.get("whole", False), asked.get("width_option", "")
        return registry.resolve(entry.code, None, whole, width_option)
    except Broken:
        return None


def _changes_recipe(start: Spec, key: str, value: Any) -> bool:
    """Say whether giving this key this value changes the recipe that `start` has."""
    if key in ("whole", "width_option", *CONDITIONS):  # they say what the model or problem is
        return False
    return key.startswith(OPTION) or (key in SETTINGS and start.settings[key] != value)


def _may_read(model: Model | None, key: str) -> bool:
    """Say whether the key can matter to the model. An estimator ignores those of networks."""
    return model is None or model.stepped or key.startswith(OPTION) or key in READ_BY_ESTIMATORS


def _forced_settings(experiment: Experiment, entry: Entry, model: Model | None) -> Settings:
    """Return the settings that hold whatever the user has set."""
    forced: Settings = {"whole": model.is_whole} if model else {}
    if not entry.definition.options.get("depth", 1):  # the row is the head alone
        forced |= {"depth": 0, "network": ""}
    if not experiment.test:  # a refit would leave nothing to score on
        forced["refit"] = False
    return forced


def _recipe(name: str, suite: Suite, entry: Entry, dataset: str) -> tuple[Settings, str]:
    """Return what a recipe sets for this row, and where that comes from."""
    model = entry.definition
    if name == tuned.TUNED:
        row = tuned.own_row(suite, model.layer, dataset) or tuned.borrowed_row(suite, dataset)
        if row.paper_wins:
            return _recipe("paper", suite, entry, dataset)
        own_options = {key: value for key, value in model.paper.items() if key.startswith(OPTION)}
        return model.options | own_options | row.skeleton | row.own, row.source
    if name == "matched":
        return suite.base | model.options, DEFAULTS
    adjusted = suite.by_layer.get(model.layer, {})
    published = model.paper | model.by_dataset.get(dataset, {})
    origin = f"{DEFAULTS}, adjusted for the layer" if adjusted else DEFAULTS
    settings = suite.base | adjusted | model.options | published | suite.variants.get(name, {})
    return settings, "the model's paper" if published else origin


def repeats(point: Point, spec: Spec, seeds: int, splits: int, controlled: bool) -> Iterator[Spec]:
    """Yield a trial for each control, split and seed.

    A skipped row gets a single trial, and a model that draws nothing a single seed.
    """
    if spec.skip_reason:
        yield spec
        return
    added_controls = controls.STANDARD if controlled and not spec.control else ()
    for control, split in itertools.product([spec.control, *added_controls], range(splits)):
        draw = split if control in controls.SEEDED else 0
        for seed in range(1 if point.model and not point.model.is_seeded else seeds):
            yield dataclasses.replace(spec, control=control, split=split, seed=seed, draw=draw)
