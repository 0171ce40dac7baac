"""Comparing a linear layer with the atlas, by the operators that each one spans.

A layer's span is the set of operators Σ_k θ_k S_k that it can put between one input channel and
one output channel. It is held as an orthonormal basis [dimension, J, I].
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from scipy.optimize import minimize_scalar
from torch import Tensor

from suites.relations import candidates, channels, properties
from suites.relations.candidates import Candidate, Limits, Match
from suites.relations.graphs import first_graph, plain_graphs, variant_graphs
from suites.relations.probes import SmallLayer
from suites.runtime import faults
from unified import Graph
from unified.analysis.recovery import basis_of, is_clear
from unified.analysis.relations import Kind, between

# These options move a span smoothly. Each has a range, at whose ends the layer becomes another.
CONTINUOUS_OPTIONS = {
    "appnp": ("alpha", 0.005, 0.995),
    "ssg": ("alpha", 0.005, 0.995),
    "gcnii": ("alpha", 0.005, 0.995),
    "clustergcn": ("diag_lambda", -0.99, 10.0),
}
# A layer's span on a graph, or None where the layer is not defined.
Spans = Callable[[Graph], Tensor | None]


def spans_of(layer: SmallLayer) -> Spans:
    """Return a function that measures the layer's span, once for each graph."""

    @functools.cache
    def span(graph: Graph) -> Tensor | None:
        with faults.ignored():
            return basis_of(layer.probe(graph))
        return None

    return span


def is_fully_seen(layer: SmallLayer) -> bool:
    """Say whether rounding hides none of its span, as it does of high powers of one operator."""
    return is_clear(layer.probe(first_graph()))


@functools.lru_cache(maxsize=512)
def _spans_of_candidate(candidate: Candidate) -> Spans:
    # MixHop needs a channel for each power.
    width = len(candidate.options["powers"]) if "powers" in candidate.options else 2
    return spans_of(candidate.layer(width))


def matches(layer: SmallLayer, reach: int | None, advance: Callable[[], object]) -> Iterator[Match]:
    """Yield how the layer relates to each linear layer of the atlas.

    For each of those, its tightest setting in each relation that holds comes first. Then every
    setting follows with its distance, under the relation "neither". `advance` moves a progress bar.
    """
    ours = spans_of(layer)
    first_span = ours(first_graph())
    if first_span is None or not len(first_span):
        raise ValueError(f"the output of {layer.name} does not depend on x")
    our_limit = channels.limit_of(layer)
    has_graph_term = properties.adds_graph_term(layer)
    for candidate in candidates.atlas(layer.constructor):
        rough_matches = list(_rough_matches(first_span, candidate, reach))
        is_related = False
        for match in _tightest_confirmed(ours, rough_matches, reach):
            is_related = True
            if not has_graph_term:
                limits = channels.limits(layer, match, our_limit, len(first_span) == 1)
                yield dataclasses.replace(match, limits=limits)
            elif match.relation != "within":  # no layer of the atlas has such a term
                limits = Limits(ours=f"there is also {properties.GRAPH_TERM}")
                yield dataclasses.replace(match, relation="contains", limits=limits)
        may_approximate = reach is None and not is_related and not has_graph_term
        for match in rough_matches:
            approximates = may_approximate and match.relation in ("equal", "within")
            yield dataclasses.replace(match, relation="neither", approximates=approximates)
        advance()


def _rough_matches(ours: Tensor, candidate: Candidate, reach: int | None) -> Iterator[Match]:
    """Compare a span with that of each setting of the candidate, on the first graph alone.

    The distance is an angle in degrees. Each dimension that one span lacks adds to it as a right
    angle would.
    """
    if not candidate.is_linear:
        return
    for variant in candidates.variants(candidate, reach):
        tuned = _tuned(variant, ours)
        theirs = _spans_of_candidate(tuned)(first_graph())
        if theirs is None:
            continue
        relation, angles = between(ours, theirs)
        missed = float(angles.sin().square().sum()) + abs(len(ours) - len(theirs))
        share_missed = min(missed / max(len(ours), len(theirs)), 1)
        yield Match(tuned, relation, math.degrees(math.asin(math.sqrt(share_missed))), len(theirs))


