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
MAX_EXPLICIT = 1 << 16


class Within(VertexMajor):
    """S_h[j, i] = softmax_i (queries[j, b, h] · keys[i, b, h] / √C), over the i of j's graph.

    Head h writes its own C channels, so Θ is `blocks` [C, P, H]. b runs over `batch`.
    """

    def __init__(
        self, graph: Graph, queries: Tensor, keys: Tensor, blocks: Tensor, batch: tuple[int, ...]
    ) -> None:
        self.queries, self.keys = queries, keys
        self.theta, self.batch = blocks, batch
        self.slices, self.parts = blocks.shape[2], graph._parts
        self.table = None if self.parts is None else graph.cached(_table, queries.device)

    def work(self, shapes: Shapes) -> dict[str, Work]:
        outputs = shapes.batch * shapes.sources * self.slices * shapes.q
        return {MIX_FIRST: Work(dense=outputs * (shapes.p + 2 * shapes.sources))}

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        values = mix(x, theta, backend)
        operands = self.queries, self.keys, values
        if self.table is None:
            q, k, v = (operand.permute(1, 2, 0, 3) for operand in operands)
            y = _attend(q, k, v, None).permute(2, 0, 1, 3)
        else:
            vertices, is_real, positions = self.table
            q, k, v = (operand[vertices].flatten(2, 3).transpose(1, 2) for operand in operands)
            y = _attend(q, k, v, is_real[:, None, None]).transpose(1, 2).flatten(0, 1)[positions]
        return add_bias(y.reshape(values.shape).flatten(2), bias)

    def select(self, slices: Tensor) -> Tensor:
        q, k = self.queries[:, :, slices], self.keys[:, :, slices]
        scores = torch.einsum("jbhc,ibhc->bhji", q, k) / math.sqrt(q.shape[3])
        if self.parts is not None:
            scores = scores.masked_fill((self.parts[:, None] != self.parts).to(q.device), -math.inf)
        return scores.softmax(-1).view(*self.batch, *scores.shape[1:]).to_sparse()


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    explicit = modes.transformed() or math.prod(q.shape[:3]) * q.shape[2] <= MAX_EXPLICIT
    with sdpa_kernel(SDPBackend.MATH) if explicit else contextlib.nullcontext():
        return scaled_dot_product_attention(q, k, v, mask)


def _table(graph: Graph, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return each graph's vertices in a padded row, which are real, and each vertex's position."""
    vertices = pad_sequence(members(graph), batch_first=True, padding_value=-1)
    positions = vertices.flatten().argsort()[-graph.num_vertices :]
    return vertices.clamp(min=0).to(device), (vertices >= 0).to(device), positions.to(device)
