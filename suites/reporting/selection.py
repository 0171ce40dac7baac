"""Choosing on validation scores: a sweep's point for each split, and the trial to predict with."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from dataclasses import replace

from suites.core import metrics
from suites.core.metrics import Metric
from suites.reporting import scoring
from suites.reporting.rows import ResultRow
from suites.reporting.scoring import Scorer
from suites.store.manifests import SplitScores
from suites.store.records import Record


def competitors(rows: Sequence[ResultRow], scorer: Scorer) -> dict[ResultRow, ResultRow]:
    """SkillMap each point of a model's sweep to the row that competes for the model.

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
        measured = {name for point in points for one in point.records for name in one.metrics}
        if len(points) < 2 or not metrics.present(measured, "validation", scorer.metric.name):
            continue
        splits = sorted({record.spec.split for point in points for record in point.records})
        winners = {split: _best_point(points, split, scorer) for split in splits}
        if len(set(winners.values())) == 1:
            competitor = winners[splits[0]]
        else:
            records = [one for split in splits for one in _on_split(winners[split], split)]
            competitor = replace(scorer.row(model, "", "", records), points=winners)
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
        row, own = (
            rows[record.spec.model, record.spec.recipe_label],
            metrics.merit(record.metrics, record.spec.metric),
        )
        if all(one.status == "ok" for one in row):
            return own, own
        ranking = metrics.present(record.metrics, "validation", record.spec.metric)
        return _merit(row, ranking[0], constant) if ranking else -math.inf, own

    return max((record for record in records if record.status == "ok"), key=merit)


def _on_split(row: ResultRow, split: int) -> list[Record]:
    return [record for record in row.records if record.spec.split == split]


def _best_point(points: Sequence[ResultRow], split: int, scorer: Scorer) -> ResultRow:
    """Choose by the first metric that is defined, as an AUC on rows of one class is not."""
    trials = {point: some for point in points if (some := _on_split(point, split))}
    measured = {name for some in trials.values() for one in some for name in one.metrics}
    metric, *_ = *metrics.present(measured, "validation", scorer.metric.name), scorer.metric

    def merit(point: ResultRow) -> tuple[float, int]:
        finished = sum(record.status == "ok" for record in trials[point])
        return _merit(trials[point], metric, scorer.constant), finished

    return max(trials, key=merit)


def _merit(records: Sequence[Record], metric: Metric, constant: SplitScores) -> float:
    """Return the mean validation score, with higher as better. Trials that can't lead are last."""
    statuses = {record.status for record in records}
    if "ok" not in statuses or statuses - {"ok", "diverged"}:
        return -math.inf
    mean = scoring.mean(records, metric, "validation", constant) / metric.scale
    return -math.inf if math.isnan(mean) else metric.sign * mean
