"""The base class and helpers of the attention layers, which have one slice of S for each head."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.contraction import contract
from unified.forms.base import Signal
from unified.forms.base import vertex_major as vertex_major  # copies of gat.py import it from here
from unified.graph.pattern import Arcs
from unified.graph.sparse import Sparse
from unified.kernels.dropout import dropout
from unified.layer import Layer, check_sizes
from unified.pyg import require

# Past this many numbers, Θ's zeros would outweigh a network: the dense route leaves them out.
MAX_DENSE_THETA = 1 << 20
# The options that GATConv and GATv2Conv spell as we do.
PYG_OPTIONS = ("heads", "concat", "dropout", "negative_slope", "edge_dim")


class Attention(Layer):
    """A layer with one slice of S for each head.

    `weight` is [heads, C, P]. The heads are concatenated (Q = heads · C) or averaged (Q = C).
    """

    fixed = False
    smooth = False
    form_takes_sparse = True
    # Whether each vertex attends to itself, whether or not the graph gives it a loop.
    loops = True
    edge_dim: int | None = None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        heads: int,
        concat: bool,
        dropout: float,
        negative_slope: float,
        bias: bool,
    ) -> None:
        check_sizes(out_channels=out_channels, heads=heads)
        check_rates(dropout=dropout)
        if not math.isfinite(negative_slope):
            raise ValueError(f"negative_slope must be finite, got {negative_slope}")
        super().__init__(
            in_channels, out_channels * (heads if concat else 1), slices=heads, bias=bias
        )
        self.concat, self.dropout, self.negative_slope = concat, dropout, float(negative_slope)
        self.weight = nn.Parameter(torch.empty(heads, out_channels, in_channels))
        self._glorot(in_channels, heads * out_channels)

    @property
    def heads(self) -> int:
        return len(self.weight)

    @property
    def theta(self) -> Tensor:
        """Return Θ. Where heads are concatenated, head k writes only its own channels.

        The zeros in the other channels are not parameters.
        """
        if not self.concat:
            return self.weight.permute(1, 2, 0)
        return in_blocks(self.weight)

    def _contracted(self, s: Tensor, x: Tensor) -> Tensor:
        if not self.concat or self.slices > self.heads or has_small_theta(self):
            return super()._contracted(s, x)
        heads = zip(self.weight.unbind(), s.split(1, -3), strict=True)
        return torch.cat([contract(block[:, :, None], s_k, x) for block, s_k in heads], -1)

    def _options(self) -> dict[str, object]:
        """Return the keywords that build the same GATConv or GATv2Conv."""
        return {
            "bias": self.bias is not None,
            **{name: getattr(self, name) for name in PYG_OPTIONS},
        }

    @staticmethod
    def _held_by(module: Any) -> dict[str, Any]:
        """Return the options of a GATConv or a GATv2Conv, as keywords for our layer."""
        options = {name: getattr(module, name) for name in PYG_OPTIONS}
        if module.edge_dim is not None:
            require(module, fill_value="mean")
            # A module that was built lazily still has an `edge_dim` of -1.
            options["edge_dim"] = module.lin_edge.weight.shape[1]
        return options

    def _read_features(self, edge_dim: int | None) -> None:
        """Add E, the parameter `edge_map` [heads · C, edge_dim], which maps an arc's features."""
        self.edge_dim = edge_dim
        if edge_dim is not None:
            check_sizes(edge_dim=edge_dim)
            self.arc_input = "features"
            self.edge_map = nn.Parameter(torch.empty(self.weight[..., 0].numel(), edge_dim))

    def _weighted(
        self,
        arcs: Arcs | Sparse,
        alpha: Tensor,
        x: Signal,
        drop: float = 0.0,
        shift: Tensor | None = None,
    ) -> forms.Weighted:
        """Return the form whose values are the coefficients alpha [entries, heads · batch]."""
        if isinstance(arcs, Sparse):
            matrix = arcs.with_values(dropout(alpha, self.dropout, self.training))
        else:
            matrix = arcs.matrix(arcs.dropout(alpha, self.dropout, self.training))
        return forms.Weighted(
            matrix,
            batch=tuple(x.shape[:-2]),
            slices=self.heads,
            scale=1.0 if self.concat else 1 / self.heads,
            blocks=self.weight.permute(1, 2, 0) if self.concat else None,
            drop=drop if self.training else 0.0,
            shift=None if shift is None else shift.view(self.heads, -1).T,
        )


def has_small_theta(layer: Layer) -> bool:
    """Say whether the dense route can afford the whole Θ [Q, P, K], zeros included."""
    return layer.out_channels * layer.in_channels * layer.slices <= MAX_DENSE_THETA


def by_head(signal: Tensor, heads: int) -> Tensor:
    """Reshape [I, B, heads · C] to [I, heads · B, C], the order of a form's coefficients."""
    return signal.unflatten(2, (heads, signal.shape[2] // heads)).transpose(1, 2).flatten(1, 2)


def in_blocks(heads: Tensor) -> Tensor:
    """Spread [heads, C, ...] to [heads · C, ..., heads], where head k writes its own channels."""
    return heads.movedim(0, -1).diag_embed().movedim(-2, 0).flatten(0, 1)


def check_rates(**rates: float) -> None:
    for name, rate in rates.items():
        if not 0 <= rate <= 1:
            raise ValueError(f"{name} must be between 0 and 1, got {rate!r}")
