"""The two experiments of `assess`: the skills, and a fair comparison."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from suites.config.experiments import Experiment
from suites.config.recipes import FOR_LAYER, OPTION
from suites.core.messages import listed
from suites.data.dataset import Dataset
from suites.models.layer_models import LayerModel
from suites.networks import parts
from suites.networks.constructors import Constructor
from suites.networks.stacks import InTheMiddle
from suites.plan import planner
from suites.plan.planner import Plan
from suites.plan.suite_lookup import OWN
from suites.train.setup import Setup

RIVALS = ("gcn", "gat", "sage", "boosting")
# A recipe would give a layer these keywords in place of its own defaults. Each stands with the
# value that it has in a recipe that doesn't set it.
RECIPE_DEFAULTS = {"heads": None, "bias": True}

# The nearest layer of the atlas, as `relate` gives it: its "model" and its "options".
Nearest = Mapping[str, Any] | None


def pinned_defaults(layer: Constructor) -> dict[str, Any]:
    """Return the layer's own defaults that a recipe would replace.

    `assess` sets them as options, so that all of its answers are about the same layer.
    """
    pinned = {}
    for keyword, recipe_default in RECIPE_DEFAULTS.items():
        if keyword in layer.options:
            continue
        default = layer.keywords.get(keyword)
        if isinstance(default, int) and default is not recipe_default:
            pinned[keyword] = default
    return pinned


def relative(asked: Experiment, nearest: Nearest) -> str:
    """Return the name of the nearest layer's row, or "" if there is no such layer.

    It ends in "-nearest" if the user's model has that name, or a rival with other options does.
    """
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
    """Add the usual rivals and the nearest layer to the experiment's models."""
    rivals = [name for name in usual if name != _name(asked)]
    row = relative(asked, nearest)
    if nearest and row not in rivals:
        rivals.append(f"{row}={nearest['model']}")
        asked = with_options(asked, row, nearest["options"])
    return dataclasses.replace(asked, models=[*asked.models, *rivals])


def with_options(asked: Experiment, row: str, options: Mapping[str, Any]) -> Experiment:
    """Give one row these options. None is written "None", since TOML has no such value."""
    spelled = {key: "None" if value is None else value for key, value in options.items()}
    return asked.changed({f"{row}.{OPTION}{key}": [value] for key, value in spelled.items()})


def skills(asked: Experiment, row: str, options: Mapping[str, Any], nearest: Nearest) -> Plan:
    """Plan the skills. Their recipe is fixed, so only the layer's own options carry over.

    They get only the first of the usual rivals, which is enough to compare the scores with.
    """
    start = Experiment(asked.models, "skills", device=asked.device, threads=asked.threads)
    as_layer = with_options(start.changed({"whole": False}), row, options)
    return planner.plan(_with_rivals(as_layer, nearest, RIVALS[:1]))


def comparison(first: Plan, asked: Experiment, nearest: Nearest) -> tuple[Plan, str]:
    """Plan the model against its rivals. Return the plan, and a text on how it is fair.

    `first` is the plan of the model alone. Every row gets that model's number of parameters. If
    some row has no width that comes near it, all rows get the same width instead.
    """
    spec = first.specs[0]
    data = first.datasets[spec.dataset]
    own_data = data if first.experiment.suite == OWN else None
    asked = dataclasses.replace(_with_rivals(asked, nearest), against=spec.model)
    plan, is_sized = planner.plan(asked, own_data), False
    budget = 0
    if not spec.skip_reason and "width" not in asked.settings:
        budget = _count_parameters(first, data)
    if budget:
        sized = planner.plan(dataclasses.replace(asked, budget=budget), own_data)
        if _count_skipped(sized) == _count_skipped(plan):
            plan, is_sized = sized, True
    fairness = _fairness(asked, is_sized, spec.settings.network.whole)
    return plan, " ".join([fairness, *_other_skeletons(plan)])


def comparisons_of_network(first: Plan, asked: Experiment) -> tuple[list[Plan], str]:
    """Plan each data set apart, since a whole network keeps the size that it has on each."""
    if len(first.datasets) == 1:
        plan, fairness = comparison(first, asked, None)
        return [plan], fairness
    plans, fairness_by_dataset = [], {}
    for name in first.datasets:
        on_one_dataset = dataclasses.replace(asked, datasets=[name])
        plan, fairness = comparison(planner.plan(on_one_dataset), on_one_dataset, None)
        plans.append(plan)
        fairness_by_dataset[name] = fairness
    if len(set(fairness_by_dataset.values())) == 1:
        return plans, fairness
    return plans, " ".join(f"On {name}: {text}" for name, text in fairness_by_dataset.items())


def _count_parameters(plan: Plan, data: Dataset) -> int:
    """Count the parameters of the plan's first network, or return 0 if it can't be built here."""
    if plan.specs[0] in plan.unbuilt:
        return 0
    on_cpu = dataclasses.replace(plan.specs[0], device="cpu")
    return parts.count(Setup(on_cpu, data).network())


def _count_skipped(plan: Plan) -> int:
    return sum(bool(spec.skip_reason) for spec in plan.specs)


def _other_skeletons(plan: Plan) -> list[str]:
    """Name the layers that the one recipe puts in another network than the rest."""
    unbuilt, names = {spec.model for spec in plan.unbuilt}, []
    for name, spec in {spec.model: spec for spec in plan.specs}.items():
        if name in unbuilt:
            continue
        setup = Setup(spec, plan.datasets[spec.dataset])
        model = setup.model
        skeleton = model.skeleton(setup.blueprint) if isinstance(model, LayerModel) else None
        if isinstance(skeleton, InTheMiddle):
            names.append(name)
    if not names:
        return []
    return [f"A layer that can't be first or last gets a linear input and head: {listed(names)}."]


def _fairness(asked: Experiment, is_sized: bool, is_whole: bool) -> str:
    """Say what the models share. Tuning and `--set` make their settings differ."""
    size = "number of parameters, within 5%" if is_sized else "width"
    shared = f"Every network has the same recipe, optimiser and epochs, and the same {size}."
    if is_whole:
        size = f"its {size}" if is_sized else "the recipe's width, whatever its own size"
        shared = (
            f"It trains as it is written, for the same epochs as the other networks. They are "
            f"layers in a skeleton of ours, with {size}."
        )
    sentences = [shared, "The row boosting has no network, and shows whether one is needed."]
    if asked.tune > 1:
        sentences.append(
            f"Each has {asked.tune} trials of tuning on validation data, which choose its rate, "
            "weight decay and dropout, where it has them, or the trees' settings."
        )
    own_keys = {key for table in asked.model_tables().values() for key in table} - {"whole"}
    if any(OPTION not in key and key not in FOR_LAYER for key in own_keys):
        sentences.append("But --set gave single models settings of their own.")
    return " ".join(sentences)
