"""How a comparison was made and tested, in words."""

from __future__ import annotations

from collections.abc import Sequence

from suites.core.messages import counted
from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import LEVEL
from suites.reporting.wording import labels_of

CONFIDENCE = f"{1 - LEVEL:.0%}"
FOR_EACH_MODEL = (
    f"The {LEVEL:.0%} risk of being wrongly ruled out is for each model, so among many equal "
    "models some may be."
)
AMONG_BEST = (
    "Among best: it can't be ruled out as the best model. That is no proof of a tie. "
    f"{FOR_EACH_MODEL}"
)


def task(comparison: Comparison) -> str:
    """Describe the task, and say on how many rows and trials it was scored."""
    counts = [row.estimate.count for row in comparison.rows if row.estimate]
    if not (counts and comparison.design.rows):
        return comparison.summary.about
    repeats = counted(max(counts), comparison.repeat)
    rows = counted(comparison.design.rows, f"{comparison.part} row")
    scored = f"The score is {comparison.metric.title} on {rows}, over {repeats}."
    return f"{comparison.summary.about} {scored}".strip()


def _is_repeated(comparison: Comparison) -> bool:
    return any(row.estimate and row.estimate.count > 1 for row in comparison.rows)


def coverage(comparison: Comparison) -> str:
    """Say what the ± and the intervals do and don't account for."""
    if not _is_repeated(comparison):
        return interval(comparison)
    over = "splits, with seeds averaged within each" if comparison.design.across_splits else "seeds"
    return f"± is the sd over {over}. {interval(comparison)}"


def interval(comparison: Comparison) -> str:
    """Say what the intervals account for, or why there are none."""
    design, covers = comparison.design, f"A {CONFIDENCE} interval covers"
    rows = f"the sample of {comparison.part} rows"
    if not _is_repeated(comparison):
        return f"One {comparison.repeat} gives no interval."
    if not any(row.sample for row in comparison.rows):
        return f"{covers} the {comparison.repeat}s alone, and not {rows}."
    if design.units == 1:
        return f"There is no interval: the {comparison.part} rows are all of one graph or group."
    if design.units:
        rows += f", whose units are {design.unit_name} (worth {design.units:,.0f} of equal size)"
    if design.unit_name == "communities":
        rows += ", but no group that the edges don't show"
    if design.across_splits:
        return (
            f"{covers} the choice of split, the training and {rows}; splits overlap, so it has the "
            "Nadeau–Bengio correction."
        )
    return f"{covers} the seeds and {rows}, on this one split."


def gaps(comparison: Comparison) -> str:
    """Say what each gap is taken from, and how its interval allows for the others."""
    reference = comparison.reference
    taken_from = [f"from {reference.label}" if reference else "from the best of the other models"]
    if comparison.chosen and not reference:
        taken_from.append("for another point of a sweep, from the chosen one")
    if comparison.control_gaps:
        taken_from.append("for a control, from the same model on the real graph")
    text = f"Gap: {'; '.join(taken_from)}. Worse is negative."
    tested = [gap.tested for gap in comparison.gaps.values()]
    if not any(tested):
        return text
    text += " One marked * is detectable: its interval leaves out 0."
    if comparison.tested and not reference:
        text += " The models' intervals are Hsu's, which allow for picking the best afterwards."
    if reference or len(taken_from) > 1:
        text += " Those from a fixed row hold together, by Bonferroni's bound."
    if not all(tested):
        text += " A row without an interval takes no part in the tests."
    return text


def out_of_order(comparison: Comparison) -> str:
    """Say why a model is ruled out, if one with a worse mean is not."""
    rows = [row for row in comparison.ranked if row.can_lead]
    kept = [row for row in rows if comparison.among_best(row)]
    above = rows[: rows.index(kept[-1])] if kept else []
    ruled_out = [row for row in above if comparison.among_best(row) is False]
    if not ruled_out:
        return ""
    return (
        f"{kept[-1].label} has a worse mean than {labels_of(ruled_out)}, and yet is not ruled "
        "out: its gap from the best varies more, so the test is less sure of it."
    )


def lost_trials(rows: Sequence[ResultRow]) -> list[str]:
    """Say how the lost trials of these rows count."""
    scored = [row for row in rows if row.estimate]
    sentences = []
    if any(len(row.scores) > len(row.finished) for row in scored):
        sentences.append(
            "A diverged trial counts as the constant predictor, or as its row's worst trial if "
            "that is worse."
        )
    if any(row.left_out for row in scored):
        sentences.append("A score that leaves out lost trials can't lead, and is not tested.")
    return sentences
