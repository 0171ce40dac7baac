"""All that `relate` finds of one layer, as the plain data that `relate --json` prints."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from suites.config import model_names
from suites.execute import progress
from suites.networks.constructors import Constructor
from suites.relations import fits, properties, spans, verdicts
from suites.relations.candidates import Match
from suites.relations.probes import SmallLayer, probing

RELATIONS = ("equal", "within", "contains")
# Of the fits whose errors are within this factor of the least, the smallest layer is the nearest.
AS_NEAR = 1.25


def of_layer(constructor: Constructor) -> dict[str, Any]:
    """Measure the layer's properties, and compare it with the atlas."""
    layer = SmallLayer.of(constructor)
    findings = properties.measure_all(layer)
    is_linear, reach = bool(findings["linear"].value), findings["reach"].value
    search = spans.matches if is_linear else fits.matches
    with progress.bar(len(model_names.layers()), f"relating {layer.name}") as bar, probing():
        matches = list(search(layer, reach, bar.update))
        is_fully_seen = not is_linear or spans.is_fully_seen(layer)
    if not is_fully_seen:
        matches = _of_visible_part(matches)
    related = {relation: _tightest(matches, relation) for relation in RELATIONS}
    nearest = _nearest(matches, related, is_linear, reach)

    novelty = verdicts.novelty(related, constructor, nearest if is_linear else None)
    verdict = [*verdicts.relations(related), *verdicts.approximation(matches)]
    if not is_fully_seen:
        verdict.append(verdicts.PARTLY_HIDDEN)
        if not constructor.built_in and not related["within"]:
            novelty = "Not shown: its terms are so nearly alike that rounding hides the difference."
    elif not related["equal"]:
        verdict.append(verdicts.distance(nearest, is_linear, constructor))

    profile: dict[str, Any] = {
        relation: [match.candidate.plain() for match in related[relation]] for relation in RELATIONS
    }
    profile["nearest"] = None
    if nearest:
        distance = round(nearest.distance, 6) if is_fully_seen else None
        profile["nearest"] = nearest.candidate.plain() | {"distance": distance}
    profile["caveats"] = [
        match.candidate.plain() | {"fails_with": list(match.fails_with), "hides": match.caveat}
        for relation in RELATIONS
        for match in related[relation]
        if match.fails_with or match.caveat
    ]
    profile |= {key: finding.value for key, finding in findings.items()}
    words = {properties.PROPERTIES[key].title: finding.words for key, finding in findings.items()}
    method = verdicts.method(is_linear)
    return profile | {"new": novelty, "verdict": verdict, "words": words, "method": method}


def of_failure() -> dict[str, Any]:
    """Return the profile of a layer that failed before it could be compared with any other."""
    return {
        "nearest": None,
        "new": "Not shown: it does not run.",
        "verdict": [],
        "words": {},
        "method": "A layer must run on a small graph before it can be compared with others.",
    }


def _of_visible_part(matches: Sequence[Match]) -> list[Match]:
    """Weaken the matches of a span that rounding partly hides.

    What is seen of it may lie within a layer, but equals none and has no distance to any.
    """
    return [
        dataclasses.replace(match, relation="within") if match.relation == "equal" else match
        for match in matches
        if match.relation != "neither" or match.approximates
    ]


def _reservations(match: Match) -> tuple[bool, int]:
    """Return a key that sorts the matches with the fewest caveats and exceptions first."""
    return bool(match.caveat), len(match.fails_with)


def _tightest(matches: Sequence[Match], relation: str) -> list[Match]:
    """Return each model's tightest match in this relation. Those without a caveat come first."""
    sign = -1 if relation == "contains" else 1
    by_model: dict[str, Match] = {}
    for match in sorted(matches, key=lambda match: (_reservations(match), sign * match.size)):
        if match.relation == relation:
            by_model.setdefault(match.candidate.model, match)
    return list(by_model.values())


def _nearest(
    matches: Sequence[Match], related: verdicts.Related, is_linear: bool, reach: int | None
) -> Match | None:
    """Return a layer that equals or contains this one, or else the smallest of the closest."""
    containing = [*related["equal"], *(match for match in related["within"] if not match.caveat)]
    if containing:
        return containing[0]
    if reach != 0:  # a layer that ignores the graph is no relative of one that uses it
        matches = [match for match in matches if match.candidate.model != "linear"]
    least = min((match.distance for match in matches), default=0.0)
    bound = least + verdicts.SAME_SPAN if is_linear else max(least * AS_NEAR, fits.EXACT)
    return min(
        (match for match in matches if match.distance <= bound),
        key=lambda match: (match.relation == "neither", match.size, _reservations(match)),
        default=None,
    )
