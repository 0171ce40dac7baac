"""What each trial counts as in its row, and the row that a model's trials make.

Leaving a diverged trial out would flatter the model that diverges on the hard seeds. So it counts
as the constant predictor, or as its row's worst finished trial if that is worse.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from suites.core.metrics import Metric
from suites.reporting import influence, statistics
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import Design, Sample, Scores
from suites.store.manifests import SplitScores
from suites.store.records import Record
from suites.store.results import Results
from suites.store.units import Units


def trial_scores(
    records: Sequence[Record], metric: Metric, part: str, constant: SplitScores
) -> Scores:
    """Return the scores of a row's trials, as they are shown.

    A failed trial has none. Nor has a diverged one where the constant predictor's is unknown.
    """
    name = f"{part}_{metric.name}"
    finished = [
        record.metrics[name]
        for record in records
        if record.status == "ok" and name in record.metrics
    ]
    worst_of = min if metric.sign > 0 else max
    scores = {}
    for record in records:
        split, score = record.spec.split, None
        if record.status == "ok":
            score = record.metrics.get(name)
        elif record.status == "diverged":
            of_constant = constant[split] if split < len(constant) else {}
            score = of_constant.get(name, metric.chance)
            if score is not None:
                score = worst_of([score, *finished])
        if score is not None:
            scores[split, record.spec.seed] = metric.scale * score
    return scores


def mean(records: Sequence[Record], metric: Metric, part: str, constant: SplitScores) -> float:
    """Return the mean of the `trial_scores`, or NaN if that would leave a diverged trial out."""
    scores = trial_scores(records, metric, part, constant)
    diverged = (record.spec for record in records if record.status == "diverged")
    if not scores or any((spec.split, spec.seed) not in scores for spec in diverged):
        return np.nan
    return float(np.mean(list(scores.values())))


class _NoPredictions(Exception):
    """A trial's predictions are absent, unsound, or of other rows than its split's."""


@dataclass
class Scorer:
    """The maker of one comparison's rows. `results` has the predictions. `units` are by split."""

    part: str
    metric: Metric
    design: Design
    constant: SplitScores
    results: Results | None
    units: Mapping[int, Units]
    _split_rows: dict[int, np.ndarray] = field(init=False)

    def __post_init__(self) -> None:
        self._split_rows = {split: units.rows for split, units in self.units.items()}

    def rows(self, records: list[Record]) -> list[ResultRow]:
        """Return a row for each model, point of a sweep and control."""
        by_row = collections.defaultdict(list)
        for record in records:
            spec = record.spec
            by_row[spec.model, spec.point_label, spec.control].append(record)
        return [self.row(*key, trials) for key, trials in by_row.items()]

    def row(self, model: str, point_label: str, control: str, records: list[Record]) -> ResultRow:
        """Score these trials. Without predictions, the interval is of the seeds or splits alone."""
        scores = trial_scores(records, self.metric, self.part, self.constant)
        if not scores:
            return ResultRow(model, point_label, control, records, scores, None)
        estimate, sample = statistics.estimate(scores, self.design), self._sample(records, scores)
        if sample:
            estimate = replace(estimate, margin=statistics.margin(sample, self.design))
        return ResultRow(model, point_label, control, records, scores, estimate, sample)

    def _sample(self, records: list[Record], scores: Scores) -> Sample | None:
        seeded = any("epochs" in record.metrics or record.network.seeded for record in records)
        try:
            return influence.sample(scores, self._trials(records, scores), self.units, seeded)
        except _NoPredictions:
            return None

    def _trials(
        self, records: list[Record], scores: Scores
    ) -> Iterator[tuple[int, influence.RowShifts]]:
        """Yield the split and the shifts of each trial that has a score of its own."""
        if self.results is None:
            raise _NoPredictions
        for record in records:
            split = record.spec.split
            if record.status != "ok" or (split, record.spec.seed) not in scores:
                continue
            path = self.results.predictions_path(record.trial_id)
            shifts = influence.read(path, self.part, self.metric)
            if shifts is None:
                raise _NoPredictions
            rows = shifts[0]
            if not np.array_equal(rows, self._split_rows.setdefault(split, rows)):
                raise _NoPredictions
            yield split, shifts
