"""The operators in torch's own differentiable steps. `ops` and `pairs` define them.

Every transform of `torch.func`, and every order of derivative, follows from torch's rules for
these steps. The price is PyG's: a tensor of entries × channels.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from unified.kernels.rows import Rows


def _sums(terms: Tensor, index: Tensor, count: int) -> Tensor:
    return terms.new_zeros(count, *terms.shape[1:]).index_add(0, index.long(), terms)


def _at(values: Tensor, index: Tensor) -> Tensor:
    return values.index_select(0, index.long())


def product(
    rows: Rows, values: Tensor, x: Tensor, add: Tensor | None, scale: float, add_scale: float
) -> Tensor:
    y = scale * _sums(values.unsqueeze(2) * _at(x, rows.index), rows.owners(), rows.count)
    return y if add is None else y + add_scale * add


def sampled(rows: Rows, left: Tensor, right: Tensor) -> Tensor:
    return (_at(left, rows.owners()) * _at(right, rows.index)).sum(2)


def softmax(scores: Tensor, rows: Rows) -> Tensor:
    owners, shape = rows.owners().long(), (rows.count, scores.shape[1])
    top = scores.new_full(shape, -torch.inf)
    top = top.scatter_reduce(0, owners[:, None].expand_as(scores), scores.detach(), "amax")
    weights = (scores - _at(top, owners)).exp()
    return weights / _at(_sums(weights, owners, rows.count), owners)


def softmax_gradient(rows: Rows, gradient: Tensor, alpha: Tensor) -> Tensor:
    owners = rows.owners()
    return alpha * (gradient - _at(_sums(alpha * gradient, owners, rows.count), owners))


def attention(rows: Rows, source: Tensor, target: Tensor, slope: float) -> Tensor:
    return softmax(leaky_relu(_at(source, rows.index) + _at(target, rows.owners()), slope), rows)


def attention_gradient(
    rows: Rows, gradient: Tensor, alpha: Tensor, source: Tensor, target: Tensor, slope: float
) -> tuple[Tensor, Tensor]:
    owners = rows.owners()
    centred = softmax_gradient(rows, gradient, alpha)
    rising = _at(source, rows.index) + _at(target, owners) > 0
    scores = torch.where(rising, centred, centred * slope)
    return _sums(scores, rows.index, len(source)), _sums(scores, owners, rows.count)


def _paired(rows: Rows, here: Tensor, there: Tensor) -> Tensor:
    return _at(here, rows.owners()) + _at(there, rows.index)


def rectified(rows: Rows, here: Tensor, there: Tensor, probe: Tensor, slope: float) -> Tensor:
    return (leaky_relu(_paired(rows, here, there), slope) * probe).sum(2)


def slopes(rows: Rows, values: Tensor, here: Tensor, there: Tensor, slope: float) -> Tensor:
    values = values.unsqueeze(2)
    terms = torch.where(_paired(rows, here, there) > 0, values, values * slope)
    return _sums(terms, rows.owners(), rows.count)


def gated(rows: Rows, here: Tensor, there: Tensor, x: Tensor) -> Tensor:
    gates = _paired(rows, here, there).sigmoid()
    terms = gates * _at(x, rows.index)
    return _sums(torch.stack([terms, terms * (1 - gates)], 1), rows.owners(), rows.count)
