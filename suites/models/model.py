"""A model: what a row of a table trains. It builds a network for a task, and describes it."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from suites.config import recipes
from suites.config.recipes import FOR_LAYER, OPTION, Recipe
from suites.config.spaces import Range
from suites.core.notes import Note
from suites.networks.batch import Layout
from suites.networks.constructors import Constructor
from suites.networks.makers import Maker
from suites.networks.parts import Trainable
from suites.store.records import NetworkFacts
from suites.tasks.task import Feed, Task

if TYPE_CHECKING:
    from torch_geometric.data import Data


class Blueprint(NamedTuple):
    """All that a network is built from.

    `training_data` returns what a whole network may look at as it is built. It is None where only
    the sizes are at hand.
    """

    task: type[Task]
    recipe: Recipe
    layout: Layout
    seed: int = 0
    implementation: str = "unified"
    device: str = "cpu"
    training_data: Callable[[], Data] | None = None


class NeedsData(ValueError):
    """This network can't be built from the sizes alone."""


class Model(abc.ABC):
    """What a row of a table trains: a `LayerModel`, a `WholeModel` or an `Estimator`."""

    # Whether it is trained by gradient steps from a seeded start. Any other is solved at once.
    stepped: ClassVar[bool] = True
    is_whole: ClassVar[bool] = False
    # Whether its stored weights hold a pickle, which can run any code as it loads.
    is_pickled: ClassVar[bool] = False

    @property
    def is_seeded(self) -> bool:
        """Whether its result depends on the seed."""
        return self.stepped

    @property
    def maker(self) -> Maker | None:
        """The class or function that takes its options."""
        return None

    @property
    def option_names(self) -> list[str] | None:
        """The options that can be set, or None where `**kwargs` leaves that open."""
        return self.maker.choices if self.maker else []

    @property
    def layer(self) -> Constructor | None:
        """The layer that it is built around."""
        return None

    @property
    def verified(self) -> bool:
        """Whether its layers are checked against their dense S."""
        return bool(self.layer and self.layer.verified)

    def feed(self, implementation: str) -> Feed:
        """Return the form in which its network is given each batch."""
        return "sparse"

    # Planning

    def key_for(self, key: str, is_its_own: bool) -> str:
        """Return what a user's key sets: that setting, or an option as `layer.NAME`.

        `is_its_own` says whether the key was given for this model alone.
        """
        is_required = is_its_own and self.maker is not None and self.maker.requires(key)
        return OPTION + key if is_required and FOR_LAYER.get(key) != key else key

    def search_ranges(self, usual: Mapping[str, Range]) -> dict[str, Range]:
        """Return the ranges to search, from those that are usual for the task."""
        return {}

    def size_key(self, recipe: Recipe) -> tuple[str, int]:
        """Return the key that `--budget` sets, and the number whose multiples it may take."""
        raise NotImplementedError

    # Building

    @abc.abstractmethod
    def build(self, blueprint: Blueprint) -> Trainable:
        """Return the untrained network, on the blueprint's device."""

    def implemented(self, network: Trainable, implementation: str) -> Trainable:
        """Return the network that trains under `--implementation`."""
        return network

    # Describing

    @abc.abstractmethod
    def facts(self, blueprint: Blueprint, network: Trainable) -> NetworkFacts: ...

    def notes(self, blueprint: Blueprint, network: Trainable) -> list[Note]:
        """Return what a reader of its scores should know of it."""
        return []

    def uses_edges(self, network: Trainable) -> bool:
        """Say whether the controls, which change the graph, could change its scores."""
        return False

    @abc.abstractmethod
    def unused(self, blueprint: Blueprint, network: Trainable | None = None) -> dict[str, str]:
        """Return the settings and options that do nothing, each with the reason."""

    def own_settings(self, blueprint: Blueprint) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the settings for which it has defaults of its own, and its options."""
        return {}, {}

    def settings(self, blueprint: Blueprint, network: Trainable | None = None) -> dict[str, Any]:
        """Return the settings and options that take effect, as plain data."""
        defaults, options = self.own_settings(blueprint)
        unused = self.unused(blueprint, network)
        values = {
            key: value
            for key, value in (blueprint.recipe.flat() | defaults).items()
            if key not in unused and value not in (None, "")
        }
        values |= {recipes.shown_option(keyword): value for keyword, value in options.items()}
        return {
            key: value if isinstance(value, bool | int | float | str) else repr(value)
            for key, value in values.items()
        }
