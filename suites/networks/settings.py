"""Which of a recipe's settings take effect for a model, and why the others do nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from suites.config.recipes import FOR_LAYER, OPTION, Recipe, for_layer, shown
from suites.networks.constructors import HIDDEN, Constructor
from suites.networks.skeletons import filter_of, stages_of

_PLAIN = bool | int | float | str


def idle(kind: Constructor, recipe: Recipe, readout: str, implementation: str) -> dict[str, str]:
    """The reason for each setting, or option of the layer, that changes nothing."""
    signals, stages = readout == "flatten", [stage.kind for stage in stages_of(recipe)]
    whole = readout in ("vertex", "pair")
    classic = recipe.block == "classic"
    stacked = whole and not (classic or recipe.residual or kind.in_the_middle)
    filters = stages.count("GC") + stages.count("C")
    used = filter_of(kind, stages_of(recipe))
    keywords = {*FOR_LAYER, *(OPTION + keyword for keyword in kind.options)}
    rules = [
        (recipe.network, "network sets the sizes", "depth width"),
        (classic, "block='classic' replaces it", "residual"),
        (not classic, "it is for block='classic'", "skip linear_input"),
        (classic and (kind.in_the_middle or not whole), "the network always has one",
         "linear_input"),
        (not whole, "it is for vertices and links", "loops raw_features"),
        (signals, "a network for signals has none",
         "residual norm graph_layers block skip linear_input"),
        (signals and not stages, "the network is its head alone", "width activation"),
        (signals and "FC" not in stages, "on signals it follows FC stages, and there is none",
         "dropout"),
        (whole, "on vertices each step takes every training row", "batch"),
        (readout != "pool", "it is for whole graphs", "pool"),
        (readout == "pool" and not recipe.depth and (classic or not recipe.residual),
         "the network has no layer", "norm activation dropout"),
        (stacked and recipe.depth == 1, "the network has one layer",
         "norm activation dropout" + " width" * (not kind.follows_width and readout != "pair")),
        (recipe.depth < 2, "no layer comes before the last", "graph_layers"),
        (stacked and (recipe.depth == 1 or recipe.graph_layers == "last") and kind.verified
         and kind.concatenates, "the last layer has one head", "heads"),
        (stacked and not kind.verified and (recipe.depth == 1 or recipe.graph_layers == "all"),
         "the module draws its own weights", "start"),
        (recipe.optimiser != "sgd", "only the optimiser sgd has it", "momentum"),
        (recipe.keep == "last", "with keep='last', training never stops early", "patience"),
        (not recipe.weight_decay, "weight_decay is 0", "decay_on"),
        (stacked and recipe.decay_on == "dense", "decay_on='dense' finds no dense layer here",
         "decay_on weight_decay"),
        (implementation == "pyg" and kind.verified, "PyG's layer has none", "feature_dropout"),
    ]  # fmt: skip
    found = {key: why for holds, why, keys in rules if holds for key in keys.split()}
    for key, keyword in FOR_LAYER.items():
        if not used.takes(keyword):
            found[key] = "the layer has no such option"
        elif keyword in used.options:
            found[key] = f"the layer's own option {keyword} replaces it"
    if not filters or used is not kind:
        absent = keywords - {key for key, word in FOR_LAYER.items() if filters and used.takes(word)}
        found |= dict.fromkeys(absent, "the network has no such layer")
    if "FC" in stages or (not signals and recipe.graph_layers == "last" and recipe.depth > 1):
        found.pop("bias", None)
    return found


def effective(
    kind: Constructor, recipe: Recipe, readout: str, implementation: str
) -> dict[str, Any]:
    """The settings that take effect, with the layer's own defaults where the recipe has none."""
    unused, stages = idle(kind, recipe, readout, implementation), stages_of(recipe)
    used = filter_of(kind, stages)
    values: dict[str, Any] = dataclasses.asdict(recipe)
    given = for_layer(recipe)
    defaults = {k: v for k, v in used.keywords.items() if given.get(k) is None}
    own: Mapping[str, Any] = used.options
    if used.built_in:
        values |= {key: defaults[word] for key, word in FOR_LAYER.items() if word in defaults}
    else:
        values |= {key: None for key, word in FOR_LAYER.items() if word in defaults}
        own = {k: v for k, v in defaults.items() if isinstance(v, _PLAIN)} | dict(own)
        own = {**own, HIDDEN: recipe.width} if used.follows_width else own
    found = {key: value for key, value in values.items() if key not in unused}
    if any(stage.kind in ("GC", "C") for stage in stages):
        found |= {shown(keyword): value for keyword, value in own.items()}
    return {
        key: value if isinstance(value, _PLAIN) else repr(value)
        for key, value in found.items()
        if key not in values or (value is not None and value != "")
    }
