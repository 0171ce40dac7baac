"""Holding a linear layer against the atlas, by the operators that each one spans."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from suites.relations import candidates, fits, properties
from suites.relations.candidates import Known, Match
from suites.relations.probes import VERTICES, Specimen, other_graphs, plain_graphs
from suites.runtime import faults
from unified import Graph
from unified.analysis.probe import Probe
from unified.analysis.recovery import BUDGET, RANK, basis_of, is_clear
from unified.analysis.relations import Kind, between

# The options that move a span smoothly, each with its range. Its ends are other layers.
SMOOTH = {
    **dict.fromkeys(("appnp", "ssg", "gcnii"), ("alpha", 0.005, 0.995)),
    "clustergcn": ("diag_lambda", -0.99, 10.0),
}
# By the graph: its orthonormal basis, or None where the layer is not defined.
Spans = Callable[[Graph], Tensor | None]


def spans_of(one: Specimen) -> Spans:
    @functools.cache
    def span(graph: Graph) -> Tensor | None:
        with faults.ignored():
            return basis_of(one.probe(graph))
        return None

    return span


def is_whole(one: Specimen) -> bool:
    """Say whether rounding hides none of its span, as it does of high powers of one operator."""
    return is_clear(one.probe(plain_graphs()[0]))


@functools.lru_cache(maxsize=512)
def _spans_of_known(known: Known) -> Spans:
    # MixHop needs a channel for each power.
    return spans_of(known.specimen(len(known.options.get("powers", "ab"))))


def matches(one: Specimen, reach: int | None, step: Callable[[], object]) -> Iterator[Match]:
    """For each linear layer of the atlas, its tightest setting in each relation that holds, and
    then every setting with its distance."""
    ours = spans_of(one)
    if (first := ours(plain_graphs()[0])) is None or not len(first):
        raise ValueError(f"the output of {one.kind.name} does not depend on x")
    sharing, term = _sharing(one), properties.adds_a_term(one)
    for model in candidates.atlas(one.kind):
        settings = candidates.varied(model, reach) if model.is_linear else ()
        rough = [m for known in settings if (m := _glance(first, _tuned(known, first)))]
        found: set[Kind] = set()
        # Of settings that are contained alike, the one with the most hops says the most.
        for match in sorted(rough, key=lambda m: (
            m.relation != "equal", m.size * (-1 if m.relation == "contains" else 1),
            -m.known.options.get("hops", 0),
        )):  # fmt: skip
            wanted = not found & {"equal", match.relation}
            if wanted and (held := _held(ours, match, reach)) and held.relation not in found:
                found.add(held.relation)
                if not term:
                    yield dataclasses.replace(held, ties=_ties(one, held, sharing, len(first) == 1))
                elif held.relation != "within":  # no known layer has such a term
                    added = f"there is also {properties.TERM}", ""
                    yield dataclasses.replace(held, relation="contains", ties=added)
        for match in rough:
            nearly = reach is None and not (found or term) and match.relation in ("equal", "within")
            yield dataclasses.replace(match, relation="neither", nearly=nearly)
        step()


def _tuned(known: Known, ours: Tensor) -> Known:
    """With the value of its smooth option that brings it nearest, in as few digits as will do."""
    if known.model not in SMOOTH:
        return known
    key, *bounds = SMOOTH[known.model]

    def at(value: float) -> Known:
        return Known(known.model, known.options | {str(key): float(value)})

    def loss(value: float) -> float:
        theirs = spans_of(at(value).specimen(1))(plain_graphs()[0])
        return 1.0 if theirs is None else float(between(ours, theirs)[1].sin().square().sum())

    if loss(usual := known.kind.keywords[str(key)]) < 1e-14:
        return at(usual)
    best = minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-9})
    values = (min(max(round(best.x, digits), bounds[0]), bounds[1]) for digits in range(2, 10))
    return at(next((v for v in values if loss(v) < 1.01 * best.fun + 1e-14), best.x))


def _joined(kinds: set[Kind]) -> Kind:
    others = kinds - {"equal"}
    return "neither" if len(others) > 1 else others.pop() if others else "equal"


def _glance(ours: Tensor, known: Known) -> Match | None:
    """On the first graph. The distance is an angle in degrees, to which each dimension that one
    span lacks adds as a right angle would."""
    if (theirs := _spans_of_known(known)(plain_graphs()[0])) is None:
        return None
    relation, angles = between(ours, theirs)
    missed = float(angles.sin().square().sum()) + abs(len(ours) - len(theirs))
    distance = math.degrees(math.asin(math.sqrt(min(missed / max(len(ours), len(theirs)), 1))))
    return Match(known, relation, distance, len(theirs))


def _held(ours: Spans, match: Match, reach: int | None) -> Match | None:
    """The relation on every graph, if there is one."""
    theirs = _spans_of_known(match.known)

    def on(graph: Graph) -> Kind:
        """Where the layer itself is not defined, there is nothing to tell the two apart."""
        a, b = ours(graph), theirs(graph)
        if a is None or not len(a):
            return "equal"
        return "neither" if b is None or not len(b) else between(a, b)[0]

    if match.relation == "neither":
        return None
    relation = _joined(set(map(on, plain_graphs())))
    if relation == "neither" or not _reaches(relation, reach, match.known):
        return None
    kinds = {name: on(graph) for name, graph in other_graphs().items()}
    parts: tuple[str, ...] = ()
    if relation == "equal" and len(nested := set(kinds.values()) - {"equal", "neither"}) == 1:
        relation = nested.pop()
        parts = tuple(name for name, kind in kinds.items() if kind == relation)
    differs = tuple(name for name, kind in kinds.items() if kind not in ("equal", relation))
    # An exception may be a matter of convention, but not a graph on which the inner layer gains.
    inner = {"equal": (ours, theirs), "within": (ours,), "contains": (theirs,)}[relation]
    for spans, name in itertools.product(inner, differs):
        usual, there = spans(plain_graphs()[0]), spans(other_graphs()[name])
        if usual is not None and there is not None and len(there) > len(usual):
            return None
    return dataclasses.replace(match, relation=relation, differs=differs, parts=parts)


def _reaches(relation: Kind, ours: int | None, known: Known) -> bool:
    """A filter with a long, faint tail is close to a polynomial, and yet is none."""
    if relation == "contains":
        return True
    theirs = properties.reach(known.specimen()).value
    return theirs is None or (ours is not None and theirs >= ours)


def _ties(one: Specimen, match: Match, ours: str, single: bool) -> tuple[str, str]:
    """A span is of one pair of channels. It says nothing of how the pairs are tied, nor of which
    operators a tied layer can reach: a fit shows that. A `single` operator needs no freedom."""
    kinds, theirs = (one.kind, match.known.kind), _sharing(match.known.specimen())
    if match.relation == "within":
        holds = not theirs or (bool(ours or single) and fits.reproduces(*kinds[::-1]))
    elif match.relation == "contains":
        holds = not ours or (ours == theirs and fits.reproduces(*kinds))
    else:
        both_ways = itertools.starmap(fits.reproduces, (kinds, kinds[::-1]))
        holds = ours == theirs and (not ours or all(both_ways))
    return ("", "") if holds else (ours, theirs)


def _rank(matrices: Tensor) -> int:
    """The largest of these matrices', against the strongest direction of any."""
    strengths = torch.linalg.svdvals(matrices)
    return int((strengths > 100 * RANK * strengths.max()).sum(-1).max())


