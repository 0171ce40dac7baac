"""Dense algebra that several definitions of S share. The optimised route uses none of it."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.graph import Graph


def identity(like: Tensor) -> Tensor:
    return torch.eye(len(like), dtype=like.dtype, device=like.device)


def inverse(degree: Tensor) -> Tensor:
    """Return 1 / degree, and 0 where the degree is 0."""
    return torch.where(degree > 0, 1 / torch.where(degree > 0, degree, 1), 0)


def normalised(a: Tensor, degree: Tensor) -> Tensor:
    """Return D^-½ A D^-½."""
    root = inverse(torch.where(degree > 0, degree, 1)).sqrt() * (degree > 0)
    return root[:, None] * a * root[None, :]


def with_loops(graph: Graph) -> Tensor:
    """Return A, with a loop of weight 1 on each vertex that has none."""
    return one_loop_each(graph, graph.weight)


def one_loop_each(graph: Graph, weight: Tensor) -> Tensor:
    """Return A with these weights, and exactly one loop on each vertex.

    As in PyG, a vertex's last loop stands for all of them, and one with no loop gets a weight of 1.
    """
    source, target = graph.edge_index
    is_loop, n = source == target, graph.num_vertices
    off_diagonal = spread(graph.edge_index[:, ~is_loop], weight[~is_loop, None], n)[0]
    return off_diagonal + weight.new_ones(n).index_put((source[is_loop],), weight[is_loop]).diag()


def spread(ends: Tensor, values: Tensor, vertices: int) -> Tensor:
    """Turn values [..., arcs, K] into matrices [..., K, j, i]. Those of a repeated arc add up."""
    flat = values.new_zeros(*values.shape[:-2], values.shape[-1], vertices * vertices)
    flat = flat.index_add(-1, ends[1] * vertices + ends[0], values.mT)
    return flat.unflatten(-1, (vertices, vertices))


def mean(a: Tensor) -> Tensor:
    """Divide each row by its sum."""
    return inverse(a.sum(-1, keepdim=True)) * a


def with_root(slices: Tensor) -> Tensor:
    """Append the slice I to these slices [..., K, j, i]."""
    eye = torch.eye(slices.shape[-1], dtype=slices.dtype, device=slices.device)
    return torch.cat([slices, eye.expand(*slices.shape[:-3], 1, -1, -1)], -3)


def laplacian(graph: Graph, normalization: str | None) -> Tensor:
    a = graph.dense()
    a = a - a.diagonal().diag()
    out_degree = a.sum(0)
    if normalization == "sym":
        return identity(a) - normalised(a, out_degree)
    if normalization == "rw":
        return identity(a) - a * inverse(out_degree)[None, :]
    return out_degree.diag() - a


def powers(matrix: Tensor, count: int) -> Tensor:
    """Stack M⁰ … M^(count − 1)."""
    return torch.stack([torch.linalg.matrix_power(matrix, k) for k in range(count)])


def chebyshev_terms(matrix: Tensor, count: int) -> Tensor:
    """Stack T_0(M) … T_(count − 1)(M)."""
    terms = [identity(matrix), matrix]
    while len(terms) < count:
        terms.append(2 * matrix @ terms[-1] - terms[-2])
    return torch.stack(terms[:count])


def masked_softmax(scores: Tensor, graph: Graph, loops: bool = True) -> Tensor:
    """Take the softmax of scores [..., j, i] over the arcs i → j and, with `loops`, j's own."""
    counts = graph.dense(weighted=False)
    counts = (counts.fill_diagonal_(1) if loops else counts).to(scores.dtype)
    no_sources = ~counts.any(1, keepdim=True)
    return (scores + counts.log()).masked_fill(no_sources, 0).softmax(-1) * ~no_sources


def looped_arcs(graph: Graph, features: Tensor) -> tuple[Tensor, Tensor]:
    """Return the arcs and their features, with exactly one loop on each vertex.

    A loop's features are the mean over the other arcs into its vertex.
    """
    source, target = graph.edge_index
    not_loop = source != target
    ends, features = graph.edge_index[:, not_loop], features[not_loop]
    vertices = torch.arange(graph.num_vertices, device=ends.device)
    loop_features = mean((ends[1] == vertices[:, None]).to(features)) @ features
    return torch.cat([ends, vertices.expand(2, -1)], 1), torch.cat([features, loop_features])


def softmax_on_arcs(ends: Tensor, scores: Tensor, vertices: int) -> Tensor:
    """Turn scores [..., arcs, K] into S [..., K, j, i]. Each vertex must have an arc into it."""
    targets = ends[1][:, None].expand_as(scores)
    maxima = scores.new_zeros(*scores.shape[:-2], vertices, scores.shape[-1])
    maxima = maxima.scatter_reduce(-2, targets, scores.detach(), "amax", include_self=False)
    return mean(spread(ends, (scores - maxima.gather(-2, targets)).exp(), vertices))
