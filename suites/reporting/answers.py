"""The four answers of `assess`. None says more than its evidence does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from suites.core.messages import listed
from suites.reporting import findings, methods, tables
from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow
from suites.reporting.skills import SkillMap
from suites.reporting.tables import Column, Line, Table

# A difference between two scores at a skill that is worth a mention.
FAR = 0.25
AHEAD, BEHIND = "is ahead of", "is behind"
LEVEL = "shows no detectable difference from"
TOO_FEW, UNTESTED = "has too few trials for a test against", "could not be tested against"


class Answer(NamedTuple):
    """`key` names its section, and `points` lead from the answer to the evidence."""

    key: str
    question: str
    short: str
    points: list[str]
    table: Table | None = None


def answers(
    assessed: dict[str, Any], skills: SkillMap | None, on_data: Sequence[Comparison]
) -> list[Answer]:
    """Answer the four questions. `assessed` is the manifest's."""
    better = _better(assessed, on_data)
    if assessed.get("whole"):
        return [*NOT_FOR_A_NETWORK, better]
    every_comparison = [*(skills.comparisons if skills else ()), *on_data]
    return [_correct(assessed, every_comparison), _new(assessed), _able(assessed, skills), better]


NOT_FOR_A_NETWORK = (
    Answer(
        "correct",
        "Is it correct?",
        "This does not apply: a whole network has no S to be checked against.",
        ["To have its layer checked, write that as a unified.Layer, and assess it."],
    ),
    Answer(
        "new",
        "Is it new?",
        "This does not apply: the atlas holds single layers.",
        ["To find its layer's relatives, assess that layer on its own."],
    ),
    Answer(
        "able",
        "What can it do?",
        "This does not apply: the skills test one layer, in a fixed network of ours.",
        ["To map its layer's skills, assess that layer on its own."],
    ),
)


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


def _able(assessed: dict[str, Any], skills: SkillMap | None) -> Answer:
    question, portrait = "What can it do?", assessed["portrait"]
    columns = [Column("property", text=True), Column("measured", text=True)]
    table = Table("What it sees", columns, [Line(list(pair)) for pair in portrait["words"].items()])
    rows = skills.rows.items() if skills else ()
    own = [name for name, by in rows if any(r.model == assessed["model"] for r in by.values())]
    if not (skills and own and skills.scores(own[0])):
        return Answer("able", question, _untested(assessed), [], table)
    failures = skills.failures(own[0], portrait)
    points = [f"It fails at {skill}: {cause}." for skill, cause in failures.items()]
    points += [_beside(skills, own[0], name) for name in skills.rows if name not in own]
    return Answer("able", question, skills.abilities(own[0], portrait), points, table)


def _beside(skills: SkillMap, own: str, other: str) -> str:
    """Set the layer's scores at the skills beside another model's. No test is made of them."""
    ours, theirs = skills.scores(own), skills.scores(other)
    gaps = {skill: round(ours[skill] - theirs[skill], 2) for skill in ours if skill in theirs}
    if not gaps:
        return f"It and {other} have a score at no skill in common."
    sides = {
        "higher": [skill for skill, gap in gaps.items() if gap > FAR],
        "lower": [skill for skill, gap in gaps.items() if gap < -FAR],
    }
    clauses = [f"over {FAR} {side} at {listed(some)}" for side, some in sides.items() if some]
    if not clauses:
        return f"Beside {other}, it scores within {FAR} at each skill that both have a score for."
    return f"Beside {other}, it scores {', and '.join(clauses)}."


def _better(assessed: dict[str, Any], comparisons: Sequence[Comparison]) -> Answer:
    question = "Is it better, and at what cost?"
    scored = {one: one.reference for one in comparisons if one.reference and one.reference.finished}
    points = [
        f"On {one.dataset} it has no score: {tables.sentence(tables.losses(row))}"
        for one in comparisons
        for row in one.rows
        if one not in scored and row.model == assessed["model"]
    ]
    if not scored:
        return Answer("better", question, _untested(assessed), points)
    sides = {one: _sides(one) for one in scored}
    # A lead over a rival that lost trials may be due to those, and not to the layers.
    rows = [row for one in comparisons for row in one.rows]
    complete = all(row.estimate and not row.mark and row.converged for row in rows)
    verdict = _verdict({side for by_side in sides.values() for side in by_side}, complete)
    clauses = [
        f"on {one.dataset} " + "; ".join(f"it {side} {listed(names)}" for side, names in by.items())
        for one, by in sides.items()
        if by
    ]
    sentences = [f"{verdict}: {'; '.join(clauses) or 'no other model has a score'}."]
    for one, row in scored.items():
        sentences += _reservations(one, named=len(scored) > 1)
        points += [findings.setting(one), *_standing(one, row)]
    sentences.append(_cost(*next(iter(scored.items())), named=len(scored) > 1))
    points += [
        assessed["fairness"],
        f"{methods.interval(comparisons[0])} Other data were not tested.",
    ]
    return Answer("better", question, " ".join(sentences), points)


