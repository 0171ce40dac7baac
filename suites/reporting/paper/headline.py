"""Which comparisons and rows are a paper's main results. Others are curves and ablations."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from dataclasses import replace

from suites.reporting.comparison import Comparison
from suites.reporting.paper import ablations


def comparisons(on_data: Sequence[Comparison]) -> list[Comparison]:
    """Return one for each data set and recipe: that which is least swept, thinned and perturbed.

    Another joins it if it has a model that would else be missing. Those on validation data count
    only where nothing was tested.
    """
    tested = [comparison for comparison in on_data if comparison.part == "test"]
    rivals = collections.defaultdict(list)
    for comparison in tested or on_data:
        spec, swept = comparison.rows[0].spec, comparison.swept_terms
        terms = frozenset(term for term in comparison.terms.items() if term[0] not in swept)
        key = spec.dataset, spec.recipe, spec.implementation, spec.settings.data.negatives, terms
        rivals[key].append(comparison)
    return [comparison for group in rivals.values() for comparison in _with_every_model(group)]


def _with_every_model(group: list[Comparison]) -> Iterator[Comparison]:
    shown: set[str] = set()
    for comparison in sorted(group, key=_distance_from_plain):
        models = {row.model for row in comparison.rows}
        if models - shown:
            yield comparison
        shown |= models


def _distance_from_plain(comparison: Comparison) -> tuple[float, int, int]:
    condition = comparison.condition
    damage = 1 - condition.get("label_rate", 1) + condition.get("edge_noise", 0)
    return damage, len(comparison.swept_terms), len(condition)


def without_ablations(comparison: Comparison) -> Comparison:
    """Return the comparison of the models alone, so that no variant takes part in their tests."""
    variants = ablations.variant_models(comparison)
    if not variants:
        return comparison
    return replace(
        comparison,
        rows=[row for row in comparison.rows if row.model not in variants],
        chosen={row: to for row, to in comparison.chosen.items() if row.model not in variants},
    )
