"""A trial as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

from suites import VERSION
from suites.config.recipes import OPTION, Recipe
from suites.core.identity import digest

# A user's file runs from its stored text, as a package whose name begins so.
STORED_PACKAGE = "thetasx_user_"


def label_of(values: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in values.items())


class Code(NamedTuple):
    """What a model is built of.

    For a user's file, `source` is its text and `folder` its place, and `modules` has the text of
    what it imports from there, by path.
    """

    layer: str
    source: str = ""
    modules: dict[str, str] = {}
    folder: str = ""


@dataclass(frozen=True)
class Spec:
    """All that affects a trial's result.

    `model` names the row, and `data` is the data set's fingerprint. `recipe` names the recipe that
    `settings` began as, and `point` has the values that a sweep gave it. `condition` has those of
    the `CONDITIONS` that are swept or are not the default, and `point` lacks them. `options` are
    the keywords of the model's constructor. `metric` names the one that ranks.

    A control's graph is drawn from `draw` and the seed. Without `test`, the test rows are never
    scored. `version` and `folder` are for the record, and are no part of the id.
    """

    dataset: str
    data: str
    model: str
    layer: str
    recipe: str
    settings: Recipe
    point: dict[str, Any] = field(default_factory=dict, hash=False)
    condition: dict[str, Any] = field(default_factory=dict, hash=False)
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    metric: str = ""
    control: str = ""
    implementation: str = "unified"
    split: int = 0
    seed: int = 0
    draw: int = 0
    test: bool = True
    device: str = "cpu"
    threads: int = 1
    skip_reason: str = ""
    source: str = ""
    modules: dict[str, str] = field(default_factory=dict, hash=False)
    folder: str = ""
    version: str = VERSION

    @property
    def code(self) -> Code:
        return Code(self.layer, self.source, self.modules, self.folder)

    @property
    def point_label(self) -> str:
        """The point of the sweep as text, such as "width=16 depth=2"."""
        return label_of(self.point)

    @property
    def recipe_label(self) -> str:
        """The recipe with its condition and its point, such as "matched width=16"."""
        return f"{self.recipe} {label_of(self.condition | self.point)}".strip()

    @property
    def problem(self) -> str:
        """The data set with its condition, such as "cora label_rate=0.5"."""
        return f"{self.dataset} {label_of(self.condition)}".strip()

    @property
    def scored_rows(self) -> str:
        """A fingerprint of the rows that are held out. Hard negatives are other rows."""
        negatives = self.settings.data.negatives
        return self.data if negatives == "random" else digest([self.data, negatives])

    @property
    def row_label(self) -> str:
        """The model with its point, such as "gcn width=16"."""
        return f"{self.model} {self.point_label}".strip()

    def changed(self, values: Mapping[str, Any]) -> Spec:
        """Return it with these settings, and with the options that are given as `layer.NAME`."""
        settings, options = {}, dict(self.options)
        for key, value in values.items():
            if key.startswith(OPTION):
                options[key.removeprefix(OPTION)] = value
            else:
                settings[key] = value
        return replace(self, settings=self.settings.changed(settings), options=options)

    def architecture(self) -> Spec:
        """Return what trials share if they differ only in seed, rate, weight decay and dropout."""
        blank = self.changed({"rate": 1, "weight_decay": 0, "dropout": 0})
        return replace(blank, recipe="", point={}, seed=0)

    def plain(self) -> dict[str, Any]:
        values = {member.name: getattr(self, member.name) for member in fields(self)}
        return values | {"settings": self.settings.flat()}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Spec:
        return cls(**{**plain, "settings": Recipe.of(**plain["settings"])})

    @cached_property
    def trial_id(self) -> str:
        """A hash of the spec. A record has this id, unless an outdated record had taken it."""
        hashed = self.plain()
        del hashed["folder"], hashed["version"]
        return digest(hashed)[:16]
