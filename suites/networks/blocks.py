"""The modules that surround the layers of a network. Signals are [..., vertices, channels]."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, max_pool2d

from suites.networks.batch import Batch
from suites.networks.parts import OnBatch
from unified import Sparse
from unified.forms.base import project
from unified.graph.batches import GraphBatch
from unified.kernels import modes
from unified.kernels.dropout import dropout
from unified.kernels.norms import rectified_norm

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "elu": nn.ELU, "gelu": nn.GELU}


class BatchNorm(nn.BatchNorm1d, OnBatch):
    """Padding is left out. A batch of one vertex, with no variance, is normalised as in evaluation.

    One that `rectifies` has taken over the ReLU after it, and may run `on_kernel`.
    """

    rectifies = on_kernel = False

    def forward(self, x: Tensor, batch: Batch) -> Tensor:  # type: ignore[override]
        if (
            self.training
            and isinstance(batch.graph, GraphBatch)
            and (real := batch.graph.real) is not None
        ):
            y = self._without_padding(x, real[:, None])
        elif len(x) <= 1:
            y = batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)
        elif (
            self.on_kernel
            and self.training
            and x.is_cpu
            and not (modes.traced() or modes.transformed())
        ):
            return rectified_norm(x, self)
        else:
            y = super().forward(x)
        return y.relu() if self.rectifies else y

    def _without_padding(self, x: Tensor, real: Tensor) -> Tensor:
        kept: Any = self.running_mean, self.running_var
        count = real.sum()
        mean = x.where(real, 0).sum(0) / count.clamp(min=1)
        variance = (x - mean).where(real, 0).square().sum(0) / count.clamp(min=1)
        with torch.no_grad():
            for old, new in zip(
                kept, (mean, variance * count / (count - 1).clamp(min=1)), strict=True
            ):
                old.lerp_(new.where(count > 1, old), self.momentum)
            self.get_buffer("num_batches_tracked").add_(count > 1)
        mean, variance = (
            new.where(count > 1, old) for old, new in zip(kept, (mean, variance), strict=True)
        )
        return (x - mean) * ((variance + self.eps).rsqrt() * self.weight) + self.bias


def fused(parts: list[nn.Module]) -> list[nn.Module]:
    """With each ReLU that follows a batch norm moved into it. The parts keep their numbers."""
    for number, (norm, after) in enumerate(itertools.pairwise(parts), 1):
        if isinstance(norm, BatchNorm) and isinstance(after, nn.ReLU):
            norm.rectifies = norm.on_kernel = True
            parts[number] = nn.Identity()
    return parts


NORMS: dict[str, Callable[[int], nn.Module]] = {
    "none": nn.Identity,
    "layer": nn.LayerNorm,
    "batch": BatchNorm,
}


class Linear(nn.Linear):
    """It takes sparse features too. Unlike `layers.Linear`, it is not among the layers compared."""

    def forward(self, input: Any) -> Tensor:
        if isinstance(input, Sparse):
            return project(input, self.weight.T, "auto", self.bias).squeeze(1)
        return super().forward(input)


class Embedded(nn.Module):
    """The sum of an embedding of each column of categories, and of a linear map of the others.

    A category past those that it was built for adds nothing.
    """

    coded: Tensor
    plain: Tensor
    sizes: Tensor
    starts: Tensor

    def __init__(self, inputs: int, categories: Sequence[int], width: int) -> None:
        super().__init__()
        sizes = torch.tensor(list(categories) or [0] * inputs)
        found = {"coded": sizes.nonzero()[:, 0], "plain": (sizes == 0).nonzero()[:, 0]}
        sizes = sizes[found["coded"]]
        for name, value in (found | {"sizes": sizes, "starts": sizes.cumsum(0) - sizes}).items():
            self.register_buffer(name, value, persistent=False)
        self.linear = nn.Linear(len(self.plain), width) if len(self.plain) else None
        self.table = nn.EmbeddingBag(int(sizes.sum()), width, mode="sum") if len(sizes) else None
        if self.table is not None:
            nn.init.xavier_uniform_(self.table.weight)

    def forward(self, x: Tensor) -> Tensor:
        x, terms = x.reshape(len(x), -1), []
        if self.linear is not None:
            terms.append(self.linear(x[:, self.plain].to(self.linear.weight.dtype)))
        if self.table is not None:
            codes = (x if self.linear is None else x[:, self.coded]).long()
            known = (codes >= 0) & (codes < self.sizes)
            shares = known.to(self.table.weight.dtype)
            terms.append(self.table(codes * known + self.starts, per_sample_weights=shares))
        return sum(terms[1:], terms[0])


class VertexMajor(nn.Module):
    """Signals [B, N] as [B, N, 1], with vertices outermost in memory. Layers keep that layout."""

    def forward(self, x: Tensor) -> Tensor:
        return x.T.contiguous().T.unsqueeze(-1)


class Dropout(nn.Dropout):
    """On the library's kernel. Of sparse features it touches only the stored entries."""

    def forward(self, input: Any) -> Any:
        if not isinstance(input, Sparse):
            return dropout(input, self.p, self.training)
        return input.with_values(dropout(input.values, self.p)) if self.training else input


class Reshape(nn.Module):
    """[B, ...] → [B, *shape]."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), *self.shape)


class Reorder(nn.Module):
    """Signals [B, vertices], with their vertices in a new order."""

    order: Tensor

    def __init__(self, order: Tensor) -> None:
        super().__init__()
        self.register_buffer("order", order)

    def forward(self, x: Tensor) -> Tensor:
        return x.index_select(1, self.order)


class TreePool(nn.Module):
    """Each parent takes the largest of its children, which `children` [parents, size] lists."""

    index: Tensor

    def __init__(self, children: Tensor) -> None:
        super().__init__()
        self.size = children.shape[1]
        self.register_buffer("index", children.flatten())

    def forward(self, x: Tensor) -> Tensor:
        # As one channels-last image: torch vectorises this pool, and not `max` along an axis.
        if x.is_contiguous():
            image = x.index_select(1, self.index)[:, :, None].movedim(-1, 1)
            return max_pool2d(image, (self.size, 1)).movedim(1, -1)[:, :, 0]
        rows = x.transpose(0, 1).flatten(1).index_select(0, self.index)
        pooled = max_pool2d(rows[None, :, None].movedim(-1, 1), (self.size, 1)).movedim(1, -1)
        return pooled.reshape(-1, len(x), x.shape[2]).transpose(0, 1)


class ImagePool(nn.Module):
    """A max over `size` pixels: a square of them in 2-D, a run in 1-D."""

    def __init__(self, shape: Sequence[int], size: int) -> None:
        super().__init__()
        self.shape = (*shape, 1)[:2]
        self.window = (math.isqrt(size),) * 2 if len(shape) == 2 else (size, 1)
        self.out_shape = tuple(n // w for n, w in zip(shape, self.window, strict=False))
        if math.prod(self.window) != size or not all(self.out_shape):
            raise ValueError(f"P{size} is not a square that fits an image of shape {tuple(shape)}")

    def forward(self, x: Tensor) -> Tensor:
        image = x.unflatten(1, self.shape).movedim(-1, 1)
        return max_pool2d(image, self.window).movedim(1, -1).flatten(1, 2)
