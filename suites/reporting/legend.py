"""The notes below a comparison's main table."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator

from suites.core import metrics
from suites.core.messages import counted, listed
from suites.reporting import cells, methods
from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow
from suites.reporting.wording import labels_of, sentence

# A note with this code is shown as a column of the table.
IGNORES_EDGE_FEATURES = "ignores_edge_features"
TRIVIAL = "A row in brackets is no trial: it is the score to beat, and needs no training."


def sources(comparison: Comparison) -> list[str]:
    """Return the sources of the published scores, in the order in which the table cites them."""
    cited = (score.source for row in comparison.ordered for score in comparison.published(row))
    return list(dict.fromkeys(cited))


def origins(comparison: Comparison) -> list[str]:
    """Return each place that a network's settings came from."""
    texts = (comparison.origin(row).text for row in comparison.rows if row.is_network)
    return list(dict.fromkeys(filter(None, texts)))


def descriptions(rows: Iterable[ResultRow]) -> list[str]:
    """Say what network each row trained."""
    return [f"{row.label}: {row.description}." for row in rows if row.description]


def on_scores(comparison: Comparison) -> Iterator[str]:
    """Explain the scores, the gaps and the verdicts."""
    if comparison.part == "validation":
        yield (
            "Scored on validation data; the test rows were not looked at. Where validation also "
            "chose the epoch or the settings, these scores are optimistic."
        )
    if any(row.estimate for row in comparison.rows):
        yield methods.coverage(comparison)
    if comparison.trivial_scores:
        yield TRIVIAL
    if any(metric.name == "balanced_accuracy" for metric in comparison.other_metrics):
        yield "Balanced: the mean of each class's accuracy, since one class has most of the rows."
    if comparison.gaps:
        yield methods.gaps(comparison)
    if comparison.tested:
        yield f"{methods.AMONG_BEST} {methods.out_of_order(comparison)}".strip()
    yield from methods.lost_trials(comparison.rows)


def on_networks(comparison: Comparison) -> Iterator[str]:
    """Say what was trained, where its settings came from, and who published its scores."""
    yield from descriptions(
        row
        for row in comparison.ranked
        if row.network.kind in ("whole", "estimator") or row.network.wrapped
    )
    settings_from = origins(comparison)
    if len(settings_from) == 1:
        yield f"Every network's settings are from {settings_from[0]}."
    if comparison.recipes_differ:
        yield (
            "The models have recipes of their own, so a difference need not be due to S: "
            "--recipe matched gives them one."
        )
    numbered = [f"[{number}] {source}" for number, source in enumerate(sources(comparison), 1)]
    if numbered:
        caveat = "" if comparison.recipe == "paper" else ", each under its authors' own recipe"
        yield f"Published{caveat}: {'; '.join(numbered)}."


def remarks(comparison: Comparison) -> Iterator[str]:
    """Say what went wrong. Then give each of the records' notes once, and the manifest's."""
    unpredicted = [
        row for row in comparison.ordered if row.estimate and row.finished and not row.sample
    ]
    if unpredicted:
        yield (
            f"{labels_of(unpredicted)}: some predictions are not stored, so an interval is from "
            f"the {comparison.repeat}s alone, and nothing is tested. Run the command again to "
            "train those trials."
        )
    names_by_remark = collections.defaultdict(list)
    for row in comparison.rows:
        if row.finished and row.lost:
            yield f"{row.label}: {cells.why_lost(row)}."
        if remark := _unscored_trials(comparison, row):
            names_by_remark[remark].append(row.label)
        for record in row.records:
            for note in record.notes:
                if note.code != IGNORES_EDGE_FEATURES:
                    names_by_remark[note.text].append(row.model)
    for remark, names in names_by_remark.items():
        yield f"{listed(dict.fromkeys(names))}: {sentence(remark)}"
    for note in comparison.notes:
        yield sentence(str(note))


def _unscored_trials(comparison: Comparison, row: ResultRow) -> str:
    """Count the trials that finished without the ranking score, and give another score instead."""
    part, ranking = comparison.part, comparison.metric.name
    count = sum(f"{part}_{ranking}" not in record.metrics for record in row.finished)
    if not count:
        return ""
    remark = f"{counted(count, 'trial')} finished without a {comparison.score_name}"
    measured = {name for record in row.records for name in record.metrics}
    for metric in metrics.present(measured, part, ranking):
        if metric.name != ranking:
            mean = cells.mean(comparison, row, metric, part)
            return f"{remark}; mean {metric.title} {mean}{metric.unit}"
    return remark
