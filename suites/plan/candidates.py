"""The networks that `--search` and `--tune` try for one row."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping
from typing import NamedTuple

from suites.config import spaces
from suites.config.experiments import Experiment
from suites.config.recipes import FOR_LAYER, OPTION, SETTINGS
from suites.config.spaces import Range
from suites.config.spec import Spec
from suites.config.suite import Suite
from suites.models import registry
from suites.models.model import Model
from suites.plan.dry_run import DryRun, DryRunResult
from suites.plan.rows import Entry
from suites.plan.specs import Point
from suites.tasks import TASKS

# So many points are drawn for each candidate that is wanted, since some repeat, can't be built or
# miss the budget.
DRAWS_PER_CANDIDATE = 10


class Search(NamedTuple):
    """The candidates, with the recipe's own first, and the ranges in which they may differ."""

    candidates: list[DryRunResult]
    ranges: dict[str, Range]


def for_search(
    experiment: Experiment,
    suite: Suite,
    entry: Entry,
    point: Point,
    own: DryRunResult,
    dry_run: DryRun,
) -> Search:
    """Draw `--search` architectures that can be built. The recipe's `own` comes first."""
    if not (experiment.search and point.model):
        return _against_paper(point, own, dry_run)
    usual = spaces.USUAL | TASKS[dry_run.data.task].search_ranges | suite.ranges
    space = _space(experiment, entry, point, point.model, usual)
    candidates = {} if own.spec.skip_reason else {own.spec: own}
    searched: set[str] = set()
    for values in itertools.islice(spaces.points(space), DRAWS_PER_CANDIDATE * experiment.search):
        if len(candidates) == experiment.search:
            break
        tried = dry_run(point.spec.changed(values))
        if tried.spec.skip_reason:
            continue
        # Two points are one candidate if they differ only in what does nothing.
        unused = tried.unused or {}
        unused_keys = [key for key in values if key in unused and key in SETTINGS]
        spec = tried.spec.changed({key: point.spec.settings[key] for key in unused_keys})
        candidates.setdefault(spec, tried._replace(spec=spec))
        searched |= values.keys() - unused_keys
    if list(candidates) == [own.spec]:  # there is nothing to vary
        return Search([], {})
    return Search(list(candidates.values()), {key: space[key] for key in space if key in searched})


def _against_paper(point: Point, own: DryRunResult, dry_run: DryRun) -> Search:
    """Hold borrowed tuned settings against the paper's, so that they are never the weaker."""
    if point.paper is None or own.spec.skip_reason:
        return Search([], {})
    paper = dry_run(dataclasses.replace(point.paper, metric=own.spec.metric))
    return Search([] if paper.spec.skip_reason else [own, paper], {})


def _space(
    experiment: Experiment, entry: Entry, point: Point, model: Model, usual: Mapping[str, Range]
) -> dict[str, Range]:
    """Return the ranges, without what the user has set or sweeps and what `--budget` sets."""
    space = model.search_ranges(usual) | user_ranges(experiment, entry, model)
    fixed = set(point.keys.values())
    fixed |= {key for key, keyword in FOR_LAYER.items() if OPTION + keyword in fixed}
    if experiment.budget:
        fixed.add(model.key_for("width", False))
    if not entry.definition.options.get("depth", 1):
        fixed.add("depth")
    if "residual" in fixed:
        fixed.add("block")
    return {key: span for key, span in space.items() if key not in fixed}


def user_ranges(experiment: Experiment, entry: Entry, model: Model) -> dict[str, Range]:
    """Return the user's ranges for this row, by the setting or option that each one sets."""
    own_keys, ranges = experiment.ranges.get(entry.key, {}), experiment.ranges_for(entry.key)
    return {model.key_for(key, key in own_keys): span for key, span in ranges.items()}


def tuned_keys(experiment: Experiment, point: Point, own: DryRunResult) -> dict[str, str]:
    """Map each key of `--tune` to what it sets in this row. A whole network may use none."""
    model = point.model
    if not (experiment.tune and model) or own.spec.skip_reason:
        return {}
    if not model.stepped:  # it has no rate, and as many trials go to its own options
        return {key: key for key in model.search_ranges({}) if key not in point.keys.values()}
    keys = {key: point.keys.get(key) or model.key_for(key, False) for key in spaces.TUNED}
    # In a network of ours, a search may yet give a use to a setting that has none now.
    unused = own.unused if model.is_whole and own.unused else {}
    return {key: target for key, target in keys.items() if target not in unused}


def tuning_ranges(spec: Spec, keys: Mapping[str, str]) -> dict[str, Range]:
    """Return the range of each of the `tuned_keys`."""
    around = spaces.around(spec.settings.training.rate)
    if not keys.keys() <= around.keys():
        around = registry.model_of(spec).search_ranges({})
    return {key: around[key] for key in keys}


def for_tuning(spec: Spec, keys: Mapping[str, str], count: int) -> list[Spec]:
    """Return up to `count` specs to tune over: this one first, and then draws around it."""
    if not keys:
        return []
    draws = itertools.islice(spaces.points(tuning_ranges(spec, keys)), count - 1)
    others = [spec.changed({keys[key]: value for key, value in draw.items()}) for draw in draws]
    return list(dict.fromkeys([spec, *others]))