def _verdict(sides: set[str], complete: bool) -> str:
    """Choose the answer's first words. "Yes" needs a lead over all in a `complete` comparison."""
    if sides <= {TOO_FEW, UNTESTED}:
        return "Not tested"
    if BEHIND in sides:
        return "Mixed" if AHEAD in sides else "No"
    if sides == {AHEAD} and complete:
        return "Yes"
    return "In part" if AHEAD in sides else "Not detectably"


def _sides(comparison: Comparison) -> dict[str, list[str]]:
    """Sort the rivals by how the layer stands to each. The gaps are theirs, from the layer."""
    sides: dict[str, list[str]] = {AHEAD: [], BEHIND: [], LEVEL: [], TOO_FEW: [], UNTESTED: []}
    for row, gap in comparison.gaps.items():
        if gap.tested:
            side = AHEAD if gap.behind else BEHIND if gap.ahead else LEVEL
        else:
            side = TOO_FEW if len(row.scores.keys() & gap.against.scores.keys()) < 2 else UNTESTED
        sides[side].append(row.label)
    return {side: names for side, names in sides.items() if names}


def _reservations(comparison: Comparison, named: bool) -> list[str]:
    """Say which rows lost trials or had not converged, since the verdict may be due to that."""
    where = f" on {comparison.dataset}" if named else ""
    lost = [f"{row.label} ({row.mark})" for row in comparison.rows if row.mark]
    unconverged = [row.label for row in comparison.ranked if not row.converged]
    sentences = [f"Trials were lost{where}: {listed(lost)}."] if lost else []
    if unconverged:
        sentences.append(
            f"{listed(unconverged)} had not converged{where}, so more --epochs may change this."
        )
    return sentences


def _standing(comparison: Comparison, row: ResultRow) -> Iterator[str]:
    metric = comparison.metric
    others = [one for one in comparison.ranked if one is not row and one.can_lead]
    said = f"It has {metric.shown(row.mean)}{metric.unit}"
    if others:
        said += f", and the best mean of the others is {others[0].label}'s, "
        said += f"{metric.shown(others[0].mean)}{metric.unit}"
    yield f"{said}."
    yield from methods.lost_trials(comparison.rows)
    yield from filter(None, [findings.hidden(comparison), findings.floor(comparison)])


def _cost(comparison: Comparison, row: ResultRow, named: bool) -> str:
    """Give the layer's size, and its step beside that of the first rival that ran in its way."""
    sizes = sorted({round(size) for size in row.values("parameters")})
    subject = f"On {comparison.dataset} its" if named else "Its"
    span = " to ".join(f"{size:,}" for size in dict.fromkeys([sizes[0], sizes[-1]]))
    size = f"{subject} network has {span} parameters"
    for rival in comparison.rows:
        if rival is not row and (step := _step_beside(row, rival)):
            return f"{size}. {step}"
    return f"{size}. No rival's step was timed in the same way as its own."


def _step_beside(row: ResultRow, rival: ResultRow) -> str:
    """Compare two steps that both ran on our kernels, or else two that both ran without them."""
    ours, theirs = row.step_times(), rival.step_times()
    captured = next((one for one in ours if one in theirs), None)
    times: tuple[float | None, float | None]
    if captured is not None and not (row.is_module or rival.is_module):
        metric, how, times = "step_ms", "on our kernels", (ours[captured], theirs[captured])
    else:
        metric, how = "pyg_step_ms", "as PyG runs them"
        times = row.pyg_step(), rival.pyg_step()
    own, other = times
    if not (own and other):
        return ""
    busy = ", while other work ran" if row.shared(metric) or rival.shared(metric) else ""
    return (
        f"A step takes {own / other:,.1f} times {rival.label}'s, with both {how} "
        f"({tables.milliseconds(own)} and {tables.milliseconds(other)} ms{busy})."
    )
