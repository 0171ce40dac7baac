"""A row of a table, which holds one model's trials."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from suites.config.spec import Spec
from suites.reporting.statistics import Estimate, Sample, Scores
from suites.store.records import NetworkFacts, Record

# The rows whose name alone would mislead, by (model, layer).
LABELS = {("fc", "linear"): "fc (per-vertex MLP)", ("head", "linear"): "head (linear alone)"}
# A trial had not converged if the last quarter of its epochs made over this share of its progress.
LATE_PROGRESS = 0.1


@dataclass(frozen=True, eq=False)
class ResultRow:
    """One model's trials. `point_label` is its point of a sweep, such as "width=16".

    Scores are as they are shown, so a share is in percent, and a diverged trial has one too: see
    `scoring`. The `sample` needs stored predictions. A row with `points` is made of the trials of
    other rows: for each split, it has the point of a sweep that was chosen there.
    """

    model: str
    point_label: str
    control: str
    records: list[Record]
    scores: Scores
    estimate: Estimate | None
    sample: Sample | None = None
    points: dict[int, ResultRow] = field(default_factory=dict)

    # What was trained

    @property
    def spec(self) -> Spec:
        return self.records[0].spec

    @cached_property
    def network(self) -> NetworkFacts:
        """The facts of its first trial that trained a network."""
        trained = (record for record in self.records if record.metrics)
        return next(trained, self.records[0]).network

    @property
    def description(self) -> str:
        """The network that was trained. A search may have given each split another."""
        descriptions = dict.fromkeys(record.network.description for record in self.records)
        return "; or, on another split, ".join(filter(None, descriptions))

    @property
    def is_network(self) -> bool:
        """Whether it was trained for some epochs. An estimator is solved at once."""
        return any("epochs" in record.metrics for record in self.records)

    @property
    def is_estimator(self) -> bool:
        return self.network.kind == "estimator"

    @property
    def is_module(self) -> bool:
        """Whether it aggregates as PyG does, so that its step compares with PyG's and not ours."""
        return self.network.runs_own_code and not self._has_note("accelerated")

    def _has_note(self, code: str) -> bool:
        return any(record.has_note(code) for record in self.records)

    @property
    def is_on_pyg(self) -> bool:
        """Whether it was trained under `--implementation pyg`."""
        return self.spec.implementation == "pyg"

    @property
    def is_on_our_kernels(self) -> bool:
        """Whether its whole step ran on our kernels, and none of it on PyG's message passing."""
        return not (self.is_module or self.is_on_pyg)

    def setting(self, key: str) -> str:
        """Write a setting's value. If each split tuned its own, it is a range or a list."""

        def spelled(value: Any) -> str:
            return f"{value:.3g}" if isinstance(value, float) else str(value)

        values = dict.fromkeys(each.settings[key] for each in self.records if key in each.settings)
        if values and all(type(value) in (int, float) for value in values):
            return " to ".join(dict.fromkeys([spelled(min(values)), spelled(max(values))]))
        return ", ".join(map(spelled, values))

    # Its names

    @property
    def name(self) -> str:
        """The model's name, qualified where it would claim the score for another network."""
        if self.network.wrapped:
            return f"{self.model} (as a layer)"
        return LABELS.get((self.model, self.spec.layer), self.model)

    @property
    def key(self) -> str:
        """The row's name as a user would type it."""
        return " ".join(filter(None, [self.model, self.point_label, self.control]))

    @property
    def label(self) -> str:
        """The row's name in a table, with its point of a sweep and its control."""
        if self.points:
            return f"{self.name} (chosen per split)"
        name = f"{self.name} {self.point_label}" if self.point_label else self.name
        if self.control and not self.model.endswith(f"-{self.control}"):
            return f"{name}, {self.control}"
        return name

    # What became of its trials

    @cached_property
    def finished(self) -> list[Record]:
        return [record for record in self.records if record.status == "ok"]

    @cached_property
    def lost(self) -> list[Record]:
        """The trials that failed, diverged or were skipped."""
        return [record for record in self.records if record.status != "ok"]

    def count(self, status: str) -> int:
        """Return the number of its trials that have this status."""
        return sum(record.status == status for record in self.records)

    @cached_property
    def left_out(self) -> int:
        """The number of lost trials for which no score stands in."""
        return sum((record.spec.split, record.spec.seed) not in self.scores for record in self.lost)

    @property
    def lost_label(self) -> str:
        """What a score is marked with if trials were lost, such as "1 of 4 failed"."""
        counts = collections.Counter(record.status for record in self.lost)
        return ", ".join(f"{n} of {len(self.records)} {status}" for status, n in counts.items())

    def marked(self, text: str) -> str:
        """Return the text, followed by the `lost_label` in brackets if trials were lost."""
        return f"{text} ({self.lost_label})" if self.lost else text

    @property
    def can_lead(self) -> bool:
        """Whether its mean is fair to the others. Trials that failed may have been the worst."""
        return bool(self.estimate and self.finished) and not self.left_out

    @property
    def testable(self) -> bool:
        return self.can_lead and self.sample is not None

    @cached_property
    def converged(self) -> bool:
        """Whether at most half of its trials were still improving when their epochs ran out."""
        return 2 * sum(map(_still_improving, self.finished)) <= len(self.finished)

    # What was measured

    @property
    def mean(self) -> float:
        return self.estimate.mean if self.estimate else np.nan

    def values(self, metric: str) -> list[float]:
        return [record.metrics[metric] for record in self.records if metric in record.metrics]

    def median(self, metric: str) -> float | None:
        values = self.values(metric)
        return float(np.median(values)) if values else None

    def curve(self, name: str) -> np.ndarray:
        """Average the finished trials' curves until the first stops: later epochs are biased."""
        curves = [record.curves[name] for record in self.finished if name in record.curves]
        if not curves:
            return np.empty(0)
        epochs = min(map(len, curves))
        return np.array([curve[:epochs] for curve in curves], float).mean(0)

    def step_times(self) -> dict[bool, float]:
        """Return the median step by whether it was captured, with the captured one first."""
        times = collections.defaultdict(list)
        for record in self.records:
            if "step_ms" in record.metrics:
                times[record.captured].append(record.metrics["step_ms"])
        return {
            captured: float(np.median(times[captured])) for captured in sorted(times, reverse=True)
        }

    def step(self) -> float | None:
        """Return the median of the captured steps or, if there are none, of the eager ones."""
        return next(iter(self.step_times().values()), None)

    def pyg_step(self) -> float | None:
        """Return the median step with no kernel of ours, which for a plain module is its own."""
        is_plain = self.is_module and not self._has_note("partly_accelerated")
        eager = self.step_times().get(False) if is_plain else None
        return self.median("pyg_step_ms") or eager

    def shared_hardware(self, metric: str) -> bool:
        """Say whether any such time was taken while other work ran on the machine."""
        return any(record.shared_hardware and metric in record.metrics for record in self.records)


def _still_improving(record: Record) -> bool:
    """Judge by the validation loss or, where there are no validation rows, by the training loss."""
    curve = record.curves.get("validation_loss") or record.curves.get("train_loss") or []
    losses, epochs = np.array(curve, float), len(curve)
    if epochs < record.spec.settings.training.epochs:  # it was stopped early, or takes no steps
        return False
    if losses.argmin() + 1 < 0.9 * epochs:
        return False
    if epochs == 1:
        return True
    lowest, lowest_before = losses.min(), losses[: 3 * epochs // 4].min()
    return bool(lowest_before - lowest > LATE_PROGRESS * (losses[0] - lowest))
