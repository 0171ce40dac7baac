"""The layer that the example studies. It is a plain PyG layer, and knows nothing of thetasx."""

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing


class AgreeConv(MessagePassing):
    """The mean of the neighbours, each gated by how well it agrees with the vertex.

    `gate=False` takes the plain mean, and `root=False` leaves out the vertex's own features.
    """

    def __init__(
        self, in_channels: int, out_channels: int, gate: bool = True, root: bool = True
    ) -> None:
        super().__init__(aggr="mean")
        self.neighbours = torch.nn.Linear(in_channels, out_channels)
        self.root = torch.nn.Linear(in_channels, out_channels, bias=False) if root else None
        self.sharpness = torch.nn.Parameter(torch.ones(1)) if gate else None

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        out = self.propagate(edge_index, x=self.neighbours(x))
        return out if self.root is None else out + self.root(x)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        if self.sharpness is None:
            return x_j
        agreement = (x_i * x_j).mean(-1, keepdim=True)
        return 2 * torch.sigmoid(self.sharpness * agreement) * x_j
