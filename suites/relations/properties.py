"""What any layer does, linear or not, measured by changing its input and its graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import shortest_path
from torch import Tensor

from suites.core.messages import counted
from suites.relations import probes
from suites.relations.probes import VERTICES, Specimen, other_graphs, plain_graphs, ring
from suites.runtime import faults
from unified import Graph
from unified.analysis.recovery import basis_of
from unified.verification import renumbering

# Of the weights. A property that shows in any of them counts.
DRAWS = 6
# A change of less than this, relative to the output, is none.
SAME = 1e-6
LONGEST = 40
TERM = "a term that depends on the graph and not on x"
# Relative to the largest response: what is rounding, and what a last hop is well above.
NOISE, CLIFF = 1e-13, 1e-11


class Finding(NamedTuple):
    """`value` is None where there is none, or it could not be measured."""

    value: Any
    words: str


def _differ(a: Tensor, b: Tensor) -> bool:
    return bool((a - b).abs().max() > SAME * a.abs().max())


def _tells(one: Specimen, first: Graph, second: Graph, constant: bool = False) -> bool:
    """Whether the same input gives other outputs on the second graph."""
    for _ in range(DRAWS):
        module, x = one.drawn(first), one.noise(1 if constant else VERTICES).expand(VERTICES, -1)
        if _differ(one.output(module, x, first), one.output(module, x, second)):
            return True
    return False


def _moved(one: Specimen, graph: Graph, vertex: int) -> np.ndarray:
    """How far each vertex's output moves when this one's input does, with the largest as 1."""
    found = torch.zeros(graph.num_vertices, dtype=torch.float64)
    for _ in range(DRAWS):
        module, x = one.drawn(graph), one.noise(graph.num_vertices)
        other = x.index_add(0, torch.tensor([vertex]), 3 * one.noise(1))
        y = one.output(module, x, graph)
        change = (one.output(module, other, graph) - y).abs().amax(1)
        found = found.maximum(change / (max(change.max(), y.abs().max()) or 1.0))
    return found.numpy()


def equivariant(one: Specimen) -> Finding:
    gaps = []
    for graph in (*plain_graphs(), *other_graphs().values()):
        with faults.ignored():  # it need not be defined there
            one.output(module := one.drawn(graph), x := one.noise(), graph)
            try:
                gaps.append(renumbering.equivariance_error(module, x, graph))
            except ValueError:
                return Finding(False, "no: it refuses its graph under another numbering")
    if (worst := max(gaps)) > renumbering.TOLERANCE:
        return Finding(False, f"no: renumbering the vertices moves an output by {worst:.0%}")
    return Finding(True, "yes: renumbering the vertices only renumbers the output")


def reach(one: Specimen) -> Finding:
    """On a path, where a far signal is strongest, and on a strip of triangles. Each has a few
    vertices apart from it."""
    found, size = 0, LONGEST + 1
    for steps in ((1,), (1, 2)):
        pairs = [(n, n + step) for step in steps for n in range(size - step)]
        graph = probes.both_ways(np.transpose([*pairs, (size, size + 1)]), size + 2)
        for vertex in (0, size // 2, size - 1)[:: 1 if len(steps) == 1 else 2]:
            hops = shortest_path(graph.adjacency(), unweighted=True, indices=vertex)
            moved = _moved(one, graph, vertex)
            last = hops[moved > NOISE].max(initial=0)
            if np.isinf(last) and moved[-1] > CLIFF:
                return Finding(None, "every vertex, even those that no path leads to")
            if vertex == 0 and len(steps) == 1 and last >= LONGEST:
                return Finding(None, f"over {LONGEST} hops")
            if len(steps) == 1 and 0 < last < np.inf and moved[hops == last].max() < CLIFF:
                return Finding(None, f"no limit: it fades into rounding by {last:.0f} hops")
            found = max(found, int(hops[np.isfinite(hops) & (moved > CLIFF)].max(initial=0)))
    return Finding(found, counted(found, "hop") if found else "the vertex alone")


def own_weight(one: Specimen) -> Finding:
    """Whether a vertex's part in its own output can change against a neighbour's.

    The input is small and the same everywhere, so that attention and gates have no say.
    """
    graph, parts = ring(), []
    for _ in range(2 * DRAWS):
        module, x = one.drawn(graph), 1e-5 * one.noise(1).expand(VERTICES, -1)
        step, y = 1e-8 * one.noise(1), one.output(module, x, graph)
        nudged = (x.index_add(0, torch.tensor([vertex]), step) for vertex in (8, 9))
        pair = torch.stack([(one.output(module, z, graph) - y)[8] for z in nudged])
        parts.append(pair / (pair.norm() or 1.0))
    own, other = both = torch.cat(parts, 1)
    if own.norm() < 1e-3 * other.norm() or not own.any():
        return Finding(False, "no: a vertex does not see its own features")
    first, second = torch.linalg.svdvals(both)
    if second > 1e-3 * first or other.norm() < 1e-3 * own.norm():
        return Finding(True, "yes: a vertex can be weighed apart from its neighbours")
    return Finding(False, "no: a vertex and its neighbours share one weight, in a set ratio")


def degree(one: Specimen) -> Finding:
    """With the same features on every vertex, and on graphs that have no triangles to count."""
    if _tells(one, ring(), ring(steps=(1, 5)), constant=True):
        return Finding(True, "yes: it counts neighbours")
    if _tells(one, ring(), Graph.grid(*probes.SHAPE), constant=True):
        return Finding(True, "only against the neighbours' degrees: regular graphs all look alike")
    # Odd steps lead from each vertex to those of the other of two kinds.
    rings = [ring(steps=steps) for steps in ((1,), (1, 5), (1, 3, 5, 7))]
    gains = torch.zeros(2, dtype=torch.float64)
    for _ in range(DRAWS):
        module, x = one.drawn(rings[0]), one.noise(2).repeat(VERTICES // 2, 1)
        y = torch.stack([one.output(module, x, graph) for graph in rings])
        gains += y.diff(dim=0).flatten(1).norm(dim=1) / (y.norm() or 1.0)
    if gains[1] > 1.9 * gains[0] > SAME:  # twice as many more neighbours do twice as much
        return Finding(True, "yes: it sums over neighbours, though equal features cancel")
    return Finding(False, "no")


def direction(one: Specimen) -> Finding:
    graph = other_graphs()["direction"]
    if not _tells(one, graph, Graph(graph.edge_index.flip(0), VERTICES)):
        return Finding(False, "no")
    places = np.arange(2 * LONGEST)
    moved = _moved(one, Graph(np.stack([places, places + 1]), len(places) + 1), LONGEST) > SAME
    ahead, behind = moved[LONGEST + 1 :].any(), moved[:LONGEST].any()
    ways = "both ways" if ahead == behind else "along the arcs" if ahead else "against the arcs"
    return Finding(True, f"yes: signals travel {ways}" if ahead or behind else "yes")


def weights(one: Specimen) -> Finding:
    found = _tells(one, plain_graphs()[0], other_graphs()["weights"])
    return Finding(found, "yes" if found else "no")


def linear(one: Specimen) -> Finding:
    for graph in plain_graphs():
        if one.probe(graph).nonlinearity():
            return Finding(False, "no")
    return Finding(True, f"yes, apart from {TERM if adds_a_term(one) else 'a bias'}")


def adds_a_term(one: Specimen) -> bool:
    """Whether a linear layer's output at x = 0 is more than a bias, after S or before it."""
    for graph in (plain_graphs()[0], *other_graphs().values()):
        with faults.ignored():
            probe = one.probe(graph)
            ones = torch.ones(1, VERTICES, dtype=torch.float64)
            if not _differ(offset := probe.offset(), offset[:1]):
                continue
            biases = torch.cat([ones, basis_of(probe).sum(2)]).T
            if _differ(
                offset, biases @ torch.linalg.lstsq(biases, offset, driver="gelsd").solution
            ):
                return True
    return False


