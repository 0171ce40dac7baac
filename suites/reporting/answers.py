"""The four answers of `assess`. Each begins with "Yes", "No" or "Not shown"."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from suites.core.messages import listed
from suites.plan.skills import LOW, SKILLS, SUCCEEDS
from suites.reporting import cells, contrasts, findings, methods
from suites.reporting.comparison import Comparison
from suites.reporting.grid import Column, Line, Table
from suites.reporting.rows import ResultRow
from suites.reporting.skills import SkillMap
from suites.reporting.wording import score_with_unit, sentence
from suites.runtime.faults import OUT_OF_MEMORY
from suites.store.records import Record

# Two scores at a skill are worth a mention if they are further apart than this.
FAR = 0.25
ABLE = "What can it do? Anything that GCN can't?"
AHEAD, BEHIND = "is ahead of", "is behind"
TIED = "shows no detectable difference from"
TOO_FEW, UNTESTED = "has too few trials for a test against", "could not be tested against"


class Answer(NamedTuple):
    """A question with its short answer. `key` names its section, and `points` give the evidence."""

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
        "Not shown: only a single layer can be checked, and this is a whole network.",
        ["To have its layer checked, write that as a unified.Layer, and assess it."],
    ),
    Answer(
        "new",
        "Is it new?",
        "Not shown: only a single layer can be held against the known ones.",
        ["To find its layer's relatives, assess that layer on its own."],
    ),
    Answer(
        "able",
        ABLE,
        "Not shown: our tasks for that test one layer, in a fixed network of ours.",
        ["To map its layer's skills, assess that layer on its own."],
    ),
)


def _correct(assessed: dict[str, Any], comparisons: Sequence[Comparison]) -> Answer:
    soundness = assessed["soundness"]
    ours = [row for each in comparisons for row in each.rows if row.model == assessed["model"]]
    failed = [record for row in ours for record in row.lost if record.status == "failed"]
    if soundness["failed"] or not (assessed["mismatch"] or failed):
        short = soundness["short"]
    elif assessed["mismatch"]:
        short = "No: it fails the check that comes before training."
    else:
        short = _after_failures(failed)
    points = list(soundness["points"])
    if assessed["mismatch"]:
        points.append(sentence(f"On the data, {assessed['mismatch']}"))
    errors = [error for row in ours for error in row.values("equivalence_error")]
    if errors:
        points.append(f"On its training data, its implementations agree to {max(errors):.0e}.")
    table = _table_of_pairs("The checks", ("check", "result"), soundness["checks"])
    return Answer("correct", "Is it correct?", short, points, table)


def _after_failures(failed: list[Record]) -> str:
    """Answer for a layer that failed in training. A lack of memory shows no fault in it."""
    crashes = [record for record in failed if not record.reason.startswith(OUT_OF_MEMORY)]
    opening, first = ("No", crashes[0]) if crashes else ("Not shown", failed[0])
    return sentence(f"{opening}: it fails on {first.spec.dataset} ({first.reason})")


def _table_of_pairs(title: str, headings: tuple[str, str], pairs: dict[str, str]) -> Table:
    columns = [Column(heading, text=True) for heading in headings]
    return Table(title, columns, [Line(list(pair)) for pair in pairs.items()])


def _new(assessed: dict[str, Any]) -> Answer:
    portrait = assessed["portrait"]
    points = [*portrait["verdict"], portrait["method"]]
    if relative := assessed["relative"]:
        options = [f"{key}={value}" for key, value in portrait["nearest"]["options"].items()]
        if options:
            relative += f" ({', '.join(options)})"
        points.append(f"Below, its nearest relative is the row {relative}.")
    return Answer("new", "Is it new?", portrait["new"], points)


def _untested(assessed: dict[str, Any]) -> str:
    return f"Not shown: {'it failed the check' if assessed['mismatch'] else 'no trial finished'}."


def _able(assessed: dict[str, Any], skills: SkillMap | None) -> Answer:
    portrait = assessed["portrait"]
    table = _table_of_pairs("What it sees", ("property", "measured"), portrait["words"])
    labels = [
        label
        for label, by_skill in (skills.rows.items() if skills else ())
        if any(row.model == assessed["model"] for row in by_skill.values())
    ]
    if not (skills and labels and skills.scores(labels[0])):
        return Answer("able", ABLE, _untested(assessed), [], table)
    label = labels[0]
    failures = skills.failures(label, portrait)
    points = [f"It can't {SKILLS[skill].ability}: {cause}." for skill, cause in failures.items()]
    points += [_skills_beside(skills, label, other) for other in skills.rows if other not in labels]
    short = _abilities(skills.scores(label), skills.scores_of_layer("gcn"), list(failures))
    return Answer("able", ABLE, short, points, table)


def _abilities(scores: dict[str, float], of_gcn: dict[str, float], failures: list[str]) -> str:
    """Say what the layer can do, from its scores at the skills and those of GCN.

    "No" needs a cause for its failure at each skill that GCN lacks, since training may be to blame.
    """
    shown = [skill for skill, score in scores.items() if score > SUCCEEDS]
    open_to_it = [skill for skill in SKILLS if of_gcn.get(skill, 0) <= SUCCEEDS]
    beyond = [
        skill
        for skill in shown
        if skill in open_to_it and round(scores[skill] - of_gcn.get(skill, 1), 2) > FAR
    ]
    if beyond:
        opening = f"Yes: it can {_in_words(beyond)}, where GCN is far behind."
    elif set(open_to_it) <= set(failures):
        opening = "No: it can't do any of the tasks that GCN misses."
    else:
        opening = "Not shown: it solved no task at which GCN is far behind."
    in_part = [skill for skill, score in scores.items() if LOW <= score <= SUCCEEDS]
    unlearnt = [skill for skill in scores if scores[skill] < LOW and skill not in failures]
    outcomes = {
        f"It can {'also ' if beyond else ''}": _in_words(set(shown) - set(beyond)),
        "It partly learned to ": _in_words(in_part),
        "It can't ": _in_words(failures, "or"),
        "In a short training, it did not learn to ": _in_words(unlearnt, "or"),
        "No trial says whether it can ": _in_words(SKILLS.keys() - scores.keys(), "or"),
    }
    return " ".join([opening, *(f"{start}{words}." for start, words in outcomes.items() if words)])


def _in_words(skills: Collection[str], joint: str = "and") -> str:
    return listed([skill.ability for name, skill in SKILLS.items() if name in skills], joint)


def _skills_beside(skills: SkillMap, label: str, other: str) -> str:
    """Set the layer's scores at the skills beside another model's. No test is made of them."""
    ours, theirs = skills.scores(label), skills.scores(other)
    gaps = {skill: round(ours[skill] - theirs[skill], 2) for skill in ours if skill in theirs}
    if not gaps:
        return f"It and {other} have a score at no skill in common."
    sides = {
        "higher": [skill for skill, gap in gaps.items() if gap > FAR],
        "lower": [skill for skill, gap in gaps.items() if gap < -FAR],
    }
    clauses = [f"over {FAR} {side} at {listed(names)}" for side, names in sides.items() if names]
    if not clauses:
        return f"Beside {other}, it scores within {FAR} at each skill that both have a score for."
    return f"Beside {other}, it scores {', and '.join(clauses)}."


def _better(assessed: dict[str, Any], comparisons: Sequence[Comparison]) -> Answer:
    question = "Is it better, and at what cost?"
    scored: dict[Comparison, ResultRow] = {}
    points = []
    for comparison in comparisons:
        if comparison.reference and comparison.reference.finished:
            scored[comparison] = comparison.reference
            continue
        for row in comparison.rows:
            if row.model == assessed["model"]:
                reason = sentence(cells.why_lost(row))
                points.append(f"On {comparison.dataset} it has no score: {reason}")
    if not scored:
        return Answer("better", question, _untested(assessed), points)

    # A lead over a rival that lost trials may be due to those, and not to the layers.
    rows = [row for comparison in comparisons for row in comparison.rows]
    is_sound = all(row.estimate and not row.lost and row.converged for row in rows)
    is_sound &= all(comparison.beats_trivial_scores(row) for comparison, row in scored.items())
    name_datasets = len(scored) > 1
    sentences = [_against_rivals(list(scored), is_sound)]
    for comparison, row in scored.items():
        sentences += _reservations(comparison, row, name_datasets)
        points += [methods.task(comparison), *_standing(comparison, row)]
    comparison, row = next(iter(scored.items()))
    sentences.append(_cost(comparison, row, name_datasets))
    points.append(assessed["fairness"])
    points.append(f"{methods.interval(comparisons[0])} Other data were not tested.")
    return Answer("better", question, " ".join(sentences), points)


def _against_rivals(comparisons: list[Comparison], is_sound: bool) -> str:
    """Give the verdict, and then say how the layer stands to each rival on each data set."""
    sides: set[str] = set()
    clauses = []
    for comparison in comparisons:
        rivals = _rivals_by_side(comparison)
        sides.update(rivals)
        if rivals:
            standings = [f"it {side} {listed(names)}" for side, names in rivals.items()]
            clauses.append(f"on {comparison.dataset} {'; '.join(standings)}")
    return f"{_verdict(sides, is_sound)}: {'; '.join(clauses) or 'no other model has a score'}."


def _verdict(sides: set[str], is_sound: bool) -> str:
    """Choose the answer's first words. "Yes" needs a lead over all, with no reservation."""
    if BEHIND in sides:
        return "No"
    return "Yes" if sides == {AHEAD} and is_sound else "Not shown"


