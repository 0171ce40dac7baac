"""The text of a table's cells: scores, gaps, counts and times."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable

from suites.core.messages import counted, listed
from suites.core.metrics import Metric
from suites.reporting.comparison import Comparison
from suites.reporting.grid import CAPTURED, DETECTED, SHARED
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import Estimate
from suites.reporting.verdicts import Gap
from suites.store.records import Record

# By the kind of network, why it has no equivalence check.
UNCHECKED = {"outside": "outside the formalism", "module": "not verified", "whole": "not verified"}


def signed(value: float, digits: int = 2) -> str:
    """Write a number with its sign, and with a true minus.

    >>> signed(0.5), signed(-1.234), signed(-0.001)
    ('+0.50', '−1.23', '+0.00')
    """
    return f"{value:+z.{digits}f}".replace("-", "−")


def milliseconds(value: float) -> str:
    if value < 10:
        return f"{value:.2f}"
    return f"{value:.1f}" if value < 100 else f"{value:,.0f}"


def span(values: Iterable[float], joint: str = "–") -> str:
    """Write the least and the greatest of these as whole numbers, or one if they are the same."""
    ordered = sorted({round(value) for value in values})
    return joint.join(f"{end:,}" for end in dict.fromkeys(ordered[:1] + ordered[-1:]))


def mean_and_sd(estimate: Estimate, metric: Metric) -> str:
    if estimate.sd is None:
        return metric.shown(estimate.mean)
    return f"{metric.shown(estimate.mean)} ± {metric.shown(estimate.sd)}"


def score(row: ResultRow, metric: Metric) -> str:
    """Write a row's mean ± sd, or else what became of its trials."""
    if row.estimate and row.finished:
        return mean_and_sd(row.estimate, metric)
    statuses = dict.fromkeys(record.status for record in row.records)
    return ", ".join("none" if status == "ok" else status for status in statuses)


def mean(comparison: Comparison, row: ResultRow, metric: Metric, part: str) -> str:
    """Write a row's mean by any metric, if it has one."""
    value = comparison.mean(row, metric, part)
    return "" if math.isnan(value) else metric.shown(value)


def gap_and_interval(gap: Gap, metric: Metric) -> tuple[str, str]:
    """Write both cells of a gap. An end that rounds to 0 keeps its sign, which is the verdict."""
    size = signed(gap.mean, metric.digits)
    if not gap.tested:
        return size, ""
    if gap.high - gap.low >= metric.bounds[1] and not gap.detected:
        return size, "too wide to tell"
    interval = f"{gap.low:+.{metric.digits}f} to {gap.high:+.{metric.digits}f}".replace("-", "−")
    return (size + DETECTED if gap.detected else size), interval


def repeats(row: ResultRow, across_splits: bool) -> str:
    """Say how many seeds, or splits and seeds, a score is of, and which of them were lost."""
    if across_splits and row.scores:
        seeds = collections.Counter(split for split, _ in row.scores)
        return row.marked(f"{len(seeds)} × {span(seeds.values())}")
    if len(row.scores) < len(row.records) and not row.lost:
        return f"{len(row.scores)} of {len(row.records)}"
    return row.marked(str(len(row.scores)))


def why_lost(row: ResultRow) -> str:
    """Say why trials of this row have no score: each status with its count and its first reason."""
    by_status = collections.defaultdict(list)
    for record in row.lost:
        by_status[record.status].append(record.reason or "no reason was recorded")
    if row.count("skipped") == len(row.records):
        return by_status["skipped"][0]
    return "; ".join(
        f"{len(reasons)} of {counted(len(row.records), 'trial')} {status} ({reasons[0]})"
        for status, reasons in by_status.items()
    )


def why_unchecked(row: ResultRow) -> str:
    """Say why a row has no equivalence check, if it is a module."""
    return UNCHECKED.get(row.network.kind, "")


def hardware(record: Record) -> str:
    """Say what a trial ran on."""
    if record.spec.device == "cuda":
        return f"GPU: {record.environment.get('gpu', 'unnamed')}"
    threads = counted(record.spec.threads, "thread")
    return f"CPU: {record.environment.get('cpu', 'unnamed')}, using {threads}"


def machines(records: Iterable[Record]) -> str:
    """Say what the trials ran on. Of several machines, say which models ran on each."""
    models = collections.defaultdict(list)
    for record in records:
        models[hardware(record)].append(record.spec.model)
    return "; ".join(
        f"{machine}, for {listed(dict.fromkeys(names))}" if len(models) > 1 else machine
        for machine, names in models.items()
    )


def time(row: ResultRow, times: dict[bool, float], metric: str) -> str:
    """Write the times, which are by whether they were captured. They were stored as `metric`."""
    text = " / ".join(
        milliseconds(time) + (CAPTURED if captured else "") for captured, time in times.items()
    )
    return text + SHARED if text and row.shared_hardware(metric) else text


def step(row: ResultRow) -> str:
    """Write the step on our kernels. A module's is under `pyg_step`, to compare like with like."""
    return time(row, row.step_times(), "step_ms") if row.is_on_our_kernels else ""


def pyg_step(row: ResultRow) -> str:
    """Write the step with no kernel of ours, if that was timed."""
    if row.is_on_pyg:
        return time(row, row.step_times(), "step_ms")
    median = row.pyg_step()
    metric = "pyg_step_ms" if row.values("pyg_step_ms") else "step_ms"
    return "" if median is None else time(row, {False: median}, metric)
