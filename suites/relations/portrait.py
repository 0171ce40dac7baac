"""All that `relate` finds of one layer, as plain data with its words."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from suites.config import model_names
from suites.core.messages import listed
from suites.execute import progress
from suites.networks.constructors import Constructor
from suites.relations import candidates, fits, probes, properties, spans
from suites.relations.candidates import Match
from suites.relations.probes import Specimen

# How a sentence begins: plainly, and where only the spans are so related.
RELATIONS = {
    "equal": ("It equals", "Its span equals that of"),
    "within": ("It lies within", "Its span lies within that of"),
    "contains": ("It contains", "Its span contains that of"),
}
# Of the fits whose errors are within this factor of the least, the smallest layer is the nearest.
AS_NEAR = 1.25
# Degrees.
HARDLY = 0.01
# A sentence names this many layers, and counts any more.
NAMED = 6
METHODS = {
    True: (
        "Linear layers are compared by the operators that they span, in float64, on three plain "
        "graphs of 24 vertices: undirected, with no weights or loops. Five more graphs each add "
        "one of weights, direction, loops, isolated vertices and edge features."
    ),
    False: (
        "It is not linear, so each known layer was fitted to it by least squares, at a width of a "
        "few channels, and the nearest also the other way round. A fit counts if it is exact on "
        "new graphs. One that fails may have been unlucky, so it does not prove a layer new."
    ),
}
HIDDEN = (
    "Its slices are so nearly dependent that rounding hides part of their span, so it can't be "
    "told whether it equals a known layer. Fewer terms would show that."
)
LIMITS = (
    f"Only eval mode was tested. The layers {listed(candidates.universal())} contain nearly "
    "everything, and are left out."
)


def portrait(kind: Constructor) -> dict[str, Any]:
    one = Specimen.of(kind)
    found = properties.measured(one)
    linear = bool(found["linear"].value)
    search = spans.matches if linear else fits.matches
    with progress.bar(len(model_names.layers()), f"relating {kind.name}") as bar, probes.probing():
        every = list(search(one, found["reach"].value, bar.update))
        whole = not linear or spans.is_whole(one)
    if not whole:  # what is seen of it may lie within a layer, but equals none and has no distance
        every = [_as_part(match) for match in every if match.relation != "neither" or match.nearly]
    kept = {relation: _tightest(every, relation) for relation in RELATIONS}
    around = [*kept["equal"], *(match for match in kept["within"] if not match.hides)]
    nearest = around[0] if around else _nearest(every, linear, found["reach"].value)
    distance = round(nearest.distance, 6) if nearest and whole else None
    closing = _distance(nearest, linear, kind) * (not kept["equal"]) if whole else [HIDDEN]
    new = _novelty(kept, kind, nearest if linear else None)
    if not (whole or kind.built_in or kept["within"]):
        new = f"Not shown. {HIDDEN}"
    return {
        **{relation: [match.known.plain() for match in some] for relation, some in kept.items()},
        "nearest": nearest and nearest.known.plain() | {"distance": distance},
        "caveats": [
            match.known.plain() | {"fails_with": list(match.differs), "hides": match.hides}
            for some in kept.values()
            for match in some
            if match.differs or match.hides
        ],
        **{key: finding.value for key, finding in found.items()},
        "new": new,
        "verdict": [*_relations(kept), *_approximated(every), *closing],
        "words": {properties.MEASURES[key][0]: finding.words for key, finding in found.items()},
        "method": f"{METHODS[linear]} {LIMITS}",
    }


def _as_part(match: Match) -> Match:
    return dataclasses.replace(match, relation="within") if match.relation == "equal" else match


def unmeasured() -> dict[str, Any]:
    """Return the portrait of a layer that failed before it could be held against any other."""
    return {
        "nearest": None,
        "new": "Not tested: it does not run.",
        "verdict": [],
        "words": {},
        "method": "A layer must run on a small graph before it can be held against the atlas.",
    }


def _doubts(match: Match) -> tuple[bool, int]:
    return bool(match.hides), len(match.differs)


def _tightest(every: Sequence[Match], relation: str) -> list[Match]:
    """Those without a caveat come first."""
    sign, found = -1 if relation == "contains" else 1, dict[str, Match]()
    for match in sorted(every, key=lambda m: (_doubts(m), sign * m.size)):
        if match.relation == relation:
            found.setdefault(match.known.model, match)
    return list(found.values())


def _nearest(every: Sequence[Match], linear: bool, reach: int | None) -> Match | None:
    """A layer that ignores the graph is no relative of one that uses it."""
    every = [match for match in every if match.known.model != "linear" or reach == 0]
    least = min((match.distance for match in every), default=0.0)
    bound = least + 1e-4 if linear else max(least * AS_NEAR, fits.EXACT)
    near = (match for match in every if match.distance <= bound)
    return min(near, key=lambda m: (m.relation == "neither", m.size, _doubts(m)), default=None)


def _novelty(kept: dict[str, list[Match]], kind: Constructor, nearest: Match | None) -> str:
    """The short answer to "is it new?"."""
    if kind.built_in:
        return f"No: {kind.name} is in the atlas."
    for match in (*kept["equal"], *kept["within"]):
        known = match.known.title + ", on plain graphs" * bool(match.differs)
        if not match.hides:
            return (
                f"No: it {'equals' if match in kept['equal'] else 'is a special case of'} {known}."
            )
        if not match.ties[1]:
            return f"No: it is a special case of {known}, in which {match.ties[0]}."
    if nearest and nearest.relation == "neither" and 0 < round(nearest.distance, 6) < HARDLY:
        return f"Hardly: it is within {HARDLY}° of {nearest.known.title}."
    if some := kept["equal"] or kept["within"]:
        known = some[0].known.title
        return f"At most in how its channels share operators: {known} spans those too."
    if getattr(kind.make, "__module__", "").startswith("torch_geometric."):
        return "No: it is one of PyG's, though no layer of the atlas was found to equal it."
    return "As far as tested, yes: no layer of the atlas was found to equal or contain it."


def _relations(kept: dict[str, list[Match]]) -> Iterator[str]:
    """A sentence for each relation and caveat."""
    for relation, some in kept.items():
        alike = collections.defaultdict(list)
        for match in some:
            alike[match.differs, match.parts, match.hides].append(match.known.title)
        for (differs, parts, hides), titles in alike.items():
            said = (RELATIONS[relation][bool(hides)], _titles(titles))
            where = f", except on graphs with {listed(differs, 'or')}" if differs else ""
            why = f", and would equal it but for {listed(parts)}" if parts else ""
            why = why.replace("equal it", "equal them") if len(titles) > 1 else why
            yield f"{' '.join(said)}{where}{why}{f'; but {hides}' * bool(hides)}."


def _titles(titles: list[str]) -> str:
    if len(titles) > NAMED:
        titles = [*titles[: NAMED - 1], f"{len(titles) - NAMED + 1} others"]
    return listed(titles)


def _approximated(every: Sequence[Match]) -> Iterator[str]:
    if first := min((m for m in every if m.nearly), key=lambda m: m.size, default=None):
        yield f"{first.known.title} approximates it to six digits, though it reaches less far."


def _distance(nearest: Match | None, linear: bool, kind: Constructor) -> list[str]:
    other = "other " * kind.built_in
    if nearest is None:
        return [f"No {other}layer of the atlas could be held against it."]
    if linear:
        far = f"{nearest.distance:.2g}° away, where 0° is equal and 90° is nothing in common"
        how = far if nearest.distance > 1e-4 else "which has the same span on plain graphs"
    else:
        far = f"whose best fit is off by {nearest.distance:.1%} of the spread of the outputs"
        how = far if nearest.distance > fits.EXACT else "which reproduces it"
    lead = f"No {other}layer of the atlas was found to equal it."
    return [f"{lead} The nearest is {nearest.known.title}, {how}."]
