"""The networks that `--search` tries for one row."""

from __future__ import annotations

import dataclasses
import itertools

from suites.config import spaces
from suites.config.experiments import Experiment
from suites.config.recipes import FOR_LAYER, OPTION
from suites.config.spaces import Range
from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.models import registry
from suites.plan.definitions import Suite
from suites.plan.dry_run import DryRun
from suites.plan.rows import Entry
from suites.plan.specs import parted
from suites.runtime.faults import Broken
from suites.tasks import TASKS

# Draws for each candidate that is wanted: some repeat, can't be built or miss the budget.
DRAWS = 10


def of(
    experiment: Experiment, suite: Suite, entry: Entry, spec: Spec, trying: DryRun
) -> tuple[list[Spec], list[str]]:
    """The row's candidates, if it is searched, and the keys in which they differ."""
    if not (experiment.search and registry.stepped(spec.layer)):
        return [], []
    try:
        ranges = _space(experiment, suite, entry, spec, trying.data)
    except Broken:  # its trials fail, and say why
        return [], []
    # A candidate that misses the budget is no row, so it must not enter the advice on budgets.
    apart = DryRun(trying.data, trying.budget, trying.worker)
    return _drawn(spec, ranges, experiment.search, apart), list(ranges)


def _space(
    experiment: Experiment, suite: Suite, entry: Entry, spec: Spec, data: Dataset
) -> dict[str, Range]:
    """Without what the user has set or sweeps, what `--budget` sets and what would do nothing."""
    found = spaces.SKELETON | spaces.BY_TASK.get(data.task, {}) | suite.ranges
    found |= spaces.LAYERS.get(entry.row.layer, {}) | experiment.ranges_for(entry.key)
    fixed = {*experiment.settings_for(entry.key), *["width"] * bool(experiment.budget)}
    fixed |= {key for key, word in FOR_LAYER.items() if OPTION + word in fixed}
    fixed |= set() if entry.row.options.get("depth", 1) else {"depth"}
    fixed |= {"block"} if "residual" in fixed else set()
    found = {"block": ["classic"], **found}
    found = {key: span for key, span in found.items() if key not in fixed}
    # A setting may act only at some points, as the width does beyond one layer.
    model, readout = registry.resolve(spec.code, spec.options), TASKS[data.task].readout
    some = itertools.islice(spaces.points(found), spaces.STRATA)
    recipes = [spec.settings.changed(parted(point)[0]) for point in some]
    idle = [model.idle(recipe, readout, spec.implementation) for recipe in recipes]
    return {key: span for key, span in found.items() if not all(key in one for one in idle)}


def _drawn(own: Spec, ranges: dict[str, Range], count: int, trying: DryRun) -> list[Spec]:
    """So many that can run, the recipe's `own` first."""
    found, seen = dict[Spec, None](), set()
    for point in itertools.chain([{}], itertools.islice(spaces.points(ranges), DRAWS * count)):
        settings, options = parted(point)
        spec = dataclasses.replace(
            own, settings=own.settings.changed(settings), options=own.options | options
        )
        if spec not in seen and not (built := trying(spec)[0]).skip:
            found[built] = None
        seen.add(spec)
        if len(found) == count:
            break
    return list(found)
