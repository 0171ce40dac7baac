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
from unified.kernels import modes, stacks
from unified.kernels.dense import affine
from unified.kernels.dropout import dropout
from unified.kernels.norms import rectified_norm, rectified_norm_in_stack

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "elu": nn.ELU, "gelu": nn.GELU}


class BatchNorm(nn.BatchNorm1d, OnBatch):
    """A batch norm that leaves out the vertices that pad a batch.

    A batch of one vertex has no variance, and is normalised as in evaluation. A norm that has
    `applies_relu` has taken over the ReLU after it, and with `uses_kernel` does both in one kernel.
    """

    applies_relu = uses_kernel = False

    def forward(self, x: Tensor, batch: Batch) -> Tensor:  # type: ignore[override]
        real = batch.graph.real if self.training and isinstance(batch.graph, GraphBatch) else None
        if (rows := self._rows_for_kernel_in_stack(x, real)) is not None:
            return rectified_norm_in_stack(x, self, rows)
        if real is not None:
            y = self._without_padding(x, real[:, None])
        elif len(x) <= 1:
            y = batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)
        elif self._can_use_kernel(x):
            return rectified_norm(x, self)
        else:
            y = super().forward(x)
        return y.relu() if self.applies_relu else y

    def _can_use_kernel(self, x: Tensor) -> bool:
        is_wanted = self.uses_kernel and self.training and x.is_cpu
        return is_wanted and not (modes.traced() or modes.transformed())

    def _rows_for_kernel_in_stack(self, x: Tensor, real: Tensor | None) -> Tensor | None:
        """Return the number of rows that count, if the kernel can serve a whole stack."""
        if not (self.uses_kernel and self.training and x.is_cpu and stacks.running()):
            return None
        rows = torch.tensor(len(x)) if real is None else real.sum()
        return rows if modes.whole_batch(rows).min() > 1 else None

    def _without_padding(self, x: Tensor, real: Tensor) -> Tensor:
        """Normalise by the `real` rows. It selects with `where`, so as not to wait for a GPU."""
        running_mean, running_variance = self.running_mean, self.running_var
        assert running_mean is not None
        assert running_variance is not None
        count = real.sum()
        has_variance = count > 1
        mean = x.where(real, 0).sum(0) / count.clamp(min=1)
        variance = (x - mean).where(real, 0).square().sum(0) / count.clamp(min=1)
        with torch.no_grad():
            unbiased = variance * count / (count - 1).clamp(min=1)
            momentum: Any = self.momentum
            for running, latest in ((running_mean, mean), (running_variance, unbiased)):
                # vmap would run `lerp_` member by member.
                running.add_((latest - running).where(has_variance, 0), alpha=momentum)
            self.get_buffer("num_batches_tracked").add_(has_variance)
        mean = mean.where(has_variance, running_mean)
        variance = variance.where(has_variance, running_variance)
        return (x - mean) * ((variance + self.eps).rsqrt() * self.weight) + self.bias


def fuse_relus(parts: list[nn.Module]) -> list[nn.Module]:
    """Move each ReLU that follows a batch norm into that norm, and return the parts.

    An identity takes the ReLU's place, so that the keys of the state dict stay the same.
    """
    for position, (norm, following) in enumerate(itertools.pairwise(parts), start=1):
        if isinstance(norm, BatchNorm) and isinstance(following, nn.ReLU):
            norm.applies_relu = norm.uses_kernel = True
            parts[position] = nn.Identity()
    return parts


NORMS: dict[str, Callable[[int], nn.Module]] = {
    "none": nn.Identity,
    "layer": nn.LayerNorm,
    "batch": BatchNorm,
}


class Linear(nn.Linear):
    """A linear map that also takes sparse features.

    Unlike `layers.Linear`, it is not among the layers that are compared.
    """

    uses_kernel = True

    def forward(self, input: Any) -> Tensor:
        if isinstance(input, Sparse):
            return project(input, self.weight.T, "auto", self.bias).squeeze(1)
        if self.uses_kernel and input.dim() == 2:
            return affine(input, self.weight.T, self.bias)
        return super().forward(input)


