"""Notes on what the user set in vain, or may not expect."""

from __future__ import annotations

import collections
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from suites.config.experiments import Experiment
from suites.config.recipes import FOR_LAYER, OPTION, SETTINGS
from suites.config.spaces import TUNED
from suites.config.spec import Spec
from suites.core.notes import Note
from suites.models import registry
from suites.networks.constructors import Constructor
from suites.plan.rows import Entry
from suites.plan.specs import Point


def at_point(
    experiment: Experiment, point: Point, unused: Mapping[str, str], searched: Container[str]
) -> dict[str, str]:
    """Return the keys that the user set or tunes and that do nothing here, with the reasons."""
    assert point.model is not None
    is_tuned = experiment.tune and point.model.stepped
    tuned = {key: point.model.key_for(key, False) for key in TUNED} if is_tuned else {}
    keys = tuned | point.keys
    keys.pop("whole", None)  # it says what a module is, and is meant for no other model
    return {
        key: unused[target]
        for key, target in keys.items()
        if target in unused and target not in searched
    }


def set_in_vain(rows: Iterable[tuple[str, Sequence[Mapping[str, str]]]]) -> Iterator[Note]:
    """Note each key that is unused at every point of a row's sweep.

    `rows` has each row's name, and what `at_point` returned for each of its points.
    """
    models_by_reason = collections.defaultdict(list)
    for name, points in rows:
        if not points:
            continue
        for key, reason in points[0].items():
            if all(key in unused for unused in points):
                models_by_reason[key, reason].append(name)
    for (key, reason), models in models_by_reason.items():
        yield Note("unused_setting", f"{key} does nothing for {', '.join(models)}: {reason}", key)


def unsearched(
    experiment: Experiment, entry: Entry, point: Point, searched: Container[str]
) -> Iterator[Note]:
    """Note each of the user's ranges that a row's search leaves out."""
    assert point.model is not None
    own_keys = experiment.ranges.get(entry.key, {})
    for key in experiment.ranges_for(entry.key):
        if point.model.key_for(key, key in own_keys) in searched:
            continue
        if key in point.keys:
            text = f"{entry.name} has {key} set, so its range is not searched"
        elif key == "width" and experiment.budget:
            text = "the range of width is not searched: --budget sets it"
        elif key in own_keys or key not in FOR_LAYER:
            text = f"{key} does nothing for {entry.name}, so its range is not searched"
        else:
            continue
        yield Note("unsearched_range", text, key)


def nothing_to_search(entry: Entry, spec: Spec) -> Iterator[Note]:
    """Note that a row keeps its settings, though the others are searched or tuned."""
    if not spec.skip_reason:
        text = (
            f"{entry.name} has nothing to search or tune, so it keeps its settings: with --search, "
            f"--range {entry.key}.OPTION=LOW..HIGH gives it a range"
        )
        yield Note("nothing_to_search", text, entry.name)


def overlaps(spec: Spec, own_settings: Mapping[str, Any]) -> Iterator[Note]:
    """Note where a layer that is not built in has a keyword with a setting's name.

    `own_settings` are what the user set for this row alone.
    """
    layer = registry.model_of(spec).layer
    if layer is None or layer.built_in:
        return
    yield from _settings_not_passed(spec, layer, own_settings)
    yield from _defaults_replaced(spec, layer, own_settings)


def _settings_not_passed(
    spec: Spec, layer: Constructor, own_settings: Mapping[str, Any]
) -> Iterator[Note]:
    """Note each setting that the user may have meant for the layer's keyword of that name."""
    for key in own_settings:
        is_passed = layer.takes(key) and FOR_LAYER.get(key) == key
        could_be_meant = layer.takes(key) or (key in FOR_LAYER and layer.open_ended)
        if key in SETTINGS and could_be_meant and not is_passed and key not in spec.options:
            text = (
                f"{spec.model}.{key} is the recipe's setting, and does not reach {layer.name}: "
                f"its own keyword is {spec.model}.{OPTION}{key}"
            )
            yield Note("setting_not_passed", text, key)


def _defaults_replaced(
    spec: Spec, layer: Constructor, own_settings: Mapping[str, Any]
) -> Iterator[Note]:
    """Note where the recipe, and not the user, has replaced the layer's own defaults."""
    chosen = {*spec.options, *map(FOR_LAYER.get, own_settings)}
    replaced = [
        f"{keyword}={value}"
        for keyword, value in layer.given(spec.settings.layer.keywords()).items()
        if keyword not in chosen and value != layer.keywords[keyword]
    ]
    if replaced:
        text = f"the recipe gives {spec.model} {', '.join(replaced)} in place of its own defaults"
        yield Note("default_replaced", text, spec.model)
