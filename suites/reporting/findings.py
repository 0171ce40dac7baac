"""What a comparison shows, in words."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping

from suites.core.messages import counted, listed
from suites.reporting.comparison import Comparison
from suites.reporting.ranks import Ranking
from suites.reporting.rows import ResultRow
from suites.reporting.verdicts import Gap
from suites.store.manifests import Manifest
from suites.store.records import Record

UNDETECTED = "no detectable difference"
# A sentence names this many models, and counts any more.
NAMED = 12
# More seeds are said to help if they could take the first share of an interval's width away.
WORTHWHILE, ALMOST_ALL = 0.25, 0.9


def _some(names: Iterable[str]) -> str:
    if len(every := list(names)) <= NAMED:
        return listed(every)
    return listed([*every[: NAMED - 2], f"{len(every) - NAMED + 2:,} others"])


def named(rows: Iterable[ResultRow]) -> str:
    return _some(row.label for row in rows)


def unfinished(records: Iterable[Record], manifest: Manifest) -> str:
    asked = set(manifest.trials)
    missing = len(asked - {record.trial_id for record in records})
    if not missing:
        return ""
    return f"The sweep is unfinished: no record yet for {missing:,} of its {len(asked):,} trials."


def setting(comparison: Comparison) -> str:
    """The task, the data and the trials."""
    counts = [row.estimate.count for row in comparison.rows if row.estimate]
    if not (counts and comparison.design.rows):
        return comparison.summary.about
    repeats = counted(max(counts), comparison.unit.removesuffix("s"))
    rows = counted(comparison.design.rows, f"{comparison.part} row")
    scored = f"The score is {comparison.metric.title} on {rows}, over {repeats}."
    return f"{comparison.summary.about} {scored}".strip()


def points(comparison: Comparison) -> list[str]:
    """The finding, one answer at a time."""
    said = (
        _models,
        warned,
        _lost,
        unconverged,
        _on_validation,
        _against,
        hidden,
        _swept,
        floor,
        _edgeless,
        _controls,
    )
    return [text for say in said if (text := say(comparison))]


def finding(comparison: Comparison) -> str:
    return " ".join(points(comparison))


def _amount(comparison: Comparison, size: float) -> str:
    return f"{comparison.metric.shown(abs(size))} {comparison.metric.gap_unit}"


def _score(comparison: Comparison, mean: float) -> str:
    return f"{comparison.metric.shown(mean)}{comparison.metric.unit}"


def _models(comparison: Comparison) -> str:
    if not comparison.ranked:
        counts = collections.Counter(record.status for record in comparison.records)
        states = listed(f"{count} {status}" for status, count in counts.items())
        return f"No model has a {comparison.score} on the real graph (trials: {states})."
    leaders = [row for row in comparison.ranked if row.can_lead]
    if not leaders:
        return "No model leads, since each has lost trials."
    first, *others = leaders
    score = _score(comparison, first.mean)
    if not others:
        return f"{first.label} has a {comparison.score} of {score}."
    most, side = ("highest", "above") if comparison.metric.sign > 0 else ("lowest", "below")
    margin = first.mean - others[0].mean
    by = "level with" if abs(margin) < 1e-9 else f"{_amount(comparison, margin)} {side}"
    lead = f"{first.label} has the {most} {comparison.score} ({score}), {by} {others[0].label}"
    if not comparison.tested:
        return f"{lead}, but {_why_untested(comparison, leaders)}."
    if comparison.among_best(first) is False:
        lead += f". But on the {comparison.unit} that both finished, it is behind another"
    ruled_out = [row for row in others if comparison.among_best(row) is False]
    if comparison.upheld(first) and ruled_out == others and _all_compete(comparison):
        return f"{lead}. Every other model is ruled out as the best."
    upheld = [row for row in others if comparison.upheld(row)]
    ahead = [row for row in upheld if comparison.contest[row].ahead]
    untested = [row for row in leaders if comparison.among_best(row) is None]
    best = "the best of those tested" if first in untested else "the best"
    groups = {
        f"Within noise, with {UNDETECTED} from {best}": [r for r in upheld if r not in ahead],
        "Ahead of every other that was tested, on the trials that both finished": ahead,
        "With too few trials for a test": [row for row in untested if row.sample],
        "Not tested, for want of stored predictions": [row for row in untested if not row.sample],
        "Ruled out as the best": ruled_out,
    }
    sentences = [f"{words}: {named(rows)}" for words, rows in groups.items() if rows]
    return ". ".join([lead, *sentences]) + "."


def _all_compete(comparison: Comparison) -> bool:
    """Say whether a sentence may speak of every model: none that ran is out for its lost trials."""
    ran = {record.spec.model for record in comparison.records if record.status != "skipped"}
    ran &= {row.model for row in comparison.rows if not row.control}
    return ran <= {row.model for row in comparison.ranked if row.can_lead}


def _why_untested(comparison: Comparison, rows: list[ResultRow]) -> str:
    if not all(row.can_lead for row in rows):
        return "no difference can be tested where trials were lost"
    if comparison.design.units == 1:
        return f"no difference can be tested: the {comparison.part} rows are of one graph or group"
    if all(row.sample for row in rows) or all(len(row.scores) == 1 for row in rows):
        return f"no difference can be tested with fewer than two {comparison.unit}"
    return "no difference can be tested without stored predictions"


def warned(comparison: Comparison) -> str:
    """Give the warnings on the data, which may make every score of it mislead."""
    return " ".join(f"On {comparison.dataset}, {text}." for text in comparison.warnings)


def _lost(comparison: Comparison) -> str:
    return lost(comparison.ranked)


def lost(rows: Iterable[ResultRow]) -> str:
    """Name those of the rows that lost trials, and say what follows from it."""
    marked = {row: f"{row.label} ({row.mark})" for row in rows if row.mark}
    groups = {
        "With diverged trials counted as no better than a constant prediction": [
            text for row, text in marked.items() if row.can_lead
        ],
        "Unable to lead, having lost trials": [
            text for row, text in marked.items() if not row.can_lead
        ],
    }
    return " ".join(f"{words}: {_some(names)}." for words, names in groups.items() if names)


def unconverged(comparison: Comparison) -> str:
    """Name the networks whose scores may be set by the number of epochs."""
    if not (rows := [row for row in comparison.ranked if not row.converged]):
        return ""
    return (
        f"{named(rows)} had not converged: the loss was still falling at the last epoch. So any "
        "verdict holds for this training only, and more --epochs may change it."
    )


def _on_validation(comparison: Comparison) -> str:
    if comparison.part == "test" or not comparison.tested:
        return ""
    return (
        "These verdicts are of the validation rows, which favour a model that chose more on them. "
        "Confirm them on the test rows."
    )


def _asked(comparison: Comparison) -> dict[ResultRow, Gap]:
    """The tested gaps that answer the reader's question."""
    gaps = comparison.gaps if comparison.reference else comparison.contest
    return {row: gap for row, gap in gaps.items() if gap.tested and not row.control}


