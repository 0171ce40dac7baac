"""The two experiments of `assess`: the skills, and a fair comparison."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from suites.config.experiments import Experiment
from suites.config.recipes import FOR_LAYER, OPTION
from suites.data.dataset import Dataset
from suites.networks import parts
from suites.networks.constructors import Constructor
from suites.plan import planner
from suites.plan.planner import Plan
from suites.plan.suite_lookup import OWN
from suites.train.setup import Setup

RIVALS = ("gcn", "gat", "sage")
# A recipe would give the layer these in place of its own defaults.
PINNED = {"heads": None, "bias": True}

# The nearest layer of the atlas, as `relate` gives it: its "model" and its "options".
Nearest = Mapping[str, Any] | None


def pinned_defaults(layer: Constructor) -> dict[str, Any]:
    """Return the defaults that a recipe would replace. Set, they make all answers of one layer."""
    defaults = {key: layer.keywords.get(key) for key in PINNED if key not in layer.options}
    return {k: v for k, v in defaults.items() if isinstance(v, int) and v is not PINNED[k]}


def relative(asked: Experiment, nearest: Nearest) -> str:
    """Name the relative's row. With options of its own, it stands beside the rival of its class."""
    if not nearest:
        return ""
    name = str(nearest["model"])
    is_taken = name == _name(asked) or (name in RIVALS and nearest["options"])
    return f"{name}-nearest" if is_taken else name


def _name(asked: Experiment) -> str:
    """Return the name of the one model that was asked for."""
    return asked.models[0].partition("=")[0].lower()


def _with_rivals(
    asked: Experiment, nearest: Nearest, usual: tuple[str, ...] = RIVALS
) -> Experiment:
    rivals, row = [name for name in usual if name != _name(asked)], relative(asked, nearest)
    if nearest and row not in rivals:
        rivals.append(f"{row}={nearest['model']}")
        asked = with_options(asked, row, nearest["options"])
    return dataclasses.replace(asked, models=[*asked.models, *rivals])


def with_options(asked: Experiment, row: str, options: Mapping[str, Any]) -> Experiment:
    spelled = {key: "None" if value is None else value for key, value in options.items()}
    return asked.changed({f"{row}.{OPTION}{key}": [value] for key, value in spelled.items()})


def skills(asked: Experiment, row: str, options: Mapping[str, Any], nearest: Nearest) -> Plan:
    """Plan the skills. Their recipe is fixed, so only the layer's own options carry over.

    One rival is enough to read the map by.
    """
    start = Experiment(asked.models, "skills", device=asked.device, threads=asked.threads)
    as_layer = with_options(start.changed({"whole": False}), row, options)
    return planner.plan(_with_rivals(as_layer, nearest, RIVALS[:1]))


def comparison(first: Plan, asked: Experiment, nearest: Nearest) -> tuple[Plan, str]:
    """Return the plan, and in what way it is fair. `first` is the plan of the model alone.

    Every row gets its number of parameters or, if the widths of one are too coarse, the same width.
    """
    spec = first.specs[0]
    data = first.datasets[spec.dataset]
    own_data = data if first.experiment.suite == OWN else None
    asked = dataclasses.replace(_with_rivals(asked, nearest), against=spec.model)
    plan, is_sized = planner.plan(asked, own_data), False
    budget = 0 if spec.skip_reason or "width" in asked.settings else _parameters(first, data)
    if budget:
        sized = planner.plan(dataclasses.replace(asked, budget=budget), own_data)
        if _skipped(sized) == _skipped(plan):
            plan, is_sized = sized, True
    return plan, _fairness(asked, is_sized, spec.settings.network.whole)


def comparisons_of_network(first: Plan, asked: Experiment) -> tuple[list[Plan], str]:
    """Plan each data set apart, since a whole network keeps the size that it has on each."""
    if len(first.datasets) == 1:
        plan, fairness = comparison(first, asked, None)
        return [plan], fairness
    apart = [dataclasses.replace(asked, datasets=[name]) for name in first.datasets]
    compared = [comparison(planner.plan(one), one, None) for one in apart]
    plans, sentences = zip(*compared, strict=True)
    if len(set(sentences)) > 1:
        sentences = tuple(map("On {}: {}".format, first.datasets, sentences))
    return list(plans), " ".join(dict.fromkeys(sentences))


def _parameters(plan: Plan, data: Dataset) -> int:
    """Count those of its first network, or return 0 if that can't be built here."""
    if plan.specs[0] in plan.unbuilt:
        return 0
    on_cpu = dataclasses.replace(plan.specs[0], device="cpu")
    return parts.count(Setup(on_cpu, data).network())


def _skipped(plan: Plan) -> int:
    return sum(bool(spec.skip_reason) for spec in plan.specs)


def _fairness(asked: Experiment, is_sized: bool, is_whole: bool) -> str:
    """Say what the models share. Tuning and `--set` make their settings differ."""
    size = "number of parameters, within 5%" if is_sized else "width"
    shared = f"Every model has the same skeleton, optimiser and epochs, and the same {size}."
    if is_whole:
        size = f"its {size}" if is_sized else "the recipe's width, whatever its own size"
        shared = (
            f"It trains as it is written, for the same epochs as the others. They are layers in a "
            f"skeleton of ours, with {size}."
        )
    sentences = [shared]
    if asked.tune > 1:
        sentences.append(
            f"Each has {asked.tune} trials of tuning on validation data, which choose its rate, "
            "weight decay and dropout, where it has them."
        )
    own_keys = {key for table in asked.model_tables().values() for key in table} - {"whole"}
    if any(OPTION not in key and key not in FOR_LAYER for key in own_keys):
        sentences.append("But --set gave single models settings of their own.")
    return " ".join(sentences)
