"""How a comparison was made and tested, in words."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from suites.reporting.comparison import Comparison
from suites.reporting.findings import counted, listed
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import LEVEL

CONFIDENCE = f"{1 - LEVEL:.0%}"
FOR_EACH_MODEL = (
    f"The {LEVEL:.0%} risk of being wrongly ruled out is for each model, so among many equal "
    "models some may be."
)
KEPT = {
    "loss": "at the epoch of the lowest validation loss",
    "score": "at the epoch of the best validation score",
    "last": "after the last epoch",
}


def _repeated(comparison: Comparison) -> bool:
    return any(row.estimate and row.estimate.count > 1 for row in comparison.rows)


def coverage(comparison: Comparison) -> str:
    """What the ± and the intervals of this comparison do and don't account for."""
    if not _repeated(comparison):
        return interval(comparison)
    across = comparison.design.across_splits
    over = "splits, with seeds averaged within each" if across else "seeds"
    return f"± is the sd over {over}. {interval(comparison)}"


def interval(comparison: Comparison) -> str:
    design, covers = comparison.design, f"A {CONFIDENCE} interval covers"
    if not _repeated(comparison):
        return f"One {comparison.unit.removesuffix('s')} gives no interval."
    if not any(row.sample for row in comparison.rows):
        return (
            f"{covers} the {comparison.unit} alone, and not the sample of {comparison.part} rows."
        )
    if design.units == 1:
        return f"There is no interval: the {comparison.part} rows are all of one graph or group."
    rows = f"the sample of {comparison.part} rows"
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
    """What each gap is taken from, and how its interval allows for the others."""
    one, shown = comparison.reference, comparison.gaps
    sides = [f"from {one.label}" if one else "from the best of the other models"]
    if comparison.chosen and not one:
        sides.append("for another point of a sweep, from the chosen one")
    if comparison.controls:
        sides.append("for a control, from the same model on the real graph")
    said = f"Gap: {'; '.join(sides)}. Worse is negative."
    if not any(gap.tested for gap in shown.values()):
        return said
    said += " One marked * is detectable: its interval leaves out 0."
    if comparison.tested and not one:
        said += " The models' intervals are Hsu's, which allow for picking the best afterwards."
    if one or len(sides) > 1:
        said += " Those from a fixed row hold together, by Bonferroni's bound."
    if not all(gap.tested for gap in shown.values()):
        said += " A row without an interval takes no part in the tests."
    return said


def among_best(comparison: Comparison) -> str:
    said = "Among best: it can't be ruled out as the best model. That is no proof of a tie."
    verdicts = [comparison.among_best(row) for row in comparison.ranked]
    if False in verdicts and True in verdicts[verdicts.index(False) :]:
        said += " A steady model can be ruled out by a gap that a noisy one below it is not."
    return f"{said} {FOR_EACH_MODEL}"


def lost_trials(rows: Sequence[ResultRow]) -> list[str]:
    """Say how the lost trials of these rows count."""
    scored, said = [row for row in rows if row.estimate], []
    if any(len(row.scores) > len(row.finished) for row in scored):
        said.append(
            "A diverged trial counts as the constant predictor, or as its row's worst trial if "
            "that is worse."
        )
    if any(row.left_out for row in scored):
        said.append("A score that leaves out lost trials can't lead, and is not tested.")
    return said


def unconverged(comparisons: Sequence[Comparison]) -> str:
    """For a paper's caption: the networks that were still improving when their epochs ran out."""
    places = []
    for one in comparisons:
        if names := [one.entrant(row) for row in one.ranked if not row.converged]:
            places.append(f"{listed(names)} on {one.dataset}")
    return f"Not converged at the last epoch: {'; '.join(dict.fromkeys(places))}." if places else ""


def protocol(comparisons: Sequence[Comparison]) -> str:
    """For a paper's caption: the repeats, the tested weights and the tuning."""
    repeats, origins = collections.defaultdict(list), collections.defaultdict(list)
    several = len({one.recipe for one in comparisons}) > 1
    kept: dict[str, None] = {}
    for one in (one for one in comparisons if one.ranked):
        name = f"{one.dataset} ({one.recipe})" if several else one.dataset
        keys = {key for row in one.ranked for key in row.scores}
        splits, seeds = (len(set(axis)) for axis in zip(*keys, strict=True))
        many = f"{splits} splits with {counted(seeds, 'seed')} each"
        repeats[many if splits > 1 else f"{counted(seeds, 'seed')} on one split"].append(name)
        sources = collections.defaultdict(list)
        for row in (row for row in one.ranked if row.values("epochs")):
            sources[one.origin(row).text or f"the {one.recipe} recipe"].append(row.model)
            kept[KEPT[row.spec.settings.training.keep]] = None
        each = [f"{source} for {listed(models)}" for source, models in sources.items()]
        origins[next(iter(sources)) if len(sources) == 1 else ", ".join(each)].append(name)

    def grouped(found: dict[str, list[str]]) -> str:
        parts = [f"{text} ({', '.join(names)})" for text, names in found.items() if text]
        return next(iter(found)) if len(found) == 1 else "; ".join(parts)

    if not repeats:
        return ""
    parts = listed(dict.fromkeys(one.part for one in comparisons))
    said = [f"Mean ± sd on {parts} data, over {grouped(repeats)}."]
    if kept:
        said.append(f"Networks are scored {' or '.join(kept)}.")
        said.append(f"Settings are from {grouped(origins)}.")
    searched = any(one.origin(row).searched for one in comparisons for row in one.ranked)
    if any(one.chosen for one in comparisons):
        said.append("Of a sweep, each split uses the point with its best validation score.")
    elif not searched and all(one.summary.origins and one.recipe != "tuned" for one in comparisons):
        said.append("No settings were tuned in this run.")
    return " ".join([*said, *["Searches and tuning saw validation data only."] * searched])


def networks(comparisons: Sequence[Comparison]) -> str:
    """Say, for a paper's caption, which rows are whole networks and which are layers in ours."""
    rows = [row for comparison in comparisons for row in comparison.ranked]
    whole = dict.fromkeys(row.name for row in rows if row.network.kind == "whole")
    sentences = [f"Trained as written, with no part of ours: {listed(whole)}."] if whole else []
    if any(row.network.kind in ("layer", "outside", "module") for row in rows):
        subject = "Each other network" if whole else "Each network"
        sentences.append(f"{subject} is the named layer inside a skeleton of ours.")
    if any(row.network.wrapped for row in rows):
        sentences.append("A row marked (as a layer) is not its authors' network.")
    return " ".join(sentences)


def bold(comparisons: Sequence[Comparison]) -> str:
    if not (tested := [one for one in comparisons if one.tested]):
        return "No difference was tested."
    said = (
        f"Bold: can't be ruled out as the best at the {LEVEL:.0%} level (Hsu's comparisons with "
        f"the best, over the training and the sample of scored rows). {FOR_EACH_MODEL}"
    )
    if len(tested) < len(comparisons):
        said += " A column without bold was not tested."
    untested = [
        f"{one.entrant(row)} on {one.dataset}"
        for one in tested
        for row in one.ranked
        if one.among_best(row) is None
    ]
    return f"{said} Not tested: {listed(untested)}." if untested else said