def _rivals_by_side(comparison: Comparison) -> dict[str, list[str]]:
    """Sort the rivals by how the layer stands to each. The gaps are theirs, from the layer."""
    sides: dict[str, list[str]] = {AHEAD: [], BEHIND: [], TIED: [], TOO_FEW: [], UNTESTED: []}
    for row, gap in comparison.gaps.items():
        if gap.behind:
            side = AHEAD
        elif gap.ahead:
            side = BEHIND
        elif gap.tested:
            side = TIED
        elif len(row.scores.keys() & gap.against.scores.keys()) < 2:
            side = TOO_FEW
        else:
            side = UNTESTED
        sides[side].append(row.label)
    return {side: names for side, names in sides.items() if names}


def _reservations(comparison: Comparison, ours: ResultRow, name_dataset: bool) -> list[str]:
    """Say what makes a lead worth less: lost trials, too little training, or too low a score."""
    where = f" on {comparison.dataset}" if name_dataset else ""
    lost = [row.marked(row.label) for row in comparison.rows if row.lost]
    unconverged = [row.label for row in comparison.ranked if not row.converged]
    sentences = [f"Trials were lost{where}: {listed(lost)}."] if lost else []
    if not comparison.beats_trivial_scores(ours):
        sentences.append(f"Its mean{where} is no better than a guess that needs no training.")
    if unconverged:
        sentences.append(
            f"{listed(unconverged)} had not converged{where}, so more --epochs may change this."
        )
    return sentences