def _tuned(candidate: Candidate, ours: Tensor) -> Candidate:
    """Give a continuous option the value that comes nearest, in as few digits as will do."""
    if candidate.model not in CONTINUOUS_OPTIONS:
        return candidate
    key, low, high = CONTINUOUS_OPTIONS[candidate.model]

    def at(value: float) -> Candidate:
        return Candidate(candidate.model, candidate.options | {key: float(value)})

    def loss(value: float) -> float:
        theirs = spans_of(at(value).layer(1))(first_graph())
        if theirs is None:
            return 1.0
        _, angles = between(ours, theirs)
        return float(angles.sin().square().sum())

    default = candidate.constructor.keywords[key]
    if loss(default) < 1e-14:
        return at(default)
    best = minimize_scalar(loss, bounds=(low, high), options={"xatol": 1e-9})
    for digits in range(2, 10):
        rounded = min(max(round(best.x, digits), low), high)
        if loss(rounded) < 1.01 * best.fun + 1e-14:
            return at(rounded)
    return at(best.x)


def _tightest_confirmed(
    ours: Spans, rough_matches: Sequence[Match], reach: int | None
) -> Iterator[Match]:
    """Yield the tightest setting of one candidate for each relation that holds on every graph."""

    def looseness(match: Match) -> tuple[bool, int, int]:
        size = -match.size if match.relation == "contains" else match.size
        # Of settings that are contained alike, the one with the most hops says the most.
        return match.relation != "equal", size, -match.candidate.options.get("hops", 0)

    relations: set[Kind] = set()
    for rough_match in sorted(rough_matches, key=looseness):
        if "equal" in relations or rough_match.relation in relations:
            continue
        match = _confirmed(ours, rough_match, reach)
        if match and match.relation not in relations:
            relations.add(match.relation)
            yield match


def _relation_on(graph: Graph, ours: Spans, theirs: Spans) -> Kind:
    our_span, their_span = ours(graph), theirs(graph)
    # Where the layer itself is not defined, there is nothing to tell the two apart.
    if our_span is None or not len(our_span):
        return "equal"
    if their_span is None or not len(their_span):
        return "neither"
    return between(our_span, their_span)[0]


def _common_relation(relations: set[Kind]) -> Kind:
    """Return the strongest relation that each of these implies."""
    unequal = relations - {"equal"}
    if len(unequal) > 1:
        return "neither"
    return unequal.pop() if unequal else "equal"


def _confirmed(ours: Spans, match: Match, reach: int | None) -> Match | None:
    """Return the match with the relation that holds on every plain graph, if there is one."""
    if match.relation == "neither":
        return None
    theirs = _spans_of_candidate(match.candidate)
    relation = _common_relation({_relation_on(graph, ours, theirs) for graph in plain_graphs()})
    if relation == "neither":
        return None
    if relation != "contains" and not _reaches_as_far(match.candidate, reach):
        return None
    on_variants = {
        name: _relation_on(graph, ours, theirs) for name, graph in variant_graphs().items()
    }
    equal_but_for: tuple[str, ...] = ()
    inclusions = set(on_variants.values()) - {"equal", "neither"}
    if relation == "equal" and len(inclusions) == 1:
        relation = inclusions.pop()
        equal_but_for = tuple(name for name, there in on_variants.items() if there == relation)
    fails_with = tuple(
        name for name, there in on_variants.items() if there not in ("equal", relation)
    )
    # An exception may be a matter of convention, but not a graph on which the inner layer gains.
    inner_layers = {"equal": (ours, theirs), "within": (ours,), "contains": (theirs,)}[relation]
    if any(itertools.starmap(_gains_on, itertools.product(inner_layers, fails_with))):
        return None
    return dataclasses.replace(
        match, relation=relation, fails_with=fails_with, equal_but_for=equal_but_for
    )


def _gains_on(spans: Spans, variant: str) -> bool:
    """Say whether a span has more dimensions on this variant than on the plain graph."""
    plain_span, variant_span = spans(first_graph()), spans(variant_graphs()[variant])
    if plain_span is None or variant_span is None:
        return False
    return len(variant_span) > len(plain_span)


def _reaches_as_far(candidate: Candidate, our_reach: int | None) -> bool:
    """Say whether the candidate reaches as far as the layer. A reach of None has no limit.

    Spans can't tell: a filter with a long, faint tail is close to a polynomial, and yet is none.
    """
    their_reach = properties.reach(candidate.layer()).value
    return their_reach is None or (our_reach is not None and their_reach >= our_reach)
