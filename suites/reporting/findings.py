"""What a comparison shows, in words."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping

from suites.core.messages import counted, listed
from suites.core.records import Manifest, Record
from suites.reporting.comparison import Comparison
from suites.reporting.ranks import Ranking
from suites.reporting.rows import Row
from suites.reporting.verdicts import Gap

UNDETECTED = "no detectable difference"
# A sentence names this many models, and counts any more.
NAMED = 12
# More seeds are said to help if they could take the first share of an interval's width away.
WORTHWHILE, ALMOST_ALL = 0.25, 0.9


def _some(names: Iterable[str]) -> str:
    if len(every := list(names)) <= NAMED:
        return listed(every)
    return listed([*every[: NAMED - 2], f"{len(every) - NAMED + 2:,} others"])


def _named(rows: Iterable[Row]) -> str:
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
        return comparison.about
    repeats = counted(max(counts), comparison.unit.removesuffix("s"))
    rows = counted(comparison.design.rows, f"{comparison.part} row")
    scored = f"The score is {comparison.metric.title} on {rows}, over {repeats}."
    return f"{comparison.about} {scored}".strip()


def points(comparison: Comparison) -> list[str]:
    """The finding, one answer at a time."""
    said = (_models, _against, hidden, _swept, floor, _edgeless, _controls)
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
    first, *others = comparison.ranked
    lost = sum(record.status in ("failed", "diverged") for record in first.records)
    score = _score(comparison, first.mean)
    score += f", leaving out {counted(lost, 'lost trial')}" if lost else ""
    if not others:
        return f"{first.label} has a {comparison.score} of {score}."
    most = "highest" if comparison.metric.sign > 0 else "lowest"
    margin = first.mean - others[0].mean
    by = "level with" if abs(margin) < 1e-9 else f"{_amount(comparison, margin)} ahead of"
    lead = f"{first.label} has the {most} {comparison.score} ({score}), {by} {others[0].label}"
    if not comparison.tested:
        return f"{lead}, but {_why_untested(comparison)}."
    if first not in comparison.best:
        lead += f". But on the {comparison.unit} that both finished, it is behind another"
    if not (rest := [row for row in others if row in comparison.best]):
        return f"{lead}. Every other model is ruled out as the best."
    gaps = {row: gap for row in others if (gap := comparison.contest.get(row)) and gap.tested}
    kinds = {
        f"Within noise, with {UNDETECTED} from the best": [
            row for row in rest if row in gaps and not gaps[row].ahead
        ],
        "Ahead of it on the trials that both finished": [r for r in gaps if gaps[r].ahead],
        "With too few trials for a test": [row for row in rest if row not in gaps],
        "Ruled out as the best": [row for row in others if row not in rest],
    }
    return ". ".join([lead, *(f"{k}: {_named(rows)}" for k, rows in kinds.items() if rows)]) + "."


def _why_untested(comparison: Comparison) -> str:
    return f"no difference can be tested with fewer than two {comparison.unit}"


def _asked(comparison: Comparison) -> dict[Row, Gap]:
    """The tested gaps that answer the reader's question."""
    gaps = comparison.gaps if comparison.reference else comparison.contest
    return {row: gap for row, gap in gaps.items() if gap.tested and not row.control}


def _against(comparison: Comparison) -> str:
    if (one := comparison.reference) is None:
        absent = comparison.against and comparison.ranked
        return f"{comparison.against} has no score here, so nothing is held against it." * bool(
            absent
        )
    if not (gaps := _asked(comparison)):
        return ""
    kinds = {
        "ahead of it": [row for row, gap in gaps.items() if gap.ahead],
        "behind it": [row for row, gap in gaps.items() if gap.behind],
        UNDETECTED: [row for row, gap in gaps.items() if not gap.detected],
    }
    clauses = "; ".join(f"{words}: {_named(rows)}" for words, rows in kinds.items() if rows)
    return f"Against {one.label} ({_score(comparison, one.mean)}), {clauses}."


