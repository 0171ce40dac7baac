"""A row of a table: one model's trials."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from suites.config.spec import Spec
from suites.reporting.statistics import Estimate, Sample, Scores
from suites.store.records import NetworkFacts, Record

# Rows whose name alone would mislead, by (model, layer).
LABELS = {("fc", "linear"): "fc (per-vertex MLP)", ("head", "linear"): "head (linear alone)"}
# A trial had not converged if the last quarter of its epochs made over this share of its progress.
LATE_PROGRESS = 0.1


@dataclass(frozen=True, eq=False)
class ResultRow:
    """One model's trials. `swept` is its part of a sweep, such as "width=16".

    Scores are as they are shown, so a share is in percent, and a diverged trial has one too: see
    `scoring`. The `sample` needs stored predictions. A row with `points` is made of the trials of
    other rows: for each split, it has the point of a sweep that was chosen there.
    """

    model: str
    swept: str
    control: str
    records: list[Record]
    scores: Scores
    estimate: Estimate | None
    sample: Sample | None = None
    points: dict[int, ResultRow] = field(default_factory=dict)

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
    def name(self) -> str:
        """A wrapped module's own name would claim the score for its authors' network."""
        if self.network.wrapped:
            return f"{self.model} (as a layer)"
        return LABELS.get((self.model, self.spec.layer), self.model)

    @property
    def key(self) -> str:
        """As a user would type it."""
        return " ".join(filter(None, [self.model, self.swept, self.control]))

    @property
    def label(self) -> str:
        if self.points:
            return f"{self.name} (chosen per split)"
        name = f"{self.name} {self.swept}" if self.swept else self.name
        named = not self.control or self.model.endswith(f"-{self.control}")
        return name if named else f"{name}, {self.control}"

    @property
    def mean(self) -> float:
        return self.estimate.mean if self.estimate else np.nan

    @cached_property
    def finished(self) -> list[Record]:
        return [record for record in self.records if record.status == "ok"]

    @property
    def diverged(self) -> int:
        return sum(record.status == "diverged" for record in self.records)

    @cached_property
    def left_out(self) -> int:
        """The number of trials that did not finish, and for which no score stands in."""
        lost = (record.spec for record in self.records if record.status != "ok")
        return sum((spec.split, spec.seed) not in self.scores for spec in lost)

    @property
    def can_lead(self) -> bool:
        """Whether its mean is fair to the others. Trials that failed may have been the worst."""
        return bool(self.estimate and self.finished) and not self.left_out

    @property
    def testable(self) -> bool:
        return self.can_lead and self.sample is not None

    @property
    def mark(self) -> str:
        """What a score is marked with if trials were lost, as in "1 of 4 failed"."""
        lost = collections.Counter(r.status for r in self.records if r.status != "ok")
        return ", ".join(f"{n} of {len(self.records)} {status}" for status, n in lost.items())

    @cached_property
    def converged(self) -> bool:
        """False where most of its trials were still improving when their epochs ran out."""
        return 2 * sum(map(_still_improving, self.finished)) <= len(self.finished)

    @property
    def is_module(self) -> bool:
        """Whether it runs code of its own. Its step then compares with PyG's, and not with ours."""
        return self.network.runs_own_code

    def pyg_step(self) -> float | None:
        """The median step with no kernel of ours, which for a module is any eager one."""
        own = self.step_times().get(False) if self.is_module else None
        return self.median("pyg_step_ms") or own

    def values(self, metric: str) -> list[float]:
        return [record.metrics[metric] for record in self.records if metric in record.metrics]

    def median(self, metric: str) -> float | None:
        return float(np.median(values)) if (values := self.values(metric)) else None

    def step_times(self) -> dict[bool, float]:
        """The median step by whether it was captured: no median mixes the two kinds."""
        found = collections.defaultdict(list)
        for record in self.records:
            if "step_ms" in record.metrics:
                found[record.captured].append(record.metrics["step_ms"])
        return {kind: float(np.median(found[kind])) for kind in sorted(found, reverse=True)}

    def curve(self, name: str) -> np.ndarray:
        """The mean over finished trials, until the first stops: later epochs would be biased."""
        curves = [r.curves[name] for r in self.records if r.status == "ok" and name in r.curves]
        epochs = min(map(len, curves), default=0)
        return np.array([c[:epochs] for c in curves], float).mean(0) if curves else np.empty(0)

    def shared(self, metric: str) -> bool:
        """Whether any such time was taken while other work ran on the machine."""
        return any(one.shared_hardware and metric in one.metrics for one in self.records)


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
