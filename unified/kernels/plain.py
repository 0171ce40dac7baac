"""The operators of `ops`, `pairs` and `messages`, written in torch's own differentiable steps.

Every transform of `torch.func`, and every order of derivative, follows from torch's rules for
these steps. The price is PyG's: a tensor of entries × channels.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from unified.kernels.rows import Rows


def _scatter_sum(terms: Tensor, index: Tensor, count: int) -> Tensor:
    return terms.new_zeros(count, *terms.shape[1:]).index_add(0, index.long(), terms)


def _gather(values: Tensor, index: Tensor) -> Tensor:
    return values.index_select(0, index.long())


def product(
    rows: Rows, values: Tensor, x: Tensor, add: Tensor | None, scale: float, add_scale: float
) -> Tensor:
    y = scale * _scatter_sum(
        values.unsqueeze(2) * _gather(x, rows.index), rows.owners(), rows.count
    )
    return y if add is None else y + add_scale * add


def sampled(rows: Rows, left: Tensor, right: Tensor) -> Tensor:
    return (_gather(left, rows.owners()) * _gather(right, rows.index)).sum(2)


def softmax(scores: Tensor, rows: Rows) -> Tensor:
    owners, shape = rows.owners().long(), (rows.count, scores.shape[1])
    top = scores.new_full(shape, -torch.inf)
    top = top.scatter_reduce(0, owners[:, None].expand_as(scores), scores.detach(), "amax")
    weights = (scores - _gather(top, owners)).exp()
    return weights / _gather(_scatter_sum(weights, owners, rows.count), owners)


def softmax_gradient(rows: Rows, gradient: Tensor, alpha: Tensor) -> Tensor:
    owners = rows.owners()
    return alpha * (gradient - _gather(_scatter_sum(alpha * gradient, owners, rows.count), owners))


def attention(rows: Rows, source: Tensor, target: Tensor, slope: float) -> Tensor:
    return softmax(
        leaky_relu(_gather(source, rows.index) + _gather(target, rows.owners()), slope), rows
    )


def attention_gradient(
    rows: Rows, gradient: Tensor, alpha: Tensor, source: Tensor, target: Tensor, slope: float
) -> tuple[Tensor, Tensor]:
    owners = rows.owners()
    centred = softmax_gradient(rows, gradient, alpha)
    positive = _gather(source, rows.index) + _gather(target, owners) > 0
    scores = torch.where(positive, centred, centred * slope)
    return _scatter_sum(scores, rows.index, len(source)), _scatter_sum(scores, owners, rows.count)


def _end_sums(rows: Rows, target: Tensor, source: Tensor) -> Tensor:
    """Return target[j] + source[i] for each entry (j, i)."""
    return _gather(target, rows.owners()) + _gather(source, rows.index)


def rectified(rows: Rows, target: Tensor, source: Tensor, probe: Tensor, slope: float) -> Tensor:
    return (leaky_relu(_end_sums(rows, target, source), slope) * probe).sum(2)


def slopes(rows: Rows, values: Tensor, target: Tensor, source: Tensor, slope: float) -> Tensor:
    values = values.unsqueeze(2)
    terms = torch.where(_end_sums(rows, target, source) > 0, values, values * slope)
    return _scatter_sum(terms, rows.owners(), rows.count)


def gated(rows: Rows, target: Tensor, source: Tensor, x: Tensor) -> Tensor:
    gates = _end_sums(rows, target, source).sigmoid()
    terms = gates * _gather(x, rows.index)
    return _scatter_sum(torch.stack([terms, terms * (1 - gates)], 1), rows.owners(), rows.count)


def rectified_sums(rows: Rows, x: Tensor, terms: Tensor) -> Tensor:
    return _scatter_sum((_gather(x, rows.index) + terms).relu(), rows.owners(), rows.count)


def rectified_gradients(
    rows: Rows, gradient: Tensor, x: Tensor, terms: Tensor
) -> tuple[Tensor, Tensor]:
    passed = torch.where(_gather(x, rows.index) + terms <= 0, 0, _gather(gradient, rows.owners()))
    return _scatter_sum(passed, rows.index, len(x)), passed
