"""Sentences that set the models beside a fixed row: a chosen one, a trivial one or a control."""

from __future__ import annotations

import collections
from collections.abc import Mapping

from suites.core.messages import listed
from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow
from suites.reporting.verdicts import Gap
from suites.reporting.wording import (
    UNDETECTED,
    all_compete,
    labels_of,
    score_with_unit,
    short_list,
    why_untested,
)


def with_reference(comparison: Comparison) -> str:
    """Say who is ahead of the row that `--against` names, and who is behind it."""
    reference = comparison.reference
    if reference is None:
        if comparison.against and comparison.ranked:
            return f"{comparison.against} has no score here, so nothing is held against it."
        return ""
    gaps = {row: gap for row, gap in comparison.gaps.items() if not row.control}
    if not any(gap.tested for gap in gaps.values()):
        return ""
    score = score_with_unit(comparison, reference.mean)
    return f"Against {reference.label} ({score}), {_sides(gaps)}."


def _sides(gaps: Mapping[ResultRow, Gap]) -> str:
    """Sort the rows by the verdict on their gap from one row."""
    sides = {
        "ahead of it": [row for row, gap in gaps.items() if gap.ahead],
        "behind it": [row for row, gap in gaps.items() if gap.behind],
        UNDETECTED: [row for row, gap in gaps.items() if gap.tested and not gap.detected],
        "not tested": [row for row, gap in gaps.items() if not gap.tested],
    }
    return "; ".join(f"{side}: {labels_of(rows)}" for side, rows in sides.items() if rows)


def with_trivial_score(comparison: Comparison) -> str:
    """Set the means beside the best row that needs no training. No test is made of that."""
    rows = [row for row in comparison.ranked if row.can_lead]
    if not (comparison.trivial_scores and rows):
        return ""
    name, best = next(iter(comparison.trivial_scores.items()))
    trivial = f"the trivial score ({name}: {score_with_unit(comparison, best.mean)})"
    no_better = [row for row in rows if not comparison.beats_trivial_scores(row)]
    if no_better == rows and all_compete(comparison):
        return f"No model has a better mean than {trivial}."
    if no_better:
        text = f"With a mean no better than {trivial}: {labels_of(no_better)}."
    elif len(rows) > 1 and all_compete(comparison):
        text = f"Every model has a better mean than {trivial}."
    else:
        text = f"With a better mean than {trivial}: {labels_of(rows)}."
    intervals = {row: comparison.interval(row.estimate) for row in rows if row not in no_better}
    close = [row for row, ends in intervals.items() if ends and ends[0] <= best.mean <= ends[1]]
    if close:
        text += f" That score is within the interval of {labels_of(close)}."
    return text


def with_estimators(comparison: Comparison) -> str:
    """Say whether any network is detectably better than every model that has none.

    A network must pass its test against each, so those tests need no correction for one another.
    """
    estimators = [row for row in comparison.ranked if row.is_estimator and row.can_lead]
    networks = [row for row in comparison.ranked if not row.is_estimator]
    if not (estimators and networks):
        return ""
    gaps = [comparison.gaps_of_pairs((row, other) for row in networks) for other in estimators]
    best = f"{estimators[0].label} ({score_with_unit(comparison, estimators[0].mean)})"
    question = "Is a network worth it?"
    winners = [row for row in networks if all(against[row].ahead for against in gaps)]
    if winners and (heuristic := _unbeaten_heuristic(comparison, winners)):
        return f"{question} Not shown: no network is clearly better than {heuristic}."
    if winners:
        winners = [row for row in winners if not _unbeaten_heuristic(comparison, [row])]
        verb = "is" if len(winners) == 1 else "are"
        others = f"all of {labels_of(estimators)}, of which the best is {best}"
        if len(estimators) == 1:
            others = f"{best}, which has none"
        return f"{question} Yes: {labels_of(winners)} {verb} detectably better than {others}."
    if not any(all(against[row].tested for against in gaps) for row in networks):
        why = why_untested(comparison, [*networks, *estimators])
        return f"{question} Not shown: the best model without one is {best}, and {why}."
    if all(row.can_lead and comparison.among_best(row) is False for row in networks):
        return f"{question} No: every network is ruled out, and {best} needs none."
    unbeaten = f"{best}, which has none"
    if any(gap.ahead for gap in gaps[0].values()):
        unbeaten = f"all of {labels_of(estimators)}, of which the best is {best}"
    return f"{question} Not shown: no network is detectably better than {unbeaten}."


def _unbeaten_heuristic(comparison: Comparison, rows: list[ResultRow]) -> str:
    """Name the best row that needs no training, unless one of these has its interval above it."""
    sign = comparison.metric.sign
    for name, score in comparison.trivial_scores.items():
        if name == comparison.summary.constant_row:
            continue
        intervals = (comparison.interval(row.estimate) or [row.mean] for row in rows)
        if any(all(sign * (end - score.mean) > 0 for end in ends) for ends in intervals):
            break
        return f"{name} ({score_with_unit(comparison, score.mean)}), which needs no training"
    return ""


def with_edgeless_model(comparison: Comparison) -> str:
    """Say who gains from the edges, by a test against the smallest network that sees none."""
    networks = [row for row in comparison.ranked if not row.is_estimator]
    edgeless = [row for row in networks if row.network.edgeless and row.can_lead]
    rows = [row for row in networks if not row.network.edgeless]
    if not (edgeless and rows):
        return ""
    smallest = min(edgeless, key=lambda row: row.median("parameters") or 0)
    if smallest is comparison.reference:  # `with_reference` says it
        return ""
    gaps = comparison.gaps_of_pairs((row, smallest) for row in rows)
    if not any(gap.tested for gap in gaps.values()):
        return ""
    score = score_with_unit(comparison, smallest.mean)
    text = f"Against the model without edges, {smallest.label} ({score}), {_sides(gaps)}."
    blurring = [row for row in rows if row.network.blurs]
    if len(blurring) > 1 and all(gaps[row].behind and row.converged for row in blurring):
        text += (
            f" So each layer here that blurs a vertex into its neighbours ({labels_of(blurring)}) "
            "loses to it."
        )
    return text


def with_controls(comparison: Comparison) -> str:
    """Say for which models the real graph is better than its controls."""
    control_gaps = comparison.control_gaps
    if not control_gaps:
        return ""
    if not any(gap.tested for gap in control_gaps.values()):
        rows = [*control_gaps, *(gap.against for gap in control_gaps.values())]
        return f"Against the controls, {why_untested(comparison, rows)}."
    by_model: dict[str, dict[str, Gap]] = collections.defaultdict(dict)
    for row, gap in control_gaps.items():
        by_model[gap.against.label][row.control] = gap
    by_outcome = collections.defaultdict(list)
    for model, gaps in by_model.items():
        by_outcome[_outcome(gaps)].append(model)
    clauses = [f"{outcome} for {short_list(models)}" for outcome, models in by_outcome.items()]
    return f"The real graph {'; it '.join(clauses)}."


def _outcome(gaps: Mapping[str, Gap]) -> str:
    """Say how the real graph fares against one model's controls, whose gaps are from it."""
    sides = {
        "ahead of": [control for control, gap in gaps.items() if gap.behind],
        "behind": [control for control, gap in gaps.items() if gap.ahead],
    }
    detected = [f"{side} {listed(controls)}" for side, controls in sides.items() if controls]
    if detected:
        return f"is {' but '.join(detected)}"
    tested = [control for control, gap in gaps.items() if gap.tested]
    if tested:
        return f"shows {UNDETECTED} from {listed(tested, 'or')}"
    return "was not tested against its controls"