class Embedded(nn.Module):
    """The sum of an embedding of each column of categories, and of a linear map of the others.

    `coded` and `plain` list those two kinds of column. All categories share one table, in which
    column c has `sizes[c]` rows from `starts[c]`. A category past those adds nothing.
    """

    coded: Tensor
    plain: Tensor
    sizes: Tensor
    starts: Tensor

    def __init__(self, inputs: int, categories: Sequence[int], width: int) -> None:
        super().__init__()
        sizes = torch.tensor(list(categories) or [0] * inputs)
        coded, plain = sizes.nonzero()[:, 0], (sizes == 0).nonzero()[:, 0]
        sizes = sizes[coded]
        self.register_buffer("coded", coded, persistent=False)
        self.register_buffer("plain", plain, persistent=False)
        self.register_buffer("sizes", sizes, persistent=False)
        self.register_buffer("starts", sizes.cumsum(0) - sizes, persistent=False)
        self.linear = nn.Linear(len(self.plain), width) if len(self.plain) else None
        self.table = nn.EmbeddingBag(int(sizes.sum()), width, mode="sum") if len(sizes) else None
        if self.table is not None:
            nn.init.xavier_uniform_(self.table.weight)

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(len(x), -1)
        terms = []
        if self.linear is not None:
            terms.append(self.linear(x[:, self.plain].to(self.linear.weight.dtype)))
        if self.table is not None:
            codes = (x if self.linear is None else x[:, self.coded]).long()
            known = (codes >= 0) & (codes < self.sizes)
            weights = known.to(self.table.weight.dtype)
            terms.append(self.table(codes * known + self.starts, per_sample_weights=weights))
        return sum(terms[1:], terms[0])


class EncodingNorm(OnBatch):
    """A batch norm of the last `width` features, which are an encoding of small numbers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = BatchNorm(width)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        own, encoding = x.tensor_split([-self.norm.num_features], 1)
        return torch.cat([own, self.norm(encoding.to(self.norm.weight.dtype), batch)], 1)


class VertexMajor(nn.Module):
    """Turns signals [B, N] into [B, N, 1], with the vertices outermost in memory.

    The layers keep that layout.
    """

    def forward(self, x: Tensor) -> Tensor:
        return x.T.contiguous().T.unsqueeze(-1)


class Dropout(nn.Dropout):
    """Dropout by the library's kernel. Of sparse features it touches only the stored entries."""

    def forward(self, input: Any) -> Any:
        if not isinstance(input, Sparse):
            return dropout(input, self.p, self.training)
        return input.with_values(dropout(input.values, self.p)) if self.training else input


class Reshape(nn.Module):
    """Turns a batch [B, ...] into [B, *shape]."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), *self.shape)


class Reorder(nn.Module):
    """Puts the vertices of signals [B, vertices] in a new order."""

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
        # x is viewed as a channels-last image: torch vectorises that pool, but not a plain max.
        if x.is_contiguous():
            image = x.index_select(1, self.index)[:, :, None].movedim(-1, 1)
            return max_pool2d(image, (self.size, 1)).movedim(1, -1)[:, :, 0]
        # The vertices are outermost in memory, so the whole batch is the channels of one image.
        rows = x.transpose(0, 1).flatten(1).index_select(0, self.index)
        pooled = max_pool2d(rows[None, :, None].movedim(-1, 1), (self.size, 1)).movedim(1, -1)
        return pooled.reshape(-1, len(x), x.shape[2]).transpose(0, 1)


class ImagePool(nn.Module):
    """A max over `size` pixels: a square of them in 2-D, a run in 1-D."""

    def __init__(self, shape: Sequence[int], size: int) -> None:
        super().__init__()
        self.shape = (*shape, 1)[:2]
        self.window = (math.isqrt(size),) * 2 if len(shape) == 2 else (size, 1)
        self.out_shape = tuple(side // step for side, step in zip(shape, self.window, strict=False))
        if math.prod(self.window) != size or not all(self.out_shape):
            raise ValueError(f"P{size} is not a square that fits an image of shape {tuple(shape)}")

    def forward(self, x: Tensor) -> Tensor:
        image = x.unflatten(1, self.shape).movedim(-1, 1)
        return max_pool2d(image, self.window).movedim(1, -1).flatten(1, 2)
