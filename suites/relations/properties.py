"""What any layer does, linear or not, measured by changing its input and its graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import shortest_path
from torch import Tensor

from suites.core.messages import counted
from suites.relations import graphs
from suites.relations.graphs import VERTICES, first_graph, plain_graphs, ring, variant_graphs
from suites.relations.probes import SmallLayer, probing
from suites.runtime import faults
from unified import Graph
from unified.analysis.probe import Probe
from unified.analysis.recovery import basis_of
from unified.verification import renumbering

# The weights are drawn so many times. A property counts if it shows under any draw.
DRAWS = 6
# A change of less than this, relative to the output, is none.
TOLERANCE = 1e-6
# Reach is measured up to so many hops.
MOST_HOPS = 40
# Relative to the largest response, one below `ROUNDING` is noise. The last hop of a layer that has
# a limited reach gives more than `CLEAR_RESPONSE`.
ROUNDING, CLEAR_RESPONSE = 1e-13, 1e-11
# The frequency response is measured on a ring of so many vertices.
RING_SIZE = 2 * VERTICES + 16
GRAPH_TERM = "a term that depends on the graph and not on x"
# A fixed filter's name, by whether it has its largest gain at λ = 0, and whether at λ = 2.
FILTERS = {
    (False, False): "band-pass",
    (False, True): "high-pass",
    (True, False): "low-pass",
    (True, True): "band-stop",
}


class Finding(NamedTuple):
    """One property, as data and in words. `value` is None if there is none, or none is known."""

    value: Any
    words: str


def _differ(a: Tensor, b: Tensor) -> bool:
    return bool((a - b).abs().max() > TOLERANCE * a.abs().max())


def _distinguishes(layer: SmallLayer, first: Graph, second: Graph, constant: bool = False) -> bool:
    """Say whether one input gives different outputs on the two graphs.

    A `constant` input has the same features on every vertex.
    """
    for _ in range(DRAWS):
        module = layer.perturbed(first)
        x = layer.random_input(1 if constant else VERTICES).expand(VERTICES, -1)
        if _differ(layer.output(module, x, first), layer.output(module, x, second)):
            return True
    return False


def _influence(layer: SmallLayer, graph: Graph, vertex: int) -> np.ndarray:
    """Return how far each vertex's output moves when this one's input does, on a scale up to 1."""
    influence = torch.zeros(graph.num_vertices, dtype=torch.float64)
    for _ in range(DRAWS):
        module, x = layer.perturbed(graph), layer.random_input(graph.num_vertices)
        moved_x = x.index_add(0, torch.tensor([vertex]), 3 * layer.random_input(1))
        y = layer.output(module, x, graph)
        change = (layer.output(module, moved_x, graph) - y).abs().amax(1)
        influence = influence.maximum(change / (max(change.max(), y.abs().max()) or 1.0))
    return influence.numpy()


def equivariant(layer: SmallLayer) -> Finding:
    """Measure whether renumbering the vertices does no more than renumber the output."""
    errors = []
    for graph in graphs.all_graphs():
        with faults.ignored():  # the layer need not be defined on every graph
            module, x = layer.perturbed(graph), layer.random_input()
            layer.output(module, x, graph)
            try:
                errors.append(renumbering.equivariance_error(module, x, graph))
            except ValueError:
                return Finding(False, "no: it refuses its graph under another numbering")
    worst = max(errors)
    if worst > renumbering.TOLERANCE:
        return Finding(False, f"no: renumbering the vertices moves an output by {worst:.0%}")
    return Finding(True, "yes: renumbering the vertices only renumbers the output")


def _strip(steps: tuple[int, ...]) -> Graph:
    """Return a row of vertices, each joined to those these steps ahead, and one separate edge."""
    length = MOST_HOPS + 1
    edges = [(vertex, vertex + step) for step in steps for vertex in range(length - step)]
    return graphs.undirected(np.transpose([*edges, (length, length + 1)]), length + 2)


def reach(layer: SmallLayer) -> Finding:
    """Measure over how many hops a vertex's input moves the outputs.

    It is measured on a path, where a far signal is strongest, and on a strip of triangles. Each has
    two vertices apart from it, which show a layer that reaches beyond the edges.
    """
    path, triangles = _strip((1,)), _strip((1, 2))
    starts = [(path, vertex) for vertex in (0, MOST_HOPS // 2, MOST_HOPS)]
    starts += [(triangles, vertex) for vertex in (0, MOST_HOPS)]
    farthest = 0
    for graph, vertex in starts:
        hops = shortest_path(graph.adjacency(), unweighted=True, indices=vertex)
        influence = _influence(layer, graph, vertex)
        last_hop = hops[influence > ROUNDING].max(initial=0)
        if np.isinf(last_hop) and influence[-1] > CLEAR_RESPONSE:
            return Finding(None, "every vertex, even those that no path leads to")
        if graph is path:
            if vertex == 0 and last_hop >= MOST_HOPS:
                return Finding(None, f"over {MOST_HOPS} hops")
            if 0 < last_hop < np.inf and influence[hops == last_hop].max() < CLEAR_RESPONSE:
                return Finding(None, f"no limit: it fades into rounding by {last_hop:.0f} hops")
        is_reached = np.isfinite(hops) & (influence > CLEAR_RESPONSE)
        farthest = max(farthest, int(hops[is_reached].max(initial=0)))
    return Finding(farthest, counted(farthest, "hop") if farthest else "the vertex alone")


def own_weight(layer: SmallLayer) -> Finding:
    """Measure whether a vertex's part in its own output can change against a neighbour's.

    The input is small and the same everywhere, so that attention and gates have no say.
    """
    graph, vertex, neighbour = ring(), 8, 9
    draws = []
    for _ in range(2 * DRAWS):
        module = layer.perturbed(graph)
        x = 1e-5 * layer.random_input(1).expand(VERTICES, -1)
        step = 1e-8 * layer.random_input(1)
        y = layer.output(module, x, graph)
        inputs = [x.index_add(0, torch.tensor([moved]), step) for moved in (vertex, neighbour)]
        changes = torch.stack([(layer.output(module, z, graph) - y)[vertex] for z in inputs])
        draws.append(changes / (changes.norm() or 1.0))
    responses = torch.cat(draws, 1)
    to_itself, to_neighbour = responses
    if to_itself.norm() < 1e-3 * to_neighbour.norm() or not to_itself.any():
        return Finding(False, "no: a vertex does not see its own features")
    larger, smaller = torch.linalg.svdvals(responses)
    if smaller > 1e-3 * larger or to_neighbour.norm() < 1e-3 * to_itself.norm():
        return Finding(True, "yes: a vertex can be weighed apart from its neighbours")
    return Finding(False, "no: a vertex and its neighbours share one weight, in a set ratio")


def degree(layer: SmallLayer) -> Finding:
    """Measure whether the output depends on a vertex's degree.

    The features are the same on every vertex, and the graphs have no triangles to count.
    """
    if _distinguishes(layer, ring(), ring(steps=(1, 5)), constant=True):
        return Finding(True, "yes: it counts neighbours")
    if _distinguishes(layer, ring(), Graph.grid(*graphs.SHAPE), constant=True):
        return Finding(True, "only against the neighbours' degrees: regular graphs all look alike")
    # Now even and odd vertices have different features, and each step joins the two.
    rings = [ring(steps=steps) for steps in ((1,), (1, 5), (1, 3, 5, 7))]
    changes = torch.zeros(2, dtype=torch.float64)
    for _ in range(DRAWS):
        module = layer.perturbed(rings[0])
        x = layer.random_input(2).repeat(VERTICES // 2, 1)
        y = torch.stack([layer.output(module, x, graph) for graph in rings])
        changes += y.diff(dim=0).flatten(1).norm(dim=1) / (y.norm() or 1.0)
    # From 4 neighbours to 8, a sum changes twice as much as from 2 to 4.
    if changes[1] > 1.9 * changes[0] > TOLERANCE:
        return Finding(True, "yes: it sums over neighbours, though equal features cancel")
    return Finding(False, "no")


def direction(layer: SmallLayer) -> Finding:
    """Measure whether reversing the arcs changes the output, and which way signals travel."""
    directed = variant_graphs()["direction"]
    if not _distinguishes(layer, directed, Graph(directed.edge_index.flip(0), VERTICES)):
        return Finding(False, "no")
    sources, middle = np.arange(2 * MOST_HOPS), MOST_HOPS
    path = Graph(np.stack([sources, sources + 1]), len(sources) + 1)
    is_moved = _influence(layer, path, middle) > TOLERANCE
    ahead, behind = is_moved[middle + 1 :].any(), is_moved[:middle].any()
    if ahead and behind:
        return Finding(True, "yes: signals travel both ways")
    if ahead:
        return Finding(True, "yes: signals travel along the arcs")
    if behind:
        return Finding(True, "yes: signals travel against the arcs")
    return Finding(True, "yes")


def weights(layer: SmallLayer) -> Finding:
    """Measure whether the output depends on the weights of the edges."""
    sees_weights = _distinguishes(layer, first_graph(), variant_graphs()["weights"])
    return Finding(sees_weights, "yes" if sees_weights else "no")


def linear(layer: SmallLayer) -> Finding:
    """Measure whether the output is linear in x, apart from its value at x = 0."""
    if any(layer.probe(graph).nonlinearity() for graph in plain_graphs()):
        return Finding(False, "no")
    return Finding(True, f"yes, apart from {GRAPH_TERM if adds_graph_term(layer) else 'a bias'}")


def adds_graph_term(layer: SmallLayer) -> bool:
    """Say whether a linear layer's output at x = 0 is more than a bias, after S or before it."""
    for graph in (first_graph(), *variant_graphs().values()):
        with faults.ignored():
            probe = layer.probe(graph)
            offset = probe.offset()
            if not _differ(offset, offset[:1]):
                continue
            # A bias after S is constant, and one before S gives the sums of the rows of a slice.
            constant = torch.ones(1, VERTICES, dtype=torch.float64)
            biases = torch.cat([constant, basis_of(probe).sum(2)]).T
            explained = biases @ torch.linalg.lstsq(biases, offset, driver="gelsd").solution
            if _differ(offset, explained):
                return True
    return False


