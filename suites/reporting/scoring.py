"""What each trial counts as in its row, and the row that a model's trials make.

Leaving a diverged trial out would flatter the model that diverges on the hard seeds. So it counts
as the constant predictor, or as its row's worst finished trial if that is worse.
"""

from __future__ import annotations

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


def counted(records: Sequence[Record], metric: Metric, part: str, constant: SplitScores) -> Scores:
    """Return the scores of a row's trials, as they are shown.

    A failed trial has none. Nor has a diverged one where the constant predictor's is unknown.
    """
    name = f"{part}_{metric.name}"
    finished = [one.metrics[name] for one in records if one.status == "ok" and name in one.metrics]
    worst = [min(finished, key=lambda score: metric.sign * score)] if finished else []
    scores = {}
    for record in records:
        split, score = record.spec.split, None
        if record.status == "ok":
            score = record.metrics.get(name)
        elif record.status == "diverged":
            score = constant[split].get(name) if split < len(constant) else None
            score = metric.chance if score is None else score
            if score is not None:
                score = min([score, *worst], key=lambda score: metric.sign * score)
        if score is not None:
            scores[split, record.spec.seed] = metric.scale * score
    return scores


def mean(records: Sequence[Record], metric: Metric, part: str, constant: SplitScores) -> float:
    """Return the mean of the `counted` scores, or NaN if that would leave a diverged trial out."""
    scores = counted(records, metric, part, constant)
    diverged = (one.spec for one in records if one.status == "diverged")
    if not scores or any((spec.split, spec.seed) not in scores for spec in diverged):
        return np.nan
    return float(np.mean(list(scores.values())))


class _NoPredictions(Exception):
    """A trial's predictions are absent, unsound, or of other rows than its split's."""


@dataclass
class Scorer:
    """Makes the rows of one comparison. `results` has the predictions. `units` are by split."""

    part: str
    metric: Metric
    design: Design
    constant: SplitScores
    results: Results | None
    units: Mapping[int, Units]
    _split_rows: dict[int, np.ndarray] = field(init=False)

    def __post_init__(self) -> None:
        self._split_rows = {split: units.rows for split, units in self.units.items()}

    def row(self, model: str, swept: str, control: str, records: list[Record]) -> ResultRow:
        """Without predictions, its interval is from the seeds or splits alone."""
        scores = counted(records, self.metric, self.part, self.constant)
        if not scores:
            return ResultRow(model, swept, control, records, scores, None)
        estimate, sample = statistics.estimate(scores, self.design), self._sample(records, scores)
        if sample:
            estimate = replace(estimate, margin=statistics.margin(sample, self.design))
        return ResultRow(model, swept, control, records, scores, estimate, sample)

    def _sample(self, records: list[Record], scores: Scores) -> Sample | None:
        seeded = any("epochs" in record.metrics for record in records)
        try:
            return influence.sample(scores, self._trials(records, scores), self.units, seeded)
        except _NoPredictions:
            return None

    def _trials(
        self, records: list[Record], scores: Scores
    ) -> Iterator[tuple[int, influence.Placed]]:
        if self.results is None:
            raise _NoPredictions
        for record in records:
            split = record.spec.split
            if record.status != "ok" or (split, record.spec.seed) not in scores:
                continue
            path = self.results.predictions_path(record.trial_id)
            placed = influence.read(path, self.part, self.metric)
            if placed is None:
                raise _NoPredictions
            if not np.array_equal(placed[0], self._split_rows.setdefault(split, placed[0])):
                raise _NoPredictions
            yield split, placed
