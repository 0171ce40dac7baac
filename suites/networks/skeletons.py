"""A skeleton: the network that a recipe puts around a layer, and the settings that it uses."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import nn

from suites.config import recipes
from suites.config.recipes import FOR_LAYER, OPTION, TRANSFORMS, Recipe
from suites.networks.batch import Layout
from suites.networks.constructors import HIDDEN, Constructor
from suites.networks.parts import Head, Network, placed
from suites.networks.pyg_layers import ARC_SIZES, PyGLayer
from suites.networks.readouts import InUnits
from suites.runtime.faults import Unsuited
from unified import Layer

# One tensor may have at most this many parameters.
MAX_PARAMETERS = 1 << 29
# This is the limit of the depth, and of a layer's hops or terms.
MAX_STEPS = 10_000


class Parts(NamedTuple):
    encoder: list[nn.Module]
    body: list[nn.Module]
    head: list[nn.Module]


class Skeleton(abc.ABC):
    """The network around a layer.

    A subclass builds the parts, describes them, and says which settings they read.
    """

    # The axis of the input on which the vertices lie.
    vertex_axis = 0

    def __init__(self, layer: Constructor, recipe: Recipe, layout: Layout) -> None:
        self.layer, self.recipe, self.layout = layer, recipe, layout
        self.settings = recipe.network

    @abc.abstractmethod
    def parts(self, seed: int) -> Parts:
        """Build the parts. Weights come from torch's generator, and `seed` settles a coarsening."""

    @abc.abstractmethod
    def used(self) -> set[str]:
        """Return the settings of the network and of the data that `parts` reads."""

    @property
    @abc.abstractmethod
    def outline(self) -> str:
        """A few words that complete the sentence "the network is …"."""

    @property
    @abc.abstractmethod
    def description(self) -> str:
        """The whole network, in words."""

    @property
    def has_layers(self) -> bool:
        return self.settings.depth > 0

    @property
    def has_own_bias(self) -> bool:
        """Whether `bias` also goes to parts other than the layers that are compared."""
        return False

    @property
    def has_skips(self) -> bool:
        return False

    @property
    def is_tied(self) -> bool:
        """Whether its parameters belong to the graph that it was built for."""
        return self.layer.flat or self.layer.takes("graph")

    @property
    def offered(self) -> dict[str, Any]:
        """The keywords for a layer's constructor, of which it gets those that it takes."""
        layout = self.layout
        sizes = self.layer.sizes(self.settings.width, layout.arc_features, layout.arc_types)
        return self.recipe.layer.keywords() | sizes

    def build(self, seed: int = 0) -> Network:
        self._require_few_enough_steps()
        with bounded_parameters():
            encoder, body, head = self.parts(seed)
        if self.layout.target == "numbers":
            head.append(InUnits(self.layout.outputs))
        network = Network(*encoder, *body, *head)
        network.encoder, network.vertex_axis = len(encoder), self.vertex_axis
        self._choose_form_of_arc_categories(network)
        if self.settings.start != "glorot":
            _start_normal(network, quiet=self.settings.start == "quiet")
        return network

    def _require_few_enough_steps(self) -> None:
        sizes = {"depth": 0 if self.settings.stages else self.settings.depth}
        sizes |= self.layer.given(self.recipe.layer.keywords())
        sizes["head_layers"] = self.settings.head_layers
        for key in ("depth", "hops", "terms", "head_layers"):
            if isinstance(sizes.get(key), int) and sizes[key] > MAX_STEPS:
                raise Unsuited(f"{key} is {sizes[key]:,}, and the limit is {MAX_STEPS:,}")

    def _choose_form_of_arc_categories(self, network: Network) -> None:
        """Decide whether the layers get the arcs' categories one-hot or as codes.

        A module that isn't told the number of features expects the data's own columns of codes.
        """
        if self.layer.verified or any(map(self.layer.takes, ARC_SIZES)):
            network.arc_categories = self.layout.arc_categories
            return
        for part in placed(network):
            if isinstance(part, PyGLayer):
                part.gets_codes = bool(self.layout.arc_categories)

    def unused(self) -> dict[str, str]:
        """Return the settings and options that change nothing here, each with the reason."""
        used = self.used() | set(TRANSFORMS)
        unused_keys = [key for key in recipes.keys_in("network", "data") if key not in used]
        reasons = dict.fromkeys(unused_keys, f"the network is {self.outline}")
        for key, keyword in FOR_LAYER.items():
            if not self.has_layers:
                reasons[key] = "the network has no such layer"
            elif not self.layer.takes(keyword):
                reasons[key] = "the layer has no such option"
            elif keyword in self.layer.options:
                reasons[key] = f"the layer's own option {keyword} replaces it"
        if not self.has_layers:
            options = (OPTION + keyword for keyword in self.layer.options)
            reasons |= dict.fromkeys(options, "the network has no such layer")
        if self.has_own_bias:
            reasons.pop("bias", None)
        return reasons

    def layer_settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the layer's settings by key and its options by keyword, with its own defaults.

        A built-in layer's default stands as the value of the setting. Another layer's is one of its
        options, and the setting is then None.
        """
        layer, chosen = self.layer, self.recipe.layer.keywords()
        own_defaults = {
            key: layer.keywords[keyword]
            for key, keyword in FOR_LAYER.items()
            if layer.takes(keyword) and chosen[keyword] is None
        }
        if layer.built_in:
            return own_defaults, dict(layer.options) if self.has_layers else {}
        options = {
            keyword: value
            for keyword, value in layer.plain_settings(layer.options).items()
            if chosen.get(keyword) is None or keyword in layer.options
        }
        if layer.follows_width:
            options[HIDDEN] = self.settings.width
        return dict.fromkeys(own_defaults), options if self.has_layers else {}


@contextlib.contextmanager
def bounded_parameters() -> Iterator[None]:
    """Refuse a huge parameter as it is registered, which is before it takes any memory."""

    def refuse(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        if not nn.parameter.is_lazy(parameter) and parameter.numel() > MAX_PARAMETERS:
            size = f"{parameter.numel():,} parameters in one tensor"
            raise Unsuited(f"it would have {size}, and the limit is {MAX_PARAMETERS:,}")

    with nn.modules.module.register_module_parameter_registration_hook(refuse):
        yield


def _start_normal(module: nn.Module, quiet: bool) -> None:
    """Draw the first weights as Defferrard et al. do, from a truncated normal distribution.

    That would drown very small inputs, so `quiet` shrinks the head and zeroes the other biases.
    """
    if isinstance(module, PyGLayer):
        return
    if isinstance(module, Layer | nn.Linear):
        is_head = isinstance(module, Head)
        spread = 0.001 if quiet and is_head else 0.1
        nn.init.trunc_normal_(module.weight, std=spread, a=-2 * spread, b=2 * spread)
        if module.bias is not None:
            nn.init.constant_(module.bias, 0.0 if quiet and not is_head else 0.1)
    for child in module.children():
        _start_normal(child, quiet)
