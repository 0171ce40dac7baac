"""What all models without a network share."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from suites.config.recipes import CONDITIONS, OPTION, SETTINGS
from suites.data.dataset import Dataset
from suites.models.model import Blueprint, Model
from suites.networks.parts import Trainable

# A share is kept so far from 0 that its logarithm is finite.
LEAST_SHARE = 1e-6
# All other settings are for networks alone.
READ_BY_ESTIMATORS = frozenset({"refit", "raw_features", "encoding", "encoding_size", *CONDITIONS})


class Fitting(NamedTuple):
    """What an estimator is fitted to. The `validation` rows may only tell it when to stop."""

    data: Dataset
    train: np.ndarray
    validation: np.ndarray
    seed: int
    threads: int


@dataclass(frozen=True)
class Estimator(Model):
    """A model that is fitted at once, with the `options` that the user set."""

    options: Mapping[str, Any] = field(default_factory=dict)
    stepped = False

    @abc.abstractmethod
    def solve(self, network: Trainable, fitting: Fitting) -> int | None:
        """Fit what `build` returned, and count the numbers that it has learned, if it can."""

    def key_for(self, key: str, is_its_own: bool) -> str:
        return OPTION + key if is_its_own and key in (self.option_names or ()) else key

    def settings_read(self, blueprint: Blueprint) -> set[str]:
        return set(READ_BY_ESTIMATORS)

    def unused(self, blueprint: Blueprint, network: Trainable | None = None) -> dict[str, str]:
        reasons = {
            key: "it can't use that here" if key in READ_BY_ESTIMATORS else "it is not a network"
            for key in SETTINGS.keys() - self.settings_read(blueprint)
        }
        return blueprint.task.unused | blueprint.recipe.data.unused() | reasons

    def own_settings(self, blueprint: Blueprint) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, dict(self.options)


def logits(shares: np.ndarray) -> np.ndarray:
    """Return the log-odds of these probabilities."""
    return np.asarray(np.log(shares + LEAST_SHARE) - np.log(1 - shares + LEAST_SHARE))
