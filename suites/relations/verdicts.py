"""The sentences in which `relate` and `assess` say how a layer relates to the known ones."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence

from suites.core.messages import listed
from suites.networks.constructors import Constructor
from suites.relations import candidates, fits
from suites.relations.candidates import Match

# The matches under "equal", "within" and "contains", each list with its tightest first.
Related = Mapping[str, Sequence[Match]]

# A sentence begins so, and in the second way where only the spans are so related.
OF_LAYERS = {"equal": "It equals", "within": "It lies within", "contains": "It contains"}
OF_SPANS = {
    "equal": "Its span equals that of",
    "within": "Its span lies within that of",
    "contains": "Its span contains that of",
}
# Spans this many degrees apart are the same, and hardly differ.
SAME_SPAN, HARDLY_APART = 1e-4, 0.01
# A fit with a larger relative error is no likeness.
FAR_OFF = 0.5
# A sentence names this many layers, and counts any more.
MOST_NAMED = 6
BY_SPANS = (
    "Linear layers are compared by the operators that they span, in float64, on three plain "
    "graphs of 24 vertices: undirected, with no weights or loops. Five more graphs each add "
    "one of weights, direction, loops, isolated vertices and edge features."
)
BY_FITS = (
    "It is not linear, so each known layer was fitted to it by least squares, at a width of a "
    "few channels, and the nearest also the other way round. A fit counts if it is exact on "
    "new graphs. One that fails may have been unlucky, so it does not prove a layer new."
)
PARTLY_HIDDEN = (
    "Its slices are so nearly dependent that rounding hides part of their span, so it can't be "
    "told whether it equals a known layer. Fewer terms would show that."
)


def method(is_linear: bool) -> str:
    """Say how the layer was compared with the known ones, and what was not tested."""
    return (
        f"{BY_SPANS if is_linear else BY_FITS} Only eval mode was tested. The layers "
        f"{listed(candidates.universal())} contain nearly everything, and are left out."
    )


def novelty(related: Related, constructor: Constructor, nearest_span: Match | None) -> str:
    """Answer "is it new?" in one sentence. Only a linear layer has a `nearest_span`."""
    if constructor.built_in:
        return f"No: {constructor.name} is one of the built-in layers."
    containing = [*related["equal"], *related["within"]]
    for match in containing:
        title = match.candidate.title
        if match.fails_with:
            title += ", on plain graphs"
        if not match.caveat:
            verb = "equals" if match.relation == "equal" else "is a special case of"
            return f"No: it {verb} {title}."
        if not match.limits.theirs:
            return f"No: it is a special case of {title}, in which {match.limits.ours}."
    if (
        nearest_span
        and nearest_span.relation == "neither"
        and 0 < round(nearest_span.distance, 6) < HARDLY_APART
    ):
        return f"No: what it computes is almost exactly {nearest_span.candidate.title}."
    if containing:
        title = containing[0].candidate.title
        return (
            f"Not shown: {title} mixes the vertices in all the same ways, so the two differ at "
            "most in how their channels share weights."
        )
    if getattr(constructor.make, "__module__", "").startswith("torch_geometric."):
        return "No: it is one of PyG's, though no built-in layer was found to equal it."
    return "Yes, as far as tested: no built-in layer was found to equal it or to contain it."


def relations(related: Related) -> Iterator[str]:
    """Yield one sentence for each group of layers that share a relation and its exceptions."""
    for relation, matches in related.items():
        groups = collections.defaultdict(list)
        for match in matches:
            groups[match.fails_with, match.equal_but_for, match.caveat].append(match)
        for group in groups.values():
            yield _sentence(relation, group)


def _sentence(relation: str, group: Sequence[Match]) -> str:
    first = group[0]
    opening = OF_SPANS[relation] if first.caveat else OF_LAYERS[relation]
    titles = [match.candidate.title for match in group]
    if len(titles) > MOST_NAMED:
        titles = [*titles[: MOST_NAMED - 1], f"{len(titles) - MOST_NAMED + 1} others"]
    sentence = f"{opening} {listed(titles)}"
    if first.fails_with:
        sentence += f", except on graphs with {listed(first.fails_with, 'or')}"
    if first.equal_but_for:
        pronoun = "them" if len(group) > 1 else "it"
        sentence += f", and would equal {pronoun} but for {listed(first.equal_but_for)}"
    if first.caveat:
        sentence += f"; but {first.caveat}"
    return f"{sentence}."


def approximation(matches: Sequence[Match]) -> Iterator[str]:
    """Yield a sentence on the smallest layer that approximates this one, if any does."""
    approximating = [match for match in matches if match.approximates]
    if approximating:
        title = min(approximating, key=lambda match: match.size).candidate.title
        yield f"{title} approximates it to six digits, though it reaches less far."


def distance(nearest: Match | None, is_linear: bool, constructor: Constructor) -> str:
    """Say which layer is nearest to one that equals none, and how far away it is."""
    no_layer = "No other built-in layer" if constructor.built_in else "No built-in layer"
    if nearest is None:
        return f"{no_layer} could be held against it."
    if not is_linear and nearest.distance > FAR_OFF:
        return f"{no_layer} comes close."
    if is_linear and nearest.distance > SAME_SPAN:
        how_far = f"{nearest.distance:.2g}° away, where 0° is equal and 90° is nothing in common"
    elif is_linear:
        how_far = "which has the same span on plain graphs"
    elif nearest.distance > fits.EXACT:
        how_far = f"whose closest imitation of its outputs is off by {nearest.distance:.1%}"
    else:
        how_far = "which reproduces it"
    return f"{no_layer} was found to equal it. The nearest is {nearest.candidate.title}, {how_far}."
