"""How a comparison was made and tested, in words."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from suites.reporting.comparison import Comparison
from suites.reporting.findings import counted, listed
from suites.reporting.statistics import LEVEL

CONFIDENCE = f"{1 - LEVEL:.0%}"
AS_BEFORE = (
    "Some of these trials have no stored predictions, so all are tested as in version 0.1: by "
    "paired t-tests with Holm's correction. An interval is for its pair alone, and can miss 0 "
    "without a difference being declared. A run in a new folder stores them."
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
    covers, rows = f"A {CONFIDENCE} interval covers", f"the sample of {comparison.part} rows"
    if not _repeated(comparison):
        return f"One {comparison.unit.removesuffix('s')} gives no interval."
    if comparison.design.across_splits:
        return (
            f"{covers} the choice of split, the training and {rows}; splits overlap, so it has the "
            "Nadeau–Bengio correction."
        )
    if comparison.predicted:
        return f"{covers} the seeds and {rows}, on this one split."
    return (
        f"{covers} the randomness of training on this one split: seeds are not independent samples "
        "of the data."
    )


def gaps(comparison: Comparison) -> str:
    """What each gap is taken from, and how its interval allows for the others."""
    one, shown = comparison.reference, comparison.gaps
    sides = [f"from {one.label}" if one else "from the best of the other models"]
    sides += ["for another point of a sweep, from the chosen one"] * bool(
        comparison.chosen and not one
    )
    sides += ["for a control, from the same model on the real graph"] * bool(comparison.controls)
    said = f"Gap: {'; '.join(sides)}. Worse is negative."
    if not any(gap.tested for gap in shown.values()):
        return said
    if not comparison.predicted:
        return f"{said} One marked * is detectable at the {LEVEL:.0%} level. {AS_BEFORE}"
    said += " One marked * is detectable: its interval leaves out 0."
    if comparison.tested and not one:
        said += " The models' intervals are Hsu's, which allow for picking the best afterwards."
    if one or len(sides) > 1:
        said += " Those from a fixed row hold together, by Bonferroni's bound."
    return said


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
        for row in (row for row in one.rows if row in one.ranked and row.values("epochs")):
            sources[one.origin(row) or f"the {one.recipe} recipe"].append(row.model)
            kept[KEPT[row.spec["settings"]["keep"]]] = None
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
    searched = any(" trials" in text for text in origins)
    if any(one.chosen for one in comparisons):
        said.append("Of a sweep, the point with the best validation score is shown.")
    elif not searched and all(one.origins and one.recipe != "tuned" for one in comparisons):
        said.append("No model was tuned on its own.")
    return " ".join([*said, *["Searches and tuning saw validation data only."] * searched])


def bold(comparisons: Sequence[Comparison]) -> str:
    if not (tested := [one for one in comparisons if one.tested]):
        return "No difference was tested."
    how = {
        True: "Hsu's comparisons with the best, over the training and the sample of scored rows",
        False: "paired t-tests with Holm's correction, where predictions were not stored",
    }
    used = "; ".join(dict.fromkeys(how[one.predicted] for one in tested))
    said = f"Bold: can't be ruled out as the best at the {LEVEL:.0%} level ({used})."
    return said + " A column without bold was not tested." * (len(tested) < len(comparisons))
