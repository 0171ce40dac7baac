"""A manifest: what one command asked for, and what a report needs beside its trials' records."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from suites.config.spec import Spec
from suites.core.notes import Note

# A row's metrics on each split.
SplitScores = Sequence[Mapping[str, float]]


class Origin(NamedTuple):
    """Where a row's settings came from, and whether this command searched for them."""

    text: str = ""
    searched: bool = False


class Published(NamedTuple):
    score: float
    source: str


@dataclass(frozen=True)
class DatasetSummary:
    """What is known of a data set before any trial.

    `qualifier` stands beside its name where that doesn't say what is predicted, as "links" does.
    `metrics` are those of its table, with the ranking one first. `trivial` has the rows that need
    no training, and `constant_row` names the one that ignores its input. `published` is by model,
    and `origins` by the label of the recipe and then by model. A `grouped` data set has its scored
    rows in units, which are stored in units/.

    `shared_settings` are the values that the command gave every row, with its budget and its
    search, or None if they are not known. `row_settings` are those for single rows, and `ranges`
    what was searched, both by model. `statistics` are the data's sizes.
    """

    qualifier: str = ""
    about: str = ""
    metrics: list[str] = field(default_factory=lambda: ["accuracy"])
    trivial: dict[str, SplitScores] = field(default_factory=dict)
    constant_row: str = ""
    published: dict[str, list[Published]] = field(default_factory=dict)
    origins: dict[str, dict[str, Origin]] = field(default_factory=dict)
    grouped: bool = False
    fingerprint: str = ""
    shared_settings: dict[str, list[Any]] | None = None
    row_settings: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    ranges: dict[str, dict[str, Any]] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)

    @property
    def constant(self) -> SplitScores:
        """The constant predictor's metrics, which a diverged trial counts as."""
        return self.trivial.get(self.constant_row, [])

    def sweeps(self, specs: Iterable[Spec]) -> dict[str, list[Any]]:
        """Return the lists among the `shared_settings` that these trials are points of."""
        shared = self.shared_settings or {}
        swept = {key for spec in specs for key in spec.point}
        return {key: values for key, values in shared.items() if len(values) > 1 and key in swept}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> DatasetSummary:
        published = {
            model: [Published(*figure) for figure in figures]
            for model, figures in plain["published"].items()
        }
        origins = {
            recipe: {model: Origin(*origin) for model, origin in by_model.items()}
            for recipe, by_model in plain["origins"].items()
        }
        return cls(**{**plain, "published": published, "origins": origins})


@dataclass(frozen=True)
class Manifest:
    """What one command asked for. `command` ran in `directory`, and `trials` has its trials' ids.

    `config` is the text of an experiment file that does the same, if one can. `searched` names the
    settings that a search or tuning chose. `against` is the model that the others are tested
    against, and `experiment` is MLflow's, if the user named it. `assessed` has what `assess` found
    of its model apart from the trials.

    A command with several `parts` has a manifest for each `part`, and all have its time `started`.
    """

    suite: str
    command: str
    trials: list[str]
    notes: list[Note] = field(default_factory=list)
    datasets: dict[str, DatasetSummary] = field(default_factory=dict)
    searched: list[str] = field(default_factory=list)
    against: str = ""
    assessed: dict[str, Any] = field(default_factory=dict)
    tracking_uri: str = ""
    experiment: str = ""
    directory: str = ""
    config: str = ""
    started: float = 0.0
    part: int = 0
    parts: int = 1

    @property
    def rerun_line(self) -> str:
        """The command, as a shell can run it from any folder."""
        if not self.directory:
            return self.command
        return f"cd {shlex.quote(self.directory)} && {self.command}"

    def summary_of(self, dataset: str) -> DatasetSummary:
        return self.datasets.get(dataset, DatasetSummary())

    def joined(self, other: Manifest) -> Manifest:
        """Return it with the trials and data sets of the other too."""
        return replace(
            self,
            trials=self.trials + other.trials,
            notes=self.notes + other.notes,
            datasets=self.datasets | other.datasets,
            searched=self.searched + other.searched,
        )

    def plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Manifest:
        notes = [Note(**note) for note in plain["notes"]]
        datasets = {
            name: DatasetSummary.from_plain(summary) for name, summary in plain["datasets"].items()
        }
        return cls(**{**plain, "notes": notes, "datasets": datasets})
