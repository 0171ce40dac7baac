"""S is the slices of several forms, one after another."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from unified.forms.base import Signal, VertexMajor, add_bias, project, sparse_tensor
from unified.graph.sparse import Sparse
from unified.kernels.dense import affine
from unified.planner import Shapes, Work, choose


class Sum(VertexMajor):
    """S has the slices of each part in turn and then, with `root`, one more that is I.

    `thetas` gives each of those its own Θ, where the layer's is mostly zeros. With `side_by_side`,
    each part then writes its own output channels. `of_root` [J, B, Q] is the root's term, if the
    layer has computed it already.
    """

    def __init__(
        self,
        *parts: VertexMajor,
        root: bool = False,
        thetas: Sequence[Tensor] | None = None,
        side_by_side: bool = False,
        of_root: Tensor | None = None,
    ) -> None:
        self.parts, self.root, self.of_root = parts, root, of_root
        self.thetas, self.side_by_side = thetas, side_by_side
        self.sizes = [part.slices for part in parts]
        if root:
            self.sizes.append(1)
        self.slices = sum(self.sizes)
        self.theta = thetas[-1] if thetas else None
        # For each order of the whole, the order in which each part runs.
        self._orders: dict[str, list[str]] = {}

    def work(self, shapes: Shapes) -> dict[str, Work]:
        """Add up the parts' work for each order. A part that lacks an order runs in its best."""
        widths = [theta.shape[0] for theta in self.thetas or ()] or [shapes.q] * len(self.sizes)
        offers = [
            part.work(shapes._replace(q=q)) for part, q in zip(self.parts, widths, strict=False)
        ]
        totals = {}
        for order in dict.fromkeys(itertools.chain(*offers)):
            orders = [order if order in offer else choose(offer, shapes) for offer in offers]
            works = [offer[chosen] for offer, chosen in zip(offers, orders, strict=True)]
            totals[order] = Work(*map(sum, zip(*works, strict=True)))
            self._orders[order] = orders
        return totals

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        thetas = self.thetas or theta.split(self.sizes, 2)
        orders = self._orders.get(order, [order] * len(self.parts))
        outputs = []
        for n, part in enumerate(self.parts):
            part_bias = bias if n == 0 and not self.side_by_side else None
            outputs.append(part.contract(thetas[n], x, part_bias, orders[n], backend))
        if self.side_by_side:
            y = add_bias(torch.cat(outputs, 2), bias)
        else:
            y = sum(outputs[1:], outputs[0])
        if not self.root:
            return y
        if self.of_root is not None:
            return y + self.of_root
        matrix = thetas[-1][:, :, 0].T.contiguous()
        if isinstance(x, Sparse):
            return y + project(x, matrix, backend)
        return affine(x.flatten(0, 1), matrix, y.flatten(0, 1)).view(y.shape)

    def select(self, slices: Tensor) -> Tensor:
        owners = [(part, k) for part in self.parts for k in range(part.slices)]
        identity = _identity_like(self.parts[0].select(slices.new_zeros(1)))
        selected = []
        for k in slices.tolist():
            if k < len(owners):
                part, k_in_part = owners[k]
                selected.append(part.select(slices.new_tensor([k_in_part])))
            else:
                selected.append(identity)
        return torch.cat(selected, -3).coalesce()


def _identity_like(s: Tensor) -> Tensor:
    """Return I as a sparse tensor with the shape [..., 1, N, N], type and device of this slice."""
    n = s.shape[-1]
    vertices = torch.arange(n, device=s.device)
    indices = torch.stack([torch.zeros_like(vertices), vertices, vertices])
    identity = sparse_tensor(indices, torch.ones(n).to(s.device, s.dtype), (1, n, n))
    for size in reversed(s.shape[:-3]):
        identity = torch.stack([identity] * size)
    return identity
