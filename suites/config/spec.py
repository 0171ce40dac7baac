"""A trial as plain data."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from suites import VERSION
from suites.config.recipes import Recipe
from suites.core.identity import digest

# A user's file runs from its stored text, as a package whose name begins so.
STORED_PACKAGE = "thetasx_user_"


class Code(NamedTuple):
    """What a model is built of. For a user's file, `source` is its text and `folder` its place,
    and `modules` has the text of what it imports from there, by path."""

    layer: str
    source: str = ""
    modules: dict[str, str] = {}
    folder: str = ""


@dataclass(frozen=True)
class Spec:
    """All that affects a trial's result.

    `model` names the row. `data` is the data set's fingerprint, `recipe` the label of `settings`
    and `options` the keywords of the layer's constructor. A control's graph is drawn from `draw`
    and the seed. Without `test`, the test rows are never scored. `skip` says why the trial can't
    run. `version` and `folder` are for the record, and are no part of the id.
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
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    modules: dict[str, str] = field(default_factory=dict, hash=False)
    folder: str = ""
    draw: int = 0

    @property
    def code(self) -> Code:
        return Code(self.layer, self.source, self.modules, self.folder)

    def plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Spec:
        return cls(**{**plain, "settings": Recipe(**plain["settings"])})

    @cached_property
    def trial_id(self) -> str:
        """A hash of the spec. A record has this id, unless an outdated record had taken it."""
        hashed = {k: v for k, v in self.plain().items() if k not in ("folder", "version")}
        return digest(hashed)[:16]
