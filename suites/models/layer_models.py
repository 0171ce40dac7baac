"""A layer in the network that its task and recipe put around it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from suites.config.recipes import FOR_LAYER, OPTION, Recipe
from suites.config.spaces import Range
from suites.core.notes import Note
from suites.models.model import Blueprint, Model, NeedsData
from suites.networks import parts, twins
from suites.networks.blocks import TreePool
from suites.networks.constructors import Constructor
from suites.networks.parts import Trainable
from suites.networks.pyg_layers import ModuleConstructor, PyGLayer, passes_messages
from suites.networks.skeletons import Skeleton
from suites.runtime.faults import Unsuited
from suites.store.records import NetworkFacts
from suites.tasks.task import Feed

SETTING_OF_KEYWORD = {keyword: key for key, keyword in FOR_LAYER.items()}


@dataclass(frozen=True)
class LayerModel(Model):
    """A layer, ours or PyG's, in the skeleton that its task chooses."""

    constructor: Constructor

    @property
    def maker(self) -> Constructor:
        return self.constructor

    @property
    def layer(self) -> Constructor:
        return self.constructor

    def feed(self, implementation: str) -> Feed:
        return "sparse" if implementation == "unified" else "dense"

    def search_ranges(self, usual: Mapping[str, Range]) -> dict[str, Range]:
        declared = self.layer.search_ranges.items()
        own = {SETTING_OF_KEYWORD.get(word, OPTION + word): span for word, span in declared}
        return {"block": ["classic"], **usual, **own}

    def size_key(self, recipe: Recipe) -> tuple[str, int]:
        stages = recipe.network.stages
        if stages:
            raise Unsuited(f"--budget sets a width, and {stages} fixes its own")
        if not self.layer.has_heads:
            return "width", 1
        return "width", self.layer.options.get("heads", recipe.layer.heads) or 1

    def skeleton(self, blueprint: Blueprint) -> Skeleton:
        return blueprint.task.skeleton(self.layer, blueprint.recipe, blueprint.layout)

    def build(self, blueprint: Blueprint) -> Trainable:
        if blueprint.training_data is None and self.skeleton(blueprint).is_tied:
            raise NeedsData
        return self.skeleton(blueprint).build(blueprint.seed).to(blueprint.device)

    def implemented(self, network: Trainable, implementation: str) -> Trainable:
        return twins.in_pyg(network) if implementation == "pyg" else network

    def facts(self, blueprint: Blueprint, network: Trainable) -> NetworkFacts:
        skeleton = self.skeleton(blueprint)
        modules = [part.module for part in parts.placed(network) if isinstance(part, PyGLayer)]
        # An encoding or a pool is made from the graph, and an image's filters know its grid.
        is_encoded = bool(blueprint.layout.encodings)
        pools = any(isinstance(part, TreePool) for part in network.modules())
        on_grid = skeleton.has_layers and skeleton.layer.takes("shape")
        return NetworkFacts(
            description=skeleton.description,
            kind="layer" if self.verified else "outside" if self.layer.built_in else "module",
            wrapped=not all(passes_messages(type(module)) for module in modules),
            edgeless=not (self.uses_edges(network) or pools or on_grid or is_encoded),
            blurs=skeleton.layer.blurs and skeleton.has_layers and not skeleton.has_skips,
        )

    def notes(self, blueprint: Blueprint, network: Trainable) -> list[Note]:
        layer = self.layer
        if isinstance(layer, ModuleConstructor) and layer.built_in:
            text = f"outside the formalism, for {layer.why_outside}: it trains as PyG's module"
            return [Note("outside_formalism", text)]
        if not layer.verified:
            text = "not verified: it is no unified.Layer, so there is no S to check it against"
            return [Note("not_verified", text)]
        return []

    def uses_edges(self, network: Trainable) -> bool:
        return any(part.uses_edges for part in parts.placed(network))

    def unused(self, blueprint: Blueprint, network: Trainable | None = None) -> dict[str, str]:
        reasons = blueprint.task.unused | blueprint.recipe.unused()
        if blueprint.implementation == "pyg" and self.verified:
            reasons["feature_dropout"] = "PyG's layer has none"
        for_whole = dict.fromkeys(("whole", "width_option"), "it is for a whole network")
        return reasons | self.skeleton(blueprint).unused() | for_whole

    def own_settings(self, blueprint: Blueprint) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.skeleton(blueprint).layer_settings()