def hidden(comparison: Comparison) -> str:
    """How large a gap could hide where none is detected, and what would show it."""
    if not (open_ := {row: gap for row, gap in _asked(comparison).items() if not gap.detected}):
        return ""
    size = max(max(-gap.low, gap.high) for gap in open_.values())
    some = (
        "any size" if size >= comparison.metric.bounds[1] else f"up to {_amount(comparison, size)}"
    )
    said = f"A gap of {some} could hide in the noise."
    if not comparison.predicted:
        return f"{said} More {comparison.unit} would narrow that."
    share = sorted(gap.reducible for gap in open_.values())[len(open_) // 2]
    rows = counted(comparison.design.rows, f"{comparison.part} row")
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
        return f"Chosen from the sweep on validation scores: {_named(chosen)}."
    if len({row.model for row in comparison.ranked}) < len(comparison.ranked):
        return "The sweep has no validation scores to choose by, so each point competes."
    return ""


def _no_better(comparison: Comparison, rows: Iterable[Row], mean: float) -> list[Row]:
    return [row for row in rows if comparison.metric.sign * (row.mean - mean) < 1e-9]


def floor(comparison: Comparison) -> str:
    """Who does no better, on average, than the best row that needs no training."""
    if not (comparison.floors and (rows := comparison.ranked)):
        return ""
    name, best = next(iter(comparison.floors.items()))
    trivial = f"the trivial score ({name}: {_score(comparison, best.mean)})"
    if not (behind := _no_better(comparison, rows, best.mean)):
        return f"{'Every model' if len(rows) > 1 else 'It'} beats {trivial}."
    if len(behind) == len(rows):
        return f"No model beats {trivial}."
    return f"Not better than {trivial}: {_named(behind)}."


def _edgeless(comparison: Comparison) -> str:
    """Who gains nothing from the edges, beside the smallest model that sees none."""
    blind = [row for row in comparison.ranked if row.edgeless]
    if not (blind and (rows := [row for row in comparison.ranked if not row.edgeless])):
        return ""
    plain = min(blind, key=lambda row: row.median("parameters") or 0)
    model = f"the model without edges, {plain.label}, at {_score(comparison, plain.mean)}"
    gaps = {r: gap for r, gap in comparison.family((r, plain) for r in rows).items() if gap.tested}
    if not (behind := _no_better(comparison, rows, plain.mean)):
        close = [row for row, gap in gaps.items() if not gap.ahead]
        doubt = f", though not detectably for {_named(close)}" if close else ""
        return f"Each model that uses the edges has a better mean than {model}{doubt}."
    said = f"No better on average than {model}: {_named(behind)}"
    if worse := [row for row in behind if row in gaps and gaps[row].behind]:
        said += f"; detectably worse: {_named(worse)}"
    blurring = [row for row in rows if row.blurs]
    # The first is the best of them.
    if len(blurring) < 2 or _no_better(comparison, [plain], blurring[0].mean):
        return f"{said}."
    if not set(blurring) & set(worse):
        return f"{said}."
    linear = f"a linear {'classifier' if comparison.metric.share else 'model'}"
    kind = linear if plain.spec["settings"]["depth"] == 0 else "that model"
    return (
        f"{said}. So each layer here that blurs a vertex into its neighbours "
        f"({_named(blurring)}) loses to {kind}."
    )


def _controls(comparison: Comparison) -> str:
    if not comparison.controls:
        return ""
    by_model: dict[str, dict[str, Gap]] = collections.defaultdict(dict)
    for row, gap in comparison.controls.items():
        if gap.tested:
            by_model[gap.against.label][row.control] = gap
    if not by_model:
        return f"Against the controls, {_why_untested(comparison)}."
    outcomes = collections.defaultdict(list)
    for model, gaps in by_model.items():
        outcomes[_outcome(gaps)].append(model)
    clauses = [f"{outcome} for {_some(models)}" for outcome, models in outcomes.items()]
    return f"The real graph {'; it '.join(clauses)}."


def _outcome(gaps: Mapping[str, Gap]) -> str:
    ahead = [control for control, gap in gaps.items() if gap.behind]
    behind = [control for control, gap in gaps.items() if gap.ahead]
    if not (ahead or behind):
        return f"shows {UNDETECTED} from {'any' if len(gaps) > 1 else 'the'} control"
    sides = [
        f"{side} {'every control' if len(names) == len(gaps) > 1 else listed(names)}"
        for side, names in (("ahead of", ahead), ("behind", behind))
        if names
    ]
    return f"is {' but '.join(sides)}"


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
