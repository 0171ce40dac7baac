"""Choosing on validation scores: a sweep's point for each split, and the trial to predict with."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from suites.core import metrics
from suites.core.metrics import Metric
from suites.reporting import scoring
from suites.reporting.rows import ResultRow
from suites.reporting.scoring import Scorer
from suites.store.manifests import SplitScores
from suites.store.records import Record


def competitors(rows: Sequence[ResultRow], scorer: Scorer) -> dict[ResultRow, ResultRow]:
    """Map each point of a model's sweep to the row that competes for the model.

    One split's validation rows are another's test rows, so each split chooses alone. If they all
    choose one point, that competes. Otherwise a new row does, which has each split's chosen trials.
    A sweep without validation scores is left out, and each of its points competes.
    """
    sweeps = collections.defaultdict(list)
    for row in rows:  # in the order of the command, so that no test score settles a tie
        if row.estimate and not row.control:
            sweeps[row.model].append(row)
    chosen: dict[ResultRow, ResultRow] = {}
    for model, points in sweeps.items():
        records = [record for point in points for record in point.records]
        if len(points) < 2 or not _validation_metrics(records, scorer.metric.name):
            continue
        splits = sorted({record.spec.split for record in records})
        winners = {split: _best_point(points, split, scorer) for split in splits}
        if len(set(winners.values())) == 1:
            competitor = winners[splits[0]]
        else:
            trials = [record for split in splits for record in _on_split(winners[split], split)]
            competitor = replace(scorer.row(model, "", "", trials), points=winners)
        chosen |= dict.fromkeys([competitor, *points], competitor)
    return chosen


def best_trial(records: Sequence[Record], constant: SplitScores) -> Record:
    """Return the finished trial that is best on validation data, of one split's trials.

    A trial of a row that lost others is a lucky one, and is only as good as the row's mean.
    """
    rows = collections.defaultdict(list)
    for record in records:
        rows[record.spec.model, record.spec.recipe_label].append(record)

    def merit(record: Record) -> tuple[float, float]:
        row = rows[record.spec.model, record.spec.recipe_label]
        alone = metrics.merit(record.metrics, record.spec.metric)
        if all(trial.status == "ok" for trial in row):
            return alone, alone
        defined = _validation_metrics([record], record.spec.metric)
        of_row = _merit(row, defined[0], constant) if defined else -math.inf
        return of_row, alone

    return max((record for record in records if record.status == "ok"), key=merit)


def _validation_metrics(records: Iterable[Record], ranking: str) -> list[Metric]:
    """Return the metrics that any of the trials has on validation data, the ranking one first."""
    measured = {name for record in records for name in record.metrics}
    return metrics.present(measured, "validation", ranking)


def _on_split(row: ResultRow, split: int) -> list[Record]:
    return [record for record in row.records if record.spec.split == split]


def _best_point(points: Sequence[ResultRow], split: int, scorer: Scorer) -> ResultRow:
    """Choose by the first metric that is defined, as an AUC on rows of one class is not."""
    trials = {point: _on_split(point, split) for point in points}
    defined = _validation_metrics(itertools.chain(*trials.values()), scorer.metric.name)
    metric = defined[0] if defined else scorer.metric

    def merit(point: ResultRow) -> tuple[float, int]:
        finished = sum(record.status == "ok" for record in trials[point])
        return _merit(trials[point], metric, scorer.constant), finished

    return max((point for point in points if trials[point]), key=merit)


def _merit(records: Sequence[Record], metric: Metric, constant: SplitScores) -> float:
    """Return the mean validation score, with higher as better. Trials that can't lead are last."""
    statuses = {record.status for record in records}
    if "ok" not in statuses or statuses - {"ok", "diverged"}:
        return -math.inf
    mean = scoring.mean(records, metric, "validation", constant) / metric.scale
    return -math.inf if math.isnan(mean) else metric.sign * mean
