"""Whole networks and their loop, as a user of PyG would write them.

They share no code with the harness, so a fault in one of its skeletons shows as a disagreement.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, gelu, max_pool2d, mse_loss, relu
from torch_geometric.nn import GCNConv, SAGEConv, global_add_pool, global_mean_pool
from torch_geometric.utils import add_remaining_self_loops


class KipfWelling(nn.Module):
    """Two GCN layers, with dropout before each."""

    def __init__(self, features: int, width: int, classes: int, rate: float) -> None:
        super().__init__()
        self.first = GCNConv(features, width)
        self.second = GCNConv(width, classes)
        self.rate = rate

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = relu(self.first(dropout(x, self.rate, self.training), edge_index))
        return self.second(dropout(x, self.rate, self.training), edge_index)


class Platonov(nn.Module):
    """Residual blocks of a layer norm, GraphSAGE and a linear map, between two linear maps."""

    def __init__(self, features: int, width: int, classes: int, blocks: int, rate: float) -> None:
        super().__init__()
        self.input, self.dropout = nn.Linear(features, width), nn.Dropout(rate)
        self.blocks = nn.ModuleList(
            nn.ModuleList([nn.LayerNorm(width), SAGEConv(width, width), nn.Linear(width, width)])
            for _ in range(blocks)
        )
        self.norm, self.output = nn.LayerNorm(width), nn.Linear(width, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = gelu(self.dropout(self.input(x)))
        for norm, conv, linear in (block.children() for block in self.blocks):
            x = x + self.dropout(linear(gelu(self.dropout(conv(norm(x), edge_index)))))
        return self.output(self.norm(x))


class Luo(nn.Module):
    """Blocks of GraphSAGE with a linear skip and a batch norm, on the graph with loops added."""

    def __init__(self, features: int, width: int, classes: int, blocks: int, rate: float) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.ModuleList([SAGEConv(size, width), nn.Linear(size, width), nn.BatchNorm1d(width)])
            for size in [features, *[width] * (blocks - 1)]
        )
        self.output, self.rate = nn.Linear(width, classes), rate

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edge_index, _ = add_remaining_self_loops(edge_index, num_nodes=len(x))
        for conv, skip, norm in (block.children() for block in self.blocks):
            x = dropout(relu(norm(conv(x, edge_index) + skip(x))), self.rate, self.training)
        return self.output(x)


class LeNet(nn.Module):
    """One convolution, a 2 × 2 pool and a dense layer, on flattened square images."""

    def __init__(self, side: int, maps: int, neurons: int, classes: int, rate: float) -> None:
        super().__init__()
        self.side, self.rate = side, rate
        self.conv = nn.Conv2d(1, maps, 3, padding="same")
        self.dense = nn.Linear(maps * (side // 2) ** 2, neurons)
        self.output = nn.Linear(neurons, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = max_pool2d(relu(self.conv(x.view(-1, 1, self.side, self.side))), 2)
        x = relu(self.dense(x.movedim(1, -1).flatten(1)))
        return self.output(dropout(x, self.rate, self.training))


class OnGraphs(nn.Module):
    """A linear map, these layers with a batch norm and a ReLU after each, a pool and a head."""

    def __init__(
        self, features: int, width: int, classes: int, convs: list[nn.Module], pool: str
    ) -> None:
        super().__init__()
        self.input, self.convs = nn.Linear(features, width), nn.ModuleList(convs)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in convs)
        self.pool = {"sum": global_add_pool, "mean": global_mean_pool}[pool]
        self.output = nn.Linear(width, classes)

    def forward(self, batch: Any) -> Tensor:
        x = self.input(batch.x)
        on_arcs = () if batch.edge_attr is None else (batch.edge_attr,)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = relu(norm(conv(x, batch.edge_index, *on_arcs)))
        return self.output(self.pool(x, batch.batch, batch.num_graphs))


def step(network: nn.Module, optimiser: torch.optim.Optimizer, batch: Any, device: str) -> None:
    optimiser.zero_grad()
    batch = batch.to(device)
    loss = mse_loss if batch.y.is_floating_point() else cross_entropy
    loss(network(batch), batch.y).backward()
    optimiser.step()


def epoch(
    network: nn.Module, optimiser: torch.optim.Optimizer, loader: Iterable[Any], device: str
) -> None:
    network.train()
    for batch in loader:
        step(network, optimiser, batch, device)


@torch.no_grad()
def predictions(network: nn.Module, loader: Iterable[Any], device: str) -> Tensor:
    network.eval()
    return torch.cat([network(batch.to(device)) for batch in loader])


def train(
    network: nn.Module, outputs: Callable[[], Tensor], labels: Tensor, epochs: int, decay: float
) -> list[float]:
    """Take full-batch steps and return their losses.

    `outputs` runs the network on the training rows.
    """
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=decay)
    losses = []
    for _ in range(epochs):
        optimiser.zero_grad()
        loss = cross_entropy(outputs(), labels)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses
