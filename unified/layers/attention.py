"""What attention layers share: one slice of S for each head."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from unified import forms
from unified.contraction import contract
from unified.forms.base import Signal
from unified.kernels.dropout import dropout
from unified.layer import Layer, check_sizes
from unified.sparse import Sparse

# Past this many numbers, Θ's zeros would outweigh a network: the dense route leaves them out.
WHOLE_THETA = 1 << 20


class Attention(Layer):
    """`weight` is [heads, C, P]. Heads are concatenated (Q = heads · C) or averaged (Q = C)."""

    fixed = False
    smooth = False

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
        return self.slices

    @property
    def theta(self) -> Tensor:
        """Concatenated, head k writes only its own channels: the zeros are not parameters."""
        if not self.concat:
            return self.weight.permute(1, 2, 0)
        return self.weight.permute(1, 2, 0).diag_embed().permute(2, 0, 1, 3).flatten(0, 1)

    def _contracted(self, s: Tensor, x: Tensor) -> Tensor:
        if not self.concat or self.heads * self.weight.numel() <= WHOLE_THETA:
            return super()._contracted(s, x)
        heads = zip(self.weight.unbind(), s.split(1, -3), strict=True)
        return torch.cat([contract(block[:, :, None], one, x) for block, one in heads], -1)

    def _options(self) -> dict[str, object]:
        """The options that PyG spells as we do."""
        names = ("heads", "concat", "dropout", "negative_slope")
        return {"bias": self.bias is not None, **{name: getattr(self, name) for name in names}}

    def _weighted(self, pattern: Sparse, alpha: Tensor, x: Signal, drop: float = 0.0) -> forms.Form:
        """The form of the coefficients alpha [entries, heads · batch]."""
        alpha = dropout(alpha, self.dropout, self.training)
        return forms.Weighted(
            pattern.with_values(alpha),
            batch=tuple(x.shape[:-2]),
            slices=self.heads,
            scale=1.0 if self.concat else 1 / self.heads,
            blocks=self.weight.permute(1, 2, 0) if self.concat else None,
            drop=drop if self.training else 0.0,
        )


def check_rates(**rates: float) -> None:
    for name, rate in rates.items():
        if not 0 <= rate <= 1:
            raise ValueError(f"{name} must be between 0 and 1, got {rate!r}")


def vertex_major(x: Signal) -> Signal:
    """x as [I, B, P]."""
    return x if isinstance(x, Sparse) else x.reshape(-1, *x.shape[-2:]).transpose(0, 1)
