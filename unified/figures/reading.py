"""Reading parts of a layer's S through its form, so that a large S is never built."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from unified import forms, planner
from unified.forms.base import Signal
from unified.graph import Graph
from unified.layer import Layer

# An entry below this share of the largest is rounding error.
ROUNDING = 1e-12
# A batch of probing signals holds at most about this many numbers.
BATCH = 1 << 20


class Reader:
    """A reader of parts of a layer's S. It works on a copy in float64 and eval mode, on the CPU."""

    def __init__(self, layer: Layer, graph: Graph, x: Signal | None) -> None:
        if not isinstance(layer, Layer):
            raise ValueError(
                f"figures need a unified.Layer, got {type(layer).__name__}: see unified.from_pyg"
            )
        if not isinstance(graph, Graph):
            raise ValueError(f"figures need a unified.Graph, got {type(graph).__name__}")
        self.name, self.slices = type(layer).__name__, layer.slices
        self.graph = layer._graph_of_call(x, graph).to("cpu")
        self.layer = copy.deepcopy(layer).to("cpu", torch.float64).eval().requires_grad_(False)
        self.layer.backend = "auto"
        self.input_is_noise = x is None
        if x is None:
            x = _noise(0, graph.num_vertices, layer.in_channels)
        if len(x.shape) != 2:
            raise ValueError(f"figures need one x [vertices, channels], got {list(x.shape)}")
        x = self.layer._checked(x.to_dense().detach().to("cpu", torch.float64), self.graph)
        self.targets, self.sources = self.layer._sides(x)
        self._form = self.layer._checked_form(x, self.graph).untied()
        # A sparse S has its entries listed. One that fills in, or is full, is applied to signals.
        self.is_sparse = self._form.sparse
        if self.is_sparse:
            s = self._form.select(torch.arange(self.slices)).coalesce()
            self._entries = (*s.indices().numpy(), s.values().double().numpy())

    @cached_property
    def depends_on_input(self) -> bool:
        """Say whether S changes with x. A learned S is not fixed, and yet may not change."""
        if self.layer.fixed:
            return False
        other = Reader(self.layer, self.graph, _noise(1, self.sources, self.layer.in_channels))
        mixture, signal = _noise(2, self.slices).double(), _noise(3, 1, self.sources).double()
        return not torch.allclose(self.times(mixture, signal), other.times(mixture, signal))

    def require_square(self, what: str) -> None:
        if self.targets != self.sources:
            raise ValueError(
                f"{what} needs a layer whose output lives on the graph, and this {self.name} "
                f"maps {self.sources} vertices to {self.targets}"
            )

    def times(self, mixture: Tensor, signals: Tensor) -> Tensor:
        """Apply Σ_k mixture[k] · S_k to each signal: [K] and [B, I] give [B, J]."""
        if self.is_sparse:
            k, j, i, values = self._entries
            shape = self.targets, self.sources
            matrix = sp.csr_array((values * mixture.numpy()[k], (j, i)), shape=shape)
            return torch.from_numpy(matrix @ signals.numpy().T).T
        spectral = isinstance(self._form, forms.Spectral)
        order = planner.WEIGHTS_FIRST if spectral else planner.PROPAGATE_FIRST
        theta = mixture.view(1, 1, -1)
        outputs = [
            self._form.apply(theta, batch[..., None], None, order, "auto")[..., 0]
            for batch in signals.split(max(1, BATCH // self.sources))
        ]
        return torch.cat(outputs)

    def unit(self, k: int) -> Tensor:
        """Return the mixture that is slice k alone."""
        return (torch.arange(self.slices) == k).double()

    def rows(self, slices: Sequence[int], targets: np.ndarray) -> sp.csr_array:
        """Return S[slices, targets, :], with the first two axes as one: [slices · targets, I]."""
        if self.is_sparse:
            k, j, i, values = self._entries
            k, j = _positions(slices, self.slices)[k], _positions(targets, self.targets)[j]
            keep = (k >= 0) & (j >= 0)
            shape = (len(slices) * len(targets), self.sources)
            matrix = sp.csr_array((values[keep], ((k * len(targets) + j)[keep], i[keep])), shape)
        else:
            parts = torch.tensor(targets).split(max(1, BATCH // self.sources))
            matrix = sp.vstack([self._probed(k, part) for k in slices for part in parts], "csr")
        if not np.isfinite(matrix.data).all():
            raise ValueError(f"the S of this {self.name} is not finite")
        matrix.eliminate_zeros()
        return matrix

    def block(self, slices: Sequence[int], targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """Return S[slices, targets, sources] as a dense array."""
        dense: np.ndarray = self.rows(slices, targets)[:, sources].toarray()
        return dense.reshape(len(slices), len(targets), len(sources))

    def in_view(self, targets: np.ndarray, sources: np.ndarray) -> Sequence[int]:
        """Return the slices worth drawing on these vertices. Most of FC's serve other vertices."""
        if self.is_sparse:
            k, j, i, values = self._entries
            visible = np.isin(j, targets) & np.isin(i, sources) & (values != 0)
            if visible.any():
                return np.unique(k[visible]).tolist()
        return range(self.slices)

    def fed_by(self, sources: np.ndarray, limit: int) -> np.ndarray:
        """Return the targets to draw for these sources.

        They are the same vertices or, if the output lives elsewhere, those that read them most.
        """
        if self.targets == self.sources:
            return sources
        reads = np.zeros(self.targets, int)
        if self.is_sparse:
            _, j, i, _ = self._entries
            reads = np.bincount(j[np.isin(i, sources)], minlength=self.targets)
        return np.sort(np.argsort(-reads, kind="stable")[:limit])

    def chosen(
        self, slices: Sequence[int] | None, limit: int, among: Sequence[int] | None = None
    ) -> list[int]:
        """Return the slices that were asked for, or else the first `limit` of `among` or of all."""
        if slices is None:
            return list((among or range(self.slices))[:limit])
        if not (0 < len(slices) <= limit and all(k in range(self.slices) for k in slices)):
            raise ValueError(
                f"slices must be at most {limit} of 0 to {self.slices - 1}, got {list(slices)}"
            )
        return list(dict.fromkeys(map(int, slices)))

    def _probed(self, k: int, targets: Tensor) -> sp.csr_array:
        """Return these rows of S_k. Row j is the gradient of (S_k z)[j] by z."""
        with torch.inference_mode(False), torch.enable_grad():
            z = torch.zeros(len(targets), self.sources, dtype=torch.float64, requires_grad=True)
            picked = self.times(self.unit(k), z).gather(1, targets.clone()[:, None])
            (rows,) = torch.autograd.grad(picked.sum(), z)
        return sp.csr_array(rows.masked_fill(rows.abs() < ROUNDING * rows.abs().max(), 0).numpy())


def _noise(seed: int, *shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def _positions(chosen: Sequence[int] | np.ndarray, count: int) -> np.ndarray:
    """Return the place in `chosen` of each of 0 … count − 1, or −1 where it has none."""
    places = np.full(count, -1)
    places[np.asarray(chosen)] = np.arange(len(chosen))
    return places