def response(one: Specimen) -> Finding:
    """On a ring, where λ of the normalised Laplacian runs over [0, 2] and waves are eigenvectors.

    The value has the gains under a few draws of the weights, each scaled to a largest of 1.
    """
    if not linear(one).value:
        return Finding(None, "none: it is not linear")
    probe = one.probe(ring(size := 2 * VERTICES + 16))
    if not len(span := basis_of(probe)):
        return Finding(None, "none: it is zero on a ring")
    rows = torch.stack([span[:, n].roll(-n, 1) for n in range(size)])
    if _differ(rows, rows[:1].expand_as(rows)) or _differ(span, span.mT):
        return Finding(None, "none: it is no function of the Laplacian, even on a ring")
    gains = torch.fft.rfft(span[:, 0]).real
    impulse, draws = torch.eye(size, dtype=torch.float64)[:1], []
    for _ in range(1 if len(gains) == 1 else 4):
        probe.randomise()
        draws.append(torch.fft.rfft(probe.responses(impulse, one.noise(1)[0])[0].sum(1)).real)
    # The first of the largest gains becomes +1.
    shown = torch.stack([g / g[g.abs() >= (1 - SAME) * g.abs().max()][0] for g in draws if g.any()])
    at = 1 - np.cos(np.linspace(0, np.pi, size // 2 + 1))
    value = {"frequencies": at.round(6).tolist(), "gains": shown.numpy().round(6).tolist()}
    other = one.probe(plain_graphs()[0])
    more = "; that is on a ring, and other graphs show more" * (len(basis_of(other)) > len(span))
    return Finding(value | {"dimension": len(gains)}, _shape(gains, shown[0], at) + more)


def _shape(gains: Tensor, curve: Tensor, at: np.ndarray) -> str:
    if len(gains) > 1:
        basis = np.linalg.qr(np.polynomial.chebyshev.chebvander(at - 1, len(gains) - 1)).Q
        if len(gains) < len(at) and not _differ(gains, gains @ torch.tensor(basis @ basis.T)):
            return f"learned: it spans the polynomials of degree {len(gains) - 1} in λ"
        return f"learned: it spans {len(gains)} independent responses"
    if not _differ(curve, torch.ones_like(curve)):
        return "fixed, and flat"
    low, _, high = ends = curve[:: len(curve) // 2].tolist()
    passes = abs(low) > 1 - SAME, abs(high) > 1 - SAME
    name = ("band-pass", "high-pass", "low-pass", "band-stop")[2 * passes[0] + passes[1]]
    return f"fixed, and {name}: gains of {', '.join(f'{g:z.2f}' for g in ends)} at λ = 0, 1, 2"


# By the key in `relate --json`, each with its title.
MEASURES: dict[str, tuple[str, Callable[[Specimen], Finding]]] = {
    "equivariant": ("equivariant", equivariant),
    "reach": ("reach", reach),
    "own_weight": ("own weight", own_weight),
    "degree": ("sees degree", degree),
    "direction": ("sees direction", direction),
    "weights": ("sees weights", weights),
    "linear": ("linear", linear),
    "response": ("frequency response", response),
}


def measured(one: Specimen) -> dict[str, Finding]:
    """A layer may refuse one of the graphs, or fail on it: that measure alone is then lost."""
    found = {}
    for key, (_, measure) in MEASURES.items():
        try:
            with probes.probing():
                found[key] = measure(one)
        except faults.ANY as error:
            found[key] = Finding(None, f"not measured: {faults.reason(error)}")
    return found
