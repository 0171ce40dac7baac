"""The two experiments of `assess`: the skills, and a fair comparison."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from suites.config.experiments import Experiment
from suites.config.recipes import FOR_LAYER, OPTION
from suites.networks import parts
from suites.networks.constructors import Constructor
from suites.plan import planner
from suites.plan.planner import Plan
from suites.train.setup import Setup

RIVALS = ("gcn", "gat", "sage")
# What a recipe would give the layer in place of its own default.
PINNED = {"heads": None, "bias": True}


def own_options(kind: Constructor) -> dict[str, Any]:
    """With the defaults that a recipe would replace, so that all four answers are of one layer."""
    defaults = {key: kind.keywords.get(key) for key in PINNED}
    pinned = {k: v for k, v in defaults.items() if isinstance(v, int) and v is not PINNED[k]}
    return pinned | dict(kind.options)


def relative(asked: Experiment, nearest: Mapping[str, Any] | None) -> str:
    """The name of its row. With options of its own, it stands beside the rival of its class."""
    if not nearest:
        return ""
    taken = nearest["model"] == _name(asked) or (nearest["model"] in RIVALS and nearest["options"])
    return str(nearest["model"]) + "-nearest" * bool(taken)


def _name(asked: Experiment) -> str:
    """The layer is the one model that was asked for."""
    return asked.models[0].partition("=")[0].lower()


def _with_rivals(
    asked: Experiment, nearest: Mapping[str, Any] | None, usual: tuple[str, ...] = RIVALS
) -> Experiment:
    rivals = [name for name in usual if name != _name(asked)]
    if nearest and (row := relative(asked, nearest)) not in rivals:
        rivals.append(f"{row}={nearest['model']}")
        asked = with_options(asked, row, nearest["options"])
    return dataclasses.replace(asked, models=[*asked.models, *rivals])


def with_options(asked: Experiment, row: str, options: Mapping[str, Any]) -> Experiment:
    spelled = {key: "None" if value is None else value for key, value in options.items()}
    return asked.changed({f"{row}.{OPTION}{key}": [value] for key, value in spelled.items()})


def skills(
    asked: Experiment, row: str, options: Mapping[str, Any], nearest: Mapping[str, Any] | None
) -> Plan:
    """Their recipe is fixed, so only the layer's own options carry over. One rival is enough to
    read the map by."""
    own = Experiment("skills", models=asked.models, device=asked.device, threads=asked.threads)
    return planner.plan(_with_rivals(with_options(own, row, options), nearest, RIVALS[:1]))


def comparison(
    first: Plan, asked: Experiment, nearest: Mapping[str, Any] | None
) -> tuple[Plan, str]:
    """The plan, and in what way it is fair. Every row gets the layer's number of parameters or, if
    the widths of one are too coarse for that, its width."""
    spec = first.specs[0]
    asked = dataclasses.replace(_with_rivals(asked, nearest), against=spec.model)
    plan, size = planner.plan(asked), "width"
    if not spec.skip and "width" not in asked.settings:
        budget = parts.count(Setup(spec, first.datasets[spec.dataset]).network())
        sized = planner.plan(dataclasses.replace(asked, budget=budget))
        if sum(bool(one.skip) for one in sized.specs) == sum(bool(one.skip) for one in plan.specs):
            plan, size = sized, "number of parameters, within 5%"
    return plan, _fairness(asked, size)


def _fairness(asked: Experiment, size: str) -> str:
    """Say what the models share. Tuning and `--set` make their settings differ."""
    said = f"Every model has the same skeleton, optimiser and epochs, and the same {size}."
    if asked.tune > 1:
        said = (
            f"Every model has the same skeleton, optimiser and epochs, the same {size}, and "
            f"{asked.tune} trials of tuning on validation data, which choose its rate, weight "
            "decay and dropout."
        )
    by_model = [table for table in asked.settings.values() if isinstance(table, dict)]
    if any(OPTION not in key and key not in FOR_LAYER for table in by_model for key in table):
        said += " But --set gave single models settings of their own."
    return said
