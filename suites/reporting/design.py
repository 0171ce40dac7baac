"""What a comparison's records say of how they were scored: the metrics, the units and the sizes."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from suites.core import metrics
from suites.core.messages import unknown
from suites.core.metrics import Metric
from suites.reporting.statistics import Design
from suites.store import units
from suites.store.manifests import DatasetSummary, SplitScores
from suites.store.records import Record
from suites.store.results import Results


def table_metrics(records: list[Record], summary: DatasetSummary, part: str) -> list[Metric]:
    """Return the metric that ranks the rows, and then those that are shown beside it."""
    asked = next(filter(None, (record.spec.metric for record in records)), summary.metrics[0])
    if asked not in metrics.METRICS:
        raise unknown("metric", asked, metrics.METRICS)
    trivial = itertools.chain(*summary.trivial.values())
    measured = [*(record.metrics for record in records), *trivial]
    scored = metrics.present({name for scores in measured for name in scores}, part, asked)
    ranking = _with_size(scored[0] if scored else metrics.METRICS[asked], measured, part)
    others = [metrics.METRICS[name] for name in summary.metrics[1:] if name != ranking.name]
    return [ranking, *(replace(metric, size=ranking.size) for metric in others)]


def _with_size(metric: Metric, measured: SplitScores, part: str) -> Metric:
    """Give a metric of errors the digits that the smallest needs, in whatever units it has."""
    errors = (scores.get(f"{part}_{metric.name}", 0) for scores in measured)
    positive = [error for error in errors if error > 0]
    if metric.sign > 0 or not positive:
        return metric
    return replace(metric, size=min(positive))


def stored_units(records: list[Record], part: str, results: Results) -> dict[int, units.Units]:
    """Return the units by split, or none unless every split has them."""
    fingerprints = {record.spec.split: record.spec.scored_rows for record in records}
    by_split = {}
    for split, fingerprint in fingerprints.items():
        loaded = units.load(results.folder, fingerprint, part, split)
        if loaded is None:
            return {}
        by_split[split] = loaded
    return by_split


def design_of(
    records: list[Record], part: str, metric: Metric, units_by_split: dict[int, units.Units]
) -> Design:
    """Return how the records' scores were sampled."""
    across_splits = len({record.spec.split for record in records}) > 1
    sizes = [record.metrics for record in records if "train_rows" in record.metrics]
    if not sizes:
        return Design(across_splits)
    train, validation, test = (
        float(np.mean([size[f"{name}_rows"] for size in sizes]))
        for name in ("train", "validation", "test")
    )
    # Validation rows choose the epoch, so a test score depends on them as on the training rows.
    scored, fitted = (test, train + validation) if part == "test" else (validation, train)
    step = metric.bounds[1] / scored if metric.sign > 0 else 0
    design = Design(across_splits, overlap=scored / fitted, step=step, rows=round(scored))
    if not units_by_split:
        return design
    split_units = list(units_by_split.values())
    count = units.effective_count(*(groups.numbers for groups in split_units))
    return replace(design, units=count, unit_name=split_units[0].name)
