"""What a comparison shows and what its intervals cover, in words."""

from __future__ import annotations

import collections
from collections.abc import Iterable

from suites.core.records import Manifest, Record
from suites.reporting.comparison import Comparison, Difference, can_test
from suites.reporting.statistics import LEVEL

CONFIDENCE = f"{1 - LEVEL:.0%}"
UNDETECTED = "no detectable difference"
TEST = f"paired t-test at the {LEVEL:.0%} level, with Holm's correction"
# A sentence names this many models, and counts any more.
NAMED = 5


def listed(names: Iterable[str]) -> str:
    """
    >>> listed(["gcn"]), listed(["gcn", "gat", "sgc"])
    ('gcn', 'gcn, gat and sgc')
    """
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def verdict(difference: Difference, first: str, second: str) -> str:
    if difference.p is None:
        return "not tested"
    if not difference.detected:
        return UNDETECTED
    return f"{first if difference.lead > 0 else second} is ahead"


def unfinished(records: Iterable[Record], manifest: Manifest) -> str:
    asked = set(manifest.trials)
    missing = len(asked - {record.trial_id for record in records})
    if not missing:
        return ""
    return f"The sweep is unfinished: no record yet for {missing:,} of its {len(asked):,} trials."


def finding(comparison: Comparison) -> str:
    return " ".join(filter(None, [_models(comparison), _floor(comparison), _controls(comparison)]))


def _floor(comparison: Comparison) -> str:
    """Who does no better, on average, than the best row that needs no training."""
    if not (comparison.floors and (rows := comparison.ranked)):
        return ""
    (name, floor), metric = next(iter(comparison.floors.items())), comparison.metric
    behind = [row.label for row in rows if metric.sign * (row.mean - floor.mean) < 1e-9]
    trivial = f"the trivial score ({name}: {metric.shown(floor.mean)}{metric.unit})"
    if len(behind) == len(rows):
        return f"No model beats {trivial}."
    return f"Not better than {trivial}: {_some(behind, len(rows), 'models')}." if behind else ""


def _models(comparison: Comparison) -> str:
    if not comparison.ranked:
        counts = collections.Counter(record.status for record in comparison.records)
        states = listed(f"{count} {status}" for status, count in counts.items())
        return f"No model has a {comparison.score} on the real graph (trials: {states})."
    best, *others = comparison.ranked
    lost = sum(record.status in ("failed", "diverged") for record in best.records)
    metric, points = comparison.metric, comparison.metric.gap_unit
    score = f"{metric.shown(best.mean)}{metric.unit}"
    score += f", leaving out {counted(lost, 'lost trial')}" if lost else ""
    if not others:
        return f"{best.label} has a {comparison.score} of {score}."
    lead = f"{best.label} has the {'highest' if metric.sign > 0 else 'lowest'} {comparison.score}"
    lead += f" ({score})"
    tested = [pair for pair in comparison.against_best if pair.p is not None]
    if not tested:
        return f"{lead}, but {_why_untested(comparison)}."
    beaten = [pair for pair in tested if pair.detected and pair.lead > 0]
    if len(beaten) == len(others):
        least = metric.shown(min(pair.lead for pair in beaten))
        ahead = f"and {'' if comparison.design.across_splits else 'on this split '}is ahead of"
        if len(others) == 1:
            return f"{lead}, {ahead} {others[0].label} by {least} {points}."
        return f"{lead}, {ahead} every other model, by {least} {points} or more."
    seen = [pair.second for pair in tested]
    kinds = {
        f"there is {UNDETECTED} from": [pair.second for pair in tested if not pair.detected],
        "it is ahead of": [pair.second for pair in beaten],
        "on the trials that both finished, it is behind": [
            pair.second for pair in tested if pair.detected and pair.lead < 0
        ],
        "too few trials pair up to test it against": [row for row in others if row not in seen],
    }
    clauses = [
        f"{words} {_some([row.label for row in rows], len(others), 'other models')}"
        for words, rows in kinds.items()
        if rows
    ]
    return f"{lead}: {'; '.join(clauses)}."


def _some(names: list[str], total: int, noun: str) -> str:
    if len(names) <= NAMED:
        return listed(names)
    return f"the {total} {noun}" if len(names) == total else f"{len(names)} of the {total} {noun}"


def _why_untested(comparison: Comparison) -> str:
    if not can_test():
        return "no difference was tested: pip install statsmodels, and rebuild the report"
    unit = "splits" if comparison.design.across_splits else "seeds"
    return f"no difference can be tested with fewer than two {unit} in common"


def _controls(comparison: Comparison) -> str:
    if not comparison.controls:
        return ""
    by_model = collections.defaultdict(list)
    for pair in comparison.controls:
        if pair.p is not None:
            by_model[pair.first.label].append(pair)
    if not by_model:
        return f"Against the controls, {_why_untested(comparison)}."
    outcomes = collections.defaultdict(list)
    for model, pairs in by_model.items():
        outcomes[_outcome(pairs)].append(model)
    clauses = [
        f"{outcome} for {_some(models, len(by_model), 'models')}"
        for outcome, models in outcomes.items()
    ]
    return f"The real graph {'; it '.join(clauses)}."


def _outcome(pairs: list[Difference]) -> str:
    detected = [pair for pair in pairs if pair.detected]
    ahead = [pair.second.control for pair in detected if pair.lead > 0]
    behind = [pair.second.control for pair in detected if pair.lead < 0]
    if not detected:
        return f"shows {UNDETECTED} from {'any' if len(pairs) > 1 else 'the'} control"
    sides = [
        f"{side} {'every control' if len(names) == len(pairs) > 1 else listed(names)}"
        for side, names in (("ahead of", ahead), ("behind", behind))
        if names
    ]
    return f"is {' but '.join(sides)}"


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
    across = comparison.design.across_splits
    if not _repeated(comparison):
        return f"One {'split' if across else 'seed'} gives no interval."
    if not across:
        return (
            f"A {CONFIDENCE} interval covers the randomness of training on this one split: seeds "
            "are not independent samples of the data."
        )
    return (
        f"A {CONFIDENCE} interval covers the choice of split and the training, on this data set; "
        "splits overlap, so it has the Nadeau–Bengio correction."
    )


def correction(comparison: Comparison) -> str:
    """Which tests were corrected together."""
    families = {"pair": comparison.pairs, "control": comparison.controls}
    sizes = {noun: sum(one.p is not None for one in family) for noun, family in families.items()}
    over = " and, apart, over ".join(counted(size, noun) for noun, size in sizes.items() if size)
    return over and f"{TEST} over {over}"
