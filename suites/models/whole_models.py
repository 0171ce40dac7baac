"""A whole network: a user's module that is trained as it is, with nothing of ours around it."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from suites.config import recipes
from suites.config.recipes import OPTION, SETTINGS, Recipe
from suites.config.spaces import Range
from suites.core.messages import unknown
from suites.core.notes import Note
from suites.models.model import Blueprint, Model, NeedsData
from suites.networks.batch import Layout
from suites.networks.constructors import HIDDEN
from suites.networks.makers import POSITIONAL, REQUIRED, Maker
from suites.networks.parts import Trainable
from suites.networks.skeletons import bounded_parameters
from suites.networks.whole import WholeNetwork
from suites.runtime import faults
from suites.store.records import NetworkFacts
from suites.tasks.task import Feed

# The options that a recipe's width and depth stand for, where a network has one of them.
WIDTH_OPTIONS = (HIDDEN, "hidden", "width")
DEPTH_OPTIONS = ("num_layers", "depth")
OPTIMISER_SETTINGS = ("optimiser", "rate", "momentum", "rate_decay", "weight_decay")


class DataMaker(Maker):
    arguments = ("data",)
    expected = "a whole network must be built as Class(data, **options)"


def takes_data(make: Any) -> bool:
    """Say whether this is a module whose `forward` takes one argument, or a function of `data`."""
    if isinstance(make, type):
        forward = getattr(make, "forward", None)
        return forward is not None and _is_of_data(forward, skipped=1)
    return _is_of_data(make, skipped=0)


def _is_of_data(function: Any, skipped: int) -> bool:
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    positional = [parameter for parameter in parameters if parameter.kind in POSITIONAL]
    names = [parameter.name for parameter in positional]
    required = [parameter for parameter in positional if parameter.default is REQUIRED]
    is_of_a_layer = {"edge_index", "out_channels"} & set(names)
    is_open = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    return not is_of_a_layer and (names[:1] == ["data"] or (len(required) == 1 and not is_open))


class Sizes:
    """It stands in for the training data, to find out whether a network needs more of it."""

    def __init__(self, layout: Layout) -> None:
        self.num_features = self.num_node_features = layout.inputs
        self.num_classes, self.num_edge_features = layout.outputs, layout.arc_columns

    def __getattr__(self, name: str) -> Any:
        raise NeedsData(name)


@dataclass(frozen=True)
class WholeModel(Model):
    """`constructor` takes `data`, or else the two sizes of a module that has `whole=true`."""

    constructor: Maker
    width_option: str = ""
    is_whole = True

    @property
    def maker(self) -> Maker:
        return self.constructor

    def feed(self, implementation: str) -> Feed:
        return "pyg"

    @property
    def _size_options(self) -> dict[str, str]:
        """The options that stand for the settings `width` and `depth`."""
        width = self.width_option or next(filter(self.maker.takes, WIDTH_OPTIONS), "")
        depth = next(filter(self.maker.takes, DEPTH_OPTIONS), "")
        return {key: option for key, option in (("width", width), ("depth", depth)) if option}

    def key_for(self, key: str, is_its_own: bool) -> str:
        """There is no network of ours to take a setting, so it goes to the option of its name."""
        if key in self._size_options:
            return OPTION + self._size_options[key]
        if key in SETTINGS and SETTINGS[key].group != "training" and self.maker.takes(key):
            return OPTION + key
        return super().key_for(key, is_its_own)

    def search_ranges(self, usual: Mapping[str, Range]) -> dict[str, Range]:
        """Its own sizes stay as they were published, unless it has none or declares a range."""
        open_sizes = [key for key, word in self._size_options.items() if self.maker.requires(word)]
        wanted = [*recipes.keys_in("training"), "dropout", *open_sizes]
        ranges = {self.key_for(key, False): span for key, span in usual.items() if key in wanted}
        return ranges | {OPTION + word: span for word, span in self.maker.search_ranges.items()}

    def size_key(self, recipe: Recipe) -> tuple[str, int]:
        if "width" not in self._size_options:
            raise faults.Unsuited(
                "--budget needs the option that sets its size: name it with "
                "--set NAME.width_option=OPTION"
            )
        return OPTION + self._size_options["width"], self.maker.heads

    def _keywords(self, blueprint: Blueprint) -> dict[str, Any]:
        """Return the user's options, and from the recipe only what the network can't go without."""
        sizes = self._size_options.items()
        offered = {word: blueprint.recipe[key] for key, word in sizes if self.maker.requires(word)}
        return self.maker.given(offered | {"edge_dim": blueprint.layout.arc_columns or None})

    def build(self, blueprint: Blueprint) -> Trainable:
        choices = self.maker.choices
        if self.width_option and choices is not None and self.width_option not in choices:
            raise unknown("width_option", self.width_option, choices)
        layout, readout = blueprint.task.whole_network_ends(blueprint.recipe, blueprint.layout)
        data: Any = Sizes(layout)
        if blueprint.training_data is not None:
            data = blueprint.training_data()
            data.num_classes = layout.outputs
        take_data = isinstance(self.maker, DataMaker)
        arguments = [data] if take_data else [layout.inputs, layout.outputs]
        try:
            with bounded_parameters():
                module = self.maker.call(arguments, self._keywords(blueprint))
        except faults.Broken as error:
            if isinstance(data, Sizes):
                raise NeedsData from error
            raise
        if not isinstance(module, nn.Module):
            raise ValueError(
                f"a whole network must be a torch module, and {self.maker.name} returned a "
                f"{type(module).__name__}"
            )
        if take_data and not _is_of_data(module.forward, skipped=0):
            raise ValueError(
                f"a whole network is called as network(data), but {type(module).__name__}.forward "
                f"takes {inspect.signature(module.forward)}: give a subclass with "
                "def forward(self, data): return super().forward(data.x, data.edge_index)"
            )
        if isinstance(data, Sizes) and _keeps(module, data):  # it may read more of it later
            raise NeedsData
        network = WholeNetwork(module, take_data, layout, readout).to(blueprint.device)
        if any(map(nn.parameter.is_lazy, network.parameters())) and not isinstance(data, Sizes):
            with faults.blamed(f"{network.name} could not be called"), torch.no_grad():
                network.eval().module_outputs(copy.copy(data))  # which gives them their sizes
        network.train().make_optimiser(blueprint.recipe)
        return network

    def facts(self, blueprint: Blueprint, network: Trainable) -> NetworkFacts:
        assert isinstance(network, WholeNetwork)
        stages = [f"{network.name} as it is written{network.hooks_in_words}"]
        stages.append(network.readout.description)
        if blueprint.layout.target == "numbers":
            stages.append("it learns the standardised target")
        return NetworkFacts("; ".join(filter(None, stages)), "whole")

    def notes(self, blueprint: Blueprint, network: Trainable) -> list[Note]:
        return [Note("not_verified", "not verified: a whole network has no S to check it against")]

    def uses_edges(self, network: Trainable) -> bool:
        return True

    def unused(self, blueprint: Blueprint, network: Trainable | None = None) -> dict[str, str]:
        assert isinstance(network, WholeNetwork)
        idle = {*recipes.keys_in("network", "layer", "data")} - {"whole", "raw_features"}
        reasons = dict.fromkeys(idle, "it is a whole network, and has no option of that name")
        reasons |= blueprint.task.unused | blueprint.recipe.training.unused()
        reasons["decay_on"] = "in a whole network, every parameter decays"
        for key, word in self._size_options.items():
            reasons[key] = f"its option {word} stands for it"
        if network.readout.takes_any_width:  # half of it is the width that is asked for
            del reasons["width"]
        if network.own_optimiser is not None:
            reasons |= dict.fromkeys(OPTIMISER_SETTINGS, "its own optimiser doesn't read it")
            reasons = {k: why for k, why in reasons.items() if k not in network.optimiser_reads}
        return reasons

    def own_settings(self, blueprint: Blueprint) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, self.maker.plain_settings(self._keywords(blueprint))


def _keeps(module: nn.Module, data: object) -> bool:
    return any(value is data for part in module.modules() for value in vars(part).values())