def _standing(comparison: Comparison, row: ResultRow) -> Iterator[str]:
    """Give the layer's mean beside the best of the others, and say how sure that is."""
    others = [other for other in comparison.ranked if other is not row and other.can_lead]
    text = f"It has {score_with_unit(comparison, row.mean)}"
    if others:
        best = score_with_unit(comparison, others[0].mean)
        text += f", and the best mean of the others is {others[0].label}'s, {best}"
    yield f"{text}."
    yield from methods.lost_trials(comparison.rows)
    yield from filter(
        None, [findings.hidden_gap(comparison), contrasts.with_trivial_score(comparison)]
    )


def _cost(comparison: Comparison, row: ResultRow, name_dataset: bool) -> str:
    """Give the layer's size, and its step beside that of the first rival that ran in its way."""
    subject = f"On {comparison.dataset} its" if name_dataset else "Its"
    size = f"{subject} network has {cells.span(row.values('parameters'), ' to ')} parameters"
    for rival in comparison.rows:
        step = "" if rival is row else _step_beside(row, rival)
        if step:
            return f"{size}. {step}"
    return f"{size}. No rival's step was timed in the same way as its own."


def _step_beside(row: ResultRow, rival: ResultRow) -> str:
    """Compare two steps that both ran on our kernels, or else two that both ran without them."""
    rival_times = rival.step_times()
    in_common = [captured for captured in row.step_times() if captured in rival_times]
    if in_common and not (row.is_module or rival.is_module):
        metric, how = "step_ms", "on our kernels"
        ours, theirs = row.step_times().get(in_common[0]), rival_times.get(in_common[0])
    else:
        metric, how = "pyg_step_ms", "as PyG runs them"
        ours, theirs = row.pyg_step(), rival.pyg_step()
    if not (ours and theirs):
        return ""
    times = f"{cells.milliseconds(ours)} and {cells.milliseconds(theirs)} ms"
    if row.shared_hardware(metric) or rival.shared_hardware(metric):
        times += ", while other work ran"
    return f"A step takes {ours / theirs:,.1f} times {rival.label}'s, with both {how} ({times})."