def response(layer: SmallLayer) -> Finding:
    """Measure the gain of a linear layer at each frequency.

    It is measured on a ring, where λ of the normalised Laplacian runs over [0, 2] and waves are
    eigenvectors. The value has the gains under a few draws of the weights.
    """
    if not linear(layer).value:
        return Finding(None, "none: it is not linear")
    probe = layer.probe(ring(RING_SIZE))
    span = basis_of(probe)
    if not len(span):
        return Finding(None, "none: it is zero on a ring")
    # On a ring, a function of the Laplacian is symmetric, and each row is the first one rotated.
    rows = torch.stack([span[:, vertex].roll(-vertex, 1) for vertex in range(RING_SIZE)])
    if _differ(rows, rows[:1].expand_as(rows)) or _differ(span, span.mT):
        return Finding(None, "none: it is no function of the Laplacian, even on a ring")
    basis_gains = torch.fft.rfft(span[:, 0]).real
    gains = _drawn_gains(layer, probe, draws=1 if len(span) == 1 else 4)
    frequencies = 1 - np.cos(np.linspace(0, np.pi, RING_SIZE // 2 + 1))
    words = _learned_filter(basis_gains, frequencies) if len(span) > 1 else _fixed_filter(gains[0])
    if len(basis_of(layer.probe(first_graph()))) > len(span):
        words += "; that is on a ring, and other graphs show more"
    value = {
        "frequencies": frequencies.round(6).tolist(),
        "gains": gains.numpy().round(6).tolist(),
        "dimension": len(span),
    }
    return Finding(value, words)


def _drawn_gains(layer: SmallLayer, probe: Probe, draws: int) -> Tensor:
    """Return gains [draws, frequencies], each scaled so that the first of its largest is +1."""
    impulse = torch.eye(RING_SIZE, dtype=torch.float64)[:1]
    curves = []
    for _ in range(draws):
        probe.randomise()
        impulse_response = probe.responses(impulse, layer.random_input(1)[0])[0].sum(1)
        gains = torch.fft.rfft(impulse_response).real
        if gains.any():
            is_largest = gains.abs() >= (1 - TOLERANCE) * gains.abs().max()
            curves.append(gains / gains[is_largest][0])
    return torch.stack(curves)


def _learned_filter(basis_gains: Tensor, frequencies: np.ndarray) -> str:
    """Describe the responses that these gains [dimension, frequencies] span."""
    dimension = len(basis_gains)
    polynomials = np.linalg.qr(np.polynomial.chebyshev.chebvander(frequencies - 1, dimension - 1)).Q
    if dimension < len(frequencies):
        projected = basis_gains @ torch.tensor(polynomials @ polynomials.T)
        if not _differ(basis_gains, projected):
            return f"learned: it spans the polynomials of degree {dimension - 1} in λ"
    return f"learned: it spans {dimension} independent responses"


def _fixed_filter(gains: Tensor) -> str:
    """Describe a single response, whose largest gain is 1."""
    if not _differ(gains, torch.ones_like(gains)):
        return "fixed, and flat"
    low, middle, high = gains[:: len(gains) // 2].tolist()
    name = FILTERS[abs(low) > 1 - TOLERANCE, abs(high) > 1 - TOLERANCE]
    return f"fixed, and {name}: gains of {low:z.2f}, {middle:z.2f}, {high:z.2f} at λ = 0, 1, 2"


class Property(NamedTuple):
    title: str
    measure: Callable[[SmallLayer], Finding]


# The keys are those of `relate --json`.
PROPERTIES = {
    "equivariant": Property("equivariant", equivariant),
    "reach": Property("reach", reach),
    "own_weight": Property("own weight", own_weight),
    "degree": Property("sees degree", degree),
    "direction": Property("sees direction", direction),
    "weights": Property("sees weights", weights),
    "linear": Property("linear", linear),
    "response": Property("frequency response", response),
}


def measure(layer: SmallLayer, key: str) -> Finding:
    """Measure one property. If the layer refuses a graph or fails on it, the finding says why."""
    try:
        with probing():
            return PROPERTIES[key].measure(layer)
    except faults.ANY as error:
        return Finding(None, f"not measured: {faults.reason(error)}")


def measure_all(layer: SmallLayer) -> dict[str, Finding]:
    return {key: measure(layer, key) for key in PROPERTIES}
