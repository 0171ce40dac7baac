"""The classical convolution, in one or two dimensions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.forms.base import Signal
from unified.graph import Graph
from unified.layer import Layer, check_sizes
from unified.pyg import Reference, require

Sizes = int | Sequence[int]


class Conv(Layer):
    """S_k[j, i] = 1 where i = j·stride + k·dilation − padding: one shifted diagonal per tap.

    In 2-D, S is the Kronecker product of the two axes'. Like torch's, this is a cross-correlation
    with zero padding. Vertices are the pixels of `shape`, row by row; y has those of `out_shape`.
    `padding` may also be "same" or "valid".
    """

    replaces = ("torch.nn.Conv1d", "torch.nn.Conv2d")
    _on_graph = False
    search_ranges = {"kernel_size": [3, 5]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        shape: Sizes,
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        bias: bool = True,
    ) -> None:
        axes = len(shape) if isinstance(shape, Sequence) else 1
        if axes not in (1, 2):
            raise ValueError(f"shape must have one or two axes, got {shape!r}")
        kernel = _per_axis("kernel_size", kernel_size, axes)
        super().__init__(in_channels, out_channels, slices=math.prod(kernel), bias=bias)
        self.shape, self.kernel_size = _per_axis("shape", shape, axes), kernel
        self.stride = _per_axis("stride", stride, axes)
        self.dilation = _per_axis("dilation", dilation, axes)
        reach = [d * (k - 1) for k, d in zip(kernel, self.dilation, strict=True)]
        self.padding: Any = "same"
        if padding != "same":
            self.padding = _per_axis("padding", 0 if padding == "valid" else padding, axes, least=0)
        elif max(self.stride) > 1:
            raise ValueError(f"padding='same' needs stride 1, got {stride!r}")
        total_padding = reach if padding == "same" else [2 * side for side in self.padding]
        self._before = [total // 2 for total in total_padding]
        self.out_shape = tuple(
            (size + pad - span - 1) // step + 1
            for size, pad, span, step in zip(
                self.shape, total_padding, reach, self.stride, strict=True
            )
        )
        if min(self.out_shape) < 1:
            raise ValueError(f"a kernel of {kernel} doesn't fit in shape {self.shape}")
        self._glorot(in_channels * self.slices, out_channels * self.slices)

    def allocation(self, x: None, graph: Graph | None) -> Tensor:
        per_axis = []
        for axis in range(len(self.shape)):
            sizes = self.kernel_size[axis], self.out_shape[axis], self.shape[axis]
            k, j, i = torch.meshgrid(*map(torch.arange, sizes), indexing="ij")
            per_axis.append(
                i == j * self.stride[axis] + k * self.dilation[axis] - self._before[axis]
            )
        return functools.reduce(torch.kron, [s.to(self.weight.dtype) for s in per_axis])

    def form(self, x: Tensor, graph: Graph | None) -> forms.Form:
        return forms.Indexed(self._convolve, self._ones, self._sides(x))

    def _correlate(self, image: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        routine = nn.functional.conv1d if len(self.shape) == 1 else nn.functional.conv2d
        kernel = kernel.view(*kernel.shape[:2], *self.kernel_size)
        return routine(image, kernel, bias, self.stride, self.padding, self.dilation)

    def _convolve(self, theta: Tensor, x: Signal, bias: Tensor | None, backend: str) -> Tensor:
        # [..., pixels, channels] is torch's channels-last layout, so neither end copies.
        image = x.to_dense().reshape(-1, *self.shape, self.in_channels).movedim(-1, 1)
        y = self._correlate(image, theta, bias).movedim(1, -1)
        return y.reshape(*x.shape[:-2], math.prod(self.out_shape), self.out_channels).contiguous()

    def _ones(self, slices: Tensor) -> Tensor:
        # Convolving the pixels' own numbers with one tap shows which pixel that tap reads.
        numbers = torch.arange(1, math.prod(self.shape) + 1, device=slices.device).double()
        taps = nn.functional.one_hot(slices, self.slices).double()[:, None]
        pixels = self._correlate(numbers.view(1, 1, *self.shape), taps, None)[0].flatten(1)
        pixels = pixels.round().long()
        return torch.cat([pixels.nonzero().T, pixels[pixels > 0][None] - 1])

    def reference(self) -> Reference:
        def call(module: Callable[..., Tensor], x: Tensor, graph: Graph | None) -> Tensor:
            # Channels last in memory, as x is: torch rounds differently in the other layout.
            y = module(x.reshape(-1, *self.shape, self.in_channels).movedim(-1, 1))
            return y.movedim(1, -1).reshape(*x.shape[:-2], -1, self.out_channels)

        conv_class: Any = nn.Conv1d if len(self.shape) == 1 else nn.Conv2d
        module = conv_class(self.in_channels, self.out_channels, **_geometry(self))
        weight = self.weight.view(self.out_channels, self.in_channels, *self.kernel_size)
        return Reference(module, {"weight": weight, "bias": self.bias}, call)

    @classmethod
    def like(cls, module: Any, *, shape: Sizes | None = None, **options: Any) -> Layer:
        require(module, groups=1, padding_mode="zeros")
        if shape is None:
            raise ValueError(f"{type(module).__name__} doesn't hold its input's size: pass shape=")
        return cls(
            module.in_channels, module.out_channels, shape=shape, **_geometry(module), **options
        )

    def _sides(self, x: Signal) -> tuple[int, int]:
        return math.prod(self.out_shape), math.prod(self.shape)

    def _vertices(self, graph: Graph | None) -> int:
        return math.prod(self.shape)

    def _smaller(self, graph: Graph | None, vertices: int) -> tuple[Layer, int]:
        side = int(vertices ** (1 / len(self.shape)))
        axes = zip(self.shape, self.kernel_size, self.dilation, strict=True)
        shape = [min(n, max(side, d * (k - 1) + 1)) for n, k, d in axes]
        layer = type(self)(self.in_channels, self.out_channels, shape=shape, **_geometry(self))
        return layer, math.prod(shape)


def _geometry(layer: Any) -> dict[str, Any]:
    """Return the options that our layer and torch's convolutions spell alike."""
    names = ("kernel_size", "stride", "padding", "dilation")
    return {"bias": layer.bias is not None, **{name: getattr(layer, name) for name in names}}


def _per_axis(name: str, value: Any, axes: int, least: int = 1) -> tuple[int, ...]:
    """Return a checked size for each axis, from one number or from one for each."""
    sizes = tuple(value) if isinstance(value, tuple | list) else (value,) * axes
    if len(sizes) != axes:
        raise ValueError(
            f"{name} must be one number, or one for each of {axes} axes, got {value!r}"
        )
    for size in sizes:
        check_sizes(least, **{name: size})
    return sizes
