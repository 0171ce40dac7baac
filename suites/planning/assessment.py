"""The two experiments of `assess`: the skills, and a fair comparison."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from suites.core.recipes import OPTION
from suites.data.dataset import Dataset
from suites.models import parts
from suites.planning import planner
from suites.planning.experiments import Experiment
from suites.planning.planner import Plan
from suites.trials.setup import Setup

RIVALS = ("gcn", "gat", "sage")


def _with_rivals(asked: Experiment, nearest: Mapping[str, Any] | None) -> Experiment:
    """The layer is the one model that was `asked` for."""
    taken = {asked.models[0].partition("=")[0].lower(), *RIVALS}
    rivals = [name for name in RIVALS if name != asked.models[0].partition("=")[0].lower()]
    if nearest and nearest["model"] not in taken:
        rivals.append(nearest["model"])
        asked = _with_options(asked, nearest["model"], nearest["options"])
    return dataclasses.replace(asked, models=[*asked.models, *rivals])


def _with_options(asked: Experiment, row: str, options: Mapping[str, Any]) -> Experiment:
    spelled = {key: "None" if value is None else value for key, value in options.items()}
    return asked.changed({f"{row}.{OPTION}{key}": [value] for key, value in spelled.items()})


def skills(
    asked: Experiment, row: str, options: Mapping[str, Any], nearest: Mapping[str, Any] | None
) -> Plan:
    """Their recipe is fixed, so only the layer's own options carry over."""
    own = Experiment("skills", models=asked.models, device=asked.device, threads=asked.threads)
    return planner.plan(_with_rivals(_with_options(own, row, options), nearest))


def comparison(
    first: Plan, asked: Experiment, nearest: Mapping[str, Any] | None
) -> tuple[Plan, str]:
    """The plan, and in what way it is fair. Every row gets the layer's number of parameters or, if
    the widths of one are too coarse for that, its width."""
    spec = first.specs[0]
    data: Dataset = first.datasets[spec.dataset]
    asked = dataclasses.replace(_with_rivals(asked, nearest), against=spec.model)
    plan, size = planner.plan(asked), "width"
    if not spec.skip and "width" not in asked.settings:
        budget = parts.count(Setup(spec, data).network())
        sized = planner.plan(dataclasses.replace(asked, budget=budget))
        if sum(bool(one.skip) for one in sized.specs) == sum(bool(one.skip) for one in plan.specs):
            plan, size = sized, "number of parameters, within 5%"
    tuning = f", and {asked.tune} trials of tuning on validation data" * (asked.tune > 1)
    changed = any(isinstance(one, dict) and any(OPTION not in key for key in one)
                  for one in asked.settings.values())  # fmt: skip
    but = " But --set gave single models settings of their own." * changed
    return plan, f"Every model has the same network and training, the same {size}{tuning}.{but}"
