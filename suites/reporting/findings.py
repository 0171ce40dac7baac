"""What a comparison shows, in words: which model leads, and what may make that mislead."""

from __future__ import annotations

import collections
from collections.abc import Iterable

from suites.core.messages import counted, listed
from suites.reporting import contrasts, methods
from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow
from suites.reporting.wording import (
    UNDETECTED,
    all_compete,
    gap_with_unit,
    labels_of,
    score_with_unit,
    short_list,
    why_untested,
)

# More seeds are said to help if they could take the first share of an interval's width away.
WORTHWHILE, ALMOST_ALL = 0.25, 0.9


def points(comparison: Comparison) -> list[str]:
    """Return the comparison's findings, with the leading model first."""
    findings = [
        _leader(comparison),
        contrasts.with_estimators(comparison),
        data_warnings(comparison),
        lost_trials(comparison.ranked),
        _without_a_score(comparison),
        _unconverged(comparison),
        _on_validation(comparison),
        contrasts.with_reference(comparison),
        hidden_gap(comparison),
        _sweep(comparison),
        contrasts.with_trivial_score(comparison),
        contrasts.with_edgeless_model(comparison),
        contrasts.with_controls(comparison),
    ]
    return list(filter(None, findings))


def _leader(comparison: Comparison) -> str:
    """Name the model with the best mean, and say which others may be as good."""
    score_name = comparison.score_name
    if not comparison.ranked:
        counts = collections.Counter(record.status for record in comparison.records)
        statuses = listed(f"{count} {status}" for status, count in counts.items())
        return f"No model has a {score_name} on the real graph (trials: {statuses})."
    contenders = [row for row in comparison.ranked if row.can_lead]
    if not contenders:
        return "No model leads, since each has lost trials."
    first, *others = contenders
    score = score_with_unit(comparison, first.mean)
    if not others:
        return f"{first.label} has a {score_name} of {score}."

    best, side = ("highest", "above") if comparison.metric.sign > 0 else ("lowest", "below")
    margin = first.mean - others[0].mean
    by = "level with" if abs(margin) < 1e-9 else f"{gap_with_unit(comparison, margin)} {side}"
    lead = f"{first.label} has the {best} {score_name} ({score}), {by} {others[0].label}"
    if not comparison.tested:
        return f"{lead}, but {why_untested(comparison, contenders)}."
    if comparison.among_best(first) is False:
        lead += f". But on the {comparison.repeat}s that both finished, it is behind another"
    verdicts = [*_verdicts(comparison, first, others), methods.out_of_order(comparison)]
    return " ".join([f"{lead}.", *filter(None, verdicts)])


def _verdicts(comparison: Comparison, first: ResultRow, others: list[ResultRow]) -> list[str]:
    """Return a sentence for each verdict that the test gave to some of the other models."""
    ruled_out = [row for row in others if comparison.among_best(row) is False]
    if comparison.among_best(first) and ruled_out == others and all_compete(comparison):
        return ["Every other model is ruled out as the best."]
    among_best = [row for row in others if comparison.among_best(row)]
    ahead = [row for row in among_best if comparison.gaps_from_best[row].ahead]
    within_noise = [row for row in among_best if row not in ahead]
    untested = [row for row in (first, *others) if comparison.among_best(row) is None]
    best = "the best of those tested" if first in untested else "the best"
    groups = {
        f"Within noise, with {UNDETECTED} from {best}": within_noise,
        "Ahead of every other that was tested, on the trials that both finished": ahead,
        "With too few trials for a test": [row for row in untested if row.sample],
        "Not tested, for want of stored predictions": [row for row in untested if not row.sample],
        "Ruled out as the best": ruled_out,
    }
    return [f"{verdict}: {labels_of(rows)}." for verdict, rows in groups.items() if rows]


def data_warnings(comparison: Comparison) -> str:
    """Give the warnings on the data, which may make every score of it mislead."""
    warnings = [note for note in comparison.notes if note.warning]
    return " ".join(f"On {comparison.dataset}, {note.text}." for note in warnings)


def lost_trials(rows: Iterable[ResultRow]) -> str:
    """Name those of the rows that lost trials, and say what follows from it."""
    rows = [row for row in rows if row.lost]
    counting = [row.marked(row.label) for row in rows if row.can_lead]
    barred = [row.marked(row.label) for row in rows if not row.can_lead]
    groups = {
        "With diverged trials counted as no better than a constant prediction": counting,
        "Unable to lead, having lost trials": barred,
    }
    return " ".join(f"{words}: {short_list(names)}." for words, names in groups.items() if names)


def _without_a_score(comparison: Comparison) -> str:
    """Name the models that are missing from the ranking because every trial of theirs was lost."""
    ranked = {row.model for row in comparison.ranked}
    rows = [row for row in comparison.rows if row.model not in ranked and row.count("failed")]
    if not (ranked and rows):
        return ""
    return f"Failed, and so without a score: {labels_of(rows)}. The table has the reason."


def _unconverged(comparison: Comparison) -> str:
    """Name the networks whose scores may be set by the number of epochs."""
    rows = [row for row in comparison.ranked if not row.converged]
    if not rows:
        return ""
    return (
        f"{labels_of(rows)} had not converged: the loss was still falling at the last epoch. So "
        "any verdict holds for this training only, and more --epochs may change it."
    )


def _on_validation(comparison: Comparison) -> str:
    if comparison.part == "test" or not comparison.tested:
        return ""
    return (
        "These verdicts are of the validation rows, which favour a model that chose more on them. "
        "Confirm them on the test rows."
    )


def hidden_gap(comparison: Comparison) -> str:
    """Say how large a gap could hide where none is detected, and what would show it."""
    gaps = comparison.gaps if comparison.reference else comparison.gaps_from_best
    undetected = [
        gap for row, gap in gaps.items() if gap.tested and not gap.detected and not row.control
    ]
    if not undetected:
        return ""
    largest = max(max(-gap.low, gap.high) for gap in undetected)
    if largest >= comparison.metric.bounds[1]:
        size = "any size"
    else:
        size = f"up to {gap_with_unit(comparison, largest)}"
    reducible = sorted(gap.reducible for gap in undetected)[len(undetected) // 2]
    return f"A gap of {size} could hide in the noise. {_more_repeats(comparison, reducible)}"


def _more_repeats(comparison: Comparison, reducible: float) -> str:
    """Say whether more seeds or splits would help, if they could take this share of the width."""
    more = f"More {comparison.repeat}s"
    rows = counted(comparison.design.rows, f"{comparison.part} row")
    if comparison.design.units:
        rows += f" and their {comparison.design.unit_name}"
    if reducible < WORTHWHILE:
        return f"{more} would hardly help: the {rows} set the limit."
    if reducible > ALMOST_ALL:
        return f"{more} would help."
    return (
        f"{more} would help, but narrow the intervals by about {reducible:.0%} at most: the rest "
        f"is due to the {rows}."
    )


def _sweep(comparison: Comparison) -> str:
    """Say which points of a sweep compete."""
    choices = [_choice(row) for row in comparison.ranked if row in comparison.chosen]
    if choices:
        return f"Chosen from the sweep on validation scores: {short_list(choices)}."
    if len({row.model for row in comparison.ranked}) < len(comparison.ranked):
        return "The sweep has no validation scores to choose by, so each point competes."
    return ""


def _choice(row: ResultRow) -> str:
    if not row.points:
        return row.label
    splits = collections.Counter(point.point_label for point in row.points.values())
    choices = (f"{point} on {counted(count, 'split')}" for point, count in splits.most_common())
    return f"{row.name} ({short_list(choices)})"
