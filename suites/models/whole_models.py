"""A whole network: a user's module that is trained as it is, with nothing of ours around it."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import nn

from suites.config import recipes
from suites.config.recipes import OPTION, Recipe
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
SCHEDULE_SETTINGS = ("schedule", "warm_up", "plateau_epochs", "least_rate")
# The settings of the network and of the data that act on a whole network from outside.
APPLIED_OUTSIDE = {"whole", "raw_features", "decoder", *recipes.TRANSFORMS}
# The settings that go to the option of their name.
PASSED_AS_OPTIONS = set(recipes.keys_in("network", "layer", "data")) - {"whole", "width_option"}
# A network may have an option with such a name, which only `NAME.KEY` means.
PASSED_IF_ITS_OWN = {"decoder", *recipes.TRANSFORMS}
# What authors call the data, and the number of outputs.
DATA_NAMES = ("data", "dataset")
OUTPUT_NAMES = ("out_channels", "num_classes", "nclass", "n_classes", "out_dim", "out_features")


class DataMaker(Maker):
    """The maker of a whole network that is built from a PyG `Data`."""

    arguments = ("data",)
    expected = "a whole network must be built as Class(data, **options)"

    @property
    def misuse_hint(self) -> str:
        if self.receivers == ["data"]:
            return ""
        return (
            f"it was built as {self.how_called}, with one PyG Data that has num_features and "
            f"num_classes: if it takes something else, give in its place {self.suggested_wrapper}"
        )


class SizesMaker(Maker):
    """The maker of a whole network that is built from two sizes, and so needs `whole=true`."""

    arguments = ("in_channels", "out_channels")
    expected = "with whole=true, it must be built as Class(in_channels, out_channels, **options)"

    @cached_property
    def receivers(self) -> list[str]:
        names = list(self.signature.parameters)
        outputs = [name for name in OUTPUT_NAMES if name in names[1:]]
        return [names[0], outputs[0]] if outputs else super().receivers

    @property
    def suggested_wrapper(self) -> str:
        return "a subclass with __init__(self, data) and forward(self, data)"

    def call(self, values: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        first, second = [*self.receivers, "", ""][:2]
        if "hid" in second or first == "num_nodes":
            raise ValueError(
                f"{self.expected}, and {self.how_called} is not that: give {self.suggested_wrapper}"
            )
        return super().call(values, keywords)


def takes_data(make: Any) -> bool:
    """Say whether this class or function makes a whole network, and could make no layer.

    A module that can be called with one argument or with two is told by its constructor.
    """
    if not isinstance(make, type):
        return _is_built_from_data(make)
    forward = getattr(make, "forward", nn.Module.forward)
    if forward is nn.Module.forward or not _needs_only(forward, 2):  # self, and the data
        return False
    return not _takes_positional(forward, 3) or _is_built_from_data(make)


def _is_built_from_data(make: Any) -> bool:
    names = list(inspect.signature(make).parameters)
    if "out_channels" in names:
        return False
    return bool(names) and (names[0] in DATA_NAMES or not _takes_positional(make, 2))


def _takes_positional(function: Any, count: int) -> bool:
    """Say whether it takes so many arguments by position."""
    parameters = inspect.signature(function).parameters.values()
    positional = [parameter for parameter in parameters if parameter.kind in POSITIONAL]
    is_open = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    return is_open or len(positional) >= count


def _needs_only(function: Any, count: int) -> bool:
    """Say whether no more than its first `count` positional parameters lack a default."""
    parameters = inspect.signature(function).parameters.values()
    return sum(p.kind in POSITIONAL and p.default is REQUIRED for p in parameters) <= count


class SizesOnly:
    """A stand-in for the training data that has only its sizes. All else raises `NeedsData`."""

    def __init__(self, layout: Layout) -> None:
        apart = sum(width for _, width in layout.encodings_apart)
        self.num_features = self.num_node_features = layout.inputs - apart
        self.num_classes, self.num_edge_features = layout.outputs, layout.arc_columns

    def __getattr__(self, name: str) -> Any:
        raise NeedsData(name)


@dataclass(frozen=True)
class WholeModel(Model):
    """A user's network, trained as it is written.

    `constructor` takes `data`, or else the two sizes of a module that has `whole=true`.
    """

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
        """Return what a user's key sets.

        There is no network of ours to take a setting, so it goes to the option of its name.
        """
        if key in self._size_options:
            return OPTION + self._size_options[key]
        if key in PASSED_IF_ITS_OWN:
            return OPTION + key if is_its_own and self.maker.takes(key) else key
        may_take_it = self.maker.takes(key) or (is_its_own and self.maker.open_ended)
        if key in PASSED_AS_OPTIONS and may_take_it:
            return OPTION + key
        return super().key_for(key, is_its_own)

    def search_ranges(self, usual: Mapping[str, Range]) -> dict[str, Range]:
        """Return the ranges of the training settings, of dropout and of the options it declares.

        Its width and depth get the usual ranges only if it has no defaults for them.
        """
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
        data: Any = SizesOnly(layout)
        if blueprint.training_data is not None:
            data = blueprint.training_data()
            data.num_classes = layout.outputs
        gets_data = isinstance(self.maker, DataMaker)
        keywords = self._keywords(blueprint)
        with bounded_parameters():
            if gets_data and isinstance(data, SizesOnly):
                module = self._built_from_sizes(data, keywords)
            elif gets_data:
                module = self._built_from_data(data, keywords)
            else:
                module = self._make_module([layout.inputs, layout.outputs], keywords)
        network = WholeNetwork(module, gets_data, layout, readout).to(blueprint.device)
        if any(map(nn.parameter.is_lazy, network.parameters())) and not isinstance(data, SizesOnly):
            with faults.blamed(f"{network.name} could not be called"), torch.no_grad():
                network.eval().module_outputs(copy.copy(data))  # which gives them their sizes
        network.train().make_optimiser(blueprint.recipe)
        return network

    def _built_from_sizes(self, sizes: SizesOnly, keywords: dict[str, Any]) -> nn.Module:
        """Build the module from a stand-in for the data, or raise `NeedsData`."""
        try:
            module = self._make_module([sizes], keywords)
        except faults.Broken as error:
            raise NeedsData from error
        if _keeps(module, sizes):  # it may read more of it later
            raise NeedsData
        return module

    def _built_from_data(self, data: Any, keywords: dict[str, Any]) -> nn.Module:
        """Build the module, and refuse one that changes the data or can't be called on it."""
        attributes = data.to_dict()  # held, so that no other tensor gets one of their ids
        before = _versions(attributes)
        module = self._make_module([data], keywords)
        after = _versions(data.to_dict())
        changed = [key for key in after if before.get(key) != after[key]]
        if changed:
            raise ValueError(
                f"{self.maker.name} changes data.{changed[0]} as it is built, and forward would "
                "not see that: keep the result on the module, or make the change in forward"
            )
        if not _needs_only(module.forward, 1):
            raise ValueError(
                f"a whole network is called as network(data), but {type(module).__name__}.forward "
                f"takes {inspect.signature(module.forward)}: give a subclass with "
                "def forward(self, data): return super().forward(data.x, data.edge_index)"
            )
        return module

    def _make_module(self, values: Sequence[Any], keywords: dict[str, Any]) -> nn.Module:
        module = self.maker.call(values, keywords)
        if not isinstance(module, nn.Module):
            raise ValueError(
                f"a whole network must be a torch module, and {self.maker.name} returned a "
                f"{type(module).__name__}"
            )
        return module

    def facts(self, blueprint: Blueprint, network: Trainable) -> NetworkFacts:
        assert isinstance(network, WholeNetwork)
        options = ", ".join(
            f"{keyword}={value if isinstance(value, bool | int | float | str) else '…'}"
            for keyword, value in self._keywords(blueprint).items()
        )
        name = f"{network.name}({options})" if options else network.name
        stages = [f"{name} as it is written{network.hooks_in_words}"]
        stages.append(network.readout.description)
        if blueprint.layout.target == "numbers":
            stages.append("it learns the standardised target")
        return NetworkFacts("; ".join(filter(None, stages)), "whole")

    def notes(self, blueprint: Blueprint, network: Trainable) -> list[Note]:
        notes = [Note("not_verified", "not verified: a whole network has no S to check it against")]
        if blueprint.layout.encodings_apart and isinstance(self.maker, DataMaker):
            text = "its x holds categories, so it has the encoding only if it reads data.pe"
            notes.append(Note("encoding_apart", text))
        return notes

    def uses_edges(self, network: Trainable) -> bool:
        return True

    def unused(self, blueprint: Blueprint, network: Trainable | None = None) -> dict[str, str]:
        assert isinstance(network, WholeNetwork)
        unused_keys = {*recipes.keys_in("network", "layer", "data")} - APPLIED_OUTSIDE
        no_option = "it is a whole network, and has no option of that name"
        reasons = dict.fromkeys(unused_keys, no_option)
        reasons |= blueprint.task.unused | blueprint.recipe.unused()
        reasons["decay_on"] = "in a whole network, every parameter decays"
        for key, word in self._size_options.items():
            reasons[key] = f"its option {word} stands for it"
        if network.readout.reads_width:  # on links, the width sets the number of outputs
            del reasons["width"]
        if network.own_optimiser is not None:
            keys = (*OPTIMISER_SETTINGS, *SCHEDULE_SETTINGS)
            reasons |= dict.fromkeys(keys, "its own optimiser doesn't read it")
            reasons = {k: why for k, why in reasons.items() if k not in network.optimiser_reads}
        return reasons

    def own_settings(self, blueprint: Blueprint) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, self.maker.plain_settings(self._keywords(blueprint))


def _keeps(module: nn.Module, data: object) -> bool:
    """Say whether the module, or any part of it, has stored this object as an attribute."""
    return any(value is data for part in module.modules() for value in vars(part).values())


def _versions(attributes: Mapping[str, Any]) -> dict[str, tuple[int, int]]:
    """Return each attribute's id and version, which change if it is replaced or written to."""
    return {key: (id(value), getattr(value, "_version", 0)) for key, value in attributes.items()}
