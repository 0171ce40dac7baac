"""A trial as plain data."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from suites import VERSION
from suites.core import identity
from suites.core.recipes import Recipe


@dataclass(frozen=True)
class Spec:
    """All that affects a trial's result.

    `model` names the row, and `layer` what it is built of. `source` is the text of a user's
    layer file, `data` the data set's fingerprint, and `recipe` the label of `settings`. Without
    `test`, the test rows are never scored. `skip` says why the trial can't run. `version`
    is for the record, and is no part of the id.
    """

    dataset: str
    data: str
    model: str
    layer: str
    recipe: str
    settings: Recipe
    source: str = ""
    control: str = ""
    implementation: str = "unified"
    split: int = 0
    seed: int = 0
    test: bool = True
    device: str = "cpu"
    threads: int = 1
    version: str = VERSION
    skip: str = ""

    def plain(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Spec:
        return cls(**{**plain, "settings": Recipe(**plain["settings"])})

    @cached_property
    def trial_id(self) -> str:
        return identity.digest(identity.lasting(self) | {"version": identity.VERSION})[:16]