def _against(comparison: Comparison) -> str:
    if (one := comparison.reference) is None:
        if comparison.against and comparison.ranked:
            return f"{comparison.against} has no score here, so nothing is held against it."
        return ""
    if not _asked(comparison):
        return ""
    gaps = {row: gap for row, gap in comparison.gaps.items() if not row.control}
    return f"Against {one.label} ({_score(comparison, one.mean)}), {_sides(gaps)}."


def _sides(gaps: Mapping[ResultRow, Gap]) -> str:
    """Sort the rows by the verdict on their gap from one row."""
    sides = {
        "ahead of it": [row for row, gap in gaps.items() if gap.ahead],
        "behind it": [row for row, gap in gaps.items() if gap.behind],
        UNDETECTED: [row for row, gap in gaps.items() if gap.tested and not gap.detected],
        "not tested": [row for row, gap in gaps.items() if not gap.tested],
    }
    return "; ".join(f"{words}: {named(rows)}" for words, rows in sides.items() if rows)


def hidden(comparison: Comparison) -> str:
    """How large a gap could hide where none is detected, and what would show it."""
    if not (open_ := {row: gap for row, gap in _asked(comparison).items() if not gap.detected}):
        return ""
    size = max(max(-gap.low, gap.high) for gap in open_.values())
    some = (
        "any size" if size >= comparison.metric.bounds[1] else f"up to {_amount(comparison, size)}"
    )
    said = f"A gap of {some} could hide in the noise."
    share = sorted(gap.reducible for gap in open_.values())[len(open_) // 2]
    rows = counted(comparison.design.rows, f"{comparison.part} row")
    if comparison.design.units:
        rows += f" and their {comparison.design.unit_name}"
    if share < WORTHWHILE:
        return f"{said} More {comparison.unit} would hardly help: the {rows} set the limit."
    if share > ALMOST_ALL:
        return f"{said} More {comparison.unit} would help."
    return (
        f"{said} More {comparison.unit} would help, but narrow the intervals by about "
        f"{share:.0%} at most: the rest is due to the {rows}."
    )


def _swept(comparison: Comparison) -> str:
    if chosen := [row for row in comparison.ranked if row in comparison.chosen]:
        return f"Chosen from the sweep on validation scores: {_some(map(_choice, chosen))}."
    if len({row.model for row in comparison.ranked}) < len(comparison.ranked):
        return "The sweep has no validation scores to choose by, so each point competes."
    return ""


def _choice(row: ResultRow) -> str:
    if not row.points:
        return row.label
    splits = collections.Counter(point.swept for point in row.points.values())
    each = (f"{swept} on {counted(count, 'split')}" for swept, count in splits.most_common())
    return f"{row.name} ({_some(each)})"


def floor(comparison: Comparison) -> str:
    """Set the means beside the best row that needs no training. No test is made of that."""
    rows = [row for row in comparison.ranked if row.can_lead]
    if not (comparison.floors and rows):
        return ""
    name, best = next(iter(comparison.floors.items()))
    trivial = f"the trivial score ({name}: {_score(comparison, best.mean)})"
    sign = comparison.metric.sign
    no_better = [row for row in rows if sign * (row.mean - best.mean) < 1e-9]
    if no_better == rows and _all_compete(comparison):
        return f"No model has a better mean than {trivial}."
    if no_better:
        said = f"With a mean no better than {trivial}: {named(no_better)}."
    elif len(rows) > 1 and _all_compete(comparison):
        said = f"Every model has a better mean than {trivial}."
    else:
        said = f"With a better mean than {trivial}: {named(rows)}."
    better = {row: comparison.ends(row.estimate) for row in rows if row not in no_better}
    close = [row for row, ends in better.items() if ends and ends[0] <= best.mean <= ends[1]]
    return f"{said} That score is within the interval of {named(close)}." if close else said


def _edgeless(comparison: Comparison) -> str:
    """Say who gains from the edges, by a test against the smallest model that sees none."""
    blind = [row for row in comparison.ranked if row.network.edgeless and row.can_lead]
    rows = [row for row in comparison.ranked if not row.network.edgeless]
    if not (blind and rows):
        return ""
    plain = min(blind, key=lambda row: row.median("parameters") or 0)
    if plain is comparison.reference:  # it has been said
        return ""
    gaps = comparison.family((row, plain) for row in rows)
    if not any(gap.tested for gap in gaps.values()):
        return ""
    score = _score(comparison, plain.mean)
    said = f"Against the model without edges, {plain.label} ({score}), {_sides(gaps)}."
    blurring = [row for row in rows if row.network.blurs]
    if len(blurring) > 1 and all(gaps[row].behind and row.converged for row in blurring):
        said += (
            f" So each layer here that blurs a vertex into its neighbours ({named(blurring)}) "
            "loses to it."
        )
    return said


def _controls(comparison: Comparison) -> str:
    controls = comparison.controls
    if not controls:
        return ""
    if not any(gap.tested for gap in controls.values()):
        rows = [*controls, *(gap.against for gap in controls.values())]
        return f"Against the controls, {_why_untested(comparison, rows)}."
    by_model: dict[str, dict[str, Gap]] = collections.defaultdict(dict)
    for row, gap in controls.items():
        by_model[gap.against.label][row.control] = gap
    outcomes = collections.defaultdict(list)
    for model, gaps in by_model.items():
        outcomes[_outcome(gaps)].append(model)
    clauses = [f"{outcome} for {_some(models)}" for outcome, models in outcomes.items()]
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
    if tested := [control for control, gap in gaps.items() if gap.tested]:
        return f"shows {UNDETECTED} from {listed(tested, 'or')}"
    return "was not tested against its controls"


def ranked(ranking: Ranking) -> str:
    (first, rank), critical = next(iter(ranking.means.items())), ranking.critical
    said = (
        f"Over {ranking.datasets} data sets under the {ranking.recipe} recipe, {first} has the "
        f"best mean rank ({rank:.2f} of {len(ranking.means)})."
    )
    if ranking.behind:
        return (
            f"{said} More than {critical:.2f} behind, and so detectably: {_some(ranking.behind)}."
        )
    if critical >= len(ranking.means) - 1:
        return f"{said} So few data sets can't show a difference in rank."
    return f"{said} No other is behind by the critical difference of {critical:.2f}."
