"""S is attention between all the vertices of each graph of a batch."""

from __future__ import annotations

import contextlib
import math

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

from unified.forms.base import Signal, VertexMajor, add_bias, mix
from unified.graph import Graph
from unified.graph.spectra import members
from unified.kernels import modes
from unified.planner import MIX_FIRST, Shapes, Work

# Up to this many coefficients they are held. Past it torch's fused kernels run, which hold none
# and have no second derivative.
HELD = 1 << 16


class Within(VertexMajor):
    """S_h[j, i] = softmax_i (queries[j, b, h] · keys[i, b, h] / √C), over the i of j's graph.

    Head h writes its own C channels, so Θ is `blocks` [C, P, H]. b runs over `batch`.
    """

    def __init__(
        self, graph: Graph, queries: Tensor, keys: Tensor, blocks: Tensor, batch: tuple[int, ...]
    ) -> None:
        self.queries, self.keys, self.theta, self.batch = queries, keys, blocks, batch
        self.slices, self.parts = blocks.shape[2], graph._parts
        self.table = None if self.parts is None else graph.cached(_table, queries.device)

    def work(self, shapes: Shapes) -> dict[str, Work]:
        s = shapes
        return {MIX_FIRST: Work(s.batch * s.sources * self.slices * s.q * (s.p + 2 * s.sources))}

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        given, mask = (self.queries, self.keys, mix(x, theta, backend)), None
        if self.table is None:
            q, k, v = (one.permute(1, 2, 0, 3) for one in given)
        else:
            vertices, real, back = self.table
            q, k, v = (one[vertices].flatten(2, 3).transpose(1, 2) for one in given)
            mask = real[:, None, None]
        held = modes.transformed() or math.prod(q.shape[:3]) * q.shape[2] <= HELD
        with sdpa_kernel(SDPBackend.MATH) if held else contextlib.nullcontext():
            y = scaled_dot_product_attention(q, k, v, mask)
        y = y.permute(2, 0, 1, 3) if mask is None else y.transpose(1, 2).flatten(0, 1)[back]
        return add_bias(y.reshape(given[2].shape).flatten(2), bias)

    def select(self, slices: Tensor) -> Tensor:
        q, k = self.queries[:, :, slices], self.keys[:, :, slices]
        scores = torch.einsum("jbhc,ibhc->bhji", q, k) / math.sqrt(q.shape[3])
        if self.parts is not None:
            scores = scores.masked_fill((self.parts[:, None] != self.parts).to(q.device), -math.inf)
        return scores.softmax(-1).view(*self.batch, *scores.shape[1:]).to_sparse()


def _table(graph: Graph, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Each graph's vertices in a padded row, which of them are real, and where each vertex is."""
    vertices = pad_sequence(members(graph), batch_first=True, padding_value=-1)
    back = vertices.flatten().argsort()[-graph.num_vertices :]
    return vertices.clamp(min=0).to(device), (vertices >= 0).to(device), back.to(device)
