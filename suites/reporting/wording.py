"""The phrases that a report's sentences share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from suites.config.spec import label_of
from suites.core.messages import listed
from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow

UNDETECTED = "no detectable difference"
# A sentence names this many models, and counts any more.
MAX_NAMED = 12


def sentence(text: str) -> str:
    """Return the text with a full stop at its end."""
    return text if text.endswith(".") else f"{text}."


def short_list(names: Iterable[str]) -> str:
    """List the names. If there are too many, list the first and count the others."""
    names = list(names)
    if len(names) <= MAX_NAMED:
        return listed(names)
    return listed([*names[: MAX_NAMED - 2], f"{len(names) - MAX_NAMED + 2:,} others"])


def labels_of(rows: Iterable[ResultRow]) -> str:
    return short_list(row.label for row in rows)


def headings(comparisons: Sequence[Comparison], without: str = "") -> dict[Comparison, str]:
    """Name each comparison by its data and by what tells it from the others.

    The key `without` is left out, unless two would then have the same name.
    """
    recipes = {comparison.recipe for comparison in comparisons}
    names = {}
    for comparison in comparisons:
        terms = comparison.terms | comparison.condition
        words = [
            comparison.recipe if len(recipes) > 1 else "",
            label_of({key: value for key, value in terms.items() if key not in (without, "task")}),
        ]
        data = comparison.data_name
        names[comparison] = f"{data} ({' '.join(filter(None, words))})" if any(words) else data
    return headings(comparisons) if without and len(set(names.values())) < len(names) else names


def score_with_unit(comparison: Comparison, score: float) -> str:
    return f"{comparison.metric.shown(score)}{comparison.metric.unit}"


def gap_with_unit(comparison: Comparison, gap: float) -> str:
    return f"{comparison.metric.shown(abs(gap))} {comparison.metric.gap_unit}"


def all_compete(comparison: Comparison) -> bool:
    """Say whether a sentence may speak of every model: none that ran is out for its lost trials."""
    ran = {record.spec.model for record in comparison.records if record.status != "skipped"}
    ran &= {row.model for row in comparison.rows if not row.control}
    return ran <= {row.model for row in comparison.ranked if row.can_lead}


def why_untested(comparison: Comparison, rows: list[ResultRow]) -> str:
    """Say why no gap between these rows has an interval."""
    if not all(row.can_lead for row in rows):
        return "no difference can be tested where trials were lost"
    if comparison.design.units == 1:
        return f"no difference can be tested: the {comparison.part} rows are of one graph or group"
    if all(row.sample for row in rows) or all(len(row.scores) == 1 for row in rows):
        return f"no difference can be tested with fewer than two {comparison.repeat}s"
    return "no difference can be tested without stored predictions"
