"""Dense algebra that several definitions of S share. The optimised route uses none of it."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.graph import Graph


def identity(like: Tensor) -> Tensor:
    return torch.eye(len(like), dtype=like.dtype, device=like.device)


def inverse(degree: Tensor) -> Tensor:
    """1 / degree, and 0 where the degree is 0."""
    return torch.where(degree > 0, 1 / torch.where(degree > 0, degree, 1), 0)


def normalised(a: Tensor, degree: Tensor) -> Tensor:
    """D^-½ A D^-½."""
    root = inverse(torch.where(degree > 0, degree, 1)).sqrt() * (degree > 0)
    return root[:, None] * a * root[None, :]


def with_loops(graph: Graph) -> Tensor:
    """A, with a loop of weight 1 on each vertex that has none."""
    return one_loop_each(graph, graph.weight)


def one_loop_each(graph: Graph, weight: Tensor) -> Tensor:
    """A with these weights. As in PyG, a vertex's last loop stands for all, and none counts 1."""
    source, target = graph.edge_index
    loop, ones = source == target, weight.new_ones(graph.num_vertices)
    others = spread(graph.edge_index[:, ~loop], weight[~loop, None], graph.num_vertices)[0]
    return others + ones.index_put((source[loop],), weight[loop]).diag()


def spread(ends: Tensor, values: Tensor, vertices: int) -> Tensor:
    """Values [..., arcs, K] as matrices [..., K, j, i]. Those of a repeated arc add up."""
    flat = values.new_zeros(*values.shape[:-2], values.shape[-1], vertices * vertices)
    return flat.index_add(-1, ends[1] * vertices + ends[0], values.mT).unflatten(
        -1, (vertices,) * 2
    )


def mean(a: Tensor) -> Tensor:
    """Each row over its sum."""
    return inverse(a.sum(-1, keepdim=True)) * a


def with_root(slices: Tensor) -> Tensor:
    """These slices [..., K, j, i], and then I."""
    eye = torch.eye(slices.shape[-1], dtype=slices.dtype, device=slices.device)
    return torch.cat([slices, eye.expand(*slices.shape[:-3], 1, -1, -1)], -3)


def laplacian(graph: Graph, normalization: str | None) -> Tensor:
    a = (a := graph.dense()) - a.diagonal().diag()
    out_degree = a.sum(0)
    if normalization == "sym":
        return identity(a) - normalised(a, out_degree)
    if normalization == "rw":
        return identity(a) - a * inverse(out_degree)[None, :]
    return out_degree.diag() - a


def powers(matrix: Tensor, count: int) -> Tensor:
    """M⁰ … M^(count − 1)."""
    return torch.stack([torch.linalg.matrix_power(matrix, k) for k in range(count)])


def chebyshev_terms(matrix: Tensor, count: int) -> Tensor:
    """T_0(M) … T_(count − 1)(M)."""
    t = [identity(matrix), matrix]
    while len(t) < count:
        t.append(2 * matrix @ t[-1] - t[-2])
    return torch.stack(t[:count])


def masked_softmax(scores: Tensor, graph: Graph, loops: bool = True) -> Tensor:
    """The softmax of scores [..., j, i] over the arcs i → j and, with `loops`, j's own."""
    counts = graph.dense(weighted=False)
    counts = (counts.fill_diagonal_(1) if loops else counts).to(scores.dtype)
    alone = ~counts.any(1, keepdim=True)
    return (scores + counts.log()).masked_fill(alone, 0).softmax(-1) * ~alone


def looped_arcs(graph: Graph, features: Tensor) -> tuple[Tensor, Tensor]:
    """The arcs and their features, with one loop each. Its features are the mean of the others'."""
    n, others = graph.num_vertices, (ends := graph.edge_index)[0] != ends[1]
    ends, features, every = ends[:, others], features[others], torch.arange(n, device=ends.device)
    filled = mean((ends[1] == every[:, None]).to(features)) @ features
    return torch.cat([ends, every.expand(2, n)], 1), torch.cat([features, filled])


def softmax_on_arcs(ends: Tensor, scores: Tensor, vertices: int) -> Tensor:
    """From scores [..., arcs, K] to S [..., K, j, i], where each vertex has an arc."""
    owners = ends[1][:, None].expand_as(scores)
    tops = scores.new_zeros(*scores.shape[:-2], vertices, scores.shape[-1])
    tops = tops.scatter_reduce(-2, owners, scores.detach(), "amax", include_self=False)
    return mean(spread(ends, (scores - tops.gather(-2, owners)).exp(), vertices))
