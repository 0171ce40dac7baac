"""The four answers of `assess`. None says more than its evidence does."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from suites.core.messages import listed
from suites.reporting import findings, methods, tables
from suites.reporting.comparison import Comparison
from suites.reporting.rows import Row
from suites.reporting.skills import Map
from suites.reporting.tables import Column, Line, Table

# A difference of skill that one seed is enough to show.
FAR = 0.25
AHEAD, BEHIND = "is ahead of", "is behind"
LEVEL, UNTESTED = "shows no detectable difference from", "has too few trials for a test against"


class Answer(NamedTuple):
    """`key` names its section, and `points` lead from the answer to the evidence."""

    key: str
    question: str
    short: str
    points: list[str]
    table: Table | None = None


def answers(assessed: dict[str, Any], comparisons: Sequence[Comparison]) -> list[Answer]:
    """`assessed` is the manifest's."""
    skills, others = Map.among(comparisons)
    return [
        _correct(assessed, comparisons),
        _new(assessed),
        _able(assessed, skills),
        _better(assessed, others),
    ]


def _correct(assessed: dict[str, Any], comparisons: Sequence[Comparison]) -> Answer:
    found, short = assessed["soundness"], assessed["soundness"]["short"]
    points = list(found["points"])
    if assessed["mismatch"]:
        short = short if found["failed"] else "No: it fails the check that comes before training."
        points.append(tables.sentence(f"On the data, {assessed['mismatch']}"))
    rows = [row for one in comparisons for row in one.rows if row.model == assessed["model"]]
    if errors := [error for row in rows for error in row.values("equivalence_error")]:
        points.append(f"On the data that it trained on, its routes agree to {max(errors):.0e}.")
    columns = [Column("check", text=True), Column("result", text=True)]
    table = Table("The checks", columns, [Line(list(pair)) for pair in found["checks"].items()])
    return Answer("correct", "Is it correct?", short, points, table)


def _new(assessed: dict[str, Any]) -> Answer:
    found = assessed["portrait"]
    points = [*found["verdict"], found["method"]]
    if row := assessed["relative"]:
        options = ", ".join(f"{key}={value}" for key, value in found["nearest"]["options"].items())
        points.append(
            f"Below, its nearest relative is the row {row}{f' ({options})' * bool(options)}."
        )
    return Answer("new", "Is it new?", found["new"], points)


def _untested(assessed: dict[str, Any]) -> str:
    return f"Not tested: {'it failed the check' if assessed['mismatch'] else 'no trial finished'}."


def _able(assessed: dict[str, Any], skills: Map | None) -> Answer:
    words = assessed["portrait"]["words"]
    columns = [Column("property", text=True), Column("measured", text=True)]
    table = Table("What it sees", columns, [Line(list(pair)) for pair in words.items()])
    rows = skills.rows.items() if skills else ()
    own = [name for name, by in rows if any(r.model == assessed["model"] for r in by.values())]
    if not (skills and own and (ours := skills.scores(own[0]))):
        return Answer("able", "What can it do?", _untested(assessed), [], table)
    points, others = [], {name: skills.scores(name) for name in skills.rows if name not in own}
    for name, theirs in others.items():
        gaps = {skill: ours[skill] - theirs[skill] for skill in ours if skill in theirs}
        sides = {
            "far better at": [skill for skill, gap in gaps.items() if gap > FAR],
            "far worse at": [skill for skill, gap in gaps.items() if gap < -FAR],
        }
        said = [f"{side} {listed(some)}" for side, some in sides.items() if some]
        points.append(
            f"Beside {name}, it is {', and '.join(said) or 'much the same at each skill'}."
        )
    return Answer("able", "What can it do?", f"It {skills.abilities(own[0])}.", points, table)


def _better(assessed: dict[str, Any], comparisons: Sequence[Comparison]) -> Answer:
    question = "Is it better, and at what cost?"
    scored = {one: row for one in comparisons if (row := one.reference)}
    points = [
        f"On {one.dataset} it has no score: {tables.sentence(tables.losses(row))}"
        for one in comparisons
        for row in one.rows
        if one not in scored and row.model == assessed["model"]
    ]
    if not scored:
        return Answer("better", question, _untested(assessed), points)
    sides = {one: _sides(one) for one in scored}
    kinds = {kind for found in sides.values() for kind in found}
    whole = not points and all(row.estimate for one in scored for row in one.rows)
    if kinds <= {UNTESTED}:
        lead = "Not tested"
    elif BEHIND in kinds:
        lead = "Mixed" if AHEAD in kinds else "No"
    else:
        lead = (
            "Yes"
            if kinds == {AHEAD} and whole
            else "In part"
            if AHEAD in kinds
            else "Not detectably"
        )
    each = [
        f"on {one.dataset} it {'; it '.join(f'{kind} {listed(n)}' for kind, n in found.items())}"
        for one, found in sides.items()
        if found
    ]
    for one, row in scored.items():
        points += [findings.setting(one), *_standing(one, row)]
    points += [
        assessed["fairness"],
        f"{methods.interval(comparisons[0])} Other data were not tested.",
    ]
    short = f"{lead}: {'; '.join(each) or 'no other model has a score'}."
    return Answer("better", question, f"{short} {_cost(*next(iter(scored.items())))}", points)


def _sides(comparison: Comparison) -> dict[str, list[str]]:
    """The gaps are the others', so one that is behind puts the layer ahead."""
    found = collections.defaultdict(list)
    for row, gap in comparison.gaps.items():
        kind = AHEAD if gap.behind else BEHIND if gap.ahead else LEVEL if gap.tested else UNTESTED
        found[kind].append(row.label)
    return {kind: found[kind] for kind in (AHEAD, BEHIND, LEVEL, UNTESTED) if kind in found}


def _standing(comparison: Comparison, row: Row) -> Iterator[str]:
    metric, others = comparison.metric, [one for one in comparison.ranked if one is not row]
    said = f"It has {metric.shown(row.mean)}{metric.unit}"
    if others:
        said += f", and the best of the others, {others[0].label}, has "
        said += f"{metric.shown(others[0].mean)}{metric.unit}"
    yield f"{said}."
    if len(row.scores) < len(row.records):
        yield f"Its score leaves out lost trials: {tables.sentence(tables.losses(row))}"
    yield from filter(None, [findings.hidden(comparison), findings.floor(comparison)])


def _cost(comparison: Comparison, row: Row) -> str:
    size, time = row.median("parameters"), row.median("step_ms")
    said = f"It has {size or 0:,.0f} parameters"
    timed = [one for one in comparison.rows if one is not row and one.median("step_ms")]
    if not (time and timed):
        return f"{said}. Too few steps ran to be timed."
    ratio = time / (timed[0].median("step_ms") or time)
    busy = " (while other work ran)" * (row.shared("step_ms") or timed[0].shared("step_ms"))
    return f"{said}, and a step takes {time:,.1f} ms, {ratio:,.1f} times {timed[0].label}'s{busy}."