def _sharing(one: Specimen) -> str:
    """What keeps each pair of channels from having any operator of the span; "" if nothing does."""
    probe = Probe(one.built(graph := plain_graphs()[0]), graph, one.width)
    if one.width == 1 or probe.free_slices(BUDGET) is not None:
        return ""
    signal, channels = torch.randn(VERTICES).double(), torch.eye(one.width).double()

    def drawn(count: int) -> Tensor:
        """[count, P, Q, J]: each pair's operator on the signal, under new weights each time."""
        found = []
        for _ in range(count):
            probe.randomise()
            found.append(probe.responses(signal.expand(one.width, -1), channels).mT)
        return torch.stack(found)

    draws = drawn(properties.DRAWS)
    # Channels that never meet leave nothing to tie.
    if _rank(draws.flatten(0, 2)) > 1 and draws.abs().sum((0, 3)).all():
        for blocks, words in (
            (draws.flatten(1, 2), "all channels are tied to one operator"),
            (draws.movedim(2, 0).flatten(1, 2), "each output channel has one fixed operator"),
            (draws.transpose(1, 2), "each output channel is tied to one operator"),
            (draws, "each input channel is tied to one operator"),
        ):
            if _rank(blocks) == 1:
                return words
    thetas = drawn((pairs := one.width**2) + 24) @ torch.randn(VERTICES).double()
    thetas = torch.nn.functional.normalize(thetas, dim=(1, 2))  # type: ignore[arg-type]
    if (free := _rank(thetas.flatten(1))) < pairs:
        return f"Θ is constrained to {free} of its {pairs} directions, at width {one.width}"
    if (rank := _rank(thetas)) < one.width:
        return f"Θ has a rank of {rank}, at width {one.width}"
    return ""
