"""Six layers that the catalogue doesn't have, written in PyG as papers write them."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import degree, softmax


class Paper(MessagePassing):
    """A linear map, and then a sum of each subclass's messages."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(aggr="add", node_dim=0)
        self.lin = nn.Linear(in_channels, out_channels)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.propagate(edge_index, x=self.lin(x))


class SignedGate(Paper):
    """Each arc has one gate between −1 and 1, computed from both of its ends."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        self.gate = nn.Linear(2 * out_channels, 1)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return torch.tanh(self.gate(torch.cat([x_i, x_j], dim=-1))) * x_j


class DotAttention(Paper):
    """Attention by the scaled dot product of the two ends."""

    def message(self, x_i: Tensor, x_j: Tensor, index: Tensor, size_i: int) -> Tensor:
        scores = (x_i * x_j).sum(dim=-1) / x_j.size(-1) ** 0.5
        return softmax(scores, index, num_nodes=size_i).view(-1, 1) * x_j


class CosineFilter(Paper):
    """Each neighbour counts by its cosine similarity, and one that points away not at all."""

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return functional.cosine_similarity(x_i, x_j, dim=-1).relu().unsqueeze(-1) * x_j


class HeadGates(Paper):
    """Four heads, each with a sigmoid gate on a linear score of the concatenated ends."""

    heads = 4

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        self.att = nn.Parameter(0.1 * torch.randn(1, self.heads, 2 * out_channels // self.heads))

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        x_i, x_j = x_i.view(len(x_i), self.heads, -1), x_j.view(len(x_j), self.heads, -1)
        gates = (torch.cat([x_i, x_j], dim=-1) * self.att).sum(dim=-1).sigmoid()
        return x_j * gates.view(-1, self.heads, 1)

    def update(self, inputs: Tensor) -> Tensor:
        return inputs.view(len(inputs), -1)


def _symmetric_norm(edge_index: Tensor, x: Tensor) -> Tensor:
    source, target = edge_index
    scale = degree(target, x.size(0), dtype=x.dtype).clamp(min=1).pow(-0.5)
    return scale[source] * scale[target]


class Diffusion(Paper):
    """One step of diffusion, which sums the normalised differences along the arcs."""

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.lin(x)
        return x + self.propagate(edge_index, x=x, norm=_symmetric_norm(edge_index, x))

    def message(self, x_i: Tensor, x_j: Tensor, norm: Tensor) -> Tensor:
        return norm.view(-1, 1) * (x_j - x_i)


class NGCF(Paper):
    """Neural graph collaborative filtering (Wang et al., 2019)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        self.lin_product = nn.Linear(in_channels, out_channels)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.lin(x) + self.propagate(edge_index, x=x, norm=_symmetric_norm(edge_index, x))

    def message(self, x_i: Tensor, x_j: Tensor, norm: Tensor) -> Tensor:
        return norm.view(-1, 1) * (self.lin(x_j) + self.lin_product(x_i * x_j))
