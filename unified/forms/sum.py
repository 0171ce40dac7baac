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
    """The slices of each part in turn and then, with `root`, one more that is I.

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
        self.parts, self.root, self.thetas, self.side_by_side = parts, root, thetas, side_by_side
        self.of_root = of_root
        self.sizes = [part.slices for part in parts] + [1] * root
        self.slices, self.theta = sum(self.sizes), thetas[-1] if thetas else None
        self._orders: dict[str, list[str]] = {}

    def work(self, shapes: Shapes) -> dict[str, Work]:
        """A part that lacks an order runs in its best."""
        widths = [theta.shape[0] for theta in self.thetas or ()] or [shapes.q] * len(self.sizes)
        offers = [p.work(shapes._replace(q=q)) for p, q in zip(self.parts, widths, strict=False)]
        found = {}
        for order in dict.fromkeys(itertools.chain(*offers)):
            self._orders[order] = [order if order in one else choose(one, shapes) for one in offers]
            works = map(dict.__getitem__, offers, self._orders[order])
            found[order] = Work(*map(sum, zip(*works, strict=True)))
        return found

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        thetas = self.thetas or theta.split(self.sizes, 2)
        orders = self._orders.get(order, [order] * len(self.parts))
        outputs = [
            part.contract(own, x, None if n or self.side_by_side else bias, orders[n], backend)
            for n, (part, own) in enumerate(zip(self.parts, thetas, strict=False))
        ]
        y = add_bias(torch.cat(outputs, 2), bias) if self.side_by_side else outputs[0]
        y = y if self.side_by_side else sum(outputs[1:], y)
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
        first = self.parts[0].select(slices.new_zeros(1))
        every = torch.arange(n := first.shape[-1], device=slices.device)
        where = torch.stack([torch.zeros_like(every), every, every])
        identity = sparse_tensor(where, torch.ones(n).to(first.device, first.dtype), (1, n, n))
        for size in reversed(first.shape[:-3]):
            identity = torch.stack([identity] * size)
        found = [
            owners[k][0].select(slices.new_tensor([owners[k][1]])) if k < len(owners) else identity
            for k in slices.tolist()
        ]
        return torch.cat(found, -3).coalesce()
